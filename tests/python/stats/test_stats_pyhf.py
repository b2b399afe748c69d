"""pyhf's JSON format, and the published workspaces with their reference results."""

import copy
import functools
import gzip
import hashlib
import json

import numpy as np
import pytest
from scipy.stats import norm, poisson

from femtobarn import ArgumentError, stats
from femtobarn.files import FileError

WORKSPACES = ["sbottom", "four_top", "single_top", "vh_ww"]

SMALL_DOCUMENT = {
    "channels": [
        {
            "name": "sr",
            "samples": [
                {
                    "name": "top",
                    "data": [20, 10.0],
                    "modifiers": [
                        {"name": "jes", "type": "normsys", "data": {"hi": 1.1, "lo": 0.8}},
                        {"name": "stat", "type": "staterror", "data": [2, 3]},
                        {"name": "fake", "type": "shapesys", "data": [4, 5]},
                        {"name": "lumi", "type": "lumi", "data": None},
                    ],
                }
            ],
        }
    ],
    "observations": [{"name": "sr", "data": [25, 9]}],
    "measurements": [
        {
            "name": "first",
            "config": {"poi": "mu", "parameters": [{"name": "lumi", "sigmas": [0.1]}]},
        },
        {
            "name": "second",
            "config": {
                "poi": "mu",
                "parameters": [
                    {"name": "lumi", "sigmas": [0.2], "auxdata": [1.1], "fixed": True},
                    {"name": "mu", "inits": [2], "bounds": [[-1, 5]]},
                    {"name": "jes", "auxdata": [0.3]},
                    {"name": "stat", "sigmas": [0.5, 0.6], "inits": [1.5, 1]},
                    {"name": "fake", "factors": [3, 4], "auxdata": [5, 6]},
                ],
            },
        },
    ],
    "version": "1.0.0",
}


def make_signal_patch(count):
    modifier = {"name": "mu", "type": "normfactor", "data": None}
    signal = {"name": "signal", "data": [count, 1], "modifiers": [modifier]}
    return [{"op": "add", "path": "/channels/0/samples/-", "value": signal}]


def make_patch_set(document):
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    patches = [
        {"metadata": {"name": f"m{mass}", "values": [mass, 1]}, "patch": make_signal_patch(mass)}
        for mass in (3, 7)
    ]
    return {"metadata": {"digests": {"sha256": digest}}, "patches": patches, "version": "1.0.0"}


@pytest.fixture(scope="module")
def load_published(reference_data):
    """Return a workspace by name, with its reference results and its fit."""

    @functools.cache
    def load(name):
        directory = reference_data / "templates"
        workspace = stats.read_pyhf(directory / f"{name}.json.gz")
        expected = json.loads((directory / f"{name}.expected.json").read_text())
        return workspace, expected, stats.fit(workspace.model, workspace.data)

    return load


@pytest.mark.parametrize("name", WORKSPACES)
def test_published_likelihood_values(load_published, name, device):
    workspace, expected, _ = load_published(name)
    nll = stats.Likelihood(workspace.model, workspace.data, device=device)
    assert len(workspace.model.parameters) == expected["parameters"]
    assert len(nll.parameters) == expected["free_parameters"]
    poi = workspace.model.get_parameter(workspace.poi)
    assert [poi.name, [poi.lower, poi.upper]] == [expected["poi"], expected["poi_bounds"]]
    assert 2 * nll({}) == pytest.approx(expected["twice_nll_initial"], abs=1e-7)
    if "probe" in expected:
        assert 2 * nll(expected["probe"]) == pytest.approx(expected["twice_nll_probe"], abs=1e-7)


@pytest.mark.parametrize("name", WORKSPACES)
def test_published_minima_and_errors(load_published, name):
    _, expected, result = load_published(name)
    assert result.valid
    assert 2 * result.nll == pytest.approx(expected["twice_nll_minimum"], abs=1e-5)
    for parameter, error in expected["errors"].items():
        tolerance = 3e-3 * error
        assert result.values[parameter] == pytest.approx(
            expected["values"][parameter], abs=tolerance
        )
        assert result.errors[parameter] == pytest.approx(error, abs=tolerance)


