"""Figures that appear in a notebook once, without pyplot or a magic command.

This module imports matplotlib, so it is itself imported on first use.
"""

import functools
import io
import sys
from typing import Any

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from femtobarn._notebook import find_notebook_shell

_DISPLAY_SCALE = 0.7  # screen pixels for each pixel of the image

# The figures of the running cell that have been neither displayed nor saved.
_pending_figures: list["NotebookFigure"] = []


class NotebookFigure(Figure):
    """A figure that a notebook displays at the end of its cell, unless it was drawn before."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        FigureCanvasAgg(self)

    def schedule_display(self) -> None:
        """Display the figure when the running cell ends. Outside a notebook, do nothing."""
        if (shell := find_notebook_shell()) and self not in _pending_figures:
            shell.events.register("post_execute", _display_pending_figures)  # at most once
            _pending_figures.append(self)

    def draw(self, renderer: RendererBase) -> None:
        """Draw the figure, which is then no longer pending."""
        if self in _pending_figures:
            _pending_figures.remove(self)
        super().draw(renderer)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=self.dpi)
        return image.getvalue(), {"width": round(_DISPLAY_SCALE * self.bbox.width)}


def _display_pending_figures() -> None:
    while _pending_figures:
        sys.modules["IPython.display"].display(_pending_figures.pop(0))


def _close_displayed_figure(figure: Figure, **_: Any) -> dict[str, Any]:
    sys.modules["matplotlib.pyplot"].close(figure)
    return {}


def show_once(figure: Figure) -> None:
    """Make a notebook display the finished plot `figure` exactly once."""
    if isinstance(figure, NotebookFigure):
        figure.schedule_display()
    elif figure.canvas.manager and find_notebook_shell() and "inline" in matplotlib.get_backend():
        # The inline back end displays each open figure, even one that was the cell's result.
        vars(figure)["_repr_mimebundle_"] = functools.partial(_close_displayed_figure, figure)
