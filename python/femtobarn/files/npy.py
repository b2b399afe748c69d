"""NumPy files of one array (npy). Pickled arrays are refused."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from femtobarn.files.array_slices import iter_array_chunks
from femtobarn.files.source import UNNAMED_COLUMN, Chunk, FileRange


class Source:
    """Reads an npy file: the fields of a structured array, or one unnamed column."""

    def __init__(self, path: Path) -> None:
        self._array = np.lib.format.open_memmap(path, "r")
        self.names = list(self._array.dtype.names or [UNNAMED_COLUMN])

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield slices of the memory-mapped array."""
        is_structured = self._array.dtype.names is not None
        columns = {name: (self._array, name if is_structured else None) for name in names}
        return iter_array_chunks(columns, file_range, chunk_bytes)
