"""HS3's versions, domains, analyses and constraint terms are read as defined, or rejected."""

import json
import math

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference

import femtobarn
from femtobarn import files, stats

POINTS = np.array([2.2, 3.0, 4.9])
PEAK = {"name": "peak", "type": "gaussian_dist", "x": "t", "mean": "m", "sigma": "w"}
AXES = {"t": (0, 8), "m": (1, 7), "w": (0.1, 4)}
INITIAL_VALUES = {"m": 3.5, "w": 1.5}


def make_axes(axes):
    """Encode axes: a pair is a range, a number is a fixed value, and a dict has the raw keys."""

    def make_keys(axis):
        if isinstance(axis, tuple):
            return {"min": axis[0], "max": axis[1]}
        return axis if isinstance(axis, dict) else {"value": axis}

    return [{"name": name, **make_keys(axis)} for name, axis in axes.items()]


def make_constant(value):
    return {"value": value, "const": True}


def make_data(name, **axes):
    return {"name": name, "type": "unbinned", "axes": make_axes(axes), "entries": []}


@pytest.fixture
def write_document(tmp_path):
    def write(distributions=(PEAK,), version="0.2", domains=None, points=None, **sections):
        domains = {"default_domain": AXES} if domains is None else domains
        points = {"default_values": INITIAL_VALUES} if points is None else points
        document = {
            "metadata": {} if version is None else {"hs3_version": version},
            "distributions": distributions,
            "domains": [
                {"name": name, "type": "product_domain", "axes": make_axes(axes)}
                for name, axes in domains.items()
            ],
            "parameter_points": [
                {"name": name, "parameters": make_axes(values)} for name, values in points.items()
            ],
        }
        (tmp_path / "model.json").write_text(json.dumps(document | sections))
        return tmp_path / "model.json"

    return write


def assert_normal(model, lower, upper, mean, sigma, free):
    expected = ss.truncnorm.pdf(POINTS, (lower - mean) / sigma, (upper - mean) / sigma, mean, sigma)
    np.testing.assert_allclose(model.density({"t": POINTS}), expected)
    assert {p.name for p in model.parameters if not p.fixed} == set(free)
    assert [x.name for x in model.observables + model.conditions] == ["t"]


def assert_rejected(path, cause, *arguments, **options):
    with pytest.raises(femtobarn.ArgumentError, match=cause):
        stats.read_hs3(path, *arguments, **options)


DECAY = {"name": "decay", "type": "exponential_dist", "x": "t", "c": "w"}


@pytest.mark.parametrize("version", ["0.2", "0.2.9", "0.3", 0.2])
def test_exponential_falls_from_version_0_2(write_document, version):
    model = stats.read_hs3(write_document([DECAY], version))
    expected = ss.truncexpon.pdf(POINTS, 8 * 1.5, scale=1 / 1.5)
    np.testing.assert_allclose(model.density({"t": POINTS}), expected)


@pytest.mark.parametrize("version", ["0.1.90", "0.1", "0.4", "0.20", "1.0", "", "latest", None])
def test_ambiguous_or_unknown_version_is_rejected(write_document, version):
    assert_rejected(write_document([DECAY], version), f"hs3_version.*{version or ''}")


def test_version_0_1_is_read_without_an_exponential(write_document):
    assert_normal(stats.read_hs3(write_document(version="0.1.90")), 0, 8, 3.5, 1.5, "mw")


@pytest.mark.parametrize(
    ("domains", "points", "expected"),
    [
        ({"default_domain": AXES | {"w": 0.5}}, {"default_values": {"m": 3}}, (0, 8, 3, 0.5, "m")),
        ({"default_domain": AXES | {"w": (2, 2)}}, {"p": {"m": 3, "w": 2}}, (0, 8, 3, 2, "m")),
        ({"d": AXES | {"t": {"edges": [2, 3, 5]}}}, None, (2, 5, 3.5, 1.5, "mw")),
        ({"a": {"m": (1, 7)}, "b": {"t": (1, 6)}, "c": {"w": 1.5}}, None, (1, 6, 3.5, 1.5, "m")),
        ({"signal": {"t": (2, 5)}, "default_domain": AXES}, None, (0, 8, 3.5, 1.5, "mw")),
        (None, {"a": {"m": 2}, "b": {"w": make_constant(3)}}, (0, 8, 2, 3, "m")),
        (
            None,
            {"best": {"m": 2, "w": 1}, "default_values": INITIAL_VALUES},
            (0, 8, 3.5, 1.5, "mw"),
        ),
    ],
    ids=["fixed", "empty", "edges", "split", "named range", "split points", "snapshot"],
)
def test_domains_and_points_without_an_analysis(write_document, domains, points, expected):
    assert_normal(stats.read_hs3(write_document(domains=domains, points=points)), *expected)


