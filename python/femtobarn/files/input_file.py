"""One input file: column lookup, cuts and validation of the values."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files import npz
from femtobarn.files.column_index import ColumnIndex
from femtobarn.files.computed_columns import ColumnDefinitions, ComputedSource
from femtobarn.files.errors import convert_os_errors
from femtobarn.files.event_columns import find_event_columns
from femtobarn.files.expressions import Expression
from femtobarn.files.formats import KNOWN_INPUT_FORMATS, get_input_format, import_format
from femtobarn.files.paths import InputPath, split_tree_suffix
from femtobarn.files.query import Query, has_expression_syntax, require_numbers
from femtobarn.files.source import WHOLE_FILE, Chunk, FileRange, Source
from femtobarn.files.tables import Array

CHUNK_BYTES = 1 << 24
_RUN_SAMPLE_BYTES = 1 << 20
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class InputFile:
    """An input file, or one tree or group in it. Every error message starts with the file's path.

    Attributes:
        path: The file, without the suffix `:tree`.
        names: The stored column names, the partition keys of the file's directories, and the
            computed columns.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        columns: ColumnDefinitions | None = None,
        adapt_source: Callable[[Source, Path], Source] | None = None,
    ) -> None:
        """Open a file.

        Args:
            path: The file, optionally followed by `:tree`.
            columns: Further columns, which are computed from the stored ones and take precedence.
            adapt_source: Receives the format's reader and the file, and returns another reader.
        """
        self._input_path = path if isinstance(path, InputPath) else InputPath(os.fspath(path))
        self.path, tree = split_tree_suffix(path)
        with self.prefix_errors_with_path():
            if (format_name := get_input_format(self.path)) == "json_format":
                raise ValueError(f"JSON is not an input format; use {KNOWN_INPUT_FORMATS}")
            if not (file := self._input_path.seekable_file).is_file():
                raise ValueError("the path is neither a regular file nor a pipe")
            source: Source = import_format(format_name).Source(file, *([tree] if tree else []))
            if adapt_source is not None:
                source = adapt_source(source, file)
            self._archive = source if isinstance(source, npz.Source) else None
            if self._input_path.partition_keys and not self.is_archive:
                source = _PartitionSource(source, self._input_path.partition_keys)
            self._computed_source = ComputedSource(source, columns) if columns else None
        self._source = self._computed_source or source
        self.names = list(self._source.names)
        self._column_index = ColumnIndex(self.names)
        self._aliases: dict[str, str] = {}
        self._label_columns: set[str] = set()

    @property
    def is_archive(self) -> bool:
        """Whether this is an npz file, whose arrays may differ in length."""
        return self._archive is not None

    def resolve_event_columns(self, event: str | None = None) -> list[str]:
        """Make the event and run columns readable as "event" and "run"; return those that exist.

        `event` names or computes the event column; by default the usual spellings are
        recognised. "run" is read as text unless its first rows hold integers.
        """
        with self.prefix_errors_with_path():
            names = self.names
            if (
                event
                and self._column_index.find_name(event) is None
                and has_expression_syntax(event)
            ):
                names = [*names, event]
            elif event:
                event = self._column_index.require_name(event)
            self._aliases = find_event_columns(names, event)
        if "run" in self._aliases:
            chunks = self.iter_chunks(
                ["run"],
                integers=["run"],
                file_range=FileRange(0, 2, 2),  # the whole file, without WHOLE_FILE's prefetching
                chunk_bytes=_RUN_SAMPLE_BYTES,
            )
            try:
                next(chunks)
            except ArgumentError:  # an error with another cause recurs when the labels are read
                self._label_columns = {"run"}
        return list(self._aliases)

    def find_columns(self, columns: Collection[str]) -> list[str]:
        """Return those of `columns` that the file has."""
        with self.prefix_errors_with_path():
            return [name for name in columns if self._column_index.find_name(name) is not None]

    def iter_chunks(
        self,
        columns: Sequence[str],
        *,
        integers: Collection[str] = (),
        finite: Collection[str] = (),
        cut: str | None = None,
        file_range: FileRange = WHOLE_FILE,
        chunk_bytes: int | None = None,
    ) -> Iterator[Chunk]:
        """Yield the rows of `file_range` in chunks of about `chunk_bytes`, or `CHUNK_BYTES`.

        `columns`, `integers`, `finite` and `cut` are the arguments of `files.read`.
        """
        selection = None if cut is None else Expression(cut)
        with self.prefix_errors_with_path():
            query = Query(self.names, columns, selection, self._aliases, self._label_columns)
            integers = set(integers) - self._label_columns
            for chunk in self._source.iter_chunks(
                query.stored_names, file_range, chunk_bytes or CHUNK_BYTES, query.text_names
            ):
                yield _validate_values(query.evaluate(chunk), integers, finite)

    @contextmanager
    def open_arrays(self, names: Sequence[str]) -> Iterator[dict[str, npz.RowReader]]:
        """Open numeric arrays of an npz file. Read them inside `prefix_errors_with_path`."""
        with ExitStack() as stack:
            with self.prefix_errors_with_path():
                stored_names = {
                    name: self._column_index.require_name(self._aliases.get(name, name))
                    for name in names
                }
                if self._archive is None:
                    raise ValueError(f"the arrays {', '.join(names)} must be in an npz file")
                requested_names = list(stored_names.values())
                arrays: Mapping[str, npz.RowReader] = stack.enter_context(
                    self._computed_source.open_arrays(self._archive, requested_names)
                    if self._computed_source
                    else self._archive.open_arrays(requested_names)
                )
                for name, stored_name in stored_names.items():
                    if name not in self._label_columns:
                        require_numbers(np.empty(0, arrays[stored_name].dtype), stored_name)
            yield {name: arrays[stored_name] for name, stored_name in stored_names.items()}

    @contextmanager
    def prefix_errors_with_path(self) -> Iterator[None]:
        """Re-raise the block's read errors as `ArgumentError`, prefixed with the file's path."""
        try:
            with convert_os_errors():
                yield
        except (PermissionError, MemoryError, ImportError):
            raise
        except ValueError as error:
            raise ArgumentError(f"{self.path}: {error}") from error
        except Exception as error:  # each format's library has its own types for a corrupt file
            raise ArgumentError(f"{self.path}: cannot be read: {error}") from error


