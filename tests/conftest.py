import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pandas as pd
import pytest
from hypothesis import settings

from helpers.config import load_config
from helpers.jobs.entries import ModelStore
from helpers.jobs.runner import PassRunner
from helpers.models import server as remote
from helpers.models.architectures import ARCHITECTURES
from helpers.models.loading import LoadedModel
from helpers.models.model import Model
from helpers.models.tiny import make_checkpoint
from helpers.passes.base import Job
from helpers.project import init
from helpers.run import Run
from helpers.settings import Shape

TRACES = Job("traces", "chains")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Windows shorter than the texts, and caps low enough to change the result.
PECULIAR = {
    "mistral": {"sliding_window": 7},
    "phi3": {"sliding_window": 7},
    "gemma2": {
        "sliding_window": 7,
        "attn_logit_softcapping": 0.01,
        "final_logit_softcapping": 0.5,
    },
    "gemma3_text": {
        "sliding_window": 7,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
    },
}

# Tests must never reach the folders of a real study.
for variable in ("STUDY_ROOT", "STUDY_DATASETS"):
    os.environ.pop(variable, None)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("quick")


def tiny_shape(architecture, **changes):
    """Qwen3's heads do not divide its hidden size, as in the 32B model."""
    sizes = {"blocks": 4, "hidden": 64, "heads": 4, "kv_heads": 2, "mlp": 128}
    sizes |= {"head_size": 32 if architecture == "qwen3" else 16, "vocab": 1024}
    sizes["experts"] = 4 if architecture == "qwen3_moe" else 0
    return Shape(architecture=architecture, **sizes | changes)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives the folder of a tiny random model."""
    home = tmp_path_factory.mktemp("models")

    def folder(architecture="qwen2"):
        options = PECULIAR.get(architecture, {})
        make_checkpoint(home / architecture, tiny_shape(architecture), **options)
        return str(home / architecture)

    return folder


@pytest.fixture(params=ARCHITECTURES)
def each(request, checkpoint):
    """A tiny model of each architecture."""
    return LoadedModel(checkpoint(request.param))


@pytest.fixture
def subject(checkpoint):
    return LoadedModel(checkpoint())


@pytest.fixture(scope="session")
def samples():
    """A folder with `data/` and `model-files/`, as docs/development.md describes."""
    folder = os.environ.get("STUDY_SAMPLES")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STUDY_SAMPLES is not set")
    return Path(folder)


STUDY = """# @package _global_
study:
  notebooks: {1_scale: [tiny]}
  problems: 20
  task_problems: 10
  mechanism_problems: 10
  max_new_tokens: 6
  shard: 5
  few_layers: 2
probe: {seeds: 1, folds: 2, max_steps: 20}
"""


def lay_out(folder, model):
    """A working copy with the model `tiny` and the study `tiny`."""
    init(folder)
    for report in folder.glob("notebooks/report/*.ipynb"):
        if report.stem != "scale":  # the others would only say "not run", slowly
            report.unlink()
    (folder / "params/study/tiny.yaml").write_text(STUDY)
    settings = {"id": model, "trained": False, "layers": [1, 3]}
    settings["sampling"] = {"temperature": 1.0}
    (folder / "params/model/tiny.yaml").write_text(json.dumps(settings))
    return folder


@pytest.fixture
def project(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(lay_out(tmp_path / "project", checkpoint()))
    return Path.cwd()


def maker(*overrides):
    """Makes the jobs of the model `tiny`, on five problems."""
    config = load_config(["study=tiny", "study.problems=5", *overrides])
    return PassRunner(ModelStore(Model(config, "tiny")))


@pytest.fixture
def loopback():
    """Serves a function from (path, JSON body) to (status, bytes, *headers).

    In place of bytes it may give an iterator over them, which is streamed.
    """
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, data, *headers = answer(self.path, json.loads(body or "null"))
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                if isinstance(data, bytes):
                    self.send_header("Content-Length", str(len(data)))
                    data = [data]
                self.end_headers()
                for part in data:
                    self.wfile.write(part)

            def log_message(self, *_):
                pass

            def do_HEAD(self):
                self.do_POST()

            def do_GET(self):
                self.do_POST()

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=servers[-1].serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


class Counting:
    """Writes `length` tokens that depend on the text so far, and then ends."""

    def __init__(self, loopback):
        self.bodies = []
        self.length = 3
        self.fault = lambda body: None
        url = loopback(self.answer)
        self.overrides = [
            f"model.server={{url:'{url}/v1',precision:bf16,requests:1,retries:0}}",
            "study.problems=30",
        ]

    def answer(self, _, body):
        self.bodies.append(body)
        if fault := self.fault(body):
            return fault
        start = len(body["prompt"])
        count = min(self.length, body["max_tokens"])
        ids = [2 + (start + k) % 500 for k in range(count)]
        reason = "length" if count == body["max_tokens"] else "stop"
        reply = {
            "choices": [{"finish_reason": reason, "token_ids": ids}],
            "usage": {"prompt_tokens": start, "completion_tokens": count},
        }
        return 200, json.dumps(reply).encode()

    def maker(self, *overrides):
        return maker(*self.overrides, *overrides)

    def requests(self, *overrides):
        """Make the traces, and count the requests that this took."""
        self.bodies = []
        self.table = self.maker(*overrides).ensure(TRACES).table()
        return len(self.bodies)


@pytest.fixture
def server(project, loopback, monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT", 0)
    return Counting(loopback)


def finish(*overrides, task="chains", model="tiny"):
    """Run a notebook that counts its traces."""
    run = Run("count", "tiny", model, ["study.problems=5", *overrides])
    rows = run.stored(Job("replay", task)).table()
    run.keep("count", pd.DataFrame({"traces": [len(rows)]}))
    run.finish()
    return run.config


@pytest.fixture
def counting_notebook(project):
    (project / "params/notebook/count.yaml").write_text("reads: [{pass: replay}]")
    path = project / "params/study/tiny.yaml"
    path.write_text(path.read_text().replace("1_scale", "count"))
    for study in project.glob("params/study/*.yaml"):
        if study.stem not in ("tiny", "demo"):
            study.unlink()
