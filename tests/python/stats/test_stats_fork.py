"""A likelihood stays usable in a child process that is forked while another thread locks it."""

import multiprocessing
import threading

import numpy as np
import pytest

from femtobarn import stats

VALUES = np.random.default_rng(7).normal(0.3, 1, 200_000)
MODEL = stats.Gaussian(stats.Observable("x", -20, 20), stats.Parameter("mean", 0), 1)
SCAN_POINTS = VALUES.mean() + np.linspace(-0.01, 0.01, 50)


def check_result(result):
    error = len(VALUES) ** -0.5
    assert result.minos("mean") == pytest.approx((-error, error), rel=1e-3)
    assert result.likelihood.grad(0.0) == pytest.approx([-VALUES.sum()])
    assert stats.fit(result.likelihood).values["mean"] == pytest.approx(VALUES.mean())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "use_result",
    [
        lambda result: result.scan("mean", SCAN_POINTS),
        lambda result: stats.fit(result.likelihood),
        lambda result: result.likelihood.hess(1.0),
    ],
)
def test_fork_during_call_gives_correct_results_in_child(use_result):
    result = stats.fit(MODEL, {"x": VALUES}, device="cpu")
    call_started, stop_requested = threading.Event(), threading.Event()

    def repeat_call():
        while not stop_requested.is_set():
            call_started.set()
            use_result(result)

    thread = threading.Thread(target=repeat_call)
    thread.start()
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=check_result, args=(result,), daemon=True) for _ in range(4)]
    try:
        for child in children:
            call_started.clear()
            assert call_started.wait(timeout=60)
            child.start()
    finally:
        stop_requested.set()
        thread.join()
    for child in children:
        child.join(timeout=30)
    assert [child.exitcode for child in children] == [0] * 4
    check_result(result)
