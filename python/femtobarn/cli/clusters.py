"""The command `femtobarn clusters`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from femtobarn import calo, files
from femtobarn._native import calo as native
from femtobarn.calo.file_clustering import STAGE_SECONDS_PREFIX, get_moment_units
from femtobarn.calo.keywords import check_option_name, make_native_options
from femtobarn.cli.flags import OptionError, convert_option_errors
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
from femtobarn.cli.printing import print_head, print_rows, print_task_counts, show_progress_bar
from femtobarn.files.groups import MAX_ROWS
from femtobarn.jobs import Summary

_PRINTED_COLUMNS = ("file_index", "run", "event", "n_cells", "energy", "et", "eta", "phi")


def _make_expression_option(help_text: str) -> Any:
    return typer.Option(metavar="NUMBER|EXPRESSION", help=help_text)


def run_command(
    inputs: Inputs,
    geometry: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help='A geometry file or a table of the cells, or "atlas" for the built-in ATLAS-like '
            "calorimeter. Without one, the input holds hits with positions.",
        ),
    ] = None,
    geometry_columns: Annotated[
        list[str] | None,
        typer.Option(
            "--geometry-column",
            metavar="NAME=EXPRESSION",
            help="Define a column of the geometry's table; repeatable.",
        ),
    ] = None,
    collections: Collections = None,
    columns: Columns = None,
    noise: Annotated[
        str | None,
        _make_expression_option("The noise of each hit, or of each cell of the geometry's table."),
    ] = None,
    threshold: Annotated[
        str | None, _make_expression_option("Ignore hits without more energy than this.")
    ] = None,
    seed_energy: Annotated[
        float | None, typer.Option(help="For hits without a noise: a seed's energy exceeds this.")
    ] = None,
    distance: Annotated[
        str | None,
        _make_expression_option("The largest distance of neighbours; by default it is inferred."),
    ] = None,
    shower_radius: Annotated[
        float | None,
        typer.Option(
            help="For hits: a shower is not split within this distance of its axis, in mm."
        ),
    ] = None,
    shower_direction: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            metavar="X Y Z", help="For hits: the showers' direction; by default from the origin."
        ),
    ] = None,
    layers: Annotated[
        str | None,
        typer.Option(
            help='The roles of the layers: "atlas", a JSON file that lists them, or their number.'
        ),
    ] = None,
    energy_unit: Annotated[
        str | None,
        typer.Option(help="keV, MeV, GeV or TeV, if the geometry states none. For hits: GeV."),
    ] = None,
    unit: Annotated[
        Literal["mm", "cm", "m"],
        typer.Option(help="The unit of the lengths of the hits, or of the geometry's table."),
    ] = "mm",
    preset: Annotated[str, typer.Option(help="The thresholds: 4-2-0 or 6-3-3.")] = "4-2-0",
    moments: Annotated[
        str | None,
        typer.Option(help='Names with commas between them, or "none". By default the standard 25.'),
    ] = None,
    split: Annotated[bool, typer.Option(help="Split the clusters at their local maxima.")] = True,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any clustering option; repeatable."),
    ] = None,
    clusters_path: Annotated[
        Path | None,
        typer.Option(
            "--clusters",
            help="Start from the clusters in this npz output: split them or, with --no-split, only "
            "compute their moments.",
        ),
    ] = None,
    cells_output: Annotated[
        Path | None, typer.Option(help="Write a row for each cell of each cluster.")
    ] = None,
    four_vectors: Annotated[
        bool, typer.Option("--four-vectors", help="Also write px, py and pz, for jet algorithms.")
    ] = False,
    timings: Annotated[bool, typer.Option("--timings", help="Print each stage's time.")] = False,
    cut: Cut = None,
    event: Event = None,
    max_rows: MaxRows = MAX_ROWS,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    merge: Merge = True,
    output: Output = None,
    force: Force = False,
) -> None:
    """Find topological clusters in a calorimeter's hits or cells.

    Hits are a table with the columns event, x, y, z and energy, or EDM4hep or EDM4eic collections.
    With --geometry, the events are an array energy(n_events, n_cells), or a table with the columns
    event, cell (or id) and energy. Columns such as time and bad are used if present.
    """
    options: dict[str, Any] = {"preset": preset, "split": split, "timings": timings}
    if moments is not None:
        names = [name.strip().lower() for name in moments.split(",")]
        options["moments"] = [name for name in names if name not in ("", "none")]
    with convert_option_errors("clusters"):
        options |= dict(map(_parse_setting, settings or []))
        make_native_options(options)

    if layers != "atlas":
        files.require_distinct_files(inputs=[layers], outputs=[output, cells_output])
    layer_roles = _load_layers(layers)
    file_options: dict[str, Any] = {
        "columns": parse_definitions(columns),
        "collections": collections,
        "cells_output": cells_output,
        "four_vectors": four_vectors,
        "cut": cut,
        "event": event,
        "max_rows": max_rows,
        "force": force,
        "merge": merge,
        "device": device,
    }
    hit_options: dict[str, Any] = {
        "threshold": threshold,
        "seed_energy": seed_energy,
        "shower_radius": shower_radius,
        "shower_direction": shower_direction,
    }
    cell_options = {"noise": noise, "distance": distance}
    if geometry is None:
        _refuse_options({"clusters": clusters_path, "geometry_column": geometry_columns}, "with")
        energy_unit = energy_unit or "GeV"
        hit_options |= {**cell_options, "layers": layer_roles, "energy_unit": energy_unit}
        run_job: Callable[..., Summary] = partial(calo.cluster_hit_files, unit=unit, **hit_options)
    else:
        _refuse_options(hit_options, "without")
        definitions = parse_definitions(geometry_columns, "--geometry-column")
        definitions |= {name: value for name, value in cell_options.items() if value is not None}
        detector = _load_geometry(geometry, layer_roles, energy_unit, definitions, unit)
        run_job = partial(calo.cluster_files, detector, clusters=clusters_path)
        energy_unit, description = detector.energy_unit, _describe_geometry(detector)
    with open_client(workers, scheduler) as client, show_progress_bar("Clustering") as progress:
        summary = run_job(
            inputs, output, client=client, progress=progress, **file_options, **options
        )
    if geometry is None:
        description = f"{summary.counts['hits']:,} hits in {energy_unit}, without a geometry"
    _print_summary(summary, description, energy_unit, options)


def _refuse_options(options: dict[str, Any], preposition: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise OptionError(f"--{name.replace('_', '-')} applies only {preposition} --geometry")


def _print_summary(
    summary: Summary, description: str, energy_unit: str, options: dict[str, Any]
) -> None:
    head, counts = summary.head, summary.counts
    print(f"{counts['clusters']:,} clusters in {counts['events']:,} events; {description}")
    position = " or position" if "hits" in counts else ""
    if non_finite_count := counts["non_finite_cells"]:
        print(
            f"{non_finite_count:,} cells have a NaN or infinite energy{position}, "
            "and are in no cluster"
        )
    if late_count := counts["late_cells"]:
        effect = "are in no cluster" if options.get("drop_late_seeds", True) else "seed no cluster"
        print(
            f"{late_count:,} cells above the seed threshold failed the time cut, and {effect}; "
            "--set time_cut=false turns the cut off"
        )
    requested_moments = [
        name
        for name in head
        if options.get("moments") and name in calo.MOMENTS and head[name].ndim == 1
    ]
    printed_columns = {
        name: head[name] for name in (*_PRINTED_COLUMNS, *requested_moments) if name in head
    }
    print_head(printed_columns, get_moment_units(energy_unit), counts["clusters"])
    if options["timings"]:
        stages = [name for name in counts if name.startswith(STAGE_SECONDS_PREFIX)]
        print_rows(
            ["stage", "ms"],
            [(name.removeprefix(STAGE_SECONDS_PREFIX), 1e3 * counts[name]) for name in stages],
        )
    print_task_counts(summary)


def _parse_setting(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE, where the value is JSON or else plain text."""
    name, separator, value = (part.strip() for part in text.partition("="))
    if not separator:
        raise ValueError(f"--set {text}: give NAME=VALUE, as in --set seed_threshold=5")
    check_option_name(name := name.replace("-", "_"))
    spellings = {"inf": "Infinity", "-inf": "-Infinity", "True": "true", "False": "false"}
    try:
        return name, json.loads(spellings.get(value, value))
    except json.JSONDecodeError:
        return name, value


