"""Sums of likelihoods, constraints, fixed parameters and propagated errors."""

import pickle

import iminuit
import numpy as np
import pytest
from scipy import stats as ss

from femtobarn import ArgumentError, stats
from femtobarn.stats import Parameter

X, T = stats.Observable("x", -10, 10), stats.Observable("t", 0, 5)
EDGES = np.linspace(0, 5, 11)


def make_data(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(600 * np.diff(ss.truncexpon(5 / 1.5, scale=1.5).cdf(EDGES)))
    return {"x": rng.normal(0.3, 1.5, rng.poisson(300))}, stats.Histogram(counts, {"t": EDGES})


def make_models(is_width_fixed=False):
    """A Gaussian and an exponential that share their scale and a rate."""
    scale = Parameter("scale", 1.2, 0.1, 5, fixed=is_width_fixed)
    rate, mean = Parameter("rate", 0.8, 0, 10), Parameter("mean", 0, -3, 3)
    peak = stats.Sum([stats.Gaussian(X, mean, scale)], yields=[300 * rate])
    return peak, stats.Sum([stats.Exponential(T, -1 / scale)], yields=[600 * rate])


def get_parameter(model, name):
    return next(parameter for parameter in model.parameters if parameter.name == name)


def fit_reference(events, histogram, extra=lambda **_: 0, fixed=None):
    def compute_nll(rate, mean, scale):
        density = ss.truncnorm((-10 - mean) / scale, (10 - mean) / scale, mean, scale)
        means = 600 * rate * np.diff(ss.truncexpon(5 / scale, scale=scale).cdf(EDGES))
        return (
            -density.logpdf(events["x"]).sum()
            - ss.poisson.logpmf(len(events["x"]), 300 * rate)
            - ss.poisson.logpmf(histogram.counts, means).sum()
            + extra(rate=rate, mean=mean, scale=scale)
        )

    minuit = iminuit.Minuit(compute_nll, **{"rate": 1, "mean": 0.3, "scale": 1.5} | (fixed or {}))
    minuit.errordef, minuit.tol = 0.5, 1e-4
    for name in fixed or ():
        minuit.fixed[name] = True
    return minuit.migrad().hesse()


def assert_agrees(result, minuit):
    assert result.valid
    for name in minuit.parameters:
        error = 0 if minuit.fixed[name] else minuit.errors[name]
        assert result.values[name] == pytest.approx(minuit.values[name], abs=3e-3 * error)
        assert result.errors[name] == pytest.approx(error, rel=2e-3)


@pytest.fixture(scope="module")
def reference():
    return fit_reference(*make_data(1))


def test_unbinned_and_binned_likelihoods_add(device, reference):
    (peak, decay), (events, histogram) = make_models(), make_data(1)
    parts = stats.Likelihood(peak, events, device=device), stats.Likelihood(decay, histogram)
    result = stats.fit(sum(parts))
    assert_agrees(result, reference)
    assert result.events == len(events["x"]) + histogram.counts.sum()
    values = {"rate": 1.1, "scale": 1.4}
    assert (parts[1] + parts[0])(values) == pytest.approx(parts[0](values) + parts[1](values))
    assert result.correlation["rate", "scale"] == pytest.approx(
        reference.covariance.correlation()["rate", "scale"], abs=2e-3
    )


def test_simultaneous_model_takes_separate_data_sets(reference):
    (peak, decay), (events, histogram) = make_models(), make_data(1)
    model = stats.Simultaneous("channel", {"peak": peak, "decay": decay})
    result = stats.fit(model, {"decay": histogram, "peak": events})
    assert_agrees(result, reference)
    assert list(result.likelihood.parts) == ["peak", "decay"]
    assert np.array_equal(stats.project(result, category="decay").counts, histogram.counts)
    assert stats.project(result, observable="x").counts.sum() == len(events["x"])
    assert pickle.loads(pickle.dumps(result)).minos("scale") == result.minos("scale")
    with pytest.raises(ArgumentError, match=r"give category, one of \['peak', 'decay'\]"):
        stats.project(result)
    with pytest.raises(ArgumentError, match="no data set for the category 'decay'"):
        stats.fit(model, {"peak": events})
    with pytest.raises(ArgumentError, match=r"category 'peak': .*'x'"):
        stats.fit(model, {"peak": {"y": events["x"]}, "decay": histogram})
    with pytest.raises(ArgumentError, match="ranges has 'y'"):
        stats.fit(model, {"peak": events, "decay": histogram}, ranges={"y": (0, 1)})


@pytest.mark.parametrize("count", [0, 3.5, 60])
def test_poisson_and_log_normal_constraints(count):
    (peak, decay), (events, histogram) = make_models(), make_data(2)
    rate, scale = get_parameter(peak, "rate"), get_parameter(peak, "scale")
    nll = (
        stats.Likelihood(peak, events, constraints=[stats.LogNormalConstraint(scale, 1.3, 1.05)])
        + stats.Likelihood(decay, histogram)
        + stats.PoissonConstraint(30 * rate * scale, count)
    )

    def compute_extra(rate, scale, **_):
        return -ss.gamma(count + 1).logpdf(30 * rate * scale) - ss.lognorm(
            np.log(1.05), scale=scale
        ).logpdf(1.3)

    expected = fit_reference(events, histogram, compute_extra)
    assert_agrees(stats.fit(pickle.loads(pickle.dumps(nll))), expected)


def test_shared_constraint_counts_once():
    (peak, decay), (events, histogram) = make_models(), make_data(1)
    scale = get_parameter(peak, "scale")

    def compute_curvature(first, second):
        total = stats.Likelihood(peak, events, constraints=first) + stats.Likelihood(
            decay, histogram, constraints=second
        )
        index = [parameter.name for parameter in total.parameters].index("scale")
        return pickle.loads(pickle.dumps(total)).hess({})[index, index]

    shared = [stats.Constraint(scale, 1.5, 0.1)]
    unconstrained = compute_curvature([], [])
    assert compute_curvature(shared, shared) - unconstrained == pytest.approx(100)
    equal = [stats.Constraint(scale, 1.5, 0.1)]
    assert compute_curvature(shared, equal) - unconstrained == pytest.approx(200)


def test_invalid_sums_and_constraints_are_refused():
    events, histogram = make_data(1)
    with pytest.raises(ArgumentError, match="two parameters are named"):
        stats.fit(
            stats.Likelihood(make_models()[0], events)
            + stats.Likelihood(make_models()[1], histogram)
        )
    with pytest.raises(ArgumentError, match="count is -1"):
        stats.PoissonConstraint(Parameter("a", 1), -1)
    with pytest.raises(ArgumentError, match=r"kappa is 0\.2"):
        stats.LogNormalConstraint(Parameter("a", 1), 1, 0.2)
    with pytest.raises(ArgumentError, match="median is 0"):
        stats.LogNormalConstraint(Parameter("a", 1), 0, 1.2)


def test_weighted_chi_square_and_template_parts_give_unit_pulls():
    """Each part's errors need a different correction."""
    rate, other = Parameter("rate", 1, 0, 9), Parameter("other", 1, 0, 9)
    mean = Parameter("mean", 0, -3, 3)
    peak = stats.Sum([stats.Gaussian(X, mean, 1)], yields=[300 * rate])
    flat = stats.Sum([stats.Uniform(T)], yields=[2000 * other])
    shapes = np.diff(ss.norm(2.5, 0.6).cdf(EDGES)), np.full(10, 0.1)
    rng = np.random.default_rng(3)
    pulls = []
    for _ in range(400):
        size = rng.poisson(300)
        weights = rng.choice([0.2, 1.8], size)
        simulated = [stats.Histogram(rng.poisson(1000 * shape), {"t": EDGES}) for shape in shapes]
        observed = rng.poisson(3000 * shapes[0] + 3000 * shapes[1])
        result = stats.fit(
            stats.Likelihood(peak, {"x": rng.normal(0, 1, size)}, weights=weights)
            + stats.Likelihood(
                flat, stats.Histogram(rng.poisson(200, 10), {"t": EDGES}), statistic="chi_square"
            )
            + stats.Likelihood(
                list(zip(simulated, [3000 * rate, 3000 * other], strict=True)),
                stats.Histogram(observed, {"t": EDGES}),
            )
        )
        truth = {"rate": 1, "other": 1, "mean": 0}
        pulls.append([(result.values[k] - truth[k]) / result.errors[k] for k in truth])
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=0.09)


