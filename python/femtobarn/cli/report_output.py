"""The files and the printed output of the commands that fit."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from femtobarn import files
from femtobarn.cli.flags import OptionError, translate_arguments

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INVALID_RESULT_EXIT_STATUS = 3


def use_plot_style(style: str | None) -> AbstractContextManager[None]:
    """Return the context in which to make and save a plot with the option --style."""
    if style is None:
        return nullcontext()
    from femtobarn import plots

    try:
        return plots.use_style(style)
    except ValueError as error:
        raise OptionError(f"--{error}") from error


def check_plot_options(
    path: Path | None, force: bool, style: str | None, xlabel: str | None = None, log: bool = False
) -> None:
    """Raise, before any work is done, if the plot cannot be written with these options."""
    if path is None:
        if log or style is not None or xlabel is not None:
            raise OptionError("--style, --log and --xlabel apply to the plot; give --plot FILE too")
        return
    from femtobarn import plots  # slow to import

    files.check_output(path, force=force, extensions=plots.FILE_EXTENSIONS)
    with use_plot_style(style):
        try:
            plots.labels.require_label(xlabel or "", "--xlabel")
        except ValueError as error:
            raise OptionError(str(error)) from error


@dataclass(frozen=True)
class OutputFiles:
    """The files of --output and --plot.

    Attributes:
        table_path: The file for the results, if any.
        plot_path: The file for the plot, if any.
        force: Whether to replace existing files.
        style: The option --style.
        xlabel: The option --xlabel.
        log: The option --log.
    """

    table_path: Path | None
    plot_path: Path | None
    force: bool
    style: str | None = None
    xlabel: str | None = None
    log: bool = False

    def check(self, inputs: Sequence[str | None]) -> None:
        """Raise, before any work is done, if a file cannot be written or is one of `inputs`."""
        files.require_distinct_files(inputs=inputs, outputs=[self.table_path, self.plot_path])
        files.check_output(self.table_path, force=self.force)
        check_plot_options(self.plot_path, self.force, self.style, self.xlabel, self.log)

    def write(
        self,
        draw_plot: Callable[[Any], "Figure"],
        columns: Mapping[str, Any],
        metadata: Mapping[str, Any],
    ) -> None:
        """Write both files, or neither. `draw_plot` receives the module `femtobarn.plots`."""
        with ExitStack() as temporary_files:
            if self.plot_path:
                from femtobarn import plots

                writer = files.write_atomically(self.plot_path, force=self.force)
                with use_plot_style(self.style):
                    plots.save(draw_plot(plots), temporary_files.enter_context(writer))
            if self.table_path:
                files.write(self.table_path, columns, force=self.force, options=metadata)


def print_text(text: str, command: str) -> None:
    """Print a table from the library, with flags for its arguments and no control characters."""
    for line in translate_arguments(text, command).split("\n"):
        print("".join(character if character.isprintable() else "?" for character in line))


def exit_if_invalid(subject: str, problem: str, command: str) -> None:
    """Report `problem`, unless it is empty, and end the command with the status for it."""
    if problem:
        line = " ".join(translate_arguments(problem, command).split())
        print(f"femtobarn: error: {subject} not valid: {line}", file=sys.stderr)
        raise typer.Exit(INVALID_RESULT_EXIT_STATUS)
