"""Primary vertices, vertex fits and two-body decays."""

import math
from typing import Any

import numpy as np

from femtobarn._arrays import as_array, as_column, is_scalar, to_numpy
from femtobarn._columns import flatten_column
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn._streams import get_stream_handle
from femtobarn.tracks._arguments import parse_enum, require_scalar
from femtobarn.tracks.derived import convert_mass_pair, convert_track_indices
from femtobarn.tracks.field import FieldMap, convert_field, require_field_map
from femtobarn.tracks.fitting import (
    PION_MASS,
    BeamSpot,
    _convert_beam_spot,
    _require_optional_type,
)
from femtobarn.tracks.result import Tracks, Workspace
from femtobarn.tracks.vertex_results import Decays, PrimaryVertices, SecondaryVertices


def _call_native(
    name: str, tracks: Tracks, *arguments: Any, device: str, workspace: Any, stream: Any
) -> dict[str, Any]:
    """Call the native function `name` for the element type of `tracks`, and return its columns."""
    _require_optional_type(workspace, "workspace", Workspace)
    handle = 0 if stream is None else get_stream_handle(stream)
    if workspace is not None:
        workspace.wait()
    return dict(tracks._get_native_function(name)(tracks._native, *arguments, str(device), handle))


def _require_tracks(tracks: Any) -> None:
    if not isinstance(tracks, Tracks):
        raise ArgumentError(
            f"tracks is a {type(tracks).__name__}; give the result of tracks.fit, of "
            "FoundTracks.fit or of Tracks.from_parameters"
        )


def _convert_event_offsets(tracks: Tracks, event_offsets: Any) -> Any:
    offsets = tracks.event_offsets if event_offsets is None else event_offsets
    if offsets is None:
        return np.array([0, len(tracks)])
    offsets = to_numpy(as_array(offsets, "event_offsets", np.int64, shape=(None,)))
    if len(offsets) == 0:
        raise ArgumentError("event_offsets is empty; it must start at 0")
    return offsets


def _convert_vertex_field(tracks: Tracks, field: Any) -> native.FieldMap | None:
    """Return the native map for the argument `field`, or None if it is that of the fit."""
    field = convert_field(field)
    if field is None or isinstance(field, FieldMap):
        return None if field is None else field._native
    if not isinstance(tracks._field, float | FieldMap):
        fitted = to_numpy(tracks._field)
        given = to_numpy(field)
        if given.shape in ((), fitted.shape) and (given.astype(fitted.dtype) == fitted).all():
            return None
    return require_field_map(field)._native


def find_vertices(
    tracks: Tracks,
    beam_spot: BeamSpot | None = None,
    *,
    event_offsets: Any = None,
    min_log_likelihood_gain: float = 2.5,
    min_tracks: int = 2,
    device: str = "auto",
    workspace: Workspace | None = None,
    stream: Any = None,
) -> PrimaryVertices:
    """Find the primary vertices as a mixture along z, and fit them adaptively in three dimensions.

    Args:
        tracks: The result of a fit without a beam spot. Failed tracks are left out.
        beam_spot: The luminous region, which selects the tracks and is the prior of each vertex.
            Without one, each event's beam line is estimated from its tracks, and there is no prior.
        event_offsets: The first track of each event, followed by the number of tracks. The default
            is `tracks.event_offsets`, or else one event.
        min_log_likelihood_gain: How much a vertex must raise the log likelihood of the tracks' z
            positions. A larger value gives fewer fakes and merges more neighbours.
        min_tracks: The fewest tracks that are assigned to a vertex; at least 2.
        device: "auto", "cpu", "cuda" or "cuda:N".
        workspace: The call first waits for the fits that are queued on this workspace.
        stream: The call first waits for this CUDA stream. It returns when its result is complete.

    Returns:
        The vertices of each event in descending order of `sum_pt2`, and the vertex of each track.

    Raises:
        ArgumentError: An option is invalid, or the tracks have no covariance or were fitted with a
            beam spot.
    """
    _require_tracks(tracks)
    _require_optional_type(beam_spot, "beam_spot", BeamSpot)
    columns = _call_native(
        "find_vertices",
        tracks,
        None if beam_spot is None else _convert_beam_spot(beam_spot),
        _convert_event_offsets(tracks, event_offsets),
        require_scalar(min_log_likelihood_gain, "min_log_likelihood_gain"),
        require_scalar(min_tracks, "min_tracks", int),
        device=device,
        workspace=workspace,
        stream=stream,
    )
    return PrimaryVertices(columns, tracks._source)


