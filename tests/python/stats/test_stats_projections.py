"""Bins, signal regions, error bands and asymmetries of projections, against closed forms."""

import pickle

import numpy as np
import pytest
from scipy.stats import binom, binomtest, norm, truncnorm

from femtobarn import ArgumentError, stats
from femtobarn.stats import Gaussian, Observable, Parameter, Product, Sum, Uniform

X, Y, TAG = Observable("x", -10, 10), Observable("y", -2, 2), Observable("q", -1, 1)
MEAN, SIGMA = Parameter("mean", 0.2, -3, 3), Parameter("sigma", 1, 0.2, 3)


def fit_generated(model, event_count=None, **options):
    data = model.generate(event_count, seed=1, **options)
    return data, stats.fit(model, data)


@pytest.fixture(scope="module")
def peak_fit():
    peak = Product([Gaussian(X, MEAN, 1), Gaussian(Y, 0, 0.4)])
    yields = [Parameter("n_peak", 800, 0), Parameter("n_flat", 2000, 0)]
    return fit_generated(Sum([peak, Product([Uniform(X), Uniform(Y)])], yields=yields))


@pytest.mark.parametrize(
    ("lower", "upper"), [(5.0, 5.6), (0.3, 12), (-np.pi, np.pi), (60.013, 119.98), (2e-9, 9e-9)]
)
def test_default_bin_width_is_round(lower, upper):
    x = Observable("x", lower, upper)
    _, result = fit_generated(Gaussian(x, Parameter("mean", lower), upper - lower), 3000)
    projection = stats.project(result)
    width, widths = projection.reference_width, np.diff(projection.edges)
    assert round(width / 10 ** np.floor(np.log10(width * 1.001)), 9) in (1, 2, 2.5, 5)
    assert projection.edges[[0, -1]].tolist() == [lower, upper]
    assert widths[1:-1] == pytest.approx(width)
    assert widths / width == pytest.approx(1, abs=0.5 + 1e-6)
    assert 20 <= len(widths) <= 80
    assert projection.counts.sum() == 3000


def test_edges_may_be_unequal_and_cover_part_of_range():
    data, result = fit_generated(Gaussian(X, MEAN, 1), 500)
    edges = [-1, 0, 0.25, 2]
    projection = stats.project(result, bins=edges)
    assert projection.counts.tolist() == np.histogram(data["x"], edges)[0].tolist()
    assert projection.expected == pytest.approx(
        500 * np.diff(norm.cdf(edges, result.values["mean"]))
    )
    assert stats.project(result, bins=[-20, 0, 20]).edges.tolist() == [-10, 0, 10]
    for invalid_edges in ([1], [1, 0], [0, np.nan], [20, 30]):
        with pytest.raises(ArgumentError, match="bins"):
            stats.project(result, bins=invalid_edges)


@pytest.mark.parametrize("is_template", [False, True])
def test_histogram_is_rebinned_and_sliced_at_its_edges(is_template):
    edges = {"x": np.arange(-10.0, 11, 5), "y": np.arange(-2.0, 3)}
    counts = np.arange(10, 26).reshape(4, 4)
    total = Parameter("n", 100, 0)
    flat = Sum([Product([Uniform(X), Uniform(Y)])], yields=[total])
    model = [(stats.Histogram(np.full((4, 4), 1e6), edges), total)] if is_template else flat
    result = stats.fit(model, stats.Histogram(counts, edges))
    projection = stats.project(result, observable="x", bins=[-5, 5, 10], ranges={"y": (0, 1)})
    assert projection.counts.tolist() == [counts[1:3, 2].sum(), counts[3, 2]]
    assert projection.expected == pytest.approx(result.values["n"] * np.array([2, 1]) / 16)
    with pytest.raises(ArgumentError, match="inside the histogram's bin"):
        stats.project(result, observable="x", bins=[-5, 1, 10])
    with pytest.raises(ArgumentError, match="inside the bin"):
        stats.project(result, observable="x", ranges={"y": (0, 0.5)})


def test_signal_region_selects_events_and_integrates_model(peak_fit):
    data, result = peak_fit
    projection = stats.project(result, observable="y", bins=8, ranges={"x": [(-1, 1), (5, np.inf)]})
    is_selected = (np.abs(data["x"]) <= 1) | (data["x"] >= 5)
    assert (
        projection.counts.tolist() == np.histogram(data["y"][is_selected], 8, (-2, 2))[0].tolist()
    )
    values, (peak, flat) = result.values, projection.components
    fraction = np.diff(norm.cdf([-1, 1], values["mean"])) + norm.sf(5, values["mean"])
    assert peak.curve == pytest.approx(
        values["n_peak"] * fraction * truncnorm.pdf(projection.grid, -5, 5, 0, 0.4)
    )
    assert flat.expected == pytest.approx(values["n_flat"] * 7 / 20 / 8)
    assert (peak.label, flat.label) == ("Gaussian (n_peak)", "Uniform (n_flat)")
    for ranges, message in (
        ({"z": (0, 1)}, "no variable 'z'"),
        ({"x": (11, 12)}, "select nothing"),
    ):
        with pytest.raises(ArgumentError, match=message):
            stats.project(result, observable="y", ranges=ranges)


