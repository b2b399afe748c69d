"""The labels of TrackML's hits: truth files and submissions."""

import numpy as np
import pytest

import femtobarn
from femtobarn import files, tracks


def write_hits(path):
    radius = np.tile([32.0, 72, 116], 2)
    modules = {name: np.full(6, 8) for name in ("volume_id", "layer_id", "module_id")}
    files.write(
        path, {"hit_id": np.arange(1, 7), "x": radius, "y": 0 * radius, "z": radius, **modules}
    )
    return path


def write_labels(directory, text):
    (directory / "labels.csv").write_text(text.replace(" ", "\n") + "\n")
    return directory / "labels.csv"


def read_labels(hits_path, labels_path):
    table = tracks.read_trackml(hits_path, labels=labels_path)
    return dict(zip(table["hit_id"].tolist(), table["track_id"].tolist(), strict=True))


@pytest.mark.parametrize(("event", "expected"), [(0, {1: 0, 2: 4}), (21000, {1: 9, 2: 0, 6: 0})])
def test_submission_rows_are_selected_by_event_and_track_zero_counts(event, expected, tmp_path):
    text = "event_id,hit_id,track_id 21000,6,0 0,1,0 21000,1,9 0,2,4 21000,2,0 210,3,5"
    hits_path = write_hits(tmp_path / f"event{event:09}-hits.csv")
    assert read_labels(hits_path, write_labels(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hit_id,particle_id 1,0 2,7", {2: 7}),
        ("hit_id,track_id 1,0 2,7", {1: 0, 2: 7}),
        ("event_id,hit_id,track_id 3,1,0 3,2,7", {1: 0, 2: 7}),
    ],
)
def test_only_particle_zero_is_noise(text, expected, tmp_path):
    assert (
        read_labels(write_hits(tmp_path / "my-hits.csv"), write_labels(tmp_path, text)) == expected
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("event000000005-hits.csv", "event_id,hit_id,track_id 4,1,1", "no row with event_id 5"),
        ("my-hits.csv", "event_id,hit_id,track_id 4,1,1 5,2,1", "labels several events"),
        ("my-hits.csv", "hit_id,track_id 3,1 3,2", "hit_id 3 more than once"),
    ],
)
def test_ambiguous_labels_are_rejected(name, text, message, tmp_path):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        read_labels(write_hits(tmp_path / name), write_labels(tmp_path, text))