def _convert_members(members: Any, offsets: Any) -> tuple[Any, Any]:
    """Return flat track indices, and the offsets of the vertices among them."""
    if offsets is None and isinstance(members, list | tuple) and all(map(np.ndim, members)):
        offsets = np.cumsum([0, *map(len, members)])
        members = [index for vertex in members for index in vertex]
    elif offsets is None and getattr(members, "ndim", None) == 2 and hasattr(members, "shape"):
        members = to_numpy(members)
        offsets, members = members.shape[1] * np.arange(len(members) + 1), members.reshape(-1)
    elif offsets is None:
        members, offsets = flatten_column(members, "members")
    elif isinstance(members, np.ndarray):
        members = members.reshape(-1)
    members = convert_track_indices(members, "members")
    offsets = [0, len(members)] if offsets is None else offsets
    return members, as_array(offsets, "offsets", np.int64, shape=(None,))


def _convert_member_masses(mass: Any, members: Any, offsets: Any, track_count: int) -> Any:
    """Return one mass, or one for each member."""
    if is_scalar(mass):
        return require_scalar(to_numpy(mass), "mass")
    masses = to_numpy(mass).reshape(-1) if isinstance(mass, np.ndarray) else mass
    masses = to_numpy(as_column(masses, "mass", np.float64))
    sizes = np.diff(to_numpy(offsets))
    if len(masses) == len(members):
        return masses
    if (sizes == len(masses)).all():
        return np.tile(masses, len(sizes))
    if len(masses) == track_count > 0:
        return masses.take(to_numpy(members), mode="clip")  # the fit reports an invalid index
    raise ArgumentError(
        f"mass has {len(masses)} numbers; give one number, one for each of the {len(members)} "
        f"members, one for each track of a vertex, or one for each of the {track_count} tracks"
    )


def fit_vertices(
    tracks: Tracks,
    members: Any,
    offsets: Any = None,
    *,
    field: Any = None,
    mass: Any = PION_MASS,
    adaptive: bool = False,
    device: str = "auto",
    workspace: Workspace | None = None,
    stream: Any = None,
) -> SecondaryVertices:
    """Fit a common vertex to each group of tracks, with their momenta and their mass there.

    Of the fit's passive layers and medium, only what lies between the vertex and a track's first
    hit scatters and slows that track.

    Args:
        tracks: The result of a fit without a beam spot. With `end_states=True`, the first hits help
            to choose between the two crossings of a pair.
        members: Track indices, vertex by vertex. Without `offsets`: an array with a row for each
            vertex, a list for each vertex, or the tracks of one vertex.
        offsets: Vertex i has the members from `offsets[i]` to below `offsets[i + 1]`.
        field: A number in tesla along z, a `FieldMap` or its file; by default the fit's, with which
            it must agree at the reference point.
        mass: In GeV. The first that matches: one number, one for each member, one for each position
            within a vertex, or one for each track.
        adaptive: Whether tracks that miss the vertex, and failed tracks, lose their weight.
        device: "auto", "cpu", "cuda" or "cuda:N".
        workspace: The call first waits for the fits that are queued on this workspace.
        stream: The call first waits for this CUDA stream. It returns when its result is complete.

    Returns:
        A row for each vertex. One that cannot be fitted has a status, and affects no other.

    Raises:
        ArgumentError: An index or an option is invalid, or the tracks have no covariance or were
            fitted with a beam spot.
    """
    _require_tracks(tracks)
    members, offsets = _convert_members(members, offsets)
    columns = _call_native(
        "fit_vertices",
        tracks,
        members,
        offsets,
        _convert_vertex_field(tracks, field),
        _convert_member_masses(mass, members, offsets, len(tracks)),
        require_scalar(adaptive, "adaptive", bool),
        device=device,
        workspace=workspace,
        stream=stream,
    )
    indices = {"members": to_numpy(members).copy(), "offsets": to_numpy(offsets).copy()}
    return SecondaryVertices(columns | indices, tracks._source)


