"""Terminal output of the subcommands. Text is never parsed as markup, nor numbers truncated."""

import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from femtobarn._progress import ProgressBar
from femtobarn.files.json_format import to_json
from femtobarn.files.reading import ProgressCallback
from femtobarn.jobs import Summary

_UNLIMITED_WIDTH = 10_000


def print_json(value: Any) -> None:
    """Print `value` as strict JSON, in which NaN and infinities are null."""
    print(to_json(value, indent=2))


def print_rows(headings: Sequence[str], rows: Iterable[Sequence[Any]], align: str = "") -> None:
    """Print a table. `align` has "l" or "r" for each column; numbers default to "r"."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for i, heading in enumerate(headings):
        is_numeric = any(isinstance(row[i], numbers.Number) for row in rows)
        is_right_aligned = align[i] == "r" if align else is_numeric
        table.add_column(Text(heading), justify="right" if is_right_aligned else "left")
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    Console(width=_UNLIMITED_WIDTH).print(table)


def print_head(columns: Mapping[str, Any], units: Mapping[str, str], total_row_count: int) -> None:
    """Print the first rows of a table, and how many of its `total_row_count` rows are omitted."""
    headings = [f"{name} [{units[name]}]" if units.get(name) else name for name in columns]
    rows = list(zip(*columns.values(), strict=True))
    print_rows(headings, rows)
    if total_row_count > len(rows):
        print(f"... and {total_row_count - len(rows):,} more")


def print_task_counts(summary: Summary) -> None:
    """Print the number of Dask tasks and of restored checkpoints, if the job ran on workers."""
    if summary.task_count:
        restored_count = summary.restored_task_count
        print(f"{summary.task_count:,} tasks, {restored_count:,} of them restored from checkpoints")


@contextmanager
def show_progress_bar(label: str) -> Iterator[ProgressCallback | None]:
    """Yield the callback of a transient bar on standard error, or None if that is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with ProgressBar(label, delay=0) as bar:
        yield bar.update


def _format_cell(value: Any) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):,.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{float(value):.5g}"
    return "" if value is None else str(value)
