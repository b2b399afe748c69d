"""The writer of tables, for all output formats."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from femtobarn import __version__
from femtobarn._native import ArgumentError
from femtobarn.files.atomic_write import require_writable, write_atomically
from femtobarn.files.formats import OUTPUT_FORMATS, get_output_format, import_format
from femtobarn.files.json_format import to_json
from femtobarn.files.source import Sink
from femtobarn.files.tables import Array, Table, concatenate_tables, count_rows

FORMAT_VERSION = 1

_BUFFER_BYTES = 1 << 24


def check_output(
    path: str | os.PathLike[str] | None,
    *,
    force: bool = False,
    extensions: Collection[str] = tuple(OUTPUT_FORMATS),
) -> None:
    """Check that an output can be written, before the computation that produces it.

    Args:
        path: The output file. None, for no output, is accepted.
        force: Whether an existing file may be replaced.
        extensions: The allowed extensions, in lower case; by default those of `write`.

    Raises:
        ArgumentError: The extension is not allowed.
        FileError: The file exists without `force`, or its directory is missing or not writable.
    """
    if path is None:
        return
    path = Path(path)
    if not path.name.lower().endswith(tuple(extensions)):
        raise ArgumentError(f"{path}: the file name must end in one of {', '.join(extensions)}")
    require_writable(path, force=force)


def write(
    path: str | os.PathLike[str],
    table: Mapping[str, Any],
    *,
    force: bool = False,
    units: Mapping[str, str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Write a table atomically to a CSV, npz, Parquet, ROOT or JSON file.

    Args:
        path: The output file, whose extension selects the format.
        table: Columns of equal length, each with text or with one or several numbers per row.
            An npz file accepts arrays of any shapes.
        force: Whether to replace an existing file.
        units: The unit of each column that has one. Stored as metadata, except in CSV.
        options: The settings that produced the table. Stored as metadata, except in CSV.

    Raises:
        ArgumentError: The extension is unknown, or the columns do not form a table.
        FileError: The file exists without `force`, or cannot be written.
    """
    with writer(path, force=force, units=units, options=options) as output:
        output.append(table)


class Writer:
    """An open output, as yielded by `writer`. Buffers rows and writes them in 16 MB blocks."""

    def __init__(self, sink: Sink, allow_unequal_lengths: bool) -> None:
        self._sink = sink
        self._allow_unequal_lengths = allow_unequal_lengths
        self._buffer: list[Table] = []
        self._buffered_bytes = 0
        self._schema: Table | None = None  # empty columns with the file's types and row shapes

    def append(self, table: Mapping[str, Any]) -> None:
        """Add rows to the output.

        Args:
            table: The same columns in every call. The arrays are not copied, so they must not be
                modified until the output is closed.

        Raises:
            ArgumentError: The columns differ from the earlier ones in name, shape or type.
        """
        columns = {name: np.asarray(values) for name, values in table.items()}
        for name, values in columns.items():
            if values.dtype.hasobject:
                raise ArgumentError(f"column {name!r} holds neither numbers nor text")
        if not self._allow_unequal_lengths:
            count_rows(columns)
        first_table = self._schema or (self._buffer[0] if self._buffer else columns)
        if mismatched_names := first_table.keys() ^ columns.keys():
            raise ArgumentError(
                f"only some of the rows have a column {min(mismatched_names)!r}; write them to "
                "separate files"
            )
        if self._buffered_bytes >= _BUFFER_BYTES:
            self._flush_buffer()
        self._buffer.append(columns)
        self._buffered_bytes += sum(values.nbytes for values in columns.values())

    def _finish_file(self) -> None:
        if not self._buffer:
            raise ArgumentError("no table was appended; append at least one, which may be empty")
        if self._buffered_bytes or self._schema is None:
            self._flush_buffer()
        self._sink.finish()

    def _flush_buffer(self) -> None:
        table = concatenate_tables(self._buffer)
        self._buffer, self._buffered_bytes = [], 0
        if self._schema is None:
            self._schema = {
                name: np.empty((0, *values.shape[1:]), values.dtype)
                for name, values in table.items()
            }
        else:
            table = {
                name: _cast_to_schema(table[name], prototype, name)
                for name, prototype in self._schema.items()
            }
        self._sink.append(table)


def _cast_to_schema(values: Array, prototype: Array, name: str) -> Array:
    """Cast later rows of the column `name` to the type of `prototype`. Refuse a lossy cast."""
    if values.shape[1:] != prototype.shape[1:] or values.ndim == 0:
        raise ArgumentError(f"the shape of {name!r} differs between the rows")
    if values.dtype == prototype.dtype:
        return values
    if prototype.dtype.kind == "U":  # every sink accepts text of any width
        return values.astype(str)
    if values.dtype.kind == "U":
        raise ArgumentError(f"{name!r} starts as {prototype.dtype}, and later holds text")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(prototype.dtype)
    if not np.array_equal(converted, values, equal_nan=values.dtype.kind == "f"):
        raise ArgumentError(f"{name!r} starts as {prototype.dtype}, and later needs {values.dtype}")
    return converted


@contextmanager
def writer(
    path: str | os.PathLike[str],
    *,
    force: bool = False,
    units: Mapping[str, str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Writer]:
    """Write a table incrementally. The file appears when the `with` block ends without an error.

    Args:
        path: The output file, whose extension selects the format.
        force: Whether to replace an existing file.
        units: The unit of each column that has one. Stored as metadata, except in CSV.
        options: The settings that produced the table. Stored as metadata, except in CSV.

    Yields:
        A `Writer`, whose `append` must be called at least once.

    Raises:
        ArgumentError: The extension is unknown, or nothing was appended.
        FileError: The file exists without `force`, or cannot be written.
    """
    check_output(path, force=force)
    format_name = get_output_format(Path(path))
    assert format_name is not None
    metadata: dict[str, Any] = {"format_version": FORMAT_VERSION, "version": __version__}
    metadata |= {"units": units or {}, "options": options or {}}
    with write_atomically(path, force=force) as temporary_path:
        sink: Sink = import_format(format_name).Sink(temporary_path, json.loads(to_json(metadata)))
        try:
            output = Writer(sink, allow_unequal_lengths=format_name == "npz")
            yield output
            output._finish_file()
        finally:
            with suppress(OSError):  # on a full disk, do not mask the original error
                sink.close()
