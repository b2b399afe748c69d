"""Long tracks, drift radii and the estimate of the material."""

import functools

import numpy as np
import pytest
import tracks_integration as integration
import tracks_reference as ref
from tracks_integration import KAON, PION, PROTON, make_barrel

from femtobarn import ArgumentError, tracks
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks import Status

SOLENOID = integration.make_solenoid_field(1.0, 4000.0)


def simulate_gas(radii, field, count, thickness, sigma=(0.15, 0.5)):
    rng = np.random.default_rng(3)
    particles = integration.generate_particles(rng, count, (0.3, 3), mass=[PION, KAON, PROTON])
    surfaces = make_barrel(radii, thickness, sigma)
    return integration.simulate(rng, particles, surfaces, field, element=integration.ARGON)


@functools.cache
def simulate_tpc():
    return simulate_gas(np.linspace(300, 1200, 300), SOLENOID, 2500, 3e-5)


@functools.cache
def simulate_drift_chamber():
    sample = simulate_gas(np.linspace(200, 900, 40), 1.0, 2500, 1e-4)
    return sample, *sample.make_drift_hits(np.random.default_rng(4))


def assert_unit_pulls(result, truth):
    pulls = tracks.compute_pulls(result, truth)[result["status"] == Status.ok]
    np.testing.assert_allclose(pulls.std(axis=0), 1, atol=0.04)
    np.testing.assert_allclose(pulls.mean(axis=0), 0, atol=0.05)


def test_300_hits_in_a_field_map(device):
    sample = simulate_tpc()
    grid = integration.sample_cylindrical_grid(
        SOLENOID, np.linspace(0, 1300, 14), np.linspace(-2000, 2000, 41)
    )
    result = tracks.fit(
        *sample.arrays,
        tracks.FieldMap(**grid),
        material=tracks.ThinLayers(3e-5),
        energy_loss="argon",
        mass=sample.initial.mass,
        device=device,
    )
    assert not result["status"].any()
    assert_unit_pulls(result, sample.truth)
    assert result["chi2"].sum() / result["ndf"].sum() == pytest.approx(1, abs=0.005)


@functools.cache
def simulate_medium():
    rng = np.random.default_rng(8)
    particles = integration.generate_particles(rng, 4000, (0.3, 0.4), (-0.5, 0.5))
    surfaces = make_barrel(np.arange(1, 81) * 10.0, 0, (0.01, 0.01))
    return integration.simulate(rng, particles, surfaces, 1.0, element=None, medium=1e5, slices=1)


@pytest.mark.parametrize("options", [{}, {"method": "riemann"}, {"end_states": True}], ids=str)
@pytest.mark.parametrize("stride", [1, 16])
def test_scattering_in_a_medium_does_not_depend_on_the_hit_count(stride, options, device):
    sample = simulate_medium()
    position, covariance = (
        array.reshape(len(sample.truth), 80, -1)[:, stride - 1 :: stride].reshape(
            -1, array.shape[1]
        )
        for array in sample.arrays[:2]
    )
    material = {"material": tracks.UniformMaterial(1e5), "energy_loss": None}
    arrays = position, covariance, sample.offsets // stride
    result = tracks.fit(*arrays, 1.0, device=device, **material, **options)
    assert not result["status"].any()
    assert_unit_pulls(result, sample.truth)


@pytest.mark.parametrize("method", ref.METHODS)
def test_hit_counts_up_to_the_limit(method, device):
    tracker = Tracker.barrel(np.linspace(100, 1100, 1024), 1.0, thickness=1e-5)
    hits = particle_gun(tracker, 60, pt=(0.5, 5), eta=(-0.5, 0.5), seed=1)
    counts = np.resize([1024, 33, 500, 1023, 200], 60)
    hits = ref.select_tracks(hits, slice(None), counts)
    options = {"material": tracks.ThinLayers(1e-5), "method": method, "device": device}
    result = tracks.fit(hits.position, hits.covariance, hits.offsets, 1.0, **options)
    assert (result["ndf"] == 2 * counts - 5).all()
    assert np.abs(ref.compute_pulls(result, hits.truth)).max() < 4.5
    with_residuals = tracks.fit(
        hits.position, hits.covariance, hits.offsets, 1.0, residuals=True, **options
    )
    assert with_residuals["hit_chi2"].mean() == pytest.approx(2, abs=0.1)


