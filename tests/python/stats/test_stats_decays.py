"""OscillatingDecay and BSpline against plain quadrature and SciPy."""

import functools
import pickle

import decay_reference as reference
import mpmath
import numpy as np
import pytest
import scipy.interpolate
import scipy.stats

from femtobarn import ArgumentError, stats
from femtobarn.stats import BSpline, Category, Observable, OscillatingDecay, Parameter

ERROR = Observable("error", 0, 0.15)
MISTAG = Observable("mistag", 0, 0.5)
TAG = Category("tag", [-1, 0, 1])
KNOTS = [0.2, 0.6, 1.5, 4.0]
EVENTS = {
    "t": np.array([0.21, 0.3, 0.55, 1.3, 2.9, 5.8]),
    "error": np.array([0.14, 0.02, 0.06, 0.14, 0.02, 0.06]),
    "mistag": np.array([0.1, 0.3, 0.0, 0.45, 0.2, 0.35]),
    "tag": np.array([1, -1, 0, -1, 1, 1]),
}


def compute_turn_on(t, slope):
    return (slope * t) ** 2 / (1 + (slope * t) ** 2)


def compute_spline(t, coefficients, knots=KNOTS, degree=3):
    padded_knots = np.pad(knots, degree, "edge")
    spline = scipy.interpolate.BSpline(padded_knots, coefficients, degree)
    return spline(np.clip(t, knots[0], knots[-1]))


def compute_rate(u, dilution, tau, delta_m, delta_gamma, s):
    even = np.cosh(delta_gamma * u / 2) - 0.4 * np.sinh(delta_gamma * u / 2)
    odd = 0.3 * np.cos(delta_m * u) + s * np.sin(delta_m * u)
    return np.exp(-np.abs(u) / tau) * (even + dilution * odd)


@pytest.mark.parametrize("sides", ["positive", "negative", "both"])
@pytest.mark.parametrize("acceptance", ["none", "formula", "spline"])
@pytest.mark.parametrize("resolution", ["none", "fixed", "per_event"])
def test_density_equals_quadrature(sides, acceptance, resolution, device):
    t = Observable("t", -4, 6)
    cuts = {"positive": (0, np.inf), "negative": (-np.inf, 0), "both": (-np.inf, 0, np.inf)}[sides]
    width = ERROR if resolution == "per_event" else 0.1
    smearing = {"sigmas": [width, 2.5 * width], "fractions": [0.7], "means": [0.02, 0.3 * width]}
    coefficients = [0.2, 0.5, 0.9, 1.0, 1.1, 0.8]
    efficiency, compute_efficiency = {
        "none": (1, np.ones_like),
        "formula": (compute_turn_on(t, 1.8), lambda x: compute_turn_on(x, 1.8)),
        "spline": (BSpline(t, KNOTS, coefficients), lambda x: compute_spline(x, coefficients)),
    }[acceptance]
    model = OscillatingDecay(
        t, 1.5, 9, 0.3, sinh=-0.4, cos=0.3 * TAG, sin=0.6 * TAG, acceptance=efficiency,
        sides=sides, **({} if resolution == "none" else smearing),
    )  # fmt: skip
    times = np.array([-3.5, -0.3, -0.04, 0.03, 0.25, 5.5])
    for tag, error in [(1, 0.03), (-1, 0.15)]:
        source = functools.partial(
            compute_rate, dilution=tag, tau=1.5, delta_m=9, delta_gamma=0.3, s=0.6
        )
        sigma = error if resolution == "per_event" else 0.1

        def compute_density(x, source=source, sigma=sigma):
            if resolution == "none":
                return compute_efficiency(x) * source(x) * (cuts[0] < x) * (x < cuts[-1])
            core = reference.convolve(source, x, sigma, 0.02, cuts)
            tail = reference.convolve(source, x, 2.5 * sigma, 0.3 * sigma, cuts)
            return compute_efficiency(x) * (0.7 * core + 0.3 * tail)

        expected = compute_density(times) / reference.integrate(compute_density, -4, 6, KNOTS, 10)
        points = {"t": times, "tag": np.full(6, tag), "error": np.full(6, error)}
        np.testing.assert_allclose(model.density(points, device=device), expected, 1e-8, 1e-16)


