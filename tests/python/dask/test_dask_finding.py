"""Track finding on Dask workers."""

import numpy as np

from femtobarn import files, tracks
from femtobarn.jobs import distributed_run
from femtobarn.sim.tracker import Tracker, particle_gun


def test_workers_give_the_local_result(client, tmp_path, monkeypatch):
    monkeypatch.setattr(distributed_run, "_MIN_SPLIT_BYTES", 50_000)
    hits = particle_gun(Tracker.barrel(), 600, pt=(0.5, 5), vertex_sigma=(0, 0, 0.3), seed=1)
    table = dict(zip("xyz", hits.position.T, strict=True))
    table["event"] = (np.arange(600) // 20).repeat(np.diff(hits.offsets))
    files.write(tmp_path / "hits.csv", table)

    def run_job(prefix, **options):
        names = ("output", "labels", "vertices", "decays")
        paths = {name: tmp_path / f"{prefix}-{name}.csv" for name in names}
        options |= {"field": 3.8, "sigma_u": 0.01, "sigma_v": 0.025, "device": "cpu"}
        summary = tracks.find_files(tmp_path / "hits.csv", **paths, **options)
        return summary, [path.read_text() for path in paths.values()]

    expected, expected_texts = run_job("local")
    actual, actual_texts = run_job("workers", client=client)
    assert actual.task_count > 1
    assert actual.counts["ok"] > 590
    assert (actual.counts, actual.statistics) == (expected.counts, expected.statistics)
    assert actual_texts == expected_texts
