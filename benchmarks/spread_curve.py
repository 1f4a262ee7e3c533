"""Fits the curve from spread to the Euclidean probe's score, and attacks it.

Run with `python benchmarks/spread_curve.py FOLDER`, which keeps states and scores so
that it can go on where it stopped. It needs 14 GB for SmolLM3-3B. It writes three files
to data/calibration/: every point in spread.csv, each predictor's error on a family that
it never saw in predictors.csv, and the curve in curve.json. The rules test that curve,
so it is frozen: an existing curve.json is never replaced.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from sklearn.isotonic import IsotonicRegression

from helpers.analysis.spread import Curve, at_spread, spread
from helpers.analysis.statistics import statistics_of
from helpers.config import load_config
from helpers.files import write_atomically
from helpers.models.extraction import Text, read
from helpers.models.hooks import Site
from helpers.models.loading import LoadedModel
from helpers.models.text import plain_ids
from helpers.probes.targets import depth_target
from helpers.probes.workshop import Recipe, workshop_fits
from helpers.project import CALIBRATION
from helpers.results.tables import csv_bytes
from helpers.settings import Task
from helpers.tasks import syllogisms

# Each model with its family and its number of prompts.
MODELS = {
    "smollm2_135m_instruct": ("SmolLM2", 1000),
    "gpt2": ("GPT-2", 300),
    "smollm3_3b_thinking": ("SmolLM3", 150),
}
ROWS = 300
SPREADS = (0.3, 1, 3, 10)
SCALE_FREE = ["participation_ratio", "share_of_depth"]
PREDICTORS = ["spread", "total_rms", "norm_mean", "norm_variance", *SCALE_FREE]


def states_of(name: str, folder: Path, untrained: bool = False) -> dict:
    """A model's mean states by layer, with each prompt's `depth` and `tokens`."""
    path = folder / f"{name}{'-untrained' * untrained}.npz"
    if not path.exists():
        model = load_config([f"model={name}"]).models[name]
        subject = LoadedModel(model.id, model.revision, untrained=untrained)
        count = ROWS if untrained else MODELS[name][1]
        problems = syllogisms.generate(Task(reader="syllogisms"), count)
        texts = [Text(p.id, plain_ids(subject.tokenizer, p.prompt)) for p in problems]
        sites = [Site("residual", layer) for layer in model.layers]
        found = read(subject, texts, sites, lambda _s, _i, x: x.mean(0))
        arrays = {str(site.layer): np.array(found[site]) for site in sites}
        depth = [problem.depth for problem in problems]
        np.savez(path, depth=depth, tokens=[len(text.ids) for text in texts], **arrays)
    return dict(np.load(path))


def widened(states: np.ndarray, hidden: int) -> np.ndarray:
    """The same states turned into more dimensions, at the same size for a feature."""
    random = np.random.default_rng(0).normal(size=(hidden, states.shape[1]))
    turn = np.linalg.qr(random).Q * np.sqrt(hidden / states.shape[1])
    return (states @ turn.T).astype(np.float32)


def conditions(
    name: str, folder: Path
) -> Iterator[tuple[dict, np.ndarray, np.ndarray]]:
    """Each set of states to probe, after what names it and before its target."""
    saved = states_of(name, folder)
    depth = saved.pop("depth")
    tokens = saved.pop("tokens")
    share = (tokens / tokens.max()).astype(np.float32)[:, None]
    own = depth[:ROWS]
    for layer, plain in saved.items():
        padded = (plain * share)[:ROWS]
        yield {"kind": "unscaled", "layer": layer}, padded, own
        yield {"kind": "unpadded", "layer": layer}, plain[:ROWS], own
        yield {"kind": "token count", "layer": layer}, padded, tokens[:ROWS] / 7
        for size in SPREADS:
            about = {"kind": "rescaled", "layer": layer, "size": size}
            yield about, at_spread(padded, size, own), own
    if name != "smollm2_135m_instruct":
        return
    for layer, plain in states_of(name, folder, untrained=True).items():
        if layer.isdecimal():
            yield {"kind": "untrained", "layer": layer}, plain * share[:ROWS], own
    for layer, size in product(["13", "29"], SPREADS):
        padded = at_spread(saved[layer] * share, size, depth)
        about = {"layer": layer, "size": size}
        for hidden in 1536, 3584:
            yield {"kind": "wider", **about}, widened(padded[:ROWS], hidden), own
        for rows in 150, 1000:
            yield {"kind": "other rows", **about}, padded[:rows], depth[:rows]
        for steps in 30, 300:
            yield {"kind": "other steps", "steps": steps, **about}, padded[:ROWS], own


def points(name: str, folder: Path) -> pd.DataFrame:
    """The held-out Euclidean score of each condition, with its predictors."""
    path = folder / f"{name}.csv"
    if not path.exists():
        rows = []
        for about, states, target in conditions(name, folder):
            recipe = Recipe("euclidean", "raw", steps=about.get("steps", 100))
            sizes = {"dim": 5, "curvature": 0.5, "seeds": 1, "folds": 5}
            fits = workshop_fits(states, depth_target(target), recipe, **sizes)
            row = {"family": MODELS[name][0], "model": name, **about}
            row.update(rows=len(states), hidden=states.shape[1])
            row.update(statistics_of(states, target), total_rms=spread(states))
            rows.append({**row, "score": fits.spearman.mean()})
        table = pd.DataFrame(rows).astype({"layer": int})
        table["share_of_depth"] = table.layer / table.layer.max()
        table.to_csv(path, index=False)
    return pd.read_csv(path)


def _least_squares(own: pd.DataFrame, start: list[float], fixed: list[float]) -> list:
    def errors(values: np.ndarray) -> np.ndarray:
        return Curve(*values, *fixed)(own.spread, own.hidden, own.rows) - own.score

    lower = [0, 0.01, 0, -2, -2][: len(start)]
    upper = [1, 100, 20, 2, 2][: len(start)]
    return least_squares(errors, start, bounds=(lower, upper)).x.round(3).tolist()


def fitted(table: pd.DataFrame) -> Curve:
    """The least-squares curve through the padded points with the published steps.

    Models differ in width and in their number of prompts, so those two powers come only
    from the sweeps that vary them on the same states.
    """
    swept = table[table.kind.isin(["wider", "other rows"])]
    powers = [0.0, 0.0]
    if len(swept):
        is_same = table.model.isin(swept.model) & table.layer.isin(swept.layer)
        swept = pd.concat([swept, table[is_same & (table.kind == "rescaled")]])
        powers = _least_squares(swept, [0.95, 3, 2, 0, 0], [])[3:]
    own = table[table.kind.isin(["unscaled", "rescaled"])]
    return Curve(*_least_squares(own, [0.95, 3, 2], powers), *powers)


def left_out(table: pd.DataFrame) -> pd.DataFrame:
    """Each predictor's error on each kind of point of a family that it never saw."""
    parts = []
    for family, own in table.groupby("family", sort=False):
        others = table[table.family != family]
        guesses = {"the curve": fitted(others)(own.spread, own.hidden, own.rows)}
        unscaled = others[others.kind == "unscaled"]
        at_any_scale = others[others.kind.isin(["unscaled", "rescaled"])]
        guesses["a constant"] = unscaled.score.median()
        for name in PREDICTORS:  # each gets the best monotone function of itself
            # Rescaled points would only mislead a predictor that cannot see scale.
            known = unscaled if name in SCALE_FREE else at_any_scale
            line = IsotonicRegression(increasing="auto", out_of_bounds="clip")
            line.fit(np.log(known[name]), known.score)
            guesses[name] = line.predict(np.log(own[name]))
        for name, guess in guesses.items():
            parts.append(own.assign(predictor=name, error=abs(guess - own.score)))
    errors = pd.concat(parts).groupby(["family", "kind", "predictor"], sort=False).error
    return errors.agg(points="size", mean_error="mean", worst_error="max").reset_index()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    table = pd.concat([points(name, folder) for name in MODELS], ignore_index=True)
    shown = ["family", "model", "kind", "layer", "rows", "hidden", "steps"]
    write_atomically(
        CALIBRATION / "spread.csv", csv_bytes(table[[*shown, *PREDICTORS, "score"]])
    )
    errors = left_out(table)
    write_atomically(CALIBRATION / "predictors.csv", csv_bytes(errors))
    means = errors.pivot_table("mean_error", ["kind", "family"], "predictor")
    print(means.round(2).to_string())
    print(curve := fitted(table))
    if not (CALIBRATION / "curve.json").exists():
        (CALIBRATION / "curve.json").write_text(
            json.dumps(asdict(curve), indent=1) + "\n"
        )
