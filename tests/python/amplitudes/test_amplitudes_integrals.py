"""The quadrature of the Dalitz plot, against a brute-force rule with far more points."""

import numpy as np
import pytest
from integral_reference import (
    B_MASS,
    KAON,
    PION,
    compute_norm,
    compute_overlaps,
    compute_s13_limits,
    compute_s23,
    compute_square_coordinates,
    grade_around,
    make_beauty_model,
    make_charm_model,
    make_charm_plot,
    make_gauss_rule,
    make_moving_beauty_model,
    make_reference_points,
)

import femtobarn
from femtobarn import amplitudes as amp
from femtobarn import stats

TOLERANCE = 1e-6
RHO, F0 = grade_around(0.7758, 0.3), grade_around(0.98, 0.044)
PHI = grade_around(1.019461, 0.004249)
PHI_AND_CHI = np.append(PHI, grade_around(3.4147, 0.0108))


def assert_accurate_overlaps(model, values=None, **edges):
    points, weights = make_reference_points(model.plot, **edges)
    overlaps = compute_overlaps(model, points, weights, values).real
    norm = compute_norm(model, points, values)
    fractions = amp.compute_fit_fractions(model, values)
    interference = np.asarray(fractions.interference)
    matrix = np.diag(list(fractions.values.values())) + (interference + interference.T) / 2
    scales = np.sqrt(np.outer(np.diag(overlaps), np.diag(overlaps)))
    assert np.abs((norm * matrix - overlaps) / scales).max() < TOLERANCE


def make_line_model(line, plot=None, pair=(2, 3), spin=0):
    waves = [
        amp.Wave("line", line, pair, spin, 1),
        amp.Wave("flat", amp.NonResonant(), coefficient=0.3 + 0.4j),
    ]
    return amp.Isobar(plot or make_charm_plot(), waves)


def test_broad_resonances_in_all_pairs():
    assert_accurate_overlaps(make_charm_model(), s12=RHO, s13=RHO, s23=np.append(RHO, F0))


def test_narrow_resonances_of_identical_particles():
    assert_accurate_overlaps(make_beauty_model(), s13=PHI_AND_CHI, s23=PHI_AND_CHI, order=6)


def test_narrow_resonance_in_all_three_pairs():
    plot = amp.DalitzPlot(2.6, [KAON] * 3)
    line = amp.BreitWigner(1.019461, 0.004249)
    waves = [
        amp.Wave(f"phi{index}", line, pair, 1, 1j**index)
        for index, pair in enumerate([(1, 2), (2, 3), (3, 1)])
    ]
    assert_accurate_overlaps(amp.Isobar(plot, waves), s12=PHI, s13=PHI, s23=PHI, order=6)


@pytest.mark.parametrize("pair", [(1, 2), (2, 3)], ids=["12", "23"])
def test_threshold_cusps(pair):
    line = amp.Flatte(0.965, channels=[(0.165, PION, PION), (0.7, KAON, KAON)])
    edges = np.append(grade_around(2 * KAON, 3e-5), grade_around(0.975, 0.05))
    assert_accurate_overlaps(make_line_model(line, pair=pair), **{"s{}{}".format(*pair): edges})


@pytest.mark.parametrize("interpolation", ["cubic", "linear"])
def test_spline_knots(interpolation):
    knots = np.linspace(0.4, 1.6, 13)
    values = np.exp(1j * np.arange(13) ** 1.5) * np.linspace(1, 2, 13)
    line = amp.Spline(knots, list(values), interpolation=interpolation)
    assert_accurate_overlaps(make_line_model(line), s23=knots**2)


@pytest.mark.parametrize("masses", [(0, 0, PION), (0, PION, PION), (0, 0, 0)], ids=str)
def test_massless_daughters(masses):
    line = amp.BreitWigner(0.4, 0.02, running_width=False)
    model = make_line_model(line, amp.DalitzPlot(0.958, masses), (1, 3))
    assert_accurate_overlaps(model, s13=grade_around(0.4, 0.02))


@pytest.mark.parametrize(
    ("formula", "mass", "width"),
    [
        ("1e-3 / (1.21 - s - 1.1e-4j)", 1.1, 1e-4),
        ("30 * exp(-0.5 * ((m - 0.9137) / 2e-4) ** 2)", 0.9137, 2e-4),
        ("where(abs(m - 1.3) < 1e-3, 20, 0)", 1.3, 0),
    ],
    ids=["pole", "gaussian", "window"],
)
def test_undeclared_peaks_of_formulas(formula, mass, width):
    edges = grade_around(mass, width) if width else np.square([mass - 1e-3, mass + 1e-3])
    model = make_line_model(amp.FormulaLine(formula), pair=(1, 3))
    assert_accurate_overlaps(model, s13=edges)


