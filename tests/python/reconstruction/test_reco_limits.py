"""Input beyond a limit is rejected cheaply; very large input and a full GPU are handled."""

import io
import mmap
import os
import subprocess
import sys
import textwrap
import zipfile

import numpy as np
import pytest

from femtobarn import calo, to_numpy, tracks
from femtobarn.sim import tracker

PRELUDE = """
import resource
import numpy as np
from femtobarn import ArgumentError, DeviceError, calo, sim, to_device, tracks
from femtobarn.sim import tracker
from femtobarn.sim.calorimeter import simulate
"""
RESOURCE_LIMITED_PROGRAM = """
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

def make_geometry(n, **changes):
    columns = dict.fromkeys(("x", "y", "z", "noise", "deta", "dphi"), np.broadcast_to(1.0, n))
    columns |= {"layer": np.broadcast_to(0, n), "energy_unit": "MeV"}
    return calo.Geometry(**columns | changes)

def make_star_neighbours(n, kind):
    return np.r_[0, np.full(n, n - 1)], np.arange(n - 1, 0, -1), np.full(n - 1, kind)

positions = np.random.default_rng(1).random(200_000)
positions[0] = 1e9
widths = np.full(len(positions), 1e-9)
for call in CALLS:
    try:
        print("accepted", eval(call))
    except ArgumentError as error:
        print(error)
"""


def run_program(program):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    process = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.splitlines()


def assert_outcomes(cases):
    lines = run_program(f"CALLS = {list(cases)!r}\n" + RESOURCE_LIMITED_PROGRAM)
    for (call, message), line in zip(cases.items(), lines, strict=True):
        assert message in line, call


def test_oversized_arguments_are_rejected_cheaply():
    links = "np.r_[0, 5_000_000, 5_000_000], np.ones(5_000_000, 'i4'), np.ones(5_000_000, 'u2')"
    assert_outcomes(
        {
            "calo.regular_geometry(64, 10**6, 10**6)": "the limits are 33554432 and 1024",
            "calo.regular_geometry(1025, 1, 1)": "the limits are 33554432 and 1024",
            "make_geometry(2**25 + 1)": "has 33554433 cells; give 1 to 33554432",
            "make_geometry(2**40)": "give 1 to 33554432",
            "make_geometry(2, layers=[calo.Layer()] * 2000)": "2000 layers; the limit is 1024",
            "make_geometry(65, neighbours=make_star_neighbours(65, 1))": "accepted",
            "make_geometry(66, neighbours=make_star_neighbours(66, 1))": "64 within its layer",
            "make_geometry(65_536, neighbours=make_star_neighbours(65_536, 64))": "accepted",
            "make_geometry(65_537, neighbours=make_star_neighbours(65_537, 64))": "65535 in all",
            f"make_geometry(2, neighbours=({links}))": "the limit for 2 cells is 4194304",
            "make_geometry(200_000)": "check the unit of their sizes",
            "make_geometry(len(positions), x=positions, y=positions, dx=widths, dy=widths)": (
                "concentrated in a very small part"
            ),
            "simulate(make_geometry(1), [0, 0], [], [], [], pileup=1e12)": "give 0 to 1000000",
            "sim.z_events(2**60)": "the limit for one call is 1000000000",
            "tracker.particle_gun(tracker.Tracker([], turns=1e9), 1)": "up to 100",
            "tracks.prefit(np.ones((10**6, 3)), [0, 10**6], 2)['status']": "accepted [2]",
        }
    )


def encode_npy(shape, dtype, data=b""):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue() + data


def test_malformed_and_oversized_files_are_rejected_cheaply(tmp_path):
    calo.regular_geometry(1, 2, 3).save(tmp_path / "good.npz")
    with zipfile.ZipFile(tmp_path / "good.npz") as archive:
        valid_members = {name[:-4]: archive.read(name) for name in archive.namelist()}
    cases = {}

    def add_case(message, members, method=zipfile.ZIP_DEFLATED, sizes=None):
        with zipfile.ZipFile(path := tmp_path / f"{len(cases)}.npz", "w", method) as archive:
            for name, content in members.items():
                archive.writestr(f"{name}.npy", content)
                if name in (sizes or {}):  # as if that batch_result bytes followed the header
                    archive.getinfo(f"{name}.npy").file_size += sizes[name]
        cases[f"calo.Geometry.load({str(path)!r})"] = message

    add_case(
        "x declares the shape (1000000000000,)", valid_members | {"x": encode_npy((10**12,), "<f4")}
    )
    add_case(
        "x declares the shape (-2, -3)",
        valid_members | {"x": encode_npy((-2, -3), "<f4", bytes(24))},
    )
    add_case("x cannot have the type |V0", valid_members | {"x": encode_npy((10**12,), "|V0")})
    add_case(
        "give 1 to 33554432", valid_members | {"x": encode_npy((2**33,), "<f4")}, sizes={"x": 2**35}
    )
    add_case(
        "y has shape (1073741824,)",
        valid_members | {"y": encode_npy((2**30,), "<f4")},
        sizes={"y": 2**32},
    )
    add_case(
        "layers must be one value",
        valid_members | {"layers": encode_npy((), "|S5000000", bytes(5_000_000))},
    )
    add_case(
        "expected '{' at byte 1",
        valid_members | {"layers": encode_npy((), "|S500000", b"[" * 500_000)},
    )
    add_case("a method that NumPy does not use", valid_members, zipfile.ZIP_BZIP2)
    add_case("accepted", valid_members | {"unused": encode_npy((2**40,), "<f4")})
    add_case("header", valid_members | {"x": b"\x93NUMPY\x02\x00\xff\xff\xff\xff"})
    columns = ("x", "y", "z", "layer", "noise")
    zip_bomb = dict.fromkeys(columns, encode_npy((2**25,), "<f8"))
    add_case("over 100 times its size", zip_bomb, sizes=dict.fromkeys(columns, 2**28))
    assert_outcomes(cases)


