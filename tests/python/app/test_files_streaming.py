"""Reading and writing of files in chunks and ranges."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from femtobarn import files
from femtobarn.files import groups
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import FileRange

ROW_COUNT = 2000
TABLE = {"id": 2**62 + np.arange(ROW_COUNT), "x": np.random.default_rng(1).normal(size=ROW_COUNT)}
EXTENSIONS = [".csv", ".csv.gz", ".npz", ".parquet", ".root"]


def write_in_chunks(path, table, chunk_rows=100):
    with files.writer(path) as output:
        for start in range(0, len(next(iter(table.values()))), chunk_rows):
            output.append(
                {name: values[start : start + chunk_rows] for name, values in table.items()}
            )


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("range_count", [1, 3, 50])
def test_file_ranges_cover_each_row_once(tmp_path, extension, range_count):
    write_in_chunks(path := tmp_path / f"table{extension}", TABLE)
    file = InputFile(path)
    ranges = [
        list(file.iter_chunks(TABLE, file_range=FileRange(i, i + 1, range_count)))
        for i in range(range_count)
    ]
    chunks = [chunk.columns for file_range in ranges for chunk in file_range]
    assert max(len(chunk["x"]) for chunk in chunks) <= 200
    for name, values in TABLE.items():
        np.testing.assert_array_equal(np.concatenate([chunk[name] for chunk in chunks]), values)
    nonempty_count = sum(
        any(len(chunk.columns["x"]) for chunk in file_range) for file_range in ranges
    )
    np.testing.assert_equal(files.read(path, TABLE), TABLE)  # reads ranges in parallel
    assert nonempty_count >= (1 if extension == ".csv.gz" else min(range_count, 10))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_csv_range_can_start_at_any_byte(tmp_path, line_end):
    text = line_end.join(["\ufeffTitle", "a,b", "1,2", "", "30,4", "5,x", ""]).encode()
    (path := tmp_path / "table.csv").write_bytes(text)
    ranges = [FileRange(i, i + 1, len(text)) for i in range(len(text))]
    chunks = [
        chunk
        for file_range in ranges
        for chunk in InputFile(path).iter_chunks(["a"], file_range=file_range)
    ]
    nonempty_chunks = [chunk for chunk in chunks if len(chunk.columns["a"])]
    assert [chunk.columns["a"].tolist() for chunk in nonempty_chunks] == [[1], [30], [5]]
    assert [chunk.describe_row(0) for chunk in nonempty_chunks] == ["line 3", "line 5", "line 6"]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_arrays_stream_in_any_memory_layout(tmp_path, save):
    grid = np.arange(3.0 * ROW_COUNT).reshape(ROW_COUNT, 3)
    save(tmp_path / "a.npz", columns=np.asfortranarray(grid), swapped=grid.astype(">f4"), field=2)
    chunks = list(files.read_chunks(tmp_path / "a.npz", ["columns", "swapped", "field"]))
    assert len(chunks) > 10
    assert all(chunk["field"] == 2 for chunk in chunks)
    for name in ("columns", "swapped"):
        np.testing.assert_array_equal(np.concatenate([chunk[name] for chunk in chunks]), grid)


@pytest.mark.usefixtures("small_chunks")
def test_json_streams(tmp_path):
    write_in_chunks(tmp_path / "t.json", {"x": np.r_[TABLE["x"], np.nan], "v": np.ones((2001, 2))})
    columns = json.loads((tmp_path / "t.json").read_text())["columns"]
    assert columns == {"x": [*TABLE["x"], None], "v": [[1, 1]] * 2001}


@pytest.mark.usefixtures("small_chunks")
def test_rows_that_mismatch_the_schema_are_rejected(tmp_path):
    for later_table, message in [
        ({"id": np.array([2**63], np.uint64)}, "starts as int64, and later needs uint64"),
        ({"id": [1], "more": [2]}, "only some of the rows have a column 'more'"),
    ]:
        with pytest.raises(ValueError, match=message), files.writer(tmp_path / "t.root") as output:  # noqa: PT012
            output.append({"id": np.arange(1000)})
            output.append(later_table)
        assert list(tmp_path.iterdir()) == []


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.lists(st.booleans(), max_size=4), min_size=1, max_size=3), min_size=1))
def test_file_ranges_cover_each_group_completely_and_once(ranges):
    """Each range is a list of chunks, and each row of a chunk is True if it starts a group."""
    starts = [start for file_range in ranges for chunk in file_range for start in chunk]
    keys = iter(-np.cumsum(starts, dtype=np.int64))
    tables = [
        [np.array([next(keys) for _ in rows], np.int64) for rows in file_range]
        for file_range in ranges
    ]

    def read_range(file_range):
        return iter(
            [
                ({"k": chunk}, 0.0)
                for chunks in tables[file_range.start : file_range.stop]
                for chunk in chunks
            ]
        )

    actual = [
        batch.table["k"][start:stop].tolist()
        for i in range(len(ranges))
        for batch in groups.iter_groups_by_key(
            read_range, "k", FileRange(i, i + 1, len(ranges)), 10**6, False
        )
        for start, stop in zip(batch.offsets[:-1], batch.offsets[1:], strict=True)
    ]
    group_numbers, sizes = np.unique(np.cumsum(starts), return_counts=True)
    assert actual == [[-number] * size for number, size in zip(group_numbers, sizes, strict=True)]


def test_parallel_read_reports_the_first_error(tmp_path, small_chunks):
    lines = ["x"] + ["1.25"] * 20_000
    lines[7000] = lines[19_000] = "oops"
    (tmp_path / "long.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="line 7001: column 'x' holds 'oops'"):
        files.read(tmp_path / "long.csv", ["x"])


def test_duplicate_key_detector_finds_a_single_repeat():
    keys = np.random.default_rng(2).permutation(1_000_000) - 500_000
    with groups.DuplicateKeyDetector() as detector:
        for key_chunk in np.split(keys, 10):
            detector.add_keys(key_chunk)
        detector.require_unique_keys()
        detector.add_keys(keys[:1])
        with pytest.raises(groups.NonContiguousGroupError):
            detector.require_unique_keys()


def test_progress_increases_to_one(tmp_path, small_chunks):
    for name in ("a.csv", "b.csv.gz", "c.root", "d.npz", "e.parquet"):
        write_in_chunks(tmp_path / name, TABLE)
    fractions = []
    files.read(tmp_path / "*", ["x"], cut="x > 0", progress=fractions.append)
    assert len(set(fractions)) > 20
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
