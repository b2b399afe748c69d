"""Conversion of arrays, lists and tables of cells to the arrays of the native module."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import as_array, as_column, as_ids, is_on_gpu, is_scalar, to_device, to_numpy
from femtobarn._columns import as_table, flatten_column, flatten_table, require_matching_lists
from femtobarn._native import ArgumentError
from femtobarn.calo.keywords import ARRAY_KEYWORDS, OPTIONAL_COLUMN_DTYPES
from femtobarn.calo.nested_lists import flatten_lists
from femtobarn.files.event_columns import (
    convert_event_columns,
    find_event_columns,
    get_event_ids,
    sort_by_event,
)

#: The names of a column of cell identifiers, in order of preference.
CELL_ID_COLUMNS = ("id", "ids", "id64", "id32", "cellID", "cell_id")
#: The columns of a table that can name its cells, and the keyword of each.
CELL_COLUMNS = {"cell": "cells", "cells": "cells", **dict.fromkeys(CELL_ID_COLUMNS, "ids")}


class NativeEvents(NamedTuple):
    """The native arrays by name, and each event's "event" and "run" if the input has them."""

    arrays: dict[str, Any]
    ids: dict[str, NDArray[Any]]


def convert_events(cell_count: int, energy: Any, keywords: Mapping[str, Any]) -> NativeEvents:
    """Return the events of a call, as contiguous arrays of the native dtypes."""
    keyword_arrays = {
        name: value
        for name, value in keywords.items()
        if name in ARRAY_KEYWORDS and value is not None
    }
    table = as_table(energy, "energy")
    if table is None or "energy" not in table:
        return NativeEvents(_convert_columns(cell_count, {"energy": energy, **keyword_arrays}), {})

    columns = {name: table[name] for name in ("energy", *OPTIONAL_COLUMN_DTYPES) if name in table}
    if name := next((name for name in CELL_COLUMNS if name in table), None):
        columns[CELL_COLUMNS[name]] = table[name]
    columns |= keyword_arrays
    id_columns = find_event_columns(table)
    if "event" not in id_columns:
        if not columns.keys().isdisjoint(("cells", "ids")) and "offsets" not in columns:
            flat, offsets = flatten_column(columns["energy"], "energy")
            if offsets is None:  # a single event
                columns["offsets"] = [0, len(flat)]
        return NativeEvents(_convert_columns(cell_count, columns), {})

    ids = convert_event_columns(table, id_columns)
    flat, offsets = flatten_column(columns["energy"], "energy")
    if offsets is None and np.ndim(flat) == 1 and "offsets" not in columns:
        columns, ids = group_rows_by_event(flatten_table(columns, columns)[0], ids)
    arrays = _convert_columns(cell_count, columns)
    event_count = len(arrays["offsets"]) - 1 if "offsets" in arrays else len(arrays["energy"])
    for name, values in ids.items():
        if len(values) != event_count:
            counts = f"{len(values)} entries, but there are {event_count} events"
            raise ArgumentError(f"{name} has {counts}")
    return NativeEvents(arrays, ids)


