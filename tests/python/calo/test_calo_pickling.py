"""Geometries and results are unchanged by pickling."""

import pickle

import numpy as np
import pytest

from femtobarn import calo, to_device, to_numpy
from femtobarn.sim.calorimeter import simulate


def pickle_round_trip(value):
    return pickle.loads(pickle.dumps(value))


def get_contents(clusters):
    names = ("event_offsets", "cell_offsets", "cells", "weights", "status", "non_finite_cells")
    arrays = {name: getattr(clusters, name) for name in names} | {
        name: clusters[name] for name in clusters
    }
    metadata = (clusters.device, clusters.energy_unit, clusters.seconds, len(clusters))
    return metadata, [
        (name, to_numpy(array).dtype, to_numpy(array)) for name, array in arrays.items()
    ]


@pytest.mark.parametrize("n_events", [0, 3])
def test_clusters_round_trip(device, n_events):
    geometry = calo.regular_geometry(3, 16, 16)
    energy = simulate(geometry, [0] * (n_events + 1), [], [], [], pileup=30, seed=0)
    options = {"moments": calo.MOMENTS[:29] + calo.MOMENTS[-7:], "timings": True}
    result = calo.cluster(geometry, to_device(energy, device), device=device, **options)
    assert len(result) >= 3 * n_events
    restored = pickle_round_trip(result)
    assert isinstance(restored["energy_sampling"], np.ndarray)
    np.testing.assert_equal(get_contents(restored), get_contents(result))


def test_geometry_keeps_its_neighbours():
    regular = calo.regular_geometry(3, 16, 16)
    offsets, cells, kinds = regular.neighbours
    dropped_count = offsets[5]  # lists that no builder would give, and that are not symmetric
    lists = np.maximum(offsets - dropped_count, 0), cells[dropped_count:], kinds[dropped_count:]
    geometry = calo.Geometry(**regular.cells, neighbours=lists, energy_unit="GeV")
    restored = pickle_round_trip(geometry)
    np.testing.assert_equal(restored.neighbours, lists)
    energy = simulate(regular, [0, 0], [], [], [], pileup=30, seed=0)
    np.testing.assert_equal(
        *(get_contents(calo.cluster(variant, energy)) for variant in (restored, geometry))
    )


def test_layers_and_flags_round_trip():
    for value in (calo.ATLAS_LAYERS, calo.Kind.NEXT_ETA, calo.Status.UNKNOWN_CELL):
        assert pickle_round_trip(value) == value
