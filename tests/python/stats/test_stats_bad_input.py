"""Each invalid input raises an error with a one-line message that names the cause."""

import numpy as np
import pytest

import femtobarn
from femtobarn import stats
from femtobarn.stats import Gaussian, Histogram, Observable, Parameter, Sum, fit

X, Y = Observable("x", 0, 10), Observable("y", 0, 1)
MEAN = Parameter("mean", 5, 0, 10)
PEAK, FLAT = Gaussian(X, MEAN, 1), stats.Uniform(X)
DATA = {"x": np.linspace(3, 7, 20)}
BINS = {"x": [0, 5, 10]}


def make_deep_formula():
    result = X
    for _ in range(2000):
        result = stats.sin(result) + MEAN
    return result


# fmt: off
INVALID_CALLS = {
    "'a' starts at 3, outside its limits": lambda: Parameter("a", 3, 0, 1),
    "'a' starts at nan": lambda: Parameter("a", np.nan),
    "'a' has limits": lambda: Parameter("a", 1, 2, 0),
    "start 11 is outside the limits of 'mean'": lambda: fit(PEAK, DATA, start={"mean": 11}),
    "no parameter 'maen'": lambda: fit(PEAK, DATA, start={"maen": 1}),
    "'x' has the range": lambda: Observable("x", 0, np.inf),
    "'x' has two ranges": lambda: stats.Product([PEAK, stats.Uniform(Observable("x", 0, 9))]),
    "two parameters are named 'mean'": lambda: Gaussian(X, MEAN, Parameter("mean", 1)),
    "Gaussian's sigma is -1": lambda: Gaussian(X, 0, -1),
    "Gaussian's sigma starts at 0": lambda: Gaussian(X, 0, Parameter("s", 0)),
    "Gaussian's x must be an Observable, not Parameter": lambda: Gaussian(MEAN, X, 1),
    "not str": lambda: Gaussian(X, "mean", 1),
    "needs 1 fraction": lambda: Sum([PEAK, FLAT], fractions=[0.5, 0.5]),
    "either fractions or yields": lambda: Sum([PEAK, FLAT]),
    "only some shapes of a Sum": lambda: Sum([PEAK, stats.Uniform(Y)], fractions=[0.5]),
    "form a cycle through 'x'": lambda: stats.Product([Gaussian(X, Y, 1), Gaussian(Y, X, 1)]),
    "would change their meaning": lambda: stats.Product([Sum([PEAK], yields=[9]), FLAT]),
    "yields inside a Convolution": lambda: stats.Convolution(Sum([PEAK], yields=[9]), PEAK),
    "support is": lambda: stats.Convolution(PEAK, PEAK, (3, 1)),
    "no column for the observable 'x'": lambda: fit(PEAK, {"X": [1.0]}),
    "must map each observable": lambda: fit(PEAK, np.ones(3)),
    "column 'x' has shape": lambda: fit(PEAK, {"x": np.ones((3, 2))}),
    "column 'x' must hold numbers": lambda: fit(PEAK, {"x": ["a"]}),
    "20 values of 'x' but 1 of the weights": lambda: fit(PEAK, DATA, weights=[1]),
    "20 values of 'x' but 0 of the weights": lambda: fit(PEAK, DATA, weights=[]),
    "all weights": lambda: fit(PEAK, DATA, weights=np.zeros(20)),
    "no events in range: none of the 2": lambda: fit(PEAK, {"x": [-1, 11]}),
    "no events in range: none of the 0": lambda: fit(PEAK, {"x": []}),
    "'b' changes nothing": lambda: fit(Gaussian(X, MEAN + 0 * Parameter("b", 1), 1), DATA),
    "'c0' changes nothing": lambda: fit(stats.Polynomial(X, [Parameter("c0", 3, 1, 9)]), DATA),
    "zero, negative or NaN": lambda: fit(stats.Uniform(X, 0, Parameter("end", 2, 1, 4)), DATA),
    "inside that of 'x'": lambda: fit(PEAK, DATA, ranges={"x": (5, 11)}),
    "ranges for 'x' overlap": lambda: fit(PEAK, DATA, ranges={"x": [(0, 5), (4, 9)]}),
    "minimizer 'bfgs' is unknown": lambda: fit(PEAK, DATA, minimizer="bfgs"),
    "has its data and options already": lambda: fit(stats.Likelihood(PEAK, DATA), weights=[1]),
    "1 free parameters, but got 2": lambda: stats.Likelihood(PEAK, DATA)(1, 2),
    "no parameter 'mena'": lambda: stats.Likelihood(PEAK, DATA)({"mena": 1}),
    "error must be positive": lambda: stats.Constraint(MEAN, 5, -1),
    "outside the limits of 'mean'": lambda: fit(PEAK, DATA).scan("mean", [11]),
    "counts has shape": lambda: Histogram([1, 2, 3], BINS),
    "bin 1 holds -2": lambda: fit(PEAK, Histogram([1, -2], BINS)),
    "inside the bin": lambda: fit(PEAK, Histogram([1, 2], BINS), ranges={"x": (1, 10)}),
    "a chi-square needs a histogram": lambda: fit(PEAK, DATA, statistic="chi_square"),
    "number of events must be given": lambda: PEAK.generate(),
    "n_events is -1": lambda: PEAK.generate(-1),
    "conditional on 'y'": lambda: Gaussian(X, Y, 1).generate(5),
    "no events can be drawn": lambda: stats.Polynomial(X, [3, -0.4]).generate(5),
    "offsets must run from 0": lambda: stats.fit_many(PEAK, DATA, [0, 21]),
    "offsets fall": lambda: stats.fit_many(PEAK, DATA, [0, 30, 20]),
    "no truth value": lambda: max(MEAN, 1),
    "uses '__import__'": lambda: stats.parse("__import__"),
    "no function 'system'": lambda: stats.parse("system(1)"),
    "an operator at position 2": lambda: stats.parse("1; 2"),
    "ends where": lambda: stats.parse("exp(1"),
    "takes 1 argument": lambda: stats.parse("exp(1, 2)"),
    "nests more than 200": lambda: stats.parse("(" * 5000),
    "the limit is 100000": lambda: stats.parse("1+" * 10**6),
    "nests more than 1500": make_deep_formula,
}
# fmt: on


