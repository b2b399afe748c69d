"""The display of one event's hits, tracks and vertices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.plots.figures import (
    Target,
    finish_figure,
    format_axes,
    list_given_axes,
    resolve_canvas,
    set_figure_title,
    set_title,
)
from femtobarn.plots.labels import (
    require_label,
)
from femtobarn.plots.legends import add_legend
from femtobarn.plots.styles import COLOURS, scale_size
from femtobarn.stats.arguments import require_instance
from femtobarn.tracks import Decays, FoundTracks, PrimaryVertices, Status, Tracks
from femtobarn.tracks._arguments import require_scalar

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_POINTS_PER_GAP = 8
_MAX_STROKED_ARCS = 10_000
_PILEUP_COLOURS = [COLOURS[0], *COLOURS[2:]]
#: The colours of tracks without a vertex, from pile-up, from the leading vertex and from decays.
_PALETTE = ["#999999", *_PILEUP_COLOURS, COLOURS[1], "#000000"]
_LEADING_STYLE, _DECAY_STYLE = len(_PALETTE) - 2, len(_PALETTE) - 1


@dataclass(frozen=True)
class _TrackLines:
    """The arcs between consecutive points of tracks."""

    points: NDArray[np.float64]  # (arcs, _POINTS_PER_GAP, 3)
    track: NDArray[np.int64]  # the row of each arc's track


def _make_arcs(start: NDArray[Any], end: NDArray[Any], curvature: NDArray[Any]) -> NDArray[Any]:
    """Return points on the helices of this transverse curvature in 1/mm, from `start` to `end`."""
    chord = (end - start)[:, :2] @ [1, 1j]
    half_angle = np.arcsin(np.clip(curvature * np.abs(chord) / 2, -1, 1))[:, None]
    fraction = np.linspace(0, 1, _POINTS_PER_GAP)
    scale = fraction * np.sinc(fraction * half_angle / np.pi) / np.sinc(half_angle / np.pi)
    offset = chord[:, None] * scale * np.exp(1j * (fraction - 1) * half_angle)
    height = (end - start)[:, 2:] * fraction
    return np.asarray(start[:, None] + np.stack([offset.real, offset.imag, height], axis=-1))


def _trace_tracks(
    found: FoundTracks, fitted: Tracks, rows: NDArray[Any], origins: NDArray[Any]
) -> _TrackLines:
    """Connect the hits of the tracks `rows`, starting at their `origins` where those are finite."""
    offsets = to_numpy(found.offsets)
    hit_tracks = np.arange(len(found)).repeat(np.diff(offsets))
    indices = np.flatnonzero(np.isin(hit_tracks, rows))
    track = hit_tracks[indices]
    end = to_numpy(found._inputs["position"])[to_numpy(found.hits)[indices]].astype(float)
    start = np.where((indices == offsets[track])[:, None], origins[track], np.roll(end, 1, axis=0))
    is_drawn = np.isfinite(start[:, 0])
    start, end, track = start[is_drawn], end[is_drawn], track[is_drawn]
    field = found.field.evaluate((start + end) / 2).reshape(-1, 3)[:, 2]
    curvature = -native.gev_per_tesla_mm * field * to_numpy(fitted["q_over_pt"])[track]
    return _TrackLines(_make_arcs(start, end, curvature), track)


def _project(points: NDArray[Any], panel_index: int, sign: Any = None) -> NDArray[Any]:
    """Return x and y for the first panel, and otherwise z and r, with the sign of `sign` or y."""
    x, y, z = np.moveaxis(points, -1, 0)
    signed_radius = np.copysign(np.hypot(x, y), y if sign is None else sign)
    return np.stack([z, signed_radius] if panel_index else [x, y], axis=-1)


def _select_event(offsets: NDArray[Any], index: int, name: str, found: FoundTracks) -> slice:
    if len(offsets) != len(found.event_offsets):
        raise ArgumentError(
            f"{name} has {len(offsets) - 1} events, but found has {len(found.event_offsets) - 1}"
        )
    return slice(offsets[index], offsets[index + 1])


class _EventScene:
    """The vertices of one event, and the origin and the colour of each track of the batch.

    Attributes:
        rows: The event's tracks.
        origins: Each track's vertex, or NaN.
        styles: Each track's index in the palette, which is also the order of drawing.
    """

    def __init__(self, found: FoundTracks, index: int) -> None:
        self._found, self._index = found, index
        self.rows = np.arange(found.event_offsets[index], found.event_offsets[index + 1])
        self.origins = np.full((len(found), 3), np.nan)
        self.styles = np.zeros(len(found), int)
        self.primaries = self.secondaries = np.empty((0, 3))

    def add_primaries(self, vertices: PrimaryVertices) -> None:
        label = to_numpy(require_instance(vertices, PrimaryVertices, "vertices").label)
        if len(label) != len(self._found):
            raise ArgumentError(
                f"vertices has {len(label)} tracks, but found has {len(self._found)}"
            )
        selection = _select_event(vertices.event_offsets, self._index, "vertices", self._found)
        self.primaries = to_numpy(vertices["position"])[selection]
        assigned = self.rows[label[self.rows] >= 0]
        ranks = label[assigned] - selection.start
        self.origins[assigned] = self.primaries[ranks]
        z_ranks = self.primaries[:, 2].argsort().argsort()  # neighbours get different colours
        pileup_styles = 1 + z_ranks[ranks] % len(_PILEUP_COLOURS)
        self.styles[assigned] = np.where(ranks == 0, _LEADING_STYLE, pileup_styles)

    def add_decays(self, decays: Decays, max_pointing_chi2: float) -> None:
        offsets = require_instance(decays, Decays, "decays").event_offsets
        selection = _select_event(offsets, self._index, "decays", self._found)
        columns = {name: values[selection] for name, values in decays.to_dict().items()}
        is_kept = columns["pointing_chi2"] <= max_pointing_chi2
        positions = columns["position"][is_kept]
        self.secondaries = np.concatenate([self.secondaries, positions])
        for daughters in (columns["positive"][is_kept], columns["negative"][is_kept]):
            self.origins[daughters], self.styles[daughters] = positions, _DECAY_STYLE


def _draw_markers(
    panels: Sequence[Axes], points: NDArray[Any], sign: Any = None, **style: Any
) -> Line2D:
    lines = [
        axes.plot(*_project(points, i, sign).T, linestyle="", **style)[0]
        for i, axes in enumerate(panels)
    ]
    return lines[0]


def _draw_tracks(
    panels: Sequence[Axes], lines: _TrackLines, styles: NDArray[Any], signs: NDArray[Any]
) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.colors import to_rgba_array

    order = np.argsort(styles[lines.track], kind="stable")
    points, track = lines.points[order], lines.track[order]
    width = float(np.clip(30 / np.sqrt(len(track) + 1), 0.1, 0.8))
    colours, is_highlighted = (
        to_rgba_array(_PALETTE)[styles[track]],
        styles[track] >= _LEADING_STYLE,
    )
    for i, axes in enumerate(panels):
        is_stroked = is_highlighted | (len(track) <= _MAX_STROKED_ARCS)
        if i == 2:  # the luminous region has only the first arc of a track
            is_stroked = np.diff(track, prepend=-1) != 0
        elif not is_stroked.all():
            _rasterize_arcs(
                axes,
                i,
                _TrackLines(points[~is_stroked], track[~is_stroked]),
                colours[~is_stroked],
                signs,
            )
        collection = LineCollection(
            list(_project(points[is_stroked], i, signs[track[is_stroked], None])),
            colors=colours[is_stroked],
            linewidths=scale_size(1) * np.where(is_highlighted[is_stroked], max(width, 0.4), width),
            rasterized=is_stroked.sum() > 5000,
        )
        axes.add_collection(collection)
        axes.autoscale_view()


def _rasterize_arcs(
    axes: Axes, panel_index: int, lines: _TrackLines, colours: NDArray[Any], signs: NDArray[Any]
) -> None:
    """Draw the consecutive arcs of each track as one translucent line of pixels."""
    from femtobarn.plots.raster_lines import RasterLines

    points = _project(
        lines.points[:, [0, _POINTS_PER_GAP // 2, -1]], panel_index, signs[lines.track, None]
    )
    first_arcs = np.flatnonzero(np.diff(lines.track, prepend=-1))
    opacity = np.clip(20 / np.sqrt(len(first_arcs)), 0.08, 0.7)
    offsets = points.shape[1] * np.append(first_arcs, len(points))
    RasterLines(axes, points.reshape(-1, 2), offsets, colours[first_arcs] * [1, 1, 1, opacity])


def _draw_vertices(panels: Sequence[Axes], scene: _EventScene) -> list[Line2D]:
    style = {"markeredgecolor": "white", "markeredgewidth": scale_size(0.4), "zorder": 3}
    return [
        _draw_markers(
            panels, points, label=label, marker=marker, ms=scale_size(size), color=colour, **style
        )
        for label, points, marker, size, colour in (
            ("Other primary vertices", scene.primaries[1:], "o", 4.5, _PILEUP_COLOURS[0]),
            ("Leading vertex", scene.primaries[:1], "*", 12, _PALETTE[_LEADING_STYLE]),
            ("Decays", scene.secondaries, "D", 5, _PALETTE[_DECAY_STYLE]),
        )
        if len(points)
    ]


def _zoom_to_beam(axes: Axes, found: FoundTracks, z: NDArray[Any]) -> None:
    """Show the range of `z`, and a sixth of the smallest cylinder's radius."""
    radius = min(
        layer.position if layer.kind == "cylinder" else layer.extent[1]
        for layer in found.detector.layers
    )
    lower, upper = (z.min(), z.max()) if len(z) else (0.0, 0.0)
    margin = 0.05 * (upper - lower) + radius / 3
    axes.set(xlim=(lower - margin, upper + margin), ylim=(-radius / 6, radius / 6))


