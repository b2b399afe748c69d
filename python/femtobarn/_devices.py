"""The available devices, and the number of CPU threads."""

from typing import NamedTuple

from femtobarn import _native
from femtobarn._native import core


class GpuInfo(NamedTuple):
    """The properties of one GPU.

    Attributes:
        name: The product name.
        memory: The total memory, in bytes.
        multiprocessors: The number of streaming multiprocessors.
        capability: The compute capability times 10: 90 for 9.0.
    """

    name: str
    memory: int
    multiprocessors: int
    capability: int


def devices() -> list[str]:
    """Return the names of the usable CPU instruction sets, lowest first, and then of the GPUs."""
    return core.list_devices()


def gpus() -> list[GpuInfo]:
    """Return the GPUs in index order. There are none without a driver or a CUDA build."""
    return [GpuInfo(g.name, g.memory, g.multiprocessors, g.capability) for g in core.list_gpus()]


def explain_gpu_absence() -> str | None:
    """Return why `gpus()` is empty, or None if it is not."""
    return core.explain_gpu_absence()


def diagnose_gpu(index: int) -> str | None:
    """Return why "auto" does not use GPU `index`, or None if it can. This may open the GPU."""
    return core.diagnose_gpu(index)


def diagnose_compiler(capability: int) -> str | None:
    """Return why NVRTC cannot compile likelihoods for this compute capability, or None."""
    if not hasattr(_native, "stats"):
        return "femtobarn was built without the likelihood engine"
    return _native.stats.diagnose_compiler(capability)


def has_cuda() -> bool:
    """Return whether this build has the GPU code."""
    return core.has_cuda()


def thread_count() -> int:
    """Return the number of CPU threads that this thread's calls use; initially OMP_NUM_THREADS."""
    return core.get_thread_count()


def set_thread_count(count: int) -> None:
    """Set the number of CPU threads that later calls from this thread use.

    Args:
        count: The number of threads, from 1 to 4096.
    """
    core.set_thread_count(count)


def synchronize(device: str = "cuda") -> None:
    """Wait for the work on a GPU's default stream.

    Args:
        device: "cuda" or "cuda:N". For the CPU, the call does nothing.
    """
    if (gpu := core.get_gpu_index(device)) >= 0:
        core.synchronize(gpu)
