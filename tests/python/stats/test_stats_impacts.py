"""Impacts, pulls and grouped uncertainties."""

import json
import math

import numpy as np
import pytest
from inference_reference import fit_one_bin

import femtobarn
from femtobarn import ArgumentError, stats


@pytest.mark.parametrize("name", ["four_top", "single_top"])
def test_published_workspaces_match_references(reference_data, name):
    directory = reference_data / "templates"
    workspace = stats.read_pyhf(directory / f"{name}.json.gz")
    expected = json.loads((directory / f"{name}.expected.json").read_text())
    result = stats.fit(workspace.model, workspace.data)
    selection = "*" if name == "four_top" else list(expected["impacts"])
    impacts = stats.compute_impacts(result, workspace.poi, parameters=selection, prefit=False)
    assert (impacts.valid, impacts.failed_fit_count) == (True, 0)
    assert len(impacts) == (expected["free_parameters"] - 1 if selection == "*" else 3)
    for parameter, reference in expected["impacts"].items():
        computed = {key: getattr(impacts[parameter], key) for key in reference}
        assert computed == pytest.approx(reference, abs=3e-3 * expected["poi_error"])


def test_refit_converges_where_empty_bin_expects_no_events(reference_data):
    workspace = stats.read_pyhf(reference_data / "templates" / "vh_ww.json.gz")
    result = stats.fit(workspace.model, workspace.data)
    impacts = stats.compute_impacts(result, workspace.poi, parameters="theo_zz_CKKW", prefit=False)
    assert impacts.valid, impacts.problem


def test_shift_stays_within_bound():
    impacts = stats.compute_impacts(fit_one_bin(5, 1, 2, 6), "mu")
    (row,) = impacts
    assert impacts.valid
    assert (row.pull, row.pull_error, row.prefit_error) == pytest.approx((0, 1, 2), abs=1e-4)
    assert (row.up, row.down, row.prefit_down) == pytest.approx((-0.4, 0.2, 0.2), abs=1e-4)
    assert (row.up_at_limit, row.down_at_limit) == (False, True)
    assert "down at limit" in repr(impacts)


def test_poi_at_bound_is_flagged():
    impacts = stats.compute_impacts(fit_one_bin(5, 20, 3, 19), "mu")
    assert "'mu' is at a limit" in impacts.notes[0]
    assert (impacts[0].up, impacts[0].up_at_limit, impacts[0].down_at_limit) == (0, True, False)
    assert impacts[0].down == pytest.approx((19 - 20 * (impacts[0].value - impacts[0].error)) / 5)


class LinearModel:
    """Gaussian measurements of linear combinations, for which all impacts have a closed form."""

    names = ("mu", "JET_a", "JET_b[0]", "lumi", "free")
    design = np.array(
        [[1, 0.5, -0.3, 0.2, 0.4], [0, 1, 0.7, 0, 1], [0.3, 0, 1, -1, 0], [0, 0, 0, 1, 2]]
    )
    observations = np.array([1.0, 0.4, -0.2, 0.9])
    widths = np.array([1, 0.5, 2])

    def __init__(self, blinded=()):
        self.parameters = [stats.Parameter(name, 0, -40, 40) for name in self.names]
        for index in blinded:
            self.parameters[index] = self.parameters[index].blinded("key", 5)
        self.hessian = self.design.T @ self.design + np.diag([0, *self.widths**-2, 0])
        self.covariance = np.linalg.inv(self.hessian)

    def fit(self, means=(0.1, 0, -1), constraints=None, device="cpu"):
        x = stats.Observable("x", -200, 200)
        shapes = {
            index: stats.Gaussian(x, sum(map(lambda a, b: a * b, self.parameters, row.tolist())), 1)
            for index, row in enumerate(self.design)
        }
        constraints = constraints or map(stats.Constraint, self.parameters[1:4], means, self.widths)
        data = {"x": self.observations, "row": np.arange(4)}
        model = stats.Simultaneous("row", shapes)
        return stats.fit(model, data, constraints=list(constraints), device=device)

    def compute_variance(self, fixed_indices):
        kept = [index for index in range(5) if index not in fixed_indices]
        return np.linalg.inv(self.hessian[np.ix_(kept, kept)])[0, 0]


