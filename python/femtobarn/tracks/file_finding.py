"""Tracks, vertices and decays from whole files of hits, of any size."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from femtobarn import files, jobs
from femtobarn._native import ArgumentError
from femtobarn._threads import run_in_threads
from femtobarn.files.groups import GroupBatch
from femtobarn.files.input_file import InputFile
from femtobarn.files.paths import Paths
from femtobarn.files.reading import ProgressCallback
from femtobarn.files.source import FileRange
from femtobarn.files.tables import Table, count_rows
from femtobarn.tracks import finding_tables
from femtobarn.tracks.detector import DEFAULT_LAYER_THICKNESS, Detector, infer_detector
from femtobarn.tracks.event_reading import EventFile, list_module_files
from femtobarn.tracks.field import FieldMap, require_field_map
from femtobarn.tracks.file_fits import describe_field
from femtobarn.tracks.finding import EventStatus, FoundTracks, find_tracks
from femtobarn.tracks.fitting import PION_MASS, BeamSpot
from femtobarn.tracks.layer_sample import sample_rows
from femtobarn.tracks.material import ELECTRON_MASS, PROTON_MASS
from femtobarn.tracks.reading import HitReader
from femtobarn.tracks.result import Status, Tracks
from femtobarn.tracks.statistics import fill_histograms
from femtobarn.tracks.vertex_results import Decays, PrimaryVertices
from femtobarn.tracks.vertices import find_decays, find_vertices

_MAX_BATCHES_IN_FLIGHT = 2
_DETECTOR_SAMPLE_SIZE = 300_000  # hits
_SEARCH_OPTIONS = ("min_pt", "max_d0", "min_hits", "passes", "max_group_hits")
_FIT_OPTIONS = ("mass", "energy_loss", "straggling", "outlier_chi2", "max_outliers")
_GROUPING_OPTIONS = ("track_id", "order", "time", "direction", "labels")

#: For each decay: the PDG codes, each with the masses of the positive and the negative daughter;
#: and the range of the pair's mass, in GeV.
DECAYS = {
    "k0s": ({310: (PION_MASS, PION_MASS)}, (0.4, 0.6)),
    "lambda": ({3122: (PROTON_MASS, PION_MASS), -3122: (PION_MASS, PROTON_MASS)}, (1.0, 1.2)),
    "conversion": ({22: (ELECTRON_MASS, ELECTRON_MASS)}, (0.0, 0.1)),
}


@dataclass(frozen=True)
class FindingJob:
    """The `jobs.Job` of `find_files`."""

    reader: HitReader
    has_layer_ids: bool
    field: FieldMap
    detector: Detector | None  # None if the files have no hits
    beam_spot: BeamSpot | None
    search_options: Mapping[str, Any]
    fit_options: Mapping[str, Any]
    decay_names: Sequence[str]  # empty if no decays are written
    decay_options: Mapping[str, Any]
    writes_labels: bool
    device: str

    is_splittable = True
    units = finding_tables.UNITS

    @cached_property
    def options(self) -> dict[str, Any]:
        """The settings that determine the results."""
        text = "" if self.detector is None else self.detector._native.to_text()
        return {
            "field": describe_field(self.field),
            "detector": f"{self.detector!r} {hashlib.sha256(text.encode()).hexdigest()[:16]}",
            "layer_ids": self.has_layer_ids,
            "beam_spot": self.beam_spot,
            "particles": list(self.decay_names),
            **self.search_options,
            **self.fit_options,
            **{f"decay_{name}": value for name, value in self.decay_options.items()},
            **vars(self.reader),
        }

    def list_auxiliary_files(self, path: str) -> Sequence[str | os.PathLike[str]]:
        """Return the other files that are read with `path`."""
        return list_module_files(path, self.reader)

    def open_input(self, path: str) -> InputFile:
        """Return the input file `path`."""
        return self.reader._open_input(path)

    def iter_batches(self, split: jobs.InputSplit) -> Iterator[jobs.Batch]:
        """Process the events of `split`."""
        file = EventFile(split.path, self.reader, self.has_layer_ids)
        tasks = (partial(self._process_rows, file, rows) for rows in file.iter_groups(split))
        return run_in_threads(tasks, 0 if split.load_whole_file else _MAX_BATCHES_IN_FLIGHT)

    def reconstruct(
        self, arrays: Mapping[str, Any], offsets: Any
    ) -> tuple[FoundTracks, Tracks, PrimaryVertices]:
        """Find and fit the tracks of the events, and find their primary vertices."""
        found = find_tracks(
            **arrays,
            field=self.field,
            detector=self.detector,
            beam_spot=self.beam_spot,
            event_offsets=offsets,
            device=self.device,
            **self.search_options,
        )
        fitted = found.fit(device=self.device, **self.fit_options)
        return found, fitted, find_vertices(fitted, self.beam_spot, device=self.device)

    def reconstruct_first_event(
        self, paths: Sequence[str]
    ) -> tuple[FoundTracks, Tracks, PrimaryVertices]:
        """Return `reconstruct` for the first event of the first file."""
        file = EventFile(paths[0], self.reader, self.has_layer_ids)
        return replace(self, device="auto").reconstruct(file.read_first_event(), None)

    def find_candidates(
        self, found: FoundTracks, fitted: Tracks, vertices: PrimaryVertices
    ) -> dict[int, Decays]:
        """Return the decays by PDG code, each from a fit with its daughters' masses."""
        candidates = {}
        for name in self.decay_names:
            masses_by_code, mass_range = DECAYS[name]
            for code, masses in masses_by_code.items():
                daughters = fitted
                if set(masses) != {self.fit_options.get("mass", PION_MASS)}:
                    options = {**self.fit_options, "mass": np.where(fitted["charge"] > 0, *masses)}
                    daughters = found.fit(device=self.device, **options)
                candidates[code] = find_decays(
                    daughters,
                    vertices,
                    mass=masses,
                    assignment="charge",
                    device=self.device,
                    **{"mass_range": mass_range, **self.decay_options},
                )
        return candidates

    def _process_rows(self, file: EventFile, rows: GroupBatch) -> jobs.Batch:
        batch = file.make_batch(rows)
        found, fitted, vertices = self.reconstruct(batch.arrays, batch.offsets)
        tables = {
            "output": finding_tables.make_track_table(batch, found, fitted, vertices),
            "vertices": finding_tables.make_vertex_table(batch, vertices),
        }
        if self.writes_labels:
            tables["labels"] = finding_tables.make_label_table(batch, found)
        statistics = Counter(fill_histograms(fitted, self.field, None))
        statistics.update(f"events_{EventStatus(status).name}" for status in found.status)
        statistics.update(
            hits=len(found.label),
            used_hits=len(found.hits),
            ignored_hits=int(found.ignored_hits.sum()),
            vertices=len(vertices),
        )
        if self.decay_names:
            candidates = self.find_candidates(found, fitted, vertices)
            tables["decays"] = finding_tables.make_decay_table(batch, vertices, candidates)
            statistics["decays"] = sum(map(len, candidates.values()))
        counts = np.bincount(fitted["status"], minlength=len(Status)).tolist()
        status_counts = Counter({status.name: counts[status] for status in Status})
        summary = jobs.Summary(
            status_counts, tables["output"], {found.device}, statistics=statistics
        )
        return jobs.Batch(tables, summary, rows.keys, rows.progress)


