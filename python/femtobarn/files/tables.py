"""Tables in memory, as dicts of NumPy arrays: row selection, concatenation and reshaping.

A zero-dimensional array in a table is a scalar, such as the magnetic field, that applies to all
rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError

Array: TypeAlias = NDArray[Any]
Table: TypeAlias = dict[str, Array]

TEXT_KINDS = "UT"  # the values of `dtype.kind` for text
MAX_EXACT_FLOAT_INTEGER = 2**53  # float64 represents every integer up to this magnitude


def count_rows(table: Mapping[str, Array]) -> int:
    """Return the common length of the columns. Refuse scalars and unequal lengths."""
    lengths = {name: len(values) if values.ndim else None for name, values in table.items()}
    first_name = next(iter(lengths), "")
    for name, length in lengths.items():
        if length is None:
            raise ArgumentError(
                f"{name!r} is a scalar, but a column with a value per row is needed"
            )
        if length != lengths[first_name]:
            raise ArgumentError(
                f"{name!r} has {length} rows but {first_name!r} has {lengths[first_name]}"
            )
    return lengths.get(first_name) or 0


def take_rows(table: Table, rows: slice | Array) -> Table:
    """Return the selected `rows` of each column, and the scalars unchanged."""
    return {name: values[rows] if values.ndim else values for name, values in table.items()}


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of tables that have the same columns."""
    return {name: concatenate_column(name, [table[name] for table in tables]) for name in tables[0]}


def concatenate_column(name: str, chunks: Sequence[Array]) -> Array:
    """Concatenate the `chunks` of the column `name`. Refuse a promotion that rounds integers."""
    first = chunks[0]
    if first.ndim == 0:
        if any(not np.array_equal(chunk, first, equal_nan=True) for chunk in chunks[1:]):
            raise ArgumentError(f"the scalar {name!r} differs between the files")
        return first
    chunks = [chunk for chunk in chunks if chunk.size] or [first]
    if any(chunk.ndim == 0 or chunk.shape[1:] != chunks[0].shape[1:] for chunk in chunks):
        raise ArgumentError(f"the shape of {name!r} differs between the files")
    kinds = {chunk.dtype.kind for chunk in chunks}
    if kinds == {"i", "u"} and np.result_type(*chunks).kind == "f":
        if any((chunk < 0).any() for chunk in chunks):
            raise ArgumentError(f"the ids in {name!r} fit neither int64 nor uint64")
        chunks = [chunk.astype(np.uint64, copy=False) for chunk in chunks]
    if "f" in kinds:
        for chunk in (chunk for chunk in chunks if chunk.dtype.kind in "iu" and chunk.size):
            if max(int(chunk.max()), -int(chunk.min())) > MAX_EXACT_FLOAT_INTEGER:
                raise ArgumentError(
                    f"{name!r} mixes floats with integers above 2^53, which would be rounded"
                )
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def split_vector_columns(table: Mapping[str, Array]) -> Table:
    """Replace each column that has several values per row with `name_0`, `name_1` and so on."""
    columns = {}
    for name, values in table.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            for flat_index, index in enumerate(np.ndindex(values.shape[1:])):
                columns[f"{name}_{flat_index}"] = values[(slice(None), *index)]
    return columns


def convert_to_labels(values: Array) -> Array:
    """Return `values` as fixed-width text, which every output format can store."""
    is_bytes = values.dtype.kind == "S"
    text = np.strings.decode(values, "utf-8", "replace") if is_bytes else values.astype("T")
    return np.asarray(text).astype(f"U{np.max(np.strings.str_len(text), initial=1)}")
