"""Unit pulls and residuals for any orientation of the sensors and of the beam."""

import numpy as np
import pytest
import tracks_reference as ref
from scipy import stats
from tracks_generator import (
    make_directions,
    normalize_vectors,
    sample_perpendicular,
    simulate_sample,
)

import femtobarn
from femtobarn import files, to_numpy, tracks
from femtobarn.sim.tracker import Layer, Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS

TRACK_COUNT = 4000
TOLERANCE = 0.05  # 4.5 standard errors of a pull width
BEAM_MOMENTUM = 4.0


def assert_unit_pulls(result, pulls):
    assert not result["status"].any()
    np.testing.assert_allclose(np.sqrt(np.mean(pulls**2, axis=0)), 1, atol=TOLERANCE)
    assert stats.kstest(stats.chi2.sf(result["chi2"], result["ndf"]), "uniform").pvalue > 1e-4


def simulate_collisions(rng, eta, pt, field, steps, **options):
    phi = rng.uniform(-np.pi, np.pi, TRACK_COUNT)
    slope = np.sinh(rng.normal(eta, 0.1, TRACK_COUNT))
    q_over_pt = rng.choice([-1, 1], TRACK_COUNT) / pt
    q_over_p = q_over_pt / np.hypot(1, slope)
    sample = simulate_sample(rng, 0, make_directions(phi, slope), q_over_p, field, steps, **options)
    return sample, np.stack([0 * phi, 0 * phi, phi, slope, q_over_pt], axis=1)


def compute_line_pulls(result, start, direction, rng):
    """Return the pulls of a straight track's offset and direction, along a random normal."""
    d0, z0, phi, slope, _ = ref.get_parameters(result).T
    zero = 0 * phi
    longitudinal = np.stack([np.cos(phi), np.sin(phi), zero], axis=1)
    lateral = np.stack([-np.sin(phi), np.cos(phi), zero], axis=1)
    tangent = longitudinal + np.outer(slope, [0, 0, 1])
    perigee = d0[:, None] * lateral + np.outer(z0, [0, 0, 1])
    probe = sample_perpendicular(rng, direction)

    def project_vectors(vectors, onto=probe):
        return np.sum(vectors * onto, axis=1)

    arc = project_vectors(start - perigee, tangent) / project_vectors(tangent, tangent)
    fitted_probe = normalize_vectors(np.cross(tangent, np.cross(probe, tangent)))
    lateral_component, longitudinal_component = (
        project_vectors(vectors, fitted_probe) for vectors in (lateral, longitudinal)
    )
    along_z = fitted_probe[:, 2]
    offset_gradient = [
        lateral_component,
        along_z,
        arc * lateral_component - d0 * longitudinal_component,
        arc * along_z,
    ]
    angle_gradient = [zero, zero, lateral_component, along_z]
    deviations = [
        project_vectors(perigee + arc[:, None] * tangent - start),
        project_vectors(tangent),
    ]
    covariance = ref.get_covariance_matrices(result)[:, :4, :4]
    gradients = np.array([offset_gradient, angle_gradient])
    return (deviations / np.sqrt(np.einsum("kin,nij,kjn->kn", gradients, covariance, gradients))).T


def simulate_beam(rng, axis, divergence, **options):
    axis = np.tile(normalize_vectors(np.array(axis, float)), (TRACK_COUNT, 1))
    start = 3 * np.cross(axis, rng.normal(size=(TRACK_COUNT, 3)))
    direction = normalize_vectors(axis + divergence * rng.normal(size=(TRACK_COUNT, 3)))
    steps = [20, 150, 150, 150, 150, 150]
    sample = simulate_sample(rng, start, direction, 1 / BEAM_MOMENTUM, 0, steps, **options)
    return sample, start, direction


@pytest.mark.parametrize("seed", range(8))
def test_default_options_give_unit_pulls_for_random_sensors(seed, device):
    rng = np.random.default_rng(seed)
    eta, pt, field = rng.uniform(-3.5, 3.5), rng.uniform(1, 4), rng.choice([-2, 3.8])
    steps = rng.uniform(40, 120, rng.integers(4, 9)) * np.cosh(eta) ** 0.5
    sample, truth = simulate_collisions(rng, eta, pt, field, steps, max_tilt=1.2)
    for method in ref.METHODS:
        result = sample.fit(field, method=method, device=device)
        assert_unit_pulls(result, ref.compute_pulls(result, truth))


