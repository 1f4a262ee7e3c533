"""A checkpoint's weights in the hub's cache: their size, fetching and dropping them."""

from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from helpers.models.architectures import weight_bytes
from helpers.settings import ModelSettings, Shape

WEIGHTS = "model*.safetensors"


def cache() -> Path:
    """The folder into which checkpoints are downloaded."""
    return Path(constants.HF_HUB_CACHE)


def is_on_hub(model: ModelSettings) -> bool:
    """Whether a model is downloaded. A folder's id is absolute once it is resolved."""
    return not Path(model.id).is_absolute()


def _cached(id: str) -> Path:
    return cache() / f"models--{id.replace('/', '--')}"


def missing_bytes(model: ModelSettings, shape: Shape) -> float:
    """About how much of a checkpoint, taken to be in bf16, is still to download."""
    if not is_on_hub(model):
        return 0
    have = 0
    for blob in _cached(model.id).glob("blobs/*"):
        with suppress(FileNotFoundError):  # a download renames its file as it ends
            have += blob.stat().st_size
    # The estimate counts tied embeddings twice, and they are stored once.
    lacking = weight_bytes(shape, "bf16") - have
    return lacking if lacking > 2 * shape.vocab * shape.hidden else 0


def fetch(id: str, revision: str) -> None:
    """Download a checkpoint's weights, ahead of their use."""
    huggingface_hub.snapshot_download(id, revision=revision, allow_patterns=WEIGHTS)


def drop(id: str, revision: str) -> None:
    """Delete a checkpoint's weights from the cache. Its other files stay."""
    if not _cached(id).exists():
        return
    scan = huggingface_hub.scan_cache_dir(cache())
    revisions = [r for repo in scan.repos if repo.repo_id == id for r in repo.revisions]
    files = [file for r in revisions if r.commit_hash == revision for file in r.files]
    scan.delete_files(*[f for f in files if fnmatch(f.file_name, WEIGHTS)]).execute()
