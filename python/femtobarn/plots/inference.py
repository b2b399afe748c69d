"""Plots of a fit's uncertainties: profile likelihood scans, contours and pull distributions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn import ArgumentError, stats
from femtobarn.plots.figures import (
    Target,
    create_panel_grid,
    create_panels,
    finish_figure,
    format_axes,
    list_given_axes,
    set_figure_title,
    set_title,
)
from femtobarn.plots.labels import (
    Labels,
    Latex,
    join_text,
    make_axis_label,
    require_label,
    require_labels,
)
from femtobarn.plots.legends import Entry, place_legend
from femtobarn.plots.styles import COLOURS, scale_size
from femtobarn.stats.arguments import (
    require_float_list,
    require_host_array,
    require_instance,
    require_list,
    require_str,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SCAN_ID = "profile_likelihood"
_PULL_EDGES = np.linspace(-5, 5, 41)


def scan(
    result: stats.Result | stats.EnvelopeResult,
    name: str,
    points: ArrayLike | None = None,
    *,
    client: Any = None,
    label: str | None = None,
    xlabel: str | None = None,
    unit: str = "",
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw a parameter's profile likelihood as -2 delta ln L, and the parabola of its error.

    Args:
        result: A converged fit. Or an envelope, which is drawn with its models' own profiles.
        name: The name of a free parameter.
        points: The parameter values to scan, in the parameter's unit. By default, 41 points span
            the profile interval of three standard deviations, within the parameter's limits.
        client: A Dask client, whose workers then share the points.
        label: The curve's label in the legend. With one, only this curve is drawn, and it is added
            to any scans that the axes `into` already have.
        xlabel: The label of the x axis; by default `name`. All labels may contain LaTeX.
        unit: The parameter's unit, for the axis label.
        title: The plot's title.
        into: A figure, a subfigure or an `Axes` to draw in, instead of a new figure.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If `points` has fewer than two distinct values.
    """
    if not isinstance(result, stats.EnvelopeResult):
        require_instance(result, stats.Result, "result")
    x_label, _ = make_axis_label(require_str(name, "name"), xlabel, unit)
    title = require_label(title, "title")
    own_label = None if label is None else require_label(label, "label")
    if points is None:
        points = _choose_scan_points(result, name)
    grid = np.sort(require_host_array(points, "points"))
    if len(grid) < 2 or grid[0] == grid[-1]:
        raise ArgumentError("points has fewer than two distinct values; a scan needs at least two")
    if isinstance(result, stats.EnvelopeResult):
        label, delta_nll = "Envelope", result.scan(name, grid)
        offsets = {key: nll - result.nlls[result.best] for key, nll in result.nlls.items()}
        dashed_curves = {
            key: offset + result.results[key].scan(name, grid, client=client)
            for key, offset in offsets.items()
            if offset < delta_nll.max() and own_label is None
        }
    else:
        label, delta_nll = "Profile", result.scan(name, grid, client=client)
        dashed_curves = {"Parabola": ((grid - result.values[name]) / result.errors[name]) ** 2 / 2}

    (axes,) = create_panels(into, (4.8, 3.6))
    earlier_lines = [line for line in axes.lines if line.get_gid() == _SCAN_ID]
    colours = itertools.islice(itertools.cycle(COLOURS), len(earlier_lines), None)
    style: dict[str, Any] = {"color": next(colours), "linewidth": scale_size(1.6), "gid": _SCAN_ID}
    (profile,) = axes.plot(grid, 2 * delta_nll, **style)
    entries: list[Entry] = [(Latex(line.get_label()), line) for line in earlier_lines]
    entries.append((label if own_label is None else own_label, profile))
    for (key, curve), colour in zip(dashed_curves.items(), colours, strict=False):
        if own_label is None:
            entries.append((key, axes.plot(grid, 2 * curve, "--", c=colour, lw=scale_size(1.1))[0]))
    x, y = np.concatenate([line.get_xydata() for line in (*earlier_lines, profile)]).T
    top = 1.1 * y[np.isfinite(y)].max(initial=1.5)
    axes.set(xlim=(x.min(), x.max()), ylim=(0, top))
    if not earlier_lines:
        _draw_sigma_levels(axes, is_left=delta_nll[0] >= min(delta_nll[-1], 4))
    format_axes(axes, x_label, Latex(r"$-2\,\Delta\ln L$"))
    set_title(axes, title)
    outlines = [(line.get_xdata(), np.minimum(line.get_ydata(), top)) for _, line in entries]
    place_legend(axes, entries, outlines)
    return finish_figure(axes)


def _draw_sigma_levels(axes: Axes, is_left: bool) -> None:
    """Draw the levels of 1 and 2 standard deviations, with labels on one side."""
    for sigmas in (1, 2):
        axes.axhline(sigmas**2, color="0.7", linewidth=scale_size(0.7), zorder=0)
        axes.annotate(
            rf"${sigmas}\sigma$",
            (0.04 if is_left else 0.96, sigmas**2),
            xycoords=axes.get_yaxis_transform(),
            ha="left" if is_left else "right",
            va="bottom",
            color="0.4",
            fontsize=scale_size(9),
            annotation_clip=True,
        )


def _choose_scan_points(
    result: stats.Result | stats.EnvelopeResult, name: str
) -> NDArray[np.float64]:
    value, interval = result.values[name], result.minos(name, 3)
    # Adding an offset that ends at a limit may overshoot the limit by a rounding error.
    ends = np.nextafter(value + (1 - 1e-12) * np.array([interval[0], interval[1]]), value)
    return np.linspace(ends[0], ends[1], 41)


