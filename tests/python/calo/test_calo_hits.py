"""Clustering of hits without a geometry."""

import functools
import pickle

import awkward as ak
import numpy as np
import pytest
from calo_lattices import make_pads, rotate_about_z, sample_shower
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import femtobarn
from femtobarn import ArgumentError, calo
from femtobarn.sim.calorimeter import simulate


def concatenate_hits(*parts):
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def overlay_showers(*showers):
    """Return the hits of all `showers`, with one hit for each cell."""
    position, energy = concatenate_hits(*showers)
    cells, indices = np.unique(position, axis=0, return_inverse=True)
    return cells, np.bincount(indices, energy)


def assert_same_partition(actual, expected):
    pair_count = len(set(zip(actual.tolist(), expected.tolist(), strict=True)))
    assert pair_count == len(set(actual.tolist())) == len(set(expected.tolist()))


@functools.cache
def simulate_barrel_end():
    """Return the cell energies of electrons between ATLAS's barrel and end cap, eta and phi."""
    eta, phi = np.linspace(1.35, 1.6, 40), np.linspace(-2.5, 2.5, 40)
    energy = 50 * np.cosh(eta)
    return (
        simulate(calo.atlas_geometry(), np.arange(41), energy, eta, phi, noise=0.3, seed=2),
        eta,
        phi,
    )


def make_event(seed):
    """Return overlapping showers with many equal energies, which splitting must rank."""
    rng = np.random.default_rng(seed)
    showers = [sample_shower(rng, (7, 5, 5), centre=(45 * i, 0), width=2) for i in range(3)]
    position, energy = overlay_showers(*showers)
    return position, 50 * energy


@pytest.mark.parametrize("hit_count", [0, 1, 7, 9, 64, 65, 513, 1500])
def test_given_distances_give_the_connected_components(device, hit_count):
    rng = np.random.default_rng(hit_count)
    position = rng.uniform(-1, 1, (hit_count, 3)).astype(np.float32) * 10 * hit_count ** (1 / 3)
    energy, distance = rng.uniform(0.1, 1, hit_count), rng.uniform(5, 18, hit_count)
    for limit in (14.0, distance):
        clusters = calo.cluster_hits(position, energy, distance=limit, split=False, device=device)
        limits = np.broadcast_to(limit, hit_count)
        is_linked = cdist(position, position) <= np.maximum.outer(limits, limits)
        assert_same_partition(clusters.labels, connected_components(is_linked)[1])
        np.testing.assert_allclose(clusters["energy"], np.bincount(clusters.labels, energy), 1e-6)


@pytest.mark.parametrize(("distance", "cluster_count"), [(5.1, 1), (5.095, 81)])
def test_a_distance_includes_the_pitch_despite_rounding(device, distance, cluster_count):
    pads, _ = make_pads(5.1, 0, layer_count=1, is_hexagonal=True)
    position = rotate_about_z(pads[:, ::-1], 0.3)
    clusters = calo.cluster_hits(position, np.full(81, 0.1), distance=distance, device=device)
    assert len(clusters) == cluster_count


def test_hits_with_noise_match_a_geometry_of_the_same_cells(device):
    position, layer = make_pads(20, 30, size=16, layer_count=5)
    rng = np.random.default_rng(1)
    noise = rng.uniform(5, 15, len(layer))
    energy = noise * rng.normal(size=(3, len(layer)))
    for centre in rng.choice(position, 6):
        energy += 900 * np.exp(-cdist([centre], position) / 15)
    layers = [calo.Layer(secondary=index == 0, em=index < 2) for index in range(5)]
    shared = {
        "layer": layer,
        "noise": noise,
        "distance": 42,
        "energy_unit": "MeV",
        "layers": layers,
    }
    geometry = calo.Geometry(**dict(zip("xyz", position.T, strict=True)), **shared)
    moments = ["second_r", "significance", "eng_frac_em", "eng_frac_core", "energy_sampling"]
    expected = calo.cluster(geometry, energy, moments=moments, device=device)
    shared |= {"layer": np.tile(layer, 3), "noise": np.tile(noise, 3)}
    actual = calo.cluster_hits(
        np.tile(position, (3, 1)),
        energy.ravel(),
        offsets=np.arange(4) * len(layer),
        shower_radius=0,
        moments=moments,
        device=device,
        **shared,
    )
    assert (expected.weights < 1).any()
    np.testing.assert_array_equal(actual.cell_offsets, expected.cell_offsets)
    cluster_index = np.repeat(np.arange(len(actual)), np.diff(actual.cell_offsets))
    order = np.lexsort([actual.cells, cluster_index])
    np.testing.assert_array_equal(actual.cells[order], expected.cells)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "cell_size", [(6, 5, 5), (1.2, 1, 1), (26, 30, 30), (80, 10, 10), (20, 100, 100), (9, 5, 40)]
)
def test_default_distance_joins_each_shower_and_separates_two(device, cell_size):
    rng = np.random.default_rng(2)
    separation = 30 * max(cell_size[1:])
    front = max(1500, 100 * cell_size[1])
    showers = [sample_shower(rng, cell_size, front=front, centre=(y, 0)) for y in (0, separation)]
    position, energy = concatenate_hits(*showers)
    clusters = calo.cluster_hits(rotate_about_z(position, 0.7), energy, device=device)
    assert (clusters["energy"][:2] > 0.97 * 6).all()
    assert (clusters["energy"][:2] < 1.001 * 6).all()