@pytest.mark.parametrize("divergence", [0, 2e-3])
@pytest.mark.parametrize(
    "axis",
    [(0, 0, 1), (0, 0, -1), (1, 0, 0), (1e-3, 0, 1), (0.02, -0.03, -1), (0, 0.26, 1), None],
    ids=str,
)
def test_default_options_give_unit_pulls_for_any_beam_direction(axis, divergence, device):
    rng = np.random.default_rng(11)
    sample, start, direction = simulate_beam(rng, axis or rng.normal(size=3), divergence)
    for method in ref.METHODS:
        result = sample.fit(0, momentum=BEAM_MOMENTUM, method=method, device=device)
        assert_unit_pulls(result, compute_line_pulls(result, start, direction, rng))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"material": tracks.UniformMaterial(3e5)},
        {"beam_spot": tracks.BeamSpot((0, 0, 0), (3, 3, 3))},
        {"outlier_chi2": 6},
    ],
    ids=["layers", "medium", "beam spot", "outliers"],
)
def test_telescope_along_z_matches_one_along_x(options, device):
    sample = simulate_beam(np.random.default_rng(3), (0, 0, 1), 1e-4, thickness=1e-3)[0]
    rotated = ref.replace(
        sample, **{n: np.roll(getattr(sample, n), 1, -1) for n in ("position", "u", "v")}
    )
    options = {"material": tracks.ThinLayers(1e-3), "residuals": True, "device": device, **options}
    along_z, along_x = (s.fit(0, momentum=BEAM_MOMENTUM, **options) for s in (sample, rotated))
    assert not along_z["status"].any()
    assert np.percentile(abs(along_z["chi2"] - along_x["chi2"]), 99) < 0.05
    first, second = (
        tracks.compute_sensor_residuals(result, s.u.reshape(-1, 3), s.v.reshape(-1, 3))
        for result, s in ((along_z, sample), (along_x, rotated))
    )
    assert np.percentile(abs(first - second), 99) < 2e-4


@pytest.mark.parametrize("axis", [(0, 0, 1), (1, 0, 0), (1, -2, 2)], ids=str)
def test_strip_telescope_has_unit_pulls(axis, device):
    rng = np.random.default_rng(8)
    sample, start, direction = simulate_beam(
        rng, axis, 1e-4, thickness=1e-3, max_tilt=0, sigma=(3e-3, 0)
    )
    sample.position += rng.uniform(-50, 50, (TRACK_COUNT, 6, 1)) * sample.v
    options = {"strips": 50 * sample.v.reshape(-1, 3), "material": tracks.ThinLayers(1e-3)}
    result = sample.fit(0, momentum=BEAM_MOMENTUM, device=device, **options)
    assert_unit_pulls(result, compute_line_pulls(result, start, direction, rng))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sign", [1, -1])
def test_hits_exactly_along_z(sign, dtype, device):
    position = np.array([[1.5, -2, sign * z] for z in (0, 100, 250, 400)], dtype)
    covariance = np.tile([1e-4, 0, 1e-4, 0, 0, 0], (4, 1))
    result = tracks.fit(position, covariance, [0, 4], 0, momentum=5, device=device)
    assert result["status"][0] == tracks.Status.ok
    assert result["chi2"][0] < 1e-6
    assert result["cot_theta"][0] == pytest.approx(sign * 1e8, rel=0.01)


@pytest.mark.parametrize("material", [tracks.ThinLayers(), tracks.UniformMaterial(1e4)], ids=str)
@pytest.mark.parametrize(("field", "eta"), [(2, 6), (2, -9), (0.005, 0.5)])
def test_field_that_bends_less_than_the_material_scatters_gives_a_status(
    field, eta, material, device
):
    rng = np.random.default_rng(7)
    sample, _ = simulate_collisions(rng, eta, 5 / np.cosh(eta), field, [150] * 6, max_tilt=0.3)
    for method in ref.METHODS:
        assert sample.fit(field, method=method, material=material, device=device)["status"].all()


