"""Edge cases that have broken other clustering codes, and invalid arguments."""

import numpy as np
import pytest

import femtobarn
from femtobarn import calo

SHAPE = (3, 16, 16)


@pytest.fixture(scope="module")
def small_geometry():
    return calo.regular_geometry(*SHAPE)


@pytest.fixture(scope="module")
def large_geometry():
    return calo.regular_geometry(3, 200, 200)


def make_event(*deposits):
    energy = np.zeros(SHAPE, np.float32)
    for index, value in deposits:
        energy[index] = value
    return energy.ravel()


def assert_every_cell_is_clustered_once(clusters, energy):
    np.testing.assert_allclose(np.bincount(clusters.cells, clusters.weights), 1, atol=2e-7)
    assert len(np.unique(clusters.cells)) == len(energy)
    assert clusters["energy"].sum(dtype=float) == pytest.approx(energy.sum(dtype=float), rel=1e-6)


def test_large_negative_energy_is_split(small_geometry, device):
    energy = make_event((np.s_[1, 4:7, 3:10], -400), ((1, 5, 4), 900), ((1, 5, 8), -90_000))
    for absolute, expected_count in [(False, 1), (True, 2)]:
        clusters = calo.cluster(small_geometry, energy, absolute_energy=absolute, device=device)
        assert len(clusters) == expected_count
        assert clusters["energy"].sum() == pytest.approx(energy.sum())


@pytest.mark.parametrize("noise", [0, -50, np.nan, np.inf])
def test_cells_without_usable_noise_do_not_seed_or_grow(small_geometry, device, noise):
    noises = make_event((np.s_[:], noise), ((1, 5, 5), 50))
    geometry = calo.Geometry(**small_geometry.cells | {"noise": noises}, energy_unit="MeV")
    energy = make_event((np.s_[:], 1000))
    for clusters in (
        calo.cluster(geometry, energy, device=device),
        calo.cluster(small_geometry, energy, noise=noises, device=device),
    ):
        assert clusters.cell_offsets.tolist() == [0, 11]


def test_cluster_across_the_phi_boundary(small_geometry, device):
    clusters = calo.cluster(
        small_geometry, make_event(((0, 3, 0), 300), ((0, 3, 15), 400)), device=device
    )
    assert len(clusters) == 1
    assert clusters.device == device
    expected = np.pi - (400 - 300) / 700 * np.pi / 16
    assert clusters["phi"][0] == pytest.approx(expected)
    assert clusters["first_phi"][0] == pytest.approx(expected)


def test_batch_with_rising_occupancy_matches_its_chunks(small_geometry, device):
    """The result's capacity is estimated from the first events, so it must grow several times."""
    event_count = 1600 * femtobarn.thread_count()
    occupancy = np.linspace(0, 0.2, event_count)[:, None] ** 3
    rng = np.random.default_rng(1)
    energy = 900 * (rng.random((event_count, small_geometry.n_cells), np.float32) < occupancy)
    options = {"moments": ["energy_sampling", "second_r"], "device": device}
    batch_result = calo.cluster(small_geometry, energy, **options)
    parts = [calo.cluster(small_geometry, part, **options) for part in np.split(energy, 16)]
    for get_array in (
        lambda clusters: np.diff(clusters.event_offsets),
        lambda clusters: np.diff(clusters.cell_offsets),
        lambda clusters: clusters.cells,
        lambda clusters: clusters.weights,
        lambda clusters: clusters["energy_sampling"],
        lambda clusters: clusters["eta"],
    ):
        np.testing.assert_array_equal(
            get_array(batch_result), np.concatenate([get_array(part) for part in parts])
        )


def test_empty_events_and_batches(small_geometry, device):
    empty_event, occupied_event = make_event(), make_event(((1, 5, 5), 900))
    assert calo.cluster(
        small_geometry, [empty_event, occupied_event, empty_event], device=device
    ).event_offsets.tolist() == [
        0,
        0,
        1,
        1,
    ]
    for event_count, clusters in [
        (1, calo.cluster(small_geometry, empty_event, device=device)),
        (0, calo.cluster(small_geometry, np.zeros((0, small_geometry.n_cells)), device=device)),
        (2, calo.cluster(small_geometry, [], offsets=[0, 0, 0], cells=[], device=device)),
        (1, calo.moments(small_geometry, empty_event, ([0, 0], [0], []), device=device)),
        (1, calo.split(small_geometry, empty_event, ([0, 1], [0, 0], []), device=device)),
    ]:
        assert clusters.event_offsets.tolist() == [0] * (event_count + 1)
        assert clusters.cell_offsets.tolist() == [0]
        assert clusters["energy"].shape == clusters.cells.shape == (0,)