@pytest.mark.parametrize(
    ("domains", "points", "cause"),
    [
        ({"a": AXES, "b": {"t": (2, 5)}}, None, "'a' and 'b' give different ranges for 't'"),
        (None, {"a": INITIAL_VALUES, "b": {"m": 2}}, "'a' and 'b' give different values for 'm'"),
        ({"d": AXES | {"w": 0.5}}, None, "'w' has a fixed axis at 0.5, but is 1.5"),
        ({"d": AXES | {"w": {"value": 1.5, "min": 0}}}, None, "both a value and a range"),
        ({"d": AXES | {"w": {"categories": ["a"]}}}, None, "'w' is categorical"),
        ({"d": AXES | {"t": (-1e30, 1e30)}}, None, "'t' has no range"),
        ({"d": AXES | {"t": 4}}, None, "'t' has no range"),
        (None, {"p": {"m": 3}}, "gives a value for 'w'"),
        (
            None,
            {"p": INITIAL_VALUES | {"w": {"value": 1, "const": "false"}}},
            "expected true or false",
        ),
    ],
)
def test_ambiguous_variables_are_rejected(write_document, domains, points, cause):
    assert_rejected(write_document(domains=domains, points=points), cause)


def test_unknown_domain_type_is_rejected(write_document):
    path = write_document()
    path.write_text(path.read_text().replace("product_domain", "simplex_domain"))
    assert_rejected(path, "unknown type simplex_domain")


@pytest.fixture
def write_analyses(write_document):
    def write(*analyses, **sections):
        domains = {
            "default_domain": AXES,
            "position": {"m": (2, 4)},
            "free width": {"w": (1, 3)},
            "fixed width": {"w": 0.7},
            "other range": {"t": (1, 5)},
        }
        points = {"default_values": INITIAL_VALUES, "start": {"m": 2.5, "w": make_constant(2)}}
        defaults = {
            "data": [make_data("events", t=(2, 6))],
            "likelihoods": [{"name": "l", "distributions": ["peak"], "data": ["events"]}],
            "analyses": [
                {"name": f"a{k}", "likelihood": "l", **keys} for k, keys in enumerate(analyses)
            ],
        }
        return write_document(domains=domains, points=points, **defaults | sections)

    return write


@pytest.mark.parametrize(
    ("analysis", "expected"),
    [
        ({"domains": ["position", "free width"]}, (3.5, 1.5, "mw")),
        ({"domains": ["position", "fixed width"]}, (3.5, 0.7, "m")),
        ({"domains": ["position"], "init": "start"}, (2.5, 2, "m")),
        ({"domain": "position", "init": "start"}, (2.5, 2, "m")),
    ],
)
def test_analysis_selects_domains_and_starts(write_analyses, analysis, expected):
    model = stats.read_hs3(write_analyses(analysis, analysis))
    assert_normal(model, 2, 6, *expected)
    assert [(p.lower, p.upper) for p in model.parameters if p.name == "m"] == [(2, 4)]


def test_likelihood_without_analysis_gives_the_range(write_analyses):
    assert_normal(stats.read_hs3(write_analyses()), 2, 6, 3.5, 1.5, "mw")


def test_conflicting_analyses_require_a_name(write_analyses):
    path = write_analyses(*({"domains": ["position", f"{s} width"]} for s in ("free", "fixed")))
    assert_rejected(path, "'a0' and 'a1' give different settings for 'w'.*analysis=")
    assert_normal(stats.read_hs3(path, analysis="a1"), 2, 6, 3.5, 0.7, "m")
    assert_rejected(path, "no analysis 'a2'", analysis="a2")


@pytest.mark.parametrize(
    ("analysis", "cause"),
    [
        ({"domains": ["position"]}, "'w' is neither constant nor in the domains"),
        ({"domains": ["position", "free width", "other range"]}, "different ranges for 't'"),
        ({"domains": ["position", "free width", "fixed width"]}, "different ranges for 'w'"),
        ({"domains": ["position", "fixed width"], "init": "start"}, "'w' has a fixed axis"),
        ({"domains": ["absent"]}, "no domain 'absent'"),
        ({"domains": ["position", "free width"], "init": "absent"}, "no parameter point 'absent'"),
    ],
)
def test_invalid_analysis_is_rejected(write_analyses, analysis, cause):
    assert_rejected(write_analyses(analysis), cause)


