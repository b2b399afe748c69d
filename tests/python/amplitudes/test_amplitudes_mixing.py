"""Mixing against the time evolution of the amplitude, smeared and normalised numerically."""

import isobar_reference as reference
import mpmath
import numpy as np
import pytest
from isobar_reference import D0, KAON, PI0, PION
from pipipi0_model import MASSES, make_model

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp

PLOT = amp.DalitzPlot(D0, MASSES)
WIDE = (0.9, 0.5)  # a broad resonance, for which a coarse quadrature is exact
MODEL_WAVES = [
    amp.Wave("rho", amp.BreitWigner(*WIDE), (1, 2), 1),
    amp.Wave("flat", amp.NonResonant(), coefficient=1 + 2j),
]
MODEL = amp.Isobar(PLOT, MODEL_WAVES)
POINTS = reference.draw_points(D0, MASSES, 6)
NODES, WEIGHTS = reference.make_quadrature(D0, MASSES, 50)
TAG = stats.Observable("tag", -1, 1)
ERROR = stats.Observable("error", 0.05, 0.25)
TIME = stats.Observable("t", -2, 10)


def compute_amplitudes(points):
    """Return the amplitude of MODEL and its mirror image."""
    waves = [reference.compute_resonance(points, pair, 1, *WIDE) for pair in ((1, 2), (1, 3))]
    return np.array(waves) + 1 + 2j


def make_time_rule(lower, upper, panel_count):
    nodes, weights = np.polynomial.legendre.leggauss(12)
    edges = np.linspace(lower, upper, panel_count + 1)
    half_width = (edges[1] - edges[0]) / 2
    times = edges[:-1, None] + half_width * (nodes + 1)
    return times.ravel(), np.tile(half_width * weights, panel_count)


def compute_evolution(times, tau, x, y, q_over_p, is_antimeson):
    """Return the factors of A and of Abar at each time, from the two mass eigenstates."""
    first, second = (np.exp(-(1 + sign * (y + 1j * x)) * times / (2 * tau)) for sign in (1, -1))
    same, other = (first + second) / 2, (first - second) / 2
    return np.array([other / q_over_p, same] if is_antimeson else [same, other * q_over_p])


def compute_rate_matrices(times, gaussians, flavours, tau, q_over_p):
    """Return a matrix M for each measured time, such that the rate is conj(a) M a."""
    true_times, kernel = times[:, None], np.ones((len(times), 1)) * (times[:, None] >= 0)
    if gaussians:
        true_times, kernel = [], []
        unit_nodes, unit_weights = make_time_rule(0, 1, 8)
        for fraction, mean, sigma in gaussians:
            lower, upper = (np.maximum(times[:, None] - mean + k * sigma, 0) for k in (-9, 9))
            true_times.append(lower + (upper - lower) * unit_nodes)
            gaussian = np.exp(-0.5 * ((times[:, None] - mean - true_times[-1]) / sigma) ** 2)
            kernel.append(fraction / sigma * gaussian * (upper - lower) * unit_weights)
        true_times, kernel = np.hstack(true_times), np.hstack(kernel)
    total = 0
    for is_antimeson, (probability, x, y) in enumerate(flavours):
        factors = compute_evolution(true_times, tau, x, y, q_over_p, is_antimeson)
        total += probability * np.einsum("atk,btk,tk->tab", factors.conj(), factors, kernel)
    return total


def compute_density(index, time, limits, sign=1, efficiency=None, **evolution):
    """Return the normalised density at `time` and at the point `index`."""
    efficiency = efficiency or (lambda s12, t: 1 + 0 * s12 * t)
    lower = limits[0] if evolution["gaussians"] else max(limits[0], 0)
    times, time_weights = make_time_rule(lower, limits[1], 120)
    amplitudes = compute_amplitudes(NODES) * [[1], [sign]]
    products = (amplitudes.conj()[:, None] * amplitudes * WEIGHTS).reshape(4, -1)
    overlaps = efficiency(NODES.columns["s12"], times[:, None]) @ products.T
    norm = time_weights @ (compute_rate_matrices(times, **evolution).reshape(-1, 4) * overlaps)
    amplitude = compute_amplitudes(POINTS)[:, index] * [1, sign]
    rate = amplitude.conj() @ compute_rate_matrices(np.array([time]), **evolution)[0] @ amplitude
    return (efficiency(POINTS.columns["s12"][index], time) * rate / norm.sum()).real


