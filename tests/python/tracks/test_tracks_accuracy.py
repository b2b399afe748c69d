"""The fits against simulated truth and against the dense least-squares reference."""

import functools

import numpy as np
import pytest
import tracks_reference as ref
from scipy import stats

from femtobarn import tracks
from femtobarn.sim.tracker import Tracker, particle_gun

VERTEX_SIGMA = (0.02, 0.02, 40.0)
HIT_COUNTS = [3, 4, 5, 8, 12]
MOMENTA = [0.5, 2.0, 10.0, 100.0, 1000.0]


def simulate_with_reference(tracker, count=20_000, **gun_options):
    """Return a large sample, a small one without energy loss, and the dense fit of the latter."""
    gun_options |= {"vertex_sigma": VERTEX_SIGMA, "seed": 3}
    hits = particle_gun(tracker, count, **gun_options)
    lossless = particle_gun(ref.replace(tracker, energy_loss=None), count // 8, **gun_options)
    subset = ref.select_tracks(ref.select_modal_hit_count(lossless), slice(200))
    return hits, subset, ref.fit_dense(subset, tracker.field)


def assert_unit_pulls(result, truth, has_no_field=False):
    """Assert pulls of width 1 and mean 0, and uniform chi2 probabilities."""
    assert not result["status"].any()
    pulls = ref.compute_pulls(result, truth)[:, : 4 if has_no_field else 5]
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.03)
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.03)
    assert_uniform_probabilities(result["chi2"], result["ndf"])


def assert_uniform_probabilities(chi2, ndf):
    # Chance exceeds this distance once in a thousand samples of 20,000.
    assert stats.kstest(stats.chi2.sf(chi2, ndf), "uniform").statistic < 0.014


def assert_optimal(result, dense, method):
    """Assert agreement with the dense fit's values, errors, correlations and chi2."""
    # A scatter d about the optimum, in its errors, makes the resolution worse by sqrt(1 + d^2).
    scatter = ref.subtract_parameters(ref.get_parameters(result), dense.parameters) / dense.errors
    max_scatter, error_tolerance = (0.05, 0.01) if method == "broken_line" else (0.42, 0.08)
    assert np.sqrt(np.mean(scatter**2, axis=0)).max() < max_scatter
    np.testing.assert_allclose(
        np.mean(ref.get_errors(result) / dense.errors, axis=0), 1, atol=error_tolerance
    )
    assert (result["ndf"] == dense.ndf).all()
    if method == "broken_line":
        scale = dense.errors[:, :, None] * dense.errors[:, None, :]
        assert (
            np.abs(
                np.mean((ref.get_covariance_matrices(result) - dense.covariance) / scale, 0)
            ).max()
            < 0.02
        )
        assert np.median(np.abs(result["chi2"] - dense.chi2) / (1 + dense.chi2)) < 0.02


@pytest.fixture(
    scope="module", params=[(hit_count, pt) for hit_count in HIT_COUNTS for pt in MOMENTA], ids=str
)
def barrel(request):
    hit_count, pt = request.param
    return hit_count, *simulate_with_reference(Tracker.barrel(ref.RADII[:hit_count]), pt=(pt, pt))


@pytest.mark.parametrize("method", ref.METHODS)
def test_barrel_has_unit_pulls(barrel, method):
    hit_count, hits, _, _ = barrel
    hits = ref.select_modal_hit_count(hits)
    result = ref.fit_simulated(hits, method=method)
    assert_unit_pulls(result, hits.truth)
    assert_uniform_probabilities(result["chi2_line"], hit_count - 2)
    if hit_count > 3:
        assert_uniform_probabilities(result["chi2_circle"], hit_count - 3)
    np.testing.assert_allclose(result["chi2_circle"] + result["chi2_line"], result["chi2"])


def test_barrel_fits_are_optimal(barrel, device):
    _, _, subset, dense = barrel
    for method in ref.METHODS:
        result = ref.fit_simulated(subset, method=method, energy_loss=None, device=device)
        assert_optimal(result, dense, method)


@functools.cache
def simulate_detector(name):
    tracker, gun_options = ref.DETECTORS[name]
    return simulate_with_reference(tracker, **gun_options)


