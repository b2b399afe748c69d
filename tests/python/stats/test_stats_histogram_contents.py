"""Fits of histograms that are empty, sparse or subtracted, or that have axes for conditions."""

import hist
import numpy as np
import pytest
import scipy.stats as ss

from femtobarn import ArgumentError, stats
from femtobarn.stats import Exponential, Gaussian, Histogram, Observable, Parameter, Sum

X, Y = Observable("x", -6, 6), Observable("y", -2, 2)
EDGES = np.linspace(-6, 6, 25)
MEAN, SIGMA = Parameter("mean", 0.2, -3, 3), Parameter("sigma", 1.2, 0.1, 5)
PEAK = Gaussian(X, MEAN, SIGMA)
TOTAL = Parameter("n", 40, 0)
COUNTING = Sum([Gaussian(X, 0, 1)], yields=[TOTAL])


def make_histogram(counts, variances=None):
    return Histogram(counts, {"x": EDGES[: len(counts) + 1]}, variances)


def fill_histogram(x, weights):
    return make_histogram(*(np.histogram(x, EDGES, weights=weights**k)[0] for k in (1, 2)))


@pytest.mark.parametrize("variances", [None, np.zeros(24)])
def test_extended_fit_of_empty_histogram_gives_zero_yield(variances, device):
    empty = make_histogram(np.zeros(24), variances)
    template = make_histogram(np.arange(24.0))
    for model, statistic in (
        (COUNTING, "poisson"),
        (COUNTING, "chi_square"),
        ([(template, TOTAL)], "poisson"),
    ):
        result = stats.fit(model, empty, statistic=statistic, device=device)
        assert result.valid
        assert result.values["n"] == pytest.approx(0, abs=1e-6)
    with pytest.raises(ArgumentError, match="no events in range"):
        stats.fit(PEAK, empty, device=device)


def test_empty_conditional_category_lowers_shared_yield(device):
    channel = Sum([Gaussian(X, Y, 1)], yields=[TOTAL])
    counts = np.zeros((2, 2, 24))
    counts[0, :, 10:14] = 10
    edges = {"kind": [-0.5, 0.5, 1.5], "y": [-2, 0, 2], "x": EDGES}
    model = stats.Simultaneous("kind", {0: channel, 1: channel})
    result = stats.fit(model, Histogram(counts, edges), device=device)
    assert result.values["n"] == pytest.approx(40, rel=1e-5)


@pytest.mark.parametrize("statistic", ["poisson", "chi_square"])
@pytest.mark.parametrize("counts", [[-5, -9, -2], [4, -4, 0], [3, -9, 1]])
def test_non_positive_weight_sum_raises(counts, statistic):
    invalid, valid = make_histogram(counts, [9, 9, 9]), make_histogram([40, 50, 60], [9, 9, 9])
    for model in (PEAK, COUNTING):
        with pytest.raises(ArgumentError, match=r"weights.*must be positive"):
            stats.fit(model, invalid, statistic=statistic)
    for template, data in ((valid, invalid), (invalid, valid)):
        with pytest.raises(ArgumentError, match=r"weights.*must be positive"):
            stats.fit([(template, TOTAL)], data)
    edges = {"kind": [-0.5, 0.5, 1.5], "x": EDGES[:4]}
    combined = Histogram([valid.counts, invalid.counts], edges, np.full((2, 3), 9))
    with pytest.raises(ArgumentError, match=r"'kind' at 1 add up"):
        stats.fit(stats.Simultaneous("kind", {0: PEAK, 1: PEAK}), combined, statistic=statistic)


@pytest.mark.parametrize("scale", [1e-5, 1, 300])
def test_chi_square_of_sparse_weighted_bins_has_unit_pulls(scale):
    rng, pulls = np.random.default_rng(1), []
    model = Sum([PEAK], yields=[Parameter("n", 150 * scale, 0)])
    for _ in range(100):
        x = rng.normal(0, 1, rng.poisson(200))
        histogram = fill_histogram(x, scale * rng.exponential(1, len(x)))
        result = stats.fit(model, histogram, statistic="chi_square")
        assert result.valid
        truth = {"mean": 0, "sigma": 1, "n": 200 * scale}
        pulls.append([(result.values[name] - truth[name]) / result.errors[name] for name in truth])
    assert np.abs(np.mean(pulls, axis=0)).max() < 0.6
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=0.25)


