"""Labels that a Simultaneous model lacks, and nested Simultaneous models."""

import collections
import pickle

import numpy as np
import pytest

import femtobarn
from femtobarn import ArgumentError, stats

X = stats.Observable("x", 0, 2)
STRENGTH = stats.Parameter("strength", 1, 0, 50)


def make_channel(expected_count):
    return stats.Sum([stats.Uniform(X)], yields=[expected_count * STRENGTH])


def make_table(**columns):
    return {"x": np.ones(len(next(iter(columns.values())))), **columns}


@pytest.mark.parametrize(
    ("model_labels", "data_labels", "empty_label", "unknown_label"),
    [
        (["ee", "mumu"], ["ee", "mumu "], "'mumu'", "'mumu '"),
        (["ee", "mumu"], ["EE", "MUMU"], "'ee', 'mumu'", "'EE', 'MUMU'"),
        (["ee", "mumu"], [b"ee", b"mm"], "'mumu'", "'mm'"),
        ([0, 1], [1, 2], "0", "2"),
        ([-11, 13], [11, 13], "-11", "11"),
        ([0, 1], [0, 0.5], "1", "0.5"),
        (range(8), [*range(7), 70], "7", "70"),
    ],
)
def test_mistyped_label_raises(model_labels, data_labels, empty_label, unknown_label):
    model = stats.Simultaneous("kind", {label: make_channel(5) for label in model_labels})
    table = make_table(kind=np.tile(data_labels, 5))
    message = f"'kind' .* category {empty_label}, but has the label {unknown_label},"
    with pytest.raises(ArgumentError, match=message):
        stats.fit(model, table)
    with pytest.raises(ArgumentError, match=message):
        stats.fit_many(model, table, [0, 4, len(table["x"])])


@pytest.mark.parametrize("labels", [("ee", "mumu", "mm"), (0, 4, 2)])
def test_mistyped_label_inside_sum_raises(labels):
    signal = stats.Simultaneous("kind", {label: stats.Gaussian(X, 1, 0.1) for label in labels[:2]})
    model = stats.Sum([signal, stats.Uniform(X)], yields=[STRENGTH, 5])
    with pytest.raises(ArgumentError, match=f"{labels[1]!r}, but has the label {labels[2]!r}"):
        stats.fit(model, make_table(kind=np.tile(labels[::2], 5)))
    likelihood = stats.Likelihood(model, make_table(kind=np.tile(labels, 5)))
    assert (likelihood.events, likelihood.excluded, likelihood.excluded_by_category) == (10, 0, 5)


def test_mistyped_histogram_label_raises():
    hist = pytest.importorskip("hist")
    histogram = hist.Hist.new.Reg(2, 0, 2, name="x").StrCat(["ee", "mm"], name="kind").Double()
    histogram.fill(x=[0.5, 1.5], kind=["ee", "mm"])
    model = stats.Simultaneous("kind", {"ee": make_channel(5), "mumu": make_channel(5)})
    with pytest.raises(ArgumentError, match="'mumu', but has the label 'mm'"):
        stats.fit(model, histogram)


def test_range_and_category_exclusions_are_counted_separately(device, tmp_path):
    model = stats.Simultaneous("kind", {1: make_channel(4), 3: make_channel(6)})
    # All rows of category 3 are out of range, which does not make it a mistyped one.
    columns = {"kind": np.repeat([1.0, 3, 2, 9], [20, 3, 4, 1]), "x": np.repeat([1.0, 5], [20, 8])}
    table = {name: femtobarn.to_device(column, device) for name, column in columns.items()}
    result = stats.fit(model, table, device=device)
    assert result.values["strength"] == pytest.approx(20 / (4 + 6), rel=1e-5)
    result.save(tmp_path / "fit")
    restored = pickle.loads(pickle.dumps(result))
    for counts in (result, restored, restored.likelihood, stats.Result.load(tmp_path / "fit")):
        assert (counts.events, counts.excluded, counts.excluded_by_category) == (20, 3, 5)
    assert "3 more are outside the range; 5 more are in categories" in str(result)


