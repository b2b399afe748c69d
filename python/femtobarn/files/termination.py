"""Orderly exit on the signals that end a process, so that temporary files are removed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A closed terminal sends SIGHUP; batch systems send SIGTERM, or SIGXCPU at a CPU time limit.
_SIGNALS = (signal.SIGHUP, signal.SIGTERM, signal.SIGXCPU)


@contextmanager
def exit_on_termination_signals() -> Iterator[None]:
    """Within the block, raise `SystemExit(128 + signal)` where a signal would kill the process.

    A signal that the program handles or ignores, as under `nohup`, is not affected. Python
    allows signal handlers only in the main thread, so other threads are not protected.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = [
        number
        for number in _SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]

    def raise_exit(received_signal: int, _: Any) -> None:
        # SIGHUP often arrives twice, and must not interrupt the cleanup.
        for number in signal_numbers:
            signal.signal(number, lambda *_: None)
        raise SystemExit(128 + received_signal)

    try:
        for number in signal_numbers:
            signal.signal(number, raise_exit)
        yield
    finally:
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)
