"""The matching of extrapolated tracks to calorimeter clusters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import as_column, as_ids, is_scalar, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import require_scalar
from femtobarn.tracks._column_set import ColumnSet
from femtobarn.tracks.extrapolation import ExtrapolatedTracks
from femtobarn.tracks.surfaces import convert_host_vectors, convert_range

_CENTROID_MOMENTS = ("center_x", "center_y", "center_z")


class ClusterMatches(ColumnSet):
    """Each track's cluster: columns by name, in the same memory as the tracks.

    `cluster` is the cluster's row, or -1. Several tracks may have the same cluster, and `is_best`
    marks the one that matches it best. `distance` is the cluster's distance from the track's
    tangent, and `depth` its position along it. `residual` holds the cluster's offsets along
    u = z x direction and v = direction x u. These are in mm, and NaN for a track without a cluster.
    With a `resolution`, `chi2` is that of `residual`, with two degrees of freedom.
    """

    def __repr__(self) -> str:
        count = np.count_nonzero(to_numpy(self._columns["cluster"]) >= 0)
        return f"<ClusterMatches: {count} of {len(self)} tracks matched; {', '.join(self)}>"


def _convert_event_ids(value: Any, name: str, length: int) -> Any:
    """Only equality matters, so unsigned ids are reinterpreted."""
    if value is None:
        return None
    return as_column(to_numpy(as_ids(value, name)).view(np.int64), name, np.int64, length=length)


def _read_centroids(clusters: Any) -> NDArray[np.float64]:
    """Return the centroids of a `calo.Clusters`."""
    if not set(_CENTROID_MOMENTS) <= set(clusters):
        raise ArgumentError(
            f"the clusters have no centroids; compute the moments {', '.join(_CENTROID_MOMENTS)}"
        )
    return np.stack([to_numpy(clusters[name]) for name in _CENTROID_MOMENTS], 1, dtype=np.float64)


def match_clusters(
    states: ExtrapolatedTracks,
    clusters: Any,
    max_distance: float,
    *,
    track_event: Any = None,
    cluster_event: Any = None,
    resolution: Any = None,
    max_chi2: float = math.inf,
    depth_range: tuple[float, float] = (0.0, math.inf),
    mask: Any = None,
    device: str = "auto",
) -> ClusterMatches:
    """Find the best cluster of its event for each track.

    A shower continues along the direction in which its particle entered, so a cluster's distance is
    measured from the track's tangent.

    Args:
        states: The tracks at the front of the calorimeter, from `extrapolate`.
        clusters: A `calo.Clusters`, or the centroids (n_clusters, 3) in mm.
        max_distance: The largest distance of a match, in mm.
        track_event: An integer for each track that identifies its event, in any order. Without
            ids, all tracks and clusters are in one event.
        cluster_event: The same for each cluster. A `calo.Clusters` has its `event_numbers`.
        resolution: The standard deviation of a centroid across the shower, in mm: one number, or
            one for each cluster. With it, clusters are ranked by chi2 instead of by distance.
        max_chi2: The largest chi2 of a match. It needs `resolution`.
        depth_range: The part of the tangent that distances are measured from, in mm from the
            track's position.
        mask: Whether each cluster may be matched, such as `clusters["energy"] > 0.1`.
        device: "auto", "cpu", "cuda" or "cuda:N".

    Returns:
        A row for each track. A track whose status is not `ok` has no cluster.

    Raises:
        ArgumentError: An option is invalid, or only tracks or only clusters have event ids.
    """
    if not isinstance(states, ExtrapolatedTracks):
        raise ArgumentError(
            f"states is a {type(states).__name__}; give the result of tracks.extrapolate"
        )
    if hasattr(clusters, "event_numbers"):
        position = _read_centroids(clusters)
        if track_event is None and clusters.n_events > 1:
            raise ArgumentError(
                f"the clusters are of {clusters.n_events} events; give each track's event number "
                "as `track_event=`"
            )
        if cluster_event is None and track_event is not None:
            counts = np.diff(to_numpy(clusters.event_offsets))
            cluster_event = np.repeat(clusters.event_numbers, counts)
    else:
        position = convert_host_vectors(clusters, "clusters").reshape(-1, 3)
    count = len(position)
    if resolution is not None:
        if is_scalar(resolution):
            resolution = np.full(count, require_scalar(to_numpy(resolution), "resolution"))
        resolution = as_column(resolution, "resolution", np.float64, length=count)
    columns = states._columns
    is_float32 = columns["position"].dtype.itemsize == 4
    matches = (native.match_clusters32 if is_float32 else native.match_clusters64)(
        columns["status"],
        columns["position"],
        columns["direction"],
        columns["curvilinear_covariance"],
        _convert_event_ids(track_event, "track_event", len(states)),
        position,
        _convert_event_ids(cluster_event, "cluster_event", count),
        None if mask is None else as_column(mask, "mask", bool, length=count),
        resolution,
        require_scalar(max_distance, "max_distance"),
        require_scalar(max_chi2, "max_chi2"),
        convert_range(depth_range, "depth_range"),
        str(device),
    )
    return ClusterMatches(matches, states._source)
