"""Conversion of arguments and results: NumPy arrays on the host, and DLPack arrays on a GPU."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from femtobarn._columns import convert_without_nulls, flatten_column
from femtobarn._native import ArgumentError, core

_DLPACK_GPU_TYPES = (2, 13)  # CUDA memory, and CUDA managed memory
_DLPACK_DEFAULT_STREAM = 1
_HOST = -1


def is_on_gpu(array: Any) -> bool:
    """Return whether `array` is in GPU memory."""
    if not hasattr(array, "__dlpack_device__") or type(array).__module__ == "pyarrow.lib":
        return False  # Arrow raises when asked about an array with nulls
    return array.__dlpack_device__()[0] in _DLPACK_GPU_TYPES


def is_scalar(value: Any) -> bool:
    """Return whether `value` is a single number, or an array without dimensions."""
    return np.isscalar(value) or getattr(value, "ndim", None) == 0


def get_array_library(array: Any) -> Any:
    """Return the module whose functions work on a GPU array, or None for a `core.GpuArray`."""
    package = type(array).__module__.partition(".")[0]
    names = {"cupy": "cupy", "torch": "torch", "jax": "jax.numpy", "jaxlib": "jax.numpy"}
    return sys.modules.get(names.get(package, ""))


def _make_library_scope(library: Any, array: Any) -> AbstractContextManager[Any]:
    """Return the context in which `library` can convert, import and export the GPU array `array`.

    PyTorch and CuPy work on their current GPU, which must be that of the array. JAX narrows 64-bit
    types to 32 bits unless its x64 mode is on.
    """
    name = getattr(library, "__name__", None)
    scope: AbstractContextManager[Any] = nullcontext()
    if name == "torch":
        scope = library.cuda.device(array.__dlpack_device__()[1])
    elif name == "cupy":
        scope = library.cuda.Device(array.__dlpack_device__()[1])
    elif name == "jax.numpy":
        jax = sys.modules["jax"]
        scope = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)
    return scope


def order_before_stream(array: Any, stream_handle: int) -> None:
    """Order the work that a GPU array's library has queued on it before that of a stream."""
    with _make_library_scope(get_array_library(array), array):
        array.__dlpack__(stream=stream_handle)


def convert_to_library(array: Any, library: Any) -> Any:
    """Return a GPU array as one of `library`, without a copy. For None, return `array` itself."""
    if library is None:
        return array
    with _make_library_scope(library, array):
        return library.from_dlpack(array)