CONDITIONS = {
    "t": np.array([0.3, 0.35, 0.9, 1.4, 2.2, 2.9]),
    "error": np.array([0.05, 0.25, 0.1, 0.2, 0.15, 0.06]),
    "tag": np.array([1.0, -1, 0, 1, -1, -1]),
    "eta": np.array([0.1, 0.2, 0.5, 0, 0.4, 0.3]),
}


@pytest.mark.parametrize("limits", [(-2, 10), (0.2, 3)], ids=["wide", "cut"])
@pytest.mark.parametrize("gaussian_count", [0, 1, 2])
@pytest.mark.parametrize(
    ("tau", "x", "y"), [(0.41, 0.004, 0.006), (1.5, 26.8, -0.07)], ids=["charm", "Bs"]
)
def test_density(tau, x, y, gaussian_count, limits):
    def list_gaussians(error):
        return [[], [(1, 0, error)], [(0.8, -0.02, 0.9 * error), (0.2, 0.3 * error, 0.3)]][
            gaussian_count
        ]

    gaussians = list_gaussians(ERROR)
    mixing = amp.Mixing(
        *(MODEL, stats.Observable("t", *limits), tau, x, y, -1, 0.9 + 0.3j),
        resolution=[sigma for _, _, sigma in gaussians],
        resolution_fractions=[fraction for fraction, _, _ in gaussians[:-1]],
        resolution_means=[mean for _, mean, _ in gaussians],
        tag=TAG,
        mistag=0.02 + 0.9 * stats.Observable("eta", 0, 0.5),
        delta_x=0.002,
        delta_y=-0.003,
    )
    computed = mixing.density(POINTS.columns | CONDITIONS)
    for index in (0, 2, 4):
        time, error, tag, eta = (column[index] for column in CONDITIONS.values())
        mistag = 0.02 + 0.9 * eta
        meson = {1: 1 - mistag, 0: 0.5, -1: mistag}[tag]
        flavours = [(meson, x + 0.002, y - 0.003), (1 - meson, x - 0.002, y + 0.003)]
        options = {"gaussians": list_gaussians(error), "flavours": flavours, "tau": tau}
        expected = compute_density(index, time, limits, -1, q_over_p=0.9 + 0.3j, **options)
        assert computed[index] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("has_resolution", [False, True])
def test_efficiency_that_does_not_factorise(has_resolution):
    """GooFit issue 345."""
    time = stats.Observable("t", 0, 4)
    x = stats.Parameter("x", 0.3)
    model = amp.Isobar(PLOT, MODEL_WAVES, efficiency=1 - 0.1 * PLOT.s12 * stats.exp(-time / 0.41))
    resolution = [ERROR] * has_resolution
    mixing = amp.Mixing(model, time, 0.41, x, 0.2, 1, resolution=resolution, efficiency=1 + time)
    expected = [
        compute_density(
            *(index, CONDITIONS["t"][index], (0, 4), 1),
            lambda s12, t: (1 - 0.1 * s12 * np.exp(-t / 0.41)) * (1 + t),
            gaussians=[(1, 0, CONDITIONS["error"][index])] * has_resolution,
            flavours=[(1, 0.3, 0.2)],
            tau=0.41,
            q_over_p=1,
        )
        for index in range(2)
    ]
    data = {name: column[:2] for name, column in (POINTS.columns | CONDITIONS).items()}
    np.testing.assert_allclose(mixing.density(data), expected, 1e-6)
    assert stats.Likelihood(mixing, data)(0.3) == pytest.approx(-np.log(expected).sum(), abs=2e-6)


def test_equal_amplitudes_decay_with_one_eigenstate():
    mixing = amp.Mixing(MODEL, stats.Observable("t", 0, 30), 0.41, 0.7, 0.3, conjugate=MODEL)
    rate = 1.3 / 0.41
    expected = MODEL.density(POINTS.columns) * rate * np.exp(-rate * CONDITIONS["t"])
    np.testing.assert_allclose(mixing.density(POINTS.columns | CONDITIONS), expected, 1e-9)
    np.testing.assert_allclose(mixing.density(POINTS.columns), MODEL.density(POINTS.columns), 1e-9)
    marginal = mixing.density({"t": CONDITIONS["t"]})
    np.testing.assert_allclose(marginal, rate * np.exp(-rate * CONDITIONS["t"]), 1e-9)


