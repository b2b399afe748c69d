"""Densities in several observables that are cut off at curved boundaries."""

import numpy as np
import pytest
import stats_reference as reference

from femtobarn import stats, to_numpy
from femtobarn.stats import Formula, Observable, Parameter

X, Y = Observable("x", -3, 3), Observable("y", -3, 3)
LENS_AREA = 2 * np.pi / 3 - np.sqrt(3) / 2
CLIPPED_DISC_AREA = 3.5**2 * (np.pi - 4 * np.arccos(3 / 3.5)) + 12 * np.sqrt(3.5**2 - 9)


@pytest.mark.parametrize(
    ("text", "point", "integral"),
    [
        ("x*x + y*y < 4", (0, 0), 4 * np.pi),
        ("x*x + y*y < 12.25", (0, 0), CLIPPED_DISC_AREA),
        ("sqrt((x - 0.3)^2 + (y + 0.7)^2) <= 1.5", (0, 0), 2.25 * np.pi),
        ("(x - 1.234)^2 + (y + 2.1)^2 < 1e-8", (1.234, -2.1), 1e-8 * np.pi),
        ("(x*x + y*y < 4) * (x*x + y*y > 3.99)", (1.999, 0), 0.01 * np.pi),
        ("x*x + 1.9*x*y + y*y < 0.5", (0, 0), 0.5 * np.pi / np.sqrt(1 - 0.95**2)),
        ("(x*x + y*y < 1) * ((x - 0.6)^2 + (y - 0.8)^2 < 1)", (0.3, 0.4), LENS_AREA),
        ("(x*x + y*y < 4) * (y > 0.3*x)", (0, 1), 2 * np.pi),
        ("abs(y) < sqrt(4 - x*x)", (0, 0), 4 * np.pi),
        ("(y < sqrt(1e-4 - (x-1)^2)) * (y > -sqrt(1e-4 - (x-1)^2))", (1, 0), 1e-4 * np.pi),
        ("(y > x*x) * (y < 1)", (0, 0.5), 4 / 3),
        ("x^4 + y^4 < 1", (0, 0), 3.708149354602744),
        ("exp(-x*x - y*y) > 0.5", (0, 0), np.pi * np.log(2)),
        ("abs(x) + abs(y - 0.1) < 1.7", (0, 0), 2 * 1.7**2),
        ("(x > 1) * (y > 1) * (x + y < 2.001)", (1.0001, 1.0001), 0.5e-6),
        ("y < sin(3*x + 1) + 0*x", (0, -2), 18 + (np.cos(-8) - np.cos(10)) / 3),
        ("sqrt(max(1 - (x*x + y*y) / 4, 0))", (0, 0), 8 * np.pi / 3),
        ("where(x*x + y*y < 4, exp(-x*x - y*y), 0)", (0, 0), np.pi * (1 - np.exp(-4))),
    ],
)
def test_integral_inside_boundary(text, point, integral):
    for observables in ([X, Y], [Y, X]):
        density = Formula(observables, text).density({"x": [point[0]], "y": [point[1]]})
        assert 1 / density[0] == pytest.approx(integral, rel=1e-9)


def test_volume_of_ellipsoid():
    z = Observable("z", -1, 2)
    model = Formula([X, Y, z], (X - 0.5) ** 2 + Y * Y / 4 + 4 * z * z + 0.5 * Y * z < 1)
    density = model.density({"x": [0.5], "y": [0.0], "z": [0.0]})
    assert 1 / density[0] == pytest.approx(4 * np.pi / 3 / np.sqrt(1 - 1 / 16), rel=1e-8)


def compute_dalitz_limits(s12, parent, m1, m2, m3, sqrt):
    energy2 = (s12 - m1**2 + m2**2) / (2 * sqrt(s12))
    energy3 = (parent**2 - s12 - m3**2) / (2 * sqrt(s12))
    momentum2, momentum3 = sqrt(energy2**2 - m2**2), sqrt(energy3**2 - m3**2)
    return [(energy2 + energy3) ** 2 - (momentum2 + sign * momentum3) ** 2 for sign in (1, -1)]


