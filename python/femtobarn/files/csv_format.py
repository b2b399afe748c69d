"""CSV files. pyarrow parses blocks of lines and infers the column types; no line is dropped."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from femtobarn._devices import thread_count
from femtobarn.files import parallel_reader
from femtobarn.files.csv_cells import convert_numbers, convert_text, escape_formulas
from femtobarn.files.csv_dialect import WHITESPACE, detect_dialect, is_blank
from femtobarn.files.frames import from_arrow
from femtobarn.files.source import WHOLE_FILE, Chunk, FileRange, RowNumbering
from femtobarn.files.tables import MAX_EXACT_FLOAT_INTEGER, Array, Table, split_vector_columns

_SAMPLE_BYTES = 1 << 16
_MAX_BLOCK_BYTES = 1 << 23
_PARSER_TASK_BYTES = 1 << 19
_MAX_LINE_BYTES = 1 << 24
_MAX_DECOMPRESSED_BYTES = 1 << 62  # an upper bound, since the true size is unknown

_INTEGER = re.compile(r"\s*[-+]?\d+\s*")

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def _decode_lines(block: bytes) -> list[str]:
    # Invalid UTF-8 is replaced, so that it does no harm in a column that is not requested.
    return io.TextIOWrapper(io.BytesIO(block), "utf-8-sig", errors="replace").readlines()


def _read_to_line_end(stream: Any) -> bytes:
    """Read up to and including the next LF, CR or CRLF."""
    line = bytearray()
    while (buffered := stream.peek(1)) and not line.endswith((b"\r", b"\n")):
        line += stream.read(len(buffered.splitlines(keepends=True)[0]))
        if len(line) > _MAX_LINE_BYTES:
            raise ValueError(f"a line is longer than the limit of {_MAX_LINE_BYTES:,} bytes")
    if line.endswith(b"\r") and stream.peek(1).startswith(b"\n"):
        line += stream.read(1)
    return bytes(line)


def _read_block(stream: Any, byte_count: int) -> bytes:
    """Read the lines that start within the next `byte_count` bytes."""
    return bytes(stream.read(byte_count - 1) + _read_to_line_end(stream)) if byte_count > 0 else b""


def _has_hexadecimal(block: bytes) -> bool:
    # The search for one byte is many times faster than that for two.
    return any(letter in block and b"0" + letter in block for letter in (b"x", b"X"))


def _make_empty_table(names: Sequence[str], text_names: Collection[str]) -> Table:
    return {name: np.zeros(0, "T" if name in text_names else np.int64) for name in names}


class Source:
    """Reads a CSV file, which may be compressed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._decompressor = _DECOMPRESSORS.get(path.suffix.lower())
        with self._open_streams() as (stream, _):
            sample = _read_block(stream, _SAMPLE_BYTES)
        self._dialect = detect_dialect(_decode_lines(sample))
        header_lines = sample.splitlines(keepends=True)[: self._dialect.header_line]
        self._data_offset = sum(map(len, header_lines))
        self.names = self._dialect.names

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield the lines that start in `file_range`. A whole file is read on several threads."""
        read_range = partial(self._read_range, names, text_names, chunk_bytes)
        if file_range != WHOLE_FILE or self._decompressor:
            return read_range(file_range)
        range_bytes = parallel_reader.RANGE_BYTES
        range_count = self._path.stat().st_size // range_bytes
        return parallel_reader.read_in_parallel(read_range, range_count, range_bytes)

    def _read_range(
        self,
        names: Sequence[str],
        text_names: Collection[str],
        chunk_bytes: int,
        file_range: FileRange,
    ) -> Iterator[Chunk]:
        file_size = self._path.stat().st_size
        if self._decompressor:
            byte_range = file_range.select_all_or_none(_MAX_DECOMPRESSED_BYTES)
        else:
            byte_range = file_range.select_indices(file_size)
        block_bytes = min(chunk_bytes, _MAX_BLOCK_BYTES)
        column_types = dict.fromkeys(names) | dict.fromkeys(text_names, pa.string())
        is_empty = True
        with self._open_streams() as (stream, file):
            if byte_range and (start := max(byte_range.start, self._data_offset)):
                stream.seek(start - 1)
                _read_to_line_end(stream)
            while block := byte_range and _read_block(
                stream, min(block_bytes, byte_range.stop - (offset := stream.tell()))
            ):
                numbering = self._make_line_numbering(offset)
                if (table := self._parse_clean_block(block, column_types)) is None:
                    table, numbering = self._parse_irregular_block(
                        block, names, text_names, numbering
                    )
                # Later blocks keep a column's type, but an int64 column may still need a wider one.
                for name in table.keys() - text_names:
                    dtype = table[name].dtype
                    column_types[name] = None if dtype == np.int64 else pa.from_numpy_dtype(dtype)
                is_empty = False
                yield Chunk(table, file.tell() / file_size, numbering, "line")
        if is_empty:
            progress = file_range.stop / file_range.denominator
            yield Chunk(_make_empty_table(names, text_names), progress, np.asarray, "line")

    @contextmanager
    def _open_streams(self) -> Iterator[tuple[Any, Any]]:
        """Yield the decompressed byte stream and the underlying file."""
        with self._path.open("rb") as file:
            yield self._decompressor(file) if self._decompressor else file, file

    def _make_line_numbering(self, offset: int) -> RowNumbering:
        """Return the numbering of the lines from byte `offset`. Calling it rereads the file."""

        def get_line_numbers(rows: Array) -> Array:
            line_count = 0
            with self._open_streams() as (stream, _):
                while block := _read_block(stream, min(_MAX_BLOCK_BYTES, offset - stream.tell())):
                    line_count += len(block.splitlines())
            return np.asarray(rows + line_count + 1)

        return get_line_numbers

    def _parse_columns(self, block: bytes, column_types: Mapping[str, Any]) -> dict[str, Any]:
        """Return an Arrow column for each key of `column_types`. pyarrow infers a type of None."""
        keys = {name: str(self.names.index(name)) for name in column_types}
        has_text = pa.string() in column_types.values()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=[str(i) for i in range(len(self.names))],
                block_size=len(block) if has_text else _PARSER_TASK_BYTES,
                use_threads=thread_count() > 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=self._dialect.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(keys.values()),
                column_types={keys[name]: type_ for name, type_ in column_types.items() if type_},
                null_values=[],
                decimal_point=self._dialect.decimal_mark,
            ),
        )
        return {name: table[key] for name, key in keys.items()}

    def _parse_clean_block(self, block: bytes, column_types: Mapping[str, Any]) -> Table | None:
        """Parse a block of plain numbers with pyarrow alone. Return None for any other block."""
        numeric_names = [name for name, type_ in column_types.items() if type_ != pa.string()]
        if not numeric_names:
            return None  # a blank line would be accepted as a row of empty text
        with suppress(pa.ArrowInvalid):
            columns = self._parse_columns(block, column_types)
            numeric_types = (pa.int64(), pa.uint64(), pa.float64(), pa.bool_())
            if any(columns[name].type not in numeric_types for name in numeric_names):
                return None
            if b'"' in block and len(columns[numeric_names[0]]) != len(block.splitlines()):
                return None  # an unclosed quote has consumed the following lines
            table = {
                name: from_arrow(cells) if name in numeric_names else convert_text(cells)
                for name, cells in columns.items()
            }
            inferred = {name: table[name] for name in numeric_names if column_types[name] is None}
            if inferred and (inexact_names := self._find_inexact_integers(block, inferred)):
                columns = self._parse_columns(block, dict.fromkeys(inexact_names, pa.uint64()))
                table |= {name: from_arrow(cells) for name, cells in columns.items()}
            return table
        return None

    def _find_inexact_integers(self, block: bytes, inferred: Table) -> list[str]:
        """Return the `inferred` columns that may hold integers that pyarrow has misread.

        pyarrow infers float64 for integers above 2^63 or with a plus sign, and wraps hexadecimal
        ones above 2^63 to negative values.
        """
        first_line = _read_block(io.BufferedReader(io.BytesIO(block)), 1)
        first_cells = self._parse_columns(first_line, dict.fromkeys(inferred, pa.string()))

        def is_inexact(name: str, values: Array) -> bool:
            if values.dtype == np.int64:
                return bool(values.min() < 0) and _has_hexadecimal(block)
            if values.dtype != np.float64 or not _INTEGER.fullmatch(first_cells[name][0].as_py()):
                return False
            is_large = np.abs(values) >= MAX_EXACT_FLOAT_INTEGER
            return bool(is_large.any() or (values == np.rint(values)).all())

        return [name for name, values in inferred.items() if is_inexact(name, values)]

    def _parse_irregular_block(
        self,
        block: bytes,
        names: Sequence[str],
        text_names: Collection[str],
        numbering: RowNumbering,
    ) -> tuple[Table, RowNumbering]:
        """Parse a block that may have blank lines, padding, empty cells or errors.

        Returns:
            The columns, and the line numbering of their rows.
        """
        lines = _decode_lines(block)
        has_content = [not is_blank(line) for line in lines]
        lines = list(itertools.compress(lines, has_content))
        line_indices = np.flatnonzero(has_content)
        if self._dialect.separator == WHITESPACE:
            lines = [" ".join(line.split()) + "\n" for line in lines]

        def get_line_numbers(rows: Array) -> Array:
            return numbering(line_indices[rows])

        if not lines:
            return _make_empty_table(names, text_names), get_line_numbers
        with suppress(pa.ArrowInvalid):
            cells = self._parse_columns("".join(lines).encode(), dict.fromkeys(names, pa.string()))
            if len(cells[names[0]]) == len(lines):
                decimal_mark = self._dialect.decimal_mark
                table = {
                    name: convert_text(cells[name])
                    if name in text_names
                    else convert_numbers(cells[name], name, decimal_mark, get_line_numbers)
                    for name in names
                }
                return table, get_line_numbers
        raise ValueError(self._describe_malformed_line(lines, numbering(line_indices)))

    def _describe_malformed_line(self, lines: list[str], line_numbers: Array) -> str:
        separator = self._dialect.separator
        for line_number, line in zip(line_numbers, lines, strict=True):
            fields = next(csv.reader([line.rstrip("\n") + "\n"], delimiter=separator))
            if fields[-1].endswith("\n"):
                return f"line {line_number} opens a quote and does not close it"
            if len(fields) != len(self.names):
                header_line = self._dialect.header_line
                reference = f"the header (line {header_line})" if header_line else "the first row"
                return (
                    f"line {line_number} has {len(fields)} field(s) separated by {separator!r}, "
                    f"but {reference} has {len(self.names)}"
                )
        return f"lines {line_numbers[0]} to {line_numbers[-1]} do not form a table"


class Sink:
    """Writes a CSV file, with the shortest digits that round-trip. CSV stores no metadata."""

    def __init__(self, path: Path, metadata: Mapping[str, Any]) -> None:
        # gzip's default level is several times slower than level 1, and gains little on digits.
        self._stream = (
            gzip.GzipFile(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb")
        )
        self._options = pyarrow.csv.WriteOptions()

    def append(self, table: Table) -> None:
        """Write a line for each row, preceded by the header in the first call."""
        columns = escape_formulas(pa.table(split_vector_columns(table)))
        pyarrow.csv.write_csv(columns, self._stream, self._options)
        self._options.include_header = False

    def finish(self) -> None:
        """Flush and close the file."""
        self._stream.close()

    def close(self) -> None:
        """Release the file handle."""
        self._stream.close()
