"""Reading of files of hits, in batches of whole tracks."""

import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from femtobarn._arrays import as_array, as_ids
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.files import groups, podio
from femtobarn.files.computed_columns import ColumnDefinitions, check_definitions, compute_columns
from femtobarn.files.event_columns import ID_COLUMNS, get_event_ids, make_group_keys
from femtobarn.files.groups import GROUP_KEY, GroupBatch
from femtobarn.files.input_file import InputFile
from femtobarn.files.source import WHOLE_FILE, FileRange
from femtobarn.files.tables import Array, Table, count_rows, take_rows
from femtobarn.files.units import get_mm_per_unit
from femtobarn.jobs import InputSplit
from femtobarn.tracks import trackml
from femtobarn.tracks._arguments import require_scalar
from femtobarn.tracks.collection_source import HIT_MEMBERS, TrackerSource
from femtobarn.tracks.layer_sample import read_layer_sample
from femtobarn.tracks.table import (
    COVARIANCE_COLUMNS,
    POSITION_COLUMNS,
    SENSOR_COLUMNS,
    GroupingOptions,
    Hits,
    group_event_rows,
)

_TRACK_ID_COLUMNS = ("track_id", "track", "particle_id")
_REFERENCE_COLUMNS = ("reference_x", "reference_y", "reference_z")
# These often hold something else, such as a true value, so a table's are read only if defined.
_EXPLICIT_COLUMNS = ("mass", "momentum")
_LENGTH_COLUMNS = (
    *POSITION_COLUMNS,
    *_REFERENCE_COLUMNS,
    "sigma_u",
    "sigma_v",
    "strip_length",
    "drift_radius",
)
_LENGTH_DIMENSIONS = {
    "position": 1,
    "covariance": 2,
    "strips": 1,
    "normals": 0,
    "thickness": 0,
    "drift_radius": 1,
    "u": 0,
    "v": 0,
}
_INPUT_COLUMNS = tuple(
    dict.fromkeys(
        (
            "track_id",
            *POSITION_COLUMNS,
            *SENSOR_COLUMNS,
            *_REFERENCE_COLUMNS,
            *_EXPLICIT_COLUMNS,
            "reference",
            "field",
            "event",
            "run",
            "layer",
            "hit_id",
            "offsets",
            *_LENGTH_DIMENSIONS,
        )
    )
)

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class HitBatch:
    """Whole tracks of a file.

    Attributes:
        hits: The tracks.
        source: The rows that they were made from.
        field: The file's magnetic field in tesla, for all tracks or for each; None if it has none.
        track_arguments: The file's values of `mass`, `momentum` and `reference`, for `fit`.
    """

    hits: Hits
    source: GroupBatch
    field: Any = None
    track_arguments: dict[str, Any] = dataclasses.field(default_factory=dict)


#: Converts rows that have been read to a batch. The builders of a file may run concurrently.
BatchBuilder = Callable[[], HitBatch]


def _reduce_to_tracks(column: Array, name: str, hits: Hits) -> Array:
    """Return each track's value of a column that must be constant along a track."""
    values = column[hits.rows]
    track_values: Array = values[hits.offsets[:-1]]
    expected = np.repeat(track_values, np.diff(hits.offsets))
    if len(
        indices := np.flatnonzero((values != expected) & ~(np.isnan(values) & np.isnan(expected)))
    ):
        index = indices[0]
        track_id = hits.track_id[np.searchsorted(hits.offsets, index, "right") - 1]
        raise ArgumentError(
            f"track {track_id} has hits with {name} {expected[index]:g} and {values[index]:g}; "
            "give all hits of a track the same value"
        )
    return track_values


def _make_track_arguments(values: Table) -> dict[str, Any]:
    """Return per-track `values`, with the coordinates of the reference points as one array."""
    arguments = {name: values[name] for name in values if name not in _REFERENCE_COLUMNS}
    if len(arguments) < len(values):
        if missing := [name for name in _REFERENCE_COLUMNS if name not in values]:
            raise ArgumentError(
                f"the file lacks the column {missing[0]!r} of {', '.join(_REFERENCE_COLUMNS)}; "
                "define it with `columns=`"
            )
        coordinates = np.broadcast_arrays(*(values[name] for name in _REFERENCE_COLUMNS))
        arguments["reference"] = np.stack(coordinates, axis=-1)
    return arguments


