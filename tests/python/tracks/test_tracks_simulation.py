"""The tracker simulation."""

import numpy as np
import pytest

import femtobarn
from femtobarn.sim import z_events
from femtobarn.sim.tracker import FULL_RADII, Layer, Tracker, particle_gun, simulate

IDEAL_LAYER = {"thickness": 0, "sigma_u": 0, "sigma_v": 0}


def test_positive_charge_turns_clockwise():
    hits = simulate(Tracker.barrel(**IDEAL_LAYER), [[1.0, 0, 2]], [1], [[0, 0, 5]], seed=0)
    radius = 1000 / (0.299792458 * 3.8)
    angle = 2 * np.arcsin(np.array(FULL_RADII) / (2 * radius))
    expected = radius * np.stack([np.sin(angle), np.cos(angle) - 1, 2 * angle], axis=1) + [0, 0, 5]
    np.testing.assert_allclose(hits.position, expected, atol=1e-9)
    np.testing.assert_allclose(hits.truth, [[0, 5, 0, 2, 1]], atol=1e-12)


def test_scattering_follows_highland():
    count = 20_000
    tracker = Tracker([Layer(100, thickness=0.01, sigma_v=0), Layer(200, **IDEAL_LAYER)], field=0)
    momentum = np.tile([2.0, 0, 0], (count, 1))
    hits = simulate(tracker, momentum, np.ones(count), 0 * momentum, mass=0, seed=0)
    # 13.6 MeV / 2 GeV * sqrt(0.01) * (1 + 0.038 ln 0.01), over 100 mm
    np.testing.assert_allclose(hits.position[1::2, 1:].std(axis=0), 0.0561, rtol=0.02)


@pytest.mark.parametrize(("charge", "expected"), [(1, 1.451e-3), (-2, 3.096e-3)])
def test_scattering_of_a_slow_particle(charge, expected):
    # p = 0.5 GeV and m = 0.938 GeV give beta = 0.4704. For x = 0.001 and |z| = 1, the PDG's formula
    # is 0.05782 * 0.03162 * (1 + 0.038 ln 0.004519) = 1.45 mrad; without beta^2 it gives 1.35.
    count = 40_000
    tracker = Tracker([Layer(100, thickness=0.001, sigma_v=0), Layer(200, **IDEAL_LAYER)], field=0)
    momentum = np.tile([0.5, 0, 0], (count, 1))
    hits = simulate(tracker, momentum, np.full(count, charge), 0 * momentum, mass=0.938, seed=1)
    assert hits.position[1::2, 1:].std() / 100 == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "generate",
    [
        lambda **seed: particle_gun(Tracker.barrel(), 3, **seed).truth,
        lambda **seed: simulate(Tracker.barrel(), [[2, 0, 1]], [1], [[0, 0, 0]], **seed).position,
        lambda **seed: z_events(3, pileup=0, **seed)["pt"],
    ],
)
def test_default_seed_differs_between_calls(generate):
    assert not np.array_equal(generate(), generate())
    assert np.array_equal(generate(seed=0), generate(seed=0))


def test_layers_are_finite_and_neutral_particles_make_no_hits():
    tracker = Tracker([Layer(50, lower=-60, upper=60), Layer(200, disc=True, lower=30, upper=90)])
    momentum = [[5, 0, 5], [5, 0, 15], [5, 0, -15], [5, 0, 5], [0, 0, 5]]
    hits = simulate(tracker, momentum, [1, 1, 1, 0, 1], np.zeros((5, 3)), seed=0)
    assert np.diff(hits.offsets).tolist() == [1, 1, 0, 0, 0]
    assert hits.position[1, 2] == pytest.approx(200)


def test_hits_depend_only_on_the_seed():
    first, repeated, other = (particle_gun(Tracker.barrel(), 3000, seed=seed) for seed in (1, 1, 2))
    assert (first.position == repeated.position).all()
    assert (first.position != other.position).all()


@pytest.mark.parametrize(
    ("tracker", "momentum", "message"),
    [
        (Tracker.barrel(), [[np.nan, 0, 0]], "particle 0 has a momentum"),
        (Tracker.barrel(), [[1, 0, 0]] * 2, "give 3 for each of the 1 charges"),
        (Tracker.barrel(sigma_u=-1), [[1, 0, 0]], "the layer at 29"),
        (Tracker([], turns=0), [[1, 0, 0]], "turns is 0"),
    ],
)
def test_bad_arguments(tracker, momentum, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        simulate(tracker, momentum, [1], [[0, 0, 0]], seed=0)


@pytest.mark.parametrize("straggling", [False, True])
def test_hits_do_not_depend_on_the_other_particles(straggling):
    layers = [Layer(radius, strip_length=20 * (radius > 200)) for radius in FULL_RADII]
    layers += [Layer(z, disc=True, lower=30, upper=600) for z in (-400, 400, 400, 900)]
    tracker = Tracker(layers, turns=3, straggling=straggling)
    rng = np.random.default_rng(1)
    momentum, vertex = rng.normal(0, 0.3, (600, 3)), rng.normal(0, 5, (600, 3))
    charge = rng.choice([-1, 1], 600)
    is_kept = rng.random(600) < 0.1
    full, sparse = (
        simulate(tracker, momentum, q, vertex, seed=2) for q in (charge, charge * is_kept)
    )
    np.testing.assert_array_equal(
        sparse.position, full.position[is_kept.repeat(np.diff(full.offsets))]
    )