def test_default_distance_follows_the_cell_size_of_each_subdetector(device):
    rng = np.random.default_rng(3)
    photons = [sample_shower(rng, (6, 5, 5), centre=(y, 0), width=1) for y in (-1000, -930)]
    front = sample_shower(rng, (6, 5, 5), centre=(600, 0))
    back = sample_shower(rng, (26, 30, 30), front=front[0][:, 0].max(), centre=(600, 0), width=1)
    position, energy = concatenate_hits(*photons, front, back)
    clusters = calo.cluster_hits(position, energy, split=False, device=device)
    np.testing.assert_allclose(clusters["energy"][:3], [12, 6, 6], rtol=0.02)


def test_scattered_hits_do_not_form_a_large_cluster(device):
    rng = np.random.default_rng(4)
    scattered = 5 * rng.integers(-200, 200, (3000, 3)) + np.array([2000, 0, 0])
    shower = sample_shower(rng, (5, 5, 5))
    position, energy = concatenate_hits(shower, (scattered, np.full(3000, 0.01)))
    clusters = calo.cluster_hits(position, energy, device=device)
    assert clusters["energy"][0] == pytest.approx(6, rel=0.02)
    assert clusters["energy"][1:].max() < 0.3
    distant_hits = [[1500, 0, 0], [0, 1500, 0], [-1500, 0, 0], [0, -1500, 0]]
    assert len(calo.cluster_hits(distant_hits, [1, 1, 1, 1], device=device)) == 4


@pytest.mark.parametrize("is_hexagonal", [False, True])
def test_a_single_layer_links_only_touching_cells(device, is_hexagonal):
    position, _ = make_pads(40, 0, size=12, layer_count=1, is_hexagonal=is_hexagonal)
    is_hit = abs(position[:, 0] - 210) > 25  # all but one column
    clusters = calo.cluster_hits(position[is_hit], np.ones(is_hit.sum()), device=device)
    assert_same_partition(clusters.labels, position[is_hit, 0] > 210)


@pytest.mark.parametrize(("pitch", "gap"), [(10, 10), (10, 70), (60, 15)])
def test_noise_in_every_cell_does_not_percolate(device, pitch, gap):
    position, _ = make_pads(pitch, gap, size=16, layer_count=10)
    energy = np.random.default_rng(5).normal(size=len(position))
    energy[::400] = 10
    clusters = calo.cluster_hits(position, energy, noise=1, boundary_threshold=2, device=device)
    assert np.diff(clusters.cell_offsets).max() < 0.5 * (abs(energy) > 2).sum()


def test_splitting_separates_adjacent_showers_but_not_the_maxima_of_one(device):
    rng = np.random.default_rng(6)
    showers = [sample_shower(rng, (6, 5, 5), centre=(y, 0), width=2) for y in (0, 50)]
    position, energy = overlay_showers(*showers)
    energy *= 60 * rng.uniform(0.5, 1.5, len(energy))
    assert calo.cluster_hits(position, energy, split=False, device=device)["energy"][0] > 650
    np.testing.assert_allclose(
        calo.cluster_hits(position, energy, device=device)["energy"][:2], 360, 0.1
    )
    test_beam = {"shower_direction": (1, 0, 0), "device": device}
    shifted = calo.cluster_hits(position - [1550, 500, 0], energy, **test_beam)
    np.testing.assert_allclose(shifted["energy"][:2], 360, 0.1)