def _compute_once(function: Callable[[], _Result]) -> Callable[[], _Result]:
    """Return a thread-safe function that calls `function` at most once, on first use."""
    lock, cached_function = threading.Lock(), cache(function)

    def get_result() -> _Result:
        with lock:
            return cached_function()

    return get_result


@dataclass(frozen=True)
class HitReader:
    """How to read files of hits: tables, TrackML events, or npz files with the arrays of `fit`.

    Attributes:
        track_id: The column of track ids; by default track_id, track or particle_id. If the file
            has events, an id need only be unique within its event.
        order: A column that increases along each track, such as a step number.
        sigma_u: One error along u for all hits, in mm, instead of the file's errors.
        sigma_v: One error along v for all hits, in mm.
        unit: The unit of the file's lengths: "mm", "cm" or "m".
        cut: A condition that a row must meet.
        max_rows: The most rows that are sorted in memory. In a longer table, the rows of each event
            or, if it has no events, of each track must be contiguous.
        labels: For TrackML, the file of particle ids; see `read_trackml`.
        detectors: For TrackML, the file of modules.
        event: The column of event numbers; by default event, evt, event_id, eventNumber or similar.
        time: A column of measured times, whose trend along a track determines its direction.
        direction: The direction of flight; see `group_hits`.
        layout: "barrel" or "disc", for a table without sensor axes; by default it is inferred.
        columns: Maps input columns, such as `x` and `sigma_u`, to the file's names, to expressions
            of them, or to numbers. Their lengths are in `unit`.
        collections: The EDM4hep or EDM4eic collections of tracks, or of tracker hits, to read.
    """

    track_id: str | None = None
    order: str | None = None
    sigma_u: float | None = None
    sigma_v: float | None = None
    unit: str = "mm"
    cut: str | None = None
    max_rows: int = groups.MAX_ROWS
    labels: str | os.PathLike[str] | None = None
    detectors: str | os.PathLike[str] | None = None
    event: str | None = None
    time: str | None = None
    direction: str | None = None
    layout: str | None = None
    columns: ColumnDefinitions | None = None
    collections: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", check_definitions(self.columns, _INPUT_COLUMNS) or None)
        object.__setattr__(
            self, "collections", podio.parse_collection_names(self.collections) or None
        )
        if get_mm_per_unit(self.unit) != 1 and self.collections:
            raise ArgumentError(f"unit is {self.unit!r}, but collections are in mm; omit it")
        for name in ("sigma_u", "sigma_v"):
            if (sigma := getattr(self, name)) is not None and not require_scalar(sigma, name) >= 0:
                raise ArgumentError(f"{name} is {sigma}; give an error of 0 or more, in mm")
        for name in ("labels", "detectors"):  # a Dask worker has another working directory
            if path := getattr(self, name):
                object.__setattr__(self, name, os.path.abspath(path))

    def _make_options(self, track_id: str) -> GroupingOptions:
        return GroupingOptions(
            track_id, self.order, self.time, self.direction, self.sigma_u, self.sigma_v, self.layout
        )

    def _list_auxiliary_files(self, path: str) -> list[Path]:
        """Return the files of labels and modules, if `path` is a TrackML event."""
        paths = trackml.find_auxiliary_files(Path(path), self.labels, self.detectors)
        return list(filter(None, paths))

    def _open_input(self, path: str) -> InputFile:
        """Return the file `path`, with the collections and, unless it is TrackML's, the columns."""
        if self.collections:
            return InputFile(
                path, self.columns, partial(TrackerSource, collections=self.collections)
            )
        file = InputFile(path)
        return (
            InputFile(path, self.columns) if self.columns and not self._is_trackml(file) else file
        )

    def _list_explicit_columns(self) -> list[str]:
        return [name for name in _EXPLICIT_COLUMNS if name in (self.columns or ())]

    def _list_id_candidates(self) -> Sequence[str]:
        return [self.track_id] if self.track_id else _TRACK_ID_COLUMNS

    def _is_trackml(self, file: InputFile) -> bool:
        """Return whether `file` has the hits of a TrackML event, and no track ids."""
        has_ids = "track_id" in (self.columns or ()) or file.find_columns(
            self._list_id_candidates()
        )
        return not has_ids and len(file.find_columns(trackml.HIT_COLUMNS)) == len(
            trackml.HIT_COLUMNS
        )

    def _iter_batch_builders(self, split: InputSplit, whole_events: bool) -> Iterator[BatchBuilder]:
        """Yield a builder for each batch. With `whole_events`, a file without events is one."""
        file = self._open_input(split.path)
        if not self.collections and file.find_columns(["position", "offsets"]):
            yield from self._iter_array_builders(file, split.file_range, whole_events)
            return
        if not self._is_trackml(file):
            if not self.collections and not file.find_columns(POSITION_COLUMNS):
                podio.require_no_collections(
                    file, HIT_MEMBERS, ["trackerHits_begin"], ["measurements_begin"]
                )
            id_candidates = self._list_id_candidates()
            track_id = (file.find_columns(id_candidates) or id_candidates)[0]
            yield from self._iter_table_builders(file, split, track_id, whole_events)
            return
        event = trackml.read_trackml(
            split.path, labels=self.labels, detectors=self.detectors, cut=self.cut
        )
        event |= compute_columns(event, self.columns or {})
        # A TrackML event cannot be split, so the first range owns all of it.
        owned_rows = take_rows(event, slice(0 if split.file_range.start else None))
        source = GroupBatch(owned_rows, None, None, 0, 1.0)
        yield partial(self._build_batch, source, self._make_options("track_id"))

    def _iter_table_builders(
        self, file: InputFile, split: InputSplit, track_id: str, whole_events: bool
    ) -> Iterator[BatchBuilder]:
        """Yield the builders of a table. Decisions that depend on all rows are made once a file."""
        options = self._make_options(track_id)

        @_compute_once
        def count_file_origins() -> native.OriginCounts:
            return self._count_origins(replace(split, file_range=WHOLE_FILE), options)

        def check_file_origins(batch_counts: native.OriginCounts) -> None:
            # If a file is mostly off the beam line, so is one of its batches. Other files are
            # therefore read only once.
            if batch_counts.is_mostly_off_beam():
                native.check_track_origins(count_file_origins())

        @_compute_once
        def load_layer_sample() -> Table:
            return self._convert_to_mm(
                read_layer_sample(self._open_input(split.path), self.cut, self.event)
            )

        file_options = replace(options, load_layer_sample=load_layer_sample)
        partial_options = replace(file_options, check_origins=check_file_origins)
        optional_columns = [
            *SENSOR_COLUMNS,
            *_REFERENCE_COLUMNS,
            "field",
            *self._list_explicit_columns(),
        ]
        for source in self._iter_groups(file, split, options, optional_columns, whole_events):
            is_whole_file = source.keys is None
            yield partial(
                self._build_batch, source, file_options if is_whole_file else partial_options
            )

    def _iter_groups(
        self,
        file: InputFile,
        split: InputSplit,
        options: GroupingOptions,
        optional_columns: Sequence[str],
        whole_events: bool,
    ) -> Iterator[GroupBatch]:
        """Yield a table's rows in whole events or, if it has no events, in whole tracks."""
        event_columns = file.resolve_event_columns(self.event)
        columns = options.required_columns + event_columns + file.find_columns(optional_columns)

        def read_range(file_range: FileRange) -> Iterator[groups.TableWithProgress]:
            for chunk in file.iter_chunks(
                list(dict.fromkeys(columns)),
                integers=[options.track_id, *event_columns],
                cut=self.cut,
                file_range=file_range,
            ):
                table = groups.add_event_keys(chunk, options.track_id)
                # Raises if the lengths differ. Only the field may be a scalar.
                count_rows({name: v for name, v in table.items() if v.ndim or name != "field"})
                if GROUP_KEY not in table:  # the file has no events
                    ids = table[options.track_id]
                    keys = np.zeros_like(ids) if whole_events else ids
                    table[GROUP_KEY] = make_group_keys(table.get("run"), keys)
                yield table, chunk.progress

        return groups.iter_groups_by_key(
            read_range, GROUP_KEY, split.file_range, self.max_rows, split.load_whole_file
        )

    def _count_origins(self, split: InputSplit, options: GroupingOptions) -> native.OriginCounts:
        """Read the ids and positions of `split`, and count its tracks that miss the beam line."""
        total = native.OriginCounts()

        def add_counts(counts: native.OriginCounts) -> None:
            total.track_count += counts.track_count
            total.off_beam_count += counts.off_beam_count

        options = replace(
            options, sigma_u=None, sigma_v=None, layout=None, check_origins=add_counts
        )
        with groups.DuplicateKeyDetector() as detector:
            for source in self._iter_groups(
                self._open_input(split.path), split, options, [], False
            ):
                self._build_batch(source, options)
                if source.keys is not None:
                    detector.add_keys(source.keys)
            detector.require_unique_keys()  # otherwise fragments of tracks were counted
        return total

    def _convert_to_mm(self, table: Table) -> Table:
        scaled, mm_per_unit = dict(table), get_mm_per_unit(self.unit)
        if mm_per_unit != 1:
            for names, factor in (
                (_LENGTH_COLUMNS, mm_per_unit),
                (COVARIANCE_COLUMNS, mm_per_unit**2),
            ):
                scaled |= {
                    name: scaled[name] * np.float64(factor) for name in names if name in table
                }
        return scaled

    def _build_batch(self, source: GroupBatch, options: GroupingOptions) -> HitBatch:
        """Group rows into tracks. Contiguous events keep the file's order."""
        table = source.table
        scaled = self._convert_to_mm(table)
        hits = group_event_rows(scaled, get_event_ids(table), source.offsets, options)
        field = table.get("field")
        if field is not None and field.ndim:  # a track gets the mean over its hits
            sums = np.add.reduceat(field[hits.rows] * 1.0, hits.offsets[:-1])
            field = sums / np.diff(hits.offsets)
        names = [name for name in (*_EXPLICIT_COLUMNS, *_REFERENCE_COLUMNS) if name in table]
        values = {name: _reduce_to_tracks(scaled[name], name, hits) for name in names}
        return HitBatch(hits, source, field, _make_track_arguments(values))

    def _iter_array_builders(
        self, file: InputFile, file_range: FileRange, load_whole_file: bool
    ) -> Iterator[BatchBuilder]:
        """Yield the builders of an npz file with the arrays of `fit`."""
        table_options = ("track_id", "order", "sigma_u", "sigma_v", "cut", "event", "time")
        for name in (*table_options, "direction", "layout"):
            if getattr(self, name) is not None:
                raise ArgumentError(
                    f"`{name}=` applies only to tables, but the file holds arrays (position and "
                    "offsets); omit it"
                )
        track_names = file.find_columns(
            {"field", "mass", "reference", *_REFERENCE_COLUMNS, *self._list_explicit_columns()}
        )
        names = list(dict.fromkeys(["position", *file.find_columns(_LENGTH_DIMENSIONS)]))
        shared_values = {}
        with file.open_arrays([*names, *track_names]) as arrays, file.prefix_errors_with_path():
            if any(name not in arrays or len(arrays[name].shape) != 2 for name in ("u", "v")):
                names = [name for name in names if name not in ("u", "v")]  # not a pair of axes
            if "reference" in arrays and arrays["reference"].shape == (3,):
                shared_values["reference"] = arrays["reference"].read_all()
                track_names.remove("reference")
        event_names = [name for name in ID_COLUMNS if name in (self.columns or ())]
        names += track_names + event_names
        mm_per_unit = get_mm_per_unit(self.unit)
        chunk_bytes = sys.maxsize if load_whole_file else 0
        for source, first_track in groups.iter_groups_by_offsets(
            file, names, track_names + event_names, file_range, chunk_bytes
        ):
            assert source.offsets is not None
            table = source.table
            position = as_array(
                table["position"], "position", np.float64, np.float32, shape=(None, 3)
            )
            hit_arrays: dict[str, Any] = {
                name: table[name] if mm_per_unit == 1 else table[name] * mm_per_unit**dimension
                for name, dimension in _LENGTH_DIMENSIONS.items()
                if name in table
            }
            track_ids = np.arange(first_track, first_track + len(source.offsets) - 1)
            hits = Hits(track_ids, np.arange(len(position)), source.offsets, **hit_arrays)
            if "event" in event_names:
                ids = {
                    name: as_ids(np.broadcast_to(table[name], track_ids.shape), name)
                    for name in event_names
                }
                keys = make_group_keys(ids.get("run"), ids["event"])
                hits = replace(hits, **ids, _event_index=np.unique(keys, return_inverse=True)[1])
            values = {name: table[name] for name in track_names if name != "field"} | shared_values
            for name in values.keys() & {"reference", *_REFERENCE_COLUMNS}:
                values[name] = values[name] * mm_per_unit
            yield partial(HitBatch, hits, source, table.get("field"), _make_track_arguments(values))
