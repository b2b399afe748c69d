"""Histograms of the UHI protocol (hist, boost-histogram, uproot) as data and as templates."""

import boost_histogram as bh
import hist
import numpy as np
import pandas as pd
import pytest
import uproot

from femtobarn import ArgumentError, stats
from femtobarn.stats import Gaussian, Histogram

X, Y = stats.Observable("x", -4, 4), stats.Observable("y", -3, 3)
MEAN, SIGMA = stats.Parameter("mean", 0.1, -2, 2), stats.Parameter("sigma", 1.2, 0.2, 3)
MODEL = Gaussian(X, MEAN, SIGMA)
JOINT = stats.Product([MODEL, Gaussian(Y, -MEAN, 2)])
X_EDGES, Y_EDGES = np.array([-4, -1.5, -0.5, 0, 1, 2, 4]), np.linspace(-3, 3, 5)
X_VALUES, Y_VALUES = np.random.default_rng(1).normal(
    0.2, 1.5, (2, 900)
)  # some are in the flow bins
WEIGHTS = np.random.default_rng(2).uniform(0.5, 3, 900)
COUNTS = np.histogram(X_VALUES, X_EDGES)[0]


def assert_same_fit(model, histogram, reference, **options):
    actual, expected = (
        stats.fit(model, histogram, **options),
        stats.fit(model, reference, **options),
    )
    assert expected.valid
    assert actual.nll == pytest.approx(expected.nll, rel=1e-9)
    assert actual.values == pytest.approx(expected.values, rel=1e-6)
    assert actual.errors == pytest.approx(expected.errors, rel=1e-6)


@pytest.fixture(params=["hist", "boost", "uproot"])
def fill_histogram(request, tmp_path):
    def fill(*columns, weight=None):
        axes = [bh.axis.Variable(edges) for edges in (X_EDGES, Y_EDGES)[: len(columns)]]
        histogram = bh.Histogram(*axes, storage=bh.storage.Weight()).fill(*columns, weight=weight)
        if request.param != "uproot":
            return hist.Hist(histogram) if request.param == "hist" else histogram
        with uproot.recreate(tmp_path / "h.root") as file:
            file["h"] = histogram
        with uproot.open(tmp_path / "h.root") as file:
            return file["h"]

    return fill


@pytest.mark.parametrize("statistic", ["poisson", "chi_square"])
def test_uhi_counts_and_weights_match_native_histogram(fill_histogram, statistic):
    assert_same_fit(
        MODEL, fill_histogram(X_VALUES), Histogram(COUNTS, {"x": X_EDGES}), statistic=statistic
    )
    sums, squares = (np.histogram(X_VALUES, X_EDGES, weights=w)[0] for w in (WEIGHTS, WEIGHTS**2))
    reference = Histogram(sums, {"x": X_EDGES}, squares)
    assert_same_fit(MODEL, fill_histogram(X_VALUES, weight=WEIGHTS), reference, statistic=statistic)


def test_unnamed_axes_match_in_order_or_raise_if_ambiguous(fill_histogram):
    counts = np.histogram2d(X_VALUES, Y_VALUES, [X_EDGES, Y_EDGES])[0]
    assert_same_fit(
        JOINT, fill_histogram(X_VALUES, Y_VALUES), Histogram(counts, {"x": X_EDGES, "y": Y_EDGES})
    )
    ambiguous = stats.Product([Gaussian(stats.Observable(name, -4, 4), MEAN, 1) for name in "xy"])
    swapped = stats.Product([Gaussian(Y, 0, 1), MODEL])
    for model in (ambiguous, swapped, MODEL):
        with pytest.raises(ArgumentError, match="cannot match the histogram's 2 unnamed axes"):
            stats.fit(model, fill_histogram(X_VALUES, Y_VALUES))


def test_named_axes_match_in_any_order():
    named = (
        hist.Hist.new.Var(Y_EDGES, name="y")
        .Var(X_EDGES, name="x")
        .Double()
        .fill(Y_VALUES, X_VALUES)
    )
    counts = np.histogram2d(X_VALUES, Y_VALUES, [X_EDGES, Y_EDGES])[0]
    assert_same_fit(JOINT, named, Histogram(counts, {"x": X_EDGES, "y": Y_EDGES}))
    with pytest.raises(ArgumentError, match="'y' is not an observable"):
        stats.fit(MODEL, named)
    with pytest.raises(ArgumentError, match="a template has the axes"):
        stats.fit([(named.project("x", "y"), stats.Parameter("n", 900))], named)


@pytest.mark.parametrize("labels", [("b", "other", "a"), (13, 12, 10)])
def test_category_axes_match_numeric_axes(labels):
    kind = hist.axis.StrCategory if isinstance(labels[0], str) else hist.axis.IntCategory
    histogram = hist.Hist(hist.axis.Variable(X_EDGES), kind(labels, name="kind"))
    histogram.fill(X_VALUES, np.repeat(labels, 300))
    shapes = MODEL, Gaussian(X, -MEAN, 1)
    model = stats.Simultaneous("kind", {labels[2]: shapes[0], labels[0]: shapes[1]})
    counts = [np.histogram(sample, X_EDGES)[0] for sample in (X_VALUES[600:], X_VALUES[:300])]
    reference = Histogram(counts, {"kind": [-0.5, 0.5, 1.5], "x": X_EDGES})
    expected = stats.fit(stats.Simultaneous("kind", dict(enumerate(shapes))), reference)
    actual = stats.fit(model, histogram)
    assert actual.values == pytest.approx(expected.values, rel=1e-6)
    assert actual.excluded_by_category == np.histogram(X_VALUES[300:600], X_EDGES)[0].sum()


def test_uhi_templates_match_native_templates(fill_histogram):
    samples = Y_VALUES / 2, Y_VALUES * 2
    yields = [stats.Parameter(name, 400, 0) for name in "sb"]
    reference = [
        Histogram(np.histogram(s, X_EDGES)[0], {"x": X_EDGES}) for s in (X_VALUES, *samples)
    ]
    expected = stats.fit(list(zip(reference[1:], yields, strict=True)), reference[0])
    for data in (fill_histogram(X_VALUES), reference[0]):
        actual = stats.fit(list(zip(map(fill_histogram, samples), yields, strict=True)), data)
        assert actual.values == pytest.approx(expected.values, rel=1e-6)


def test_histograms_without_counts_or_variances_raise():
    axis = bh.axis.Variable(X_EDGES)
    with pytest.raises(ArgumentError, match="has no variances"):
        stats.fit(MODEL, bh.Histogram(axis).fill(X_VALUES, weight=WEIGHTS))
    with pytest.raises(ArgumentError, match="holds means"):
        stats.fit(
            MODEL, bh.Histogram(axis, storage=bh.storage.Mean()).fill(X_VALUES, sample=Y_VALUES)
        )


def test_data_frame_is_not_treated_as_histogram():
    assert_same_fit(MODEL, pd.DataFrame({"x": X_VALUES, "variances": Y_VALUES}), {"x": X_VALUES})
