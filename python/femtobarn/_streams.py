"""The caller's CUDA streams."""

from typing import Any

from femtobarn._arrays import is_on_gpu, order_before_stream
from femtobarn._native import ArgumentError, core

_SPECIAL_HANDLES = (0, 1, 2)  # the default stream, the legacy one, and the thread's own
_MIN_ADDRESS = 1 << 16


def get_stream_handle(stream: Any) -> int:
    """Return the cudaStream_t of a CuPy or PyTorch stream, or of a handle."""
    handle = getattr(stream, "ptr", getattr(stream, "cuda_stream", stream))
    if type(handle) is int and (handle in _SPECIAL_HANDLES or _MIN_ADDRESS <= handle < 2**64):
        return handle
    raise ArgumentError(f"stream is {stream!r}; give a CuPy or PyTorch stream, or its handle")


def make_stream_wait(array: Any, handle: int | None) -> None:
    """Order the work that an array's library has queued on it before that of a stream."""
    if handle and is_on_gpu(array) and not isinstance(array, core.GpuArray):
        order_before_stream(array, handle)
