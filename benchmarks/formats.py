"""Times each file format against what a Python user would otherwise call, on one thread."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import uproot

import femtobarn
from femtobarn import files
from femtobarn.files import Table


def write_root(path: Path, table: Table) -> None:
    """Write a tree with uproot's defaults."""
    with uproot.recreate(path) as file:
        file.mktree("table", table)


CSV = (lambda path, table: pd.DataFrame(table).to_csv(path, index=False), pd.read_csv)
PEERS: dict[str, Any] = {
    ".csv": CSV,
    ".csv.gz": CSV,
    ".npz": (lambda path, table: np.savez(path, **table), lambda path: dict(np.load(path))),
    ".parquet": (lambda path, table: pd.DataFrame(table).to_parquet(path), pd.read_parquet),
    ".root": (write_root, lambda path: uproot.open(path)["table"].arrays(library="np")),
    ".json": (lambda path, table: pd.DataFrame(table).to_json(path, double_precision=15), None),
}


def measure_milliseconds(call: Callable[[], Any]) -> float:
    """Return the minimum CPU time of a few calls."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 0.5):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def main() -> None:
    """Print a row for each format: ours and the peer's, for writing and reading each size."""
    femtobarn.set_thread_count(1)
    pa.set_cpu_count(1)
    for extension, (write, read) in PEERS.items():
        cells = []
        for row_count in (70, 300_000):
            random = np.random.default_rng(1)
            table: Table = {
                "id": np.arange(row_count),
                **{n: random.normal(size=row_count) for n in "wxyz"},
            }
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, f"table{extension}")
                peer_ms = measure_milliseconds(partial(write, path, table))
                femtobarn_ms = measure_milliseconds(partial(files.write, path, table, force=True))
                cells.append(f"{femtobarn_ms:.3g} ({peer_ms:.3g})")
                if read is not None:
                    femtobarn_ms = measure_milliseconds(partial(files.read, path, list(table)))
                    cells.append(
                        f"{femtobarn_ms:.3g} ({measure_milliseconds(partial(read, path)):.3g})"
                    )
                else:
                    cells.append("")
        print(f"| {extension[1:]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
