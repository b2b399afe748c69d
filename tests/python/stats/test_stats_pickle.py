"""Shapes, formulas, likelihoods and results survive pickling bit for bit."""

import copy
import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from femtobarn import ArgumentError, stats

X, Y = stats.Observable("x", 0.5, 4), stats.Observable("y", -1, 1)
POINTS = {"x": np.linspace(0.5, 4, 14), "y": np.linspace(-1, 1, 14), "kind": ["a", "b"] * 7}


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def evaluate_in_subprocess(expression, *values):
    """Evaluate `expression` in a subprocess, with `values` pickled separately as v[0], v[1], ..."""
    code = (
        "import pickle, sys; from femtobarn import stats;"
        "v = [pickle.loads(stored) for stored in pickle.load(sys.stdin.buffer)];"
        f"pickle.dump({expression}, sys.stdout.buffer)"
    )
    payload = pickle.dumps([pickle.dumps(value) for value in values])
    process = subprocess.run(
        [sys.executable, "-c", code], input=payload, stdout=subprocess.PIPE, check=True
    )
    return pickle.loads(process.stdout)


def get_fields(outcome):
    """Return a result's or a study's fields, in a form that numpy.testing.assert_equal compares."""
    names = [field.name for field in dataclasses.fields(outcome)]
    return {name: getattr(outcome, name) for name in names if name not in ("likelihood", "_handle")}


def make_all_shapes():
    a, b = stats.Parameter("a", 2.1, 1, 3).blinded("key", 0.1), stats.Parameter("b", 0.7, 0.1, 2)
    c, third = stats.Parameter("c", 1.3, fixed=True), b / 3
    peak, flat, edges = stats.Gaussian(X, a, b), stats.Uniform(X), np.linspace(0.5, 4, 4)
    two_argument_classes = [
        stats.BreitWigner,
        stats.Gamma,
        stats.Landau,
        stats.LogNormal,
        stats.Argus,
    ]
    two_argument_classes += [stats.RelativisticBreitWigner, stats.TriggerThreshold]
    three_argument_classes = [
        stats.BifurcatedGaussian,
        stats.Novosibirsk,
        stats.StudentT,
        stats.Voigtian,
    ]
    polynomial_classes = [
        stats.Polynomial,
        stats.Chebyshev,
        stats.Legendre,
        stats.Bernstein,
        stats.ExponentialPolynomial,
    ]
    return [
        peak,
        flat,
        *(shape_class(X, a, b) for shape_class in two_argument_classes),
        *(
            shape_class(X, a, b, c)
            for shape_class in [*three_argument_classes, stats.ExponentialGaussian]
        ),
        *(shape_class(X, a, b, c, 3) for shape_class in (stats.CrystalBall, stats.JohnsonSU)),
        *(shape_class(X, (third, third * third)) for shape_class in polynomial_classes),
        stats.DoubleCrystalBall(X, a, b, 1, 2, c, n_right=4),
        stats.Exponential(x=X, slope=-1 / b),
        stats.Step(X, a),
        stats.Hypatia(X, a, b, -2, c, 0, 1, 2, 2, 3),
        stats.Bukin(X, a, b, third, 0, -0.1),
        stats.KernelEstimate(X, [1, 2, 2.1, 2.5], adaptive=True),
        stats.Formula(X, 9 + stats.legendre(3, X / 9) + stats.assoc_legendre(2, 1, third)),
        stats.Uniform(X, upper=a),
        stats.DstD0Background(X, 0.4, b, c, 0.1),
        stats.CorrelatedGaussian(X, Y, a, 0, b, c, third),
        stats.TwoBodyBreitWigner(X, a, b, 0.1, 0.2, spin=np.int64(1)),
        stats.Decay(X, a, [b, c], [third], means=[0.1]),
        stats.OscillatingDecay(X, a, c, sin=third * Y, sigmas=[b], acceptance=X / (1 + X)),
        stats.BSpline(X, [1, 3], [a, b, 1], degree=2),
        stats.HistogramShape(X, edges, np.array([a, b, 1])),
        stats.InterpolatedHistogram(X, edges, [a, b, 1]),
        stats.SmoothedHistogram(X, edges, range(1, 4), third),
        stats.KernelEstimate(X, pd.Series([1, 2, 2.5]), mirror=False, weights=[1, 2, 1]),
        stats.HistogramShape2D(X, Y, edges, [Y.lower, Y.upper], [[1], [3], [2]], interpolate=True),
        stats.KernelEstimate2D(
            X, Y, [1, 2, 2.5], np.linspace(Y.lower, Y.upper, 3), weights=[1, 2, 1]
        ),
        stats.Sum([peak, flat], fractions=[third]),
        stats.Sum([peak, flat], yields=[a, np.float32(0.1)]),
        stats.Product([peak, stats.Gaussian(Y, X * third, 1)]),
        stats.Convolution(peak, stats.Gaussian(X, 0, third), (-9, 9), tolerance=1e-5),
        stats.Composition(X, stats.Gaussian(Y, 0, b), stats.log(X) - 1),
        stats.Mapping(Y, [-1, 0, 1], [peak, flat]),
        stats.Simultaneous("kind", {"b": peak, "a": flat}),
        stats.Formula(X, "exp(-x / a) + s", a, s=third),
        stats.Formula([X, Y], stats.where(b > Y, X, abs(Y) ** c)),
    ]