@pytest.mark.parametrize(
    ("cell_size", "width", "separation"), [((6, 5, 5), 2, 60), ((3, 30, 30), 0.6, 120)]
)
def test_splitting_needs_no_hit_above_maximum_energy(device, cell_size, width, separation):
    rng = np.random.default_rng(7)
    showers = [sample_shower(rng, cell_size, centre=(y, 0), width=width) for y in (0, separation)]
    position, energy = overlay_showers(*showers)
    energy *= rng.uniform(0.8, 1.2, len(energy))
    assert energy.max() < 0.5
    unsplit = calo.cluster_hits(position, energy, maximum_energy=7, device=device)
    assert unsplit["energy"][0] > 11.5
    clusters = calo.cluster_hits(position, energy, device=device)
    np.testing.assert_allclose(clusters["energy"][:2], 6, 0.15)


@pytest.mark.parametrize("options", [{}, {"distance": 40}], ids=str)
@pytest.mark.parametrize("hit_energy", [0.02, 1])
def test_digital_calorimeter_is_split_between_showers_but_not_within(device, hit_energy, options):
    rng = np.random.default_rng(12)
    for _ in range(5):
        showers = [
            sample_shower(rng, (12, 10, 10), centre=(y, 0), spot_count=800) for y in (0, 100)
        ]
        single, both = (overlay_showers(*showers[:count])[0] for count in (1, 2))
        unsplit, split, whole = (
            calo.cluster_hits(
                position, np.full(len(position), hit_energy), split=flag, device=device, **options
            )["energy"]
            / (hit_energy * len(position))
            for position, flag in ((both, False), (both, True), (single, True))
        )
        assert unsplit[0] > 0.9
        np.testing.assert_allclose(split[:2], 0.5, atol=0.12)
        assert whole[0] > 0.97


@pytest.mark.parametrize("threshold", [2, 4])
def test_showers_at_the_end_of_a_barrel_are_not_divided(device, threshold):
    geometry = calo.atlas_geometry()
    cells, energies, eta, phi = geometry.cells, *simulate_barrel_end()
    position = np.stack([cells[name] for name in "xyz"], axis=1)
    fractions = []
    for energy, shower_eta, shower_phi in zip(energies, eta, phi, strict=True):
        distance = np.hypot(cells["eta"] - shower_eta, cells["phi"] - shower_phi)
        rows = (distance < 0.3) & (energy > 0.3 * threshold * cells["noise"])
        clusters = calo.cluster_hits(position[rows], energy[rows], energy_unit="MeV", device=device)
        fractions.append(clusters["energy"][0] / energy[rows & (distance < 0.08)].sum())
    assert min(fractions) > 0.9


def test_a_shower_between_two_long_strips_is_not_split(device):
    rng = np.random.default_rng(11)
    position, energy = sample_shower(rng, (6, 5, 45), width=(1.5, 0.2))
    energy *= rng.uniform(0.8, 1.2, len(energy))
    assert calo.cluster_hits(position, energy, device=device)["energy"][0] > 0.97 * energy.sum()


@pytest.mark.parametrize("scale", [1, 30])
def test_a_shower_that_does_not_point_at_the_origin_is_not_split(device, scale):
    rng = np.random.default_rng(10)
    position, energy = sample_shower(rng, (10, 5, 5), centre=(1500, 0))
    energy *= scale * rng.uniform(0.5, 1.5, len(energy))
    assert calo.cluster_hits(position, energy, device=device)["energy"][0] > 0.97 * energy.sum()


@pytest.mark.parametrize("cell_size", [(60, 5, 5), (20, 1, 1), (300, 10, 10)])
def test_default_distance_bridges_layers_that_are_many_pitches_apart(device, cell_size):
    rng = np.random.default_rng(8)
    position, energy = sample_shower(rng, cell_size, spot_count=5000)
    energy *= rng.uniform(0.8, 1.2, len(energy))
    clusters = calo.cluster_hits(rotate_about_z(position, 0.7), energy, device=device)
    assert clusters["energy"][0] > 0.97 * energy.sum()


