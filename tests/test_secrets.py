"""No key or password reaches a message, a log, a notebook or a manifest."""

import traceback

import nbformat
import pytest
from conftest import TRACES, finish, maker

from helpers import StudyError
from helpers.config import load_config
from helpers.study.notebooks import execute
from helpers.study.status import remember

SECRETS = [
    "hunter2\r",
    " hunter2\n",
    "a\nhunter2",
    "hunter2é",
    "a b,hunter2/#?@}",
    "hunter2",
]


def shown(error):
    """All that a notebook would print of an error, but for the lines of code."""
    causes = [error]
    while cause := causes[-1].__cause__ or (
        not causes[-1].__suppress_context__ and causes[-1].__context__
    ):
        causes.append(cause)
    return "".join(line for e in causes for line in traceback.format_exception_only(e))


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("where", ["key", "password"])
def test_a_server_that_echoes_a_secret_does_not_leak_it(
    project, loopback, monkeypatch, secret, where
):
    url = loopback(lambda *_: (401, f"{'x' * 190} {secret} {secret!r}".encode()))
    if where == "key":
        monkeypatch.setenv("STUDY_API_KEY", secret)
    else:
        url = url.replace("//", f"//me:{secret}@")
    with pytest.raises(StudyError) as caught:
        maker(f"model.server={{url:'{url}',precision:bf16}}").ensure(TRACES)
    assert "hunt" not in shown(caught.value)


def test_a_key_with_a_line_ending_is_sent_without_it(server, monkeypatch):
    monkeypatch.setenv("STUDY_API_KEY", "hunter2\r\n")
    assert server.requests() == 30


@pytest.mark.parametrize(
    "override",
    [
        "model.server=http://me:hunter2@host",
        "model.server={url:http://me:hunter2@host",
        "model.server={url:'http://host?key=hunter2'}",
        "model.server.api_key=hunter2",
        "http://me:hunter2@host",
    ],
)
def test_a_bad_setting_is_not_quoted_with_its_secret(project, override):
    with pytest.raises(StudyError) as caught:
        load_config(["study=tiny", override])
    assert "hunter2" not in shown(caught.value)


@pytest.mark.usefixtures("counting_notebook")
def test_nothing_that_a_run_saves_holds_a_secret(project, server):
    address = server.overrides[0].replace("//", "//me:a b,hunter2@")
    config = finish(
        address,
        "serve=vllm",
        "serve.environment.HF_TOKEN=hunter2",
        "serve.environment.AWS_SECRET_ACCESS_KEY=hunter2",
        "+machine.slurm.slurm_setup=['export A=hunter2']",
        "serve.arguments=[--api-key,other,hunter2]",
    )
    remember(config)
    cells = ["study = ''\nmodel = ''\noverrides = []", "raise KeyError(overrides)"]
    failing = nbformat.read(project / "notebooks/1_scale.ipynb", 4)
    failing.cells = list(map(nbformat.v4.new_code_cell, cells))
    failing.cells[0].metadata.tags = ["parameters"]
    nbformat.write(failing, project / "notebooks/count.ipynb")
    said = execute(config, "count", "tiny")
    assert "KeyError" in said and "hunter2" not in said
    saved = [path for path in project.glob("data/**/*") if path.is_file()]
    assert [path for path in saved if b"hunter2" in path.read_bytes()] == []
