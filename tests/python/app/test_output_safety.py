"""Outputs never replace inputs, leave no temporary files and hold no spreadsheet formulas."""

import csv
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import femtobarn
from femtobarn import calo, files, stats, tracks

FIT = "fit data.root:table --column x --model gaussian"
TRACKS = "tracks h*.csv --field 2 --sigma-u 0.1 --sigma-v 0.1"
CLUSTERS = "clusters cells.npz --geometry geometry.npz"


@pytest.fixture
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.write("data.root", {"x": np.random.default_rng(0).normal(size=100)})
    stats.write_hs3("model.json", stats.Gaussian(stats.Observable("x", -5, 5), 0.0, 1.0))
    files.write("hits.csv", {"track_id": [1] * 3, "x": [1, 2, 3], "y": [1, 4, 9], "z": [1, 2, 3]})
    files.write("labels.csv", {"hit_id": [1], "particle_id": [1]})
    files.write("cells.npz", {"cell": [3], "energy": [5000.0]})
    Path("layers.json").write_text("[{}]")
    (geometry := calo.regular_geometry(1, 8, 8)).save("geometry.npz")
    calo.cluster_files(geometry, "cells.npz", "clusters.npz")


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        (f"{FIT} --output", "data.root"),
        (f"{FIT} --plot", "data.root"),
        ("fit data.root --column x --model model.json --output", "model.json"),
        (f"{TRACKS} --output", "hits.csv"),
        (f"{TRACKS} --residuals", "hits.csv"),
        (f"{TRACKS} --labels labels.csv --pairs", "labels.csv"),
        (f"{CLUSTERS} --cells-output", "cells.npz"),
        (f"{CLUSTERS} --output", "geometry.npz"),
        (f"{CLUSTERS} --layers layers.json --output", "layers.json"),
        (f"{CLUSTERS} --clusters clusters.npz --output", "clusters.npz"),
    ],
)
def test_commands_never_replace_an_input(cli_error, tmp_path, command, input_name, link):
    output = tmp_path / ".." / tmp_path.name / input_name
    if link:
        link(input_name, output := "link.png" if "--plot" in command else f"link_{input_name}")
    assert "would replace the input" in cli_error(*command.split(), output, "--force")


@pytest.mark.usefixtures("input_files")
def test_functions_never_replace_an_input():
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    geometry = calo.Geometry.load("geometry.npz")
    for output in ("geometry.npz", "cells.npz"):
        with pytest.raises(femtobarn.ArgumentError, match=f"replace the input .*{output}"):
            calo.cluster_files(geometry, "cells.npz", output, force=True)
    with pytest.raises(femtobarn.ArgumentError, match="would replace the input"):
        tracks.fit_files(".", "hits.csv", field=2, force=True)
    with pytest.raises(femtobarn.ArgumentError, match="are the same file"):
        tracks.fit_files("hits.csv", "out.csv", pairs="./out.csv", field=2, force=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


@pytest.mark.usefixtures("input_files")
def test_input_in_the_checkpoint_directory_is_rejected():
    Path("out.csv.parts").mkdir()
    Path("out.csv.parts/femtobarn-parts").touch()
    path = Path("hits.csv").rename("out.csv.parts/hits.csv")
    with pytest.raises(femtobarn.ArgumentError, match="would replace the input"):
        tracks.fit_files(path, "out.csv", field=2, force=True, client=object())
    assert path.exists()


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize("name", ["event1-truth.csv", "detectors.csv"])
@pytest.mark.parametrize("option", ["--output", "--pairs", "--residuals"])
def test_auxiliary_inputs_are_never_replaced(cli_error, option, name):
    Path("hits.csv").rename("event1-hits.csv")
    Path("labels.csv").rename(name)
    message = cli_error("tracks", "event1-hits.csv", "--field", 2, option, name, "--force")
    assert "would replace the input" in message


@pytest.mark.parametrize(
    ("handler", "signal_number", "exit_status", "expected_files"),
    [
        ("SIG_DFL", signal.SIGHUP, 129, []),
        ("SIG_DFL", signal.SIGTERM, 143, []),
        ("SIG_IGN", signal.SIGHUP, 0, ["out.csv"]),
    ],
)
def test_signal_to_a_script_leaves_no_temporary_file(
    tmp_path, handler, signal_number, exit_status, expected_files
):
    script = f"""
import signal
from femtobarn import files
signal.signal({int(signal_number)}, signal.{handler})
with files.writer("out.csv") as output:
    output.append(dict(x=[1]))
    signal.raise_signal({int(signal_number)})
assert signal.getsignal(signal.SIGXCPU) == signal.SIG_DFL
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert (process.returncode, os.listdir(tmp_path)) == (exit_status, expected_files)


def test_csv_text_is_never_a_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    table = {"name": [*formulas, "a=b"], "=x": np.arange(-3.0, 4)}
    files.write(path := tmp_path / "t.csv", table)
    header, *rows = csv.reader(path.read_text().splitlines())
    assert header == ["name", "'=x"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in formulas), "a=b"]
    assert [float(row[1]) for row in rows] == list(range(-3, 4))
    assert files.read(path, ["=x"], cut="name == '=1+1'")["=x"].tolist() == [-3]


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    ("call", "builtin_type"),
    [
        (lambda: files.read("absent.csv", ["x"]), FileNotFoundError),
        (lambda: files.read("x" * 300, ["x"]), OSError),
        (lambda: files.column_names("model.json"), ValueError),
        (lambda: files.read("hits.csv", ["x"], cut="x >"), ValueError),
        (lambda: files.read(["hits.csv", "hits.csv"], ["x"]), ValueError),
        (lambda: list(files.read_chunks("hits.csv", ["absent"])), ValueError),
        (lambda: files.write("hits.csv", {"x": [1]}), FileExistsError),
        (lambda: files.write("absent/t.csv", {"x": [1]}), FileNotFoundError),
        (lambda: files.write("t.xlsx", {"x": [1]}), ValueError),
        (lambda: files.write("t.csv", {"x": [1], "y": [1, 2]}), ValueError),
        (lambda: tracks.fit_files("data.root", field=2), ValueError),
        (lambda: calo.Geometry.load("absent.npz"), FileNotFoundError),
        (lambda: stats.read_hs3("absent.json"), FileNotFoundError),
        (lambda: stats.Result.load("absent.fit"), FileNotFoundError),
    ],
)
def test_file_errors_are_library_errors_and_builtin_ones(call, builtin_type):
    with pytest.raises(femtobarn.Error) as raised:
        call()
    assert isinstance(raised.value, builtin_type)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
