"""`femtobarn bench`."""

from dataclasses import asdict
from typing import Annotated

import typer

import femtobarn
from femtobarn import bench
from femtobarn._native import core
from femtobarn.cli.options import Json
from femtobarn.cli.printing import print_json, print_rows

_HEADINGS = ["workload", "device", "measured", "peer's figure", "unit", "peer", "faster", "answer"]


def run_command(
    engines: Annotated[
        list[str] | None,
        typer.Argument(metavar="ENGINE", help="stats, tracks or calo; by default all."),
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option("--device", help="May be repeated; by default the CPU and the first GPU."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small sizes, as a check.")] = False,
    json: Json = False,
) -> None:
    """Time the standard workloads, beside the peers' figures."""
    if not devices or "auto" in devices:
        devices = ["cpu", "cuda"] if femtobarn.gpus() else ["cpu"]
    devices = [core.get_device_name(device) for device in devices]
    rows = list(bench.run_benchmarks(engines or bench.ENGINES, devices, quick=quick))
    if json:
        print_json([asdict(row) | {"ratio": row.ratio} for row in rows])
    else:
        print_rows(_HEADINGS, map(_format_row, rows), align="llrrllrl")
        print("\nThe CPU runs one thread. This project measured the peers' figures on 2027-01-02,")
        print("on one thread of an AMD EPYC with AVX-512 and on an H100, not on this machine.")
        for index, gpu in enumerate(femtobarn.gpus()):
            print(f"cuda:{index} is {gpu.name}.")
    if failed_workloads := [f"{row.workload} on {row.device}" for row in rows if not row.correct]:
        raise femtobarn.Error(f"wrong answer in {', '.join(failed_workloads)}")


def _format_row(row: bench.BenchmarkResult) -> list[object]:
    return [
        row.workload,
        row.device,
        float(f"{row.measured:.3g}"),
        row.baseline,
        row.unit,
        row.peer,
        "" if row.ratio is None else f"{row.ratio:.1f}x",
        row.answer if row.correct else f"WRONG: {row.answer}",
    ]
