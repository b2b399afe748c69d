"""The errors, the inspection and the pickling of isobar models."""

import pickle

import isobar_reference as reference
import numpy as np
import pytest
from isobar_reference import D0, KAON, PI0, PION

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp

DECAY = D0, (PI0, PION, PION)
PLOT = amp.DalitzPlot(*DECAY)
POINTS = reference.draw_points(*DECAY, 10).columns
RHO = amp.BreitWigner(0.775, 0.15)
FLAT = amp.Wave("flat", amp.NonResonant())
T = stats.Observable("t", 0, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((amp.BreitWigner(-0.7, 0.1), (1, 2)), "`mass` is -0.7; it must be positive"),
        ((amp.BreitWigner(np.nan, 0.1), (1, 2)), "`mass` is nan"),
        ((amp.BreitWigner(775, 150), (1, 2)), "all masses in GeV"),
        ((amp.BreitWigner(0.7, stats.Parameter("g", 0)), (1, 2)), "`width` starts at 0"),
        ((amp.BreitWigner(T, 0.1), (1, 2)), "observable 't'"),
        ((RHO,), "has no `pair`"),
        ((amp.NonResonant(), None, 1), "needs a `pair`"),
        ((RHO, (1, 1)), "particle 1 twice"),
        ((RHO, (0, 1)), "numbered from 1 to 3"),
        ((RHO, (1, 2, 3)), "two particles"),
        ((RHO, (1, 2), -1), "`spin` is -1"),
        ((RHO, (1, 2), 0.5), "whole number"),
        ((RHO, (1, 2), 1, np.inf), "coefficient is not finite"),
        ((RHO, (1, 2), 1, PLOT.s12), "coefficient depends on the observable 's12'"),
        ((RHO, (1, 2), 1, "1"), "coefficient must be a number"),
        (("rho", (1, 2)), "must be of type LineShape"),
        ((amp.GounarisSakurai(0.7, 0.1), (1, 2), 0), "only for spin 1"),
        ((amp.Lass(1.4, 0.2), (1, 2), 1), "only for spin 0"),
        ((amp.KMatrix([1] * 6), (2, 3)), "at most 5"),
        ((amp.KMatrix([0]), (2, 3)), "all terms"),
        ((amp.KMatrix([1], [1], 0.5), (2, 3)), "below the threshold"),
        ((amp.Flatte(0.98, 0.1), (2, 3)), "both `pion_coupling` and `kaon_coupling`"),
        ((amp.Spline([0.3, 1, 0.9], [1, 1, 1]), (2, 3)), "ascend"),
        ((amp.Spline([0.3, 1], [1, 1, 1]), (2, 3)), "the knots need 2"),
        ((amp.Spline([300, 900], [1, 1]), (2, 3)), "outside the kinematic range"),
        ((amp.NonResonant(0.1, "exponential_min"),), "two identical particles"),
        ((amp.FormulaLine("sqrt(s - 1)"), (2, 3)), "make its argument complex"),
        ((amp.FormulaLine(T + 1), (2, 3)), "observable 't'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_wave_is_named(arguments, message):
    with pytest.raises(ArgumentError, match=f"wave 'bad'.*{message}"):
        amp.Isobar(PLOT, [FLAT, amp.Wave("bad", *arguments)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"convention": "Laura++"}, "'goofit', 'laura'"),
        ({"spin_factor": "helicity"}, "'legendre'"),
        ({"radius": -1}, "`radius` is -1"),
        ({"vetoes": [((2, 3), 475, 505)]}, "in GeV and not squared"),
        ({"vetoes": [((2, 3), 0.5, 0.4)]}, "must ascend"),
        ({"vetoes": ((2, 3), 0.4, 0.5)}, "give a list such as"),
        ({"efficiency": 1 - PLOT.s12}, "inside the plot"),
        ({"efficiency": np.ones((3, 3))}, "DalitzMap"),
        ({"efficiency": stats.cos(PLOT.s12 * T) + 2}, "does not factorise"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_option_is_refused(options, message):
    with pytest.raises(ArgumentError, match=message):
        amp.Isobar(PLOT, [amp.Wave("rho", RHO, (1, 2), 1)], **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.3, [PION] * 3), "exceed the sum"),
        ((D0, [PION, -1, PION]), "at least 0"),
        ((D0, [PION] * 4), "give three"),
        ((D0, [KAON, PION, PION], (1, 2)), "same mass"),
        ((*DECAY, None, [stats.Observable(x, 0, 2) for x in "ab"]), "must contain the limits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_plot_is_refused(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        amp.DalitzPlot(*arguments)


def test_other_units_are_right_or_refused():
    plot = amp.DalitzPlot(1000 * D0, 1000 * np.array(DECAY[1]))
    rho = amp.Wave("rho", amp.BreitWigner(775, 150), (1, 2), 1)
    for wave in (rho, amp.Wave("S", amp.KMatrix([1]), (2, 3))):
        with pytest.raises(ArgumentError, match="masses in GeV"):
            amp.Isobar(plot, [wave])
    density = amp.Isobar(plot, [rho], radius=0.0015).density({x: 1e6 * POINTS[x] for x in POINTS})
    expected = amp.Isobar(PLOT, [amp.Wave("rho", RHO, (1, 2), 1)]).density(POINTS)
    np.testing.assert_allclose(1e12 * density, expected, 1e-6)


def test_model_needs_a_fixed_coefficient():
    def make_model(first):
        rho = amp.Wave("rho", RHO, (1, 2), 1, first)
        return amp.Isobar(PLOT, [rho, amp.Wave("flat", amp.NonResonant(), None, 0, free)])

    free = amp.Cartesian("free", 1j)
    for coefficient in (amp.Cartesian("c", 1), amp.Polar("c", 1), 0, 2 * free):
        with pytest.raises(ArgumentError, match=r"no fixed coefficient.*'rho'"):
            make_model(coefficient)
    for coefficient in (amp.Cartesian("c", 1, fixed=True), amp.CpCartesian("c", 1, fixed=True)):
        make_model(coefficient)
    with pytest.raises(ArgumentError, match="'flat' is empty or repeated"):
        amp.Isobar(PLOT, [FLAT, FLAT])


def make_models():
    shapes = [
        amp.BreitWigner(stats.Parameter("mass", 0.8), 0.1),
        amp.Flatte(0.98, channels=[(0.2, PION, PION)]),
        amp.GeneralisedLass(1.4, 0.3),
        amp.KMatrix([1, amp.Cartesian("beta", 1j)], [0, 2]),
        amp.Spline([0.2, 1, 1.8], [1, amp.Polar("knot", 1j), 2]),
        amp.FormulaLine("exp(1j * a * q) / s", stats.Parameter("a", 2)),
    ]
    waves = [amp.Wave(f"w{k}", shape, (2, 3)) for k, shape in enumerate(shapes)]
    coefficient = amp.CpCartesian("rho", 1j, 0.1)
    waves.append(amp.Wave("rho", amp.RhoOmega(RHO), (1, 2), 1, coefficient, group="P"))
    edges = dict.fromkeys(["m_prime", "theta_prime"], (0, 0.5, 1))
    efficiency = amp.DalitzMap([[1, 2], [3, 4]], edges, interpolation="linear")
    model = amp.Isobar(PLOT, waves, efficiency=efficiency, vetoes=[((2, 3), 0.48, 0.5)])
    mixing = amp.Mixing(model, T, 0.4, 0.1, 0.2, -1, 0.9j, resolution=0.1)
    return [model, amp.ChargePair(model, model.conjugate(), "charge"), mixing]


@pytest.mark.parametrize("index", range(3))
def test_model_is_pickled_and_rebuilt(index):
    model = make_models()[index]
    points = POINTS | {"t": np.linspace(0, 2, 10), "charge": np.resize([1.0, -1.0], 10)}
    expected = model.density(points)
    for copy in (pickle.loads(pickle.dumps(model)), stats.make_shape(model.kind, model.arguments)):
        assert type(copy) is type(model)
        assert copy.parameters == model.parameters
        np.testing.assert_array_equal(copy.density(points), expected)


def test_descriptions_print_readably():
    wave = amp.Wave("rho", RHO, (1, 2), 1, 0.5j)
    assert repr(wave) == (
        "Wave(name='rho', line_shape=BreitWigner(mass=0.775, width=0.15, running_width=True), "
        "pair=[1, 2], spin=1, coefficient=0.5j)"
    )
    model = amp.Isobar(PLOT, [wave, FLAT])
    assert repr(model) == "<Isobar in s12, s13, with 0 parameters and the waves rho, flat>"
    assert model.plot.masses == DECAY[1]


def test_hs3_export_is_refused(tmp_path):
    model = stats.Product([amp.Isobar(PLOT, [FLAT]), stats.Uniform(T)])
    with pytest.raises(ArgumentError, match="HS3 has no amplitude models"):
        stats.write_hs3(tmp_path / "model.json", model)


@pytest.mark.parametrize("compute", [amp.compute_amplitudes, amp.compute_intensity])
def test_amplitudes_hide_blinded_parameters(compute):
    coefficient = stats.Parameter("c", 0.5).blinded("key", 1)
    model = amp.Isobar(PLOT, [FLAT, amp.Wave("rho", RHO, (1, 2), 1, coefficient)])
    with pytest.raises(ArgumentError, match="'c' is blinded"):
        compute(model, POINTS, {"c": 0.7})


def test_values_of_a_larger_model_are_accepted():
    model = amp.Isobar(PLOT, [FLAT, amp.Wave("rho", RHO, (1, 2), 1, stats.Parameter("c", 0.5))])
    waves = amp.compute_amplitudes(model, POINTS, {"c": 2, "background_yield": 7})
    intensity = amp.compute_intensity(model, POINTS, {"c": 2})
    np.testing.assert_allclose(abs(sum(waves.values())) ** 2, intensity, 1e-13)
    with pytest.raises(ArgumentError, match="misspelt"):
        amp.compute_intensity(model, POINTS, {"misspelt": 2})