def contour(
    result: stats.Result,
    x: str,
    y: str,
    levels: Sequence[float] = (0.683, 0.954),
    *,
    points: int = 60,
    client: Any = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the confidence regions of two parameters, and the best fit.

    Args:
        result: A converged fit.
        x: The name of the parameter on the horizontal axis.
        y: The name of the parameter on the vertical axis.
        levels: For each contour, the probability that it contains both true values.
        points: The number of points on each contour.
        client: A Dask client, whose workers then share the points.
        xlabel: The label of the x axis; by default `x`. All labels may contain LaTeX.
        ylabel: The label of the y axis; by default `y`.
        title: The plot's title.
        into: A figure, a subfigure or an `Axes` to draw in, instead of a new figure.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If `levels` is empty.
    """
    require_instance(result, stats.Result, "result")
    probabilities = require_float_list(levels, "levels")
    if not probabilities:
        raise ArgumentError("levels is empty; give at least one probability")
    x_label, y_label = (
        make_axis_label(x, xlabel, "")[0],
        make_axis_label(y, ylabel, "", "ylabel")[0],
    )
    title = require_label(title, "title")
    regions = [result.contour(x, y, level, points, client=client) for level in probabilities]
    outlines = [tuple(np.vstack([region, region[:1]]).T) for region in regions]
    (axes,) = create_panels(into, (4.8, 4.0))
    entries: list[Entry] = []
    for level, outline, dashes in zip(probabilities, outlines, itertools.cycle(["-", "--", ":"])):
        axes.fill(*outline, color=COLOURS[0], alpha=0.18, linewidth=0)
        (line,) = axes.plot(*outline, dashes, color=COLOURS[0], linewidth=scale_size(1.4))
        entries.append((f"{100 * level:.10g}% CL", line))
    marker_style: dict[str, Any] = {"ms": scale_size(8), "mew": scale_size(1.2)}
    entries.append(
        ("Best fit", axes.plot(result.values[x], result.values[y], "k+", **marker_style)[0])
    )
    lower, upper = axes.dataLim.get_points()
    x_limits, y_limits = np.transpose([1.12 * lower - 0.12 * upper, 1.12 * upper - 0.12 * lower])
    axes.set(xlim=x_limits, ylim=y_limits)
    format_axes(axes, x_label, y_label)
    set_title(axes, title)
    place_legend(axes, entries, outlines)
    return finish_figure(axes)


def toy_pulls(
    study: stats.Study,
    names: Sequence[str] = (),
    *,
    labels: Labels | None = None,
    into: Target = None,
) -> Figure:
    """Draw the pull distributions of a toy study's valid fits, against the standard normal PDF.

    Each panel gives the median and a robust width, which is half the length of the central 68.27%
    interval, beside the mean and the standard deviation, which a few outliers can dominate.

    Args:
        study: The result of `stats.toys`.
        names: The parameters to draw. By default, all free parameters.
        labels: Labels by parameter name, which may contain LaTeX.
        into: A figure or a subfigure to draw in, or axes for each parameter.

    Returns:
        A figure with one panel for each parameter.

    Raises:
        ArgumentError: If the study has no valid fit or no true values.
    """
    require_instance(study, stats.Study, "study")
    selected_names = require_list(names, "names") or study.values
    texts = require_labels(labels)
    pulls = [(texts.get(name, name), study.pulls(name)[study.valid]) for name in selected_names]
    return draw_pull_panels(pulls, "toys", len(study), into)


def draw_pull_panels(
    pulls: Sequence[tuple[str, NDArray[Any]]], item_name: str, total_count: int, into: Target
) -> Figure:
    """Draw each labelled entry of `pulls` against the standard normal PDF.

    The pulls are those of the valid fits among `total_count` items, which `item_name` names.
    """
    valid_count = min((len(values) for _, values in pulls), default=0)
    if not valid_count:
        raise ArgumentError(
            f"there are no pulls to draw: none of the {total_count} {item_name} was fitted"
        )
    grid, width = np.linspace(-5, 5, 201), _PULL_EDGES[1] - _PULL_EDGES[0]
    gaussian = valid_count * width * np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi)
    all_axes = create_panel_grid(into, len(pulls))
    for axes, (label, values) in zip(all_axes, pulls, strict=True):
        counts = np.histogram(values, _PULL_EDGES)[0]
        axes.stairs(counts, _PULL_EDGES, fill=True, color=COLOURS[5], linewidth=0, zorder=0.4)
        axes.plot(grid, gaussian, color="k", linewidth=scale_size(1.1))
        numbers = values[np.isfinite(values)] if np.isfinite(values).any() else np.full(1, np.nan)
        lower, median, upper = np.quantile(numbers, [0.158655, 0.5, 0.841345])
        robust = f"median {median:.2f}\nrobust width {(upper - lower) / 2:.2f}"
        moments = f"mean {numbers.mean():.2f}\nstd. dev. {numbers.std():.2f}"
        if overflow_count := valid_count - counts.sum():
            moments += f"\n{overflow_count:,} off the axis"
        style: dict[str, Any] = {"transform": axes.transAxes, "va": "top", "size": scale_size(8)}
        axes.text(0.05, 0.95, robust, **style)
        axes.text(0.95, 0.95, moments, ha="right", **style)
        axes.set(
            xlim=(-5, 5), ylim=(0, 1.4 * max(counts.max(), gaussian.max())), xticks=range(-4, 5, 2)
        )
        format_axes(axes, join_text("Pull of ", label), f"{item_name.capitalize()} / {width}")
    if not list_given_axes(into):
        set_figure_title(
            all_axes[0].figure, f"{valid_count:,} valid fits of {total_count:,} {item_name}"
        )
    return finish_figure(all_axes[0])
