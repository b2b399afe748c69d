"""Yield tables."""

import json
import math
import pickle

import numpy as np
import pytest
import template_reference as reference
from test_stats_templates import make_channels, make_counting_model

from femtobarn import ArgumentError, stats

X = stats.Observable("x", 0, 10)


def make_extended_shape(suffix="", signal_yield=None):
    yields = [stats.Parameter(name + suffix, 100, 0, 1e4) for name in ("signal", "background")]
    yields[0] = yields[0] if signal_yield is None else signal_yield
    return stats.Sum([stats.Gaussian(X, 5, 0.5), stats.Uniform(X)], yields=yields)


def make_events(seed=0):
    random = np.random.default_rng(seed)
    return np.concatenate([random.normal(5, 0.5, 100), random.uniform(0, 10, 200)])


@pytest.mark.parametrize("prefit", [False, True])
def test_every_sum_has_the_error_of_its_own_gradient(prefit):
    channels, counts = make_channels(["code4", "code4p"], alpha_count=3)
    model = stats.TemplateModel(channels)
    result = stats.fit(model, counts | {"c": counts["a"]}, fixed={"lumi": 1.01, "k": 1})
    values, covariance = result.values, np.asarray(result.covariance)
    if prefit:
        values = {name: model.get_parameter(name).start for name in values} | {"lumi": 1.01}
        widths = {name: term[2] for name, term in reference.list_constraints(channels).items()}
        covariance = np.diag([(name != "lumi") * widths.get(name, 0) ** 2 for name in values])
    x = reference.make_jets(values)

    def assert_estimates(jets, actual_values, actual_errors):
        errors = [math.sqrt(jet.gradient @ covariance @ jet.gradient) for jet in jets]
        np.testing.assert_allclose(np.ravel(actual_values), [jet.value for jet in jets], rtol=1e-10)
        np.testing.assert_allclose(np.ravel(actual_errors), errors, rtol=1e-8)

    table = stats.compute_yields(result, prefit=prefit)
    assert table.valid
    sample_totals = []
    for name, samples in channels.items():
        bins = range(len(counts[name]))
        cells = [[reference.compute_cell(sample, b, x) for b in bins] for sample in samples]
        actual = table.channels[name]
        sample_totals.append([sum(row) for row in cells])
        assert_estimates([cell for row in cells for cell in row], actual.yields, actual.errors)
        assert_estimates(sample_totals[-1], actual.sample_totals, actual.sample_total_errors)
        bin_totals = [sum(column) for column in zip(*cells, strict=True)]
        assert_estimates(bin_totals, actual.bin_totals, actual.bin_total_errors)
        assert_estimates([sum(bin_totals)], actual.total, actual.total_error)
    totals = [sum(column) for column in zip(*sample_totals, strict=True)]
    assert_estimates(totals, [*table.sample_totals.values()], [*table.sample_total_errors.values()])
    assert_estimates([sum(totals)], table.total, table.total_error)


def test_a_table_prints_pickles_and_converts_to_json():
    table = stats.compute_yields(stats.fit(make_counting_model(), {"sr": [30]}))
    assert str(pickle.loads(pickle.dumps(table))).splitlines() == [
        "Yields after the fit",
        "",
        "sr                 yield",
        "  signal     10.0 +- 6.2",
        "  b          20.0 +- 3.0",
        "  total      30.0 +- 5.5",
        "  observed            30",
    ]
    content = json.loads(json.dumps(table.to_dict(), allow_nan=False))
    assert content["channels"]["sr"]["yields"] == [[pytest.approx(10)], [pytest.approx(20)]]


@pytest.mark.parametrize("is_binned", [False])
def test_categories_have_the_yields_of_their_components(is_binned):
    model = stats.Simultaneous(
        "run", {"early": make_extended_shape("1"), "late": make_extended_shape("2")}
    )
    events = {"early": make_events(), "late": make_events(1)[:250]}
    data = {"x": np.concatenate([*events.values()]), "run": ["early"] * 300 + ["late"] * 250}
    if is_binned:
        edges = np.linspace(0, 10, 21)
        counts = [np.histogram(x, edges)[0] for x in events.values()]
        data = stats.Histogram(counts, {"run": [-0.5, 0.5, 1.5], "x": edges})
    result = stats.fit(model, data)
    table = stats.compute_yields(result)
    assert list(table.channels) == ["early", "late"]
    late = table.channels["late"]
    assert late.samples == ["signal2", "background2"]
    assert late.sample_totals == pytest.approx([result.values[name] for name in late.samples])
    assert late.sample_total_errors == pytest.approx([result.errors[name] for name in late.samples])
    assert late.observed.tolist() == [250]
    assert (table.total, table.total_error) == pytest.approx((550, math.sqrt(550)), rel=1e-4)
    assert stats.compute_yields(result, prefit=True).total == 400


def test_fractions_are_scaled_to_the_sum_of_weights():
    fraction = stats.Parameter("fraction", 0.3, 0, 1)
    shape = stats.Sum([stats.Gaussian(X, 5, 0.5), stats.Uniform(X)], fractions=[fraction])
    result = stats.fit(shape, {"x": make_events()}, weights=np.full(300, 2.0))
    (channel,) = stats.compute_yields(result).channels.values()
    assert channel.samples == ["Gaussian", "Uniform"]
    assert channel.sample_totals[0] == pytest.approx(600 * result.values["fraction"])
    assert channel.sample_total_errors == pytest.approx([600 * result.errors["fraction"]] * 2)


def test_a_sum_lists_the_channels_of_each_part():
    model = make_counting_model()
    shape = make_extended_shape(signal_yield=50 * model.get_parameter("mu"))
    combined = stats.Simultaneous("kind", {"counts": model, "peak": shape})
    result = stats.fit(combined, {"counts": {"sr": [30]}, "peak": {"x": make_events()}})
    table = stats.compute_yields(result)
    assert list(table.channels) == ["sr", "peak"]
    assert table.channels["peak"].errors[0, 0] == pytest.approx(50 * result.errors["mu"])
    assert table.channels["sr"].errors[0, 0] == pytest.approx(5 * result.errors["mu"])


def test_yields_that_depend_on_a_blinded_parameter_are_hidden():
    model = make_counting_model(mu=stats.Parameter("mu", 1, 0, 10).blinded("key", 3))
    table = stats.compute_yields(stats.fit(model, {"sr": [37]}))
    channel = table.channels["sr"]
    assert channel.is_blinded
    assert channel.yields[1, 0] == pytest.approx(20)
    assert np.isnan([channel.yields[0, 0], channel.total, *channel.observed, table.total]).all()
    assert str(table).count("blinded") == 3


def test_an_invalid_fit_gives_an_invalid_table(tmp_path):
    samples = [stats.Sample(name, [5], None, [stats.NormFactor(name)]) for name in "ab"]
    result = stats.fit(stats.TemplateModel({"sr": samples}), {"sr": [12]})
    table = stats.compute_yields(result)
    assert not table.valid
    assert result.problem in table.problem in str(table)
    result.save(tmp_path / "result.fit")
    with pytest.raises(ArgumentError, match="loaded"):
        stats.compute_yields(stats.Result.load(tmp_path / "result.fit"))
