import pickle
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import femtobarn
from femtobarn import calo
from femtobarn.calo import Kind, layers
from femtobarn.sim.calorimeter import simulate


@pytest.fixture(scope="module")
def atlas():
    return calo.atlas_geometry()


def get_neighbour_kinds(geometry, cell):
    offsets, cells, kinds = geometry.neighbours
    entries = slice(offsets[cell], offsets[cell + 1])
    return dict(zip(cells[entries].tolist(), kinds[entries].tolist(), strict=True))


def assert_geometries_equal(actual, expected):
    assert (actual.layers, actual.energy_unit) == (expected.layers, expected.energy_unit)
    np.testing.assert_equal(actual.cells, expected.cells)
    np.testing.assert_equal(actual.neighbours, expected.neighbours)


def test_regular_barrel_wraps_in_phi():
    index = np.arange(3 * 4 * 8).reshape(3, 4, 8)
    assert get_neighbour_kinds(calo.regular_geometry(3, 4, 8), index[1, 0, 0]) == {
        index[1, 0, 7]: Kind.PREVIOUS_PHI,
        index[1, 0, 1]: Kind.NEXT_PHI,
        index[1, 1, 0]: Kind.NEXT_ETA,
        index[1, 1, 1]: Kind.CORNER_2D,
        index[1, 1, 7]: Kind.CORNER_2D,
        index[0, 0, 0]: Kind.PREVIOUS_SAMPLING,
        index[2, 0, 0]: Kind.NEXT_SAMPLING,
    }


def test_xy_planes_with_unequal_cell_sizes():
    fine, coarse = np.mgrid[-15:16:10, -15:16:10], np.mgrid[-10:11:20, -10:11:20]
    x, y = np.c_[fine.reshape(2, -1), coarse.reshape(2, -1)]
    layer = np.repeat([0, 1], [16, 4])
    size = 10 + 10 * layer
    geometry = calo.Geometry(
        x=x, y=y, z=500 + size, layer=layer, noise=size, dx=size, dy=size, energy_unit="MeV"
    )
    in_layer = dict.fromkeys([17, 18, 19], Kind.CORNER_2D)
    assert get_neighbour_kinds(geometry, 16) == in_layer | dict.fromkeys(
        [0, 1, 4, 5], Kind.PREVIOUS_SAMPLING
    )
    assert get_neighbour_kinds(geometry, 0) == dict.fromkeys([1, 4, 5], Kind.CORNER_2D) | {
        16: Kind.NEXT_SAMPLING
    }
    assert geometry.locate(0, np.arcsinh(510 / np.hypot(12, 3)), np.arctan2(-3, 12)) == 13
    assert geometry.locate(0, -4.0, 0) == -1


def test_builtin_geometry_has_atlas_cell_counts(atlas):
    counts = np.bincount(atlas.cells["layer"])
    assert counts[:12].tolist() == [
        *(7808, 58752, 29184, 13824, 1536, 27648, 23424, 11136, 1536, 1472, 1344, 1280)
    ]
    assert counts[12:21].tolist() == [1280, 1152, 448, 128, 128, 512, 640, 640, 256]
    np.testing.assert_allclose(counts[21:], [2016, 1000, 508], atol=4)
    offsets, cells, _ = atlas.neighbours
    sources = np.repeat(np.arange(atlas.n_cells), np.diff(offsets))
    assert len(cells) == pytest.approx(2_500_528, rel=0.01)
    np.testing.assert_array_equal(
        np.sort(sources << 32 | cells), np.sort(cells.astype(int) << 32 | sources)
    )
    neighbour_layers = atlas.cells["layer"][
        list(get_neighbour_kinds(atlas, atlas.locate(2, 0.51, 1.01)))
    ]
    assert np.bincount(neighbour_layers).tolist() == [0, 8, 8, 1]


