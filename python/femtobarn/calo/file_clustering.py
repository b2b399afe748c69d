"""Clustering of whole files, of any size."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from femtobarn import files, jobs
from femtobarn._arrays import as_array
from femtobarn._native import ArgumentError
from femtobarn._threads import prefetch
from femtobarn.calo import clustering
from femtobarn.calo.clusters import Clusters, Status
from femtobarn.calo.geometry import Geometry
from femtobarn.calo.keywords import (
    OPTIONAL_COLUMN_DTYPES,
    Options,
    check_option_name,
    make_native_options,
)
from femtobarn.calo.reading import EventBatch, EventReader
from femtobarn.files import groups
from femtobarn.files.computed_columns import ColumnDefinitions, check_definitions
from femtobarn.files.formats import get_output_format
from femtobarn.files.input_file import InputFile
from femtobarn.files.paths import Paths
from femtobarn.files.podio import parse_collection_names
from femtobarn.files.reading import ProgressCallback
from femtobarn.files.tables import Array, Table

STAGE_SECONDS_PREFIX = "seconds in "  # followed by a stage's name, a key of `Summary.counts`

_INPUT_COLUMNS = ("energy", "cell", "id", "event", "run", "offsets", *OPTIONAL_COLUMN_DTYPES)
_CLUSTER_ARRAYS = ("event_offsets", "cell_offsets", "cells")
_MOMENTS_BY_UNIT = {
    "{E}": """energy et eng_pos mass eng_bad_cells bad_cells_corr_e eng_bad_hv_cells energy_sampling
        max_energy_sampling px py pz""",
    "mm": "center_x center_y center_z center_mag center_lambda",
    "mm^2": "second_r second_lambda",
    "rad": "phi first_phi delta_phi delta_theta delta_alpha phi_sampling max_phi_sampling",
    "ns": "time",
    "ns^2": "second_time",
    "{E}/mm^3": "first_eng_dens",
    "{E}^2/mm^6": "second_eng_dens",
}
_STATUS_MESSAGES = {
    Status.UNKNOWN_CELL: "names a cell that the geometry does not have",
    Status.REPEATED_CELL: "has a cell twice, among its energies or the clusters to split",
}


def get_moment_units(energy_unit: str) -> dict[str, str]:
    """Return the unit of each moment that has one."""
    return {
        name: unit.format(E=energy_unit)
        for unit, names in _MOMENTS_BY_UNIT.items()
        for name in names.split()
    }


@dataclass(frozen=True)
class ClusteringJob(ABC):
    """The part of a `jobs.Job` that the clustering of cells and of hits share."""

    reader: EventReader
    settings: Mapping[str, Any]
    output: str | os.PathLike[str] | None
    writes_cell_table: bool
    writes_four_vectors: bool
    device: str

    @property
    def file_options(self) -> dict[str, Any]:
        """The options of reading and writing that determine the results."""
        reader = self.reader
        selection = {"columns": reader.columns or None, "collections": reader.collections or None}
        return {
            "cut": reader.cut,
            "event": reader.event,
            **selection,
            "four_vectors": self.writes_four_vectors or None,
        }

    @property
    def units(self) -> dict[str, str]:
        """See `jobs.Job`."""
        return get_moment_units(self.reader.energy_unit)

    def open_input(self, path: str) -> InputFile:
        """See `jobs.Job`."""
        return self.reader.open_input(path)

    @abstractmethod
    def _describe_cells(self, events: EventBatch, clusters: Clusters) -> Table:
        """Return the columns of `cells_output` that describe each entry of `clusters.cells`."""

    def _make_batch(
        self, events: EventBatch, clusters: Clusters, status_messages: Mapping[Status, str]
    ) -> jobs.Batch:
        for flag, message in status_messages.items():
            if len(invalid_events := np.flatnonzero(clusters.status & int(flag))):
                raise ArgumentError(f"event {events.ids['event'][invalid_events[0]]} {message}")
        table = clusters._make_table(events.ids)
        if self.writes_four_vectors:
            table |= zip(("px", "py", "pz"), clusters._native.compute_four_vectors(), strict=False)
        tables = {"output": table}
        if self.output is not None and get_output_format(Path(self.output)) == "npz":
            tables["output"] = table | _make_list_arrays(clusters)
        if self.writes_cell_table:
            id_columns = [name for name in ("run", "event", "cluster") if name in table]
            ids = {name: np.repeat(table[name], table["n_cells"]) for name in id_columns}
            tables["cells_output"] = ids | self._describe_cells(events, clusters)
        counts: Counter[str] = Counter(clusters=len(clusters), events=clusters.n_events)
        counts["non_finite_cells"] = int(clusters.non_finite_cells.sum())
        counts["late_cells"] = int(clusters.late_cells.sum())
        counts.update(
            {STAGE_SECONDS_PREFIX + stage: seconds for stage, seconds in clusters.seconds.items()}
        )
        summary = jobs.Summary(counts, table, {clusters.device})
        return jobs.Batch(tables, summary, events.keys, events.progress)


@dataclass(frozen=True)
class _CellClusteringJob(ClusteringJob):
    """The `jobs.Job` of `cluster_files`."""

    geometry: Geometry
    clusters_path: Path | None

    @cached_property
    def options(self) -> dict[str, Any]:
        geometry, digest = self.geometry, hashlib.sha256()
        digest.update(repr((geometry.energy_unit, geometry.layers)).encode())
        for values in (*geometry.cells.values(), *geometry.neighbours):
            digest.update(np.ascontiguousarray(values).data)
        job_options = {"geometry": digest.hexdigest()[:16], "clusters": self.clusters_path}
        return {**self.settings, **job_options, **self.file_options}

    @property
    def is_splittable(self) -> bool:
        return self.clusters_path is None  # input clusters are matched to events by position

    def list_auxiliary_files(self, path: str) -> list[Path]:
        return [] if self.clusters_path is None else [self.clusters_path]

    def iter_batches(self, split: jobs.InputSplit) -> Iterator[jobs.Batch]:
        reader = None if self.clusters_path is None else _ClusterFileReader(self.clusters_path)
        with reader or ExitStack():
            for events in prefetch(self.reader.iter_batches(split)):
                keywords = {"device": self.device, **events.arrays, **self.settings}
                if reader is None:
                    clusters = clustering.cluster(self.geometry, **keywords)
                else:
                    stage = clustering.split if keywords.get("split", True) else clustering.moments
                    energy = keywords.pop("energy")
                    cluster_arrays = reader.read_next(len(events.ids["event"]))
                    clusters = stage(self.geometry, energy, cluster_arrays, **keywords)
                yield self._make_batch(events, clusters, _STATUS_MESSAGES)
            if reader is not None:
                reader.check_exhausted()

    def _describe_cells(self, events: EventBatch, clusters: Clusters) -> Table:
        table: Table = {"cell": clusters.cells, "weight": clusters.weights}
        if "ids" in self.geometry.cells:
            table["id"] = self.geometry.cells["ids"][table["cell"]]
        return table


def _make_list_arrays(clusters: Clusters) -> Table:
    """Return the arrays that only an npz output has: the clusters' cells and the events' status."""
    counts = {
        "event_counts": np.diff(clusters.event_offsets),
        "cell_counts": np.diff(clusters.cell_offsets),
    }
    names = ("cells", "weights", "status", "non_finite_cells")
    return counts | {name: getattr(clusters, name) for name in names}


class _ClusterFileReader(ExitStack):
    """Reads the clusters of an npz output sequentially. The weights may be absent."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = InputFile(path)
        self._events_read = 0
        names = [*_CLUSTER_ARRAYS, *self._file.find_columns(["weights"])]
        self._arrays = self.enter_context(self._file.open_arrays(names))

    def read_next(self, event_count: int) -> list[Array]:
        start, stop = self._events_read, self._events_read + event_count
        self._events_read = stop
        cluster_arrays = []
        with self._file.prefix_errors_with_path():
            for name in _CLUSTER_ARRAYS[:2]:
                offsets = as_array(self._arrays[name].read_rows(start, stop + 1), name, np.int64)
                if offsets.shape != (stop + 1 - start,) or not 0 <= offsets[0] <= offsets[-1]:
                    raise ArgumentError(f"{name!r} does not match the events")
                start, stop = offsets[0], offsets[-1]
                cluster_arrays.append(offsets - start)
            entry_arrays = list(self._arrays.values())[2:]
            return cluster_arrays + [array.read_rows(start, stop) for array in entry_arrays]

    def check_exhausted(self) -> None:
        if self._arrays["event_offsets"].shape != (self._events_read + 1,):
            raise ArgumentError(
                f"{self._file.path} has clusters for more than {self._events_read} events"
            )


