"""The errors of template fits, and profiles whose scale depends on the direction."""

import numpy as np
import pytest
from scipy import optimize
from scipy import stats as ss

from femtobarn import ArgumentError, stats
from femtobarn.stats import Parameter

EDGES = np.linspace(0, 2, 16)
PEAK = np.diff(ss.norm(1, 0.1).cdf(EDGES))
BACKGROUND = np.diff(ss.truncexpon(2).cdf(EDGES))
SIGNAL_YIELD, BACKGROUND_YIELD = Parameter("s", 500, 0), Parameter("b", 500, 0)
DISJOINT_TEMPLATES = [[40, 60, 0, 0], [0, 0, 30, 20]]


def make_histogram(counts, variances=None):
    return stats.Histogram(counts, {"x": np.arange(len(counts) + 1.0)}, variances=variances)


def draw_histogram(rng, means, weight_spread=0):
    """Entries have the weight 1, or with `weight_spread` one of two weights around it."""
    if weight_spread == 0:
        return make_histogram(rng.poisson(means))
    weights = np.array([1 - weight_spread, 1 + weight_spread])
    counts = rng.poisson(means / 2, (2, len(means)))
    return make_histogram(weights @ counts, weights**2 @ counts)


def fit_disjoint_templates(yields, **options):
    templates = [(make_histogram(c), n) for c, n in zip(DISJOINT_TEMPLATES, yields, strict=True)]
    return stats.fit(templates, make_histogram([160, 240, 540, 360]), **options)


@pytest.mark.parametrize(
    ("entry_count", "template_spread", "data_spread"),
    [(100, 0, 0), (200, 0, 0), (1000, 0, 0), (400, 0.8, 0), (300, 0, 0.8)],
)
def test_pulls_have_unit_width_when_templates_fluctuate(entry_count, template_spread, data_spread):
    rng, pulls = np.random.default_rng(entry_count), []
    for _ in range(300):
        templates = [
            (draw_histogram(rng, entry_count * fractions, template_spread), n)
            for fractions, n in ((PEAK, SIGNAL_YIELD), (BACKGROUND, BACKGROUND_YIELD))
        ]
        data = draw_histogram(rng, 250 * PEAK + 750 * BACKGROUND, data_spread)
        result = stats.fit(templates, data, device="cpu")
        pulls.append(
            [(result.values[n] - v) / result.errors[n] for n, v in (("s", 250), ("b", 750))]
        )
    assert np.std(pulls, axis=0) == pytest.approx([1, 1], abs=0.15)


def test_yields_of_disjoint_templates_have_poisson_errors(device):
    result = fit_disjoint_templates([SIGNAL_YIELD, BACKGROUND_YIELD], device=device)
    assert result.values == pytest.approx({"s": 400, "b": 900}, abs=0.1)
    assert result.errors == pytest.approx({"s": 20, "b": 30}, rel=1e-3)
    lower, upper = result.minos("b")
    assert (lower, upper) == pytest.approx((-30, 30), rel=0.06)
    assert result.scan("b", [900 + lower, 900 + upper]) == pytest.approx([0.5, 0.5], abs=0.01)
    offsets = (np.array(result.contour("s", "b", points=8)) - [400, 900]) / [20, 30]
    assert np.hypot(*offsets.T) == pytest.approx(np.sqrt(ss.chi2(2).ppf(0.683)), rel=0.08)


@pytest.mark.parametrize("entry_count", [100, 1000, 1e6])
def test_iminuit_gives_the_poisson_error_of_one_template(entry_count):
    iminuit = pytest.importorskip("iminuit")
    fractions = np.array([0.2, 0.3, 0.5])
    likelihood = stats.Likelihood(
        [(make_histogram(entry_count * fractions), SIGNAL_YIELD)], make_histogram(900 * fractions)
    )
    minuit = iminuit.Minuit(likelihood, *likelihood.start).migrad().hesse()
    assert minuit.errors["s"] == pytest.approx(30, rel=0.01)


@pytest.mark.parametrize(
    ("scale", "should_raise"), [(1, True), (10, True), (40, False), (1e4, False)]
)
def test_iminuit_gives_template_errors_or_errordef_raises(scale, should_raise):
    iminuit = pytest.importorskip("iminuit")
    histograms = [make_histogram(scale * np.array(counts)) for counts in DISJOINT_TEMPLATES]
    likelihood = stats.Likelihood(
        list(zip(histograms, [SIGNAL_YIELD, BACKGROUND_YIELD], strict=True)),
        make_histogram([160, 240, 540, 360]),
    )
    if should_raise:
        with pytest.raises(ArgumentError, match=r"errordef .* template"):
            iminuit.Minuit(likelihood, *likelihood.start)
    else:
        minuit = iminuit.Minuit(likelihood, *likelihood.start).migrad().hesse()
        assert list(minuit.errors) == pytest.approx([20, 30], rel=0.1)
    result = stats.fit(likelihood, minimizer="minuit")
    assert result.errors == pytest.approx({"s": 20, "b": 30}, rel=0.01)


def test_derived_and_constrained_yields_have_propagated_errors(device):
    efficiency = Parameter("efficiency", 0.5, 0, 1)
    result = fit_disjoint_templates(
        [Parameter("produced", 700, 0) * efficiency, stats.exp(Parameter("log_b", 6))],
        constraints=[stats.Constraint(efficiency, 0.5, 0.02)],
        device=device,
    )
    expected = {"produced": 800 * np.hypot(1 / 20, 0.04), "efficiency": 0.02, "log_b": 1 / 30}
    assert result.errors == pytest.approx(expected, rel=2e-3)


