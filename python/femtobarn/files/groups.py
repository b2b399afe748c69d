"""Streaming of rows in complete groups, such as the hits of a track or the cells of an event.

A run, in this module, is a sequence of consecutive rows with equal keys.
"""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from femtobarn._arrays import as_array
from femtobarn._native import ArgumentError
from femtobarn.files import input_file, npz
from femtobarn.files.event_columns import ID_COLUMNS, make_group_keys
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import WHOLE_FILE, Chunk, FileRange
from femtobarn.files.tables import Array, Table, concatenate_tables, take_rows

TableWithProgress = tuple[Table, float]  # rows, and the fraction of the file read after them
RangeReader = Callable[[FileRange], Iterator[TableWithProgress]]

GROUP_KEY = " group"  # the key column; the leading space avoids a clash with a requested column
MAX_ROWS = 10_000_000  # the default limit on the rows in memory
_BUCKET_BITS = 7
_BUCKET_MEMORY_BYTES = 1 << 15
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so the multiplication is a bijection


class NonContiguousGroupError(ArgumentError):
    """The rows of a group are not contiguous, so the whole file must be loaded and sorted."""


@dataclass(frozen=True)
class GroupBatch:
    """Rows that form complete groups.

    Attributes:
        table: The rows.
        offsets: The first row of each group, followed by the row count. None if the batch is a
            whole file whose groups are not contiguous.
        keys: The key of each group, for detecting a repeat in another batch. None if there can be
            no repeat.
        first_row: The number of rows in earlier batches.
        progress: The fraction of the file that has been read at the end of this batch.
    """

    table: Table
    offsets: Array | None
    keys: Array | None
    first_row: int
    progress: float


def find_run_offsets(keys: Array) -> Array:
    """Return the index at which each run of equal `keys` starts, followed by `len(keys)`."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True][: len(keys) + 1])


def add_event_keys(chunk: Chunk, item_column: str) -> Table:
    """Return a chunk's columns with an "event" and a "run" for each row, where the file has them.

    `item_column` is a column with a row for each hit or cell. If the file has events, the added
    column `GROUP_KEY` identifies each row's event. An entry with a list or an array of items is
    always one event, even if another entry has the same number. Without an event column, such an
    entry is numbered by its index.
    """
    table = dict(chunk.columns)
    items = table[item_column]
    if items.ndim == 0:
        raise ArgumentError(f"{item_column} has shape (); it needs a value for each row")
    row_count = len(items)
    for name in table.keys() & ID_COLUMNS:
        if table[name].ndim == 0:
            table[name] = np.full(row_count, table[name])
        elif table[name].shape != (row_count,):
            raise ArgumentError(
                f"{name!r} has shape {table[name].shape} and {item_column!r} {items.shape}; give "
                f"one {name} number for each row"
            )
    if items.ndim > 1 or (item_column in chunk.list_columns and "event" not in chunk.list_columns):
        table[GROUP_KEY] = chunk.get_row_numbers(np.arange(row_count))
        table.setdefault("event", table[GROUP_KEY])
    elif "event" in table:
        table[GROUP_KEY] = make_group_keys(table.get("run"), table["event"])
    return table


def _has_duplicates(keys: Array) -> bool:
    if (keys[1:] > keys[:-1]).all():
        return False
    sorted_keys = np.sort(keys)
    return bool((sorted_keys[1:] == sorted_keys[:-1]).any())


def iter_groups_by_key(
    read_range: RangeReader,
    key_column: str,
    file_range: FileRange,
    max_rows: int,
    load_whole_file: bool,
) -> Iterator[GroupBatch]:
    """Yield the groups of a file range, where a group is the rows with one value of `key_column`.

    The rows may be in any order if the file has at most `max_rows` rows, and is a single chunk or
    `load_whole_file` is set. Otherwise each group must be contiguous. The caller verifies that
    across batches, by passing `GroupBatch.keys` to a `DuplicateKeyDetector`.

    Args:
        read_range: Yields at least one table for any range of the file.
        key_column: The name of the column of group keys.
        file_range: The range whose groups are yielded.
        max_rows: The limit on the rows of one group, and of a file that is loaded whole.
        load_whole_file: Whether to accumulate up to `max_rows` rows in one batch.

    Raises:
        NonContiguousGroupError: A key occurs in two runs of one batch that is not the whole file,
            or that has more than `max_rows` rows.
        ArgumentError: A group has more than `max_rows` rows.
    """
    first_row = 0
    tables = _iter_owned_rows(read_range, key_column, file_range)
    min_rows = max_rows if load_whole_file else 0
    for table, progress, is_last in _align_to_runs(tables, key_column, min_rows, max_rows):
        offsets = find_run_offsets(table[key_column])
        _check_group_size(np.diff(offsets).max(initial=0), max_rows)
        keys = table[key_column][offsets[:-1]]
        is_whole_file = is_last and first_row == 0 and file_range == WHOLE_FILE
        if not _has_duplicates(keys):
            yield GroupBatch(table, offsets, None if is_whole_file else keys, first_row, progress)
        elif is_whole_file and len(table[key_column]) <= max_rows:
            yield GroupBatch(table, None, None, first_row, progress)
        else:
            raise NonContiguousGroupError
        first_row += len(table[key_column])


def _check_group_size(row_count: int, max_rows: int) -> None:
    if row_count > max_rows:
        raise ArgumentError(
            f"one event or track has more than {max_rows:,} rows; separate the events with "
            "a column 'event', or raise `max_rows=`"
        )


def _iter_owned_rows(
    read_range: RangeReader, key_column: str, file_range: FileRange
) -> Iterator[TableWithProgress]:
    """Yield the rows that a range owns. Its first run may start earlier, so the range skips it."""
    tables = _iter_range_and_next_run(read_range, key_column, file_range)
    if file_range.start == 0:
        return tables
    return ((tail, progress) for _, tail, progress in _split_first_run(tables, key_column))


def _iter_range_and_next_run(
    read_range: RangeReader, key_column: str, file_range: FileRange
) -> Iterator[TableWithProgress]:
    """Yield a range's rows, then the next run. An empty range gets none, unless it is the first."""
    owns_next_run, progress = file_range.start == 0, 0.0
    for table, progress in read_range(file_range):
        owns_next_run |= len(table[key_column]) > 0
        yield table, progress
    if owns_next_run and file_range.stop < file_range.denominator:
        for head, tail, _ in _split_first_run(read_range(file_range.get_remainder()), key_column):
            yield head, progress
            if len(tail[key_column]):
                return


