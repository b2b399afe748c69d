"""HistFactory models built by hand."""

import math
import pickle

import hist
import numpy as np
import pytest
import template_reference as reference
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import norm, poisson

from femtobarn import ArgumentError, stats

CODES = ["code0", "code1", "code2", "code4", "code4p", "code6"]


def make_channels(codes, seed=0, alpha_count=5):
    """Return channels with every kind of modifier, some of them twice, and their counts."""
    random = np.random.default_rng(seed)
    channels, observed = {}, {}
    for channel, bin_count in (("a", 3), ("b", 1), ("c", 3)):
        samples = []
        for index in range(3):
            counts = random.uniform(20, 200, bin_count)
            modifiers = [stats.Lumi("lumi", 0.03), stats.NormFactor(["mu", "k", "k"][index])]
            for _ in range(alpha_count):
                first, second = (f"alpha{k}" for k in random.integers(alpha_count, size=2))
                down, up = counts * random.uniform(0.95, 1.06, (2, bin_count))
                modifiers += [
                    stats.NormSys(first, *random.uniform(0.93, 1.08, 2), str(random.choice(codes))),
                    stats.HistoSys(second, down, up, str(random.choice(codes))),
                ]
            constraint = "poisson" if channel == "a" else "gaussian"
            errors = counts * random.uniform(0.02, 0.3, bin_count)
            if index > 0:
                modifiers.append(stats.StatError(f"stat_{channel}", errors, constraint))
            if index == 1:
                modifiers.append(stats.ShapeSys(f"shape_{channel}", errors, constraint))
            if index == 2 and bin_count == 3:
                modifiers += [stats.ShapeFactor("free"), stats.NormFactor("k")]
            samples.append(stats.Sample(f"sample{index}", counts, modifiers=modifiers))
        channels[channel] = samples
        observed[channel] = random.uniform(0.9, 1.1) * sum(sample.counts for sample in samples)
    observed["c"][1] = 0
    return channels, observed


def draw_values(parameters, seed=1):
    random = np.random.default_rng(seed)
    return {
        p.name: random.uniform(-1.6, 1.6) if p.start == 0 else random.uniform(0.9, 1.1)
        for p in parameters
    }


def assert_same_derivatives(likelihood, values, expected):
    assert likelihood(values) == pytest.approx(expected.value, rel=1e-11)
    for actual, exact in (
        (likelihood.grad(values), expected.gradient),
        (likelihood.hess(values), expected.hessian),
    ):
        np.testing.assert_allclose(actual, exact, rtol=1e-9, atol=1e-11 * np.abs(exact).max())


def make_counting_model(background=20.0, error=3.0, mu="mu"):
    signal = stats.Sample("signal", [5], modifiers=[stats.NormFactor(mu)])
    modifiers = [stats.ShapeSys("b", [error])]
    return stats.TemplateModel({"sr": [signal, stats.Sample("b", [background], None, modifiers)]})


@pytest.mark.parametrize("codes", [*([code] for code in CODES), CODES], ids="+".join)
def test_derivatives_match_the_reference(codes, device):
    channels, counts = make_channels(codes)
    likelihood = stats.Likelihood(stats.TemplateModel(channels), counts, device=device)
    values = draw_values(likelihood.parameters)
    expected = reference.compute_nll(channels, counts, reference.make_jets(values))
    assert_same_derivatives(likelihood, values, expected)


def test_derivatives_span_several_simd_strips():
    channels, counts = make_channels(["code4p", "code4"], alpha_count=37)
    likelihood = stats.Likelihood(stats.TemplateModel(channels), counts)
    values = draw_values(likelihood.parameters)
    expected = reference.compute_nll(channels, counts, reference.make_jets(values))
    assert_same_derivatives(likelihood, values, expected)


@pytest.mark.parametrize("zeros", [["mu"], ["k"], ["free[0]", "k"], ["mu", "free[2]"]], ids=str)
@pytest.mark.parametrize("zero", [0.0, 1e-13])
def test_derivatives_are_exact_where_factors_vanish(zeros, zero):
    channels, counts = make_channels(["code4"], alpha_count=2)
    likelihood = stats.Likelihood(stats.TemplateModel(channels), counts)
    values = draw_values(likelihood.parameters) | dict.fromkeys(zeros, zero)
    expected = reference.compute_nll(channels, counts, reference.make_jets(values))
    assert_same_derivatives(likelihood, values, expected)