def test_template_errors_do_not_depend_on_blinding_or_wide_limits():
    signal = Parameter("s", 500, 0).blinded("a phrase", scale=100)
    background = Parameter("root_b", 20, 0, 1e15) ** 2
    result = fit_disjoint_templates([signal, background])
    assert result.errors == pytest.approx({"s": 20, "root_b": 0.5}, rel=1e-3)
    assert result.minos("root_b") == pytest.approx((-0.5, 0.5), rel=0.06)


def test_significance_does_not_depend_on_the_total_of_the_signal_template():
    simulated, counts = np.array([100.0, 200, 100]), np.array([100.0, 330, 100])
    templates = [
        (make_histogram([0, 20, 0]), SIGNAL_YIELD),
        (make_histogram(simulated), BACKGROUND_YIELD),
    ]
    result = stats.fit(templates, make_histogram(counts))
    # Without signal, the data and the background template have the same proportions.
    deviance = ss.chi2_contingency([simulated, counts], lambda_="log-likelihood").statistic
    assert result.significance("s") == pytest.approx(np.sqrt(deviance), rel=1e-4)


@pytest.mark.parametrize("entry_count", [10, 1e4, 1e12])
def test_template_nll_is_minimum_over_bin_factors(entry_count):
    fractions, counts = np.array([0.2, 0.3, 0.5]), np.array([0.0, 12, 40])
    likelihood = stats.Likelihood(
        [(make_histogram(entry_count * fractions), SIGNAL_YIELD)], make_histogram(counts)
    )

    def minimise_deviance(count, fraction):
        entries = entry_count * fraction

        def compute_deviance(pull):
            change = np.expm1(pull / np.sqrt(entries))
            data = ss.poisson.logpmf(count, [count, 30 * fraction * (1 + change)])
            return data[0] - data[1] + entries * (change - np.log1p(change))

        return optimize.minimize_scalar(compute_deviance).fun

    expected = sum(map(minimise_deviance, counts, fractions))
    assert likelihood({"s": 30}) == pytest.approx(expected, abs=1e-6)


def test_weighted_contour_matches_errors_in_each_direction(device):
    x = stats.Observable("x", 0, 2)
    model = stats.Sum(
        [stats.Uniform(x, 0, 1), stats.Uniform(x, 1, 2)], yields=[SIGNAL_YIELD, BACKGROUND_YIELD]
    )
    events = np.linspace(0, 2, 5000)
    result = stats.fit(model, {"x": events}, weights=np.where(events < 1, 1, 9.0), device=device)
    offsets = (np.array(result.contour("s", "b", points=8)) - [2500, 22_500]) / [50, 450]
    assert np.hypot(*offsets.T) == pytest.approx(np.sqrt(ss.chi2(2).ppf(0.683)), rel=0.02)


@pytest.mark.parametrize(
    ("bin_count", "entries_per_bin", "weight_spread", "is_biased"),
    [
        (40, 2, 0, True),
        (200, 5, 0, True),
        (40, 4, 0.8, True),
        (40, 15, 0, False),
        (200, 30, 0.8, False),
    ],
)
def test_fit_biased_by_sparse_templates_is_invalid(
    bin_count, entries_per_bin, weight_spread, is_biased
):
    edges = np.linspace(0, 2, bin_count + 1)
    peak, background = np.diff(ss.norm(1, 0.1).cdf(edges)), np.diff(ss.truncexpon(2).cdf(edges))
    rng, results = np.random.default_rng(bin_count), []
    for _ in range(60):
        sparse = draw_histogram(rng, bin_count * entries_per_bin * background, weight_spread)
        templates = [(draw_histogram(rng, 2000 * peak), SIGNAL_YIELD), (sparse, BACKGROUND_YIELD)]
        data = draw_histogram(rng, 1000 * peak + 5000 * background)
        results.append(stats.fit(templates, data, device="cpu"))
    mean_pull = np.mean([(result.values["s"] - 1000) / result.errors["s"] for result in results])
    assert (abs(mean_pull) > 0.5) == is_biased
    for result in results:
        assert result.valid != is_biased
        assert ("merge bins" in result.problem) == is_biased


@pytest.mark.parametrize(("entry_count", "min_valid_count"), [(10, 0), (15, 0), (50, 95)])
def test_valid_fits_with_a_small_template_are_unbiased(entry_count, min_valid_count):
    peak = np.diff(ss.norm(1, 0.2).cdf(EDGES))
    rng, pulls = np.random.default_rng(entry_count), []
    for _ in range(100):
        templates = [
            (draw_histogram(rng, entry_count * peak), SIGNAL_YIELD),
            (draw_histogram(rng, 3000 * BACKGROUND), BACKGROUND_YIELD),
        ]
        data = draw_histogram(rng, 100 * peak + 500 * BACKGROUND)
        result = stats.fit(templates, data, device="cpu")
        if result.valid:
            pulls.append((result.values["s"] - 100) / result.errors["s"])
    assert len(pulls) >= min_valid_count
    # The mean pull is below 0.5, within two of its standard errors.
    assert abs(sum(pulls)) <= 0.5 * len(pulls) + 2 * np.sqrt(len(pulls))


@pytest.mark.parametrize("signal_count", [0, 5])
def test_template_errordef_raises_near_a_limit(signal_count):
    templates = [(make_histogram(1e6 * PEAK), SIGNAL_YIELD)]
    templates.append((make_histogram(1e6 * BACKGROUND), BACKGROUND_YIELD))
    data = make_histogram(signal_count * PEAK + 750 * BACKGROUND)
    with pytest.raises(ArgumentError, match="'s' is within one standard deviation of a limit"):
        _ = stats.Likelihood(templates, data).errordef