def _split_first_run(
    tables: Iterator[TableWithProgress], key_column: str
) -> Iterator[tuple[Table, Table, float]]:
    """Split each table into the rows that belong to the stream's first run, and the later rows."""
    first_key, run_has_ended = None, False
    for table, progress in tables:
        keys, head_length = table[key_column], 0
        if len(keys) and not run_has_ended:
            first_key = keys[0] if first_key is None else first_key
            run_has_ended = bool((is_different := keys != first_key).any())
            head_length = int(is_different.argmax()) if run_has_ended else len(keys)
        head, tail = slice(head_length), slice(head_length, None)
        yield take_rows(table, head), take_rows(table, tail), progress


def _align_to_runs(
    tables: Iterator[TableWithProgress], key_column: str, min_rows: int, max_rows: int
) -> Iterator[tuple[Table, float, bool]]:
    """Rebatch tables so that none ends inside a run. Yield (table, progress, is_last)."""
    first_table, progress = next(tables)
    row_count = len(first_table[key_column])
    pending = [first_table] if row_count else []
    for table, next_progress in tables:
        if len(table[key_column]) == 0:
            continue
        if row_count > min_rows:
            keys = pending[-1][key_column]
            last_run_start = find_run_offsets(keys)[-2]
            if last_run_start > 0 or (len(pending) > 1 and pending[-2][key_column][-1] != keys[0]):
                complete = [*pending[:-1], take_rows(pending[-1], slice(last_run_start))]
                pending = [take_rows(pending[-1], slice(last_run_start, None))]
                row_count = len(keys) - last_run_start
                yield concatenate_tables(complete), progress, False
            else:
                _check_group_size(row_count, max_rows)
        pending.append(table)
        row_count, progress = row_count + len(table[key_column]), next_progress
    last_table = concatenate_tables(pending or [first_table])
    del pending
    yield last_table, progress, True


