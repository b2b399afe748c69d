"""One run of a job on Dask workers: task planning, the checkpoint directory and its lock."""

import fcntl
import math
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

from femtobarn import _dask, files
from femtobarn._native import ArgumentError
from femtobarn.files.atomic_write import require_writable
from femtobarn.files.errors import ExistingFileError
from femtobarn.files.formats import get_output_extension
from femtobarn.files.paths import InputPath, split_tree_suffix
from femtobarn.files.source import FileRange
from femtobarn.files.termination import exit_on_termination_signals
from femtobarn.jobs import checkpoints
from femtobarn.jobs.checkpoints import Task
from femtobarn.jobs.job import Batch, InputSplit, Job
from femtobarn.jobs.outputs import OutputPaths

# A file has up to _TARGET_SPLIT_COUNT splits of at least _MIN_SPLIT_BYTES, or more of at most
# _MAX_SPLIT_BYTES. The plan is independent of the worker count, so any cluster can resume a job.
_MIN_SPLIT_BYTES = 1 << 25
_MAX_SPLIT_BYTES = 1 << 28
_TARGET_SPLIT_COUNT = 16

_MARKER_FILE = "femtobarn-parts"  # identifies a checkpoint directory that femtobarn has created
_PART_PREFIX = "part-"  # starts the name of each checkpoint, and of each file of an unmerged output


