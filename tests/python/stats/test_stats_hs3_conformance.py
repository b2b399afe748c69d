"""The HS3 test suite and the workspaces that ROOT has written give their reference values."""

import json

import numpy as np
import pytest
import scipy.special
import scipy.stats as ss
import stats_reference as reference

from femtobarn import stats

FIXTURES = [
    "rf101_basics",
    "rf103_interprfuncs",
    "rf110_normintegration",
    "rf111_derivatives",
    "rf203_ranges",
    "rf207_comptools",
    "rf208_convolution_fft3",
    "rf209_anaconv",
    "rf210_angularconv",
    "rf301_composition",
    "rf302_utilfuncs",
    "rf303_conditional",
    "rf304_uncorrprod",
    "rf305_condcorrprod",
    "rf308_normintegration2d",
    "rf309_ndimplot",
    "rf311_rangeplot",
    "rf313_paramranges",
    "rf703_effpdfprod",
]

# ROOT's integral is inexact for this fixture, so the values are SciPy's.
CORRECTED_SCANS = {"rf103_interprfuncs": [414.3828, 128.8279, 0, 87.8983, 275.3291]}
ABSOLUTE_TOLERANCES = {"rf103_interprfuncs": 1e-4, "rf210_angularconv": 1e-3}  # a discrete sum


def compute_joint_nll(data, get_mean, sigma):
    """The NLL of a Gaussian in x whose mean depends on y, normalised over both on [-5, 5]."""

    def integrate_x(y):
        return ss.norm.cdf(5, get_mean(y), sigma) - ss.norm.cdf(-5, get_mean(y), sigma)

    norm = reference.integrate(integrate_x, -5, 5, [0])
    return -np.sum(ss.norm.logpdf(data["x"], get_mean(data["y"]), sigma) - np.log(norm))


def compute_efficiency_nll(data, tau):
    def compute_density(t):
        return np.exp(tau * t) * (scipy.special.erf((t - 1) / 0.5) + 1)

    return -np.sum(
        np.log(compute_density(data["t"]) / reference.integrate(compute_density, 0, 5, []))
    )


# The NLL by the scanned value where ROOT's own quadrature misses the tolerance, and by how much.
EXACT_NLLS = {
    "rf301_composition": (
        lambda data, a0: compute_joint_nll(data, lambda y: a0 - y / 2, 0.5),
        0.004,
    ),
    "rf302_utilfuncs": (lambda data, a0: compute_joint_nll(data, lambda y: a0 - y / 2, 0.5), 0.09),
    "rf309_ndimplot": (
        lambda data, a0: compute_joint_nll(data, lambda y: a0 + np.sqrt(10 * abs(y)), 1.5),
        0.03,
    ),
    "rf703_effpdfprod": (compute_efficiency_nll, 0.001),
}


@pytest.mark.parametrize("fixture", FIXTURES)
def test_suite_fixture_loads_and_matches(reference_data, fixture):
    directory = reference_data / "hs3" / "suite" / "fixtures" / fixture
    path = directory / "hs3.json"
    checks = {x["kind"]: x for x in json.loads((directory / "expected.json").read_text())["checks"]}
    axes = [axis["name"] for data in json.loads(path.read_text())["data"] for axis in data["axes"]]
    for name in checks["structure_import"]["target"]["pdfs"]:
        for observables in ((), axes):
            model = stats.read_hs3(path, name, observables=observables)
            assert not model.conditions
            assert not {parameter.name for parameter in model.parameters} & set(axes)
            centre = {x.name: [0.45 * x.lower + 0.55 * x.upper] for x in model.observables}
        assert model.density(centre)[0] > 0

    check = checks["twice_delta_nll_scan"]
    target = check["target"]
    workspace = stats.read_hs3_workspace(path, distribution=target["pdf"], data=target["data"])
    nll = stats.Likelihood(workspace.model, workspace.data)
    origin = {p.name: check["reference_point"][p.name] for p in nll.parameters}
    scan = [dict(zip(check["scan_parameters"], row, strict=True)) for row in check["scan_points"]]
    actual = [2 * (nll(origin | point) - nll(origin)) for point in scan]
    expected = CORRECTED_SCANS.get(fixture, check["expected"])
    if fixture in EXACT_NLLS:
        compute_nll, reference_error = EXACT_NLLS[fixture]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=reference_error)
        exact = [2 * compute_nll(workspace.data, value) for (value,) in check["scan_points"]]
        expected = np.subtract(exact, exact[expected.index(0)])
    np.testing.assert_allclose(
        actual,
        expected,
        rtol=check["tolerance"]["rtol"],
        atol=ABSOLUTE_TOLERANCES.get(fixture, check["tolerance"]["atol"]),
    )


@pytest.mark.parametrize("version", [None, "0.3", "0.2"])
def test_small_workspace_matches_root(reference_data, tmp_path, version):
    expected = json.loads((reference_data / "templates" / "root_small.expected.json").read_text())
    workspace = stats.read_hs3_workspace(reference_data / "templates" / "root_small.hs3.json.gz")
    if version is not None:
        stats.write_hs3(tmp_path / "copy.json", workspace, version=version)
        workspace = stats.read_hs3_workspace(tmp_path / "copy.json")
    assert isinstance(workspace.model, stats.TemplateModel)
    assert workspace.poi == "mu"
    assert workspace.data.counts["SR"].tolist() == [14, 22, 9]
    nll = stats.Likelihood(workspace.model, workspace.data)
    for point in expected["points"].values():
        difference = point["nll"] - expected["points"]["initial"]["nll"]
        assert nll(point["overrides"]) - nll({}) == pytest.approx(difference, abs=1e-11)
    assert stats.fit(workspace.model, workspace.data).valid


def test_published_workspace_has_the_yields_of_its_conversion(reference_data):
    workspace = stats.read_hs3_workspace(reference_data / "templates" / "vh_ww.hs3.json.gz")
    expected = stats.read_pyhf(reference_data / "templates" / "vh_ww.json.gz")
    assert sum(not parameter.fixed for parameter in workspace.model.parameters) == sum(
        not parameter.fixed for parameter in expected.model.parameters
    )
    for actual, converted in (
        (workspace.model.compute_expected_data(), expected.model.compute_expected_data()),
        (workspace.data, expected.data),
    ):
        np.testing.assert_allclose(
            np.sort(np.concatenate(list(actual.counts.values()))),
            np.sort(np.concatenate(list(converted.counts.values()))),
            rtol=1e-7,
        )
    assert {term.kind for term in workspace.model.constraints.values()} == {"gaussian", "poisson"}
