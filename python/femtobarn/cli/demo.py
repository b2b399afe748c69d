"""`femtobarn demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import femtobarn
from femtobarn import demo, files, plots, sim
from femtobarn.cli.options import Device, Force, Json, Plot
from femtobarn.cli.printing import print_json, print_rows

_TITLES = {"muons": "Z → μμ, from tracks", "electrons": "Z → ee, from clusters"}


def run_command(
    muons: Annotated[int, typer.Option(min=100, help="The number of Z decays to muons.")] = 5000,
    electrons: Annotated[
        int, typer.Option(min=100, help="The number of Z decays to electrons.")
    ] = 1000,
    pileup: Annotated[float, typer.Option(help="The mean number of pile-up collisions.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random numbers.")] = 1,
    device: Device = "auto",
    plot: Plot = Path("femtobarn-demo.png"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Measure the mass of simulated Z decays, with all three engines."""
    assert plot is not None
    files.check_output(plot, force=force, extensions=plots.FILE_EXTENSIONS)
    if not json:
        print(f"Simulating {muons:,} Z decays to muons and {electrons:,} to electrons,")
        print(f"with {pileup:g} other collisions in an average event.\n", flush=True)
    analysis = demo.Analysis(pileup=pileup, seed=seed, device=device)
    peaks = {
        "muons": analysis.analyse_muons(muons),
        "electrons": analysis.analyse_electrons(electrons),
    }
    if invalid_channels := [channel for channel, peak in peaks.items() if not peak.result.valid]:
        raise femtobarn.Error(
            f"the fit of the {' and '.join(invalid_channels)} is not valid; try more events"
        )
    _plot_peaks(peaks, plot, force)

    if json:
        stages = {name: asdict(stage) for name, stage in analysis.stages.items()}
        masses = {name: {"mass": peak.mass, "error": peak.error} for name, peak in peaks.items()}
        print_json({"generated_mass": sim.Z_MASS, **masses, "stages": stages})
        return
    print_rows(
        ["stage", "work", "", "time [ms]"],
        [
            (name, f"{stage.count:,}", stage.items, f"{1e3 * stage.seconds:,.1f}")
            for name, stage in analysis.stages.items()
        ],
        align="lrlr",
    )
    print()
    print_rows(
        ["channel", "fitted mass [GeV]", "generated [GeV]", "resolution [GeV]"],
        [
            (name, _format_mass(peak), f"{sim.Z_MASS:.2f}", f"{peak.result.values['sigma']:.2f}")
            for name, peak in peaks.items()
        ],
        align="lrrr",
    )
    print(f"\nThe plot is in {plot}")


def _format_mass(peak: demo.Peak) -> str:
    return f"{peak.mass:.2f} +- {peak.error:.2f}"


def _plot_peaks(peaks: dict[str, demo.Peak], path: Path, force: bool) -> None:
    figure = plots.create_figure(9.6, 4.2)
    grid = figure.add_gridspec(1, len(peaks))
    for column, (name, peak) in enumerate(peaks.items()):
        subfigure = figure.add_subfigure(grid[column])
        title = f"{_TITLES[name]}: {_format_mass(peak).replace('+-', '±')} GeV"
        bins = 64 if peak.result.events > 2000 else 32
        plots.fit(peak.result, bins=bins, unit="GeV", title=title, into=subfigure)
    plots.save(figure, path, force=force)
