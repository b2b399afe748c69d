"""Converts tables and files of events to the columns that the native module takes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from femtobarn._arrays import as_array, convert_like, to_numpy
from femtobarn._columns import flatten_table
from femtobarn._native import ArgumentError
from femtobarn.stats.arguments import (
    require_integer,
    require_list,
    require_named_items,
    require_str,
)
from femtobarn.stats.category import CategoryNames

Categories: TypeAlias = Mapping[str, Sequence[str]]
"""For each category column with named categories, their names in the order of their numbers."""

UnknownLabels: TypeAlias = dict[str, set[str]]
"""For each such column, labels in the data that are not among the model's names."""

_LABEL_SAMPLE_SIZE = 10_000  # rows
_MAX_LISTED_LABELS = 5
_Path: TypeAlias = str | os.PathLike[str]
_LABEL_TYPES = (str, bytes, int, np.integer)


class Files:
    """A lazy reference to events in files, as the data of a fit.

    With `client=`, the Dask workers read the files.

    Args:
        paths: A path, a glob pattern or a list of them, as for `femtobarn.files.read`.
        columns: For each observable or weight that is stored under another name, the column or
            the expression of columns to read.
        cut: A selection expression; only the rows that pass it are read.
        per_part: With `client=`, the number of consecutive files in each partition.
    """

    def __init__(
        self,
        paths: _Path | Sequence[_Path],
        *,
        columns: Mapping[str, str] | None = None,
        cut: str | None = None,
        per_part: int = 1,
    ) -> None:
        path_list = (
            [paths] if isinstance(paths, str | os.PathLike) else require_list(paths, "paths")
        )
        self.paths = [
            require_str(os.fspath(p) if isinstance(p, os.PathLike) else p, "a path")
            for p in path_list
        ]
        self.columns = {
            name: require_str(column, f"the column of '{name}'")
            for name, column in require_named_items(columns, "columns")
        }
        self.cut = None if cut is None else require_str(cut, "cut")
        self.per_part = require_integer(per_part, "per_part", 1)

    def _read_columns(self, names: Sequence[str]) -> dict[str, Any]:
        from femtobarn import files

        if unknown := set(self.columns) - set(names):
            raise ArgumentError(f"columns names '{min(unknown)}', which the fit does not use")
        stored_names = {name: self.columns.get(name, name) for name in names}
        table = files.read(self.paths, list(dict.fromkeys(stored_names.values())), cut=self.cut)
        return {name: table[column] for name, column in stored_names.items()}

    def _split_files(self) -> list["Files"]:
        """Return the files of each partition, with paths that any worker can resolve."""
        from femtobarn import files

        paths = [path.make_absolute() for path in files.expand_paths(self.paths)]
        return [
            Files(paths[first : first + self.per_part], columns=self.columns, cut=self.cut)
            for first in range(0, len(paths), self.per_part)
        ]

    def __repr__(self) -> str:
        return f"Files({self.paths[0] if len(self.paths) == 1 else self.paths!r})"


def as_float_column(values: Any, name: str) -> Any:
    """Return `values` as a one-dimensional float64 or float32 array, on their own device."""
    return as_array(values, name, np.float64, np.float32, shape=(None,))


def encode_labels(
    labels: Any, names: Sequence[str], name: str, unknown_labels: set[str] | None = None
) -> Any:
    """Return the index of each label in `names`, or -1 for a label that `names` lacks.

    `name` describes the column in error messages. `unknown_labels` receives a sample of the
    labels that became -1.
    """
    label_array = np.array(labels, object) if isinstance(labels, list | tuple) else to_numpy(labels)
    for row, label in enumerate(label_array.flat if label_array.dtype.kind == "O" else ()):
        if not isinstance(label, _LABEL_TYPES):
            raise ArgumentError(f"{name} has a null in row {row}: {label!r} names no category")
    label_array = label_array.astype(str, copy=False)
    order = np.argsort(names)
    sorted_names = np.array(names)[order]
    indices = np.searchsorted(sorted_names, label_array).clip(max=len(sorted_names) - 1)
    is_known = sorted_names[indices] == label_array
    if unknown_labels is not None:
        unknown_labels.update(np.unique(label_array[~is_known][:_LABEL_SAMPLE_SIZE]).tolist())
    return np.where(is_known, order[indices], -1)


