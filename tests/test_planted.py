"""A planted signal, carried through a real notebook to its table and its verdict."""

import numpy as np
import pandas as pd
import pytest

from helpers.config import load_config
from helpers.jobs.needs import needs
from helpers.jobs.stored import Stored
from helpers.models.configured import ConfiguredModel
from helpers.results.tables import Results
from helpers.store import Shard
from helpers.study.notebooks import execute

SIZES = ["study.problems=100", "study.shard=100", "probe.seeds=5"]


def plant(work, job, scale, offset):
    depth = np.array([problem.depth for problem in work.problems(job)])
    rng = np.random.default_rng(0)
    healthy = (
        rng.normal(size=(100, 256)) + np.outer(depth - 3, rng.normal(size=256)) / 3
    )
    last = healthy * scale + offset * rng.normal(size=256)
    arrays = {"mean/1": healthy.astype("f4"), "mean/3": last.astype("f4")}
    rows = pd.DataFrame({"kept": [True] * 100, "prompt_tokens": 50})
    work.entry(job).fill(lambda _: Shard({"rows": rows}, arrays))


@pytest.mark.parametrize(
    ("scale", "offset", "verdict"), [(40, 40, "supported"), (0.3, 0, "against")]
)
def test_a_collapse_is_found_only_where_it_was_planted(project, scale, offset, verdict):
    config = load_config(["study=tiny", "study.notebooks={0_workshop:[tiny]}", *SIZES])
    for job in needs(config, "0_workshop", "tiny"):
        plant(Stored(ConfiguredModel(config, "tiny")), job, scale, offset)
    assert execute(config, "0_workshop", "tiny") is None
    results = Results([config.results])
    table = results.table("workshop_layers").query(
        "layer == 3 and scoring == 'held out'"
    )
    flat, curved = (
        table.set_index("geometry").loc[g] for g in ("euclidean", "poincare")
    )
    assert curved.gap == pytest.approx(curved.spearman - flat.spearman, abs=1e-3)
    assert (curved.gap > 0.3) == (verdict == "supported")
    verdicts = results.verdicts(config.verdicts).set_index(["claim", "scope"]).verdict
    assert verdicts["workshop", "tiny"] == verdict