def _load_layers(source: str | None) -> tuple[calo.Layer, ...] | None:
    if source is None:
        return None
    if source == "atlas":
        return calo.ATLAS_LAYERS
    if source.isdecimal() and not Path(source).exists():
        if not 1 <= int(source) <= native.MAX_LAYERS:
            raise OptionError(f"--layers is {source}; give 1 to {native.MAX_LAYERS}")
        return (calo.Layer(),) * int(source)
    try:
        return tuple(calo.Layer(**fields) for fields in json.loads(Path(source).read_bytes()))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{source}: the file is not a JSON list of layers: {error}") from error


def _load_geometry(
    source: str,
    layers: tuple[calo.Layer, ...] | None,
    energy_unit: str | None,
    columns: dict[str, str | float],
    unit: str,
) -> calo.Geometry:
    if source == "atlas":
        if layers not in (None, calo.ATLAS_LAYERS) or energy_unit not in (None, "MeV"):
            raise OptionError(
                "the built-in geometry has ATLAS's layers and is in MeV; "
                "omit --layers and --energy-unit"
            )
        if columns or unit != "mm":
            raise OptionError(
                "the built-in geometry is complete; omit --geometry-column, --noise, --distance "
                "and --unit"
            )
        return calo.atlas_geometry()
    try:
        return calo.Geometry.load(
            source, layers=layers, energy_unit=energy_unit, columns=columns, unit=unit
        )
    except ValueError as error:
        raise ValueError(str(error).replace("`columns=`", "--geometry-column")) from error


def _describe_geometry(geometry: calo.Geometry) -> str:
    layers = geometry.layers
    if layers == calo.ATLAS_LAYERS:
        return f"{geometry.n_cells:,} cells in the layers of ATLAS"
    primary_count = sum(bool(layer.primary) for layer in layers)
    return f"{geometry.n_cells:,} cells in {len(layers)} layers, {primary_count} of them primary"
