"""`helpers.Probe`: one matched probe that can be kept, and used on other states."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from helpers.errors import StudyError, one_line
from helpers.files import write_atomically
from helpers.probes.arrays import as_array
from helpers.probes.engine import Stack
from helpers.probes.features import checked_states, conditioned, default_device, spans
from helpers.probes.geometries import geometry as find_geometry
from helpers.probes.inputs import any_target, checked_inputs
from helpers.probes.planted import all_distances
from helpers.probes.scores import Scorer

ANCHORS = 500  # training rows that are kept, from which a depth is read
ARRAYS = ("centre_", "weight_", "bias_", "anchors_", "anchor_depths_")


class NotFitted(StudyError, NotFittedError):
    """A probe that is used before `fit`."""


def read_depth(distances: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The depth that best explains each row's distances to rows of known depth.

    It minimises the sum over k of (distances[row, k] - |depth - known[k]|)^2.
    """
    step = np.ptp(known) / 4
    grid = np.linspace(known.min() - step, known.max() + step, 601)
    expected = np.abs(grid[:, None] - known)
    errors = (expected**2).sum(1) - 2 * distances @ expected.T  # less a constant
    return grid[errors.argmin(1)]


class Probe(TransformerMixin, BaseEstimator):
    """A distance probe under the matched protocol, in scikit-learn's manner.

    It is the map z = W (x - centre) + b, into the tangent space at the origin.

    Args:
        geometry: Any that `helpers.probe` takes.
        dim: The dimensions of the output.
        curvature: Its c, for distances rescaled to a root mean square of 5.
        seed: Sets the validation rows, the start and the batches.

    Attributes:
        curvature_: The c that was used or learned, in the target's units.
        converged_: Whether training stopped for lack of progress.
    """

    def __init__(
        self,
        geometry: str = "poincare",
        dim: int = 5,
        curvature: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.geometry = geometry
        self.dim = dim
        self.curvature = curvature
        self.seed = seed

    def fit(
        self, states: ArrayLike, target: Any, groups: ArrayLike | None = None
    ) -> Self:
        """Train on all the rows, but for a share that decides when to stop.

        Args:
            states: One row for each problem or node (n, hidden).
            target: Depths (n,), distances (n, n), a list of DiGraphs, or a list with
                a matrix of distances for each graph.
            groups: A label for each row, or each graph, as `helpers.probe` takes them.
        """
        shape = find_geometry(self.geometry)
        if not isinstance(self.dim, int | np.integer) or self.dim < 1:
            raise StudyError(f"dim must be a whole number from 1 up, not {self.dim!r}.")
        if shape.curved and not 0 < self.curvature < np.inf:
            raise StudyError(f"curvature must be positive, not {self.curvature!r}.")
        array, made = checked_inputs(states, any_target(target, groups))
        fold = made.without_test(self.seed)
        stack = Stack(conditioned(array, default_device()), made, [fold], self.dim)
        [[fit]] = stack.fit(shape, self.dim, [self.curvature if shape.curved else 0.0])

        weight = stack.last_features.in_states(fit.weights[:, 1:])
        self.weight_ = weight.double().cpu().numpy() / spans(array)
        self.centre_ = array.mean(0, dtype=np.float64)
        self.bias_ = fit.z.mean(1).numpy()
        self.curvature_ = fit.curvature
        self.converged_ = fit.converged
        is_depth = made.graphs is None and made.values.ndim == 1
        kept = np.random.default_rng(0).permutation(len(array))[:ANCHORS]
        self.anchors_ = fit.z.T.numpy()[kept] if is_depth else np.zeros(0)
        self.anchor_depths_ = made.values[kept] if is_depth else np.zeros(0)
        return self

    def _require_fitted(self) -> None:
        if not hasattr(self, "weight_"):
            raise NotFitted("This probe has not been fitted. Call fit or load first.")

    def transform(self, states: ArrayLike) -> np.ndarray:
        """Each row's tangent vector (n, dim). Its length is the distance from 0."""
        self._require_fitted()
        array = as_array(states, "states")
        if array.ndim != 2 or array.shape[1] != len(self.centre_):
            raise StudyError(
                f"states has shape {array.shape}, and this probe was fitted on states "
                f"of width {len(self.centre_)}. It needs (rows, {len(self.centre_)})."
            )
        centred = checked_states(array, len(array)) - self.centre_
        return centred @ self.weight_.T + self.bias_

    def distances(self, states: ArrayLike) -> np.ndarray:
        """The distance between each two rows (n, n), in the target's units."""
        found = all_distances(self.transform(states), self.geometry, self.curvature_)
        np.fill_diagonal(found, 0)
        return found

    def depths(self, states: ArrayLike) -> np.ndarray:
        """The depth that a probe of depths reads from each row (n,)."""
        z = self.transform(states)
        if not len(self.anchors_):
            raise StudyError("Only a probe that was fitted on depths can read a depth.")
        distances = all_distances(z, self.geometry, self.curvature_, self.anchors_)
        return read_depth(distances, self.anchor_depths_)

    def score(
        self, states: ArrayLike, target: Any, groups: ArrayLike | None = None
    ) -> float:
        """Spearman's correlation of predicted with true distances, over the pairs."""
        z = torch.as_tensor(self.transform(states).T)
        array, made = checked_inputs(states, any_target(target, groups))
        scorer = Scorer(made, np.arange(len(array)))
        ends = torch.as_tensor(scorer.i), torch.as_tensor(scorer.j)
        c = torch.tensor(self.curvature_, dtype=torch.float64)
        predicted = find_geometry(self.geometry).distances(z, *ends, c)
        return scorer(predicted.numpy())["spearman"]

    def save(self, path: str | PathLike) -> None:
        """Write the probe as a safetensors file."""
        self._require_fitted()
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in ARRAYS}
        about = [self.get_params(), self.curvature_, self.converged_]
        metadata = {"probe": json.dumps(about, default=lambda number: number.item())}
        write_atomically(Path(path), safetensors.numpy.save(arrays, metadata))

    @classmethod
    def load(cls, path: str | PathLike) -> Self:
        """Read a probe that `save` wrote."""
        try:
            with safe_open(path, "numpy") as file:
                settings, curvature, converged = json.loads(file.metadata()["probe"])
                probe = cls(**settings)
                for name in ARRAYS:
                    setattr(probe, name, file.get_tensor(name))
        except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
            raise StudyError(f"{path} is no saved probe: {one_line(error)}") from error
        probe.curvature_ = curvature
        probe.converged_ = converged
        return probe
