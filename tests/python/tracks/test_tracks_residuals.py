"""Residuals, the chi2 of each hit, and outlier rejection."""

import numpy as np
import pytest
import tracks_reference as ref
from scipy import stats

from femtobarn import tracks
from femtobarn.sim.tracker import Tracker, particle_gun

pytestmark = pytest.mark.parametrize("method", ref.METHODS)

HIT_COUNT = 8
BARREL = Tracker.barrel(ref.RADII[:HIT_COUNT])


@pytest.mark.parametrize("name", ["tilted", "disc strips", "loopers"])
def test_hit_chi2_probability_is_uniform(name, method, device):
    tracker, gun_options = ref.DETECTORS[name]
    hits = ref.select_modal_hit_count(particle_gun(tracker, 4000, **gun_options, seed=0))
    result = ref.fit_simulated(hits, method=method, residuals=True, device=device)
    coordinates = np.where(hits.strips.any(axis=1), 1, 2)
    probability = stats.chi2.sf(result["hit_chi2"], coordinates).reshape(len(result), -1)
    for layer_probability in probability.T:
        assert stats.kstest(layer_probability, "uniform").pvalue > 1e-4
    plain_result = ref.fit_simulated(hits, method=method, device=device)
    assert np.abs(ref.compute_pulls(result, ref.get_parameters(plain_result))).max() < 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"material": tracks.UniformMaterial(3000)},
        {"beam_spot": tracks.BeamSpot((0, 0, 0), (0.02, 0.02, 30))},
    ],
)
def test_hit_chi2_equals_the_chi2_difference_without_the_hit(options, method, device):
    hits = particle_gun(BARREL, 200, pt=(2, 100), seed=0)
    result = ref.fit_simulated(hits, method=method, residuals=True, device=device, **options)
    full_chi2 = ref.fit_simulated(hits, **options)["chi2"]
    for hit in (0, 3, HIT_COUNT - 1):
        covariance = hits.covariance.copy()
        covariance[hit::HIT_COUNT] *= 1e9
        reduced_chi2 = ref.fit_simulated(ref.replace(hits, covariance=covariance), **options)[
            "chi2"
        ]
        # Each of the fits takes its scattering from its own estimate of the momentum.
        discrepancy = np.abs(result["hit_chi2"][hit::HIT_COUNT] - (full_chi2 - reduced_chi2))
        assert np.median(discrepancy) < 0.01
        assert np.percentile(discrepancy, 95) < 0.1


def test_residuals_are_hit_minus_track(method, device):
    tracker = Tracker.barrel(ref.RADII[:HIT_COUNT], thickness=0)
    hits = particle_gun(tracker, 200, pt=(1, 100), seed=0)
    result = ref.fit_simulated(hits, method=method, residuals=True, device=device)
    d0, z0, phi, slope, q_over_pt = ref.get_parameters(result).repeat(HIT_COUNT, axis=0).T
    curvature = -ref.GEV_PER_TESLA_MM * 3.8 * q_over_pt
    from_centre = hits.position @ [1, 1j, 0] - 1j * np.exp(1j * phi) * (d0 + 1 / curvature)
    lateral = 1 / curvature - np.sign(curvature) * np.abs(from_centre)
    arc = np.angle(1j * from_centre * curvature * np.exp(-1j * phi)) / curvature
    expected = np.stack([lateral, hits.position[:, 2] - z0 - slope * arc], axis=1)
    np.testing.assert_allclose(
        result["residual"], expected, atol=1e-4 if method != "riemann" else 0.02
    )


@pytest.mark.parametrize("outlier_count", [1, 2])
def test_outliers_are_rejected(outlier_count, method, device):
    count = 3000
    hits = particle_gun(Tracker.barrel(), count, pt=(5, 100), seed=0)
    rng = np.random.default_rng(2)
    is_outlier = np.argsort(rng.random((count, 10)), axis=1) < outlier_count
    is_outlier[::2] = False
    is_outlier = is_outlier.ravel()
    azimuthal = np.cross([0, 0, 1], hits.normals[is_outlier])
    angle = rng.uniform(0, 2 * np.pi, (is_outlier.sum(), 1))
    hits.position[is_outlier] += 2 * (np.cos(angle) * azimuthal + np.sin(angle) * [0, 0, 1])

    result = ref.fit_simulated(hits, method=method, outlier_chi2=25, device=device)
    assert not result["status"].any()
    is_identified = (result["outlier"] == is_outlier).reshape(count, 10).all(axis=1)
    assert is_identified.mean() > (0.995 if outlier_count == 1 else 0.9)
    assert (result["ndf"] == 15 - 2 * result["outlier"].reshape(count, 10).sum(axis=1)).all()
    np.testing.assert_allclose(
        ref.compute_pulls(result, hits.truth)[is_identified].std(axis=0), 1, atol=0.05
    )
    assert np.median(np.hypot(*result["residual"][is_outlier].T)) > 1.8
    assert (
        ref.compute_pulls(ref.fit_simulated(hits, method=method), hits.truth).std(axis=0).min() > 2
    )

    limited = ref.fit_simulated(hits, method=method, outlier_chi2=25, max_outliers=1, device=device)
    assert limited["outlier"].reshape(count, 10).sum(axis=1).max() == 1


def test_outlier_rejection_keeps_a_degree_of_freedom(method, device):
    hits = particle_gun(Tracker.barrel(ref.RADII[:3], thickness=0), 100, seed=0)
    hits.position[1::3, 2] += 2
    result = ref.fit_simulated(hits, method=method, outlier_chi2=10, device=device)
    assert not result["outlier"].any()
    assert not result["status"].any()
    np.testing.assert_allclose(result["hit_chi2"][1::3], result["chi2"], rtol=0.01)
