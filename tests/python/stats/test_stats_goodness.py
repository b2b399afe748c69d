"""The goodness of fit. Its p-values must be uniform for data drawn from the model with NumPy."""

import numpy as np
import pytest
import scipy.stats as ss

from femtobarn import ArgumentError, stats
from femtobarn.stats import Exponential, Gaussian, Histogram, Observable, Parameter, Sum

X, Y = Observable("x", 0, 8), Observable("y", -3, 3)
EDGES = np.linspace(0, 8, 41)
MEAN, SIGMA = Parameter("mean", 4, 1, 7), Parameter("sigma", 0.8, 0.05, 4)
DECAY = Exponential(X, Parameter("slope", -0.6, -9, 9))
TOY_COUNT = 200


def draw_decays(rng, mean_count, lifetime=1.6):
    x = rng.exponential(lifetime, rng.poisson(mean_count))
    return x[x < 8]


def add_weights(kind, rng, x):
    """Return events and weights whose weighted distribution is that of `x`."""
    n = len(x)
    if kind == "efficiency":
        efficiency = 0.05 + 0.95 * x / 8
        is_accepted = rng.random(n) < efficiency
        return x[is_accepted], 1 / efficiency[is_accepted]
    if kind == "subtracted":
        sizes = rng.poisson([3000, 6000])
        return np.r_[x, rng.uniform(0, 8, sizes.sum())], np.repeat([1, 1, -0.5], [n, *sizes])
    if kind == "sideband":
        # A second variable separates the signal from a sparse background with a longer tail.
        background = draw_decays(rng, 1500, lifetime=3)
        separator = np.r_[rng.normal(0, 0.3, n), rng.uniform(-2, 2, len(background))]
        offset = 0.3 * np.sqrt(2 * np.pi) / 4
        weights = (np.exp(-0.5 * (separator / 0.3) ** 2) - offset) / (0.5**0.5 - offset)
        return np.r_[x, background], weights
    return x, {
        "unit": np.ones(n),
        "exponential": rng.exponential(1, n),
        "lognormal": rng.lognormal(0, 1, n),
        "signed": rng.choice([1.0, -1.0], n, p=[0.75, 0.25]),
        "normal": rng.normal(1, 2, n),
    }[kind]


def fill_histogram(x, weights, edges=EDGES):
    counts, variances = (np.histogram(x, edges, weights=w)[0] for w in (weights, weights**2))
    return Histogram(counts, {"x": edges}, variances)


def assert_uniform_p_values(fit_toy, seed=1, toy_count=TOY_COUNT):
    rng = np.random.default_rng(seed)
    p_values = np.array([fit_toy(rng).goodness_of_fit().p_value for _ in range(toy_count)])
    assert ss.kstest(p_values, "uniform").pvalue > 0.001
    assert (p_values < 0.01).sum() <= ss.binom.isf(0.001, toy_count, 0.01)


WEIGHT_KINDS = [
    "unit",
    "exponential",
    "lognormal",
    "signed",
    "normal",
    "efficiency",
    "subtracted",
    "sideband",
]


@pytest.mark.parametrize("form", ["events", "poisson", "chi_square", "templates"])
@pytest.mark.parametrize("kind", WEIGHT_KINDS)
def test_p_values_are_uniform_for_any_weights(kind, form):
    def fit_toy(rng):
        scale = 10 ** rng.uniform(-4, 4)
        x, weights = add_weights(kind, rng, draw_decays(rng, 3000))
        total = Parameter("n", 2000 * scale, 0)
        model = Sum([DECAY], yields=[total]) if rng.random() < 0.5 else DECAY
        if form == "events":
            return stats.fit(model, {"x": x}, weights=scale * weights)
        histogram = fill_histogram(x, scale * weights)
        if form != "templates":
            return stats.fit(model, histogram, statistic=form)
        simulated = draw_decays(rng, 6000)
        return stats.fit([(fill_histogram(simulated, np.ones(len(simulated))), total)], histogram)

    assert_uniform_p_values(fit_toy)


def fit_rare_large_weights(rng):
    x = draw_decays(rng, 3000)
    return stats.fit(DECAY, {"x": x}, weights=np.where(rng.random(len(x)) < 0.005, 100, 1.0))


def fit_histogram_of_rare_large_weights(rng):
    x = draw_decays(rng, 4000)
    return stats.fit(DECAY, fill_histogram(x, np.where(rng.random(len(x)) < 0.005, 100, 1.0)))


def fit_histogram_with_sparse_subtraction(rng):
    added = rng.poisson(3000 * np.diff(-np.exp(-EDGES / 1.6)) + 50)
    subtracted = rng.poisson(5, 40)
    return stats.fit(
        DECAY, Histogram(added - 10 * subtracted, {"x": EDGES}, added + 100 * subtracted)
    )


def fit_wide_lognormal_weights(rng):
    x = draw_decays(rng, 5000)
    # Without this cap, rare weights would dominate the total, and goodness_of_fit would raise.
    weights = np.minimum(rng.lognormal(0, 1.5, len(x)), 700)
    return stats.fit(DECAY, fill_histogram(x, weights))