@pytest.mark.parametrize("cause", INVALID_CALLS)
def test_error_message_names_cause(cause):
    with pytest.raises(femtobarn.ArgumentError) as error_info:
        INVALID_CALLS[cause]()
    assert cause in str(error_info.value)
    assert "\n" not in str(error_info.value)


def test_nan_error_names_row_index(device):
    values = np.full(70_000, 5.0)
    values[[40_000, 60_000]] = np.nan
    with_nan, ones = (femtobarn.to_device(v, device) for v in (values, np.ones(70_000)))
    with pytest.raises(femtobarn.ArgumentError, match="'x' is NaN at index 40000"):
        fit(PEAK, {"x": with_nan}, device=device)
    with pytest.raises(femtobarn.ArgumentError, match="weight at index 40000 is NaN"):
        fit(PEAK, {"x": ones}, weights=with_nan, device=device)


def test_missing_gpu_raises_device_error():
    with pytest.raises(femtobarn.DeviceError, match="cuda:99"):
        fit(PEAK, DATA, device="cuda:99")


@pytest.mark.parametrize(
    ("formula", "value"),
    [("-2^2", -4), ("2**3**2", 512), ("1 - 2 - 3", -4), ("8 / 2 / 2 * 3", 6), ("2^-1 + .5e1", 5.5),
     ("where(λ >= 3, pi, 0)", np.pi), ("min(λ, 1) + max(λ, 1) + (λ < 3)", 4), ("0^1.5", 0)],
)  # fmt: skip
def test_formula_precedence_and_associativity(formula, value):
    assert stats.parse(formula, Parameter("λ", 3)).evaluate() == pytest.approx(value)
