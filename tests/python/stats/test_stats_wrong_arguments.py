"""Any argument value gives a result or an ArgumentError, and never a crash."""

import collections
import functools
import inspect
import io
import itertools
import math
import pickle

import numpy as np
import pytest

import femtobarn
from femtobarn import ArgumentError, plots, stats

X, Y = stats.Observable("x", 0.5, 4), stats.Observable("y", -1, 1)
A, B = stats.Parameter("a", 2, 1, 3), stats.Parameter("b", 0.7, 0.1, 2)
PEAK, FLAT = stats.Gaussian(X, A, B), stats.Uniform(X)
MODEL = stats.Sum([PEAK, FLAT], yields=[stats.Parameter("n", 40, 0), stats.Parameter("m", 20, 0)])
CONDITIONAL = stats.Gaussian(X, A + Y, B)
DATA = MODEL.generate(60, seed=0)
EDGES = [0.5, 1, 2, 3, 4]
HISTOGRAM = stats.Histogram([4, 20, 22, 8], {"x": EDGES})
RESULT = stats.fit(MODEL, DATA)
STUDY = stats.toys(PEAK, n_toys=3, n_events=30, seed=0)

INVALID_VALUES = [
    *(None, True, -1, 0, 2.5, 2**31, 2**63, 10**400, -math.inf, math.nan, 1j),
    *("", "x", "\ud800", b"x", object(), len, iter([1]), {1, 2}),
    *(np.array(1j), np.zeros(0), np.ones((2, 2)), np.array(["a"]), np.array([None])),
    *(X, A, A * X, PEAK, HISTOGRAM),
]
INVALID_ITEMS = [None, 1.5, -math.inf, math.nan, "x", [], np.zeros(0), np.ones((2, 2)), PEAK]

