"""Clustering of whole files of hits, without a geometry."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from femtobarn import jobs
from femtobarn._native import ArgumentError
from femtobarn._threads import prefetch
from femtobarn.calo.clusters import Clusters, Status
from femtobarn.calo.file_clustering import ClusteringJob
from femtobarn.calo.hits import OPTIONAL_HIT_DTYPES, POSITION_COLUMNS, cluster_hits
from femtobarn.calo.keywords import Options
from femtobarn.calo.layers import Layer
from femtobarn.calo.reading import EventBatch, EventReader
from femtobarn.files import groups
from femtobarn.files.computed_columns import ColumnDefinitions, check_definitions, parse_constant
from femtobarn.files.paths import Paths
from femtobarn.files.podio import parse_collection_names
from femtobarn.files.reading import ProgressCallback
from femtobarn.files.tables import Table
from femtobarn.files.units import get_mm_per_unit

_INPUT_COLUMNS = (
    *POSITION_COLUMNS,
    "position",
    "energy",
    "id",
    "event",
    "run",
    "offsets",
    *OPTIONAL_HIT_DTYPES,
)
_LAYER_LIST_OPTIONS = ("seed_layers", "primary_layers", "secondary_layers")
_STATUS_MESSAGES = {
    Status.UNKNOWN_CELL: "has a hit in a layer that `layers=` does not describe",
    Status.TOO_MANY_NEIGHBOURS: "has hits with too many neighbours; check that the positions are "
    "distinct and in mm, or give a smaller `distance=`",
}


@dataclass(frozen=True)
class _HitClusteringJob(ClusteringJob):
    """The `jobs.Job` of `cluster_hit_files`."""

    unit: str

    @property
    def options(self) -> dict[str, Any]:
        return {**self.settings, **self.file_options, "unit": self.unit}

    @property
    def units(self) -> dict[str, str]:
        return super().units | dict.fromkeys(POSITION_COLUMNS, "mm")

    @property
    def is_splittable(self) -> bool:
        return True

    def list_auxiliary_files(self, path: str) -> list[Path]:
        return []

    def iter_batches(self, split: jobs.InputSplit) -> Iterator[jobs.Batch]:
        for events in prefetch(map(self._convert_hits, self.reader.iter_batches(split))):
            arrays = {name: values for name, values in events.arrays.items() if name != "ids"}
            position = arrays.pop("position")
            clusters = cluster_hits(position, **arrays, device=self.device, **self.settings)
            batch = self._make_batch(events, clusters, _STATUS_MESSAGES)
            batch.summary.counts["hits"] = len(position)
            yield batch

    def _convert_hits(self, events: EventBatch) -> EventBatch:
        """Return `events` with flat arrays and offsets, and with one array of positions in mm."""
        arrays = dict(events.arrays)
        shape = arrays["energy"].shape
        if "position" not in arrays:
            components = [np.broadcast_to(arrays.pop(name), shape) for name in POSITION_COLUMNS]
            arrays["position"] = np.stack(components, axis=-1)
        if "offsets" not in arrays:  # each row is an event
            hit_count = np.prod(shape[1:])
            for name, values in arrays.items():
                row_shape = (3,) if name == "position" else ()
                if np.ndim(values):
                    arrays[name] = np.broadcast_to(values, shape + row_shape).reshape(
                        -1, *row_shape
                    )
            arrays["offsets"] = np.arange(shape[0] + 1) * hit_count
        if (mm_per_unit := get_mm_per_unit(self.unit)) != 1:
            for name in ("position", "distance"):
                if np.ndim(arrays.get(name, 0)):
                    arrays[name] = arrays[name] * mm_per_unit
        return replace(events, arrays=arrays)

    def _describe_cells(self, events: EventBatch, clusters: Clusters) -> Table:
        rows, arrays = clusters.rows, events.arrays
        table: Table = {"hit": clusters.cells, "weight": clusters.weights}
        table |= zip(POSITION_COLUMNS, arrays["position"][rows].T, strict=True)
        table["energy"] = arrays["energy"][rows]
        return table | ({"id": arrays["ids"][rows]} if "ids" in arrays else {})


def cluster_hit_files(
    paths: Paths,
    output: str | os.PathLike[str] | None = None,
    *,
    collections: str | Sequence[str] | None = None,
    columns: ColumnDefinitions | None = None,
    noise: float | str | None = None,
    threshold: float | str | None = None,
    seed_energy: float | None = None,
    distance: float | str | None = None,
    layers: int | Sequence[Layer] | None = None,
    shower_radius: float | None = None,
    shower_direction: Sequence[float] | None = None,
    energy_unit: str = "GeV",
    unit: str = "mm",
    cells_output: str | os.PathLike[str] | None = None,
    four_vectors: bool = False,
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
    """Apply `cluster_hits` to files in batches, and write one row for each cluster.

    A file has the columns `x`, `y`, `z` and `energy`, or EDM4hep or EDM4eic collections. `noise`,
    `threshold` and `distance` are each a number, or an expression of the file's columns.

    Args:
        paths: A file, a glob pattern, or a list of them.
        output: A CSV, npz, Parquet, ROOT or JSON file. An npz file also gets the clusters' hits.
        collections: The EDM4hep or EDM4eic collections of hits, which are clustered together.
        columns: Maps input columns, such as `x` and `layer`, to the file's names, to expressions of
            them, or to numbers.
        noise: The standard deviation of the noise, in `energy_unit`.
        threshold: A hit whose energy does not exceed this is ignored, in `energy_unit`.
        seed_energy: Without `noise`: a seed's energy exceeds this, in `energy_unit`.
        distance: The largest distance of two neighbours: a constant in mm, or an expression of
            columns in `unit`. By default it follows from the spacing of the hits.
        layers: The number of layers, or the roles of each. Per-layer moments and options need it.
        shower_radius: The distance from a shower's axis within which it is not split, in mm.
        shower_direction: The direction in which showers develop; by default away from the origin.
        energy_unit: The unit of all energies. Those of `collections` are converted to it.
        unit: The unit of the file's lengths: "mm", "cm" or "m". Results are in mm.
        cells_output: A file that gets one row for each hit of each cluster.
        four_vectors: Whether to also write `px`, `py` and `pz` of massless four-vectors.
        cut: An expression that selects the hits.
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
        The first rows of the output and, as `counts`, the numbers of `clusters`, `events`, `hits`,
        `non_finite_cells` and `late_cells`.

    Raises:
        ArgumentError: An option is invalid, or an event's hits have too many neighbours.
        FileError: An input cannot be read, or an output cannot be written.
    """
    definitions = check_definitions(columns, _INPUT_COLUMNS)
    for name, value in (("noise", noise), ("threshold", threshold), ("distance", distance)):
        if value is not None:
            if name in definitions:
                raise ArgumentError(f"{name} is given twice; omit it from `columns=`")
            definitions |= check_definitions({name: value}, [name])
    names = parse_collection_names(collections)
    if get_mm_per_unit(unit) != 1 and names:
        raise ArgumentError(f"unit is {unit!r}, but collections are in mm; omit it")
    settings: dict[str, Any] = {
        "seed_energy": seed_energy,
        "shower_radius": shower_radius,
        "layers": layers,
        "shower_direction": shower_direction,
        "energy_unit": energy_unit,
        **options,
    }
    _check_settings(settings, definitions)
    writes_hits = cells_output is not None
    reader = EventReader(None, energy_unit, definitions, names, cut, event, max_rows, writes_hits)
    job = _HitClusteringJob(reader, settings, output, writes_hits, four_vectors, device, unit)
    outputs = {"output": output, "cells_output": cells_output}
    return jobs.run_job(
        job, paths, outputs, force=force, client=client, merge=merge, progress=progress
    )


def _check_settings(settings: dict[str, Any], definitions: ColumnDefinitions) -> None:
    """Validate what does not depend on a file's columns, before any file is read."""
    scalars: dict[str, Any] = {
        name: parse_constant(definitions[name])
        for name in definitions.keys() & {"noise", "threshold", "distance"}
    }
    arguments = {
        name: settings[name]
        for name in ("layers", "shower_radius", "shower_direction", "energy_unit")
    }
    cluster_hits(np.empty((0, 3)), [], **scalars, **arguments, device="cpu")
    # Without `layers`, their number would vary from batch to batch.
    names = [name for name in _LAYER_LIST_OPTIONS if settings.get(name) is not None]
    moments = settings.get("moments") or ()
    names += [
        name
        for name in ([moments] if isinstance(moments, str) else moments)
        if str(name).endswith("_sampling") and name != "cell_sig_sampling"
    ]
    if names and settings["layers"] is None:
        raise ArgumentError(f"{names[0]} needs the number of layers; give `layers=`")
