"""Whole analyses as HS3: data, constraints, likelihoods and HistFactory channels."""

import json
import math
import os
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference

import femtobarn
from femtobarn import stats
from femtobarn.stats import Observable, Parameter, Sample, Sum, Workspace

EVENTS, WEIGHTS = np.array([2.2, 3.0, 4.9, 4.1]), np.array([1.5, 0.5, -0.2, 2])
PEAK = {"name": "peak", "type": "gaussian_dist", "x": "t", "mean": "m", "sigma": "w"}
T_AXIS = {"name": "t", "min": 0, "max": 8}
UNBINNED = {
    "name": "events",
    "type": "unbinned",
    "axes": [T_AXIS],
    "entries": [[t] for t in EVENTS],
}
START, PROBE = {"m": 3.5, "w": 1.5}, {"m": 3.1, "w": 1.2}


@pytest.fixture
def read_document(tmp_path):
    """Read a file that has the free parameters of `START`, and constants of `constants`."""

    def read(distributions, data, terms, version="0.3", constants=None, axes=(), **sections):
        point = [{"name": name, "value": value} for name, value in START.items()]
        point += [{"name": k, "value": x, "const": True} for k, x in (constants or {}).items()]
        axes = [{"name": "m", "min": 1, "max": 7}, {"name": "w", "min": 0.1, "max": 4}, *axes]
        document = {
            "metadata": {"hs3_version": version},
            "distributions": distributions,
            "data": data,
            "domains": [{"name": "space", "type": "product_domain", "axes": axes}],
            "parameter_points": [{"name": "start", "parameters": point}],
            "likelihoods": [{"name": "l", **terms}],
            "analyses": [
                {"name": "a", "likelihood": "l", "domains": ["space"], "init": "start"}
                | {"parameters_of_interest": ["m"]}
            ],
        }
        (tmp_path / "file.json").write_text(json.dumps(document | sections))
        return stats.read_hs3_workspace(tmp_path / "file.json")

    return read


def assert_log_likelihood(workspace, compute_log_likelihood):
    nll = stats.Likelihood(workspace.model, workspace.data)
    actual = [nll({p.name: point[p.name] for p in nll.parameters}) for point in (START, PROBE)]
    expected = compute_log_likelihood(**START) - compute_log_likelihood(**PROBE)
    assert actual[1] - actual[0] == pytest.approx(expected, abs=1e-8)


def compute_peak(t, m, w, lower=0, upper=8):
    return ss.truncnorm.logpdf(t, (lower - m) / w, (upper - m) / w, m, w)


def compute_poisson(count, mean):
    return np.sum(scipy.special.xlogy(count, mean) - mean)


def test_weighted_and_binned_data_in_a_combined_distribution(read_document):
    counts, edges = np.array([3, 9, 4.5]), [1, 2, 4, 7]
    workspace = read_document(
        [
            PEAK,
            PEAK | {"name": "other", "x": "u"},
            {"name": "rate", "type": "bincounts_extended_dist", "rate": 20, "dist": "other"},
            {"name": "both", "type": "combined_dist", "columns": ["region"]}
            | {"components": [{"key": [key], "dist": key} for key in ("peak", "rate", "other")]},
        ],
        [
            UNBINNED | {"weights": list(WEIGHTS)},
            {"name": "bins", "type": "binned", "axes": [{"name": "u", "edges": edges}]}
            | {"contents": list(counts)},
            {"name": "all", "type": "combined", "columns": ["region"]}
            | {
                "components": [
                    {"key": ["rate"], "dataset": "bins"},
                    {"key": ["peak"], "dataset": "events"},
                ]
            },
        ],
        {"distributions": ["both"], "data": ["all"]},
    )

    def compute_log_likelihood(m, w):
        fractions = np.diff(ss.norm.cdf(edges, m, w))
        binned = compute_poisson(counts, 20 * fractions / fractions.sum())
        return WEIGHTS @ compute_peak(EVENTS, m, w) + binned

    assert (workspace.poi, list(workspace.data)) == ("m", ["peak", "rate"])
    assert_log_likelihood(pickle.loads(pickle.dumps(workspace)), compute_log_likelihood)
    assert stats.fit(workspace.model, workspace.data).weighted