def test_normfactors_may_be_expressions_of_other_parameters():
    channels, counts = make_channels(["code4"], alpha_count=2)
    coupling, alpha = stats.Parameter("coupling", 1), stats.Parameter("alpha0", 0, -5, 5)
    factors = {"formula": coupling**2 * stats.exp(0.1 * alpha), "constant": 0.7}

    def add_factors(make_factor):
        first, *others = channels["a"]
        modifiers = [*first.modifiers, *(stats.NormFactor(make_factor(name)) for name in factors)]
        return channels | {"a": [stats.Sample("first", first.counts, None, modifiers), *others]}

    likelihood = stats.Likelihood(stats.TemplateModel(add_factors(factors.get)), counts)
    values = draw_values(likelihood.parameters)
    x = reference.make_jets(values)
    growth = x["alpha0"].apply(*(0.1**k * math.exp(0.1 * values["alpha0"]) for k in range(3)))
    x |= {"formula": x["coupling"] * x["coupling"] * growth, "constant": 0.7}
    assert_same_derivatives(likelihood, values, reference.compute_nll(add_factors(str), counts, x))


@pytest.mark.parametrize("count", [0, 0.3, 1, 19.5, 20, 1000, 10**6])
def test_the_nll_has_all_constants(count):
    modifiers = [stats.NormFactor("mu"), stats.NormSys("alpha", 0.9, 1.1)]
    model = stats.TemplateModel({"sr": [stats.Sample("s", [count + 2], None, modifiers)]})
    nll = stats.Likelihood(model, stats.TemplateDataset({"sr": [count]}, {"alpha": 0.4}))
    expected = count + 2 - count * math.log(count + 2) + math.lgamma(count + 1) - norm.logpdf(0.4)
    assert nll({}) == pytest.approx(expected, abs=1e-12 + 1e-14 * count)


def test_a_total_that_cannot_give_the_count_has_an_infinite_nll():
    mu = stats.Parameter("mu", 1)
    samples = [stats.Sample("s", [1, 1], None, [stats.NormFactor(mu)]), stats.Sample("b", [2, 3])]
    model = stats.TemplateModel({"sr": samples})
    assert stats.Likelihood(model, {"sr": [0, 1]})(-2) == pytest.approx(1)
    assert stats.Likelihood(model, {"sr": [1, 1]})(-2) == math.inf
    assert stats.Likelihood(model, {"sr": [0, 1]})(-2.1) == math.inf


def test_a_counting_experiment_has_its_closed_form():
    result = stats.fit(make_counting_model(), {"sr": [30]})
    assert result.valid
    assert result.values == pytest.approx({"mu": 2, "b[0]": 1}, abs=1e-5)
    assert result.errors["mu"] == pytest.approx(math.sqrt(30 + 9) / 5, rel=1e-5)
    assert result.events == 30
    lower, upper = result.minos("mu")
    assert -result.errors["mu"] < lower < 0 < result.errors["mu"] < upper


def test_sample_errors_imply_a_shared_staterror():
    samples = [stats.Sample("a", [10, 0, 5], [3, 0, 0]), stats.Sample("b", [30, 0, 5], [4, 0, 0])]
    model = stats.TemplateModel({"sr": [*samples, stats.Sample("exact", [100, 0, 1])]})
    assert [term.sigma for term in model.constraints.values()] == pytest.approx([5 / 40, 1, 1])
    assert [(p.name, p.fixed) for p in model.parameters] == [
        (f"staterror_sr[{k}]", k > 0) for k in range(3)
    ]
    expected = model.compute_expected_data({"staterror_sr[0]": 1.5})
    assert expected.counts["sr"].tolist() == [160, 0, 11]
    assert expected.auxiliary["staterror_sr[0]"] == 1.5


def test_an_empty_bin_changes_no_estimate():
    signal = stats.Sample("signal", [5, 0], modifiers=[stats.NormFactor("mu")])
    background = stats.Sample("b", [20, 0], modifiers=[stats.ShapeSys("b", [3, 0])])
    result = stats.fit(stats.TemplateModel({"sr": [signal, background]}), {"sr": [26, 0]})
    expected = stats.fit(make_counting_model(), {"sr": [26]})
    assert result.valid
    assert result.fixed == ["b[1]"]
    assert result.values["mu"] == pytest.approx(expected.values["mu"], abs=1e-6)
    assert result.errors["mu"] == pytest.approx(expected.errors["mu"], rel=1e-6)