DATA_OPTIONS = {"ranges": {"x": [(1, 3)]}, "device": "cpu"}
FIT_OPTIONS = {
    **DATA_OPTIONS,
    "constraints": [stats.Constraint(A, 2, 1)],
    "start": {"a": 2},
    "retries": 1,
}
GENERATION_OPTIONS = {"seed": 1, "conditions": {"y": [0.0, 0.5]}, "n_events": 20}
VALUES = {"values": {"a": 2}}
CALLS = [
    (stats.Parameter, {"name": "p", "start": 1, "lower": 0, "upper": 2, "fixed": False}),
    (stats.Observable, {"name": "o", "lower": 0, "upper": 1}),
    (A.blinded, {"key": "k", "scale": 1}),
    ((A * B).evaluate, VALUES),
    (lambda text, v, w: stats.parse(text, v, w=w), {"text": "a + w", "v": A, "w": 1}),
    (stats.where, {"condition": A, "yes": 1, "no": X}),
    (stats.Constraint, {"quantity": [A, B], "mean": [1, 1], "sigma": [1, 1]}),
    (stats.Constraint, {"quantity": A, "mean": 1, "covariance": [[1]]}),
    (stats.Histogram, {"counts": [1], "edges": {"x": [1, 2]}, "variances": [1]}),
    (stats.Files, {"paths": ["a.csv"], "columns": {"x": "y"}, "cut": "y > 0", "per_part": 1}),
    (stats.Sum, {"shapes": [PEAK, FLAT], "fractions": [0.5]}),
    (stats.Sum, {"shapes": [PEAK], "yields": [5]}),
    (stats.Product, {"shapes": [PEAK, FLAT]}),
    (stats.Convolution,
     {"shape": PEAK, "resolution": PEAK, "support": [0, 5], "tolerance": 1e-3, "panels": 0}),
    (stats.Composition, {"x": X, "outer": PEAK, "inner": X * X}),
    (stats.Mapping, {"selector": X, "edges": [0, 2, 5], "shapes": [PEAK, FLAT]}),
    (stats.Simultaneous, {"category": "k", "shapes": {0: PEAK, 1: FLAT}}),
    (lambda xs, f, v: stats.Formula(xs, f, v), {"xs": [X], "f": "x + a", "v": A}),
    (MODEL.density, {"points": DATA, **VALUES, **DATA_OPTIONS}),
    (MODEL.integral, {"part": {"x": (1, 2)}, **VALUES, "ranges": {"x": (1, 3)}}),
    (MODEL.weights, VALUES),
    (MODEL.expected_events, VALUES),
    (CONDITIONAL.generate, {**GENERATION_OPTIONS, **VALUES, **DATA_OPTIONS}),
    (stats.fit, {"model": MODEL, "data": DATA, "weights": np.ones(60), "statistic": "poisson",
                 "minimizer": "newton", "max_evaluations": 50, "client": None, **FIT_OPTIONS}),
    (stats.fit, {"model": MODEL, "data": HISTOGRAM, "weights": None, **DATA_OPTIONS}),
    (stats.fit, {"model": [(HISTOGRAM, 25 * A)], "data": HISTOGRAM}),
    (stats.fit, {"model": RESULT.likelihood, "data": None, "ranges": None, "device": "cpu"}),
    (stats.sweights, {"model": MODEL, "data": DATA, "values": RESULT.values, **DATA_OPTIONS}),
    (stats.fit_many, {"model": PEAK, "data": DATA, "offsets": [0, 60], "weights": None,
                      **FIT_OPTIONS}),
    (stats.toys, {"model": CONDITIONAL, "truth": {"a": 2}, "n_toys": 2, "first_toy": 0,
                  **GENERATION_OPTIONS, **FIT_OPTIONS}),
    (lambda values: RESULT.likelihood.hess(values), {"values": [2, 1, 40, 20]}),
    (lambda values: RESULT.likelihood(values), VALUES),
    (RESULT.minos, {"name": "a", "sigmas": 1}),
    (RESULT.scan, {"name": "a", "points": [2], "client": None}),
    (RESULT.contour, {"x": "a", "y": "b", "level": 0.5, "points": 3}),
    (RESULT.significance, {"name": "n", "null": 30}),
    (stats.fit(MODEL, MODEL.generate(600, seed=0)).goodness_of_fit, {"bins": 9}),
    (STUDY.coverage, {"name": "a", "sigmas": 1}),
    (functools.partial(stats.project, RESULT), {"observable": "x", "category": None, "bins": 3}),
]  # fmt: skip

VALID_ARGUMENTS = {
    "x": X,
    "t": X,
    "y": Y,
    "edges": EDGES,
    "sample": [1, 2],
    "weights": [1, 2],
    "spin": 1,
}
VALID_ARGUMENTS |= {
    "coefficients": [A, B],
    "contents": [1, 2, 3, 4],
    "sigmas": [B, 1],
    "fractions": [0.5],
}
VALID_ARGUMENTS |= {
    "means": [0],
    "m1": 0.1,
    "m2": 0.1,
    "mirror": True,
    "adaptive": True,
    "bandwidth": 1,
    "upper": 3,
    "rho": 0,
}
for shape_class in vars(stats.shapes).values():
    if inspect.isclass(shape_class) and shape_class.__module__ == stats.shapes.__name__:
        CALLS.append(
            (
                shape_class,
                {n: VALID_ARGUMENTS.get(n, B) for n in inspect.signature(shape_class).parameters},
            )
        )


def iter_invalid_values(valid):
    """Yield invalid replacements for the argument value `valid`, and for its first item."""
    yield from INVALID_VALUES
    if isinstance(valid, list):
        yield from ([], valid + valid, *([invalid, *valid[1:]] for invalid in INVALID_ITEMS))
    if isinstance(valid, dict):
        key = next(iter(valid))
        yield from ({}, *({**valid, key: invalid} for invalid in INVALID_ITEMS))
        yield from ({invalid: valid[key]} for invalid in (None, 2**40, 1.5, "", "\ud800"))


def exercise_result(result):
    if isinstance(result, stats.Shape):
        pickle.loads(pickle.dumps(result)).density({"x": [1.0], "y": [0.0], "k": [0]})


