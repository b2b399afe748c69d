"""Likelihoods of isobar models: derivatives, efficiencies, CP violation and pulls."""

import isobar_reference as reference
import mpmath
import numpy as np
import pytest
from isobar_reference import D0, K0, PION
from pipipi0_model import MASSES, make_model
from scipy.interpolate import CubicSpline, RegularGridInterpolator

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp

PLOT = amp.DalitzPlot(D0, MASSES)
POINTS = reference.draw_points(D0, MASSES, 200)
FLAT = amp.Wave("flat", amp.NonResonant())
RHO = amp.BreitWigner(0.775, 0.15)


def test_norm_of_sixteen_waves():
    model = make_model()
    ratio = amp.compute_intensity(model, POINTS.columns) / model.density(POINTS.columns)
    np.testing.assert_allclose(ratio, 214.500022, 1e-6)


@pytest.mark.parametrize("convention", ["goofit", "laura"])
def test_derivatives_match_high_precision_differences(convention, device):
    """A Sample makes the norm a finite sum, which mpmath evaluates exactly."""
    starts = {"mass": 0.78, "width": 0.16, "radius": 1.7, "parent": 3, "re": 0.5, "im": -0.3}
    mass, width, radius, parent, re, im = (stats.Parameter(*item) for item in starts.items())
    shape = amp.BreitWigner(mass, width)
    waves = [
        amp.Wave("vector", shape, (1, 2), 1),
        amp.Wave("tensor", shape, (3, 2), 2, stats.ComplexExpr(re, im)),
        amp.Wave("formula", amp.FormulaLine(lambda s: stats.exp(1j * re * s)), (1, 3), 0, 0.7j),
    ]
    with mpmath.workdps(40):
        data, sample = (reference.draw_points(D0, MASSES, 3, seed, exact=True) for seed in (2, 3))

        def compute_intensity(points, mass, width, radius, parent, re, im):
            arguments = mass, width, radius, parent
            vector = reference.compute_resonance(points, (1, 2), 1, *arguments)
            tensor = reference.compute_resonance(points, (3, 2), 2, *arguments)
            formula = reference.exp(1j * re * points.boost_to_pair((1, 3))[0])
            return abs(vector + (re + 1j * im) * tensor + 0.7j * formula) ** 2

        def compute_nll(values):
            arguments = [np.array([value], object) for value in values]
            norm = compute_intensity(sample, *arguments).sum()
            return -reference.log(compute_intensity(data, *arguments) / norm).sum()

        gradient, hessian = reference.differentiate(compute_nll, list(starts.values()))
    options = {"spin_factor": "goofit", "normalise_waves": False}
    efficiency = amp.Sample(sample.columns)
    model = amp.Isobar(PLOT, waves, convention, radius, parent, efficiency=efficiency, **options)
    likelihood = stats.Likelihood(model, data.columns, device=device)
    order = [list(starts).index(parameter.name) for parameter in likelihood.parameters]
    np.testing.assert_allclose(likelihood.grad(likelihood.start), gradient[order], 1e-10)
    np.testing.assert_allclose(likelihood.hess(likelihood.start), hessian[order][:, order], 1e-9)


def test_derivatives_of_every_line_shape():
    """The values are tested elsewhere, so differences of the library's own likelihood suffice."""
    parameters = []

    def free(start):
        parameters.append(stats.Parameter(f"p{len(parameters)}", start))
        return parameters[-1]

    knots = [0.25, 0.8, 1.2, 1.8]
    shapes = [
        (amp.RhoOmega(amp.GounarisSakurai(free(0.77), free(0.15)), 0.8, 0.1, free(9) * 1j), 1),
        (amp.BreitWigner(free(1.9), free(0.3)), 2),
        (amp.Flatte(free(0.97), free(0.17), free(0.7)), 0),
        (amp.GeneralisedLass(free(1.4), 0.3, free(2), free(3), 1, free(0.2)), 0),
        (amp.Pole(free(0.5), free(0.3)), 0),
        (amp.KMatrix([free(1)], [free(0.5)], free(-0.2)), 0),
        (amp.Spline(knots, magnitudes=[1, free(2), 1, 1], phases=[0, 1, free(2), 2]), 0),
    ]
    waves = [amp.Wave(f"w{k}", shape, (2, 3), spin) for k, (shape, spin) in enumerate(shapes)]
    likelihood = stats.Likelihood(amp.Isobar(PLOT, waves, "laura", 1.5, 4), POINTS.columns)
    start, step = likelihood.start, 1e-4

    def differentiate(function):
        def compute_difference(shift):
            return function(start + shift) - function(start - shift)

        shifts = step * np.eye(len(start))
        return [
            (8 * compute_difference(h) - compute_difference(2 * h)) / (12 * step) for h in shifts
        ]

    np.testing.assert_allclose(likelihood.grad(start), differentiate(likelihood), 1e-6, 1e-6)
    np.testing.assert_allclose(likelihood.hess(start), differentiate(likelihood.grad), 1e-6, 1e-5)