@pytest.mark.parametrize("boundary_form", ["limits", "determinant"])
def test_dalitz_plot_with_resonance(boundary_form):
    masses = parent, m1, m2, m3 = 1.865, 0.494, 0.14, 0.135
    s12, s23 = Observable("s12", 0.3, 3.2), Observable("s23", 0.01, 2)
    if boundary_form == "limits":
        lower, upper = compute_dalitz_limits(s12, *masses, stats.sqrt)
        is_inside = (s23 > lower) * (s23 < upper)
    else:
        p12, p23 = (s12 - m1**2 - m2**2) / 2, (s23 - m2**2 - m3**2) / 2
        p13 = (parent**2 - s12 - s23 + m2**2) / 2
        gram = (m1 * m2 * m3) ** 2 + 2 * p12 * p23 * p13
        is_inside = gram > (m1 * p23) ** 2 + (m2 * p13) ** 2 + (m3 * p12) ** 2

    def compute_resonance(s):
        return 1 / ((s - 0.8) ** 2 + 0.002)

    def compute_marginal(s):
        lower, upper = compute_dalitz_limits(s, *masses, lambda v: np.sqrt(np.maximum(v, 0)))
        return (upper - lower) * compute_resonance(s)

    norm = reference.integrate(compute_marginal, (m1 + m2) ** 2, (parent - m3) ** 2, [0.8])
    model = Formula([s12, s23], is_inside * compute_resonance(s12))
    points = np.array([0.5, 0.8, 2.9])
    np.testing.assert_allclose(
        model.density({"s12": points}), compute_marginal(points) / norm, 1e-8
    )


def sample_disc(rng, count, radius):
    distance, angle = radius * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
    return {"x": distance * np.cos(angle), "y": distance * np.sin(angle)}


def test_free_radius_converges_to_outermost_event(device):
    events = sample_disc(np.random.default_rng(1), 500, 1.7)
    model = Formula([X, Y], Parameter("radius", 2, 1, 3) ** 2 > X * X + Y * Y)
    result = stats.fit(model, events, device=device)
    assert result.valid
    assert result.values["radius"] == pytest.approx(np.hypot(*events.values()).max(), abs=1e-4)


def test_free_radius_of_density_that_falls_to_zero():
    events = sample_disc(np.random.default_rng(2), 3000, 2)
    squared_radii = events["x"] ** 2 + events["y"] ** 2
    is_accepted = np.random.default_rng(3).random(3000) < (1 - squared_radii / 4) ** 3
    radius = Parameter("radius", 2.3, 1, 3)
    model = Formula(
        [X, Y], stats.where(radius**2 > X * X + Y * Y, (1 - (X * X + Y * Y) / radius**2) ** 3, 0)
    )
    result = stats.fit(model, {name: column[is_accepted] for name, column in events.items()})
    gradient, hessian = reference.differentiate(
        lambda p: -np.log((1 - squared_radii[is_accepted] / p[0] ** 2) ** 3 / p[0] ** 2).sum(),
        [result.values["radius"]],
        [1e-4],
    )
    assert result.valid
    assert abs(gradient[0]) * hessian[0, 0] ** -0.5 < 0.1
    assert result.errors["radius"] == pytest.approx(hessian[0, 0] ** -0.5, rel=0.25)


def test_slope_inside_fixed_disc_has_exact_derivatives(device):
    events = sample_disc(np.random.default_rng(5), 50, 2)
    model = Formula([X, Y], (X * X + Y * Y < 4) * stats.exp(Parameter("a", 0.4) * (X * X + Y * Y)))
    squared_radii = events["x"] ** 2 + events["y"] ** 2
    derivatives = reference.differentiate(
        lambda p: -np.sum(p[0] * squared_radii - np.log(np.pi * np.expm1(4 * p[0]) / p[0])),
        [0.4],
        [1e-3],
    )
    likelihood = stats.Likelihood(model, events, device=device)
    reference.assert_derivatives(likelihood, [0.4], [1], *derivatives)


def test_generated_events_fill_ellipse(device):
    model = Formula([X, Y], (X - 1) ** 2 / 0.04 + Y * Y < 1)
    events = model.generate(4000, seed=1, device=device)
    x, y = to_numpy(events["x"]), to_numpy(events["y"])
    squared_radii = np.sort((x - 1) ** 2 / 0.04 + y**2)
    assert np.abs(squared_radii - np.linspace(0, 1, 4000)).max() < 0.03