def _separate_scalars(columns: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the columns that are arrays, and the optional ones that are scalars."""
    scalars = {
        name: value
        for name, value in columns.items()
        if name in OPTIONAL_COLUMN_DTYPES and is_scalar(value)
    }
    return {name: values for name, values in columns.items() if name not in scalars}, scalars


def group_rows_by_event(
    columns: dict[str, Any], ids: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort rows by their run and event `ids`; return the columns with offsets, and the ids."""
    event = ids["event"]
    if columns.keys().isdisjoint(("cells", "ids")):
        raise ArgumentError("the table has no column 'cell' or 'id'; add one to name the cells")
    columns, scalars = _separate_scalars(columns)
    for name, values in (columns | ids).items():
        if np.shape(values) != event.shape:
            raise ArgumentError(f"{name} has shape {np.shape(values)}, but event has {event.shape}")
    if "ids" in columns:
        columns["ids"] = as_ids(columns["ids"], "ids")
    order, offsets = sort_by_event(ids)
    if not isinstance(order, slice):
        ids = get_event_ids(ids, order)
        columns = {name: np.asanyarray(values)[order] for name, values in columns.items()}
    return columns | scalars | {"offsets": offsets}, get_event_ids(ids, offsets[:-1])


def _flatten_event_lists(
    cell_count: int, columns: dict[str, Any], is_sparse: bool
) -> dict[str, Any]:
    """Convert jagged columns to flat arrays with offsets, or to dense arrays."""
    flatten_value = flatten_lists if is_sparse else flatten_column
    flattened = {name: flatten_value(value, name) for name, value in columns.items()}
    list_offsets = {
        name: flat.offsets for name, flat in flattened.items() if flat.offsets is not None
    }
    result = {name: flat.values for name, flat in flattened.items()}
    for name, offsets in list_offsets.items():
        if is_sparse:
            expected_offsets = to_numpy(result.setdefault("offsets", offsets))
            require_matching_lists(
                name,
                offsets,
                "offsets" if "offsets" in columns else next(iter(list_offsets)),
                expected_offsets,
            )
        elif (invalid_events := np.flatnonzero(np.diff(offsets) != cell_count)).size:
            event = invalid_events[0]
            raise ArgumentError(
                f"{name} has {np.diff(offsets)[event]} entries for event {event}; give one "
                f"for each of the {cell_count} cells, or name them in cells or ids"
            )
        else:
            result[name] = result[name].reshape(-1, cell_count)
    return result


def _broadcast_scalar(value: Any, name: str, energy: Any) -> Any:
    """Return the column `name` with one value for all entries of `energy`, in the same memory."""
    scalar = as_array(to_numpy(value), name, OPTIONAL_COLUMN_DTYPES[name], shape=())
    if name == "noise" and not 0 < scalar < np.inf:
        raise ArgumentError(f"noise is {scalar}; give a finite, positive number")
    array = np.full(tuple(energy.shape), scalar)
    return to_device(array, f"cuda:{energy.__dlpack_device__()[1]}") if is_on_gpu(energy) else array


def _convert_columns(cell_count: int, columns: dict[str, Any]) -> dict[str, Any]:
    """Return `columns` with the native dtypes, after validating their shapes."""
    columns, scalars = _separate_scalars(columns)
    is_sparse = not columns.keys().isdisjoint(("offsets", "cells", "ids"))
    columns = _flatten_event_lists(cell_count, columns, is_sparse)
    arrays = {"energy": as_array(columns.pop("energy"), "energy", np.float32)}
    shape = tuple(arrays["energy"].shape)
    if is_sparse and len(shape) != 1:
        raise ArgumentError(f"energy has shape {shape}; sparse events need one flat array")
    if not is_sparse and (len(shape) not in (1, 2) or shape[-1] != cell_count):
        raise ArgumentError(
            f"energy has shape {shape}; it must have shape (n_events, {cell_count}), "
            "or come with offsets and cells"
        )
    for name, value in columns.items():
        if name == "offsets":
            arrays[name] = as_column(value, name, np.int64)
        elif name == "cells":
            arrays[name] = as_column(value, name, np.int32, length=shape[0])
        elif name == "ids":
            arrays[name] = as_ids(value, name)
        else:
            array = as_array(value, name, OPTIONAL_COLUMN_DTYPES[name])
            if len(shape) == 2 and not is_on_gpu(array) and array.shape == shape[1:]:
                array = np.broadcast_to(array, shape)
            arrays[name] = as_array(array, name, OPTIONAL_COLUMN_DTYPES[name], shape=shape)
    for name, value in scalars.items():
        arrays[name] = _broadcast_scalar(value, name, arrays["energy"])
    if is_sparse and len(arrays.get("offsets", ())) == 0:
        raise ArgumentError("sparse events need offsets, with one entry more than there are events")
    return arrays