def test_template_fit_is_invariant_under_weight_scale(device):
    rng = np.random.default_rng(2)
    x, weights = rng.normal(0, 1, 300), rng.uniform(0.5, 2, 300)
    template = fill_histogram(rng.normal(0, 1.1, 30_000), np.ones(30_000))
    yields = [
        stats.fit(
            [(template, Parameter("n", 300 * scale, 0))],
            fill_histogram(x, scale * weights),
            device=device,
        ).values["n"]
        / scale
        for scale in (1e-6, 1, 1e4)
    ]
    assert yields == pytest.approx([yields[1]] * 3, rel=1e-5)
    assert yields[1] == pytest.approx(weights.sum(), rel=0.02)


def test_template_fit_of_subtracted_histogram_has_unit_pulls():
    rng, pulls = np.random.default_rng(3), []
    fractions = np.diff(ss.norm.cdf(EDGES, 0, 2)) / np.diff(ss.norm.cdf([-6, 6], 0, 2))
    template = make_histogram(1e8 * fractions)
    for _ in range(200):
        on, off = rng.poisson(800 * fractions + 300), rng.poisson(300, 24)
        result = stats.fit([(template, TOTAL)], make_histogram(on - off, on + off))
        pulls.append((result.values["n"] - 800) / result.errors["n"])
    assert (np.mean(pulls), np.std(pulls)) == pytest.approx((0, 1), abs=0.2)


def test_zero_yield_template_alone_in_empty_bin_is_valid(device):
    templates = [
        (make_histogram([50, 50, 0]), Parameter("b", 10, 0)),
        (make_histogram([0, 50, 50]), Parameter("s", 10, 0)),
    ]
    result = stats.fit(templates, make_histogram([22, 18, 0]), device=device)
    assert result.valid
    assert result.values == pytest.approx({"b": 40, "s": 0}, abs=1e-3)


def test_template_with_large_negative_bins_raises():
    template = make_histogram([500, -200, 700], [500, 200, 700])
    with pytest.raises(ArgumentError, match="negative bins of template 0"):
        stats.fit([(template, TOTAL)], make_histogram([20, 0, 30]))


@pytest.mark.parametrize("form", ["poisson", "chi_square", "weighted", "templates"])
def test_no_bin_expects_a_negative_count_at_a_valid_minimum(form, device):
    counts = np.r_[np.full(9, 6.0), np.zeros(6), np.full(9, 6.0)]
    peak, flat = np.diff(ss.norm.cdf(EDGES, 0, 0.5)), np.full(24, 1 / 24)
    yields = [Parameter("s", 5), Parameter("b", 100, 0)]
    model = Sum([Gaussian(X, 0, 0.5), stats.Uniform(X)], yields=yields)
    if form == "templates":
        model = [(make_histogram(1e6 * f), n) for f, n in zip((peak, flat), yields, strict=True)]
    histogram = make_histogram(counts, 2 * counts if form == "weighted" else None)
    statistic = "chi_square" if form in ("chi_square", "weighted") else "poisson"
    result = stats.fit(model, histogram, statistic=statistic, device=device)
    assert result.valid
    assert result.at_limit
    assert result.values["s"] < -5
    assert (result.values["s"] * peak + result.values["b"] * flat).min() > -1e-4


def fill_categories(axis, labels):
    histogram = hist.Hist(hist.axis.Variable(EDGES, name="x"), axis)
    return histogram.fill(np.random.default_rng(4).normal(0, 1, len(labels)), labels)


