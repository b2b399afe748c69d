import json

SMALL_SAMPLE_OPTIONS = ["--muons", 2000, "--electrons", 400]


def test_demo_recovers_z_mass(cli, tmp_path):
    report = json.loads(cli("demo", *SMALL_SAMPLE_OPTIONS, "--plot", tmp_path / "z.png", "--json"))
    for channel, max_error in {"muons": 0.06, "electrons": 0.25}.items():
        assert 0 < report[channel]["error"] < max_error
        assert abs(report[channel]["mass"] - 91.1876) < 3 * report[channel]["error"]
    assert report["stages"]["fit the tracks"]["count"] > 2000 * 100  # pile-up is fitted too
    assert all(stage["seconds"] > 0 for stage in report["stages"].values())
    assert (tmp_path / "z.png").read_bytes().startswith(b"\x89PNG")


def test_demo_prints_table_and_writes_default_plot(cli, cli_error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = cli("demo", "--muons", 1000, "--electrons", 100, "--pileup", 1)
    rows = [line.split() for line in text.splitlines() if line.startswith(("muons", "electrons"))]
    assert [row[4] for row in rows] == ["91.19", "91.19"]
    assert "cluster the cells" in text
    assert "femtobarn-demo.png exists" in cli_error("demo")