@functools.cache
def compute_reference_derivatives(lower, has_acceptance, are_tags_modelled):
    def compute_nll(values):
        tau, delta_m, delta_gamma, s, scale, bias, *slope = values
        nll = 0
        for time, error, mistag, tag in zip(
            *(column[:3] for column in EVENTS.values()), strict=True
        ):

            def compute_density(x, tag=tag, error=error, mistag=mistag):
                def source(u):
                    return compute_rate(u, tag * (1 - 2 * mistag), tau, delta_m, delta_gamma, s)

                smeared = reference.convolve(source, x, scale * error, bias, reach=9)
                return smeared * (compute_turn_on(x, slope[0]) if has_acceptance else 1)

            normalised = functools.partial(compute_density, tag=0 if are_tags_modelled else tag)
            norm = reference.integrate(normalised, lower, 3, panel_count=2)
            nll -= np.log(compute_density(time) / norm / (3 if are_tags_modelled else 1))
        return nll

    start = np.array([1.5, 5, 0.3, 0.6, 1.2, 0.01] + [1.8] * has_acceptance)
    steps = np.array([1, 1, 1, 1, 1, 0.05, 1])[: len(start)] * 3e-4
    return compute_nll(start), *reference.differentiate(compute_nll, start, steps)


@pytest.mark.parametrize(
    ("lower", "has_acceptance", "are_tags_modelled"),
    [(-3, False, False), (0.2, False, True), (0.2, True, False)],
)
def test_derivatives_equal_finite_differences(lower, has_acceptance, are_tags_modelled, device):
    t = Observable("t", lower, 3)
    starts = {"tau": 1.5, "dm": 5, "dg": 0.3, "s": 0.6, "scale": 1.2, "bias": 0.01, "slope": 1.8}
    p = {name: Parameter(name, start, start / 2, start * 1.2) for name, start in starts.items()}
    dilution = TAG * (1 - 2 * MISTAG)
    model = OscillatingDecay(
        t, p["tau"], p["dm"], p["dg"], sinh=-0.4, cos=0.3 * dilution, sin=p["s"] * dilution,
        sigmas=[p["scale"] * ERROR], means=[p["bias"]],
        acceptance=compute_turn_on(t, p["slope"]) if has_acceptance else 1,
        observables=[TAG] if are_tags_modelled else [],
    )  # fmt: skip
    events = {name: column[:3] for name, column in EVENTS.items()}
    likelihood = stats.Likelihood(model, events, device=device)
    nll, gradient, hessian = compute_reference_derivatives(lower, has_acceptance, are_tags_modelled)
    assert [parameter.name for parameter in model.parameters] == list(starts)[: len(gradient)]
    assert likelihood(likelihood.start) == pytest.approx(nll, abs=1e-9)
    np.testing.assert_allclose(likelihood.grad(likelihood.start), gradient, 1e-6, 1e-8)
    np.testing.assert_allclose(likelihood.hess(likelihood.start), hessian, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("lower", "upper", "tau", "sigma"),
    [
        (-1, 10, 1.5, 1e-9),
        (-1, 10, 1.5, 0.03),
        (-300, 300, 1.5, 100),
        (-5, 5, 1e-7, 1),
        (-1, 10, 1e13, 0.03),
        (2000, 2010, 1.5, 0.05),
        (-6, -5, 1.5, 0.1),
    ],
)
@pytest.mark.parametrize("has_acceptance", [False, True])
def test_far_tails_and_extreme_widths(lower, upper, tau, sigma, has_acceptance, device):
    t = Observable("t", lower, upper)
    acceptance = 1 + 0 * t if has_acceptance else 1
    model = OscillatingDecay(t, tau, 17.77, cos=0.8, sigmas=[sigma], acceptance=acceptance)
    times = np.linspace(lower, upper, 12)
    with mpmath.workdps(60):
        rates = {1: 1 / mpmath.mpf(tau), 0.8: 1 / mpmath.mpf(tau) - 17.77j}

        def smear(rate, x):
            argument = (rate * sigma - mpmath.mpf(x) / sigma) / mpmath.sqrt(2)
            return mpmath.exp((rate * sigma) ** 2 / 2 - rate * x) * mpmath.erfc(argument) / 2

        sign = 1 if lower > 0 else -1
        ends = [mpmath.ncdf(-sign * mpmath.mpf(end) / sigma) for end in (lower, upper)]
        norm = sum(
            weight * (sign * (ends[0] - ends[1]) + smear(rate, lower) - smear(rate, upper)) / rate
            for weight, rate in rates.items()
        ).real
        expected = [
            float(sum(weight * smear(rate, x) for weight, rate in rates.items()).real / norm)
            for x in times.tolist()
        ]
    np.testing.assert_allclose(model.density({"t": times}, device=device), expected, 1e-8, 1e-280)


