"""`fit_vertices`, `find_decays` and the masses of displaced pairs."""

from functools import cache

import numpy as np
import pytest
import tracks_integration as integration
import tracks_vertex_samples as samples
from scipy import optimize

import femtobarn
from femtobarn import files, to_numpy, tracks
from femtobarn.tracks import VertexStatus

BEAM = tracks.BeamSpot((0, 0, 0), (0.015, 0.015, 55))
LAMBDA_MASSES = (integration.PROTON, integration.PION)
PIPE = integration.Cylinder(22, thickness=0.02, element=integration.BERYLLIUM)
SUPPORT = integration.Cylinder(130, thickness=0.04)
PASSIVE = [
    tracks.PassiveLayer.cylinder(22, 0.02, "beryllium"),
    tracks.PassiveLayer.cylinder(130, 0.04),
]
SOLENOID = integration.make_solenoid_field(2.0, 1500.0, (50, -50, 100))


@cache
def make_solenoid_map():
    across, along = np.linspace(-800, 800, 41), np.linspace(-1400, 1400, 71)
    return tracks.FieldMap(**integration.sample_cartesian_grid(SOLENOID, across, across, along))


@cache
def simulate_decays(radius, setup="uniform", count=5000, **options):
    """Return the decays, and the arguments of their tracks' fit."""
    rng = np.random.default_rng(round(radius))
    daughters = samples.generate_decays(rng, count, radius, **options)
    surfaces, field, medium = integration.make_barrel(samples.RADII), 2.0, None
    fit_options = {"field": 2.0}
    if setup == "map":
        surfaces = sorted([*surfaces, PIPE, SUPPORT], key=lambda surface: surface.radius)
        field, fit_options = SOLENOID, {"field": make_solenoid_map(), "passive": PASSIVE}
    elif setup == "passive":
        surfaces = sorted([*surfaces, PIPE, SUPPORT], key=lambda surface: surface.radius)
        fit_options["passive"] = PASSIVE
    elif setup == "medium":
        surfaces, medium = integration.make_barrel(samples.RADII, thickness=0), 3000.0
        fit_options["material"] = tracks.UniformMaterial(medium)
    sample = samples.simulate_decays(rng, daughters, surfaces, field, medium=medium)
    return sample, fit_options | {"mass": sample.daughters.mass}


def fit_decays(*arguments, end_states=True, **options):
    sample, fit_options = simulate_decays(*arguments, **options)
    return sample, tracks.fit(*sample.arrays, end_states=end_states, device="cpu", **fit_options)


def assert_unbiased(residuals):
    """Assert that the mean is within 0.3 MeV of 0, apart from its statistical error."""
    assert abs(residuals.mean()) < 0.3e-3 + residuals.std() / np.sqrt(len(residuals))


def assert_unit_pulls(pulls, tolerance=0.07):
    np.testing.assert_allclose(samples.compute_robust_width(pulls), 1, atol=tolerance)
    np.testing.assert_allclose(np.median(pulls, axis=0), 0, atol=0.12)
    assert np.mean(np.abs(pulls) > 5) < 0.002


