"""Representations that hold no reasoning, to pass through the same fit as a model."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from helpers.analysis.lengths import length_features
from helpers.branches.views import View, scores, stacked

MAX_WORDS = 2000


def word_counts(texts: list[str]) -> np.ndarray:
    """Count the words and punctuation marks in each text (texts, words)."""
    counter = CountVectorizer(token_pattern=r"\w+|[^\w\s]", max_features=MAX_WORDS)
    return counter.fit_transform(texts).toarray()


def word_features(texts: list[str]) -> np.ndarray:
    """Each word's count and its share, since a mean over tokens sees shares."""
    counts = word_counts(texts)
    return np.hstack([counts, counts / counts.sum(1, keepdims=True).clip(1)])


def text_baselines(view: View) -> dict[str, np.ndarray]:
    """The length and the words of all that the model read, trace included."""
    words = word_features([problem.prompt for problem in view.problems])
    lengths = view.rows.filter(["prompt_tokens", "trace_tokens"])
    baselines = {"length": length_features(lengths), "bag of words": words}
    if view.job.traces:
        written = word_features([f"{trace} ." for trace in view.traces])
        baselines["bag of words"] = np.hstack([words, written])
        baselines["trace length"] = length_features(lengths.trace_tokens)
    return baselines


def shuffled(view: View, states: np.ndarray) -> np.ndarray:
    """Deal the rows out afresh, within graphs if there are any."""
    keys = np.random.default_rng(0).random(len(states))
    graphs = view.target.graphs
    return states[np.argsort(keys if graphs is None else graphs + keys)]


def baseline_scores(
    view: View, fits: dict[tuple[str, int | None], pd.DataFrame], **conditions: Any
) -> pd.DataFrame:
    """Sum up fits by representation and layer. A text baseline has no layer."""
    conditions.update(task=view.job.task, final=view.run.final)
    tables = [
        scores(own, **conditions, representation=name, layer=layer)
        for (name, layer), own in fits.items()
    ]
    return stacked(tables).astype({"layer": "Int64"})
