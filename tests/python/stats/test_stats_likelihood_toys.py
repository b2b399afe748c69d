"""Toys of template models and of likelihoods, and their fits under hypotheses."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.stats as ss
from scipy.special import gammaln, xlogy

import femtobarn
from femtobarn import ArgumentError, stats
from femtobarn.stats import Exponential, Gaussian, Likelihood, Observable, Parameter, Sample, Sum
from femtobarn.stats.toy_runner import make_toy_runner

X = Observable("x", 0, 10)
MEAN, SIGMA = Parameter("mean", 5, 1, 9), Parameter("sigma", 0.5, 0.01, 3)
SIGNAL, BACKGROUND = Parameter("ns", 150, 0, 1e4), Parameter("nb", 300, 0, 1e5)
PEAK = Sum([Gaussian(X, MEAN, SIGMA), Exponential(X, -0.2)], yields=[SIGNAL, BACKGROUND])
EDGES = np.linspace(0, 10, 21)
MU = Parameter("mu", 1, 0, 1e10)


def make_one_bin(background=0.0):
    samples = [Sample("signal", [1.0], modifiers=[stats.NormFactor(MU)])]
    return stats.TemplateModel({"bin": [*samples, Sample("background", [background])]})


def make_random_model(bin_count, systematic_count, codes=("code4", "code4p")):
    """Return a model of one channel whose variations are asymmetric."""
    random = np.random.default_rng(bin_count)
    signal = Sample("signal", np.linspace(1, 30, bin_count), modifiers=[stats.NormFactor("mu")])
    samples = [signal]
    for name in "ab":
        counts, modifiers = random.uniform(30, 90, bin_count), []
        for k in range(systematic_count):
            shift, asymmetry = random.normal(0, 0.03, bin_count + 1), random.uniform(0.8, 1.25)
            down, up = 1 - asymmetry * shift, 1 + shift
            modifiers.append(stats.NormSys(f"alpha{k}", down[0], up[0], codes[0]))
            modifiers.append(
                stats.HistoSys(f"alpha{k}", counts * down[1:], counts * up[1:], codes[1])
            )
        if name == "a":
            modifiers.append(stats.ShapeSys("gamma", 0.1 * counts))
        samples.append(Sample(name, counts, 0.05 * counts, modifiers))
    return stats.TemplateModel({"region": samples})


def fit_hypotheses(likelihood, truth, hypotheses, n_toys, device, name="mu"):
    """Return the NLL, validity and fitted value of `name`, by hypothesis and toy."""
    request = (truth, 1, [({name: bounds}, {}) for bounds in hypotheses], [name])
    fits, _ = make_toy_runner(likelihood, device, None).run(request, 0, n_toys)
    return np.array([(nll, valid, values[name]) for nll, valid, values in fits]).swapaxes(0, 1)


def assert_unit_pulls(study, names):
    count = study.valid.sum()
    assert count >= 0.99 * len(study)
    for name in names:
        pulls = study.pulls(name)[study.valid]
        assert abs(pulls.mean()) < 0.1 + 3.5 / np.sqrt(count), name
        assert abs(pulls.std() - 1) < 0.03 + 3.5 / np.sqrt(2 * count), name


def assert_toys_match_single_fits(likelihood, truth, count, device):
    study = stats.toys(likelihood, truth, n_toys=count, seed=3, first_toy=5, device=device)
    for k in range(count):
        result = stats.fit(stats.generate(likelihood, truth, seed=3, toy=5 + k))
        assert (study.valid[k], study.at_limit[k]) == (result.valid, result.at_limit)
        assert (study.events[k], study.nll[k]) == (
            result.events,
            pytest.approx(result.nll, abs=1e-5),
        )
        for name, error in study.errors.items():
            assert study.values[name][k] == pytest.approx(result.values[name], abs=3e-3 * error[k])
            assert error[k] == pytest.approx(result.errors[name], rel=0.02), name


@pytest.mark.parametrize("mean", [0.3, 20, 499, 501, 1e5])
def test_counts_are_the_poisson_quantiles_of_common_deviates(mean, device):
    options = {"n_toys": 2000, "seed": 1, "device": device}
    gaussian = stats.toys(make_one_bin(1e15), fixed=["mu"], **options).events
    probabilities = ss.norm.cdf((gaussian - 1e15) / np.sqrt(1e15))
    assert ss.kstest(probabilities, "uniform").pvalue > 1e-3
    counts = stats.toys(make_one_bin(mean), {"mu": 0}, fixed=["mu"], **options).events
    assert (counts != ss.poisson.ppf(probabilities, mean)).sum() <= 1


@pytest.mark.parametrize("background", [0.0, 3.0])
@pytest.mark.parametrize("kind", ["template", "binned", "unbinned"])
def test_hypotheses_of_counting_experiment_match_closed_form(kind, background, device):
    shape = Sum([stats.Uniform(X)], yields=[MU + background])
    likelihood = {
        "template": lambda: Likelihood(make_one_bin(background), {"bin": [1]}),
        "binned": lambda: Likelihood(shape, stats.Histogram([1], {"x": [0, 10]})),
        "unbinned": lambda: Likelihood(shape, {"x": np.ones(1)}),
    }[kind]()
    hypotheses = [(0, np.inf), (2, 2), (0, 0), (0.5, 1.5)]
    nll, valid, mu = fit_hypotheses(likelihood, {"mu": 1.2}, hypotheses, 60, device)
    counts = np.array(
        [stats.generate(likelihood, {"mu": 1.2}, seed=1, toy=k).events for k in range(60)]
    )
    assert valid.all()
    assert counts.min() <= background < counts.max()
    expected_mu = np.array([np.clip(counts - background, *bounds) for bounds in hypotheses])
    expected = expected_mu + background - xlogy(counts, expected_mu + background)
    np.testing.assert_allclose(mu, expected_mu, atol=3e-3)
    np.testing.assert_allclose(nll - nll[0], expected - expected[0], atol=1e-6)
    if kind == "template":
        np.testing.assert_allclose(nll, expected + gammaln(counts + 1), atol=1e-6)


@pytest.mark.parametrize("size", [(3, 2), (11, 20), (40, 60)])
@pytest.mark.parametrize("mu", [0, 1.5])
def test_template_toys_match_single_fits(size, mu, device):
    model = make_random_model(*size)
    likelihood = Likelihood(model, stats.make_asimov(model)).with_fixed({"alpha1": 0.3})
    assert_toys_match_single_fits(likelihood, {"mu": mu, "alpha0": -0.5}, 4, device)


def test_template_toys_find_minima_at_kinks(device):
    model = make_random_model(8, 30, ("code1", "code0"))
    study = stats.toys(model, n_toys=20, seed=1, device=device)
    assert study.valid.all()
    assert any((values == 0).any() for name, values in study.values.items() if name != "mu")
    for k in range(20):
        start = {name: values[k] for name, values in study.values.items()}
        result = stats.fit(model, stats.generate(model, seed=1, toy=k), start=start, retries=0)
        assert study.nll[k] == pytest.approx(result.nll, abs=1e-5)


def test_template_toys_find_the_lower_of_two_minima(device):
    # Both variations raise the first bin, so an excess there has a minimum on each side of 0.
    nominal, down, up = np.array([[100.0, 100], [130, 95], [130, 106]])
    shift = stats.HistoSys(Parameter("alpha", 0.5, -5, 5), down, up, "code2")
    model = stats.TemplateModel({"region": [Sample("a", nominal, modifiers=[shift])]})
    study = stats.toys(model, {"alpha": -0.9}, n_toys=30, seed=1, device=device)
    alpha = np.linspace(-4, 4, 8001)[:, None]
    weight = np.where(abs(alpha) < 1, alpha**2, 2 * abs(alpha) - 1)
    means = nominal + alpha * (up - down) / 2 + weight * ((up + down) / 2 - nominal)
    assert study.valid.all()
    for k in range(30):
        data = stats.generate(model, {"alpha": -0.9}, seed=1, toy=k)
        nll = -ss.poisson.logpmf(data.counts["region"], means).sum(axis=1)
        nll -= ss.norm.logpdf(data.auxiliary["alpha"], alpha[:, 0])
        assert study.nll[k] == pytest.approx(nll.min(), abs=1e-4)


def test_template_toys_find_minima_where_an_empty_bin_expects_nothing(device):
    mu = Parameter("mu", 1, -10, 10)
    signal = Sample("signal", [2, 3], modifiers=[stats.NormFactor(mu)])
    model = stats.TemplateModel({"region": [signal, Sample("background", [3, 1])]})
    likelihood = Likelihood(model, {"region": [3, 1]})
    nll, valid, values = fit_hypotheses(likelihood, {"mu": 0}, [(-10, 10)], 30, device)
    grid = np.linspace(-1 / 3, 3, 20001)
    means = np.maximum(np.outer(grid, [2, 3]) + np.array([3, 1]), 0)
    toys = [stats.generate(model, {"mu": 0}, seed=1, toy=k).counts["region"] for k in range(30)]
    expected = np.array([-ss.poisson.logpmf(counts, means).sum(axis=1) for counts in toys])
    assert valid.all()
    assert (expected.argmin(axis=1) == 0).sum() > 3
    np.testing.assert_allclose(nll[0], expected.min(axis=1), atol=1e-5)
    np.testing.assert_allclose(values[0], grid[expected.argmin(axis=1)], atol=1e-3)
    assert_toys_match_single_fits(likelihood, {"mu": 0}, 8, device)


def test_template_toys_have_unit_pulls_on_any_device_and_in_any_batches(device):
    model, options = make_random_model(6, 4), {"truth": {"mu": 3, "alpha0": 0.5}, "seed": 2}
    study = stats.toys(model, n_toys=1500, device=device, **options)
    assert_unit_pulls(study, study.values)
    assert study.device == device
    part = stats.toys(model, n_toys=33, first_toy=700, device=device, **options)
    assert part.values["mu"].tolist() == study.values["mu"][700:733].tolist()
    on_cpu = stats.toys(model, n_toys=1500, device="cpu", **options)
    np.testing.assert_allclose(on_cpu.nll, study.nll, atol=1e-7)
    np.testing.assert_allclose(on_cpu.errors["mu"], study.errors["mu"], rtol=1e-3)
    assert "pull width" in repr(pickle.loads(pickle.dumps(study)))


def make_likelihood(kind):
    counts = np.histogram(PEAK.generate(seed=2)["x"], EDGES)[0]
    histogram = stats.Histogram(counts, {"x": EDGES})
    error = Observable("error", 0.5, 2)
    conditional = Gaussian(X, MEAN, SIGMA * error)
    errors = {"error": np.linspace(0.5, 2, 200)}
    constraints = [
        stats.Constraint([MEAN, SIGMA], [5, 0.4], covariance=[[1e-3, 8e-4], [8e-4, 1e-3]]),
        stats.PoissonConstraint(2 * BACKGROUND, 500),
        stats.LogNormalConstraint(SIGNAL, 100, 1.05),
    ]
    if kind == "unbinned":
        ranges = {"x": [(0, 2), (3, 9)]}
        return Likelihood(PEAK, PEAK.generate(seed=2), ranges=ranges, constraints=constraints)
    if kind == "conditional":
        return Likelihood(conditional, conditional.generate(200, conditions=errors, seed=1))
    if kind == "categories":
        model = stats.Simultaneous("kind", {"a": PEAK, "b": Sum([conditional], yields=[SIGNAL])})
        return Likelihood(model, model.generate(conditions=errors, seed=1))
    if kind == "binned":
        return Likelihood(PEAK, histogram, ranges={"x": (1, 10)}, constraints=constraints)
    if kind == "multinomial":
        return Likelihood(Gaussian(X, MEAN, SIGMA), histogram)
    if kind in ("poisson", "chi_square"):
        weighted = stats.Histogram(counts, {"x": EDGES}, 0.1 * counts)
        return Likelihood(PEAK, weighted, statistic=kind)
    simulated = [stats.Histogram(c, {"t": [0, 1, 2, 3]}) for c in ([200, 60, 20], [50, 150, 200])]
    templates = list(zip(simulated, [SIGNAL, BACKGROUND], strict=True))
    if kind == "templates":
        return Likelihood(templates, stats.make_asimov(templates))
    shared = Sample(
        "shared", [0.1, 0.4], modifiers=[stats.NormFactor(SIGNAL), stats.NormSys("a", 0.9, 1.1)]
    )
    first, second = (
        stats.TemplateModel({"region": [shared]}, parameters=[ALPHA]) for _ in range(2)
    )
    return sum(Likelihood(model, {"region": [3, 4]}) for model in (first, second)) + (
        make_likelihood("binned") + make_likelihood("conditional")
    )


ALPHA = Parameter("a", 0, -5, 5)
KINDS = ["unbinned", "conditional", "categories", "binned", "multinomial", "poisson", "chi_square"]


@pytest.mark.parametrize("kind", [*KINDS, "templates", "sum"])
def test_toys_of_each_kind_of_likelihood(kind, device):
    likelihood = make_likelihood(kind)
    names = [parameter.name for parameter in likelihood.parameters]
    truth = {name: x for name, x in {"mean": 5.2, "ns": 180}.items() if name in names}
    study = stats.toys(likelihood, truth, n_toys=300, seed=1, device=device)
    assert_unit_pulls(study, names)
    if kind in ("conditional", "multinomial"):
        assert set(study.events) == {likelihood.events}
    assert_toys_match_single_fits(pickle.loads(pickle.dumps(likelihood)), truth, 2, device)


def test_likelihood_ratio_of_unbinned_toys_is_half_a_chi_square(device):
    likelihood = make_likelihood("unbinned").with_fixed({"sigma": 0.5})
    nll, valid, mean = fit_hypotheses(likelihood, {}, [(5, 9), (5, 5)], 400, device, "mean")
    assert valid.all()
    statistic = 2 * (nll[1] - nll[0])
    assert statistic.min() > -1e-6
    assert ss.binomtest((mean[0] == 5).sum(), 400).pvalue > 1e-3
    assert ss.kstest(statistic[mean[0] > 5], ss.chi2(1).cdf).pvalue > 1e-3


def test_toys_do_not_depend_on_thread_count():
    initial_count, studies = femtobarn.thread_count(), []
    try:
        for count in (1, 3):
            femtobarn.set_thread_count(count)
            studies.append(stats.toys(make_likelihood("sum"), n_toys=9, seed=1, device="cpu"))
    finally:
        femtobarn.set_thread_count(initial_count)
    np.testing.assert_equal(*map(dataclasses.asdict, studies))


def test_fixed_parameters_of_shape_leave_the_toys_unchanged(device):
    width = Parameter("sigma", 0.5, 0.01, 3, fixed=True)
    options = {"n_toys": 50, "n_events": 100, "seed": 1, "device": device}
    free = stats.toys(Gaussian(X, MEAN, SIGMA), **options)
    released = stats.toys(Gaussian(X, MEAN, width), fixed={"sigma": None}, **options)
    fixed = stats.toys(Gaussian(X, MEAN, SIGMA), {"sigma": 0.5}, fixed={"sigma": 0.3}, **options)
    assert list(fixed.values) == ["mean"]
    np.testing.assert_allclose(released.values["sigma"], free.values["sigma"], atol=1e-5)
    np.testing.assert_allclose(fixed.values["mean"], free.values["mean"], atol=1e-5)
    np.testing.assert_allclose(fixed.errors["mean"], 0.03, rtol=1e-5)


@pytest.mark.parametrize("kind", ["shape", "unbinned", "binned"])
def test_generator_of_other_shape_gives_the_known_bias(kind, device):
    model, generator = Gaussian(X, MEAN, SIGMA), stats.Uniform(X, 4, Parameter("end", 7, 5, 9))
    options = {"n_toys": 100, "seed": 1, "device": device}
    if kind == "shape":
        options["n_events"] = 200
    else:
        data = generator.generate(200, {"end": 6}, seed=1)
        if kind == "binned":
            edges = np.linspace(0, 10, 101)
            data = stats.Histogram(np.histogram(data["x"], edges)[0], {"x": edges})
        model, generator = Likelihood(model, data), Likelihood(generator, data)
    study = stats.toys(model, {"end": 6.5}, generator=generator, **options)
    assert study.values["mean"].mean() == pytest.approx(5.25, abs=0.02)
    assert study.values["sigma"].mean() == pytest.approx(2.5 / np.sqrt(12), abs=0.01)
    assert "100 fits" in repr(study)
    with pytest.raises(ArgumentError, match="generator has no parameter 'mean'"):
        study.pulls("mean")


def test_generator_of_other_template_model_gives_the_known_bias(device):
    options = {"n_toys": 400, "seed": 1, "device": device}
    study = stats.toys(make_one_bin(50), {"mu": 100}, generator=make_one_bin(70), **options)
    np.testing.assert_allclose(study.values["mu"], study.events - 50, atol=1e-3)
    assert study.values["mu"].mean() == pytest.approx(120, abs=2.5)


def test_failed_fits_are_kept_as_invalid(device):
    factors = [stats.NormFactor("a"), stats.NormFactor("b")]
    model = stats.TemplateModel({"bin": [Sample("product", [30.0], modifiers=factors)]})
    study = stats.toys(model, n_toys=10, seed=1, device=device)
    assert (len(study), study.valid.sum()) == (10, 0)
    _, valid, _ = fit_hypotheses(Likelihood(model, {"bin": [9]}), {}, [(0, 9)], 10, device, "a")
    assert valid.all()


def test_toys_of_blinded_likelihood_have_no_offset():
    blinded = MEAN.blinded("phrase", scale=0.5)
    data = Gaussian(X, 5, 0.5).generate(100, seed=1)
    options = {"truth": {"mean": 4.0}, "n_toys": 5, "seed": 1}
    hidden = stats.toys(Likelihood(Gaussian(X, blinded, SIGMA), data), **options)
    plain = stats.toys(Likelihood(Gaussian(X, MEAN, SIGMA), data), **options)
    np.testing.assert_allclose(hidden.values["mean"], plain.values["mean"], atol=1e-6)
    assert hidden.truth == plain.truth
    fixed = Likelihood(Gaussian(X, blinded, SIGMA), data).with_fixed({"mean": 5.1})
    assert "mean" not in stats.toys(fixed, n_toys=1).truth


def test_unusable_arguments_are_refused():
    model, binned = make_one_bin(1), make_likelihood("binned")
    for arguments, options, message in [
        ((model, {"nu": 1}), {}, "no parameter 'nu'"),
        ((model, {"mu": np.nan}), {}, "'mu'"),
        ((model,), {"fixed": {"nu": 1}}, "fixed has the name 'nu'"),
        ((PEAK,), {"fixed": {"mean": 20}}, "outside the limits of 'mean'"),
        ((model,), {"n_events": 5}, "n_events applies only to a shape"),
        ((model,), {"generator": PEAK}, "only one of model and generator"),
        ((model,), {"generator": binned}, "another kind of data"),
        ((model,), {"generator": make_random_model(3, 2)}, "no channel 'bin' with 1 bins"),
        ((make_likelihood("poisson"),), {"generator": binned}, "does not predict the bins"),
        ((binned,), {"generator": binned + binned}, "2 data sets"),
        ((PEAK,), {"generator": Gaussian(Observable("y", 0, 1), 0, 1)}, "observable 'x'"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.toys(*arguments, n_toys=2, **options)
