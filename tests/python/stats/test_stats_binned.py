"""Binned likelihoods, chi-squares and templates."""

import numpy as np
import pytest
import scipy.stats as ss
import stats_reference as reference
from scipy.optimize import least_squares
from scipy.special import xlogy

from femtobarn import stats
from femtobarn.stats import Gaussian, Histogram, Observable, Parameter, Sum

X = Observable("x", -4, 5)
EDGES = np.array([-4, -3.9, -2, -1, 0, 0.5, 1, 2, 5])
COUNTS = np.histogram(np.random.default_rng(1).normal(0.3, 1.1, 2000), EDGES)[0]
MEAN, SIGMA = Parameter("mean", 0.2), Parameter("sigma", 1.2, 0.01, 9)
SHAPES = {
    "closed form": Gaussian(X, MEAN, SIGMA),
    "formula": stats.Formula(X, stats.exp(-0.5 * ((X - MEAN) / SIGMA) ** 2)),
    "convolution": stats.Convolution(Gaussian(X, MEAN, 0.6 * SIGMA), Gaussian(X, 0, 0.8 * SIGMA)),
}


def compute_bin_fractions(mean, sigma, edges=EDGES):
    integrals = np.diff(ss.norm.cdf(edges, mean, sigma))
    return integrals / integrals.sum()


def compute_deviance(counts, expected):
    return np.sum(expected - counts + xlogy(counts, counts / expected))


def assert_likelihood(likelihood, compute_nll):
    start = likelihood.start
    assert likelihood(start) == pytest.approx(compute_nll(*start), rel=1e-7)
    reference.assert_derivatives(
        likelihood,
        start,
        start,
        *reference.differentiate(lambda p: compute_nll(*p), start, 1e-3 * start),
    )


@pytest.mark.parametrize("name", SHAPES)
def test_density_is_integrated_over_each_bin(name, device):
    assert COUNTS[0] == 0
    histogram = Histogram(COUNTS, {"x": EDGES})
    baseline = stats.Likelihood(SHAPES[name], histogram, device=device)
    assert_likelihood(
        baseline, lambda *p: compute_deviance(COUNTS, COUNTS.sum() * compute_bin_fractions(*p))
    )
    extended = stats.Likelihood(
        Sum([SHAPES[name]], yields=[Parameter("n", 1900)]), histogram, device=device
    )
    assert_likelihood(
        extended,
        lambda mean, sigma, n: compute_deviance(COUNTS, n * compute_bin_fractions(mean, sigma)),
    )
    for likelihood in (baseline, extended):
        # The first bin expects under one event, so it is merged with the second.
        result = stats.fit(likelihood)
        edges, counts = np.delete(EDGES, 1), np.r_[COUNTS[:2].sum(), COUNTS[2:]]
        scale = np.sqrt(
            COUNTS.sum() * compute_bin_fractions(*list(result.values.values())[:2], edges)
        )
        chi2 = (
            2
            * least_squares(
                lambda p, counts=counts, edges=edges, scale=scale: (
                    (counts - p[2] * compute_bin_fractions(*p[:2], edges)) / scale
                ),
                [0.3, 1.1, 2000],
            ).cost
        )
        assert result.goodness_of_fit() == pytest.approx((chi2, 4, ss.chi2.sf(chi2, 4)), rel=1e-3)


def test_peak_narrower_than_bin_is_integrated(device):
    model = Sum(
        [stats.Voigtian(X, 0.7, 1e-6, 1e-4), stats.Uniform(X)],
        yields=[Parameter("s", 10), Parameter("b", 10)],
    )
    counts = 100 * np.diff(EDGES) + 500 * (EDGES[:-1] == 0.5)
    result = stats.fit(model, Histogram(counts, {"x": EDGES}), device=device)
    assert result.values == pytest.approx({"s": 500, "b": 900}, rel=1e-5)


@pytest.mark.parametrize("variances", [None, COUNTS + 1.0])
def test_chi_square_matches_reference(variances, device):
    def compute_half_chi2(*p):
        expected = COUNTS.sum() * compute_bin_fractions(*p)
        return np.sum((COUNTS - expected) ** 2 / (expected if variances is None else variances)) / 2

    histogram = Histogram(COUNTS, {"x": EDGES}, variances)
    assert_likelihood(
        stats.Likelihood(SHAPES["closed form"], histogram, statistic="chi_square", device=device),
        compute_half_chi2,
    )