def _make_reader(reader: HitReader | None, options: dict[str, Any]) -> HitReader:
    """Move the attributes of `HitReader` from `options` to a copy of `reader`."""
    names = [attribute.name for attribute in fields(HitReader) if attribute.name in options]
    reader = replace(reader or HitReader(), **{name: options.pop(name) for name in names})
    for name in _GROUPING_OPTIONS:
        if getattr(reader, name) is not None:
            raise ArgumentError(f"the reader's {name} applies only to known tracks; omit it")
    return reader


def _require_no_options(options: Mapping[str, Any], known_names: Sequence[str]) -> None:
    if options:
        raise ArgumentError(
            f"{next(iter(options))} is no option; give an attribute of HitReader"
            + "".join(f", {name}" for name in known_names)
        )


def _sample_hits(paths: Sequence[str], reader: HitReader, has_layer_ids: bool) -> Table:
    """Return the arrays of a random sample of the hits of the first files."""

    def iter_arrays() -> Iterator[Table]:
        row_count, names = 0, None
        for path in paths:
            file = EventFile(path, reader, has_layer_ids)
            for table, _ in file.iter_tables(FileRange(0, 2, 2)):  # all, without read-ahead
                try:
                    arrays = file.make_arrays(table)
                except ArgumentError as error:
                    raise ArgumentError(f"{file.input.path}: {error}") from None
                arrays = {name: values for name, values in arrays.items() if values is not None}
                if arrays.keys() != (names := names or arrays.keys()):
                    return
                yield arrays
                if (row_count := row_count + count_rows(arrays)) >= reader.max_rows:
                    return
            if row_count >= _DETECTOR_SAMPLE_SIZE:
                return

    return sample_rows(iter_arrays(), _DETECTOR_SAMPLE_SIZE)