def test_single_parent_of_120_000_cells(large_geometry, device):
    energy = np.random.default_rng(1).uniform(250, 2000, large_geometry.n_cells).astype(np.float32)
    grown = calo.cluster(large_geometry, energy, split=False, device=device)
    np.testing.assert_array_equal(grown.cells, np.arange(120_000))
    assert grown["energy"].tolist() == pytest.approx([energy.sum(dtype=float)])

    offsets, neighbours, _ = large_geometry.neighbours
    maxima = (energy > np.maximum.reduceat(energy[neighbours], offsets[:-1])) & (energy >= 500)
    clusters = calo.cluster(large_geometry, energy, device=device)
    assert len(clusters) == maxima.sum() > 10_000
    assert_every_cell_is_clustered_once(clusters, energy)
    repeated = calo.cluster(large_geometry, energy, device=device)
    assert all(np.array_equal(repeated[name], clusters[name]) for name in clusters)
    np.testing.assert_array_equal(
        clusters.cells, calo.cluster(large_geometry, energy, device="cpu").cells
    )


def test_regrowth_over_thousands_of_rounds(device):
    ring = calo.regular_geometry(1, 1, 20_000)
    energy = np.full(ring.n_cells, 120, np.float32)
    energy[[0, 10_000]] = 1000, 2000
    clusters = calo.cluster(ring, energy, maximum_neighbours=2, device=device)
    assert np.diff(clusters.cell_offsets).tolist() == [10_001, 10_001]
    assert_every_cell_is_clustered_once(clusters, energy)


def test_as_many_clusters_as_cells_with_ties_in_et(large_geometry, device):
    cells = large_geometry.cells | {"eta": np.zeros(large_geometry.n_cells)}
    no_neighbours = (np.zeros(large_geometry.n_cells + 1), [], [])
    geometry = calo.Geometry(**cells, neighbours=no_neighbours, energy_unit="MeV")
    energy = np.full(large_geometry.n_cells, 700, np.float32)
    clusters = calo.cluster(geometry, energy, maximum_neighbours=0, moments=[], device=device)
    assert len(clusters) == large_geometry.n_cells
    np.testing.assert_array_equal(clusters.cells, np.arange(large_geometry.n_cells))


def test_non_finite_cells_are_counted_and_excluded(small_geometry, device):
    finite_event = make_event((np.s_[1, 4:7, 4:7], 300), ((1, 12, 12), -900))
    corrupt_event = finite_event.copy().reshape(SHAPE)
    corrupt_event[1, 3, 5], corrupt_event[0, 5, 5], corrupt_event[2, 0, 0] = np.nan, np.inf, -np.inf
    clusters = calo.cluster(small_geometry, [corrupt_event.ravel(), finite_event], device=device)
    assert clusters.status.tolist() == [calo.Status.NON_FINITE_CELLS, 0]
    assert clusters.non_finite_cells.tolist() == [3, 0]
    assert clusters["energy"].tolist() == [2700, -900] * 2


def test_et_cut_is_exact_for_cancelling_terms(small_geometry, device):
    energy = make_event(((1, 5, 4), 3e38), ((1, 5, 5), -3e38), ((1, 12, 12), 201))
    assert calo.cluster(small_geometry, energy, device=device)["energy"].tolist() == [201]


def test_invalid_sparse_event_does_not_affect_others(small_geometry, device):
    cells = [5, 5, 7, small_geometry.n_cells, -1, 9]
    clusters = calo.cluster(
        small_geometry, [900] * 6, offsets=[0, 2, 4, 5, 6], cells=cells, device=device
    )
    unknown, repeated = calo.Status.UNKNOWN_CELL, calo.Status.REPEATED_CELL
    assert clusters.status.tolist() == [repeated, unknown, unknown, 0]
    assert clusters.cells.tolist() == [9]