class _PartitionSource:
    """Adds the `key=value` directories of a file to its columns."""

    def __init__(self, source: Source, partition_keys: Mapping[str, str]) -> None:
        self._source = source
        self._values = {
            key: text for key, text in partition_keys.items() if key not in source.names
        }
        self.names = [*source.names, *self._values]

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        values = {
            key: _parse_partition_value(self._values[key], key in text_names)
            for key in names
            if key in self._values
        }
        stored_names = [name for name in names if name not in values]
        text_names = set(text_names).difference(values)
        if not stored_names:  # only partition keys are requested: read a column for its length
            text_names = set(stored_names := self.names[:1])
        for chunk in self._source.iter_chunks(stored_names, file_range, chunk_bytes, text_names):
            for key, value in values.items():
                chunk.columns[key] = np.full(chunk.count_entries(stored_names[0]), value)
            yield chunk


def _parse_partition_value(text: str, as_text: bool) -> int | float | str:
    if text == _NULL_PARTITION:
        return "" if as_text else np.nan
    for number_type in () if as_text else (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text


def _validate_values(chunk: Chunk, integers: Collection[str], finite: Collection[str]) -> Chunk:
    """Check the columns named in `finite` and `integers`, and cast the latter to 64-bit types."""

    def require_valid(name: str, is_valid: Array, reason: str) -> None:
        if not is_valid.all():
            index = tuple(np.argwhere(~is_valid)[0])
            location = f"{chunk.describe_row(int(index[0]))}: " if index else ""
            value = chunk.columns[name][index]
            nan_text = "NaN or is empty" if chunk.row_unit == "line" else "NaN"
            value_text = nan_text if np.isnan(value) else value
            raise ValueError(f"{location}column {name!r} holds {value_text}, {reason}")

    table = dict(chunk.columns)
    for name, values in chunk.columns.items():
        if name in finite:
            require_valid(name, np.isfinite(values), "but a finite number is needed")
        if name in integers and values.dtype.kind == "f":
            is_exact = np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)
            is_integer = is_exact & (values == np.rint(values))
            require_valid(name, is_integer, "which is not an exact integer")
        if name in integers and values.dtype != np.uint64:
            table[name] = values.astype(np.int64, copy=False)
    return replace(chunk, columns=table)
