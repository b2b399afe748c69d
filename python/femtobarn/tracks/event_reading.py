"""Reading of files of hits that are not grouped into tracks, in batches of whole events."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files import groups, podio
from femtobarn.files.computed_columns import compute_columns
from femtobarn.files.event_columns import get_event_ids, make_group_keys, sort_by_event
from femtobarn.files.groups import GROUP_KEY, GroupBatch, TableWithProgress
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import Chunk, FileRange
from femtobarn.files.tables import Array, Table, concatenate_tables, count_rows, take_rows
from femtobarn.files.units import get_mm_per_unit
from femtobarn.jobs import InputSplit
from femtobarn.tracks import trackml
from femtobarn.tracks.collection_source import HIT_MEMBERS
from femtobarn.tracks.layer_sample import read_layer_sample
from femtobarn.tracks.reading import HitReader
from femtobarn.tracks.table import (
    COVARIANCE_COLUMNS,
    POSITION_COLUMNS,
    SENSOR_COLUMNS,
    make_hit_arrays,
)

_STRIP_COLUMNS = ("strip_x", "strip_y", "strip_z")
#: The arrays of an npz file that have a vector for each hit, and the names of its components.
_VECTOR_ARRAYS = {
    "position": POSITION_COLUMNS,
    "covariance": COVARIANCE_COLUMNS,
    "strips": _STRIP_COLUMNS,
}


@dataclass(frozen=True)
class EventBatch:
    """Whole events of a file.

    Attributes:
        arrays: The arguments `position`, `covariance`, `strips` and `layer` of `find_tracks`.
        offsets: The first hit of each event, followed by the number of hits.
        ids: The "run" and the "event" of each event, where the file has them.
        hit_ids: The file's column hit_id, or None.
        order: The row of `source` for each hit.
        source: The rows that were read.
    """

    arrays: dict[str, Any]
    offsets: Array
    ids: Table
    hit_ids: Array | None
    order: Array | slice
    source: GroupBatch


class EventFile:
    """One file of hits: a table, a TrackML event, or an npz file with the arrays of `find_tracks`.

    Args:
        path: The file.
        reader: The columns to read, their unit and a cut.
        has_layer_ids: Whether to read the hits' layer ids, if the file has them.
    """

    def __init__(self, path: str, reader: HitReader, has_layer_ids: bool) -> None:
        self._path, self._reader, self._has_layer_ids = path, reader, has_layer_ids
        file = self.input = reader._open_input(path)
        self._is_trackml = len(file.find_columns(trackml.HIT_COLUMNS)) == len(trackml.HIT_COLUMNS)
        self._has_arrays = file.is_archive and bool(file.find_columns(["position"]))

    def iter_tables(self, file_range: FileRange) -> Iterator[TableWithProgress]:
        """Yield the rows of `file_range`, in the file's units, with the keys of their events."""
        file, reader = self.input, self._reader
        if self._has_arrays and file.find_columns(["event_offsets"]):
            yield from self._iter_offset_tables(file_range)
            return
        event_columns = file.resolve_event_columns(reader.event)
        names = self._list_columns() + event_columns
        integers = {"hit_id", "layer", "volume_id", "layer_id", "module_id", *event_columns}
        for chunk in file.iter_chunks(
            list(dict.fromkeys(names)), integers=integers, cut=reader.cut, file_range=file_range
        ):
            table = groups.add_event_keys(self._convert_chunk(chunk), "x")
            row_count = count_rows(table)
            if GROUP_KEY not in table:
                event = trackml.parse_event_number(file.path) if self._is_trackml else None
                table |= {} if event is None else {"event": np.full(row_count, event)}
                table[GROUP_KEY] = make_group_keys(table.get("run"), np.zeros(row_count, np.int64))
            yield table, chunk.progress

    def iter_groups(self, split: InputSplit) -> Iterator[GroupBatch]:
        """Yield the rows of `split` in whole events."""
        return groups.iter_groups_by_key(
            self.iter_tables,
            GROUP_KEY,
            split.file_range,
            self._reader.max_rows,
            split.load_whole_file,
        )

    def make_batch(self, source: GroupBatch) -> EventBatch:
        """Convert rows to the arrays of `find_tracks`. Contiguous events keep the file's order."""
        order, offsets = slice(None), source.offsets
        if offsets is None:
            order, offsets = sort_by_event(get_event_ids(source.table))  # type: ignore[assignment]
        table = take_rows(source.table, order)
        arrays = self.make_arrays(table)
        del arrays["thickness"]
        ids = get_event_ids(table, offsets[:-1])
        return EventBatch(arrays, offsets, ids, table.get("hit_id"), order, source)

    def read_first_event(self) -> dict[str, Any]:
        """Return `EventBatch.arrays` for the event of the first row, wherever its rows are."""
        tables: list[Table] = []
        row_count, key = 0, None
        for table, _ in self.iter_tables(FileRange(0, 2, 2)):  # all rows, without read-ahead
            keys = table[GROUP_KEY]
            key = keys[0] if key is None and len(keys) else key
            tables.append(take_rows(table, keys == key))
            row_count += len(keys)
            if row_count > self._reader.max_rows and keys[-1:].tolist() != [key]:
                break  # a longer file keeps each event contiguous
        arrays = self.make_arrays(concatenate_tables(tables))
        del arrays["thickness"]
        return arrays

    def make_arrays(self, table: Table) -> dict[str, Any]:
        """Return `position`, `covariance`, `strips`, `layer` and `thickness`, in mm."""
        reader = self._reader
        options = replace(reader._make_options(""), load_layer_sample=lambda: self._layer_sample)
        if self._has_arrays or self._is_trackml:
            options = replace(options, load_layer_sample=None)
        arrays = make_hit_arrays(reader._convert_to_mm(table), options)
        if arrays["covariance"] is None:
            raise ArgumentError(
                "the hits have no errors; give `sigma_u=` and `sigma_v=`, or the columns "
                + ", ".join(COVARIANCE_COLUMNS)
            )
        if arrays["drift_radius"] is not None and arrays["drift_radius"].any():
            raise ArgumentError(
                "the hits have drift radii, but tracks are found only in pixels and strips; "
                'leave those hits out with `cut="drift_radius == 0"`'
            )
        if _STRIP_COLUMNS[0] in table:
            strips = np.column_stack([table[name] for name in _STRIP_COLUMNS])
            arrays["strips"] = get_mm_per_unit(reader.unit) * strips
        names = ("position", "covariance", "strips", "thickness")
        return {name: arrays[name] for name in names} | {"layer": table.get("layer")}

    @cached_property
    def _layer_sample(self) -> Table:
        file = self._reader._open_input(self._path)
        sample = read_layer_sample(file, self._reader.cut, self._reader.event)
        return self._reader._convert_to_mm(sample)

    def _list_columns(self) -> list[str]:
        file = self.input
        optional = ["hit_id", "thickness", *(["layer"] if self._has_layer_ids else [])]
        if self._has_arrays:
            return file.find_columns([*_VECTOR_ARRAYS, *optional])
        if not self._reader.collections and not file.find_columns(POSITION_COLUMNS):
            podio.require_no_collections(
                file, HIT_MEMBERS, ["trackerHits_begin"], ["measurements_begin"]
            )
        required = trackml.HIT_COLUMNS if self._is_trackml else POSITION_COLUMNS
        return [*required, *file.find_columns([*optional, *SENSOR_COLUMNS])]

    def _convert_chunk(self, chunk: Chunk) -> Chunk:
        """Return a chunk with a column for each component, and with TrackML's sensors."""
        table = _split_vectors(chunk.columns) if self._has_arrays else dict(chunk.columns)
        if not self._is_trackml:
            return replace(chunk, columns=table)
        path, reader = self.input.path, self._reader
        if reader.sigma_u is None and table.keys().isdisjoint(("cov_xx", "sigma_u")):
            modules = trackml.find_auxiliary_files(path, None, reader.detectors)[1]
            table = trackml.add_sensor_columns(table, path, modules) | table
            layer = trackml.number_layers(table)
        else:  # the file has TrackML's columns, but may describe another detector
            layer = 1000 * table["volume_id"] + table["layer_id"]
        if self._has_layer_ids:
            table.setdefault("layer", layer)
        if reader._is_trackml(self.input):  # its computed columns may use those of the sensors
            table |= compute_columns(table, reader.columns or {})
        return replace(chunk, columns=table)

    def _iter_offset_tables(self, file_range: FileRange) -> Iterator[TableWithProgress]:
        """Yield the rows of an npz file whose events are given by `event_offsets`."""
        if self._reader.cut is not None:
            raise ArgumentError("`cut=` does not apply to a file with event_offsets; omit it")
        file = InputFile(self._path, {**(self._reader.columns or {}), "offsets": "event_offsets"})
        for batch, first_event in groups.iter_groups_by_offsets(
            file, self._list_columns(), (), file_range
        ):
            assert batch.offsets is not None
            sizes = np.diff(batch.offsets)
            event = np.arange(first_event, first_event + len(sizes)).repeat(sizes)
            yield _split_vectors(batch.table) | {"event": event, GROUP_KEY: event}, batch.progress


def _split_vectors(arrays: Table) -> Table:
    """Replace each array of vectors by its components."""
    table = {name: values for name, values in arrays.items() if name not in _VECTOR_ARRAYS}
    for name, components in _VECTOR_ARRAYS.items():
        if name not in arrays:
            continue
        if arrays[name].shape[1:] != (len(components),):
            raise ArgumentError(
                f"{name} has shape {arrays[name].shape}; it must have shape (n, {len(components)})"
            )
        table |= zip(components, arrays[name].T, strict=True)
    return table


def list_module_files(path: str, reader: HitReader) -> Sequence[str | os.PathLike[str]]:
    """Return TrackML's table of modules, if there is one for the file `path`."""
    modules = trackml.find_auxiliary_files(Path(path), None, reader.detectors)[1]
    return [modules] if modules else []
