"""The minimum that a fit finds, and its errors where the Hessian cannot give them."""

import iminuit
import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss
import stats_reference as reference

import femtobarn
from femtobarn import stats
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum, Uniform

X = Observable("x", 0, 10)


def make_degenerate_models():
    a, b = Parameter("a", 1.3, 0.05, 20), Parameter("b", 0.6, 0.05, 1)
    u, v = Parameter("a", 1.3), Parameter("b", 0.6)
    mean = Parameter("mean", 4.8, 0, 10)
    return {
        "product": Gaussian(X, mean, a * b),
        "product without limits": Gaussian(X, mean, u * v),
        "ratio": Gaussian(X, mean, a / b),
        "quadrature": Gaussian(X, mean, stats.sqrt(a * a + b * b)),
        "convolution": stats.Convolution(Gaussian(X, mean, a), Gaussian(X, 0, b)),
        "yield": Sum([Gaussian(X, mean, 1)], yields=[100 * a * b]),
        "start at a limit": Gaussian(X, mean, a * Parameter("b", 1, 0.05, 1)),
    }


@pytest.mark.parametrize("minimizer", ["newton", "minuit"])
@pytest.mark.parametrize("name", make_degenerate_models())
def test_undetermined_combination_is_not_valid(name, minimizer):
    model = make_degenerate_models()[name]
    for seed in range(4):
        events = np.random.default_rng(seed).normal(5, 0.9, 60 * 3**seed)
        result = stats.fit(model, {"x": events}, minimizer=minimizer)
        assert not result.valid, seed
        assert "'a'" in result.problem or "'b'" in result.problem
        assert "'mean'" not in result.problem


def test_toys_of_an_undetermined_product_are_not_valid(device):
    model = make_degenerate_models()["product"]
    assert not stats.toys(model, n_toys=200, n_events=300, seed=1, device=device).valid.any()


def test_strong_correlation_is_valid(device):
    """A constraint on one factor determines both, with a correlation of -0.9999."""
    scale, sigma = Parameter("scale", 1.2, 0.1, 5), Parameter("sigma", 0.5, 0.1, 5)
    events = np.random.default_rng(1).normal(5, 0.6, 50_000)
    result = stats.fit(
        Gaussian(X, 5, scale * sigma),
        {"x": events},
        constraints=[stats.Constraint(scale, 1, 0.25)],
        device=device,
    )
    assert result.valid
    assert result.errors["scale"] == pytest.approx(0.25, rel=1e-3)
    assert result.errors["sigma"] == pytest.approx(0.25 * 0.6, rel=0.01)


@pytest.mark.parametrize("nearest", [3.0, 4.2, 4.45])
def test_error_of_yield_at_limit_matches_profile(nearest, device):
    events = np.array([0.3, 0.9, 1.4, 2.2, 2.6, nearest, 6.9, 7.7, 8.1, 9.4, 9.9])
    signal = ss.norm.pdf(events, 5, 0.25)

    def compute_profile(ns):
        return scipy.optimize.minimize_scalar(
            lambda nb: ns + nb - np.log(ns * signal + nb / 10).sum(), bounds=(1, 50)
        ).fun

    expected = scipy.optimize.brentq(
        lambda ns: compute_profile(ns) - compute_profile(0) - 0.5, 0, 9
    )
    yields = [Parameter("ns", 2, 0), Parameter("nb", 10, 0)]
    model = Sum([Gaussian(X, 5, 0.25), Uniform(X)], yields=yields)
    result = stats.fit(model, {"x": events}, device=device)
    assert (result.valid, result.parameters_at_limit) == (True, ["ns"])
    assert result.errors["ns"] == pytest.approx(expected, rel=0.02)
    assert result.errors["nb"] == pytest.approx(np.sqrt(len(events)), rel=0.02)
    interval = result.minos("ns")
    assert tuple(interval) == pytest.approx((0, expected), abs=1e-3)
    assert (interval.lower_at_limit, interval.upper_at_limit) == (True, False)


