"""Inspection of the model tree, and the rebuilding of shapes from kinds and arguments."""

import gc
import inspect
import pickle

import numpy as np
import pytest
import scipy.stats as ss
from test_stats_pickle import POINTS, UserExponential, X, make_all_shapes

from femtobarn import ArgumentError, amplitudes, stats
from femtobarn._native import stats as native

FLAT = stats.Uniform(X)


def rebuild(value):
    """Rebuild the shapes in `value`, and their descendants, from their kinds and arguments."""
    if isinstance(value, stats.Shape):
        return stats.make_shape(value.kind, rebuild(value.arguments))
    if isinstance(value, dict):
        return {key: rebuild(item) for key, item in value.items()}
    return list(map(rebuild, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("shape", make_all_shapes(), ids=lambda shape: shape.kind)
def test_rebuilt_shape_is_bit_identical(shape):
    rebuilt = rebuild(shape)
    assert type(rebuilt) is type(shape)
    assert rebuilt.parameters == shape.parameters
    np.testing.assert_array_equal(rebuilt.density(POINTS), shape.density(POINTS))


@pytest.mark.parametrize("kind", native.list_shape_kinds())
def test_python_class_matches_table_of_kinds(kind):
    shape_class = getattr(stats, kind, None) or getattr(amplitudes, kind)
    parameters = inspect.signature(shape_class).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    assert names == [spec.name for spec in native.list_argument_specs(kind)]
    assert all(f"\n    {name}: " in inspect.getdoc(shape_class) for name in names)


def test_arguments_are_the_original_objects():
    mean = stats.Parameter("mean", 2)
    peak = stats.Gaussian(X, mean, 0.5)
    model = stats.Sum([peak, FLAT], yields=[2 * mean, 7])
    assert peak.arguments["mean"] is mean
    assert peak.arguments["sigma"] == 0.5
    assert peak.argument_roles == {"x": "observable", "mean": "location", "sigma": "width"}
    assert model.children == model.components == (peak, FLAT)
    assert model.arguments["fractions"] is None
    assert model.arguments["yields"][0].evaluate() == 4
    assert model.argument_roles["yields"] == "yield"


def test_tree_outlives_its_python_objects():
    model = stats.Simultaneous("k", {"b": stats.Gaussian(X, stats.Parameter("m", 2), 1), "a": FLAT})
    gc.collect()
    assert list(model.arguments["shapes"]) == ["b", "a"]
    assert type(model.shapes["b"]) is stats.Gaussian
    assert model.shapes["b"].arguments["mean"] is model.parameters[0]


def test_user_subclass_survives_as_descendant():
    model = stats.Product([stats.Sum([UserExponential("s"), FLAT], fractions=[0.5])])
    gc.collect()
    for copy in (model, pickle.loads(pickle.dumps(model))):
        descendant = copy.factors[0].components[0]
        assert (type(descendant), descendant.kind) == (UserExponential, "Exponential")
        assert descendant.slope is model.parameters[0]


def test_make_shape_applies_defaults():
    shape = stats.make_shape("Gamma", {"x": X, "shape": 2, "scale": 1})
    expected = ss.gamma.pdf(POINTS["x"], 2) / np.diff(ss.gamma.cdf([X.lower, X.upper], 2))
    np.testing.assert_allclose(shape.density(POINTS), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("Gauss", {}, "unknown shape kind 'Gauss'; the kinds are Gaussian, "),
        ("Step", {"x": X}, "Step's argument 'edge' is omitted; it must be an expression"),
        ("Step", {"x": X, "edge": 1, "width": 1}, "no argument 'width'; its arguments are x, edge"),
        ("Step", {"x": X, "edge": "a"}, "Step's edge: .* not str"),
        ("Step", [X, 1], "arguments must map"),
        (None, {}, "kind must be"),
        ("Product", {"shapes": [FLAT, 1]}, "each of Product's shapes must be a shape, not int"),
        ("Simultaneous", {"category": "k", "shapes": {"a": FLAT, 1: FLAT}}, "mix names and int"),
    ],
)
def test_make_shape_rejects_invalid_arguments(kind, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        stats.make_shape(kind, arguments)


def test_conflicting_category_names_are_rejected():
    forward = stats.Simultaneous("k", {"a": FLAT, "b": FLAT})
    backward = stats.Simultaneous("k", {"b": FLAT, "a": FLAT})
    with pytest.raises(ArgumentError, match="'k' has two lists of categories"):
        stats.Sum([forward, backward], fractions=[0.5])
    with pytest.raises(ArgumentError, match="one inside a Product"):
        stats.Simultaneous("year", {0: forward, 1: stats.Product([backward])})
    with pytest.raises(ArgumentError, match="'k' mix names and integers"):
        stats.Simultaneous("year", {0: forward, 1: stats.Simultaneous("k", {0: FLAT})})
