"""Times each command on large files against its reading, computing and writing, each alone.

    python benchmarks/commands.py DIRECTORY [--scale 1] [--workers]

Reading and writing alone are the format's own library on whole arrays, and computing is the
engine's call on them. The command's time leaves out Python's start and its imports. Peak memory is
that of a new process, on this file and on one a quarter as long.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import uproot

import femtobarn
from femtobarn import calo, cli, files, stats, tracks
from femtobarn.files.frames import to_arrow
from femtobarn.files.tables import Table, split_vector_columns
from femtobarn.jobs import distributed_run
from femtobarn.sim import calorimeter, tracker
from femtobarn.stats import Parameter
from femtobarn.tracks.table import COVARIANCE_COLUMNS, POSITION_COLUMNS

GEOMETRY = calo.atlas_geometry()
OPTIONS = {
    "fit": ["--column", "M", "--range", "60", "120", "--model", "gaussian + exponential"],
    "tracks": ["--field", "3.8"],
    "clusters": ["--geometry", "atlas"],
}
CASES = [
    *(("fit", extension) for extension in (".csv", ".npz", ".parquet", ".root")),
    *(("tracks", extension) for extension in (".csv", ".npz", ".parquet", ".root")),
    *(("clusters", extension) for extension in (".npz", ".parquet", ".root")),
]
BLOCK_COUNTS = {"fit": 20, "tracks": 20, "clusters": 40}
PEAK_MEMORY_SCRIPT = """import sys; from femtobarn import cli; cli.main(sys.argv[1:])
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])"""


def make_block(command: str, seed: int) -> Table:
    """Return 1e6 masses, 50,000 tracks of ten hits, or 20 events."""
    if command == "fit":
        random = np.random.default_rng(seed)
        mass = np.r_[random.normal(91, 2, 700_000), 60 + random.exponential(30, 300_000)]
        return {"M": random.permutation(mass)}
    if command == "tracks":
        hits = tracker.particle_gun(tracker.Tracker.barrel(), 50_000, seed=seed)
        ids = np.repeat(np.arange(50_000) + 50_000 * seed, np.diff(hits.offsets))
        columns = np.hstack([hits.position, hits.covariance]).T
        return {
            "track_id": ids,
            **dict(zip(POSITION_COLUMNS + COVARIANCE_COLUMNS, columns, strict=True)),
        }
    return {"energy": calorimeter.simulate(GEOMETRY, [0] * 21, [], [], [], pileup=60, seed=seed)}


def make_input_file(directory: Path, command: str, extension: str, blocks: int) -> Path:
    """Return an input file, which is created unless it exists."""
    if not (path := directory / f"{command}-{blocks}{extension}").exists():
        with files.writer(path) as output:
            for seed in range(blocks):
                output.append(make_block(command, seed))
    return path


def read_with_library(path: Path) -> Table:
    """Read a whole file with its format's library."""
    if path.suffix == ".npz":
        return dict(np.load(path))
    if path.suffix == ".root":
        return dict(uproot.open(path)["table"].arrays(library="np"))
    table = pq.read_table(path) if path.suffix == ".parquet" else pyarrow.csv.read_csv(path)
    if "energy" in table.column_names:
        flat = table["energy"].combine_chunks().flatten().to_numpy()
        return {"energy": flat.reshape(-1, GEOMETRY.n_cells)}
    return {name: table[name].to_numpy() for name in table.column_names}


def compute_on_arrays(command: str, table: Table) -> Table:
    """Do the command's work on arrays."""
    if command == "tracks":
        return tracks.group_hits(table).fit(3.8, device="cpu").to_dict()
    if command == "clusters":
        clusters = calo.cluster(calo.atlas_geometry(), table["energy"], device="cpu")
        return {name: clusters[name] for name in clusters}
    m = stats.Observable("M", 60, 120)
    peak = stats.Gaussian(m, Parameter("mean", 90, 60, 120), Parameter("sigma", 3, 0.1, 10))
    yields = [Parameter(name, len(table["M"]) / 2, 0, 1e10) for name in ("ns", "nb")]
    model = stats.Sum([peak, stats.Exponential(m, Parameter("slope", 0, -1, 1))], yields=yields)
    result = stats.fit(model, {"M": table["M"]}, device="cpu")
    return {"value": np.array(list(result.values.values()))}


