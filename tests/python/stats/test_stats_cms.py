"""Recorded CMS dimuons, against fits made with iminuit."""

import csv
import gzip
import json

import numpy as np
import pytest

from femtobarn import stats


def make_z_peak(x, parameters):
    line = stats.RelativisticBreitWigner(x, parameters["M"], 2.4952)
    resolution = stats.CrystalBall(x, 0, parameters["sigma"], parameters["alpha"], 3)
    return stats.Convolution(line, resolution, support=(30, 150))


PEAKS = {
    "zmumu": make_z_peak,
    "psi2s": lambda x, parameters: stats.Gaussian(x, parameters["mu"], parameters["sigma"]),
}


@pytest.mark.parametrize("minimizer", ["newton", "minuit"])
@pytest.mark.parametrize("name", PEAKS)
def test_fit_matches_iminuit_reference(name, minimizer, device, reference_data):
    if minimizer == "minuit":
        pytest.importorskip("iminuit")
    fit_description = json.loads((reference_data / "fits" / f"{name}.fit.json").read_text())
    path = reference_data / "fits" / fit_description["file"]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        masses = [
            float(r["M"]) for r in csv.DictReader(file) if float(r["Q1"]) * float(r["Q2"]) < 0
        ]
    x = stats.Observable("M", *fit_description["range"])
    parameters = {
        k: stats.Parameter(k, v["start"], v["lo"], v["hi"])
        for k, v in fit_description["start"].items()
    }
    model = stats.Sum(
        [PEAKS[name](x, parameters), stats.Exponential(x, parameters["lam"])],
        yields=[parameters["ns"], parameters["nb"]],
    )

    result = stats.fit(model, {"M": masses}, device=device, minimizer=minimizer)

    expected = fit_description["iminuit"]
    assert (result.valid, result.converged, result.positive_definite) == (True, True, True)
    assert not result.at_limit
    assert result.events == fit_description["events"]
    assert result.nll == pytest.approx(expected["nll"], abs=0.01)
    assert result.names == list(expected["parameters"])
    for key, expected_parameter in expected["parameters"].items():
        assert result.values[key] == pytest.approx(
            expected_parameter["value"], abs=0.02 * expected_parameter["hesse"]
        )
        assert result.errors[key] == pytest.approx(expected_parameter["hesse"], rel=0.01)
        assert result.minos(key) == pytest.approx(expected_parameter["minos"], rel=0.01)
    np.testing.assert_allclose(result.correlation, expected["correlation"], atol=0.005)
