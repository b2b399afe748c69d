"""The fit in any field, with energy loss and passive material, against a direct integration."""

import functools
import pickle

import numpy as np
import pytest
import tracks_integration as integration
import tracks_reference as ref
from scipy import stats
from tracks_integration import KAON, PION, PROTON, make_barrel, make_disc

from femtobarn import ArgumentError, tracks
from femtobarn.sim.tracker import particle_gun
from femtobarn.tracks import Status

RADII = [29, 68, 109, 160, 255, 339, 419, 498, 608, 692]
SPECIES = [PION, KAON, PROTON]
SOLENOID = integration.make_solenoid_field(2.0, 2500.0)
SHIFTED_SOLENOID = integration.make_solenoid_field(2.0, 2500.0, (100, -50, 150))
TILTED_FIELD = (0.6, -0.4, 1.8)
X_AXIS, Z_AXIS = np.linspace(-900, 900, 25), np.linspace(-2000, 2000, 81)


@functools.cache
def make_field(name):
    """Return a field as the integration takes it, and as the fit does."""
    if name == "uniform":
        return 2.0, 2.0
    if name == "tilted":
        return TILTED_FIELD, tracks.FieldMap.uniform(TILTED_FIELD)
    if name == "r-z":
        grid = integration.sample_cylindrical_grid(SOLENOID, X_AXIS[12:], Z_AXIS)
        return SOLENOID, tracks.FieldMap(**grid)
    grid = integration.sample_cartesian_grid(SHIFTED_SOLENOID, X_AXIS, X_AXIS, Z_AXIS)
    return SHIFTED_SOLENOID, tracks.FieldMap(**grid)


def simulate_sample(surfaces, field, count=7000, pt=(0.3, 3), eta=(-1, 1), mass=SPECIES, **options):
    rng = np.random.default_rng(5)
    particles = integration.generate_particles(rng, count, pt, eta, mass, np.array([0.1, 0.1, 40]))
    return integration.simulate(rng, particles, surfaces, field, **options)


@functools.cache
def simulate_barrel(field_name, hit_count, count=7000):
    min_pt = 0.3 if hit_count <= 4 else 0.45  # a slower proton stops in ten layers
    surfaces = make_barrel(RADII[:hit_count])
    return simulate_sample(surfaces, make_field(field_name)[0], count, (min_pt, 3))


def fit_sample(sample, field, **options):
    defaults = {"material": tracks.ThinLayers(sample.thickness), "mass": sample.initial.mass}
    return tracks.fit(*sample.arrays, field, **(defaults | options))


def compute_central_width(values):
    return np.diff(np.percentile(values, [15.87, 84.13], axis=0), axis=0)[0] / 2


def assert_unit_pulls(result, sample):
    """Assert the pulls' widths and means, and that the momentum has no bias.

    The errors of a slow particle grow with its fitted curvature squared, and 3 hits measure that
    poorly. Its pulls then have tails, which only the central width ignores.
    """
    is_ok = result["status"] == Status.ok
    assert 1 - is_ok.mean() <= 0.001
    truth = sample.truth[is_ok]
    pulls = ref.compute_pulls({name: result[name][is_ok] for name in result}, truth)
    np.testing.assert_allclose(compute_central_width(pulls), 1, atol=0.04)
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.04 if len(sample.sensors) > 3 else 0.07)
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.05)
    assert abs(np.median(pulls[:, 4] * np.sign(truth[:, 4]))) < 0.05
    probability = stats.chi2.sf(result["chi2"][is_ok], result["ndf"][is_ok])
    assert stats.kstest(probability, "uniform").statistic < 0.026


@pytest.mark.parametrize("hit_count", [3, 4, 10])
@pytest.mark.parametrize("field_name", ["uniform", "tilted", "r-z", "3-D"])
def test_pions_kaons_and_protons_have_unit_pulls(field_name, hit_count, device):
    sample = simulate_barrel(field_name, hit_count)
    assert_unit_pulls(fit_sample(sample, make_field(field_name)[1], device=device), sample)


def test_riemann_fit_corrects_for_the_loss(device):
    sample = simulate_barrel("uniform", 10)
    assert_unit_pulls(fit_sample(sample, 2.0, method="riemann", device=device), sample)


def test_slow_protons_are_biased_only_without_the_loss(device):
    sample = simulate_sample(make_barrel(RADII[:4]), 3.8, pt=(0.3, 0.3001), mass=PROTON)
    assert_unit_pulls(fit_sample(sample, 3.8, device=device), sample)
    assert np.median(fit_sample(sample, 3.8, energy_loss=None, device=device)["pt"]) < 0.29


def test_forward_tracks_in_a_falling_field(device):
    discs = [make_disc(z, thickness=0.02, sigma=(0.02, 0.05)) for z in range(300, 2000, 230)]
    sample = simulate_sample(discs, SHIFTED_SOLENOID, eta=(1.7, 2.6))
    result = fit_sample(sample, make_field("3-D")[1], device=device)
    assert_unit_pulls(result, sample)
    is_slow = abs(sample.truth[:, 4]) > 2
    assert result["chi2"][is_slow].mean() == pytest.approx(11, rel=0.025)