@pytest.mark.parametrize(
    "fit_toy",
    [
        fit_rare_large_weights,
        fit_histogram_of_rare_large_weights,
        fit_histogram_with_sparse_subtraction,
        fit_wide_lognormal_weights,
    ],
)
def test_p_values_are_uniform_for_heavy_tailed_weights(fit_toy):
    assert_uniform_p_values(fit_toy, toy_count=500)


def test_dominant_weights_raise():
    x = draw_decays(np.random.default_rng(9), 800)
    weights = np.where(np.arange(len(x)) < 2, 150, 1.0)
    for result in (
        stats.fit(DECAY, {"x": x}, weights=weights),
        stats.fit(DECAY, fill_histogram(x, weights)),
    ):
        with pytest.raises(ArgumentError, match="too few events"):
            result.goodness_of_fit()


def fit_few_events(rng):
    return stats.fit(Gaussian(X, MEAN, SIGMA), {"x": rng.normal(4, 0.7, 80)})


def fit_narrow_peak(rng):
    peak = Gaussian(Observable("x", 0, 3000), Parameter("mean", 662.3), SIGMA)
    return stats.fit(peak, {"x": rng.normal(662, 0.7, 500)})


def fit_sparse_histogram(rng):
    edges = np.linspace(0, 8, 401)
    return stats.fit(DECAY, Histogram(np.histogram(draw_decays(rng, 300), edges)[0], {"x": edges}))


def fit_reweighted_flat_sample(rng):
    x = rng.uniform(0, 8, 600)
    return stats.fit(Gaussian(X, MEAN, SIGMA), {"x": x}, weights=ss.norm.pdf(x, 4, 1))


def fit_subtracted_peak(rng):
    x, weights = add_weights("subtracted", rng, rng.normal(4, 1, rng.poisson(6000)))
    return stats.fit(Gaussian(X, MEAN, SIGMA), fill_histogram(x, weights))


def fit_two_observables(rng):
    x = draw_decays(rng, 3000)
    y = ss.truncnorm.rvs(-3, 3, size=len(x), random_state=rng)
    model = stats.Product([DECAY, Gaussian(Y, 0, SIGMA)])
    efficiency = 0.55 + 0.15 * y
    is_accepted = rng.random(len(x)) < efficiency
    return stats.fit(
        model, {"x": x[is_accepted], "y": y[is_accepted]}, weights=1 / efficiency[is_accepted]
    )


def fit_sharp_condition(rng):
    y = rng.uniform(-3, 3, 1000)
    model = Gaussian(X, MEAN + Y, Parameter("sigma", 0.12, 0.01, 1))
    data = {"x": rng.normal(4 + y, 0.1), "y": y}
    return stats.fit(model, data, weights=np.exp(y / 2) * rng.uniform(0.5, 1.5, len(y)))


def fit_categories(rng, is_binned=False):
    fractions = {0: 1, 1: 0.5, 2: 0.002}  # the last category often has no events
    total = Parameter("n", 600, 0)
    shapes = {k: Sum([DECAY], yields=[fraction * total]) for k, fraction in fractions.items()}
    samples = [draw_decays(rng, 600 * fraction) for fraction in fractions.values()]
    x, kind = np.concatenate(samples), np.repeat([0, 1, 2], [*map(len, samples)])
    model, weights = stats.Simultaneous("kind", shapes), rng.gamma(4, 0.25, len(x))
    if not is_binned:
        return stats.fit(model, {"x": x, "kind": kind}, weights=weights)
    edges = {"x": EDGES, "kind": np.arange(4) - 0.5}
    counts, variances = (
        np.histogram2d(x, kind, list(edges.values()), weights=w)[0] for w in (weights, weights**2)
    )
    return stats.fit(model, Histogram(counts, edges, variances))


def fit_histogram_of_categories(rng):
    return fit_categories(rng, is_binned=True)


def fit_histogram_with_condition(rng):
    y = rng.choice([-1, 0, 1], 900, p=[0.7, 0.29, 0.01])
    edges = {"x": EDGES, "y": np.arange(4) - 1.5}
    counts = np.histogram2d(rng.normal(4 + y, 0.6), y, list(edges.values()))[0]
    return stats.fit(Gaussian(X, MEAN + Y, SIGMA), Histogram(counts, edges))


def fit_with_constraint_and_limit(rng):
    # The true yield of the peak is at its limit, where half of the fits end.
    yields = [Parameter("signal", 5, 0), Parameter("background", 400, 0)]
    model = Sum([Gaussian(X, 3, 0.8), DECAY], yields=yields)
    slope = stats.Constraint(DECAY.parameters[0], rng.normal(-1 / 1.6, 0.03), 0.03)
    return stats.fit(model, {"x": draw_decays(rng, 400)}, constraints=[slope])


def fit_sidebands(rng):
    x, weights = add_weights("signed", rng, draw_decays(rng, 3000))
    return stats.fit(DECAY, {"x": x}, weights=weights, ranges={"x": [(0, 2), (3, 8)]})


