"""Unusable noise, scalars, and the forms of neighbour lists."""

import pickle

import awkward as ak
import numpy as np
import pytest
from calo_layouts import make_geometry, make_planes

import femtobarn
from femtobarn import calo
from femtobarn.calo import Kind

CELLS = make_planes([1000], (5, 4), center=(200, 0))


@pytest.mark.parametrize("noise", [0, -1.0, np.nan, np.inf, np.zeros(20), [0, np.nan] * 10])
def test_noise_without_a_usable_value_raises(noise, device):
    with pytest.raises(femtobarn.ArgumentError, match="finite, positive noise"):
        make_geometry(CELLS, noise=noise)
    with pytest.raises(femtobarn.ArgumentError, match="noise is"):
        calo.cluster(make_geometry(CELLS), np.ones((2, 20)), noise=noise, device=device)


def test_one_usable_cell_or_two_gaussian_noise_suffices():
    assert len(calo.cluster(make_geometry(CELLS, noise=np.eye(20)[3]), np.full(20, 9))) == 1
    model = {"noise_sigma1": 1, "noise_sigma2": 0, "noise_ratio": 0, "noise_pileup": 0}
    geometry = make_geometry(CELLS, noise=0, **model)
    assert calo.cluster(geometry, np.full(20, 9))["energy"].tolist() == [180]
    with pytest.raises(femtobarn.ArgumentError, match="finite, positive noise"):
        calo.cluster(geometry, np.full(20, 9), two_gaussian_noise=False)


def test_stored_geometry_without_noise_requires_event_noise(tmp_path):
    make_geometry(CELLS).save(tmp_path / "valid.npz")
    with np.load(tmp_path / "valid.npz") as arrays:
        np.savez(tmp_path / "stored.npz", **dict(arrays) | {"noise": np.zeros(20, np.float32)})
    geometry = pickle.loads(pickle.dumps(calo.Geometry.load(tmp_path / "stored.npz")))
    assert calo.cluster(geometry, np.full(20, 9), noise=2)["energy"].tolist() == [180]
    with pytest.raises(femtobarn.ArgumentError, match="give noise with the events"):
        calo.cluster(geometry, np.full(20, 9))


@pytest.mark.parametrize("make_scalar", [int, float, np.float32, np.array])
def test_scalars_are_broadcast_to_all_cells(make_scalar):
    values = {"z": 1000, "layer": 2, "noise": 3, "dx": 20, "dy": 20, "dz": 50, "volume": 7}
    actual = make_geometry(CELLS, **{name: make_scalar(value) for name, value in values.items()})
    expected = make_geometry(CELLS, **{name: np.full(20, value) for name, value in values.items()})
    np.testing.assert_equal(actual.cells, expected.cells)
    np.testing.assert_equal(actual.neighbours, expected.neighbours)


def test_scalars_are_broadcast_to_all_entries(device):
    dense = np.zeros((2, 20))
    dense[0, [0, 19]], dense[1, 7] = [50, 30], 60
    table = {"event": [4, 2, 2], "cell": [7, 19, 0], "energy": [60, 30, 50]}
    for energy, keywords in [
        (dense, {}),
        (table, {}),
        ([[50, 30], [60]], {"cells": [[0, 19], [7]]}),
    ]:
        options = {"noise": 10, "time": 2.5, "moments": ["time"], "device": device}
        clusters = calo.cluster(make_geometry(CELLS), energy, **keywords, **options)
        assert clusters["energy"].tolist() == [50, 60]
        assert clusters["time"].tolist() == [2.5, 2.5]


@pytest.mark.parametrize("cell_count", [1, 2, 3, 4, 7])
@pytest.mark.parametrize(
    "convert",
    [list, ak.Array, lambda rows: tuple(map(tuple, rows)), lambda rows: [*map(np.array, rows)]],
)
def test_neighbours_as_lists(cell_count, convert):
    """The cells form a chain, whose last cell is in a second layer."""
    layer = [0] * (cell_count - 1) + [1]
    cells = [[j for j in (i - 1, i + 1) if 0 <= j < cell_count] for i in range(cell_count)]
    kind_by_layer_difference = {
        0: Kind.CORNER_2D,
        1: Kind.NEXT_SAMPLING,
        -1: Kind.PREVIOUS_SAMPLING,
    }
    kinds = [
        [int(kind_by_layer_difference[layer[j] - layer[i]]) for j in row]
        for i, row in enumerate(cells)
    ]
    flat = (np.cumsum([0, *map(len, cells)]), np.concatenate(cells), np.concatenate(kinds))
    positions = {"x": np.arange(cell_count), "y": 0, "z": 100, "layer": layer}
    for neighbours in (flat, (convert(cells), convert(kinds)), convert(cells)):
        np.testing.assert_equal(make_geometry(positions, neighbours=neighbours).neighbours, flat)
    one_kind = make_geometry(positions, neighbours=(convert(cells), Kind.NEXT_PHI))
    assert one_kind.neighbours[2].tolist() == [Kind.NEXT_PHI] * len(flat[1])


@pytest.mark.parametrize(
    ("neighbours", "message"),
    [
        ([[1], [0], [3], [2], []], "5 parts for 4 cells"),
        ([1, 0, 3, 2], "4 parts for 4 cells"),
        ({0: [1]}, "neighbours is a dict"),
        ([[1], [0], [4], []], "cell 2 lists the neighbour 4"),
        (([[1], [0], [], []], [[16], [], [16], []]), "differ in the length of list 1"),
    ],
)
def test_invalid_neighbour_lists_raise(neighbours, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        make_geometry(make_planes([1000], (2, 2)), neighbours=neighbours)
