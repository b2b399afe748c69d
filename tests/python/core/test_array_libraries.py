"""The handling of other libraries' GPU arrays, as far as host arrays and mocks can exercise it."""

import contextlib
import importlib.util
import os
import subprocess
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import femtobarn
from femtobarn._arrays import as_array, convert_like
from femtobarn._streams import make_stream_wait


@pytest.fixture(params=["torch", "cupy"])
def mock_library(request, monkeypatch):
    """A library that, like the real ones, works only with arrays on its current GPU."""
    library = ModuleType(request.param)
    library.current_gpu, library.streams, library.int64 = 0, [], np.dtype(np.int64)

    @contextlib.contextmanager
    def use_gpu(index):
        previous, library.current_gpu = library.current_gpu, index
        yield
        library.current_gpu = previous

    class Array:
        __module__ = request.param
        shape = (3,)

        def __init__(self, gpu, dtype):
            self.gpu, self.dtype = gpu, dtype

        def __dlpack_device__(self):
            return 2, self.gpu

        def __dlpack__(self, stream):
            if library.current_gpu != self.gpu:
                raise BufferError("the array is not on the current GPU")
            library.streams.append(stream)

    library.Array = Array
    library.cuda = SimpleNamespace(**{"device" if request.param == "torch" else "Device": use_gpu})
    library.asarray = lambda _, dtype: Array(library.current_gpu, dtype)
    library.from_dlpack = lambda array: Array(library.current_gpu, array.dtype)
    monkeypatch.setitem(sys.modules, request.param, library)
    return library


def test_array_is_converted_on_its_gpu(mock_library):
    converted = as_array(mock_library.Array(1, "int32"), "offsets", np.int64)
    assert (converted.gpu, converted.dtype) == (1, np.int64)
    make_stream_wait(converted, 1 << 20)
    assert mock_library.streams == [1, 1 << 20]
    assert convert_like(mock_library.Array(1, "float32"), converted).gpu == 1
    assert mock_library.current_gpu == 0


@pytest.mark.parametrize("dtype", ["torch.bfloat16", "float8_e5m2", "float32", "uint64"])
def test_inexact_gpu_dtype_conversion_raises(mock_library, dtype):
    with pytest.raises(femtobarn.ArgumentError, match=r"offsets is a GPU array of .* to int64"):
        as_array(mock_library.Array(0, dtype), "offsets", np.int64)


JAX_SCRIPT = """
import jax, jax.numpy as jnp, numpy as np
from femtobarn import _arrays

_arrays._DLPACK_GPU_TYPES, _arrays._DLPACK_DEFAULT_STREAM = (1,), None  # host memory stands in
offsets = _arrays.as_array(jnp.arange(3), "offsets", np.int64)
assert np.from_dlpack(offsets).dtype == np.int64
assert _arrays.as_array(jnp.ones(3), "x", np.float64).dtype == np.float64
for values in (np.array([1 + 2.0**-40]), np.array([2**40 + 1]), np.array([2**63 + 1], np.uint64)):
    result = _arrays.convert_like(values, offsets)
    assert isinstance(result, jax.Array) and result.tolist() == values.tolist()
assert jnp.arange(3).dtype == np.int32
"""


@pytest.mark.skipif(importlib.util.find_spec("jax") is None, reason="JAX is not installed")
def test_jax_keeps_64_bits_without_its_x64_mode():
    # In a process of its own, since JAX's threads make later forks unsafe.
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "0"}
    process = subprocess.run(
        [sys.executable, "-c", JAX_SCRIPT], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