def test_a_published_fit_ends_where_an_empty_bin_expects_nothing(load_published):
    _, _, best = load_published("vh_ww")
    result = stats.fit(best.likelihood, fixed={"theo_zz_CKKW": 1.63}, retries=0)
    assert result.valid
    channel = stats.compute_yields(result).channels["ZdepSR_PTR_ge270_ECIDS_WH3LZdep"]
    assert 0 <= channel.bin_totals[2] < 1e-3


@pytest.mark.parametrize("name", WORKSPACES[:3])
def test_published_yields(load_published, name):
    _, expected, result = load_published(name)
    before, after = (stats.compute_yields(result, prefit).channels for prefit in (True, False))
    assert set(after) == set(expected["channels"])
    for channel, reference in expected["channels"].items():
        actual = {
            "prefit": before[channel].bin_totals,
            "postfit": after[channel].bin_totals,
            "postfit_error": after[channel].bin_total_errors,
            "postfit_total_error": after[channel].total_error,
        }
        for key, values in actual.items():
            np.testing.assert_allclose(values, reference[key], rtol=1e-3)


def test_a_published_patch_gives_the_published_workspace(load_published, reference_data):
    _, expected, _ = load_published("sbottom")
    background, patch = (
        reference_data / "templates" / f"sbottom.{part}.json.gz" for part in ("background", "patch")
    )
    workspace = stats.read_pyhf(background, [patch])
    nll = stats.Likelihood(workspace.model, workspace.data)
    assert 2 * nll(expected["probe"]) == pytest.approx(expected["twice_nll_probe"], abs=1e-7)


@pytest.mark.parametrize("name", WORKSPACES[:2])
def test_published_workspaces_are_written_unchanged(load_published, reference_data, name):
    workspace, expected, _ = load_published(name)
    document = stats.write_pyhf(None, workspace)
    original = json.loads(
        gzip.decompress((reference_data / f"templates/{name}.json.gz").read_bytes())
    )
    assert document["channels"] == original["channels"]
    written = stats.read_pyhf(document)
    assert written.poi == workspace.poi
    nll = stats.Likelihood(written.model, written.data)
    assert len(nll.parameters) == expected["free_parameters"]
    assert 2 * nll(expected["probe"]) == pytest.approx(expected["twice_nll_probe"], abs=1e-7)


def test_a_measurement_overrides_the_defaults(tmp_path):
    workspace = stats.read_pyhf(SMALL_DOCUMENT, [make_signal_patch(3)], measurement="second")
    stats.write_pyhf(tmp_path / "workspace.json.gz", workspace)
    expected = -(
        poisson.logpmf([25, 9, 5, 6], [36, 12, 3, 4]).sum()
        + norm.logpdf([1.1, 0.3, 1, 1], [1, 0, 1.5, 1], [0.2, 1, 0.5, 0.6]).sum()
    )
    for version in (workspace, stats.read_pyhf(tmp_path / "workspace.json.gz")):
        mu = version.model.get_parameter(version.poi)
        assert (mu.start, mu.lower, mu.upper) == (2, -1, 5)
        assert version.model.get_parameter("lumi").fixed
        assert stats.Likelihood(version.model, version.data)({}) == pytest.approx(expected)
    with pytest.raises(FileError, match="force=True"):
        stats.write_pyhf(tmp_path / "workspace.json.gz", workspace)


def make_settings_patch(settings):
    return [{"op": "add", "path": "/measurements/0/config/parameters/-", "value": settings}]


