"""Parquet files, through pyarrow."""

import itertools
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from femtobarn._devices import thread_count
from femtobarn.files import parallel_reader
from femtobarn.files.arrow_columns import convert_batch, list_leaves
from femtobarn.files.frames import to_arrow
from femtobarn.files.source import WHOLE_FILE, Chunk, FileRange
from femtobarn.files.tables import Table

_READ_BUFFER_BYTES = 1 << 20


class Source:
    """Reads a Parquet file. A field of a struct is named `struct.field`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._metadata = metadata = pq.read_metadata(path)
        self._schema = metadata.schema.to_arrow_schema()
        self._leaves = list_leaves(self._schema)
        self.names = [".".join(leaf) for leaf in self._leaves]
        self._row_groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        self._row_offsets = [0, *itertools.accumulate(group.num_rows for group in self._row_groups)]

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield the row groups of `file_range`. A whole file is read on several threads."""
        leaf_indices = [self.names.index(name) for name in names]
        group_bytes = [
            max(1, sum(_estimate_column_bytes(group.column(i)) for i in leaf_indices))
            for group in self._row_groups
        ]
        read_range = partial(self._read_range, leaf_indices, group_bytes, chunk_bytes)
        range_count = min(len(group_bytes), sum(group_bytes) // parallel_reader.RANGE_BYTES)
        if file_range != WHOLE_FILE or range_count == 0:
            return read_range(file_range)
        max_range_bytes = max(group_bytes) * math.ceil(len(group_bytes) / range_count)
        return parallel_reader.read_in_parallel(read_range, range_count, max_range_bytes)

    def _read_range(
        self,
        leaf_indices: Sequence[int],
        group_bytes: Sequence[int],
        chunk_bytes: int,
        file_range: FileRange,
    ) -> Iterator[Chunk]:
        group_indices = file_range.select_indices(len(group_bytes))
        total_rows = max(1, self._row_offsets[-1])
        row = first_row = self._row_offsets[group_indices.start]
        leaves = [self._leaves[index] for index in leaf_indices]
        leaf_paths = [self._metadata.schema.column(index).path for index in leaf_indices]
        with pq.ParquetFile(
            self._path,
            metadata=self._metadata,
            buffer_size=_READ_BUFFER_BYTES,  # so that a row group need not fit in memory
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            for index in group_indices:
                batch_count = max(1, round(group_bytes[index] / chunk_bytes))
                batch_rows = max(1, math.ceil(self._row_groups[index].num_rows / batch_count))
                for batch in file.iter_batches(batch_rows, [index], leaf_paths, thread_count() > 1):
                    yield convert_batch(batch, leaves, row, (row + len(batch)) / total_rows)
                    row += len(batch)
        if row == first_row:
            empty_batch = pa.RecordBatch.from_pylist([], self._schema)
            yield convert_batch(empty_batch, leaves, row, row / total_rows)


def _estimate_column_bytes(column: Any) -> int:
    """Estimate the decoded size of one column of a row group, from its metadata."""
    return int(column.num_values) * (4 if column.physical_type in ("FLOAT", "INT32") else 8)


class Sink:
    """Writes a Parquet file, with the metadata as JSON under the schema's key "femtobarn"."""

    def __init__(self, path: Path, metadata: Mapping[str, Any]) -> None:
        self._path = path
        self._metadata = {"femtobarn": json.dumps(metadata)}
        self._writer: Any = None

    def append(self, table: Table) -> None:
        """Write `table` as a row group."""
        arrow_table = to_arrow(table, self._metadata)
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._path, arrow_table.schema, use_dictionary=False, write_page_checksum=True
            )
        self._writer.write_table(arrow_table)

    def finish(self) -> None:
        """Write the footer."""
        self._writer.close()

    def close(self) -> None:
        """Release the file handle."""
        if self._writer is not None:
            self._writer.close()
