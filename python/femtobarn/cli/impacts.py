"""`femtobarn impacts`."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated

import typer

from femtobarn import stats
from femtobarn.cli.flags import OptionError
from femtobarn.cli.options import Device, Force, Json, Output, Plot, Style, XLabel
from femtobarn.cli.parameter_options import ParameterOptions
from femtobarn.cli.printing import print_json, show_progress_bar
from femtobarn.cli.report_output import OutputFiles, exit_if_invalid, print_text
from femtobarn.cli.workspace_input import (
    Fixed,
    Limits,
    Measurement,
    Patches,
    Poi,
    Starts,
    WorkspaceInput,
    WorkspacePath,
)
from femtobarn.stats.impacts import ImpactMethod


def run_command(
    workspace: WorkspacePath,
    patches: Patches = None,
    measurement: Measurement = None,
    poi: Poi = None,
    method: Annotated[
        ImpactMethod, typer.Option(help="Refits, the covariance, or shifted auxiliary data.")
    ] = "refit",
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--group",
            metavar="NAME=PATTERN[,PATTERN]",
            help='Add the uncertainty from a group of parameters, such as "jets=JET_*".',
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option("--parameter", metavar="PATTERN", help="Rank only the matching parameters."),
    ] = None,
    prefit: Annotated[bool, typer.Option(help="Compute the pre-fit impacts too.")] = True,
    leading: Annotated[
        int, typer.Option(metavar="N", min=1, help="The number of parameters in the plot.")
    ] = 20,
    starts: Starts = None,
    limits: Limits = None,
    fixed: Fixed = None,
    device: Device = "auto",
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
    style: Style = None,
    xlabel: XLabel = None,
    force: Force = False,
) -> None:
    """Rank the parameters of a workspace by their impacts on the parameter of interest."""
    group_patterns = _parse_groups(groups or [])
    options = ParameterOptions.parse(starts or [], limits or [], fixed or [])
    source = WorkspaceInput(workspace, patches or [], measurement, options)
    output_files = OutputFiles(output, plot, force, style, xlabel)
    output_files.check(source.list_files())

    fitted = source.fit(device)
    with show_progress_bar("Impacts") as progress:
        impacts = stats.compute_impacts(
            fitted.result,
            fitted.select_poi(poi),
            method,
            groups=group_patterns,
            parameters=parameters or "*",
            prefit=prefit,
            progress=progress,
        )

    report = source.describe() | impacts.to_dict()
    rows = report.pop("rows")
    columns = {entry.name: [row[entry.name] for row in rows] for entry in fields(stats.Impact)}
    for flag in ("up_at_limit", "down_at_limit"):
        columns[flag] = list(map(int, columns[flag]))
    columns["valid"] = [int(impacts.valid)] * len(rows)
    output_files.write(
        lambda plots: plots.impacts(impacts, leading=leading, xlabel=xlabel), columns, report
    )
    if json:
        print_json(report | {"impacts": rows})
    else:
        print_text(repr(impacts), "impacts")
    exit_if_invalid("the impacts are", impacts.problem, "impacts")


def _parse_groups(texts: Sequence[str]) -> dict[str, list[str]]:
    """Return the patterns of each --group. A repeated name adds to its group."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, patterns = (part.strip() for part in text.partition("="))
        if not name or not patterns:
            raise OptionError(f"--group {text!r} is not of the form NAME=PATTERN[,PATTERN]")
        groups.setdefault(name, []).extend(pattern.strip() for pattern in patterns.split(","))
    return groups
