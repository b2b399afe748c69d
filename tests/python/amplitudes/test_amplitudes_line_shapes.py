"""Line shapes, symmetrisation and conjugation against the formulas of isobar_reference.py."""

import itertools

import isobar_reference as reference
import mpmath
import numpy as np
import pytest
from isobar_reference import BPLUS, D0, K0, KAON, PI0, PION
from scipy.interpolate import CubicSpline

from femtobarn import amplitudes as amp
from femtobarn import stats

KS_PI_PI = (D0, (K0, PION, PION))
PLOT = amp.DalitzPlot(*KS_PI_PI)
POINTS = reference.draw_points(*KS_PI_PI, 50)
S23, Q23, _, _ = POINTS.boost_to_pair((2, 3))


def evaluate_wave(line_shape, pair=(2, 3), spin=0, values=None, points=POINTS, **options):
    """Return the values of one wave with the coefficient 1."""
    plot = amp.DalitzPlot(points.parent_mass, points.masses, options.pop("identical", None))
    waves = [amp.Wave("wave", line_shape, pair, spin), amp.Wave("flat", amp.NonResonant())]
    model = amp.Isobar(plot, waves, **options)
    return amp.compute_amplitudes(model, points.columns, values)["wave"]


def assert_close(computed, expected, tolerance=1e-11):
    expected = np.asarray(expected, complex)
    np.testing.assert_allclose(computed, expected, 0, tolerance * abs(expected).max())


@pytest.mark.parametrize("spin", range(7))
@pytest.mark.parametrize("pair", [(1, 2), (2, 1), (3, 1), (2, 3)])
def test_breit_wigner_with_both_barriers(spin, pair):
    computed = evaluate_wave(amp.BreitWigner(1.1, 0.2), pair, spin, radius=2.5, parent_radius=4)
    assert_close(computed, reference.compute_resonance(POINTS, pair, spin, 1.1, 0.2, 2.5, 4))


def test_massless_daughter():
    points = reference.draw_points(3.0969, (0, PI0, PI0), 50)
    computed = evaluate_wave(amp.BreitWigner(0.78, 0.1), (1, 2), 1, points=points)
    assert_close(computed, reference.compute_resonance(points, (1, 2), 1, 0.78, 0.1))


@pytest.mark.parametrize("is_free", [False, True])
def test_generalised_lass(is_free):
    arguments = {"f": 0.96, "phase_f": 0.3, "r": 1.2, "phase_r": -1.9}
    f, phase_f, r, phase_r = arguments.values()
    given = [stats.Parameter(*item) if is_free else item[1] for item in arguments.items()]

    def line(s, q, _, loss):
        background = np.arctan2(q, 1 / 0.22 - 15 * q**2 / 2) + phase_f
        resonance = np.arctan2(loss, 1.42**2 - s)
        resonant = r * np.sin(resonance) * np.exp(1j * (resonance + phase_r + 2 * background))
        return np.sqrt(s) / q * (f * np.sin(background) * np.exp(1j * background) + resonant)

    computed = evaluate_wave(amp.GeneralisedLass(1.42, 0.25, 0.22, -15, *given), (1, 2))
    assert_close(computed, reference.compute_resonance(POINTS, (1, 2), 0, 1.42, 0.25, line=line))


def test_lass_cutoff():
    points = reference.draw_points(BPLUS, (KAON, PION, PION), 50)
    s, q, _, _ = points.boost_to_pair((1, 3))
    waves = [
        evaluate_wave(amp.Lass(1.425, 0.27, cutoff=cutoff), (1, 3), points=points)
        for cutoff in (None, 1.8)
    ]
    background = np.sqrt(s) / (1 / 2.07 + 1.66 * q**2 - 1j * q)
    assert_close(waves[0] - waves[1], np.where(s > 1.8**2, background, 0))


def test_rho_omega_with_free_mixing():
    def line(s, _, __, loss):
        rho, omega = 1 / (0.775**2 - s - 1j * loss), 1 / (0.78**2 - s - 0.78j * 0.009)
        coupling = 0.003 * (0.775 + 0.78)
        return rho * (1 + coupling * (0.4 - 0.7j) * omega) / (1 - coupling**2 * rho * omega)

    mixing = amp.Cartesian("b", 0.4 - 0.7j)
    shape = amp.RhoOmega(amp.BreitWigner(0.775, 0.15), 0.78, 0.009, mixing, 0.003)
    expected = reference.compute_resonance(POINTS, (2, 3), 1, 0.775, 0.15, line=line)
    assert_close(evaluate_wave(shape, spin=1), expected)


