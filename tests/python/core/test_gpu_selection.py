"""Which GPUs are used and opened, and the reasons that `femtobarn info` gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from workloads import ENGINES

import femtobarn
from femtobarn import _devices


def run_script(script, **environment):
    process = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_info_reports_gpu_incompatibilities(cli, monkeypatch):
    gpus = [_devices.GpuInfo("card", 2**34, 80, capability) for capability in (60, 90, 130)]
    monkeypatch.setattr(_devices, "gpus", lambda: gpus)
    monkeypatch.setattr(_devices, "diagnose_gpu", {0: "too old"}.get)
    monkeypatch.setattr(_devices, "diagnose_compiler", {130: "too new"}.get)
    assert [line for line in cli("info").splitlines() if "not used" in line] == [
        "cuda:0 is not used: too old.",
        "cuda:2 is not used for likelihoods: too new.",
    ]
    report = json.loads(cli("info", "--json"))["gpus"]
    assert [gpu["unusable_reason"] for gpu in report] == ["too old", None, None]
    assert [gpu["nvrtc_reason"] for gpu in report] == [None, None, "too new"]


@pytest.mark.skipif(not femtobarn.has_cuda(), reason="built without CUDA")
def test_nvrtc_architectures_are_queried():
    assert _devices.diagnose_compiler(90) is None
    assert "compute capability 2.0" in _devices.diagnose_compiler(20)
    script = "from femtobarn import _devices; print(_devices.diagnose_compiler(90))"
    assert "was not found" in run_script(script, FEMTOBARN_NVRTC="/nowhere/libnvrtc.so")
    assert "the symbol nvrtcVersion" in run_script(script, FEMTOBARN_NVRTC="libm.so.6")


def test_info_reports_usable_gpu(cli, gpu):
    report = json.loads(cli("info", "--json"))
    assert gpu in report["devices"]
    assert report["no_gpu_reason"] is None
    assert report["gpus"][0]["unusable_reason"] is report["gpus"][0]["nvrtc_reason"] is None


CONTEXT_SCRIPT = """
import ctypes, gc, femtobarn
from workloads import make_workload

def is_open(gpu):
    flags, is_active = ctypes.c_uint(), ctypes.c_int()
    assert driver.cuDevicePrimaryCtxGetState(gpu, ctypes.byref(flags), ctypes.byref(is_active)) == 0
    return bool(is_active.value)

driver, count = ctypes.CDLL("libcuda.so.1"), len(femtobarn.gpus())
assert not any(map(is_open, range(count)))
values, call = make_workload({engine!r}, 200)
call(values, device=f"cuda:{{count - 1}}")
del values, call
gc.collect()
assert [gpu for gpu in range(count) if is_open(gpu)] == [count - 1]
"""


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("engine", ENGINES)
def test_call_creates_context_only_on_selected_gpu(engine):
    assert run_script(CONTEXT_SCRIPT.format(engine=engine)) == ""
