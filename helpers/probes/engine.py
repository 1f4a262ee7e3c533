"""Fits a stack of probes at once under the matched protocol.

A probe is an affine map from standardised states to tangent vectors. It minimises
normalised stress plus a ridge penalty. Probes for every fold, curvature and penalty
share each matrix product and nothing else: each has its own step size, stopping
point and random stream. Where rows have coordinates of their own, as depths do, a
ridge regression onto them competes with the trained probe on the validation rows.

Each fold's distances are rescaled to a root mean square of TYPICAL_DISTANCE. Curvature
is stated at that scale, so that no result depends on the unit of the target.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from helpers.probes.features import principal_features
from helpers.probes.geometries import Geometry
from helpers.probes.optimiser import Descent
from helpers.probes.ridge import ridge_outputs
from helpers.probes.targets import BLOCK, FIRST, SECOND, Fold, Target

TYPICAL_DISTANCE = 5.0  # about that between two nodes of a 30-node tree, in edges
BLOCKS = 16  # of rows in each training step
VALIDATION_BLOCKS = 64
SCALE_BLOCKS = 256  # from which the size of the distances is estimated
CHECK_EVERY = 10  # steps
START_SCALE = 0.3  # of the outputs, in units of the root mean square target
RATE = 0.1  # the first step's change to the outputs, in the same units
CUT = 0.6  # multiplies the rate whenever validation stress stalls
STALLS = 8  # after this many, a probe has converged
TOLERANCE = 2e-3  # a smaller relative gain is a stall
PENALTIES = (1e-5, 3e-4, 1e-2)
MAX_STEPS = 1000
# Validation rows are few, so the trained probe replaces the regression only if it
# leaves at most this share of the regression's 1 - correlation with the target.
CLEARLY_BETTER = 0.8
SCALE_STREAM, START_STREAM, BATCH_STREAM = range(3)


@dataclass(frozen=True)
class Fitted:
    """One probe, chosen on the validation rows.

    Attributes:
        z: The tangent vector of every row (dim, rows), in the target's units.
        curvature: Its c in the target's units, or 0 for a flat probe.
        solution: `trained` or `ridge`.
        validation_stress: That of the solution, by which geometries can be chosen.
        penalty: The best penalty of the trained probe.
        steps: How many steps the trained probe took.
        converged: Whether the trained probe stopped for lack of progress.
    """

    z: Tensor
    curvature: float
    solution: str
    validation_stress: float
    penalty: float
    steps: int
    converged: bool


def _stream(fold: Fold, purpose: int) -> np.random.Generator:
    return np.random.default_rng([fold.seed, fold.index, purpose, 1])


def _correlation(a: Tensor, b: Tensor) -> float:
    return (
        float(torch.corrcoef(torch.stack([a, b]))[0, 1].nan_to_num())
        if len(a) > 1
        else 0.0
    )


class Stack:
    """Several folds of one representation, ready to fit any geometry.

    Attributes:
        x: Each fold's features (folds, rows, width). Column 0 is the bias, and folds
            of lower rank are padded with zeros.
        unit: The root mean square of each fold's training distances.
        ridge: Each fold's outputs of `ridge_outputs`. Graphs have none.
    """

    def __init__(
        self, x: Tensor, target: Target, folds: list[Fold], most_dims: int
    ) -> None:
        self.target = target
        self.folds = folds
        self.device = x.device
        self.ridge = []
        scores = []
        variances = []
        for fold in folds:
            features = principal_features(x, fold.fit, fold.validation)
            scores.append(features.scores)
            variances.append(features.variance)
            if target.graphs is None:
                outputs = ridge_outputs(features, target, fold, most_dims)
                self.ridge.append([output.cpu() for output in outputs])
        rank = max(map(len, variances))
        self.x = torch.stack([pad(s, (1, rank - s.shape[1])) for s in scores])
        self.variance = torch.stack([pad(v, (1, rank - len(v))) for v in variances])
        self.x[..., 0] = 1
        self.variance[:, 0] = 1
        self.unit = self._tensor(np.array([self._unit(fold) for fold in folds]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _unit(self, fold: Fold) -> float:
        rng = _stream(fold, SCALE_STREAM)
        _, distances = self.target.blocks(fold.fit, SCALE_BLOCKS, rng)
        known = distances[np.isfinite(distances)]
        return float(np.sqrt(np.mean(known**2))) if known.any() else 1.0

    def _draw(
        self, live: Tensor, part: str, count: int, rngs: list[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        """Draw blocks of rows from one part of each live fold.

        Returns:
            Rows of the flattened stack (folds, count, BLOCK), and their rescaled
            distances (folds, count, pairs).
        """
        drawn = [
            self.target.blocks(getattr(self.folds[f], part), count, rngs[f])
            for f in live.tolist()
        ]
        rows = self._tensor(np.stack([rows for rows, _ in drawn]))
        distances = self._tensor(np.stack([distances for _, distances in drawn]))
        rows += live[:, None, None] * self.x.shape[1]
        return rows, distances * (TYPICAL_DISTANCE / self.unit[live, None, None])

    def _start(self, dim: int) -> Tensor:
        """Draw random maps (folds, dim, width), whatever the signs of the axes."""
        maps = []
        for x, variance, fold in zip(self.x, self.variance, self.folds, strict=True):
            rng = _stream(fold, START_STREAM)
            mix = self._tensor(rng.standard_normal((dim, len(fold.fit)), np.float32))
            w = mix @ x[fold.fit] * variance.clamp(min=1e-12).rsqrt()
            w[:, 0] = 0
            maps.append(w / (w.square() * variance).sum().sqrt().clamp(min=1e-12))
        return START_SCALE * torch.stack(maps)

    def _stress(
        self, shape: Geometry, u: Tensor, log_c: Tensor, t: Tensor, active: Tensor
    ) -> Tensor:
        """Give each active probe's stress, from outputs (folds, probes * dim, rows).

        Probes that have converged would otherwise take most of the time.
        """
        fold, probe = active.nonzero(as_tuple=True)
        z = u.view(active.numel(), -1, t.shape[1], BLOCK)
        z = z.index_select(0, fold * active.shape[1] + probe)
        # Geometries take (dim, rows of a block, ...), with the stack on the last axes.
        z = z.permute(1, 3, 0, 2).to(
            torch.float64, memory_format=torch.contiguous_format
        )
        z = z * TYPICAL_DISTANCE ** (1 / shape.power)
        c = log_c[fold, probe, None].exp()
        predicted = shape.distances(z, self._tensor(FIRST), self._tensor(SECOND), c)

        t = t.permute(2, 0, 1).contiguous()
        known = t.isfinite()
        counts = known.sum((0, 2), keepdim=True).clamp(min=1)
        weight = (known / (counts * TYPICAL_DISTANCE**2)).index_select(1, fold)
        error = predicted - t.nan_to_num().index_select(1, fold)
        return (error.square() * weight).sum(0).sum(1)

    def _step(
        self,
        shape: Geometry,
        descent: Descent,
        rows: Tensor,
        t: Tensor,
        count: int,
        rate: Tensor,
    ) -> None:
        x = self.x.flatten(0, 1).index_select(0, rows.flatten())
        x = x.view(len(rows), -1, x.shape[1])
        u = (descent.weights.flatten(1, 2) @ x.mT).requires_grad_()
        log_c = descent.log_curvature.detach().requires_grad_(shape.learned)
        with torch.enable_grad():
            self._stress(shape, u, log_c, t, rate > 0).sum().backward()
        assert u.grad is not None
        descent.step(count, rate, (u.grad @ x).view_as(descent.weights), log_c.grad)

    def _train(
        self, shape: Geometry, descent: Descent, max_steps: int
    ) -> tuple[Descent, Tensor, Tensor, Tensor]:
        """Train until every probe has stalled often enough.

        Returns:
            The probes at their best validation stress; and for each (folds, probes),
            that stress, its steps, and whether it converged.
        """
        live = torch.arange(len(self.folds), device=self.device)
        rngs = [_stream(fold, BATCH_STREAM) for fold in self.folds]
        held_rows, held_t = self._draw(live, "validation", VALIDATION_BLOCKS, rngs)
        held = self.x.flatten(0, 1)[held_rows.flatten(1)]
        best = descent.of_folds(live)
        least = torch.full_like(descent.log_curvature, torch.inf)
        steps = torch.zeros_like(least)
        stalls = torch.zeros_like(least)

        for done in range(0, max_steps, CHECK_EVERY):
            active = stalls[live] < STALLS
            rate = torch.where(active, RATE * CUT ** stalls[live], 0)
            rows, t = self._draw(live, "fit", BLOCKS * CHECK_EVERY, rngs)
            batches = zip(rows.split(BLOCKS, 1), t.split(BLOCKS, 1), strict=True)
            for count, batch in enumerate(batches, done + 1):
                self._step(shape, descent, *batch, count, rate)

            outputs = descent.weights.flatten(1, 2) @ held.mT
            log_c = descent.log_curvature
            stress = torch.full_like(log_c, torch.inf)
            stress[active] = self._stress(shape, outputs, log_c, held_t, active)
            gained = stress < least[live] * (1 - TOLERANCE)
            stalls[live] += active & ~gained
            steps[live] += torch.where(active, CHECK_EVERY, 0)
            fold, probe = (active & (stress < least[live])).nonzero(as_tuple=True)
            least[live[fold], probe] = stress[fold, probe]
            best.weights[live[fold], probe] = descent.weights[fold, probe]
            best.log_curvature[live[fold], probe] = descent.log_curvature[fold, probe]

            # Folds whose probes have all converged leave the stack.
            going = (stalls[live] < STALLS).any(1)
            if not going.any():
                break
            if not going.all():
                live = live[going]
                descent = descent.of_folds(going)
                held = held[going]
                held_t = held_t[going]
        return best, least, steps, stalls >= STALLS

    def _or_ridge(self, shape: Geometry, index: int, trained: Fitted) -> Fitted:
        """Return the regression as a probe, unless training did clearly better."""
        i, j, t = map(torch.as_tensor, self.target.pairs(self.folds[index].validation))
        c = torch.tensor(trained.curvature, dtype=torch.float64)
        partial, whole = (shape.placed(y, len(trained.z)) for y in self.ridge[index])
        found = shape.distances(partial, i, j, c)
        own = shape.distances(trained.z, i, j, c)
        if 1 - _correlation(own, t) < CLEARLY_BETTER * (1 - _correlation(found, t)):
            return trained
        # A regression shrinks its predictions, so their scale is fitted afresh.
        scale = float(found @ t / (found @ found).clamp(min=1e-300)) or 1.0
        stress = (scale * found - t).square().sum() / (t @ t).clamp(min=1e-300)
        z = whole * scale ** (1 / shape.power)
        return replace(trained, z=z, solution="ridge", validation_stress=float(stress))

    @torch.no_grad()
    def fit(
        self,
        shape: Geometry,
        dim: int,
        curvatures: list[float],
        penalties: tuple[float, ...] = PENALTIES,
        max_steps: int = MAX_STEPS,
    ) -> list[list[Fitted]]:
        """Fit each curvature on each fold. The result is indexed [fold][curvature]."""
        grid = self._tensor(
            np.array([(c, p) for c in curvatures for p in penalties], float)
        )
        descent = Descent.start(self._start(dim), self.variance, *grid.T)
        best, stress, steps, converged = self._train(shape, descent, max_steps)
        chosen = stress.view(len(self.folds), len(curvatures), -1).argmin(2)
        chosen += torch.arange(len(curvatures), device=self.device) * len(penalties)

        fits: list[list[Fitted]] = [[] for _ in self.folds]
        for fold, probes in enumerate(chosen.tolist()):
            unit = float(self.unit[fold])
            for probe in probes:
                outputs = (best.weights[fold, probe] @ self.x[fold].T).double().cpu()
                c = float(best.log_curvature[fold, probe].exp()) if shape.curved else 0
                fit = Fitted(
                    z=outputs * unit ** (1 / shape.power),
                    curvature=c * (TYPICAL_DISTANCE / unit) ** 2,
                    solution="trained",
                    validation_stress=float(stress[fold, probe]),
                    penalty=float(grid[probe, 1]),
                    steps=int(steps[fold, probe]),
                    converged=bool(converged[fold, probe]),
                )
                fits[fold].append(
                    self._or_ridge(shape, fold, fit) if self.ridge else fit
                )
        return fits
