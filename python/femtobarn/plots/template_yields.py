"""The plot of a template model: its stacked samples against the data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from femtobarn import ArgumentError, stats
from femtobarn.plots.figures import (
    Target,
    create_panels,
    create_stacked_panels,
    draw_blinding_note,
    finish_figure,
    list_given_axes,
    resolve_canvas,
    set_figure_title,
    set_title,
)
from femtobarn.plots.labels import (
    Labels,
    join_text,
    make_axis_label,
    require_label,
    require_labels,
    select_axis_label,
)
from femtobarn.plots.legends import add_legend, place_legend
from femtobarn.plots.styles import FILL_COLOURS
from femtobarn.plots.yield_panel import YieldPanel
from femtobarn.stats.arguments import require_bool, require_host_array, require_list, require_str

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANELS = 9


def yields(
    result: stats.Result | stats.YieldTable,
    *,
    prefit: bool = False,
    channels: str | Sequence[str] | None = None,
    edges: ArrayLike | Mapping[str, ArrayLike] | None = None,
    labels: Labels | None = None,
    ratio: bool | None = None,
    log: bool | None = None,
    xlabel: str | Labels | None = None,
    ylabel: str | None = None,
    unit: str = "",
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the stacked samples with their error band, the data, and the ratio of the two below.

    Each channel has a panel. If there are more than nine, or each has one bin, a single panel has
    the channels' totals instead. Beyond ten samples, the smallest are drawn as one. Channels
    whose yields depend on a blinded parameter are left out.

    Args:
        result: The fit of a template model, or its table from `stats.compute_yields`.
        prefit: Whether to draw the model before the fit. A table is drawn as it is.
        channels: The names of the channels to draw; by default all.
        edges: The bin edges on the x axis, by channel or for all channels with that many bins. By
            default the bins are numbered.
        labels: Labels by the name of a sample or a channel. All labels may contain LaTeX.
        ratio: Whether to draw the ratio panels; by default unless `into` is one `Axes`.
        log: Whether the axis of the yields is logarithmic; by default if they span a factor of 100.
        xlabel: The label of the x axis, or one for each channel. One label applies only to the
            channels that have `edges`, if any do.
        ylabel: The label of the y axis.
        unit: The unit of `edges`, for the axis labels.
        title: The plot's title, which may contain LaTeX.
        into: A figure or a subfigure to draw in. For one panel also an `Axes`, or two with
            the ratio.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If the model lacks one of `channels`.
    """
    table = result if isinstance(result, stats.YieldTable) else stats.compute_yields(result, prefit)
    if prefit and not table.is_prefit:
        raise ArgumentError("the table is post-fit; give `prefit=True` to compute_yields")
    requested = _select_channels(table, channels)
    selected = [channel for channel in requested if not channel.is_blinded]
    texts, title = require_labels(labels), require_label(title, "title")
    if len(selected) < len(requested):
        title = join_text(title, "\n" * bool(title), "Blinded channels are left out")
    if not selected:
        axes = (list_given_axes(into) or create_panels(into, (4.8, 3.6)))[0]
        draw_blinding_note(axes, "The yields are blinded.")
        axes.set_xticks([])
        return finish_figure(axes)
    is_summary = len(selected) > _MAX_PANELS or (
        len(selected) > 1 and all(len(channel.observed) == 1 for channel in selected)
    )
    panels = (
        [YieldPanel.from_totals(selected)]
        if is_summary
        else list(map(YieldPanel.from_bins, selected))
    )
    colours = _assign_colours(panels)
    is_log = None if log is None else require_bool(log, "log")

    has_ratio = None if ratio is None else require_bool(ratio, "ratio")
    _assign_x_axes(panels, edges, xlabel, unit)
    y_label = None if ylabel is None else require_label(ylabel, "ylabel")
    if len(panels) == 1 and not is_summary:
        axes_pairs = [create_stacked_panels(into, has_ratio)]
    else:
        axes_pairs = _create_channel_axes(panels, colours, has_ratio, into)
    handles: dict[str, Any] = {}
    for panel, (main_axes, ratio_axes) in zip(panels, axes_pairs, strict=True):
        handles |= panel.draw_stack(main_axes, colours, is_log, y_label)
        if ratio_axes is not None:
            panel.draw_ratio(ratio_axes)
        panel.label_bins(ratio_axes or main_axes, texts)
        set_title(main_axes, texts.get(panel.title, panel.title))
    names = {"/data": "Data", **{f"+{name}": texts.get(name, name) for name in colours}}
    names["/uncertainty"] = "Uncertainty"
    entries = [(name, handles[key]) for key, name in names.items() if key in handles]
    stage = ("Pre-fit" if table.is_prefit else "Post-fit") + ("" if table.valid else " (NOT VALID)")
    canvas = main_axes.figure
    if list_given_axes(into) or (len(panels) == 1 and not is_summary):
        channel_title = texts.get(panel.title, panel.title)
        set_title(main_axes, join_text(title, "\n" * bool(title and channel_title), channel_title))
        place_legend(main_axes, entries, [panels[0].outline], stage)
    else:
        set_figure_title(canvas, title)
        add_legend(canvas, entries, stage, loc="outside right center")
    if ratio_axes is not None and ratio_axes.get_axes_locator() is None:
        canvas.align_ylabels([axes for pair in axes_pairs for axes in pair if axes])
    return finish_figure(main_axes)