@pytest.mark.parametrize("method", ["refit", "linear"])
def test_linear_model_has_closed_form(device, method):
    model = LinearModel()
    result = model.fit(device=device)
    groups = {"jets": ["JET_*"], "bin": "JET_b[0]", "both": ["lumi", "JET_[a]"]}
    impacts = stats.compute_impacts(result, "mu", method, groups=groups)
    slopes = model.covariance[0] / np.diag(model.covariance)
    for index, width in enumerate([*model.widths, math.nan], 1):
        row, shift = impacts[model.names[index]], math.sqrt(model.covariance[index, index])
        expected = slopes[index] * np.array([shift, -shift, width, -width, shift])
        computed = [row.up, row.down, row.prefit_up, row.prefit_down, row.linear]
        assert computed == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert impacts["lumi"].pull == pytest.approx((result.values["lumi"] + 1) / 2)
    assert [abs(row.up) for row in impacts] == sorted(
        (abs(row.up) for row in impacts), reverse=True
    )
    for name, indices in (("jets", [1, 2]), ("bin", [2]), ("both", [1, 3])):
        lost_variance = model.covariance[0, 0] - model.compute_variance(indices)
        assert impacts.groups[name] ** 2 == pytest.approx(lost_variance)
    assert impacts.statistical_error**2 == pytest.approx(model.compute_variance([1, 2, 3]))


def test_auxiliary_impacts_equal_fits_with_shifted_measurements():
    model, means = LinearModel(), np.array([0.1, 0, -1])
    result = model.fit(means)
    impacts = stats.compute_impacts(result, "mu", "auxiliary", groups={"jets": "JET_*"})
    shifts = [
        model.fit(means + step).values["mu"] - result.values["mu"] for step in np.diag(model.widths)
    ]
    assert [impacts[name].up for name in model.names[1:4]] == pytest.approx(shifts)
    assert "free" not in impacts
    (note,) = stats.compute_impacts(result, "mu", "auxiliary", groups={"all": "*"}).notes
    assert "omits its unconstrained members, such as 'free'" in note
    assert impacts.groups["jets"] == pytest.approx(math.hypot(*shifts[:2]))
    data_response = (model.covariance @ model.design.T)[0]
    assert impacts.statistical_error == pytest.approx(np.linalg.norm(data_response))


def test_auxiliary_impacts_of_correlated_and_derived_measurements():
    model = LinearModel()
    _, a, b, lumi, free = model.parameters
    constraints = [
        stats.Constraint([a, b], [0, 0], covariance=[[1, 0.3], [0.3, 0.5]]),
        stats.Constraint(2 * lumi - free, 0, 1.5),
    ]
    result = model.fit(constraints=constraints)
    impacts = stats.compute_impacts(result, "mu", "auxiliary")
    assert sorted(impacts.names) == ["JET_a", "JET_b[0]", "lumi, free"]
    order = [result.names.index(name) for name in model.names]
    data_response = model.design @ result.covariance[np.ix_(order, order)][0]
    assert impacts.statistical_error == pytest.approx(np.linalg.norm(data_response))


def test_blinded_values_do_not_leak():
    expected = stats.compute_impacts(LinearModel().fit(), "mu")
    result = LinearModel(blinded=[0, 3]).fit()
    impacts = stats.compute_impacts(result, "mu")
    assert impacts.value == result.values["mu"] != pytest.approx(expected.value)
    assert [row.up for row in impacts] == pytest.approx([row.up for row in expected])
    assert math.isnan(impacts["lumi"].pull)
    assert impacts["lumi"].value == result.values["lumi"]
    model = LinearModel()
    model.parameters[3] = stats.Parameter("lumi", 0, -0.5, 0.5).blinded("key", 5)
    with pytest.raises(ArgumentError, match="'lumi' is blinded"):
        stats.compute_impacts(model.fit(), "mu")