class DuplicateKeyDetector(contextlib.ExitStack):
    """Detects a repeated key in bounded memory, by hash partitioning into temporary files."""

    def __init__(self) -> None:
        super().__init__()
        self._buckets = [
            self.enter_context(tempfile.SpooledTemporaryFile(_BUCKET_MEMORY_BYTES))  # noqa: SIM115
            for _ in range(1 << _BUCKET_BITS)
        ]

    def add_keys(self, keys: Array) -> None:
        """Record 64-bit `keys`."""
        hashes = np.sort(keys.view(np.uint64) * _HASH_MULTIPLIER)
        bucket_indices = np.arange(len(self._buckets), dtype=np.uint64)
        lower_bounds = bucket_indices << np.uint64(64 - _BUCKET_BITS)
        ranges = itertools.pairwise([*np.searchsorted(hashes, lower_bounds), len(hashes)])
        for bucket, (start, stop) in zip(self._buckets, ranges, strict=True):
            bucket.write(hashes[start:stop].data)

    def require_unique_keys(self) -> None:
        """Raise `NonContiguousGroupError` if a key was recorded twice."""
        for bucket in self._buckets:
            bucket.seek(0)
            if _has_duplicates(np.frombuffer(bucket.read(), np.uint64)):
                raise NonContiguousGroupError


def iter_groups_by_offsets(
    file: InputFile,
    names: Sequence[str],
    per_group_names: Collection[str],
    file_range: FileRange,
    chunk_bytes: int = 0,
) -> Iterator[tuple[GroupBatch, int]]:
    """Yield batches of an npz file with an array `offsets`, each with its first group's index.

    Args:
        file: The npz file.
        names: The arrays to read. The first has a row for each item (hit or cell).
        per_group_names: Those of `names` that have a row for each group instead of each item.
        file_range: The range of the groups to read.
        chunk_bytes: The approximate size of a batch; 0 for `input_file.CHUNK_BYTES`.
    """
    with file.open_arrays(["offsets", *names]) as arrays, file.prefix_errors_with_path():
        offsets, items = arrays["offsets"], arrays[names[0]]
        if len(offsets.shape) != 1 or offsets.shape == (0,) or not items.shape:
            raise ArgumentError(
                f"'offsets' has shape {offsets.shape}, and {names[0]!r} {items.shape}; expected "
                "(number of groups + 1,), and a row for each item"
            )
        group_count, item_count = offsets.shape[0] - 1, items.shape[0]
        for name in names:
            row_count = group_count if name in per_group_names else item_count
            if arrays[name].shape[:1] not in [(), (row_count,)]:
                raise ArgumentError(
                    f"{name!r} has shape {arrays[name].shape}; it needs {row_count} rows"
                )
        chunk_bytes = chunk_bytes or input_file.CHUNK_BYTES
        item_bytes = sum(arrays[name].row_bytes for name in names if name not in per_group_names)
        for first_group, batch_offsets in _iter_offset_ranges(
            offsets,
            npz.select_rows(file_range, group_count, arrays),
            item_count,
            max_items=max(1, chunk_bytes // max(1, item_bytes)),
            max_groups=max(1, chunk_bytes // 8),
        ):
            stop_group = first_group + len(batch_offsets) - 1
            first_item, stop_item = int(batch_offsets[0]), int(batch_offsets[-1])
            table = {
                name: arrays[name].read_rows(first_group, stop_group)
                if name in per_group_names
                else arrays[name].read_rows(first_item, stop_item)
                for name in names
            }
            progress = stop_group / max(1, group_count)
            batch = GroupBatch(table, batch_offsets - first_item, None, first_item, progress)
            yield batch, first_group


def _iter_offset_ranges(
    offsets: npz.RowReader, group_range: range, item_count: int, max_items: int, max_groups: int
) -> Iterator[tuple[int, Array]]:
    """Split `group_range` into batches of about `max_items`. Yield (first group, its offsets)."""
    for start in group_range[::max_groups] or [group_range.stop]:
        stop = min(start + max_groups, group_range.stop)
        block = as_array(offsets.read_rows(start, stop + 1), "offsets", np.int64)
        has_valid_start = block[0] >= 0 if start > 0 else block[0] == 0
        is_last = stop + 1 >= offsets.shape[0]
        has_valid_end = block[-1] == item_count if is_last else block[-1] <= item_count
        if not (has_valid_start and has_valid_end) or (np.diff(block) < 0).any():
            raise ArgumentError(
                f"'offsets' must go from 0 to the {item_count} rows, and never decrease"
            )
        boundaries = find_run_offsets(block[:-1] // max_items)
        for first, last in itertools.pairwise(boundaries if len(boundaries) > 1 else [0, 0]):
            yield start + int(first), block[first : last + 1]
