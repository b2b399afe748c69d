"""Kinematics, waves and models against the output of Laura++ and GooFit, and KLOE-2's data."""

import itertools
import json

import numpy as np
import pytest
from isobar_reference import K0, KAON, PI0, PION
from pipipi0_model import make_model
from scipy.optimize import least_squares

from femtobarn import amplitudes as amp
from femtobarn import stats


def load_decay(reference_data, name, key=None):
    """Return a reference document, its plot and its points."""
    document = json.loads((reference_data / "amplitudes" / name).read_text())
    document = document[key] if key else document
    plot = amp.DalitzPlot(document["parent_mass"], document["masses"], document.get("identical"))
    s13, s23 = (np.array([point[x] for point in document["points"]]) for x in ("s13", "s23"))
    total = plot.parent_mass**2 + sum(mass**2 for mass in plot.masses)
    return document, plot, {"s12": total - s13 - s23, "s13": s13}


def make_laura_flatte(mass, g1, g2):
    """Return Laura++'s Flatte, in which each imaginary phase-space factor has a spurious m0."""

    def formula(s):
        channels = [(2 * g1 / 3, PION), (g1 / 3, PI0), (g2 / 2, KAON), (g2 / 2, K0)]
        loss = sum(g * stats.sqrt(1 + 0j - 4 * m**2 / s) for g, m in channels)
        return 1 / (mass**2 - s + mass * loss.imag - 1j * loss.real)

    return amp.FormulaLine(formula)


def make_line_shape(entry, is_laura=True):
    shape, mass, width = entry["shape"], entry.get("mass"), entry.get("width")
    if shape.startswith("KMatrix"):
        unit = [0] * (int(entry["name"][-1]) - 1) + [1]
        return amp.KMatrix(beta=unit) if shape == "KMatrixPole" else amp.KMatrix(phi=unit)
    if shape.startswith("RhoOmega"):
        rho = amp.GounarisSakurai(mass, width)
        return amp.RhoOmega(rho, entry["mOmega"], entry["wOmega"], denominator=shape[-1] != "1")
    if shape == "Flatte":
        return (make_laura_flatte if is_laura else amp.Flatte)(mass, entry["g1"], entry["g2"])
    if shape.startswith("Belle"):
        form = "exponential" if shape == "BelleNR" else "exponential_min"
        return amp.NonResonant(entry["alpha"], form)
    classes = {"RelBW": amp.BreitWigner, "GS": amp.GounarisSakurai, "LASS": amp.Lass}
    return amp.NonResonant() if shape == "Flat" else classes.get(shape, amp.Pole)(mass, width)


def make_wave(name, entry, coefficient=1, is_laura=True):
    radii = {key: entry.get(key) for key in ("radius", "parent_radius")}
    line_shape = make_line_shape(entry, is_laura)
    return amp.Wave(name, line_shape, entry["pair"], entry.get("spin", 0), coefficient, **radii)


def assert_waves_match(model, points, entries, tolerance, device):
    computed = amp.compute_amplitudes(model, points, device=device)
    for (name, values), entry in zip(computed.items(), entries, strict=True):
        expected = np.array(entry["values"]) @ [1, 1j]
        scale = abs(expected).max()
        np.testing.assert_allclose(values, expected, 0, tolerance * scale, err_msg=name)


def evaluate_formula(plot, formula, points):
    model = amp.Isobar(plot, [amp.Wave("formula", amp.FormulaLine(formula))])
    return amp.compute_amplitudes(model, points)["formula"].real


def test_kinematics_match_laura(reference_data):
    document, plot, points = load_decay(reference_data, "laura_waves.json")
    formulas = {
        "m_prime": plot.get_m_prime(),
        "theta_prime": plot.get_theta_prime(),
        "jacobian": plot.get_square_jacobian(),
        "cos12": plot.get_cos_helicity((1, 2)),
        "cos13": plot.get_cos_helicity((3, 1)),
        "cos23": plot.get_cos_helicity((3, 2)),
        "s23": plot.s23,
    }
    for name, formula in formulas.items():
        expected = [point[name] for point in document["points"]]
        computed = evaluate_formula(plot, formula, points)
        np.testing.assert_allclose(computed, expected, 0, 1e-10, err_msg=name)


@pytest.mark.parametrize("form", ["zemach", "zemach_parent_frame", "covariant", "legendre"])
def test_waves_match_laura(reference_data, form, device):
    document, plot, points = load_decay(reference_data, "laura_waves.json")
    entries = document["waves"][form]
    waves = [make_wave(f"{k} {entry['shape']}", entry) for k, entry in enumerate(entries)]
    model = amp.Isobar(plot, waves, "laura", spin_factor=form, normalise_waves=False)
    assert_waves_match(model, points, entries, 1e-10, device)