def evaluate_efficiency(efficiency, plot=PLOT):
    """Return the efficiency at `POINTS`, up to a factor."""
    return amp.Isobar(plot, [FLAT], efficiency=efficiency).density(POINTS.columns)


def assert_proportional(computed, expected):
    np.testing.assert_allclose(computed / computed.sum(), expected / expected.sum(), 1e-9)


@pytest.mark.parametrize("interpolation", ["constant", "linear", "cubic"])
@pytest.mark.parametrize("is_square", [False, True])
def test_efficiency_map(interpolation, is_square):
    s, _, _, cosine = POINTS.boost_to_pair((3, 2))
    if is_square:
        edges = {"m_prime": np.linspace(0, 1, 6), "theta_prime": np.linspace(0, 1, 5) ** 2}
        m_prime = np.arccos(2 * (np.sqrt(s) - 2 * PION) / (D0 - sum(MASSES)) - 1) / np.pi
        coordinates = [m_prime, np.arccos(cosine) / np.pi]
    else:
        edges = {"s23": np.linspace(0, 3, 6), "s12": 3 * np.linspace(0, 1, 5) ** 2}
        coordinates = [s, POINTS.columns["s12"]]
    values = np.random.default_rng(1).uniform(0.8, 1, (5, 4))
    first, second = centres = [(axis[1:] + axis[:-1]) / 2 for axis in edges.values()]
    if interpolation == "constant":
        expected = values[tuple(np.array(list(map(np.digitize, coordinates, edges.values()))) - 1)]
    elif interpolation == "linear":
        clipped = [np.clip(x, c[0], c[-1]) for x, c in zip(coordinates, centres, strict=True)]
        expected = RegularGridInterpolator(centres, values)(np.transpose(clipped))
    else:
        rows = CubicSpline(first, values)(coordinates[0])
        expected = np.diag(CubicSpline(second, rows, axis=1)(coordinates[1]))
    efficiency = amp.DalitzMap(values, edges, (3, 2), interpolation)
    assert_proportional(evaluate_efficiency(efficiency), expected)


def test_empty_bins_outside_the_plot_do_not_lower_the_efficiency():
    edges = np.linspace(0, 3, 7)
    values = np.where(np.add.outer(edges[:-1], edges[:-1]) < 3.1, 0.5, 0)
    values[0, 0] = np.nan
    efficiency = amp.DalitzMap(values, {"s12": edges, "s13": edges}, interpolation="cubic")
    assert_proportional(evaluate_efficiency(efficiency), np.ones(200))


def test_forms_of_the_efficiency():
    s12, s13 = POINTS.columns.values()
    assert_proportional(evaluate_efficiency("1 + s12 * s13"), 1 + s12 * s13)
    assert_proportional(evaluate_efficiency(stats.Exponential(PLOT.s12, -1)), np.exp(-s12))
    histogram = stats.Histogram([[1, 2], [3, 4]], {"s13": [0, 1, 3], "s12": [0, 2, 3]})
    assert_proportional(evaluate_efficiency(histogram), 1.0 + 2 * (s13 > 1) + (s12 > 2))


def test_efficiency_with_a_condition_is_normalised_for_each_event():
    time = stats.Observable("t", 0, 5)
    model = amp.Isobar(PLOT, [FLAT], efficiency=1 - 0.1 * PLOT.s12 * stats.exp(-time))
    nodes, weights = reference.make_quadrature(D0, MASSES, 40)
    times = np.linspace(0, 2, 200)
    norms = weights.sum() - 0.1 * weights @ nodes.columns["s12"] * np.exp(-times)
    expected = (1 - 0.1 * POINTS.columns["s12"] * np.exp(-times)) / norms
    np.testing.assert_allclose(model.density(POINTS.columns | {"t": times}), expected, 1e-6)


def test_veto_applies_to_both_pairs_of_identical_particles():
    plot = amp.DalitzPlot(D0, MASSES, (2, 3))
    density = amp.Isobar(plot, [FLAT], vetoes=[((1, 2), 0.7, 1)]).density(POINTS.columns)
    is_vetoed = [(s > 0.49) & (s < 1) for s in POINTS.columns.values()]
    np.testing.assert_array_equal(density == 0, is_vetoed[0] | is_vetoed[1])


