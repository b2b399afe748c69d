"""Fuzzes the reader of geometry files, and uses each geometry that it accepts. See README.md."""

import io
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["femtobarn"]):
    from femtobarn import ArgumentError, calo
    from femtobarn.sim.calorimeter import simulate

# The checksums would reject nearly every mutation of an archive. An input may therefore also be a
# list of members, or the bytes of a sample's arrays, from which a valid archive is built.
SEPARATOR = b"\n-- "
PATH = Path(tempfile.mkdtemp()) / "geometry.npz"


def iter_samples():
    regular = calo.regular_geometry(2, 2, 3)
    cells = regular.cells | {"ids": np.arange(12), "format_version": 1, "energy_unit": b"MeV"}
    lists = dict(zip(("offsets", "cells", "kinds"), regular.neighbours, strict=True))
    noise = {f"noise_{part}": cells["noise"] for part in ("sigma1", "sigma2", "ratio", "pileup")}
    planar = {name: np.repeat(np.float32([0, 900]), 6) for name in ("dx", "dy")}
    roles = b'[{"primary": true, "next_sampling": [1], "front_rank": 1}, {"secondary": true}]'
    for extra_arrays in ({}, lists, noise, planar | {"layers": roles}):
        yield {name: np.array(values) for name, values in (cells | extra_arrays).items()}


SAMPLES = list(iter_samples())


def fill_sample(sample, data):
    source = io.BytesIO(data)
    arrays = {name: values.copy() for name, values in sample.items()}
    for values in arrays.values():
        source.readinto(values.reshape(-1).view(np.uint8))
    np.savez(result := io.BytesIO(), **arrays)
    return result.getvalue()


def build_archive(data):
    if data.startswith(b"PK"):
        return data
    if data and data[0] < len(SAMPLES):
        return fill_sample(SAMPLES[data[0]], data[1:])
    members = dict(member.partition(b"\n")[::2] for member in data.split(SEPARATOR))
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name[:99].decode("latin-1").replace("\0", "") + ".npy", content)
    return result.getvalue()


def exercise_geometry(geometry):
    rebuilt = calo.Geometry(
        **geometry.cells,
        neighbours=geometry.neighbours,
        layers=geometry.layers,
        energy_unit=geometry.energy_unit,
    )
    np.testing.assert_equal(rebuilt.neighbours, geometry.neighbours)
    energy = np.random.default_rng(1).normal(100, 600, (2, geometry.n_cells))
    for moments in (None, calo.MOMENTS[-7:], ["center_lambda"]):
        clusters = calo.cluster(
            geometry, energy, moments=moments, maximum_neighbours=1, device="cpu:baseline"
        )
        weight_sums = np.bincount(clusters.cells, clusters.weights)
        assert np.allclose(weight_sums, np.round(weight_sums))
    simulate(geometry, [0, 2], [5, 1], [0.3, 3.5], [1, -2], hadron=[False, True], seed=0)


def fuzz_one_input(data):
    PATH.write_bytes(build_archive(data))
    with suppress(ArgumentError):
        exercise_geometry(calo.Geometry.load(PATH))


def write_seeds(directory):
    directory.mkdir(parents=True)
    for index, sample in enumerate(SAMPLES):
        values = b"".join(array.tobytes() for array in sample.values())
        (directory / f"values{index}").write_bytes(bytes([index]) + values)
        np.savez_compressed(directory / f"archive{index}.npz", **sample)
        with zipfile.ZipFile(directory / f"archive{index}.npz") as archive:
            members = [
                f"{name[:-4]}\n".encode() + archive.read(name) for name in archive.namelist()
            ]
        (directory / f"members{index}").write_bytes(SEPARATOR.join(members))


if __name__ == "__main__":
    if not Path(sys.argv[1]).exists():
        write_seeds(Path(sys.argv[1]))
    atheris.Setup(sys.argv, fuzz_one_input)
    atheris.Fuzz()
