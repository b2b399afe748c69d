"""Plots of the pulls of nuisance parameters, and of their ranked impacts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from femtobarn import ArgumentError, stats
from femtobarn.plots.figures import (
    Target,
    create_panels,
    finish_figure,
    format_axes,
    list_given_axes,
    set_title,
)
from femtobarn.plots.labels import (
    Labels,
    Latex,
    get_text_options,
    join_text,
    make_axis_label,
    require_label,
    require_labels,
)
from femtobarn.plots.legends import Entry, add_legend
from femtobarn.plots.styles import COLOURS, scale_size
from femtobarn.stats.arguments import require_instance, require_integer
from femtobarn.stats.impacts import NamePatterns

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PULL_LABEL = Latex(r"$(\hat{\theta} - \theta_0)\,/\,\Delta\theta$")
_ROWS_PER_COLUMN = 45
_MAX_COLUMNS = 4
_MAX_NAME_LENGTH = 44


def pulls(
    result: stats.Result,
    parameters: NamePatterns = "*",
    *,
    leading: int = _MAX_COLUMNS * _ROWS_PER_COLUMN,
    labels: Labels | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the pull and the post-fit error of each constrained parameter that is not blinded.

    Args:
        result: A fit with constraints.
        parameters: Patterns of the names to draw; see `stats.compute_impacts`.
        leading: The maximum number of parameters. Those that the fit has pulled or constrained most
            are kept.
        labels: Labels by parameter name, which may contain LaTeX.
        title: The plot's title, which may contain LaTeX.
        into: A figure, a subfigure or an `Axes` to draw in, instead of a new figure.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If no selected parameter has a pull.
    """
    rows = [row for row in stats.compute_pulls(result, parameters) if not math.isnan(row.pull)]
    if not rows:
        raise ArgumentError("there are no pulls to draw: no selected parameter has a constraint")
    texts, title = require_labels(labels), require_label(title, "title")
    if len(rows) > require_integer(leading, "leading", 1):
        ranked = sorted(rows, key=lambda row: -max(abs(row.pull), 1 - row.pull_error))
        kept_names = {row.name for row in ranked[:leading]}
        note = f"The {leading} most pulled or constrained of {len(rows)}"
        title = join_text(title, "\n" * bool(title), note)
        rows = [row for row in rows if row.name in kept_names]
    column_count = min(math.ceil(len(rows) / _ROWS_PER_COLUMN), _MAX_COLUMNS)
    column_count = len(list_given_axes(into)) or column_count
    row_count = math.ceil(len(rows) / column_count)
    names = _list_row_labels(rows, texts)
    size = column_count * (2.9 + _estimate_label_width(names)), 1.0 + 0.18 * row_count
    all_axes = create_panels(into, size, column_count)
    for column, axes in enumerate(all_axes):
        for sigmas, colour in ((2, "0.94"), (1, "0.86")):
            axes.axvspan(-sigmas, sigmas, color=colour, linewidth=0, zorder=0)
        selection = slice(column * row_count, (column + 1) * row_count)
        _draw_pulls(axes, rows[selection], row_count)
        _label_rows(axes, names[selection])
        axes.set_xlim(-_choose_pull_limit(rows), _choose_pull_limit(rows))
    set_title(all_axes[0], title, result.problem)
    return finish_figure(all_axes[0])


