"""sWeights, whose yields are fitted at the given shapes."""

import numpy as np
import pytest
import scipy.stats as ss

from femtobarn import ArgumentError, stats
from femtobarn.stats import Gaussian, Observable, Parameter, Sum

X = Observable("x", 0, 10)
SHAPES = [
    Gaussian(X, Parameter("mean", 3, 1, 5), 0.3),
    Gaussian(X, 7, 0.5),
    stats.Uniform(X),
]
RNG = np.random.default_rng(1)
EVENTS = np.r_[RNG.normal(3, 0.3, 700), RNG.normal(7, 0.5, 300), RNG.uniform(0, 10, 2000)]
TOTAL = Parameter("total", 5, 0)


@pytest.mark.parametrize(
    ("yields", "values"),
    [
        ([Parameter(name, 1, 0) for name in "abc"], {}),
        ([Parameter(name, 1, 0, 20) for name in "abc"], {"a": 3, "b": 0, "c": 20}),
        ([100, Parameter("b", 9, fixed=True), 4e6], {}),
        ([0.2 * TOTAL, 0.3 * TOTAL, 0.5 * TOTAL], {"total": 3000}),
    ],
)
def test_sweights_do_not_depend_on_given_yields(yields, values, device):
    densities = np.array(
        [ss.norm.pdf(EVENTS, 3.1, 0.3), ss.norm.pdf(EVENTS, 7, 0.5), 0 * EVENTS + 0.1]
    )
    fitted = np.ones(3)
    for _ in range(300):  # expectation-maximisation
        fitted *= (densities / (fitted @ densities)).sum(axis=1)
    ratios = densities / (fitted @ densities)
    model = Sum(SHAPES, yields=yields)
    actual = stats.sweights(model, {"x": EVENTS}, {"mean": 3.1, **values}, device=device)
    np.testing.assert_allclose(actual, np.linalg.solve(ratios @ ratios.T, ratios), atol=1e-6)
    np.testing.assert_allclose(np.sum(actual, axis=0), 1, atol=1e-6)


def test_sweights_ignore_yield_limits(device):
    x = EVENTS[1000:]
    x = x[(np.abs(x - 3) > 0.3) | (np.arange(len(x)) % 3 > 0)]
    model = Sum(SHAPES[::2], yields=[Parameter("s", 10, 0), Parameter("b", 1000, 0)])
    signal, background = stats.sweights(model, {"x": x}, {"s": 0, "b": len(x)}, device=device)
    assert signal.sum() < -10
    np.testing.assert_allclose(signal + background, 1, atol=1e-6)


def test_blinded_or_divergent_yield_raises():
    blinded_yield = Parameter("s", 10, 0).blinded("phrase", 100)
    with pytest.raises(ArgumentError, match="blinded"):
        stats.sweights(Sum(SHAPES[::2], yields=[blinded_yield, 9]), {"x": EVENTS}, {})
    with pytest.raises(ArgumentError, match="no minimum"):
        stats.sweights(Sum(SHAPES[::2], yields=[9, 9]), {"x": EVENTS[EVENTS > 4]}, {})
