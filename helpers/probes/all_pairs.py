"""Stress over all pairs of rows, with its gradient written by hand for speed.

In each space a squared chord u between two points is bilinear, u_ij = A_i . B_j, and
the distance is a function of u alone. One matrix product therefore gives every u. If
G holds the loss's gradient in each u, its gradients in A and B are G B and G' A. Only
the small map from tangent vectors to A and B is left to automatic differentiation.

    space        u                                         distance
    flat         |x - y|^2 / 4                             2 sqrt(u)
    ball         |x - y|^2 / ((1 - |x|^2) (1 - |y|^2))     2 asinh(sqrt(u))
    hyperboloid  (|x - y|^2 - (x_0 - y_0)^2) / 4           2 asinh(sqrt(u))
    sphere       |x - y|^2 / 4                             2 asin(sqrt(u))

Lengths here are in units of 1 / sqrt(c), in which every curvature is 1. Normalised
stress is the same in any unit.
"""

import math

import torch
from torch import Tensor

from helpers.errors import StudyError
from helpers.probes.geometries import BALL, FLAT, HYPERBOLOID, SPHERE, Geometry, Space

EDGE = math.atanh(1 - 4e-3)  # geoopt's cap on half the radius in float32
SMALLEST = 1e-12  # squared chord
STRIP_ROWS = {"cpu": 160, "cuda": 4096}  # at once; a CPU slows past its cache


def _factors(space: Space, z: Tensor) -> tuple[Tensor, Tensor]:
    """A and B (..., rows, width) for tangent vectors z (..., rows, dim)."""
    length = z.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    direction = z / length
    stretch = torch.ones_like(length)
    x = z / 2
    if space is BALL:
        half = (length / 2).clamp(max=EDGE)
        x = half.tanh() * direction
        stretch = half.cosh().square()
    elif space is HYPERBOLOID:
        radius = length.clamp(max=2 * EDGE)
        x = torch.cat([radius.cosh(), radius.sinh() * direction], -1) / 2
    elif space is SPHERE:
        radius = length.clamp(max=math.pi)
        x = torch.cat([radius.cos(), radius.sin() * direction], -1) / 2
    elif space is not FLAT:
        raise StudyError("The workshop's probes have no form in this space.")
    x = x - x.mean(-2, keepdim=True).detach()  # or the squares would cancel in float32
    signed = torch.cat([-x[..., :1], x[..., 1:]], -1) if space is HYPERBOLOID else x
    squares = (x * signed).sum(-1, keepdim=True)
    ones = torch.ones_like(squares)
    first = stretch * torch.cat([squares, ones, -2 * signed], -1)
    second = stretch * torch.cat([ones, squares, x], -1)
    # Products with such narrow matrices are thrice as fast if their columns lie whole.
    return first.mT.contiguous().mT, second.mT.contiguous().mT


def _distance(space: Space, u: Tensor) -> tuple[Tensor, Tensor]:
    """The distances d, and 1 / (dd/du), from squared chords. It overwrites u."""
    u = u.clamp_(min=SMALLEST)
    if space is FLAT:
        root = u.sqrt_()
        return 2 * root, root
    if space is SPHERE:
        u = u.clamp_(max=1 - 1e-6)
        root = torch.addcmul(u, u, u, value=-1).sqrt_()
        return u.sqrt_().asin_().mul_(2), root
    # 2 asinh(sqrt(u)) is log(1 + 2 (u + sqrt(u + u^2))).
    root = torch.addcmul(u, u, u).sqrt_()
    torch.add(u.new_ones(()), u.add_(root), alpha=2, out=u)
    return u.log_(), root


def _unit(shape: Geometry, c: float) -> float:
    return c**-0.5 if shape.curved else 1.0


def bilinear(shape: Geometry, z: Tensor, c: float) -> list[tuple[Tensor, Tensor]]:
    """A and B for each factor of a geometry, from z (..., rows, dim)."""
    parts = (z / _unit(shape, c)).tensor_split(len(shape.factors), -1)
    return [
        _factors(space, part) for space, part in zip(shape.factors, parts, strict=True)
    ]


def pair_distances(
    shape: Geometry, z: Tensor, i: Tensor, j: Tensor, c: float
) -> Tensor:
    """The distances between rows i and j of z (rows, dim), in z's own unit."""
    each = [
        _distance(space, (a[i] * b[j]).sum(1))[0]
        for space, (a, b) in zip(shape.factors, bilinear(shape, z, c), strict=True)
    ]
    return torch.stack(each).norm(dim=0) * _unit(shape, c)


class PairStress:
    """Normalised stress on one set of rows, over strips of the upper triangle."""

    def __init__(self, distances: Tensor, shape: Geometry, c: float) -> None:
        """Take the target (rows, rows), with nan for a pair to leave out."""
        self.shape = shape
        self.strips = []
        total = 0.0
        height = STRIP_ROWS["cpu" if distances.is_cpu else "cuda"]
        for start in range(0, len(distances), height):
            rows = slice(start, min(start + height, len(distances)))
            columns = slice(start, len(distances))
            strip = distances[rows, columns]
            known = strip.isfinite().triu_(1)
            negated = torch.where(known, strip / -_unit(shape, c), 0)
            total += float(negated.square().sum())
            self.strips.append((rows, columns, negated, known.to(strip.dtype)))
        self.total = total or 1.0

    def add_gradients(
        self,
        factors: list[tuple[Tensor, Tensor]],
        gradients: list[tuple[Tensor, Tensor]],
    ) -> Tensor:
        """Return the stress, and add to `gradients` those in each factor's A and B."""
        squares = factors[0][0].new_zeros(())
        for rows, columns, negated, known in self.strips:
            each = [
                _distance(space, a[rows] @ b[columns].T)
                for space, (a, b) in zip(self.shape.factors, factors, strict=True)
            ]
            distance = each[0][0]
            if len(each) > 1:
                # d^2 is the sum of the factors' d_f^2, so dd = d_f / d dd_f.
                distance = torch.stack([own * own for own, _ in each]).sum(0).sqrt_()
                each = [
                    (own, run * distance / own.clamp(min=SMALLEST)) for own, run in each
                ]
            error = torch.addcmul(negated, distance, known, out=distance)
            squares += error.view(-1) @ error.view(-1)
            for (_, run), (a, b), (gradient_a, gradient_b) in zip(
                each, factors, gradients, strict=True
            ):
                gradient = torch.div(error, run, out=run)
                gradient_a[rows].addmm_(gradient, b[columns], alpha=2 / self.total)
                gradient_b[columns].addmm_(gradient.T, a[rows], alpha=2 / self.total)
        return squares / self.total
