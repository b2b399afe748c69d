"""Seeds, category labels and weights, when a study or a fit is distributed over workers."""

import dask
import numpy as np
import pytest

from femtobarn import ArgumentError, stats

X = stats.Observable("x", 0, 2)
CHANNEL = stats.Sum([stats.Uniform(X)], yields=[stats.Parameter("n", 5, 0)])


def make_partitions(name, *columns):
    return [dask.delayed({"x": np.ones(len(c)), name: np.array(c)}) for c in columns]


def test_all_tasks_share_one_new_seed(client):
    study = stats.toys(CHANNEL, {"n": 500}, n_toys=20, client=client)
    local = stats.toys(CHANNEL, {"n": 500}, n_toys=20, seed=study.seed)
    np.testing.assert_array_equal(study.events, local.events)
    assert stats.toys(CHANNEL, n_toys=1, client=client).seed != study.seed


@pytest.mark.parametrize("labels", [("ee", "mumu", "mm"), (11, 13, -13)])
def test_labels_are_validated_over_all_partitions(labels, client):
    first, second, unknown = labels
    model = stats.Simultaneous("kind", {first: CHANNEL, second: CHANNEL})
    with pytest.raises(ArgumentError, match=f"{second!r}, but has the label {unknown!r}"):
        stats.fit(model, make_partitions("kind", [first] * 3, [unknown] * 2), client=client)
    partitions = make_partitions("kind", [first] * 3, [unknown, first], [second] * 2)
    result = stats.fit(model, partitions, client=client)
    assert (result.events, result.excluded, result.excluded_by_category) == (6, 0, 1)
    assert result.values["n"] == pytest.approx(3, rel=1e-5)


def test_weights_are_validated_over_all_partitions(client):
    with pytest.raises(ArgumentError, match=r"weights .* add up to -1"):
        stats.fit(CHANNEL, make_partitions("w", [2.0], [-3.0]), weights="w", client=client)
    unequal = stats.Likelihood(
        CHANNEL, make_partitions("w", [3.0], [-1.0]), weights="w", client=client
    )
    with pytest.raises(ArgumentError, match="unequal weights"):
        _ = unequal.errordef
    equal = stats.Likelihood(
        CHANNEL, make_partitions("w", [3.0], [3.0]), weights="w", client=client
    )
    assert equal.errordef == pytest.approx(1.5)