@pytest.mark.parametrize(
    ("radius", "setup", "end_states"),
    [
        *((radius, "uniform", True) for radius in (2, 20, 100, 200)),
        *((radius, "uniform", False) for radius in (20, 100)),
        *((radius, "map", True) for radius in (15, 120, 140)),
        (100, "medium", True),
        (140, "passive", False),
    ],
)
def test_k0s_is_unbiased_with_unit_pulls(radius, setup, end_states, device):
    sample, fitted = fit_decays(radius, setup, end_states=end_states)
    vertices = tracks.fit_vertices(fitted, sample.members, device=device)
    is_ok = vertices["status"] == VertexStatus.ok
    is_fitted = (fitted["status"] == tracks.Status.ok).reshape(-1, 2).all(axis=1)
    assert is_ok.sum() >= 0.998 * is_fitted.sum() > 4600
    residuals = vertices["mass"][is_ok] - samples.K0S
    assert_unbiased(residuals)
    assert_unit_pulls(residuals / vertices["mass_error"][is_ok])
    assert np.median(vertices["chi2"][is_ok]) == pytest.approx(0.455, abs=0.06)
    for name, covariance, truth in [
        ("position", "covariance", sample.position),
        ("momentum", "momentum_covariance", sample.momentum),
        ("track_momentum", "track_momentum_covariance", sample.daughters.momentum),
    ]:
        rows = is_ok.repeat(len(truth) // len(is_ok))
        assert_unit_pulls(
            samples.compute_vector_pulls(
                vertices[name][rows], vertices[covariance][rows], truth[rows]
            )
        )


def test_medium_is_undone_without_end_states(device):
    sample, fitted = fit_decays(100, "medium", end_states=False)
    vertices = tracks.fit_vertices(fitted, sample.members, device=device)
    residuals = vertices["mass"] - samples.K0S
    assert_unbiased(residuals)
    assert_unit_pulls(residuals / vertices["mass_error"], tolerance=0.1)


def fit_by_least_squares(parameters, covariance, start, masses):
    """Minimise chi2 over a vertex and its momenta. Return them, their covariance, and chi2."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    field = integration.make_uniform_field(2.0)
    charge = np.sign(parameters[:, 4])

    def compute_residuals(values):
        position = np.tile(values[:3], (len(masses), 1))
        particles = integration.Particles(position, values[3:].reshape(-1, 3), charge, masses)
        difference = particles.compute_perigee_parameters(field) - parameters
        return np.einsum("nij,nj->ni", whitening, difference).ravel()

    solution = optimize.least_squares(compute_residuals, start, "3-point", diff_step=1e-4)
    return solution.x, np.linalg.inv(solution.jac.T @ solution.jac), 2 * solution.cost


def test_three_tracks_match_a_direct_minimisation(device):
    rng = np.random.default_rng(1)
    masses = np.array([integration.KAON, integration.PION, integration.PROTON])
    parameters, covariance, _ = samples.generate_collisions(rng, np.array([[4.0, 7.0, -5.0]]), 3)
    fitted = tracks.Tracks.from_parameters(parameters, covariance, 2.0)
    vertex = tracks.fit_vertices(fitted, [0, 1, 2], [0, 3], field=2, mass=masses, device=device)
    actual = np.r_[vertex["position"][0], vertex.track_momentum.ravel()]
    expected, matrix, chi2 = fit_by_least_squares(parameters, covariance, actual, masses)
    errors = np.sqrt(np.diag(matrix))
    assert np.abs((actual - expected) / errors).max() < 0.03
    assert vertex["chi2"][0] == pytest.approx(chi2, rel=0.01)
    assert (vertex["ndf"][0], vertex["charge"][0]) == (3, np.sign(parameters[:, 4]).sum())

    position_covariance = samples.to_matrices(vertex["covariance"])[0]
    with_position = vertex.track_momentum_position_covariance.reshape(9, 3)
    momentum_covariance = with_position @ np.linalg.solve(position_covariance, with_position.T)
    for i, block in enumerate(samples.to_matrices(vertex.track_momentum_covariance)):
        momentum_covariance[3 * i : 3 * i + 3, 3 * i : 3 * i + 3] = block
    actual_matrix = np.block(
        [[position_covariance, with_position.T], [with_position, momentum_covariance]]
    )
    assert np.abs((actual_matrix - matrix) / np.outer(errors, errors)).max() < 0.02

    def compute_mass(values):
        momenta = values[3:].reshape(-1, 3)
        energy = np.hypot(np.linalg.norm(momenta, axis=1), masses).sum()
        return np.sqrt(energy**2 - np.sum(momenta.sum(axis=0) ** 2))

    gradient = optimize.approx_fprime(expected, compute_mass)
    mass_error = np.sqrt(gradient @ matrix @ gradient)
    assert vertex["mass_error"][0] == pytest.approx(mass_error, rel=0.01)
    assert vertex["mass"][0] == pytest.approx(compute_mass(expected), abs=0.03 * mass_error)


@pytest.mark.parametrize("multiplicity", [3, 5, 30])
def test_many_tracks_have_unit_pulls(multiplicity, device):
    rng = np.random.default_rng(multiplicity)
    truth = rng.normal(size=(1500 if multiplicity < 30 else 500, 3)) * 8
    parameters, covariance, label = samples.generate_collisions(rng, truth, multiplicity)
    fitted = tracks.Tracks.from_parameters(parameters, covariance, 2.0)
    members = np.arange(len(label)).reshape(-1, multiplicity)
    vertices = tracks.fit_vertices(fitted, members, device=device)
    assert (vertices["status"] == VertexStatus.ok).all()
    pulls = samples.compute_vector_pulls(vertices["position"], vertices["covariance"], truth)
    assert_unit_pulls(pulls, tolerance=0.1)
    assert vertices["chi2"].mean() == pytest.approx(2 * multiplicity - 3, rel=0.06)


def test_adaptive_fit_ignores_outliers_and_failed_tracks(device):
    rng = np.random.default_rng(2)
    truth = rng.normal(size=(300, 3)) * 5
    origins = truth[:, None] + np.array([1, 1, 0])[:, None] * rng.normal(0, 3, (300, 3, 3))
    parameters, covariance, _ = samples.generate_collisions(
        rng, origins.reshape(-1, 3), np.tile([1, 1, 8], 300)
    )
    parameters[2::10] = np.nan
    fitted = tracks.Tracks.from_parameters(parameters, covariance, 2.0)
    members = np.arange(3000).reshape(-1, 10)
    plain = tracks.fit_vertices(fitted, members, device=device)
    assert (plain["status"] == VertexStatus.bad_track).all()
    vertices = tracks.fit_vertices(fitted, members, adaptive=True, device=device)
    assert (vertices["status"] == VertexStatus.ok).all()
    weights = vertices.track_weight.reshape(-1, 10)
    assert weights[:, :3].mean() < 0.02
    assert weights[:, 3:].mean() > 0.93
    np.testing.assert_allclose(vertices["ndf"], 2 * weights.sum(axis=1) - 3)
    pulls = samples.compute_vector_pulls(vertices["position"], vertices["covariance"], truth)
    np.testing.assert_allclose(samples.compute_robust_width(pulls), 1, atol=0.15)


@pytest.mark.parametrize("field", [(0, 1.0, 0), (0, 0, 0)], ids=["dipole", "no_field"])
def test_forward_spectrometer(field, device):
    rng = np.random.default_rng(3)
    daughters = samples.generate_decays(rng, 1000, 8, pt=(1, 3), eta=(3, 3.01))
    planes = [
        integration.make_disc(z, thickness=0.01, sigma=(0.01, 0.01)) for z in range(200, 1400, 200)
    ]
    sample = samples.simulate_decays(rng, daughters, planes, field)
    momentum = 0.0 if any(field) else sample.daughters.p * sample.daughters.charge
    fitted = tracks.fit(
        *sample.arrays,
        tracks.FieldMap.uniform(field),
        material=tracks.ThinLayers(0.01),
        momentum=momentum,
        end_states=True,
    )
    vertices = tracks.fit_vertices(fitted, sample.members, device=device)
    is_ok = vertices["status"] == VertexStatus.ok
    assert is_ok.mean() > 0.99
    pulls = samples.compute_vector_pulls(
        vertices["position"][is_ok], vertices["covariance"][is_ok], sample.position[is_ok]
    )
    assert_unit_pulls(pulls, tolerance=0.1)
    assert_unit_pulls((vertices["mass"] - samples.K0S)[is_ok] / vertices["mass_error"][is_ok], 0.1)


def test_each_failure_has_its_status(device):
    sample, fitted = fit_decays(20)
    position, covariance, offsets = sample.arrays
    size = offsets[1]
    rows = np.r_[: 2 * size, :size, 3 * size : 4 * size]  # the third track is a copy of the first
    position = position[rows]
    position[-1] = np.nan
    fitted = tracks.fit(position, covariance[rows], offsets[:5], 2.0, end_states=True)
    members = [[0, 1], [], [0], [0, 3], [0, 1, 0], [0, 2], [0] * 10_001]
    vertices = tracks.fit_vertices(fitted, members, device=device)
    expected = "ok too_few_tracks too_few_tracks bad_track repeated_track underdetermined"
    statuses = [VertexStatus(status).name for status in vertices["status"]]
    assert statuses == [*expected.split(), "too_many_tracks"]
    for name, values in vertices.to_dict().items():
        assert name == "status" or not values[1:].any()


def test_vertex_beyond_a_first_hit_is_marked(device):
    rng = np.random.default_rng(4)
    daughters = samples.generate_decays(rng, 50, 100, pt=(3, 4))
    earlier, _ = integration.move_particles(
        daughters, integration.Cylinder(60), integration.make_uniform_field(2.0)
    )
    sample = integration.simulate(rng, earlier, integration.make_barrel(samples.RADII[1:]), 2.0)
    assert len(sample.hits) == 100
    fitted = tracks.fit(*sample.arrays, 2.0, end_states=True)
    vertices = tracks.fit_vertices(fitted, np.arange(100).reshape(-1, 2), device=device)
    assert np.mean(vertices["status"] == VertexStatus.beyond_first_hit) > 0.85


def test_pair_mass_of_displaced_decays(device):
    sample, _ = simulate_decays(100)
    position, covariance, offsets = sample.arrays
    position = femtobarn.to_device(position.astype(np.float32), device)
    fitted = tracks.fit(position, covariance, offsets, 2.0)
    for options in ({}, {"at": "vertex"}):
        mass, error = map(to_numpy, tracks.pair_mass(fitted, *sample.members.T, **options))
        assert abs(mass.mean() - samples.K0S) < 0.3e-3
        assert_unit_pulls((mass - samples.K0S) / error)
    assert to_numpy(tracks.pair_mass(fitted, *sample.members.T, at="perigee")[0]).std() > 0.03
    mass, error = tracks.pair_mass(tracks.prefit(position, offsets, 2.0), *sample.members.T)
    assert samples.compute_robust_width(to_numpy(mass)) < 0.01
    assert np.isnan(to_numpy(error)).all()


def test_command_fits_the_vertices_of_pairs(cli, tmp_path):
    sample, _ = simulate_decays(100)
    position, covariance, offsets = sample.arrays
    track_id = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    names = ("x", "y", "z", "cov_xx", "cov_xy", "cov_yy", "cov_xz", "cov_yz", "cov_zz")
    table = dict(zip(names, np.hstack([position, covariance]).T, strict=True))
    files.write(tmp_path / "hits.npz", table | {"track_id": track_id, "event": track_id // 2})
    cli("tracks", tmp_path / "hits.npz", "--field", 2, "--pairs", tmp_path / "pairs.npz")
    pairs = np.load(tmp_path / "pairs.npz")
    assert_unbiased(pairs["mass"] - samples.K0S)
    assert_unit_pulls((pairs["mass"] - samples.K0S) / pairs["mass_error"])
    assert np.median(np.hypot(pairs["vertex_x"], pairs["vertex_y"])) == pytest.approx(100, abs=0.01)
    assert np.median(pairs["vertex_chi2"]) == pytest.approx(0.455, abs=0.06)
    assert np.mean(pairs["vertex_status"] == VertexStatus.ok) > 0.999


def add_collisions(fitted, event_count, device):
    """Divide decays from the origin among events, and add 30 prompt tracks there to each."""
    rng = np.random.default_rng(5)
    prompt, prompt_covariance, _ = samples.generate_collisions(rng, np.zeros((event_count, 3)), 30)
    prompt_covariance = prompt_covariance[(slice(None), *np.triu_indices(5))]
    parameters = np.column_stack([fitted[name] for name in tracks.PARAMETERS])

    def interleave(daughters, others):
        shape = (event_count, -1, others.shape[1])
        rows = np.hstack([daughters[: 10 * event_count].reshape(shape), others.reshape(shape)])
        return rows.reshape(-1, shape[2])

    return tracks.Tracks.from_parameters(
        femtobarn.to_device(interleave(parameters, prompt), device),
        interleave(fitted["covariance"], prompt_covariance),
        2.0,
    )


@pytest.mark.parametrize("radius", [20, 100])
def test_decays_are_found_among_prompt_tracks(radius, device):
    event_count = 200
    fitted = add_collisions(fit_decays(radius)[1], event_count, device)
    primaries = tracks.find_vertices(fitted, BEAM, event_offsets=40 * np.arange(event_count + 1))
    decays = tracks.find_decays(fitted, primaries, field=2.0, device=device)
    columns = decays.to_dict()
    positive, negative = columns["positive"], columns["negative"]
    is_true = (negative == positive + 1) & (positive % 2 == 0) & (positive % 40 < 10)
    assert is_true.sum() > 0.98 * 5 * event_count
    assert np.sum(~is_true & (columns["pointing_chi2"] < 10)) < 0.05 * is_true.sum()
    assert (np.diff(positive) >= 0).all()
    event = np.arange(event_count).repeat(np.diff(decays.event_offsets))
    assert (positive // 40 == event).all()
    assert (negative // 40 == event).all()
    assert (columns["primary"] >= primaries.event_offsets[event]).all()
    assert columns["chi2"].max() <= 9
    assert columns["significance"].min() >= 5
    assert np.median(columns["pointing_chi2"][is_true]) == pytest.approx(1.386, abs=0.15)
    index = (positive // 40 * 5 + positive % 40 // 2)[is_true]
    true_length = np.linalg.norm(simulate_decays(radius)[0].position[index], axis=1)
    errors = columns["decay_length_error"][is_true]
    assert_unit_pulls((columns["decay_length"][is_true] - true_length) / errors, tolerance=0.1)
    refitted = tracks.fit_vertices(fitted, decays.members, decays.offsets, device=device)
    np.testing.assert_allclose(
        to_numpy(refitted["mass"])[is_true], columns["mass"][is_true], atol=1e-4
    )


@pytest.mark.parametrize(("radius", "setup"), [(20, "uniform"), (140, "map")])
def test_search_keeps_every_pair_that_passes_the_cuts(radius, setup, device):
    sample, fitted = fit_decays(radius, setup)
    offsets = np.r_[0, 300, np.arange(302, len(fitted) + 1, 2)]
    decays = tracks.find_decays(fitted, BEAM, event_offsets=offsets, device=device)
    found = set(zip(decays["positive"], decays["negative"], strict=True))
    event = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    first, second = tracks.find_opposite_charge_pairs(fitted, event)
    is_sampled = (second == first + 1) | (second < 100)
    pairs = np.column_stack([first, second])[is_sampled]
    vertices = tracks.fit_vertices(fitted, pairs, device=device)
    position, momentum = vertices["position"][:, :2], vertices["momentum"][:, :2]
    is_expected = (vertices["status"] == VertexStatus.ok) & (vertices["chi2"] < 8)
    is_expected &= integration.dot_rows(position, momentum) > 10 * np.hypot(*momentum.T)
    expected = set(map(tuple, pairs[is_expected]))
    assert len(expected) > len(sample.members) * 0.97
    assert len(expected - found) < 0.003 * len(expected)


def test_lambda_and_its_antiparticle(device):
    sample, fit_options = simulate_decays(50, mass=samples.LAMBDA, masses=LAMBDA_MASSES, pt=(3, 6))
    offsets = np.arange(0, 2 * len(sample.members) + 1, 2)
    for field in (2.0, -2.0):  # reversing the field reverses the fitted charges
        fitted = tracks.fit(*sample.arrays, **fit_options | {"field": field})
        options = {"mass": LAMBDA_MASSES, "event_offsets": offsets, "device": device}
        decays = tracks.find_decays(fitted, BEAM, **options)
        assert len(decays) > 0.98 * len(sample.members)
        assert abs(decays["mass"].mean() - samples.LAMBDA) < 0.3e-3
        assert_unit_pulls((decays["mass"] - samples.LAMBDA) / decays["mass_error"])
        by_charge = tracks.find_decays(fitted, BEAM, assignment="charge", **options)
        assert np.allclose(by_charge["mass"], decays["mass"]) == (field > 0)


def test_conversions_have_finite_errors_along_the_flight(device):
    masses = (tracks.ELECTRON_MASS,) * 2
    sample, fitted = fit_decays(50, mass=2.1 * tracks.ELECTRON_MASS, masses=masses)
    offsets = np.arange(0, len(fitted) + 1, 2)
    decays = tracks.find_decays(fitted, BEAM, mass=masses, event_offsets=offsets, device=device)
    assert len(decays) > 0.97 * len(sample.members)
    assert all(np.isfinite(values).all() for values in decays.to_dict().values())
    assert np.quantile(decays["mass"], 0.99) < 0.03
    truth = sample.position[decays["positive"] // 2]
    pulls = samples.compute_vector_pulls(decays["position"], decays["covariance"], truth)
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.3)


def test_forms_of_members_and_masses_agree():
    import awkward as ak

    _, fitted = fit_decays(20)
    pairs, masses = [[2, 3], [1, 0]], np.tile(LAMBDA_MASSES, len(fitted) // 2)
    expected = tracks.fit_vertices(fitted, [2, 3, 1, 0], [0, 2, 4], mass=masses[[2, 3, 1, 0]])
    for members in (pairs, np.array(pairs), ak.Array(pairs)):
        actual = tracks.fit_vertices(fitted, members, mass=masses)
        np.testing.assert_equal(actual.to_dict(), expected.to_dict())
    assert tracks.fit_vertices(fitted, pairs, mass=LAMBDA_MASSES)["mass"][0] == expected["mass"][0]
    assert tracks.fit_vertices(fitted, [2, 3], mass=LAMBDA_MASSES)["mass"] == expected["mass"][:1]


def test_invalid_arguments_raise():
    _, fitted = fit_decays(20)
    for arguments, options, message in [
        (([0, -1], [0, 2]), {}, r"members\[1\] is -1"),
        (([0, 1], [0, 3]), {}, "offsets ends at 3"),
        (([True, False],), {}, "members is a boolean mask"),
        (([0, 1],), {"mass": -1}, "mass is -1"),
        (([0, 1],), {"mass": [1, 2, 3]}, "mass has 3 numbers"),
        (([0, 1],), {"field": 3.8}, r"field is \(0, 0, 3.8\) T .* fitted in \(0, 0, 2\) T"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            tracks.fit_vertices(fitted, *arguments, **options)
    other_vertices = tracks.find_vertices(fit_decays(100)[1], BEAM)
    for vertices, options, message in [
        (None, {}, "vertices is a NoneType"),
        (other_vertices, {}, "give the tracks that find_vertices was given"),
        (BEAM, {"max_chi2": 0}, "max_chi2 is 0"),
        (BEAM, {"assignment": "both"}, "assignment 'both' is unknown"),
        (BEAM, {"mass": (1, 2, 3)}, r"mass has shape \(3,\)"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            tracks.find_decays(fitted, vertices, **options)
