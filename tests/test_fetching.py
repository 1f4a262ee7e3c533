"""Downloads run one model ahead, and keep within the disk. The hub is a stand-in."""

import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub.utils import _shared_blobs

from helpers import StudyError
from helpers.config import load_config
from helpers.models import downloads
from helpers.models.checkpoints import Checkpoint
from helpers.models.model import Model
from helpers.study.fetching import Fetcher

NAMES = ["r1_qwen_7b", "r1_qwen_7b_wrapped", "qwen_32b", "r1_llama_70b", "llama_70b"]


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A disk of 200 GB, on which a download is a sparse file of the right size."""
    config = load_config(["study=gap"])
    models = [Model(config, name) for name in NAMES]
    for model in models:
        model.checkpoint = Checkpoint("abc", model.settings.shape)
    sizes = {m.settings.id: downloads.weight_bytes(m.shape, "bf16") for m in models}
    fetched = []

    def used():
        return sum(path.stat().st_size for path in tmp_path.glob("*/blobs/*"))

    def fetch(id, revision):
        home = tmp_path / f"models--{id.replace('/', '--')}"
        for folder in "blobs", f"snapshots/{revision}":
            (home / folder).mkdir(parents=True)
        with (home / "blobs/1").open("wb") as file:
            file.truncate(int(sizes[id]))
        (home / f"snapshots/{revision}/model.safetensors").symlink_to("../../blobs/1")
        fetched.append((id, used()))

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", tmp_path)
    monkeypatch.setattr(downloads, "fetch", fetch)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=2e11 - used())
    )
    return SimpleNamespace(models=models, fetched=fetched, used=used)


def test_with_dropping_every_model_fits_and_is_fetched_once(disk):
    fetcher = Fetcher(disk.models, drop=True)
    counts = []
    for name in NAMES:
        fetcher.before(name)
        fetcher._pool.submit(int).result()  # lets the download ahead finish
        counts.append(len(disk.fetched))
        fetcher.after(name, is_whole=True)
    assert counts == [2, 2, 2, 3, 4]
    assert max(used for _, used in disk.fetched) <= 2e11 and disk.used() == 0


@pytest.mark.parametrize(("drop", "is_whole"), [(False, True), (True, False)])
def test_weights_stay_unless_asked_and_done_and_a_full_disk_is_named(
    disk, drop, is_whole
):
    fetcher = Fetcher(disk.models, drop)
    for name in NAMES[:3]:
        fetcher.before(name)
        fetcher.after(name, is_whole)
    with pytest.raises(StudyError, match="GB more than is free"):
        fetcher.before("r1_llama_70b")
    assert len(disk.fetched) == 2


def test_weights_that_two_models_share_stay_until_both_are_dropped(disk):
    first, second = (model.settings for model in disk.models[2:4])
    for model in first, second:
        downloads.fetch(model.id, "abc")
        blob = downloads._cached(model.id) / "blobs/1"
        blob.write_bytes(b"weights")
        _shared_blobs.publish_blob_to_shared_store(
            blob_path=blob,
            xet_hash="a" * 64,
            cache_dir=downloads.cache(),
            expected_size=7,
        )
    payload = blob.resolve()
    downloads.drop(first.id, "abc")
    assert blob.is_symlink() and blob.read_bytes() == b"weights"
    downloads.drop(second.id, "abc")
    assert not payload.exists() and downloads.missing_bytes(second, second.shape) > 1e11