def test_maximum_layer_count():
    geometry = calo.regular_geometry(64, 3, 4)
    energy = np.zeros((64, 12))
    energy[:, 5] = 300 + np.arange(64)
    clusters = calo.cluster(
        geometry, energy.ravel(), moments=["energy_sampling", "cell_sig_sampling"]
    )
    np.testing.assert_array_equal(clusters["energy_sampling"], [energy[:, 5]])
    assert clusters["cell_sig_sampling"].tolist() == [63]


@pytest.mark.parametrize(("eta", "front"), [(0.6, 1), (-1.9, 5), (2.8, 6), (3.25, 21), (-4.1, 21)])
def test_center_lambda_is_the_distance_to_the_front_face(atlas, device, eta, front):
    energy = simulate(atlas, [0, 1], [80 * np.cosh(eta)], [eta], [0.8], noise=0, seed=0)
    clusters = calo.cluster(atlas, energy, moments=calo.MOMENTS[:30], device=device)
    centre = np.array([clusters[f"center_{axis}"][0] for axis in "xyz"], float)
    theta, phi = np.arccos(centre[2] / np.linalg.norm(centre)), np.arctan2(centre[1], centre[0])
    if clusters["delta_alpha"][0] < np.radians(20):
        theta, phi = theta - clusters["delta_theta"][0], phi - clusters["delta_phi"][0]
    axis = np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])
    direction = 1 if eta == 3.25 else -1  # there the shower starts in HEC0, before it reaches FCAL0
    entry = centre + direction * clusters["center_lambda"][0] * axis
    cell = {name: values[atlas.locate(front, eta, 0.8)] for name, values in atlas.cells.items()}
    if front == 1:
        assert np.hypot(*entry[:2]) == pytest.approx(
            np.hypot(cell["x"], cell["y"]) - cell["dr"] / 2
        )
    else:
        assert abs(entry[2]) == pytest.approx(abs(cell["z"]) - cell["dz"] / 2)


def test_center_lambda_is_zero_without_a_front_cell(atlas, device):
    cell = atlas.locate(14, 0, 1)  # the first EM layer has a gap at eta = 0
    clusters = calo.cluster(
        atlas, [900], offsets=[0, 1], cells=[cell], moments="center_lambda", device=device
    )
    assert clusters["center_lambda"].tolist() == [0]


def test_moments_without_their_geometry_columns_raise():
    regular = calo.regular_geometry(2, 4, 4)
    cells = {name: regular.cells[name] for name in ("x", "y", "z", "layer", "noise")}
    minimal_geometry = calo.Geometry(**cells, neighbours=regular.neighbours, energy_unit="MeV")
    assert "first_eng_dens" not in calo.cluster(minimal_geometry, np.zeros(32))
    for moment, message in [("first_eng_dens", "volume"), ("center_lambda", "no size")]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            calo.cluster(minimal_geometry, np.zeros(32), moments=[moment])


def test_python_and_cpp_have_the_same_default_layer():
    assert layers.from_native(layers.native.Layer()) == calo.Layer()


@pytest.fixture
def full_geometry():
    cells = calo.regular_geometry(2, 3, 4).cells
    cells |= {f"noise_{part}": cells["noise"] for part in ("sigma1", "sigma2", "ratio", "pileup")}
    roles = [calo.Layer("strips", secondary=True, next_calorimeter=(1,)), calo.Layer("zwölf")]
    roles = [replace(role, primary=False, front_rank=0) for role in roles]  # as in the stored file
    return calo.Geometry(**cells, ids=[2**64 - 1, *range(23)], layers=roles, energy_unit="GeV")


def test_save_and_pickle_round_trip(full_geometry, tmp_path):
    full_geometry.save(tmp_path / "cells.npz")
    assert_geometries_equal(calo.Geometry.load(tmp_path / "cells.npz"), full_geometry)
    assert_geometries_equal(pickle.loads(pickle.dumps(full_geometry)), full_geometry)
    assert full_geometry.cells["ids"][0] == 2**64 - 1
    with pytest.raises(FileExistsError):
        full_geometry.save(tmp_path / "cells.npz")


def test_format_version_1_loads(full_geometry):
    assert_geometries_equal(
        calo.Geometry.load(Path(__file__).parent / "stored/geometry_1.npz"), full_geometry
    )


