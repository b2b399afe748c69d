"""The arguments and options that the subcommands share."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from femtobarn import _dask
from femtobarn._native import core
from femtobarn.cli.flags import OptionError, convert_option_errors


def open_client(workers: int | None, scheduler: str | None) -> AbstractContextManager[Any]:
    """Return a context manager that yields the Dask client, or None if neither option is set."""
    if scheduler is None:
        return nullcontext() if workers is None else _dask.workers(workers)
    if workers is not None:
        raise OptionError("--workers and --scheduler are mutually exclusive; give only one")
    client: AbstractContextManager[Any] = _dask.connect_to_scheduler(scheduler)
    return client


def parse_definitions(texts: list[str] | None, flag: str = "--column") -> dict[str, str | float]:
    """Return the columns that the repeated option `flag` defines as NAME=EXPRESSION."""
    definitions: dict[str, str | float] = {}
    for text in texts or []:
        name, _, definition = (part.strip() for part in text.partition("="))
        if not name or not definition:
            raise OptionError(f'{flag} {text}: give NAME=EXPRESSION, as in {flag} "x=10*posX"')
        if name in definitions:
            raise OptionError(f"{flag} defines {name} twice; give one definition")
        definitions[name] = definition
    return definitions


def _require_device(context: typer.Context, device: str) -> str:
    if context.params.get("scheduler") is None:  # remote workers have their own devices
        with convert_option_errors(str(context.info_name)):
            core.get_device_name(device)  # refuses an absent GPU before any file is read
    return device


Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="CSV, npz, npy, Parquet, Feather, HDF5 or file.root:tree; also globs and directories.",
    ),
]
Device = Annotated[
    str, typer.Option("--device", callback=_require_device, help="auto, cpu, cuda or cuda:N.")
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="Write the results: .csv, .csv.gz, .npz, .parquet, .root or .json."
    ),
]
Plot = Annotated[Path | None, typer.Option("--plot", help="Save a plot: .png, .pdf or .svg.")]
Style = Annotated[
    str | None,
    typer.Option(
        "--style",
        metavar="NAME",
        help="The plot's style: ATLAS, CMS, LHCb or ALICE, with mplhep; or a matplotlib style.",
    ),
]
Log = Annotated[bool, typer.Option("--log", help="Give the plot a logarithmic y axis.")]
XLabel = Annotated[
    str | None,
    typer.Option(
        "--xlabel",
        metavar="TEXT",
        help="The label of the plot's x axis, with LaTeX and a unit as in '$m_{ee}$ [GeV]'.",
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]
Cut = Annotated[
    str | None, typer.Option("--cut", help='Keep the rows that meet a condition: "Q1*Q2 < 0".')
]
Event = Annotated[
    str | None,
    typer.Option(
        "--event",
        metavar="COLUMN",
        help="The column of event numbers; by default event, evt, event_id or similar.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=EXPRESSION",
        help='Define an input column by name, expression or number: "x=10*posX"; repeatable.',
    ),
]
Collections = Annotated[
    list[str] | None,
    typer.Option(
        "--collection",
        metavar="NAME",
        help="Read this EDM4hep or EDM4eic collection; repeatable, or names with commas.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Workers = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="Run on N local Dask worker processes.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        is_eager=True,
        help="Run on the workers of a Dask scheduler.",
    ),
]
Merge = Annotated[
    bool,
    typer.Option(
        help="Merge the workers' results; otherwise each output is a directory of part files."
    ),
]
MaxRows = Annotated[
    int,
    typer.Option(
        min=1,
        help="Row limit for sorting; a longer table must keep each event or track contiguous.",
    ),
]