def test_condition_outside_its_range_is_not_clamped():
    t = Observable("t", 0.2, 6)

    def make_model(error):
        return OscillatingDecay(t, 1.5, 5, cos=0.9, sigmas=[error], acceptance=t / (1 + t))

    points = {"t": [0.5, 0.5], "error": [0.4, 0.1]}
    expected = [make_model(error).density({"t": [0.5]})[0] for error in points["error"]]
    np.testing.assert_allclose(make_model(ERROR).density(points), expected, 1e-9)


def test_angles_are_normalised_with_the_time():
    t, c = Observable("t", -0.5, 8), Observable("c", -1, 1)
    model = OscillatingDecay(
        t, 1.5, 3, 0.4, cosh=1 + c * c, sinh=c * c, sin=0.5 * c * TAG, sigmas=[0.1],
        observables=[c, TAG],
    )  # fmt: skip

    def integrate(function):
        def source(u):
            return np.exp(-u / 1.5) * function(0.2 * u)

        return reference.integrate(lambda x: reference.convolve(source, x, 0.1), -0.5, 8)

    even, odd = integrate(np.cosh), integrate(np.sinh)
    expected = (1.25 * even + 0.25 * odd) / (8 / 3 * even + 2 / 3 * odd)
    assert model.density({"c": [0.5]})[0] == pytest.approx(expected, 1e-9)


def make_full_model():
    t, mass = Observable("t", 0.2, 10), Observable("mass", 5.2, 5.6)
    efficiency = Parameter("efficiency", 0.7, 0, 1)
    probability = stats.where(TAG == 0, 1 - efficiency, efficiency / 2)
    coefficients = [Parameter("c0", 0.2, 0, 3), Parameter("c1", 0.6, 0, 3), 0.9, 1, 1, 1]
    decay = OscillatingDecay(
        t, Parameter("tau", 1.5, 0.5, 3), Parameter("dm", 17.77, 17, 18.5), cosh=probability,
        cos=probability * TAG * (1 - 2 * MISTAG), sigmas=[Parameter("scale", 1.2, 0.5, 3) * ERROR],
        acceptance=BSpline(t, KNOTS, coefficients), observables=[TAG],
    )  # fmt: skip
    background = [stats.Exponential(mass, -2), stats.Exponential(t, -1.5), stats.Uniform(TAG)]
    signal = [stats.Gaussian(mass, Parameter("mean", 5.37, 5.3, 5.5), 0.02), decay]
    yields = [Parameter("signal", 4000, 0, 1e5), Parameter("background", 2000, 0, 1e5)]
    return stats.Sum([stats.Product(signal), stats.Product(background)], yields=yields)


