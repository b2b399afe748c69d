"""Plots, printing, reruns and progress in a real IPython kernel, and progress on a terminal."""

import io
import sys

import nbclient
import nbformat
import numpy as np
import pytest

from femtobarn import _progress, stats

SETUP = """
import numpy as np
from femtobarn import _progress, files, plots, stats
x = stats.Observable("x", -5, 5)
"""
PARAMETER_CELL = 'mean = stats.Parameter("mean", 0, -1, 1)'
WRITING_CELL = """
files.write("events.csv", data)
result.save("result.fit")
plots.save(plots.fit(result, pulls=False, bins=5), "fit.svg")
"""
CELLS = {
    "setup": SETUP,
    "parameter": PARAMETER_CELL,
    "peak": "peak = stats.Gaussian(x, mean, 1)",
    "parameter_again": PARAMETER_CELL,
    "model": "model = stats.Sum([peak, stats.Gaussian(x, mean, 2)], fractions=[0.5]); model",
    "formula": "np.exp(-mean * x)",
    "result": "data = model.generate(200, seed=1); result = stats.fit(model, data); result",
    "duplicate": 'stats.Gaussian(x, stats.Parameter("a", 1), stats.Parameter("a", 1))',
    "last_plot": "plots.fit(result, pulls=False)",
    "inner_plot": "figure = plots.scan(result, 'mean')",
    "writing": WRITING_CELL,
    "writing_again": WRITING_CELL,
    "foreign_file": "files.write('foreign.csv', data)",
    "pyplot": "import matplotlib.pyplot as plt\nplots.fit(result, into=plt.subplots()[1])",
    "after_pyplot": "plots.fit(result, pulls=False)",
    "progress": "_progress._DELAY_SECONDS = 0\nstats.fit(model, data, minimizer='minuit');",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """The outputs of each of `CELLS`."""
    directory = tmp_path_factory.mktemp("notebook")
    (directory / "foreign.csv").write_text("x\n1\n")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(directory))
        patch.delenv("MPLBACKEND", raising=False)
        client = nbclient.NotebookClient(
            notebook,
            allow_errors=True,
            startup_timeout=300,
            resources={"metadata": {"path": directory}},
        )
        client.execute()
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


@pytest.mark.parametrize("name", ["last_plot", "inner_plot", "pyplot", "after_pyplot"])
def test_plot_appears_once(outputs, name):
    assert ["image/png" in output.get("data", {}) for output in outputs[name]] == [True]


def test_models_formulas_and_results_print_readably(outputs):
    assert "├─ 0.5: Gaussian(x, mean=mean, sigma=1)" in outputs["model"][0].data["text/plain"]
    assert "exp" in outputs["formula"][0].data["text/latex"]
    (table,) = outputs["result"]  # a short fit shows no progress
    assert "Valid" in table.data["text/html"]


def test_cells_can_be_run_again(outputs):
    assert outputs["writing"] == outputs["writing_again"] == []
    assert "two parameters are named 'a'" in outputs["duplicate"][0].evalue
    assert "exists" in outputs["foreign_file"][0].evalue


def test_progress_bar_is_removed_from_notebook(outputs):
    assert [output.data["text/html"] for output in outputs["progress"]] == [""]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream_type", "setting", "is_shown"),
    [(Terminal, "1", True), (Terminal, "0", False), (io.StringIO, "1", False)],
)
def test_native_progress_appears_only_on_terminal(monkeypatch, stream_type, setting, is_shown):
    model = stats.Gaussian(stats.Observable("x", -5, 5), stats.Parameter("mean", 0), 1)
    result = stats.fit(model, model.generate(1000, seed=1))
    update = _progress.ProgressBar.update

    def update_and_interrupt(bar, completed):
        update(bar, completed)
        raise KeyboardInterrupt

    monkeypatch.setattr(_progress.ProgressBar, "update", update_and_interrupt)
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FEMTOBARN_PROGRESS", setting)
    monkeypatch.setattr(sys, "stderr", stream := stream_type())
    with pytest.raises(KeyboardInterrupt):
        result.scan("mean", np.linspace(-0.1, 0.1, 500_000))
    assert ("Scan" in stream.getvalue()) == is_shown
    assert _progress.ProgressBar._outermost is None
