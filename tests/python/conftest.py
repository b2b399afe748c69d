import os
from pathlib import Path

import pytest

import femtobarn
from femtobarn.cli import main
from femtobarn.files import input_file, output, parallel_reader


@pytest.fixture(params=femtobarn.devices(), scope="session")
def device(request):
    """Each available instruction set and GPU."""
    return request.param


@pytest.fixture(scope="session")
def gpu():
    if not femtobarn.gpus():
        pytest.skip("no GPU")
    return "cuda:0"


@pytest.fixture(scope="session")
def reference_data():
    """The directory of reference data, which is not part of the project."""
    default_directory = Path(__file__).parents[3] / "shared" / "data"
    directory = Path(os.environ.get("FEMTOBARN_REFERENCE_DATA", default_directory))
    if not directory.is_dir():
        message = f"no reference data in {directory}; set FEMTOBARN_REFERENCE_DATA"
        is_required = os.environ.get("FEMTOBARN_REQUIRE_REFERENCE_DATA")
        (pytest.fail if is_required else pytest.skip)(message)
    return directory


@pytest.fixture
def small_chunks(monkeypatch):
    """Shrink the chunk sizes, so that small files are streamed like large ones."""
    monkeypatch.setattr(input_file, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(parallel_reader, "RANGE_BYTES", 5000)
    monkeypatch.setattr(output, "_BUFFER_BYTES", 3000)


@pytest.fixture
def cli(capsys):
    """Run the command line, which must succeed, and return what it printed."""

    def run_command(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        assert exit_status == 0, stderr
        return stdout

    return run_command


@pytest.fixture
def cli_error(capsys, tmp_path):
    """Run the command line, which must fail in one line and change nothing in `tmp_path`."""

    def snapshot_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run_failing_command(*arguments):
        files_before = snapshot_files()
        exit_status = main([str(argument) for argument in arguments])
        stderr = capsys.readouterr().err
        assert exit_status != 0
        assert stderr.startswith("femtobarn: error: ")
        assert stderr.count("\n") == 1
        assert snapshot_files() == files_before
        return stderr

    return run_failing_command