def test_minos_flags_end_truncated_by_limit():
    events = np.array([4.0, 5.0, 6.0, 5.0])
    result = stats.fit(Gaussian(X, Parameter("mean", 4, 3, 5.2), 0.8), {"x": events})
    interval = result.minos("mean")
    assert not result.at_limit
    assert tuple(interval) == pytest.approx((-0.4, 0.2), abs=1e-4)
    assert (interval.lower_at_limit, interval.upper_at_limit) == (False, True)


def test_lower_minimum_raises_in_every_profile_method():
    rng = np.random.default_rng(2)
    events = np.r_[rng.normal(3, 0.05, 25), rng.normal(3.5, 0.05, 200), rng.uniform(0, 10, 300)]
    peak = Gaussian(X, Parameter("mean", 3, 2, 5), 0.05)
    model = Sum([peak, Uniform(X)], fractions=[Parameter("f", 0.05, 0, 1)])
    result = stats.fit(model, {"x": events})
    assert result.values["mean"] == pytest.approx(3, abs=0.05)
    for call in (
        lambda: result.scan("mean", [3.1, 3.5]),
        lambda: result.significance("mean", 3.5),
        lambda: result.minos("mean", sigmas=30),
    ):
        with pytest.raises(femtobarn.Error, match=r"below the fit's minimum, at 'mean' = 3\.[45]"):
            call()


@pytest.mark.parametrize("weighted", [False, True])
def test_extended_fit_of_no_events_gives_zero_yields(weighted, device):
    yields = [Parameter("ns", 3, 0), Parameter("nb", 5, 0, 50)]
    model = Sum([Gaussian(X, 5, 0.3), Uniform(X)], yields=yields)
    weights = np.zeros(0) if weighted else None
    result = stats.fit(model, {"x": np.zeros(0)}, weights=weights, device=device)
    assert (result.valid, result.nll, result.parameters_at_limit) == (True, 0, ["ns", "nb"])
    assert result.values == {"ns": 0, "nb": 0}
    assert result.errors == pytest.approx({"ns": 0.5, "nb": 0.5}, rel=1e-3)


def test_empty_category_has_the_yield_zero(device):
    peak = Gaussian(X, Parameter("mean", 4, 0, 10), 1)
    channels = {k: Sum([peak], yields=[Parameter(f"n{k}", 4, 0)]) for k in range(2)}
    data = {"x": np.array([4.5, 5.0, 5.5]), "channel": np.zeros(3)}
    result = stats.fit(stats.Simultaneous("channel", channels), data, device=device)
    assert result.valid
    assert result.values == pytest.approx({"mean": 5, "n0": 3, "n1": 0}, abs=1e-4)


@pytest.mark.parametrize("lower", [0, -np.inf])
def test_all_toys_of_small_yield_are_valid(lower, device):
    model = Sum([Gaussian(X, 5, 1)], yields=[Parameter("n", 0.7, lower)])
    study = stats.toys(model, n_toys=500, seed=3, device=device)
    assert study.valid.all()
    assert np.mean(study.events == 0) == pytest.approx(np.exp(-0.7), abs=0.07)
    np.testing.assert_allclose(study.values["n"], study.events, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "offset", "width_factor", "yield_factor"),
    [
        (Gaussian, 1, 1.5, 2),
        (Gaussian, 1, 0.7, 0.5),
        (Gaussian, 2, 1, 1),
        (stats.BreitWigner, 1, 1, 2),
    ],
)
def test_start_near_narrow_peak_succeeds_as_often_as_migrad(
    shape, offset, width_factor, yield_factor
):
    width = 0.004
    nlls = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        means = rng.uniform(2, 4), rng.uniform(5, 7)
        draw = (ss.norm(0, width) if shape is Gaussian else ss.cauchy(0, width / 2)).rvs
        events = np.r_[means[0] + draw(60, rng), means[1] + draw(35, rng), rng.exponential(5, 5000)]
        sigma = Parameter("sigma", width_factor * width, width / 10, 1)
        peaks = [
            shape(X, Parameter(f"mean{k}", means[k] + sign * offset * width, 1, 8), sigma)
            for k, sign in enumerate((1, -1))
        ]
        yields = [
            Parameter(name, start, 0)
            for name, start in (("n0", 60 * yield_factor), ("n1", 35 * yield_factor), ("nb", 3000))
        ]
        model = Sum([*peaks, Exponential(X, Parameter("slope", -0.15, -3, 3))], yields=yields)
        likelihood = stats.Likelihood(model, {"x": events})
        migrad = iminuit.Minuit(likelihood, *likelihood.start).migrad()
        nlls.append((stats.fit(likelihood).nll, migrad.fval))
    default_failures, migrad_failures = (nlls > np.nanmin(nlls, axis=1)[:, None] + 0.5).sum(axis=0)
    assert default_failures <= migrad_failures


