"""Generation without a seed differs from call to call, and a study records its seed."""

import pickle

import numpy as np

from femtobarn import stats, to_numpy

PEAK = stats.Gaussian(stats.Observable("x", -9, 9), stats.Parameter("mean", 0), 1)
MODEL = stats.Sum([PEAK], yields=[stats.Parameter("n", 1000, 0)])


def test_unseeded_calls_draw_different_events_and_counts(device):
    samples = [to_numpy(MODEL.generate(device=device)["x"]) for _ in range(10)]
    assert len({sample[0] for sample in samples}) == 10
    assert len({len(sample) for sample in samples}) > 1


def test_recorded_seed_reproduces_study(device):
    options = {"constraints": [stats.Constraint(PEAK.parameters[0], 0, 0.1)], "device": device}
    first, second = (stats.toys(MODEL, n_toys=6, **options) for _ in range(2))
    assert not np.isin(first.values["mean"], second.values["mean"]).any()
    last_toys = stats.toys(MODEL, first_toy=4, n_toys=2, seed=first.seed, **options)
    np.testing.assert_array_equal(last_toys.values["mean"], first.values["mean"][4:])
    assert pickle.loads(pickle.dumps(first)).seed == last_toys.seed == first.seed
    assert str(first.seed) in str(first)


def test_seed_zero_is_reproducible_and_fit_many_records_no_seed():
    assert stats.toys(MODEL, n_toys=1, seed=0).seed == 0
    events = MODEL.generate(20, seed=0)
    np.testing.assert_array_equal(MODEL.generate(20, seed=0)["x"], events["x"])
    assert stats.fit_many(MODEL, events, [0, 20]).seed is None
