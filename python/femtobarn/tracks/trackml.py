"""Reading of the unmodified files of the TrackML challenge."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn import files
from femtobarn._native import ArgumentError
from femtobarn.tracks.table import POSITION_COLUMNS, U_AXIS_COLUMNS, V_AXIS_COLUMNS

_ROTATIONS = {name: f"rot_{name[1]}{name[0]}" for name in U_AXIS_COLUMNS + V_AXIS_COLUMNS}
_MODULE_COLUMNS = ("volume_id", "layer_id", "module_id")
HIT_COLUMNS = ("hit_id", *_MODULE_COLUMNS, *POSITION_COLUMNS)

# The errors along a module's u and v in mm, as measured against the truth.
_ERRORS_BY_VOLUME = {
    **dict.fromkeys([8], (0.0062, 0.0121)),  # barrel pixels
    **dict.fromkeys([7, 9], (0.0134, 0.009)),  # pixel discs
    **dict.fromkeys([12, 13, 14], (0.017, 0.28)),  # short strips
    **dict.fromkeys([16, 17, 18], (0.024, 2.9)),  # long strips
}
_BARREL_VOLUMES = (8, 13, 17)
_LAYER_COUNTS = {7: 7, 8: 4, 9: 7, 12: 6, 13: 4, 14: 6, 16: 6, 17: 2, 18: 6}


def _find_sibling_file(hits_path: Path, *names: str) -> Path | None:
    candidates = (
        hits_path.with_name(name + suffix) for name in names for suffix in (".csv", ".csv.gz")
    )
    return next((path for path in candidates if path.is_file()), None)


def find_auxiliary_files(
    hits_path: Path, labels: str | os.PathLike[str] | None, detectors: str | os.PathLike[str] | None
) -> tuple[Path | None, Path | None]:
    """Return an event's files of labels and of modules: those given, or those in its directory."""
    event = hits_path.name.rpartition("-hits")[0]
    return (
        Path(labels)
        if labels
        else _find_sibling_file(hits_path, f"{event}-truth", f"{event}-pixel-labels"),
        Path(detectors) if detectors else _find_sibling_file(hits_path, "detectors"),
    )