def _convert_host_array(value: Any, name: str, dtypes: list[np.dtype[Any]]) -> NDArray[Any]:
    # Importing numpy.ma takes longer than most calls; without it, no array can be masked.
    if "numpy.ma" in sys.modules and np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked entries; fill or remove them")
    if type(value) is not np.ndarray:
        value = convert_without_nulls(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ArgumentError(f"{name} is not a rectangular array of numbers") from error
    target = array.dtype if array.dtype in dtypes else dtypes[0]
    if array.dtype.kind not in "biuf":
        raise ArgumentError(f"{name} must hold numbers, but its type is {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        result = np.require(array, target, ["C", "A"])
    if target.kind != "f" and target != array.dtype and (is_inexact := result != array).any():
        raise ArgumentError(
            f"{name} holds {array[is_inexact][0]}, which is not representable as {target}"
        )
    return result


def _convert_gpu_array(value: Any, name: str, dtypes: list[np.dtype[Any]]) -> Any:
    library = get_array_library(value)
    type_name = str(value.dtype).removeprefix("torch.")
    is_numpy_type = type_name in np.sctypeDict  # bfloat16, for example, is not
    needs_cast = not is_numpy_type or np.dtype(type_name) not in dtypes
    if needs_cast and not (library and is_numpy_type and np.can_cast(type_name, dtypes[0])):
        expected = " or ".join(map(str, dtypes))
        raise ArgumentError(f"{name} is a GPU array of {type_name}; convert it to {expected}")
    with _make_library_scope(library, value):
        if hasattr(value, "detach"):
            value = value.detach()
        if needs_cast:
            value = library.asarray(value, dtype=getattr(library, dtypes[0].name))
        if hasattr(value, "contiguous"):
            value = value.contiguous()
        elif hasattr(library, "ascontiguousarray"):
            value = library.ascontiguousarray(value)
        # Naming our stream makes the array's library order its pending work before ours.
        value.__dlpack__(stream=_DLPACK_DEFAULT_STREAM)
    return value


def as_array(
    value: Any, name: str, *dtypes: DTypeLike, shape: tuple[int | None, ...] | None = None
) -> Any:
    """Return `value` as a contiguous array on the same device, copied only if necessary.

    The dtype is kept if it is among `dtypes`, and otherwise becomes the first of them; a conversion
    to integers must be exact. In `shape`, None matches any length. `name` is the argument's name in
    error messages.
    """
    array = value
    if not (type(value) is np.ndarray and value.dtype in dtypes and value.flags.carray):
        convert_array = _convert_gpu_array if is_on_gpu(value) else _convert_host_array
        array = convert_array(value, name, [np.dtype(dtype) for dtype in dtypes])
    if shape == (None,) and len(array.shape) == 1:
        return array
    actual_shape = tuple(array.shape)
    if shape is not None and (
        len(actual_shape) != len(shape)
        or any(n not in (None, m) for n, m in zip(shape, actual_shape, strict=True))
    ):
        expected = ", ".join("n" if n is None else str(n) for n in shape)
        raise ArgumentError(f"{name} has shape {actual_shape}; it must have shape ({expected})")
    return array


def as_column(value: Any, name: str, *dtypes: DTypeLike, length: int | None = None) -> Any:
    """Flatten a column of lists, and convert it as `as_array` does."""
    return as_array(flatten_column(value, name).values, name, *dtypes, shape=(length,))


def as_ids(value: Any, name: str) -> Any:
    """Return ids as 64-bit integers of either sign. Floats that may be rounded are refused."""
    value = flatten_column(value, name).values
    if isinstance(value, list | tuple) and all(isinstance(v, int) for v in value):
        is_signed = all(
            -(2**63) <= v < 2**63 for v in value
        )  # NumPy would make floats of a mixture
        if is_signed or all(0 <= v < 2**64 for v in value):
            value = np.array(value, np.int64 if is_signed else np.uint64)
    if isinstance(value, list | tuple):
        value = as_array(value, name, np.float64, np.int64, np.uint64)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        max_exact = 2.0 ** (np.finfo(value.dtype).nmant + 1)
        if (np.abs(value) >= max_exact).any():
            raise ArgumentError(f"{name} is too large for {value.dtype}; read it as integers")
    return as_array(value, name, np.int64, np.uint64, shape=(None,))


def convert_like(result: Any, source: Any) -> Any:
    """Return a result on the GPU as an array of the library that `source` came from."""
    return convert_to_library(result, get_array_library(source) if is_on_gpu(result) else None)


def to_numpy(array: Any) -> NDArray[Any]:
    """Convert an array to NumPy.

    Args:
        array: An array on the host, or any GPU array that supports DLPack.

    Returns:
        The array on the host. Only a GPU array is copied.
    """
    if not is_on_gpu(array):
        return np.asarray(array)
    dtype_name = str(array.dtype).removeprefix("torch.")
    return np.asarray(core.copy_to(as_array(array, "array", dtype_name), _HOST))


def to_device(array: Any, device: str) -> Any:
    """Copy an array to the memory of a device, so that later calls need not transfer it.

    Args:
        array: An array on the host or on a GPU.
        device: "cpu", "cuda" or "cuda:N".

    Returns:
        A NumPy array for the CPU. For a GPU, an array that CuPy, PyTorch and JAX accept through
        `from_dlpack`.

    Raises:
        DeviceError: If the device does not exist.
    """
    gpu = core.get_gpu_index(device)
    host_array = to_numpy(array)
    return host_array if gpu == _HOST else core.copy_to(np.ascontiguousarray(host_array), gpu)
