"""`femtobarn limit`."""

import math
from typing import Annotated

import typer

from femtobarn import stats
from femtobarn.cli.flags import OptionError
from femtobarn.cli.options import (
    Device,
    Force,
    Json,
    Log,
    Output,
    Plot,
    Scheduler,
    Style,
    Workers,
    XLabel,
    open_client,
)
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

_ROW_NAMES = ["observed", *(f"expected_{end}" for end in ("-2", "-1", "median", "+1", "+2"))]


def run_command(
    workspace: WorkspacePath,
    patches: Patches = None,
    measurement: Measurement = None,
    poi: Poi = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    n_toys: Annotated[
        int | None,
        typer.Option(
            "--toys",
            "--n-toys",
            metavar="N",
            min=1,
            help="Use N toys for each hypothesis instead of the asymptotic formulas.",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The random seed of the toys.")] = None,
    starts: Starts = None,
    limits: Limits = None,
    fixed: Fixed = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
    style: Style = None,
    log: Log = False,
    xlabel: XLabel = None,
    force: Force = False,
) -> None:
    """Compute the observed and expected CLs upper limits of a workspace."""
    if not 0 < level < 1:
        raise OptionError(f"--level is {level:g}; give a probability between 0 and 1, such as 0.95")
    if n_toys is None and (seed, workers, scheduler) != (None, None, None):
        raise OptionError("--seed, --workers and --scheduler apply to toys; give --toys N too")
    options = ParameterOptions.parse(starts or [], limits or [], fixed or [])
    source = WorkspaceInput(workspace, patches or [], measurement, options)
    output_files = OutputFiles(output, plot, force, style, xlabel, log)
    output_files.check(source.list_files())

    fitted = source.fit(device)
    poi = fitted.select_poi(poi)
    with open_client(workers, scheduler) as client, show_progress_bar("Limit") as progress:
        limit = stats.compute_upper_limit(
            fitted.result,
            poi,
            level,
            n_toys=n_toys,
            seed=seed,
            device=device,
            client=client,
            progress=progress,
        )

    report = source.describe() | limit.to_dict()
    report |= {"poi_value": fitted.result.values[poi], "poi_error": fitted.result.errors[poi]}
    del report["curve"]
    values = [limit.observed, *limit.expected]
    columns = {
        "name": _ROW_NAMES,
        "limit": values,
        "error": [limit.error, *limit.expected_errors],
        "valid": [int(limit.valid)] * len(values),
    }
    output_files.write(lambda plots: plots.limit(limit, log=log, xlabel=xlabel), columns, report)
    if json:
        print_json(report)
    else:
        print_text(repr(limit), "limit")
    remedy = f" (--limit {poi}=LOW:HIGH sets the bounds)" * any(map(math.isnan, values))
    exit_if_invalid("the limit is", limit.problem + remedy, "limit")
