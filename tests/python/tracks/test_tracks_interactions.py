"""Ionisation loss, straggling and scattering, against published and independent values."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import tracks_integration as integration

from femtobarn import ArgumentError, tracks

#: The minimum ionisation in MeV cm^2/g, from the Particle Data Group's table of materials.
MINIMUM_IONISATION = {
    "beryllium": 1.595,
    "carbon": 1.742,
    "aluminium": 1.615,
    "silicon": 1.664,
    "iron": 1.451,
    "copper": 1.403,
    "tungsten": 1.145,
    "lead": 1.122,
    "polystyrene": 1.936,
    "helium": 1.937,
    "neon": 1.724,
    "argon": 1.519,
    "carbon_dioxide": 1.819,
    "air": 1.815,
}


def compute_mass_stopping_power(substance, momentum, mass=tracks.MUON_MASS):
    return 1e4 * tracks.compute_stopping_power(substance, momentum, mass) / substance.density


@pytest.mark.parametrize("name", tracks.SUBSTANCES)
def test_minimum_ionisation_matches_the_published_value(name):
    momentum = np.geomspace(0.2, 0.6, 50)
    substance = tracks.SUBSTANCES[name]
    minimum = compute_mass_stopping_power(substance, momentum).min()
    assert minimum == pytest.approx(MINIMUM_IONISATION[name], rel=1.5e-3)
    generic = compute_mass_stopping_power(replace(substance, density_effect=None), momentum)
    assert generic.min() == pytest.approx(minimum, rel=0.02)


def test_one_millimetre_of_silicon_costs_0_39_mev():
    """ACTS 1323: a factor of 2 in Bethe's formula."""
    loss = tracks.compute_energy_loss(tracks.SILICON, 1.0, np.geomspace(0.1, 10, 100))
    assert loss.min() == pytest.approx(0.388e-3, rel=2e-3)


@pytest.mark.parametrize("name", ["silicon", "beryllium", "iron", "argon"])
@pytest.mark.parametrize("mass", [integration.PION, integration.KAON, integration.PROTON])
def test_loss_and_straggling_match_the_reference(name, mass):
    element, substance = getattr(integration, name.upper()), tracks.SUBSTANCES[name]
    momentum = np.geomspace(0.1, 1000, 200)
    kinetic = np.hypot(momentum, mass) - mass
    mean, variance = element.compute_collision_terms(1e3 * kinetic, 1e3 * mass)
    actual = compute_mass_stopping_power(substance, momentum, mass)
    np.testing.assert_allclose(actual, mean, rtol=1e-3)
    sigma = tracks.compute_straggling(substance, 10 / substance.density, momentum, mass)
    np.testing.assert_allclose(1e6 * sigma**2, variance, rtol=1e-3)
    for thickness in 0.01, 0.3, 20:
        final = integration.reduce_kinetic_energy(
            element, np.full(200, mass), kinetic, np.full(200, thickness)
        )
        length = thickness * substance.radiation_length
        loss = tracks.compute_energy_loss(substance, length, momentum, mass)
        np.testing.assert_allclose(loss, kinetic - np.nan_to_num(final), rtol=0.01)


def test_scattering_angle():
    assert tracks.compute_scattering_angle(0.001, 0.5, 0.938) == pytest.approx(1.451e-3, rel=2e-3)
    assert tracks.compute_scattering_angle([0, 1], 1, 0) == pytest.approx([0, 0.0136], rel=1e-4)


def test_density_changes_only_the_onset_of_the_density_effect():
    liquid = replace(tracks.ARGON, density=1.396, radiation_length=140.0)
    momentum = np.geomspace(0.2, 0.6, 50)
    assert compute_mass_stopping_power(liquid, momentum).min() == pytest.approx(1.508, rel=0.01)
    ratio = compute_mass_stopping_power(liquid, 100) / compute_mass_stopping_power(
        tracks.ARGON, 100
    )
    assert 0.7 < ratio < 0.85


def test_mixture_adds_its_components():
    gas = tracks.mix_substances({"argon": 0.7, tracks.CARBON_DIOXIDE: 0.3})
    parts = [tracks.compute_stopping_power(name, 0.4) for name in ("Argon", "carbon dioxide")]
    assert tracks.compute_stopping_power(gas, 0.4) == pytest.approx(np.dot([0.7, 0.3], parts))
    assert gas.radiation_length == pytest.approx(1 / (0.7 / 117600 + 0.3 / 196500))


def test_substances_and_layers_pickle_and_print():
    pipe = tracks.PassiveLayer.cylinder(22, 0.002, "beryllium", z_range=[-500, 500])
    for value in tracks.SILICON, pipe, tracks.PassiveLayer.disc(-300, 0.01):
        assert pickle.loads(pickle.dumps(value)) == value
    assert "beryllium" in repr(pipe)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tracks.Substance(14, 173, 2.329, 93.7), "z_over_a is 14"),
        (lambda: tracks.Substance(0.5, 173e-9, 2.329, 93.7), "mean_excitation_energy is 1.73e-07"),
        (lambda: tracks.Substance(0.5, 173, np.nan, 93.7), "density is nan"),
        (lambda: tracks.Substance(0.5, 173, 2.329, 9.37), "radiation_length is 9.37"),
        (lambda: tracks.mix_substances({"argon": 90, "neon": 10}), "sum to 100"),
        (lambda: tracks.compute_stopping_power("wood", 1), "'wood'; give a tracks.Substance"),
        (lambda: tracks.compute_stopping_power("air", [1, -1]), "momentum is -1"),
        (lambda: tracks.compute_energy_loss("air", [1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: tracks.PassiveLayer.cylinder(-1, 0.01), "radius -1 mm is invalid"),
        (lambda: tracks.PassiveLayer.disc(5, -0.01), "z = 5 mm has thickness -0.01"),
        (lambda: tracks.PassiveLayer.disc(5, 0.01, r_range=(9, 3)), r"r_range \(9, 3\)"),
    ],
)
def test_invalid_arguments(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()
