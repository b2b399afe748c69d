"""Conversion of nested lists to flat arrays with offsets, for sparse events and neighbours."""

from itertools import chain
from typing import Any

import numpy as np

from femtobarn._arrays import as_column, is_scalar
from femtobarn._columns import FlatColumn, flatten_column, require_matching_lists
from femtobarn._native import ArgumentError

_NEIGHBOUR_DTYPES = {"offsets": np.int64, "cells": np.int32, "kinds": np.uint16}
_NEIGHBOUR_USAGE = (
    "give (offsets, cells, kinds), (cells, kinds) with a list for each cell, "
    "or a list of cells for each cell"
)


def flatten_lists(value: Any, name: str) -> FlatColumn:
    """Flatten a column, which may also be a Python list of lists, tuples, sets or arrays."""
    is_object_array = isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1
    if not (isinstance(value, list | tuple) or is_object_array):
        return flatten_column(value, name)
    if len(value) == 0 or not all(map(_is_collection, value)):
        return FlatColumn(value)
    offsets = np.cumsum([0, *map(len, value)], dtype=np.int64)
    return FlatColumn(list(chain.from_iterable(value)), offsets)


def convert_neighbours(neighbours: Any, cell_count: int) -> tuple[Any, Any, Any]:
    """Return (offsets, cells, kinds) for any form of the argument `neighbours`.

    `kinds` is empty if none were given.
    """
    if not _is_collection(neighbours) or isinstance(neighbours, dict):
        raise ArgumentError(f"neighbours is a {type(neighbours).__name__}; {_NEIGHBOUR_USAGE}")
    arrays = _unpack_neighbours(neighbours, cell_count)
    offsets, cells, kinds = (
        as_column(values, f"the neighbour {name}", dtype)
        for values, (name, dtype) in zip(arrays, _NEIGHBOUR_DTYPES.items(), strict=True)
    )
    return offsets, cells, kinds


def _is_collection(value: Any) -> bool:
    return hasattr(value, "__len__") and not is_scalar(value)


def _flatten_cell_lists(value: Any, name: str) -> FlatColumn:
    """Flatten `value` with `flatten_lists`, treating the rows of a matrix as lists."""
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return FlatColumn(value.ravel(), np.arange(len(value) + 1) * value.shape[1])
    return flatten_lists(value, name)


def _unpack_neighbours(neighbours: Any, cell_count: int) -> tuple[Any, Any, Any]:
    if isinstance(neighbours, list | tuple) and all(map(_is_collection, neighbours[:1])):
        # With three cells, the list of cell 0 is shorter than an array of offsets.
        if len(neighbours) == 3 and (cell_count != 3 or len(neighbours[0]) > 2):
            return neighbours[0], neighbours[1], neighbours[2]
        if len(neighbours) == 2:
            cells, offsets = _flatten_cell_lists(neighbours[0], "cells")
            if offsets is not None:
                return offsets, cells, _flatten_kinds(neighbours[1], offsets)
    cells, offsets = _flatten_cell_lists(neighbours, "neighbours")
    if offsets is None or len(offsets) != cell_count + 1:
        raise ArgumentError(
            f"neighbours has {len(neighbours)} parts for {cell_count} cells; {_NEIGHBOUR_USAGE}"
        )
    return offsets, cells, []


def _flatten_kinds(kinds: Any, cell_offsets: Any) -> Any:
    """Return a kind for each neighbour, from one list for each cell or from one scalar."""
    if isinstance(kinds, int) or is_scalar(kinds):
        return np.full(cell_offsets[-1], kinds)
    values, offsets = _flatten_cell_lists(kinds, "kinds")
    if offsets is not None:
        require_matching_lists("kinds", offsets, "cells", cell_offsets)
    elif len(values) == len(cell_offsets) - 1:  # one kind for all the neighbours of each cell
        return np.repeat(values, np.diff(cell_offsets))
    return values
