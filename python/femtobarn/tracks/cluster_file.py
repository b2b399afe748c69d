"""Matching of the tracks of files to the clusters of another file."""

import math
import os
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files import groups, podio
from femtobarn.files.computed_columns import ColumnDefinitions, check_definitions
from femtobarn.files.event_columns import make_group_keys
from femtobarn.files.input_file import InputFile
from femtobarn.files.tables import Array, Table, concatenate_tables, take_rows
from femtobarn.tracks.extrapolation import ExtrapolatedTracks
from femtobarn.tracks.matching import match_clusters
from femtobarn.tracks.table import POSITION_COLUMNS, Hits

_CENTROID_COLUMNS = ("center_x", "center_y", "center_z")
_INDEX_COLUMNS = ("file_index", "cluster")
_INPUT_COLUMNS = (*_CENTROID_COLUMNS, "energy", "event", "run", *_INDEX_COLUMNS)
_SELECTION_COLUMN = "passes the cut"


@dataclass(frozen=True)
class ClusterFile:
    """The clusters to which `fit_files` matches its tracks, and the criteria of a match.

    Attributes:
        path: An output of the clustering, or any table with the centroids `center_x`, `center_y`
            and `center_z` in mm, and with the tracks' event and run numbers.
        max_distance: The largest distance of a centroid from the track's tangent, in mm.
        resolution: The standard deviation of a centroid in mm, to rank clusters by chi2.
        max_chi2: The largest chi2 of a match. It needs `resolution`.
        cut: A condition on the stored columns that a cluster must meet, such as "energy > 0.1".
        columns: Maps the columns to the file's names, to expressions of them, or to numbers.
        collection: The EDM4hep or EDM4eic collection of clusters to read.
    """

    path: str | os.PathLike[str]
    max_distance: float
    _: KW_ONLY
    resolution: float | None = None
    max_chi2: float = math.inf
    cut: str | None = None
    columns: ColumnDefinitions | None = None
    collection: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", os.path.abspath(self.path))  # for Dask workers
        object.__setattr__(self, "columns", check_definitions(self.columns, _INPUT_COLUMNS))


class ClusterMatcher:
    """The clusters that belong to one input file of tracks, in memory and sorted by event."""

    def __init__(self, source: ClusterFile, file_index: int, file_count: int) -> None:
        self._source = source
        table = _read_clusters(source, file_index, file_count)
        self._has_runs = "run" in table
        keys = make_group_keys(table.get("run"), table["event"]).view(np.int64)
        order = np.argsort(keys, kind="stable")
        self._table, self._keys = take_rows(table, order), keys[order]
        indices = np.arange(len(keys)) - np.searchsorted(self._keys, self._keys)
        first_rows = np.flatnonzero(self._table.setdefault("cluster", indices) == 0)
        entry_keys = self._table.get(groups.GROUP_KEY, self._keys)
        # An event has one cluster 0, and is at most one entry of a file with lists.
        is_repeated = (indices > 0) & (entry_keys != np.roll(entry_keys, 1))
        is_repeated[first_rows[1:]] |= self._keys[first_rows[1:]] == self._keys[first_rows[:-1]]
        if len(rows := np.flatnonzero(is_repeated)):
            raise ArgumentError(
                f"{source.path} has two events with the number {self._table['event'][rows[0]]}; "
                "matching needs unique event numbers"
            )

    def match_tracks(self, hits: Hits, states: ExtrapolatedTracks) -> Table:
        """Return the output columns that describe each track's cluster."""
        source, track_keys = self._source, self._make_track_keys(hits)
        event_keys = np.unique(track_keys)
        starts = np.searchsorted(self._keys, event_keys)
        counts = np.searchsorted(self._keys, event_keys, "right") - starts
        rows = np.arange(counts.sum()) + np.repeat(starts + counts - np.cumsum(counts), counts)
        clusters = take_rows(self._table, rows)
        matches = match_clusters(
            states,
            np.stack([clusters[name] for name in _CENTROID_COLUMNS], axis=1),
            source.max_distance,
            track_event=track_keys,
            cluster_event=self._keys[rows],
            resolution=source.resolution,
            max_chi2=source.max_chi2,
            mask=np.abs(clusters[_SELECTION_COLUMN] * 1.0) > 0 if source.cut else None,
            device="cpu",
        )
        # The row -1 of a track without a cluster selects the appended value.
        columns = {"cluster": np.append(clusters["cluster"], -1)[matches["cluster"]]}
        if "energy" in clusters:
            columns["cluster_energy"] = np.append(clusters["energy"], np.nan)[matches["cluster"]]
        names = [name for name in ("distance", "depth", "chi2", "is_best") if name in matches]
        return columns | {f"cluster_{name}": matches[name] for name in names}

    def _make_track_keys(self, hits: Hits) -> Array:
        """Return the key of each track's event, as `self._keys` has it."""
        path, track_count = self._source.path, len(hits.track_id)
        if hits.event is None or hits.event_index is None:
            if track_count and (self._keys != self._keys[:1]).any():
                raise ArgumentError(
                    f"{path} has several events, but the tracks have no event numbers; define "
                    "them with `columns=`"
                )
            return np.full(track_count, self._keys[0] if len(self._keys) else 0)
        if (hits.run is not None) != self._has_runs:
            raise ArgumentError(
                f"of the tracks and the clusters in {path}, only the "
                f"{'clusters' if self._has_runs else 'tracks'} have runs; define the column run "
                "of the others"
            )
        keys = make_group_keys(hits.run, hits.event).view(np.int64)
        if len(np.unique(keys)) < len(np.unique(hits.event_index)):
            raise ArgumentError("two events have one number; matching needs unique event numbers")
        return keys


def _read_clusters(source: ClusterFile, file_index: int, file_count: int) -> Table:
    """Return the clusters of the input `file_index`, among `file_count` files of tracks."""
    definitions = dict(source.columns or {})
    if source.cut:
        definitions[_SELECTION_COLUMN] = f"({source.cut})"
    adapt_source = None
    if source.collection:
        definitions = dict(zip(_CENTROID_COLUMNS, POSITION_COLUMNS, strict=True)) | definitions
        adapt_source = partial(podio.CalorimeterSource, collections=[source.collection])
    file = InputFile(source.path, definitions, adapt_source)
    if file_count > 1 and not file.find_columns(["file_index"]):
        raise ArgumentError(
            f"{file.path} has no column file_index, which tells the events of {file_count} input "
            "files apart; cluster as many files in one job, or fit one file at a time"
        )
    id_columns = [*file.resolve_event_columns(), *file.find_columns(_INDEX_COLUMNS)]
    names = [*_CENTROID_COLUMNS, *id_columns, *file.find_columns(["energy", _SELECTION_COLUMN])]
    tables = []
    for chunk in file.iter_chunks(names, integers=id_columns):
        table = groups.add_event_keys(chunk, _CENTROID_COLUMNS[0])
        table.setdefault("event", np.zeros(len(table[names[0]]), np.int64))
        if "file_index" in table:
            if table["file_index"].max(initial=0) >= file_count:
                raise ArgumentError(
                    f"{file.path} has the clusters of more than {file_count} files; give the "
                    "tracks of the same files, in the same order"
                )
            table = take_rows(table, np.flatnonzero(table["file_index"] == file_index))
        tables.append(table)
    return concatenate_tables(tables)
