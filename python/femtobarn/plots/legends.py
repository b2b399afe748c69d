"""Legends that cover no data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn.plots.labels import get_text_options
from femtobarn.plots.styles import scale_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
    from matplotlib.legend import Legend

#: A label and the artist that it describes.
Entry: TypeAlias = tuple[str, Any]
#: The x and y values of a line, in data coordinates.
Outline: TypeAlias = tuple[ArrayLike, ArrayLike]

_BORDER_PAD = 0.8  # between a legend and the frame, in units of the font size
_LAYOUT_MARGIN = 1.1  # a later layout may shrink the axes by this factor
_MAX_STRETCH = 2.2  # of the y axis


class _Placement(NamedTuple):
    cost: float
    stretch: float  # the factor by which the y axis must be extended upwards
    style: dict[str, Any]


def add_legend(
    parent: Axes | Figure | SubFigure, entries: Sequence[Entry], title: str = "", **style: Any
) -> Legend:
    """Add a legend of `entries`. `style` has arguments of matplotlib's `legend`."""
    font_size = style.pop("fontsize", scale_size(9))
    spacing = {"borderpad": 0.2, "labelspacing": 0.3, "handletextpad": 0.6, "columnspacing": 1.2}
    legend = parent.legend(
        [handle for _, handle in entries],
        ["-"] * len(entries),  # matplotlib would skip a label that starts with an underscore
        frameon=False,
        fontsize=font_size,
        title_fontsize=font_size,
        alignment="left",
        **{"handlelength": 1.7, "borderaxespad": _BORDER_PAD, **spacing, **style},
    )
    for text, (label, handle) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **get_text_options(label))
        if hasattr(handle, "set_label"):
            handle.set_label(label)  # for a legend that the caller makes later
    if title:
        legend.set_title(title)
        legend.get_title().set(fontsize=font_size, **get_text_options(title))
    return legend


def _sample_outlines(axes: Axes, outlines: Sequence[Outline]) -> NDArray[np.float64]:
    """Return closely spaced points on `outlines`, as fractions of the axes."""
    samples = [np.zeros((0, 2))]
    for outline in outlines:
        points = (axes.transScale + axes.transLimits).transform(np.column_stack(outline))
        points = points[np.isfinite(points).all(axis=1)]
        fractions = np.linspace(0, 1, 2 + 200 // (len(points) + 1))[:, None, None]
        samples += [points, *(points[:-1] + fractions * np.diff(points, axis=0))]
    return np.concatenate(samples)


def place_legend(
    axes: Axes, entries: Sequence[Entry], outlines: Sequence[Outline], title: str = ""
) -> None:
    """Add a legend at the top of `axes`, and extend the y axis until it is above all `outlines`.

    The limits of both axes must be set. A legend that is too large goes beside the axes, and
    widens a figure that has only this plot.
    """
    from femtobarn.plots.notebook_figure import NotebookFigure

    x, y = _sample_outlines(axes, outlines).T
    placements: list[_Placement] = []
    for font_size, column_count in ((9, 1), (9, 2), (7.5, 1), (7.5, 2), (7.5, 3)):
        style: dict[str, Any] = {"fontsize": scale_size(font_size), "ncols": column_count}
        legend = add_legend(axes, entries, title, loc="upper right", **style)
        pad = _BORDER_PAD * style["fontsize"] * axes.figure.dpi / 72
        width, height = _LAYOUT_MARGIN * (legend.get_window_extent().size + pad) / axes.bbox.size
        legend.remove()
        for rank, (side, left) in enumerate(
            (("right", 1 - width), ("left", 0), ("center", (1 - width) / 2))
        ):
            covered_top = y[(x > left - 0.02) & (x < left + width + 0.02)].max(initial=0)
            stretch = max(1, covered_top / max(0.98 - height, 1e-9))
            cost = stretch + 0.06 * rank + 0.15 * (column_count - 1) + 0.4 * (font_size < 9)
            if width < _LAYOUT_MARGIN and height < 0.9 and stretch < _MAX_STRETCH:
                placements.append(_Placement(cost, stretch, style | {"loc": f"upper {side}"}))
        if any(placement.cost < 1.3 for placement in placements):
            break
    beside_axes = _Placement(0, 1, {"loc": "upper left", "bbox_to_anchor": (1, 1)})
    _, stretch, style = min(placements, key=lambda item: item.cost, default=beside_axes)
    legend = add_legend(axes, entries, title, **style)
    if (
        not placements
        and isinstance(figure := axes.figure, NotebookFigure)
        and len(figure.axes) <= 2
    ):
        figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)
    axes.set_ylim(top=(axes.transScale + axes.transLimits).inverted().transform((0, stretch))[1])
