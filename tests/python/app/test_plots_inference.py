"""The contents of the plots of yields, pulls, impacts, limits and test statistics."""

import io

import numpy as np
import pytest
from matplotlib.patches import StepPatch
from scipy.stats import chi2

from femtobarn import ArgumentError, plots, stats

COUNTS = {"signal region": [60, 31, 0], "$control$": [210]}


def fit_templates(mu="mu", extra_sample_count=0):
    shift = stats.NormSys("_scale$", 0.8, 1.2)
    samples = [
        stats.Sample("_signal", [4, 9, 0], modifiers=[stats.NormFactor(mu)]),
        stats.Sample("top", [50, 20, 1], errors=[3, 2, 0.2], modifiers=[shift]),
        *(stats.Sample(f"rare {k}", [0.01 * k, 0, 0]) for k in range(extra_sample_count)),
    ]
    control = [stats.Sample("top", [200], modifiers=[shift])]
    return stats.fit(stats.TemplateModel({"signal region": samples, "$control$": control}), COUNTS)


def get_steps(axes):
    return [patch.get_data() for patch in axes.patches if isinstance(patch, StepPatch)]


def get_legend_texts(figure):
    return [
        text.get_text() for text in (figure.axes[0].get_legend() or figure.legends[0]).get_texts()
    ]


def test_prefit_yields_show_stack_band_and_ratio():
    figure = plots.yields(fit_templates(), prefit=True)
    main_axes, ratio_axes, *_ = figure.axes
    top, signal, _, band = get_steps(main_axes)
    assert top.values == pytest.approx([50, 20, 1])
    assert signal.values - signal.baseline == pytest.approx([4, 9, 0])
    errors = np.hypot([10, 4, 0.2], [3, 2, 0.2])
    assert band.values - signal.values == pytest.approx(errors, rel=0.01)
    points, _, (bars,) = ratio_axes.containers[0]
    assert list(points.get_ydata()) == pytest.approx([60 / 54, 31 / 29, 0])
    assert bars.get_segments()[2][:, 1] == pytest.approx([0, chi2.ppf(0.841345, 2) / 2], abs=1e-4)
    assert get_legend_texts(figure) == ["Data", "_signal", "top", "Uncertainty"]
    figure.savefig(io.BytesIO(), format="svg")


def test_fit_plot_of_templates_merges_small_samples():
    result = fit_templates(extra_sample_count=12)
    figure = plots.fit(result, category="signal region")
    assert len(figure.axes) == 2
    assert "5 other samples" in get_legend_texts(figure)
    totals = stats.compute_yields(result).channels["signal region"].bin_totals
    assert get_steps(figure.axes[0])[-3].values == pytest.approx(totals)
    with pytest.raises(ArgumentError, match="channels is"):
        plots.yields(result, channels="validation region")


def test_blinded_channel_is_left_out():
    figure = plots.yields(fit_templates(stats.Parameter("mu", 1, -9, 9).blinded("key", 1)))
    assert [axes.get_title() for axes in figure.axes] == [
        "Blinded channels are left out\n$control$",
        "",
    ]


def test_pulls_and_impacts_show_ranked_numbers():
    result = fit_templates()
    (axes,) = plots.pulls(result, "_scale*").axes
    assert axes.lines[-1].get_xdata() == pytest.approx([result.values["_scale$"]])
    assert len(plots.pulls(result, leading=2).axes[0].get_yticks()) == 2
    impacts = stats.compute_impacts(result, "mu")
    figure = plots.impacts(impacts, leading=3)
    impact_axes, pull_axes = figure.axes
    assert [label.get_text() for label in impact_axes.get_yticklabels()] == impacts.names[:3]
    assert [bar.get_width() for bar in impact_axes.containers[0]] == [row.up for row in impacts[:3]]
    assert list(pull_axes.containers[0].lines[2][0].get_segments()[0][:, 0]) == pytest.approx(
        [impacts[0].pull - impacts[0].pull_error, impacts[0].pull + impacts[0].pull_error]
    )
    figure.savefig(io.BytesIO(), format="svg")


def test_limit_curve_crosses_threshold_at_limit():
    limit = stats.compute_upper_limit(fit_templates(), "mu", 0.9)
    observed, median, *_ = plots.limit(limit).axes[0].lines
    assert np.interp(limit.observed, *observed.get_data()) == pytest.approx(0.1, abs=1e-3)
    assert np.interp(limit.expected[2], *median.get_data()) == pytest.approx(0.1, abs=1e-3)


def test_limits_are_drawn_against_mass():
    result = fit_templates()
    low, high = (stats.compute_upper_limit(result, "mu", level) for level in (0.9, 0.95))
    observed, median = plots.limit({300: low, 200: low}, log=True).axes[0].lines
    assert observed.get_xydata().tolist() == [[200, low.observed], [300, low.observed]]
    assert list(median.get_ydata()) == [low.expected[2]] * 2
    with pytest.raises(ArgumentError, match="one level"):
        plots.limit({200: low, 300: high})


def test_yields_take_edges_and_labels():
    result, edges = fit_templates(), [100, 150, 200, 250]
    figure = plots.yields(result, edges=edges, xlabel="$m$ [GeV]", labels={"top": r"$t\bar{t}$"})
    assert get_steps(figure.axes[0])[0].edges.tolist() == edges
    assert [axes.get_xlabel() for axes in figure.axes[1::2]] == ["$m$ [GeV]", "Bin"]
    assert figure.axes[0].get_ylabel() == "Events / 50 GeV"
    assert r"$t\bar{t}$" in get_legend_texts(figure)
    with pytest.raises(ArgumentError, match="needs 4 ascending edges"):
        plots.yields(result, edges={"signal region": [1, 2]})


@pytest.mark.parametrize("compute", [stats.compute_cls, stats.compute_significance])
def test_toy_statistics_count_every_toy(compute):
    result = fit_templates()
    (axes,) = plots.toy_statistics(compute(result, "mu", n_toys=200, seed=1)).axes
    assert [steps.values.sum() for steps in get_steps(axes)] == [200] * 4
    with pytest.raises(ArgumentError, match="asymptotic"):
        plots.toy_statistics(compute(result, "mu"))


def test_scan_of_an_envelope_has_each_alternative():
    signal = stats.Sample("signal", [1, 5, 1], modifiers=[stats.NormFactor("mu")])
    models = {
        name: stats.TemplateModel({"region": [signal, stats.Sample("background", counts)]})
        for name, counts in (("_flat$", [20, 15, 10]), ("steep", [21, 13, 11]))
    }
    (axes,) = plots.scan(stats.fit_envelope(models, {"region": [19, 25, 11]}), "mu").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["Envelope", *models]
    envelope, *alternatives = (line.get_ydata() for line in axes.get_lines()[:3])
    np.testing.assert_allclose(envelope, np.min(alternatives, axis=0), atol=1e-6)
