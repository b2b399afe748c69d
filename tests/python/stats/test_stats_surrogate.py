"""Fits that start on compressed events, or that reuse a compiled model, give the exact minimum."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats as ss

from femtobarn import stats
from femtobarn.bench.stats import WORKLOADS, make_f1, make_f2
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Sum


def compute_f1_nll(values, x, weights):
    mu, sigma, lam, f = values
    peak = ss.truncnorm.pdf(x, (5 - mu) / sigma, (7 - mu) / sigma, mu, sigma)
    background = ss.truncexpon.pdf(x, -2 * lam, 5, -1 / lam)
    return -np.sum(weights * np.log(f * peak + (1 - f) * background))


def assert_is_exact_minimum(result):
    likelihood = result.likelihood
    gradient = likelihood.grad(result.values)
    inverse_hessian = np.linalg.inv(likelihood.hess(result.values))
    assert result.valid
    assert result.nll == pytest.approx(likelihood(result.values), abs=1e-6)
    assert gradient @ inverse_hessian @ gradient < 1e-6
    if not result.weighted:  # whose errors are the sandwich estimate
        assert list(result.errors.values()) == pytest.approx(
            np.diag(inverse_hessian) ** 0.5, rel=2e-3
        )


@pytest.mark.parametrize("kind", ["plain", "sorted", "rounded", "weighted", "signed"])
def test_minimum_matches_scipy(kind):
    model, truth = make_f1()
    x = model.generate(3000, truth, seed=2, device="cpu")["x"]
    x = {"sorted": np.sort(x), "rounded": np.round(x, 2)}.get(kind, x)
    lowest_weight = {"weighted": 0, "signed": -0.5}.get(kind)
    weights = None
    if lowest_weight is not None:
        weights = np.random.default_rng(3).uniform(lowest_weight, 2, x.size)
    result = stats.fit(model, {"x": x}, weights=weights, device="cpu")
    values, errors = (np.array(list(field.values())) for field in (result.values, result.errors))
    expected = scipy.optimize.minimize(
        lambda u: compute_f1_nll(values + u * errors, x, 1 if weights is None else weights),
        np.full(4, 0.5),
        jac="3-point",
    )
    assert result.valid
    assert result.nll == pytest.approx(expected.fun, abs=1e-6)
    assert expected.x == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("event_count", [2000, 150_000])
@pytest.mark.parametrize("name", ["F1", "F2", "F3"])
def test_result_belongs_to_all_events(name, event_count):
    model, truth = WORKLOADS[name](event_count)
    data = model.generate(event_count, truth, seed=5, device="cpu")
    fixed = {"nL": 3, "nR": 5} if name == "F2" and event_count < 10_000 else {}
    result = stats.fit(model, data, device="cpu", fixed=fixed)
    if fixed:
        assert result.nll == pytest.approx(result.likelihood(result.values), abs=1e-6)
    else:
        assert_is_exact_minimum(result)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_categories_end_at_the_exact_minimum(is_weighted):
    x, mu = Observable("x", 5, 7), Parameter("mu", 5.3, 5, 6)
    shapes = {
        k: Sum(
            [
                Gaussian(x, mu, Parameter(f"sigma{k}", 0.08, 0.005, 0.13)),
                Exponential(x, Parameter(f"lam{k}", -0.7, -10, 10)),
            ],
            fractions=[Parameter(f"f{k}", 0.4, 0, 1)],
        )
        for k in range(12)
    }
    model, truth = make_f1()
    data = {**model.generate(48_000, truth, seed=1, device="cpu"), "k": np.arange(48_000) % 12}
    result = stats.fit(
        stats.Simultaneous("k", shapes),
        data,
        weights=np.ones(48_000) if is_weighted else None,
        constraints=[stats.Constraint(mu, 5.281, 0.001)],
        device="cpu",
    )
    assert_is_exact_minimum(result)
    assert result.evaluations < 10


@pytest.mark.parametrize("width", [1e-3, 1e-2, 0.1])
def test_narrow_peak_is_not_lost_to_a_wide_one(width):
    rng = np.random.default_rng(4)
    parts = [rng.uniform(0, 100, 10_000), rng.normal(45, 4, 100), rng.normal(41.234, width, 150)]
    x = Observable("x", 0, 100)
    peak = Gaussian(x, Parameter("mu", 41.234, 0, 100), Parameter("sigma", 1.2 * width, 1e-4, 10))
    background = Exponential(x, Parameter("lam", 0.001, -1, 1))
    model = Sum([peak, background], fractions=[Parameter("f", 0.01, 0, 1)])
    result = stats.fit(model, {"x": np.concatenate(parts)}, device="cpu")
    assert_is_exact_minimum(result)
    assert result.values["sigma"] == pytest.approx(width, rel=0.3)


def test_distant_outlier_leaves_the_minimum_exact():
    events = np.append(ss.cauchy.rvs(size=5000, random_state=1).clip(-1e6, 1e6), 9e8)
    x = Observable("x", -1e9, 1e9)
    model = stats.BreitWigner(x, Parameter("mass", 0.3), Parameter("width", 3, 0.01, 100))
    result = stats.fit(model, {"x": events}, device="cpu")
    location, scale = ss.cauchy.fit(events, loc=0, scale=1)
    assert_is_exact_minimum(result)
    assert result.values == pytest.approx({"mass": location, "width": 2 * scale}, abs=1e-3)


def test_error_at_a_limit_matches_the_profile():
    model, truth = make_f2(10_000)
    result = stats.fit(model, model.generate(10_000, truth, seed=2, device="cpu"), device="cpu")
    (name,) = result.parameters_at_limit
    assert result.errors[name] == pytest.approx(max(map(abs, result.minos(name))), rel=0.05)


def test_result_does_not_depend_on_earlier_use_of_the_model():
    used_model, truth = make_f2(3000)
    data, other = (used_model.generate(3000, truth, seed=seed, device="cpu") for seed in (1, 2))
    likelihood = stats.Likelihood(used_model, other, device="cpu")
    likelihood.grad(likelihood.start)
    likelihood(likelihood.start)
    first, second = (stats.fit(m, data, device="cpu") for m in (used_model, make_f2(3000).model))
    assert (first.values, first.errors, first.nll) == (second.values, second.errors, second.nll)


def test_reused_model_follows_its_options():
    model, truth = make_f1()
    data = model.generate(500, truth, seed=1, device="cpu")

    def list_nlls(get_model):
        nlls = []
        for options in [{}, {"weights": np.full(500, 2.0)}, {"ranges": {"x": (5, 6)}}]:
            for mean, error in [(5.27, 0.01), (5.29, 0.01), (5.29, 0.02)]:
                shape = get_model()
                constraints = [stats.Constraint(shape.parameters[0], mean, error)]
                nlls.append(stats.fit(shape, data, constraints=constraints, **options).nll)
        return nlls

    assert list_nlls(lambda: model) == list_nlls(lambda: make_f1().model)
