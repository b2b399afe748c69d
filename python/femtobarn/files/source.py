"""The interfaces between the reader or writer and the file formats."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeAlias

import numpy as np

from femtobarn.files.tables import Array, Table

UNNAMED_COLUMN = "f0"  # the name of the first column of a file that stores no names

# Maps row indices in a chunk to the line, entry or index numbers in the file.
RowNumbering: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class FileRange:
    """The range of a file from the fraction `start / denominator` to `stop / denominator`.

    Each format rounds both ends up to a position at which it can start reading, so adjacent ranges
    have no row in common.
    """

    start: int = 0
    stop: int = 1
    denominator: int = 1

    def select_indices(self, item_count: int) -> range:
        """Return the indices that this range covers in a file of `item_count` bytes or rows."""
        start, stop = (-(-item_count * end // self.denominator) for end in (self.start, self.stop))
        return range(start, stop)

    def select_all_or_none(self, item_count: int) -> range:
        """Return the indices for a file that cannot be split: all go to its first range."""
        indices = self.select_indices(1)
        return range(indices.start * item_count, indices.stop * item_count)

    def get_remainder(self) -> "FileRange":
        """Return the range from the end of this one to the end of the file."""
        return FileRange(self.stop, self.denominator, self.denominator)


WHOLE_FILE = FileRange()


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file.

    Attributes:
        columns: An array for each name. A zero-dimensional array applies to all rows.
        progress: The fraction of the file that has been read at the end of this chunk.
        get_row_numbers: Maps row indices in the chunk to their numbers in the file.
        row_unit: What those numbers count, for messages: "line", "entry" or "index".
        list_columns: The columns whose lists were expanded to a row per element.
        list_lengths: For each column whose lists the source has flattened, their lengths at each
            level of nesting, outermost first.
    """

    columns: Table
    progress: float
    get_row_numbers: RowNumbering
    row_unit: str
    list_columns: frozenset[str] = frozenset()
    list_lengths: Mapping[str, tuple[Array, ...]] = field(default_factory=dict)

    def count_entries(self, name: str) -> int:
        """Return the length of the column `name`, in which a list counts as one entry."""
        list_lengths = self.list_lengths.get(name)
        return len(list_lengths[0] if list_lengths else self.columns[name])

    def describe_row(self, row: int) -> str:
        """Return the location of the chunk's `row` in the file, such as "line 7"."""
        return f"{self.row_unit} {self.get_row_numbers(np.array([row]))[0]}"

    def replace_rows(self, columns: Table, source_rows: Array) -> "Chunk":
        """Return a chunk of `columns`, whose row i derives from this chunk's `source_rows[i]`."""
        return replace(
            self,
            columns=columns,
            get_row_numbers=lambda rows: self.get_row_numbers(source_rows[rows]),
        )


def make_row_numbering(first_row: int) -> RowNumbering:
    """Return `Chunk.get_row_numbers` for consecutive rows that start at the number `first_row`."""
    return lambda rows: rows + first_row


class Source(Protocol):
    """The reader of one input file."""

    @property
    def names(self) -> Sequence[str]:
        """The column names as stored in the file."""

    def iter_chunks(
        self,
        names: Sequence[str],
        file_range: FileRange,
        chunk_bytes: int,
        text_names: Collection[str],
    ) -> Iterator[Chunk]:
        """Yield at least one chunk, which may be empty.

        Args:
            names: The columns to read.
            file_range: The range of the file to read.
            chunk_bytes: The approximate size of a chunk.
            text_names: The columns that a format without stored types must read as text. It reads
                the other columns as numbers.
        """


class Sink(Protocol):
    """The writer of one output file. Its constructor takes the path and the metadata."""

    def append(self, table: Table) -> None:
        """Write rows. Called at least once, always with the same columns and types."""

    def finish(self) -> None:
        """Write buffered data and the footer."""

    def close(self) -> None:
        """Release the file handle, whether or not `finish` has been called."""
