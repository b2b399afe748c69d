"""Checkpoints: the results of one Dask task, in a directory that a later run can reuse.

A checkpoint directory holds `record.json` (the fingerprint, the totals and the column names of each
batch), `summary.npz` (the first rows), `batches` (concatenated npy arrays) and, if the outputs are
not merged, one file in the final format for each output.
"""

import json
import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from femtobarn import __version__, files
from femtobarn._native import ArgumentError
from femtobarn.files.errors import MissingFileError
from femtobarn.files.formats import get_output_extension
from femtobarn.files.json_format import to_json
from femtobarn.files.paths import InputPath, split_tree_suffix
from femtobarn.jobs.job import Batch, InputSplit, Job, Summary
from femtobarn.jobs.outputs import OutputPaths, open_outputs, process_split

FORMAT_VERSION = 1

_RECORD_FILE = "record.json"
_SUMMARY_FILE = "summary.npz"
_BATCHES_FILE = "batches"
_FINGERPRINT_KEY = "stamp"  # fixed by format version 1
_GROUP_KEYS_TABLE = ""  # the name under which `Batch.keys` is stored


@dataclass(frozen=True)
class Task:
    """The work that produces one checkpoint.

    Attributes:
        split: The input.
        directory: The checkpoint directory.
        output_file_names: The file name of each output in `directory`; None if outputs are merged.
        fingerprint: The result of `compute_fingerprint` for the input file.
    """

    split: InputSplit
    directory: Path
    output_file_names: Mapping[str, str] | None
    fingerprint: Mapping[str, Any]


def compute_fingerprint(
    job: Job, path: InputPath, output_paths: OutputPaths, *, add_file_index: bool, merge: bool
) -> dict[str, Any]:
    """Return, as JSON values, everything that a checkpoint of the input `path` depends on."""
    input_file, tree = split_tree_suffix(path)
    all_files = [Path(file).resolve() for file in (input_file, *job.list_auxiliary_files(path))]
    file_states = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in all_files]
    fingerprint = {
        "format": FORMAT_VERSION,
        "version": __version__,
        "input": [tree, file_states],
        "partition": dict(path.partition_keys) or None,
        "several files": add_file_index,
        "outputs": {name: get_output_extension(output) for name, output in output_paths.items()},
        "merge": merge,
        **job.options,
    }
    return dict(json.loads(to_json(fingerprint)))


def write_checkpoint(job: Job, task: Task) -> None:
    """Run `task` on a worker, and create its checkpoint directory atomically."""
    if not task.directory.parent.is_dir():
        raise MissingFileError(
            f"a worker cannot access {task.directory.parent}; put `output=` on a shared file system"
        )
    try:
        with files.write_atomically(task.directory, is_directory=True) as temporary_directory:
            temporary_directory.mkdir()
            _write_checkpoint_files(job, task, temporary_directory)
            # Without fsync, a power loss could leave a renamed checkpoint with empty files.
            for path in temporary_directory.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
    except OSError:
        # A worker that the scheduler presumed dead may have completed the same checkpoint.
        if not task.directory.is_dir():
            raise


def _write_checkpoint_files(job: Job, task: Task, directory: Path) -> None:
    output_paths = {name: directory / file for name, file in (task.output_file_names or {}).items()}
    merged_output_names = () if output_paths else task.fingerprint["outputs"]
    summary, batch_schemas = Summary(), []
    with (
        open_outputs(job, output_paths, [task.split.path]) as writers,
        (directory / _BATCHES_FILE).open("wb") as stream,
    ):
        for batch in process_split(job, task.split, task.fingerprint["several files"]):
            writers.append(batch.tables)
            tables = {name: batch.tables[name] for name in merged_output_names}
            if batch.keys is not None:
                tables[_GROUP_KEYS_TABLE] = {"keys": batch.keys}
            batch_schemas.append({name: list(table) for name, table in tables.items()})
            for values in (values for table in tables.values() for values in table.values()):
                np.save(stream, values, allow_pickle=False)
            summary.add(batch.summary)
    files.write(directory / _SUMMARY_FILE, summary.head)
    record = {
        _FINGERPRINT_KEY: task.fingerprint,
        "batches": batch_schemas,
        "counts": summary.counts,
        "devices": sorted(summary.devices),
        "statistics": summary.statistics,
    }
    (directory / _RECORD_FILE).write_text(to_json(record))


def load_checkpoint(task: Task, is_restored: bool) -> Iterator[Batch]:
    """Yield the stored batches of `task`. `is_restored` counts it as the work of an earlier run."""
    record = _read_record(task.directory)
    progress = task.split.file_range.stop / task.split.file_range.denominator
    try:
        summary_path = task.directory / _SUMMARY_FILE
        with np.load(summary_path, allow_pickle=False) as archive:
            head = {name: archive[name] for name in files.column_names(summary_path)}
        summary = Summary(
            Counter(record["counts"]),
            head,
            set(record["devices"]),
            task_count=1,
            restored_task_count=int(is_restored),
            statistics=Counter(record.get("statistics", {})),
        )
        with (task.directory / _BATCHES_FILE).open("rb") as stream:
            for schema in record["batches"]:
                tables = {
                    name: {column: np.load(stream, allow_pickle=False) for column in columns}
                    for name, columns in schema.items()
                }
                keys = tables.pop(_GROUP_KEYS_TABLE, {}).get("keys")
                yield Batch(tables, summary, keys, progress)
                summary = Summary()  # the first batch carries the totals of the whole task
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise _make_corruption_error(task.directory) from error


def validate_checkpoint(directory: Path, expected: Mapping[str, Any] | None) -> None:
    """Refuse the checkpoint in `directory` unless it has the fingerprint `expected`.

    `expected` is None if the job has no input file with the checkpoint's file index.
    """
    actual = _read_record(directory)[_FINGERPRINT_KEY]
    expected = expected or actual | {"input": None}
    for key in {**expected, **actual}:
        if expected.get(key) != actual.get(key):
            difference = (
                "from another input file, or from one that has changed since"
                if key == "input"
                else f"with {key} = {to_json(actual.get(key))}, not {to_json(expected.get(key))}"
            )
            raise ArgumentError(
                f"the checkpoint {directory} was made {difference}; delete {directory.parent} to "
                "restart the job"
            )


def _read_record(directory: Path) -> dict[str, Any]:
    try:
        record = json.loads((directory / _RECORD_FILE).read_bytes())
        return dict(record) | {_FINGERPRINT_KEY: dict(record[_FINGERPRINT_KEY])}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _make_corruption_error(directory) from error


def _make_corruption_error(directory: Path) -> ValueError:
    return ArgumentError(
        f"the checkpoint {directory} is corrupt; delete it, and the next run recomputes it"
    )
