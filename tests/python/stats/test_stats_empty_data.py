"""Data without events, and weights without a positive sum."""

import numpy as np
import pytest

from femtobarn import ArgumentError, stats

X = stats.Observable("x", 0, 4)
SLOPE = stats.Exponential(X, stats.Parameter("slope", -0.1))
COUNT = stats.Sum([stats.Uniform(X)], yields=[stats.Parameter("n", 3, 0, 99)])


@pytest.mark.parametrize("values", [[], [-1.0, 7.0]])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_extended_nll_of_no_events_equals_yield(values, is_weighted, device):
    data, weights = {"x": np.array(values)}, np.ones(len(values)) if is_weighted else None
    likelihood = stats.Likelihood(COUNT, data, weights=weights, device=device)
    assert (likelihood(2.5), likelihood.events, likelihood.excluded) == (2.5, 0, len(values))
    with pytest.raises(ArgumentError, match="no events in range"):
        stats.Likelihood(SLOPE, data, weights=weights, device=device)


@pytest.mark.parametrize("weights", [[-1, -1, -1], [1, -1, 9], [0.5, -2, 9], [0, 0, 9]])
@pytest.mark.parametrize("model", [SLOPE, COUNT])
def test_non_positive_weight_sum_raises(model, weights, device):
    with pytest.raises(ArgumentError, match="weights of the events in range"):
        stats.fit(model, {"x": [1, 2, 5]}, weights=weights, device=device)


def test_data_set_with_non_positive_weight_sum_is_invalid(device):
    data, weights = {"x": [1, 2, 1, 2]}, [3, -1, 1, -3]
    study = stats.fit_many(COUNT, data, [0, 2, 4], weights=weights, device=device)
    assert study.valid.tolist() == [True, False]
    assert study.values["n"][0] == pytest.approx(2, rel=1e-5)