def test_no_default_material_above_32_hits(device):
    sample = simulate_tpc()
    arrays = sample.position[:65], sample.covariance[:65]
    with pytest.raises(ArgumentError, match=r"track 1 has 33 hits.*material"):
        tracks.fit(*arrays, [0, 32, 65], 1.0, device=device)
    tracks.fit(*arrays, [0, 32, 65], 1.0, material=tracks.ThinLayers(0.015), device=device)


def fit_drift_chamber(**options):
    sample, arguments, _ = simulate_drift_chamber()
    material = {"material": tracks.ThinLayers(1e-4), "energy_loss": "argon"}
    return tracks.fit(field=1.0, mass=sample.initial.mass, **material, **(arguments | options))


def test_drift_radii_are_fitted_on_the_true_side(device):
    sample, arguments, true_side = simulate_drift_chamber()
    result = fit_drift_chamber(residuals=True, device=device)
    is_ok = result["status"] == Status.ok
    assert is_ok.mean() > 0.99
    assert_unit_pulls(result, sample.truth)
    is_distinct = np.repeat(is_ok, 40) & (arguments["drift_radius"] > 0.4)
    assert (result["drift_side"] == -true_side)[is_distinct].mean() > 0.999
    assert (result["ndf"][is_ok] == 35).all()


def test_shortened_drift_radius_is_removed_at_any_hit(device):
    sample, arguments, _ = simulate_drift_chamber()
    first_tracks = {name: values[:16_000].copy() for name, values in arguments.items()}
    rows = 40 * np.arange(400) + np.arange(400) % 40
    is_distinct = first_tracks["drift_radius"][rows] > 3
    first_tracks["drift_radius"][rows] *= 0.3
    result = tracks.fit(
        **(first_tracks | {"offsets": sample.offsets[:401]}),
        field=1.0,
        material=tracks.ThinLayers(1e-4),
        energy_loss="argon",
        mass=sample.initial.mass[:400],
        outlier_chi2=12,
        device=device,
    )
    is_ok = result["status"] == Status.ok
    assert is_ok.mean() > 0.98
    assert result["outlier"][rows][is_distinct & is_ok].all()
    assert (result["chi2"] < 3 * result["ndf"])[is_ok].all()


def test_drift_radius_needs_a_wire(device):
    _, arguments, _ = simulate_drift_chamber()
    first_tracks = {name: values[:120].copy() for name, values in arguments.items()}
    first_tracks["offsets"] = [0, 40, 80, 120]
    first_tracks["strips"][3] = 0
    first_tracks["drift_radius"][50] = np.nan
    options = {"field": 1.0, "material": tracks.ThinLayers(1e-4), "device": device}
    result = tracks.fit(**first_tracks, **options)
    assert result["status"].tolist() == [Status.bad_drift_radius, Status.not_finite, Status.ok]
    with pytest.raises(ArgumentError, match=r"drift_radius.*strips"):
        tracks.fit(**(first_tracks | {"strips": None}), **options)


@pytest.mark.parametrize("initial_thickness", [0.001, 0.05])
def test_estimate_material_finds_the_thickness(initial_thickness, device):
    rng = np.random.default_rng(6)
    particles = integration.generate_particles(rng, 2000, (0.5, 5))
    sample = integration.simulate(rng, particles, make_barrel(range(40, 300, 40), 0.02), 2.0)
    material = tracks.ThinLayers(initial_thickness)
    estimate = tracks.estimate_material(*sample.arrays, 2.0, material=material, device=device)
    assert estimate.error < 0.02 * estimate.scale
    assert estimate.scale == pytest.approx(0.02 / initial_thickness, abs=3 * estimate.error)
    assert estimate.material.thickness == pytest.approx(estimate.scale * initial_thickness)


def test_estimate_material_rejects_tracks_without_scattering():
    rng = np.random.default_rng(6)
    particles = integration.generate_particles(rng, 200, (0.5, 5))
    sample = integration.simulate(rng, particles, make_barrel(range(40, 300, 40), 0), 2.0)
    with pytest.raises(ArgumentError, match="hit errors"):
        tracks.estimate_material(sample.position, 4 * sample.covariance, sample.offsets, 2.0)
