"""Input formats, paths and column names, as other programs write them."""

import bz2
import lzma
import os
import pickle
import sys
import tempfile
import threading

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import femtobarn
from femtobarn import files
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import FileRange

ROW_COUNT = 500
FRAME = pd.DataFrame(
    {"id": 2**60 + np.arange(ROW_COUNT), "x": np.random.default_rng(3).normal(size=ROW_COUNT)}
)


def read_list(path, column, **options):
    return files.read(path, [column], **options)[column].tolist()


def write_datasets(path, prefix=""):
    with h5py.File(path, "w") as file:
        for name in FRAME:
            file.create_dataset(prefix + name, data=FRAME[name], compression="gzip")


def write_compound_dataset(path):
    with h5py.File(path, "w") as file:
        file["events"] = FRAME.to_records(index=False)


def write_text_columns(path, **options):
    np.savetxt(path, FRAME.to_records(index=False), header="id x", **options)


WRITERS = {
    "spaces.txt": lambda path: write_text_columns(path, fmt="%d %.18e"),
    "aligned.dat": lambda path: write_text_columns(path, fmt="%22d %28.18e ", comments=""),
    "spaces.txt.gz": lambda path: write_text_columns(path, fmt="%d %.17g"),
    "t.csv.bz2": lambda path: path.write_bytes(bz2.compress(FRAME.to_csv().encode())),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(FRAME.to_csv().encode())),
    "t.npy": lambda path: np.save(path, FRAME.to_records()),
    "t.feather": lambda path: FRAME.to_feather(path, chunksize=200),
    "t.PQ": lambda path: FRAME.to_parquet(path),
    "flat.h5": write_datasets,
    "group.hdf5": lambda path: write_datasets(path, "run1/muons/"),
    "compound.h5": write_compound_dataset,
}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_the_same_table(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    np.testing.assert_equal(files.read(path, ["id", "x"], integers=["id"]), FRAME.to_dict("list"))
    assert read_list(path, "id", cut="x > 1") == FRAME["id"][FRAME["x"] > 1].tolist()
    chunks = [
        chunk
        for i in range(3)
        for chunk in InputFile(path).iter_chunks(["id"], file_range=FileRange(i, i + 1, 3))
    ]
    assert np.concatenate([chunk.columns["id"] for chunk in chunks]).tolist() == list(FRAME["id"])


@pytest.mark.parametrize("name", ["t.csv.bz2", "t.npy", "t.feather", "flat.h5"])
def test_truncated_files_are_rejected(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(femtobarn.Error, match=name):
        files.read(path, ["x"])


def test_unknown_format_lists_the_known_ones(tmp_path):
    (path := tmp_path / "t.xlsx").write_bytes(b"PK\3\4\0\0" + bytes(range(200)))
    with pytest.raises(femtobarn.Error, match=r"CSV.*npy.*Parquet.*Feather.*HDF5.*ROOT"):
        files.read(path, ["x"])


def test_hdf5_groups_text_and_unequal_lengths(tmp_path):
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        file.update({"a/x": [1, 2], "a/region": ["EB", "EE"], "b/x": [3, 4, 5], "field": 3.8})
    assert read_list(f"{path}:b", "x") == read_list(path, "b/x") == [3, 4, 5]
    assert read_list(path, "a.x", cut="region == 'EE' and field > 3") == [2]
    for columns, message in [(["x"], "more than one column"), (["a/x", "b/x"], "'b/x' has 3")]:
        with pytest.raises(femtobarn.Error, match=message):
            files.read(path, columns)


def test_hdf5_without_h5py_names_the_package(tmp_path, monkeypatch):
    write_datasets(tmp_path / "t.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "femtobarn.files.hdf5", raising=False)
    with pytest.raises(ModuleNotFoundError, match="pip install h5py"):
        files.read(tmp_path / "t.h5", ["x"])


@pytest.mark.parametrize(
    ("column", "expected"),
    [("!a", [0, 1]), ("not a", [0, 1]), ("a and b", [1, 0]), ("a or b", [1, 1])],
)
def test_logical_expression_is_a_computed_column(tmp_path, column, expected):
    files.write(path := tmp_path / "t.npz", {"a": [True, False], "b": [True, True]})
    assert read_list(path, column) == expected


def test_npy_is_never_unpickled(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}], object))
    with pytest.raises(femtobarn.Error, match=r"t\.npy"):
        files.read(tmp_path / "t.npy", ["x"])


