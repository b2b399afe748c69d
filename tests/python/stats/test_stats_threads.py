"""Thread safety, and the release of the GIL during long calls."""

import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from femtobarn import stats

X = stats.Observable("x", -5, 5)
MEAN, SIGMA = stats.Parameter("mean", 0.1, -2, 2), stats.Parameter("sigma", 1, 0.2, 3)
YIELDS = [stats.Parameter(name, 2000, 0) for name in "sb"]
PEAK = stats.Convolution(stats.BreitWigner(X, MEAN, 0.5), stats.Gaussian(X, 0, SIGMA))
MODEL = stats.Sum([PEAK, stats.Uniform(X)], yields=YIELDS)
DATA = MODEL.generate(seed=0)
RESULT = stats.fit(MODEL, DATA)


def test_likelihood_is_thread_safe(device):
    result = stats.fit(MODEL, DATA, device=device)
    calls = [
        lambda result, k: stats.fit(result.likelihood, start={"mean": k / 10}).values,
        lambda result, k: result.likelihood.hess(k / 10, 1, 2000, 2000),
        lambda result, k: result.likelihood(k / 10, 1, 2000, 2000),
        lambda result, k: result.scan("sigma", [1 + k / 100]),
        lambda result, k: result.goodness_of_fit(10 + k),
        lambda result, k: pickle.loads(pickle.dumps(result.likelihood))(result.values),
    ]
    jobs = [(call, k) for k in range(4) for call in calls]
    expected = [call(result, k) for call, k in jobs]
    for shared_result in (result, pickle.loads(pickle.dumps(result))):  # compiles on first use
        with ThreadPoolExecutor(8) as pool:
            futures = [pool.submit(call, shared_result, k) for call, k in jobs]
        np.testing.assert_equal([future.result() for future in futures], expected)


def make_histogram():
    """Return a histogram so small that NumPy does not release the GIL to copy it."""
    return stats.Histogram(np.full(400, 5), {"x": np.linspace(-5, 5, 401)})


LONG_CALLS = {
    "unbinned": partial(stats.Likelihood, MODEL, DATA),
    "binned": partial(stats.Likelihood, MODEL, make_histogram()),
    "templates": partial(stats.Likelihood, [(make_histogram(), YIELDS[0])], make_histogram()),
    "fit": partial(stats.fit, RESULT.likelihood),
    "evaluate": partial(RESULT.likelihood.hess, RESULT.values),
    "minos": partial(RESULT.minos, "mean"),
    "scan": partial(RESULT.scan, "mean", [0]),
    "contour": partial(RESULT.contour, "mean", "s", points=3),
    "significance": partial(RESULT.significance, "mean"),
    "goodness_of_fit": RESULT.goodness_of_fit,
    "sweights": partial(stats.sweights, MODEL, DATA, RESULT.values),
    "density": partial(MODEL.density, DATA),
    "integral": partial(MODEL.integral, {"x": (0, 1)}),
    "generate": MODEL.generate,
    "toys": partial(stats.toys, MODEL, n_toys=1),
    "fit_many": partial(stats.fit_many, MODEL, DATA, [0, len(DATA["x"])]),
    "KernelEstimate": partial(stats.KernelEstimate, X, DATA["x"]),
    "Landau": partial(stats.Landau, X, MEAN, SIGMA),
}


@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
def test_call_releases_gil(call):
    """With a huge switch interval, the other thread runs only if `call` releases the GIL."""
    call()
    ticks, stop_requested = [], threading.Event()

    def record_ticks():
        while not stop_requested.wait(1e-5):
            ticks.append(None)

    original_interval, thread = sys.getswitchinterval(), threading.Thread(target=record_ticks)
    thread.start()
    sys.setswitchinterval(1000)
    try:
        stop_requested.wait(0.02)  # until the other thread waits under the new interval
        ticks.clear()
        deadline = time.monotonic() + 20
        while not ticks and time.monotonic() < deadline:
            call()
        assert ticks
    finally:
        sys.setswitchinterval(original_interval)
        stop_requested.set()
        thread.join()
