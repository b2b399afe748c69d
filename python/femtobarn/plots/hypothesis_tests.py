"""Plots of upper limits, and of the distributions of test statistics in toys."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from femtobarn import ArgumentError, stats
from femtobarn.plots.figures import (
    Target,
    create_panels,
    finish_figure,
    format_axes,
    set_title,
)
from femtobarn.plots.labels import (
    Latex,
    make_axis_label,
    require_label,
)
from femtobarn.plots.legends import Entry, place_legend
from femtobarn.plots.styles import COLOURS, get_point_style, scale_size
from femtobarn.stats.arguments import require_bool, require_float, require_instance

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAND_COLOURS = {1: "#5cb85c", 2: "#f5d84e"}  # by the number of standard deviations


def limit(
    upper_limit: stats.UpperLimit | Mapping[float, stats.UpperLimit],
    *,
    log: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw CLs against the parameter of interest, or limits against a mass, with the bands.

    Args:
        upper_limit: The result of `stats.compute_upper_limit`, whose observed and expected CLs are
            drawn. Or such results by the value of a mass or another scanned quantity.
        log: Whether the y axis is logarithmic.
        xlabel: The label of the x axis. All labels may contain LaTeX.
        ylabel: The label of the y axis.
        title: The plot's title.
        into: A figure, a subfigure or an `Axes` to draw in, instead of a new figure.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If there are limits at fewer than two values, or at different levels.
    """
    is_log, title = require_bool(log, "log"), require_label(title, "title")
    if isinstance(upper_limit, Mapping):
        return _draw_limit_scan(upper_limit, is_log, xlabel, ylabel, title, into)
    curve = require_instance(upper_limit, stats.UpperLimit, "upper_limit").curve
    x_label = make_axis_label(upper_limit.poi, xlabel, "")[0]
    y_label = make_axis_label(Latex(r"$\mathrm{CL_s}$"), ylabel, "", "ylabel")[0]
    threshold = 1 - upper_limit.level
    (axes,) = create_panels(into, (4.8, 3.6))
    entries = _draw_expected_bands(axes, curve.values, curve.observed, curve.expected)
    for index, value in enumerate((upper_limit.observed, upper_limit.expected[2])):
        if not math.isnan(value):
            entries[index] = f"{entries[index][0]} limit: {value:.3g}", entries[index][1]
    if upper_limit.n_toys:
        axes.errorbar(curve.values, curve.observed, curve.errors, **get_point_style())
    style: dict[str, Any] = {"color": COLOURS[1], "linewidth": scale_size(1.1)}
    entries.append((_format_level(upper_limit), axes.axhline(threshold, **style)))
    bottom = threshold / 50 if is_log else 0
    axes.plot([upper_limit.observed] * 2, [bottom, threshold], **style)
    axes.set(xlim=(0, curve.values[-1]), yscale="log" if is_log else "linear")
    axes.set_ylim(bottom, 1.5 if is_log else 1.05)
    format_axes(axes, x_label, y_label)
    set_title(axes, title, upper_limit.problem)
    place_legend(axes, entries, [(curve.values, np.fmax(curve.observed, curve.expected[4]))])
    return finish_figure(axes)


def _format_level(upper_limit: stats.UpperLimit) -> str:
    return f"{100 * upper_limit.level:.10g}% CL"


def _draw_expected_bands(axes: Axes, x: Any, observed: Any, expected: Any) -> list[Entry]:
    """Draw the observed curve, and the median and the bands of the five `expected` ones."""
    entries: list[Entry] = [
        ("Observed", axes.plot(x, observed, "k-", linewidth=scale_size(1.5))[0]),
        ("Expected", axes.plot(x, expected[2], "k--", linewidth=scale_size(1.1))[0]),
    ]
    for sigmas, colour in _BAND_COLOURS.items():
        style: dict[str, Any] = {"color": colour, "linewidth": 0, "zorder": 0.4 - sigmas / 10}
        band = axes.fill_between(x, expected[2 - sigmas], expected[2 + sigmas], **style)
        entries.append((Latex(rf"Expected $\pm {sigmas}\sigma$"), band))
    return entries


