"""Reading of calorimeter files in batches of whole events."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.calo.events import CELL_COLUMNS, CELL_ID_COLUMNS
from femtobarn.calo.hits import OPTIONAL_HIT_DTYPES, POSITION_COLUMNS, TABLE_COLUMNS
from femtobarn.calo.keywords import OPTIONAL_COLUMN_DTYPES
from femtobarn.files import groups, input_file, podio
from femtobarn.files.computed_columns import parse_constant
from femtobarn.files.event_columns import ID_COLUMNS, get_event_ids, make_group_keys, sort_by_event
from femtobarn.files.groups import GROUP_KEY
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import FileRange
from femtobarn.files.tables import Array, Table, convert_to_labels, count_rows, take_rows
from femtobarn.files.units import get_units_per_gev
from femtobarn.jobs import InputSplit

_DENSE_CHUNK_FACTOR = 3  # dense events are large, and a call needs several for each thread


@dataclass(frozen=True)
class EventBatch:
    """Consecutive whole events of a file.

    Attributes:
        ids: The "event" and, if the file has one, the "run" of each event.
        arrays: The events' arrays, as keyword arguments of `cluster`. Hits also have positions.
        keys: The events' group keys, which must not recur in the file; None for no check.
        progress: The fraction of the file that has been read.
    """

    ids: Table
    arrays: dict[str, Any]
    keys: Array | None
    progress: float


@dataclass(frozen=True)
class EventReader:
    """How to read calorimeter files: as cells of a geometry, or as hits.

    Attributes:
        cell_count: The number of cells of the geometry; None for hits.
        energy_unit: The unit to which the energies of `collections` are converted.
        columns: The definitions of input columns.
        collections: The EDM4hep or EDM4eic collections to read, if any.
        cut: A condition that a row must meet.
        event: The column of event numbers, if it has none of the usual names.
        max_rows: The most rows that are sorted in memory.
        reads_hit_ids: Whether to read the column `id` of hits, if the file has it.
    """

    cell_count: int | None
    energy_unit: str
    columns: Mapping[str, str | float]
    collections: tuple[str, ...]
    cut: str | None
    event: str | None
    max_rows: int
    reads_hit_ids: bool = False

    @cached_property
    def _constants(self) -> dict[str, Any]:
        """The optional columns that are defined as numbers, which need no array."""
        return {
            name: constant
            for name, definition in self.columns.items()
            if name in {*OPTIONAL_COLUMN_DTYPES, *OPTIONAL_HIT_DTYPES}
            and (constant := parse_constant(definition)) is not None
        }

    def open_input(self, path: str) -> InputFile:
        """Return the file `path`, with the collections and the computed columns."""
        adapt_source = partial(
            podio.CalorimeterSource,
            collections=self.collections,
            units_per_gev=get_units_per_gev(self.energy_unit),
        )
        return InputFile(path, self.columns, adapt_source if self.collections else None)

    def iter_batches(self, split: InputSplit) -> Iterator[EventBatch]:
        """Yield the events of an input split.

        `energy` is (n_events, n_cells), or has a list for each event, or is flat with `event` or
        `offsets`. If it does not cover every cell, the file also needs the column `cell` or `id`,
        or for hits the positions.
        """
        file = self.open_input(split.path)
        if not file.find_columns(["energy"]):
            podio.require_no_collections(file, podio.CalorimeterSource.REQUIRED_MEMBERS)
        cell_columns, optional_columns = self._find_columns(file)
        names = ["energy", *optional_columns]
        shared_arrays = dict(self._constants)
        if file.is_archive:
            archive_names = names if self.cell_count else names + cell_columns
            with file.open_arrays(archive_names) as arrays, file.prefix_errors_with_path():
                if len(arrays["energy"].shape) != 1:  # a flat array then applies to every event
                    cell_columns = [] if self.cell_count else cell_columns
                    shared_arrays |= {
                        name: array.read_all()
                        for name, array in arrays.items()
                        if len(array.shape) == 1
                    }
        id_columns = file.resolve_event_columns(self.event)
        names = [name for name in (*names, *cell_columns, *id_columns) if name not in shared_arrays]
        if cell_columns and file.find_columns(["offsets"]):
            batches = self._iter_offset_batches(file, split, names, id_columns)
        else:
            integers = [*id_columns, *CELL_COLUMNS]
            batches = self._iter_table_batches(file, split, names, integers, bool(cell_columns))
        for batch in batches:
            yield replace(batch, arrays=batch.arrays | shared_arrays)

    def _find_columns(self, file: InputFile) -> tuple[list[str], list[str]]:
        """Return the columns that identify a cell or a hit, and the optional ones."""
        if self.cell_count:
            candidates = sorted(CELL_COLUMNS, key=lambda name: name not in self.columns)
            cell_columns = file.find_columns(candidates)[:1]
            optional_columns = file.find_columns(OPTIONAL_COLUMN_DTYPES)
        else:
            has_vectors = "position" in self.columns or not file.find_columns(POSITION_COLUMNS)
            cell_columns = file.find_columns(["position"] * has_vectors) or list(POSITION_COLUMNS)
            # The layers of EDM4eic restart in each collection, and are -1 where unknown.
            optional_columns = file.find_columns(
                [
                    name
                    for name in OPTIONAL_HIT_DTYPES
                    if name in self.columns
                    or name in (["time"] if self.collections else TABLE_COLUMNS)
                ]
            )
            if self.reads_hit_ids:
                optional_columns += file.find_columns(CELL_ID_COLUMNS)[:1]
        return cell_columns, [name for name in optional_columns if name not in self._constants]

    def _iter_offset_batches(
        self, file: InputFile, split: InputSplit, names: list[str], id_columns: list[str]
    ) -> Iterator[EventBatch]:
        if self.cut is not None:
            raise ArgumentError("the file holds arrays with offsets; cuts are for tables")
        for batch, first_event in groups.iter_groups_by_offsets(
            file, names, id_columns, split.file_range
        ):
            assert batch.offsets is not None
            indices = first_event + np.arange(len(batch.offsets) - 1)
            ids = {name: np.broadcast_to(batch.table[name], indices.shape) for name in id_columns}
            if "run" in ids and ids["run"].dtype.kind in "SU":
                ids["run"] = convert_to_labels(ids["run"])
            ids.setdefault("event", indices)
            yield EventBatch(
                ids, _to_keyword_arrays(batch.table, batch.offsets), None, batch.progress
            )

    def _iter_table_batches(
        self,
        file: InputFile,
        split: InputSplit,
        names: list[str],
        integers: list[str],
        is_sparse: bool,
    ) -> Iterator[EventBatch]:
        cut = self.cut
        chunk_bytes = input_file.CHUNK_BYTES * (1 if is_sparse else _DENSE_CHUNK_FACTOR)

        def read_range(file_range: FileRange) -> Iterator[groups.TableWithProgress]:
            for chunk in file.iter_chunks(
                names, integers=integers, cut=cut, file_range=file_range, chunk_bytes=chunk_bytes
            ):
                table, energy = groups.add_event_keys(chunk, "energy"), chunk.columns["energy"]
                if (
                    energy.ndim == 1
                    and cut is not None
                    and not is_sparse
                    and not chunk.list_columns
                ):
                    raise ArgumentError("a cut on cells needs a column 'cell' or 'id'")
                if GROUP_KEY not in table:  # the file, or each of its runs, is one event
                    table["event"] = np.zeros(len(energy), np.int64)
                    table[GROUP_KEY] = make_group_keys(table.get("run"), table["event"])
                count_rows(table)
                yield table, chunk.progress

        chunks = read_range(split.file_range)
        first_chunk = next(chunks)
        chunks = itertools.chain([first_chunk], chunks)
        has_event_rows = first_chunk[0]["energy"].ndim > 1
        del first_chunk
        if has_event_rows:
            for table, progress in chunks:
                yield EventBatch(get_event_ids(table), _to_keyword_arrays(table), None, progress)
            return

        def continue_reading(file_range: FileRange) -> Iterator[groups.TableWithProgress]:
            return chunks if file_range == split.file_range else read_range(file_range)

        for batch in groups.iter_groups_by_key(
            continue_reading, GROUP_KEY, split.file_range, self.max_rows, split.load_whole_file
        ):
            table, offsets = batch.table, batch.offsets
            if offsets is None and not is_sparse:
                raise ArgumentError(
                    "the table has no column 'cell' or 'id'; add one to name the cells"
                )
            if offsets is None:
                order, offsets = sort_by_event(get_event_ids(table))
                table = take_rows(table, order)
            ids = get_event_ids(table, offsets[:-1])
            arrays = (
                _to_keyword_arrays(table, offsets)
                if is_sparse or self.cell_count is None
                else _to_dense_arrays(table, offsets, ids["event"], self.cell_count)
            )
            yield EventBatch(ids, arrays, batch.keys, batch.progress)


def _to_keyword_arrays(table: Table, offsets: Array | None = None) -> dict[str, Any]:
    excluded = (*ID_COLUMNS, GROUP_KEY)
    arrays = {
        CELL_COLUMNS.get(name, name): values
        for name, values in table.items()
        if name not in excluded
    }
    return arrays if offsets is None else arrays | {"offsets": offsets}


def _to_dense_arrays(
    table: Table, offsets: Array, event_numbers: Array, cell_count: int
) -> dict[str, Any]:
    """Return the keyword arrays of events that have one row for each cell, in order."""
    counts = np.diff(offsets)
    if len(invalid_events := np.flatnonzero(counts != cell_count)):
        index = invalid_events[0]
        raise ArgumentError(
            f"event {event_numbers[index]} has {counts[index]} energies, but the geometry has "
            f"{cell_count} cells; give one for each, or a column 'cell' or 'id'"
        )
    return {
        name: values.reshape(-1, cell_count) for name, values in _to_keyword_arrays(table).items()
    }
