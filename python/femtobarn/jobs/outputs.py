"""The output tables of a job: their production from an input split, and their writers."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from femtobarn import files
from femtobarn._native import ArgumentError
from femtobarn.files.paths import split_tree_suffix
from femtobarn.files.tables import Array, Table
from femtobarn.jobs.job import Batch, InputSplit, Job

# A column "x_counts" of list lengths is stored as "x_offsets", its cumulative sum from 0.
_COUNTS_SUFFIX = "_counts"

OutputPaths = Mapping[str, Path]  # by output name


def process_split(job: Job, split: InputSplit, add_file_index: bool) -> Iterator[Batch]:
    """Yield the batches of `split`, optionally with a column "file_index". Errors name the file."""

    def prepend_file_index(table: Table) -> Table:
        row_count = len(next(iter(table.values())))
        return {"file_index": np.full(row_count, split.file_index), **table}

    try:
        for batch in job.iter_batches(split):
            if add_file_index:
                batch.summary.head = prepend_file_index(batch.summary.head)
                tables = {name: prepend_file_index(table) for name, table in batch.tables.items()}
                batch = dataclasses.replace(batch, tables=tables)
            yield batch
    except ValueError as error:
        if not str(error).startswith(path := str(split_tree_suffix(split.path)[0])):
            error.args = (f"{path}: {error}",)
        if isinstance(error, ArgumentError):
            raise
        raise ArgumentError(str(error)) from error


class OutputWriters:
    """A writer for each output of a job, opened on its first table and closed by `exit_stack`."""

    def __init__(
        self, job: Job, output_paths: OutputPaths, input_paths: Sequence[str], exit_stack: ExitStack
    ) -> None:
        self._job = job
        self._output_paths = output_paths
        self._options = {**job.options, "files": input_paths}
        self._exit_stack = exit_stack
        self._writers: dict[str, files.Writer] = {}
        self._last_offsets: dict[str, int] = {}

    def append(self, tables: Mapping[str, Table]) -> None:
        """Append each of `tables` to the output of its name, if that output has a path."""
        for name in self._output_paths.keys() & tables.keys():
            table = tables[name]
            if name not in self._writers:
                units = {key: unit for key, unit in self._job.units.items() if key in table}
                writer = files.writer(self._output_paths[name], units=units, options=self._options)
                self._writers[name] = self._exit_stack.enter_context(writer)
            self._writers[name].append(dict(map(self._convert_counts, table, table.values())))

    def _convert_counts(self, name: str, values: Array) -> tuple[str, Array]:
        """Convert a column of counts to offsets that continue from the previous batch."""
        if not name.endswith(_COUNTS_SUFFIX):
            return name, values
        is_first_batch = name not in self._last_offsets
        offsets = np.cumsum(np.r_[self._last_offsets.get(name, 0), values])
        self._last_offsets[name] = int(offsets[-1])
        return name.removesuffix(_COUNTS_SUFFIX) + "_offsets", offsets[0 if is_first_batch else 1 :]


@contextmanager
def open_outputs(
    job: Job, output_paths: OutputPaths, input_paths: Sequence[str], force: bool = False
) -> Iterator[OutputWriters]:
    """Yield the writers of a job's outputs. No output appears until all have been completed."""
    with ExitStack() as rename_stack:
        temporary_paths = {
            name: rename_stack.enter_context(files.write_atomically(path, force=force))
            for name, path in output_paths.items()
        }
        with ExitStack() as writer_stack:
            yield OutputWriters(job, temporary_paths, input_paths, writer_stack)
