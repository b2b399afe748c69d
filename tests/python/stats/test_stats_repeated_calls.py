"""Calls that reuse a compiled function, and projections that average over a condition."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import gamma, norm, truncnorm

from femtobarn import stats

X, Y = stats.Observable("x", -5, 5), stats.Observable("y", -4, 4)
MEAN = stats.Parameter("mean", 0.1, -2, 2)


def make_reference(mean, sigma, lower=-5, upper=5):
    return truncnorm((lower - mean) / sigma, (upper - mean) / sigma, mean, sigma)


@pytest.mark.parametrize("kind", ["closed form", "quadrature"])
def test_repeated_integrals_follow_their_arguments(kind):
    model = stats.Gaussian(X, MEAN, 0.7)
    if kind == "quadrature":
        model = stats.Formula(X, "exp(-(x - mean)^2 / 0.98)", MEAN)

    def check_integrals(mean):
        for limits in [(-5, 5), (-1, 4)]:
            reference = make_reference(mean, 0.7, *limits)
            for part in [[(-1, 0)], [(0.5, 3)], [(-1, 0), (1, 2)], [(-1, 0.5), (1, 2)]]:
                expected = sum(reference.cdf(b) - reference.cdf(a) for a, b in part)
                actual = model.integral({"x": part}, {"mean": mean}, ranges={"x": limits})
                assert actual == pytest.approx(expected, rel=1e-8)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check_integrals, np.linspace(-1, 1, 6)))


def test_repeated_densities_follow_their_arguments(device):
    model = stats.Product([stats.Gaussian(X, MEAN, 0.7), stats.Gaussian(Y, 1, 2)])
    points = np.linspace(-0.5, 2, 4)
    for mean in (0.3, -1, 0.3):
        for limits in [(-5, 5), (-1, 4)]:
            factors = {
                "x": make_reference(mean, 0.7, *limits).pdf(points),
                "y": make_reference(1, 2, -4, 4).pdf(points),
            }
            for names in ("x", "y", "xy"):
                columns = dict.fromkeys(names, points)
                actual = model.density(columns, {"mean": mean}, ranges={"x": limits}, device=device)
                expected = np.prod([factors[name] for name in names], axis=0)
                np.testing.assert_allclose(actual, expected, rtol=1e-10)


CONDITIONAL_CASES = {
    "broad": (lambda y: 0.5 * y, lambda y: 0.5 * y, 0.6),
    "narrow": (lambda y: y, lambda y: y, 0.03),
    "rare step": (
        lambda y: stats.where(abs(y - 0.77) < 0.02, 3, 0),
        lambda y: np.where(abs(y - 0.77) < 0.02, 3, 0),
        0.4,
    ),
}


@pytest.mark.parametrize("weighting", ["none", "signed"])
@pytest.mark.parametrize("distinct_count", [1, 3, 500])
@pytest.mark.parametrize("case", CONDITIONAL_CASES)
def test_projection_averages_over_condition(case, distinct_count, weighting):
    shift, compute_shift, sigma = CONDITIONAL_CASES[case]
    random = np.random.default_rng(3)
    y = np.resize(random.uniform(-4, 4, distinct_count), 500)
    weights = np.resize([1.0, 1.5, 0.8, -0.3] if weighting == "signed" else [1.0], len(y))
    data = {"x": random.normal(compute_shift(y), sigma), "y": y}
    result = stats.fit(stats.Gaussian(X, MEAN + shift(Y), sigma), data, weights=weights)

    projection = stats.project(result, bins=25)

    reference = make_reference(result.values["mean"] + compute_shift(y)[:, None], sigma)
    contents = weights @ np.diff(reference.cdf(projection.edges))
    curve = weights @ reference.pdf(projection.grid)
    np.testing.assert_allclose(projection.expected, contents, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(projection.curve, curve, rtol=1e-3, atol=1e-5 * curve.max())


def test_error_bars_are_garwood_intervals():
    counts = np.array([0, 0.05, 0.6, 1, 2, 7.5, 30, 400, 999])
    histogram = stats.Histogram(counts, {"x": np.linspace(-5, 5, len(counts) + 1)})

    projection = stats.project(stats.fit(stats.Exponential(X, MEAN), histogram))

    lower = np.nan_to_num(gamma.ppf(norm.cdf(-1), counts))
    np.testing.assert_allclose(projection.lower_errors, counts - lower, rtol=1e-9)
    upper = gamma.ppf(norm.cdf(1), counts + 1)
    np.testing.assert_allclose(projection.upper_errors, upper - counts, rtol=1e-9)
