"""The peers' process of sweep.py. Each input line is the path of a pickled task.

For each task, one output line has "result" and a JSON object with each peer's seconds and answers.
"""

import json
import math
import multiprocessing
import pickle
import resource
import signal
import sys
import time
from pathlib import Path
from typing import Any

import features_in_iminuit
import features_in_roofit
from task import measure_min_time

PEERS = {"RooFit": features_in_roofit, "iminuit": features_in_iminuit}


def time_task(peer: str, task: dict[str, Any], queue: Any) -> None:
    """Put the minimum time and the answers into `queue`, if the peer has the task's call."""
    resource.setrlimit(resource.RLIMIT_CPU, (task["timeout"], task["timeout"]))
    if call := PEERS[peer].prepare_call(task):
        # Under that limit, the clock of the whole process moves only in the kernel's ticks.
        seconds, result = measure_min_time(call[0], 0.02, time.thread_time, repeat_below=0.3)
        queue.put((seconds, call[1](result)))


def run_peer(peer: str, task: dict[str, Any]) -> Any:
    """Run a task in a child process, and return its seconds and answers, or None."""
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=time_task, args=[peer, task, queue])
    child.start()
    child.join()
    if child.exitcode == -signal.SIGKILL:
        return math.inf, {}
    return None if queue.empty() else queue.get()


if __name__ == "__main__":
    for module in PEERS.values():
        module.warm_up()
    for line in sys.stdin:
        loaded = pickle.loads(Path(line.strip()).read_bytes())
        results = {peer: result for peer in PEERS if (result := run_peer(peer, loaded))}
        print("\nresult", json.dumps(results), flush=True)
