"""CuPy, PyTorch and JAX arrays, in and out: no copy, and the right order among streams."""

import contextlib

import numpy as np
import pytest
from workloads import ENGINES, get_bytes, make_workload

import femtobarn
from femtobarn import calo, stats, tracks
from femtobarn._arrays import as_array, convert_like
from femtobarn.sim.tracker import Tracker, particle_gun


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")

    def make_stream_scope(self):
        return self.module.cuda.Stream(non_blocking=True)

    def get_address(self, array):
        return array.data.ptr

    def copy_to_host(self, array):
        return array.get()

    def make_delayed_copy(self, array):
        """Return a copy whose values the current stream writes only after a long time."""
        slow = self.module.ones((4096, 4096), dtype=self.module.float32)
        for _ in range(10):
            slow = slow @ slow / 4096
        return array * slow[0, 0]


class PyTorch(CuPy):
    def __init__(self):
        self.module = pytest.importorskip("torch")

    def make_stream_scope(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def get_address(self, array):
        return array.data_ptr()

    def copy_to_host(self, array):
        return array.cpu().numpy()

    def make_delayed_copy(self, array):
        self.module.cuda._sleep(50_000_000)
        return array * 1


class Jax(CuPy):
    def __init__(self):
        self.module = pytest.importorskip("jax.numpy")

    def make_stream_scope(self):
        return contextlib.nullcontext()  # all its work is on a stream of its own

    def get_address(self, array):
        return array.unsafe_buffer_pointer()

    def copy_to_host(self, array):
        return np.asarray(array)


@pytest.fixture(params=[CuPy, PyTorch, Jax])
def library(request, gpu):
    return request.param()


def test_dlpack_import_and_export_are_zero_copy(library, gpu):
    femtobarn_array = femtobarn.to_device(np.arange(12, dtype=np.float32), gpu)
    library_array = library.module.from_dlpack(femtobarn_array)
    assert library.get_address(convert_like(femtobarn_array, library_array)) == library.get_address(
        library_array
    )
    assert library.get_address(as_array(library_array, "x", np.float32)) == library.get_address(
        library_array
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_call_synchronises_with_library_stream(library, engine, gpu):
    values, call = make_workload(engine, 2000)
    options = (
        {"copy_to_device": lambda array: femtobarn.to_device(array, gpu)}
        if engine == "tracks"
        else {}
    )
    for scale in np.float32([1, 1.01, 1.02]):  # so that no memory holds the answer already
        expected = get_bytes(call(values * scale, device=gpu))
        library_input = library.module.from_dlpack(femtobarn.to_device(values * scale, gpu))
        with library.make_stream_scope():
            actual = call(library.make_delayed_copy(library_input), **options)
            if engine != "stats":  # a fit's results are a few numbers on the host
                assert type(actual) is type(library_input)
                actual = library.copy_to_host(actual * 1)
        assert get_bytes(actual) == expected


@pytest.mark.parametrize("library_type", [CuPy, PyTorch])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.usefixtures("gpu")
def test_input_on_highest_gpu_index(library_type, engine):
    library, device = library_type(), f"cuda:{len(femtobarn.gpus()) - 1}"
    values, call = make_workload(engine, 200)
    options = (
        {"copy_to_device": lambda a: femtobarn.to_device(a, device)} if engine == "tracks" else {}
    )
    resident = library.module.from_dlpack(femtobarn.to_device(values, device))
    actual = call(resident, **options)
    if engine != "stats":
        assert actual.__dlpack_device__() == resident.__dlpack_device__()
        actual = library.copy_to_host(actual)
    assert get_bytes(actual) == get_bytes(call(values, device=device))


def test_jax_32_bit_dtypes_are_accepted(gpu):
    """Without x64 mode, JAX's offsets are int32 and its values float32."""
    jnp = pytest.importorskip("jax.numpy")
    hits = particle_gun(Tracker.barrel(), 50, seed=1)
    columns = [np.float32(hits.position), np.float32(hits.covariance), np.int32(hits.offsets)]
    expected = tracks.fit(*columns, field=3.8, device=gpu)
    actual = tracks.fit(*map(jnp.asarray, columns), field=3.8)
    np.testing.assert_array_equal(actual["d0"], expected["d0"])

    sparse = {"energy": [900.0, 400, 7000], "offsets": [0, 2, 3], "cells": [70, 71, 800]}
    sparse = {name: jnp.asarray(values) for name, values in sparse.items()}
    clusters = calo.cluster(calo.regular_geometry(), **sparse, time=1.0)
    assert clusters["energy"].tolist() == [1300, 7000]
    assert clusters.cell_offsets.dtype == np.int64

    x = np.linspace(-1, 1, 9, dtype=np.float32)
    density = stats.Gaussian(stats.Observable("x", -40, 40), 0, 1).density({"x": jnp.asarray(x)})
    expected = np.exp(-0.5 * np.float64(x) ** 2) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(np.asarray(density), expected, rtol=1e-12)
