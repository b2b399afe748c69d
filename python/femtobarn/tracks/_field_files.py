"""The layouts of field maps in files: a table with a row for each node, or arrays of a grid."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn.files import reading
from femtobarn.files.input_file import InputFile

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_TESLA_PER_UNIT = {"T": 1.0, "mT": 1e-3, "kG": 0.1, "G": 1e-4}
_GRID_NAMES = ("field", "values", "b")
_COLUMN_NAMES = ("x", "y", "z", "r", "bx", "by", "bz", "br", "values")

Arrays = dict[str, NDArray[Any]]


def read_grid(
    path: str | os.PathLike[str], columns: Mapping[str, str], length_unit: str, field_unit: str
) -> Arrays:
    """Return the arguments of `FieldMap` for a file, in mm and tesla."""
    length_scale = _get_unit(length_unit, "length_unit", _MM_PER_UNIT)
    field_scale = _get_unit(field_unit, "field_unit", _TESLA_PER_UNIT)
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"path is {path!r}; give the name of a file")
    path = os.fspath(path)
    stored_names = reading.column_names(path)
    sources = _match_columns(stored_names, columns)
    for axes in ("xyz", "rz"):
        components = [f"b{axis}" for axis in axes]
        if not sources.keys() >= set(components):
            components = ["values"]
        if sources.keys() >= {*axes, *components}:
            break
    else:
        raise ArgumentError(
            f"{path}: a field map needs the columns x, y, z, Bx, By and Bz, or r, z, Br and Bz; "
            f"the file has {', '.join(stored_names)}; name them with FieldMap.read(columns=...)"
        )
    arrays = _read_arrays(path, {name: sources[name] for name in (*axes, *components)})
    if axes == "rz" and "bphi" in sources and _read_arrays(path, {"b": sources["bphi"]})["b"].any():
        raise ArgumentError(f"{path}: an r-z map cannot hold Bphi; give a grid in x, y and z")
    if len({arrays[name].shape for name in components}) > 1:
        raise ArgumentError(f"{path}: the field's components differ in shape")
    values = (
        arrays["values"] if "values" in arrays else np.stack([arrays[c] for c in components], -1)
    )
    nodes = {axis: arrays[axis] for axis in axes}
    if values.ndim == 2:
        nodes, values = _arrange_rows(path, nodes, values)
    return {axis: nodes[axis] * length_scale for axis in axes} | {"values": values * field_scale}


def _get_unit(unit: str, name: str, scales: Mapping[str, float]) -> float:
    if not isinstance(unit, str) or unit not in scales:
        raise ArgumentError(f"{name} {unit!r} is unknown; use {' or '.join(map(repr, scales))}")
    return scales[unit]


def _normalize_name(name: str) -> str:
    key = re.sub(r"[\s_#]", "", name).lower()
    return "values" if key in _GRID_NAMES else key


def _match_columns(stored_names: Sequence[str], columns: Mapping[str, str]) -> dict[str, str]:
    """Return the stored name or the expression for each normalised name."""
    for name in columns:
        if _normalize_name(str(name)) not in _COLUMN_NAMES:
            raise ArgumentError(f"columns has the key {name!r}; use {', '.join(_COLUMN_NAMES)}")
    sources = {_normalize_name(name): name for name in reversed(stored_names)}
    return sources | {_normalize_name(name): source for name, source in columns.items()}


def _read_arrays(path: str, sources: Mapping[str, str]) -> Arrays:
    """Read the arrays of an archive one by one, because their shapes differ."""
    names = list(sources.values())
    table: Arrays = {}
    for group in [[name] for name in names] if InputFile(path).is_archive else [names]:
        table |= reading.read(path, group)
    return {name: np.asarray(table[source], np.float64) for name, source in sources.items()}


def _arrange_rows(path: str, coordinates: Arrays, values: NDArray[Any]) -> tuple[Arrays, Any]:
    """Return the axes and the grid of a table with a row for each node, in any order."""
    axes, indices = {}, []
    for name, column in coordinates.items():
        if column.shape != values.shape[:1] or not len(column):
            raise ArgumentError(
                f"{path}: the field map's column {name} has shape {column.shape} and its field "
                f"{values.shape}; give a row for each node"
            )
        if not np.isfinite(column).all():
            raise ArgumentError(
                f"{path}: the field map's column {name} has NaN or infinity at row index "
                f"{np.argmin(np.isfinite(column))}; give finite coordinates"
            )
        distinct = np.unique(column)
        # Coordinates that differ only by rounding errors belong to one node.
        axes[name] = distinct[np.diff(distinct, prepend=-np.inf) > 1e-6 * np.ptp(distinct)]
        indices.append(np.searchsorted(axes[name], column, side="right") - 1)
    shape = tuple(map(len, axes.values()))
    if math.prod(shape) > 2 * len(values):
        raise ArgumentError(
            f"{path}: the field map's {len(values)} rows do not fill a grid: they have "
            f"{' x '.join(map(str, shape))} distinct values of {', '.join(axes)}"
        )
    flat_index = np.ravel_multi_index(indices, shape)
    row_counts = np.bincount(flat_index, minlength=math.prod(shape))
    if (row_counts != 1).any():
        node = int(np.argmax(row_counts != 1))
        location = ", ".join(
            f"{name} = {axis[index]:g}"
            for (name, axis), index in zip(axes.items(), np.unravel_index(node, shape), strict=True)
        )
        raise ArgumentError(
            f"{path}: the field map has {row_counts[node]} rows for the node {location}; give one "
            "row for each node of the grid"
        )
    return axes, values[np.argsort(flat_index)].reshape(*shape, -1)