def test_root_analysis_leaves_unlisted_parameters_free(write_analyses):
    path = write_analyses(
        {"domains": ["position"]},
        likelihoods=[{"name": "l", "distributions": ["peak"], "data": [0]}],
        misc={"ROOT_internal": {"ModelConfigs": {"a0": {"pdfName": "peak"}}}},
    )
    assert_normal(stats.read_hs3(path), 0, 8, 3.5, 1.5, "mw")


CONSTRAINT = {"name": "known", "type": "gaussian_dist", "sigma": 0.1}
CONSTRAINTS = [
    CONSTRAINT | {"x": "w", "mean": 1.4},
    CONSTRAINT | {"x": "measured", "mean": "w"},
    CONSTRAINT | {"x": 1.4, "mean": "w"},
]
MEASURED = {
    "domains": {"default_domain": AXES | {"measured": (0, 9)}},
    "points": {"default_values": INITIAL_VALUES | {"measured": make_constant(1.4)}},
}


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_unused_constraint_leaves_its_parameter_free(write_document, constraint):
    path = write_document([PEAK, constraint], **MEASURED)
    assert_normal(stats.read_hs3(path, "peak"), 0, 8, 3.5, 1.5, "mw")


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize(
    "terms",
    [
        {"distributions": ["peak"], "data": ["events"], "aux_distributions": ["known"]},
        {"distributions": ["peak", "known"], "data": ["events", 1.4]},
        {"distributions": ["peak", "known"], "data": ["events", "point"]},
        {"distributions": ["both"], "data": ["events"]},
    ],
    ids=["auxiliary", "inline", "point", "factor"],
)
def test_constraint_is_never_dropped_silently(write_document, constraint, terms):
    product = {"name": "both", "type": "product_dist", "factors": ["peak", "known"]}
    path = write_document(
        [PEAK, constraint, *[product] * ("both" in terms["distributions"])],
        data=[make_data("events", t=(0, 8)), {"name": "point", "type": "point", "value": 1.4}],
        likelihoods=[{"name": "l", **terms}],
        **MEASURED,
    )
    assert_rejected(path, "'known' is a constraint on 'w'")
    assert_normal(stats.read_hs3(path, ignore_constraints=True), 0, 8, 3.5, 1.5, "mw")


FORMULA = {"name": "peak", "type": "generic_dist", "expression": "exp(-((t - m) / w)^2 / 2)"}


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("peak", [PEAK, FORMULA])
def test_constraint_factor_without_data_is_rejected(write_document, peak, constraint):
    product = {"name": "both", "type": "product_dist", "factors": ["known", "peak"]}
    path = write_document([peak, constraint, product], **MEASURED)
    assert_rejected(path, "'known'.*'w'", observables=["t"])
    options = {"observables": ["t"], "parameters": [stats.Parameter("w", 2)]}
    assert_normal(stats.read_hs3(path, ignore_constraints=True, **options), 0, 8, 3.5, 2, "mw")


def test_data_axis_is_never_a_parameter(write_document):
    data = [make_data("events", t=(0, 8), w=(0.1, 4))]
    path = write_document(data=data)
    assert_rejected(path, "'w' is a data axis")
    assert [x.name for x in stats.read_hs3(path, observables=["w"]).conditions] == ["w"]
    assert_rejected(write_document(version="0.3", data=data), "ambiguous", observables=["w"])


@pytest.mark.parametrize(
    ("function", "mean"),
    [
        ({"type": "generic", "expression": "PI * TRUE + log(EULER) * FALSE"}, math.pi),
        ({"type": "generic", "expression": "ifelse(w > 1, 5 / 2, 9)"}, 2.5),
        ({"type": "generic_function", "expression": "TMath::Pi() + pi"}, math.pi + 1),
        ({"type": "polynomial", "x": "w", "coefficients": [1, "pi", 0.4]}, 3.4),
    ],
)
def test_functions_of_the_standard(write_document, function, mean):
    path = write_document(
        [PEAK | {"type": "normal_dist", "mean": "f"}],
        points={"default_values": {"w": 1.5, "pi": make_constant(1)}},
        functions=[{"name": "f", **function}],
    )
    assert_normal(stats.read_hs3(path), 0, 8, mean, 1.5, "w")