@pytest.mark.parametrize("is_extended", [False, True])
def test_cut_on_condition_averages_over_remaining_events(is_extended):
    shape = Gaussian(X, MEAN + Y, 1)
    model = Sum([shape], yields=[Parameter("n", 400, 0)]) if is_extended else shape
    _, result = fit_generated(model, 400, conditions={"y": np.tile([-1.0, 0.5, 1, 1], 100)})
    projection = stats.project(result, ranges={"y": (0, 2)})
    offsets = projection.grid - result.values["mean"]
    assert projection.counts.sum() == 300
    assert projection.curve == pytest.approx(
        100 * norm.pdf(offsets, 0.5) + 200 * norm.pdf(offsets, 1), rel=1e-3
    )


def test_cut_on_mapping_selector_must_be_at_an_edge():
    model = stats.Mapping(Y, [-2, 0, 2], [Gaussian(X, MEAN, 1), Gaussian(X, MEAN, 2)])
    _, result = fit_generated(model, 400, conditions={"y": [-1, 1, 1, 1]})
    assert stats.project(result, ranges={"y": (0, 2)}).counts.sum() == 300
    with pytest.raises(ArgumentError, match="inside the Mapping's bin"):
        stats.project(result, ranges={"y": (0.5, 2)})


def test_band_is_linear_propagation_of_covariance():
    _, result = fit_generated(
        Sum([Gaussian(X, MEAN, SIGMA), Uniform(X)], fractions=[Parameter("f", 0.4, 0, 1)]), 2000
    )
    projection = stats.project(result, band=True)
    mean, sigma, fraction = (result.values[name] for name in ("mean", "sigma", "f"))
    z, peak = (projection.grid - mean) / sigma, norm.pdf(projection.grid, mean, sigma)
    slopes = {
        "mean": fraction * peak * z / sigma,
        "sigma": fraction * peak * (z**2 - 1) / sigma,
        "f": peak - 1 / 20,
    }
    jacobian = 2000 * np.array([slopes[name] for name in result.values])
    expected = np.sqrt(np.einsum("ik,ij,jk->k", jacobian, np.asarray(result.covariance), jacobian))
    assert projection.curve_errors == pytest.approx(expected, rel=2e-3)
    assert stats.project(result).curve_errors.size == 0


def make_tagged_model(kind, amplitude):
    """Return a model with the asymmetry amplitude * sin(pi x / 5) between q = 1 and q = -1."""

    def make_density(sign):
        return 1 + sign * amplitude * stats.sin(np.pi * X / 5)

    if kind == "condition":
        return stats.Formula(X, make_density(TAG))
    labels = {"numbers": (1, -1), "names": ("B0", "B0bar"), "parts": ("B0", "B0bar")}[kind]
    shapes = [stats.Formula(X, make_density(sign)) for sign in (1, -1)]
    return stats.Simultaneous("q", dict(zip(labels, shapes, strict=True)))


def draw_tagged_events():
    rng = np.random.default_rng(2)
    x = rng.uniform(-10, 10, 3000)
    return x, np.where(rng.random(3000) < (1 + 0.6 * np.sin(np.pi * x / 5)) / 2, 1, -1)


@pytest.mark.parametrize("kind", ["condition", "numbers", "names", "parts"])
def test_asymmetry_matches_binomial_reference(kind):
    x, q = draw_tagged_events()
    data = {"x": x, "q": np.where(q > 0, "B0", "B0bar") if kind == "names" else q}
    if kind == "parts":
        data = {"B0": {"x": x[q > 0]}, "B0bar": {"x": x[q < 0]}}
    result = stats.fit(make_tagged_model(kind, Parameter("a", 0.1, -1, 1)), data)
    asymmetry = stats.project_asymmetry(result, "q", bins=10, band=True)
    positive, negative = (np.histogram(x[q == sign], 10, (-10, 10))[0] for sign in (1, -1))
    totals, offset = positive + negative, q.mean()
    assert asymmetry.values == pytest.approx((positive - negative) / totals)
    wave = np.sin(np.pi * asymmetry.grid / 5)
    denominator = 1 + offset * result.values["a"] * wave
    assert asymmetry.curve == pytest.approx(
        (offset + result.values["a"] * wave) / denominator, abs=1e-7
    )
    slope = wave * (1 - offset**2) / denominator**2
    assert asymmetry.curve_errors == pytest.approx(np.abs(slope) * result.errors["a"], abs=1e-5)
    intervals = [
        binomtest(k, n).proportion_ci(0.682689, "wilson")
        for k, n in zip(positive, totals, strict=True)
    ]
    ends = np.c_[
        asymmetry.values - asymmetry.lower_errors, asymmetry.values + asymmetry.upper_errors
    ]
    assert ends == pytest.approx(2 * np.array(intervals) - 1, abs=1e-6)
    deviances = 2 * (
        binom.logpmf(positive, totals, positive / totals)
        - binom.logpmf(positive, totals, (1 + asymmetry.expected) / 2)
    )
    assert asymmetry.pulls == pytest.approx(
        np.sign(asymmetry.values - asymmetry.expected) * np.sqrt(deviances), abs=1e-5
    )
    labels = ("B0bar", "B0") if kind in ("names", "parts") else (-1, 1)
    reversed_asymmetry = stats.project_asymmetry(result, "q", between=labels, bins=10)
    assert pickle.loads(pickle.dumps(reversed_asymmetry)).values == pytest.approx(-asymmetry.values)


