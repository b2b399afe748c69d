"""The native reader and writer of geometry files, against NumPy, zipfile and json."""

import json
import os
import resource
import zipfile
from dataclasses import asdict

import numpy as np
import pytest

import femtobarn
from femtobarn import calo

# Each value is exact in every dtype.
COLUMNS = {"x": [1, 2, 100], "y": [0, 5, 7], "z": [9, 9, 9], "layer": [0, 0, 1], "noise": [1, 2, 3]}
COLUMNS |= {"ids": [7, 0, 120], "neighbour_offsets": [0, 1, 2, 2]}
COLUMNS |= {"neighbour_cells": [1, 2], "neighbour_kinds": [16, 64]}


@pytest.fixture
def load_arrays(tmp_path):
    """Return a function that saves COLUMNS with some changes by NumPy, and loads the file."""

    def save_and_load(**changes):
        np.savez_compressed(tmp_path / "cells.npz", **COLUMNS | {"energy_unit": "MeV"} | changes)
        return calo.Geometry.load(tmp_path / "cells.npz")

    return save_and_load


def test_numpy_reads_a_saved_geometry(tmp_path):
    layers = [calo.Layer('"a"\\\n\0\u00f6\U0001f600', restricted_beyond_eta=0.1), calo.Layer("")]
    cells = calo.regular_geometry(2, 3, 4).cells
    geometry = calo.Geometry(**cells, ids=range(24), layers=layers, energy_unit="keV")
    geometry.save(path := tmp_path / os.fsdecode(b"\xff.npz"))
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    arrays = dict(np.load(path))
    assert (arrays["format_version"].item(), arrays["energy_unit"].item()) == (1, "keV")
    assert json.loads(arrays["femtobarn_metadata"].item())["version"] == femtobarn.__version__
    layers_json = json.dumps([asdict(layer) for layer in geometry.layers])
    assert json.loads(arrays["layers"].item()) == json.loads(layers_json)
    names = ("neighbour_offsets", "neighbour_cells", "neighbour_kinds")
    for name, values in (
        geometry.cells | dict(zip(names, geometry.neighbours, strict=True))
    ).items():
        np.testing.assert_array_equal(arrays[name], values, strict=True)
    assert calo.Geometry.load(path).layers == geometry.layers
    np.savez(path, **arrays | {"layers": layers_json})  # with json's escape sequences
    assert calo.Geometry.load(path).layers == geometry.layers


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", *"efdg"])
def test_every_numeric_dtype_is_converted(load_arrays, byte_order, dtype):
    arrays = {name: np.array(values, byte_order + dtype) for name, values in COLUMNS.items()}
    geometry = load_arrays(**arrays, energy_unit=np.array("GeV", byte_order + "U5"))
    actual = [*(geometry.cells[name] for name in list(COLUMNS)[:6]), *geometry.neighbours]
    assert [values.tolist() for values in actual] == list(COLUMNS.values())
    assert geometry.energy_unit == "GeV"


def test_scalars_flags_and_negative_ids_are_converted(load_arrays):
    half_floats = np.float16([-6e-8, 0.333, 65504])
    cells = load_arrays(x=4.5, y=half_floats, layer=[False, False, True], ids=[-1, 0, 1]).cells
    assert cells["x"].tolist() == [4.5] * 3
    assert cells["y"].tolist() == half_floats.tolist()
    assert cells["layer"].tolist() == [0, 0, 1]
    assert cells["ids"].tolist() == [2**64 - 1, 0, 1]


def test_arrays_larger_than_the_read_buffers(tmp_path):
    expected = calo.regular_geometry(2, 100, 100)
    arrays = dict(zip(("offsets", "cells", "kinds"), expected.neighbours, strict=True))
    arrays["volume"] = np.random.default_rng(1).random(expected.n_cells)  # incompressible
    np.savez_compressed(tmp_path / "cells.npz", **expected.cells | arrays)
    geometry = calo.Geometry.load(tmp_path / "cells.npz", energy_unit="MeV")
    np.testing.assert_equal(geometry.neighbours, expected.neighbours)
    np.testing.assert_equal(geometry.cells["volume"], np.float32(arrays["volume"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layer": [0, 0.5, 1]}, "layer holds 0.5; give integers from 0 to 65535"),
        ({"layer": [0, 65536, 1]}, "layer holds 65536"),
        ({"neighbour_kinds": [16, np.nan]}, "neighbour_kinds holds nan"),
        ({"ids": [0, 1, 2.0**53]}, "store ids as integers"),
        ({"ids": 3}, r"ids has shape \(\); it must have shape \(3,\)"),
        ({"y": [[0, 5, 7]]}, r"y has shape \(1, 3\)"),
        ({"x": ["a", "b", "c"]}, "x cannot have the type <U1"),
        ({"x": np.zeros(3, complex)}, "x cannot have the type <c16"),
        ({"x": np.zeros(3, "f4,f4")}, "x cannot have a structured type"),
        ({"energy_unit": 5}, "energy_unit cannot have the type <i8"),
        ({"energy_unit": b"M\xffV"}, "energy_unit is not valid UTF-8 at byte 1"),
        ({"layers": '[{"colour": 1}]'}, "layer 0 has the key 'colour'"),
        ({"layers": '[{"em": null}]'}, "expected true or false at byte 8"),
        ({"layers": r'[{"name": "\udc00"}]'}, "invalid code point"),
        ({"layers": "[{}, {}] x"}, "expected the end of the text"),
    ],
)
def test_invalid_arrays_raise(load_arrays, changes, message):
    with pytest.raises(femtobarn.ArgumentError, match=f"cells.npz: .*{message}"):
        load_arrays(**changes)


def test_file_system_errors_are_os_errors(tmp_path):
    with pytest.raises(IsADirectoryError):
        calo.Geometry.load(tmp_path)
    geometry = calo.regular_geometry(2, 8, 8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*cells\.npz"):
            geometry.save(tmp_path / "cells.npz")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []
