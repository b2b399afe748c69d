"""List-valued columns, such as the muons of an event: element selection and flattening."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from femtobarn.files.tables import Array

Key = TypeVar("Key")


class Column(NamedTuple):
    """A column whose variable-length lists are flattened.

    Attributes:
        name: The column name, for messages.
        values: The innermost elements.
        lengths: The lengths of the lists at each level of nesting, outermost first.
        missing: A mask of the rows whose list lacks the selected element; None if no row does.
    """

    name: str
    values: Array
    lengths: tuple[Array, ...] = ()
    missing: Array | None = None


def select_element(column: Column, index: int) -> Column:
    """Return element `index` of each row's list or array, from the end if `index` < 0."""
    name, values, lengths, missing = column
    if not lengths:
        if values.ndim < 2:
            raise ValueError(f"column {name!r} holds no lists, so it has no element [{index}]")
        if not -values.shape[1] <= index < values.shape[1]:
            raise ValueError(f"column {name!r} has {values.shape[1]} elements, and no [{index}]")
        return Column(name, values[:, index], (), missing)
    outer_lengths, *inner_lengths = lengths
    is_present = outer_lengths >= np.int64(-index if index < 0 else index + 1)
    end_offsets = np.cumsum(outer_lengths, dtype=np.int64)
    positions = (end_offsets if index < 0 else end_offsets - outer_lengths)[is_present] + index
    if not inner_lengths:
        selected = np.zeros((len(outer_lengths), *values.shape[1:]), values.dtype)
        if values.dtype.kind == "f":
            selected[~is_present] = np.nan
        selected[is_present] = values[positions]
        return Column(name, selected, (), None if is_present.all() else ~is_present)
    is_kept = np.zeros(len(inner_lengths[0]), bool)
    is_kept[positions] = True
    kept_lengths = []
    for level in inner_lengths:
        kept_lengths.append(level[is_kept])
        is_kept = np.repeat(is_kept, level)
    new_outer_lengths = np.zeros(len(outer_lengths), np.int64)  # a missing list counts as empty
    new_outer_lengths[is_present] = kept_lengths[0]
    return Column(name, values[is_kept], (new_outer_lengths, *kept_lengths[1:]))


def explode_lists(
    columns: Mapping[Key, Column], describe_entry: Callable[[int], str]
) -> tuple[dict[Key, Column], Array | None]:
    """Give each innermost list element a row, and repeat the less deeply nested columns to match.

    Returns:
        The columns, and the entry index of each row, which is None if there are no lists.
    """
    exploded, entries = dict(columns), None
    while list_columns := [column for column in exploded.values() if column.lengths]:
        first = list_columns[0]
        for other in list_columns[1:]:
            if (rows := np.flatnonzero(other.lengths[0] != first.lengths[0])).size:
                location = describe_entry(int(rows[0] if entries is None else entries[rows[0]]))
                raise ValueError(
                    f"{location}: the lists {first.name!r} and {other.name!r} differ in length"
                )
        parents = np.repeat(np.arange(len(first.lengths[0])), first.lengths[0])
        entries = parents if entries is None else entries[parents]
        for key, (name, values, lengths, missing) in exploded.items():
            if lengths:
                exploded[key] = Column(name, values, lengths[1:])
            else:
                missing = None if missing is None else missing[parents]
                exploded[key] = Column(name, values[parents], (), missing)
    return exploded, entries