def test_all_shapes_are_bit_identical_in_subprocess():
    shapes = make_all_shapes()
    classes = {shape_class for shape_class in vars(stats).values() if isinstance(shape_class, type)}
    assert {type(s) for s in shapes} == {k for k in classes if stats.Shape in k.__bases__}
    actual = evaluate_in_subprocess(
        "[(repr(s), repr(s.parameters), s.density(v[1])) for s in v[0]]", shapes, POINTS
    )
    np.testing.assert_equal(
        actual, [(repr(s), repr(s.parameters), s.density(POINTS)) for s in shapes]
    )


def test_parameter_identity_is_preserved_across_pickles():
    mean, namesake = stats.Parameter("mean", 2), stats.Parameter("mean", 2)
    narrow, wide = stats.Gaussian(X, mean, 0.3), stats.Gaussian(X, 1 * mean, 1)
    assert narrow.parameters[0] is mean
    is_shared, are_distinct, returned = evaluate_in_subprocess(
        "(stats.Sum(v[:2], fractions=[0.5]).parameters[0] is v[2], v[2] is not v[3], v[0])",
        *(narrow, wide, mean, namesake),
    )
    assert is_shared
    assert are_distinct
    assert returned.parameters[0] is mean
    assert copy.deepcopy(wide).parameters[0] is mean


def test_shape_copies_mutable_arguments():
    sample, coefficients = pd.Series([1.0, 2.0, 2.5]), [np.array(1.0), 0.2]
    shapes = [stats.KernelEstimate(X, sample), stats.Polynomial(X, coefficients)]
    sample.iloc[0], coefficients[0][...], coefficients[1] = 3, 5, 5
    for shape in shapes:
        assert round_trip(shape).density(POINTS).tolist() == shape.density(POINTS).tolist()


class UserExponential(stats.Exponential):
    def __init__(self, name):
        self.slope = stats.Parameter(name, -1)
        super().__init__(X, self.slope)


def test_user_subclass_keeps_its_attributes():
    shape = UserExponential("s")
    restored = round_trip(shape)
    assert type(restored) is UserExponential
    assert restored.parameters[0] is restored.slope is shape.slope


