"""Events and runs are distinguished for any column spelling and any row order."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from femtobarn import ArgumentError, calo, files, tracks

GEOMETRY = calo.regular_geometry(1, 16, 16)
EVENT_IDS = [(run, 2**62 + event) for run in (7, 8, 300) for event in range(40)]
FIELD = 2.0
EXACT_CIRCLES = {"field": FIELD, "energy_loss": None}
HIT_ERRORS = {"sigma_u": 0.01, "sigma_v": 0.01}


def make_cells():
    """Return two adjacent cells for each event, whose energies add up to 9000 + its index."""
    rows = [
        (run, event, cell, energy)
        for index, (run, event) in enumerate(EVENT_IDS)
        for cell, energy in ((100, 6000.0 + index), (101, 3000.0))
    ]
    return pd.DataFrame(rows, columns=["run", "event", "cell", "energy"])


def make_hits():
    """Return two exact circles of opposite charge for each event, with pT = 1 + index / 100."""
    rows = []
    for index, (run, event) in enumerate(EVENT_IDS):
        radius = (1 + index / 100) / (0.299792458e-3 * FIELD)
        for track_id, sign in enumerate((1, -1)):
            for angle in np.array([50, 100, 150, 200]) / radius:
                position = radius * np.array([np.sin(angle), sign * (1 - np.cos(angle)), angle])
                rows.append((run, event, track_id, *position))
    frame = pd.DataFrame(rows, columns=["run", "event", "track_id", "x", "y", "z"])
    return frame.assign(ux=0, uy=1, uz=0, vx=0, vy=0, vz=1)


def assert_event_values(path, column, expected, rows_per_event=1):
    table = files.read(path, ["run", "event", column])
    assert list(zip(table["run"], table["event"], strict=True))[::rows_per_event] == EVENT_IDS
    np.testing.assert_allclose(table[column], np.repeat(expected, rows_per_event), rtol=1e-5)


ENERGIES = 9000 + np.arange(len(EVENT_IDS))
MOMENTA = 1 + np.arange(len(EVENT_IDS)) / 100
SPELLINGS = [
    ("run", "event"),
    ("runNumber", "eventNumber"),
    ("RUN_NO", "Evt_No"),
    ("RunID", "event_id"),
    ("Run Number", "EVT"),
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(("run", "event"), SPELLINGS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_events_in_files(run, event, shuffled):
    for name, frame in (("cells.csv", make_cells()), ("hits.csv", make_hits())):
        frame = frame.sample(frac=1, random_state=1) if shuffled else frame
        frame.rename(columns={"run": run, "event": event}).to_csv(name, index=False)
    calo.cluster_files(GEOMETRY, "cells.csv", "clusters.npz")
    assert_event_values("clusters.npz", "energy", ENERGIES)
    reader = tracks.HitReader(**HIT_ERRORS)
    tracks.fit_files("hits.csv", "tracks.npz", pairs="pairs.npz", **EXACT_CIRCLES, reader=reader)
    assert_event_values("tracks.npz", "pt", MOMENTA, rows_per_event=2)
    assert len(files.read("pairs.npz", ["run", "mass"])["mass"]) == len(EVENT_IDS)


def test_adjacent_runs_with_one_event_number():
    make_cells().query("event == event.min()").to_parquet("cells.parquet")
    head = calo.cluster_files(GEOMETRY, "cells.parquet").head
    assert (head["run"].tolist(), head["energy"].tolist()) == ([7, 8, 300], [9000, 9040, 9080])


def test_tracks_of_runs_without_events():
    make_hits().query("event == event.min()").drop(columns="event").to_parquet("hits.parquet")
    head = tracks.fit_files(
        "hits.parquet", **EXACT_CIRCLES, reader=tracks.HitReader(**HIT_ERRORS)
    ).head
    np.testing.assert_allclose(head["pt"], np.repeat(MOMENTA[::40], 2), rtol=1e-5)


def test_events_in_tables_in_memory():
    names = {"run": "run_number", "event": "EventID"}
    cells = make_cells().sample(frac=1, random_state=2).rename(columns=names)
    clusters = calo.cluster(GEOMETRY, cells).to_pandas()
    assert list(zip(clusters["run"], clusters["event"], strict=True)) == EVENT_IDS
    assert clusters["energy"].tolist() == ENERGIES.tolist()
    table = make_hits().sample(frac=1, random_state=2).rename(columns=names)
    hits = tracks.group_hits(table, **HIT_ERRORS)
    assert list(zip(hits.run, hits.event, strict=True))[::2] == EVENT_IDS
    np.testing.assert_array_equal(table[["x", "y", "z"]].to_numpy()[hits.rows], hits.position)
    np.testing.assert_allclose(hits.fit(**EXACT_CIRCLES)["pt"], np.repeat(MOMENTA, 2), rtol=1e-5)


def test_event_option_selects_any_column(cli, cli_error):
    GEOMETRY.save("geometry.npz")
    for name, frame in (("cells.csv", make_cells()), ("hits.csv", make_hits())):
        frame.rename(columns={"event": "spill"}).assign(evt=0, event_id=1).to_csv(name)
    clusters = ["clusters", "cells.csv", "--geometry", "geometry.npz", "-o", "clusters.npz"]
    assert "evt and event_id could each be the event" in cli_error(*clusters)
    assert "nearest matches: spill" in cli_error(*clusters, "--event", "spil")
    cli(*clusters, "--event", "spill", "--cut", "evt == 0")
    assert_event_values("clusters.npz", "energy", ENERGIES)
    error_options = ["--sigma-u", 0.01, "--sigma-v", 0.01]
    cli(
        "tracks",
        "hits.csv",
        "--field",
        FIELD,
        *error_options,
        "--no-energy-loss",
        "--event",
        "spill",
        "-o",
        "tracks.npz",
    )
    assert_event_values("tracks.npz", "pt", MOMENTA, rows_per_event=2)


def test_directory_with_an_event_in_two_files_is_rejected():
    table = pa.table(make_cells().assign(layer=[0, 1] * len(EVENT_IDS)))
    for key in ("run", "layer"):
        pq.write_to_dataset(table, f"by_{key}", [key])
    head = calo.cluster_files(GEOMETRY, "by_run", cut="run == 8").head
    assert (head["run"][0], head["energy"][0]) == (8, 9040)
    with pytest.raises(ArgumentError, match="by_layer: an event number occurs in more than one"):
        calo.cluster_files(GEOMETRY, "by_layer")


@pytest.mark.usefixtures("small_chunks")
def test_pipe_with_non_contiguous_events():
    os.mkfifo("pipe")
    frame = make_cells().sample(frac=1, random_state=3)
    threading.Thread(target=frame.to_csv, args=["pipe"], daemon=True).start()
    calo.cluster_files(GEOMETRY, "pipe", "clusters.npz")
    assert_event_values("clusters.npz", "energy", ENERGIES)


RUN_LABELS = {7: "2011A", 8: "2011B", 300: "Run2012C-µ"}  # the last is the longest
EXPECTED_LABELS = [RUN_LABELS[run] for run, _ in EVENT_IDS]


def label_runs(frame):
    return frame.assign(run=frame["run"].map(RUN_LABELS))


def read_output(path):
    """Return the columns, read with the format's own library."""
    if path.endswith(".npz"):
        return dict(np.load(path))
    if path.endswith(".root"):
        with uproot.open(path) as file:
            return file["table"].arrays(library="np")
    if path.endswith(".json"):
        return json.loads(Path(path).read_bytes())["columns"]
    return pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("source", "output", "shuffled"),
    [
        ("csv", "npz", False),
        ("csv", "root", False),
        ("csv", "csv", True),
        ("parquet", "json", False),
        ("feather", "parquet", False),
    ],
)
def test_run_labels_in_files(monkeypatch, source, output, shuffled):
    monkeypatch.setattr(files.output, "_BUFFER_BYTES", 1)
    for name, frame in (("cells", make_cells()), ("hits", make_hits())):
        frame = label_runs(frame.sample(frac=1, random_state=4) if shuffled else frame)
        getattr(frame.reset_index(drop=True), f"to_{source}")(f"{name}.{source}")
    calo.cluster_files(GEOMETRY, f"cells.{source}", f"clusters.{output}", cells_output="cells.npz")
    clusters = read_output(f"clusters.{output}")
    assert list(clusters["run"]) == EXPECTED_LABELS
    assert list(clusters["energy"]) == ENERGIES.tolist()
    outputs = {name: f"{name}.{output}" for name in ("output", "pairs", "residuals")}
    tracks.fit_files(
        f"hits.{source}", **outputs, **EXACT_CIRCLES, reader=tracks.HitReader(**HIT_ERRORS)
    )
    np.testing.assert_allclose(read_output(outputs["output"])["pt"][::2], MOMENTA, rtol=1e-5)
    assert list(read_output(outputs["pairs"])["run"]) == EXPECTED_LABELS


