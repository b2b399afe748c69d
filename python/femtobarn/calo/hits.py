"""Clustering of hits that have positions but no geometry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from femtobarn._arrays import as_array, as_column, is_scalar, to_numpy
from femtobarn._columns import as_table, flatten_column, require_matching_lists
from femtobarn._native import ArgumentError
from femtobarn._native import calo as native
from femtobarn._streams import get_stream_handle, make_stream_wait
from femtobarn.calo.clusters import Clusters, HitRows, InputInfo
from femtobarn.calo.keywords import Options, check_option_name, make_native_options
from femtobarn.calo.layers import Layer, to_native
from femtobarn.files.event_columns import (
    convert_event_columns,
    find_event_columns,
    get_event_ids,
    sort_by_event,
)
from femtobarn.files.tables import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

POSITION_COLUMNS = ("x", "y", "z")
OPTIONAL_HIT_DTYPES: dict[str, type] = {
    "noise": np.float32,
    "threshold": np.float32,
    "distance": np.float32,
    "layer": np.uint16,
    "time": np.float32,
    "bad": np.bool_,
}
#: The columns that are taken from a table by name. A "distance" there may well mean another.
TABLE_COLUMNS = ("energy", "noise", "layer", "time", "bad")
_SCALAR_OPTIONS = ("noise", "threshold", "distance", "seed_energy", "shower_radius")


def cluster_hits(
    hits: Any,
    energy: Any = None,
    *,
    offsets: Any = None,
    noise: Any = None,
    threshold: Any = None,
    seed_energy: float | None = None,
    distance: Any = None,
    layer: Any = None,
    layers: int | Sequence[Layer] | None = None,
    time: Any = None,
    bad: Any = None,
    shower_radius: float | None = None,
    shower_direction: Sequence[float] | None = None,
    energy_unit: str = "GeV",
    device: str = "auto",
    stream: Any = None,
    **options: Unpack[Options],
) -> Clusters:
    """Find topological clusters in hits, without a geometry.

    An event's clusters depend neither on the order of its hits nor on the other events. `noise`,
    `threshold` and `distance` are one number, or one for each hit.

    Args:
        hits: The positions in mm, as an array `(n_hits, 3)` or as lists of positions. Or a table
            with the columns `x`, `y`, `z` and `energy`, and optionally `noise`, `layer`, `time`
            and `bad`. Its events are its lists, or are given by its column `event`.
        energy: The energy of each hit, in `energy_unit`, unless the table has it.
        offsets: Event e has the hits `offsets[e]:offsets[e + 1]`. By default there is one event.
        noise: The standard deviation of the noise, in `energy_unit`, to which the thresholds of
            `Options` refer. Without it, a cluster grows through every hit above `threshold`.
        threshold: A hit whose energy does not exceed this is ignored, in `energy_unit`. The default
            is 0 without `noise`, and no threshold with it.
        seed_energy: Without `noise`: a seed's energy exceeds this, in `energy_unit`. By default
            every hit can be a seed.
        distance: Two hits are neighbours if they are at most the larger of their two distances
            apart, in mm. By default it follows from the spacing of the hits around each hit.
        layer: The index of each hit's layer, from 0 to 1023, for the per-layer moments and options.
        layers: The number of layers, or the roles of each. By default the largest `layer` decides.
        time: The time of each hit in ns, for the time cut and the time moments.
        bad: Whether each hit is bad. A bad hit can only be a boundary cell.
        shower_radius: A hit is no local maximum if a hit of more energy is within this distance of
            the shower axis through it, in mm. The default is the larger of 25 mm and the hit's
            distance. With 0, only a hit's neighbours compete with it, as in a geometry.
        shower_direction: The direction of that axis, such as `(0, 0, 1)` in a test beam; by default
            away from the origin.
        energy_unit: "keV", "MeV", "GeV" or "TeV".
        device: "auto", "cpu", "cuda" or "cuda:N".
        stream: A CUDA stream of CuPy or PyTorch, or its handle.
        **options: The clustering options; see `Options`.

    Returns:
        The clusters, in the same memory as the hits. Their `cells` index the hits of each event,
        and `rows` and `labels` refer to the whole input.

    Raises:
        ArgumentError: An array or an option is invalid, or a moment lacks its input.
        DeviceError: The device is absent, or is out of memory.
    """
    for name in options:
        check_option_name(name)
    arguments = {
        "energy": energy,
        "noise": noise,
        "threshold": threshold,
        "seed_energy": seed_energy,
        "shower_radius": shower_radius,
        "distance": distance,
        "layer": layer,
        "time": time,
        "bad": bad,
    }
    hit_options = _make_hit_options(arguments, layers, shower_direction, energy_unit)
    table = as_table(hits, "hits")
    columns = _select_columns(hits, table, arguments)
    arrays, offsets = _convert_hit_columns(columns, offsets)
    event_ids: Table = {}
    order = None
    if table is not None and (id_columns := find_event_columns(table)).get("event"):
        event_ids = convert_event_columns(table, id_columns)
        item_count = len(arrays["energy"]) if offsets is None else len(offsets) - 1
        if len(event_ids["event"]) != item_count:
            raise ArgumentError(f"event has {len(event_ids['event'])} entries; give {item_count}")
        if offsets is None:
            rows, offsets = sort_by_event(event_ids)
            if not isinstance(order := rows, slice):
                arrays = {name: to_numpy(values)[rows] for name, values in arrays.items()}
            event_ids = get_event_ids(get_event_ids(event_ids, rows), offsets[:-1])
    arrays["offsets"] = np.array([0, len(arrays["energy"])] if offsets is None else offsets)
    handle = 0 if stream is None else get_stream_handle(stream)
    for array in arrays.values():
        make_stream_wait(array, handle)
    result = native.cluster_hits(
        arrays, hit_options, make_native_options(options), str(device), handle
    )
    input_info = InputInfo.from_energy(arrays["energy"], str(energy_unit), event_ids)
    hit_rows = HitRows(arrays["offsets"], None if isinstance(order, slice) else order)
    return Clusters(result, input_info, hit_rows)


def _make_hit_options(
    arguments: Mapping[str, Any],
    layers: int | Sequence[Layer] | None,
    shower_direction: Sequence[float] | None,
    energy_unit: str,
) -> native.HitOptions:
    options = native.HitOptions()
    options.energy_unit = str(energy_unit)
    for name in _SCALAR_OPTIONS:
        if (value := arguments[name]) is not None and (
            is_scalar(value) or name not in OPTIONAL_HIT_DTYPES
        ):
            setattr(options, name, as_array(to_numpy(value), name, np.float64, shape=()).item())
    if shower_direction is not None:
        direction = as_array(shower_direction, "shower_direction", np.float64, shape=(3,))
        options.shower_direction = direction.tolist()
    if isinstance(layers, int | np.integer):
        if not 1 <= layers <= native.MAX_LAYERS:
            raise ArgumentError(f"layers is {layers}; give 1 to {native.MAX_LAYERS}")
        options.layers = [native.Layer()] * layers
    elif layers is not None:
        options.layers = list(map(to_native, layers))
    return options


def _select_columns(
    hits: Any, table: Mapping[Any, Any] | None, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the positions and the other columns. An argument replaces the table's column."""
    columns = {"position": hits}
    if table is not None:
        if "position" in table:
            columns["position"] = table["position"]
        elif missing := [name for name in POSITION_COLUMNS if name not in table]:
            raise ArgumentError(f"hits has no column {missing[0]!r}; give x, y and z in mm")
        else:
            columns["position"] = {name: table[name] for name in POSITION_COLUMNS}
    for name in ("energy", *OPTIONAL_HIT_DTYPES):
        value = arguments[name]
        if value is None and table is not None and name in table and name in TABLE_COLUMNS:
            columns[name] = table[name]
        elif value is not None and not (name in _SCALAR_OPTIONS and is_scalar(value)):
            columns[name] = value
    if "energy" not in columns:
        raise ArgumentError("the hits have no energy; give `energy=` or a column 'energy'")
    return columns