def test_k_matrix_is_exact_at_its_poles():
    beta = [8.5j, 12.2 + 5j, -29 + 1j, 10 - 3j, 2]
    phi = [-4 - 6j, -20 - 11j, 3j, 40, -7 + 7j]
    squares = np.array([mass**2 for mass in reference.K_MATRIX_POLES])
    s23 = np.concatenate([squares, squares + 1e-7, [0.09, 0.9, 0.999, 1.001, 2.5, 9]])
    masses = (PION, PION, PION)
    points = reference.draw_points(BPLUS, masses, 1)
    points.columns = dict.fromkeys(["s12", "s13"], (BPLUS**2 + 3 * PION**2 - s23) / 2)
    free_beta = [amp.Cartesian(f"beta{k}", value) for k, value in enumerate(beta)]
    shape = amp.KMatrix(free_beta, phi, stats.Parameter("pole", -0.07))
    computed = evaluate_wave(shape, values={"pole": -0.5}, points=points)
    with mpmath.workdps(60):
        expected = [reference.compute_k_matrix(s * (1 + 3e-16), beta, phi, -0.5) for s in s23]
    assert_close(computed, expected)


@pytest.mark.parametrize("knot_count", [2, 3, 4, 9])
@pytest.mark.parametrize(("variable", "ends"), [("m", "not-a-knot"), ("s", "natural")])
def test_spline_matches_scipy(knot_count, variable, ends):
    rng = np.random.default_rng(knot_count)
    knots = 0.4 + 0.8 * np.linspace(0, 1, knot_count) ** 1.5
    values = rng.normal(size=(knot_count, 2)) @ [1, 1j]
    x = np.sqrt(S23) if variable == "m" else S23

    def interpolate(heights):
        return np.nan_to_num(CubicSpline(knots, heights, bc_type=ends, extrapolate=False)(x))

    given = [amp.Cartesian(f"v{k}", v) if k % 3 else v for k, v in enumerate(values)]
    options = {"variable": variable, "ends": ends}
    assert_close(evaluate_wave(amp.Spline(knots, given, **options)), interpolate(values))
    magnitudes = [stats.Parameter(f"r{k}", abs(v)) for k, v in enumerate(values)]
    polar = amp.Spline(knots, magnitudes=magnitudes, phases=np.angle(values), **options)
    expected = interpolate(abs(values)) * np.exp(1j * interpolate(np.angle(values)))
    assert_close(evaluate_wave(polar), expected)


def test_linear_and_constant_splines():
    knots, values = [0.2, 0.7, 0.9, 1.5], np.array([1, 2j, -1, 0.5 + 1j])
    linear = evaluate_wave(amp.Spline(knots, values, interpolation="linear"))
    assert_close(linear, np.interp(np.sqrt(S23), knots, values))
    steps = evaluate_wave(amp.Spline(knots, values[:3], interpolation="constant"))
    assert_close(steps, values[np.searchsorted(knots, np.sqrt(S23)) - 1])


def test_spline_does_not_depend_on_its_position():
    """GooFit issue 381."""
    spline = amp.Spline([0.25, 0.6, 1, 1.4], [1, 2j, -1, 1j])
    waves = [
        amp.Wave("spline", spline, (2, 3)),
        amp.Wave("rho", amp.BreitWigner(0.77, 0.15), (2, 3), 1),
    ]
    first, last = (
        amp.Isobar(PLOT, order).density(POINTS.columns) for order in (waves, waves[::-1])
    )
    assert_close(first, last)


def test_flatte_denominator():
    """GooFit pull request 383."""
    channels = [(0.3, PION, 0.547862), (0.2, KAON, K0)]
    loss = sum(g * np.sqrt(1 - (a + b) ** 2 / S23 + 0j) for g, a, b in channels)
    assert_close(1 / evaluate_wave(amp.Flatte(0.98, channels=channels)), 0.98**2 - S23 - 1j * loss)


def test_non_resonant_forms():
    s13, _, _, _ = POINTS.boost_to_pair((1, 3))
    s12, q, p, cosine = POINTS.boost_to_pair((1, 2))
    assert_close(evaluate_wave(amp.NonResonant(0.7, "power")), S23**-0.7)
    vector = evaluate_wave(amp.NonResonant(0.3), (1, 2), 1, spin_factor="zemach")
    assert_close(vector, -2 * p * q * cosine * np.exp(-0.3 * s12))
    assert_close(evaluate_wave(amp.NonResonant(), (1, 2), 1, spin_factor="legendre"), -2 * cosine)
    assert_close(evaluate_wave(amp.NonResonant(), None, identical=(2, 3)), np.ones(50))
    both = evaluate_wave(amp.NonResonant(0.3, "exponential_sum"), None, identical=(2, 3))
    assert_close(both, np.exp(-0.3 * s12) + np.exp(-0.3 * s13))


