"""Long calls poll for signals throughout, and leave their objects usable after an interrupt."""

import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest

import femtobarn
from femtobarn import calo, sim, to_device, to_numpy, tracks
from femtobarn.sim import tracker
from femtobarn.sim.calorimeter import simulate


@contextmanager
def periodic_signal(handler):
    """Run `handler` every few milliseconds, whenever the library polls for signals."""
    original_thread_count = femtobarn.thread_count()
    previous_handler = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    femtobarn.set_thread_count(1)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005, 0.005)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
        femtobarn.set_thread_count(original_thread_count)


def assert_interruptible(call):
    """Interrupt `call`, then run it again, check its polling interval and return its result."""
    signal_times = []

    def interrupt():
        signal_times.append(time.thread_time())
        if signal_times[-1] - signal_times[0] > 0.06:
            signal.setitimer(
                signal.ITIMER_VIRTUAL, 3
            )  # in case a GC callback swallows this exception
            raise KeyboardInterrupt

    def run_until_interrupted():
        with periodic_signal(interrupt):
            while True:
                call()

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()
    signal_times = [time.thread_time()]
    with periodic_signal(lambda: signal_times.append(time.thread_time())):
        result = call()
    gaps = np.diff([*signal_times, time.thread_time()])
    assert gaps.max() < max(0.3, gaps.sum() / 2)
    return result


@pytest.fixture(params=["cpu", "cuda"])
def cpu_or_gpu(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


def test_track_fit_is_interruptible(cpu_or_gpu):
    sample = tracker.particle_gun(tracker.Tracker.barrel(), 1000, seed=0)
    copy_count = 200 if cpu_or_gpu == "cpu" else 3000
    arrays = [
        np.tile(array.astype(np.float32), (copy_count, 1))
        for array in (sample.position, sample.covariance)
    ]
    offsets = np.arange(1000 * copy_count + 1) * 10
    options = {"outlier_chi2": 0.5, "max_outliers": 4, "device": cpu_or_gpu}
    options["workspace"] = tracks.Workspace()
    result = assert_interruptible(lambda: tracks.fit(*arrays, offsets, 3.8, **options))
    expected = tracks.fit(arrays[0][:10_000], arrays[1][:10_000], offsets[:1001], 3.8, **options)
    assert (result["chi2"].reshape(copy_count, -1) == expected["chi2"]).all()


def test_hit_grouping_is_interruptible():
    rng = np.random.default_rng(1)
    table = dict(zip("xyz", rng.random((3, 3_000_000), np.float32), strict=True))
    table["track_id"] = rng.permutation(3_000_000) // 10
    grouped = assert_interruptible(lambda: tracks.group_hits(table, direction="+z"))
    assert (np.diff(grouped.offsets) == 10).all()


def test_geometry_construction_and_large_event_are_interruptible(cpu_or_gpu):
    geometry = assert_interruptible(lambda: calo.regular_geometry(4, 500, 500))
    energy = np.random.default_rng(1).uniform(250, 2000, geometry.n_cells).astype(np.float32)
    clusters = assert_interruptible(lambda: calo.cluster(geometry, energy, device=cpu_or_gpu))
    assert clusters["energy"].sum(dtype=float) == pytest.approx(energy.sum(dtype=float))


@pytest.mark.parametrize("resident", [False, True])
def test_gpu_batch_is_interruptible(gpu, resident):
    geometry = calo.regular_geometry(4, 64, 64)
    sample = np.random.default_rng(1).uniform(0, 700, (10, geometry.n_cells)).astype(np.float32)
    energy = to_device(np.tile(sample, (1500, 1)), gpu if resident else "cpu")
    clusters = assert_interruptible(lambda: calo.cluster(geometry, energy, moments=[], device=gpu))
    expected = calo.cluster(geometry, sample, moments=[], device=gpu)
    assert (to_numpy(clusters["et"]).reshape(1500, -1) == expected["et"]).all()


def test_simulations_are_interruptible():
    geometry = calo.regular_geometry()
    assert (
        assert_interruptible(
            lambda: simulate(geometry, [0, 0], [], [], [], pileup=2e5, seed=0)
        ).sum()
        > 0
    )
    assert assert_interruptible(lambda: sim.z_events(60_000, seed=0))["event"][-1] == 59_999
    barrel = tracker.Tracker.barrel()
    assert (
        len(assert_interruptible(lambda: tracker.particle_gun(barrel, 150_000, seed=0)).truth)
        == 150_000
    )
