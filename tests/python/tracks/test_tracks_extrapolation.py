"""Extrapolated states and their errors, against the tests' own integration."""

import math
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tracks_integration as integration

import femtobarn
from femtobarn import ArgumentError, tracks
from femtobarn.tracks import Status

PARAMETERS = ("u", "v", "phi", "theta", "q_over_p")
MASSES = [integration.PION, integration.KAON, integration.PROTON]
RADII = (40, 75, 120, 180, 240, 300)
PIPE = tracks.PassiveLayer.cylinder(25, 0.004, "beryllium")
SUPPORT = tracks.PassiveLayer.cylinder(165, 0.02)
COIL = tracks.PassiveLayer.cylinder(340, 0.02, "iron")
SOLENOID = integration.make_solenoid_field(1.5, 1500, centre=(50, -30, 100))
AXIS = np.linspace(-700, 700, 57)
FIELDS = {
    "along_z": (1.5, integration.make_uniform_field(1.5)),
    "map": (tracks.FieldMap(**integration.sample_cartesian_grid(SOLENOID, *[AXIS] * 3)), SOLENOID),
}


@cache
def simulate_barrel(field_name):
    """Return the sample, and the true states at each radius."""
    rng = np.random.default_rng(1)
    particles = integration.generate_particles(rng, 8000, (0.3, 3), mass=MASSES, vertex_sigma=1)
    surfaces = [
        *integration.make_barrel(RADII, 0.01),
        integration.Cylinder(25, thickness=0.004, element=integration.BERYLLIUM),
        integration.Cylinder(165, thickness=0.02),
        integration.Cylinder(340, thickness=0.02, element=integration.IRON),
        *map(integration.Cylinder, (100, 150, 420)),
    ]
    surfaces.sort(key=lambda surface: surface.radius)
    sample = integration.simulate(rng, particles, surfaces, FIELDS[field_name][1])
    return sample, {s.radius: state for s, state in zip(surfaces, sample.states, strict=True)}


@cache
def fit_barrel(field_name, device="cpu", dtype=np.float64, count=None):
    sample = simulate_barrel(field_name)[0]
    count = count or len(sample.hits)
    return tracks.fit(
        sample.position[: count * len(RADII)].astype(dtype),
        sample.covariance[: count * len(RADII)],
        sample.offsets[: count + 1],
        FIELDS[field_name][0],
        material=tracks.ThinLayers(0.01),
        mass=sample.initial.mass[:count],
        passive=[PIPE, SUPPORT],
        hit_states=True,
        device=device,
    )