@pytest.mark.parametrize("code", ["code0", "code1"])
@pytest.mark.parametrize("kind", [stats.NormSys, stats.HistoSys])
def test_a_minimum_may_lie_on_a_kink(kind, code):
    variation = (1.2, 1.1) if kind is stats.NormSys else ([120], [110])
    background = stats.Sample("b", [100], modifiers=[kind("alpha", *variation, code)])
    signal = stats.Sample("s", [10], modifiers=[stats.NormFactor("mu")])
    model = stats.TemplateModel({"control": [background], "sr": [signal, background]})
    result = stats.fit(model, {"control": [80], "sr": [130]}, start={"alpha": 0.7})
    assert result.valid
    assert result.values == pytest.approx({"mu": 3, "alpha": 0}, abs=1e-4)


@pytest.mark.parametrize(
    ("code", "count", "sigma"),
    [
        ("code0", 103, 1),
        ("code0", 130, 1),
        ("code2", 130, 1),
        ("code4p", 130, 1),
        ("code4p", 103, 3),
    ],
)
def test_the_lower_of_two_minima_is_found(code, count, sigma):
    sample = stats.Sample("b", [100], None, [stats.HistoSys("alpha", [104], [103.5], code)])
    model = stats.TemplateModel(
        {"sr": [sample]}, constraints=[stats.ConstraintTerm("alpha", sigma=sigma)]
    )
    likelihood = stats.Likelihood(model, {"sr": [count]})
    start = {"alpha": 0.5}
    assert stats.fit(likelihood, start=start, retries=0).values["alpha"] > 0
    result = stats.fit(likelihood, start=start)
    assert result.valid
    assert result.nll <= min(map(likelihood, np.linspace(-3, 3, 601))) + 1e-6


def draw_low_count_likelihood(seed, index):
    """Return the `index`-th random model with three bins and variations of up to 100%."""
    rng = np.random.default_rng(seed)
    for _ in range(index + 1):
        background, signal = rng.exponential(1.5, 3), rng.exponential(2, 3)
        errors, down, up = (
            background * rng.uniform(*ends, 3) for ends in ((0.1, 1), (0, 1.5), (0, 2))
        )
        counts = rng.poisson(0.7 * background)
    mu = stats.Parameter("mu", 1, 0, 100)
    modifiers = [stats.HistoSys("jes", down, up), stats.NormSys("norm", 0.5, 1.5)]
    samples = [
        stats.Sample("s", signal, None, [stats.NormFactor(mu), stats.NormSys("jes", 0.8, 1.2)]),
        stats.Sample("b", background, errors, modifiers),
    ]
    return stats.Likelihood(stats.TemplateModel({"sr": samples}), {"sr": counts})


@pytest.mark.parametrize(("seed", "index"), [(5, 14), (5, 113), (6, 179), (7, 115), (10, 251)])
def test_a_low_count_fit_finds_the_lowest_minimum(seed, index):
    likelihood = draw_low_count_likelihood(seed, index)
    starts = [{"mu": 0.1, "jes": jes} for jes in (-1.2, -0.5, 0.5, 1.2)]
    local_minima = [stats.fit(likelihood, start=start, retries=0).nll for start in starts]
    result = stats.fit(likelihood)
    assert result.valid
    assert result.nll < min(local_minima) + 1e-4


@pytest.mark.parametrize("index", [245, 271])
def test_a_limit_is_valid_where_an_asimov_count_vanishes(index):
    result = stats.fit(draw_low_count_likelihood(5, index))
    assert result.values["mu"] >= 0
    assert stats.compute_upper_limit(result, "mu").valid


def test_a_shapefactor_is_fixed_in_empty_bins():
    modifiers = [stats.ShapeFactor("k"), stats.HistoSys("alpha", [4, 0, 0], [4, 0, 1])]
    model = stats.TemplateModel({"sr": [stats.Sample("b", [4, 0, 0], None, modifiers)]})
    workspace = stats.Workspace(model, {"sr": [6, 0, 1]})
    for version in (workspace, stats.read_pyhf(stats.write_pyhf(None, workspace))):
        result = stats.fit(version.model, version.data, fixed={"alpha": 1})
        assert result.valid
        assert sorted(result.fixed) == ["alpha", "k[1]"]
        assert result.values["k[0]"] == pytest.approx(1.5, abs=1e-4)