def allocate_lazy_zeros(shape, dtype):
    """Return zeros that take no memory until they are written."""
    no_reserve = 0x4000
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


@pytest.fixture(params=["cpu", "streamed", "resident"])
def memory_target(request):
    """Return a device, and the functions that allocate zeros and move arrays for it."""
    if request.param == "cpu":
        return "cpu", allocate_lazy_zeros, np.asarray
    gpu = request.getfixturevalue("gpu")
    if request.param == "streamed":
        return gpu, allocate_lazy_zeros, np.asarray
    cupy = pytest.importorskip("cupy")

    def zeros(shape, dtype):
        with cupy.cuda.using_allocator(None):  # its pool would keep the memory
            return cupy.zeros(shape, dtype)

    return gpu, zeros, cupy.asarray


def test_tracks_beyond_32_bit_indices(memory_target):
    device, zeros, to_target = memory_target
    sample = tracker.particle_gun(tracker.Tracker.barrel(), 100, seed=0)
    first = 2**31 if zeros is allocate_lazy_zeros else 2**31 // 3
    position, covariance = (zeros((first + 1000, width), np.float32) for width in (3, 6))
    position[first:], covariance[first:] = to_target(sample.position), to_target(sample.covariance)
    result = tracks.fit(position, covariance, np.r_[0, first + sample.offsets], 3.8, device=device)
    expected = tracks.fit(position[first:], covariance[first:], sample.offsets, 3.8, device=device)
    assert to_numpy(result["status"]).tolist() == [tracks.Status.too_many_hits] + [0] * 100
    np.testing.assert_array_equal(to_numpy(result["pt"])[1:], to_numpy(expected["pt"]))


def test_events_beyond_32_bit_indices(memory_target):
    device, zeros, to_target = memory_target
    geometry = calo.regular_geometry(4, 128, 128)
    energy = zeros((2**15 + 2, geometry.n_cells), np.float32)
    energy[3, 5], energy[-1, -7] = 500, 900
    dense = calo.cluster(geometry, energy, device=device)
    assert to_numpy(dense.cells).tolist() == [5, geometry.n_cells - 7]
    assert np.flatnonzero(np.diff(to_numpy(dense.event_offsets))).tolist() == [3, 2**15 + 1]
    if device != "cpu" and zeros is allocate_lazy_zeros:
        return  # the first sparse event alone would be 17 GB to copy
    cells = zeros(energy.size, np.int32)
    cells[-7] = 11
    offsets = to_target([0, energy.size - 7, energy.size - 6, energy.size])
    sparse = calo.cluster(geometry, energy.ravel(), offsets=offsets, cells=cells, device=device)
    assert to_numpy(sparse.status).tolist() == [4, 0, 4]
    assert (to_numpy(sparse.cells).tolist(), to_numpy(sparse["energy"]).tolist()) == ([11], [900])


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="it takes all of the GPU's memory")
def test_gpu_out_of_memory_raises_device_error(gpu):
    pytest.importorskip("cupy")
    lines = run_program("""
        import cupy, femtobarn
        femtobarn.set_thread_count(8)
        geometry = calo.regular_geometry(4, 64, 64)
        sample = np.random.default_rng(1).uniform(0, 700, (10, geometry.n_cells)).astype("f4")
        hits = tracker.particle_gun(tracker.Tracker.barrel(), 1000)
        arrays = hits.position, hits.covariance, hits.offsets
        small_calls = [
            lambda: calo.cluster(geometry, sample, device="cuda")["et"],
            lambda: tracks.fit(*arrays, 3.8, residuals=True, device="cuda")["pt"],
        ]

        def fill_gpu_memory(free_bytes):
            blocks = []
            for size in (1 << 33, 1 << 28, 1 << 21):
                try:
                    while cupy.cuda.runtime.memGetInfo()[0] >= free_bytes + size:
                        blocks.append(cupy.cuda.Memory(size))
                except cupy.cuda.runtime.CUDARuntimeError:
                    pass
            return blocks

        filler = fill_gpu_memory(0)
        for call in small_calls:
            try:
                call()
            except DeviceError as error:
                print(error)
        del filler
        expected = small_calls[0]()
        assert np.isfinite(small_calls[1]()).all()
        filler = fill_gpu_memory(1 << 30)
        batch_result = calo.cluster(geometry, np.tile(sample, (1200, 1)), device="cuda")
        assert batch_result.cells.nbytes + batch_result.weights.nbytes > 3 << 29
        assert (batch_result["et"].reshape(1200, -1) == expected).all()
    """)
    assert len(lines) == 2
    assert all("no room" in line or "out of memory" in line for line in lines), lines