def test_kink_at_the_symmetry_line():
    plot = amp.DalitzPlot(B_MASS, [PION] * 3, identical=(1, 2))
    model = amp.Isobar(plot, [amp.Wave("broad", amp.NonResonant(0.3, "exponential_min"))])
    assert_accurate_overlaps(model, cosines=[0], s13=np.arange(1, 27, 2), s23=np.arange(1, 27, 2))


def test_values_far_from_the_start_get_another_rule():
    model = make_moving_beauty_model(1.03, 0.02)
    values = {"mass": 1.019461, "width": 0.004249}
    assert_accurate_overlaps(model, values, s13=PHI_AND_CHI, s23=PHI_AND_CHI, order=6)


def assert_accurate_norm(model, compute_efficiency, **edges):
    points, weights = make_reference_points(model.plot, **edges)
    efficiency = compute_efficiency(points)
    expected = compute_overlaps(model, points, weights * efficiency).sum().real
    assert compute_norm(model, points, None, efficiency) == pytest.approx(expected, rel=TOLERANCE)


def test_vetoes_in_two_pairs():
    model = make_charm_model(vetoes=[((1, 2), 1.2, 1.25), ((1, 3), 0.75, 0.76)])

    def is_accepted(points):
        m12, m13 = np.sqrt(points["s12"]), np.sqrt(points["s13"])
        return ~(((m12 > 1.2) & (m12 < 1.25)) | ((m13 > 0.75) & (m13 < 0.76)))

    s12, s13 = np.append(RHO, [1.2**2, 1.25**2]), np.append(RHO, [0.75**2, 0.76**2])
    assert_accurate_norm(model, is_accepted, s12=s12, s13=s13, s23=F0, order=8)


def test_steps_on_the_plain_plot():
    edges = np.linspace(0, 3.1, 13)
    values = np.random.default_rng(1).uniform(0.2, 1, (12, 12))
    model = make_charm_model(efficiency=amp.DalitzMap(values, {"s12": edges, "s13": edges}))

    def look_up(points):
        return values[tuple(np.digitize(points[name], edges) - 1 for name in ("s12", "s13"))]

    assert_accurate_norm(model, look_up, s12=edges, s13=edges, s23=F0, panel_count=80, order=8)


def test_steps_on_the_square_plot():
    plot, edges = make_charm_plot(), np.linspace(0, 1, 11)
    values = np.random.default_rng(2).uniform(0.2, 1, (10, 10))
    efficiency = amp.DalitzMap(values, {"m_prime": edges, "theta_prime": edges})
    lower, upper = plot.get_mass_range((1, 2))
    s12 = (lower + (upper - lower) * (1 + np.cos(np.pi * edges)) / 2) ** 2

    def look_up(points):
        coordinates = compute_square_coordinates(plot, points)[:2]
        return values[tuple(np.digitize(axis, edges) - 1 for axis in coordinates)]

    model = make_charm_model(efficiency=efficiency)
    assert_accurate_norm(model, look_up, s12=s12, s23=F0, cosines=np.cos(np.pi * edges), order=8)


def compute_flat_norm(efficiency):
    """Return the integral of `efficiency`, which must be 1 far from the centre of the plot."""
    model = amp.Isobar(
        make_charm_plot(), [amp.Wave("flat", amp.NonResonant())], efficiency=efficiency
    )
    return 1 / model.density({"s12": [2.3], "s13": [0.5]})[0]


@pytest.mark.parametrize("radius", [0.3, 0.02])
def test_step_along_a_circle(radius):
    plot = make_charm_plot()
    is_in_circle = (plot.s12 - 1) ** 2 + (plot.s13 - 1.2) ** 2 < radius**2
    expected = make_reference_points(plot)[1].sum() + 20 * np.pi * radius**2
    norm = compute_flat_norm(stats.where(is_in_circle, 21, 1))
    assert norm == pytest.approx(expected, rel=TOLERANCE)


def test_narrow_peak_in_two_dimensions():
    plot = make_charm_plot()
    x, y = (plot.s12 - 1.03) / 2e-3, (plot.s13 - 1.21) / 3e-3
    norm = compute_flat_norm(1 + 1e4 * stats.exp(-0.5 * (x * x + y * y) + 0.6 * x * y))
    expected = make_reference_points(plot)[1].sum() + 1e4 * 2 * np.pi * 6e-6 / 0.8
    assert norm == pytest.approx(expected, rel=TOLERANCE)


