"""Feather (Arrow IPC) files, through pyarrow."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from femtobarn.files.arrow_columns import convert_batch, list_leaves
from femtobarn.files.source import Chunk, FileRange


class Source:
    """Reads a Feather file. The format has no index of row counts, so the file is never split."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with pa.OSFile(str(path)) as stream:
            self._schema = pa.ipc.open_file(stream).schema
        self._leaves = list_leaves(self._schema)
        self.names = [".".join(leaf) for leaf in self._leaves]

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield a chunk for each record batch, if `file_range` is the file's first range."""
        leaves = [self._leaves[self.names.index(name)] for name in names]
        field_indices = sorted({self._schema.get_field_index(leaf[0]) for leaf in leaves})
        with pa.OSFile(str(self._path)) as stream:
            file = pa.ipc.open_file(
                stream, options=pa.ipc.IpcReadOptions(included_fields=field_indices)
            )
            batch_count = file.num_record_batches if file_range.select_indices(1) else 0
            first_row = 0
            for index in range(batch_count):
                batch = file.get_batch(index)
                batch.validate(full=True)
                yield convert_batch(batch, leaves, first_row, (index + 1) / batch_count)
                first_row += len(batch)
        if batch_count == 0:
            yield convert_batch(pa.RecordBatch.from_pylist([], self._schema), leaves, 0, 1.0)
