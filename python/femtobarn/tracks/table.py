"""Conversion of a table with a row for each hit to the input of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import as_array, as_ids, convert_like
from femtobarn._columns import as_table, flatten_table
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.files.event_columns import (
    convert_event_columns,
    find_event_columns,
    get_event_ids,
    sort_by_event,
)
from femtobarn.files.tables import count_rows, take_rows
from femtobarn.tracks._arguments import (
    SYMMETRIC_COMPONENTS,
    VECTOR_COMPONENTS,
    ArrayConverter,
    convert_vectors,
)
from femtobarn.tracks.fitting import DefaultLayers, ThinLayers, UniformMaterial, fit
from femtobarn.tracks.result import Tracks

POSITION_COLUMNS = VECTOR_COMPONENTS
COVARIANCE_COLUMNS = tuple(f"cov_{component}" for component in SYMMETRIC_COMPONENTS)
U_AXIS_COLUMNS = ("ux", "uy", "uz")
V_AXIS_COLUMNS = ("vx", "vy", "vz")
#: The optional columns, which describe each hit's sensor.
SENSOR_COLUMNS = (
    *COVARIANCE_COLUMNS,
    *U_AXIS_COLUMNS,
    *V_AXIS_COLUMNS,
    "sigma_u",
    "sigma_v",
    "strip_length",
    "thickness",
    "drift_radius",
)
_LAYOUTS = ("barrel", "disc")
_DIRECTIONS = {
    "outward": native.FlightDirection.outward,
    "downward": native.FlightDirection.negative_y,
    "upward": native.FlightDirection.positive_y,
    **{f"+{axis}": native.FlightDirection[f"positive_{axis}"] for axis in VECTOR_COMPONENTS},
    **{f"-{axis}": native.FlightDirection[f"negative_{axis}"] for axis in VECTOR_COMPONENTS},
}


@dataclass(frozen=True)
class GroupingOptions:
    """The arguments of `group_hits` of the same names, and two hooks for a batch of a file.

    Attributes:
        load_layer_sample: Returns the rows from which layers are inferred, instead of the table's
            own. It is called only if the sensors' axes must be inferred.
        check_origins: Receives the table's count of tracks that miss the beam line, and raises if
            the direction of flight must be given.
    """

    track_id: str
    order: str | None
    time: str | None
    direction: str | None
    sigma_u: float | None
    sigma_v: float | None
    layout: str | None
    load_layer_sample: Callable[[], Mapping[str, Any]] | None = None
    check_origins: Callable[[native.OriginCounts], None] = native.check_track_origins

    def __post_init__(self) -> None:
        for name, choices in (("direction", tuple(_DIRECTIONS)), ("layout", _LAYOUTS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise ArgumentError(f"{name} is {value!r}; give one of {', '.join(choices)}")

    @property
    def required_columns(self) -> list[str]:
        """The names of the columns that a table must have."""
        return [self.track_id, *POSITION_COLUMNS, *filter(None, (self.order, self.time))]


def global_covariance(u: Any, v: Any, sigma_u: Any, sigma_v: Any, correlation: Any = 0.0) -> Any:
    """Rotate hit errors from the axes of their sensors to the global frame.

    Args:
        u: The first axis of each hit's sensor, (n, 3), of any norm.
        v: The second axis.
        sigma_u: The error along `u` in mm; one number, or one for each hit.
        sigma_v: The error along `v` in mm; one number, or one for each hit.
        correlation: The correlation of the two errors; one number, or one for each hit.

    Returns:
        The covariances (n, 6) in mm^2, as `fit` takes them.
    """
    u, offsets = convert_vectors(u, "u")
    converter = ArrayConverter(u)
    converter.offsets = offsets
    v = converter.convert_per_hit(v, "v", VECTOR_COMPONENTS)
    return convert_like(
        _compute_covariance(converter, u, v, sigma_u, sigma_v, correlation, None), u
    )


def _compute_covariance(
    converter: ArrayConverter,
    u: Any,
    v: Any,
    sigma_u: Any,
    sigma_v: Any,
    correlation: Any,
    strip_length: Any,
) -> Any:
    errors = {"sigma_u": sigma_u, "sigma_v": sigma_v, "correlation": correlation}
    errors = {
        name: converter.convert_scalar_or_array(value, name) for name, value in errors.items()
    }
    if converter.dtype == np.float32:
        return native.compute_global_covariance32(u, v, **errors, strip_length=strip_length)
    return native.compute_global_covariance64(u, v, **errors, strip_length=strip_length)


@dataclass(frozen=True)
class Hits:
    """The result of `group_hits`: hits, track by track and in the order of flight.

    An attribute for which the table has no information is None.

    Attributes:
        track_id: The id of each track, ascending within an event.
        rows: The table's row of each hit. For a table of lists, it counts through all lists.
        offsets: The first hit of each track, followed by the number of hits.
        position: The hits (n_hits, 3), in mm.
        covariance: Their covariances (n_hits, 6), in mm^2.
        strips: The vector (n_hits, 3) in mm from the centre of each strip to its end.
        normals: The sensors' normals (n_hits, 3).
        thickness: Each hit's material, in radiation lengths.
        event: Each track's event number or, for a table of lists with ids, the index of its list.
        run: Each track's run number or label.
        u: The first axis (n_hits, 3) of each hit's sensor, as given or inferred.
        v: The second axis.
        unknown_direction: For each track, whether it is unknown which of its ends comes first; None
            if that is known for all.
        drift_radius: Each hit's distance from its wire, in mm.
    """

    track_id: NDArray[Any]
    rows: NDArray[np.int64]
    offsets: NDArray[np.int64]
    position: NDArray[np.float64]
    covariance: NDArray[np.float64] | None = None
    strips: NDArray[np.float64] | None = None
    normals: NDArray[np.float64] | None = None
    thickness: NDArray[np.float64] | None = None
    event: NDArray[np.int64] | None = None
    run: NDArray[Any] | None = None
    u: NDArray[np.float64] | None = None
    v: NDArray[np.float64] | None = None
    unknown_direction: NDArray[np.bool_] | None = None
    _event_index: NDArray[np.int64] | None = None
    drift_radius: NDArray[np.float64] | None = None

    @property
    def event_index(self) -> NDArray[np.int64] | None:
        """The index of each track's event. Unlike `event`, it is unique across runs."""
        return self._event_index

    def fit(
        self, field: Any, *, material: ThinLayers | UniformMaterial | None = None, **options: Any
    ) -> Tracks:
        """Fit these hits with `tracks.fit`.

        Args:
            field: The magnetic field, as `tracks.fit` takes it.
            material: By default, thin layers of the table's thickness. Thin layers without normals
                get the table's normals.
            **options: Further arguments of `tracks.fit`.

        Returns:
            A row for each of `track_id`.
        """
        if self.covariance is None and options.get("method") != "prefit":
            raise ArgumentError(
                "the hits have no errors; give `sigma_u=` and `sigma_v=`, or the columns "
                + ", ".join(COVARIANCE_COLUMNS)
            )
        options = {
            "strips": self.strips,
            "drift_radius": None if options.get("method") == "prefit" else self.drift_radius,
            "unknown_direction": self.unknown_direction,
            "material": self._resolve_material(material),
            **options,
        }
        return fit(self.position, self.covariance, self.offsets, field, **options)

    def _resolve_material(
        self, material: ThinLayers | UniformMaterial | None
    ) -> ThinLayers | UniformMaterial:
        if material is None:
            material = DefaultLayers() if self.thickness is None else ThinLayers(self.thickness)
        if isinstance(material, ThinLayers) and material.normals is None:
            material = replace(material, normals=self.normals)
        return material