def test_default_distance_bridges_layers_of_unequal_cells(device):
    strips = np.indices((1, 16, 1)).reshape(3, -1).T * [0, 5, 0] + [1500, -37.5, 0]
    towers = np.indices((1, 4, 4)).reshape(3, -1).T * [0, 40, 40] + [1720, -60, -60]
    position = np.r_[strips, towers]
    energy = np.exp(-np.hypot(position[:, 1] - 1, position[:, 2] - 2) / 20)
    assert len(calo.cluster_hits(position, energy, device=device)) == 1


def test_results_depend_neither_on_the_order_of_hits_nor_on_the_batch(device):
    events = [make_event(seed) for seed in range(4)]
    events.insert(2, (np.empty((0, 3)), np.empty(0)))
    offsets = np.cumsum([0, *(len(energy) for _, energy in events)])
    batch = calo.cluster_hits(*concatenate_hits(*events), offsets=offsets, device=device)
    assert (batch.weights < 1).any()
    for index, (position, energy) in enumerate(events):
        order = np.random.default_rng(index).permutation(len(energy))
        single = calo.cluster_hits(position[order], energy[order], device=device)
        first, end = batch.event_offsets[index : index + 2]
        entries = slice(batch.cell_offsets[first], batch.cell_offsets[end])
        np.testing.assert_array_equal(order[single.cells], batch.cells[entries])
        np.testing.assert_array_equal(single.weights, batch.weights[entries])
        for name in batch:
            np.testing.assert_array_equal(single[name], batch[name][first:end])


@pytest.mark.parametrize("event_count", [0, 3, 2000])
def test_hits_on_a_gpu_give_the_clusters_of_the_cpu(gpu, event_count):
    events = [make_event(seed) for seed in range(20)] * 100
    position, energy = concatenate_hits((np.empty((0, 3)), np.empty(0)), *events[:event_count])
    offsets = np.cumsum([0, *(len(energy) for _, energy in events[:event_count])])
    expected = calo.cluster_hits(position, energy, offsets=offsets, device="cpu")
    arrays = [femtobarn.to_device(array.astype(np.float32), gpu) for array in (position, energy)]
    for inputs in (arrays, (position, energy)):
        actual = calo.cluster_hits(*inputs, offsets=offsets, device=gpu)
        np.testing.assert_array_equal(femtobarn.to_numpy(actual.cells), expected.cells)
        for name in ("energy", "center_x", "second_r"):
            np.testing.assert_allclose(femtobarn.to_numpy(actual[name]), expected[name], 1e-4, 1e-3)


def test_thresholds_select_hits_and_seeds(device):
    position = np.c_[[0, 10, 20, 30, 40, 500], np.full(6, 1500), np.zeros(6)]
    energy = [5, 1, 0.2, 2, -1, 0.5]

    def list_energies(**options):
        clusters = calo.cluster_hits(position, energy, distance=10, device=device, **options)
        return sorted(clusters["energy"].astype(float).round(4).tolist())

    assert list_energies() == [0.5, 8.2]
    assert list_energies(threshold=0.5) == [2, 6]
    assert list_energies(threshold=[0, 1, 0, 0, 0, 1]) == [2.2, 5]
    assert list_energies(threshold=0.3, seed_energy=3) == [6]
    assert list_energies(noise=0.2) == [1.2, 6]
    assert list_energies(bad=[0, 0, 1, 0, 0, 1], split=False) == [2.2, 6]
    assert list_energies(time=[0, 0, 0, 0, 0, 99], time_window=10) == [8.2]


def test_invalid_hits_and_events_get_a_status(device):
    position, energy = make_event(0)
    expected = calo.cluster_hits(position[2:], energy[2:], device=device)
    position[0, 1], energy[1] = np.nan, np.inf
    copies = np.ones((8200, 3)), np.ones(8200)
    offsets = [0, len(energy), len(energy) + 8200]
    hits = concatenate_hits((position, energy), copies)
    clusters = calo.cluster_hits(*hits, offsets=offsets, device=device)
    assert clusters.status.tolist() == [
        calo.Status.NON_FINITE_CELLS,
        calo.Status.TOO_MANY_NEIGHBOURS,
    ]
    assert clusters.non_finite_cells[0] == 2
    np.testing.assert_array_equal(clusters["energy"], expected["energy"])
    unknown_layer = calo.cluster_hits([[1, 2, 3]], [1], layer=[3], layers=3, device=device)
    assert unknown_layer.status.tolist() == [calo.Status.UNKNOWN_CELL]


