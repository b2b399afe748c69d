"""The command as a process: terminals, signals, full disks and truncated inputs."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from femtobarn import files
from femtobarn.sim.tracker import Tracker, particle_gun

COMMAND = [sys.executable, "-m", "femtobarn"]


@pytest.fixture(scope="module")
def tracks_command(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "hits.npz"
    hits = particle_gun(Tracker.barrel(), 100_000, seed=0)
    np.savez(path, position=hits.position, covariance=hits.covariance, offsets=hits.offsets)
    return [*COMMAND, "tracks", path, "--field", "3.8"]


def test_progress_bar_is_shown_only_on_a_terminal(tracks_command):
    assert subprocess.run(tracks_command, capture_output=True, check=True).stderr == b""
    master_fd, slave_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        tracks_command, stdout=subprocess.DEVNULL, stderr=slave_fd, env=environment
    ):
        os.close(slave_fd)
        terminal_output = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012 (end of file on a pty)
            while True:
                terminal_output += os.read(master_fd, 4096)
    os.close(master_fd)
    assert b"Fitting" in terminal_output
    assert b"100%" in terminal_output


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_keeps_the_old_output_and_removes_temporary_files(
    tracks_command, tmp_path, signal_number
):
    (output := tmp_path / "out.csv.gz").write_text("original")
    with subprocess.Popen(
        [*tracks_command, "-o", output, "--force"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob(".*/.*/out*")) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal_number)
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal_number
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


@pytest.mark.parametrize("extension", [".csv", ".csv.gz", ".npz", ".parquet", ".root", ".json"])
def test_full_disk_raises_and_keeps_the_old_output(tmp_path, extension, small_chunks):
    (output := tmp_path / f"out{extension}").write_text("original")
    table = {"x": np.random.default_rng(1).random(20_000)}

    def write_five_times():
        with files.writer(output, force=True) as writer:
            for _ in range(5):
                writer.append(table)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"File too large: '{output}'"):
            write_five_times()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]
    files.write(output, table, force=True)
    assert output.stat().st_size > 100_000


@pytest.mark.parametrize("extension", [".csv.gz", ".npz", ".parquet", ".root"])
def test_truncated_file_is_rejected_or_read_completely(tmp_path, extension):
    table = {"id": np.arange(300), "x": np.random.default_rng(1).random(300)}
    files.write(path := tmp_path / f"in{extension}", table)
    content, refusal_count = path.read_bytes(), 0
    for length in range(0, len(content), len(content) // 60):
        path.write_bytes(content[:length])
        try:
            np.testing.assert_equal(files.read(path, list(table)), table)
        except ValueError as error:
            refusal_count += str(error).startswith(str(path))
            continue
        assert extension == ".root"  # its trailing streamer info is not needed for reading
    assert refusal_count > 10
