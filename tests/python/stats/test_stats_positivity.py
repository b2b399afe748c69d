"""A valid fit has a non-negative PDF, and is the minimum subject to that constraint."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss
from numpy.polynomial import chebyshev
from scipy.integrate import simpson

import femtobarn
from femtobarn import stats
from femtobarn.stats import Gaussian, Observable, Parameter, Sum, Uniform

X = Observable("x", 0, 10)
GRID = np.linspace(0, 10, 20_001)


def minimize_constrained(compute_nll, start, compute_constraints):
    solution = scipy.optimize.minimize(
        compute_nll,
        start,
        method="SLSQP",
        constraints={"type": "ineq", "fun": compute_constraints},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert solution.success
    return solution


def make_empty_window_events(seed, count=24):
    """Return uniform events, without any near x = 5."""
    events = np.random.default_rng(seed).uniform(0, 10, 3 * count)
    return events[abs(events - 5) > 1][:count]


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("zero", [10.0, 6.0], ids=["at the end", "inside"])
def test_polynomial_reaches_the_constrained_minimum(zero, binned, device):
    rng = np.random.default_rng(3)
    events = rng.uniform(0, 10, 1500)
    events = events[rng.random(1500) < (abs(events - zero) / zero) ** 4]
    edges = np.linspace(0, 10, 21)
    counts = np.histogram(events, edges)[0]

    def compute_nll(coefficients):
        series = chebyshev.Chebyshev([1, *coefficients], domain=(0, 10))
        probabilities = np.diff(series.integ()(edges))
        values, weights = (probabilities, counts) if binned else (series(events), 1)
        return -np.sum(weights * np.log(np.maximum(values / probabilities.sum(), 1e-12)))

    expected = minimize_constrained(
        compute_nll, [0, 0], lambda c: chebyshev.chebval(GRID[::10] / 5 - 1, [1, *c])
    )
    model = stats.Chebyshev(X, [Parameter("c1", 0), Parameter("c2", 0)])
    data = stats.Histogram(counts, {"x": edges}) if binned else {"x": events}
    result = stats.fit(model, data, device=device)
    actual = list(result.values.values())
    assert result.valid
    assert result.at_limit
    assert chebyshev.chebval(GRID / 5 - 1, [1, *actual]).min() > -1e-8
    assert actual == pytest.approx(expected.x, abs=1e-3)
    assert compute_nll(actual) == pytest.approx(expected.fun, abs=2e-3)


@pytest.mark.parametrize("weight", [None, 1e-3])
@pytest.mark.parametrize(("mean", "sigma"), [(5, 0.1), (5.0137, 0.002), (4.9, 1e-5)])
def test_negative_yield_stops_where_the_total_is_zero(mean, sigma, weight, device):
    events = make_empty_window_events(1)
    scale = weight or 1
    yields = [Parameter("ns", scale), Parameter("nb", 20 * scale)]
    result = stats.fit(
        Sum([Gaussian(X, mean, sigma), Uniform(X)], yields=yields),
        {"x": events},
        weights=weight and np.full(len(events), weight),
        device=device,
    )
    # On the boundary ns = -ratio nb, and the nll is nb (1 - ratio) - n ln nb.
    ratio = sigma * np.sqrt(2 * np.pi) / 10
    expected_background = scale * len(events) / (1 - ratio)
    assert (result.valid, result.parameters_at_limit) == (True, ["ns"])
    assert result.values["nb"] == pytest.approx(expected_background, rel=1e-4)
    assert result.values["ns"] == pytest.approx(-ratio * expected_background, abs=1e-4 * scale)
    assert result.values["ns"] >= -ratio * result.values["nb"] * (1 + 1e-6)
    assert result.errors["ns"] == pytest.approx(0.5 * scale, rel=0.05)
    assert result.errors["nb"] == pytest.approx(scale * np.sqrt(len(events)), rel=0.05)
    assert -1.2 < result.significance("ns") <= 0


def test_fractions_add_up_to_at_most_one(device):
    rng = np.random.default_rng(4)
    events = np.r_[rng.normal(2, 0.2, 30), rng.normal(8, 0.2, 10)]
    shapes = [Gaussian(X, 2, 0.25), Gaussian(X, 8, 0.25), Uniform(X)]
    fractions = [Parameter("f1", 0.2, 0, 1), Parameter("f2", 0.2, 0, 1)]
    for recursive in (False, True):
        model = Sum(shapes, fractions=fractions, recursive=recursive)
        result = stats.fit(model, {"x": events}, device=device)
        assert result.valid
        assert result.at_limit
        assert model.weights(result.values) == pytest.approx([0.75, 0.25, 0], abs=1e-4)
        assert result.errors["f1"] == pytest.approx(np.sqrt(0.75 * 0.25 / 40), rel=0.1)


def test_recursive_fractions_divide_the_remainder():
    shapes = [Gaussian(X, mean, 0.5) for mean in (3, 4, 5, 6)]
    model = Sum(shapes, fractions=[0.5, 0.2, 0.25], recursive=True)
    expected = np.array([0.5, 0.1, 0.1, 0.3]) @ ss.norm.pdf(4.2, [3, 4, 5, 6], 0.5)
    assert model.density({"x": np.array([4.2])})[0] == pytest.approx(expected, rel=1e-8)
    with pytest.raises(femtobarn.ArgumentError, match="recursive"):
        Sum(shapes[:1], yields=[5], recursive=True)


def test_component_stays_non_negative_under_a_positive_total():
    """The flat component would hide a negative line."""
    events = np.random.default_rng(5).exponential(1.5, 400)
    line = stats.Polynomial(X, [1, Parameter("slope", 0)])
    result = stats.fit(Sum([line, Uniform(X)], fractions=[0.3]), {"x": events})
    assert (result.valid, result.parameters_at_limit) == (True, ["slope"])
    assert result.values["slope"] == pytest.approx(-0.1, abs=1e-6)
    interval = result.minos("slope")
    assert (interval.lower_at_limit, interval.upper_at_limit) == (True, False)
    assert interval[0] == pytest.approx(0, abs=1e-5)


def test_resolution_stays_non_negative():
    events = 5 + np.random.default_rng(6).uniform(-0.6, 0.6, 500)
    resolution = Sum([Gaussian(X, 0, 0.35), Gaussian(X, 0, 0.7)], fractions=[Parameter("f", 0.8)])
    result = stats.fit(stats.Convolution(stats.BreitWigner(X, 5, 0.05), resolution), {"x": events})
    assert (result.valid, result.parameters_at_limit) == (True, ["f"])
    assert result.values["f"] == pytest.approx(1, abs=1e-3)


def test_positivity_uses_conditional_values_from_data(device):
    """The declared range of the charge would limit the amplitude to 1/3."""
    charge = Observable("charge", -3, 3)
    model = stats.Formula(X, 1 + Parameter("amplitude", 0.1) * charge * stats.cos(X))
    rng = np.random.default_rng(7)
    x, q = rng.uniform(0, 10, 4000), rng.choice([-1.0, 1.0], 4000)
    for power, expected in ((1, pytest.approx(0.8, abs=0.06)), (4, pytest.approx(1, abs=1e-5))):
        is_accepted = rng.random(4000) < ((1 + 0.8 * q * np.cos(x)) / 1.8) ** power
        result = stats.fit(model, {"x": x[is_accepted], "charge": q[is_accepted]}, device=device)
        assert (result.valid, result.at_limit) == (True, power == 4)
        assert result.values["amplitude"] == expected


def test_positivity_holds_at_narrow_dip_in_two_observables():
    y = Observable("y", -1, 1)
    peak = stats.Product([Gaussian(X, 5.3, 0.01), Gaussian(y, 0.37, 0.003)])
    flat = stats.Product([Uniform(X), Uniform(y)])
    model = Sum([peak, flat], yields=[Parameter("ns", 1), Parameter("nb", 30)])
    events = make_empty_window_events(8)
    result = stats.fit(model, {"x": events, "y": np.linspace(-0.9, 0.9, len(events))})
    boundary = -result.values["nb"] / 20 * 2 * np.pi * 0.01 * 0.003
    assert result.valid
    assert boundary * (1 + 1e-6) <= result.values["ns"] < boundary + 1e-4


def test_unavoidable_negative_density_is_invalid():
    model = stats.Formula(X, (X - 1) * stats.exp(-X / Parameter("scale", 2, 0.5, 9)))
    result = stats.fit(model, {"x": 1 + np.random.default_rng(9).gamma(2, 1, 200)})
    assert not result.valid
    assert "Formula is negative at x = 0" in result.problem


def test_migrad_result_with_a_negative_density_is_not_valid():
    yields = [Parameter("ns", 1, -5, 50), Parameter("nb", 20, 0, 100)]
    model = Sum([Gaussian(X, 5, 0.1), Uniform(X)], yields=yields)
    result = stats.fit(model, {"x": make_empty_window_events(10)}, minimizer="minuit")
    assert not result.valid
    assert "Sum is negative at x = 5" in result.problem


@pytest.mark.parametrize("seed", range(6))
def test_widths_without_limits_stay_positive(seed):
    rng = np.random.default_rng(seed)
    data = {"x": np.r_[rng.normal(5, 0.05, 300), rng.uniform(0, 10, 1000)]}
    mean, a, b = Parameter("mean", 5.1), Parameter("a", 0.9), Parameter("b", 0.4, fixed=True)
    for shape, get_width in (
        (stats.Landau(X, mean, a), lambda a: a),
        (stats.BreitWigner(X, mean, a), lambda a: a),
        (Gaussian(X, mean, a - b), lambda a: a - 0.4),
    ):
        model = Sum([shape, Uniform(X)], fractions=[Parameter("f", 0.3, 0, 1)])
        result = stats.fit(model, data)
        assert result.valid
        assert 0 < get_width(result.values["a"]) < 0.2
    with pytest.raises(femtobarn.ArgumentError, match="'a' is negative"):
        stats.fit(Gaussian(X, 5, a), data, start={"a": -1})


def test_radicand_of_width_stays_non_negative_on_whole_range():
    """The events favour a constant term below 0."""
    events = 4 + np.random.default_rng(11).gamma(8, 0.12, 2000)
    width = stats.sqrt(Parameter("constant", 0.05) + Parameter("stochastic", 0.01) * X)
    result = stats.fit(Gaussian(X, Parameter("mean", 5), width), {"x": events})
    assert (result.valid, result.parameters_at_limit) == (True, ["constant"])
    assert 0 <= result.values["constant"] < 1e-5


def test_difference_as_a_width_stops_at_zero():
    """The events have no tails, so the line has no natural width."""
    events = np.random.default_rng(12).uniform(4.5, 5.5, 300)
    line = stats.Voigtian(X, 5, Parameter("total", 0.5) - 0.2, Parameter("sigma", 0.3))
    result = stats.fit(line, {"x": events})
    assert (result.valid, result.parameters_at_limit) == (True, ["total"])
    assert result.values["total"] == pytest.approx(0.2, abs=1e-5)
    assert result.values["sigma"] == pytest.approx(np.sqrt(np.mean((events - 5) ** 2)), rel=1e-4)


def test_background_only_toys_have_non_negative_density(device):
    yields = [Parameter("ns", 1, -100, 100), Parameter("nb", 20, 0, 1000)]
    model = Sum([Gaussian(X, 5, 0.1), Uniform(X)], yields=yields)
    study = stats.toys(model, {"ns": 0}, n_toys=300, seed=1, device=device)
    at_peak = study.values["ns"] * ss.norm.pdf(0, 0, 0.1) + study.values["nb"] / 10
    assert study.valid.all()
    assert at_peak.min() > -1e-8
    np.testing.assert_array_equal(study.at_limit, at_peak < 1e-3)
    assert 0.3 < study.at_limit.mean() < 0.8


def make_random_background(rng):
    count = rng.integers(1, 5)
    coefficients = [Parameter(f"c{k}", 0) for k in range(count)]
    harmonics = sum(c * stats.cos((k + 1) * X / 2) for k, c in enumerate(coefficients))
    return [
        stats.Chebyshev(X, coefficients),
        stats.Polynomial(X, [1, *coefficients]),
        stats.Bernstein(X, [1, *(1 + c for c in coefficients)]),
        stats.Formula(X, 1 + harmonics),
    ][rng.integers(4)]


def test_valid_fits_of_random_models_are_normalised_and_non_negative():
    """The data leave much of the range empty, which favours a negative PDF there."""
    valid_count = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        background = make_random_background(rng)
        peak = Gaussian(X, rng.uniform(1, 9), 10 ** rng.uniform(-2, -0.3))
        count = rng.integers(30, 300)
        if seed % 2:
            model = Sum([peak, background], fractions=[Parameter("f", 0.1)])
        else:
            model = Sum([peak, background], yields=[Parameter("ns", 3), Parameter("nb", count)])
        # A polynomial whose first coefficient is fixed cannot vanish at x = 0.
        is_anchored = isinstance(background, stats.Polynomial | stats.Bernstein)
        exponents = 1 if is_anchored else rng.uniform(0.8, 6), rng.uniform(0.8, 6)
        result = stats.fit(model, {"x": 10 * rng.beta(*exponents, count)})
        if not result.valid:
            continue
        valid_count += 1
        background_values = {p.name: result.values[p.name] for p in background.parameters}
        for shape, values in ((model, result.values), (background, background_values)):
            density = shape.density({"x": GRID}, values)
            assert density.min() > -1e-8, seed
            assert simpson(density, x=GRID) == pytest.approx(1, abs=1e-6), seed
    assert valid_count >= 36


def test_unavoidable_violation_ends_after_one_newton_run():
    # 1 - 1.5 u + c (2 u^2 - 1) is negative somewhere for every c.
    model = stats.Chebyshev(X, [-1.5, Parameter("c", 0.5, -3, 3)])
    events = np.random.default_rng(1).triangular(0, 0, 7, 1000)
    result = stats.fit(model, {"x": events}, retries=0)
    assert "the density of Chebyshev is negative" in result.problem
    assert result.evaluations <= 8
