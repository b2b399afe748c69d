"""Reading and writing of each file format, and atomic writes."""

import json
import pickle

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import femtobarn
from femtobarn import files

TABLE = {
    "id": np.array([2**62 + 1, 5, 6]),
    "x": np.array([0.1, np.nan, 1 / 3]),
    "covariance": np.arange(6, dtype=np.float32).reshape(3, 2),
    "file": np.array(["a", "b,c", "d"]),
}
READABLE_EXTENSIONS = [".csv", ".csv.gz", ".npz", ".parquet", ".root"]


@pytest.mark.parametrize("extension", READABLE_EXTENSIONS)
@pytest.mark.parametrize("row_count", [3, 0])
def test_round_trip(tmp_path, extension, row_count):
    path = tmp_path / f"out{extension}"
    expected = {name: values[:row_count] for name, values in TABLE.items()}
    files.write(path, expected)
    table = files.read(path, ["id", "x"], optional=["covariance", "covariance_1"], integers=["id"])
    assert table["id"].tolist() == expected["id"].tolist()
    np.testing.assert_array_equal(table["x"], expected["x"])
    if "csv" in extension:
        np.testing.assert_array_equal(table["covariance_1"], expected["covariance"][:, 1])
    else:
        np.testing.assert_array_equal(table["covariance"], expected["covariance"], strict=True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("extension", "load_metadata"),
    [
        (".npz", lambda path: json.loads(str(np.load(path)["femtobarn_metadata"]))),
        (".parquet", lambda path: json.loads(pq.read_schema(path).metadata[b"femtobarn"])),
        (".root", lambda path: json.loads(uproot.open(path)["femtobarn"])),
        (".json", lambda path: json.loads(path.read_text())["metadata"]),
    ],
)
def test_metadata(tmp_path, extension, load_metadata):
    path = tmp_path / f"out{extension}"
    files.write(path, TABLE, units={"x": "mm"}, options={"field": np.float64(2)})
    expected = {"version": femtobarn.__version__, "units": {"x": "mm"}, "options": {"field": 2}}
    assert load_metadata(path) == expected | {"format_version": 1}


def test_json_is_strict(tmp_path):
    files.write(tmp_path / "out.json", TABLE)
    columns = json.loads((tmp_path / "out.json").read_text())["columns"]
    assert columns["x"] == [0.1, None, 1 / 3]
    assert columns["id"][0] == 2**62 + 1


def test_file_is_replaced_only_when_forced(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("original")
    path.chmod(0o600)
    with pytest.raises(FileExistsError, match="`force=True`"):
        files.write(path, TABLE)
    assert path.read_text() == "original"
    files.write(path, TABLE, force=True)
    assert "x" in files.column_names(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_failed_write_keeps_the_old_file_and_removes_the_temporary_one(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("original")

    def fail_halfway():
        with files.write_atomically(path, force=True) as temporary_path:
            temporary_path.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_halfway()
    assert path.read_text() == "original"
    assert list(tmp_path.iterdir()) == [path]


def test_file_created_during_the_write_is_preserved(tmp_path):
    path = tmp_path / "out.csv"

    def write_concurrently():
        with files.write_atomically(path) as temporary_path:
            temporary_path.write_text("this writer")
            path.write_text("other writer")

    with pytest.raises(FileExistsError):
        write_concurrently()
    assert path.read_text() == "other writer"


@pytest.mark.parametrize("old_entry", ["out", "out/old.csv"])
def test_directory_replaces_its_target_only_when_forced_and_complete(tmp_path, old_entry):
    (old_path := tmp_path / old_entry).parent.mkdir(exist_ok=True)
    old_path.write_text("original")

    def write_directory(force, error=None):
        with files.write_atomically(tmp_path / "out", force=force, is_directory=True) as directory:
            directory.mkdir()
            (directory / "new.csv").touch()
            if error:
                raise error

    with pytest.raises(FileExistsError):
        write_directory(force=False)
    with pytest.raises(KeyboardInterrupt):
        write_directory(force=True, error=KeyboardInterrupt)
    assert old_path.read_text() == "original"
    write_directory(force=True)
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", tmp_path / "out/new.csv"]


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("out.xlsx", TABLE, "must end in one of"),
        ("missing/out.csv", TABLE, "directory .* does not exist"),
        ("out.csv", {"a": [1], "b": [1, 2]}, "'b' has 2 rows but 'a' has 1"),
    ],
)
def test_invalid_outputs_are_rejected(tmp_path, name, table, message):
    with pytest.raises((ValueError, OSError), match=message):
        files.write(tmp_path / name, table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", READABLE_EXTENSIONS[1:])
@pytest.mark.parametrize("size", [0, 30, 100])
def test_truncated_file_error_names_its_path(tmp_path, extension, size):
    path = tmp_path / f"data{extension}"
    files.write(path, {"x": np.sqrt(np.arange(100))})
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ValueError, match=f"data{extension}: "):
        files.read(path, ["x"])


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}], dtype=object))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps({"x": [1]}))
    with pytest.raises(ValueError, match="'x' does not hold real numbers"):
        files.read(tmp_path / "objects.npz", ["x"])
    with pytest.raises(ValueError, match="not an npz archive"):
        files.read(tmp_path / "pickle.npz", ["x"])