@pytest.mark.parametrize(("name", "save"), [("t.txt", np.savetxt), ("t.npy", np.save)])
def test_columns_without_names(tmp_path, name, save):
    save(path := tmp_path / name, [-1.5, 2, 3])
    assert files.column_names(path) == ["f0"]
    assert read_list(path, "f0") == read_list(path, "mass") == [-1.5, 2, 3]
    assert read_list(path, "2 * mass", cut="mass > 0") == [4, 6]
    with pytest.raises(femtobarn.Error, match="the file has f0"):
        files.read(path, ["mass"], cut="pt > 0")
    save(path, [[1, 2], [3, 4]])
    assert read_list(path, "f1" if name == "t.txt" else "f0[1]") == [2, 4]


@pytest.mark.parametrize("text", ["\ufeff7\n8\n", "7\r\n\r\n8", "  7\n  8\n", "7.0\t1\n8.0\t2\n"])
def test_first_row_without_a_header_is_preserved(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    assert read_list(tmp_path / "t.txt", "f0") == [7, 8]


@pytest.mark.usefixtures("small_chunks")
def test_empty_cells_are_nan(tmp_path):
    frame = FRAME.assign(x=FRAME["x"].where(FRAME["x"] > -1), count=pd.array([None, 4] * 250))
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    np.testing.assert_equal(read_list(path, "x"), frame["x"].tolist())
    assert read_list(path, "x", finite=["x"], cut="isfinite(x)") == frame["x"].dropna().tolist()
    assert read_list(path, "count", integers=["count"], cut="count & 4") == [4] * 250
    with pytest.raises(femtobarn.Error, match="line 2: column 'count' holds NaN or is empty"):
        files.read(path, ["count"], integers=["count"])


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
@pytest.mark.parametrize(
    "cells",
    [
        ["0x10", "0xFFFFFFFFFFFFFFFF", "5"],
        ["1", "2", "0X8000000000000001"],
        ["+2", "+9007199254740993", "-9007199254740995"],
        ["1", "+18446744073709551615"],
    ],
)
def test_hexadecimal_and_signed_ids_are_exact(tmp_path, monkeypatch, cells, block_bytes):
    monkeypatch.setattr("femtobarn.files.csv_format._MAX_BLOCK_BYTES", block_bytes)
    (tmp_path / "t.csv").write_text("id,y\n" + "".join(f"{cell},1.5\n" for cell in cells))
    assert read_list(tmp_path / "t.csv", "id") == [int(cell, 0) for cell in cells]


@pytest.mark.parametrize(
    "cells",
    [["-1", "0xFFFFFFFFFFFFFFFF"], ["-1", str(2**64 - 1)], [str(2**64 + 1)], [str(2**53 + 1), ""]],
)
def test_ids_that_fit_no_integer_type_are_rejected(tmp_path, cells):
    (tmp_path / "t.csv").write_text("id,y\n" + "".join(f"{cell},1.5\n" for cell in cells))
    with pytest.raises(femtobarn.Error, match=r"line \d: column 'id'"):
        files.read(tmp_path / "t.csv", ["id"])


@pytest.mark.parametrize("name", ["pipe", "pipe.parquet"])
def test_pipes(tmp_path, monkeypatch, name):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    os.mkfifo(path := tmp_path / name)
    content = FRAME.to_parquet() if "." in name else FRAME.to_csv().encode()
    threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    assert read_list(path, "x") == FRAME["x"].tolist()
    assert list(temporary_directory.iterdir()) == []


@pytest.mark.parametrize("name", ["dataset.parquet", "dataset"])
def test_directory_expands_to_all_its_data_files(tmp_path, name):
    (directory := tmp_path / name / "more").mkdir(parents=True)
    for index, file in enumerate(["../0.parquet", "a.parquet", "../part-0.parquet"]):
        pq.write_table(pa.table({"x": [index]}), directory / file)
    for marker in ("_SUCCESS", ".part-0.parquet.crc"):
        (tmp_path / name / marker).touch()
    assert read_list(tmp_path / name, "x") == [0, 1, 2]


def test_partition_keys_are_columns(tmp_path):
    table = {"x": [[1.0, 2.0], [3.0], [4.0]], "year": [2016, 2018, None], "era": ["A/B", "7", "C"]}
    pq.write_to_dataset(pa.table(table), path := tmp_path / "noise=5", ["year", "era"])
    assert files.column_names(path) == ["x", "year", "era"]
    assert read_list(path, "x", cut="year < 2017 && era == 'A/B'") == [1, 2]
    assert read_list(path, "x", cut="era == '7'") == [3]
    np.testing.assert_equal(read_list(path, "year"), [2016, 2018, np.nan])
    paths = pickle.loads(pickle.dumps([file.make_absolute() for file in files.expand_paths(path)]))
    assert read_list(paths, "x", cut="year > 2017") == [3]


@pytest.mark.parametrize("writer", ["pyarrow", "awkward"])
def test_parquet_structs(tmp_path, writer):
    muons = [[{"p": {"x": 1.0, "y": 2.0}, "q": 1}], [], [{"p": {"x": 3.0, "y": 4.0}, "q": -1}]]
    table = {"Muon": muons, "MET": [{"pt": 5.0, "phi": 0.0}] * 3, "Muon.count": [1, 0, 1]}
    path = tmp_path / "t.parquet"
    if writer == "pyarrow":
        pq.write_table(pa.table(table), path)
    else:
        ak.to_parquet(ak.Array(table), path)
    assert read_list(path, "Muon.p.y + MET.pt", cut="Muon.q < 0") == [9]
    assert read_list(path, "Muon[0].p.x") == [1, 3]
    assert read_list(path, "Muon.count") == [1, 0, 1]
    with pytest.raises(femtobarn.Error, match=r"nearest matches: Muon\.p\.[xy]"):
        files.read(path, ["Muon.px"])


def test_root_suffixes_and_cycles(tmp_path):
    with uproot.recreate(tmp_path / "t.root") as file:
        file.mktree("t", {"x": np.array([1.0])})
        file.mktree("t", {"x": np.array([2.0])})
    path = (tmp_path / "t.root").rename(tmp_path / "DAOD.pool.root.12")
    values = [read_list(f"{path}{tree}", "x") for tree in ("", ":t", ":t;1", ":t;2", ":/t")]
    assert values == [[2], [2], [1], [2], [2]]
    with pytest.raises(femtobarn.Error, match="no tree 't;3'; the file has t;1, t;2"):
        files.read(f"{path}:t;3", ["x"])


def test_split_branches_match_their_aliases(reference_data):
    path = reference_data / "cases" / "split_branches.root"
    for name in ["P3.Py", "evt.P3.Py", "evt/P3/P3.Py", "p3.py", "ArrayF32[9]", "StlVecF64[0]"]:
        assert read_list(path, name, cut="evt.I32 > 97") == [98, 99]
    assert read_list(path, "I16", cut="Str == 'evt-042'") == [42]
    assert files.read(path, ["ArrayI16"])["ArrayI16"].shape == (100, 10)
    with pytest.raises(femtobarn.Error, match=r"nearest matches: P3\.P"):
        files.read(path, ["P3.Pt"])


def test_edm4hep_members(reference_data):
    path = reference_data / "edm4hep" / "ild.root"
    branch = uproot.open(path)["events/PandoraPFOs/PandoraPFOs.momentum.x"].array().tolist()
    expected = [x for event in branch for x in event if x > 1]
    name = "PandoraPFOs.momentum.x"
    assert read_list(f"{path}:events", name, cut=f"{name} > 1") == expected
    assert read_list(f"{path}:events", f"{name}[0]") == [event[0] for event in branch]


def test_leaf_lists(reference_data):
    path = reference_data / "cases" / "leaflist.root"
    assert read_list(path, "leaflist.x", cut="y > 3") == [4.0, 5.5]


def test_branches_of_unequal_length(reference_data):
    path = reference_data / "cases" / "unequal_branches.root"
    assert [len(read_list(path, name)) for name in "xy"] == [10_000, 3000]
    with pytest.raises(femtobarn.Error, match="'x' has 10,000 entries, but 'y' has 3,000"):
        files.read(path, ["y"], cut="x >= 0")


def test_hard_link_to_another_input_is_rejected(tmp_path):
    files.write(tmp_path / "a.csv", {"x": [1.5]})
    (tmp_path / "b.csv").hardlink_to(tmp_path / "a.csv")
    with pytest.raises(ValueError, match="is given twice"):
        files.read(tmp_path, ["x"])


@pytest.mark.parametrize("values", [[91.2, 90.0], [3, 1, 4], [[5, 2, 7], [1, 8, 3]]])
@pytest.mark.parametrize("separator", [",", "\t", ";", " "])
@pytest.mark.parametrize("index", [False, True])
def test_default_pandas_header_is_rejected(tmp_path, values, separator, index):
    pd.DataFrame(values).to_csv(path := tmp_path / "a.csv", sep=separator, index=index)
    with pytest.raises(ValueError, match="line 1 could be data or pandas's default header"):
        files.read(path, ["f0"])


def test_integers_without_a_header_keep_their_first_row(tmp_path):
    (path := tmp_path / "a.csv").write_text("3\n0\n1\n")
    assert files.read(path, ["M"])["M"].tolist() == [3, 0, 1]