class _ColumnReader:
    """Reads a table's columns as float64, in the order of `rows` if that is set."""

    def __init__(self, table: Mapping[str, Any], row_count: int) -> None:
        self._table = table
        self._row_count = row_count
        self.rows: NDArray[np.int64] | None = None

    def read_column(self, name: str) -> Any:
        """Return a column, or None if the table lacks it."""
        return self._gather_columns([name]) if name in self._table else None

    def read_times(self, name: str | None) -> Any:
        """Return a column of which only differences matter. Large integers keep those exactly."""
        if not name:
            return None
        values = as_array(
            self._table[name], name, np.float64, np.int64, np.uint64, shape=(self._row_count,)
        )
        if values.dtype.kind != "f" and self._row_count:
            values = (values - values.min()).view(np.uint64)
        return values.astype(np.float64, copy=False)

    def read_vectors(self, names: Sequence[str]) -> Any:
        """Return the columns `names` as one array, or None if the table has none of them."""
        missing = [name for name in names if name not in self._table]
        if len(missing) == len(names):
            return None
        if missing:
            raise ArgumentError(f"the table lacks the column {missing[0]!r} of {', '.join(names)}")
        return self._gather_columns(names).reshape(-1, len(names))

    def _gather_columns(self, names: Sequence[str]) -> NDArray[np.float64]:
        columns = [
            as_array(self._table[name], name, np.float64, np.float32, shape=(self._row_count,))
            for name in names
        ]
        return native.interleave_columns(columns, self.rows)