def test_a_minimum_may_lie_where_an_empty_bin_expects_nothing():
    signal = stats.Sample("s", [2, 3], None, [stats.NormFactor(stats.Parameter("mu", 1, -10, 10))])
    background = stats.Sample("b", [3, 2], None, [stats.NormSys("alpha", 1 / 1.5, 1.5, "code1")])
    result = stats.fit(stats.TemplateModel({"sr": [signal, background]}), {"sr": [1, 0]})

    def compute_nll(mu, alpha):
        means = np.maximum(mu * np.array([2, 3]) + 1.5**alpha * np.array([3, 2]), 0)
        return -poisson.logpmf([1, 0], means).sum() - norm.logpdf(alpha)

    # The second bin expects nothing along this curve.
    expected = minimize_scalar(lambda alpha: compute_nll(-2 / 3 * 1.5**alpha, alpha), (-1, 1))
    assert result.valid
    assert "mu" in result.parameters_at_limit
    assert result.nll == pytest.approx(expected.fun, abs=1e-5)
    assert result.likelihood(result.values) == pytest.approx(result.nll, abs=1e-9)
    assert result.values["alpha"] == pytest.approx(expected.x, abs=1e-3)
    profile = compute_nll(-1.5, math.log(2.25) / math.log(1.5)) - expected.fun
    assert result.scan("mu", [-1.5]) == pytest.approx([profile], abs=1e-4)


@pytest.mark.parametrize("count", [1e-12, 1e-6, 2e-6, 1e-4, 1e-2, 0.09, 0.2])
def test_a_fit_follows_the_boundary_of_a_nearly_empty_bin(count):
    signal = stats.Sample("s", [2, 3], None, [stats.NormFactor(stats.Parameter("mu", 1, -10, 10))])
    background = stats.Sample("b", [9, 2], None, [stats.NormSys("alpha", 1 / 1.5, 1.5, "code1")])
    result = stats.fit(stats.TemplateModel({"sr": [signal, background]}), {"sr": [1, count]})

    def compute_nll(coordinates):  # in which the second bin's total has no boundary
        alpha, total = coordinates[0], math.exp(coordinates[1])
        first_total = 2 / 3 * total + 23 / 3 * 1.5**alpha
        nll = total - count * coordinates[1] + math.lgamma(count + 1)
        return nll - poisson.logpmf(1, first_total) - norm.logpdf(alpha)

    expected = minimize(compute_nll, [0, math.log(count)], tol=1e-9)
    assert result.valid
    assert result.nll == pytest.approx(expected.fun, abs=2e-5)
    assert result.likelihood(result.values) == pytest.approx(result.nll, abs=2e-5)
    assert result.values["alpha"] == pytest.approx(expected.x[0], abs=1e-3)


def test_events_that_no_sample_can_give_are_located():
    model = stats.TemplateModel({"sr": [stats.Sample("s", [1, 0], None, [stats.NormFactor("mu")])]})
    with pytest.raises(ArgumentError, match="bin 1 of channel 'sr' is 0 although it has events"):
        stats.fit(model, {"sr": [1, 1]})


def test_constraint_terms_change_add_and_remove():
    modifiers = [stats.NormFactor("k"), stats.NormSys("a", 0.5, 2), stats.NormSys("b", 0.5, 2)]
    model = stats.TemplateModel(
        {"sr": [stats.Sample("s", [10], None, modifiers)]},
        constraints=[
            stats.ConstraintTerm("k", "poisson", auxiliary=7, tau=5),
            stats.ConstraintTerm("a", auxiliary=0.5, sigma=2),
            stats.ConstraintTerm("b", "none"),
        ],
    )
    expected = -poisson.logpmf(12, 30) - poisson.logpmf(7, 15) - norm.logpdf(0.5, 1, 2)
    for copy in (model, pickle.loads(pickle.dumps(model))):
        nll = stats.Likelihood(copy, {"sr": [12]})
        assert nll({"k": 3, "a": 1, "b": -1}) == pytest.approx(expected)