@pytest.mark.parametrize("method", ref.METHODS)
@pytest.mark.parametrize("name", ref.DETECTORS)
def test_other_sensors_and_curling_tracks(name, method, device):
    """Covers cmssw 48410: a wrong Jacobian for tilted modules."""
    hits, subset, dense = simulate_detector(name)
    assert_unit_pulls(ref.fit_simulated(hits, method=method, device=device), hits.truth)
    result = ref.fit_simulated(subset, method=method, energy_loss=None, device=device)
    assert_optimal(result, dense, method)


@pytest.mark.parametrize("method", ref.METHODS)
def test_strips_as_long_error_ellipses(method, device):
    hits, _, _ = simulate_detector("barrel strips")
    length = np.linalg.norm(hits.strips, axis=1) * 2
    strip_axis = np.where(length[:, None] > 0, hits.strips, 1)
    covariance = hits.covariance + tracks.global_covariance(
        strip_axis, strip_axis, 0, length / np.sqrt(12)
    )
    result = tracks.fit(hits.position, covariance, hits.offsets, 3.8, method=method, device=device)
    assert not result["status"].any()
    np.testing.assert_allclose(ref.compute_pulls(result, hits.truth).std(axis=0), 1, atol=0.03)


@pytest.mark.parametrize("method", ref.METHODS)
def test_every_hit_count_in_one_call(method, device):
    hits = particle_gun(Tracker.barrel(np.arange(32) * 20.0 + 30), 20_000, pt=(0.6, 100), seed=1)
    counts = np.random.default_rng(1).integers(3, 33, 20_000)
    hits = ref.select_tracks(hits, slice(None), counts)
    result = ref.fit_simulated(hits, method=method, device=device)
    assert (result["ndf"] == 2 * counts - 5).all()
    assert_unit_pulls(result, hits.truth)


@pytest.mark.parametrize("method", ref.METHODS)
def test_uniform_material(method, device):
    hits = particle_gun(Tracker.barrel(ref.RADII[:6], energy_loss=None), 200, pt=(0.5, 3), seed=2)
    dense = ref.fit_dense(hits, radiation_length=2000)
    result = ref.fit_simulated(
        hits, method=method, material=tracks.UniformMaterial(2000), energy_loss=None, device=device
    )
    assert_optimal(result, dense, method)


@pytest.mark.parametrize("method", ref.METHODS)
def test_mass_and_material_of_each_hit(method, device):
    proton = 0.938272
    layers = [ref.Layer(r, thickness=x) for r, x in zip(ref.RADII, (0.03, 0, 0.004, 0.06, 0.01))]  # noqa: B905
    hits = particle_gun(Tracker(layers), 20_000, pt=(0.5, 1), mass=proton, seed=4)
    assert_unit_pulls(
        ref.fit_simulated(hits, method=method, mass=proton, device=device), hits.truth
    )


@pytest.mark.parametrize("method", ref.METHODS)
def test_field_for_each_track(method, device):
    fields = [3.8, -2.0, 0.5]
    samples = [
        particle_gun(Tracker.barrel(ref.RADII[:7], b), 7000, seed=i) for i, b in enumerate(fields)
    ]
    position, covariance, truth = (
        np.concatenate([getattr(sample_hits, name) for sample_hits in samples])
        for name in ("position", "covariance", "truth")
    )
    offsets = np.arange(len(truth) + 1) * 7
    field = np.repeat(fields, 7000)
    assert_unit_pulls(
        tracks.fit(position, covariance, offsets, field, method=method, device=device), truth
    )


@pytest.mark.parametrize("method", ref.METHODS)
def test_straight_lines_without_a_field(method, device):
    hits = particle_gun(
        Tracker.barrel(ref.RADII[:5], 0.0), 20_000, vertex_sigma=VERTEX_SIGMA, seed=5
    )
    momentum = np.hypot(1, hits.truth[:, 3]) / hits.truth[:, 4]
    result = ref.fit_simulated(hits, 0.0, method=method, momentum=momentum, device=device)
    assert_unit_pulls(result, hits.truth, has_no_field=True)
    assert (result["ndf"] == 6).all()
    np.testing.assert_allclose(result["q_over_pt"], hits.truth[:, 4], rtol=0.02)
    # acts 777: negative particles keep their sign and their positive variances.
    assert (result["charge"] == np.sign(momentum)).all()
    assert (np.linalg.eigvalsh(ref.get_covariance_matrices(result)) > 0).all()


