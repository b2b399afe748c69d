"""Plots of fitted tracks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_column, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.plots.figures import (
    Target,
    create_panels,
    finish_figure,
    format_axes,
    set_title,
)
from femtobarn.plots.inference import draw_pull_panels
from femtobarn.plots.labels import (
    Latex,
    require_label,
)
from femtobarn.plots.styles import COLOURS, scale_size
from femtobarn.stats.arguments import require_host_array, require_instance
from femtobarn.tracks import PARAMETERS, FieldMap, Status, Tracks, compute_pulls
from femtobarn.tracks._arguments import convert_vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Points = Sequence[NDArray[Any]]  # for each track, an array (points, 3)
_Projector = Callable[[NDArray[Any]], NDArray[Any]]

_MAX_POINT_COUNT = 200  # of one helix
_TOTAL_POINT_COUNT = 50_000  # of all helices
_LOOPER_CURVATURE = 1.5e-3  # in 1/mm; tracks that bend more get more points
_MAX_STROKED_TRACKS = 1000
_MAX_GROUP_COUNT = 2 * len(COLOURS)
_PARAMETER_SYMBOLS = ("$d_0$", "$z_0$", r"$\phi$", r"$\cot\,\theta$", r"$q/p_\mathrm{T}$")


def tracks(
    fitted: Tracks,
    position: Any,
    offsets: Any = None,
    *,
    which: Any = slice(None),
    reference: ArrayLike | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw tracks from their perigee to their last hit, with the hits, in x-y and in r-z.

    A track in a field that is not uniform along z is drawn as a line through its hits.

    Args:
        fitted: The result of `tracks.fit` or `tracks.prefit`.
        position: The hits that were fitted, in mm, in any form that the fit takes.
        offsets: The fit's offsets; not needed if the hits are in a list for each track.
        which: The tracks to draw, as indices, a slice or a mask. A failed track shows only hits.
        reference: The point in mm that the parameters are relative to; by default the fit's.
        title: The plot's title, which may contain LaTeX.
        into: A figure or a subfigure to draw in, or two axes.

    Returns:
        A figure with one panel for each projection.
    """
    require_instance(fitted, Tracks, "fitted")
    hits, hit_offsets = _convert_hits(position, offsets, len(fitted))
    reference = to_numpy(fitted._reference) if reference is None else reference
    shape = (len(fitted), 3) if np.ndim(reference) == 2 else (3,)
    references = np.broadcast_to(
        require_host_array(reference, "reference", shape), (len(fitted), 3)
    )
    try:
        track_indices = np.arange(len(fitted))[which].ravel()
    except (IndexError, TypeError, ValueError) as error:
        raise ArgumentError(f"which does not select from {len(fitted)} tracks: {error}") from None
    parameters = np.stack([to_numpy(fitted[name]) for name in PARAMETERS], axis=1)
    has_map = isinstance(fitted._field, FieldMap)
    fields = np.broadcast_to(0.0 if has_map else to_numpy(fitted._field), len(fitted))
    is_failed = to_numpy(fitted["status"]) != Status.ok
    if (hit_offsets < 0).any() or (np.diff(hit_offsets)[~is_failed] < 1).any():
        raise ArgumentError("these are not the offsets that were fitted: a track has no hits")
    title = require_label(title, "title")
    xy_axes, rz_axes = create_panels(into, (8.6, 3.9), 2, width_ratios=(1, 1.25))

    def list_hits(indices: NDArray[Any]) -> list[NDArray[Any]]:
        ends = zip(hit_offsets[indices].tolist(), hit_offsets[indices + 1].tolist(), strict=True)
        return [hits[start:end] for start, end in ends]

    indices = track_indices[~is_failed[track_indices]]
    curves = track_hits = list_hits(indices)
    if not has_map:
        point_count = int(np.clip(_TOTAL_POINT_COUNT // (len(indices) + 1), 8, _MAX_POINT_COUNT))
        curvatures = np.abs(native.gev_per_tesla_mm * fields * to_numpy(fitted["q_over_pt"]))
        point_counts = np.where(curvatures > _LOOPER_CURVATURE, max(point_count, 32), point_count)
        columns = (
            item[indices].tolist() for item in (parameters, fields, references, point_counts)
        )
        curves = [
            native.compute_helix_points(row, field, points, origin, count).reshape(-1, 3)
            for points, row, field, origin, count in zip(track_hits, *columns, strict=True)
        ]
    failed_hits = list_hits(track_indices[is_failed[track_indices]])
    is_crowded = len(curves) > _MAX_STROKED_TRACKS
    draw = _draw_crowded_view if is_crowded else _draw_view
    draw(xy_axes, lambda points: points[:, :2], curves, track_hits, failed_hits)
    draw(
        rz_axes,
        lambda p: np.c_[p[:, 2], np.hypot(p[:, 0], p[:, 1])],
        curves,
        track_hits,
        failed_hits,
    )
    for axes in (xy_axes, rz_axes):
        axes.margins(0.04)
    xy_axes.set_aspect("equal", adjustable="datalim")
    rz_axes.set_ylim(0, None)
    format_axes(xy_axes, "x [mm]", "y [mm]")
    format_axes(rz_axes, "z [mm]", "r [mm]")
    set_title(xy_axes, title)
    figure = finish_figure(rz_axes)
    if is_crowded and into is None:  # minor ticks and the automatic layout take 40% of the time
        xy_axes.minorticks_off()
        rz_axes.minorticks_off()
        figure.set_layout_engine(None)
        figure.subplots_adjust(0.1, 0.14, 0.97, 0.91 if title else 0.97, wspace=0.25)
    return figure


def _draw_view(
    axes: Axes, project: _Projector, curves: _Points, hits: _Points, failed_hits: _Points
) -> None:
    """Draw each track's curve and hits in its colour, and the hits of failed tracks as crosses."""
    line_width = scale_size(min(12 / math.sqrt(len(curves) + 1), 0.9))
    marker_size = scale_size(min(40 / math.sqrt(len(curves) + 1), 2.8))
    # An artist takes a millisecond, so many tracks share one, separated by NaN.
    group_count, separator = min(len(curves), _MAX_GROUP_COUNT), np.full((1, 3), np.nan)
    for group, colour in zip(range(group_count), itertools.cycle(COLOURS)):
        pieces = [piece for curve in curves[group::group_count] for piece in (separator, curve)]
        axes.plot(*project(np.concatenate(pieces[1:])).T, "-", c=colour, lw=line_width)
        points = project(np.concatenate(hits[group::group_count]))
        axes.plot(*points.T, "o", c=colour, ms=marker_size, mew=0)
    if failed_hits:
        points = project(np.concatenate(failed_hits))
        axes.plot(*points.T, "x", c="0.4", ms=1.5 * marker_size, mew=line_width)


def _draw_crowded_view(
    axes: Axes, project: _Projector, curves: _Points, hits: _Points, failed_hits: _Points
) -> None:
    """Draw the curves as translucent lines of pixels, and all hits as pixels."""
    from matplotlib.colors import to_rgba_array

    from femtobarn.plots.raster_lines import RasterLines

    opacity = float(np.clip(20 / math.sqrt(len(curves)), 0.08, 0.7))
    colours = to_rgba_array(COLOURS, opacity)[np.arange(len(curves)) % len(COLOURS)]
    offsets = np.cumsum([0, *map(len, curves)])
    RasterLines(axes, project(np.concatenate(curves)), offsets, colours)
    points = project(np.concatenate([*hits, *failed_hits]))
    axes.plot(*points.T, ",", color="0.15", alpha=min(3 * opacity, 1), rasterized=True)


def _convert_hits(
    position: Any, offsets: Any, track_count: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the positions and the offsets as NumPy arrays."""
    position, list_offsets = convert_vectors(position, "position")
    hits = to_numpy(position).astype(float, copy=False)
    offsets = list_offsets if offsets is None else offsets
    if offsets is None:
        raise ArgumentError("give the offsets, or the hits in a list for each track")
    offsets = to_numpy(as_column(offsets, "offsets", np.int64, length=track_count + 1))
    if offsets[-1] > len(hits):
        raise ArgumentError(f"the offsets end at {offsets[-1]}, but there are {len(hits)} hits")
    return hits, offsets


def track_pulls(fitted: Tracks, truth: Any, *, into: Target = None) -> Figure:
    """Draw the distribution of (fitted - true) / error for each track parameter.

    Args:
        fitted: The result of `tracks.fit`. Failed tracks are omitted.
        truth: The true `tracks.PARAMETERS`, as an array (n_tracks, 5) or as a table.
        into: A figure or a subfigure to draw in, or five axes.

    Returns:
        A figure with one panel for each parameter, as in `toy_pulls`.
    """
    pulls = compute_pulls(require_instance(fitted, Tracks, "fitted"), truth)
    pulls = pulls[to_numpy(fitted["status"]) == Status.ok]
    return draw_pull_panels(
        list(zip(map(Latex, _PARAMETER_SYMBOLS), pulls.T, strict=True)), "tracks", len(fitted), into
    )