def _create_channel_axes(
    panels: Sequence[YieldPanel], sample_names: Iterable[str], has_ratio: bool | None, into: Target
) -> list[tuple[Axes, Axes | None]]:
    """Return the main axes and the ratio's axes of each panel, with room for a legend beside."""
    if len(panels) == 1 and list_given_axes(into):
        return [create_stacked_panels(into, has_ratio)]
    column_count = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    row_count = math.ceil(len(panels) / column_count)
    legend_width = 0.6 + 0.07 * min(max(11, *map(len, sample_names)), 40)
    width, height = (max(4.4, 0.2 * len(panels[0].totals)), 5) if len(panels) == 1 else (3.3, 3.6)
    canvas = resolve_canvas(into, column_count * width + legend_width, row_count * height)
    ratios = [1] if has_ratio is False else [3, 1]
    grid = canvas.add_gridspec(
        len(ratios) * row_count, column_count, height_ratios=ratios * row_count
    )
    pairs: list[tuple[Axes, Axes | None]] = []
    for index in range(len(panels)):
        row, column = divmod(index, column_count)
        main_axes, ratio_axes = canvas.add_subplot(grid[len(ratios) * row, column]), None
        if has_ratio is not False:
            ratio_axes = canvas.add_subplot(grid[2 * row + 1, column], sharex=main_axes)
            main_axes.tick_params(labelbottom=False)
        pairs.append((main_axes, ratio_axes))
    return pairs


def _assign_x_axes(panels: Sequence[YieldPanel], edges: Any, xlabel: Any, unit: str) -> None:
    """Give each panel its bin edges, if `edges` has them, and the label of its x axis."""
    for panel in panels:
        own_edges = edges.get(panel.title) if isinstance(edges, Mapping) else edges
        if own_edges is None or panel.tick_labels:
            continue
        values = require_host_array(own_edges, "edges")
        if len(values) != len(panel.edges) and not isinstance(edges, Mapping) and len(panels) > 1:
            continue
        if len(values) != len(panel.edges) or not (np.diff(values) > 0).all():
            raise ArgumentError(
                f"the channel {panel.title!r} needs {len(panel.edges)} ascending edges, but edges "
                f"is {values.tolist()}"
            )
        panel.edges, panel.has_edges = values, True
    has_any_edges = any(panel.has_edges for panel in panels)
    if edges is not None and not has_any_edges:
        raise ArgumentError("edges matches the name or the number of bins of no channel's panel")
    for panel in panels:
        is_labelled = isinstance(xlabel, Mapping) or panel.has_edges or not has_any_edges
        label = select_axis_label(xlabel, panel.title) if is_labelled else None
        default_label = "" if panel.tick_labels or panel.has_edges else "Bin"
        panel.x_label, panel.unit = make_axis_label(
            default_label, label, unit if panel.has_edges else ""
        )


def _select_channels(table: stats.YieldTable, names: Any) -> list[stats.ChannelYields]:
    if names is None:
        return list(table.channels.values())
    names = [names] if isinstance(names, str) else require_list(names, "channels")
    if not names or any(require_str(name, "a channel") not in table.channels for name in names):
        raise ArgumentError(f"channels is {names}; the model has {list(table.channels)}")
    return [table.channels[name] for name in names]


def _assign_colours(panels: Sequence[YieldPanel]) -> dict[str, str]:
    """Return a colour for each sample, from the top of the stack, and merge those beyond ten.

    A sample's size is its largest fraction of a bin, so that a signal is kept.
    """
    sizes: dict[str, float] = {}
    for panel in panels:
        scales = np.abs(list(panel.samples.values())).sum(axis=0).clip(min=1e-300)
        for name, values in panel.samples.items():
            sizes[name] = max(sizes.get(name, 0), np.max(np.abs(values) / scales))
    names = list(sizes)
    if len(names) > len(FILL_COLOURS):
        merged_names = sorted(names, key=lambda name: -sizes[name])[len(FILL_COLOURS) - 1 :]
        label = f"{len(merged_names)} other samples"
        names = [*(name for name in names if name not in merged_names), label]
        for panel in panels:
            if merged := [
                panel.samples.pop(name) for name in merged_names if name in panel.samples
            ]:
                panel.samples[label] = np.sum(merged, axis=0)
    return dict(zip(names, FILL_COLOURS, strict=False))