def _draw_limit_scan(
    limits: Mapping[float, stats.UpperLimit],
    is_log: bool,
    xlabel: str | None,
    ylabel: str | None,
    title: str,
    into: Target,
) -> Figure:
    from matplotlib import ticker

    by_position = {
        require_float(key, "a key of upper_limit"): require_instance(
            item, stats.UpperLimit, "a limit"
        )
        for key, item in limits.items()
    }
    x = sorted(by_position)
    ordered = [by_position[key] for key in x]
    if len(x) < 2 or len({item.level for item in ordered}) > 1:
        raise ArgumentError("upper_limit needs limits at two or more values, all at one level")
    default_label = f"{_format_level(ordered[0])} upper limit on {ordered[0].poi}"
    x_label = make_axis_label("", xlabel, "")[0]
    y_label = make_axis_label(default_label, ylabel, "", "ylabel")[0]
    curves = np.array([[item.observed, *item.expected] for item in ordered]).T
    (axes,) = create_panels(into, (4.8, 3.6))
    entries = _draw_expected_bands(axes, x, curves[0], curves[1:])
    values = curves[np.isfinite(curves) & (curves > 0)].tolist() or [1.0]
    axes.set(xlim=(x[0], x[-1]), yscale="log" if is_log else "linear")
    axes.set_ylim((min(values) / 1.5, 1.5 * max(values)) if is_log else (0, 1.08 * max(values)))
    format_axes(axes, x_label, y_label)
    if is_log and max(values) < 100 * min(values):
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
    problems = (f"at {key:g}, {item.problem}" for key, item in by_position.items() if item.problem)
    set_title(axes, title, next(problems, ""))
    place_legend(axes, entries, [(x, np.fmax(curves[0], curves[5]))])
    return finish_figure(axes)


def toy_statistics(
    test: stats.CLsResult | stats.Significance,
    *,
    xlabel: str | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the distributions of a test statistic in toys with and without signal.

    Args:
        test: The result of `stats.compute_cls` or `stats.compute_significance`, with `n_toys`.
        xlabel: The label of the x axis, which may contain LaTeX.
        title: The plot's title, which may contain LaTeX.
        into: A figure, a subfigure or an `Axes` to draw in, instead of a new figure.

    Returns:
        The figure that contains the plot. The tails beyond the observed statistic are shaded.

    Raises:
        ArgumentError: If the test is asymptotic.
    """
    if not isinstance(test, stats.CLsResult | stats.Significance):
        raise ArgumentError(
            "test must be the result of compute_cls or compute_significance, "
            f"not {type(test).__name__}"
        )
    if not test.n_toys:
        raise ArgumentError("test is asymptotic, so it has no toys; compute it with `n_toys=`")
    is_cls = isinstance(test, stats.CLsResult)
    signal_value = test.value if isinstance(test, stats.CLsResult) else test.alternative
    samples = {
        "Background only": test.background_statistics,
        f"With signal, {test.poi} = {signal_value:g}": test.signal_statistics,
    }
    all_values = np.concatenate([*samples.values(), [test.statistic]])
    from matplotlib.ticker import MaxNLocator

    largest = all_values[np.isfinite(all_values)].max(initial=1)
    edges = np.asarray(MaxNLocator(60, steps=[1, 2, 2.5, 5, 10]).tick_values(0, 1.05 * largest))
    axis_end = edges[-1]
    symbol = Latex(r"Test statistic $\tilde{q}_\mu$" if is_cls else "Test statistic $q_0$")
    x_label, title = make_axis_label(symbol, xlabel, "")[0], require_label(title, "title")

    (axes,) = create_panels(into, (4.8, 3.6))
    entries: list[Entry] = []
    observed, heights = min(test.statistic, axis_end), np.ones(len(edges) - 1)
    for (label, values), colour in zip(samples.items(), COLOURS, strict=False):
        if len(values):  # infinite statistics are counted in the last bin
            counts = np.histogram(np.minimum(values[~np.isnan(values)], axis_end), edges)[0]
            entries.append((label, axes.stairs(counts, edges, color=colour, lw=scale_size(1.3))))
            axes.stairs(
                counts, np.maximum(edges, observed), color=colour, fill=True, alpha=0.25, lw=0
            )
            heights = np.maximum(heights, counts)
    line_top = max(3 * heights[edges[1:] >= observed].max(initial=1), heights.max() / 10)
    entries.append(
        ("Observed", axes.plot([observed] * 2, [0.5, line_top], "k", lw=scale_size(1.3))[0])
    )
    axes.set(xlim=(0, axis_end), yscale="log", ylim=(0.5, 2 * max(line_top, heights.max())))
    format_axes(axes, x_label, f"Toys / {edges[1]:g}")
    set_title(axes, title, test.problem)
    place_legend(
        axes, entries, [(edges.repeat(2)[1:-1], heights.repeat(2)), ([observed], [line_top])]
    )
    return finish_figure(axes)
