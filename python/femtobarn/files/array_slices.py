"""Chunks of arrays that are sliced on disk: memory maps and HDF5 datasets."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from femtobarn.files.source import Chunk, FileRange, make_row_numbering
from femtobarn.files.tables import Array


def iter_array_chunks(
    columns: Mapping[str, tuple[Any, str | None]], file_range: FileRange, chunk_bytes: int
) -> Iterator[Chunk]:
    """Yield the rows of `file_range`. A column is an array and, if it is structured, a field."""
    arrays = {id(array): array for array, _ in columns.values()}
    lengths = {name: array.shape[0] for name, (array, _) in columns.items() if array.shape}
    if len(set(lengths.values())) > 1:
        description = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise ValueError(f"the columns differ in their number of rows: {description}")
    row_count = max(lengths.values(), default=0)
    row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays.values())
    rows = file_range.select_indices(row_count)
    chunk_rows = max(1, chunk_bytes // max(1, row_bytes))
    for start in rows[::chunk_rows] or [rows.stop]:
        stop = min(start + chunk_rows, rows.stop)
        slices = {
            key: array[start:stop] if array.shape else array[...] for key, array in arrays.items()
        }
        table = {
            name: _copy_values(slices[id(array)] if field is None else slices[id(array)][field])
            for name, (array, field) in columns.items()
        }
        yield Chunk(table, stop / max(1, row_count), make_row_numbering(start), "index")


def _copy_values(values: Array) -> Array:
    """Copy `values` to a contiguous array. h5py returns variable-length text as objects."""
    is_text = values.dtype.hasobject and all(isinstance(item, bytes) for item in values.flat[:1])
    return np.array(values, bytes if is_text else None, order="C")