def test_tables_lists_and_pickles_keep_the_rows():
    table = {"x": [1500, 0, 1505], "y": [0, 1500, 0], "z": [0, 0, 0], "energy": [1, 2, 4]}
    clusters = pickle.loads(pickle.dumps(calo.cluster_hits(table | {"event": [9, 7, 9]})))
    assert clusters.event_numbers.tolist() == [7, 9]
    assert clusters["energy"].tolist() == [2, 5]
    assert clusters.labels.tolist() == [1, 0, 1]
    lists = ak.unflatten(ak.zip(table)[[1, 0, 2]], [1, 0, 2])
    assert calo.cluster_hits(lists).to_awkward().energy.tolist() == [[2], [], [5]]
    records = ak.zip({"position": lists[["x", "y", "z"]], "energy": lists.energy})
    assert calo.cluster_hits(records).labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": 0}, "noise is 0"),
        ({"distance": -1}, "distance is -1"),
        ({"threshold": np.nan}, "threshold is nan"),
        ({"noise": [1, 2]}, r"noise has shape \(2,\)"),
        ({"offsets": [0, 2]}, "offsets ends at 2"),
        ({"layer": [1024]}, "layer holds 1024"),
        ({"seed_threshold": 5}, "multiples of the noise"),
        ({"noise": 1, "seed_energy": 1}, "seed_energy applies only without a noise"),
        ({"moments": ["isolation"]}, "isolation needs a geometry"),
        ({"moments": ["significance"]}, "needs the hits' noise"),
        ({"shower_radius": -1}, "shower_radius is -1"),
        ({"shower_direction": (0, 0, 0)}, "shower_direction is"),
        ({"energy_unit": "J"}, "energy_unit is 'J'"),
        ({"cells": [0]}, "no option 'cells'"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(ArgumentError, match=message):
        calo.cluster_hits([[1, 2, 3]], [1], **options)


def test_four_vectors_give_the_expected_jets_in_fastjet():
    fastjet = pytest.importorskip("fastjet")
    position = np.array([[1500, 0, 300], [1500, 200, 300], [-900, 0, 2000], [0, 1500, 0]])
    energy = np.array([30, 10, 20, -5])
    clusters = calo.cluster_hits(position, energy, offsets=[0, 0, 4], noise=1, distance=10)
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.4)
    jets = fastjet.ClusterSequence(clusters.to_four_vectors(), definition).inclusive_jets()
    assert ak.num(jets).tolist() == [0, 2]
    momenta = position * (energy / np.linalg.norm(position, axis=1))[:, None]
    actual = sorted([jet.E, jet.px, jet.py, jet.pz] for jet in jets[1])
    np.testing.assert_allclose(actual, [[20, *momenta[2]], [40, *momenta[:2].sum(0)]], atol=1e-4)


@pytest.mark.parametrize("moments", [None, []])
def test_four_vectors_near_the_z_axis_are_the_sums_over_the_hits(device, moments):
    position, energy = sample_shower(np.random.default_rng(9), (5, 5, 5), centre=(0, 5))
    position = position[:, ::-1]
    clusters = calo.cluster_hits(position, energy, distance=100, moments=moments, device=device)
    (vector,) = clusters.to_four_vectors()[0]
    expected = energy / np.linalg.norm(position, axis=1) @ position
    np.testing.assert_allclose([vector.px, vector.py, vector.pz], expected, 0.01, 1e-4)


def test_four_vectors_point_at_the_clusters(device):
    position = np.array([[1500, -200, 300], [0, 0, 2000], [0, 1500, 0]])
    clusters = calo.cluster_hits(position, [30, 20, -5], noise=1, distance=10, device=device)
    vectors = clusters.to_four_vectors()[0]
    assert vectors.cluster.tolist() == [0, 1]
    expected = [30 * position[0] / np.linalg.norm(position[0]), [0, 0, 20]]
    np.testing.assert_allclose(np.c_[vectors.px, vectors.py, vectors.pz], expected, atol=1e-4)
    assert clusters.to_four_vectors(min_energy=25).E.tolist() == [[30]]
