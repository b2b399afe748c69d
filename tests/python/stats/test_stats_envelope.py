"""The envelope of several background functions, against SciPy's minimiser."""

import functools
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats as ss

import femtobarn
from femtobarn import stats
from femtobarn.stats import Observable, Parameter, Sum

X = Observable("x", 1, 3)
S, B = Parameter("s", 20, -100, 400), Parameter("b", 800, 1, 1e4)
SIGNAL = stats.Gaussian(X, 1.8, 0.15)
BACKGROUNDS = {
    "exponential": stats.Exponential(X, Parameter("a", -1)),
    "power": stats.Formula(X, X ** Parameter("a", -2)),
    "curved": stats.Formula(X, stats.exp(Parameter("a", -1) * X + Parameter("c", 0) * X * X)),
}
MODELS = {name: Sum([SIGNAL, shape], yields=[S, B]) for name, shape in BACKGROUNDS.items()}

EDGES = np.linspace(1, 3, 21)
SIGNAL_FRACTIONS = np.diff(ss.truncnorm.cdf(EDGES, -0.8 / 0.15, 1.2 / 0.15, 1.8, 0.15))
NODES, NODE_WEIGHTS = scipy.special.roots_legendre(8)
POINTS = EDGES[:-1, None] + 0.05 * (NODES + 1)
DENSITIES = {
    "exponential": (lambda a: np.exp(a * POINTS), [-1]),
    "power": (lambda a: POINTS**a, [-2]),
    "curved": (lambda a, c: np.exp(a * POINTS + c * POINTS**2), [-1, 0]),
}


def compute_means(name, s, b, *shape):
    integrals = DENSITIES[name][0](*shape) @ NODE_WEIGHTS
    return s * SIGNAL_FRACTIONS + b * integrals / integrals.sum()


TRUE_MEANS = (compute_means("exponential", 30, 800, -1) + compute_means("power", 30, 800, -1.8)) / 2
COUNTS = np.random.default_rng(3).poisson(TRUE_MEANS)
HISTOGRAM = stats.Histogram(COUNTS, {"x": EDGES})


class ReferenceEnvelope:
    def __init__(self, counts):
        self.counts = counts
        self.fit_at = functools.cache(self._fit_at)
        minima = [
            scipy.optimize.minimize_scalar(
                lambda s, name=name: self._fit_function(name, s)[0], bounds=(0, 150)
            )
            for name in DENSITIES
        ]
        best = min(minima, key=lambda minimum: minimum.fun)
        self.value, self.nll = best.x, min(best.fun, self.fit_at(0)[0])

    def _fit_function(self, name, s):
        def compute_deviances(point):
            means = compute_means(name, s, *point)
            deviances = 2 * scipy.special.kl_div(self.counts, means)
            return np.sign(means - self.counts) * np.sqrt(np.abs(deviances))

        start = [800, *DENSITIES[name][1]]
        fit = scipy.optimize.least_squares(compute_deviances, start, method="lm", ftol=1e-12)
        return fit.cost + 0.5 * len(start), compute_means(name, s, *fit.x)

    def _fit_at(self, s):
        return min((self._fit_function(name, s) for name in DENSITIES), key=lambda fit: fit[0])

    def compute_statistic(self, s):
        return 2 * (self.fit_at(s)[0] - self.nll)


@pytest.fixture(scope="module")
def reference():
    return ReferenceEnvelope(COUNTS)


@pytest.fixture(scope="module")
def envelope():
    return stats.fit_envelope(MODELS, HISTOGRAM)


def test_scan_and_intervals_match_the_reference(reference, device):
    envelope = stats.fit_envelope(MODELS, HISTOGRAM, device=device)
    assert envelope.valid
    assert envelope.penalties == {"exponential": 1.5, "power": 1.5, "curved": 2}
    assert envelope.values["s"] == pytest.approx(reference.value, abs=0.02)
    points = np.linspace(-20, 100, 7)
    expected = [reference.compute_statistic(s) / 2 for s in points]
    np.testing.assert_allclose(envelope.scan("s", points), expected, atol=1e-4)
    assert np.max(envelope.best_result.scan("s", points) - expected) > 0.5
    assert envelope.significance("s") ** 2 == pytest.approx(
        reference.compute_statistic(0), abs=1e-3
    )
    for sigmas in (1, 3):
        for offset in envelope.minos("s", sigmas):
            statistic = reference.compute_statistic(envelope.values["s"] + offset)
            assert statistic == pytest.approx(sigmas**2, rel=2e-3)


def test_asymptotic_tests_match_the_reference(envelope, reference):
    asimov = ReferenceEnvelope(reference.fit_at(0)[1])

    def compute_cls(s):
        q, a = reference.compute_statistic(s), np.sqrt(asimov.compute_statistic(s))
        x = np.sqrt(q) - a if q <= a * a else (q - a * a) / (2 * a)
        return ss.norm.sf(x + a) / ss.norm.sf(x)

    limit = stats.compute_upper_limit(envelope, "s")
    assert limit.valid
    assert compute_cls(limit.observed) == pytest.approx(0.05, rel=1e-3)
    assert asimov.compute_statistic(limit.expected[2]) == pytest.approx(1.96**2, rel=1e-3)
    assert stats.compute_cls(envelope, S, 70).observed == pytest.approx(compute_cls(70), rel=1e-3)
    significance = stats.compute_significance(envelope, "s", alternative=60)
    assert significance.statistic == pytest.approx(reference.compute_statistic(0), abs=1e-3)
    expected = ReferenceEnvelope(reference.fit_at(60)[1]).compute_statistic(0)
    assert significance.expected**2 == pytest.approx(expected, abs=1e-3)


