import os
import signal
import threading
import time

import pytest

import femtobarn


@pytest.fixture(scope="session")
def client():
    """A real scheduler and two worker processes. A killed worker is restarted."""
    with femtobarn.workers(2, threads=1) as client:
        yield client


@pytest.fixture(scope="session")
def one_worker():
    with femtobarn.workers(1, threads=1) as client:
        yield client


@pytest.fixture
def kill_a_worker(client):
    """Yield a function that schedules the kill of a busy worker, once it has run `after` tasks."""

    def schedule_kill(after, dask_worker):
        target_count = dask_worker.state.executed_count + after

        def kill_when_busy():
            state = dask_worker.state
            while state.executed_count < target_count or not state.executing_count:
                time.sleep(0.0002)
            os.kill(os.getpid(), signal.SIGKILL)

        threading.Thread(target=kill_when_busy, daemon=True).start()

    def get_worker_addresses():
        return set(client.nthreads())

    client.wait_for_workers(2, timeout=60)
    target_address = min(get_worker_addresses())
    yield lambda after=1: client.run(schedule_kill, after, workers=[target_address])
    assert target_address not in get_worker_addresses(), "the job ended before a worker was killed"
    client.wait_for_workers(2, timeout=60)
