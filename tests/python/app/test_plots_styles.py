"""Labels, axes and styles of plots, and that nothing overlaps once they are drawn."""

import io
import itertools
import sys
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure

from femtobarn import ArgumentError, files, plots, stats

X = stats.Observable("$x^$", 0, 10)  # invalid LaTeX


@pytest.fixture(scope="module")
def result():
    peaks = [
        stats.Gaussian(X, mean, stats.Parameter(f"sigma{mean}", 0.7, 0.1)) for mean in (1, 5, 9)
    ]
    yields = [stats.Parameter(f"$n^{k}^$", 500, 0) for k in range(3)]
    model = stats.Sum(peaks, yields=yields)
    return stats.fit(model, model.generate(seed=1))


def render_figure(figure):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # missing glyphs and collapsed layouts
        figure.canvas.draw()


def list_visible_texts(axes):
    texts = [axes.xaxis.label, axes.yaxis.label, axes.title, axes.yaxis.get_offset_text()]
    for axis in (axes.xaxis, axes.yaxis):
        lower, upper = sorted(axis.get_view_interval())
        texts += [
            tick.label1 for tick in axis.get_major_ticks() if lower <= tick.get_loc() <= upper
        ]
    return [text for text in texts if text.get_visible() and text.get_text()]


@pytest.mark.parametrize("style", ["default", "ATLAS", "cms", "LHCb"])
def test_legend_covers_no_data_and_labels_do_not_overlap(result, style):
    with plots.use_style(style):
        figure = plots.fit(result, log=style == "cms", xlabel=r"$m_{\mu\mu}$ [GeV]", title="Title")
        render_figure(figure)
        axes = figure.axes[0]
        legend_box = axes.get_legend().get_window_extent()
        bar_ends = np.concatenate(axes.collections[0].get_segments())
        points = np.concatenate([bar_ends, *(line.get_xydata() for line in axes.lines)])
        assert not legend_box.count_contains(axes.transData.transform(points))
        assert axes.bbox.count_contains(legend_box.corners()) == 4
        boxes = [
            text.get_window_extent() for item in figure.axes for text in list_visible_texts(item)
        ]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert axes.get_ylabel() == "Events / 0.25 GeV"


def test_only_labels_of_caller_are_latex(result):
    figure = plots.fit(result, labels=[r"$J/\psi$"], unit="$c$")
    texts = figure.axes[0].get_legend().get_texts()[2:]
    assert [text.get_parse_math() for text in texts] == [True, False, False]
    assert texts[1].get_text() == "Gaussian ($n^1^$)"
    assert figure.axes[1].get_xlabel() == r"\$x^\$ [$c$]"
    figure.savefig(io.BytesIO(), format="pdf")
    with pytest.raises(ArgumentError, match=r"xlabel .* not valid LaTeX"):
        plots.fit(result, xlabel=r"$\nothing$")


def test_plot_draws_into_given_axes(result):
    first, second, third, fourth = Figure().subplots(4)
    figure = plots.fit(result, into=first, xlabel="mass")
    assert (len(figure.axes), first.get_xlabel()) == (4, "mass")
    plots.fit(result, into=(second, third), bins=7)
    assert len(third.containers[0]) == 7
    assert len(plots.fit(result, into=fourth, pulls=True).axes) == 5
    assert len(plots.fit(result, pulls=False).axes) == 1
    for target in ("axes", [first, second, third]):
        with pytest.raises(ArgumentError, match="into"):
            plots.fit(result, into=target)


def test_stack_ends_at_total_and_band_surrounds_it(result):
    axes = plots.fit(result, components="stacked", band=True, bins=10, pulls=False).axes[0]
    grid, total = axes.lines[1].get_data()
    band, top, _, bottom = (item.get_paths()[0].vertices for item in axes.collections[-4:])
    projection = stats.project(result, band=True, bins=10)
    for vertices, expected in (
        (top, total),
        (bottom, projection.components[2].curve),
        (band, total + projection.curve_errors),
    ):
        assert [vertices[vertices[:, 0] == x, 1].max() for x in grid[::40]] == pytest.approx(
            expected[::40]
        )


def test_style_without_mplhep_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "mplhep", None)
    with pytest.raises(ArgumentError, match="pip install mplhep"):
        plots.use_style("CMS")
    with pytest.raises(ArgumentError, match="style is 'nothing'"):
        plots.use_style("nothing")


def test_command_takes_style_log_and_xlabel(cli, cli_error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.write("x.csv", {"x": np.random.default_rng(1).normal(size=500)})
    command = ["fit", "x.csv", "--column", "x", "--model", "gaussian"]
    assert "--plot" in cli_error(*command, "--log")
    assert "--style" in cli_error(*command, "--plot", "a.svg", "--style", "nothing")
    assert "--xlabel" in cli_error(*command, "--plot", "a.svg", "--xlabel", "$^$")
    cli(*command, "--plot", "a.svg", "--style", "LHCb", "--log", "--xlabel", "$m$ [MeV]")
    image = (tmp_path / "a.svg").read_text()
    assert all(text in image for text in ("$m$ [MeV]", "Termes", "Events / 0.25 MeV"))
