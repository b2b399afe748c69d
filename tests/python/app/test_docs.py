import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import femtobarn
from femtobarn import calo, files, stats
from femtobarn.sim.calorimeter import simulate
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS, POSITION_COLUMNS

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_python_snippets(page):
    """The page's Python blocks, each padded so that a traceback gives the page's line."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_python_snippets(page)], ids=lambda page: page.name
)
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for snippet in extract_python_snippets(page):
        if femtobarn.gpus() or not snippet.lstrip().startswith("# On a GPU"):
            exec(compile(snippet, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def extract_command_lines():
    """The pages' command lines that need nothing but files."""
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL))
    lines = re.findall(
        r"^femtobarn ((?:fit|limit|impacts|find|tracks|clusters) .*)", blocks, flags=re.MULTILINE
    )
    return sorted({line for line in lines if "--scheduler" not in line})


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """A directory with the files that the commands name."""
    directory = tmp_path_factory.mktemp("inputs")
    m = stats.Observable("M", 60, 120)
    line = stats.RelativisticBreitWigner(m, 91.19, 2.4952)
    peak = stats.Convolution(line, stats.CrystalBall(m, 0, 1.5, 1.5, 3))
    masses = stats.Sum([peak, stats.Exponential(m, -0.05)], fractions=[0.8]).generate(
        20_000, seed=1
    )
    files.write(
        directory / "dimuon.csv", {"M": masses["M"], "Q1": [1] * 20_000, "Q2": [-1] * 20_000}
    )
    hits = particle_gun(Tracker.barrel(), 100, seed=0)
    columns = zip(
        POSITION_COLUMNS + COVARIANCE_COLUMNS,
        np.hstack([hits.position, hits.covariance]).T,
        strict=True,
    )
    table = {"track_id": np.repeat(np.arange(100), np.diff(hits.offsets)), **dict(columns)}
    for name in ("hits.csv", "hits-1.root", "hits-2.root"):
        files.write(directory / name, table)
    files.write(directory / "event-hits.csv", {name: table[name] for name in list(table)[1:]})
    geometry = calo.atlas_geometry()
    geometry.save(directory / "cells.npz")
    energy = simulate(geometry, [0, 1], [50.0], [0.4], [1.0], seed=0)
    files.write(directory / "events.npz", {"energy": energy})
    cells = np.flatnonzero(energy > 50)
    files.write(directory / "cells.csv", {"cell": cells, "energy": energy[0, cells]})
    signal = stats.Sample("signal", [2, 6], modifiers=[stats.NormFactor("mu")])
    top = stats.Sample("top", [50, 20], modifiers=[stats.NormSys("jet_scale", 0.9, 1.1)])
    counts = stats.TemplateDataset({"region": [53, 27]})
    workspace = stats.Workspace(stats.TemplateModel({"region": [signal, top]}), counts, "mu")
    stats.write_pyhf(directory / "workspace.json", workspace)
    patch = [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [3, 8]}]
    (directory / "signal.json").write_text(json.dumps(patch))
    return directory


@pytest.mark.parametrize("line", extract_command_lines())
def test_command_lines_run(line, input_directory, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in input_directory.iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert re.search(
        "Valid|tracks fitted|tracks found|clusters in", cli(*shlex.split(line, comments=True))
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/python/*.py")), ids=lambda p: p.name)
def test_examples_recover_simulated_values(path, tmp_path):
    process = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    measurements = re.findall(r"(\S+) \+- (\S+).*simulated: ([\d.]+)", process.stdout)
    assert measurements
    for value, error, truth in np.array(measurements, float):
        assert abs(value - truth) < 4 * error < 0.4 * truth
