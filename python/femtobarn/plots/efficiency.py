"""The efficiency of track finding against pT and eta."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_column, as_ids, to_numpy
from femtobarn._native import ArgumentError
from femtobarn.plots.figures import (
    Target,
    create_panels,
    finish_figure,
    format_axes,
    list_given_axes,
)
from femtobarn.plots.labels import (
    Latex,
    require_label,
)
from femtobarn.plots.legends import Entry, add_legend
from femtobarn.plots.styles import COLOURS, get_point_style, scale_size
from femtobarn.stats.arguments import require_instance
from femtobarn.tracks import TrackScore

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _look_up_particles(score: TrackScore, column: Any, name: str, ids: Any) -> NDArray[np.float64]:
    """Return the element of `values` for each selected particle of `score`."""
    values = to_numpy(as_column(column, name, np.float64, length=None if ids is None else len(ids)))
    particles = score.particles["particle"]
    if ids is not None:
        particles = particles[score.selected]
        order = np.argsort(ids)
        known_ids = ids[order].astype(particles.dtype)
        rows = np.searchsorted(known_ids, particles)
        if not np.isin(particles, known_ids).all():
            missing_id = particles[~np.isin(particles, known_ids)][0]
            raise ArgumentError(f"ids lacks the particle {missing_id}")
        return values[order[rows]]
    if len(values) == len(particles):
        return values[score.selected]
    if particles.max(initial=0) >= len(values):
        raise ArgumentError(
            f"{name} has {len(values)} numbers, but the particles' ids go up to {particles.max()}; "
            "give the id of each number as `ids=`"
        )
    return values.take(particles[score.selected])


def _choose_edges(bins: ArrayLike, values: NDArray[Any], name: str, is_log: bool) -> NDArray[Any]:
    if np.ndim(bins) > 0:
        edges = to_numpy(as_column(bins, name, np.float64))
        if len(edges) < 2 or not (np.diff(edges) > 0).all() or not np.isfinite(edges).all():
            raise ArgumentError(f"{name} must be a count, or finite edges that ascend")
        return edges
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise ArgumentError(f"{name} is {bins!r}; give a count of at least 1, or the edges")
    values = values[np.isfinite(values) & ((values > 0) | (not is_log))]
    lower, upper = np.quantile(values, [0.001, 0.999]) if len(values) else (1.0, 1.0)
    if is_log:
        return np.geomspace(lower / 1.01, upper * 1.01, bins + 1)
    return np.linspace(lower - 0.01, upper + 0.01, bins + 1)


def _compute_wilson_interval(found: NDArray[Any], total: NDArray[Any]) -> NDArray[Any]:
    """Return the lower and the upper limit of Wilson's score interval at one sigma."""
    half_width = np.sqrt(found * (total - found) / total + 0.25)
    limits: NDArray[Any] = (found + 0.5 + np.array([[-1], [1]]) * half_width) / (total + 1)
    return limits


def track_efficiency(
    score: TrackScore | Mapping[str, TrackScore],
    pt: Any,
    eta: Any,
    *,
    ids: Any = None,
    pt_bins: ArrayLike = 15,
    eta_bins: ArrayLike = 20,
    tight: bool = False,
    into: Target = None,
) -> Figure:
    """Draw the fraction of the selected particles that are found, against their pT and their eta.

    The error bars are Wilson's intervals of 68%.

    Args:
        score: The result of `tracks.score_tracks`, or several by labels that may contain LaTeX.
        pt: The true transverse momenta in GeV: one for each row of `score.particles`, one for each
            of `ids`, or else an array that is indexed by the particles' ids.
        eta: The true pseudorapidities, in the same order.
        ids: The particle id of each element of `pt` and `eta`.
        pt_bins: The number of logarithmic bins, or their edges in GeV.
        eta_bins: The number of bins, or their edges.
        tight: Whether a particle must also have made 75% of its track's hits.
        into: A figure or a subfigure to draw in, or two axes.

    Returns:
        A figure with one panel for each variable.
    """
    from matplotlib import ticker

    scores = dict(score) if isinstance(score, Mapping) else {"": score}
    if not scores:
        raise ArgumentError("score is empty; give at least one result of tracks.score_tracks")
    for item in scores.values():
        require_instance(item, TrackScore, "score")
    ids = None if ids is None else to_numpy(as_ids(ids, "ids"))

    scores = {require_label(str(key), "a key of score"): item for key, item in scores.items()}
    pt_axes, eta_axes = create_panels(into, (8.2, 3.4), 2, sharey=True)
    for axes, name, column, bins in (
        (pt_axes, "pt", pt, pt_bins),
        (eta_axes, "eta", eta, eta_bins),
    ):
        samples = [_look_up_particles(item, column, name, ids) for item in scores.values()]
        edges = _choose_edges(bins, np.concatenate(samples), f"{name}_bins", axes is pt_axes)
        is_log = axes is pt_axes and edges[0] > 0
        lower, upper = edges[:-1], edges[1:]
        centres = np.sqrt(lower * upper) if is_log else (lower + upper) / 2
        entries: list[Entry] = []
        for (label, item), values, colour, marker in zip(
            scores.items(), samples, itertools.cycle(COLOURS), itertools.cycle("os^Dv")
        ):
            is_found = item.particles["tight" if tight else "found"][item.selected]
            total, found = (np.histogram(rows, edges)[0] for rows in (values, values[is_found]))
            is_filled = total > 0
            fraction = found[is_filled] / total[is_filled]
            limits = _compute_wilson_interval(found[is_filled], total[is_filled])
            widths = np.abs(np.stack([lower, upper]) - centres)[:, is_filled]
            style: dict[str, Any] = get_point_style(4) | {"color": colour, "marker": marker}
            errors = np.abs(limits - fraction)
            points = axes.errorbar(centres[is_filled], fraction, errors, widths, **style)
            entries.append((label, points))
        axes.axhline(1, color="0.6", linewidth=scale_size(0.7), zorder=0)
        axes.set(xscale="log" if is_log else "linear", xlim=(edges[0], edges[-1]))
        if is_log:
            ticks = (1,) if edges[-1] > 300 * edges[0] else (1, 2, 5)
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=ticks))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    lowest = min(max(axes.dataLim.ymin, 0) for axes in (pt_axes, eta_axes))
    margin = 0.08 * max(1 - lowest, 0.01)
    for axes in (pt_axes, eta_axes):
        axes.set_ylim(max(min(lowest, 1) - margin, 0), 1 + margin)
    if isinstance(score, Mapping) and list_given_axes(into):
        add_legend(eta_axes, entries, loc="best")
    elif isinstance(score, Mapping):
        add_legend(pt_axes.figure, entries, loc="outside upper center", ncols=min(len(entries), 4))
    y_label = "Tight efficiency" if tight else "Efficiency"
    format_axes(pt_axes, Latex(r"True $p_\mathrm{T}$ [GeV]"), y_label)
    format_axes(eta_axes, Latex(r"True $\eta$"), "")
    return finish_figure(eta_axes)