def fit_sparse_weighted_templates(rng):
    def draw_peak(mean_count):
        return rng.normal(4, 0.8, rng.poisson(mean_count))

    x = np.r_[draw_peak(1500), draw_decays(rng, 2500)]
    templates = [
        (fill_histogram(sample, rng.gamma(4, 0.25, len(sample))), Parameter(name, 2000, 0))
        for name, sample in (("peak", draw_peak(500)), ("decay", draw_decays(rng, 900)))
    ]
    return stats.fit(templates, Histogram(np.histogram(x, EDGES)[0], {"x": EDGES}))


def fit_measured_points(rng):
    errors = rng.uniform(0.5, 2, 40)
    points = rng.normal(300 * np.diff(-np.exp(-EDGES / 4)), errors)
    model = Sum([DECAY], yields=[Parameter("n", 200, 0)])
    return stats.fit(model, Histogram(points, {"x": EDGES}, errors**2), statistic="chi_square")


@pytest.mark.parametrize(
    "fit_toy",
    [
        fit_measured_points,
        fit_few_events,
        fit_narrow_peak,
        fit_sparse_histogram,
        fit_reweighted_flat_sample,
        fit_subtracted_peak,
        fit_two_observables,
        fit_sharp_condition,
        fit_categories,
        fit_histogram_of_categories,
        fit_histogram_with_condition,
        fit_with_constraint_and_limit,
        fit_sidebands,
        fit_sparse_weighted_templates,
    ],
)
def test_p_values_are_uniform_for_any_model(fit_toy):
    assert_uniform_p_values(fit_toy)


@pytest.mark.parametrize("kind", WEIGHT_KINDS)
def test_wrong_model_is_rejected(kind, device):
    rng = np.random.default_rng(2)
    x, weights = add_weights(kind, rng, np.r_[draw_decays(rng, 6000), rng.normal(4, 0.4, 900)])
    for result in (
        stats.fit(DECAY, {"x": x}, weights=weights, device=device),
        stats.fit(DECAY, fill_histogram(x, weights), device=device),
    ):
        assert result.goodness_of_fit().p_value < 1e-8


def test_wrong_conditional_dependence_is_rejected(device):
    rng = np.random.default_rng(3)
    y = rng.uniform(-3, 3, 3000)
    data = {"x": rng.normal(4 + y, 0.05 * np.exp(y / 2)), "y": y}
    result = stats.fit(Gaussian(X, MEAN + Y, SIGMA), data, device=device)
    assert result.goodness_of_fit().p_value < 1e-8


def test_misfit_caused_by_limit_is_detected():
    data = {"x": np.random.default_rng(4).normal(4.1, 0.5, 5000)}
    result = stats.fit(Gaussian(X, Parameter("mean", 3.9, 3, 4), 0.5), data)
    assert result.at_limit
    assert result.goodness_of_fit().p_value < 1e-8


def test_empty_category_with_expected_events_is_rejected(device):
    channel = Sum([DECAY], yields=[Parameter("n", 200, 0)])
    x = draw_decays(np.random.default_rng(5), 400)
    model = stats.Simultaneous("kind", {0: channel, 1: channel})
    result = stats.fit(model, {"x": x, "kind": np.zeros(len(x))}, device=device)
    assert result.goodness_of_fit().p_value < 1e-8


@pytest.mark.parametrize("scale", [1, 1e-6, 37.5])
def test_well_filled_bins_give_deviance_at_any_scale(scale, device):
    counts = np.random.default_rng(6).poisson(80, 12)
    histogram = Histogram(scale * counts, {"x": np.linspace(0, 8, 13)}, scale**2 * counts)
    chi2, p_value = ss.power_divergence(counts, lambda_="log-likelihood")
    model = Sum([stats.Uniform(X)], yields=[Parameter("n", 900 * scale, 0)])
    actual = stats.fit(model, histogram, device=device).goodness_of_fit()
    assert actual == pytest.approx((chi2, 11, p_value), rel=1e-6)


@pytest.mark.parametrize("weight", [None, 1e-5, 250.0])
def test_events_of_equal_weight_give_pearsons_chi_square(weight, device):
    x = np.random.default_rng(7).uniform(0, 8, 500)
    chi2, p_value = ss.chisquare(np.histogram(x, 16, (0, 8))[0])
    weights = None if weight is None else np.full(len(x), weight)
    result = stats.fit(stats.Uniform(X), {"x": x}, weights=weights, device=device)
    assert result.goodness_of_fit(16) == pytest.approx((chi2, 15, p_value), rel=1e-9)


def test_too_few_events_or_bins_raise():
    x = np.random.default_rng(8).normal(4, 0.7, 25)
    model = Gaussian(X, MEAN, SIGMA)
    for result in (
        stats.fit(model, {"x": x}),
        stats.fit(model, {"x": x}, weights=np.full(25, 1e3)),
        stats.fit(model, fill_histogram(x, np.ones(25))),
        stats.fit(model, Histogram([300, 900, 400], {"x": [0, 3, 5, 8]})),
    ):
        with pytest.raises(ArgumentError, match="too few events or bins"):
            result.goodness_of_fit()
