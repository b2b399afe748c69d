"""Category: normalisation by a sum, generation, names and errors."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from femtobarn import ArgumentError, stats
from femtobarn.stats import Category, Formula, Observable, Parameter

X = Observable("x", 0, 1)
FLAVOUR = Category("flavour", {"B0": 1, "untagged": 0, "B0bar": -1})


def make_model(category=FLAVOUR):
    asymmetry = Parameter("asymmetry", 0.5, -1, 1)
    return Formula([X, category], stats.where(category == 0, 3, 1) + asymmetry * category * X)


def test_formula_is_normalised_by_a_sum(device):
    model = make_model()
    points = {"x": [0.2, 0.5, 1.0], "flavour": [1, 0, -1]}
    np.testing.assert_allclose(model.density(points, device=device), [1.1 / 5, 3 / 5, 0.5 / 5])
    np.testing.assert_allclose(model.density({"flavour": [-1, 0, 1]}), [0.15, 0.6, 0.25])
    np.testing.assert_allclose(model.density({"x": [0.3]}), 1)
    assert model.integral({"flavour": (0.5, 1)}) == pytest.approx(0.25)


def test_fit_accepts_values_and_names(device):
    model = make_model()
    events = model.generate(3000, seed=1)
    assert set(events["flavour"]) == {-1, 0, 1}
    names = np.array(["B0bar", "untagged", "B0"])[events["flavour"].astype(int) + 1]
    expected = stats.fit(model, events, device=device)
    assert abs(expected.values["asymmetry"] - 0.5) < 3 * expected.errors["asymmetry"]
    for column in names, names.tolist(), names.astype(object):
        result = stats.fit(model, events | {"flavour": column}, device=device)
        assert result.values == expected.values
    with pytest.raises(ArgumentError, match="has the label 'Bs'; the states of its Category are"):
        stats.fit(model, {"x": [0.5], "flavour": ["Bs"]})


def test_asimov_data_give_the_true_value():
    model = make_model()
    result = stats.fit(model, stats.make_asimov(model, {"asymmetry": -0.3}, n_events=1000))
    assert result.values["asymmetry"] == pytest.approx(-0.3, abs=1e-4)


def test_positivity_is_required_only_at_the_values():
    charge = Category("charge", [-1, 1])
    fraction = Parameter("fraction", 0.5, 0, 1)
    model = Formula([charge], charge**2 - 1 + stats.where(charge > 0, fraction, 1 - fraction))
    result = stats.fit(model, {"charge": [1] * 30 + [-1] * 70})
    assert result.valid
    assert result.values["fraction"] == pytest.approx(0.3, abs=1e-4)


def test_category_models_the_column_of_a_simultaneous_model():
    tagger = Category("tagger", ["OS", "SS"])
    fractions = Formula([tagger], stats.where(tagger == "OS", 0.2, 0.8))
    shapes = {"OS": stats.Uniform(X), "SS": Formula(X, X)}
    model = stats.Product([stats.Simultaneous("tagger", shapes), fractions])
    density = model.density({"x": [0.25, 0.25], "tagger": ["OS", "SS"]})
    np.testing.assert_allclose(density, [0.2, 0.4])
    reversed_model = stats.Simultaneous("tagger", dict(reversed(shapes.items())))
    with pytest.raises(ArgumentError, match="'SS' of 'tagger' has the index 0"):
        stats.Product([reversed_model, fractions])


def test_category_prints_and_pickles():
    assert repr(FLAVOUR) == "Category('flavour', {'B0bar': -1, 'untagged': 0, 'B0': 1})"
    for category in FLAVOUR, Category("q", [3, -2]):
        restored = pickle.loads(pickle.dumps(make_model(category))).observables[1]
        assert repr(restored) == repr(category)


def test_stored_hs3_file_with_a_category_opens():
    model = stats.read_hs3(Path(__file__).parent / "stored" / "model_2.json")
    np.testing.assert_allclose(model.density({"flavour": ["B0bar", "B0"]}), [0.15, 0.25])


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([1], "has 1 value"),
        ([1, 2, 1], "the value 1 twice"),
        ({"a": 1, "b": 1}, "the value 1 twice"),
        (["a", "a"], "each name once"),
        (["a", 1], "each of the states of 'q'"),
        ([0.5, 1], "each of the states of 'q'"),
    ],
)
def test_invalid_category_is_refused(states, message):
    with pytest.raises(ArgumentError, match=message):
        Category("q", states)