def test_each_toy_is_fitted_by_all_functions(envelope):
    test = stats.compute_significance(envelope, "s", n_toys=100, seed=2)
    null_fits = stats.fit_envelope(MODELS, HISTOGRAM, fixed={"s": 0})
    generator = envelope.results[null_fits.best].likelihood
    for toy in np.argsort(test.background_statistics)[[60, 80, 99]]:
        counts = stats.generate(generator, null_fits.values, seed=2, toy=toy)
        data = stats.Histogram(stats.project(stats.fit(counts)).counts, {"x": EDGES})
        expected = max(ReferenceEnvelope(data.counts).compute_statistic(0), 0)
        assert test.background_statistics[toy] == pytest.approx(expected, abs=1e-3)
    interval = stats.compute_interval(envelope, "s", 0.683, n_toys=200, seed=1)
    assert interval.valid
    assert interval.upper == pytest.approx(envelope.values["s"] + envelope.minos("s")[1], abs=6)


@pytest.mark.parametrize("n_toys", [None, 40])
def test_repeated_model_has_the_answers_of_its_own_fit(n_toys):
    events = MODELS["power"].generate(seed=1)
    result = stats.fit(MODELS["power"], events)
    envelope = pickle.loads(pickle.dumps(stats.fit_envelope([MODELS["power"]] * 2, events)))
    assert envelope.minos("s") == pytest.approx(result.minos("s"))
    actual, expected = (
        stats.compute_cls(fit, "s", 50, n_toys=n_toys, seed=n_toys) for fit in (envelope, result)
    )
    assert actual.valid
    assert actual.observed == pytest.approx(expected.observed, rel=1e-6)
    np.testing.assert_allclose(actual.expected, expected.expected, rtol=1e-6)


def test_options_apply_to_the_models_that_have_the_parameter(envelope):
    fixed = stats.fit_envelope(MODELS, HISTOGRAM, fixed={"c": 0}, start={"c": 0}, penalty=1)
    assert fixed.penalties["curved"] == 3
    assert fixed.nlls["curved"] == pytest.approx(fixed.nlls["exponential"])
    likelihoods = {name: result.likelihood for name, result in envelope.results.items()}
    assert stats.fit_envelope(likelihoods).nlls == pytest.approx(envelope.nlls)
    assert stats.make_envelope(envelope.results, penalty=0).penalties["curved"] == 0
    assert f"{envelope.best} " in next(x for x in repr(envelope).splitlines() if "best" in x)


def test_redundant_parameters_are_no_fault_but_a_failed_fit_is(envelope):
    redundant = stats.Exponential(X, Parameter("a", -1) + Parameter("d", 0))
    models = MODELS | {"redundant": Sum([SIGNAL, redundant], yields=[S, B])}
    extended = stats.fit_envelope(models, HISTOGRAM)
    assert extended.valid
    assert not extended.results["redundant"].valid
    assert extended.minos("s", 3) == pytest.approx(envelope.minos("s", 3), rel=1e-3)
    assert stats.compute_upper_limit(extended, "s").valid

    failed = stats.fit_envelope(MODELS, HISTOGRAM, start={"b": 5}, max_evaluations=1, retries=0)
    assert not failed.valid
    assert "alternative 'power'" in failed.problem
    assert not stats.compute_upper_limit(failed, "s").valid
    with pytest.raises(femtobarn.Error, match="not valid"):
        failed.minos("s")


def test_blinded_parameter_has_only_an_interval(envelope):
    yields = [S.blinded("phrase", 10), B]
    models = {name: Sum([SIGNAL, shape], yields=yields) for name, shape in BACKGROUNDS.items()}
    blinded = stats.fit_envelope(models, HISTOGRAM)
    assert blinded.minos("s") == pytest.approx(envelope.minos("s"), rel=1e-3)
    for compute in (blinded.significance, functools.partial(stats.compute_upper_limit, blinded)):
        with pytest.raises(femtobarn.ArgumentError, match="blinded"):
            compute("s")
    with pytest.raises(femtobarn.ArgumentError, match="blinding of 's'"):
        stats.fit_envelope(MODELS | {"power": models["power"]}, HISTOGRAM)


def test_incomparable_likelihoods_are_rejected(envelope):
    model = MODELS["power"]
    events = model.generate(seed=1)
    unbinned = stats.Likelihood(model, events)
    for other, cause in (
        (stats.Likelihood(model, HISTOGRAM), "'0' and '1' have different data"),
        (stats.Likelihood(model, {"x": events["x"] ** 0.99}), "different data"),
        (stats.Likelihood(model, events, ranges={"x": (1, 2.5)}), "different data"),
        (stats.Likelihood(BACKGROUNDS["power"], events), "extended"),
        (unbinned + stats.Constraint(B, 800, 50), "different constraints"),
        (stats.Likelihood(model, events, weights=events["x"]), "'1' has weighted data"),
    ):
        with pytest.raises(femtobarn.ArgumentError, match=cause):
            stats.fit_envelope([unbinned, other])
    for call, cause in (
        (lambda: stats.fit_envelope({}, events), "no alternatives"),
        (lambda: stats.fit_envelope(MODELS, events, penalty=-1), "penalty is -1"),
        (lambda: stats.fit_envelope(MODELS, events, start={"z": 1}), "start has 'z'"),
        (lambda: stats.fit_envelope(MODELS, events, fixed=["z"]), "fixed has 'z'"),
        (lambda: stats.fit_envelope([unbinned], events), "has its data"),
        (lambda: envelope.minos("c"), "'exponential' has no free parameter 'c'"),
        (lambda: stats.compute_cls(envelope, "z"), "no such parameter"),
    ):
        with pytest.raises(femtobarn.ArgumentError, match=cause):
            call()
