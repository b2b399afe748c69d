"""The drawing of a projection: the data, the model with its components, and the pulls."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn.plots.figures import draw_blinding_note, format_axes
from femtobarn.plots.labels import Latex, join_text
from femtobarn.plots.legends import Entry, Outline
from femtobarn.plots.styles import COLOURS, FILL_COLOURS, get_point_style, scale_size
from femtobarn.stats.asymmetry import Asymmetry
from femtobarn.stats.projection import Projection

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ComponentStyle = Literal["lines", "filled", "stacked", "none"]

_LINE_STYLES = ("--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def require_component_style(style: Any) -> ComponentStyle:
    """Return `style`, which must be a `ComponentStyle`."""
    if not isinstance(style, str) or style not in get_args(ComponentStyle):
        raise ArgumentError(f"components is {style!r}; give one of {get_args(ComponentStyle)}")
    valid_style: Any = style
    return valid_style  # type: ignore[no-any-return]


def get_fitted_bins(numbers: Projection | Asymmetry) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the centres and the widths of the fitted bins."""
    widths = np.diff(numbers.edges)[numbers.is_fitted]
    return numbers.edges[:-1][numbers.is_fitted] + widths / 2, widths


def get_fitted_grid_mask(numbers: Projection | Asymmetry) -> NDArray[np.bool_]:
    """Return whether each point of the grid lies in a fitted bin."""
    return numbers.is_fitted.repeat(len(numbers.grid) // len(numbers.is_fitted))


def draw_fit_curve(
    axes: Axes, grid: NDArray[Any], curve: NDArray[Any], errors: NDArray[Any], is_valid: bool
) -> list[Entry]:
    """Draw the model's total, and its band unless `errors` is empty."""
    (line,) = axes.plot(grid, curve, color=COLOURS[0], linewidth=scale_size(1.5), zorder=2.5)
    entries: list[Entry] = [("Fit" if is_valid else "Fit (NOT VALID)", line)]
    if errors.size:
        style: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.3, "linewidth": 0, "zorder": 2.4}
        band = axes.fill_between(grid, curve - errors, curve + errors, **style)
        entries.append((Latex(r"Fit $\pm 1\sigma$"), band))
    return entries


def draw_lower_panel(
    main_axes: Axes, pull_axes: Axes | None, numbers: Projection | Asymmetry, x_label: str
) -> None:
    """Draw the pulls if there are `pull_axes`, and label the x axis below them or `main_axes`."""
    if pull_axes is None:
        format_axes(main_axes, x_label, None)
        return
    centres, widths = get_fitted_bins(numbers)
    pulls = numbers.pulls[numbers.is_fitted]
    limit = float(np.clip(1.1 * np.nanmax(np.abs(pulls), initial=0), 3.8, 50))
    pull_axes.axhspan(-2, 2, color="0.92", linewidth=0, zorder=0)
    heights = pulls.clip(-2 * limit, 2 * limit)
    if len(pulls) <= 300:
        pull_axes.bar(centres, heights, widths, color=COLOURS[0], linewidth=0)
    else:  # one patch for each bar is slow
        steps = np.nan_to_num(numbers.pulls).clip(-2 * limit, 2 * limit)
        pull_axes.fill_between(
            numbers.edges, np.append(steps, 0), step="post", color=COLOURS[0], linewidth=0
        )
    tick = 2 if limit < 5 else round(0.6 * limit)
    pull_axes.set(xlim=numbers.edges[[0, -1]], ylim=(-limit, limit), yticks=[-tick, 0, tick])
    format_axes(pull_axes, x_label, "Pull", y_location="center")
    pull_axes.set_yticks([], minor=True)
    if main_axes.figure is pull_axes.figure and pull_axes.get_axes_locator() is None:
        main_axes.figure.align_ylabels([main_axes, pull_axes])