class DistributedRun:
    """A context manager that runs a job's tasks on Dask workers.

    The checkpoints are in the directory `OUTPUT.parts` beside the first output. That directory is
    locked during the run, removed on success, and kept on failure so that a later run can resume.
    """

    def __init__(
        self,
        job: Job,
        input_paths: Sequence[InputPath],
        output_paths: OutputPaths,
        client: Any,
        *,
        merge: bool,
        force: bool,
    ) -> None:
        if not output_paths:
            raise ArgumentError("Dask workers write their results to files; give `output=`")
        for path in input_paths:
            if split_tree_suffix(path)[0].is_fifo():
                raise ArgumentError(f"{path} is a pipe, which workers cannot read; give a file")
        self._job = job
        self._input_paths = input_paths
        self._output_paths = output_paths
        self._client = client
        self._merge = merge
        self._force = force
        main_output = next(iter(output_paths.values()))
        self._directory = main_output.absolute().with_name(f"{main_output.name}.parts")
        auxiliary_files = chain.from_iterable(map(job.list_auxiliary_files, input_paths))
        files.require_distinct_files(
            inputs=[*input_paths, *auxiliary_files], outputs=[self._directory]
        )
        self._fingerprints = {
            index: checkpoints.compute_fingerprint(
                job, path, output_paths, add_file_index=len(input_paths) > 1, merge=merge
            )
            for index, path in enumerate(input_paths)
        }
        self._tasks_by_file: list[list[Task]] = []
        self._futures: dict[Path, Any] = {}  # by checkpoint directory
        self._job_future: Any = None
        self._lock_stack = ExitStack()

    def __enter__(self) -> Self:
        for path in () if self._merge else self._output_paths.values():
            _check_output_directory(path, self._force)
        if self._directory.exists() and not (self._directory / _MARKER_FILE).exists():
            raise ExistingFileError(
                f"the checkpoint directory {self._directory} exists and was not created by "
                "femtobarn; remove it or change `output=`"
            )
        self._directory.mkdir(exist_ok=True)
        with ExitStack() as stack:
            self._lock_directory(stack.enter_context((self._directory / _MARKER_FILE).open("ab")))
            for checkpoint in self._list_checkpoints():
                file_index = int(checkpoint.name.split("-")[1])
                checkpoints.validate_checkpoint(checkpoint, self._fingerprints.get(file_index))
            self._lock_stack = stack.pop_all()
        return self

    def __exit__(self, error_type: Any, *_: Any) -> None:
        with self._lock_stack, exit_on_termination_signals():
            self._release_futures(except_for=())
            if self._job_future:
                self._job_future.release()
            if error_type is None and not self._merge:
                self._commit_output_directories()
            if error_type is None or not self._list_checkpoints():
                # A released task may still be writing, so the removal can fail.
                shutil.rmtree(self._directory, ignore_errors=True)

    def process_files(self, streamed_file_count: int) -> Iterator[Iterator[Batch]]:
        """Submit the tasks that have no checkpoint, and return the batches of each file.

        The files from the index `streamed_file_count` on are loaded whole, in one task each.
        """
        self._tasks_by_file = [
            self._plan_tasks(index, load_whole_file=index >= streamed_file_count)
            for index in range(len(self._input_paths))
        ]
        all_tasks = list(chain.from_iterable(self._tasks_by_file))
        self._release_futures(except_for={task.directory for task in all_tasks})
        if new_tasks := [
            task
            for task in all_tasks
            if not task.directory.is_dir() and task.directory not in self._futures
        ]:
            self._submit_tasks(new_tasks)
        return (
            (batch for task in tasks for batch in self._wait_for_batches(task))
            for tasks in self._tasks_by_file
        )

    def _list_checkpoints(self) -> list[Path]:
        return sorted(self._directory.glob(f"{_PART_PREFIX}*"))

    def _lock_directory(self, marker: IO[bytes]) -> None:
        """Refuse a concurrent job. The lock ends when `marker` is closed or the process exits."""
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ExistingFileError(
                f"another running job writes its checkpoints to {self._directory}; wait for it to "
                "end, or change `output=`"
            ) from None
        except OSError:
            pass  # The file system has no locks. `_wait_for_batches` still checks fingerprints.

    def _plan_tasks(self, file_index: int, load_whole_file: bool) -> list[Task]:
        """Return a task for each split of the input file with the index `file_index`."""
        path = self._input_paths[file_index].make_absolute()
        name = f"{_PART_PREFIX}{file_index:06d}"
        if load_whole_file or (self._directory / name).is_dir():
            splits = {name: InputSplit(path, file_index, load_whole_file=True)}
        else:
            split_count = _count_splits(path) if self._job.is_splittable else 1
            splits = {
                f"{name}-{i:05d}": InputSplit(path, file_index, FileRange(i, i + 1, split_count))
                for i in range(split_count)
            }
        file_names = None if self._merge else self._make_output_file_names()
        return [
            Task(split, self._directory / name, file_names, self._fingerprints[file_index])
            for name, split in splits.items()
        ]

    def _make_output_file_names(self) -> dict[str, str]:
        """Return the name of each unmerged output's file within a checkpoint."""
        return {
            name: name + get_output_extension(path) for name, path in self._output_paths.items()
        }

    def _submit_tasks(self, tasks: Sequence[Task]) -> None:
        _dask.list_worker_slots(self._client)  # raises unless the client is valid and connected
        self._job_future = self._job_future or _dask.submit_job(
            self._client, partial(checkpoints.write_checkpoint, self._job)
        )
        arguments = [(task,) for task in tasks]
        futures = _dask.submit_tasks(self._client, "part", self._job_future, arguments)
        self._futures |= zip((task.directory for task in tasks), futures, strict=True)

    def _release_futures(self, except_for: Collection[Path]) -> None:
        """Cancel all tasks but those whose checkpoint directories are in `except_for`."""
        for directory in self._futures.keys() - except_for:
            self._futures.pop(directory).release()

    def _wait_for_batches(self, task: Task) -> Iterator[Batch]:
        if future := self._futures.get(task.directory):
            try:
                next(_dask.iter_completed(self._client, [future])).result()
            except _dask.import_distributed().KilledWorker as error:
                raise ChildProcessError(
                    f"{task.split.path}: several Dask workers died while processing this file; "
                    "check their memory limit and logs"
                ) from error
        # A task that outlived an earlier job may have written this checkpoint.
        checkpoints.validate_checkpoint(task.directory, task.fingerprint)
        return checkpoints.load_checkpoint(task, is_restored=future is None)

    def _commit_output_directories(self) -> None:
        """Move the files of each unmerged output from the checkpoints to the output directory."""
        for name, file_name in self._make_output_file_names().items():
            output_path = self._output_paths[name]
            _check_output_directory(output_path, self._force)
            (staging_directory := self._directory / name).mkdir(exist_ok=True)
            for task in chain.from_iterable(self._tasks_by_file):
                staged_name = task.directory.name + get_output_extension(output_path)
                if not (staging_directory / staged_name).exists():  # unless an interrupted run did
                    (task.directory / file_name).rename(staging_directory / staged_name)
        for name, path in self._output_paths.items():
            with files.write_atomically(path, force=self._force, is_directory=True) as directory:
                shutil.move(self._directory / name, directory)


def _count_splits(path: InputPath) -> int:
    file_size = split_tree_suffix(path)[0].stat().st_size
    preferred_count = min(file_size // _MIN_SPLIT_BYTES, _TARGET_SPLIT_COUNT)
    return max(preferred_count, math.ceil(file_size / _MAX_SPLIT_BYTES), 1)


def _check_output_directory(path: Path, force: bool) -> None:
    """Refuse an unmerged output that cannot be written. Only part files are ever replaced."""
    if not path.is_dir() or not get_output_extension(path):
        files.check_output(path, force=force)
        return
    require_writable(path, force=force, is_directory=True)
    if not all(entry.name.startswith(_PART_PREFIX) for entry in path.iterdir()):
        raise ExistingFileError(
            f"{path} exists and has entries other than {_PART_PREFIX}* files, so it is not "
            "replaced; remove it or choose another path"
        )