def make_conditions(count):
    random = np.random.default_rng(1)
    return {"error": random.uniform(0.02, 0.07, count), "mistag": random.uniform(0, 0.4, count)}


def test_fit_of_generated_tags_recovers_the_parameters(device):
    model = make_full_model()
    events = model.generate(6000, seed=2, conditions=make_conditions(6000))
    counts = [np.count_nonzero(events["tag"] == value) for value in TAG.values]
    expected = 4000 * np.array([0.35, 0.3, 0.35]) + 2000 / 3
    assert scipy.stats.chisquare(counts, expected).pvalue > 1e-3
    result = stats.fit(model, events, device=device)
    assert result.valid
    for parameter in model.parameters:
        pull = (result.values[parameter.name] - parameter.start) / result.errors[parameter.name]
        assert abs(pull) < 3.5


def test_toys_have_unit_pulls(device):
    t = Observable("t", -8, 8)
    dilution = TAG * (1 - 2 * MISTAG)
    model = OscillatingDecay(
        t, 1.5, 0.5, sin=Parameter("s", 0.4, -1, 1) * dilution, sigmas=[5 * ERROR], sides="both",
        observables=[TAG],
    )  # fmt: skip
    study = stats.toys(
        model, n_toys=200, n_events=600, seed=3, conditions=make_conditions(600), device=device
    )
    pulls = study.pulls("s")
    assert abs(pulls.mean()) < 0.25
    assert 0.85 < pulls.std() < 1.15


def test_model_survives_pickle_and_hs3(tmp_path):
    model = make_full_model()
    points = EVENTS | {"mass": np.linspace(5.3, 5.4, 6)}
    stats.write_hs3(tmp_path / "model.json", model)
    for restored in pickle.loads(pickle.dumps(model)), stats.read_hs3(tmp_path / "model.json"):
        assert repr(TAG) in map(repr, restored.observables)
        np.testing.assert_allclose(restored.density(points), model.density(points), 1e-12)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_b_spline_equals_scipy(degree, device):
    x = Observable("x", 0, 5)
    values = np.random.default_rng(degree).uniform(0.1, 1, len(KNOTS) + degree - 1)
    coefficients = [Parameter(f"c{k}", value) if k % 2 else value for k, value in enumerate(values)]
    spline = functools.partial(compute_spline, coefficients=values, degree=degree)
    points = np.linspace(0, 5, 23)
    np.testing.assert_allclose(
        BSpline(x, KNOTS, coefficients, degree).density({"x": points}, device=device),
        spline(points) / reference.integrate(spline, 0, 5, KNOTS),
        1e-12,
    )


T = Observable("t", 0, 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lifetime": -1}, "lifetime is -1; it must be positive"),
        ({"cos": T}, "cos depends on the time 't'"),
        ({"sigmas": [0]}, "sigma is 0; it must be positive"),
        ({"sigmas": [1, 2]}, "2 sigmas, 0 fractions"),
        ({"means": [1]}, "no sigmas"),
        ({"sides": "left"}, "sides is 'left'"),
        ({"acceptance": "t"}, "'acceptance' is a string"),
        ({"acceptance": stats.Uniform(ERROR)}, "observable other than 't'"),
        ({"cosh": 0}, "coefficients are all 0"),
        ({"t": TAG}, "t is the Category 'tag'"),
    ],
)
def test_invalid_decay_is_refused(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        OscillatingDecay(**{"t": T, "lifetime": 1} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1, 1]), "with 2 knots and degree 3, give 4"),
        (([1, 0], [1] * 4), "finite and ascend"),
        (([0], [1] * 3), "has 1 knots"),
        (([0, 1], [1], 0), "degree is 0"),
    ],
)
def test_invalid_b_spline_is_refused(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        BSpline(T, *arguments)