def write_with_library(path: Path, table: Table) -> None:
    """Write whole columns with the format's library."""
    if path.suffix == ".npz":
        np.savez(path, allow_pickle=False, **table)
    elif path.suffix == ".root":
        with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
            file.mktree("table", table)
    elif path.suffix == ".parquet":
        pq.write_table(to_arrow(table), path, use_dictionary=False)
    else:
        pyarrow.csv.write_csv(to_arrow(split_vector_columns(table)), path)


def measure_min_time(
    call: Callable[..., Any], *arguments: Any, **keywords: Any
) -> tuple[float, Any]:
    """Return the minimum time of three calls, and their result."""
    times = []
    for _ in range(3):
        result = None
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            result = call(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), result


def compare_command(directory: Path, command: str, extension: str, blocks: int) -> None:
    """Print one row of the table."""
    path, output = (
        make_input_file(directory, command, extension, blocks),
        directory / f"out{extension}",
    )
    options = [*OPTIONS[command], "--device", "cpu", "-o", str(output), "--force"]
    read_seconds, table = measure_min_time(read_with_library, path)
    compute_seconds, table = measure_min_time(compute_on_arrays, command, table)
    write_seconds, _ = measure_min_time(write_with_library, output, table)
    del table
    command_seconds, status = measure_min_time(cli.main, [command, str(path), *options])
    assert status == 0
    command_lines = (
        [sys.executable, "-c", PEAK_MEMORY_SCRIPT, command, str(input_path), *options]
        for input_path in (make_input_file(directory, command, extension, blocks // 4), path)
    )
    peak_megabytes = [
        int(subprocess.check_output(line).split()[-1]) // 1000 for line in command_lines
    ]
    print(
        f"| {command} | {extension[1:]} | {path.stat().st_size / 1e6:.0f} | {read_seconds:.2f} "
        f"| {compute_seconds:.2f} | {write_seconds:.2f} | {command_seconds:.2f} "
        f"| {command_seconds / (read_seconds + compute_seconds + write_seconds):.2f} "
        f"| {peak_megabytes[0]}, {peak_megabytes[1]} |",
        flush=True,
    )


def measure_scaling(directory: Path, command: str, blocks: int, counts: list[int]) -> None:
    """Print the time of a job of 8 files, on several numbers of one-thread workers."""
    source = make_input_file(directory, command, ".parquet", blocks)
    paths = [directory / f"copy-{command}-{i}.parquet" for i in range(8)]
    # One task for each file, which takes about a second.
    distributed_run._MIN_SPLIT_BYTES = distributed_run._MAX_SPLIT_BYTES = 1 << 40
    for path in paths:
        path.unlink(missing_ok=True)
        path.hardlink_to(source)
    job: Any = tracks.fit_files if command == "tracks" else calo.cluster_files
    arguments: list[Any] = [paths] if command == "tracks" else [GEOMETRY, paths]
    options = {"device": "cpu", "force": True} | ({"field": 3.8} if command == "tracks" else {})
    for count in counts:
        with femtobarn.workers(count, threads=1) as client:
            warm_up = [*arguments[:-1], paths[:count], directory / "merged.parquet"]
            job(*warm_up, client=client, **options)
            for merge in (True, False):
                output = directory / f"{'merged' if merge else 'parts'}.parquet"
                start = time.perf_counter()
                summary = job(*arguments, output, client=client, merge=merge, **options)
                seconds = time.perf_counter() - start
                label = f"{command}, {count} workers, {summary.task_count} tasks, {merge=}"
                print(f"{label}: {seconds:.2f} s")


def main() -> None:
    """Run the benchmarks that the options name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for about 12 GB of files")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the files' lengths")
    parser.add_argument("--only", default="", help="such as tracks or tracks.root")
    parser.add_argument("--workers", type=int, nargs="+", help="time these numbers of workers")
    options = parser.parse_args()
    blocks = {name: max(4, round(count * options.scale)) for name, count in BLOCK_COUNTS.items()}
    for command, extension in CASES:
        if options.only not in command + extension:
            continue
        if not options.workers:
            compare_command(options.directory, command, extension, blocks[command])
        elif command != "fit" and extension == ".parquet":
            measure_scaling(options.directory, command, blocks[command] // 2, options.workers)


if __name__ == "__main__":
    main()