# Each operator and function that HS3 requires, in a formula of t and of w = 1.5.
REQUIRED_SYNTAX = {
    "(floor(t) == 3) + (w == 1.5)": lambda t, w: (np.floor(t) == 3) + 1.0 * (w == 1.5),
    "t > 2.5 && t < 4": lambda t, w: (t > 2.5) & (t < 4),
    "t < 2.5 || t > 4 && w > 1": lambda t, w: (t < 2.5) | ((t > 4) & (w > 1)),
    "!(t > 2.5)": lambda t, w: t <= 2.5,
    "ifelse(t > 2.5, w * t, 1 / 2)": lambda t, w: np.where(t > 2.5, w * t, 0.5),
    "w * floor(t - 0.5)": lambda t, w: w * np.floor(t - 0.5),
    "w * ceil(t - 0.5)": lambda t, w: w * np.ceil(t - 0.5),
    "asin(w * t / 20)": lambda t, w: np.arcsin(w * t / 20),
    "acos(w * t / 20)": lambda t, w: np.arccos(w * t / 20),
    "atan2(w, t - 4)": lambda t, w: np.arctan2(w, t - 4),
    "log10(t + w)": lambda t, w: np.log10(t + w),
    "lgamma(t + w)": lambda t, w: scipy.special.gammaln(t + w),
}


@pytest.mark.parametrize("expression", REQUIRED_SYNTAX)
def test_required_syntax_loads_and_round_trips(write_document, tmp_path, expression):
    def compute_reference(t):
        return 3 + REQUIRED_SYNTAX[expression](t, 1.5)

    entry = {"name": "model", "type": "generic_dist", "expression": f"3 + ({expression})"}
    model = stats.read_hs3(write_document([entry]), observables=["t"])
    norm = reference.integrate(compute_reference, 0, 8, np.arange(0, 8, 0.5))
    density = model.density({"t": POINTS})
    np.testing.assert_allclose(density, compute_reference(POINTS) / norm, rtol=1e-9)
    stats.write_hs3(tmp_path / "copy.json", model)
    restored = stats.read_hs3(tmp_path / "copy.json")
    np.testing.assert_array_equal(restored.density({"t": POINTS}), density)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"type": "mixture_dist", "summands": ["peak"], "coefficients": [9]}, "lacks 'extended'"),
        ({"type": "extend_pdf", "pdf": "peak", "norm": 9, "range": "signal"}, "key 'range'"),
        ({"type": "fft_conv_pdf", "pdf1": "peak", "pdf2": "peak", "conv_func": "m"}, "conv_func"),
        (PEAK | {"mean": 0}, "defines 'peak' twice"),
    ],
)
def test_unsupported_entries_are_rejected(write_document, entry, cause):
    assert_rejected(write_document([PEAK, {"name": "model"} | entry], "0.3"), cause)


def test_recursive_fractions_are_written_as_plain_ones(tmp_path):
    t, means = stats.Observable("t", -20, 20), [1, 2, 4, 5]
    fractions = [stats.Parameter("f", 0.2, 0, 1), 0.5, stats.Parameter("g", 0.25, 0, 1)]
    model = stats.Sum([stats.Gaussian(t, m, 1) for m in means], fractions=fractions, recursive=True)
    stats.write_hs3(tmp_path / "model.json", model)
    density = stats.read_hs3(tmp_path / "model.json").density({"t": POINTS}, {"f": 0.6})
    np.testing.assert_allclose(
        density, ss.norm.pdf(POINTS[:, None], means) @ [0.6, 0.2, 0.05, 0.15]
    )


def test_piecewise_functions_and_logical_operators_are_written(tmp_path):
    t, height = stats.Observable("t", 2, 5), stats.Parameter("height", 3, 0, 9)
    acceptance = stats.piecewise(t, [2, 2.5, 4, 5], [1, height, 2 * height])
    window = stats.parse("1 + (t > 2.5 & ~(t > 4))", t)
    stats.write_hs3(tmp_path / "model.json", stats.Formula(t, acceptance * window))
    assert "&&!" in (tmp_path / "model.json").read_text()  # & and ~ are bitwise in ROOT
    density = stats.read_hs3(tmp_path / "model.json").density({"t": POINTS}, {"height": 2})
    np.testing.assert_allclose(density, np.array([1, 4, 4]) / 10.5)


def test_blinded_parameter_inside_a_function_is_not_written(tmp_path):
    t, hidden = stats.Observable("t", 2, 5), stats.Parameter("h", 3.25, 0, 9).blinded("key", 1)
    with pytest.raises(femtobarn.ArgumentError, match=r"^parameter 'h' is blinded\D*$"):
        stats.write_hs3(
            tmp_path / "m.json", stats.Formula(t, stats.piecewise(t, [2, 3, 5], [1, hidden]))
        )
    assert not list(tmp_path.iterdir())


def test_command_rejects_constrained_model(write_document, cli_error, tmp_path):
    likelihood = {"name": "l", "distributions": ["peak"], "aux_distributions": ["known"]}
    path = write_document([PEAK, CONSTRAINTS[0]], likelihoods=[likelihood])
    files.write(tmp_path / "data.npz", {"t": POINTS})
    message = cli_error("fit", tmp_path / "data.npz", "--column", "t", "--model", path)
    assert "'known' is a constraint on 'w'" in message
