"""`femtobarn fit`, `limit` and `impacts` on workspaces."""

import gzip
import io
import json
import sys

import pytest

from femtobarn import files, stats
from femtobarn.cli import main


def make_document(signal=5, count=20):
    samples = [
        {
            "name": "signal",
            "data": [signal],
            "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
        },
        {
            "name": "top",
            "data": [20],
            "modifiers": [{"name": "rate", "type": "shapesys", "data": [3]}],
        },
    ]
    return {
        "channels": [{"name": "region", "samples": samples}],
        "observations": [{"name": "region", "data": [count]}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


@pytest.fixture
def write_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, document):
        content = json.dumps(document).encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return name

    return write


@pytest.mark.parametrize("name", ["workspace.json", "workspace.json.gz", "hs3.json"])
def test_commands_read_both_formats(cli, write_json, name):
    if name == "hs3.json":
        stats.write_hs3(name, stats.read_pyhf(make_document(count=40)))
    else:
        write_json(name, make_document(count=40))
    report = json.loads(cli("fit", name, "--json", "--minos"))
    assert (report["valid"], report["poi"]) == (True, "mu")
    assert report["parameters"]["mu"]["value"] == pytest.approx(4, abs=1e-4)
    assert report["parameters"]["mu"]["error"] == pytest.approx(7 / 5, abs=1e-4)
    assert len(report["parameters"]["mu"]["minos"]) == 2
    assert "mu = 4.0 +- 1.4" in cli("fit", name)
    report = json.loads(cli("impacts", name, "--json", "--group", "top=rate*"))
    assert report["impacts"][0]["up"] == pytest.approx(-0.6, abs=1e-4)
    assert report["groups"]["top"] == pytest.approx(0.6, abs=1e-4)
    assert "Valid" in cli("limit", name, "--limit", "mu=0:")


@pytest.mark.parametrize("command", ["fit", "limit", "impacts"])
def test_commands_write_files_and_show_progress(cli, write_json, tmp_path, monkeypatch, command):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    cli(command, write_json("w.json", make_document(count=30)), "--plot", "a.svg", "-o", "a.npz")
    assert "100%" in terminal.getvalue()
    assert (tmp_path / "a.svg").stat().st_size > 5000
    assert files.read("a.npz", ["valid"])["valid"].all()


def test_limit_options(cli, write_json, capsys):
    name = write_json("w.json", make_document(signal=0.05))
    assert main(["limit", name, "--json"]) == 3
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout)["observed"] is None
    assert "beyond the upper bound" in stderr
    assert "--limit mu=" in stderr
    report = json.loads(cli("limit", name, "--json", "--limit", "mu=0:1000", "--level", "0.9"))
    assert report["observed"] == pytest.approx(188.93, abs=0.01)
    patch = [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [5]}]
    arguments = ["limit", name, "--json", "--patch", write_json("patch.json", patch)]
    assert json.loads(cli(*arguments))["observed"] == pytest.approx(2.2826, abs=1e-4)
    assert json.loads(cli(*arguments, "--fix", "rate[0]"))["observed"] < 2.1
    report = json.loads(cli(*arguments, "--toys", "1000", "--seed", "1"))
    assert report["observed"] == pytest.approx(2.2826, abs=4 * report["error"])


def test_published_patch_gives_reference_limit(cli, reference_data):
    stem = reference_data / "templates" / "sbottom"
    output = cli(
        "limit", f"{stem}.background.json.gz", "--patch", f"{stem}.patch.json.gz", "--json"
    )
    expected = json.loads(stem.with_suffix(".expected.json").read_text())["upper_limit"]
    assert json.loads(output)["expected"] == pytest.approx(expected["expected"], rel=1e-4)


@pytest.mark.parametrize("command", ["fit", "limit", "impacts"])
def test_broken_input_gets_one_line(cli_error, write_json, tmp_path, command):
    document = make_document()
    modifier = {"name": "scale", "type": "normsys", "data": {"hi": 2, "lo": 0}}
    document["channels"][0]["samples"][1]["modifiers"].append(modifier)
    message = cli_error(command, write_json("broken.json", document), "--plot", "a.png")
    assert all(name in message for name in ("broken.json", "region", "top", "scale"))
    (tmp_path / "truncated.json").write_text(json.dumps(document)[:100])
    assert "truncated.json" in cli_error(command, "truncated.json")
    assert "absent.json" in cli_error(command, "absent.json")
    assert "is no workspace" in cli_error(command, write_json("list.json", [1, 2]))
    name = write_json("w.json", make_document())
    assert "no parameter 'nu'" in cli_error(command, name, "--fix", "nu=1")
    assert "other" in cli_error(command, name, "--measurement", "other")


def test_invalid_options_are_named(cli_error, write_json):
    name = write_json("w.json", make_document())
    assert "--level is 95" in cli_error("limit", name, "--level", "95")
    assert "--toys" in cli_error("limit", name, "--seed", "1")
    assert "--poi is 'nu'" in cli_error("limit", name, "--poi", "nu")
    assert "--group 'jets'" in cli_error("impacts", name, "--group", "jets")
    assert "--cut" in cli_error("fit", name, "--cut", "x > 1")
    assert "--patch" in cli_error("fit", name, name)
    assert "Missing option '--model'" in cli_error("fit", "table.csv", "--column", "x")
