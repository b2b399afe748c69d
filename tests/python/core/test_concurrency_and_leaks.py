"""All three engines from many threads, after a fork, in long runs and under Ctrl-C."""

import ctypes
import gc
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from workloads import ENGINES, get_bytes, make_workload

import femtobarn
from femtobarn import calo, stats, tracks
from femtobarn.bench.stats import make_f1
from femtobarn.sim.calorimeter import simulate
from femtobarn.sim.tracker import Tracker, particle_gun

ignore_fork_warning = pytest.mark.filterwarnings("ignore:.*fork.*")


@pytest.fixture(params=["cpu", "cuda"])
def device_type(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture
def one_thread():
    before = femtobarn.thread_count()
    femtobarn.set_thread_count(1)
    yield
    femtobarn.set_thread_count(before)


def test_concurrent_calls_are_bit_identical(device, one_thread):
    workloads = [make_workload(engine, size) for engine in ENGINES for size in (1, 40, 900)]
    expected = [get_bytes(call(values, device=device)) for values, call in workloads]
    start = threading.Barrier(8)

    def run_workloads(seed):
        femtobarn.set_thread_count(1 + seed % 3)
        order = np.random.default_rng(seed).permutation(3 * len(workloads)) % len(workloads)
        start.wait()
        return all(
            get_bytes(workloads[i][1](workloads[i][0], device=device)) == expected[i] for i in order
        )

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_workloads, range(8))) == [True] * 8


def run_in_forked_child(function):
    context = multiprocessing.get_context("fork")
    parent_end, child_end = context.Pipe()
    child = context.Process(target=lambda: child_end.send(function()))
    child.start()
    child_end.close()
    try:
        assert parent_end.poll(60), "the child hangs"
        return parent_end.recv()
    finally:
        child.kill()
        child.join()


@ignore_fork_warning
@pytest.mark.parametrize("engine", ENGINES)
def test_cpu_call_succeeds_after_fork(engine):
    values, call = make_workload(engine, 2000)
    expected = get_bytes(call(values, device="cpu"))
    assert run_in_forked_child(lambda: get_bytes(call(values, device="cpu"))) == expected
    assert get_bytes(call(values, device="cpu")) == expected


@ignore_fork_warning
@pytest.mark.parametrize("engine", ENGINES)
def test_gpu_call_after_fork_raises_device_error(engine, gpu):
    values, call = make_workload(engine, 2000)
    resident = femtobarn.to_device(values, gpu)
    gpu_bytes, cpu_bytes = (get_bytes(call(values, device=device)) for device in (gpu, "cpu"))

    def child():
        for attempt in (lambda: call(values, device=gpu), lambda: femtobarn.to_numpy(resident)):
            with pytest.raises(femtobarn.DeviceError, match="forked after its parent had opened"):
                attempt()
        return get_bytes(call(values))

    assert run_in_forked_child(child) == cpu_bytes
    assert get_bytes(call(values, device=gpu)) == gpu_bytes


def get_allocated_bytes():
    """Return the bytes that malloc and Python have allocated. The resident size is too noisy."""

    class Info(ctypes.Structure):
        _fields_ = (("numbers", ctypes.c_size_t * 10),)

    gc.collect()
    info = ctypes.CFUNCTYPE(Info)(("mallinfo2", ctypes.CDLL(None)))()
    mapped, on_heap = info.numbers[4], info.numbers[7]
    return mapped + on_heap + 16 * sys.getallocatedblocks()


def test_allocation_counter_detects_small_leak():
    before = get_allocated_bytes()
    malloc = ctypes.CDLL(None).malloc
    for _ in range(100_000):
        malloc(1)
    assert get_allocated_bytes() - before > 1_000_000


@pytest.mark.parametrize("engine", ENGINES)
def test_no_memory_leak_in_100_000_calls(engine, device_type):
    values, call = make_workload(engine, 1)
    runtime = pytest.importorskip("cupy").cuda.runtime if device_type != "cpu" else None

    def measure_memory_after(calls):
        for _ in range(calls):
            call(values, device=device_type)
        gpu_usage = -runtime.memGetInfo()[0] if runtime else 0
        return np.array([get_allocated_bytes(), gpu_usage])

    before = measure_memory_after(5000)
    assert (measure_memory_after(100_000) - before).max() < 1_000_000  # a block of 10 bytes a call


def test_no_memory_leak_in_repeated_fits(device):
    """zfit's issue 665."""

    def measure_bytes_after(fit_count):
        for seed in range(fit_count):
            model, truth = make_f1()
            stats.fit(model, model.generate(300, truth, seed=seed), device=device).scan("f", [0.3])
        return get_allocated_bytes()

    before = measure_bytes_after(100)
    assert measure_bytes_after(400) - before < 1_000_000


def make_long_call(engine):
    """Return a call that spends a second or more in one function of the compiled module."""
    if engine == "stats":
        x = stats.Observable("x", -9, 9)
        model = stats.Gaussian(x, stats.Parameter("mean", 0, -1, 1), 1)
        return lambda: stats.toys(model, n_toys=20_000, n_events=20_000, device="cpu")
    if engine == "tracks":
        hits = particle_gun(Tracker.barrel(), 1000, seed=0)
        position, covariance = (np.tile(a, (300, 1)) for a in (hits.position, hits.covariance))
        arrays = (position, covariance, np.arange(0, len(position) + 1, 10))
        return lambda: tracks.fit(*arrays, 3.8, outlier_chi2=0.1, device=femtobarn.devices()[0])
    geometry = calo.regular_geometry(4, 64, 64)
    energy = np.tile(simulate(geometry, [0, 0], [], [], [], noise=5, seed=0), (1000, 1))
    return lambda: calo.cluster(geometry, energy, device="cpu")


@pytest.mark.parametrize("engine", ENGINES)
def test_long_call_releases_gil_and_handles_sigint(engine, one_thread):
    """A thread sends signals. If three are handled at one instruction, that was within a call."""
    call, interrupted_instructions, is_finished = make_long_call(engine), [], threading.Event()

    def handle_signal(_, frame):
        interrupted_instructions.append((frame.f_code, frame.f_lasti))
        if (
            interrupted_instructions[-3:] == interrupted_instructions[-1:] * 3
            and not is_finished.is_set()
        ):
            is_finished.set()
            raise KeyboardInterrupt

    def send_signals():
        while not is_finished.wait(0.02):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous, sender = (
        signal.signal(signal.SIGINT, handle_signal),
        threading.Thread(target=send_signals),
    )
    sender.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        is_finished.set()
        sender.join()
        signal.signal(signal.SIGINT, previous)
