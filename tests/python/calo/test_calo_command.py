import json

import awkward as ak
import numpy as np
import pytest
import uproot

from femtobarn import calo, files
from femtobarn.sim.calorimeter import simulate


@pytest.fixture
def geometry(tmp_path):
    cells = calo.regular_geometry(3, 24, 24, max_eta=0.6).cells
    geometry = calo.Geometry(**cells, ids=2**62 + np.arange(3 * 24 * 24), energy_unit="MeV")
    geometry.save(tmp_path / "cells.npz")
    return geometry


@pytest.fixture
def energy(geometry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    energy = simulate(geometry, [0] * 4, [], [], [], pileup=60, seed=0)
    np.savez("events.npz", energy=energy)
    return energy


def assert_written(path, expected):
    table = files.read(path, ["n_cells", *expected])
    np.testing.assert_array_equal(table["n_cells"], np.diff(expected.cell_offsets))
    for name in expected:
        np.testing.assert_allclose(table[name], expected[name], rtol=1e-6)


@pytest.mark.parametrize("output", ["out.npz", "out.csv", "out.root", "out.parquet"])
def test_dense_events(cli, geometry, energy, output):
    expected = calo.cluster(geometry, energy)
    stdout = cli("clusters", "events.npz", "--geometry", "cells.npz", "-o", output)
    assert f"{len(expected)} clusters in 3 events; 1,728 cells in 3 layers" in stdout
    assert "energy [MeV]" in stdout
    assert_written(output, expected)


@pytest.mark.parametrize("name", ["cellID", "cell_id"])
def test_events_name_their_ids_as_a_table_of_cells_does(cli, geometry, energy, name):
    table = {name: geometry.cells["ids"][::-1], "energy": energy[0, ::-1]}
    expected = calo.cluster(geometry, energy[0])
    np.testing.assert_array_equal(calo.cluster(geometry, table)["energy"], expected["energy"])
    files.write("hits.csv", table)
    cli("clusters", "hits.csv", "--geometry", "cells.npz", "-o", "out.csv")
    assert_written("out.csv", expected)


def test_four_vectors_of_cells_need_the_centroids(geometry, energy):
    with pytest.raises(ValueError, match="add center_x, center_y and center_z"):
        calo.cluster(geometry, energy, moments=[]).to_four_vectors()
    calo.cluster_files(geometry, "events.npz", "out.npz", moments=[], four_vectors=True)
    expected = calo.cluster(geometry, energy).to_four_vectors(-np.inf)
    np.testing.assert_allclose(files.read("out.npz", ["px"])["px"], ak.flatten(expected.px))


def test_constant_expression_is_a_number(cli, tmp_path):
    hits = {"x": [1500, 1508, 1520], "y": [0] * 3, "z": [0] * 3, "energy": [1, 2, 4]}
    files.write(path := tmp_path / "hits.csv", hits | {"cellID": [7, 8, 9]})
    output, cells = tmp_path / "out.csv", tmp_path / "cells.csv"
    cli("clusters", path, "--distance", "3*sqrt(9)", "-o", output, "--cells-output", cells)
    assert files.read(output, ["energy"])["energy"].tolist() == [4, 3]
    assert files.read(cells, ["id"])["id"].tolist() == [9, 7, 8]


def test_shuffled_table_with_ids_and_times(cli, geometry, energy):
    time = np.where(energy > 600, 30.0, 0.0)
    event, cell = np.divmod(np.random.default_rng(1).permutation(energy.size), geometry.n_cells)
    table = {"Event": 100 + 7 * event, "id": geometry.cells["ids"][cell]}
    files.write("hits.csv", table | {"energy": energy[event, cell], "time": time[event, cell]})
    cli(
        "clusters",
        "hits.csv",
        "--geometry",
        "cells.npz",
        "-o",
        "out.csv",
        "--cells-output",
        "c.csv",
        "--set",
        "time_cut=true",
    )
    expected = calo.cluster(geometry, energy, time=time, time_cut=True)
    assert len(expected.cells) != len(calo.cluster(geometry, energy).cells)
    assert_written("out.csv", expected)
    cells = files.read("c.csv", ["event", "id"], integers=["id"])
    np.testing.assert_array_equal(cells["id"], 2**62 + expected.cells.astype(int))
    assert np.unique(cells["event"]).tolist() == [100, 107, 114]


def test_options_are_forwarded(cli, geometry, energy):
    stdout = cli(
        *("clusters", "events.npz", "--geometry", "cells.npz", "-o", "out.npz", "--timings"),
        *(
            "--preset",
            "6-3-3",
            "--moments",
            "SECOND_R,energy_sampling",
            "--set",
            "neighbours=all_2d",
        ),
        *("--set", "seed_layers=[0,1]", "--set", "share_cells=false"),
    )
    assert "second_r" in stdout
    assert "regrow" in stdout
    options = {"neighbours": "all_2d", "seed_layers": [0, 1], "share_cells": False}
    moments = ["second_r", "energy_sampling"]
    assert_written(
        "out.npz", calo.cluster(geometry, energy, preset="6-3-3", moments=moments, **options)
    )


@pytest.mark.usefixtures("small_chunks")
def test_separate_stages_match_a_single_run(cli, geometry, energy):
    common_arguments = ("clusters", "events.npz", "--geometry", "cells.npz")
    assert "mass [MeV]" in cli(
        *common_arguments, "--no-split", "--set", "moments=mass", "-o", "grown.npz"
    )
    cli(*common_arguments, "--clusters", "grown.npz", "--moments", "none", "-o", "split.npz")
    cli(*common_arguments, "--clusters", "split.npz", "--no-split", "-o", "out.npz")
    assert_written("out.npz", calo.cluster(geometry, energy))


def test_geometry_file_of_plain_arrays(cli, cli_error, geometry, energy, tmp_path):
    arrays = {name: geometry.cells[name] for name in ("x", "y", "z", "layer", "noise", "volume")}
    lists = dict(zip(("offsets", "cells", "kinds"), geometry.neighbours, strict=True))
    np.savez("plain.npz", **arrays, **lists)
    common_arguments = ("clusters", "events.npz", "--geometry", "plain.npz")
    assert "--energy-unit" in cli_error(*common_arguments)
    cli(*common_arguments, "--energy-unit", "MeV", "-o", "out.npz")
    assert_written("out.npz", calo.cluster(geometry, energy))
    (tmp_path / "roles.json").write_text(json.dumps([{"secondary": True}, {"primary": True}, {}]))
    assert "2 of them primary" in cli(
        *common_arguments, "--energy-unit", "MeV", "--layers", "roles.json"
    )


def test_builtin_geometry(cli, tmp_path):
    (tmp_path / "hits.csv").write_text("cell,energy\n70000,5000\n70001,nan\n")
    stdout = cli("clusters", tmp_path / "hits.csv", "--geometry", "atlas")
    assert "1 clusters in 1 events" in stdout
    assert "1 cells have a NaN or infinite energy" in stdout


def test_invalid_input_is_reported(cli_error, energy, tmp_path):
    np.savez("short.npz", energy=energy[:, 1:])
    (tmp_path / "unknown.csv").write_text("event,cell,energy\n1,0,900\n8,5000,900\n")
    (tmp_path / "twice.csv").write_text("event,cell,energy\n4,0,900\n4,0,900\n")
    for arguments, message in [
        (["short.npz"], "energy has shape (3, 1727)"),
        (["unknown.csv"], "event 8 names a cell that the geometry does not have"),
        (["twice.csv"], "event 4 has a cell twice"),
        (["cells.npz"], "no column 'energy'"),
        (["events.npz", "--set", "seed_threshold"], "give NAME=VALUE"),
        (["events.npz", "--set", "device=cpu"], "no option 'device'"),
        (["events.npz", "--moments", "time"], "needs the events' time"),
        (["events.npz", "--geometry", "absent.npz"], "absent.npz"),
    ]:
        assert message in cli_error(
            "clusters", "--geometry", "cells.npz", "-o", "o.csv", *arguments
        )


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("layout", ["dense", "offsets", "lists", "full lists", "table"])
@pytest.mark.parametrize("extension", [".npz", ".parquet", ".root"])
def test_each_layout_of_events_streams(cli, geometry, energy, layout, extension):
    energy = np.where(np.abs(energy) > 5, energy, 0)
    event, cell = np.nonzero(energy)
    counts = np.bincount(event)
    flat = {"cell": cell, "energy": energy[event, cell]}
    lists = {name: ak.unflatten(values.copy(), counts) for name, values in flat.items()}
    name = f"in{extension}"
    if layout in ("dense", "table"):
        files.write(name, {"energy": energy} if layout == "dense" else flat | {"event": event})
    elif layout == "offsets" or extension == ".npz":
        np.savez(name := "in.npz", **flat, offsets=np.r_[0, counts.cumsum()])
    else:
        lists = lists if layout == "lists" else {"energy": ak.from_regular(energy)}
        if extension == ".parquet":
            ak.to_parquet(ak.Array(lists), name)
        else:
            with uproot.recreate(name) as file:
                file.mktree("events", lists)
    expected = calo.cluster(geometry, energy)
    for output in ("out.npz", "out.root"):
        cli("clusters", name, "--geometry", "cells.npz", "-o", output)
        assert_written(output, expected)
    actual = np.load("out.npz")
    np.testing.assert_array_equal(actual["cell_offsets"], expected.cell_offsets)
    np.testing.assert_array_equal(
        actual["event"], np.repeat(range(3), np.diff(actual["event_offsets"]))
    )


def test_entries_with_equal_event_numbers_stay_separate(cli, geometry, energy):
    lists = {"event": [7, 7], "cell": [[100], [101]], "energy": [[5000.0], [6000.0]]}
    ak.to_parquet(ak.Array(lists), "runs.parquet")
    cli("clusters", "runs.parquet", "--geometry", "cells.npz", "-o", "out.csv")
    actual = files.read("out.csv", ["event", "energy"])
    np.testing.assert_equal(actual, {"event": [7, 7], "energy": [5000, 6000]})


def test_per_cell_noise_applies_to_all_events(cli, geometry, energy, small_chunks):
    noise = 2 * geometry.cells["noise"]
    np.savez("noisy.npz", energy=energy, noise=noise)
    cli("clusters", "noisy.npz", "--geometry", "cells.npz", "-o", "out.csv")
    assert_written("out.csv", calo.cluster(geometry, energy, noise=noise))


def test_clusters_of_other_events_are_rejected(cli, cli_error, energy):
    cli("clusters", "events.npz", "--geometry", "cells.npz", "--no-split", "-o", "grown.npz")
    np.savez("fewer.npz", energy=energy[:2])
    np.savez("more.npz", energy=np.tile(energy, (2, 1)))
    options = ("--geometry", "cells.npz", "--clusters", "grown.npz")
    assert "more than 2 events" in cli_error("clusters", "fewer.npz", *options)
    assert "does not match the events" in cli_error("clusters", "more.npz", *options)
    assert "one file of events" in cli_error("clusters", "more.npz", "fewer.npz", *options)