def test_corrupt_bytes_are_detected_or_harmless(full_geometry, tmp_path):
    path = tmp_path / "cells.npz"
    arrays = {
        name: full_geometry.cells[name]
        for name in ("x", "y", "z", "layer", "noise", "deta", "dphi")
    }
    np.savez_compressed(path, **arrays)
    original_bytes = path.read_bytes()
    for offset in [*range(200), *range(len(original_bytes) - 200, len(original_bytes))]:
        path.write_bytes(
            original_bytes[:offset]
            + bytes([original_bytes[offset] ^ 0x81])
            + original_bytes[offset + 1 :]
        )
        with suppress(femtobarn.ArgumentError):
            cells = calo.Geometry.load(path, energy_unit="GeV").cells
            np.testing.assert_equal({name: cells[name] for name in arrays}, arrays)


def test_invalid_files_raise(full_geometry, tmp_path):
    path = tmp_path / "cells.npz"
    full_geometry.save(path)
    arrays, original_bytes = dict(np.load(path)), path.read_bytes()
    for change, message in [
        ({"format_version": 2}, "format version is 2"),
        ({"noise": None}, "no array 'noise'"),
        ({"neighbour_kinds": None}, "neighbours need all of"),
        ({"energy_unit": None}, "states no energy unit"),
        ({"layers": "[{"}, "the JSON of layers is invalid: expected a string"),
        ({"x": np.array([{}])}, "x cannot have the type object"),
    ]:
        np.savez(
            path,
            **{name: values for name, values in (arrays | change).items() if values is not None},
        )
        with pytest.raises(femtobarn.ArgumentError, match=f"cells.npz: .*{message}"):
            calo.Geometry.load(path)
    path.write_bytes(original_bytes[: len(original_bytes) // 2])
    with pytest.raises(femtobarn.ArgumentError, match="truncated"):
        calo.Geometry.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": []}, "has 0 cells"),
        ({"noise": [1]}, "noise has 1 entries"),
        ({"y": [0, np.nan]}, "y of cell 1 is nan"),
        ({"phi": [0, 90]}, "phi of cell 1 is 90; give radians"),
        ({"layer": [0, 1024]}, "1025 layers; the limit is 1024"),
        ({"layer": [0, 1], "layers": [calo.Layer()]}, "a cell is in layer 1"),
        ({"layers": [calo.Layer(primary=True, secondary=True)]}, "both primary and secondary"),
        ({"layers": [calo.Layer(next_sampling=(1,))]}, "followed by layer 1"),
        ({"ids": [7, 7]}, "cells 0 and 1 have the same id"),
        ({"noise_sigma1": [1, 1]}, "noise_sigma2 has 0 entries"),
        ({"energy_unit": "J"}, "energy_unit is 'J'"),
        ({"neighbours": None, "deta": 0, "dphi": 0}, "cell 0 has no size"),
        ({"neighbours": ([0, 1], [1], [1])}, "offsets have 2 entries"),
        ({"neighbours": ([0, 2, 1], [1], [1])}, "offsets falls from 2 to 1"),
        ({"neighbours": ([0, 1, 1], [2], [1])}, "cell 0 lists the neighbour 2"),
        ({"neighbours": ([0, 1, 1], [0], [1])}, "cell 0 lists the neighbour 0"),
        ({"neighbours": ([0, 1, 1], [1], [0])}, "of kind 0"),
    ],
)
def test_invalid_geometries_raise(change, message):
    arguments = {name: [1, 2] for name in ("x", "y", "z", "noise")}
    arguments |= {"layer": [0, 0], "neighbours": ([0, 1, 2], [1, 0], [1, 2]), "energy_unit": "MeV"}
    with pytest.raises(femtobarn.ArgumentError, match=message):
        calo.Geometry(**arguments | change)


def test_oversized_layout_raises():
    with pytest.raises(femtobarn.ArgumentError, match="the limits are"):
        calo.regular_geometry(64, 10_000, 10_000)
