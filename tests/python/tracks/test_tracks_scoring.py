"""The scoring of found tracks, against counts by hand and published results."""

import numpy as np
import pytest

from femtobarn import ArgumentError, tracks

# Track 0 is all of particle 5. Tracks 1 and 2 divide particle 6. Track 3 has no majority.
LABEL = [0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3, -1, -1]
PARTICLE = [5, 5, 5, 5, 6, 6, 6, 6, -1, 7, 6, 6, 6, 7, 7, -1, -1, 7, 8]


def test_rates_agree_with_counts():
    score = tracks.score_tracks(LABEL, PARTICLE)
    assert (score.track_count, score.fake_rate, score.duplicate_rate) == (4, 1 / 4, 1 / 3)
    assert (score.efficiency, score.tight_efficiency, score.score) == (2 / 3, 1 / 3, 8 / 16)
    assert score.particles["label"].tolist() == [0, 1, -1, -1]
    assert score.select([6, 7]).efficiency == score.select(np.arange(9) > 5).efficiency == 1 / 2


def test_events_may_repeat_labels_and_ids():
    offsets = [0, len(LABEL), len(LABEL), 2 * len(LABEL)]
    score = tracks.score_tracks(2 * LABEL, 2 * PARTICLE, event_offsets=offsets)
    assert (score.track_count, score.efficiency, score.score) == (8, 2 / 3, 8 / 16)
    assert score.particles["event"].tolist() == 4 * [0] + 4 * [2]


def test_unsigned_ids_and_noise_id():
    ids = np.array([0 if i < 0 else 2**63 + i for i in PARTICLE], np.uint64)
    score = tracks.score_tracks(LABEL, ids, noise=0)
    assert (score.efficiency, score.particles["particle"][0]) == (2 / 3, 2**63 + 5)
    with pytest.raises(ArgumentError, match=r"particle 0 has 2000 hits.*`noise`"):
        tracks.score_tracks(np.zeros(2000, int), np.zeros(2000, int))


def test_empty_and_invalid_input():
    score = tracks.score_tracks([], [])
    assert score.track_count == 0
    assert np.isnan([score.efficiency, score.fake_rate, score.score]).all()
    with pytest.raises(ArgumentError, match="particle has 1 entries, but label has 2"):
        tracks.score_tracks([0, 1], [0])
    with pytest.raises(ArgumentError, match="weight is nan for hit 0"):
        tracks.score_tracks([0], [0], [np.nan])


@pytest.mark.parametrize(
    ("finder", "expected_score", "expected_fake_rate"),
    [("fastrack", 0.942, 0.156), ("top_quarks", 0.899, 0.30)],
)
def test_trackml_scores_of_other_finders(
    reference_data, finder, expected_score, expected_fake_rate
):
    event = np.load(reference_data / "finding/trackml_21000.npz")
    score = tracks.score_tracks(event[finder], event["particle"], event["weight"])
    assert score.score == pytest.approx(expected_score, abs=5e-4)
    assert score.fake_rate == pytest.approx(expected_fake_rate, abs=5e-3)
