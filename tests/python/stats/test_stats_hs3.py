"""Models as HS3 JSON. Set FEMTOBARN_ROOT_PYTHON to a Python with ROOT to compare with ROOT too."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats as ss
from test_stats_shapes import CASES

import femtobarn
from femtobarn import files, stats
from femtobarn.bench.stats import make_f1, make_f2, make_f3
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Product, Sum

X, Y = Observable("x", 5, 7), Observable("y", 0, 3)
M, S = Parameter("m", 5.8, 5, 7), Parameter("s", 0.2, 0.01)
F, K = Parameter("f", 0.3, 0, 1), Parameter("k", 9, fixed=True)
POINTS = {"x": np.linspace(5.1, 6.9, 12), "y": np.linspace(2.9, 0.2, 12)}

STANDARD_MODELS = [
    make_f1().model,
    Sum(
        [stats.DoubleCrystalBall(X, M, S, 1, 3, 2, K), stats.Chebyshev(X, [F, 0.1])],
        yields=[K, 2 * K],
    ),
    Sum(
        [stats.CrystalBall(X, M, S, -1.2, 3), stats.Argus(X, 7.2, -1), stats.Uniform(X)],
        fractions=[F, F**2],
    ),
    Product([stats.BifurcatedGaussian(X, M, S, F), stats.Bernstein(Y, [1, F, 2])]),
    Product([stats.LogNormal(X, 1.7, S), stats.Gamma(Y, 3, F)]),
    stats.Formula(X, "1/2 + 2^-f * sin(pi*x)**2 - -x^2/99 + w", F, w=stats.exp(-abs(X - M) / S)),
    stats.Formula(
        X,
        "9 + floor(x) + ceil(x) + asin(f) * acos(f) * atan2(x, k) + log10(x) + lgamma(f * x)"
        " + (k == 9 && !(x > 6.5) || x < 5.5)",
        F,
        K,
    ),
]
EXTENSION_MODELS = [
    Product([Gaussian(X, M, Parameter("s [GeV]", 0.2) * (1 + Y)), Exponential(Y, -1)]),
    stats.Convolution(Exponential(X, -F), Gaussian(X, 0, S), (5.2, np.inf), tolerance=1e-4),
    stats.Mapping(Y, [0, 1, 3], [stats.Voigtian(X, M, F, S), stats.Formula(X, X + Y)]),
    stats.Hypatia(X, M, S, -2, 0.5, 0, 1, 3, 2, K),
    stats.KernelEstimate(X, np.linspace(5.2, 6, 9), 0.3, adaptive=True),
    stats.KernelEstimate(X, np.linspace(5.2, 6, 9), 0.3, mirror=False),
    stats.Formula(X, 9 + stats.legendre(4, X / 9) + stats.assoc_legendre(2, 1, F * X / 9)),
    stats.Simultaneous("kind", {4: Gaussian(X, M, S), -1: Exponential(Y, F)}),
    stats.Simultaneous("name", {"b": Gaussian(X, M, S), "a": Exponential(Y, F)}),
]


def assert_round_trip(model, data, path):
    stats.write_hs3(path, model)
    restored = stats.read_hs3(path)
    assert sorted(map(repr, restored.parameters)) == sorted(map(repr, model.parameters))
    before, after = (stats.Likelihood(m, data) for m in (model, restored))
    assert after(after.start) == pytest.approx(before(before.start), rel=1e-13)
    assert after.has_grad == before.has_grad


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_shape_round_trip(case, tmp_path):
    parameters = [Parameter(f"p{k}", value) for k, (value, _) in enumerate(case.parameters)]
    assert_round_trip(
        case.make_shape(Observable("x", *case.range), *parameters),
        {"x": case.x},
        tmp_path / "m.json",
    )


@pytest.mark.parametrize("model", STANDARD_MODELS + EXTENSION_MODELS, ids=repr)
def test_combination_round_trip(model, tmp_path):
    data = POINTS | {"kind": np.resize([4, -1, -1], 12), "name": np.resize(["a", "b", "b"], 12)}
    assert_round_trip(model, data, tmp_path / "m.json")
    types = [
        entry["type"] for entry in json.loads((tmp_path / "m.json").read_text())["distributions"]
    ]
    assert any("femtobarn" in type_name for type_name in types) == (model in EXTENSION_MODELS[:6])


def test_shared_subexpression_is_written_once(tmp_path):
    value = F
    for _ in range(60):
        value = stats.sin(value) * stats.cos(value) + 0.1
    assert_round_trip(Exponential(X, value), POINTS, tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 20_000


def test_read_file_written_by_root(reference_data):
    model = stats.read_hs3(reference_data / "hs3" / "rf501_simultaneouspdf.json")
    x = np.linspace(-4, 1, 6)
    physics = ss.norm.pdf(x, 0, 0.3)
    actual = model.density({"x": x, "sample": ["physics", "control"] * 3})
    np.testing.assert_allclose(actual, np.where([1, 0] * 3, physics, ss.norm.pdf(x, -3, 0.3)))
    assert len(model.parameters) == 8


def test_likelihoods_match_root(tmp_path):
    if not (python := os.environ.get("FEMTOBARN_ROOT_PYTHON")):
        pytest.skip("set FEMTOBARN_ROOT_PYTHON to a Python that has ROOT")
    np.savez(tmp_path / "points.npz", **POINTS)
    for k, model in enumerate(STANDARD_MODELS):
        stats.write_hs3(tmp_path / f"femtobarn{k}.json", model, version="0.2")
    subprocess.run([python, Path(__file__).with_name("root_reference.py"), tmp_path], check=True)
    expected = json.loads((tmp_path / "nll.json").read_text())
    assert len(expected) == len(STANDARD_MODELS) + 7
    for name, value in expected.items():
        likelihood = stats.Likelihood(stats.read_hs3(tmp_path / name, observables=["x"]), POINTS)
        assert likelihood(likelihood.start) == pytest.approx(value, abs=1e-6), name


DOCUMENT = """{"metadata": {"hs3_version": "0.2"},
"distributions": [
 {"name": "line", "type": "femtobarn_dist", "shape": "BreitWigner",
  "arguments": {"x": "x", "mean": "m", "width": 0.5}},
 {"name": "blur", "type": "gaussian_dist", "x": "x", "mean": 0.0, "sigma": "s"},
 {"name": "peak", "type": "femtobarn_dist", "shape": "Convolution", "arguments": {
  "shape": {"distribution": "line"}, "resolution": {"distribution": "blur"},
  "support": [{"infinity": -1}, {"infinity": 1}], "tolerance": 1e-08, "panels": 0}}],
"functions": [{"name": "s", "type": "femtobarn_generic_function", "expression": "where(m,0.2,1)"}],
"domains": [{"name": "default_domain", "axes": [{"name": "x", "min": 5, "max": 7}]}],
"parameter_points": [{"name": "default_values", "parameters": [{"name": "m", "value": 5.8}]}],
"misc": {"femtobarn": {"format_version": 1, "model": "peak", "observables": ["x"]}}}"""


def test_read_stored_file_of_format_1():
    model = stats.read_hs3(Path(__file__).parent / "stored" / "model_1.json")
    assert {p.name: p.fixed for p in model.parameters} == dict.fromkeys(
        ["mean", "scale", "ns"], False
    ) | {"f": True}
    x, error = np.array([1.0, 4.5, 8.0]), np.array([0.2, 0.5, 0.9])
    peak = ss.truncnorm.pdf(x, -5 / (1.2 * error), 5 / (1.2 * error), 5, 1.2 * error)
    steps = np.where(x < 4, 1 / 4, 0.9 / 6) / 1.9
    actual = model.density({"x": x, "error": error, "region": ["end cap"] * 3})
    np.testing.assert_allclose(actual, 0.3 * peak + 0.7 * steps)
    assert model.shapes["barrel"].weights() == [500, 200, 300]


def test_read_file_with_byte_order_mark(tmp_path):
    (tmp_path / "m.json").write_text(DOCUMENT, encoding="utf-8-sig")
    expected = stats.Voigtian(X, 5.8, 0.5, 0.2).density(POINTS)
    np.testing.assert_allclose(stats.read_hs3(tmp_path / "m.json").density(POINTS), expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 3', "format version 3"),
        ("gaussian_dist", "bukin_dist", "unknown type bukin_dist"),
        ('"sigma": "s"', '"sigma": "t"', "uses 't'"),
        ('"sigma": "s"', '"width": "s"', "lacks 'sigma'"),
        ("where(m,0.2,1)", "2 * s", "form a cycle"),
        ("where(m,0.2,1)", "system(1)", "no function 'system'"),
        ("BreitWigner", "Path", "unknown shape kind 'Path'"),
        ('"min": 5, ', "", "'x' has no range"),
        ('"functions"', "functions", "not HS3 JSON"),
        ("gaussian_dist", "two\\nlines\\ud800", r"unknown type two\\nlines\\ud800$"),
        ("gaussian_dist", "y" * 1000, "unknown type y{100,400}$"),
        ('"femtobarn_generic_function"', '"product", "factors": [[1], 9]', "not HS3 JSON"),
    ],
)
def test_invalid_file_raises(old, new, cause, tmp_path):
    (tmp_path / "m.json").write_text(DOCUMENT.replace(old, new))
    with pytest.raises(femtobarn.ArgumentError, match=cause):
        stats.read_hs3(tmp_path / "m.json")


def test_model_above_size_limit_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("femtobarn.stats.hs3.schema.MAX_FILE_BYTES", 100)
    with pytest.raises(femtobarn.ArgumentError, match="the limit for a file"):
        stats.write_hs3(tmp_path / "m.json", Gaussian(X, M, 1))


def test_blinded_model_is_not_written(tmp_path):
    with pytest.raises(femtobarn.ArgumentError, match="blinded"):
        stats.write_hs3(tmp_path / "m.json", Gaussian(X, M.blinded("key", 1), 1))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("workload", [make_f2, make_f3])
def test_fit_command_reads_stored_model(workload, cli, cli_error, tmp_path):
    model, truth = workload(20_000)
    data = model.generate(20_000, truth, seed=2)
    stats.write_hs3(tmp_path / "m.json", model, truth)
    files.write(tmp_path / "d.npz", {"mass": data["x"]})
    arguments = [
        "fit",
        tmp_path / "d.npz",
        "--column",
        "mass",
        "--model",
        tmp_path / "m.json",
        "--json",
    ]
    assert json.loads(cli(*arguments))["nll"] == pytest.approx(stats.fit(model, data).nll, abs=1e-5)
    sigma = json.loads(cli(*arguments, "--fix", "sigma"))["parameters"]["sigma"]
    assert (sigma["value"], sigma["fixed"]) == (truth["sigma"], True)
    assert "no parameter 'tau'" in cli_error(*arguments, "--set", "tau=1")