def test_steps_in_the_angles_of_two_pairs():
    plot = make_charm_plot()
    cuts = [plot.get_cos_helicity(pair) > 0.8 for pair in [(1, 2), (1, 3)]]
    norms = [compute_flat_norm(1 + cut) for cut in cuts]
    # A cut on the cosine keeps a fixed fraction of phase space.
    area = make_reference_points(plot)[1].sum()
    assert norms == pytest.approx([1.1 * area] * 2, rel=TOLERANCE)
    assert compute_flat_norm(1 + cuts[0] + 2 * cuts[1]) == pytest.approx(1.3 * area, rel=TOLERANCE)


def test_fit_ranges_and_partial_integrals():
    model = make_charm_model()
    points, weights = make_reference_points(
        model.plot, s12=np.append(RHO, [0.5, 1, 2]), s13=np.append(RHO, 1.5), s23=F0, order=8
    )
    contents = amp.compute_intensity(model, points, device="cpu") * weights
    s12, s13 = points["s12"], points["s13"]
    in_ranges = ((s12 < 0.5) | (s12 > 1)) & (s13 < 1.5)
    x, y = model.observables
    ranges = {"s12": [(x.lower, 0.5), (1, x.upper)], "s13": (y.lower, 1.5)}
    expected = contents[in_ranges].sum() / contents.sum()
    assert model.integral(ranges) == pytest.approx(expected, rel=TOLERANCE)
    expected = contents[in_ranges & (s12 > 2)].sum() / contents[in_ranges].sum()
    part = model.integral({"s12": (2, x.upper)}, ranges=ranges)
    assert part == pytest.approx(expected, rel=TOLERANCE)


def test_marginal_density():
    model = make_beauty_model()
    s12 = np.array([2.0, 10.0, 20.0, 22.8])
    low, high = compute_s13_limits(model.plot, s12[:, None])
    mirrored = compute_s23(model.plot, {"s12": s12[:, None], "s13": PHI_AND_CHI})
    edges = np.hstack(
        [np.tile(PHI_AND_CHI, (4, 1)), mirrored, np.linspace(low, high, 20)[..., 0].T]
    )
    s13, weights = make_gauss_rule(np.sort(np.clip(edges, low, high)), 10)
    densities = model.density({"s12": s12.repeat(s13.shape[1]), "s13": s13.ravel()})
    expected = (densities.reshape(s13.shape) * weights).sum(axis=1)
    assert model.density({"s12": s12}) == pytest.approx(expected, rel=TOLERANCE)
    assert model.density({"s13": [1.04]}) > 0


def test_binned_fit_matches_the_unbinned_fit():
    rho = amp.BreitWigner(0.7758, 0.1503)
    waves = [
        amp.Wave("rho+", rho, (1, 2), 1, 1),
        amp.Wave("rho-", rho, (3, 1), 1, amp.Cartesian("rho-", 0.7 + 0.3j)),
    ]
    model = amp.Isobar(make_charm_plot(), waves)
    events = model.generate(20_000, seed=3)
    edges = {x.name: np.linspace(x.lower, x.upper, 13) for x in model.observables}
    counts = np.histogram2d(events["s12"], events["s13"], list(edges.values()))[0]
    binned = stats.fit(model, stats.Histogram(counts, edges), device="cpu")
    unbinned = stats.fit(model, events, device="cpu")
    assert binned.valid
    for name, value in unbinned.values.items():
        assert abs(binned.values[name] - value) < 2.5 * binned.errors[name]


def test_product_in_the_same_observable_is_normalised_on_the_plot():
    model = make_charm_model()
    product = stats.Product([model, stats.Gaussian(model.plot.s13, 1.0, 0.7)])
    points, weights = make_reference_points(model.plot, s12=RHO, s13=RHO, s23=F0)
    assert product.density(points) @ weights == pytest.approx(1, rel=TOLERANCE)


def test_rule_is_independent_of_the_thread_count():
    point = {"s12": [10.0], "s13": [1.04]}
    original_count = femtobarn.thread_count()
    try:
        densities = []
        for count in (1, 3):
            femtobarn.set_thread_count(count)
            densities.append(make_beauty_model().density(point, device="cpu")[0])
    finally:
        femtobarn.set_thread_count(original_count)
    assert densities[0] == densities[1]


@pytest.mark.parametrize(
    ("formula", "message"),
    [("1 / (1.21 - s)", "does not converge|evaluations|infinite"), ("sqrt(1.21 - s)", "(?i)nan")],
    ids=["pole", "undefined"],
)
def test_singular_waves_are_refused(formula, message):
    with pytest.raises(femtobarn.ArgumentError, match=message):
        make_line_model(amp.FormulaLine(formula)).density({"s12": [1.0], "s13": [1.5]})