def _list_primary_arrays(tracks: Tracks, vertices: Any, event_offsets: Any) -> list[Any]:
    """Return the arguments of the native search that describe the primary vertices."""
    if isinstance(vertices, PrimaryVertices):
        if event_offsets is not None and not np.array_equal(
            to_numpy(event_offsets), vertices.track_offsets
        ):
            raise ArgumentError("event_offsets differs from those of vertices; omit it")
        names = ("position", "covariance", "beam_spot", "label", "event_offsets", "track_offsets")
        return [vertices._get_native_array(name) for name in names]
    if not isinstance(vertices, BeamSpot):
        raise ArgumentError(
            f"vertices is a {type(vertices).__name__}; give the result of find_vertices, or a "
            "tracks.BeamSpot"
        )
    position, sigma = _convert_beam_spot(vertices)
    if not (np.isfinite([*position, *sigma[:2]]).all() and all(width >= 0 for width in sigma)):
        raise ArgumentError(
            f"the beam spot has the position {position} and the sigma {sigma}; give finite "
            "numbers, and no negative size"
        )
    offsets = _convert_event_offsets(tracks, event_offsets)
    beam_spots = np.tile([*position, *sigma], (len(offsets) - 1, 1))
    labels = np.full(len(tracks), -1)
    return [np.empty(0), np.empty(0), beam_spots, labels, np.zeros_like(offsets), offsets]


def find_decays(
    tracks: Tracks,
    vertices: PrimaryVertices | BeamSpot,
    *,
    field: Any = None,
    mass: float | tuple[float, float] = (PION_MASS, PION_MASS),
    assignment: str = "momentum",
    max_chi2: float = 9.0,
    min_significance: float = 5.0,
    max_pointing_chi2: float = math.inf,
    mass_range: tuple[float, float] = (0.0, math.inf),
    event_offsets: Any = None,
    device: str = "auto",
    workspace: Workspace | None = None,
    stream: Any = None,
) -> Decays:
    """Find the decays of neutral particles to two tracks: K0S, Lambda and photon conversions.

    A candidate is a pair of opposite charge that meets away from the beam and before its first
    hits, with a momentum that leads outwards. Tracks that are both assigned to primary vertices are
    no pair. If one is, the pair must point back to that vertex with a chi2 under 14.

    Args:
        tracks: The tracks that `find_vertices` was given.
        vertices: Their primary vertices; or a `BeamSpot`, and then every pair is tried.
        field: As for `fit_vertices`.
        mass: The masses of the two daughters, in GeV.
        assignment: With "momentum", the larger mass goes to the larger momentum, which finds both
            Lambda and anti-Lambda. With "charge", the first mass goes to the positive track.
        max_chi2: The limit of the vertex fit's chi2, which has one degree of freedom.
        min_significance: The limit of the column `significance`.
        max_pointing_chi2: The limit of the column `pointing_chi2`.
        mass_range: The limits of the pair's mass, in GeV. A low upper limit saves time.
        event_offsets: With a `BeamSpot`, as for `find_vertices`. Vertices have their own.
        device: "auto", "cpu", "cuda" or "cuda:N".
        workspace: The call first waits for the fits that are queued on this workspace.
        stream: The call first waits for this CUDA stream. It returns when its result is complete.

    Returns:
        A row for each candidate, in the order of the indices of its positive and negative track.

    Raises:
        ArgumentError: An option is invalid, or `vertices` belongs to other tracks.
    """
    _require_tracks(tracks)
    columns = _call_native(
        "find_decays",
        tracks,
        *_list_primary_arrays(tracks, vertices, event_offsets),
        _convert_vertex_field(tracks, field),
        convert_mass_pair(mass),
        parse_enum(assignment, "assignment", native.MassAssignment),
        require_scalar(max_chi2, "max_chi2"),
        require_scalar(min_significance, "min_significance"),
        require_scalar(max_pointing_chi2, "max_pointing_chi2"),
        as_array(mass_range, "mass_range", np.float64, shape=(2,)).tolist(),
        device=device,
        workspace=workspace,
        stream=stream,
    )
    pairs = to_numpy(columns["members"])
    columns |= {"positive": pairs[:, 0].copy(), "negative": pairs[:, 1].copy()}
    columns |= {"members": pairs.reshape(-1), "offsets": 2 * np.arange(len(pairs) + 1)}
    return Decays(columns, tracks._source)