def test_refit_below_minimum_restarts_from_there():
    mu, k = stats.Parameter("mu", 1, 0, 50), stats.Parameter("k", -1, -5, 5)
    samples = [
        stats.Sample("signal", [0, 0, 10], modifiers=[stats.NormFactor(mu)]),
        stats.Sample("even", [1, 0, 0], modifiers=[stats.NormFactor(2 + k * k)]),
        stats.Sample("odd", [0, 1, 4], modifiers=[stats.NormFactor(10 + k)]),
    ]
    likelihood = stats.Likelihood(
        stats.TemplateModel({"bins": samples}),
        {"bins": [6, 9, 62]},
        constraints=[stats.Constraint(k, 0, 3.8)],
    )
    best, local = (stats.fit(likelihood, start={"k": start}) for start in (-2, 2))
    impacts = stats.compute_impacts(local, "mu")
    assert impacts.valid
    assert impacts.minimum_improvement == pytest.approx(local.nll - best.nll)
    assert impacts.value == pytest.approx(best.values["mu"], rel=1e-4)
    assert impacts["k"].up == pytest.approx(stats.compute_impacts(best, "mu")["k"].up, rel=1e-3)


def test_failed_refit_is_reported():
    """The background is negative where a shift of `k` by its pre-fit error takes it."""
    mu, k = stats.Parameter("mu", 1, 0, 50), stats.Parameter("k", 1, -9, 9)
    samples = [
        stats.Sample("signal", [0, 10], modifiers=[stats.NormFactor(mu)]),
        stats.Sample("background", [100, 5], modifiers=[stats.NormFactor(k)]),
    ]
    model, constraints = stats.TemplateModel({"bins": samples}), [stats.Constraint(k, 1, 2)]
    impacts = stats.compute_impacts(
        stats.fit(model, {"bins": [100, 35]}, constraints=constraints), "mu"
    )
    assert (impacts.valid, impacts.fit_count, impacts.failed_fit_count) == (False, 4, 1)
    assert "1 of 4 refits found no minimum, the first for 'k'" in impacts.problem
    assert math.isnan(impacts["k"].prefit_down)


def test_results_do_not_depend_on_thread_count_or_selection(reference_data):
    workspace = stats.read_pyhf(reference_data / "templates" / "sbottom.json.gz")
    counts = {name: 2 * values for name, values in workspace.data.counts.items()}
    result = stats.fit(workspace.model, counts)
    initial_thread_count = femtobarn.thread_count()
    tables = []
    try:
        for thread_count in (1, 3):
            femtobarn.set_thread_count(thread_count)
            tables.append(stats.compute_impacts(result, workspace.poi))
    finally:
        femtobarn.set_thread_count(initial_thread_count)
    assert json.dumps(tables[0].to_dict()) == json.dumps(tables[1].to_dict())
    selection = stats.compute_impacts(result, workspace.poi, parameters="staterror*[0]")
    assert list(selection) == [row for row in tables[0] if row.name in selection] != []


def test_bad_arguments_are_named():
    result = fit_one_bin(5, 20, 3, 30)
    for arguments, message in [
        ({"method": "scan"}, "method is 'scan'"),
        ({"groups": {"jets": ["JET_*"]}}, r"'JET_\*' of the group 'jets' matches no parameter"),
        ({"groups": {"jets": []}}, "the group 'jets' is empty"),
        ({"groups": ["gamma*"]}, "groups must map names"),
        ({"parameters": "x"}, "'x' of parameters"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            stats.compute_impacts(result, "mu", **arguments)