def test_deep_and_shared_formulas_round_trip():
    p = stats.Parameter("p", 0.3)
    deep = wide = p
    for k in range(1400):
        deep = deep + k
    for _ in range(200):  # written out, this would have 2^200 terms
        wide = stats.sin(wide) + wide
    assert [round_trip(e).evaluate() for e in (deep, wide)] == [deep.evaluate(), wide.evaluate()]
    assert (deep * X).parameters == [p]
    assert [x.name for x in stats.parse("p * y", p, X, Y).observables] == ["y"]


def make_all_likelihoods(device):
    mean, n = stats.Parameter("mean", 2, 1, 3), stats.Parameter("n", 300, 0)
    nuisance = stats.Parameter("outside", 0)
    peak = stats.Sum([stats.Gaussian(X, mean, 0.5), stats.Uniform(X)], yields=[n, 50])
    simultaneous = stats.Simultaneous("kind", {"b": peak, "a": stats.Gaussian(Y, mean - 2, 0.4)})
    rng = np.random.default_rng(1)
    data = {"x": rng.normal(2, 0.6, 900), "y": rng.normal(0, 0.4, 900).astype("f4")}
    data["kind"] = rng.choice(["a", "b", "other"], 900)
    counts, edges = np.histogram(data["x"], 14, (0.5, 4))
    histogram = stats.Histogram(counts, {"x": edges})
    constraints = [stats.Constraint([mean, nuisance], [2, 1], covariance=[[0.1, 0.05], [0.05, 1]])]
    mapped = stats.Mapping(Y, [-1, 0, 1], [peak, stats.Gaussian(X, mean, 0.7)])
    cases = [
        (simultaneous, data, {"weights": rng.normal(1, 0.7, 900), "constraints": constraints}),
        (mapped, data, {"ranges": {"y": [(-0.5, -0.2), (0.1, 1)], "x": (1, 3)}}),
        (peak, histogram, {"statistic": "chi_square", "ranges": {"x": (1, 4)}}),
        ([(stats.Histogram(counts[::-1] + 9, {"x": edges}), n * mean / 2)], histogram,
         {"constraints": constraints}),
    ]  # fmt: skip
    return [stats.Likelihood(m, d, **options, device=device) for m, d, options in cases]


def test_results_and_likelihoods_are_bit_identical_in_subprocess(device):
    results = [stats.fit(likelihood) for likelihood in make_all_likelihoods(device)]
    assert all(result.valid for result in results)
    actual = evaluate_in_subprocess(
        "[(r, stats.fit(r.likelihood), r.minos('n'), r.goodness_of_fit()) for r in v[0]]", results
    )
    for result, (returned, refitted, interval, goodness) in zip(results, actual, strict=True):
        np.testing.assert_equal(get_fields(returned), get_fields(result))
        np.testing.assert_equal(get_fields(refitted), get_fields(result))
        assert (interval, goodness) == (result.minos("n"), result.goodness_of_fit())
        assert returned.scan("mean", [1.9]) == result.scan("mean", [1.9])


def test_result_loads_without_its_device():
    result = stats.fit(make_all_likelihoods("cpu:baseline")[0])
    stored = pickle.dumps(result).replace(b"cpu:baseline", b"cuda:0000999")
    assert pickle.loads(stored).values == result.values
    with pytest.raises(Exception, match="cuda"):
        pickle.loads(stored).minos("mean")


def test_loaded_result_and_study_round_trip(tmp_path):
    model = stats.Gaussian(X, stats.Parameter("mean", 2), 0.5)
    stats.fit(model, model.generate(50, seed=0)).save(tmp_path / "result")
    loaded = stats.Result.load(tmp_path / "result")
    np.testing.assert_equal(get_fields(round_trip(loaded)), get_fields(loaded))
    with pytest.raises(ArgumentError, match="no data"):
        round_trip(loaded).minos("mean")
    study = stats.toys(model, n_toys=20, n_events=50, seed=0)
    np.testing.assert_equal(get_fields(round_trip(study)), get_fields(study))
    assert repr(round_trip(study)) == repr(study)