def _infer_axes(
    position: Any, sigma_u: Any, sigma_v: Any, strip_length: Any, options: GroupingOptions
) -> tuple[Any, Any]:
    """Return the axes u and v of hits whose table has none."""
    converter = ArrayConverter(position)
    has_sigma_columns = sigma_v is not None and options.sigma_v is None
    sigma_u = converter.convert_scalar_or_array(0.0 if sigma_u is None else sigma_u, "sigma_u")
    sigma_v = converter.convert_scalar_or_array(0.0 if sigma_v is None else sigma_v, "sigma_v")
    reference = (position, sigma_v, strip_length)
    if options.load_layer_sample and not options.layout and len(position):
        sample = options.load_layer_sample()
        reader = _ColumnReader(sample, count_rows(sample))
        reference = (
            reader.read_vectors(POSITION_COLUMNS),
            reader.read_column("sigma_v") if has_sigma_columns else sigma_v,
            reader.read_column("strip_length"),
        )
    layout = native.SensorLayout[options.layout or "automatic"]
    return native.infer_sensor_axes(position, sigma_u, sigma_v, strip_length, layout, *reference)


def _make_sensor_arrays(
    reader: _ColumnReader, position: Any, options: GroupingOptions
) -> dict[str, Any]:
    """Return the covariances, strips, axes and normals that the table gives or implies."""
    u, v = reader.read_vectors(U_AXIS_COLUMNS), reader.read_vectors(V_AXIS_COLUMNS)
    if (u is None) != (v is None):
        raise ArgumentError(f"the table lacks the column {'ux' if u is None else 'vx'!r}")
    has_normals = u is not None or options.layout is not None
    strip_length, drift_radius = map(reader.read_column, ("strip_length", "drift_radius"))

    covariance, sigma_u, sigma_v = None, options.sigma_u, options.sigma_v
    if sigma_u is None and sigma_v is None:
        covariance = reader.read_vectors(COVARIANCE_COLUMNS)
    if covariance is None:
        sigma_u = reader.read_column("sigma_u") if sigma_u is None else sigma_u
        sigma_v = reader.read_column("sigma_v") if sigma_v is None else sigma_v
    if (sigma_u is None) != (sigma_v is None):
        missing = "sigma_u" if sigma_u is None else "sigma_v"
        raise ArgumentError(
            f"the hits have an error along only one axis; give `{missing}=` or a column {missing!r}"
        )

    has_strips = strip_length is not None and (strip_length > 0).any()
    if u is None and (sigma_u is not None or has_strips or options.layout):
        u, v = _infer_axes(position, sigma_u, sigma_v, strip_length, options)
    if sigma_u is not None:
        converter = ArrayConverter(position)
        covariance = _compute_covariance(converter, u, v, sigma_u, sigma_v, 0.0, strip_length)
        if drift_radius is not None and has_strips:
            # A radius is measured in any direction across its wire.
            normals = native.compute_sensor_normals(u, v)
            sigma = np.where(drift_radius != 0, sigma_u, 0.0)
            covariance = covariance + _compute_covariance(
                converter, normals, v, sigma, 0.0, 0.0, None
            )
    return {
        "drift_radius": drift_radius,
        "covariance": covariance,
        "strips": None if strip_length is None else native.compute_strip_vectors(v, strip_length),
        "normals": native.compute_sensor_normals(u, v) if has_normals else None,
        "u": u,
        "v": v,
    }


def make_hit_arrays(table: Mapping[str, Any], options: GroupingOptions) -> dict[str, Any]:
    """Return the per-hit attributes of `Hits` for a table of flat columns, in its row order."""
    reader = _ColumnReader(table, len(table["x"]))
    position = reader.read_vectors(POSITION_COLUMNS)
    arrays = {"position": position, "thickness": reader.read_column("thickness")}
    return arrays | _make_sensor_arrays(reader, position, options)