@pytest.mark.parametrize(("upper_limit", "is_at_limit"), [(49.0, False), (2.3, True)])
def test_tail_exponent_matches_reference_fit(upper_limit, is_at_limit):
    events = ss.crystalball(1.1, 3.5, 6, 0.4).rvs(4000, np.random.default_rng(3))
    events = events[(events > 0) & (events < 10)]

    def compute_nll(alpha, n):
        reference = ss.crystalball(alpha, n, 6, 0.4)
        log_norm = np.log(reference.cdf(10) - reference.cdf(0))
        return -np.sum(reference.logpdf(events) - log_norm)

    minuit = iminuit.Minuit(compute_nll, 1.0, 2.0)
    minuit.errordef, minuit.tol, minuit.limits = 0.5, 1e-4, [(0.3, 5), (1.2, upper_limit)]
    minuit.migrad().hesse()
    alpha, n = Parameter("alpha", 1.6, 0.3, 5), Parameter("n", 2, 1.2, upper_limit)
    result = stats.fit(stats.CrystalBall(X, 6, 0.4, alpha, n), {"x": events})
    assert result.valid
    assert result.nll == pytest.approx(minuit.fval, abs=1e-4)
    assert result.values["n"] == pytest.approx(minuit.values["n"], rel=1e-3)
    if is_at_limit:
        assert result.values["n"] == upper_limit
    else:
        assert result.errors["n"] == pytest.approx(minuit.errors["n"], rel=1e-2)


def fit_crystal_ball(events, n):
    parameters = Parameter("mean", 0), Parameter("sigma", 1), Parameter("alpha", 1.5)
    return stats.fit(stats.CrystalBall(Observable("x", -10, 5), *parameters, n), {"x": events})


def compute_crystal_ball_profile(events, n):
    """Return the NLL at the tail exponent `n`, minimised with SciPy."""
    events = events[(events > -10) & (events < 5)]

    def compute_nll(point):
        mean, sigma, alpha = point

        def compute_density(x):
            return reference.crystal_ball(x, mean, sigma, alpha, n)

        norm = reference.integrate(compute_density, -10, 5, [mean - alpha * sigma])
        return -np.log(compute_density(events) / norm).sum()

    return scipy.optimize.minimize(compute_nll, [0, 1, 1.2], method="Nelder-Mead").fun


@pytest.mark.parametrize("upper_limit", [np.inf, 2000])
def test_distant_profile_of_tail_exponent_stays_in_the_global_minimum(upper_limit):
    events = ss.crystalball.rvs(1, 20, size=1000, random_state=0)
    result = fit_crystal_ball(events, Parameter("n", 3, 0, upper_limit))
    points = [200, 400, 1000]
    expected = [compute_crystal_ball_profile(events, n) - result.nll for n in points]
    assert result.scan("n", points) == pytest.approx(expected, abs=2e-3)
    interval = result.minos("n")
    assert (interval.lower_at_limit, interval.upper_at_limit) == (False, True)
    assert result.values["n"] + interval.upper == pytest.approx(upper_limit)


@pytest.mark.parametrize("seed", [1, 3])
def test_divergent_tail_exponent_is_flagged_and_has_profile_interval(seed):
    events = ss.crystalball.rvs(1.5, 3, size=200, random_state=seed)
    result = fit_crystal_ball(events, Parameter("n", 3))
    assert (result.valid, result.parameters_at_limit) == (True, ["n"])
    interval = result.minos("n")
    assert (interval.upper, interval.upper_at_limit) == (np.inf, True)
    assert result.errors["n"] == pytest.approx(-interval.lower, rel=1e-3)
    lower_end = result.values["n"] + interval.lower
    rise = compute_crystal_ball_profile(events, lower_end) - result.nll
    assert rise == pytest.approx(0.5, abs=2e-3)