class Spectrum:
    """The main panel of a projection, which starts with the data and the model's total.

    Attributes:
        entries: The legend's entries.
        outlines: The upper outlines of all that is drawn.
    """

    def __init__(self, axes: Axes, projection: Projection, is_valid: bool) -> None:
        self._axes, self._projection = axes, projection
        self.entries: list[Entry] = []
        self.outlines: list[Outline] = []
        self._peak_heights: list[float] = []
        axes.set_xlim(*projection.edges[[0, -1]])
        if projection.is_blinded:
            state = "" if is_valid else " (NOT VALID)"
            draw_blinding_note(axes, f"The fit{state} is blinded,\nso only its pulls can be drawn.")
            return
        centres, widths = get_fitted_bins(projection)
        width = projection.reference_width
        self._heights, *errors = (
            (values * projection.bin_scales)[projection.is_fitted]
            for values in (projection.counts, projection.lower_errors, projection.upper_errors)
        )
        is_uniform = np.allclose(widths[1:-1], width, rtol=0.2, atol=0) and len(widths) > 12
        style = get_point_style(2.8 if len(widths) <= 70 else 2.2)
        x_errors = None if is_uniform else widths / 2
        points = axes.errorbar(centres, self._heights, np.array(errors), x_errors, **style)
        self._lowest = float(np.min(self._heights - errors[0], initial=0))

        grid, is_fitted = projection.grid, get_fitted_grid_mask(projection)
        total, band = width * projection.curve, width * projection.curve_errors
        curve = np.where(is_fitted, total, np.nan)
        self.entries = [("Data", points), *draw_fit_curve(axes, grid, curve, band, is_valid)]
        self.outlines = [
            (centres, self._heights + errors[1]),
            (grid, total + (band if band.size else 0)),
        ]

    def add_components(
        self, curves: Sequence[tuple[str, NDArray[Any]]], style: ComponentStyle
    ) -> None:
        """Draw labelled `curves`, in events per unit. A stack has the last one at the bottom."""
        axes, grid = self._axes, self._projection.grid
        heights = [self._projection.reference_width * curve for _, curve in curves]
        is_stacked = style == "stacked"
        tops = list(np.cumsum(heights[::-1], axis=0)[::-1]) if is_stacked else heights
        colours = itertools.cycle(COLOURS[1:] if style == "lines" else FILL_COLOURS[1:])
        for index, (label, _) in enumerate(curves if style != "none" else ()):
            handle: Any
            colour, top = next(colours), tops[index]
            if style == "lines":
                line_style = _LINE_STYLES[index % len(_LINE_STYLES)]
                (handle,) = axes.plot(grid, top, c=colour, ls=line_style, lw=scale_size(1.2))
            elif is_stacked:
                bottom = tops[index + 1] if index + 1 < len(tops) else 0
                handle = axes.fill_between(grid, bottom, top, fc=(colour, 0.8), lw=0, zorder=0.4)
            else:
                z_order = 0.4 - 0.1 * float(
                    np.abs(top).sum() / np.abs(tops).sum()
                )  # smallest in front
                handle = axes.fill_between(
                    grid, top, fc=(colour, 0.4), ec=colour, lw=scale_size(0.9), zorder=z_order
                )
            self.entries.append((label, handle))
            self.outlines.append((grid, top))
            self._peak_heights.append(float(top.max()))
            self._lowest = min(self._lowest, float(top.min()))

    def add_background(self, label: str, curve: NDArray[Any]) -> None:
        """Draw a grey area under `curve`, in events per unit."""
        heights = self._projection.reference_width * curve
        style: dict[str, Any] = {"color": "0.8", "linewidth": 0, "zorder": 0}
        self.entries.append(
            (label, self._axes.fill_between(self._projection.grid, heights, **style))
        )

    def finish(self, unit: str, y_label: str | None, is_log: bool) -> None:
        """Draw the model between the fit's ranges, and set the y axis."""
        axes, projection = self._axes, self._projection
        if projection.is_blinded:
            format_axes(axes, "", "")
            return
        width, is_fitted = projection.reference_width, get_fitted_grid_mask(projection)
        if projection.curve[~is_fitted].any():
            curve = np.where(is_fitted, np.nan, width * projection.curve)
            (line,) = axes.plot(projection.grid, curve, ":", c=COLOURS[0], lw=scale_size(1.2))
            self.entries.append(("Not fitted", line))
        tops = np.concatenate([np.asarray(y, float) for _, y in self.outlines])
        top = float(tops[np.isfinite(tops)].max(initial=0)) or 1.0
        if is_log:
            smallest = self._heights[self._heights > 0].min(initial=top)
            smallest_peak = min(
                (height for height in self._peak_heights if height > 0), default=top
            )
            floor = min(0.5 * smallest, 1e-4 * top if projection.is_weighted else 0.5)
            bottom = max(min(0.5 * smallest, 0.05 * smallest_peak), floor)
            axes.set(yscale="log", ylim=(bottom, top * (top / bottom) ** 0.06))
        else:
            axes.set_ylim(1.1 * self._lowest, 1.06 * top)
        quantity = "Weighted events" if projection.is_weighted else "Events"
        default_label = join_text(f"{quantity} / {width:.3g}", " " * bool(unit), unit)
        format_axes(axes, "", default_label if y_label is None else y_label)