def test_the_fit_of_expected_data_returns_their_values():
    model = stats.TemplateModel(make_channels(["code4", "code6"])[0])
    values = draw_values(model.parameters)
    result = stats.fit(model, model.compute_expected_data(values))
    assert result.valid
    assert result.values == pytest.approx(values, abs=1e-3)


def test_a_sum_of_models_counts_shared_constraints_once():
    channels, counts = make_channels(["code4"])
    whole = stats.TemplateModel(channels)

    def make_part(name):
        names = {p.name for p in stats.TemplateModel({name: channels[name]}).parameters}
        shared = [p for p in whole.parameters if p.name in names]
        model = stats.TemplateModel({name: channels[name]}, parameters=shared)
        return stats.Likelihood(model, {name: counts[name]})

    values = draw_values(whole.parameters)
    total = make_part("a") + make_part("b") + make_part("c")
    assert total(values) == pytest.approx(stats.Likelihood(whole, counts)(values), rel=1e-13)


def test_a_parameter_is_shared_with_an_analytic_shape():
    model = make_counting_model()
    x = stats.Observable("x", 0, 1)
    shape = stats.Sum([stats.Uniform(x)], yields=[10 * model.get_parameter("mu")])
    events = stats.Likelihood(shape, {"x": np.linspace(0.1, 0.9, 20)})
    result = stats.fit(stats.Likelihood(model, {"sr": [30]}) + events)
    assert result.values["mu"] == pytest.approx(2, abs=1e-5)
    assert result.errors["mu"] ** -2 == pytest.approx(25 / 39 + 100 / 20, rel=1e-3)


def test_models_data_and_results_pickle_and_print():
    channels, counts = make_channels(CODES)
    model = stats.TemplateModel(channels)
    workspace = stats.Workspace(model, stats.TemplateDataset(counts, {"lumi": 1.01}), "mu")
    copy = pickle.loads(pickle.dumps(workspace))
    assert copy.model.get_parameter("mu") is model.get_parameter("mu")
    assert copy.model.constraints == model.constraints
    values = draw_values(model.parameters)
    nll = stats.Likelihood(model, workspace.data)
    assert stats.Likelihood(copy.model, copy.data)(values) == nll(values)
    assert pickle.loads(pickle.dumps(nll))(values) == nll(values)
    assert repr(copy) == (
        "Workspace(model=<TemplateModel of 3 channels, 7 bins and 25 parameters>, "
        "data=<TemplateDataset of 3 channels, 7 bins and 1 auxiliary measurements>, poi='mu')"
    )


def test_histograms_serve_as_counts():
    histogram = stats.Histogram([[1, 2], [3, 4]], {"x": [0, 1, 2], "y": [0, 1, 2]})
    model = stats.TemplateModel(
        {"sr": [stats.Sample("s", histogram, None, [stats.NormFactor("mu")])]}
    )
    assert model.compute_expected_data().counts["sr"].tolist() == [1, 2, 3, 4]
    assert stats.fit(model, {"sr": histogram}, start={"mu": 2}).values["mu"] == pytest.approx(1)


def test_weighted_observed_counts_are_refused():
    model = make_counting_model()
    unweighted = hist.Hist.new.Reg(1, 0, 1).Weight().fill([0.5] * 30)
    for histogram in (unweighted, stats.Histogram([30], {"x": [0, 1]}, [30])):
        assert stats.fit(model, {"sr": histogram}).values["mu"] == pytest.approx(2, abs=1e-4)
    without_variances = hist.Hist.new.Reg(1, 0, 1).Double().fill([0.5], weight=30)
    weighted = stats.Histogram([30], {"x": [0, 1]}, [750])
    for histogram in (2 * unweighted, without_variances, weighted):
        with pytest.raises(ArgumentError, match="channel 'sr' are a weighted or scaled histogram"):
            stats.fit(model, {"sr": histogram})


def test_a_blinded_parameter_stays_hidden():
    model = make_counting_model(mu=stats.Parameter("mu", 1, 0, 10).blinded("key", 3))
    result = stats.fit(model, {"sr": [30]})
    assert abs(result.values["mu"] - 2) > 1e-2
    assert result.errors["mu"] == pytest.approx(math.sqrt(39) / 5, rel=1e-5)
    assert result.is_event_count_blinded
    with pytest.raises(ArgumentError, match="blinded"):
        model.compute_expected_data(result.values)


