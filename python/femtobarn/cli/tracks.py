"""The command `femtobarn tracks`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import femtobarn
from femtobarn import files, tracks
from femtobarn.cli import track_options, track_report
from femtobarn.cli.flags import convert_option_errors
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
    make_flag,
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
    Workers,
    open_client,
    parse_definitions,
)
from femtobarn.cli.printing import print_task_counts, show_progress_bar
from femtobarn.files.groups import MAX_ROWS

OptionalFloat = float | None
Point = tuple[float, float, float]


def _check_fit_options(
    options: dict[str, Any],
    has_residuals: bool,
    surfaces: dict[str, Any],
    extrapolation_options: dict[str, Any],
) -> None:
    """Fit zero tracks, so that the library validates the options before any file is read."""
    no_hits = tracks.Hits(
        track_id=np.empty(0, np.int64),
        rows=np.empty(0, np.int64),
        offsets=np.zeros(1, np.int64),
        position=np.empty((0, 3)),
        covariance=np.empty((0, 6)),
    )
    options = {
        name: value
        for name, value in options.items()
        if not (name == "mass" and isinstance(value, str))
    }
    options["field"] = 1.0 if options["field"] is None else options["field"]
    options["end_states"] |= bool(surfaces)
    result = no_hits.fit(residuals=has_residuals, device="cpu", **options)
    for surface in surfaces.values():
        tracks.extrapolate(result, surface, device="cpu", **extrapolation_options)


def run_command(
    inputs: Inputs,
    field: Annotated[
        str | None,
        make_option(
            "The magnetic field in tesla, or the file of a map; by default the input's.",
            "Field",
            "BZ|BX,BY,BZ|FILE",
        ),
    ] = None,
    field_unit: FieldUnit = None,
    field_length_unit: FieldLengthUnit = None,
    field_column: FieldColumns = None,
    method: Annotated[
        Literal["broken_line", "riemann", "prefit"], make_option("The fit algorithm.", "Fit")
    ] = "broken_line",
    thickness: Annotated[
        OptionalFloat,
        make_option("Each layer's radiation lengths; by default the file's, or 0.015.", "Material"),
    ] = None,
    radiation_length: Annotated[
        OptionalFloat,
        make_option("Use a uniform medium of this radiation length, in mm.", "Material"),
    ] = None,
    estimate_material: Annotated[
        bool,
        make_flag(
            "--estimate-material",
            "Scale the material to describe the first tracks' scattering.",
            "Material",
        ),
    ] = False,
    energy_loss: EnergyLoss = None,
    no_energy_loss: Annotated[
        bool, make_flag("--no-energy-loss", "The same as --energy-loss none.", "Material")
    ] = False,
    straggling: Annotated[
        bool,
        make_flag("--straggling", "Include the fluctuation of the loss in the errors.", "Material"),
    ] = False,
    passive: Annotated[
        list[str] | None,
        make_option(
            'Material without hits: "cylinder(RADIUS, THICKNESS, beryllium)" or '
            '"disc(Z, THICKNESS)", in mm and radiation lengths; repeatable.',
            "Material",
            "LAYER",
        ),
    ] = None,
    mass: Annotated[
        str | None,
        make_option(
            "The mass in GeV; a particle, such as proton; or each track's, from a column or an "
            "expression. By default pion.",
            "Fit",
            "NUMBER|PARTICLE|EXPRESSION",
        ),
    ] = None,
    momentum: Annotated[
        OptionalFloat, make_option("Momentum times charge, in GeV, for --field 0.", "Fit")
    ] = None,
    reference: Annotated[
        Point | None,
        make_option(
            "The point that the parameters are relative to; by default the columns reference_x, "
            "reference_y and reference_z, or the origin.",
            "Fit",
            "X Y Z",
        ),
    ] = None,
    beam_spot: Annotated[
        tuple[float, float, float, float, float, float] | None,
        make_option(
            "Constrain tracks to a point of this size; SZ may be inf.", "Fit", "X Y Z SX SY SZ"
        ),
    ] = None,
    outlier_chi2: Annotated[
        OptionalFloat, make_option("Remove hits that add more than this to chi2.", "Fit")
    ] = None,
    max_outliers: Annotated[
        int, make_option("The most hits that are removed from one track.", "Fit")
    ] = 2,
    track_id: Annotated[
        str | None,
        make_option("The column of ids; by default track_id, track or particle_id.", "Input"),
    ] = None,
    order: Annotated[
        str | None, make_option("A column that increases along a track.", "Input")
    ] = None,
    time: Annotated[
        str | None,
        make_option("A column of measured times, whose trend gives a track's direction.", "Input"),
    ] = None,
    direction: Annotated[
        Literal["outward", "downward", "upward", "+x", "-x", "+y", "-y", "+z", "-z"] | None,
        make_option(
            "The direction of flight; by default from the beam line. Downward is -y.", "Input"
        ),
    ] = None,
    sigma_u: SigmaU = None,
    sigma_v: SigmaV = None,
    layout: Layout = None,
    unit: LengthUnit = "mm",
    max_rows: MaxRows = MAX_ROWS,
    labels: Annotated[Path | None, make_option("TrackML: the hits' particle ids.", "Input")] = None,
    detectors: Annotated[
        Path | None, make_option("TrackML: the table of modules.", "Input")
    ] = None,
    collections: Collections = None,
    columns: Columns = None,
    cut: Cut = None,
    event: Event = None,
    surfaces: Annotated[
        list[str] | None,
        typer.Option(
            "--extrapolate",
            metavar="[NAME=]SURFACE",
            rich_help_panel="Extrapolation",
            help='Also write the state at "cylinder(RADIUS)", "disc(Z)", "plane(POINT, NORMAL)", '
            '"point(POINT)" or "line(POINT)", with vectors as (X, Y, Z), or at the first of '
            'several that "or" joins; repeatable.',
        ),
    ] = None,
    extrapolate_direction: Annotated[
        Literal["auto", "forward", "backward"] | None,
        make_option("Where to search for the surfaces; by default auto.", "Extrapolation"),
    ] = None,
    extrapolate_medium: Annotated[
        str | None,
        make_option(
            "What fills the space outside the hits: a substance, or vacuum.",
            "Extrapolation",
            "SUBSTANCE",
        ),
    ] = None,
    extrapolate_field: Annotated[
        str | None,
        make_option(
            "The field outside the hits; by default the fit's.", "Extrapolation", "BZ|BX,BY,BZ|FILE"
        ),
    ] = None,
    max_turns: Annotated[
        OptionalFloat,
        make_option("The most turns that are followed; by default 1.", "Extrapolation"),
    ] = None,
    match_clusters: Annotated[
        str | None,
        make_option(
            "Match tracks, at the first --extrapolate, to this output of femtobarn clusters.",
            "Matching",
            "FILE",
        ),
    ] = None,
    match_distance: Annotated[
        OptionalFloat,
        make_option("The largest distance of a cluster from the track, in mm.", "Matching"),
    ] = None,
    match_resolution: Annotated[
        OptionalFloat, make_option("A centroid's error in mm; ranks clusters by chi2.", "Matching")
    ] = None,
    match_chi2: Annotated[
        OptionalFloat, make_option("The largest chi2 of a match.", "Matching")
    ] = None,
    match_cut: Annotated[
        str | None, make_option('A condition on the clusters: "energy > 0.1".', "Matching")
    ] = None,
    match_column: Annotated[
        list[str] | None,
        make_option("Define a column of the clusters; repeatable.", "Matching", "NAME=EXPRESSION"),
    ] = None,
    match_collection: Annotated[
        str | None,
        make_option("The EDM4hep or EDM4eic collection of clusters.", "Matching", "NAME"),
    ] = None,
    convention: Annotated[
        Literal["acts", "cms", "edm4hep"] | None,
        typer.Option(help="Also write the parameters in this convention."),
    ] = None,
    residuals: Annotated[
        Path | None, typer.Option(help="Write a row for each hit to this file.")
    ] = None,
    unbiased_residuals: Annotated[
        bool,
        typer.Option(
            "--unbiased-residuals",
            help="Add to --residuals those from a fit without the hit, with errors.",
        ),
    ] = False,
    end_states: Annotated[
        bool, typer.Option("--end-states", help="Also write the states at the first and last hit.")
    ] = False,
    momenta: Annotated[bool, typer.Option("--momenta", help="Also write px, py and pz.")] = False,
    pairs: Annotated[
        Path | None, typer.Option(help="Write the masses of opposite-charge pairs to this file.")
    ] = None,
    pairs_at: Annotated[
        Literal["vertex", "auto", "perigee"],
        typer.Option(help="Where --pairs takes the momenta; auto fits only displaced pairs."),
    ] = "vertex",
    output: Output = None,
    force: Force = False,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    merge: Merge = True,
) -> None:
    """Fit trajectories to the hits of tracks, in mm, GeV and tesla."""
    with convert_option_errors("tracks"):
        reader = tracks.HitReader(
            track_id,
            order,
            sigma_u,
            sigma_v,
            unit,
            cut,
            max_rows,
            labels,
            detectors,
            event,
            time,
            direction,
            layout,
            parse_definitions(columns),
            collections,
        )
        material_options = track_options.parse_material_options(
            thickness, radiation_length, energy_loss, no_energy_loss, passive or []
        )
        medium = extrapolate_medium and track_options.parse_medium(extrapolate_medium)
        surfaces_by_name = track_options.parse_surfaces(surfaces or [])
        match_options = drop_unset(
            max_distance=match_distance,
            resolution=match_resolution,
            max_chi2=match_chi2,
            cut=match_cut,
            columns=parse_definitions(match_column, "--match-column") or None,
            collection=match_collection,
        )
        cluster_file = track_options.make_cluster_file(match_clusters, match_options)
    map_options = drop_unset(
        columns=parse_definitions(field_column, "--field-column") or None,
        field_unit=field_unit,
        length_unit=field_length_unit,
    )
    inner_field, outer_field = track_options.load_fields(
        [field, extrapolate_field], map_options, [output, residuals, pairs]
    )
    fit_options: dict[str, Any] = {
        "method": method,
        "field": inner_field,
        **material_options,
        # These replace the values in the files, and so are passed only if they are given.
        **drop_unset(
            mass=mass and track_options.parse_mass(mass), momentum=momentum, reference=reference
        ),
        "straggling": straggling,
        "unbiased_residuals": unbiased_residuals,
        "end_states": end_states,
        "beam_spot": beam_spot and tracks.BeamSpot(beam_spot[:3], beam_spot[3:]),
        "outlier_chi2": np.inf if outlier_chi2 is None else outlier_chi2,
        "max_outliers": max_outliers,
    }
    extrapolation_options = drop_unset(
        direction=extrapolate_direction, medium=medium, field=outer_field, max_turns=max_turns
    )
    with convert_option_errors("tracks"):
        _check_fit_options(
            fit_options, residuals is not None, surfaces_by_name, extrapolation_options
        )
    paths = files.expand_paths(inputs)
    if estimate_material:
        estimate = tracks.estimate_file_material(paths, reader=reader, device=device, **fit_options)
        fit_options["material_scale"] = estimate.scale
        track_report.print_material_estimate(estimate)
    with open_client(workers, scheduler) as client, show_progress_bar("Fitting") as progress:
        summary = tracks.fit_files(
            paths,
            output,
            reader=reader,
            convention=convention,
            momenta=momenta,
            residuals=residuals,
            pairs=pairs,
            pairs_at=pairs_at,
            surfaces=surfaces_by_name,
            extrapolation_options=extrapolation_options,
            clusters=cluster_file,
            force=force,
            client=client,
            merge=merge,
            progress=progress,
            device=device,
            **fit_options,
        )
    track_report.print_tracks(summary, method)
    track_report.print_extrapolations(summary, surfaces_by_name)
    track_report.print_statistics(summary, fit_options, unit)
    print_task_counts(summary)
    if not summary.counts["ok"]:
        causes = ", ".join(f"{name}: {count:,}" for name, count in summary.counts.items() if count)
        raise femtobarn.Error(f"no track was fitted ({causes or 'the input has no hits'})")
