import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from helpers import StudyError
from helpers.probes.all_pairs import PairStress, bilinear, pair_distances
from helpers.probes.geometries import GEOMETRIES, geometry
from helpers.probes.planted import all_distances

METRICS = ["euclidean", "poincare", "lorentz", "HxH", "HxE", "SxH"]
POINTS = arrays(float, (5, 4), elements=st.floats(-3, 3))
CURVATURES = st.floats(0.05, 2)
FIRST, SECOND = torch.triu_indices(6, 6, 1)


def reference(name, z, c):
    """Through geoopt, whose ball puts a tangent vector at twice its length."""
    if name.endswith("radial"):
        flat = reference(name.replace("radial", "euclidean"), z[:, :-1], c)
        return flat + z[FIRST, -1] + z[SECOND, -1]
    if "x" in name:
        parts = zip(name.split("x"), z.tensor_split(2, 1), strict=True)
        return sum(reference(letter, part, c) ** 2 for letter, part in parts).sqrt()
    if name in ("E", "euclidean", "squared_euclidean"):
        return (z[FIRST] - z[SECOND]).norm(dim=1) ** (2 if "squared" in name else 1)
    c = torch.tensor(c, dtype=torch.float64)
    if name == "lorentz":
        space, z = geoopt.Lorentz(1 / c), torch.nn.functional.pad(z, (1, 0))
    else:
        space, z = geoopt.Stereographic(c if name == "S" else -c), z / 2
    x = space.expmap0(z)
    return space.dist(x[FIRST], x[SECOND])


@pytest.mark.parametrize("c", [0.1, 0.7, 1.0])
@pytest.mark.parametrize("name", [*GEOMETRIES, "HxH", "HxE", "SxH"])
def test_values_and_gradients_agree_with_geoopt(name, c):
    z = torch.tensor(
        np.random.default_rng(0).normal(0, 0.8, (6, 5)), requires_grad=True
    )
    ours = geometry(name).distances(
        z.T, FIRST, SECOND, torch.tensor(c, dtype=torch.float64)
    )
    pairs = [
        (d, *torch.autograd.grad(d.square().sum(), z))
        for d in (ours, reference(name, z, c))
    ]
    torch.testing.assert_close(*pairs, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["poincare", "HxE"])
def test_a_stack_of_blocks_has_the_distances_and_slopes_of_each_alone(name):
    z = torch.tensor(np.random.default_rng(0).normal(0, 2, (5, 6, 3)))
    z[:, 1, 0] = z[:, 0, 0]  # a block can draw one row twice
    z.requires_grad_()
    c = torch.tensor([0.1, 0.7, 1.0], dtype=torch.float64, requires_grad=True)
    distances = geometry(name).distances
    stacked = distances(z, FIRST, SECOND, c)
    alone = torch.stack(
        [distances(z[..., k], FIRST, SECOND, c[k]) for k in range(3)], 1
    )
    pairs = [
        (d, *torch.autograd.grad((d - 1).square().sum(), (z, c)))
        for d in (stacked, alone)
    ]
    torch.testing.assert_close(*pairs)


@pytest.mark.parametrize(("name", "power"), [("radial", 1), ("squared_radial", 2)])
def test_a_radial_geometry_adds_both_ends_last_coordinates(name, power):
    z = torch.randn(4, 6, generator=torch.Generator().manual_seed(0)).double()
    shape = geometry(name)
    found = shape.distances(z, FIRST, SECOND, torch.zeros(()))
    expected = torch.pdist(z[:3].T) ** power + z[3, FIRST] + z[3, SECOND]
    torch.testing.assert_close(found, expected)
    longer = shape.distances(shape.scaled(z, 3), FIRST, SECOND, torch.zeros(()))
    torch.testing.assert_close(longer, 3 * found)


def test_the_workshops_ball_agrees_with_geoopt_up_to_its_cap():
    z = torch.randn(6, 5, generator=torch.Generator().manual_seed(0))
    ball = geoopt.PoincareBall(0.5)
    for scale in 1, 100:
        x = ball.expmap0(z * scale / 2).double()
        ours = pair_distances(geometry("poincare"), z * scale, FIRST, SECOND, 0.5)
        torch.testing.assert_close(
            ours.double(), ball.dist(x[FIRST], x[SECOND]), rtol=1e-3, atol=0
        )


@given(st.sampled_from(METRICS), POINTS, CURVATURES)
def test_metric_laws(name, z, c):
    d = all_distances(z, name, c)
    np.testing.assert_allclose(d, d.T, atol=1e-9)
    np.testing.assert_allclose(d.diagonal(), 0, atol=1e-9)
    assert (d >= 0).all() and (d[:, None] <= d[:, :, None] + d[None] + 1e-6).all()


@given(POINTS, CURVATURES)
def test_the_ball_is_the_hyperboloid(z, c):
    np.testing.assert_allclose(
        *(all_distances(z, n, c) for n in ("poincare", "lorentz")), atol=1e-6
    )


@given(st.sampled_from(METRICS), POINTS)
def test_the_flat_limit(name, z):
    flat = np.linalg.norm(z[:, None] - z, axis=2)
    np.testing.assert_allclose(all_distances(z, name, 1e-9), flat, atol=1e-6)


@pytest.mark.parametrize("name", [*METRICS, "squared_euclidean"])
def test_finite_at_duplicates_the_origin_and_large_radii(name):
    rows = [
        [0] * 4,
        [0] * 4,
        [1, 2, 3, 4],
        [1, 2, 3, 4],
        [1e6, 0, -1e6, 0],
        [1e6, 1, -1e6, 0],
    ]
    z, shape = (
        torch.tensor(rows, dtype=torch.float64, requires_grad=True),
        geometry(name),
    )
    c = torch.tensor(0.5, dtype=torch.float64)
    (d := shape.distances(z.T, FIRST, SECOND, c)).sum().backward()
    assert d.isfinite().all() and z.grad.isfinite().all()
    assert shape.at_bound(z.T, c).tolist() == [False] * 4 + [shape.curved] * 2


def test_an_unknown_geometry_is_named():
    with pytest.raises(StudyError, match="'HxQ'"):
        geometry("HxQ")


@pytest.mark.parametrize("name", ["euclidean", "poincare", "lorentz", "HxE", "SxH"])
def test_the_workshops_written_out_gradient_equals_autograd(name):
    seeded = torch.Generator().manual_seed(0)
    z = torch.randn(150, 4, generator=seeded, dtype=torch.float64) / 2
    target = torch.cdist(*[torch.randn(150, 1, generator=seeded).double()] * 2)
    i, j = torch.triu_indices(150, 150, 1)
    distances = geometry(name).distances(
        z.requires_grad_().T, i, j, torch.tensor(0.5, dtype=torch.float64)
    )
    stress = (distances - target[i, j]).square().sum() / target[i, j].square().sum()
    [expected] = torch.autograd.grad(stress, z)

    factors = bilinear(geometry(name), z, 0.5)
    slopes = [(torch.zeros_like(a), torch.zeros_like(b)) for a, b in factors]
    with torch.no_grad():
        ours = PairStress(target, geometry(name), 0.5).add_gradients(factors, slopes)
    [found] = torch.autograd.grad(sum(factors, ()), z, sum(slopes, ()))
    assert float(ours) == pytest.approx(stress.item())
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-9)