COVARIANCE = [[0.04, 0.03], [0.03, 0.09]]
GAUSSIAN = {"type": "gaussian_dist", "x": "y", "mean": "w", "sigma": 0.2}
# The measurement y is 1.4.
CONSTRAINTS = {
    "gaussian": (GAUSSIAN, lambda m, w: ss.norm.logpdf(1.4, w, 0.2)),
    "reversed": (GAUSSIAN | {"x": "w", "mean": "y"}, lambda m, w: ss.norm.logpdf(w, 1.4, 0.2)),
    "two parameters": (GAUSSIAN | {"x": "m"}, lambda m, w: ss.norm.logpdf(m, w, 0.2)),
    "free width": (GAUSSIAN | {"sigma": "m"}, lambda m, w: ss.norm.logpdf(1.4, w, m)),
    "multivariate": (
        {"type": "multivariate_normal_dist", "x": ["y", "m"], "mean": ["w", 3]}
        | {"covariances": COVARIANCE},
        lambda m, w: ss.multivariate_normal.logpdf([1.4, m], [w, 3], COVARIANCE),
    ),
    "poisson": (
        {"type": "poisson_continuous_dist", "x": "y", "mean": "w"},
        lambda m, w: compute_poisson(1.4, w),
    ),
    "log-normal measurement": (
        {"type": "lognormal_dist", "x": "y", "mu": "w", "sigma": 0.3},
        lambda m, w: ss.lognorm.logpdf(1.4, 0.3, scale=math.exp(w)),
    ),
    "log-normal parameter": (
        {"type": "lognormal_dist", "x": "w", "mu": "y", "sigma": 0.3},
        lambda m, w: ss.lognorm.logpdf(w, 0.3, scale=math.exp(1.4)),
    ),
    "gamma": (
        {"type": "gamma_dist", "x": "w", "gamma": 5, "beta": "y", "mu": 0},
        lambda m, w: ss.gamma.logpdf(w, 5, scale=1.4),
    ),
    "generalized normal": (
        {"type": "generalized_normal_dist", "x": "w", "mean": "y", "alpha": 0.3, "beta": 4},
        lambda m, w: ss.gennorm.logpdf(w, 4, 1.4, 0.3),
    ),
    "array": (
        {"type": "array_dist", "component_type": "gaussian_dist"}
        | {"default_parameters": {"sigma": 0.2}}
        | {"components": [{"x": "y", "mean": "w"}, {"x": 3, "mean": "m", "sigma": 0.5}]},
        lambda m, w: ss.norm.logpdf([1.4, 3], [w, m], [0.2, 0.5]).sum(),
    ),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("is_factor", [False, True])
def test_constraint_matches_its_density(read_document, name, is_factor):
    entry, compute_term = CONSTRAINTS[name]
    product = {"name": "both", "type": "product_dist", "factors": ["peak", "known"]}
    terms = {"distributions": ["peak"], "aux_distributions": ["known"]}
    workspace = read_document(
        [PEAK, {"name": "known", **entry}, product],
        [UNBINNED],
        {"data": ["events"]} | ({"distributions": ["both"]} if is_factor else terms),
        constants={"y": 1.4},
    )
    assert_log_likelihood(
        workspace, lambda m, w: compute_peak(EVENTS, m, w).sum() + compute_term(m, w)
    )


@pytest.mark.parametrize(
    ("data", "lower", "upper"),
    [
        (1.4, -99, 99),
        ({"type": "point", "value": 1.4}, -99, 99),
        ({"type": "unbinned", "entries": [[1.4]], "axes": [{"name": "y"}]}, -99, 99),
        ({"type": "point", "value": 1.4, "axes": [{"name": "y", "min": 1, "max": 1.6}]}, 1, 1.6),
    ],
)
def test_measurement_as_data_is_normalised_on_its_axis(read_document, data, lower, upper):
    is_inline = not isinstance(data, dict)
    workspace = read_document(
        [PEAK, GAUSSIAN | {"name": "known"}],
        [UNBINNED] + ([] if is_inline else [{"name": "aux", **data}]),
        {"distributions": ["peak", "known"], "data": ["events", data if is_inline else "aux"]},
    )
    assert_log_likelihood(
        workspace,
        lambda m, w: compute_peak(EVENTS, m, w).sum() + compute_peak(1.4, w, 0.2, lower, upper),
    )


def test_counting_experiment(read_document):
    workspace = read_document(
        [
            {"name": "count", "type": "poisson_dist", "x": "n", "mean": "total"},
            GAUSSIAN | {"name": "known"},
        ],
        [],
        {"distributions": ["count", "known"], "data": [6, 1.4]},
        functions=[{"name": "total", "type": "sum", "summands": ["m", "w"]}],
    )
    assert_log_likelihood(
        workspace, lambda m, w: compute_poisson(6, m + w) + ss.norm.logpdf(1.4, w, 0.2)
    )
    assert stats.fit(workspace.model, workspace.data).values["m"] == pytest.approx(4.6, abs=1e-3)


@pytest.mark.parametrize("is_from_root", [False, True])
def test_data_axis_is_conditional_unless_root_wrote_the_file(read_document, is_from_root):
    means = np.array([2.0, 3.5, 5, 4])
    data = UNBINNED | {"axes": [T_AXIS, {"name": "y", "min": 0, "max": 6}]}
    workspace = read_document(
        [PEAK | {"mean": "y"}],
        [data | {"entries": np.c_[EVENTS, means].tolist()}],
        {"distributions": ["peak"], "data": ["events"]},
        metadata={"hs3_version": "0.3", "packages": [{"name": "ROOT"}] * is_from_root},
    )

    def compute_joint(m, w):
        norm = reference.integrate(lambda y: ss.norm.cdf(8, y, w) - ss.norm.cdf(0, y, w), 0, 6, [])
        return np.sum(ss.norm.logpdf(EVENTS, means, w) - np.log(norm))

    assert_log_likelihood(
        workspace,
        compute_joint if is_from_root else lambda m, w: compute_peak(EVENTS, means, w).sum(),
    )


def compute_breit_wigner(t, m, w):
    """A P-wave channel that is open, and an S-wave channel that opens at t = 4."""
    momenta = [
        np.sqrt((t * t - a * a) * (t * t - b * b) + 0j) / (2 * t) for a, b in [(1.5, 0.5), (4, 0)]
    ]
    first, second = (2 * q / t for q in momenta)
    first = w * first * (2 * momenta[0]) ** 2 / (1 + (2 * momenta[0]) ** 2)
    return np.where(
        t > 1.5, t * first.real / abs(m * m - t * t - 1j * m * (first + 0.7 * second)) ** 2, 0
    )


def compute_crystal_ball(t, m, w):
    sides = [
        ss.crystalball.pdf(z, 1, 3) / ss.crystalball.pdf(0, 1, 3)
        for z in ((t - m) / w, (m - t) / 0.5)
    ]
    return np.where(t < m, *sides)


def compute_decay(t, m, w, sides):
    return sum(
        fraction * ss.exponnorm.pdf(side * (t - mean), m / sigma, 0, sigma)
        for side in sides
        for fraction, mean, sigma in ((0.3, 4, w), (0.7, 3, 0.5))
    )


DECAY = {"type": "decay_dist", "t": "t", "tau": "m", "resolutionModel": "resolution"}
DENSITIES = {
    "breit-wigner": (
        {"type": "relativistic_breit_wigner_dist", "mass": "t", "resonance": "m"}
        | {
            "channels": [
                {"Gamma": "w", "m1": 1, "m2": 0.5, "l": 1, "R": 2},
                {"Gamma": 0.7, "m1": 2, "m2": 2},
            ]
        },
        compute_breit_wigner,
    ),
    "two widths": (
        {
            "type": "crystalball_doublesided_dist",
            "m": "t",
            "m0": "m",
            "sigma_L": "w",
            "sigma_R": 0.5,
        }
        | {"alpha_L": 1, "alpha_R": 1, "n_L": 3, "n_R": 3},
        compute_crystal_ball,
    ),
    "generalized normal": (
        {"type": "generalized_normal_dist", "x": "t", "mean": "m", "alpha": "w", "beta": 3},
        lambda t, m, w: ss.gennorm.pdf(t, 3, m, w),
    ),
    "log density": (
        {"type": "log_density_function_dist", "function": "exponent"},
        lambda t, m, w: np.exp(-w * t / m),
    ),
    "one tail": (
        {"type": "crystalball_doublesided_dist", "m": "t", "m0": "m", "alpha_L": 1, "n_L": 3}
        | {"sigma_L": "w", "sigma_R": "w"},
        lambda t, m, w: ss.crystalball.pdf(t, 1, 3, m, w),
    ),
    "power sum": (
        {"type": "power_sum_dist", "x": "t", "coefficients": ["m", 2], "exponents": [1, "w"]},
        lambda t, m, w: m * t + 2 * t**w,
    ),
    "exponential polynomial": (
        {"type": "legacy_exp_poly_dist", "x": "t", "coefficients": [1, "m", "w", -0.2]},
        lambda t, m, w: np.exp(m * t + w * t * t - 0.2 * t**3),
    ),
    "weighted sum": (
        {"type": "weighted_sum_dist", "samples": ["t", "m", "w"], "coefficients": [0.3, 0.5]},
        lambda t, m, w: 0.3 * t + 0.5 * m + 0.2 * w,
    ),
    "decay": (DECAY | {"decayType": 0}, lambda t, m, w: compute_decay(t, m, w, [1])),
    "double-sided decay": (
        DECAY | {"decayType": 1},
        lambda t, m, w: compute_decay(t, m, w, [1, -1]),
    ),
    "flipped decay": (DECAY | {"decayType": 2}, lambda t, m, w: compute_decay(t, m, w, [-1])),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_distribution_matches_its_definition(read_document, name):
    entry, compute_density = DENSITIES[name]
    gaussian = {"type": "gauss_model_function", "x": "t"}
    workspace = read_document(
        [
            {"name": "model", **entry},
            {"name": "resolution", "type": "mixture_model", "extended": False}
            | {"summands": ["wide", "narrow"], "coefficients": [0.3]},
        ],
        [UNBINNED],
        {"distributions": ["model"], "data": ["events"]},
        functions=[
            {"name": "exponent", "type": "generic", "expression": "-w * t / m"},
            gaussian | {"name": "wide", "mean": 4, "sigma": "w"},
            gaussian | {"name": "narrow", "mean": 3, "sigma": 0.5},
        ],
    )
    breakpoints = [1.5, 3.1 - 1.2, 3.1, 3.6, 4]
    norm = reference.integrate(lambda t: compute_density(t, **PROBE), 0, 8, breakpoints)
    actual = workspace.model.density(workspace.data, PROBE)
    np.testing.assert_allclose(actual, compute_density(EVENTS, **PROBE) / norm, rtol=1e-7)


def test_multivariate_normal_of_events(read_document):
    rows = np.c_[EVENTS, EVENTS[::-1]]
    entry = {"name": "model", "type": "multivariate_normal_dist", "x": ["t", "u"], "mean": ["m", 4]}
    axes = [{"name": name, "min": -9, "max": 16} for name in "tu"]
    workspace = read_document(
        [entry | {"covariances": [["w", 0.6], [0.6, 0.9]]}],
        [UNBINNED | {"axes": axes, "entries": rows.tolist()}],
        {"distributions": ["model"], "data": ["events"]},
    )
    assert_log_likelihood(
        workspace,
        lambda m, w: ss.multivariate_normal.logpdf(rows, [m, 4], [[w, 0.6], [0.6, 0.9]]).sum(),
    )


@pytest.mark.parametrize("alpha", [-1.7, -0.6, 0.3, 2.2])
@pytest.mark.parametrize(
    ("number", "code"), [(0, "code0"), (1, "code1"), (2, "code2"), (4, "code4"), (6, "code6")]
)
def test_interpolating_function_matches_the_template_modifier(read_document, number, code, alpha):
    function = {"name": "width", "type": "interpolation0d", "vars": ["alpha"], "nom": 2}
    workspace = read_document(
        [PEAK | {"sigma": "width"}],
        [UNBINNED],
        {"distributions": ["peak"], "data": ["events"]},
        constants={"alpha": alpha},
        functions=[function | {"low": [1.6], "high": [2.9], "interpolationCodes": [number]}],
    )
    sample = Sample("a", [2], modifiers=[stats.NormSys("alpha", 0.8, 1.45, code)])
    expected = stats.TemplateModel({"a": [sample]}).compute_expected_data({"alpha": alpha})
    assert workspace.model.arguments["sigma"].evaluate() == pytest.approx(expected.counts["a"][0])


def test_extended_sum_of_step_functions(read_document):
    axes = [{"name": "t", "edges": [0, 2, 8]}]
    nominal, low, high = (
        {"name": name, "type": "step", "data": {"axes": axes, "contents": contents}}
        for name, contents in (("nominal", [4, 9]), ("low", [3, 9]), ("high", [5, 12]))
    )
    workspace = read_document(
        [
            {"name": "sampled", "type": "binsampling", "pdf": "model", "observable": "t"},
            {"name": "model", "type": "weighted_sum_dist", "extended": True}
            | {"samples": ["density"], "coefficients": [2]},
        ],
        [{"name": "bins", "type": "binned", "axes": axes, "contents": [30, 25]}],
        {"distributions": ["sampled"], "data": ["bins"]},
        functions=[
            nominal,
            low,
            high,
            {"name": "morphed", "type": "interpolation", "vars": ["w"], "nom": "nominal"}
            | {"low": ["low"], "high": ["high"], "interpolations": [LINEAR]},
            {"name": "factors", "type": "step", "axes": axes, "parameters": ["m", 1]},
            {"name": "per_width", "type": "inverse_binvolume", "histogram": "nominal"},
            {"name": "density", "type": "product", "factors": ["morphed", "factors", "per_width"]},
        ],
    )
    assert_log_likelihood(
        workspace, lambda m, w: compute_poisson([30, 25], 2 * np.array([m * (4 + w), 9 + 3 * w]))
    )


def test_histogram_of_two_axes(read_document):
    axes = [{"name": "t", "edges": [0, 2, 8]}, {"name": "u", "edges": [0, 1, 2, 5]}]
    histogram = {"axes": axes, "contents": [1, 2, 3, 4, 5, 6]}
    workspace = read_document(
        [{"name": "model", "type": "histogram_dist", "data": histogram}],
        [UNBINNED | {"axes": axes, "entries": [[1, 3], [4, 0.5]]}],
        {"distributions": ["model"], "data": ["events"]},
    )
    np.testing.assert_allclose(workspace.model.density(workspace.data), [3 / 6 / 21, 4 / 6 / 21])


BINS = [{"name": "x", "min": 0, "max": 4, "nbins": 2}]
COUNTS = {"name": "counts", "type": "binned", "axes": BINS, "contents": [41, 17]}
LINEAR = {"type": "add", "in": "poly1", "out": None}
TEMPLATE_TERMS = {"distributions": ["channel"], "data": ["counts"]}


def make_channel(*modifiers, **keys):
    sample = {
        "name": "top",
        "data": {"contents": [10, 5], "errors": [1, 2]},
        "modifiers": modifiers,
    }
    return {
        "name": "channel",
        "type": "histfactory_dist",
        "axes": BINS,
        "samples": [sample],
        **keys,
    }


def test_constraints_of_version_0_3_are_those_that_the_likelihood_lists(read_document):
    """The errors of the sample imply no term, and a modifier may have any constraint or none."""
    workspace = read_document(
        [
            make_channel(
                {"type": "staterror", "parameters": ["m", "w"], "constraints": [None, "known"]},
                {"type": "normsys", "parameters": ["m"], "data": {"lo": 0.9, "hi": 1.1}},
                {"type": "normsys", "parameters": ["m"], "data": {"lo": 0.9, "hi": 1.05}}
                | {"interpolation": {"type": "mult", "in": "exp", "out": None}},
                {"type": "custom", "name": "slope"},
                default_interpolation=LINEAR,
            ),
            {"name": "known", "type": "lognormal_dist", "x": 1.4, "mu": "w", "sigma": 0.3},
        ],
        [COUNTS],
        TEMPLATE_TERMS | {"aux_distributions": ["known"]},
        functions=[{"name": "slope", "type": "generic", "expression": "1 + x * w / 9"}],
    )

    def compute_log_likelihood(m, w):
        means = np.array([10 * m * (1 + w / 9), 5 * w * (1 + w / 3)]) * (1 + 0.1 * m) * 1.05**m
        return compute_poisson([41, 17], means) + ss.norm.logpdf(math.log(1.4), w, 0.3)

    assert_log_likelihood(workspace, compute_log_likelihood)


@pytest.mark.parametrize("keyword", ["Gauss", "Poisson"])
@pytest.mark.parametrize("kind", ["staterror", "shapesys"])
def test_keywords_of_version_0_2_imply_constraints(read_document, kind, keyword):
    factors = {"name": "bins", "type": kind, "parameters": ["m", "w"], "constraint_type": keyword}
    channel = make_channel(factors | ({"data": {"vals": [0.1, 0.4]}} if kind == "shapesys" else {}))
    workspace = read_document([channel], [COUNTS], TEMPLATE_TERMS, "0.2")
    widths = np.array([0.1, 0.4])

    def compute_log_likelihood(m, w):
        factors = np.array([m, w])
        terms = {
            "Gauss": ss.norm.logpdf(1, factors, widths).sum(),
            "Poisson": compute_poisson(widths**-2, factors * widths**-2),
        }
        return compute_poisson([41, 17], [10, 5] * factors) + terms[keyword]

    assert_log_likelihood(workspace, compute_log_likelihood)


NORMSYS = {"name": "jes", "type": "normsys", "parameters": ["m"], "data": {"lo": 0.9, "hi": 1.1}}
LOCATION = "channel 'channel', sample 'top', modifier '(jes|m)'"


@pytest.mark.parametrize(
    ("modifier", "data", "cause"),
    [
        ({}, {}, f"{LOCATION}: it has no interpolation"),
        ({"interpolation": LINEAR | {"in": "exp"}}, {}, f"{LOCATION}: the interpolation"),
        ({"type": "lognormsys"}, {}, f"{LOCATION}: the type lognormsys"),
        ({"data": {"hi": 1}}, {}, f"{LOCATION}: it lacks 'lo'"),
        ({"type": "shapefactor"}, {}, f"{LOCATION}: it has 1 parameters for 2 bins"),
        ({"type": "normfactor", "parameters": ["m", "w"]}, {}, f"{LOCATION}: it has 2 parameters"),
        (
            {"data": {"lo": 0, "hi": 2}, "interpolation": {"type": "mult", "in": "exp"}},
            {},
            LOCATION,
        ),
        ({"type": "normfactor", "constraints": ["peak"]}, {}, "does not list it"),
        ({"type": "normfactor"}, {"contents": [1, 2, 3]}, "has 3 values; expected 2"),
        ({"type": "normfactor"}, {"contents": [1, None]}, "null, NaN or infinite"),
        ({"type": "normfactor"}, {"axes": [{"name": "x", "edges": [0, 1, 4]}]}, "differ in axes"),
        ({"type": "normfactor"}, {"name": "other"}, "no data set 'counts'"),
    ],
)
def test_invalid_channel_is_rejected(read_document, modifier, data, cause):
    with pytest.raises(femtobarn.ArgumentError, match=cause):
        read_document([make_channel(NORMSYS | modifier), PEAK], [COUNTS | data], TEMPLATE_TERMS)


def test_selection_of_an_analysis(reference_data, tmp_path):
    path = reference_data / "templates" / "root_small.hs3.json.gz"
    asimov = stats.read_hs3_workspace(path, "ModelConfig_asimovData")
    assert asimov.data.counts["SR"].tolist() == [12, 20, 10]
    with pytest.raises(femtobarn.ArgumentError, match="read_hs3_workspace"):
        stats.read_hs3(path)
    path = reference_data / "hs3" / "suite" / "fixtures" / "rf303_conditional" / "hs3.json"
    with pytest.raises(femtobarn.ArgumentError, match=r"2 data sets .* select one with data="):
        stats.read_hs3_workspace(path)
    conditional = stats.read_hs3_workspace(path, data="d", conditions=["y"])
    assert [x.name for x in conditional.model.conditions] == ["y"]


X, Y = Observable("x", 0, 8), Observable("y", 1, 3)
MU, JES = Parameter("mu", 1.2, 0, 9), Parameter("jes", 0.3, -5, 5)
MEAN, WIDTH = Parameter("mean", 3.5, 1, 7), Parameter("width [GeV]", 1.5, 0.1)
SHAPE = Sum([stats.Gaussian(X, MEAN, WIDTH), stats.Landau(X, 2, 1)], yields=[3 * MU, 2])
FALLING = stats.Exponential(Y, -1 / WIDTH)
HISTOGRAM = stats.Histogram([7, 4, 2], {"y": [1, 1.5, 2, 3]})
MEASUREMENTS = [
    stats.Constraint([MEAN, MU], [3, 1], covariance=COVARIANCE),
    stats.Constraint([WIDTH, MEAN * MU], [1.4, 4], [0.3, 0.7]),
    stats.PoissonConstraint(5 * MU, 6.5),
    stats.LogNormalConstraint(WIDTH, 1.3, 1.2),
]


def make_templates(normsys_code="code4", histosys_code="code4p"):
    signal = Sample("signal", [3, 1], modifiers=[stats.NormFactor(MU), stats.Lumi("lumi", 0.02)])
    modifiers = [
        stats.NormSys(JES, 0.9, 1.15, normsys_code),
        stats.NormSys(JES, 0.95, 1.02, "code1"),
        stats.HistoSys(JES, [18, 9], [23, 10.5], histosys_code),
    ]
    top = Sample("top pairs", [20, 10], [2, 1.5], modifiers)
    other_modifiers = [stats.ShapeSys("fakes", [1, 2, 3]), stats.NormFactor(stats.sqrt(MU))]
    fakes = Sample("fakes", [5, 6, 7], modifiers=other_modifiers)
    free = Sample("free", [1, 2, 3], modifiers=[stats.ShapeFactor("free")])
    return stats.TemplateModel({"signal region": [signal, top], "control": [fakes, free]})


TEMPLATE_DATA = stats.TemplateDataset(
    {"signal region": [25, 9], "control": [7, 9, 8]}, {"jes": 0.4}
)
WORKSPACES = {
    "events": Workspace(SHAPE, {"x": np.r_[EVENTS, 9]}, "mu"),
    "weights": Workspace(SHAPE, stats.WeightedEvents({"x": EVENTS}, WEIGHTS)),
    "constraints": Workspace(stats.ConstrainedModel(SHAPE, MEASUREMENTS), {"x": EVENTS}, "mu"),
    "categories": Workspace(
        stats.Simultaneous("kind", {"a b": SHAPE, "c": Sum([FALLING], yields=[MU])}),
        {"x": EVENTS, "y": EVENTS / 2, "kind": ["c", "a b", "c", "a b"]},
    ),
    "templates": Workspace(make_templates(), TEMPLATE_DATA, "mu"),
    "conditional": Workspace(stats.Gaussian(X, MEAN, WIDTH * Y), {"x": EVENTS, "y": EVENTS / 2}),
    "two ranges": Workspace(
        stats.CombinedModel("kind", {3: SHAPE, 1: stats.Gaussian(Observable("x", 2, 4), MEAN, 1)}),
        {3: {"x": EVENTS}, 1: {"x": EVENTS}},
    ),
    "variances": Workspace(FALLING, stats.Histogram([7, 4], {"y": [1, 2, 3]}, [3, 5])),
    "mixed": Workspace(
        stats.ConstrainedModel(
            stats.Simultaneous("part", {"peak": SHAPE, "tail": FALLING, "bins": make_templates()}),
            MEASUREMENTS[2:],
        ),
        {"peak": {"x": EVENTS}, "tail": HISTOGRAM, "bins": TEMPLATE_DATA},
        "mu",
    ),
}


def make_probe(likelihood):
    return {p.name: p.start * 1.1 + 0.01 * len(p.name) for p in likelihood.parameters}


def assert_same_workspace(restored, workspace):
    before, after = (stats.Likelihood(x.model, x.data) for x in (workspace, restored))
    assert sorted(map(repr, after.parameters)) == sorted(map(repr, before.parameters))
    assert restored.poi == workspace.poi
    for point in ({}, make_probe(before)):
        assert after(point) == pytest.approx(before(point), rel=1e-12)


@pytest.mark.parametrize("version", ["0.3", "0.2"])
@pytest.mark.parametrize("name", WORKSPACES)
def test_workspace_round_trip(name, version, tmp_path):
    stats.write_hs3(tmp_path / "a.json.gz", WORKSPACES[name], version=version)
    restored = stats.read_hs3_workspace(tmp_path / "a.json.gz")
    assert_same_workspace(restored, WORKSPACES[name])
    if name == "variances":
        np.testing.assert_allclose(restored.data.variances, [3, 5])


@pytest.mark.parametrize("code", ["code0", "code1", "code2", "code4", "code4p", "code6"])
def test_interpolation_round_trip(code, tmp_path):
    workspace = Workspace(make_templates(code, code), TEMPLATE_DATA)
    stats.write_hs3(tmp_path / "a.json", workspace)
    assert_same_workspace(stats.read_hs3_workspace(tmp_path / "a.json"), workspace)


def test_model_without_data_round_trip(tmp_path):
    for name in ("templates", "constraints"):
        workspace = WORKSPACES[name]
        stats.write_hs3(tmp_path / "a.json", workspace.model, force=True)
        restored = stats.read_hs3_workspace(tmp_path / "a.json")
        assert restored.data is None
        assert_same_workspace(Workspace(restored.model, workspace.data, "mu"), workspace)


def test_constrained_model_has_pseudo_data():
    model = stats.ConstrainedModel(FALLING, [stats.Constraint(WIDTH, 1.4, 0.05)])
    study = stats.toys(model, n_toys=200, n_events=5, seed=1)
    assert np.std(study.values[WIDTH.name]) == pytest.approx(0.05, rel=0.2)
    result = stats.fit(model, stats.make_asimov(model, {WIDTH.name: 2}, n_events=5))
    assert result.values[WIDTH.name] == pytest.approx(2, abs=1e-4)
    assert result.errors[WIDTH.name] == pytest.approx(0.05, rel=0.01)
    with pytest.raises(femtobarn.ArgumentError, match=r"give Likelihood\(model, data\)"):
        stats.generate(model)


def test_written_file_follows_the_standard(tmp_path):
    stats.write_hs3(tmp_path / "a.json", WORKSPACES["mixed"])
    document = json.loads((tmp_path / "a.json").read_text())
    (analysis,), (likelihood,) = document["analyses"], document["likelihoods"]
    variables = {x["name"]: x for x in document["parameter_points"][0]["parameters"]}
    sections = ("distributions", "functions", "data", "likelihoods", "domains", "parameter_points")
    names = [*variables, *(entry["name"] for section in sections for entry in document[section])]
    assert document["metadata"]["hs3_version"] == "0.3"
    assert len(set(names)) == len(names)
    assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) for name in names)
    domains = [domain for domain in document["domains"] if domain["name"] in analysis["domains"]]
    listed = [axis["name"] for domain in domains for axis in domain["axes"]]
    assert len(set(listed)) == len(listed)
    assert {name for name in variables if not variables[name].get("const")} - {*listed} == {
        "x",
        "y",
    }
    required = {
        name
        for entry in document["distributions"]
        for sample in entry.get("samples", [])
        for modifier in sample["modifiers"]
        for name in modifier.get("constraints", [])
    }
    assert len(required) == 7
    assert all(likelihood["aux_distributions"].count(name) == 1 for name in required)


