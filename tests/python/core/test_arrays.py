import numpy as np
import pytest

import femtobarn
from femtobarn._arrays import as_array, convert_like, is_on_gpu


def test_matching_array_is_not_copied():
    array = np.ones((4, 3), np.float32)
    assert as_array(array, "x", np.float64, np.float32, shape=(None, 3)) is array


def test_strided_and_list_input_is_converted():
    assert as_array(np.arange(6.0)[::2], "x", np.int64).tolist() == [0, 2, 4]
    assert as_array([1, 2], "x", np.float64).dtype == np.float64


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([1.5], "holds 1.5"),
        ([2**40], "not representable as int32"),
        ([np.nan], "holds nan"),
        (["a"], "must hold numbers"),
        ([[1], [2, 3]], "not a rectangular"),
        ([[1]], r"shape \(1, 1\); it must have shape \(n\)"),
        (np.ma.array([1, 2], mask=[0, 1]), "masked"),
    ],
)
def test_invalid_array_error_names_argument(value, cause):
    with pytest.raises(femtobarn.ArgumentError, match=f"^cells .*{cause}"):
        as_array(value, "cells", np.int32, shape=(None,))


@pytest.mark.parametrize("shape", [(0,), (5, 3), (3_000_000,)])
def test_round_trip(device, shape):
    array = np.random.default_rng(1).random(shape)
    device_array = femtobarn.to_device(array, device)
    assert is_on_gpu(device_array) == device.startswith("cuda")
    assert (device_array.shape, device_array.dtype) == (shape, np.float64)
    np.testing.assert_array_equal(femtobarn.to_numpy(device_array), array)


@pytest.mark.parametrize("name", ["cupy", "torch", "jax.numpy"])
def test_other_libraries_share_gpu_memory(gpu, name):
    library = pytest.importorskip(name)
    array = np.arange(12, dtype=np.float32).reshape(4, 3)
    library_array = library.from_dlpack(femtobarn.to_device(array, gpu))
    np.testing.assert_array_equal(femtobarn.to_numpy((2 * library_array).T), 2 * array.T)
    assert type(convert_like(femtobarn.to_device(array, gpu), library_array)) is type(library_array)


def test_missing_gpu_raises_device_error():
    with pytest.raises(femtobarn.DeviceError, match="cuda:99"):
        femtobarn.to_device([1.0], "cuda:99")


def test_null_values_raise():
    import awkward as ak
    import pandas as pd
    import pyarrow as pa

    values = [1.0, None]
    frame = pd.DataFrame({"a": values}, dtype="Float64")
    for column in (pa.array(values), ak.Array([[1], [None]]), frame["a"], frame):
        with pytest.raises(ValueError, match="a has a null in row 1"):
            as_array(column, "a", np.float64)
