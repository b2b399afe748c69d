"""The generator of Z decays with pile-up."""

import numpy as np
import pytest
from scipy import integrate, stats

from femtobarn import sim


def compute_pair_mass(pt, eta, phi):
    """Return the mass of the summed four-vectors, for arrays of the shape (n, 2)."""
    e, x, y, z = (
        (pt * f).sum(axis=1) for f in (np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta))
    )
    return np.sqrt(e**2 - x**2 - y**2 - z**2)


@pytest.mark.parametrize("max_eta", [0.3, 2.5])
def test_mass_follows_the_breit_wigner_for_any_acceptance(max_eta):
    leptons = sim.z_events(50_000, pileup=0, max_eta=max_eta, seed=1)
    mass = compute_pair_mass(*(leptons[name].reshape(-1, 2) for name in ("pt", "eta", "phi")))
    grid = np.linspace(40, 150, 100_001)
    density = 1 / ((grid**2 - 91.1876**2) ** 2 + (91.1876 * 2.4952) ** 2)
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert stats.kstest(mass, lambda m: np.interp(m, grid, cdf / cdf[-1])).pvalue > 0.01
    assert leptons["pt"].min() > 10
    assert np.abs(leptons["eta"]).max() < max_eta
    assert stats.kstest(leptons["phi"][::2], "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.01


def test_event_is_two_leptons_and_pile_up():
    particles = sim.z_events(1000, sim.Species.ELECTRON, pileup=10, max_eta=2, seed=2)
    event_offsets = np.searchsorted(particles["event"], np.arange(1000))
    for offset, charge in enumerate([-1, 1]):
        assert (particles["species"][event_offsets + offset] == sim.Species.ELECTRON).all()
        assert (particles["charge"][event_offsets + offset] == charge).all()
    is_pion = particles["species"] == sim.Species.PION
    assert is_pion.sum() / 1000 == pytest.approx(10 * 4 * 2.5, rel=0.04)
    assert particles["pt"][is_pion].mean() == pytest.approx(1.0, rel=0.01)
    assert ((particles["charge"] == 0) == (particles["species"] == sim.Species.PHOTON)).all()
    np.testing.assert_allclose(particles["energy"], particles["pt"] * np.cosh(particles["eta"]))


def test_event_depends_only_on_the_seed_and_its_number():
    short_run, long_run, other_seed = (
        sim.z_events(n, seed=seed)["pt"] for n, seed in [(3, 5), (9, 5), (3, 6)]
    )
    np.testing.assert_array_equal(short_run, long_run[: len(short_run)])
    assert short_run[0] != other_seed[0]


def test_leading_pair_mass():
    pt = np.array([1, 30, np.nan, 40, 2, 50, -3])
    eta, phi = np.linspace(-1, 1, 7), np.linspace(-3, 3, 7)
    expected = compute_pair_mass(*(values[None, [1, 3]] for values in (pt, eta, phi)))[0]
    actual = sim.leading_pair_mass([0, 5, 5, 7], pt, eta, phi)
    np.testing.assert_allclose(actual, [expected, np.nan, np.nan], rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sim.z_events(-1), "n_events is -1"),
        (lambda: sim.z_events(1, sim.Species.PION), "lepton is 211"),
        (lambda: sim.z_events(1, pileup=np.nan), "pileup is nan"),
        (lambda: sim.z_events(1, max_eta=0), "max_eta is 0"),
        (lambda: sim.leading_pair_mass([0, 3], [1], [1], [1]), "offsets ends at 3"),
        (lambda: sim.leading_pair_mass([0, 1], [1], [], [1]), "the same number"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
