"""The memory space of results, their reuse, and calls on CUDA streams."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import femtobarn
from femtobarn import tracks
from femtobarn.sim.tracker import PIXEL_RADII, Tracker, particle_gun


@pytest.fixture(scope="module")
def arrays():
    hits = particle_gun(Tracker.barrel(PIXEL_RADII), 20_000, seed=0)
    return hits.position, hits.covariance, hits.offsets


def test_status_names_match_the_native_library():
    assert [status.name for status in tracks.Status] == femtobarn._native.tracks.list_status_names()


def test_strided_and_read_only_arrays(arrays):
    position, covariance, offsets = arrays
    expected = tracks.fit(*arrays, 3.8)["d0"]
    strided = np.repeat(covariance, 2, axis=1)[:, ::2]
    strided.flags.writeable = False
    result = tracks.fit(
        np.asfortranarray(position), strided, offsets.astype(np.uint32), np.array(3.8)
    )
    assert (result["d0"] == expected).all()


def test_columns_outlive_their_result(arrays, device):
    expected = tracks.fit(*arrays, 3.8, device=device)["z0"].copy()
    small = tracks.fit(arrays[0][:8], arrays[1][:8], arrays[2][:3], 3.8, device=device)
    column = small["z0"]
    large = tracks.fit(*arrays, 3.8, device=device, out=small)
    del small
    gc.collect()
    assert (column == expected[:2]).all()
    reused = tracks.fit(*arrays, 3.8, device=device, out=large)
    assert np.shares_memory(reused["z0"], large["z0"])
    assert (reused["z0"] == expected).all()


def test_concurrent_fits_are_bit_identical(arrays, device):
    workspace = tracks.Workspace()

    def fit_covariance(index):
        shared_workspace = workspace if index % 2 else None
        return tracks.fit(*arrays, 3.8, device=device, workspace=shared_workspace)["covariance"]

    with ThreadPoolExecutor(4) as pool:
        assert all(
            (result == fit_covariance(0)).all() for result in pool.map(fit_covariance, range(8))
        )


def test_resident_hits_stay_on_their_gpu(arrays, gpu):
    resident = [femtobarn.to_device(array, gpu) for array in arrays]
    result = tracks.fit(*resident, 3.8)
    assert result.device == gpu
    assert (femtobarn.to_numpy(result["pt"]) == tracks.fit(*arrays, 3.8, device=gpu)["pt"]).all()
    with pytest.raises(femtobarn.ArgumentError, match="the hits are on cuda:0, but device is 'cpu"):
        tracks.fit(*resident, 3.8, device="cpu")
    with pytest.raises(femtobarn.ArgumentError, match="position is in host memory"):
        tracks.fit(arrays[0], *resident[1:], 3.8)


def test_call_on_a_stream_does_not_wait(arrays, gpu):
    cupy = pytest.importorskip("cupy")
    expected = tracks.fit(*arrays, 3.8, device=gpu)["z0"]
    delay_kernel = cupy.RawKernel(
        'extern "C" __global__ void delay() { for (auto t = clock64(); clock64() - t < 4e8;); }',
        "delay",
    )
    with cupy.cuda.Stream(non_blocking=True) as stream:
        position, covariance, offsets = map(cupy.asarray, arrays)
        workspace = tracks.Workspace()
        options = {"stream": stream, "workspace": workspace}
        position[:, 2] += 0
        result = tracks.fit(position, covariance, offsets, 3.8, **options).wait()
        delay_kernel((1,), (1,), ())
        position[:, 2] += 7
        result = tracks.fit(position, covariance, offsets, 3.8, out=result, **options)
        assert not stream.done
        chained = result.column("z0", wait=False).copy()
        assert isinstance(result["z0"], cupy.ndarray)
        np.testing.assert_allclose(chained.get(), expected + 7, atol=1e-8)

        offsets[5] = 0
        invalid_result = tracks.fit(position, covariance, offsets, 3.8, **options)
        with pytest.raises(femtobarn.ArgumentError, match="offsets is invalid"):
            invalid_result["z0"]


def test_torch_tensors(arrays, gpu):
    torch = pytest.importorskip("torch")
    stream = torch.cuda.Stream()
    tensors = [torch.as_tensor(array, device=gpu) for array in arrays]
    result = tracks.fit(*tensors, 3.8, stream=stream, residuals=True)
    expected = tracks.fit(*arrays, 3.8, device=gpu, residuals=True)
    for name in result:
        assert (result[name].cpu().numpy() == expected[name]).all()
    assert isinstance(tracks.momentum(result)[0], torch.Tensor)
