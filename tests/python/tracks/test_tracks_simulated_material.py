"""The simulation's fields, losses and passive material, against the tests' own integration."""

import numpy as np
import pytest
import tracks_integration as integration

from femtobarn import ArgumentError, tracks
from femtobarn.sim.tracker import Layer, Tracker, particle_gun, simulate

EXACT = {"sigma_u": 0, "sigma_v": 0}
RADII = (40, 120, 250, 400)
SOLENOID = integration.make_solenoid_field(2.0, 2000, centre=(50, -30, 100))
AXIS = np.linspace(-1000, 1000, 51)
FIELDS = {
    "along_z": (-1.5, integration.make_uniform_field(-1.5)),
    "tilted": (
        tracks.FieldMap.uniform((0.3, -0.4, 1)),
        integration.make_uniform_field((0.3, -0.4, 1)),
    ),
    "map": (tracks.FieldMap(**integration.sample_cartesian_grid(SOLENOID, *[AXIS] * 3)), SOLENOID),
}


def simulate_particles(tracker, particles):
    arrays = particles.momentum, particles.charge, particles.position
    return simulate(tracker, *arrays, mass=particles.mass, seed=1)


@pytest.mark.parametrize("name", FIELDS)
def test_trajectories_and_truth_without_material(name):
    field, field_function = FIELDS[name]
    rng = np.random.default_rng(1)
    particles = integration.generate_particles(rng, 200, vertex_sigma=5)
    surfaces = integration.make_barrel(RADII, 0, (0, 0))
    expected = integration.simulate(rng, particles, surfaces, field_function)
    hits = simulate_particles(Tracker.barrel(RADII, field, thickness=0, **EXACT), particles)
    tolerance = 0.05 if name == "map" else 1e-3  # the map's interpolation error is 1e-4
    np.testing.assert_allclose(hits.position, expected.position, atol=tolerance)
    np.testing.assert_allclose(hits.truth, expected.truth, atol=1e-4)


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize("straggling", [False, True])
def test_slow_particles_in_material_have_the_reference_distribution(name, straggling):
    field, field_function = FIELDS[name]
    count = 6000
    momentum = np.tile([0.36, 0, 0.2], (count, 1))
    mass = np.resize([integration.PROTON, integration.KAON], count)
    particles = integration.Particles(0 * momentum, momentum, np.ones(count), mass)
    surfaces = [
        integration.Cylinder(25, thickness=0.01, element=integration.BERYLLIUM),
        integration.make_disc(17, thickness=0.01),
        *integration.make_barrel(RADII, sigma=(0, 0)),
    ]
    expected = integration.simulate(
        np.random.default_rng(2), particles, surfaces, field_function, straggling=straggling
    )
    passive = [
        tracks.PassiveLayer.disc(17, 0.01),
        tracks.PassiveLayer.cylinder(25, 0.01, "beryllium"),
        tracks.PassiveLayer.cylinder(30, 5, z_range=(-100, 0)),
    ]
    tracker = Tracker.barrel(RADII, field, passive=passive, straggling=straggling, **EXACT)
    actual = simulate_particles(tracker, particles).position.reshape(count, 4, 3)
    for species in 0, 1:
        samples = actual[species::2, -1], expected.hits[species::2, -1]
        widths = [sample.std(axis=0) for sample in samples]
        np.testing.assert_allclose(widths[0] / widths[1], 1, atol=0.06)
        assert (abs(samples[0].mean(axis=0) - samples[1].mean(axis=0)) < 0.09 * widths[1]).all()


def test_particle_stops_unless_the_loss_is_off():
    for energy_loss, hit_count in (("silicon", 3), (None, 10)):
        tracker = Tracker.barrel(field=0, thickness=0.05, energy_loss=energy_loss)
        hits = simulate(tracker, [[0.3, 0, 0]], [1], [[0, 0, 0]], mass=tracks.PROTON_MASS, seed=0)
        assert len(hits.position) == hit_count  # the range is 0.125 radiation lengths


def test_beam_along_z_bends_in_a_dipole():
    layers = [Layer(z, disc=True, thickness=0, **EXACT) for z in (100, 500, 900)]
    tracker = Tracker(layers, tracks.FieldMap.uniform((0, 1, 0)), turns=0.2)
    hits = simulate(tracker, [[0, 0, 2]], [1], [[0, 0, 0]], seed=0)
    radius = 2000 / 0.299792458
    expected = np.sqrt(radius**2 - np.array([100, 500, 900]) ** 2) - radius
    np.testing.assert_allclose(hits.position[:, 0], expected, atol=1e-4)


def test_invalid_masses():
    with pytest.raises(ArgumentError, match="mass of particle 1 is -1"):
        particle_gun(Tracker.barrel(), 2, mass=[1, -1])
    with pytest.raises(ArgumentError, match="mass has 3 numbers"):
        particle_gun(Tracker.barrel(), 2, mass=[1, 1, 1])
