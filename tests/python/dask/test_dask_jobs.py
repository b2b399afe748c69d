"""Track and cluster jobs on Dask workers: equality with local runs, failures and checkpoints."""

import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import femtobarn
from femtobarn import _dask, calo, files, tracks
from femtobarn.files import output
from femtobarn.jobs import distributed_run
from femtobarn.sim.calorimeter import simulate
from femtobarn.sim.tracker import Tracker, particle_gun
from femtobarn.tracks.table import COVARIANCE_COLUMNS, POSITION_COLUMNS

GEOMETRY = calo.regular_geometry(3, 24, 24, max_eta=0.6)


@pytest.fixture(autouse=True)
def small_splits(monkeypatch, tmp_path):
    monkeypatch.setattr(distributed_run, "_MIN_SPLIT_BYTES", 50_000)
    monkeypatch.setattr(output, "_BUFFER_BYTES", 10_000)
    monkeypatch.chdir(tmp_path)


def write_table(path, table, chunk_rows=333):
    with files.writer(path, force=True) as writer:
        for start in range(0, len(next(iter(table.values()))), chunk_rows):
            writer.append(
                {name: values[start : start + chunk_rows] for name, values in table.items()}
            )
    return path


def make_hit_table(seed=0, count=500):
    hits = particle_gun(Tracker.barrel(), count, seed=seed)
    ids = 2**62 + np.random.default_rng(seed).permutation(count)
    table = {"track_id": np.repeat(ids, np.diff(hits.offsets))}
    columns = np.hstack([hits.position, hits.covariance]).T
    return table | dict(zip(POSITION_COLUMNS + COVARIANCE_COLUMNS, columns, strict=True))


def make_cell_table(seed=0):
    energy = simulate(GEOMETRY, [0] * 21, [], [], [], pileup=60, seed=seed)
    event, cell = np.nonzero(np.abs(energy) > 10)
    return {"event": 1000 - event, "cell": cell, "energy": energy[event, cell]}


def fit_tracks(paths, output_path, **options):
    return tracks.fit_files(paths, output_path, **{"field": 3.8, "device": "cpu"} | options)


def cluster_cells(paths, output_path, **options):
    return calo.cluster_files(GEOMETRY, paths, output_path, **{"device": "cpu"} | options)


def assert_same_files(expected_path, actual_path):
    names = files.column_names(expected_path)
    assert files.column_names(actual_path) == names
    expected, actual = files.read(expected_path, names), files.read(actual_path, names)
    assert len(expected[names[0]]) > 0
    np.testing.assert_equal(actual, expected)


def get_checkpoint_inodes(output_path):
    entries = os.scandir(f"{output_path}.parts")
    return {entry.name: entry.inode() for entry in entries if "part-" in entry.name}


@pytest.mark.parametrize("extension", [".csv", ".csv.gz", ".npz", ".parquet", ".root"])
@pytest.mark.parametrize(
    ("run_job", "make_table"), [(fit_tracks, make_hit_table), (cluster_cells, make_cell_table)]
)
def test_distributed_output_equals_local_output(client, run_job, make_table, extension):
    paths = [write_table(f"in{seed}{extension}", make_table(seed)) for seed in range(2)]
    local = run_job(paths, "local.npz")
    distributed = run_job(paths, "distributed.npz", client=client)
    assert distributed.task_count > 4
    assert distributed.counts == local.counts
    np.testing.assert_equal(distributed.head, local.head)
    assert_same_files("local.npz", "distributed.npz")
    assert sorted(os.listdir()) == sorted([*paths, "local.npz", "distributed.npz"])


@pytest.mark.parametrize(
    ("run_job", "make_table"), [(fit_tracks, make_hit_table), (cluster_cells, make_cell_table)]
)
def test_workers_share_a_gpu(client, gpu, run_job, make_table):
    path = write_table("in.parquet", make_table())
    run_job(path, "local.npz", device=gpu)
    assert run_job(path, "distributed.npz", device=gpu, client=client).devices == {gpu}
    assert_same_files("local.npz", "distributed.npz")