def test_npz_holds_arrays_of_any_shape(tmp_path):
    files.write(tmp_path / "hits.npz", {"position": np.ones((4, 3)), "offsets": [0, 4], "field": 2})
    table = files.read(tmp_path / "hits.npz", ["position", "offsets", "field"])
    assert [values.shape for values in table.values()] == [(4, 3), (2,), ()]


def test_multiple_files_are_concatenated_in_order(tmp_path):
    for i, extension in enumerate([".csv", ".npz", ".parquet"]):
        files.write(tmp_path / f"part{i}{extension}", {"x": [i, i + 0.5]})
    assert files.read(tmp_path / "part*", ["x"])["x"].tolist() == [0, 0.5, 1, 1.5, 2, 2.5]
    with pytest.raises(ValueError, match="given twice"):
        files.read([tmp_path / "part*", tmp_path / "part0.csv"], ["x"])
    with pytest.raises(FileNotFoundError, match=r"other\*: no such file"):
        files.read(tmp_path / "other*", ["x"])


LISTS = {"event": [7, 8, 9], "pt": [[10.0, 20.0], [], [30.0]], "jet": [[1.0], [2.0], [3.0]]}


@pytest.fixture(params=["TTree", "RNTuple", "Parquet"])
def file_with_lists(request, tmp_path):
    if request.param == "Parquet":
        pq.write_table(pa.table(LISTS), tmp_path / "lists.parquet")
        return tmp_path / "lists.parquet"
    with uproot.recreate(tmp_path / "lists.root") as file:
        create_tree = file.mktree if request.param == "TTree" else file.mkrntuple
        create_tree("Events", {name: ak.Array(values) for name, values in LISTS.items()})
    return f"{tmp_path}/lists.root:Events"


def test_each_list_element_is_a_row(file_with_lists):
    table = files.read(file_with_lists, ["event", "pt"], cut="pt > 15")
    assert (table["event"].tolist(), table["pt"].tolist()) == ([7, 9], [20, 30])
    with pytest.raises(ValueError, match="0: the lists 'pt' and 'jet' differ in length"):
        files.read(file_with_lists, ["pt", "jet"])


def test_tree_name_is_required_for_multiple_trees(tmp_path):
    with uproot.recreate(tmp_path / "two.root") as file:
        file.mktree("a", {"x": np.array([1.0])})
        file.mktree("b", {"x": np.array([2.0])})
    assert files.read(f"{tmp_path}/two.root:b", ["x"])["x"].tolist() == [2]
    with pytest.raises(ValueError, match=r"name a tree.*has a, b"):
        files.read(tmp_path / "two.root", ["x"])
    with pytest.raises(ValueError, match="no tree 'c'"):
        files.read(f"{tmp_path}/two.root:c", ["x"])


@pytest.mark.parametrize(
    ("pattern", "tree", "branch"),
    [
        ("uproot-Zmumu.root", "events", "M"),
        ("nanoAOD*.root", "Events", "Muon_pt"),
        ("*rntuple*.root", "Events", "Muon_pt"),
    ],
)
def test_files_written_by_root(reference_data, pattern, tree, branch):
    path = next((reference_data / "root").glob(pattern))
    expected = ak.ravel(uproot.open(path)[tree].arrays([branch])[branch]).to_numpy()
    assert len(expected) > 0
    np.testing.assert_array_equal(files.read(f"{path}:{tree}", [branch])[branch], expected)


def test_trackml_particle_ids_are_exact(reference_data):
    path = reference_data / "tracks" / "event000021000-particles.csv.gz"
    expected = np.loadtxt(path, dtype=np.int64, delimiter=",", skiprows=1, usecols=0)
    ids = files.read(path, ["particle_id"], integers=["particle_id"])["particle_id"]
    assert expected.max() > 2**53
    np.testing.assert_array_equal(ids, expected, strict=True)