def _infer_sample_detector(sample: Table, thickness: float | None) -> Detector:
    material = sample.get("thickness", DEFAULT_LAYER_THICKNESS) if thickness is None else thickness
    try:
        return infer_detector(
            sample["position"], sample["covariance"], sample.get("layer"), material
        )
    except ArgumentError as error:
        remedy = "ignore the column layer with `layer_ids=False`, or " if "layer" in sample else ""
        raise ArgumentError(
            f"the detector cannot be inferred: {error}. Otherwise {remedy}give `detector=`"
        ) from None


@files.convert_os_errors()
def infer_file_detector(
    paths: Paths,
    *,
    thickness: float | None = None,
    layer_ids: bool = True,
    reader: HitReader | None = None,
    **options: Any,
) -> Detector:
    """Apply `infer_detector` to a random sample of 300,000 hits from the first files.

    Args:
        paths: A file, a glob pattern, or a list of them.
        thickness: Each layer's material in radiation lengths; by default the files' column of that
            name, or else as for `infer_detector`.
        layer_ids: Whether to use the files' column `layer`, or TrackML's layers.
        reader: The columns to read, their unit and a cut.
        **options: Attributes of `HitReader`, which override those of `reader`.

    Returns:
        The detector.
    """
    reader = _make_reader(reader, options)
    _require_no_options(options, ())
    sample = _sample_hits(files.expand_paths(paths), reader, layer_ids)
    return _infer_sample_detector(sample, thickness)


def make_finding_job(
    field: Any,
    detector: Detector | None,
    beam_spot: BeamSpot | None,
    layer_ids: bool,
    reader: HitReader | None,
    particles: Sequence[str],
    decay_options: Mapping[str, Any],
    device: str,
    options: Mapping[str, Any],
) -> FindingJob:
    """Return the job for these arguments of `find_files`, which a search without hits validates."""
    if field is None:
        raise ArgumentError("the field is missing; give it in tesla, as in `field=3.8`")
    if unknown_names := [name for name in particles if name not in DECAYS]:
        raise ArgumentError(f"particles holds {unknown_names[0]!r}; give {' or '.join(DECAYS)}")
    options = dict(options)
    job = FindingJob(
        _make_reader(reader, options),
        layer_ids,
        require_field_map(field),
        detector,
        beam_spot,
        {name: options.pop(name) for name in _SEARCH_OPTIONS if name in options},
        {name: options.pop(name) for name in _FIT_OPTIONS if name in options},
        tuple(dict.fromkeys(particles)),
        dict(decay_options),
        writes_labels=False,
        device=device,
    )
    _require_no_options(options, _SEARCH_OPTIONS + _FIT_OPTIONS)
    trial = replace(job, device="cpu")
    no_hits = {"position": np.empty((0, 3)), "covariance": np.empty((0, 6))}
    trial.find_candidates(*trial.reconstruct(no_hits, None))
    return job


@files.convert_os_errors()
def resolve_detector(job: FindingJob, paths: Sequence[str], thickness: float | None) -> FindingJob:
    """Return `job` with a detector, which is inferred from `paths` unless it has one."""
    if job.detector is not None:
        if thickness is not None:
            raise ArgumentError("the detector has its own material; omit `thickness=`")
        return job
    sample = _sample_hits(paths, job.reader, job.has_layer_ids)
    is_empty = count_rows(sample) == 0
    return job if is_empty else replace(job, detector=_infer_sample_detector(sample, thickness))