@pytest.mark.parametrize("has_free_scale", [False, True])
def test_derivatives_match_high_precision_differences(has_free_scale, device):
    starts = {"tau": 0.5, "x": 0.8, "y": 0.2, "phase": 0.4} | (
        {"scale": 1.1} if has_free_scale else {}
    )
    times = CONDITIONS["t"][:2] - [0.4, 0]
    with mpmath.workdps(40):
        data, sample = (reference.draw_points(D0, MASSES, 2, seed, exact=True) for seed in (2, 3))
        at_data, at_sample = compute_amplitudes(data), compute_amplitudes(sample)

        def compute_nll(values):
            tau, x, y, phase, scale = [*values, 1][:5]

            def compute_rate(amplitudes, transform):
                a, b = amplitudes[0], amplitudes[1] * mpmath.expj(phase)
                terms = [
                    (abs(a + b) ** 2, 1 + y),
                    (abs(a - b) ** 2, 1 - y),
                    (2 * (a + b).conjugate() * (a - b), 1 - 1j * x),
                ]
                return sum((factor * transform(rate / tau)).real for factor, rate in terms)

            nll = 0
            for k, time in enumerate(times):
                sigma = scale * mpmath.mpf(CONDITIONS["error"][k])

                def smear(rate, t=time, sigma=sigma):
                    argument = (rate * sigma - t / sigma) / mpmath.sqrt(2)
                    return mpmath.exp(rate * (rate * sigma**2 / 2 - t)) * mpmath.erfc(argument) / 2

                def integrate(rate, smear=smear, sigma=sigma):
                    return (mpmath.ncdf(3 / sigma) - smear(rate, 3)) / rate

                norm = sum(compute_rate(amplitudes, integrate) for amplitudes in at_sample.T)
                nll -= mpmath.log(compute_rate(at_data[:, k], smear) / norm)
            return nll

        gradient, hessian = reference.differentiate(compute_nll, list(starts.values()))
    tau, x, y, phase, scale = [*(stats.Parameter(*item) for item in starts.items()), 1][:5]
    model = amp.Isobar(PLOT, MODEL_WAVES, efficiency=amp.Sample(sample.columns))
    time = stats.Observable("t", -4, 3)
    mixing = amp.Mixing(model, time, tau, x, y, 1, stats.polar(1, phase), [scale * ERROR])
    columns = data.columns | {"t": times, "error": CONDITIONS["error"][:2]}
    likelihood = stats.Likelihood(mixing, columns, device=device)
    order = [list(starts).index(parameter.name) for parameter in likelihood.parameters]
    np.testing.assert_allclose(likelihood.grad(likelihood.start), gradient[order], 1e-9)
    np.testing.assert_allclose(likelihood.hess(likelihood.start), hessian[order][:, order], 1e-8)


def test_unit_pulls():
    tau, x, y = (stats.Parameter(*item) for item in [("tau", 0.41), ("x", 0.004), ("y", 0.006)])
    mixing = amp.Mixing(make_model(wave_count=3), TIME, tau, x, y, 1, resolution=[ERROR], tag=TAG)
    conditions = {"error": np.linspace(0.05, 0.25, 100), "tag": np.resize([1.0, -1.0], 100)}
    study = stats.toys(mixing, n_toys=30, n_events=3000, seed=1, conditions=conditions)
    reference.assert_unit_pulls(study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conjugate_sign": None}, "`conjugate_sign` is missing"),
        ({"conjugate_sign": 2}, "`conjugate_sign` is 2"),
        ({"tau": -1}, "tau is -1"),
        ({"y": 1.5}, "`y` is 1.5"),
        ({"mistag": 30}, "`mistag` is 30"),
        ({"q_over_p": 0}, "q_over_p is 0"),
        ({"tag": stats.Observable("tag", 0, 1)}, "0 means an untagged meson"),
        ({"resolution": [0.1, 0.2]}, "one fraction fewer"),
        ({"resolution": [0.1 * TIME]}, "`resolution` depends on 't'"),
        ({"efficiency": 1 / (1 + PLOT.s12 * TIME**2)}, "does not factorise"),
        ({"exchange": (1, 2)}, "a particle and its antiparticle"),
        ({"model": stats.Uniform(PLOT.s12)}, "must be an amplitude model"),
        ({"model": amp.Isobar(amp.DalitzPlot(D0, (KAON, PION, PI0)), MODEL_WAVES)}, "`conjugate`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_argument_is_refused(options, message):
    arguments = {"model": MODEL, "t": TIME, "tau": 0.41, "x": 0, "y": 0, "conjugate_sign": 1}
    with pytest.raises(ArgumentError, match=message):
        amp.Mixing(**(arguments | options))