def test_unwritable_workspaces_are_rejected(tmp_path):
    hidden = Sample("a", [1], modifiers=[stats.NormFactor(MU.blinded("key", 1))])
    for model, options, cause in (
        (stats.TemplateModel({"a": [hidden]}), {}, "blinded"),
        (Workspace(SHAPE, {"x": EVENTS}, "nu"), {}, "poi is 'nu'"),
        (Workspace(SHAPE, {"y": EVENTS}), {}, "'x'"),
        (stats.Likelihood(SHAPE, {"x": EVENTS}), {}, "model is a Likelihood"),
        (make_templates("code4p"), {"version": "0.2"}, "write version 0.3"),
        (SHAPE, {"version": 0.3}, "version is 0.3"),
    ):
        with pytest.raises(femtobarn.ArgumentError, match=cause):
            stats.write_hs3(tmp_path / "a.json", model, **options)
    assert not list(tmp_path.iterdir())


def test_workspaces_match_root(tmp_path):
    if not (python := os.environ.get("FEMTOBARN_ROOT_PYTHON")):
        pytest.skip("set FEMTOBARN_ROOT_PYTHON to a Python that has ROOT")
    names = ["events", "weights", "constraints", "categories", "templates"]
    for name in names:
        stats.write_hs3(tmp_path / f"{name}.json", WORKSPACES[name], version="0.2")
    script = Path(__file__).with_name("root_workspace_reference.py")
    subprocess.run([python, script, tmp_path], check=True)
    references = json.loads((tmp_path / "references.out").read_text())
    assert len(references) > len(names)
    for name, (probe, expected) in references.items():
        workspace = stats.read_hs3_workspace(tmp_path / name)
        nll = stats.Likelihood(workspace.model, workspace.data)
        assert nll(probe) - nll({}) == pytest.approx(
            expected, abs=1e-6, rel=1e-4 if "fft" in name else 0
        ), name
