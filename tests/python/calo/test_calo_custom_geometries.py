"""Geometries of any cell shape, with many layers, and from tables."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from calo_lattices import make_pads, rotate_about_z
from scipy.spatial.distance import cdist

from femtobarn import ArgumentError, calo, files


def make_geometry(position, layer, **arguments):
    centres = dict(zip("xyz", position.T, strict=True))
    return calo.Geometry(**centres, layer=layer, noise=1, energy_unit="MeV", **arguments)


def get_adjacency(geometry, kinds):
    offsets, cells, actual_kinds = geometry.neighbours
    adjacency = np.zeros((geometry.n_cells,) * 2, bool)
    sources = np.repeat(np.arange(geometry.n_cells), np.diff(offsets))
    adjacency[sources, cells] = actual_kinds & kinds
    return adjacency


@pytest.mark.parametrize(("is_hexagonal", "max_pitches"), [(False, 1.5), (True, 1.1)])
@pytest.mark.parametrize(("pitch", "gap"), [(10, 3), (0.5, 20)])
def test_positions_alone_give_the_touching_cells(is_hexagonal, max_pitches, pitch, gap):
    position, layer = make_pads(pitch, gap, is_hexagonal=is_hexagonal)
    geometry = make_geometry(rotate_about_z(position[:, ::-1], 0.6), layer)
    lateral = cdist(position[:, :2], position[:, :2]) / pitch
    step = layer[None] - layer[:, None]
    is_touching = (step == 0) & (lateral > 0) & (lateral < max_pitches)
    in_layer = get_adjacency(geometry, calo.Kind.CORNER_2D)
    is_inner = is_touching.sum(axis=1) == is_touching.sum(axis=1).max()
    np.testing.assert_array_equal(in_layer[is_inner], is_touching[is_inner])
    assert in_layer[is_touching].all()
    behind = get_adjacency(geometry, calo.Kind.NEXT_SAMPLING)
    np.testing.assert_array_equal(behind, (step == 1) & (lateral == 0))


def test_a_shower_across_two_staves_is_one_cluster(device):
    staves, layers = [], []
    for layer, radius in enumerate([300, 310, 320]):
        count = int(2 * radius * np.tan(np.pi / 8) / 10)
        y, z = np.meshgrid(10 * (np.arange(count) - (count - 1) / 2), 25 * np.arange(-5, 6))
        pads = np.c_[np.full(y.size, radius), y.ravel(), z.ravel()]
        staves += [rotate_about_z(pads, np.pi / 4 * index) for index in range(8)]
        layers += [layer] * (8 * y.size)
    position = np.concatenate(staves)
    corner = rotate_about_z(np.array([[335, 0, 0]]), np.pi * 9 / 8)
    distance = cdist(corner, position)[0]
    energy = np.where(distance < 60, 10, 0)
    clusters = calo.cluster(make_geometry(position, layers), energy, device=device)
    assert clusters["energy"].tolist() == [energy.sum()]


def test_distances_link_all_cells_within_them():
    rng = np.random.default_rng(0)
    position, distance = rng.uniform(0, 100, (600, 3)).astype(np.float32), rng.uniform(5, 15, 600)
    geometry = make_geometry(position, rng.integers(0, 3, 600), distance=distance)
    expected = cdist(position, position) <= np.maximum.outer(distance, distance)
    np.testing.assert_array_equal(
        get_adjacency(geometry, 0xFFF), expected ^ np.eye(600, dtype=bool)
    )
    with pytest.raises(ArgumentError, match="no two cells are within their distance"):
        make_geometry(position, 0, distance=0.01)


def test_1024_layers_keep_their_roles_and_moments(device, tmp_path):
    position, layer = make_pads(10, 2, size=3, layer_count=1024)
    layers = [calo.Layer(em=index % 3 == 0, secondary=index > 500) for index in range(1024)]
    make_geometry(position, layer, layers=layers).save(tmp_path / "deep.npz")
    geometry = calo.Geometry.load(tmp_path / "deep.npz")
    # The pads of a layer are equal, so that none of them is a maximum with a core above 500 MeV.
    energy = np.random.default_rng(1).uniform(5, 10, 1024)[layer]
    moments = ["energy_sampling", "eng_frac_em", "eng_frac_core", "cell_sig_sampling"]
    energy[9 * 700 + 4], energy[9 * 900 + 4] = 600, 700  # the second vetoes the first
    options = {"moments": moments, "seed_layers": [1023], "device": device}
    for clusters in (
        calo.cluster(geometry, energy, **options),
        calo.cluster_hits(
            position, energy, layer=layer, layers=layers, noise=1, energy_unit="MeV", **options
        ),
    ):
        np.testing.assert_allclose(clusters["energy_sampling"], [np.bincount(layer, energy)], 1e-6)
        assert clusters["eng_frac_em"] == pytest.approx(energy[layer % 3 == 0].sum() / energy.sum())
        core_energy = energy.reshape(-1, 9).max(axis=1).sum()
        assert clusters["eng_frac_core"] == pytest.approx(core_energy / energy.sum())
        assert clusters["cell_sig_sampling"] == 900


@pytest.mark.parametrize("neighbour_count", [8190, 8191, 9000])
def test_the_last_cell_can_have_thousands_of_neighbours(device, neighbour_count):
    cell_count = neighbour_count + 1
    offsets = np.r_[np.zeros(cell_count, int), neighbour_count]
    layer = np.arange(cell_count) == neighbour_count
    neighbours = (offsets, np.arange(neighbour_count), [])
    geometry = make_geometry(np.ones((cell_count, 3)), layer, neighbours=neighbours)
    assert calo.cluster(geometry, 1 + 9 * layer, device=device)["energy"] == neighbour_count + 10


@pytest.mark.parametrize("extension", ["csv", "parquet", "root", "npz"])
def test_a_geometry_is_read_from_any_table(tmp_path, extension):
    position, layer = make_pads(10, 20, size=4)
    ids = np.uint64(2**63) + (layer << 19).astype(np.uint64) + np.arange(64, dtype=np.uint64)
    table = {"cellID": ids, **dict(zip(("X", "Y", "depth"), position.T / 10, strict=True))}
    files.write(path := tmp_path / f"cells.{extension}", table)
    columns = {"z": "depth", "layer": "(cellID >> 19) & 511", "noise": 1}
    actual = calo.Geometry.load(path, columns=columns, unit="cm", energy_unit="MeV")
    expected = make_geometry(position, layer, ids=ids)
    np.testing.assert_equal(actual.cells, expected.cells)
    np.testing.assert_equal(actual.neighbours, expected.neighbours)
    with pytest.raises(ArgumentError, match="no column 'layer'"):
        calo.Geometry.load(path, columns={"z": "depth"}, energy_unit="MeV")
    with pytest.raises(ArgumentError, match="states no energy unit"):
        calo.Geometry.load(path, columns=columns)


def test_a_table_can_list_the_neighbours(tmp_path):
    columns = {name: [1, 1, 1] for name in ("x", "y", "z", "layer", "noise")}
    pq.write_table(
        pa.table(columns | {"neighbours": [[2], [], [0, 1]]}), tmp_path / "cells.parquet"
    )
    offsets, cells, _ = calo.Geometry.load(tmp_path / "cells.parquet", energy_unit="GeV").neighbours
    assert (offsets.tolist(), cells.tolist()) == ([0, 1, 1, 3], [2, 0, 1])