def read_hit_arrays(hits: Any, energy: Any) -> dict[str, Any]:
    """Return the flat columns of the arguments `hits` and `energy` of `cluster_hits`."""
    arguments = dict.fromkeys(OPTIONAL_HIT_DTYPES) | {"energy": energy}
    return _convert_hit_columns(_select_columns(hits, as_table(hits, "hits"), arguments), None)[0]


def _convert_hit_columns(columns: Mapping[str, Any], offsets: Any) -> tuple[dict[str, Any], Any]:
    """Return flat arrays of the native dtypes, and the events' offsets on the host, or None."""
    offsets_name = "offsets"
    if offsets is not None:
        offsets = to_numpy(as_column(to_numpy(offsets), "offsets", np.int64))
        if len(offsets) == 0:
            raise ArgumentError("offsets is empty; it must start at 0")
    arrays: dict[str, Any] = {}
    for name, column in columns.items():
        is_position = name == "position"
        values, list_offsets = flatten_column(column, name, POSITION_COLUMNS if is_position else ())
        if list_offsets is not None and offsets is None:
            offsets, offsets_name = list_offsets, name
        elif list_offsets is not None:
            require_matching_lists(name, list_offsets, offsets_name, offsets)
        shape = (None, 3) if is_position else (len(arrays["position"]),)
        if name in OPTIONAL_HIT_DTYPES and is_scalar(values):
            values = np.full(len(arrays["position"]), values)
        arrays[name] = as_array(
            values, name, OPTIONAL_HIT_DTYPES.get(name, np.float32), shape=shape
        )
    return arrays, offsets
