"""Creating and saving figures. matplotlib is slow to import, so it is loaded on first use."""

from __future__ import annotations

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from femtobarn import files
from femtobarn._native import ArgumentError
from femtobarn._notebook import find_notebook_shell
from femtobarn.plots.labels import get_text_options, join_text, require_label
from femtobarn.plots.styles import scale_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

Target: TypeAlias = "Figure | SubFigure | Axes | Sequence[Axes] | None"

FILE_EXTENSIONS = (".png", ".pdf", ".svg")
_CREATOR = "femtobarn.plots"  # in the metadata of saved figures
_MAX_PANELS_WITH_MINOR_TICKS = 8  # they take most of the time of a small panel
_DOTS_PER_INCH = 160


def create_figure(width: float = 6.4, height: float = 5.4) -> Figure:
    """Create an empty figure with a constrained layout.

    Args:
        width: The figure's width, in inches.
        height: The figure's height, in inches.

    Returns:
        A figure that pyplot does not manage. A notebook displays it without a magic command.
    """
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from femtobarn.plots.notebook_figure import NotebookFigure

    pad = scale_size(0.045)
    layout = ConstrainedLayoutEngine(h_pad=pad, w_pad=2 * pad, hspace=0, wspace=0.02)
    return NotebookFigure((width, height), dpi=_DOTS_PER_INCH / scale_size(1), layout=layout)


def list_given_axes(into: Target) -> list[Axes]:
    """Return the axes that `into` consists of; none if it is None, a figure or a subfigure."""
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

    if into is None or isinstance(into, FigureBase):
        return []
    all_axes = list(np.ravel(np.asarray(into, dtype=object)))
    if not all_axes or not all(isinstance(axes, Axes) for axes in all_axes):
        raise ArgumentError(
            "into must be a matplotlib figure, a subfigure, axes or a list of axes, "
            f"not {type(into).__name__}"
        )
    return all_axes


def resolve_canvas(into: Target, width: float, height: float) -> Figure | SubFigure:
    """Return the figure `into`, or a new one of this size in inches of the default style."""
    if list_given_axes(into):
        raise ArgumentError(
            "into consists of axes, but this plot has several panels; give a figure or a "
            "subfigure, or select one observable, category or channel"
        )
    canvas: Any = into
    return create_figure(scale_size(width), scale_size(height)) if canvas is None else canvas


def create_panels(
    into: Target, size: tuple[float, float], count: int = 1, column_count: int = 0, **grid: Any
) -> list[Axes]:
    """Return `count` panels: the axes `into`, or new ones in `into` or in a figure of `size`.

    New panels are in one row, or in `column_count` columns. `grid` has arguments of `subplots`.
    """
    if all_axes := list_given_axes(into):
        if len(all_axes) != count:
            raise ArgumentError(f"into has {len(all_axes)} axes, but this plot needs {count}")
        return all_axes
    column_count = column_count or count
    canvas = resolve_canvas(into, *size)
    panels = canvas.subplots(math.ceil(count / column_count), column_count, squeeze=False, **grid)
    for unused_axes in panels.flat[count:]:
        unused_axes.remove()
    return list(panels.flat[:count])


def create_panel_grid(
    into: Target, count: int, panel_size: tuple[float, float] = (3.0, 2.6)
) -> list[Axes]:
    """Return `count` panels in a roughly square grid."""
    column_count = count if count <= 3 else math.ceil(math.sqrt(count))
    size = panel_size[0] * column_count, panel_size[1] * math.ceil(count / column_count) + 0.2
    return create_panels(into, size, count, column_count)


def create_stacked_panels(into: Target, has_lower_panel: bool | None) -> tuple[Axes, Axes | None]:
    """Return a main panel, and one below it for pulls or ratios.

    By default there is a lower panel unless `into` is one `Axes`, which is otherwise divided.
    """
    given_axes = list_given_axes(into)
    if has_lower_panel is None:
        has_lower_panel = len(given_axes) != 1
    if not has_lower_panel:
        return create_panels(into, (4.8, 3.6))[0], None
    if len(given_axes) == 1:
        from mpl_toolkits.axes_grid1 import make_axes_locatable

        main_axes = given_axes[0]
        lower_axes = make_axes_locatable(main_axes).append_axes(
            "bottom", "28%", pad=scale_size(0.06), sharex=main_axes
        )
        locator: Any = main_axes.get_axes_locator()
        main_axes.apply_aspect(locator(main_axes, None))  # so that a legend knows the new size
    else:
        grid = {"sharex": True, "height_ratios": [3.6, 1]}
        main_axes, lower_axes = create_panels(into, (4.8, 4.3), 2, 1, **grid)
    main_axes.tick_params(labelbottom=False)
    return main_axes, lower_axes