def test_arrays_with_offsets_and_dense_events(client):
    hits = particle_gun(Tracker.barrel(), 500, seed=0)
    np.savez("hits.npz", position=hits.position, covariance=hits.covariance, offsets=hits.offsets)
    assert fit_tracks("hits.npz", "tracks.root", client=client).task_count > 4
    expected = tracks.fit(hits.position, hits.covariance, hits.offsets, 3.8, device="cpu")
    actual = files.read("tracks.root", ["track_id", "pt"])
    np.testing.assert_equal(actual, {"track_id": np.arange(500), "pt": expected["pt"]})

    energy = simulate(GEOMETRY, [0] * 41, [], [], [], pileup=60, seed=0)
    np.savez("events.npz", energy=energy)
    assert cluster_cells("events.npz", "clusters.npz", client=client).task_count > 4
    expected, actual = calo.cluster(GEOMETRY, energy, device="cpu"), np.load("clusters.npz")
    for name in ("event_offsets", "cell_offsets", "cells", "weights", "status"):
        np.testing.assert_array_equal(actual[name], getattr(expected, name))
    np.testing.assert_array_equal(
        actual["event"], np.repeat(range(40), np.diff(expected.event_offsets))
    )


@pytest.mark.parametrize(
    "order", [np.random.default_rng(0).permutation(5000), np.roll(range(5000), 3)]
)
@pytest.mark.parametrize("merge", [True, False])
def test_file_with_non_contiguous_tracks(client, order, merge):
    write_table("a.csv", make_hit_table(1))
    write_table("b.csv", {name: values[order] for name, values in make_hit_table().items()})
    fit_tracks("?.csv", "local.parquet")
    assert (
        fit_tracks("?.csv", "distributed.parquet", client=client, merge=merge).counts["ok"] == 1000
    )
    assert_same_files("local.parquet", "distributed.parquet")


def test_unmerged_outputs_are_directories_of_part_files(client):
    paths = [write_table(f"in{seed}.parquet", make_hit_table(seed)) for seed in range(2)]
    fit_tracks(paths, "local.parquet", residuals="local.csv")
    options = {"residuals": "distributed.csv", "client": client, "merge": False}
    fit_tracks(paths, "distributed.parquet", **options)
    assert len(os.listdir("distributed.parquet")) == 2
    assert pq.read_table("distributed.parquet").equals(pq.read_table("local.parquet"))
    assert_same_files("local.csv", "distributed.csv")

    with pytest.raises(FileExistsError, match="`force=True`"):
        fit_tracks(paths, "distributed.parquet", **options)
    fit_tracks(paths[:1], "distributed.parquet", force=True, **options)
    assert len(os.listdir("distributed.parquet")) == 1
    open("distributed.csv/notes.txt", "w").close()
    with pytest.raises(FileExistsError, match=r"entries other than part-\* files"):
        fit_tracks(paths, "distributed.parquet", force=True, **options)


@pytest.mark.parametrize(
    ("run_job", "make_table"), [(fit_tracks, make_hit_table), (cluster_cells, make_cell_table)]
)
def test_killed_worker_does_not_change_the_output(client, kill_a_worker, run_job, make_table):
    paths = [write_table(f"in{seed}.csv", make_table(seed)) for seed in range(3)]
    run_job(paths, "local.npz")
    kill_a_worker(after=2)
    run_job(paths, "distributed.npz", client=client)
    assert_same_files("local.npz", "distributed.npz")


@pytest.fixture
def failed_job_inputs(client):
    """The inputs of a job that has failed on its second file, which is then repaired."""
    paths = [write_table(f"in{seed}.parquet", make_hit_table(seed)) for seed in range(2)]
    os.truncate(paths[1], 1000)
    with pytest.raises(ValueError, match=r"in1\.parquet: "):
        fit_tracks(paths, "out.npz", client=client)
    assert not os.path.exists("out.npz")
    write_table(paths[1], make_hit_table(1))
    return paths


def test_rerun_computes_only_missing_checkpoints(one_worker, failed_job_inputs):
    checkpoints = get_checkpoint_inodes("out.npz")
    snapshots = []
    summary = fit_tracks(
        failed_job_inputs,
        "out.npz",
        client=one_worker,
        progress=lambda _: snapshots.append(get_checkpoint_inodes("out.npz")),
    )
    assert summary.task_count > summary.restored_task_count == len(checkpoints) > 2
    assert checkpoints.items() < snapshots[-1].items()
    fit_tracks(failed_job_inputs, "local.npz")
    assert_same_files("local.npz", "out.npz")


