"""The command `femtobarn find`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import femtobarn
from femtobarn import files, jobs, tracks
from femtobarn.cli import track_options, track_report
from femtobarn.cli.flags import OptionError, convert_option_errors
from femtobarn.cli.hit_options import (
    EnergyLoss,
    FieldColumns,
    FieldLengthUnit,
    FieldUnit,
    Layout,
    LengthUnit,
    SigmaU,
    SigmaV,
    drop_unset,
    make_option,
)
from femtobarn.cli.options import (
    Collections,
    Columns,
    Cut,
    Device,
    Event,
    Force,
    Inputs,
    MaxRows,
    Merge,
    Output,
    Scheduler,
    Style,
    Workers,
    open_client,
    parse_definitions,
)
from femtobarn.cli.printing import print_task_counts, show_progress_bar
from femtobarn.cli.report_output import check_plot_options, use_plot_style
from femtobarn.files.groups import MAX_ROWS
from femtobarn.tracks import file_finding

_EVENT_PROBLEMS = {
    tracks.EventStatus.capped: "a region was too dense for a complete search",
    tracks.EventStatus.outside_detector: "most hits lie in no layer; check --detector and --unit",
    tracks.EventStatus.bad_covariance: "most hits have a covariance that is 0 or indefinite",
    tracks.EventStatus.not_finite: "most hits contain NaN or infinity",
    tracks.EventStatus.beam_off_axis: "many tracks miss the z axis; give the beam spot",
}


def _parse_mass(text: str) -> float:
    mass = track_options.parse_mass(text)
    if isinstance(mass, str):
        names = ", ".join(track_options.PARTICLE_MASSES)
        raise OptionError(f"--mass is {text!r}; give a number in GeV, or one of {names}")
    return mass


def _print_summary(summary: jobs.Summary, job: file_finding.FindingJob, has_decays: bool) -> None:
    statistics = summary.statistics
    event_counts = {status: statistics[f"events_{status.name}"] for status in tracks.EventStatus}
    track_report.print_tracks(summary, "broken_line")
    print(
        f"events: {sum(event_counts.values()):,}; hits: {statistics['hits']:,}, of which "
        f"{statistics['used_hits']:,} are on tracks; primary vertices: {statistics['vertices']:,}"
    )
    if statistics["ignored_hits"]:
        print(
            f"  hits left out as invalid, repeated or in no layer: {statistics['ignored_hits']:,}"
        )
    for status, problem in _EVENT_PROBLEMS.items():
        if event_counts[status]:
            print(f"  events {status.name}: {event_counts[status]:,} ({problem})")
    if has_decays:
        print(f"decay candidates ({', '.join(job.decay_names)}): {statistics['decays']:,}")
    solenoid_field = job.field._native.get_solenoid_field()
    print(f"field: {job.field if solenoid_field is None else f'{solenoid_field:g} T'}")
    if job.detector is not None:
        thicknesses = [layer.thickness for layer in job.detector.layers]
        material = track_report.format_range((min(thicknesses), max(thicknesses)))
        print(f"detector: {job.detector!r}, of {material} radiation lengths each")
    track_report.print_chi2(summary)
    print_task_counts(summary)


def _plot_first_event(
    job: file_finding.FindingJob, paths: Sequence[str], has_decays: bool, path: Path, force: bool
) -> None:
    found, fitted, vertices = job.reconstruct_first_event(paths)
    decays = list(job.find_candidates(found, fitted, vertices).values()) if has_decays else None
    femtobarn.plots.save(femtobarn.plots.event(found, fitted, vertices, decays), path, force=force)


def run_command(
    inputs: Inputs,
    field: Annotated[
        str, make_option("The magnetic field in tesla along z, or a map.", "Field", "BZ|FILE")
    ],
    field_unit: FieldUnit = None,
    field_length_unit: FieldLengthUnit = None,
    field_column: FieldColumns = None,
    detector: Annotated[
        Path | None,
        make_option("The file of the layers; by default they are inferred.", "Detector", "FILE"),
    ] = None,
    save_detector: Annotated[
        Path | None, make_option("Write the layers to this text file.", "Detector", "FILE")
    ] = None,
    thickness: Annotated[
        float | None,
        make_option(
            "The radiation lengths of each inferred layer; by default the file's, or 0.02.",
            "Detector",
        ),
    ] = None,
    layer_ids: Annotated[
        bool, make_option("Use the column layer; otherwise only the hits' positions.", "Detector")
    ] = True,
    energy_loss: EnergyLoss = None,
    beam_spot: Annotated[
        tuple[float, float, float, float, float, float] | None,
        make_option("The centre and the size of the beam, in mm.", "Search", "X Y Z SX SY SZ"),
    ] = None,
    min_pt: Annotated[
        float | None, make_option("The lowest pT that is sought; by default 0.1 GeV.", "Search")
    ] = None,
    max_d0: Annotated[
        float | None,
        make_option(
            "The largest d0 of passes with a beam constraint; by default 60 mm. With 0, no "
            "displaced tracks are sought.",
            "Search",
        ),
    ] = None,
    min_hits: Annotated[
        int | None, make_option("The fewest hits of a track; by default 4.", "Search")
    ] = None,
    mass: Annotated[
        str | None,
        make_option("The mass in the fit, in GeV or by name; by default pion.", "Fit", "MASS"),
    ] = None,
    outlier_chi2: Annotated[
        float | None, make_option("Remove hits that add more than this to chi2.", "Fit")
    ] = None,
    sigma_u: SigmaU = None,
    sigma_v: SigmaV = None,
    layout: Layout = None,
    unit: LengthUnit = "mm",
    max_rows: MaxRows = MAX_ROWS,
    modules: Annotated[
        Path | None,
        make_option("TrackML: the table of modules; by default detectors.csv.", "Input", "FILE"),
    ] = None,
    collections: Collections = None,
    columns: Columns = None,
    cut: Cut = None,
    event: Event = None,
    output: Output = None,
    labels: Annotated[
        Path | None, typer.Option(help="Write the track of each hit to this file.")
    ] = None,
    vertices: Annotated[
        Path | None, typer.Option(help="Write the primary vertices to this file.")
    ] = None,
    decays: Annotated[
        Path | None, typer.Option(help="Write the candidates for decays to this file.")
    ] = None,
    particles: Annotated[
        list[str] | None,
        typer.Option(
            "--particle",
            metavar="k0s|lambda|conversion",
            help="What --decays seeks; repeatable. By default k0s.",
        ),
    ] = None,
    max_pointing_chi2: Annotated[
        float | None,
        typer.Option(help="Keep the decays that point back to a primary vertex within this chi2."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the first event: .png, .pdf or .svg.")
    ] = None,
    style: Style = None,
    force: Force = False,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    merge: Merge = True,
) -> None:
    """Find and fit tracks, vertices and decays in raw hits, in mm, GeV and tesla."""
    if decays is None and (particles or max_pointing_chi2 is not None):
        raise OptionError("--particle and --max-pointing-chi2 apply only with --decays")
    if detector is not None and thickness is not None:
        raise OptionError("--detector has its own material; omit --thickness")
    outputs = {"output": output, "labels": labels, "vertices": vertices, "decays": decays}
    output_paths = [*outputs.values(), save_detector, plot]
    map_options = drop_unset(
        columns=parse_definitions(field_column, "--field-column") or None,
        field_unit=field_unit,
        length_unit=field_length_unit,
    )
    (field_value,) = track_options.load_fields([field], map_options, output_paths)
    given_detector = None if detector is None else tracks.Detector.load(detector)
    with convert_option_errors("find"):
        reader = tracks.HitReader(
            sigma_u=sigma_u,
            sigma_v=sigma_v,
            unit=unit,
            cut=cut,
            max_rows=max_rows,
            detectors=modules,
            event=event,
            layout=layout,
            columns=parse_definitions(columns),
            collections=collections,
        )
        options = drop_unset(
            min_pt=min_pt,
            max_d0=max_d0,
            min_hits=min_hits,
            mass=mass and _parse_mass(mass),
            outlier_chi2=outlier_chi2,
        )
        if energy_loss is not None:
            options["energy_loss"] = track_options.parse_substance(energy_loss, "--energy-loss")
        job = file_finding.make_finding_job(
            field_value,
            given_detector,
            tracks.BeamSpot(beam_spot[:3], beam_spot[3:]) if beam_spot else None,
            layer_ids,
            reader,
            particles or ["k0s"],
            drop_unset(max_pointing_chi2=max_pointing_chi2),
            device,
            options,
        )
    paths = files.expand_paths(inputs)
    files.require_distinct_files(inputs=[*paths, detector, modules], outputs=output_paths)
    check_plot_options(plot, force, style)
    files.check_output(save_detector, force=force, extensions=[""])
    for path in outputs.values() if merge else ():  # before the detector is inferred
        files.check_output(path, force=force)
    job = file_finding.resolve_detector(job, paths, thickness)
    if save_detector is not None and job.detector is None:
        raise femtobarn.Error("the input has no hits, so there is no detector for --save-detector")
    with open_client(workers, scheduler) as client, show_progress_bar("Finding") as progress:
        summary = file_finding.run_finding_job(
            job, paths, outputs, force=force, client=client, merge=merge, progress=progress
        )
    if save_detector is not None and job.detector is not None:
        job.detector.save(save_detector, force=force)
    _print_summary(summary, job, decays is not None)
    if plot is not None:
        with use_plot_style(style):
            _plot_first_event(job, paths, decays is not None, plot, force)
    for name in ("outside_detector", "bad_covariance", "not_finite"):
        if summary.statistics[f"events_{name}"] and not summary.statistics["events_ok"]:
            raise femtobarn.Error(_EVENT_PROBLEMS[tracks.EventStatus[name]])