def group_hits(
    table: Any,
    *,
    track_id: str = "track_id",
    order: str | None = None,
    time: str | None = None,
    direction: str | None = None,
    sigma_u: float | None = None,
    sigma_v: float | None = None,
    layout: str | None = None,
    event: str | None = None,
) -> Hits:
    """Group a table of hits, in any row order, into tracks.

    The required columns are the track id and x, y, z in mm. The errors are either cov_xx, cov_xy,
    cov_yy, cov_xz, cov_yz and cov_zz, or sigma_u and sigma_v along the sensor's axes ux, uy, uz and
    vx, vy, vz. Without axes, u is along phi, and v is along z on a barrel layer and along r on a
    disc. A positive strip_length makes a hit a strip along v. The column thickness is the sensor's
    material, in radiation lengths. A drift_radius in mm makes a strip a wire, and sigma_u is then
    the radius's error.

    By default a track starts at the end that extrapolates to the beam line, which is the z axis. A
    track without such an end gets the status `unknown_direction` in the fit.

    The columns may hold lists. Each list is then an event or, if there are no ids, a track.

    Args:
        table: Columns by name: a dict, a pandas frame, an Arrow table, or an array of records.
        track_id: The name of the column of integer ids.
        order: A column that increases along each track, such as a step number.
        time: A column of measured times, which may be noisy. Its trend along a track determines
            which end comes first.
        direction: The direction of flight: "outward", "downward" (along -y), "upward", or an axis
            such as "+z" or "-x".
        sigma_u: One error along u for all hits, in mm, instead of the table's errors.
        sigma_v: One error along v for all hits, in mm.
        layout: "barrel" or "disc", for a table without axes. By default each hit's layout is
            inferred from the positions of all hits.
        event: The column of event numbers; by default event, evt, event_id, eventNumber or similar.
            A track id need only be unique within its run and event.

    Returns:
        The arrays that `fit` takes, with the id and the event of each track.

    Raises:
        ArgumentError: A column is missing, the layout cannot be inferred, or more than 75% of ten
            or more tracks miss the beam line and no direction is given.
    """
    if (columns := as_table(table)) is None:
        raise ArgumentError(f"the table is a {type(table).__name__}; give columns by name")
    options = GroupingOptions(track_id, order, time, direction, sigma_u, sigma_v, layout)
    names = [*POSITION_COLUMNS, track_id, *SENSOR_COLUMNS, order, time]
    flat_columns, list_offsets = flatten_table(columns, names)
    if list_offsets is None:
        event_ids = convert_event_columns(columns, find_event_columns(columns, event))
        return group_event_rows(flat_columns, event_ids, None, options)
    if track_id not in flat_columns:
        flat_columns[track_id] = np.repeat(np.arange(len(list_offsets) - 1), np.diff(list_offsets))
        list_offsets = None
    return _group_rows(flat_columns, list_offsets, options)


def group_event_rows(
    columns: Mapping[str, Any],
    event_ids: Mapping[str, Any],
    event_offsets: NDArray[Any] | None,
    options: GroupingOptions,
) -> Hits:
    """Group flat columns whose rows have the "run" and "event" in `event_ids`.

    Without `event_offsets`, the events' rows may be in any order.
    """
    permutation: NDArray[Any] | slice = slice(None)
    if event_offsets is None and event_ids:
        columns = {name: np.asanyarray(values) for name, values in columns.items()}
        # Raises if the lengths differ.
        count_rows({name: v for name, v in {**columns, **event_ids}.items() if v.ndim})
        permutation, event_offsets = sort_by_event(event_ids)
        columns = take_rows(columns, permutation)
    hits = _group_rows(columns, event_offsets, options)
    rows = hits.rows if isinstance(permutation, slice) else permutation[hits.rows]
    track_event_ids = get_event_ids(event_ids, rows[hits.offsets[:-1]])
    event, run = track_event_ids.get("event"), track_event_ids.get("run")
    return replace(hits, rows=rows, event=event, run=run)


def _group_rows(
    columns: Mapping[str, Any], event_offsets: NDArray[np.int64] | None, options: GroupingOptions
) -> Hits:
    """Group flat columns. Track ids need only be unique between two `event_offsets`."""
    for name in options.required_columns:
        if name not in columns:
            raise ArgumentError(f"the table has no column {name!r}")
    ids = as_ids(columns[options.track_id], options.track_id)
    reader = _ColumnReader(columns, len(ids))
    position = reader.read_vectors(POSITION_COLUMNS)

    rows, offsets, unknown_direction, origin_counts = native.group_hits(
        # Shifting unsigned ids by 2^63 preserves their order.
        track_id=ids if ids.dtype == np.int64 else (ids ^ np.uint64(2**63)).view(np.int64),
        position=position,
        order=reader.read_times(options.order),
        event_offsets=event_offsets,
        time=reader.read_times(options.time),
        direction=_DIRECTIONS.get(options.direction or "", native.FlightDirection.from_beam),
    )
    options.check_origins(origin_counts)
    if (rows[1:] < rows[:-1]).any():
        reader.rows = rows
        position = reader.read_vectors(POSITION_COLUMNS)
    event_index = None
    if event_offsets is not None:
        event_index = np.searchsorted(event_offsets, offsets[:-1], "right") - 1
    return Hits(
        ids[rows[offsets[:-1]]],
        rows,
        offsets,
        position,
        thickness=reader.read_column("thickness"),
        event=event_index,
        unknown_direction=unknown_direction,
        _event_index=event_index,
        **_make_sensor_arrays(reader, position, options),
    )