def create_subfigures(count: int, into: Target, title: str, max_column_count: int = 3) -> list[Any]:
    """Return `count` subfigures of `into`, or of a new figure, in a grid under `title`."""
    row_count = math.ceil(count / max_column_count)
    column_count = math.ceil(count / row_count)
    canvas = resolve_canvas(into, 4.4 * column_count, 4.1 * row_count)
    set_figure_title(canvas, require_label(title, "title"))
    return list(canvas.subfigures(row_count, column_count, squeeze=False).flat)[:count]


def format_axes(axes: Axes, x_label: str, y_label: str | None, *, y_location: Any = "top") -> None:
    """Set the labels and the ticks of `axes`. A `y_label` of None is left as it is."""
    from matplotlib import rcParams
    from matplotlib.ticker import AutoLocator

    axes.set_xlabel(x_label, loc="right", **get_text_options(x_label))
    if y_label is not None:
        axes.set_ylabel(y_label, loc=y_location, **get_text_options(y_label))
    if isinstance(axes.xaxis.get_major_locator(), AutoLocator):
        axes.locator_params("x", nbins=6)  # by default, long numbers may touch each other
    # Styles with large fonts keep small paddings, so that the numbers at a corner would touch.
    axes.xaxis.set_tick_params(pad=max(rcParams["xtick.major.pad"], scale_size(5)))
    axes.yaxis.labelpad = max(rcParams["axes.labelpad"], scale_size(4))
    if len(axes.figure.axes) <= _MAX_PANELS_WITH_MINOR_TICKS:
        axes.minorticks_on()
    axes.tick_params(which="both", direction="in", top=True, right=True)


def set_title(axes: Axes, title: str, problem: str = "") -> None:
    """Set the title of `axes`, with the `problem` of numbers that are not valid."""
    if problem:
        warning = textwrap.fill(f"NOT VALID: {problem}", 48, max_lines=2, placeholder=" …")
        title = join_text(title, "\n" * bool(title), warning)
    if title:
        axes.set_title(title, fontsize=scale_size(10), pad=scale_size(5), **get_text_options(title))


def set_figure_title(canvas: Figure | SubFigure, title: str) -> None:
    """Set the title above all panels of `canvas`, unless it is empty."""
    if title:
        canvas.suptitle(title, fontsize=scale_size(10), **get_text_options(title))


def draw_blinding_note(axes: Axes, note: str) -> None:
    """Fill `axes`, whose contents are blinded, with `note`."""
    alignment: dict[str, Any] = {"ha": "center", "va": "center", "transform": axes.transAxes}
    axes.text(0.5, 0.5, note, fontsize=scale_size(10), **alignment)
    axes.set_yticks([])


def finish_figure(axes: Axes) -> Figure:
    """Return the root figure of `axes`, which a notebook will display."""
    from femtobarn.plots.notebook_figure import show_once

    figure = axes.get_figure(root=True)
    assert figure is not None
    show_once(figure)
    return figure


def save(figure: Figure, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Save a figure atomically.

    Args:
        figure: The figure to save.
        path: The output file. Its extension selects the format: .png, .pdf or .svg.
        force: Whether to replace an existing file. In a notebook, a file that this function has
            written is replaced anyway, so that a cell can be run again.

    Raises:
        ArgumentError: If the extension is not supported.
        FileExistsError: If the file exists and `force` is false.
    """
    files.check_output(path, force=True, extensions=FILE_EXTENSIONS)
    if not force and find_notebook_shell() and Path(path).is_file():
        force = _CREATOR.encode() in Path(path).read_bytes()
    with files.write_atomically(path, force=force) as temporary_path:
        is_png = temporary_path.suffix.lower() == ".png"
        options: dict[str, Any] = (
            {"pil_kwargs": {"compress_level": 3}} if is_png else {}
        )  # 6 is slow
        figure.savefig(temporary_path, metadata={"Creator": _CREATOR}, **options)
