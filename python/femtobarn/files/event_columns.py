"""The columns that identify an event: its number and, optionally, its run's number or label."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from femtobarn._arrays import as_ids, to_numpy
from femtobarn._native import ArgumentError
from femtobarn.files.tables import Array, Table, convert_to_labels

ID_COLUMNS = ("run", "event")

_SUFFIX = r"([_ ]?(id|number|no|num|nr))?"
_PATTERNS = {
    "run": re.compile(rf"(.*/)?run{_SUFFIX}", re.IGNORECASE),
    "event": re.compile(rf"(.*/)?(event|evt){_SUFFIX}", re.IGNORECASE),
}


def find_event_columns(names: Iterable[Any], event: str | None = None) -> dict[str, str]:
    """Map "run" and "event" to the matching items of `names`, omitting one that has no match.

    Args:
        names: A table's column names.
        event: The name of the event column, which overrides the recognised spellings.
    """
    text_names = [name for name in names if isinstance(name, str)]
    if event is not None and event not in text_names:
        raise ArgumentError(f"the table has no column {event!r}, which `event=` names")
    stored_names = {}
    for role, pattern in _PATTERNS.items():
        matches = [name for name in text_names if name != event and pattern.fullmatch(name)]
        if role == "event" and event is not None:
            matches = [event]
        matches = [name for name in matches if name.lower() == role] or matches
        matches = [role] if role in matches else matches
        if len(matches) > 1:
            remedy = "select one with `event=`" if role == "event" else "rename one to 'run'"
            raise ArgumentError(f"{' and '.join(matches)} could each be the {role}; {remedy}")
        if matches:
            stored_names[role] = matches[0]
    return stored_names


def convert_event_columns(table: Mapping[Any, Any], stored_names: Mapping[str, str]) -> Table:
    """Return the columns that `find_event_columns` located, as integers or run labels."""
    ids = {}
    for role, name in stored_names.items():
        try:
            ids[role] = to_numpy(as_ids(table[name], name))
        except ArgumentError:
            if role != "run" or (values := to_numpy(table[name])).ndim != 1:
                raise
            ids[role] = convert_to_labels(values)
    return ids


def get_event_ids(table: Mapping[str, Array], rows: Array | slice = slice(None)) -> Table:
    """Return the selected `rows` of the columns "run" and "event", where the table has them."""
    return {name: table[name][rows] for name in ID_COLUMNS if name in table}


def make_group_keys(run: Array | None, ids: Array) -> Array:
    """Return a 64-bit key for each pair of a run and an id.

    Keys are exact within a run. Each run offsets its ids by a hash (SplitMix64's finaliser), so two
    pairs of different runs collide with probability 2^-64.
    """
    if run is None:
        return ids
    run_starts = np.flatnonzero(np.r_[len(run) > 0, run[1:] != run[:-1]])
    offsets = (
        _hash_labels(run[run_starts])
        if run.dtype.kind == "U"
        else run[run_starts].astype(np.uint64)
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        offsets = (offsets ^ (offsets >> np.uint64(shift))) * np.uint64(factor)
    keys = np.repeat(offsets, np.diff(np.r_[run_starts, len(run)]))
    keys += ids.view(np.uint64)
    return keys


def _hash_labels(labels: Array) -> Array:
    """Return a 64-bit hash of each label, which is the same in every process."""
    distinct, indices = np.unique(labels, return_inverse=True)
    digests = (hashlib.blake2b(label.encode(), digest_size=8).digest() for label in distinct)
    return np.frombuffer(b"".join(digests), np.uint64)[indices]


def sort_by_event(ids: Mapping[str, Array]) -> tuple[Array | slice, Array]:
    """Return the stable order of the rows by the columns `ids`, and each event's offset in it.

    The order is a slice if the rows are sorted already.
    """
    columns = list(ids.values())
    is_descending: Any = np.False_
    is_tied: Any = np.True_
    for values in columns:
        is_descending = is_descending | (is_tied & (values[1:] < values[:-1]))
        is_tied = is_tied & (values[1:] == values[:-1])
    order: Array | slice = slice(None)
    if is_descending.any():
        order = np.lexsort(columns[::-1])
        columns = [values[order] for values in columns]
        is_tied = np.logical_and.reduce([values[1:] == values[:-1] for values in columns])
    return order, np.flatnonzero(np.r_[True, ~is_tied, True][: len(columns[0]) + 1])