@pytest.mark.parametrize(
    ("modifiers", "message"),
    [
        ([stats.NormSys("jes", 0, 2)], r"'jes' \(normsys\): the factor at -1 is 0; it must be pos"),
        ([stats.NormSys("jes", 1, math.nan)], r"'jes' \(normsys\): .* nan"),
        ([stats.NormSys("jes", "1", 2)], r"'jes' \(normsys\): .* must be a number"),
        ([stats.NormSys("jes", 1, 2, "linear")], r"'jes' \(normsys\): interpolation is 'linear'"),
        ([stats.NormSys(2 * stats.Parameter("a", 0), 1, 2)], r"\(normsys\): it has an expression"),
        ([stats.HistoSys("jes", [1], [1, 2])], r"'jes' \(histosys\): .* 1 values; it must have 2"),
        ([stats.HistoSys("jes", [1, 1], [1, 2], "code1")], r"'jes' \(histosys\): bin 1 changes"),
        ([stats.NormFactor(stats.Observable("x", 0, 1))], r"\(normfactor\): .* an observable"),
        ([stats.NormFactor("")], r"\(normfactor\): the name is empty"),
        ([stats.Lumi("lumi", 0)], r"'lumi' \(lumi\): sigma is 0"),
        ([stats.Lumi("lumi", 0.1), stats.Lumi("lumi", 0.2)], r"'lumi' \(lumi\): .* another constr"),
        ([stats.StatError()], r"'staterror_sr' \(staterror\): .* has no errors"),
        ([stats.ShapeSys("s", [1, 1]), stats.ShapeSys("s", [1, 1])], r"'s' \(shapesys\): another"),
        ([stats.ShapeFactor("f", [1.0])], r"'f' \(shapefactor\): it has 1 parameters"),
        ([stats.NormFactor("a"), stats.NormSys("a", 1, 2)], r"'a' \(normsys\): a normfactor has"),
        ([3], r"\(int\): it must be one of NormFactor"),
    ],
)
def test_an_invalid_modifier_is_located(modifiers, message):
    with pytest.raises(ArgumentError, match=f"^channel 'sr', sample 'top', modifier {message}"):
        stats.TemplateModel({"sr": [stats.Sample("top", [4, 0], modifiers=modifiers)]})


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "'sr' has no samples"),
        ([stats.Sample("a", [])], {}, "'a': it has no counts"),
        ([stats.Sample("a", [1]), stats.Sample("a", [1])], {}, "two samples of that name"),
        ([stats.Sample("a", [1]), stats.Sample("b", [1, 2])], {}, "'b': .* has 2 values"),
        (
            [stats.Sample("a", [1]), stats.Sample("b", [1, 2]), stats.Sample("c", [1, 2])],
            {},
            "'a': .* has 1 values, but that of sample 'b' has 2",
        ),
        ([stats.Sample("a", [1], [-1])], {}, "'a': an error is -1"),
        ([stats.Sample("a", [1])], {"parameters": [stats.Parameter("p", 0)]}, "'p', which no"),
        ([stats.Sample("a", [1])], {"constraints": [stats.ConstraintTerm("p")]}, "'p', which no"),
    ],
)
def test_an_invalid_model_is_refused(samples, options, message):
    with pytest.raises(ArgumentError, match=message):
        stats.TemplateModel({"sr": samples}, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({}, {}, "'sr' has no observed counts"),
        ({"sr": [1, 2]}, {}, "'sr' has 2 observed counts, but 1 bins"),
        ({"sr": [-1]}, {}, "observed count -1 in bin 0"),
        ({"sr": [1], "cr": [1]}, {}, "'cr', which the model lacks"),
        ([1], {}, "must be a TemplateDataset"),
        (stats.TemplateDataset({"sr": [1]}, {"mu": 1}), {}, "'mu', which has no constraint term"),
        (stats.TemplateDataset({"sr": [1]}, {"b[0]": -1}), {}, "is -1; it must be finite and not"),
        ({"sr": [1]}, {"statistic": "chi_square"}, "remove the options"),
    ],
)
def test_invalid_data_are_refused(data, options, message):
    with pytest.raises(ArgumentError, match=message):
        stats.fit(make_counting_model(), data, **options)
