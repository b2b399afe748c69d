"""Track fits of whole files, of any size."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from femtobarn import files, jobs
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn._threads import run_in_threads
from femtobarn.files.groups import NonContiguousGroupError
from femtobarn.files.input_file import InputFile
from femtobarn.files.paths import Paths, split_tree_suffix
from femtobarn.files.reading import ProgressCallback
from femtobarn.tracks import output_tables
from femtobarn.tracks._arguments import parse_enum, require_scalar
from femtobarn.tracks.cluster_file import ClusterFile, ClusterMatcher
from femtobarn.tracks.derived import CONVENTIONS
from femtobarn.tracks.diagnostics import MaterialEstimate, estimate_material
from femtobarn.tracks.field import FieldMap, convert_field
from femtobarn.tracks.file_extrapolation import FileExtrapolation, add_extrapolation_columns
from femtobarn.tracks.fitting import PION_MASS, ThinLayers, UniformMaterial
from femtobarn.tracks.reading import HitBatch, HitReader
from femtobarn.tracks.result import Status
from femtobarn.tracks.statistics import fill_histograms

_MAX_BATCHES_IN_FLIGHT = 4

#: The key of `Summary.statistics` that counts the batches whose masses came from their file.
PER_TRACK_MASS_KEY = "per_track_mass=1"


@dataclass(frozen=True)
class _FitSettings:
    """How to read files, and the arguments of `fit` that replace those in the files."""

    reader: HitReader
    field: Any
    options: Mapping[str, Any]
    material_scale: float = 1.0

    def resolve_arguments(self, batch: HitBatch) -> dict[str, Any]:
        """Return the arguments of `Hits.fit` for `batch`."""
        field = batch.field if self.field is None else self.field
        if field is None:
            raise ArgumentError("the field is unknown; give it in tesla, as in `field=3.8`")
        material = batch.hits._resolve_material(self.options.get("material"))
        if self.material_scale != 1 and isinstance(material, UniformMaterial):
            material = UniformMaterial(material.radiation_length / self.material_scale)
        elif self.material_scale != 1 and isinstance(material, ThinLayers):
            material = replace(material, thickness=self.material_scale * material.thickness)
        return {**batch.track_arguments, **self.options, "field": field, "material": material}


def _make_settings(
    reader: HitReader | None, field: Any, options: Mapping[str, Any], material_scale: float = 1.0
) -> _FitSettings:
    """Return the settings for the keywords `options` of `fit_files`."""
    reader_names = {attribute.name for attribute in fields(HitReader)}
    reader = replace(
        reader or HitReader(), **{k: v for k, v in options.items() if k in reader_names}
    )
    fit_options = {name: value for name, value in options.items() if name not in reader_names}
    for name in ("mass", "momentum"):
        if name in fit_options and name in (reader.columns or ()):
            raise ArgumentError(f"{name} is given twice; omit it from `columns=`")
        if isinstance(fit_options.get(name), str):
            reader = replace(
                reader, columns={**(reader.columns or {}), name: fit_options.pop(name)}
            )
    if not 0 < require_scalar(material_scale, "material_scale") < math.inf:
        raise ArgumentError(f"material_scale is {material_scale}; give a finite, positive factor")
    return _FitSettings(reader, convert_field(field), fit_options, material_scale)


def describe_field(field: Any) -> Any:
    """Return `field` as a JSON value. A map is identified by a digest of its arrays."""
    if not isinstance(field, FieldMap):
        return field
    digest = hashlib.sha256()
    for values in (*field.axes.values(), field.values):
        digest.update(np.ascontiguousarray(values).data)
    return f"{field!r} {digest.hexdigest()[:16]}"


@dataclass(frozen=True)
class _TrackFitJob:
    """The `jobs.Job` of `fit_files`."""

    settings: _FitSettings
    convention: str | None
    writes_momenta: bool
    writes_residuals: bool
    pair_point: str | None  # the argument `at` of `pair_mass`; None if no pairs are written
    extrapolation: FileExtrapolation
    file_count: int
    device: str

    @cached_property
    def options(self) -> dict[str, Any]:
        extrapolation = self.extrapolation
        return {
            "field": describe_field(self.settings.field),
            "material_scale": self.settings.material_scale,
            "convention": self.convention,
            "momenta": self.writes_momenta,
            "pairs_at": self.pair_point,
            "surfaces": {name: repr(item) for name, item in extrapolation.surfaces.items()} or None,
            **{
                f"extrapolation_{name}": describe_field(value)
                for name, value in extrapolation.options.items()
            },
            "clusters": extrapolation.clusters,
            **self.settings.options,
            **vars(self.settings.reader),
        }

    @property
    def units(self) -> dict[str, str]:
        parameters = CONVENTIONS.get(self.convention or "", {})
        units = {f"{self.convention}_{name}": unit for name, unit in parameters.items() if unit}
        return output_tables.COLUMN_UNITS | self.extrapolation.units | units

    @property
    def is_splittable(self) -> bool:
        # Residuals number their rows from the file's start, and an event may span the whole file.
        return not self.writes_residuals and not self._needs_whole_events

    @property
    def _needs_whole_events(self) -> bool:
        return self.pair_point is not None or self.extrapolation.clusters is not None

    def list_auxiliary_files(self, path: str) -> list[Path]:
        clusters = self.extrapolation.clusters
        cluster_paths = [split_tree_suffix(clusters.path)[0]] if clusters else []
        return self.settings.reader._list_auxiliary_files(path) + cluster_paths

    def open_input(self, path: str) -> InputFile:
        return self.settings.reader._open_input(path)

    def iter_batches(self, split: jobs.InputSplit) -> Iterator[jobs.Batch]:
        builders = self.settings.reader._iter_batch_builders(split, self._needs_whole_events)
        clusters = self.extrapolation.clusters
        matcher = ClusterMatcher(clusters, split.file_index, self.file_count) if clusters else None
        # One batch cannot occupy many threads. A batch that may be a whole file runs alone.
        max_in_flight = 0 if split.load_whole_file else _MAX_BATCHES_IN_FLIGHT
        tasks = (partial(self._fit_batch, build_batch, matcher) for build_batch in builders)
        return run_in_threads(tasks, max_in_flight)

    def _fit_batch(
        self, build_batch: Callable[[], HitBatch], matcher: ClusterMatcher | None
    ) -> jobs.Batch:
        batch = build_batch()
        arguments = self.settings.resolve_arguments(batch)
        fit_hits = partial(
            batch.hits.fit, residuals=self.writes_residuals, device=self.device, **arguments
        )
        result = fit_hits(end_states=True) if self.extrapolation.surfaces else fit_hits()
        states = self.extrapolation.extrapolate_tracks(
            result, partial(fit_hits, hit_states=True), self.device
        )
        track_table = output_tables.make_track_table(
            batch, result, self.convention, self.writes_momenta, arguments.get("end_states", False)
        )
        statistics = add_extrapolation_columns(track_table, batch.hits, states, matcher)
        tables = {"output": track_table}
        if self.writes_residuals:
            tables["residuals"] = output_tables.make_residual_table(batch, result, track_table)
        if self.pair_point is not None:
            mass = arguments.get("mass", PION_MASS)
            tables["pairs"] = output_tables.make_pair_table(batch, result, mass, self.pair_point)
        counts = np.bincount(track_table["status"], minlength=len(Status)).tolist()
        status_counts = Counter({status.name: counts[status] for status in Status})
        thickness = getattr(arguments["material"], "thickness", None)
        statistics.update(fill_histograms(result, arguments["field"], thickness))
        if "mass" in batch.track_arguments and "mass" not in self.settings.options:
            statistics[PER_TRACK_MASS_KEY] = 1
        summary = jobs.Summary(status_counts, track_table, {result.device}, statistics=statistics)
        return jobs.Batch(tables, summary, batch.source.keys, batch.source.progress)


def fit_files(
    paths: Paths,
    output: str | os.PathLike[str] | None = None,
    *,
    field: Any = None,
    reader: HitReader | None = None,
    material_scale: float = 1.0,
    convention: str | None = None,
    momenta: bool = False,
    residuals: str | os.PathLike[str] | None = None,
    pairs: str | os.PathLike[str] | None = None,
    pairs_at: str = "vertex",
    surfaces: Mapping[str, Any] | None = None,
    extrapolation_options: Mapping[str, Any] | None = None,
    clusters: ClusterFile | None = None,
    force: bool = False,
    client: Any = None,
    merge: bool = True,
    progress: ProgressCallback | None = None,
    device: str = "auto",
    **options: Any,
) -> jobs.Summary:
    """Fit the tracks in files of hits, one batch at a time, and write a row for each track.

    Args:
        paths: A file, a glob pattern, or a list of them.
        output: The CSV, npz, Parquet, ROOT or JSON file to write.
        field: The magnetic field: a number in tesla along z, a `FieldMap`, or the path of one. By
            default the files' column `field`.
        reader: The columns to read, their unit and a cut.
        material_scale: A factor on the amount of material, such as `estimate_file_material` finds.
        convention: One of `CONVENTIONS`, in which the parameters are also written.
        momenta: Whether to also write px, py and pz, in GeV.
        residuals: A file to which a row for each hit is written.
        pairs: A file to which the masses of each event's opposite-charge pairs are written.
        pairs_at: Where the pairs' momenta are taken; see `at` of `pair_mass`. With "vertex", each
            vertex's position, chi2 and status are written too.
        surfaces: Surfaces to which the tracks are extrapolated, each as `extrapolate` takes it. The
            key is the prefix of its columns.
        extrapolation_options: Further arguments of `extrapolate`, such as `direction`.
        clusters: The clusters to which the tracks are matched, at the first of `surfaces`.
        force: Whether to replace existing outputs.
        client: A Dask client, whose workers run the job. An interrupted job resumes from their
            checkpoints.
        merge: Whether to merge the workers' results. If not, each output is a directory of files.
        progress: A callback that receives the completed fraction, from 0 to 1.
        device: "auto", "cpu", "cuda" or "cuda:N".
        **options: Further arguments of `fit`, such as `method` and `material`, and attributes of
            `HitReader`, such as `sigma_u` and `max_rows`, which override those of `reader`.
            `mass` and `momentum` may also be a column or an expression, with each track's value.

    Returns:
        The number of tracks with each status, as `counts`, and the first rows of the output.
    """
    if options.get("unbiased_residuals") and residuals is None:
        raise ArgumentError("unbiased residuals are written to a file; name it with `residuals=`")
    extrapolation_options = dict(extrapolation_options or {})
    fields_by_use = (field, extrapolation_options.get("field"))
    map_paths = [item for item in fields_by_use if isinstance(item, str | os.PathLike)]
    if "field" in extrapolation_options:
        extrapolation_options["field"] = convert_field(extrapolation_options["field"])
    paths = files.expand_paths(paths)
    job = _TrackFitJob(
        _make_settings(reader, field, options, material_scale),
        convention,
        writes_momenta=momenta,
        writes_residuals=residuals is not None,
        pair_point=None
        if pairs is None
        else parse_enum(pairs_at, "pairs_at", native.PairPoint).name,
        extrapolation=FileExtrapolation(surfaces or {}, extrapolation_options, clusters),
        file_count=len(paths),
        device=device,
    )
    outputs = {"output": output, "residuals": residuals, "pairs": pairs}
    return jobs.run_job(
        job,
        paths,
        outputs,
        force=force,
        client=client,
        merge=merge,
        progress=progress,
        other_inputs=map_paths,
    )


def estimate_file_material(
    paths: Paths, *, field: Any = None, reader: HitReader | None = None, **options: Any
) -> MaterialEstimate:
    """Apply `estimate_material` to the first tracks of the first file.

    Those are a table's first `max_rows` rows, or the first 16 MB of a file of arrays.

    Args:
        paths: A file, a glob pattern, or a list of them.
        field: The magnetic field, as for `fit_files`.
        reader: The columns to read, their unit and a cut.
        **options: Further arguments of `fit` and attributes of `HitReader`, as for `fit_files`.

    Returns:
        The estimate, whose `scale` is the `material_scale` of `fit_files`.
    """
    settings, path = _make_settings(reader, field, options), files.expand_paths(paths)[0]
    split = jobs.InputSplit(path, 0, load_whole_file=True)
    try:
        batch = next(settings.reader._iter_batch_builders(split, whole_events=False))()
    except NonContiguousGroupError:
        raise ArgumentError(
            f"{path} does not keep the rows of each event or track contiguous; sort the file, or "
            "raise `max_rows=`"
        ) from None
    hits = batch.hits
    if hits.covariance is None:
        raise ArgumentError(f"{path}: the hits have no errors; give `sigma_u=` and `sigma_v=`")
    return estimate_material(
        hits.position,
        hits.covariance,
        hits.offsets,
        strips=hits.strips,
        drift_radius=hits.drift_radius,
        unknown_direction=hits.unknown_direction,
        **settings.resolve_arguments(batch),
    )