def test_overlapping_parents_get_a_status(small_geometry, device):
    energy = [make_event((np.s_[:], 100))] * 2
    clusters = calo.split(
        small_geometry, energy, ([0, 2, 3], [0, 2, 4, 5], [1, 2, 2, 3, 2]), device=device
    )
    assert clusters.status.tolist() == [calo.Status.REPEATED_CELL, 0]
    assert clusters.cells.tolist() == [2]


def test_presets_and_units(small_geometry):
    energy = make_event(((1, 5, 5), 310), ((1, 5, 6), 140), ((1, 12, 12), 290))
    assert sorted(calo.cluster(small_geometry, energy, preset="4-2-0")["energy"]) == [290, 450]
    assert calo.cluster(small_geometry, energy, preset="6-3-3")["energy"].tolist() == [310]

    energy = make_event((np.s_[1, 4:7, 3:10], 150), ((1, 5, 4), 900), ((1, 5, 8), 700))
    in_gev = calo.cluster(
        calo.regular_geometry(*SHAPE, noise=0.05, energy_unit="GeV"), energy / 1e3
    )
    assert len(in_gev) == 2
    np.testing.assert_allclose(
        in_gev["energy"] * 1e3, calo.cluster(small_geometry, energy)["energy"], 1e-6
    )


def test_timings_are_measured_on_request(large_geometry, device):
    energy = np.random.default_rng(2).normal(0, 150, large_geometry.n_cells)
    assert not any(calo.cluster(large_geometry, energy, device=device).seconds.values())
    seconds = calo.cluster(large_geometry, energy, timings=True, device=device).seconds
    assert list(seconds) == ["seeds", "grow", "maxima", "regrow", "weights", "moments"]
    assert all(value > 0 for value in seconds.values())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"energy": np.zeros((2, 5))}, r"energy has shape \(2, 5\).*768"),
        ({"time": np.zeros(5)}, r"time has shape \(5,\)"),
        ({"seed_treshold": 5}, "no option 'seed_treshold'; did you mean seed_threshold"),
        ({"seed_threshold": 0}, "seed_threshold is 0; give a positive"),
        ({"seed_threshold": "4"}, "seed_threshold is '4'; its type must be float"),
        ({"grow_threshold": np.nan}, "grow_threshold is nan"),
        ({"neighbours": "all"}, "neighbours is 'all'; give one of all_2d"),
        ({"preset": "4-2"}, "preset is '4-2'"),
        ({"seed_layers": [3]}, "seed_layers holds 3"),
        ({"primary_layers": [1], "secondary_layers": [1]}, "layer 1 is in primary_layers and"),
        ({"crosstalk_phi2": True}, "needs crosstalk_phi"),
        ({"moments": ["second_x"]}, "no moment 'second_x'"),
        ({"moments": ["time"]}, "time needs the events' time"),
        ({"moments": ["n_bad_cells"]}, "needs the events' bad flags"),
        ({"moments": ["avg_lar_q"]}, "needs the events' quality"),
        ({"moments": ["n_bad_hv_cells"]}, "needs the events' hv_correction"),
        ({"energy": [1.0], "cells": [0]}, "sparse events need offsets"),
        ({"energy": [1.0], "offsets": [0, 1]}, "need either cells or ids"),
        ({"energy": [1.0], "offsets": [0, 2], "cells": [0]}, "offsets ends at 2"),
        ({"energy": [1.0], "offsets": [0, 1], "ids": [7]}, "the geometry has none"),
        ({"energy": [1.0], "offsets": [0, 1], "ids": [2.0**60]}, "read it as integers"),
    ],
)
def test_invalid_arguments_raise(small_geometry, keywords, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        calo.cluster(small_geometry, **{"energy": make_event()} | keywords)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (([0], [0], []), "event_offsets has 1 entries"),
        (([0, 2], [0, 1], [3]), "event_offsets ends at 2"),
        (([0, 1], [0, 2], [3]), "cell_offsets ends at 2"),
        (([0, 1], [0, 1], [768]), "holds cell 768"),
        (([0, 1], [0, 1], [3], [np.nan]), "holds the weight nan"),
    ],
)
def test_invalid_input_clusters_raise(small_geometry, lists, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        calo.moments(small_geometry, make_event(), lists)