def _encode_states(column: Any, states: Mapping[str, int], name: str) -> Any:
    """Return the values of a column that holds the names of `states`, or else the column itself."""
    labels = np.asarray(column) if isinstance(column, list | tuple) else column
    if getattr(getattr(labels, "dtype", None), "kind", "O") not in "OSUT":
        return column
    if not hasattr(labels, "__cuda_array_interface__"):
        labels = to_numpy(labels)
    if not isinstance(labels, np.ndarray) or not isinstance(next(labels.flat, 0), str | bytes):
        return column
    unknown_labels: set[str] = set()
    indices = encode_labels(labels, list(states), name, unknown_labels)
    if unknown_labels:
        raise ArgumentError(
            f"{name} has the label {min(unknown_labels)!r}; the states of its Category are "
            + ", ".join(map(repr, states))
        )
    return np.array(list(states.values()), float)[indices]


def format_category_names(
    categories: Categories, unknown_labels: UnknownLabels
) -> dict[str, dict[int, str]]:
    """Return the text for each category's number in the native module's messages."""
    texts = {
        column: {number: repr(str(name)) for number, name in enumerate(names)}
        for column, names in categories.items()
    }
    for column, labels in unknown_labels.items():
        quoted_labels = [repr(label) for label in sorted(labels)]
        quoted_labels[_MAX_LISTED_LABELS:] = (
            ["..."] if len(quoted_labels) > _MAX_LISTED_LABELS else []
        )
        texts[column][-1] = ", ".join(quoted_labels)
    return texts


def find_columns(data: Any, names: Iterable[str]) -> dict[str, Any]:
    """Return the columns of `data` that `names` lists, unconverted. Missing ones are omitted."""
    if isinstance(data, Files):
        return data._read_columns(list(names))
    if isinstance(data, str | os.PathLike):
        raise ArgumentError("the data must map names to values; for files, give stats.Files(paths)")
    if (
        isinstance(data, list | tuple)
        or getattr(getattr(data, "dtype", None), "names", 0) is None
        or not hasattr(data, "__getitem__")
    ):
        raise ArgumentError("the data must map each observable's name to its values")
    columns = {}
    for name in names:
        try:
            columns[name] = data[name]
        except (KeyError, IndexError, ValueError):
            continue
        except TypeError:
            raise ArgumentError(f"a {type(data).__name__} has no columns by name") from None
    return columns


def read_events(
    data: Any,
    names: Sequence[str],
    categories: Categories,
    weights: Any = None,
    unknown_labels: UnknownLabels | None = None,
) -> tuple[dict[str, Any], Any]:
    """Return the named columns that a table has, and the weights, for the native module.

    The weights may name another column. Lists give an event for each element, as they do in files.
    `unknown_labels` receives the labels that `categories` lacks.
    """
    table = find_columns(data, [*names, weights] if isinstance(weights, str) else names)
    if isinstance(weights, str):
        if weights not in table:
            raise ArgumentError(f"the data have no column '{weights}' for the weights")
        weights = table[weights]
    descriptions = {name: f"column '{name}'" for name in names if name in table}
    described_columns = {description: table[name] for name, description in descriptions.items()}
    if weights is not None:
        described_columns["weights"] = weights
    flat_columns, _ = flatten_table(described_columns, described_columns)
    for name, description in descriptions.items():
        if name in categories:
            unknown = None if unknown_labels is None else unknown_labels.setdefault(name, set())
            flat_columns[description] = encode_labels(
                flat_columns[description], categories[name], description, unknown
            )
        elif isinstance(categories, CategoryNames) and name in categories.states:
            flat_columns[description] = _encode_states(
                flat_columns[description], categories.states[name], description
            )
    flat_columns = {
        description: as_float_column(values, description)
        for description, values in flat_columns.items()
    }
    return {
        name: flat_columns[description] for name, description in descriptions.items()
    }, flat_columns.get("weights")


def convert_like_columns(result: Any, columns: Mapping[str, Any]) -> Any:
    """Return a result on the GPU as an array of the library that the columns came from."""
    return convert_like(result, next(iter(columns.values()), None))