def test_mistyped_category_axis_label_raises():
    model = stats.Simultaneous("kind", dict.fromkeys(["low", "mid", "high"], COUNTING))
    labels = ["low", "Mid", "high"] * 20
    growing = hist.axis.StrCategory([], growth=True, name="kind")
    with pytest.raises(ArgumentError, match=r"(?s)(?=.*'mid')(?=.*'Mid')"):
        stats.fit(model, fill_categories(growing, labels))
    fixed = hist.axis.StrCategory(["low", "mid", "high"], name="kind")
    with pytest.raises(ArgumentError, match=r"(?s)(?=.*'mid')(?=.*overflow)"):
        stats.fit(model, fill_categories(fixed, labels))
    numeric_model = stats.Simultaneous("kind", {11: COUNTING, 13: COUNTING})
    with pytest.raises(ArgumentError, match=r"(?s)(?=.*13)(?=.*31)"):
        stats.fit(
            numeric_model, fill_categories(hist.axis.IntCategory([11, 31], name="kind"), [11, 31])
        )


@pytest.mark.parametrize("labels", [["low", "mid"], ["low", "high"], ["high", "mid"]])
def test_named_category_missing_from_axis_has_no_events(labels):
    model = stats.Simultaneous("kind", dict.fromkeys(["low", "mid", "high"], COUNTING))
    histogram = fill_categories(hist.axis.StrCategory(labels, name="kind"), labels * 30)
    assert stats.fit(model, histogram).values["n"] == pytest.approx(20, rel=1e-5)


def test_yield_outside_numeric_category_axis_raises():
    model = stats.Simultaneous("kind", {0: COUNTING, 1: COUNTING})
    histogram = Histogram(np.ones((1, 24)), {"kind": [-0.5, 0.5], "x": EDGES})
    with pytest.raises(ArgumentError, match="no bin centred on 1"):
        stats.fit(model, histogram)
    result = stats.fit(model, histogram, ranges={"kind": (-0.5, 0.5)})
    assert result.values["n"] == pytest.approx(24, rel=1e-5)


def fill_with_condition(x, y, y_edges):
    return Histogram(np.histogram2d(x, y, [EDGES, y_edges])[0], {"x": EDGES, "y": y_edges})


def test_continuous_condition_is_averaged_over_bins(device):
    rng = np.random.default_rng(5)
    y = ss.truncexpon.rvs(2, -2, 2, size=100_000, random_state=rng)
    histogram = fill_with_condition(rng.normal(0.3 + y, 0.5), y, np.linspace(-2, 2, 6))
    result = stats.fit(Gaussian(X, MEAN + Y, SIGMA), histogram, device=device)
    for name, truth in {"mean": 0.3, "sigma": 0.5}.items():
        assert result.values[name] == pytest.approx(truth, abs=3 * result.errors[name])


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        ([-1, 1], [-2, 0, 2]),
        ([-1, 0, 1], [-1.5, -0.5, 0.5, 1.5]),
        ([-1.3, 0.7], [-2, -0.6, 0, 1.4]),
    ],
)
def test_discrete_condition_is_evaluated_at_bin_centres(values, edges, device):
    rng = np.random.default_rng(6)
    y = rng.choice(values, 20_000)
    histogram = fill_with_condition(rng.normal(0.3 + y, 0.5), y, edges)
    result = stats.fit(Gaussian(X, MEAN + Y, SIGMA), histogram, device=device)
    assert result.values["sigma"] == pytest.approx(0.5, abs=3 * result.errors["sigma"])


def test_edge_inside_bin_of_condition_raises():
    histogram = Histogram(np.ones((24, 4)), {"x": EDGES, "y": np.linspace(-2, 2, 5)})
    with pytest.raises(ArgumentError, match=r"Mapping by 'y' has an edge at 0\.3"):
        stats.fit(stats.Mapping(Y, [-2, 0.3, 2], [PEAK, Exponential(X, MEAN)]), histogram)
    with pytest.raises(ArgumentError, match=r"range of 'y' ends at 0\.3"):
        stats.fit(Gaussian(X, MEAN + Y, SIGMA), histogram, ranges={"y": (-2, 0.3)})
