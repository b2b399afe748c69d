"""Use an installed femtobarn as a newcomer would, in the current directory."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import femtobarn
from femtobarn import calo, files
from femtobarn.sim import calorimeter, tracker


def run_command(command_line: str) -> str:
    """Run the installed command, and return what it printed."""
    return subprocess.check_output(
        [Path(sys.executable).with_name("femtobarn"), *command_line.split()], text=True
    )


package = Path(femtobarn.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()
assert (package / "_native/stats.pyi").exists()
flags = Path("/proc/cpuinfo").read_text().split()
best_device = (
    "cpu:avx512" if "avx512vl" in flags else "cpu:avx2" if "avx2" in flags else "cpu:baseline"
)

assert "91." in run_command("demo --muons 500 --electrons 100")

files.write("masses.csv", {"M": np.random.default_rng(1).normal(91, 2, 5000)})
fit = json.loads(
    run_command("fit masses.csv --column M --model gaussian --json --plot z.png --device cpu")
)
assert abs(fit["parameters"]["mean"]["value"] - 91) < 0.1
assert fit["device"] == best_device

hits = tracker.particle_gun(tracker.Tracker.barrel(), 100, seed=0)
files.write(
    "hits.npz", {name: getattr(hits, name) for name in ("position", "covariance", "offsets")}
)
output = run_command("tracks hits.npz --field 3.8 --output tracks.parquet --device cpu")
assert f"100 of 100 tracks fitted (broken_line, on {best_device})" in output

energy = calorimeter.simulate(calo.atlas_geometry(), [0, 1], [50.0], [0.4], [1.0], seed=0)
files.write("events.npz", {"energy": energy})
run_command("clusters events.npz --geometry atlas --output clusters.root")
assert abs(files.read("clusters.root", ["energy"])["energy"][0] / 50_000 - 1) < 0.1
