"""A signal handler interrupts each long call, and the call's objects stay usable."""

import signal

import numpy as np
import pytest

from femtobarn import stats
from femtobarn.bench.stats import make_f1, make_f2
from femtobarn.stats import Gaussian, Observable, Parameter

X, E = Observable("x", 0, 10), Observable("e", 0.2, 0.9)
MEAN, WIDTH = Parameter("mean", 5, 0, 10), Parameter("width", 1, 0.1, 5)
CONVOLUTION = stats.Convolution(stats.BreitWigner(X, MEAN, WIDTH), stats.CrystalBall(X, 0, E, 1, 3))


def make_events(count):
    return {"x": np.linspace(3, 7, count), "e": np.full(count, 0.4)}


def make_peak_sum(count):
    shapes = [Gaussian(X, Parameter(f"m{k}", 5), Parameter(f"s{k}", 1)) for k in range(count)]
    return stats.Sum(shapes, yields=[Parameter(f"y{k}", 1, 0) for k in range(count)])


def assert_interruptible(call):
    """Assert that a KeyboardInterrupt ends `call`, which would otherwise take minutes."""
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    # The timer repeats, because Python drops an exception raised in a finalizer or a GC callback.
    signal.setitimer(signal.ITIMER_REAL, 0.1, 3)
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


@pytest.fixture(params=["cpu", "cuda"])
def device_name(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


AXES = [Observable(name, 0, 9) for name in "abcd"]
LONG_CALLS = {
    "fit": lambda device_name: stats.fit(CONVOLUTION, make_events(10**7), device=device_name),
    "many parameters": lambda device_name: stats.fit(
        make_peak_sum(170), make_events(10**6), device=device_name
    ),
    "density": lambda device_name: CONVOLUTION.density(make_events(10**7), device=device_name),
    "generate": lambda device_name: CONVOLUTION.generate(
        10**8, conditions=make_events(9), device=device_name
    ),
    "toys": lambda device_name: stats.toys(
        *make_f2(1000), n_toys=10**6, n_events=10**4, device=device_name
    ),
    "fit_many": lambda device_name: stats.fit_many(
        CONVOLUTION, make_events(10**7), np.arange(0, 10**7 + 1, 10**5), device=device_name
    ),
    "integral": lambda _: stats.Formula(AXES, "2 + sin(3 * a * b * c * d)").integral({"a": (0, 1)}),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_long_call_is_interruptible(name, device_name):
    assert_interruptible(lambda: LONG_CALLS[name](device_name))
    model, truth = make_f1()
    assert stats.fit(model, model.generate(1000, truth, seed=0), device=device_name).valid


def test_results_are_bit_identical_after_interrupt(device_name):
    model, truth = make_f1()
    result = stats.fit(model, model.generate(10**6, truth, seed=0), device=device_name)
    expected = result.minos("f")
    assert_interruptible(lambda: result.scan("f", np.linspace(0.2, 0.4, 10**6)))
    assert_interruptible(lambda: result.contour("f", "mu", points=10_000))
    assert result.minos("f") == expected


def test_hessian_is_unchanged_after_interrupted_differentiation():
    first, second = (
        stats.Likelihood(make_peak_sum(300), make_events(5000), device="cpu") for _ in range(2)
    )
    assert_interruptible(lambda: first.hess(first.start))
    assert np.array_equal(first.hess(first.start), second.hess(second.start))
