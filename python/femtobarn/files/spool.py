"""Spooling of columns to temporary files, for formats that store one column after another."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from femtobarn.files.tables import Array, Table


class SpoolingSink:
    """The base of a sink whose `finish` writes column by column. Only one table is in memory.

    Attributes:
        path: The output file. The temporary files are in its directory.
        metadata: The metadata to store.
        last_table: The most recently appended table, which has not been spooled.
        row_counts: The total length of each column.
        dtypes: The type of each column; for text, the widest one.
    """

    def __init__(self, path: Path, metadata: Mapping[str, Any]) -> None:
        self.path = path
        self.metadata = metadata
        self.last_table: Table = {}
        self.row_counts: dict[str, int] = {}
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self._exit_stack = ExitStack()
        self._spool_files: dict[str, IO[bytes]] = {}
        self._spooled_table_count = 0

    def append(self, table: Table) -> None:
        """Spool the previous table, and keep `table` in memory."""
        for name, values in self.last_table.items():
            if name not in self._spool_files:
                file = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115
                self._spool_files[name] = self._exit_stack.enter_context(file)
            np.save(self._spool_files[name], values, allow_pickle=False)
        self._spooled_table_count += bool(self.last_table)
        self.last_table = table
        for name, values in table.items():
            if values.dtype.itemsize >= self.dtypes.get(name, values.dtype).itemsize:
                self.dtypes[name] = values.dtype
            row_count = len(values) if values.ndim else 0
            self.row_counts[name] = self.row_counts.get(name, 0) + row_count

    def drain_column(self, name: str) -> Iterator[Array]:
        """Yield the chunks of the column `name` in order, and delete its temporary file."""
        if self._spooled_table_count:
            with self._spool_files[name] as file:
                file.seek(0)
                for _ in range(self._spooled_table_count):
                    yield np.load(file, allow_pickle=False)
        yield self.last_table[name]

    def close(self) -> None:
        """Delete the remaining temporary files."""
        self._exit_stack.close()
