"""Events that are on the GPU already, and the caller's streams."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import femtobarn
from femtobarn import calo, to_device, to_numpy
from femtobarn.sim.calorimeter import simulate


@pytest.fixture(scope="module")
def pileup_sample(gpu):
    geometry = calo.regular_geometry(4, 64, 64)
    energy = simulate(geometry, [0] * 301, [], [], [], pileup=150, seed=0)
    return geometry, energy, calo.cluster(geometry, energy, device=gpu)


def assert_bit_identical(actual, expected):
    for name in ("event_offsets", "cell_offsets", "cells", "weights", "status"):
        np.testing.assert_array_equal(to_numpy(getattr(actual, name)), getattr(expected, name))
    for name in expected:
        np.testing.assert_array_equal(to_numpy(actual[name]), expected[name])


def test_cpu_and_gpu_clusters_agree(pileup_sample):
    geometry, energy, expected = pileup_sample
    actual = calo.cluster(geometry, energy, device="cpu")
    np.testing.assert_array_equal(actual.cells, expected.cells)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-5, atol=1e-3, err_msg=name)


def test_results_stay_on_the_gpu(pileup_sample, gpu):
    geometry, energy, expected = pileup_sample
    resident = to_device(energy, gpu)
    actual = calo.cluster(geometry, resident)
    assert actual["energy"].__dlpack_device__() == resident.__dlpack_device__()
    assert_bit_identical(actual, expected)
    assert_bit_identical(calo.moments(geometry, resident, actual), expected)
    with pytest.raises(femtobarn.ArgumentError, match="the events are on cuda:0"):
        calo.cluster(geometry, resident, device="cpu")
    with pytest.raises(femtobarn.ArgumentError, match="time is in host memory"):
        calo.cluster(geometry, resident, time=energy)


def test_streamed_chunks_with_overflow(gpu):
    geometry = calo.regular_geometry(4, 64, 64)
    energy = np.tile(simulate(geometry, [0] * 11, [], [], [], pileup=100, seed=0), (400, 1))
    energy[900:1700] = 0
    energy[[1, 2500, 3999]] = np.random.default_rng(1).uniform(0, 3000, (3, geometry.n_cells))
    energy[2600:3300] *= 6
    options = {"moments": ["isolation", "energy_sampling"], "device": gpu}
    actual = calo.cluster(geometry, energy, **options)
    np.testing.assert_array_equal(actual.cells, calo.cluster(geometry, energy, device="cpu").cells)
    assert_bit_identical(calo.cluster(geometry, to_device(energy, gpu), **options), actual)
    assert_bit_identical(calo.moments(geometry, energy, actual, **options), actual)
    parents = calo.cluster(geometry, to_device(energy, gpu), split=False)
    assert_bit_identical(calo.split(geometry, energy, parents, **options), actual)
    event, cells = np.nonzero(np.abs(energy) > 120)
    sparse = {"event": event, "cell": cells, "energy": energy[event, cells]}
    sparse_results = [calo.cluster(geometry, sparse, device=device) for device in (gpu, "cpu")]
    np.testing.assert_array_equal(sparse_results[0].cells, sparse_results[1].cells)
    np.testing.assert_array_equal(sparse_results[0].event_offsets, sparse_results[1].event_offsets)


def test_sparse_events_in_many_waves(pileup_sample, gpu):
    geometry, energy, expected = pileup_sample
    cells = np.tile(np.arange(geometry.n_cells, dtype=np.int32), len(energy))
    arrays = {
        "energy": energy.ravel(),
        "cells": cells,
        "offsets": np.arange(301) * geometry.n_cells,
    }
    assert_bit_identical(calo.cluster(geometry, **arrays, device=gpu), expected)
    arrays["offsets"][[7, 300]] = -5, len(cells) + 1
    actual = calo.cluster(
        geometry, **{name: to_device(array, gpu) for name, array in arrays.items()}
    )
    assert np.flatnonzero(to_numpy(actual.status) & calo.Status.BAD_OFFSETS).tolist() == [6, 7, 299]
    assert np.flatnonzero(np.diff(to_numpy(actual.event_offsets)) == 0).tolist() == [6, 7, 299]


def test_cupy_arrays_on_several_streams_and_threads(pileup_sample, gpu):
    cupy = pytest.importorskip("cupy")
    geometry, energy, _ = pileup_sample

    def cluster_on_new_stream(first):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            doubled = cupy.asarray(2 * energy[first : first + 3])
            pending = [calo.PendingClusters(geometry, doubled / 2, stream=stream) for _ in range(3)]
            return [call.wait() for call in pending]

    with ThreadPoolExecutor(4) as pool:
        for first, results in enumerate(pool.map(cluster_on_new_stream, range(8))):
            expected = calo.cluster(geometry, energy[first : first + 3], device=gpu)
            assert isinstance(results[0]["energy"], cupy.ndarray)
            for actual in results:
                assert_bit_identical(actual, expected)


def test_torch_tensors(pileup_sample):
    torch = pytest.importorskip("torch")
    geometry, energy, expected = pileup_sample
    tensor = torch.from_numpy(energy).cuda()
    actual = calo.cluster(geometry, tensor, bad=tensor > 1e30, stream=torch.cuda.Stream())
    assert isinstance(actual.cells, torch.Tensor)
    assert_bit_identical(actual, expected)