def test_weighted_histogram_errors_scale_with_weights(device):
    model = Sum([SHAPES["closed form"]], yields=[Parameter("n", 1900)])
    baseline = stats.fit(model, Histogram(COUNTS, {"x": EDGES}), device=device)
    scaled = stats.fit(model, Histogram(3 * COUNTS, {"x": EDGES}, 9 * COUNTS), device=device)
    assert scaled.errors["n"] == pytest.approx(3 * baseline.errors["n"], rel=1e-3)
    assert scaled.errors["mean"] == pytest.approx(baseline.errors["mean"], rel=0.03)


def test_ranges_exclude_bins(device):
    likelihood = stats.Likelihood(
        SHAPES["closed form"], Histogram(COUNTS, {"x": EDGES}), ranges={"x": (-2, 2)}, device=device
    )
    assert (likelihood.events, likelihood.excluded) == (
        COUNTS[2:7].sum(),
        COUNTS.sum() - COUNTS[2:7].sum(),
    )
    assert_likelihood(
        likelihood,
        lambda *p: compute_deviance(
            COUNTS[2:7], COUNTS[2:7].sum() * compute_bin_fractions(*p, EDGES[2:8])
        ),
    )


def test_two_axes_and_categories_match_reference(device):
    counts = np.array([COUNTS, COUNTS[::-1] // 2])
    y = Observable("y", 0, 3)
    joint = stats.Product([SHAPES["closed form"], stats.Exponential(y, Parameter("slope", 0.3))])

    def compute_nll(mean, sigma, slope):
        y_fractions = np.diff(np.exp(slope * np.array([0, 2, 3]))) / np.expm1(3 * slope)
        return compute_deviance(
            counts, counts.sum() * np.outer(y_fractions, compute_bin_fractions(mean, sigma))
        )

    assert_likelihood(
        stats.Likelihood(joint, Histogram(counts, {"y": [0, 2, 3], "x": EDGES}), device=device),
        compute_nll,
    )

    simultaneous = stats.Simultaneous(
        "kind", {0: Gaussian(X, MEAN, SIGMA), 1: Gaussian(X, -MEAN, SIGMA)}
    )
    likelihood = stats.Likelihood(
        simultaneous, Histogram(counts.T, {"x": EDGES, "kind": [-0.5, 0.5, 1.5]}), device=device
    )
    assert_likelihood(
        likelihood,
        lambda m, s: sum(
            compute_deviance(row, row.sum() * compute_bin_fractions(sign * m, s))
            for row, sign in zip(counts, (1, -1), strict=True)
        ),
    )


def run_template_fit(seed, device, simulated=300):
    rng = np.random.default_rng(seed)
    edges = np.linspace(-4, 5, 13)
    peak, flat = compute_bin_fractions(0, 1, edges), np.full(12, 1 / 12)
    counts, *samples = (
        rng.poisson(m) for m in (600 * peak + 900 * flat, simulated * peak, simulated * flat)
    )
    yields = Parameter("s", 500, 0, 1e4), Parameter("b", 500, 0, 1e4)
    templates = [(Histogram(s, {"x": edges}), y) for s, y in zip(samples, yields, strict=True)]
    return (
        stats.fit(templates, Histogram(counts, {"x": edges}), device=device),
        counts,
        edges,
        samples,
    )


def test_template_errors_include_template_statistics(device):
    results = [run_template_fit(seed, device)[0] for seed in range(200)]
    assert np.std([(r.values["s"] - 600) / r.errors["s"] for r in results]) == pytest.approx(
        1, abs=0.15
    )
    assert results[0].errors["s"] > 1.5 * run_template_fit(0, device, 10**7)[0].errors["s"]


@pytest.mark.parametrize(("entry_count", "tolerance"), [(300, 0.03), (3000, 0.01)])
def test_templates_agree_with_iminuit(entry_count, tolerance):
    iminuit = pytest.importorskip("iminuit")
    result, counts, edges, samples = run_template_fit(1, "cpu", entry_count)
    minuit = (
        iminuit.Minuit(
            pytest.importorskip("iminuit.cost").Template(counts, edges, samples, method="da"),
            600,
            900,
        )
        .migrad()
        .hesse()
    )
    assert 2 * result.nll == pytest.approx(minuit.fval, abs=1e-3)
    assert list(result.values.values()) == pytest.approx(list(minuit.values), rel=2e-3)
    # iminuit's errors include those of the templates' totals, on which a yield does not depend.
    # Subtracting them is right to first order in the inverse of the entries per bin.
    variances = np.square(minuit.errors) - np.square(minuit.values) / np.sum(samples, axis=1)
    assert list(result.errors.values()) == pytest.approx(np.sqrt(variances), rel=tolerance)
