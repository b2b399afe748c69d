"""Execution of a job over its input files, with the results in input order."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from femtobarn import files
from femtobarn._devices import thread_count
from femtobarn._native import ArgumentError
from femtobarn.files.groups import DuplicateKeyDetector, NonContiguousGroupError
from femtobarn.files.paths import InputPath, Paths
from femtobarn.files.reading import ProgressCallback, make_progress_callbacks
from femtobarn.jobs.datasets import require_unsplit_events
from femtobarn.jobs.job import Batch, InputSplit, Job, Summary
from femtobarn.jobs.outputs import OutputPaths, OutputWriters, open_outputs, process_split

# Takes the number of leading files to stream, the others being loaded whole. Returns an iterator
# over the batches of each file.
FileProcessor = Callable[[int], Iterable[Iterator[Batch]]]


@files.convert_os_errors()
def run_job(
    job: Job,
    inputs: Paths,
    outputs: Mapping[str, str | os.PathLike[str] | None],
    *,
    force: bool,
    client: Any,
    merge: bool,
    progress: ProgressCallback | None,
    other_inputs: Iterable[str | os.PathLike[str] | None] = (),
) -> Summary:
    """Run a job and write its outputs.

    Args:
        job: The engine with its settings.
        inputs: The input files, as for `files.read`.
        outputs: The path for each key of `Batch.tables`; None for an output that is not written.
        force: Whether to replace existing outputs. An input is never replaced.
        client: A Dask client whose workers run the job, or None to run it in this process.
        merge: Whether to merge the workers' results. If not, each output is a directory of files.
        progress: A callback that receives the completed fraction of the job.
        other_inputs: Further files that no output may replace, such as a geometry.

    Returns:
        The totals of all batches.
    """
    input_paths = files.expand_paths(inputs)
    output_paths = {name: Path(path) for name, path in outputs.items() if path is not None}
    auxiliary_files = dict.fromkeys(
        file for path in input_paths for file in job.list_auxiliary_files(path)
    )
    files.require_distinct_files(
        inputs=[*input_paths, *auxiliary_files, *other_inputs], outputs=output_paths.values()
    )
    if client is None and not merge:
        raise ArgumentError("`merge=False` applies only to Dask workers; give `client=`")
    if merge:
        for path in output_paths.values():
            files.check_output(path, force=force)
    require_unsplit_events(job, input_paths)
    if client is None:
        process_files = partial(_process_files_locally, job, input_paths)
        return _write_results(job, input_paths, output_paths, force, progress, process_files)

    from femtobarn.jobs.distributed_run import DistributedRun

    with DistributedRun(job, input_paths, output_paths, client, merge=merge, force=force) as run:
        merged_paths = output_paths if merge else {}
        return _write_results(job, input_paths, merged_paths, force, progress, run.process_files)


def _process_files_locally(
    job: Job, input_paths: Sequence[InputPath], streamed_file_count: int
) -> Iterator[Iterator[Batch]]:
    for index, path in enumerate(input_paths):
        split = InputSplit(path, index, load_whole_file=index >= streamed_file_count)
        yield process_split(job, split, add_file_index=len(input_paths) > 1)


def _write_results(
    job: Job,
    input_paths: Sequence[InputPath],
    output_paths: OutputPaths,
    force: bool,
    progress: ProgressCallback | None,
    process_files: FileProcessor,
) -> Summary:
    """Write the batches of all files in order, and return their totals.

    Most tables keep the rows of each group contiguous, so all files are streamed at first. If a
    file does not, the job restarts and loads that file and all later ones whole.
    """
    streamed_file_count = len(input_paths)
    while True:
        summary, file_index = Summary(), 0
        try:
            with open_outputs(job, output_paths, input_paths, force) as writers:
                callbacks = make_progress_callbacks(input_paths, progress)
                for file_index, batches in enumerate(process_files(streamed_file_count)):
                    _write_batches(batches, writers, summary, callbacks[file_index])
            return summary
        except NonContiguousGroupError:
            if file_index >= streamed_file_count:
                raise ArgumentError(
                    f"{input_paths[file_index]} has too many rows to be sorted in memory, and does "
                    "not keep the rows of each event (or track, if it has no events) contiguous; "
                    "sort the file, or raise `max_rows=`"
                ) from None
            streamed_file_count = file_index


def _write_batches(
    batches: Iterator[Batch],
    writers: OutputWriters,
    summary: Summary,
    report_progress: ProgressCallback,
) -> None:
    """Write the batches of one file. A second thread writes each while the next is computed."""
    with ExitStack() as stack:
        write_executor = stack.enter_context(ThreadPoolExecutor(1))
        detector, pending_write = None, None
        for batch in batches:
            if pending_write:
                pending_write.result()
            pending_write = write_executor.submit(writers.append, batch.tables)
            if thread_count() == 1:
                pending_write.result()
            if batch.keys is not None:
                detector = detector or stack.enter_context(DuplicateKeyDetector())
                detector.add_keys(batch.keys)
            summary.add(batch.summary)
            report_progress(batch.progress)
        if pending_write:
            pending_write.result()
        if detector:
            detector.require_unique_keys()
