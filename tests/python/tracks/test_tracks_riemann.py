"""The Riemann fit against a textbook implementation, its errors, and the column `method`."""

import numpy as np
import pytest
import tracks_reference as ref
from tracks_generator import make_directions, simulate_sample

from femtobarn import tracks
from femtobarn.sim.tracker import Tracker, particle_gun

FIELD = 3.8
NO_MATERIAL = tracks.ThinLayers(0)


def fit_on_riemann_sphere(points):
    """Return the five parameters of equally precise hits, by stereographic projection.

    The library uses a paraboloid in the track's frame. This uses the sphere in the global frame
    (Strandlie et al., CPC 131 (2000) 95), and then a line in the circle's arc length.
    """
    scale = np.hypot(*points[-1, :2])
    xy = points[:, :2] / scale
    r2 = np.sum(xy**2, axis=1)
    on_sphere = np.c_[xy, r2] / (1 + r2)[:, None]
    mean = np.average(on_sphere, axis=0, weights=(1 + r2) ** 2)
    normal = np.linalg.svd((on_sphere - mean) * (1 + r2)[:, None]).Vh[-1]
    constant = -normal @ mean
    center = -scale * (normal[0] + 1j * normal[1]) / (2 * (constant + normal[2]))
    radius = np.sqrt(abs(center) ** 2 - scale**2 * constant / (constant + normal[2]))
    angles = np.unwrap(np.angle((points @ [1, 1j, 0] - center) / -center))
    turn_sign = np.sign(angles[-1] - angles[0])
    slope, z0 = np.polyfit(turn_sign * radius * angles, points[:, 2], 1)
    q_over_pt = -turn_sign / (ref.GEV_PER_TESLA_MM * FIELD * radius)
    return (
        turn_sign * (abs(center) - radius),
        z0,
        np.angle(-1j * turn_sign * center),
        slope,
        q_over_pt,
    )


def simulate_helices(count, pt, slope, arcs, sigma):
    """Return hits with errors `sigma` in x, y and z, and the true parameters."""
    rng = np.random.default_rng(1)
    phi, q_over_pt = rng.uniform(-np.pi, np.pi, count), rng.choice([-1, 1], count) / pt
    slopes, secant = np.full(count, slope), np.hypot(1, slope)
    steps = np.diff(arcs, prepend=0) * secant
    direction = make_directions(phi, slopes)
    sample = simulate_sample(
        rng, 0, direction, q_over_pt / secant, FIELD, steps, thickness=0, sigma=(0, 0)
    )
    position = rng.normal(sample.position, sigma).reshape(-1, 3)
    covariance = np.tile(np.diag(np.square(sigma))[np.tril_indices(3)], (len(position), 1))
    return (position, covariance, sample.offsets), np.c_[0 * phi, 0 * phi, phi, slopes, q_over_pt]


@pytest.mark.parametrize(
    ("pt", "slope", "arcs"),
    [
        (20, 1.0, [30, 70, 110, 160]),
        (1, 0.05, [50, 200, 350, 500, 700]),
        (5, -0.3, [90, 95, 300, 305]),
    ],
)
def test_matches_a_fit_on_the_riemann_sphere(pt, slope, arcs, device):
    arrays, _ = simulate_helices(200, pt, slope, arcs, (0.02, 0.02, 0.05))
    result = tracks.fit(*arrays, FIELD, method="riemann", material=NO_MATERIAL, device=device)
    assert (result["method"] == tracks.Method.riemann).all()
    expected = np.array([fit_on_riemann_sphere(hits) for hits in arrays[0].reshape(200, -1, 3)])
    deviation = abs(ref.compute_pulls(result, expected)).max(axis=0)
    assert deviation[[0, 2, 4]].max() < 0.002
    assert deviation[[1, 3]].max() < 0.05


@pytest.mark.parametrize("sigma", [(0.02, 0.02, 0.02), (0.1, 0.1, 0.005)], ids=str)
@pytest.mark.parametrize("slope", [0.2, -1.0, 2.5])
@pytest.mark.parametrize(
    "arcs",
    [[100, 106, 500, 506], [40, 45, 600], [30, 33, 36, 39, 400], [80, 84, 300, 304, 520, 524]],
    ids=str,
)
def test_unit_pulls_for_bunched_hits(arcs, slope, sigma, device):
    arrays, truth = simulate_helices(4000, 1.5, slope, arcs, sigma)
    result = tracks.fit(*arrays, FIELD, method="riemann", material=NO_MATERIAL, device=device)
    assert not result["status"].any()
    np.testing.assert_allclose(ref.compute_pulls(result, truth).std(axis=0), 1, atol=0.06)
    assert result["chi2"].sum() / result["ndf"].sum() == pytest.approx(1, abs=0.1)


def test_method_column_marks_refitted_tracks(device):
    hits = particle_gun(Tracker.barrel(), 1000, pt=(0.5, 5), seed=1)
    riemann, broken_line = (
        ref.fit_simulated(hits, method=m, device=device) for m in ("riemann", "broken_line")
    )
    assert (broken_line["method"] == tracks.Method.broken_line).all()
    is_refitted = riemann["method"] == tracks.Method.broken_line
    assert 0.02 < is_refitted.mean() < 0.5
    assert (riemann["method"][~is_refitted] == tracks.Method.riemann).all()
    distance = abs(ref.compute_pulls(riemann, ref.get_parameters(broken_line))).max(axis=1)
    assert np.median(distance[is_refitted]) < 0.3 * np.median(distance[~is_refitted])
    prefit = tracks.prefit(hits.position, hits.offsets, FIELD, device=device)
    assert (prefit["method"] == tracks.Method.prefit).all()
