"""Errors of slow particles, whose scattering and loss depend steeply on the fitted momentum."""

from functools import cache

import numpy as np
import pytest
import tracks_integration as integration
from tracks_integration import KAON, PION, PROTON

from femtobarn import tracks
from femtobarn.tracks import Status

RADII = [29, 68, 109, 160, 255, 339]


@cache
def simulate_barrel(field, hit_count, mass, pt, count=12_000, support_distance=None):
    """Return particles that cross the first layers of a barrel, and a cylinder 30 mm beyond."""
    rng = np.random.default_rng(7)
    radii = RADII[:hit_count]
    surfaces = [*integration.make_barrel(radii), integration.Cylinder(radii[-1] + 30)]
    if support_distance is not None:
        surfaces += [integration.Cylinder(r + support_distance, thickness=0.02) for r in radii]
        surfaces.sort(key=lambda surface: surface.radius)
    particles = integration.generate_particles(rng, count, pt, mass=mass, vertex_sigma=0.1)
    return integration.simulate(rng, particles, surfaces, field)


@pytest.mark.parametrize(
    ("field", "hit_count", "mass", "pt", "tolerance"),
    [
        (3.8, 4, PROTON, 0.3, 0.04),
        (2.0, 4, PROTON, 0.3, 0.04),
        (2.0, 4, PROTON, 0.55, 0.04),
        (2.0, 4, KAON, 0.3, 0.04),
        # One degree of freedom reveals few of the curvatures that fluctuate downwards.
        (3.8, 3, PROTON, 0.3, 0.08),
        (2.0, 3, KAON, 0.3, 0.08),
    ],
)
def test_pull_rms_at_the_perigee_and_beyond_the_hits(field, hit_count, mass, pt, tolerance, device):
    sample = simulate_barrel(field, hit_count, mass, (pt, 1.001 * pt))
    result = tracks.fit(*sample.arrays, field, mass=mass, end_states=True, device=device)
    radius, true = RADII[hit_count - 1] + 30, sample.states[-1]
    states = tracks.extrapolate(result, tracks.Cylinder(radius), device=device)
    is_ok = states["status"] == Status.ok
    assert is_ok.mean() > 0.995
    x, y, z = true.position.T
    azimuth_difference = np.angle(np.exp(1j * states["u"] / radius) * (x - 1j * y))
    differences = np.c_[
        radius * azimuth_difference, states["v"] - z, states["q_over_p"] - true.q_over_p
    ]
    errors = np.c_[states["u_error"], states["v_error"], states["q_over_p_error"]]
    pulls = np.c_[
        tracks.compute_pulls(result, sample.truth)[is_ok], differences[is_ok] / errors[is_ok]
    ]
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=tolerance)
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.05)


def test_pions_that_are_fitted_as_protons_at_the_range_limit_get_a_status(device):
    sample = simulate_barrel(0.5, 6, PION, (0.07, 0.15), 500)
    result = tracks.fit(*sample.arrays, 0.5, mass=PROTON, device=device)
    assert (result["status"] == Status.stopped).mean() > 0.99


@pytest.mark.parametrize("distance", [-0.6, 0.6])
def test_passive_layer_near_a_sensor_lies_in_the_correct_gap(distance, device):
    sample = simulate_barrel(2.0, 6, PION, (0.14, 0.2), 3000, distance)
    passive = [tracks.PassiveLayer.cylinder(radius + distance, 0.02) for radius in RADII]
    result = tracks.fit(*sample.arrays, 2.0, passive=passive, hit_states=True, device=device)
    is_ok = result["status"] == Status.ok
    assert is_ok.mean() > 0.995
    fitted_momentum = 1 / abs(result["hit_state"].reshape(-1, 6, 7)[is_ok, :, 6])
    true_momentum = np.stack([state.p for state in sample.hit_states], axis=1)[is_ok]
    # A support in the wrong gap changes the loss in two gaps by over half.
    np.testing.assert_allclose(np.diff(fitted_momentum) / np.diff(true_momentum), 1, atol=0.35)
