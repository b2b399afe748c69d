"""The reader of tables: columns from one or more files, in full or in chunks."""

import itertools
import sys
from collections.abc import Callable, Collection, Iterator, Sequence

from femtobarn.files.input_file import InputFile
from femtobarn.files.paths import Paths, expand_paths, split_tree_suffix
from femtobarn.files.tables import Table, concatenate_column

ProgressCallback = Callable[[float], None]  # takes the completed fraction, from 0 to 1


def column_names(paths: Paths) -> list[str]:
    """List the columns of a file.

    Args:
        paths: The inputs, as for `read`. Only the first file is inspected.

    Returns:
        The names as stored in the file, followed by any partition keys of its directories.
    """
    return InputFile(expand_paths(paths)[0]).names


def has_columns(paths: Paths, columns: Sequence[str]) -> bool:
    """Test whether a file has certain columns.

    Args:
        paths: The inputs, as for `read`. Only the first file is inspected.
        columns: The names, which are matched by the rules of `read`.

    Returns:
        Whether the file has all of them.
    """
    return InputFile(expand_paths(paths)[0]).find_columns(columns) == list(columns)


def read(
    paths: Paths,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    integers: Collection[str] = (),
    finite: Collection[str] = (),
    cut: str | None = None,
    progress: ProgressCallback | None = None,
) -> Table:
    """Read numeric columns from files of any supported format, concatenated in the given order.

    Args:
        paths: A file, directory, pipe or glob, or a list of them. `file.root:tree` selects a tree.
        columns: Column names or expressions. A name without an exact match in the file matches
            one that differs only in letter case or spaces.
        optional: Further names, which are read if the first file has them.
        integers: The columns that hold ids, which are returned as exact 64-bit integers.
        finite: The columns in which NaN or infinity is an error, in the rows that pass the cut.
        cut: A condition that a row must meet, such as "Q1*Q2 < 0".
        progress: A callback that receives the fraction of the input that has been read.

    Returns:
        A NumPy array for each item of `columns`, and for each of `optional` that exists.

    Raises:
        FileError: A file is missing or cannot be opened.
        ArgumentError: A file's content is invalid. The message names the file and the row.
    """
    tables = list(
        _iter_tables(paths, columns, optional, integers, finite, cut, progress, streaming=False)
    )
    return {
        name: concatenate_column(name, [table.pop(name) for table in tables])
        for name in list(tables[0])
    }


def read_chunks(
    paths: Paths,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    integers: Collection[str] = (),
    finite: Collection[str] = (),
    cut: str | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[Table]:
    """Stream numeric columns from files, in memory that does not grow with their size.

    Args:
        paths: A file, directory, pipe or glob, or a list of them. `file.root:tree` selects a tree.
        columns: Column names or expressions, as for `read`.
        optional: Further names, which are read if the first file has them.
        integers: The columns that hold ids, which are returned as exact 64-bit integers.
        finite: The columns in which NaN or infinity is an error, in the rows that pass the cut.
        cut: A condition that a row must meet, such as "Q1*Q2 < 0".
        progress: A callback that receives the fraction of the input that has been read.

    Returns:
        An iterator over dicts of NumPy arrays, each of up to about 16 MB. It raises the errors of
        `read`.
    """
    return _iter_tables(paths, columns, optional, integers, finite, cut, progress, streaming=True)


def make_progress_callbacks(
    paths: Sequence[str], progress: ProgressCallback | None
) -> list[ProgressCallback]:
    """Return a callback per file, which reports to `progress` the fraction of all files' bytes."""
    file_sizes = [split_tree_suffix(path)[0].stat().st_size for path in paths]
    total_size = max(1, sum(file_sizes))

    def make_callback(offset: int, file_size: int) -> ProgressCallback:
        def report_progress(fraction: float) -> None:
            if progress:
                progress((offset + fraction * file_size) / total_size)

        return report_progress

    return list(map(make_callback, itertools.accumulate(file_sizes, initial=0), file_sizes))


def _iter_tables(
    paths: Paths,
    columns: Sequence[str],
    optional: Sequence[str],
    integers: Collection[str],
    finite: Collection[str],
    cut: str | None,
    progress: ProgressCallback | None,
    *,
    streaming: bool,
) -> Iterator[Table]:
    input_paths = expand_paths(paths)
    callbacks = make_progress_callbacks(input_paths, progress)
    names = None
    for path, report_progress in zip(input_paths, callbacks, strict=True):
        file = InputFile(path)
        names = names or [*columns, *file.find_columns(optional)]
        # An npz array that is returned in full is read as one chunk, which avoids a copy.
        chunk_bytes = sys.maxsize if not streaming and file.is_archive and cut is None else None
        for chunk in file.iter_chunks(
            names, integers=integers, finite=finite, cut=cut, chunk_bytes=chunk_bytes
        ):
            yield chunk.columns
            report_progress(chunk.progress)