@pytest.mark.parametrize(("function", "valid"), CALLS, ids=lambda v: getattr(v, "__name__", ""))
def test_invalid_argument_raises_argument_error(function, valid):
    exercise_result(function(**valid))
    unexpected_errors = []
    for name in valid:
        for invalid in iter_invalid_values(valid[name]):
            if name == "n_events" and type(invalid) is int and invalid == 2**31:
                continue  # this value is valid, but slow
            try:
                exercise_result(function(**{**valid, name: invalid}))
            except (ArgumentError, femtobarn.DeviceError):
                pass
            except Exception as error:
                unexpected_errors.append(f"{name}={invalid!r:.40}: {error!r:.100}")
    assert unexpected_errors == []


def test_plots_reject_invalid_arguments():
    for draw in (
        lambda: plots.fit(MODEL),
        lambda: plots.fit(RESULT, labels="signal"),
        lambda: plots.scan(STUDY, "a"),
        lambda: plots.scan(RESULT, "a", []),
        lambda: plots.contour(None, "a", "b"),
        lambda: plots.contour(RESULT, "a", "nothing", []),
        lambda: plots.toy_pulls(RESULT),
        lambda: plots.toy_pulls(STUDY, "a"),
    ):
        with pytest.raises(ArgumentError):
            draw()


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(b"." + x.tobytes(), offset=1),  # read-only, and not aligned
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.longdouble),
        lambda x: np.ma.masked_array(x),
        lambda x: memoryview(x),
        tuple,
    ],
)
def test_fit_is_independent_of_array_layout(convert):
    weights = np.linspace(1, 2, 60)
    expected = stats.fit(MODEL, DATA, weights=weights).values
    assert stats.fit(MODEL, {"x": convert(DATA["x"])}, weights=convert(weights)).values == expected


def iter_corrupted_loaders(value, invalid):
    """For each object in the pickle of `value`, yield a loader that replaces it by `invalid`."""
    for target in itertools.count():
        object_indices, external_objects = itertools.count(), [invalid]

        class Writer(pickle.Pickler):
            def persistent_id(
                self,
                item,
                object_indices=object_indices,
                external_objects=external_objects,
                target=target,
            ):
                if next(object_indices) == target:
                    return 0
                if isinstance(item, np.ndarray):  # NumPy validates an array's own state
                    external_objects.append(item)
                    return len(external_objects) - 1
                return None

        class Reader(pickle.Unpickler):
            persistent_load = external_objects.__getitem__

        Writer(file := io.BytesIO()).dump(value)
        if next(object_indices) <= target:
            return
        yield Reader(io.BytesIO(file.getvalue())).load


@pytest.mark.parametrize("invalid", [None, -1, 2**40, math.nan, "x", [], np.full(3, 1e9)], ids=str)
def test_corrupted_pickle_raises_or_loads(invalid):
    blinded_shape = stats.Gaussian(Y, 0, stats.Parameter("c", 0.5, 0.1, 2).blinded("k", 0.01))
    model = stats.Simultaneous("k", {"a": PEAK, "b": blinded_shape})
    data = model.generate(200, conditions={"k": ["a", "b"]}, seed=0)
    constraints = [stats.Constraint(A, 2, 1)]
    results = [
        stats.fit(model, data, weights=np.ones(200), constraints=constraints, ranges={"x": (1, 3)}),
        stats.fit(PEAK, stats.Histogram([40, 200, 220, 80], {"x": EDGES})),
    ]
    outcomes = collections.Counter()
    for result in results:
        for load in iter_corrupted_loaders(result, invalid):
            try:
                loaded = load()
                loaded.scan("a", [2])
                loaded.goodness_of_fit()
                stats.project(loaded, observable="x")
                outcomes["works"] += 1
            except Exception:
                outcomes["raises"] += 1
    assert outcomes["raises"] > 50
    assert outcomes["works"] > 0