def test_quadrupole_focuses_the_errors(device):
    def evaluate_field(position):
        x, y, _ = np.moveaxis(position, -1, 0)
        return np.stack([0.04 * y, 0.3 + 0.04 * x, 0 * x], axis=-1)

    discs = [make_disc(z, sigma=(0.02, 0.02)) for z in range(150, 1000, 150)]
    sample = simulate_sample(discs, evaluate_field, 4000, (0.05, 0.1), (4.4, 4.6), PION)
    axis = np.linspace(-400, 400, 17)
    grid = integration.sample_cartesian_grid(
        evaluate_field, axis, axis, np.linspace(-400, 1600, 21)
    )
    result = fit_sample(sample, tracks.FieldMap(**grid), end_states=True, device=device)
    difference = result["first_state"][:, 6] - sample.hit_states[0].q_over_p
    assert np.std(difference / result["first_covariance"][:, 14] ** 0.5) == pytest.approx(
        1, abs=0.04
    )


def test_passive_material_and_straggling(device):
    surfaces = make_barrel(RADII[:6])
    surfaces.insert(4, integration.Cylinder(200, thickness=0.3, element=integration.IRON))
    surfaces.insert(0, integration.Cylinder(22, thickness=0.01, element=integration.BERYLLIUM))
    sample = simulate_sample(surfaces, 2.0, pt=(0.6, 2), straggling=True)
    passive = [
        tracks.PassiveLayer.cylinder(22, 0.01, substance="beryllium"),
        tracks.PassiveLayer.cylinder(200, 0.3, substance="iron"),
    ]
    result = fit_sample(sample, 2.0, passive=passive, straggling=True, device=device)
    assert_unit_pulls(result, sample)


@pytest.mark.parametrize("field_name", ["uniform", "r-z"])
def test_uniform_medium_with_loss(field_name, device):
    true_field, field = make_field(field_name)
    surfaces = make_barrel([60, 120, 180, 240, 300], thickness=0)
    sample = simulate_sample(surfaces, true_field, 5000, pt=(0.45, 2), medium=5000.0)
    result = fit_sample(sample, field, material=tracks.UniformMaterial(5000.0), device=device)
    assert_unit_pulls(result, sample)


def test_constant_map_gives_the_uniform_fit(device):
    sample = simulate_barrel("uniform", 10)
    grid = integration.sample_cartesian_grid(
        integration.make_uniform_field(2.0), X_AXIS, X_AXIS, Z_AXIS
    )
    expected = fit_sample(sample, 2.0, device=device)
    result = fit_sample(sample, tracks.FieldMap(**grid), device=device)
    difference = ref.subtract_parameters(ref.get_parameters(result), ref.get_parameters(expected))
    assert np.sqrt(np.mean((difference / ref.get_errors(expected)) ** 2, axis=0)).max() < 0.05
    ratio = ref.get_errors(result) / ref.get_errors(expected)
    np.testing.assert_allclose(ratio.mean(axis=0), 1, atol=0.01)
    assert "chi2_circle" not in result


@pytest.mark.parametrize("name", ref.DETECTORS)
def test_general_fit_agrees_with_the_helix_fit_for_any_sensors(name, device):
    tracker, gun_options = ref.DETECTORS[name]
    hits = particle_gun(ref.replace(tracker, energy_loss=None), 200, seed=1, **gun_options)
    expected, result = (
        ref.fit_simulated(hits, energy_loss=None, end_states=is_general, device=device)
        for is_general in (False, True)
    )
    assert not result["status"].any()
    difference = ref.subtract_parameters(ref.get_parameters(result), ref.get_parameters(expected))
    assert np.sqrt(np.mean((difference / ref.get_errors(expected)) ** 2, axis=0)).max() < 0.1


@pytest.mark.parametrize("options", [{}, {"end_states": True, "outlier_chi2": 12.0}], ids=str)
def test_result_is_independent_of_the_batch(options, device):
    sample = simulate_barrel("3-D", 10)
    field = make_field("3-D")[1]
    rows = np.random.default_rng(1).permutation(300)[:101]

    def fit_rows(selected):
        hit_rows = (10 * selected[:, None] + np.arange(10)).ravel()
        arrays = sample.position[hit_rows], sample.covariance[hit_rows]
        offsets, mass = sample.offsets[: len(selected) + 1], sample.initial.mass[selected]
        return tracks.fit(*arrays, offsets, field, mass=mass, device=device, **options)

    expected, result = fit_rows(np.arange(300)), fit_rows(rows)
    for name in ("q_over_pt", "d0", "covariance", "chi2", "status"):
        np.testing.assert_array_equal(result[name], expected[name][rows])
    on_cpu = fit_sample(sample, field, device="cpu", **options)
    difference = (expected["q_over_pt"] - on_cpu["q_over_pt"][:300]) / expected["q_over_pt_error"]
    assert np.abs(difference).max() < 1e-3


