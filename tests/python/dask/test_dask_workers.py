"""Local Dask clusters and scheduler connections."""

import os
import socket
import sys
import time

import distributed
import psutil
import pytest

import femtobarn
from femtobarn import _dask


def test_workers_listen_on_loopback_and_require_tls(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [item for process in processes for item in process.net_connections()]
    assert {item.laddr.ip for item in sockets if item.status == "LISTEN"} == {"127.0.0.1"}
    with pytest.raises(OSError, match=r"closed|Timed out"):
        distributed.Client(client.scheduler.address.replace("tls", "tcp"), timeout=0.5)


def test_workers_divide_threads_and_preserve_the_environment():
    thread_count, original_setting = femtobarn.thread_count(), os.environ.get("OMP_NUM_THREADS")
    femtobarn.set_thread_count(7)
    try:
        with femtobarn.workers(2) as client:
            assert client.submit(_dask.call_on_worker, femtobarn.thread_count).result() == 3
            pids = client.run(os.getpid).values()
    finally:
        femtobarn.set_thread_count(thread_count)
    assert os.environ.get("OMP_NUM_THREADS") == original_setting
    assert not any(map(psutil.pid_exists, pids))


@pytest.mark.parametrize(("visible_devices", "expected"), [(None, "0120"), ("5,3,4", "5345")])
def test_gpus_are_assigned_round_robin(visible_devices, expected, monkeypatch):
    monkeypatch.setattr(_dask, "gpus", lambda: [None] * 3)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible_devices:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert [
        variables["CUDA_VISIBLE_DEVICES"] for variables in _dask._make_worker_environments(4, 1)
    ] == list(expected)


def test_tasks_of_a_killed_worker_are_retried(client, kill_a_worker):
    kill_a_worker()
    futures = client.map(lambda i: time.sleep(0.05) or i, range(12))
    assert sorted(future.result() for future in _dask.iter_completed(client, futures)) == list(
        range(12)
    )


def test_connection_to_an_unresponsive_port_times_out(monkeypatch):
    monkeypatch.setattr(_dask, "_CONNECT_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"{address} does not respond"):
            _dask.connect_to_scheduler(address)


def test_missing_dask_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r"femtobarn\[dask\]"), femtobarn.workers(1):
        pass
