"""Finds a task's files, downloading those of a public dataset once."""

import zipfile
from pathlib import Path

import pooch
from huggingface_hub import hf_hub_download

from helpers.errors import StudyError, one_line
from helpers.files import write_atomically
from helpers.settings import Source, Task
from helpers.tasks.records import SUFFIXES, WORKBOOKS

# What lies beside the records in ProofWriter's folders and those saved by `datasets`.
NOT_RECORDS = (
    "meta-stage-",
    "meta-abduct-",
    "dataset_info.json",
    "dataset_infos.json",
    "dataset_dict.json",
    "state.json",
    "cache-",
)


def _download(source: Source, datasets: Path) -> bytes:
    if source.hub:
        name = Path(source.file).name
        return Path(hf_hub_download(source.hub, name, repo_type="dataset")).read_bytes()
    cached = pooch.retrieve(source.url, source.sha256, path=datasets / ".downloads")
    if source.member:
        with zipfile.ZipFile(cached) as archive:
            return archive.read(source.member)
    return Path(cached).read_bytes()


def _fetch(source: Source, datasets: Path) -> Path:
    path = datasets / source.file
    if path.exists():
        return path
    if not (source.url or source.hub):
        raise StudyError(f"{path} is missing. {source.how or ''}".strip())
    try:
        data = _download(source, datasets)
    except Exception as error:  # each client has its own family of errors
        origin = source.url or f"the Hugging Face dataset {source.hub}"
        raise StudyError(
            f"Get {source.member or path.name} from {origin} and save it as {path}. "
            f"{source.how + ' ' if source.how else ''}"
            f"The download failed: {one_line(error)}"
        ) from error
    write_atomically(path, data)
    return path


def is_local(task: Task, datasets: Path) -> bool:
    """Whether the task can be read with no download."""
    if task.hub and not task.path:
        return False
    paths = [task.path] if task.path else [datasets / s.file for s in task.sources]
    return all(path.exists() for path in paths)


def files(task: Task, datasets: Path) -> dict[str, Path]:
    """The task's files, by a name that does not depend on where they are kept."""
    if task.path is None and not task.sources:
        raise StudyError(f"The {task.reader} task needs a file: set its `path`.")
    found = {}
    for path in (
        [task.path] if task.path else [_fetch(s, datasets) for s in task.sources]
    ):
        if not path.exists():
            raise StudyError(f"{path} does not exist.")
        if not path.is_dir():
            found[path.stem] = path
            continue
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SUFFIXES + WORKBOOKS  # to be refused by name
            and not file.name.startswith((".", "~$", *NOT_RECORDS))
        ]
        if not inside:
            raise StudyError(f"{path} holds no {', '.join(SUFFIXES)} file.")
        found |= {file.relative_to(path).as_posix(): file for file in inside}
    return found
