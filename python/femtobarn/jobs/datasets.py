"""The check that the files of an input directory can be processed independently."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn.files.event_columns import make_group_keys
from femtobarn.files.groups import DuplicateKeyDetector, NonContiguousGroupError, find_run_offsets
from femtobarn.files.input_file import InputFile
from femtobarn.files.paths import InputPath
from femtobarn.files.tables import Array
from femtobarn.jobs.job import Job


def require_unsplit_events(job: Job, paths: Sequence[InputPath]) -> None:
    """Refuse a directory in which an event has rows in two files.

    A directory is one table, which Spark, Dask or pyarrow may have split inside an event.
    """
    for directory, group in groupby(paths, lambda path: path.directory):
        if directory is None or len(members := list(group)) == 1:
            continue
        with DuplicateKeyDetector() as detector:
            for path in members:
                detector.add_keys(_read_event_keys(job.open_input(path), job.options.get("event")))
            try:
                detector.require_unique_keys()
            except NonContiguousGroupError:
                raise ArgumentError(
                    f"{directory}: an event number occurs in more than one file; keep each "
                    "event's rows in one file or, if the files are independent, name them by a glob"
                ) from None


def _read_event_keys(file: InputFile, event: str | None) -> Array:
    """Return the distinct event keys of `file`, or an empty array if it has no event column."""
    names = file.resolve_event_columns(event)
    if "event" not in names or file.is_archive:
        return np.zeros(0, np.uint64)
    key_chunks = []
    for chunk in file.iter_chunks(names, integers=names):
        columns = np.broadcast_arrays(*map(np.ravel, chunk.columns.values()))
        ids = dict(zip(names, columns, strict=True))
        keys = make_group_keys(ids.get("run"), ids["event"]).view(np.uint64)
        key_chunks.append(keys[find_run_offsets(keys)[:-1]])
    return np.unique(np.concatenate(key_chunks))