@pytest.mark.parametrize("name", ["discs", "tilted", "disc strips"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inferred_normals_equal_the_true_ones(name, dtype, device):
    tracker, gun_options = ref.DETECTORS[name]
    hits = particle_gun(tracker, 300, seed=1, **gun_options)
    hits = ref.replace(hits, position=hits.position.astype(dtype))
    inferred = ref.fit_simulated(hits, material=tracks.ThinLayers(), device=device)
    np.testing.assert_allclose(
        ref.get_errors(inferred), ref.get_errors(ref.fit_simulated(hits)), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("layers", "eta"),
    [
        ([Layer(r) for r in ref.RADII[:5]], (-2.4, 2.4)),
        ([Layer(z, disc=True) for z in (400, 700, 1000, 1300)], (3, 4)),
    ],
)
def test_normals_for_covariances_of_rank_three(layers, eta, device):
    hits = particle_gun(Tracker(layers), 300, eta=eta, seed=1)
    hits.covariance[:] = [1e-4, 0, 1e-4, 0, 0, 1e-4]
    assumed = ref.fit_simulated(hits, material=tracks.ThinLayers(), device=device)
    np.testing.assert_allclose(
        ref.get_errors(assumed), ref.get_errors(ref.fit_simulated(hits)), rtol=1e-3
    )


@pytest.mark.parametrize("sigma_normal", [0.002, 0.003, 0.005])
@pytest.mark.parametrize("eta", [0.2, -2, 3.2])
def test_clearly_smallest_eigenvector_is_the_normal(eta, sigma_normal, device):
    rng = np.random.default_rng(9)
    steps = [60 * np.cosh(eta)] * 5
    sample, _ = simulate_collisions(rng, eta, 0.7, 3.8, steps, max_tilt=0.6)
    normals = np.cross(sample.u, sample.v).reshape(-1, 3)
    covariance = sample.covariance + tracks.global_covariance(
        normals, sample.u.reshape(-1, 3), sigma_normal, 0
    )
    arrays = sample.position.reshape(-1, 3), covariance, sample.offsets, 3.8
    inferred, expected = (
        ref.get_errors(
            tracks.fit(*arrays, material=tracks.ThinLayers(normals=given_normals), device=device)
        )
        for given_normals in (None, normals)
    )
    np.testing.assert_allclose(inferred, expected, rtol=0.1)


@pytest.mark.parametrize("mass", [0.494, 0.938, 1.876])
def test_scattering_of_slow_particles(mass, device):
    rng = np.random.default_rng(5)
    options = {"thickness": 5e-4, "mass": mass, "sigma": (1e-3, 1e-3)}
    sample, _ = simulate_collisions(rng, 0.3, 0.4, 1.0, [50] * 8, **options)
    result = sample.fit(1.0, mass=mass, material=tracks.ThinLayers(5e-4), device=device)
    # Without beta^2 in the logarithm, this ratio is 1.1 to 1.35.
    assert result["chi2"].sum() / result["ndf"].sum() == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize("eta", [0, -1.5, 3])
def test_sensor_residuals_give_the_displacement_of_a_hit(eta, device):
    rng = np.random.default_rng(2)
    steps = [60 * np.cosh(eta)] * 8
    sample, _ = simulate_collisions(rng, eta, 2, 3.8, steps, thickness=0, sigma=(1e-4, 2e-4))
    sample.position[:, 3] += 0.3 * sample.u[:, 3] - 0.5 * sample.v[:, 3]
    position = femtobarn.to_device(sample.position.reshape(-1, 3), device)
    options = {"material": tracks.ThinLayers(0), "outlier_chi2": 1e3, "device": device}
    result = tracks.fit(position, sample.covariance, sample.offsets, 3.8, **options)
    axes = 2 * sample.u.reshape(-1, 3), 0.1 * sample.v.reshape(-1, 3)
    residuals = to_numpy(tracks.compute_sensor_residuals(result, *axes)).reshape(TRACK_COUNT, 8, 2)
    np.testing.assert_allclose(np.median(residuals[:, 3], axis=0), [0.3, -0.5], atol=1e-4)
    assert np.percentile(abs(residuals[:, 3] - [0.3, -0.5]), 99) < 0.005


@pytest.mark.parametrize("axes", ["given", "inferred", "unknown"])
def test_command_writes_residuals_in_the_sensor_frame(axes, cli, tmp_path):
    layers = [
        Layer(z, disc=True, thickness=0, sigma_u=1e-4, sigma_v=1e-4)
        for z in range(-400, -1100, -100)
    ]
    hits = particle_gun(Tracker(layers), 100, pt=(5, 50), eta=(-2.5, -1.8), seed=1)
    radial = normalize_vectors(hits.position * [1, 1, 0])
    azimuthal = np.cross([0, 0, 1], radial)
    # Given axes are rotated by 90 degrees against the inferred ones.
    u, v = (radial, -azimuthal) if axes == "given" else (azimuthal, radial)
    hits.position[3::7] += (0.2 * u + 0.4 * v)[3::7]
    table = dict(zip("xyz", hits.position.T, strict=True), track_id=np.arange(700) // 7)
    if axes == "unknown":
        table |= zip(COVARIANCE_COLUMNS, hits.covariance.T, strict=True)
    else:
        table |= {"sigma_u": np.full(700, 1e-4), "sigma_v": np.full(700, 1e-4)}
    if axes == "given":
        table |= zip(("ux", "uy", "uz", "vx", "vy", "vz"), np.c_[u, v].T, strict=True)
    files.write(tmp_path / "hits.npz", table)
    options = ("--field", 3.8, "--thickness", 0, "--outlier-chi2", 1e3)
    cli("tracks", tmp_path / "hits.npz", *options, "--residuals", tmp_path / "residuals.npz")
    written = np.load(tmp_path / "residuals.npz")
    assert {"residual_left", "residual_z"} <= set(written)
    assert ("residual_u" in written) == (axes != "unknown")
    if axes != "unknown":
        np.testing.assert_allclose(written["residual_u"][3::7], 0.2, atol=0.003)
        np.testing.assert_allclose(written["residual_v"][3::7], 0.4, atol=0.003)
