"""Complex formulas against cmath and mpmath."""

import cmath
import pickle

import mpmath
import numpy as np
import pytest

from femtobarn import ArgumentError, stats

FUNCTIONS = ["sqrt", "exp", "log", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh"]
POINTS = [0.3 + 0.7j, -2.5 + 1e-9j, -2.5 - 1e-9j, 4 - 0.1j, -3 + 0j, 0.2 + 0j, 1e-7 - 0.5j]


def make_variable(point):
    return stats.Parameter("x", point.real) + 1j * stats.Parameter("y", point.imag)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_agree_with_cmath(name):
    for point in POINTS:
        z = make_variable(point)
        expected = pytest.approx(getattr(cmath, name)(point), rel=1e-14)
        assert getattr(stats, name)(z).evaluate() == expected
        assert stats.parse(f"{name}(z)", z=z).evaluate() == expected
        assert pickle.loads(pickle.dumps(getattr(stats, name)(z))).evaluate() == expected


@pytest.mark.parametrize(
    "text",
    [
        "(z + 2j) / (1.5e0J - z) - 3 * z**2",
        "z**-3 + z**1.5 + z**0.3 + 2**z + z**z",
        "abs(z)**2 - abs(-z) + 1 / z",
    ],
)
def test_operators_agree_with_python(text):
    for point in POINTS:
        expected = pytest.approx(eval(text, {"z": point}), rel=1e-13)
        z = make_variable(point)
        assert stats.parse(text, z=z).evaluate() == expected
        assert eval(text, {"z": z}).evaluate() == expected


def test_parts_and_phase():
    for point in POINTS:
        z = make_variable(point)
        assert stats.arg(z).evaluate() == pytest.approx(cmath.phase(point), rel=1e-14)
        assert stats.polar(abs(z), stats.arg(z)).evaluate() == pytest.approx(point, rel=1e-14)
        assert z.conjugate().evaluate() == point.conjugate()
        assert stats.parse("complex(imag(z), real(conj(z)))", z=z).evaluate() == complex(
            point.imag, point.real
        )
        assert stats.parse("norm(z)", z=z).evaluate() == pytest.approx(abs(point) ** 2)


def test_type_of_argument_selects_square_root():
    x = stats.Parameter("x", -4)
    assert np.isnan(stats.sqrt(x).evaluate())
    assert stats.sqrt(x + 0j).evaluate() == 2j
    assert stats.parse("sqrt(x + 0j)", x).evaluate() == 2j
    assert (np.complex64(1j) * x).evaluate() == -4j
    assert stats.where(x < 0, 1j, x).evaluate() == 1j


def test_complex_value_is_refused_where_real_is_required():
    x = stats.Observable("x", 0, 1)
    for make in (
        lambda: stats.Gaussian(x, 1j * stats.Parameter("m", 0), 1),
        lambda: stats.Formula(x, "1 + 1j * x"),
        lambda: stats.erf(1j * x),
        lambda: x < 1j,
        lambda: stats.parse("1j * x < 1", x),
    ):
        with pytest.raises(ArgumentError, match=r"[cC]omplex"):
            make()


def test_derivatives_of_line_with_threshold_agree_with_mpmath(device):
    s = stats.Observable("s", 0.6, 1.5)
    mass, coupling = stats.Parameter("mass", 0.97), stats.Parameter("coupling", 0.4)
    text = "abs(1 / sqrt(mass^2 - s - 0.1j - 1j * coupling * sqrt(1 - 0.975 / s + 0j)))^2"
    events = [0.7, 0.9, 0.97, 1.0, 1.3]
    likelihood = stats.Likelihood(
        stats.Formula(s, text, mass, coupling), {"s": events}, device=device
    )

    def compute_nll(m, g):
        def compute_density(x):
            return 1 / abs(m**2 - x - 0.1j - 1j * g * mpmath.sqrt(1 - mpmath.mpf("0.975") / x))

        norm = mpmath.quad(compute_density, [0.6, 0.9, mpmath.mpf("0.975"), 1.5])
        return -sum(mpmath.log(compute_density(x) / norm) for x in events)

    with mpmath.workdps(20):
        expected = [float(mpmath.diff(compute_nll, (0.97, 0.4), n)) for n in [(1, 0), (0, 1)]]
    assert likelihood.grad(0.97, 0.4) == pytest.approx(expected, rel=1e-7)