@pytest.mark.parametrize("minimizer", ["newton", "minuit"])
def test_parameters_are_fixed_and_released(minimizer, reference):
    (peak, decay), (events, histogram) = make_models(is_width_fixed=True), make_data(1)
    nll = stats.Likelihood(peak, events) + stats.Likelihood(decay, histogram)
    released = stats.fit(nll, fixed={"scale": False}, minimizer=minimizer)
    assert released.fixed == []
    assert released.errors["scale"] == pytest.approx(reference.errors["scale"], rel=2e-3)
    changes = {"scale": 1.6, "mean": 0.2}
    result = stats.fit(nll, fixed=changes, start=released.values, minimizer=minimizer)
    assert set(result.fixed) == set(changes)
    assert not result.at_limit
    expected = fit_reference(events, histogram, fixed=changes)
    assert result.values == pytest.approx(expected.values.to_dict(), abs=1e-3)
    assert result.errors == pytest.approx(
        {"rate": expected.errors["rate"], "scale": 0, "mean": 0}, rel=2e-3
    )
    assert stats.fit(nll).values["scale"] == 1.2


def test_fixed_fit_equals_model_with_fixed_parameter(device):
    events = make_data(4)[0]
    nll = stats.Likelihood(make_models()[0], events, device=device)
    result = pickle.loads(pickle.dumps(stats.fit(nll, fixed=["scale"])))
    expected = stats.fit(make_models(is_width_fixed=True)[0], events, device=device)
    assert result.covariance == pytest.approx(expected.covariance, abs=1e-7)
    assert result.minos("mean") == pytest.approx(expected.minos("mean"), rel=1e-3)
    assert result.goodness_of_fit() == pytest.approx(expected.goodness_of_fit(), rel=1e-3)
    point = expected.likelihood.start
    assert result.likelihood.bounds == expected.likelihood.bounds
    assert result.likelihood.hess(point) == pytest.approx(expected.likelihood.hess(point))
    with pytest.raises(ArgumentError, match="'scale' is fixed, so it has no profile"):
        result.minos("scale")