def run_finding_job(
    job: FindingJob, paths: Sequence[str], outputs: Mapping[str, Any], **options: Any
) -> jobs.Summary:
    """Run `job` for those of `outputs` that have a path. `options` go to `jobs.run_job`."""
    job = replace(
        job,
        writes_labels=outputs["labels"] is not None,
        decay_names=() if outputs["decays"] is None else job.decay_names,
    )
    return jobs.run_job(job, paths, outputs, **options)


def find_files(
    paths: Paths,
    output: str | os.PathLike[str] | None = None,
    *,
    field: Any = None,
    detector: Detector | str | os.PathLike[str] | None = None,
    thickness: float | None = None,
    layer_ids: bool = True,
    beam_spot: BeamSpot | None = None,
    reader: HitReader | None = None,
    labels: str | os.PathLike[str] | None = None,
    vertices: str | os.PathLike[str] | None = None,
    decays: str | os.PathLike[str] | None = None,
    particles: str | Sequence[str] = ("k0s",),
    decay_options: Mapping[str, Any] | None = None,
    force: bool = False,
    client: Any = None,
    merge: bool = True,
    progress: ProgressCallback | None = None,
    device: str = "auto",
    **options: Any,
) -> jobs.Summary:
    """Find and fit the tracks and the vertices in files of hits, a batch of events at a time.

    Args:
        paths: A file, a glob pattern, or a list of them.
        output: The CSV, npz, Parquet, ROOT or JSON file to which a row for each track is written.
        field: The magnetic field: a number in tesla along z, a `FieldMap`, or the path of one.
        detector: The layers, or their file; by default the result of `infer_file_detector`.
        thickness: For an inferred detector, each layer's material in radiation lengths.
        layer_ids: Whether to use the files' column `layer`, or TrackML's layers. If not, a hit
            belongs to the layer that contains it.
        beam_spot: The luminous region, for the search and for the primary vertices.
        reader: The columns to read, their unit and a cut.
        labels: A file to which the track of each hit is written.
        vertices: A file to which a row for each primary vertex is written.
        decays: A file to which a row for each decay candidate is written.
        particles: The decays that are sought: "k0s", "lambda" or "conversion".
        decay_options: The cuts of `find_decays`, such as `max_pointing_chi2`.
        force: Whether to replace existing outputs.
        client: A Dask client, whose workers run the job. An interrupted job resumes from their
            checkpoints.
        merge: Whether to merge the workers' results. If not, each output is a directory of files.
        progress: A callback that receives the completed fraction, from 0 to 1.
        device: "auto", "cpu", "cuda" or "cuda:N".
        **options: `min_pt`, `max_d0`, `min_hits`, `passes` and `max_group_hits` of `find_tracks`;
            `mass`, `energy_loss`, `straggling`, `outlier_chi2` and `max_outliers` of `fit`; and
            attributes of `HitReader`, such as `sigma_u`, which override those of `reader`.

    Returns:
        The number of tracks with each status, as `counts`, and the first rows of the output.
        `statistics` counts the "hits", "used_hits", "ignored_hits", "vertices" and "decays", and
        the events with each `EventStatus`, as in "events_ok".
    """
    other_inputs = [item for item in (field, detector) if isinstance(item, str | os.PathLike)]
    if isinstance(detector, str | os.PathLike):
        detector = Detector.load(detector)
    particles = [particles] if isinstance(particles, str) else particles
    if decays is not None and not particles:
        raise ArgumentError(f"particles is empty; give {' or '.join(DECAYS)}")
    job = make_finding_job(
        field,
        detector,
        beam_spot,
        layer_ids,
        reader,
        particles,
        decay_options or {},
        device,
        options,
    )
    paths = files.expand_paths(paths)
    return run_finding_job(
        resolve_detector(job, paths, thickness),
        paths,
        {"output": output, "labels": labels, "vertices": vertices, "decays": decays},
        force=force,
        client=client,
        merge=merge,
        progress=progress,
        other_inputs=other_inputs,
    )