def test_formula_lines_equal_the_built_in_shape():
    mass, width = stats.Parameter("m0", 0.8), stats.Parameter("g", 0.1)
    values = {"m0": 0.9, "g": 0.2}
    expected = evaluate_wave(
        amp.BreitWigner(mass, width, running_width=False), spin=2, values=values
    )
    for shape in (
        amp.FormulaLine("1 / (m0^2 - s - 1j * m0 * g)", mass, width, mass=mass),
        amp.FormulaLine("1 / (mass^2 - m^2 - 1j * mass * gamma)", mass=mass, gamma=width),
        amp.FormulaLine(lambda s: 1 / (mass**2 - s - 1j * mass * width), mass=mass),
    ):
        assert_close(evaluate_wave(shape, spin=2, values=values), expected)
    assert_close(evaluate_wave(amp.FormulaLine("q * m", m=2)), 2 * Q23)


@pytest.mark.parametrize("identical", [(1, 2), (3, 1), (1, 2, 3)])
@pytest.mark.parametrize(("pair", "spin"), [((2, 3), 1), ((3, 2), 3), ((1, 2), 2), ((3, 1), 0)])
def test_identical_particles(identical, pair, spin):
    points = reference.draw_points(BPLUS, (PION, PION, PION), 30)
    shape = amp.BreitWigner(1.3, 0.2)
    options = {"points": points, "identical": identical}
    if spin % 2 and set(pair) <= set(identical):
        with pytest.raises(ValueError, match="wave 'wave' is forbidden"):
            evaluate_wave(shape, pair, spin, **options)
        return
    expected = []
    for order in itertools.permutations(identical):
        exchanged = [dict(zip(identical, order, strict=True)).get(k, k) for k in pair]
        expected.append(reference.compute_resonance(points, exchanged, spin, 1.3, 0.2))
    assert_close(evaluate_wave(shape, pair, spin, **options), sum(expected))
    assert_close(evaluate_wave(shape, pair, spin, symmetrise=False, **options), expected[0])


def test_formula_of_the_plot_is_symmetrised():
    shape = amp.FormulaLine(PLOT.s12 + 2j * PLOT.s23)
    expected = POINTS.columns["s12"] + POINTS.columns["s13"] + 4j * S23
    assert_close(evaluate_wave(shape, None, identical=(2, 3)), expected)


def test_conjugate_mirrors_the_model():
    """AmpGen issue 21: the radii are not the default ones."""
    waves = [
        amp.Wave("K*", amp.BreitWigner(0.892, 0.05), (3, 1), 1, radius=3.3),
        amp.Wave("rho", amp.GounarisSakurai(0.775, 0.15), (2, 3), 1, 0.3j, parent_radius=2),
        amp.Wave("formula", amp.FormulaLine(PLOT.s12), coefficient=amp.Polar("c", 1 + 1j)),
    ]
    model = amp.Isobar(PLOT, waves, radius=0.7, parent_radius=6)
    mirrored = {"s12": POINTS.columns["s13"], "s13": POINTS.columns["s12"]}
    computed = amp.compute_amplitudes(model.conjugate((2, 3)), POINTS.columns)
    for name, expected in amp.compute_amplitudes(model, mirrored).items():
        assert_close(computed[name], expected)


@pytest.mark.parametrize("convention", ["goofit", "laura"])
@pytest.mark.parametrize("start", [0.97 * 2 * KAON, 0.99])
@pytest.mark.parametrize("spin", [0, 1])
def test_mass_crosses_threshold_without_a_spike(convention, start, spin):
    """AmpForm issues 235 and 474."""
    decay = 1.9683, (PION, KAON, KAON)
    mass = stats.Parameter("mass", start)
    waves = [
        amp.Wave("BreitWigner", amp.BreitWigner(mass, 0.05), (2, 3), spin),
        amp.Wave("Flatte", amp.Flatte(mass, 0.165, 0.69), (2, 3)),
    ]
    model = amp.Isobar(amp.DalitzPlot(*decay), waves, convention, normalise_waves=False)
    points = reference.draw_points(*decay, 20).columns
    masses = [*np.linspace(0.985, 0.99, 51), 0.5, 1.9, 3]
    scan = np.array([amp.compute_intensity(model, points, {"mass": m}) for m in masses])
    assert np.isfinite(scan).all()
    assert abs(np.diff(np.log(scan[:51]), axis=0)).max() < 0.1
