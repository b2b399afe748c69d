"""The tables that `find_files` writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from femtobarn.files.tables import Array, Table, concatenate_tables, take_rows
from femtobarn.tracks.event_reading import EventBatch
from femtobarn.tracks.finding import FoundTracks
from femtobarn.tracks.output_tables import COLUMN_UNITS
from femtobarn.tracks.result import END_STATE_COLUMNS, HIT_COLUMNS, Tracks
from femtobarn.tracks.vertex_results import Decays, PrimaryVertices

UNITS = COLUMN_UNITS | dict.fromkeys(("x", "y", "z", "decay_length", "decay_length_error"), "mm")
UNITS |= {"sum_pt2": "GeV^2"}


def _list_events(offsets: Array) -> Array:
    """Return the index of each row's event."""
    return np.arange(len(offsets) - 1).repeat(np.diff(offsets))


def _index_within_events(offsets: Array) -> Array:
    """Return the index of each row within its event."""
    return np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))


def _convert_to_ids(rows: Array, offsets: Array) -> Array:
    """Return the index within its event of each of `rows`, which may be -1."""
    return np.append(_index_within_events(offsets), -1)[rows]


def _split_position(columns: Table) -> Table:
    return dict(zip("xyz", columns.pop("position").T, strict=True)) | columns


def make_track_table(
    batch: EventBatch, found: FoundTracks, fitted: Tracks, vertices: PrimaryVertices
) -> Table:
    """Return a row for each track."""
    events = _list_events(found.event_offsets)
    fit_names = [name for name in fitted if name not in HIT_COLUMNS + END_STATE_COLUMNS]
    return {
        **take_rows(batch.ids, events),
        "track_id": _index_within_events(found.event_offsets),
        "n_hits": np.diff(found.offsets),
        **{name: fitted[name] for name in fit_names},
        "score": found["score"],
        "holes": found["holes"],
        "vertex_id": _convert_to_ids(vertices.label, vertices.event_offsets),
        "vertex_weight": vertices.weight,
        "event_status": found.status[events],
    }


def make_label_table(batch: EventBatch, found: FoundTracks) -> Table:
    """Return a row for each hit, in the file's order."""
    table = {
        **take_rows(batch.ids, _list_events(batch.offsets)),
        "hit_index": _index_within_events(batch.offsets),
        **({} if batch.hit_ids is None else {"hit_id": batch.hit_ids}),
        "track_id": _convert_to_ids(found.label, found.event_offsets),
    }
    return table if isinstance(batch.order, slice) else take_rows(table, np.argsort(batch.order))


def make_vertex_table(batch: EventBatch, vertices: PrimaryVertices) -> Table:
    """Return a row for each primary vertex."""
    return {
        **take_rows(batch.ids, _list_events(vertices.event_offsets)),
        "vertex_id": _index_within_events(vertices.event_offsets),
        **_split_position(vertices.to_dict()),
    }


def make_decay_table(
    batch: EventBatch, vertices: PrimaryVertices, decays_by_code: Mapping[int, Decays]
) -> Table:
    """Return a row for each candidate, event by event. The keys are PDG codes."""
    tables: Sequence[dict[str, Any]] = [
        _make_candidate_table(code, decays, vertices) for code, decays in decays_by_code.items()
    ]
    table = concatenate_tables(tables)
    table = take_rows(table, np.argsort(table["event_index"], kind="stable"))
    return take_rows(batch.ids, table.pop("event_index")) | table


def _make_candidate_table(code: int, decays: Decays, vertices: PrimaryVertices) -> Table:
    columns = decays.to_dict()
    for name in ("status", "charge", "ndf"):  # these are the same for all candidates
        del columns[name]
    return {
        "event_index": _list_events(decays.event_offsets),
        "particle": np.full(len(decays), code, np.int32),
        "positive_id": _convert_to_ids(columns.pop("positive"), vertices.track_offsets),
        "negative_id": _convert_to_ids(columns.pop("negative"), vertices.track_offsets),
        "vertex_id": _convert_to_ids(columns.pop("primary"), vertices.event_offsets),
        **dict(zip(("px", "py", "pz"), columns.pop("momentum").T, strict=True)),
        **_split_position(columns),
    }
