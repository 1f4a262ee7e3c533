"""Early stopping for a stack of matched probes, each on its own validation stress."""

from dataclasses import dataclass

import torch
from torch import Tensor

from helpers.probes.optimiser import Descent

STALLS = 8  # after this many, a probe has converged
TOLERANCE = 2e-3  # a smaller relative gain is a stall


@dataclass
class Stopping:
    """The record of every probe, and which of them are still in the stack.

    Attributes:
        best: Every probe at its least validation stress.
        least: That stress (folds, probes).
        steps: How many steps each has taken (folds, probes).
        stalls: How often each has failed to gain (folds, probes).
        folds: The number of each fold that is left in the stack (folds left,).
        probes: The number of the probe in each place (folds left, probes left).
    """

    best: Descent
    least: Tensor
    steps: Tensor
    stalls: Tensor
    folds: Tensor
    probes: Tensor

    @classmethod
    def start(cls, descent: Descent) -> "Stopping":
        least = torch.full_like(descent.log_curvature, torch.inf)
        folds = torch.arange(len(least), device=least.device)
        probes = torch.arange(least.shape[1], device=least.device).expand_as(least)
        steps = torch.zeros_like(least)
        stalls = torch.zeros_like(least)
        return cls(descent.only(folds, probes), least, steps, stalls, folds, probes)

    @property
    def _in_stack(self) -> tuple[Tensor, Tensor]:
        """Indexes a record (folds, probes) at the places of the stack."""
        return self.folds[:, None].expand_as(self.probes), self.probes

    @property
    def stalls_now(self) -> Tensor:
        """The stalls of each place in the stack."""
        return self.stalls[self._in_stack]

    @property
    def converged(self) -> Tensor:
        return self.stalls >= STALLS

    def record(self, descent: Descent, stress: Tensor, steps: int) -> None:
        """Take the validation stress of each place in the stack, after more steps."""
        here = self._in_stack
        active = self.stalls_now < STALLS
        gained = stress < self.least[here] * (1 - TOLERANCE)
        self.stalls[here] += active & ~gained
        self.steps[here] += torch.where(active, steps, 0)

        is_better = stress < self.least[here]
        improved = here[0][is_better], here[1][is_better]
        self.least[improved] = stress[is_better]
        self.best.weights[improved] = descent.weights[is_better]
        self.best.log_curvature[improved] = descent.log_curvature[is_better]

    def without_converged(self, descent: Descent) -> Descent:
        """Drop converged probes from the stack, as far as it stays a rectangle."""
        going = self.stalls_now < STALLS
        folds = going.any(1).nonzero()[:, 0]
        places = going[folds].argsort(dim=1, descending=True, stable=True)
        places = places[:, : int(going.sum(1).max())]
        self.folds = self.folds[folds]
        self.probes = self.probes[folds[:, None], places]
        return descent.only(folds, places)