def test_box_around_the_plot_and_two_decays():
    """GooFit issues 261 and 262."""
    box = [stats.Observable(name, 0, 3) for name in ("s12", "s13")]
    decays = [(D0, MASSES), (D0, (K0, PION, PION))]
    wave = amp.Wave("rho", RHO, (2, 3), 1, amp.Cartesian("rho", 0.5j))
    models = [amp.Isobar(amp.DalitzPlot(*decay, None, box), [FLAT, wave]) for decay in decays]
    grid = dict(zip(["s12", "s13"], np.mgrid[0:3:31j, 0:3:31j].reshape(2, -1), strict=True))
    alone = amp.Isobar(PLOT, [FLAT, wave])
    np.testing.assert_allclose(models[0].density(grid), alone.density(grid), 1e-6, equal_nan=False)

    samples = [model.generate(n, seed=n) for model, n in zip(models, (1000, 3000), strict=True)]
    expected = sum(stats.Likelihood(*pair)(0.1, 0.4) for pair in zip(models, samples, strict=True))
    data = {name: np.concatenate([sample[name] for sample in samples]) for name in ("s12", "s13")}
    for labels in ([0, 1], [1, 0]):
        both = stats.Simultaneous("k", dict(zip(labels, models, strict=True)))
        likelihood = stats.Likelihood(both, data | {"k": np.repeat(labels, (1000, 3000))})
        assert likelihood(0.1, 0.4) == pytest.approx(expected, rel=1e-12)


def make_charge_pair():
    waves = [
        amp.Wave("rho", RHO, (2, 3), 1, amp.CpCartesian("rho", 1, 0.1, fixed=True)),
        amp.Wave("flat", amp.NonResonant(), None, 0, amp.CpCartesian("flat", 2j, 0.3 - 0.2j)),
    ]
    plus = amp.Isobar(PLOT, waves)
    return amp.ChargePair(plus, plus.conjugate(), stats.Observable("charge", -1, 1))


def test_charge_pair_has_one_norm():
    def compute_intensity(points, charge):
        rho = reference.compute_resonance(points, (2, 3), 1, 0.775, 0.15)
        return abs((1 + 0.1 * charge) * rho + 2j + charge * (0.3 - 0.2j)) ** 2

    nodes, weights = reference.make_quadrature(D0, MASSES)
    norms = [weights @ compute_intensity(nodes, charge) for charge in (1, -1)]
    charges = np.resize([1.0, -1.0], 200)
    pair = make_charge_pair()
    expected = compute_intensity(POINTS, charges) / sum(norms)
    np.testing.assert_allclose(pair.density(POINTS.columns | {"charge": charges}), expected, 1e-6)
    assert pair.integral({"charge": (0, 1)}) == pytest.approx(norms[0] / sum(norms), rel=1e-6)
    asymmetry = pair.children[0].waves[0].arguments["coefficient"].asymmetry.evaluate()
    assert asymmetry == pytest.approx((0.9**2 - 1.1**2) / (0.9**2 + 1.1**2))


@pytest.mark.parametrize("labels", [(0.0, 1.0), (-211.0, 211.0)])
def test_charges_other_than_plus_and_minus_one_are_refused(labels, device):
    data = POINTS.columns | {"charge": np.resize(labels, 200)}
    with pytest.raises(ArgumentError, match="column 'charge' has no rows of the model's category"):
        stats.fit(make_charge_pair(), data, device=device)


def test_charge_pair_with_a_background(device):
    pair = make_charge_pair()
    charges = stats.Formula(pair.charge, 1 - stats.Parameter("asymmetry", 0.3) * pair.charge)
    background = stats.Product([amp.Background(pair.children[0]), charges])
    model = stats.Sum([background, pair], fractions=[stats.Parameter("fraction", 0.2, 0, 1)])
    data = model.generate(20_000, seed=1)
    assert set(data["charge"]) == {-1, 1}
    result = stats.fit(model, data, device=device)
    assert result.valid
    for parameter in model.parameters:
        pull = result.values[parameter.name] - parameter.start
        assert abs(pull) <= 4 * result.errors[parameter.name]


@pytest.mark.parametrize("has_free_shapes", [False, True])
def test_unit_pulls(has_free_shapes):
    """The three rho waves are large enough for Gaussian errors at this size."""
    model = make_model(wave_count=3, has_free_shapes=has_free_shapes)
    reference.assert_unit_pulls(stats.toys(model, n_toys=30, n_events=10_000, seed=1))