@pytest.mark.parametrize("field_name", ["uniform", "3-D"])
def test_reference_point_for_each_track(field_name, device):
    true_field, field = make_field(field_name)
    sample = simulate_barrel(field_name, 4)
    reference = np.random.default_rng(2).normal(0, 3, (len(sample.truth), 3))
    true_field = true_field if callable(true_field) else integration.make_uniform_field(true_field)
    truth = sample.initial.compute_perigee_parameters(true_field, reference)
    result = fit_sample(sample, field, reference=reference, device=device)
    pulls = ref.compute_pulls(result, truth)
    np.testing.assert_allclose(compute_central_width(pulls), 1, atol=0.04)
    restored = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(restored["d0_error"], result["d0_error"])
    np.testing.assert_array_equal(restored.model.mass, sample.initial.mass)


def test_error_columns(device):
    result = fit_sample(simulate_barrel("uniform", 4), 2.0, device=device)
    errors = np.stack([result[f"{name}_error"] for name in tracks.PARAMETERS], axis=1)
    np.testing.assert_allclose(errors, ref.get_errors(result), rtol=1e-14)
    np.testing.assert_allclose(result["pt_error"], errors[:, 4] * result["pt"] ** 2, rtol=1e-12)
    assert "pt_error" in result.to_dict()


@pytest.mark.parametrize("field_name", ["uniform", "3-D"])
def test_unbiased_residuals_have_unit_pulls_and_show_a_shift(field_name, device):
    sample = simulate_barrel(field_name, 10)
    _, u, v = sample.axes.reshape(3, -1, 3)
    shift = np.zeros((len(sample.truth), 10, 1))
    shift[:, 2] = 0.03

    def compute_residuals(position):
        result = tracks.fit(
            position,
            *sample.arrays[1:],
            make_field(field_name)[1],
            mass=sample.initial.mass,
            unbiased_residuals=True,
            device=device,
        )
        is_ok = result["status"] == Status.ok
        return (
            a.reshape(-1, 10, 2)[is_ok] for a in tracks.compute_unbiased_residuals(result, u, v)
        )

    residual, error = compute_residuals(sample.position)
    np.testing.assert_allclose((residual / error).std(axis=0), 1, atol=0.04)
    shifted, _ = compute_residuals(sample.position + shift.reshape(-1, 1) * u)
    np.testing.assert_allclose(np.median(shifted - residual, axis=0)[2], [0.03, 0], atol=3e-4)


def test_particle_that_would_stop_gets_a_status(device):
    sample = simulate_sample(make_barrel(RADII[:6]), 0.5, 200, (0.07, 0.1), (-0.5, 0.5), PION)
    for field in (0.5, tracks.FieldMap.uniform((1e-4, 0, 0.5))):
        result = fit_sample(sample, field, mass=PROTON, device=device)
        assert (result["status"] == Status.stopped).all()


def test_track_that_leaves_the_map_gets_a_status(device):
    sample = simulate_barrel("r-z", 10)
    grid = integration.sample_cylindrical_grid(SOLENOID, X_AXIS[12:], np.linspace(-400, 400, 17))
    result = fit_sample(sample, tracks.FieldMap(**grid), device=device)
    last_z = np.abs(sample.hits[:, -1, 2])
    assert (result["status"][last_z > 401] == Status.outside_field_map).all()
    assert (result["status"][last_z < 399] == Status.ok).all()
    assert not result["pt"][last_z > 401].any()


@pytest.mark.parametrize("field_name", ["uniform", "3-D"])
def test_bad_tracks_get_a_status_and_affect_no_other(field_name, device):
    sample = simulate_barrel(field_name, 4)
    position, covariance, offsets = (
        sample.position[:32].copy(),
        sample.covariance[:32],
        sample.offsets[:9],
    )
    mass, field = sample.initial.mass[:8].copy(), make_field(field_name)[1]
    expected = tracks.fit(position, covariance, offsets, field, mass=mass, device=device)
    mass[:2] = -1, np.nan
    position[9] = np.nan
    position[13] = position[12]
    result = tracks.fit(position, covariance, offsets, field, mass=mass, device=device)
    statuses = [Status.bad_mass, Status.not_finite, Status.not_finite, Status.repeated_hits]
    assert result["status"].tolist() == statuses + [Status.ok] * 4
    np.testing.assert_array_equal(result["covariance"][4:], expected["covariance"][4:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "riemann", "end_states": True}, "riemann.*end_states"),
        ({"energy_loss": None, "straggling": True}, "straggling"),
        ({"mass": [PION, KAON]}, "mass"),
        ({"mass": "kaon"}, "KAON_MASS"),
        ({"reference": np.zeros((2, 3))}, "reference"),
        ({"energy_loss": "silicone"}, "silicone"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(ArgumentError, match=message):
        fit_sample(simulate_barrel("uniform", 4), 2.0, **options)
