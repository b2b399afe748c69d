"""Fit fractions against those of Laura++ and of GooFit's example."""

import json

import numpy as np
import pytest
from pipipi0_model import make_model
from test_amplitudes_peer_waves import load_decay, make_wave

from femtobarn import amplitudes as amp
from femtobarn import stats


def test_fractions_of_sixteen_waves():
    fractions = amp.compute_fit_fractions(make_model())
    rho_fractions = [fractions.values[name] for name in ("rho+", "rho0", "rho-")]
    assert rho_fractions == pytest.approx([0.69294, 0.23811, 0.35369], abs=6e-6)
    assert fractions.total.value == pytest.approx(1.63543, abs=6e-6)
    point = {"s12": [1.0], "s13": [1.0]}
    norm = amp.compute_intensity(make_model(), point) / make_model().density(point)
    assert norm == pytest.approx(214.500022, rel=1e-6)


@pytest.mark.parametrize("name", ["ds_kkpi", "b_3pi", "b_kpipi"])
def test_fractions_match_laura(reference_data, name):
    document, plot, _ = load_decay(reference_data, "laura_models.json", name)
    coefficients = np.array(document["coefficients"]) @ [1, 1j]
    waves = [
        make_wave(entry["name"], entry, coefficient)
        for entry, coefficient in zip(document["waves"], coefficients, strict=True)
    ]
    vetoes = [(veto["pair"], *veto["masses"]) for veto in document["vetoes"]]
    fractions = amp.compute_fit_fractions(amp.Isobar(plot, waves, "laura", vetoes=vetoes))
    matrix = np.diag(list(fractions.values.values())) + fractions.interference
    np.testing.assert_allclose(matrix, document["fit_fractions"], rtol=0, atol=3e-4)


def test_fractions_of_goofit_toy(reference_data):
    directory = reference_data / "amplitudes"
    expected = json.loads((directory / "goofit_pipipi0_toy.fit.json").read_text())
    veto = expected["veto"]
    model = make_model(expected["parent_mass"], vetoes=[(veto["pair"], *veto["masses"])])
    result = stats.fit(model, dict(np.load(directory / "goofit_pipipi0_toy.npz")))
    fractions = amp.compute_fit_fractions(model, result)
    for wave in expected["waves"]:
        error = wave["fit_fraction_error"]
        assert fractions.values[wave["name"]] == pytest.approx(
            wave["fit_fraction"], abs=0.01 * error
        )
        assert fractions.errors[wave["name"]] == pytest.approx(error, rel=0.01)
