"""A probe that is kept, and the pictures that are drawn with one."""

import numpy as np
import pytest
from sklearn.base import clone

import helpers
from helpers import Probe, StudyError
from helpers.paper.pictures import coloured_tokens, plane_and_disc, scores_by_layer
from helpers.paper.plots import geodesic
from helpers.probes import features
from helpers.probes.planted import all_distances, plant
from helpers.settings import Task
from helpers.tasks import trees
from helpers.tasks.graphs import digraph

RNG = np.random.default_rng(0)
DEPTH = 10.0 * (np.arange(160) % 5)
NOISE = RNG.normal(size=(160, 200))
STATES = 1e3 + (NOISE + np.outer(DEPTH / 10, RNG.normal(size=200))) * RNG.uniform(
    1, 50, 200
)
GEOMETRIES = ["euclidean", "squared_euclidean", "poincare", "lorentz", "learned"]


@pytest.mark.parametrize("geometry", [*GEOMETRIES, "HxE", "SxH", "squared_radial"])
def test_it_reads_new_rows_in_the_targets_units_and_survives_saving(geometry, tmp_path):
    probe = clone(Probe(geometry)).fit(STATES[:120], DEPTH[:120])
    new = STATES[120:]
    assert probe.score(new, DEPTH[120:]) > 0.85
    apart = abs(DEPTH[120:, None] - DEPTH[120:])
    assert abs(probe.distances(new) - apart).mean() < 6
    np.testing.assert_allclose(probe.transform(new[:1]), probe.transform(new)[:1])
    probe.save(tmp_path / "probe")
    loaded = Probe.load(tmp_path / "probe")
    assert loaded.get_params() == probe.get_params()
    assert (loaded.distances(new) == probe.distances(new)).all()


def test_noise_scores_nothing_on_new_rows():
    assert (
        abs(Probe().fit(NOISE[:100], DEPTH[:100]).score(NOISE[100:], DEPTH[100:])) < 0.1
    )


@pytest.mark.parametrize(("width", "most_rank"), [(20, 1024), (200, 1024), (200, 50)])
def test_its_map_is_the_one_that_the_engine_trained(width, most_rank, monkeypatch):
    monkeypatch.setattr(features, "MAX_RANK", most_rank)
    probe = Probe().fit(STATES[:, :width], DEPTH)
    kept = np.random.default_rng(0).permutation(160)
    found = probe.transform(STATES[kept, :width])
    np.testing.assert_allclose(found, probe.anchors_, atol=0.02)


def test_it_takes_every_target_of_probe_and_audit():
    states, distances = plant("hyperbolic")
    assert Probe(dim=2).fit(states, distances).score(states, distances.tolist()) > 0.95
    blocks = [distances[k : k + 10, k : k + 10] for k in range(0, 300, 10)]
    assert Probe(dim=2).fit(states, blocks).score(states, blocks) > 0.95
    graphs = [digraph(p) for p in trees.generate(Task(reader="trees", depth=2), 12)]
    nodes = np.vstack([np.eye(7)] * 12) + 0.1 * RNG.normal(size=(84, 7))
    assert Probe().fit(nodes, graphs).score(nodes, graphs) > 0.5
    disc = plane_and_disc(nodes, graphs).axes[1]
    assert len(disc.lines) == 6 and len(disc.collections[0].get_offsets()) == 28


def test_bad_use_names_the_cause(tmp_path):
    with pytest.raises(StudyError, match="not been fitted"):
        Probe().transform(STATES)
    with pytest.raises(StudyError, match="width 200"):
        Probe().fit(STATES, DEPTH).distances(STATES[:, :7])
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(StudyError, match="no saved probe"):
        Probe.load(tmp_path / "junk")


def test_tokens_are_coloured_by_their_depth_and_stay_text():
    probe = Probe().fit(STATES, DEPTH)
    assert abs(probe.depths(STATES) - DEPTH).mean() < 2
    page = coloured_tokens(probe, STATES[:2], ["<script>", "</pre>"]).data
    assert "<script>" not in page and page.count("</pre>") == 1


def test_a_geodesic_is_as_long_as_the_distance_between_its_ends():
    path = geodesic(np.array([0.7, 0.1]), np.array([-0.2, 0.8]))
    radius = np.linalg.norm(path, axis=1, keepdims=True)
    d = all_distances(2 * np.arctanh(radius) * path / radius, "poincare", 1)
    assert np.diagonal(d, 1).sum() == pytest.approx(d[0, -1])
    np.testing.assert_allclose(path[-1], [-0.2, 0.8])


def test_every_tokens_state_is_given_and_pools_to_the_others(checkpoint):
    texts = ["Rex is shy.", "Every wumpus is a yumpus.", "Rex is shy."]
    each = helpers.hidden_states(checkpoint(), texts, pool=None)
    means = np.stack([states.mean(1) for states in each], 1)
    np.testing.assert_allclose(
        means, helpers.hidden_states(checkpoint(), texts, "mean"), atol=1e-6
    )
    assert each[0].shape[1] < each[1].shape[1]


def test_scores_by_layer_draws_both_probes_and_the_prediction():
    top, bottom = scores_by_layer([NOISE, STATES], DEPTH, [3, 9]).axes
    assert len(top.lines) == 3 and bottom.lines[0].get_xdata().tolist() == [3, 9]