def test_waves_match_goofit(reference_data, device):
    document, plot, points = load_decay(reference_data, "goofit_waves.json")
    waves = [make_wave(entry["name"], entry, is_laura=False) for entry in document["waves"]]
    assert_waves_match(amp.Isobar(plot, waves), points, document["waves"], 1e-12, device)


@pytest.mark.parametrize("name", ["ds_kkpi", "b_3pi", "b_kpipi"])
def test_normalised_models_match_laura(reference_data, name):
    document, plot, points = load_decay(reference_data, "laura_models.json", name)
    coefficients = np.array(document["coefficients"]) @ [1, 1j]
    waves = [
        make_wave(entry["name"], entry, coefficient)
        for entry, coefficient in zip(document["waves"], coefficients, strict=True)
    ]
    vetoes = [(veto["pair"], *veto["masses"]) for veto in document["vetoes"]]
    model = amp.Isobar(plot, waves, "laura", vetoes=vetoes)
    np.testing.assert_allclose(model.density(points), document["density"], 2e-3)
    scaled = amp.compute_amplitudes(model, points)
    bare = amp.compute_amplitudes(amp.Isobar(plot, waves, "laura", normalise_waves=False), points)
    scales = [(scaled[wave][0] / bare[wave][0]).real for wave in scaled]
    expected_scales = np.array(document["wave_scales"])
    np.testing.assert_allclose(scales, expected_scales, 2e-3)


def test_fit_of_goofit_toy(reference_data, device):
    directory = reference_data / "amplitudes"
    expected = json.loads((directory / "goofit_pipipi0_toy.fit.json").read_text())
    veto = expected["veto"]
    model = make_model(expected["parent_mass"], vetoes=[(veto["pair"], *veto["masses"])])
    result = stats.fit(model, dict(np.load(directory / "goofit_pipipi0_toy.npz")), device=device)
    assert result.valid
    assert result.events == expected["events"]
    assert result.nll == pytest.approx(expected["nll"], abs=1e-6 * result.events)
    for wave, part in itertools.product(expected["waves"][1:], ["re", "im"]):
        name, error = f"{wave['name']}_{part}", wave[f"{part}_error"]
        assert result.values[name] == pytest.approx(wave[part], abs=0.01 * error), name
        assert result.errors[name] == pytest.approx(error, rel=0.01), name


def test_kloe_dalitz_parameters(reference_data):
    """A chi-square fit of the intensity, averaged over each published bin."""
    path = reference_data / "amplitudes" / "kloe_eta_3pi.csv"
    x, y, density, error = np.loadtxt(path, delimiter=",", skiprows=1).T
    mass = 0.547862
    plot = amp.DalitzPlot(mass, (PI0, PION, PION))
    release = mass - sum(plot.masses)
    neutral, plus, minus = (
        ((mass - m) ** 2 - s) / (2 * mass)
        for m, s in zip(plot.masses, (plot.s23, plot.s13, plot.s12), strict=True)
    )
    expected = {
        "a": (-1.0923, 0.0032),
        "b": (0.1450, 0.0029),
        "d": (0.0809, 0.0031),
        "f": (0.1369, 0.0064),
        "g": (-0.0442, 0.0085),
    }
    amplitude = amp.FormulaLine(
        "sqrt(1 + a * Y + b * Y^2 + d * X^2 + f * Y^3 + g * X^2 * Y)",
        *(stats.Parameter(name, 0) for name in expected),
        X=3**0.5 * (plus - minus) / release,
        Y=3 * neutral / release - 1,
    )
    model = amp.Isobar(plot, [amp.Wave("eta", amplitude)])

    # Two Gauss points along each axis of a bin average a cubic exactly.
    offsets = np.array(list(itertools.product([-1, 1], repeat=2))) / 3**0.5 * [1 / 31, 0.05]
    charged_energy = release * (2 - y[:, None] - offsets[:, 1]) / 3
    difference = release * (x[:, None] + offsets[:, 0]) / 3**0.5
    points = {
        "s12": ((mass - PION) ** 2 - mass * (charged_energy - difference)).ravel(),
        "s13": ((mass - PION) ** 2 - mass * (charged_energy + difference)).ravel(),
    }

    def compute_pulls(values):
        intensity = amp.compute_intensity(model, points, dict(zip(expected, values, strict=False)))
        return (values[-1] * intensity.reshape(-1, 4).mean(axis=1) - density) / error

    fit = least_squares(compute_pulls, [0, 0, 0, 0, 0, 1])
    errors = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    assert 2 * fit.cost == pytest.approx(369.4, abs=0.06)
    np.testing.assert_allclose(np.array([fit.x, errors]).T[:5], list(expected.values()), atol=6e-5)
