"""The optimiser of the matched protocol: preconditioned, normalised momentum descent.

Features are on their principal axes, with variances v. A probe's weights w minimise
stress(w) + penalty |w|^2, whose gradient is g. One step is

    direction = g / (v + penalty)
    power     = (1 - a) power + a (g . direction)
    velocity  = MOMENTUM velocity + (1 - MOMENTUM) direction / sqrt(power)
    w         = w - rate velocity

Dividing by v + penalty is Newton's step for a ridge regression, so badly scaled
features cost nothing. g . direction is about the variance of the change that the
direction makes to the outputs. Dividing by the root of its running mean therefore moves
the outputs by about `rate`, whatever the representation or the geometry.
"""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

MOMENTUM = 0.7
AVERAGING = 0.1  # a, after the first steps, in which `power` is a plain mean
CURVATURE_RATE = 3  # times the rate, for the logarithm of a learned curvature
LOG_CURVATURE_RANGE = (-20, 5)
TINY = 1e-20


@dataclass
class Descent:
    """The state of a stack of probes. The first two axes are (folds, probes).

    Attributes:
        weights: The linear maps (folds, probes, dim, width).
        log_curvature: The logarithm of each probe's c.
        penalty: Each probe's ridge penalty (folds, probes, 1, 1).
        preconditioner: 1 / (v + penalty), of shape (folds, probes, 1, width).
        velocity: Shaped as the weights.
        power: The running mean of g . direction.
        curvature_power: The running mean square of the curvature's gradient.
    """

    weights: Tensor
    log_curvature: Tensor
    penalty: Tensor
    preconditioner: Tensor
    velocity: Tensor
    power: Tensor
    curvature_power: Tensor

    @classmethod
    def start(
        cls, weights: Tensor, variance: Tensor, curvatures: Tensor, penalties: Tensor
    ) -> "Descent":
        """Start every probe of a fold from that fold's weights (folds, dim, width)."""
        folds = len(weights)
        weights = weights[:, None].repeat(1, len(penalties), 1, 1)
        penalty = penalties.float().repeat(folds, 1)[..., None, None]
        log_curvature = curvatures.clamp(min=1e-300).log().repeat(folds, 1)
        return cls(
            weights=weights,
            log_curvature=log_curvature,
            penalty=penalty,
            preconditioner=1 / (variance[:, None, None] + penalty),
            velocity=torch.zeros_like(weights),
            power=torch.zeros_like(penalty),
            curvature_power=torch.zeros_like(log_curvature),
        )

    def step(
        self,
        count: int,
        rate: Tensor,
        gradient: Tensor,
        curvature_gradient: Tensor | None,
    ) -> None:
        """Take step number `count`, counted from 1, given the stress's gradients."""
        averaging = max(AVERAGING, 1 / count)
        gradient.addcmul_(self.weights, self.penalty, value=2)
        direction = gradient * self.preconditioner
        self.power.lerp_(gradient.mul_(direction).sum((2, 3), keepdim=True), averaging)
        scale = (1 - MOMENTUM) * (self.power + TINY).rsqrt()
        self.velocity.mul_(MOMENTUM).addcmul_(direction, scale)
        self.weights.addcmul_(self.velocity, -rate[..., None, None].float())
        if curvature_gradient is not None:
            self.curvature_power.lerp_(curvature_gradient.square(), averaging)
            normalised = curvature_gradient * (self.curvature_power + TINY).rsqrt()
            self.log_curvature -= CURVATURE_RATE * rate * normalised
            self.log_curvature.clamp_(*LOG_CURVATURE_RANGE)

    def only(self, folds: Tensor, probes: Tensor) -> "Descent":
        """Keep some folds (folds,), and some probes of each of them (folds, probes)."""
        kept = folds[:, None], probes
        return Descent(*(getattr(self, field.name)[kept] for field in fields(self)))
