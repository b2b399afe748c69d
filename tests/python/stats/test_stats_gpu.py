"""Tests that need a GPU: the choice of "auto", locating NVRTC, and very large data sets."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import femtobarn
from femtobarn import stats
from femtobarn.bench.stats import make_f1, make_f3

LARGE_FIT_SCRIPT = """
import femtobarn
from femtobarn.bench.stats import make_f3
femtobarn.set_thread_count(1)
model, truth = make_f3()
try:
    data = model.generate(10**7, truth, device="cuda")
except femtobarn.DeviceError as error:
    print(error)
    data = {"x": femtobarn.to_device(model.generate(1000, truth)["x"], "cuda")}
result = femtobarn.stats.fit(model, data)
print(result.valid, result.device, open("/proc/self/maps").read())
"""


def run_script(script, **environment_variables):
    environment = os.environ | {name: str(value) for name, value in environment_variables.items()}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


def test_missing_nvrtc_error_names_package_and_auto_selects_cpu(gpu):
    output = run_script(LARGE_FIT_SCRIPT, FEMTOBARN_NVRTC="/nowhere/libnvrtc.so")
    assert 'pip install "nvidia-cuda-nvrtc' in output
    assert "True cpu" in output


def test_pip_nvrtc_is_loaded_with_its_builtins_library(gpu, tmp_path):
    stats.fit(make_f1().model, {"x": [5.3, 6]}, device=gpu)
    nvrtc_path = Path(re.search(r"/\S+/libnvrtc\.so\S*", Path("/proc/self/maps").read_text())[0])
    major = nvrtc_path.name.split(".")[2]
    directory = tmp_path / "nvidia" / ("cuda_nvrtc" if major == "12" else f"cu{major}") / "lib"
    directory.mkdir(parents=True)
    shutil.copy(nvrtc_path, directory / f"libnvrtc.so.{major}")
    for file in nvrtc_path.parent.glob("libnvrtc-builtins.so.*"):
        shutil.copy(file, directory)
    (tmp_path / "femtobarn").mkdir()
    module = shutil.copy(femtobarn._native.__file__, tmp_path / "femtobarn")
    loader_script = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("femtobarn._native", {str(module)!r})
spec.loader.exec_module(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
"""
    output = run_script(loader_script + LARGE_FIT_SCRIPT, FEMTOBARN_CACHE_DIR=tmp_path)
    assert "True cuda" in output
    assert {Path(file).parent for file in re.findall(r"/\S+/libnvrtc\S*", output)} == {directory}


def test_auto_returns_results_on_input_device(gpu):
    model, truth = make_f3()
    original_thread_count = femtobarn.thread_count()
    femtobarn.set_thread_count(1)
    try:
        gpu_events = femtobarn.to_numpy(model.generate(10**7, truth, device=gpu, seed=0)["x"])
        data = model.generate(10**7, truth, seed=0)
        assert stats.fit(model, data, device=gpu).valid
        assert stats.fit(model, data).device == gpu
        # A convolution's table is faster on the GPU than on one thread, for any number of events.
        peak = stats.Gaussian(model.observables[0], stats.Parameter("mean", 91), 5)
        assert stats.fit(peak, {"x": data["x"][:10]}).device.startswith("cpu")
    finally:
        femtobarn.set_thread_count(original_thread_count)
    assert isinstance(data["x"], np.ndarray)
    np.testing.assert_allclose(data["x"], gpu_events, rtol=1e-9)


def test_gpu_out_of_memory_raises_device_error_and_auto_falls_back(gpu):
    cupy = pytest.importorskip("cupy")
    model, truth = make_f1()
    data = model.generate(4 * 10**8, truth, device="cpu", seed=0)
    values = stats.fit(model, data, device="cpu").values
    # A small call makes the memory pool release most of its memory.
    stats.toys(model, n_toys=1, n_events=9, device=gpu, seed=0)
    reserved_memory = cupy.cuda.runtime.malloc(cupy.cuda.runtime.memGetInfo()[0] - (64 << 20))
    try:
        calls = [
            lambda: stats.fit(model, data, device=gpu),
            lambda: model.density(data, device=gpu),
            lambda: model.generate(10**9, device=gpu, seed=0),
            lambda: stats.toys(model, n_toys=2, n_events=10**9, device=gpu, seed=0),
        ]
        for call in calls:
            with pytest.raises(femtobarn.DeviceError, match="out of memory"):
                call()
        auto_result = stats.fit(model, data)
        assert auto_result.values == values
    finally:
        cupy.cuda.runtime.free(reserved_memory)
    assert stats.fit(model, data, device=gpu).values == pytest.approx(values)


@pytest.mark.parametrize("device_kind", ["cpu", "cuda"])
def test_event_count_above_int32_max(gpu, device_kind):
    host_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if min(host_memory, femtobarn.gpus()[0].memory) < 60 << 30:
        pytest.skip("needs 60 GB on the host and on the GPU")
    count, tail_count = 2**31 + 5000, 4000
    x = np.zeros(count, np.float32)
    x[-tail_count:] = 8
    x[7] = 99
    data = {"x": femtobarn.to_device(x, device_kind)}
    model = stats.Gaussian(stats.Observable("x", -50, 50), stats.Parameter("mean", 0), 1)
    result = stats.fit(model, data, device=device_kind)
    assert (result.events, result.excluded) == (count - 1, 1)
    assert result.values["mean"] == pytest.approx(8 * tail_count / (count - 1), rel=1e-6)
    del result
    study = stats.fit_many(model, data, [0, count - tail_count, count], device=device_kind)
    assert list(study.events) == [count - tail_count - 1, tail_count]
    assert study.values["mean"] == pytest.approx([0, 8], abs=1e-9)
    x[-1] = np.nan
    with pytest.raises(femtobarn.ArgumentError, match=f"index {count - 1}"):
        stats.fit(model, {"x": x}, device=device_kind)
    if device_kind == "cuda":
        del data
        generated_result = stats.fit(model, model.generate(count, {"mean": 3}, device=gpu, seed=0))
        assert generated_result.events == count
        assert generated_result.values["mean"] == pytest.approx(3, abs=4 / count**0.5)
