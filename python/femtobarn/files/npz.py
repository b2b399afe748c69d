"""NumPy archives (npz), whose arrays may have any shapes. Pickled arrays are refused."""

import json
import math
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from femtobarn.files.source import Chunk, FileRange, make_row_numbering
from femtobarn.files.spool import SpoolingSink
from femtobarn.files.tables import Array

_METADATA_ARRAY = "femtobarn_metadata"
_READ_BLOCK_BYTES = 1 << 20
_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


class RowReader(Protocol):
    """The interface of `ArrayReader`, which an array that is computed from others also has."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    row_bytes: int
    is_compressed: bool

    def read_all(self) -> Array:
        """Return the whole array."""

    def read_rows(self, start: int, stop: int) -> Array:
        """Return `array[start:stop]`, or a scalar array itself."""


class ArrayReader:
    """Reads row ranges of one array in an archive, without loading the whole array.

    Attributes:
        shape: The array's shape.
        dtype: The array's type.
        row_bytes: The size of one row.
        is_compressed: Whether the member is compressed, and so can only be read sequentially.
    """

    def __init__(self, stream: IO[bytes], member: zipfile.ZipInfo) -> None:
        self._stream = stream
        name = member.filename.removesuffix(".npy")
        read_header = _HEADER_READERS.get(np.lib.format.read_magic(stream))
        if read_header is None or (header := read_header(stream))[2].hasobject:
            raise ValueError(f"column {name!r} does not hold real numbers")
        self.shape, self._is_fortran_order, self.dtype = header
        self._data_offset = stream.tell()
        self.row_bytes: int = math.prod(self.shape[1:]) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or (
            self._data_offset + math.prod(self.shape) * self.dtype.itemsize != member.file_size
        ):
            raise ValueError(f"the array {name!r} does not have the size that its header states")
        self.is_compressed = member.compress_type != zipfile.ZIP_STORED
        self._cached_array: Array | None = None
        self._last_row = b""

    def read_all(self) -> Array:
        """Return the whole array, which is cached."""
        if self._cached_array is None:
            stored_shape = self.shape[::-1] if self._is_fortran_order else self.shape
            self._cached_array = self._read_values(0, stored_shape)
        return self._cached_array.T if self._is_fortran_order else self._cached_array

    def read_rows(self, start: int, stop: int) -> Array:
        """Return `array[start:stop]`, or a scalar array itself. Sequential reads are fastest."""
        if not self.shape:
            return self.read_all()
        start, stop = int(start), int(stop)
        if self._is_fortran_order:
            return self.read_all()[start:stop]
        row_count = max(0, min(stop, self.shape[0]) - start)
        return self._read_values(start * self.row_bytes, (row_count, *self.shape[1:]))

    def _read_values(self, byte_offset: int, shape: tuple[int, ...]) -> Array:
        values: Array = np.empty(shape, self.dtype)
        if values.nbytes == 0:
            return values
        buffer = values.reshape(-1).view(np.uint8).data
        position, filled_bytes = self._data_offset + byte_offset, 0
        if self._last_row and position + self.row_bytes == self._stream.tell():
            # Ranges of offsets overlap by one row, and a backward seek would reread the member.
            filled_bytes = self.row_bytes
            buffer[:filled_bytes] = self._last_row
        elif position != self._stream.tell():
            self._stream.seek(position)
        for start in range(filled_bytes, len(buffer), _READ_BLOCK_BYTES):
            byte_count = min(_READ_BLOCK_BYTES, len(buffer) - start)
            if len(block := self._stream.read(byte_count)) != byte_count:
                raise ValueError("the archive is truncated")
            buffer[start : start + byte_count] = block
        self._last_row = bytes(buffer[-self.row_bytes :])
        return values


class Source:
    """Reads an npz file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not zipfile.is_zipfile(path):
            raise ValueError("the file is not an npz archive, or is truncated")
        with zipfile.ZipFile(path) as archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        self.names = [name for name in names if name != _METADATA_ARRAY]

    @contextmanager
    def open_arrays(self, names: Sequence[str]) -> Iterator[dict[str, ArrayReader]]:
        """Yield a reader for each of the arrays `names`."""
        with ExitStack() as stack:
            arrays = {}
            for name in names:  # each reader needs its own file position
                archive = stack.enter_context(zipfile.ZipFile(self._path))
                member = archive.getinfo(f"{name}.npy")
                arrays[name] = ArrayReader(stack.enter_context(archive.open(member)), member)
            yield arrays

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield row ranges of the arrays, or all rows as one chunk if their lengths differ."""
        with self.open_arrays(names) as arrays:
            lengths = {array.shape[0] for array in arrays.values() if array.shape}
            if len(lengths) != 1:
                columns = {
                    name: array.read_rows(0, 0) if file_range.start else array.read_all()
                    for name, array in arrays.items()
                }
                yield Chunk(columns, 1.0, make_row_numbering(0), "index")
                return
            (row_count,) = lengths
            rows = select_rows(file_range, row_count, arrays)
            row_bytes = sum(array.row_bytes for array in arrays.values())
            chunk_rows = max(1, chunk_bytes // max(1, row_bytes))
            for start in rows[::chunk_rows] or [rows.stop]:
                stop = min(start + chunk_rows, rows.stop)
                columns = {name: array.read_rows(start, stop) for name, array in arrays.items()}
                yield Chunk(columns, stop / max(1, row_count), make_row_numbering(start), "index")


def select_rows(file_range: FileRange, row_count: int, arrays: Mapping[str, RowReader]) -> range:
    """Return the row indices of `file_range`. Compressed `arrays` are not split."""
    if any(array.is_compressed for array in arrays.values()):
        return file_range.select_all_or_none(row_count)
    return file_range.select_indices(row_count)


class Sink(SpoolingSink):
    """Writes an uncompressed archive, with the metadata as a JSON string."""

    def finish(self) -> None:
        """Write the archive from the spooled columns."""
        with zipfile.ZipFile(self.path, "w") as archive:
            for name, values in self.last_table.items():
                shape = (self.row_counts[name], *values.shape[1:]) if values.ndim else ()
                dtype = self.dtypes[name]
                header = np.lib.format.header_data_from_array_1_0(np.empty(0, dtype))
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.lib.format.write_array_header_1_0(
                        stream, header | {"shape": shape, "fortran_order": False}
                    )
                    for chunk in self.drain_column(name):
                        stream.write(chunk.astype(dtype, copy=False).ravel().view(np.uint8).data)
            with archive.open(f"{_METADATA_ARRAY}.npy", "w") as stream:
                np.save(stream, json.dumps(self.metadata))