@pytest.mark.parametrize("method", ref.METHODS)
@pytest.mark.parametrize("point", [(1.0, -2.0, 30.0), (150.0, 90.0, -400.0)])
def test_reference_point(point, method, device):
    hits = simulate_detector("tilted")[0]
    result = ref.fit_simulated(hits, method=method, reference=point, device=device)
    assert_unit_pulls(result, ref.move_reference_point(hits.truth, point))


@pytest.mark.parametrize("method", ref.METHODS)
@pytest.mark.parametrize("sigma_z", [0.03, np.inf])
def test_beam_spot(sigma_z, method, device):
    size = (0.01, 0.02, min(sigma_z, 50))
    hits = particle_gun(Tracker.barrel(ref.RADII[:4]), 20_000, vertex_sigma=size, seed=6)
    shift = np.array([0.3, -0.2, 5.0])
    shifted = ref.replace(hits, position=hits.position + shift)
    beam = tracks.BeamSpot(shift, (*size[:2], sigma_z))
    unconstrained, constrained = (
        ref.fit_simulated(shifted, method=method, reference=shift, beam_spot=spot, device=device)
        for spot in (None, beam)
    )
    assert_unit_pulls(constrained, hits.truth)
    assert (constrained["ndf"] == unconstrained["ndf"] + (2 if sigma_z < 1 else 1)).all()
    error_ratio = np.median(ref.get_errors(constrained) / ref.get_errors(unconstrained), axis=0)
    assert error_ratio[0] < 0.6
    assert (
        ref.get_errors(constrained)[:, 1] < np.hypot(sigma_z, 0.021 * constrained["cot_theta"])
    ).all()
    assert (error_ratio[1] > 0.99) == (sigma_z == np.inf)


def test_prefit_passes_through_exact_hits(device):
    exact = {"thickness": 0, "sigma_u": 0, "sigma_v": 0}
    layers = [ref.Layer(r, **exact) for r in (30, 100, 200, 300)]
    hits = particle_gun(
        Tracker(layers, turns=3), 2000, pt=(0.2, 0.3), vertex_sigma=(1, 1, 40), seed=0
    )
    for counts in (3, 5, np.diff(hits.offsets)):
        truncated = ref.select_tracks(hits, slice(None), np.broadcast_to(counts, 2000))
        result = tracks.prefit(truncated.position, truncated.offsets, 3.8, device=device)
        assert np.abs(ref.subtract_parameters(ref.get_parameters(result), hits.truth)).max() < 1e-7
    assert "covariance" not in result.keys()  # noqa: SIM118


def test_devices_agree(device):
    hits = simulate_detector("disc strips")[0]
    for method in ref.METHODS:
        actual, expected = (
            ref.fit_simulated(hits, method=method, device=d) for d in (device, "cpu:baseline")
        )
        deviation = ref.subtract_parameters(
            ref.get_parameters(actual), ref.get_parameters(expected)
        ) / ref.get_errors(expected)
        assert np.abs(deviation).max() < 1e-5
        np.testing.assert_allclose(ref.get_errors(actual), ref.get_errors(expected), rtol=1e-6)


def test_float32_arrays_are_fitted_in_double_precision(device):
    hits = simulate_detector("discs")[0]
    float32_arrays = hits.position.astype(np.float32), hits.covariance.astype(np.float32)
    single = tracks.fit(*float32_arrays, hits.offsets, 3.8, device=device)
    double = tracks.fit(
        *(a.astype(np.float64) for a in float32_arrays), hits.offsets, 3.8, device=device
    )
    for name in double:
        np.testing.assert_allclose(single[name], double[name], rtol=5e-7, atol=1e-20)
    assert single["covariance"].dtype == single["pt"].dtype == np.float32
