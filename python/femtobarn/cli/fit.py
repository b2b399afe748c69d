"""`femtobarn fit`, for a column of a table or for a workspace."""

from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from femtobarn import files, stats
from femtobarn._native import stats as _native
from femtobarn.cli import model_text
from femtobarn.cli.cut_coverage import require_uncut_range
from femtobarn.cli.fit_output import make_table, print_column_report, print_workspace_report
from femtobarn.cli.fit_report import make_report, make_workspace_report
from femtobarn.cli.flags import OptionError, convert_option_errors
from femtobarn.cli.model import ModelRequest
from femtobarn.cli.model_fit import Minimizer, fit_stored_model, fit_text_model, require_events
from femtobarn.cli.options import Cut, Device, Force, Json, Log, Output, Plot, Style, XLabel
from femtobarn.cli.parameter_options import ParameterOptions
from femtobarn.cli.printing import print_json, show_progress_bar
from femtobarn.cli.report_output import OutputFiles, exit_if_invalid
from femtobarn.cli.workspace_input import (
    WORKSPACE_SUFFIXES,
    Fixed,
    Limits,
    Measurement,
    Patches,
    Starts,
    WorkspaceInput,
)

Interval = tuple[float, float]


def run_command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE",
            help="Tables: CSV, npz, npy, Parquet, Feather, HDF5 or file.root:tree; also globs and "
            "directories. Or one workspace, without --column and --model: pyhf JSON or HS3.",
        ),
    ],
    column: Annotated[
        str | None, typer.Option(help="The column to fit, or an expression of columns.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help='As in "voigt + exponential" or "convolve(breitwigner, gaussian) + chebyshev(2)". '
            f"Shapes: {', '.join(model_text.SHAPES)}. Or an HS3 file, MODEL.json."
        ),
    ] = None,
    fit_range: Annotated[
        Interval | None,
        typer.Option(
            "--range", metavar="LOW HIGH", help="The fit range; by default the data's extent."
        ),
    ] = None,
    cut: Cut = None,
    patches: Patches = None,
    measurement: Measurement = None,
    starts: Starts = None,
    limits: Limits = None,
    fixed: Fixed = None,
    support: Annotated[
        Interval | None,
        typer.Option(metavar="LOW HIGH", help="The support of the first shape of a convolution."),
    ] = None,
    minos: Annotated[bool, typer.Option("--minos", help="Add Minos intervals.")] = False,
    minimizer: Annotated[
        Minimizer, typer.Option(help="Newton's method, or Minuit's Migrad.")
    ] = "newton",
    device: Device = "auto",
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
    style: Style = None,
    log: Log = False,
    xlabel: XLabel = None,
    force: Force = False,
) -> None:
    """Fit a model to a column, with starts and limits from the data, or fit a workspace."""
    options = ParameterOptions.parse(starts or [], limits or [], fixed or [])
    output_files = OutputFiles(output, plot, force, style, xlabel, log)
    if column is None and model is None and inputs[0].lower().endswith(WORKSPACE_SUFFIXES):
        if len(inputs) > 1:
            raise OptionError(
                f"{len(inputs)} files are given; give one workspace and its patches with --patch, "
                "or tables with --column and --model"
            )
        if fit_range or cut or support:
            raise OptionError("--range, --cut and --support apply to tables, not to a workspace")
        source = WorkspaceInput(inputs[0], patches or [], measurement, options)
        report = _fit_workspace(source, minos, minimizer, device, output_files)
        (print_json if json else print_workspace_report)(report)
        exit_if_invalid("the fit is", report["problem"], "fit")
        return
    if column is None or model is None:
        raise OptionError(f"Missing option '{'--column' if column is None else '--model'}'.")
    if patches or measurement:
        raise OptionError(
            "--patch and --measurement apply to a workspace, which takes no --column or --model"
        )

    tree = None if model.lower().endswith(".json") else model_text.parse(model)
    output_files.check([*inputs, model if tree is None else None])
    if tree is None and (fit_range or support):
        raise OptionError(f"{model} has its own range and support; leave out --range and --support")
    if fit_range:
        with convert_option_errors("fit"):
            stats.Observable(column, *fit_range)  # validates the limits before any file is read

    values = _read_column(inputs, column, cut)
    if tree is None:
        fitted = fit_stored_model(model, column, options, values, device, minimizer)
        requested_x = fitted.shape.observables[0]
    else:
        x = requested_x = stats.Observable(
            column, *(fit_range or _find_default_range(values, column))
        )
        require_events(values, column, x)
        if fit_range:
            x = stats.Observable(
                column, *_native.align_range(values, (x.lower, x.upper), can_extend=True)
            )
        fitted = fit_text_model(ModelRequest(tree, options, support), values, x, device, minimizer)

    if cut:
        require_uncut_range(cut, column, requested_x, values)

    report = {"inputs": inputs, "column": column, "cut": cut}
    report |= {"model": model, "support": support, "minimizer": minimizer}
    report |= make_report(fitted, len(values), minos)
    output_files.write(
        lambda plots: plots.fit(fitted.result, labels=fitted.labels, log=log, xlabel=xlabel),
        *make_table(report),
    )
    (print_json if json else print_column_report)(report)
    exit_if_invalid("the fit is", fitted.problem, "fit")


def _fit_workspace(
    source: WorkspaceInput,
    has_minos: bool,
    minimizer: Minimizer,
    device: str,
    output_files: OutputFiles,
) -> dict[str, Any]:
    """Fit a workspace, write the output files, and return the report."""
    output_files.check(source.list_files())
    fitted = source.fit(device, minimizer)
    report = source.describe() | {"minimizer": minimizer} | make_workspace_report(fitted, has_minos)
    plot_options = {"log": output_files.log or None, "xlabel": output_files.xlabel}
    output_files.write(lambda plots: plots.fit(fitted.result, **plot_options), *make_table(report))
    return report


def _read_column(inputs: list[str], column: str, cut: str | None) -> NDArray[np.float64]:
    with show_progress_bar("Reading") as progress:
        values = files.read(inputs, [column], finite=[column], cut=cut, progress=progress)[column]
    if values.shape[1:] not in [(), (1,)] or values.ndim == 0:
        raise ValueError(f"{column!r} has the shape {values.shape}; a fit needs one number per row")
    if values.size == 0:
        raise ValueError(f"no row passes the cut {cut!r}" if cut else "the input has no rows")
    return np.ascontiguousarray(values, dtype=np.float64).reshape(-1)


def _find_default_range(values: NDArray[np.float64], column: str) -> Interval:
    lower, upper = _native.find_extent(values)
    if lower == upper:
        raise ValueError(f"every value of {column!r} is {lower:g}, so there is no shape to fit")
    return lower, upper