def _find_rows(
    keys: NDArray[Any], table_keys: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the row of `table_keys` that has each key, and whether there is one."""
    if len(table_keys) == 0:
        return np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
    order = np.argsort(table_keys)
    rows = order[np.searchsorted(table_keys, keys, sorter=order).clip(max=len(table_keys) - 1)]
    return rows, table_keys[rows] == keys


def _make_module_keys(table: dict[str, Any]) -> Any:
    volume, layer, module = (table[name].astype(np.int64) for name in _MODULE_COLUMNS)
    return (volume << 48) + (layer << 32) + module


@lru_cache(maxsize=1)
def _read_modules(detectors: Path, _file_version: tuple[int, int]) -> dict[str, Any]:
    """Read the table that all events share. `_file_version` only invalidates the cache."""
    return files.read(detectors, [*_MODULE_COLUMNS, *_ROTATIONS.values()], integers=_MODULE_COLUMNS)


def _read_module_axes(hits: dict[str, Any], detectors: Path) -> dict[str, Any]:
    status = detectors.stat()
    modules = _read_modules(detectors, (status.st_ino, status.st_ctime_ns))
    rows, is_found = _find_rows(_make_module_keys(hits), _make_module_keys(modules))
    if not is_found.all():
        raise ArgumentError(f"{detectors} lacks the module of hit {hits['hit_id'][~is_found][0]}")
    return {name: modules[rotation][rows] for name, rotation in _ROTATIONS.items()}


def _make_ideal_axes(hits: dict[str, Any]) -> dict[str, Any]:
    x, y, is_barrel = hits["x"], hits["y"], np.isin(hits["volume_id"], _BARREL_VOLUMES)
    axes = (-y, x, np.zeros_like(x), x * ~is_barrel, y * ~is_barrel, is_barrel * 1.0)
    return dict(zip(U_AXIS_COLUMNS + V_AXIS_COLUMNS, axes, strict=True))


def add_sensor_columns(hits: dict[str, Any], path: Path, detectors: Path | None) -> dict[str, Any]:
    """Return the `hits` of the file `path` with their sensors' axes and errors in mm."""
    volume_index, is_known = _find_rows(hits["volume_id"], np.array(list(_ERRORS_BY_VOLUME)))
    if not is_known.all():
        raise ArgumentError(f"{path}: TrackML has no volume {hits['volume_id'][~is_known][0]}")
    sigma_u, sigma_v = np.array(list(_ERRORS_BY_VOLUME.values()))[volume_index].T
    axes = _read_module_axes(hits, detectors) if detectors else _make_ideal_axes(hits)
    return {**hits, **axes, "sigma_u": sigma_u, "sigma_v": sigma_v}


def number_layers(hits: dict[str, Any]) -> NDArray[np.int64]:
    """Return each hit's layer from 0 to 47, in the order of the volume and layer ids."""
    first_layers = np.zeros(max(_LAYER_COUNTS) + 1, np.int64)
    first_layers[list(_LAYER_COUNTS)] = np.cumsum([0, *_LAYER_COUNTS.values()])[:-1]
    layers: NDArray[np.int64] = first_layers[hits["volume_id"]] + hits["layer_id"] // 2 - 1
    return layers


def parse_event_number(hits_path: Path) -> int | None:
    """Return the number in a name such as event000000001-hits.csv."""
    match = re.search(r"event(\d+)", hits_path.name)
    return int(match[1]) if match else None


def _read_labels(labels: Path, hits_path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the hit ids and track ids of the labelled hits of one event, without the noise."""
    label_column = "track_id" if files.has_columns(labels, ["track_id"]) else "particle_id"
    names = ["hit_id", label_column]
    cut = event = None
    if files.has_columns(labels, ["event_id"]):
        event = parse_event_number(hits_path)
        names.append("event_id")
        cut = None if event is None else f"event_id == {event}"
    table = files.read(labels, names, integers=names, cut=cut)
    if cut and len(table["hit_id"]) == 0:
        raise ArgumentError(
            f"{labels} has no row with event_id {event}, which is the event of {hits_path}"
        )
    if "event_id" in table and (table["event_id"] != table["event_id"][:1]).any():
        raise ArgumentError(
            f"{labels} labels several events, and the name of {hits_path} has no event number; "
            "name it as event000000001-hits.csv"
        )
    hit_ids, counts = np.unique(table["hit_id"], return_counts=True)
    if (counts > 1).any():
        raise ArgumentError(f"{labels} labels hit_id {hit_ids[counts > 1][0]} more than once")
    # Particle 0 of a truth file is noise, whereas track 0 of a submission is a track.
    rows = table[label_column] != 0 if label_column == "particle_id" else slice(None)
    return table["hit_id"][rows], table[label_column][rows]


def read_trackml(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    detectors: str | os.PathLike[str] | None = None,
    cut: str | None = None,
) -> dict[str, NDArray[Any]]:
    """Read the hits of an event's particles, without the noise hits.

    Args:
        path: The event's `-hits.csv`, gzipped or not.
        labels: A table of hit_id and particle_id, where 0 is noise; by default, the event's
            `-truth.csv` or `-pixel-labels.csv` beside it. Or a submission, with event_id, hit_id
            and track_id, of which the rows with the event number in the name of `path` are used.
        detectors: The table of modules. By default `detectors.csv` beside the hits or, without
            one, the sensors are taken to be ideal cylinders and discs.
        cut: A condition on the columns of the hits, such as "volume_id == 8".

    Returns:
        A table for `group_hits`, with the sensors' axes and each volume's errors in mm.
    """
    hits = files.read(path, HIT_COLUMNS, integers=("hit_id", *_MODULE_COLUMNS), cut=cut)
    path = Path(path)
    labels, detectors = find_auxiliary_files(path, labels, detectors)
    if labels is None:
        event = path.name.rpartition("-hits")[0]
        raise ArgumentError(f"{path} has no track ids; put {event}-truth.csv beside it")
    hit_ids, track_ids = _read_labels(labels, path)
    rows, is_labelled = _find_rows(hits["hit_id"], hit_ids)
    hits = {name: values[is_labelled] for name, values in hits.items()}

    return {"track_id": track_ids[rows[is_labelled]], **add_sensor_columns(hits, path, detectors)}
