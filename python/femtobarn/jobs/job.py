"""The interface that an engine implements to run as a job, and the job's results."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from femtobarn.files.input_file import InputFile
from femtobarn.files.source import WHOLE_FILE, FileRange
from femtobarn.files.tables import Array, Table, concatenate_tables, take_rows

HEAD_ROW_COUNT = 10


@dataclass(frozen=True)
class InputSplit:
    """A range of one input file, which is the input of one task.

    Attributes:
        path: The file.
        file_index: The file's index among the job's inputs.
        file_range: The range to process.
        load_whole_file: Whether to load the file as one batch, which allows rows in any order.
    """

    path: str
    file_index: int
    file_range: FileRange = WHOLE_FILE
    load_whole_file: bool = False


@dataclass
class Summary:
    """The totals of a job, as returned by `tracks.fit_files` and `calo.cluster_files`.

    Attributes:
        counts: Totals by name, such as the number of tracks with each status.
        head: The first ten rows of the main output.
        devices: The devices that processed a batch.
        task_count: The number of Dask tasks into which the job was split; 0 without workers.
        restored_task_count: The number of those whose checkpoint an earlier run had written.
        statistics: The engine's histograms, as counts by bin name.
    """

    counts: Counter[str] = field(default_factory=Counter)
    head: Table = field(default_factory=dict)
    devices: set[str] = field(default_factory=set)
    task_count: int = 0
    restored_task_count: int = 0
    statistics: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Summary") -> None:
        """Accumulate another summary.

        Args:
            other: The summary of the rows that follow those of this one.
        """
        self.counts.update(other.counts)
        self.statistics.update(other.statistics)
        self.devices |= other.devices
        self.task_count += other.task_count
        self.restored_task_count += other.restored_task_count
        head_rows = slice(HEAD_ROW_COUNT)
        if not self.head:
            self.head = {name: values[head_rows].copy() for name, values in other.head.items()}
        elif other.head.keys() == self.head.keys():
            heads = [self.head, take_rows(other.head, head_rows)]
            self.head = take_rows(concatenate_tables(heads), head_rows)


@dataclass(frozen=True)
class Batch:
    """The results for consecutive rows of an input file.

    Attributes:
        tables: A table for each output name. The table of an output without a path is ignored.
        summary: The totals of these rows.
        keys: The keys of the batch's groups, which must not recur in the file; None for no check.
        progress: The fraction of the file that has been read at the end of this batch.
    """

    tables: Mapping[str, Table]
    summary: Summary
    keys: Array | None
    progress: float


class Job(Protocol):
    """An engine with its settings. It must be picklable, to be sent to Dask workers."""

    @property
    def options(self) -> Mapping[str, Any]:
        """The settings that determine the results, which outputs and checkpoints record."""

    @property
    def units(self) -> Mapping[str, str]:
        """The unit of each output column that has one."""

    @property
    def is_splittable(self) -> bool:
        """Whether the ranges of a file can be processed independently."""

    def list_auxiliary_files(self, path: str) -> Sequence[str | os.PathLike[str]]:
        """Return the other files that are read together with the input file `path`."""

    def open_input(self, path: str) -> InputFile:
        """Return the input file `path`, with the job's collections and computed columns."""

    def iter_batches(self, split: InputSplit) -> Iterator[Batch]:
        """Process `split`, and yield at least one batch."""
