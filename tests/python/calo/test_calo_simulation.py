import numpy as np
import pytest

import femtobarn
from femtobarn import calo
from femtobarn.sim.calorimeter import simulate


@pytest.fixture(scope="module")
def atlas():
    return calo.atlas_geometry(pileup=False)


def test_leading_cluster_measures_an_electron(atlas):
    rng = np.random.default_rng(1)
    eta, phi = rng.uniform(-2.4, 2.4, 60), rng.uniform(-np.pi, np.pi, 60)
    energy = simulate(atlas, np.arange(61), 45 * np.cosh(eta), eta, phi, pileup=50, seed=2)
    clusters = calo.cluster(atlas, energy)
    leading = clusters.event_offsets[:-1]
    assert np.median(clusters["et"][leading]) == pytest.approx(45_000, rel=0.015)
    assert np.median(abs(clusters["eta"][leading] - eta)) < 0.003
    assert np.median(abs(clusters["phi"][leading] - phi)) < 0.01
    assert np.median(clusters["eng_frac_em"][leading]) > 0.95


def test_hadrons_are_deeper_and_have_worse_resolution(atlas):
    particles = (np.arange(41), np.full(40, 50), np.full(40, 0.4), np.zeros(40))
    in_tiles = np.array([layer.tile for layer in atlas.layers])[atlas.cells["layer"]]
    for hadron, resolution, tile_fraction_range in [
        (False, 0.1, (0, 0.02)),
        (True, 0.5, (0.3, 0.8)),
    ]:
        energy = simulate(atlas, *particles, hadron=[hadron] * 40, noise=0, seed=0) / 1e3
        assert energy.sum(axis=1).mean() == pytest.approx(50, rel=0.04)
        assert energy.sum(axis=1).std() == pytest.approx(resolution * 50**0.5, rel=0.35)
        assert (
            tile_fraction_range[0]
            <= energy[:, in_tiles].sum() / energy.sum()
            < tile_fraction_range[1]
        )


def test_noise_is_gaussian_and_reproducible(atlas):
    def simulate_pulls(n_events, seed):
        return simulate(atlas, [0] * (n_events + 1), [], [], [], seed=seed) / atlas.cells["noise"]

    pulls = simulate_pulls(4, seed=1)
    assert pulls.std() == pytest.approx(1, abs=0.004)
    assert (abs(pulls) > 3).mean() == pytest.approx(0.0027, rel=0.1)
    np.testing.assert_array_equal(simulate_pulls(2, seed=1), pulls[:2])
    assert abs(np.corrcoef([*pulls, *simulate_pulls(1, seed=2)]) - np.eye(5)).max() < 0.01


def test_invalid_particles_raise(atlas):
    with pytest.raises(femtobarn.ArgumentError, match="particle 0 has energy -1"):
        simulate(atlas, [0, 1], [-1], [0], [0], seed=0)
    with pytest.raises(femtobarn.ArgumentError, match="offsets ends at 2"):
        simulate(atlas, [0, 2], [1], [0], [0], seed=0)


def test_default_seed_differs_between_calls():
    def simulate_event(**options):
        return simulate(calo.regular_geometry(2, 4, 4), [0, 1], [9], [0.1], [1], **options)

    assert not np.array_equal(simulate_event(), simulate_event())
    np.testing.assert_array_equal(simulate_event(seed=0), simulate_event(seed=0))


def generate_philox_words(seed, stream, block_count):
    """Return the 64-bit words of Philox4x32-10, as Salmon et al. define it."""
    mask = np.uint64(2**32 - 1)
    block = [np.arange(block_count, dtype=np.uint64), *np.uint64([0, stream, 0])]
    for step in range(10):
        low_key = np.uint64((seed + step * 0x9E3779B9) % 2**32)
        high_key = np.uint64(((seed >> 32) + step * 0xBB67AE85) % 2**32)
        first, second = block[0] * np.uint64(0xD2511F53), block[2] * np.uint64(0xCD9E8D57)
        block = [
            (second >> 32) ^ block[1] ^ low_key,
            second & mask,
            (first >> 32) ^ block[3] ^ high_key,
            first & mask,
        ]
    return np.c_[block[1] << 32 | block[0], block[3] << 32 | block[2]].ravel()


def test_noise_follows_the_random_stream_of_its_event():
    geometry, seed = calo.regular_geometry(3, 21, 37), 2**63 + 12345
    energy = simulate(geometry, [0, 0, 0], [], [], [], seed=seed)
    words = generate_philox_words(seed, 1, geometry.n_cells // 4 + 1)
    radius = np.sqrt(-2 * np.log(((words >> 24) + 1) / 2**40))
    angle = (words & 0xFFFFFF) / 2**23 * np.pi
    expected = np.c_[radius * np.cos(angle), radius * np.sin(angle)].ravel()[: geometry.n_cells]
    np.testing.assert_allclose(energy[1] / geometry.cells["noise"], expected, atol=1e-4)


def test_showers_do_not_depend_on_the_order_of_the_cells():
    ordered = calo.regular_geometry(3, 40, 64)
    order = np.random.default_rng(1).permutation(ordered.n_cells)
    names = ("x", "y", "z", "layer", "noise", "eta", "phi", "deta", "dphi", "dr", "dz")
    shuffled = calo.Geometry(
        **{name: ordered.cells[name][order] for name in names},
        layers=ordered.layers,
        energy_unit=ordered.energy_unit,
    )
    max_eta = float(ordered.cells["eta"].max())
    showers = ([0, 3], [5, 2000, 40], [max_eta, 0, -max_eta], [np.pi, -np.pi, 7])
    expected, actual = (
        simulate(geometry, *showers, hadron=[True, True, False], pileup=20, noise=0, seed=3)[0]
        for geometry in (ordered, shuffled)
    )
    # Rounding may move a spot on an edge to the next cell.
    assert np.abs(actual - expected[order]).sum() < 2e-3 * expected.sum()
