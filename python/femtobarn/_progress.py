"""The progress bar of long calls, on a terminal or in a notebook."""

import contextlib
import functools
import html
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

from femtobarn._notebook import find_notebook_shell

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_DELAY_SECONDS = 1.0
_REFRESH_INTERVAL_SECONDS = 0.25


class _TerminalDisplay:
    """A transient line on standard error."""

    def __init__(self, description: str) -> None:
        from rich import console, progress

        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task(description, total=None, status="")
        self._progress.start()

    def show(self, fraction: float | None, status: str) -> None:
        total = None if fraction is None else 1
        self._progress.update(self._task, completed=fraction, total=total, status=status)

    def close(self) -> None:
        self._progress.stop()


class _NotebookDisplay:
    """An HTML output that is updated in place. Unlike rich's bar, it needs no ipywidgets."""

    def __init__(self, description: str) -> None:
        self._description, self._handle = description, None

    def _publish(self, bundle: dict[str, str]) -> None:
        display: Any = sys.modules["IPython.display"]
        if self._handle is None:
            self._handle = display.display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)

    def show(self, fraction: float | None, status: str) -> None:
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        markup = f"{html.escape(self._description)} <progress{value}></progress> {status}"
        self._publish({"text/html": markup, "text/plain": f"{self._description} {status}"})

    def close(self) -> None:
        self._publish({"text/html": "", "text/plain": ""})


def _format_duration(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"


class ProgressBar:
    """A bar that appears once its work has lasted `delay` seconds, and disappears when closed.

    The native module drives one for each `ProgressTask`. Only the outermost bar of the main thread
    is shown, and none if the environment variable FEMTOBARN_PROGRESS is 0.

    Args:
        description: Names the work.
        unit: The plural noun of what is counted. If empty, only the percentage is shown.
        total: The expected final count, or 0 if it is unknown.
        delay: The time before the bar appears, in seconds; by default 1.
    """

    _outermost: ClassVar["ProgressBar | None"] = None

    def __init__(
        self, description: str, unit: str = "", total: float = 1, delay: float | None = None
    ) -> None:
        self._description, self._unit, self._total = description, unit, total
        self._completed = 0.0
        self._start_time = time.monotonic()
        self._refresh_time = self._start_time + (_DELAY_SECONDS if delay is None else delay)
        self._display: _TerminalDisplay | _NotebookDisplay | None = None
        self._is_on_main_thread = threading.current_thread() is threading.main_thread()
        if self._is_on_main_thread and ProgressBar._outermost is None:
            ProgressBar._outermost = self

    def update(self, completed: float) -> None:
        """Set the count of completed items, and refresh the outermost bar if that is due."""
        self._completed = completed
        bar = ProgressBar._outermost
        if bar and self._is_on_main_thread and time.monotonic() >= bar._refresh_time:
            bar._refresh()

    def close(self) -> None:
        """Remove the bar."""
        if ProgressBar._outermost is self:
            ProgressBar._outermost = None
        if self._display:
            self._display.show(*self._format_status())
            self._display.close()
            self._display = None

    def __enter__(self) -> Self:
        self.update(0)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _refresh(self) -> None:
        self._refresh_time = time.monotonic() + _REFRESH_INTERVAL_SECONDS
        if self._display is None and os.environ.get("FEMTOBARN_PROGRESS") != "0":
            if find_notebook_shell():
                self._display = _NotebookDisplay(self._description)
            elif getattr(sys.stderr, "isatty", bool)():
                self._display = _TerminalDisplay(self._description)
        if self._display:
            self._display.show(*self._format_status())

    def _format_status(self) -> tuple[float | None, str]:
        """Return the completed fraction, if the total is known, and the text beside the bar."""
        elapsed = time.monotonic() - self._start_time
        fraction = min(self._completed / self._total, 1) if self._total else None
        parts = [] if fraction is None else [f"{fraction:.0%}"]
        if self._unit and self._completed:
            parts.append(f"{self._completed:,.0f} {self._unit}")
        parts.append(f"{_format_duration(elapsed)} elapsed")
        if fraction and fraction < 1:
            parts.append(f"about {_format_duration(elapsed * (1 / fraction - 1))} left")
        return fraction, ", ".join(parts)


def hide_bar_if_callback(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function so that it shows no bar if the caller passes a `progress` callback."""

    @functools.wraps(function)
    def call_function(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        has_callback = keywords.get("progress") is not None
        with ProgressBar("", delay=math.inf) if has_callback else contextlib.nullcontext():
            return function(*arguments, **keywords)

    return call_function