def test_asymmetry_of_tag_product_omits_untagged_events():
    x, q = draw_tagged_events()
    flavour = np.tile([1, -1, 0], 1000)
    density = 1 + TAG * Observable("f", -1, 1) * Parameter("a", 0.1, -1, 1) * stats.sin(
        np.pi * X / 5
    )
    result = stats.fit(stats.Formula(X, density), {"x": x, "q": q * flavour, "f": flavour})
    asymmetry = stats.project_asymmetry(result, ["q", "f"], bins=5)
    sums, counts = (
        np.histogram(x[flavour != 0], 5, (-10, 10), weights=w[flavour != 0])[0] for w in (q, q**2)
    )
    assert asymmetry.values == pytest.approx(sums / counts)


def test_modelled_tag_is_selected_and_projected():
    q = stats.Category("q", {"B0": 1, "untagged": 0, "B0bar": -1})
    offset, amplitude = Parameter("c", 0.1, -0.4, 0.4), Parameter("a", 0.5, -0.6, 0.6)
    model = stats.Formula([X, q], 1 + q * (offset + amplitude * stats.sin(np.pi * X / 5)))
    data, result = fit_generated(model, 3000)
    c, a = result.values["c"], result.values["a"]
    for options in ({}, {"between": ("B0", "B0bar")}):
        asymmetry = stats.project_asymmetry(result, "q", bins=4, **options)
        assert asymmetry.curve == pytest.approx(c + a * np.sin(np.pi * asymmetry.grid / 5))
        sums, counts = (
            np.histogram(data["x"], 4, (-10, 10), weights=1.0 * data["q"] ** k)[0] for k in (1, 2)
        )
        assert asymmetry.values == pytest.approx(sums / counts)
    assert stats.project(result).counts.sum() == 3000
    projection = stats.project(result, observable="q")
    assert projection.counts.tolist() == [np.sum(data["q"] == value) for value in (-1, 0, 1)]
    assert projection.expected == pytest.approx(1000 * np.array([1 - c, 1, 1 + c]))


def test_forward_backward_asymmetry_with_weights():
    model = stats.Formula([X, Y], 1 + Parameter("a", 0.5, -1, 1) * X * Y / 20)
    data = model.generate(2000, seed=1)
    weights = np.random.default_rng(1).uniform(0.5, 2, 2000)
    result = stats.fit(model, data, weights=weights)
    asymmetry = stats.project_asymmetry(result, "y", bins=[2, 10])
    assert asymmetry.curve == pytest.approx(result.values["a"] * asymmetry.grid / 20)
    signs, weights = np.sign(data["y"][data["x"] > 2]), weights[data["x"] > 2]
    mean = np.average(signs, weights=weights)
    assert asymmetry.values == pytest.approx([mean])
    assert asymmetry.upper_errors == pytest.approx(
        np.linalg.norm(weights * (signs - mean)) / weights.sum()
    )


def test_blinded_asymmetry_and_region_have_only_pulls():
    x, q = draw_tagged_events()
    amplitude = Parameter("a", 0.1, -1, 1).blinded("phrase", 0.2)
    result = stats.fit(make_tagged_model("condition", amplitude), {"x": x, "q": q})
    asymmetry = stats.project_asymmetry(result, "q", band=True)
    region = stats.project(result, ranges={"q": (1, 1)}, band=True)
    for numbers in (asymmetry, region):
        assert numbers.is_blinded
        for name in ("lower_errors", "upper_errors", "curve", "curve_errors", "expected"):
            assert getattr(numbers, name).size == 0
        assert np.abs(numbers.pulls).max() < 4
    assert asymmetry.values.size == region.counts.size == 0


def test_asymmetry_needs_two_samples(peak_fit):
    for tag, options, message in (
        (None, {}, "tag is missing"),
        ("z", {"observable": "x"}, "no variable 'z'"),
        ("y", {"ranges": {"y": (0.5, 1)}}, "negative sample"),
        ("y", {"between": (1, 1)}, "two different values"),
    ):
        with pytest.raises(ArgumentError, match=message):
            stats.project_asymmetry(peak_fit[1], tag, **options)