def test_checkpoints_of_another_job_are_rejected_and_preserved(client, failed_job_inputs):
    checkpoints = get_checkpoint_inodes("out.npz")
    for paths, options, message in [
        (failed_job_inputs, {"field": 2}, "with field = 3.8, not 2"),
        (
            failed_job_inputs,
            {"reader": tracks.HitReader(cut="x > 0")},
            'with cut = null, not "x > 0"',
        ),
        (failed_job_inputs, {"method": "riemann"}, "with method = "),
        (failed_job_inputs, {"merge": False}, "with merge = true"),
        (failed_job_inputs[::-1], {}, "from another input file"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            fit_tracks(paths, "out.npz", client=client, **options)
    write_table(failed_job_inputs[0], make_hit_table(7))
    with pytest.raises(ValueError, match="one that has changed since"):
        fit_tracks(failed_job_inputs, "out.npz", client=client)
    assert get_checkpoint_inodes("out.npz") == checkpoints


@pytest.mark.parametrize("field", [3.8, 2])
def test_concurrent_job_with_the_same_output_is_rejected(client, field):
    path, errors = write_table("in.parquet", make_hit_table()), []

    def start_second_job(_):
        with pytest.raises(femtobarn.Error, match="another running job") as error:
            fit_tracks(path, "out.npz", client=client, field=field)
        errors.append(error)

    fit_tracks(path, "out.npz", client=client, progress=start_second_job)
    assert errors
    fit_tracks(path, "local.npz")
    assert_same_files("local.npz", "out.npz")


def test_mismatched_checkpoint_created_during_a_job_is_rejected(
    client, failed_job_inputs, monkeypatch
):
    os.rename("out.npz.parts", "other_job")
    process_files = distributed_run.DistributedRun.process_files

    def insert_checkpoint_and_process(self, streamed_file_count):
        shutil.copytree("other_job/part-000000-00001", "out.npz.parts/part-000000-00001")
        return process_files(self, streamed_file_count)

    monkeypatch.setattr(
        distributed_run.DistributedRun, "process_files", insert_checkpoint_and_process
    )
    with pytest.raises(femtobarn.Error, match=r"00001 was made with field = 3\.8, not 2"):
        fit_tracks(failed_job_inputs, "out.npz", client=client, field=2)
    assert not os.path.exists("out.npz")


def test_unmerged_output_never_replaces_its_input_directory(client):
    os.mkdir("hits.parquet")
    path = write_table("hits.parquet/part-0.parquet", make_hit_table())
    for inputs in ("hits.parquet", path):
        with pytest.raises(femtobarn.Error, match="would replace the input"):
            fit_tracks(inputs, "hits.parquet", client=client, merge=False, force=True)
    assert os.listdir("hits.parquet") == ["part-0.parquet"]


def test_workers_read_partition_keys(client):
    for run in (1, 2):
        os.makedirs(f"hits/run={run}")
        write_table(f"hits/run={run}/data.parquet", make_hit_table(run))
    fit_tracks("hits", "out.npz", client=client, reader=tracks.HitReader(cut="run == 2"))
    assert files.read("out.npz", ["file_index"])["file_index"].tolist() == [1] * 500


@pytest.mark.parametrize(
    ("setting", "expected"), [("", 1), (" ", 1), ("auto", 1), ("0", 1), ("-2", 1), (" 2,1", 2)]
)
def test_worker_ignores_an_invalid_thread_count(one_worker, setting, expected):
    def get_thread_count(setting):
        original, os.environ["OMP_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"], setting
        try:
            return _dask.call_on_worker(femtobarn.thread_count)
        finally:
            os.environ["OMP_NUM_THREADS"] = original

    assert one_worker.submit(get_thread_count, setting).result() == expected


def test_checkpoints_of_another_geometry_are_rejected(client):
    paths = [write_table("a.csv", make_cell_table()), write_table("b.csv", {"x": np.ones(3)})]
    with pytest.raises(ValueError, match=r"b\.csv: no column 'energy'"):
        cluster_cells(paths, "out.root", client=client)
    noisy_geometry = calo.Geometry(
        **GEOMETRY.cells | {"noise": 2 * GEOMETRY.cells["noise"]}, energy_unit="MeV"
    )
    with pytest.raises(ValueError, match="was made with geometry = "):
        calo.cluster_files(noisy_geometry, paths, "out.root", client=client)


@pytest.mark.parametrize("file", ["record.json", "summary.npz", "batches"])
def test_corrupt_checkpoint_error_names_its_path(client, failed_job_inputs, file):
    checkpoint = min(get_checkpoint_inodes("out.npz"))
    os.truncate(f"out.npz.parts/{checkpoint}/{file}", 150)
    with pytest.raises(ValueError, match=f"{checkpoint} is corrupt"):
        fit_tracks(failed_job_inputs, "out.npz", client=client)


def test_unmarked_checkpoint_directory_is_rejected_and_preserved(client):
    os.makedirs("out.csv.parts/user_data")
    with pytest.raises(FileExistsError, match="was not created by femtobarn"):
        fit_tracks(write_table("in.csv", make_hit_table()), "out.csv", client=client)
    assert os.listdir("out.csv.parts") == ["user_data"]


def test_geometry_is_serialized_once(client, monkeypatch):
    calls = []
    get_state = calo.Geometry.__getstate__
    monkeypatch.setattr(
        calo.Geometry, "__getstate__", lambda self: calls.append(1) or get_state(self)
    )
    assert (
        cluster_cells(write_table("in.csv", make_cell_table()), "out.csv", client=client).task_count
        > 4
    )
    assert len(calls) == 1


def test_command_starts_and_stops_local_workers(cli, cli_error):
    arguments = (
        "tracks",
        write_table("in.parquet", make_hit_table()),
        "--field",
        3.8,
        "--device",
        "cpu",
    )
    original_children = set(psutil.Process().children())
    assert "tasks, 0 of them restored from checkpoints" in cli(
        *arguments, "--workers", 2, "-o", "distributed.root"
    )
    new_children = set(psutil.Process().children()) - original_children
    assert [child for child in new_children if "spawn" in str(child.cmdline())] == []
    cli(*arguments, "-o", "local.root")
    assert_same_files("local.root", "distributed.root")
    assert "mutually exclusive" in cli_error(
        *arguments, "--workers", 2, "--scheduler", "127.0.0.1:1"
    )
    assert "--no-merge applies only to Dask workers; give --workers or --scheduler" in cli_error(
        *arguments, "--no-merge"
    )


def test_command_uses_a_scheduler_and_detects_its_timeout(
    cli, cli_error, monkeypatch, tmp_path_factory
):
    scheduler_file = tmp_path_factory.mktemp("scheduler") / "address.json"
    shared_options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    shared_options += ["--scheduler-file", scheduler_file]
    scheduler, worker = (
        subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *shared_options], stderr=subprocess.DEVNULL
        )
        for arguments in (["scheduler", "--port", "0"], ["worker", "--no-nanny", "--nthreads", "2"])
    )
    try:
        with _dask.import_distributed().Client(
            scheduler_file=scheduler_file, set_as_default=False
        ) as client:
            address = client.scheduler.address
            GEOMETRY.save("cells.npz")
            arguments = (
                "clusters",
                write_table("in.csv", make_cell_table()),
                "--geometry",
                "cells.npz",
            )
            arguments += ("--device", "cpu")
            cli(*arguments, "--scheduler", address, "-o", "distributed.npz")
            cli(*arguments, "-o", "local.npz")
            assert_same_files("local.npz", "distributed.npz")
            assert "give --output" in cli_error(*arguments, "--scheduler", address)

            for name in (
                "_CONNECT_TIMEOUT_SECONDS",
                "_HEALTH_CHECK_INTERVAL_SECONDS",
                "_RESPONSE_TIMEOUT_SECONDS",
            ):
                monkeypatch.setattr(_dask, name, 0.5)
            scheduler.send_signal(signal.SIGSTOP)
            assert "does not respond" in cli_error(
                *arguments, "--scheduler", address, "-o", "new.npz"
            )
            with pytest.raises(ConnectionError, match="does not respond"):
                cluster_cells("in.csv", "new.npz", client=client)
            scheduler.send_signal(signal.SIGCONT)
    finally:
        for process in (worker, scheduler):
            process.kill()
            process.wait()