def test_all_parameters_can_be_fixed():
    nll = stats.Likelihood(make_models()[0], make_data(4)[0])
    result = stats.fit(nll, fixed=["scale", "rate", "mean"])
    assert result.valid
    assert result.nll == pytest.approx(nll({}))


def test_invalid_fixed_values_are_refused():
    width = Parameter("width", 1).blinded("phrase", 0.1)
    model = stats.Gaussian(X, Parameter("mean", 0, -3, 3), width)
    nll = stats.Likelihood(stats.Product([model]), make_data(4)[0])
    for fixed, message in [
        ({"maen": 1}, "fixed has the name 'maen'"),
        (["maen"], "fixed has the name 'maen'"),
        ({"mean": 4}, r"fixed value 4 is outside the limits of 'mean', \[-3, 3\]"),
        ({"mean": np.nan}, "outside the limits"),
        ({"mean": "1"}, r"fixed\['mean'\]"),
        ("mean", "fixed must be"),
        (["width"], "'width' is blinded"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.fit(nll, fixed=fixed)


def test_errors_propagate_to_functions(tmp_path):
    peak, events = make_models()[0], make_data(5)[0]
    rate, mean, scale = (get_parameter(peak, name) for name in ("rate", "mean", "scale"))
    stats.fit(peak, events, ranges={"x": (-1, 4)}).save(tmp_path / "result.fit")
    result = stats.Result.load(tmp_path / "result.fit")

    def compute_functions(point):
        values = dict(zip(result.names, point, strict=True))
        return np.array([values["mean"] / values["scale"], np.exp(values["rate"] * values["mean"])])

    point = np.array(list(result.values.values()))
    values = compute_functions(point)
    jacobian = (
        np.array([compute_functions(point + 1e-20j * unit).imag for unit in np.eye(3)]) / 1e-20
    )
    covariance = jacobian.T @ result.covariance @ jacobian
    estimates = result.evaluate([mean / scale, stats.exp(rate * mean)])
    assert estimates.values == pytest.approx(values)
    assert estimates.covariance == pytest.approx(covariance, rel=1e-5)
    assert result.evaluate(mean / scale) == pytest.approx((values[0], covariance[0, 0] ** 0.5))
    assert result.evaluate(2 * Parameter("constant", 3, fixed=True)) == (6, 0)
    for function, message in [(mean * X, "observable 'x'"), (Parameter("a", 1), "parameter 'a'")]:
        with pytest.raises(ArgumentError, match=message):
            result.evaluate(function)


def test_blinded_parameter_has_no_function_values():
    mean = Parameter("mean", 0, -3, 3)
    result = stats.fit(stats.Gaussian(X, mean.blinded("phrase", 0.1), 1.5), make_data(5)[0])
    with pytest.raises(ArgumentError, match="'mean' is blinded"):
        result.evaluate(2 * mean)


def test_matrices_are_read_by_name_and_stay_arrays():
    peak = make_models()[0]
    result = stats.fit(peak, make_data(5)[0], ranges={"x": (-1, 4)})
    i, j = result.names.index("mean"), result.names.index("scale")
    for matrix in (result.correlation, pickle.loads(pickle.dumps(result.covariance))):
        expected = np.array(matrix)[i, j]
        assert expected != 0
        assert matrix["mean", "scale"] == matrix["mean"]["scale"] == matrix[i, j] == expected
        assert matrix[get_parameter(peak, "scale"), "mean"] == expected
        assert type(2 * matrix) is type(matrix[:2, :2]) is np.ndarray
        with pytest.raises(KeyError, match="no parameter 'sigma'"):
            matrix["mean", "sigma"]
