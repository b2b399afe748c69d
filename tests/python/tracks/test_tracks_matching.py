"""The matching of tracks to clusters, against the simulated truth and a direct search."""

import pickle

import numpy as np
import pytest
import tracks_integration as integration

from femtobarn import ArgumentError, calo, tracks

TRACK_COUNT = 3000
RESOLUTION = 3.0


@pytest.fixture(scope="module")
def event():
    """Extrapolated tracks, a centroid on each true tangent, and their event ids."""
    rng = np.random.default_rng(3)
    particles = integration.generate_particles(rng, TRACK_COUNT, (0.5, 5))
    surfaces = [*integration.make_barrel((40, 100, 200, 300)), integration.Cylinder(800)]
    sample = integration.simulate(rng, particles, surfaces, 2.0)
    fitted = tracks.fit(*sample.arrays, 2.0, end_states=True)
    true = sample.states[-1]
    centroids = true.position + rng.uniform(50, 400, (TRACK_COUNT, 1)) * true.direction
    centroids += rng.normal(0, RESOLUTION, centroids.shape)
    ids = rng.choice(rng.integers(-(2**62), 2**62, 100), TRACK_COUNT)
    return tracks.extrapolate(fitted, tracks.Cylinder(800)), centroids, ids


def test_true_clusters_are_found_with_a_calibrated_chi2(event, device):
    states, centroids, ids = event
    order = np.random.default_rng(0).permutation(TRACK_COUNT)
    events = {"track_event": ids, "cluster_event": ids[order]}
    matches = tracks.match_clusters(
        states, centroids[order], 100, resolution=RESOLUTION, device=device, **events
    )
    assert np.mean(order[matches["cluster"]] == np.arange(TRACK_COUNT)) > 0.995
    assert matches["chi2"].mean() == pytest.approx(2, abs=0.12)
    cut = tracks.match_clusters(
        states, centroids[order], 100, resolution=RESOLUTION, max_chi2=4, device=device, **events
    )
    np.testing.assert_array_equal(cut["cluster"] >= 0, matches["chi2"] <= 4)


def test_nearest_cluster_equals_a_direct_search(event, device):
    states, centroids, _ = event
    centroids = centroids[:200].copy()
    centroids[3] = np.nan
    mask = np.arange(200) % 5 != 0
    matches = tracks.match_clusters(
        states, centroids, 80, depth_range=(0, 300), mask=mask, device=device
    )
    offset = centroids - states["position"][:, None]
    depth = np.clip(integration.dot_rows(offset, states["direction"][:, None]), 0, 300)
    distance = np.linalg.norm(offset - depth[..., None] * states["direction"][:, None], axis=2)
    distance = np.where(mask & (distance <= 80), distance, np.inf)
    is_matched = np.isfinite(distance.min(axis=1))
    np.testing.assert_array_equal(matches["cluster"], np.where(is_matched, distance.argmin(1), -1))
    np.testing.assert_allclose(matches["distance"], np.where(is_matched, distance.min(1), np.nan))
    for cluster in np.unique(matches["cluster"][is_matched]):
        rows = np.flatnonzero(matches["cluster"] == cluster)
        assert rows[matches["is_best"][rows]].tolist() == [rows[distance[rows, cluster].argmin()]]
    assert f"{is_matched.sum()} of {TRACK_COUNT}" in repr(pickle.loads(pickle.dumps(matches)))


def test_clusters_of_the_calorimeter_are_taken_with_their_events(event):
    states, centroids, _ = event
    clusters = calo.cluster_hits(
        centroids[:3], [1.0, 1.0, 1.0], offsets=[0, 1, 2, 3], noise=0.01, distance=10
    )
    track_event = np.r_[0, 1, 1, np.full(TRACK_COUNT - 3, 7)]
    matches = tracks.match_clusters(states, clusters, 50, track_event=track_event)
    assert matches["cluster"].tolist() == [0, 1] + [-1] * (TRACK_COUNT - 2)
    with pytest.raises(ArgumentError, match="3 events"):
        tracks.match_clusters(states, clusters, 50)


def test_no_clusters_give_no_matches(event, device):
    matches = tracks.match_clusters(event[0], np.zeros((0, 3)), 50, resolution=1, device=device)
    assert (matches["cluster"] == -1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_distance": np.nan}, "max_distance is"),
        ({"max_chi2": 9}, "resolution="),
        ({"resolution": -1}, "resolution is -1"),
        ({"resolution": [1, 2]}, "resolution has shape"),
        ({"depth_range": (5, 0)}, "depth_range"),
        ({"track_event": np.zeros(TRACK_COUNT, int)}, "only track_event"),
    ],
)
def test_invalid_arguments_are_named(options, message, event):
    with pytest.raises(ArgumentError, match=message):
        tracks.match_clusters(*event[:2], **{"max_distance": 50} | options)
