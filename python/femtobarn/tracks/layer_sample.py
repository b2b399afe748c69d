"""The sample of a file's hits from which its barrel layers and discs are inferred."""

from collections.abc import Iterable, Iterator

import numpy as np

from femtobarn.files.input_file import InputFile
from femtobarn.files.source import FileRange
from femtobarn.files.tables import Table, concatenate_tables, count_rows, take_rows
from femtobarn.tracks.table import POSITION_COLUMNS

_SAMPLE_SIZE = 4096
_RANGE_COUNT = 32
_MIN_RANGE_COUNT = 8
_CHUNK_BYTES = 1 << 17
_SEQUENTIAL_CHUNK_BYTES = 1 << 21
_MAX_SEQUENTIAL_ROWS = 20_000


def read_layer_sample(file: InputFile, cut: str | None, event: str | None) -> Table:
    """Return a random sample of the rows that pass `cut`, with their positions and errors along v.

    The sample depends on neither the batch size nor the range of the file that a worker fits. A
    large file is sampled at up to 32 offsets. A small one, or one with fewer than 8 offsets at
    which reading can start, is read in full.
    """
    file.resolve_event_columns(event)  # `cut` may use their aliases
    columns = [*POSITION_COLUMNS, *file.find_columns(["sigma_v", "strip_length"])]

    def read_tables(file_range: FileRange, chunk_bytes: int) -> Iterator[Table]:
        for chunk in file.iter_chunks(
            columns, cut=cut, file_range=file_range, chunk_bytes=chunk_bytes
        ):
            yield dict(chunk.columns)

    def read_head(
        file_range: FileRange, chunk_bytes: int, min_row_count: int
    ) -> tuple[list[Table], bool]:
        """Return a range's first non-empty tables, and whether it has no further rows."""
        tables, row_count = [], 0
        for table in read_tables(file_range, chunk_bytes):
            if count_rows(table):
                tables.append(table)
            if (row_count := row_count + count_rows(table)) >= min_row_count:
                return tables, False
        return tables, True

    whole_file = FileRange(0, 2, 2)  # without the read-ahead of WHOLE_FILE
    tables, is_complete = read_head(whole_file, _SEQUENTIAL_CHUNK_BYTES, _MAX_SEQUENTIAL_ROWS)
    if is_complete and tables:
        return sample_rows(tables)
    file_ranges = (FileRange(index, index + 1, _RANGE_COUNT) for index in range(_RANGE_COUNT))
    heads = (
        read_head(file_range, _CHUNK_BYTES, _SAMPLE_SIZE // _MIN_RANGE_COUNT)[0]
        for file_range in file_ranges
    )
    samples = [sample_rows(tables) for tables in heads if tables]
    if len(samples) >= _MIN_RANGE_COUNT:
        return sample_rows(samples)
    return sample_rows(read_tables(whole_file, _SEQUENTIAL_CHUNK_BYTES))


def sample_rows(tables: Iterable[Table], size: int = _SAMPLE_SIZE) -> Table:
    """Return a uniform sample of the rows: those with the lowest of seeded random keys."""
    rng = np.random.default_rng(0)
    sample: Table = {}
    keys = np.empty(0)
    for table in tables:
        keys = np.concatenate([keys, rng.random(count_rows(table))])
        sample = concatenate_tables([sample, table]) if sample else table
        if len(keys) > size:
            indices = np.sort(np.argpartition(keys, size)[:size])
            sample, keys = take_rows(sample, indices), keys[indices]
    return sample
