"""Likelihood fits, helix fits and calorimeter clustering, on the CPU or on an NVIDIA GPU."""

import importlib
from types import ModuleType

from femtobarn._arrays import to_device, to_numpy
from femtobarn._dask import workers
from femtobarn._devices import devices, gpus, has_cuda, set_thread_count, synchronize, thread_count
from femtobarn._eigen import symmetric_eigen
from femtobarn._native import ArgumentError, DeviceError, Error
from femtobarn._native import core as _core

__version__: str = _core.get_version()
__all__ = [
    "ArgumentError",
    "DeviceError",
    "Error",
    "devices",
    "gpus",
    "has_cuda",
    "set_thread_count",
    "symmetric_eigen",
    "synchronize",
    "thread_count",
    "to_device",
    "to_numpy",
    "workers",
]


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage on first use, which keeps `import femtobarn` quick."""
    if name in ("amplitudes", "calo", "files", "plots", "sim", "stats", "tracks"):
        return importlib.import_module(f"femtobarn.{name}")
    raise AttributeError(f"module 'femtobarn' has no attribute {name!r}")