def test_labels_are_counted_in_a_large_table(device):
    labels = np.random.default_rng(1).integers(0, 20, 600_000).astype(np.float32)
    model = stats.Simultaneous("kind", {3: make_channel(1), 11: make_channel(1)})
    table = {k: femtobarn.to_device(v, device) for k, v in make_table(kind=labels).items()}
    likelihood = stats.Likelihood(model, table, device=device)
    expected = np.count_nonzero(~np.isin(labels, [3, 11]))
    assert (likelihood.excluded, likelihood.excluded_by_category) == (0, expected)


def test_empty_category_without_unknown_label_is_fitted():
    model = stats.Simultaneous("kind", {"ee": make_channel(4), "mumu": make_channel(6)})
    result = stats.fit(model, make_table(kind=["ee"] * 30))
    assert result.values["strength"] == pytest.approx(30 / (4 + 6), rel=1e-5)


def test_mistyped_label_invalidates_only_its_data_set():
    model = stats.Simultaneous("kind", {"ee": make_channel(1), "mumu": make_channel(1)})
    study = stats.fit_many(model, make_table(kind=["ee", "mumu", "ee", "mm", "ee"]), [0, 2, 4, 5])
    assert study.valid.tolist() == [True, False, True]


def make_nested_model(labels):
    """Return a model with unequal regions, and its yields by (year, region) at strength 1."""
    a, b, c = labels
    yields = {(1, a): 100, (1, b): 200, (2, c): 300, (2, a): 50, (5, b): 400}
    years = {
        year: stats.Simultaneous(
            "region", {r: make_channel(n) for (y, r), n in yields.items() if y == year}
        )
        for year in (1, 2, 5)
    }
    return stats.Simultaneous("year", years), yields


NESTED_LABELS = [("barrel", "endcap", "gap"), (3, -1, 8)]


@pytest.mark.parametrize("labels", NESTED_LABELS)
def test_nested_models_with_unequal_categories_give_expected_nll(labels, device):
    model, yields = make_nested_model(labels)
    counts = np.array([90, 230, 310, 40, 380])
    rows = [*np.repeat(np.array(list(yields), object), counts, axis=0), (5, labels[0])]
    table = make_table(year=[row[0] for row in rows], region=[row[1] for row in rows])
    likelihood = stats.Likelihood(model, table, device=device)
    expected = np.array(list(yields.values()))
    for copy in (likelihood, pickle.loads(pickle.dumps(likelihood))):
        assert copy(1.0) == pytest.approx(expected.sum() - counts @ np.log(expected / 2))
        assert (copy.excluded, copy.excluded_by_category) == (0, 1)
    channel_sizes = {c.labels: len(c.events["x"]) for c in likelihood._copy_channels()}
    assert channel_sizes == dict(zip(yields, counts, strict=True))


@pytest.mark.parametrize("labels", NESTED_LABELS)
def test_nested_categories_are_generated_by_their_yields(labels, device):
    model, yields = make_nested_model(labels)
    events = model.generate(values={"strength": 20}, seed=1, device=device)
    columns = (femtobarn.to_numpy(events[name]).tolist() for name in ("year", "region"))
    counts = collections.Counter(zip(*columns, strict=True))
    assert set(counts) == set(yields)
    for key, expected_count in yields.items():
        assert abs(counts[key] - 20 * expected_count) < 4 * np.sqrt(20 * expected_count)
    study = stats.toys(model, n_toys=5, seed=1, device=device)
    assert study.values["strength"] == pytest.approx(study.events / 1050, rel=1e-5)


def test_branch_without_inner_categories_is_generated_by_its_yield():
    inner = stats.Simultaneous("region", {0: make_channel(1000), 1: make_channel(2000)})
    events = stats.Simultaneous("year", {0: inner, 1: make_channel(3000)}).generate(seed=2)
    assert np.sum(events["year"] == 1) == pytest.approx(3000, abs=4 * np.sqrt(3000))


def test_mistyped_inner_label_error_names_branch():
    model, _ = make_nested_model(NESTED_LABELS[0])
    regions = ["barrel", "endcap", "gap", "barrel", "barrel"]
    with pytest.raises(ArgumentError, match=r"'year' is 5, .*'endcap', but has the label 'barrel'"):
        stats.fit(model, make_table(year=[1, 1, 2, 2, 5], region=regions))