def cluster_files(
    geometry: Geometry,
    paths: Paths,
    output: str | os.PathLike[str] | None = None,
    *,
    cells_output: str | os.PathLike[str] | None = None,
    four_vectors: bool = False,
    clusters: str | os.PathLike[str] | None = None,
    columns: ColumnDefinitions | None = None,
    collections: str | Sequence[str] | None = None,
    cut: str | None = None,
    event: str | None = None,
    max_rows: int = groups.MAX_ROWS,
    force: bool = False,
    client: Any = None,
    merge: bool = True,
    progress: ProgressCallback | None = None,
    device: str = "auto",
    **options: Unpack[Options],
) -> jobs.Summary:
    """Cluster the events of files in batches, and write one row for each cluster.

    Args:
        geometry: The calorimeter.
        paths: A file, a glob pattern, or a list of them.
        output: A CSV, npz, Parquet, ROOT or JSON file. An npz file also gets the clusters' cells.
        cells_output: A file that gets one row for each cell of each cluster.
        four_vectors: Whether to also write `px`, `py` and `pz` of massless four-vectors.
        clusters: An earlier npz output for the single input file. Its clusters are split or, with
            `split=False`, only have their moments computed.
        columns: Maps input columns, such as `energy` and `id`, to the file's names, to expressions
            of them, or to numbers.
        collections: The EDM4hep or EDM4eic collections of hits to read. Their `cellID` is the `id`,
            and their energies are converted from GeV to the geometry's unit.
        cut: An expression that selects the input rows.
        event: The column of event numbers; by default event, evt, event_id, eventNumber or similar.
        max_rows: A table with more rows must have the rows of each event adjacent.
        force: Whether to replace existing outputs.
        client: A Dask client, whose workers then do the work. An interrupted job resumes from the
            checkpoints of the completed tasks.
        merge: If False, each output is a directory with one file for each task.
        progress: A callback that receives the completed fraction, from 0 to 1.
        device: "auto", "cpu", "cuda" or "cuda:N".
        **options: The clustering options; see `Options`.

    Returns:
        The first rows of the output and, as `counts`, the numbers of `clusters`, `events`,
        `non_finite_cells` and `late_cells`.

    Raises:
        ArgumentError: An option is invalid, or an event has an unknown or a repeated cell.
        FileError: An input cannot be read, or an output cannot be written.
    """
    if not isinstance(geometry, Geometry):
        raise ArgumentError(
            f"geometry is a {type(geometry).__name__}; give a calo.Geometry, "
            "or use cluster_hit_files"
        )
    for name in options:
        check_option_name(name)
    make_native_options(options)
    if four_vectors and (moments := options.get("moments")) is not None:
        names = [moments] if isinstance(moments, str) else moments
        options["moments"] = list(dict.fromkeys([*names, "center_x", "center_y", "center_z"]))
    if clusters is not None and len(files.expand_paths(paths)) > 1:
        raise ArgumentError(
            f"the clusters of {clusters} belong to one file of events; give only that file"
        )
    clusters_path = None if clusters is None else Path(clusters).absolute()
    reader = EventReader(
        geometry.n_cells,
        geometry.energy_unit,
        check_definitions(columns, _INPUT_COLUMNS),
        parse_collection_names(collections),
        cut,
        event,
        max_rows,
    )
    job = _CellClusteringJob(
        reader,
        options,
        output,
        cells_output is not None,
        four_vectors,
        device,
        geometry,
        clusters_path,
    )
    outputs = {"output": output, "cells_output": cells_output}
    return jobs.run_job(
        job,
        paths,
        outputs,
        force=force,
        client=client,
        merge=merge,
        progress=progress,
        other_inputs=[geometry._source_path],
    )