@pytest.mark.parametrize("output", ["npz", "root", "parquet", "csv"])
@pytest.mark.parametrize(("cut", "expected"), [("Run == '2011B'", 40), ("Run == '1999'", 0)])
def test_cut_on_run_labels(output, cut, expected):
    label_runs(make_cells()).rename(columns={"run": "Run"}).to_csv("cells.csv")
    calo.cluster_files(GEOMETRY, "cells.csv", f"clusters.{output}", cut=cut)
    assert list(read_output(f"clusters.{output}")["run"]) == ["2011B"] * expected


def test_run_labels_in_directories_and_archives():
    pq.write_to_dataset(pa.table(label_runs(make_cells())), "by_run", ["run"])
    calo.cluster_files(GEOMETRY, "by_run", "clusters.npz")
    assert read_output("clusters.npz")["run"].tolist() == EXPECTED_LABELS
    sparse = {"cell": [100, 100], "energy": [5000.0, 6000.0], "offsets": [0, 1, 2]}
    np.savez("sparse.npz", **sparse, run=np.array([b"A", b"BB"]))
    assert calo.cluster_files(GEOMETRY, "sparse.npz").head["run"].tolist() == ["A", "BB"]
    np.savez("dense.npz", energy=np.eye(2, 256) * 5000, run="2011A")
    assert calo.cluster_files(GEOMETRY, "dense.npz").head["run"].tolist() == ["2011A"] * 2


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, lambda frame: frame.to_dict("list")])
def test_run_labels_in_memory(convert):
    cells, table = (
        convert(label_runs(frame.sample(frac=1, random_state=5)))
        for frame in (make_cells(), make_hits())
    )
    clusters = calo.cluster(GEOMETRY, cells).to_pandas()
    assert clusters["run"].tolist() == EXPECTED_LABELS
    assert clusters["energy"].tolist() == ENERGIES.tolist()
    hits = tracks.group_hits(table, **HIT_ERRORS)
    assert hits.run[::2].tolist() == EXPECTED_LABELS
    np.testing.assert_allclose(hits.fit(**EXACT_CIRCLES)["pt"], np.repeat(MOMENTA, 2), rtol=1e-5)
