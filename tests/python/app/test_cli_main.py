"""The command's entry point, and its subcommands `info` and `bench`."""

import json
import subprocess
import sys
import types

import pytest

import femtobarn
from femtobarn import bench
from femtobarn.cli import COMMANDS
from femtobarn.cli.printing import print_head


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_help_lists_every_command(cli):
    text = cli()
    for command in COMMANDS:
        assert f"\n  {command} " in text
        assert f"femtobarn {command} [OPTIONS]" in cli(command, "--help")


def test_version(cli):
    assert cli("--version") == f"femtobarn {femtobarn.__version__}\n"


def test_info(cli):
    report = json.loads(cli("info", "--json"))
    assert report["devices"] == femtobarn.devices()
    assert f"cpu:{report['instruction_set']}" in report["devices"]
    assert f"instruction set {report['instruction_set']}" in cli("info")


@pytest.mark.parametrize("arguments", [["nonsense"], ["info", "--nonsense"], ["bench", "nonsense"]])
def test_unknown_argument_error_names_it(cli_error, arguments):
    assert "nonsense" in cli_error(*arguments)


def test_process_prints_a_one_line_error(tmp_path):
    path = tmp_path / "no\nfile.csv"
    process = run_python("-m", "femtobarn", "fit", path, "--column", "M", "--model", "gaussian")
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr == f"femtobarn: error: {tmp_path}/no file.csv: no such file\n"


def test_slow_libraries_are_imported_lazily():
    process = run_python("-X", "importtime", "-m", "femtobarn", "--help")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"matplotlib", "pyarrow", "uproot", "iminuit", "clevercsv"}


def test_table_prints_text_and_ids_verbatim(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    columns = {"[red]id": [2**63 + 1, 2, 3], "pt": [1.234567, 2, 3], "note": ["[/b]:x:", "", ""]}
    print_head({name: values[:1] for name, values in columns.items()}, {"pt": "GeV"}, 3)
    heading, _, row, footer = capsys.readouterr().out.splitlines()
    assert heading.split() == ["[red]id", "pt", "[GeV]", "note"]
    assert row.split() == [str(2**63 + 1), "1.2346", "[/b]:x:"]
    assert footer == "... and 2 more"


def make_result(**overrides):
    fields = {"workload": "W", "device": "cpu", "measured": 2, "unit": "ms", "baseline": 10}
    return bench.BenchmarkResult(**{**fields, "answer": "seen", "correct": True, **overrides})


def test_ratios_of_times_and_rates():
    assert make_result().ratio == 5
    assert make_result(unit="events/s").ratio == 0.2
    assert make_result(baseline=None).ratio is None
    assert make_result(correct=False).ratio is None


def test_incorrect_result_fails_the_benchmark(cli_error, monkeypatch):
    def run_benchmarks(device, quick):
        yield make_result(correct=False, workload=f"{femtobarn.thread_count()} thread")

    thread_count = femtobarn.thread_count()
    monkeypatch.setitem(
        sys.modules, "femtobarn.bench.calo", types.SimpleNamespace(run_benchmarks=run_benchmarks)
    )
    assert "wrong answer in 1 thread on cpu" in cli_error("bench", "calo", "--device", "cpu")
    assert femtobarn.thread_count() == thread_count


@pytest.mark.parametrize("engine", bench.ENGINES)
def test_benchmark_results_are_correct(cli, engine):
    rows = json.loads(cli("bench", engine, "--quick", "--json"))
    assert rows
    assert all(row["correct"] and row["measured"] > 0 for row in rows)