def event(
    found: FoundTracks,
    fitted: Tracks | None = None,
    vertices: PrimaryVertices | None = None,
    decays: Decays | Sequence[Decays] | None = None,
    *,
    index: int = 0,
    min_pt: float = 0.0,
    max_pointing_chi2: float = 9.0,
    title: str | None = None,
    into: Target = None,
) -> Figure:
    """Draw one event in x-y and in r-z, and its luminous region enlarged.

    In r-z, a track lies on the side that the sign of its y gives at the start. A track has the
    colour of its primary vertex, and is drawn from there through its hits.

    Args:
        found: The result of `tracks.find_tracks`.
        fitted: The result of `found.fit()`, which is called by default.
        vertices: The primary vertices of `fitted`.
        decays: The results of `tracks.find_decays`: one, or a list.
        index: The event within the batch.
        min_pt: Tracks below this pT in GeV are left out, unless they are a decay's daughters.
        max_pointing_chi2: Decay candidates with a larger `pointing_chi2` are left out.
        title: The plot's title, which may contain LaTeX; by default the numbers of hits and tracks.
        into: A figure or a subfigure to draw in. Or one to three axes, which get the first panels.

    Returns:
        A figure with two panels, and a third if there are primary vertices.
    """
    require_instance(found, FoundTracks, "found")
    fitted = found.fit() if fitted is None else require_instance(fitted, Tracks, "fitted")
    event_count = len(found.event_offsets) - 1
    if not 0 <= require_scalar(index, "index", int) < event_count:
        raise ArgumentError(f"index is {index}; give one of the {event_count} events, from 0")
    if len(fitted) != len(found):
        raise ArgumentError(f"fitted has {len(fitted)} tracks, but found has {len(found)}")
    scene = _EventScene(found, index)
    if vertices is not None:
        scene.add_primaries(vertices)
    else:
        scene.styles[scene.rows] = 1 + scene.rows % len(_PILEUP_COLOURS)
    for item in decays if isinstance(decays, Sequence) else [] if decays is None else [decays]:
        scene.add_decays(item, require_scalar(max_pointing_chi2, "max_pointing_chi2"))
    is_drawn = to_numpy(fitted["pt"]) >= require_scalar(min_pt, "min_pt")
    is_drawn &= to_numpy(fitted["status"]) == Status.ok
    rows = scene.rows[(is_drawn | (scene.styles == _DECAY_STYLE))[scene.rows]]

    # In r-z, a track and its hits stay on the side of its first hit, or of its decay.
    position = to_numpy(found._inputs["position"])
    first_y = position[to_numpy(found.hits)[to_numpy(found.offsets)[:-1]], 1]
    signs = np.where(scene.styles == _DECAY_STYLE, scene.origins[:, 1], first_y)
    hit_rows = _select_event(found.hit_event_offsets, index, "found", found)
    hits, label = position[hit_rows], to_numpy(found.label)[hit_rows]
    hit_signs = np.where(label < 0, hits[:, 1], np.append(signs, 0)[label])

    title = None if title is None else require_label(title, "title")
    panels = list_given_axes(into)[:3]
    if not panels and not len(scene.primaries):
        canvas = resolve_canvas(into, 9.0, 4.3)
        panels = list(canvas.subplots(1, 2, width_ratios=(1, 1.25)))
    elif not panels:
        canvas = resolve_canvas(into, 9.0, 6.0)
        grid = canvas.add_gridspec(2, 2, width_ratios=(1, 1.25), height_ratios=(2.3, 1))
        panels = [canvas.add_subplot(cell) for cell in (grid[0, 0], grid[0, 1], grid[1, :])]
    _draw_tracks(panels, _trace_tracks(found, fitted, rows, scene.origins), scene.styles, signs)
    size = float(np.clip(80 / np.sqrt(len(hits) + 1), 0.5, 4))
    style = {
        "marker": "." if size > 0.5 else ",",
        "markersize": scale_size(size),
        "markeredgewidth": 0,
        "rasterized": size < 1,
    }
    _draw_markers(panels[:2], hits, hit_signs, color="0.3", label="hits", zorder=2.5, **style)
    entries = [(str(line.get_label()), line) for line in _draw_vertices(panels, scene)]
    counts = [
        f"{len(hits):,} hits",
        f"{len(rows):,} tracks{f' above {min_pt:g} GeV' * bool(min_pt)}",
    ]
    if list_given_axes(into):
        set_title(panels[0], ", ".join(counts) if title is None else title)
    else:
        counts += (
            []
            if vertices is None
            else [
                f"{(count := len(scene.primaries)):,} primary vert{'ex' if count == 1 else 'ices'}"
            ]
        )
        set_figure_title(canvas, ", ".join(counts) if title is None else title)
        if entries:
            add_legend(canvas, entries, loc="outside lower center", ncols=3, markerscale=1.3)
    for axes in panels[:2]:
        axes.margins(0.04)
    for axes in panels[2:]:
        _zoom_to_beam(axes, found, scene.primaries[:, 2])
    panels[0].set_aspect("equal", adjustable="datalim")
    format_axes(panels[0], "x [mm]", "y [mm]")
    for axes in panels[1:]:
        format_axes(axes, "z [mm]", "Signed r [mm]")
    return finish_figure(panels[0])