def test_factors_without_auxdata_keep_the_default_auxiliary_data():
    patch = make_settings_patch({"name": "fake", "factors": [3, 4]})
    workspace = stats.read_pyhf(SMALL_DOCUMENT, [patch])
    expected = -(
        poisson.logpmf([25, 9, (20 / 4) ** 2, (10 / 5) ** 2], [20, 10, 3, 4]).sum()
        + norm.logpdf(0, 0, [0.1, 1, 0.1, 0.3]).sum()
    )
    for version in (workspace, stats.read_pyhf(stats.write_pyhf(None, workspace))):
        assert stats.Likelihood(version.model, version.data)({}) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_settings_without_a_modifier_are_reported():
    with pytest.raises(ArgumentError, match=r"parameter 'JES': no modifier .* write 'jes'"):
        stats.read_pyhf(SMALL_DOCUMENT, [make_settings_patch({"name": "JES", "fixed": True})])
    with pytest.warns(UserWarning, match="the settings of 'jess' are ignored") as records:
        stats.read_pyhf(SMALL_DOCUMENT, [make_settings_patch({"name": "jess", "fixed": True})])
    assert records[0].filename == __file__
    stats.read_pyhf(SMALL_DOCUMENT, [make_settings_patch({"name": "mu", "inits": [2]})])


def test_arguments_override_the_workspace():
    jes = stats.Parameter("jes", 0.5, -2, 2)
    workspace = stats.read_pyhf(
        SMALL_DOCUMENT,
        make_signal_patch(0),
        parameters=[jes],
        bounds={"mu": (2, 1000)},
        normsys_interpolation="code1",
    )
    assert workspace.model.get_parameter("jes") is jes
    assert repr(workspace.model.get_parameter("mu")) == "Parameter('mu', 2.0, 2.0, 1000.0)"
    assert workspace.model.compute_expected_data().counts["sr"][0] == pytest.approx(20 * 1.1**0.5)


def test_a_workspace_without_its_signal_has_no_poi():
    assert stats.read_pyhf(SMALL_DOCUMENT).poi is None


def test_the_bins_of_a_staterror_continue_in_sorted_channels():
    document = copy.deepcopy(SMALL_DOCUMENT)
    modifier = {"name": "stat", "type": "staterror", "data": [5]}
    sample = {"name": "top", "data": [10], "modifiers": [modifier]}
    document["channels"].append({"name": "cr", "samples": [sample]})
    document["observations"].append({"name": "cr", "data": [10]})
    workspace = stats.read_pyhf(document)
    for version in (workspace, stats.read_pyhf(stats.write_pyhf(None, workspace))):
        terms = version.model.constraints
        assert [terms[f"stat[{k}]"].sigma for k in range(3)] == pytest.approx([0.5, 0.1, 0.3])


@pytest.mark.parametrize("key", ["m7", (7, 1)])
def test_a_patch_of_a_set_is_selected_by_name_or_values(key, tmp_path):
    path = tmp_path / "patchset.json"
    path.write_text(json.dumps(make_patch_set(SMALL_DOCUMENT)))
    original = copy.deepcopy(SMALL_DOCUMENT)
    workspace = stats.read_pyhf(SMALL_DOCUMENT, [(path, key)])
    assert workspace.model.compute_expected_data().counts["sr"].tolist() == [27, 11]
    assert original == SMALL_DOCUMENT


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (make_patch_set(SMALL_DOCUMENT), "has 2 patches; give .* 'm3', 'm7'"),
        ((make_patch_set(SMALL_DOCUMENT), "m5"), "has no patch 'm5'"),
        ((make_patch_set({}), "m3"), "made for another workspace"),
        ([{"op": "remove", "path": "/channels/3/name"}], "cannot remove '/channels/3/name'"),
        ([{"op": "multiply", "path": "/channels"}], "cannot multiply"),
        (SMALL_DOCUMENT, "neither a list"),
    ],
)
def test_an_invalid_patch_is_refused(patch, message):
    with pytest.raises(ArgumentError, match=f"^patch 0: .*{message}"):
        stats.read_pyhf(SMALL_DOCUMENT, [patch])