def impacts(
    table: stats.Impacts,
    *,
    leading: int = 20,
    labels: Labels | None = None,
    xlabel: str | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the largest impacts as bars, ranked, with the pulls on top of them.

    Args:
        table: The result of `stats.compute_impacts`.
        leading: The maximum number of parameters.
        labels: Labels by name, also for the parameter of interest. They may contain LaTeX.
        xlabel: The label of the impacts' axis.
        title: The plot's title, which may contain LaTeX.
        into: A figure, a subfigure or an `Axes` to draw in, instead of a new figure.

    Returns:
        The figure that contains the plot. A parameter is marked with * if a limit has cut off one
        of its impacts.

    Raises:
        ArgumentError: If `table` has no rows.
    """
    rows = require_instance(table, stats.Impacts, "table").rows
    rows = rows[: require_integer(leading, "leading", 1)]
    if not rows:
        raise ArgumentError(f"there are no impacts to draw: no parameter acts on {table.poi!r}")
    texts, title = require_labels(labels), require_label(title, "title")
    default_label = join_text("Impact on ", texts.get(table.poi, table.poi))
    x_label = make_axis_label(default_label, xlabel, "")[0]
    marks = ["*" * (row.up_at_limit or row.down_at_limit) for row in rows]
    names = [join_text(*pair) for pair in zip(_list_row_labels(rows, texts), marks, strict=True)]
    size = 4.2 + _estimate_label_width(names), 1.7 + 0.24 * len(rows)
    (impact_axes,) = create_panels(into, size)
    pull_axes = impact_axes.twiny()
    shift = "Auxiliary datum" if table.method == "auxiliary" else "Post-fit"
    bar_styles: list[tuple[str, str, dict[str, Any]]] = [
        ("up", f"{shift} up", {"color": COLOURS[5], "alpha": 0.8}),
        ("down", f"{shift} down", {"color": COLOURS[4], "alpha": 0.8}),
        ("prefit_up", "Pre-fit up", {"edgecolor": COLOURS[0], "fill": False}),
        ("prefit_down", "Pre-fit down", {"edgecolor": COLOURS[1], "fill": False}),
    ]
    entries: list[Entry] = []
    largest_impact = 0.0
    for attribute, label, style in bar_styles:
        values = np.array([getattr(row, attribute) for row in rows])
        if len(indices := np.flatnonzero(np.isfinite(values))):
            line_width = 0 if "color" in style else scale_size(0.8)
            bars = impact_axes.barh(indices, values[indices], 0.7, linewidth=line_width, **style)
            entries.append((label, bars[0]))
            largest_impact = max(largest_impact, np.abs(values[indices]).max())
    format_axes(impact_axes, x_label, "")
    entries.append(("Pull", _draw_pulls(pull_axes, rows, len(rows))))
    _label_rows(impact_axes, names)
    for position in (-1, 1):
        pull_axes.axvline(position, color="0.5", linestyle=":", linewidth=scale_size(0.8))
    impact_axes.locator_params("x", nbins=6)
    for axes, side, axis_limit in (
        (impact_axes, "top", 1.1 * largest_impact or 1),
        (pull_axes, "bottom", _choose_pull_limit(rows)),
    ):
        axes.set_xlim(-axis_limit, axis_limit)
        axes.xaxis.set_ticks_position("top" if side == "top" else "bottom")
        axes.xaxis.set_label_position("top" if side == "top" else "bottom")
    footnote = "* A limit cuts off an impact" if any(marks) else ""
    legend_style: dict[str, Any] = {"ncols": 3, "fontsize": scale_size(8)}
    if list_given_axes(into):
        offset = 0.55 * scale_size(impact_axes.figure.dpi) / impact_axes.bbox.height
        legend_style |= {"loc": "upper center", "bbox_to_anchor": (0.5, -offset)}
        add_legend(impact_axes, entries, footnote, **legend_style)
    else:
        add_legend(
            impact_axes.figure, entries, footnote, loc="outside lower center", **legend_style
        )
    set_title(impact_axes, title, table.problem)
    return finish_figure(impact_axes)


def _shorten_name(name: str) -> str:
    half = _MAX_NAME_LENGTH // 2
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: half - 1]}…{name[-half:]}"


def _list_row_labels(rows: Sequence[stats.Pull], labels: Labels) -> list[str]:
    return [labels.get(row.name, _shorten_name(row.name)) for row in rows]


def _estimate_label_width(labels: Sequence[str]) -> float:
    """Return the width of the longest label, in inches of the default style."""
    return 0.07 * min(max(map(len, labels)), _MAX_NAME_LENGTH)


def _choose_pull_limit(rows: Sequence[stats.Pull]) -> float:
    ends = np.array([abs(row.pull) + np.fmin(row.pull_error, 1) for row in rows])
    return float(1.1 * ends[np.isfinite(ends)].max(initial=2.2))


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels, fontsize=scale_size(8.5))
    for text, label in zip(axes.get_yticklabels(), labels, strict=True):
        text.set(**get_text_options(label))
    axes.set_yticks([], minor=True)
    axes.tick_params(axis="y", length=0)


def _draw_pulls(axes: Axes, rows: Sequence[stats.Pull], row_count: int) -> Artist:
    """Draw `rows` from the top of an axis of `row_count` rows, and return a legend handle."""
    values, errors = [row.pull for row in rows], [row.pull_error for row in rows]
    axes.axvline(0, color="0.5", linewidth=scale_size(0.7))
    bar_style: dict[str, Any] = {"elinewidth": scale_size(0.9), "capsize": 0}
    axes.errorbar(values, range(len(rows)), xerr=errors, fmt="none", color="k", **bar_style)
    (points,) = axes.plot(values, range(len(rows)), "ko", markersize=scale_size(3.5), mew=0)
    format_axes(axes, _PULL_LABEL, "")
    axes.yaxis.minorticks_off()
    axes.set_ylim(row_count - 0.4, -0.6)
    return points