@pytest.fixture(params=["cpu", "cuda"])
def processor(request):
    """The extrapolation is the same for every instruction set."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


def unpack_covariance(triangle):
    matrix = np.zeros((len(triangle), 5, 5))
    rows, columns = np.triu_indices(5)
    matrix[:, rows, columns] = matrix[:, columns, rows] = triangle
    return matrix


def assert_unit_pulls(pulls):
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.04)


def assert_states_match(states, true, u, v, u_period=math.inf):
    """Check the pulls of the parameters, their correlations, and the Cartesian errors."""
    is_ok = states["status"] == Status.ok
    assert is_ok.mean() > 0.998
    x, y, z = true.direction.T
    expected = np.stack([u, v, np.arctan2(y, x), np.arccos(z), true.q_over_p], axis=1)
    difference = (np.stack([states[name] for name in PARAMETERS], axis=1) - expected)[is_ok]
    for column, period in ((0, min(u_period, 1e6)), (2, 2 * np.pi)):
        difference[:, column] -= period * np.round(difference[:, column] / period)
    errors = np.stack([states[f"{name}_error"] for name in PARAMETERS], axis=1)
    assert_unit_pulls(difference / errors[is_ok])
    factor = np.linalg.cholesky(unpack_covariance(states["covariance"][is_ok]))
    whitened = np.linalg.solve(factor, difference[..., None])
    assert np.median((whitened**2).sum(axis=1)) == pytest.approx(4.351, rel=0.05)
    for name in ("position", "momentum"):
        variance = states[f"{name}_covariance"][is_ok][:, [0, 2, 5]]
        offset = (states[name] - getattr(true, name))[is_ok]
        # Along a surface's normal, the error is of second order.
        is_linear = variance > 1e-3 * variance.max(axis=1, keepdims=True)
        assert_unit_pulls(offset[is_linear] / np.sqrt(variance[is_linear]))


@pytest.mark.parametrize("field_name", FIELDS)
@pytest.mark.parametrize("radius", [25, 40, 100, 150, 165, 300, 420])
def test_pulls_on_cylinders_before_at_between_and_after_hits(radius, field_name, processor):
    true = simulate_barrel(field_name)[1][radius]
    fitted = fit_barrel(field_name, processor)
    states = tracks.extrapolate(fitted, tracks.Cylinder(radius), passive=COIL, device=processor)
    x, y, z = true.position.T
    assert_states_match(states, true, radius * np.arctan2(y, x), z, 2 * np.pi * radius)


@pytest.mark.parametrize("field_name", FIELDS)
def test_pulls_on_a_plane_of_each_track(field_name, processor):
    start = simulate_barrel(field_name)[1][420]
    point = start.position + 30 * start.direction
    normal = integration.normalize_rows(start.direction + np.array([0.3, 0.2, -0.3]))
    true, _ = integration.move_particles(
        start, integration.Plane(point, normal), FIELDS[field_name][1]
    )
    u_axis = integration.normalize_rows(np.cross(normal, [0.1, 0.2, 1]))
    plane = tracks.Plane(point, 3 * normal, u_axis + normal)
    states = tracks.extrapolate(fit_barrel(field_name), plane, passive=COIL, device=processor)
    axes = u_axis, np.cross(normal, u_axis)
    assert_states_match(
        states, true, *(integration.dot_rows(true.position - point, a) for a in axes)
    )


@pytest.mark.parametrize("field_name", FIELDS)
def test_pulls_at_the_vertex_in_single_precision(field_name, device):
    true = simulate_barrel(field_name)[0].initial
    fitted = fit_barrel(field_name, device, np.float32)
    states = tracks.extrapolate(fitted, tracks.Point(true.position), device=device)
    assert states["position"].dtype == np.float32
    assert (states["path_length"] <= 0).all()
    zeros = np.zeros(len(states))
    assert_states_match(states, true, zeros, zeros)


@pytest.mark.parametrize("field_name", FIELDS)
def test_line_along_z_gives_the_perigee(field_name, processor):
    fitted = fit_barrel(field_name, count=300)
    states = tracks.extrapolate(fitted, tracks.Line(), device=processor)
    parameters, covariance = tracks.convert(fitted, "acts")
    errors = np.sqrt(np.einsum("nii->ni", covariance))
    for i, name in enumerate(PARAMETERS):
        np.testing.assert_allclose((states[name] - parameters[:, i]) / errors[:, i], 0, atol=0.02)
        np.testing.assert_allclose(states[f"{name}_error"], errors[:, i], rtol=0.01)


def test_pulls_in_a_telescope_with_a_dipole_and_a_medium(processor):
    rng = np.random.default_rng(2)
    particles = integration.generate_particles(rng, 8000, (0.02, 0.03), (4, 5), MASSES, 1)
    sensors = [integration.make_disc(z, sigma=(0.01, 0.01)) for z in range(200, 1201, 200)]
    surfaces = [*sensors[:3], integration.make_disc(680), *sensors[3:], integration.make_disc(1400)]
    field = (0.0, 0.4, 0.0)
    sample = integration.simulate(
        rng,
        particles,
        surfaces,
        field,
        element=integration.ARGON,
        medium=20_000,
        slices=5,
    )
    fitted = tracks.fit(
        *sample.arrays,
        tracks.FieldMap.uniform(field),
        material=tracks.UniformMaterial(20_000),
        energy_loss="argon",
        mass=sample.initial.mass,
        hit_states=True,
        device=processor,
    )
    for z, true in ((680, sample.states[3]), (1400, sample.states[-1])):
        states = tracks.extrapolate(fitted, tracks.Disc(z), device=processor)
        for axis, name in enumerate("uv"):
            assert_unit_pulls((states[name] - true.position[:, axis]) / states[f"{name}_error"])
        assert_unit_pulls((states["q_over_p"] - true.q_over_p) / states["q_over_p_error"])


@cache
def simulate_beam(sigma):
    """Return particles from a beam spot that cross two pipes, and their states by radius."""
    rng = np.random.default_rng(3)
    particles = integration.generate_particles(rng, 8000, (0.4, 1), vertex_sigma=np.array(sigma))
    pipes = [integration.Cylinder(radius, thickness=0.02) for radius in (15, 28)]
    surfaces = [integration.Cylinder(8), pipes[0], integration.Cylinder(22), pipes[1]]
    return integration.simulate(rng, particles, surfaces + integration.make_barrel(RADII), 1.5)


@pytest.mark.parametrize("is_z_constrained", [False, True])
def test_beam_spot_constrains_the_kinks_before_the_first_hit(is_z_constrained, processor):
    sigma = (0.01, 0.01, 0.03)
    sample = simulate_beam(sigma)
    fitted = tracks.fit(
        *sample.arrays,
        1.5,
        passive=[tracks.PassiveLayer.cylinder(radius, 0.02) for radius in (15, 28)],
        beam_spot=tracks.BeamSpot((0, 0, 0), sigma if is_z_constrained else (*sigma[:2], math.inf)),
        end_states=True,
        device=processor,
    )
    fitted = pickle.loads(pickle.dumps(fitted))
    for radius, true in ((8, sample.states[0]), (22, sample.states[2])):
        states = tracks.extrapolate(fitted, tracks.Cylinder(radius), device=processor)
        x, y, z = true.position.T
        assert_states_match(states, true, radius * np.arctan2(y, x), z, 2 * np.pi * radius)
    at_perigee = tracks.extrapolate(fitted, tracks.Line(), device=processor)
    for name, perigee_name in (("u", "d0"), ("v", "z0"), ("phi", "phi")):
        expected = fitted[f"{perigee_name}_error"]
        np.testing.assert_allclose(at_perigee[f"{name}_error"], expected, rtol=0.05)

    # Behind the beam, the track meets no material within 15 mm.
    start = sample.initial
    point = start.position - 10 * start.direction
    true, _ = integration.move_particles(
        start, integration.Approach(point), integration.make_uniform_field(1.5)
    )
    states = tracks.extrapolate(fitted, tracks.Point(true.position), device=processor)
    assert_states_match(states, true, np.zeros(len(states)), np.zeros(len(states)))


def test_given_momentum_has_the_same_relative_error_as_at_the_perigee(processor):
    rng = np.random.default_rng(4)
    particles = integration.generate_particles(rng, 10, (2, 2.001), (0, 0))
    sample = integration.simulate(rng, particles, integration.make_barrel(RADII), 0.0)
    fitted = tracks.fit(*sample.arrays, 0.0, momentum=2.0, end_states=True, device=processor)
    states = tracks.extrapolate(fitted, tracks.Cylinder(400), device=processor)
    np.testing.assert_allclose(fitted["q_over_pt_error"], fitted["q_over_pt"])
    np.testing.assert_allclose(states["q_over_p_error"], states["q_over_p"])


@pytest.mark.parametrize("shift", [0, 0.002])
def test_supports_at_the_sensors_count_once(shift, processor):
    sample = simulate_barrel("along_z")[0]
    supports = [tracks.PassiveLayer.cylinder(radius + shift, 0.005) for radius in RADII]
    arrays = sample.position[:1800], sample.covariance[:1800], sample.offsets[:301]
    options = {"mass": sample.initial.mass[:300], "hit_states": True, "device": processor}
    split = tracks.fit(*arrays, 1.5, material=tracks.ThinLayers(0.005), passive=supports, **options)
    merged = tracks.fit(*arrays, 1.5, material=tracks.ThinLayers(0.01), **options)

    def assert_errors_agree(actual, expected):
        # By Highland's logarithm, two halves of a layer scatter about 3% less than the whole.
        np.testing.assert_allclose(actual / expected, 0.98, atol=0.025)

    assert_errors_agree(split["z0_error"], merged["z0_error"])
    for radius in (20, 100, 420):
        actual, expected = (
            tracks.extrapolate(result, tracks.Cylinder(radius), device=processor)
            for result in (split, merged)
        )
        for name in ("v_error", "theta_error"):
            assert_errors_agree(actual[name], expected[name])
    total_losses = (
        tracks.extrapolate(result, tracks.Cylinder(420))["q_over_p"] / result["first_state"][:, 6]
        - 1
        for result in (split, merged)
    )
    np.testing.assert_allclose(*total_losses, rtol=0.03)


def make_exact_tracks(momentum, field=2.0, radii=(40, 80, 120, 160), **options):
    """Return the fit of error-free hits of positive pions, and the particles at their last hit."""
    momentum = np.array(momentum, float)
    ones = np.ones(len(momentum))
    particles = integration.Particles(0 * momentum, momentum, ones, integration.PION * ones)
    surfaces = integration.make_barrel(radii, 0, (1e-6, 1e-6))
    sample = integration.simulate(np.random.default_rng(0), particles, surfaces, field)
    options = {"material": tracks.ThinLayers(0.0), "end_states": True} | options
    fitted = tracks.fit(sample.position, 1e6 * sample.covariance, sample.offsets, field, **options)
    return fitted, sample.states[-1]


def test_first_of_several_surfaces_is_reached(processor):
    fitted, last = make_exact_tracks([[2, 0, 1], [0, 1, 4], [-1, 0, -3], [0.1, 0, 0.001]])
    surfaces = [tracks.Cylinder(1000, (-1500, 1500)), tracks.Disc(1500), tracks.Disc(-1500)]
    states = tracks.extrapolate(fitted, surfaces, device=processor)
    assert states["surface"].tolist() == [0, 1, 2, -1]
    assert states["status"].tolist() == [0, 0, 0, Status.not_reached]
    assert not any(states[name][3].any() for name in states.keys()[2:])
    targets = integration.Cylinder(1000), integration.make_disc(1500), integration.make_disc(-1500)
    for row, target in enumerate(targets):
        true, path_length = integration.move_particles(
            last.select([row]), target, integration.make_uniform_field(2.0)
        )
        np.testing.assert_allclose(states["position"][row], true.position[0], atol=2e-3)
        np.testing.assert_allclose(states["momentum"][row], true.momentum[0], atol=1e-5)
        np.testing.assert_allclose(states["path_length"][row], path_length[0], atol=2e-3)


def test_direction_and_limits_of_the_search(processor):
    fitted, _ = make_exact_tracks([[1, 0, 1], [1, 0, -1]])

    def get_statuses(surface, **options):
        states = tracks.extrapolate(fitted, surface, device=processor, **options)
        return [Status(value).name for value in states["status"]]

    assert get_statuses(tracks.Disc(1000)) == ["ok", "not_reached"]
    assert get_statuses(tracks.Disc(1000), direction="backward") == ["not_reached", "ok"]
    assert get_statuses(tracks.Disc(1000, (0, 500))) == ["not_reached"] * 2
    assert get_statuses(tracks.Disc(1000), max_path_length=500) == ["not_reached"] * 2
    assert get_statuses(tracks.Disc(20_000)) == ["not_reached"] * 2
    assert get_statuses(tracks.Disc(20_000), max_turns=3) == ["ok", "not_reached"]
    assert get_statuses(tracks.Cylinder(100)) == ["between_hits"] * 2
    assert get_statuses(tracks.Cylinder(100, (0, 500))) == ["between_hits", "not_reached"]
    assert get_statuses(tracks.Point((100, 0, 100))) == ["between_hits", "ok"]
    assert get_statuses(tracks.Plane((500, 0, 0), [[1, 0, 0], [0, 0, 0]])) == ["ok", "bad_surface"]
    assert get_statuses(tracks.Point([[0, 0, 0], [np.nan, 0, 0]])) == ["ok", "bad_surface"]


def test_stopping_leaving_the_map_and_failed_fits_give_statuses(processor):
    fitted, _ = make_exact_tracks([[0.25, 0, 0], [3, 0, 0], [3, 0, 3]], mass=[0.14, 0.14, -1])
    target = tracks.Cylinder(500)
    absorber = tracks.PassiveLayer.cylinder(200, 20, "iron")
    for material in ({"passive": absorber}, {"medium": "iron"}):
        states = tracks.extrapolate(fitted, target, device=processor, **material)
        assert states["status"].tolist() == [Status.stopped, Status.ok, Status.bad_mass]
        radiation_lengths = 20 if "passive" in material else states["path_length"][1] / 17.57
        kinetic = integration.reduce_kinetic_energy(
            integration.IRON, np.array([0.14]), np.hypot([3], 0.14) - 0.14, np.r_[radiation_lengths]
        )
        energy = np.hypot(1 / states["q_over_p"][1], 0.14)
        assert energy == pytest.approx(kinetic[0] + 0.14, abs=2e-3)
    for max_radius, status in ((499, Status.outside_field_map), (500, Status.ok)):
        field = tracks.FieldMap(r=[0, max_radius], z=[-9, 9], values=np.tile([0, 2], (2, 2, 1)))
        states = tracks.extrapolate(fitted, target, field=field, device=processor)
        assert states["status"][:2].tolist() == [status] * 2


def test_straggling_adds_the_variance_of_the_loss():
    coil = tracks.PassiveLayer.cylinder(200, 1, "iron")
    variances = [
        tracks.extrapolate(
            make_exact_tracks([[2, 0, 0]], straggling=straggling)[0],
            tracks.Cylinder(300),
            passive=coil,
        )["q_over_p_error"][0]
        ** 2
        for straggling in (False, True)
    ]
    loss_variance = 1e-6 * 13.84 * integration.IRON.compute_collision_terms(1853, 139.57)[1]
    assert variances[1] - variances[0] == pytest.approx(loss_variance / 1.976**4, rel=0.03)


def test_results_pickle_print_and_do_not_depend_on_the_batch():
    fitted = fit_barrel("map", count=300)
    states = tracks.extrapolate(fit_barrel("map"), tracks.Cylinder(150), device="cpu")
    restored = tracks.extrapolate(pickle.loads(pickle.dumps(fitted)), tracks.Cylinder(150))
    restored = pickle.loads(pickle.dumps(restored))
    for name in states:
        np.testing.assert_array_equal(restored[name], states[name][:300])
    assert "300 ok" in repr(restored)
    assert len(restored.to_arrow()) == 300


def test_tracks_in_gpu_memory_stay_there(gpu):
    sample = simulate_barrel("map")[0]
    arrays = [femtobarn.to_device(array, gpu) for array in sample.arrays]
    fitted = tracks.fit(*arrays, FIELDS["map"][0], hit_states=True)
    for surface in (tracks.Cylinder(150), tracks.Cylinder(420)):
        states = tracks.extrapolate(fitted, surface)
        expected = tracks.extrapolate(pickle.loads(pickle.dumps(fitted)), surface, device="cpu")
        assert not isinstance(states["u"], np.ndarray)
        for name in ("status", "position", "u_error"):
            np.testing.assert_allclose(states.to_dict()[name], expected[name], atol=1e-3)
    matches = tracks.match_clusters(states, expected["position"][:50], 0.1)
    assert (femtobarn.to_numpy(matches["cluster"])[:50] == np.arange(50)).sum() >= 48


@pytest.mark.parametrize(
    ("surface", "options", "message"),
    [
        (tracks.Cylinder(-1), {}, "radius is -1"),
        (tracks.Cylinder(5, (3, 1)), {}, r"range is \(3, 1\)"),
        (tracks.Plane((0, 0, 0), (0, 0, 0)), {}, r"normal is \(0, 0, 0\)"),
        (tracks.Plane((0, 0, 0), (0, 0, 1), (0, 0, 2)), {}, "u is parallel"),
        (tracks.Point((0, math.nan, 0)), {}, "point is"),
        (tracks.Point(np.zeros((2, 3))), {}, "each of the 300 tracks"),
        (tracks.Point((0, 0)), {}, "position has shape"),
        ([tracks.Line(), tracks.Disc(1)], {}, "a call of its own"),
        ([], {}, "at least one"),
        (100, {}, "surface is or contains 100"),
        (tracks.Line(), {"direction": "up"}, "direction 'up'"),
        (tracks.Line(), {"max_turns": 101}, "max_turns is 101"),
        (tracks.Line(), {"max_path_length": 0}, "max_path_length is 0"),
        (tracks.Line(), {"medium": "water"}, "medium is 'water'"),
    ],
)
def test_invalid_arguments_are_named(surface, options, message):
    with pytest.raises(ArgumentError, match=message):
        tracks.extrapolate(fit_barrel("map", count=300), surface, **options)


def test_tracks_without_end_states_are_refused():
    with pytest.raises(ArgumentError, match="end_states=True"):
        tracks.extrapolate(make_exact_tracks([[1, 0, 0]], end_states=False)[0], tracks.Line())


def test_conversions_take_the_field_at_the_perigee():
    sample = simulate_barrel("along_z")[0]
    constant = tracks.FieldMap(r=[0, 900], z=[-900, 900], values=np.tile([0, 1.5], (2, 2, 1)))
    first = replace(sample, hits=sample.hits[:50], axes=sample.axes[:, :50])
    fits = [tracks.fit(*first.arrays, field, end_states=True) for field in (1.5, constant)]
    for convention in ("cms", "edm4hep"):
        (expected, covariance), actual = (tracks.convert(fit, convention) for fit in fits)
        errors = np.sqrt(np.einsum("nii->ni", covariance))
        np.testing.assert_allclose((actual[0] - expected) / errors, 0, atol=0.05)
        scale = errors[:, None] * errors[..., None]
        np.testing.assert_allclose(actual[1] / scale, covariance / scale, atol=0.01)
