"""Fuzzes cuts, CSV files and the arrays of npz files, by an input's first byte. See README.md."""

import io
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["femtobarn"]):
    from femtobarn import files
    from femtobarn.files import csv_format, npz  # noqa: F401 (loaded here to be instrumented)
    from femtobarn.files.input_file import InputFile
    from femtobarn.files.source import FileRange
    from femtobarn.files.tables import concatenate_tables

DIRECTORY = tempfile.TemporaryDirectory()
CSV_PATH, NPZ_PATH, TABLE_PATH = (
    Path(DIRECTORY.name, name) for name in ("in.csv", "in.npz", "table.npz")
)
np.savez(TABLE_PATH, x=[1.5, -2, np.nan], n=[2**62, 0, -1], good=[True, False, True])


def compare_whole_and_range_reads(path):
    try:
        file = InputFile(path)
        expected = files.read(path, file.names[:2])
    except ValueError as error:
        assert "cannot be read" not in str(error) or path == NPZ_PATH  # noqa: PT017 (an unexpected exception type)
        return
    if any(values.ndim == 0 for values in expected.values()):
        return
    ranges = (
        file.iter_chunks(list(expected), file_range=FileRange(i, i + 1, 3), chunk_bytes=16)
        for i in range(3)
    )
    with suppress(ValueError):  # a short chunk may be refused, but never misread
        actual = concatenate_tables([chunk.columns for chunks in ranges for chunk in chunks])
        for name, values in expected.items():
            assert np.array_equal(actual[name], values, equal_nan=True)


def fuzz_input(data):
    kind, data = data[:1], data[1:]
    if kind == b"e":
        text = data.decode(errors="replace")
        for columns, cut in ([text], None), (["x"], text):
            with suppress(ValueError):
                assert len(files.read(TABLE_PATH, columns, cut=cut)[columns[0]]) <= 3
    elif kind == b"n":
        with zipfile.ZipFile(NPZ_PATH, "w") as archive:
            archive.writestr("x.npy", data)
        compare_whole_and_range_reads(NPZ_PATH)
    else:
        CSV_PATH.write_bytes(data)
        compare_whole_and_range_reads(CSV_PATH)


def write_seeds(directory):
    directory.mkdir(parents=True)
    seeds = [b"e1 < hypot(x, n) && !(n % 2 == 0 | good)", b"emax(-x, 1e3)^2 / pi"]
    seeds += [b'cTitle\r\na;"b"\r\n1,5;2\r\n\r\n-3;4e2\r\n', b"ca,b\n1,true\n2.5,false\nnan,0\n"]
    for array in (np.arange(9.0), np.ones((4, 2), ">i4", order="F")):
        np.save(stream := io.BytesIO(), array)
        seeds.append(b"n" + stream.getvalue())
    for index, seed in enumerate(seeds):
        (directory / str(index)).write_bytes(seed)


if __name__ == "__main__":
    if not Path(sys.argv[1]).exists():
        write_seeds(Path(sys.argv[1]))
    atheris.Setup(sys.argv, fuzz_input)
    atheris.Fuzz()