TOP = "/channels/0/samples/0"
JES = "channel 'sr', sample 'top', modifier 'jes'"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (f"{TOP}/modifiers/0/data", {"hi": 2, "lo": 0}, f"{JES} .*factor at -1 is 0"),
        (f"{TOP}/modifiers/0/data", {"hi": 2}, f"{JES}: 'lo' is missing"),
        (f"{TOP}/modifiers/0/data", [1, 2], f"{JES}: 'data' must be an object"),
        (f"{TOP}/modifiers/0/data/hi", "2", f"{JES} .*must be a number"),
        (f"{TOP}/modifiers/0/type", "lnN", f"{JES}: the type is 'lnN'"),
        (f"{TOP}/modifiers/0", 3, "sample 'top', modifier 0: expected an object"),
        (f"{TOP}/modifiers/1/data", [1], "sample 'top', modifier 'stat' .*must have 2"),
        (f"{TOP}/modifiers/2/data", [1, None], "sample 'top', modifier 'fake'"),
        (f"{TOP}/modifiers/2/data", [1, [2]], "sample 'top', modifier 'fake'"),
        (f"{TOP}/modifiers/2/name", "jes", f"{JES} .*a normsys has the same name"),
        (f"{TOP}/data", ["1", "2"], "channel 'sr', sample 'top': the list of counts"),
        (f"{TOP}/name", None, "channel 'sr', sample 0: 'name' is missing"),
        ("/channels/0/samples", {}, "channel 'sr': 'samples' must be a list"),
        ("/channels", [], "no channels"),
        ("/observations", [], "channel 'sr' has no entry in 'observations'"),
        ("/observations/0/data", [1], "channel 'sr' has 1 observed counts"),
        ("/measurements", [], "'measurements' is empty"),
        ("/measurements/0/config/parameters", [], "modifier 'lumi': .* no 'sigmas'"),
        ("/measurements/0/config/parameters/0/inits", [9], "'first', parameter 'lumi': .*limits"),
        ("/measurements/0/config/parameters/0/fix", True, "parameter 'lumi': 'fix' is unknown"),
        ("/measurements/0/config/poi", "stat", "'stat' has 2 bins"),
    ],
)
def test_a_broken_workspace_gets_one_line(path, value, message):
    operation = "replace" if path[-1].isdigit() else "add"
    with pytest.raises(ArgumentError, match=message) as error:
        stats.read_pyhf(SMALL_DOCUMENT, [[{"op": operation, "path": path, "value": value}]])
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"\xff\xfe\xfa", gzip.compress(b"{}", mtime=0)[:-6]]
)
def test_a_broken_file_is_named(content, tmp_path):
    path = tmp_path / "broken.json"
    path.write_bytes(content)
    with pytest.raises(ArgumentError, match=r"broken\.json"):
        stats.read_pyhf(path)


def test_a_model_built_by_hand_keeps_its_likelihood():
    mu, k = stats.Parameter("mu", 1.5), stats.Parameter("k", 2, 0, 4)
    signal = stats.Sample("s", [3, 4], [1, 0], [stats.NormFactor(0.5 * mu * k)])
    modifiers = [stats.Lumi("lumi", 0.1), stats.ShapeSys("fake", [1, 2], "gaussian")]
    modifiers += [stats.ShapeFactor("free"), stats.HistoSys("jes", [8, 9], [12, 10])]
    model = stats.TemplateModel({"sr": [signal, stats.Sample("b", [10, 11], None, modifiers)]})
    data = stats.TemplateDataset({"sr": [14, 12]}, {"jes": 0.2, "fake[1]": 0.9})
    written = stats.read_pyhf(stats.write_pyhf(None, stats.Workspace(model, data, "mu")))
    values = {p.name: 1.2 for p in model.parameters if not p.fixed}
    expected = stats.Likelihood(model, data)(values)
    assert stats.Likelihood(written.model, written.data)(values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("modifiers", "message"),
    [
        ([stats.NormFactor(stats.Parameter("c", 1) ** 2)], "no formulas"),
        ([stats.NormSys("a", 0.9, 1.1, "code1")], "does not store its interpolation, code1"),
        ([stats.NormSys("a", 0.9, 1.1)] * 2, "has it twice"),
        ([stats.StatError("s", [1], "poisson")], "cannot share a Poisson constraint"),
        ([stats.NormFactor(stats.Parameter("c", 1).blinded("key", 1))], "'c' is blinded"),
    ],
)
def test_what_pyhf_cannot_express_is_refused(modifiers, message):
    model = stats.TemplateModel({"sr": [stats.Sample(name, [5], None, modifiers) for name in "ab"]})
    with pytest.raises(ArgumentError, match=message):
        stats.write_pyhf(None, stats.Workspace(model, {"sr": [9]}))
