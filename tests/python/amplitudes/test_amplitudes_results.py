"""Fit fractions, the search for minima, the goodness of fit and the plots."""

import pickle

import numpy as np
import pytest
import scipy.stats
from integral_reference import (
    compute_overlaps,
    compute_s23,
    grade_around,
    make_beauty_model,
    make_charm_model,
    make_charm_plot,
    make_reference_points,
)
from test_amplitudes_four_body import make_model as make_four_body_model

import femtobarn
from femtobarn import amplitudes as amp
from femtobarn import plots, stats

PLOT = make_charm_plot()
RHO = amp.BreitWigner(0.7758, 0.1503)


@pytest.fixture(scope="module")
def reference_points():
    return make_reference_points(PLOT, s23=grade_around(0.98, 0.044), panel_count=16)


@pytest.fixture(scope="module")
def model():
    mass, width = (
        stats.Parameter("mass", 0.98, 0.9, 1.1),
        stats.Parameter("width", 0.044, 0.01, 0.2),
    )
    return make_charm_model(f0=amp.BreitWigner(mass, width), efficiency=1 + PLOT.s12)


@pytest.fixture(scope="module")
def events(model):
    return model.generate(5000, seed=1, device="cpu")


@pytest.fixture(scope="module")
def result(model, events):
    return stats.fit(model, events, device="cpu")


def test_one_wave_has_the_fraction_1():
    fractions = amp.compute_fit_fractions(amp.Isobar(PLOT, [amp.Wave("rho", RHO, (1, 2), 1)]))
    assert fractions.values == {"rho": pytest.approx(1, abs=1e-14)}
    assert fractions.errors == fractions.sample_errors == {"rho": 0}


def test_fractions_ignore_the_acceptance_and_add_up_to_1():
    plain = amp.compute_fit_fractions(make_charm_model())
    model = make_charm_model(efficiency=1 + PLOT.s12, vetoes=[((2, 3), 0.7, 0.8)])
    fractions = amp.compute_fit_fractions(
        stats.Sum([model, amp.Background(model)], fractions=[0.5])
    )
    assert fractions.values == pytest.approx(plain.values, rel=1e-12)
    assert fractions.total.value + fractions.interference.sum() == pytest.approx(1, abs=1e-12)
    assert fractions.interference["rho0", "rho+"] == fractions.interference[0, 1] != 0


def test_errors_include_the_derivatives_of_the_integrals(model, result, reference_points):
    def compute_fractions(shifts):
        values = dict(zip(result.names, list(result.values.values()) + shifts, strict=True))
        overlaps = compute_overlaps(model, *reference_points, values).real
        return np.append(np.diag(overlaps), 2 * overlaps[1, 3]) / overlaps.sum()

    steps = 1e-3 * np.array(list(result.errors.values()))
    slopes = np.array([compute_fractions(s) - compute_fractions(-s) for s in np.diag(steps)])
    slopes /= 2 * steps[:, None]
    covariance = slopes.T @ np.asarray(result.covariance) @ slopes
    fractions = pickle.loads(pickle.dumps(amp.compute_fit_fractions(model, result)))
    assert np.asarray(fractions.covariance) == pytest.approx(covariance[:4, :4], rel=1e-3)
    assert fractions.errors["f0"] == pytest.approx(np.sqrt(covariance[3, 3]), rel=1e-4)
    assert fractions.total.error == pytest.approx(np.sqrt(covariance[:4, :4].sum()), rel=1e-3)
    error = fractions.interference_errors["f0", "rho0"]
    assert error == pytest.approx(np.sqrt(covariance[4, 4]), rel=1e-3, abs=1e-8)
    assert "rho0" in repr(fractions)


def test_groups_are_summed_before_squaring():
    model = make_charm_model()
    plain = amp.compute_fit_fractions(model)
    grouped = amp.compute_fit_fractions(model, groups={"charged": ["rho+", "rho-"]})
    assert grouped.names == ["charged", "rho0", "f0"]
    expected = plain.values["rho+"] + plain.values["rho-"] + plain.interference["rho+", "rho-"]
    assert grouped.values["charged"] == pytest.approx(expected, rel=1e-12)
    for groups, message in [
        ({"a": ["omega"]}, "no such wave"),
        ({"a": ["f0"], "b": ["f0"]}, "only one"),
        ({"f0": ["rho0"]}, "does not list"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            amp.compute_fit_fractions(model, groups=groups)


def test_draws_spread_like_the_errors(model, result):
    fractions = amp.compute_fit_fractions(model, result, draw_count=400, seed=1)
    assert fractions.draws["rho0"].std() == pytest.approx(fractions.errors["rho0"], rel=0.15)


def test_cp_asymmetries():
    plus, minus = (
        make_charm_model(coefficients={"rho0": c, "rho-": 0.7, "f0": 1}) for c in (0.5, 0.6j)
    )
    fractions = amp.compute_fit_fractions(amp.ChargePair(plus, minus, "charge"))
    assert fractions.asymmetries["rho0"] == pytest.approx((0.36 - 0.25) / (0.36 + 0.25), abs=1e-6)
    assert fractions.asymmetries["rho+"] == pytest.approx(0, abs=1e-6)
    totals = [1 / amp.compute_fit_fractions(model).values["rho+"] for model in (plus, minus)]
    expected = (totals[1] - totals[0]) / sum(totals)
    assert fractions.total_asymmetry.value == pytest.approx(expected, abs=1e-6)
    assert fractions.values["rho+"] == pytest.approx(2 / sum(totals), rel=1e-6)


def test_blinded_waves_have_no_fractions_or_curves(events):
    blinded = stats.ComplexExpr(stats.Parameter("x", 0.5).blinded("key", 1.0), 0.164)
    model = make_charm_model(coefficients={"rho0": blinded})
    (result, *_) = amp.find_minima(model, events, start_count=2, seed=1)
    assert result.valid
    assert result.fractions is None
    for call in (amp.compute_fit_fractions, lambda m, r: amp.compute_argand_curve(m, "rho0", r)):
        for argument in (None, result):
            with pytest.raises(femtobarn.ArgumentError, match="blinded parameter 'x'"):
                call(model, argument)
    assert amp.project_waves(result, "s23", bins=10).waves == ()
    assert amp.compute_pulls(result).expected.size == 0


def test_find_minima(model, events, result, device):
    start = {name: -result.values[name] for name in result.names if name not in ("mass", "width")}
    minima = amp.find_minima(model, events, start_count=12, seed=1, start=start, device=device)
    assert minima[0].valid
    assert minima[0].nll == pytest.approx(result.nll, abs=1e-3)
    assert minima[0].errors["mass"] == pytest.approx(result.errors["mass"], rel=1e-3)
    assert sum(minimum.start_count for minimum in minima) <= 12
    assert (np.diff([minimum.nll for minimum in minima]) > 0.01).all()
    restored = pickle.loads(pickle.dumps(minima[0]))
    assert restored.fractions.values == pytest.approx(
        amp.compute_fit_fractions(model, result).values, abs=1e-4
    )


def test_ambiguous_solutions_are_both_listed():
    # Real waves cannot tell a phase from its negative.
    waves = [
        amp.Wave("flat", amp.NonResonant()),
        amp.Wave("slope", amp.FormulaLine("s - 1.2"), (1, 2), 0, amp.Polar("c", 1 + 1j)),
    ]
    model = amp.Isobar(PLOT, waves)
    events = model.generate(5000, seed=2)
    original_count = femtobarn.thread_count()
    try:
        searches = []
        for count in (1, 3):
            femtobarn.set_thread_count(count)
            searches.append(amp.find_minima(model, events, start_count=12, seed=3, device="cpu"))
    finally:
        femtobarn.set_thread_count(original_count)
    first, second = searches[0]
    assert first.nll == pytest.approx(second.nll, abs=1e-4)
    assert [minimum.values for minimum in searches[1]] == [first.values, second.values]


def test_projections_by_wave(reference_points):
    signal = make_charm_model()
    total = stats.Sum(
        [signal, amp.Background(signal)], fractions=[stats.Parameter("share", 0.8, 0, 1)]
    )
    events = total.generate(3000, seed=3)
    result = stats.fit(total, events)
    projection = amp.project_waves(result, "s23", {"rho": ["rho+", "rho0", "rho-"]}, bins=6)
    edges = projection.total.edges
    assert (projection.total.counts == np.histogram(compute_s23(PLOT, events), edges)[0]).all()

    s23 = np.append(edges, grade_around(0.98, 0.044))
    points, weights = make_reference_points(PLOT, s23=s23, panel_count=16)
    values = {name: value for name, value in result.values.items() if name != "share"}
    waves = amp.compute_amplitudes(signal, points, values)
    signal_scale = result.values["share"] / (np.abs(sum(waves.values())) ** 2 @ weights)
    for component, density in [
        (projection.total, total.density(points, result.values)),
        (projection.waves[1], signal_scale * np.abs(waves["f0"]) ** 2),
        (projection.background, (1 - result.values["share"]) / weights.sum()),
    ]:
        expected = np.histogram(compute_s23(PLOT, points), edges, weights=density * weights)[0]
        assert component.expected == pytest.approx(3000 * expected, rel=2e-3)


def test_goodness_of_fit_is_uniform_in_toys():
    waves = [
        amp.Wave("rho+", RHO, (1, 2), 1, 1),
        amp.Wave("f0", amp.BreitWigner(0.98, 0.044), (2, 3), 0, amp.Cartesian("f0", 0.5 + 0.5j)),
    ]
    model = amp.Isobar(PLOT, waves)
    events = model.generate(40 * 600, seed=4)
    tables = [{name: column[k::40] for name, column in events.items()} for k in range(40)]
    p_values = [stats.fit(model, table).goodness_of_fit().p_value for table in tables]
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 0.01
    other_events = make_charm_model().generate(2000, seed=5)
    assert stats.fit(model, other_events).goodness_of_fit().p_value < 1e-10


def test_charge_pair_with_a_background():
    waves = [
        amp.Wave("rho+", RHO, (1, 2), 1),
        amp.Wave("rho0", RHO, (2, 3), 1, amp.CpCartesian("c", 0.5 + 0.1j, 0.1)),
    ]
    plus = amp.Isobar(PLOT, waves)
    pair = amp.ChargePair(plus, plus.conjugate(), "charge")
    tilted = stats.Product([amp.Background(plus), stats.Exponential(pair.charge, 0.5)])
    point = {"s12": [1.0, 1.0], "s13": [1.0, 1.0], "charge": [1.0, -1.0]}
    flat = amp.Background(plus).density(point)
    assert amp.Background(pair).density(point) == pytest.approx(flat / 2)
    total = stats.Sum([tilted, pair], fractions=[0.3])
    expected = 0.3 * flat * np.exp([0.5, -0.5]) / (2 * np.cosh(0.5)) + 0.7 * pair.density(point)
    assert total.density(point) == pytest.approx(expected)
    events = total.generate(8000, seed=7)
    result = stats.fit(total, events)
    assert result.goodness_of_fit().p_value > 1e-3
    assert stats.fit(total, events | {"charge": -events["charge"]}).goodness_of_fit().p_value < 1e-9
    assert amp.project_waves(result, "m23", bins=5).background.expected.sum() == pytest.approx(
        2400, rel=1e-3
    )


def test_mixing_has_projections_by_wave():
    t, tag = stats.Observable("t", 0, 5), stats.Observable("tag", -1, 1)
    model = amp.Isobar(PLOT, [amp.Wave("rho", RHO, (1, 2), 1)])
    mixing = amp.Mixing(model, t, stats.Parameter("tau", 1.0, 0.1, 3), 0.7, 0.1, 1, tag=tag)
    result = stats.fit(mixing, mixing.generate(3000, seed=8, conditions={"tag": [1, 1, -1]}))
    projection = amp.project_waves(result, "s13", bins=10)
    assert projection.waves[0].expected == pytest.approx(projection.total.expected, rel=1e-9)
    assert np.abs(projection.total.pulls).max() < 4
    assert result.goodness_of_fit().p_value > 1e-3


def test_adaptive_bins_have_equal_contents_around_narrow_peaks():
    model = make_beauty_model()
    binned = amp.compute_pulls(stats.fit(model, model.generate(20_000, seed=6)), bins=8)
    assert binned.limits.shape == (64, 2, 2)
    assert binned.counts.sum() == binned.histogram.sum() == 20_000
    assert binned.expected.sum() == pytest.approx(20_000, rel=3e-4)
    assert binned.expected.std() < 0.3 * binned.expected.mean()
    assert binned.pulls.std() == pytest.approx(1, abs=0.3)


def test_argand_curve(result, model):
    masses = np.array([0.9, 0.98, 1.2])
    curve = amp.compute_argand_curve(make_charm_model(), "f0", masses=masses)
    assert curve.values[1] == pytest.approx((-0.3 + 0.4j) * 1j / (0.98 * 0.044))
    fitted = amp.compute_argand_curve(model, "rho0", result, masses=[0.7758])
    expected = result.errors[result.names[0]] / (0.7758 * 0.1503)
    assert np.sqrt(fitted.covariances[0, 1, 1]) == pytest.approx(expected)
    with pytest.raises(femtobarn.ArgumentError, match="no wave 'omega'"):
        amp.compute_argand_curve(model, "omega")


def test_plots(model, result):
    assert len(plots.fit(result, bins=10).axes) == 6
    assert len(plots.dalitz(result).axes) == 4
    figure = plots.waves(result, observable="m23", bins=10)
    labels = [text.get_text() for text in figure.axes[0].get_legend().texts]
    assert labels == ["Data", "Fit", "rho+", "rho0", "rho-", "f0"]
    assert len(plots.argand(model, "f0", result).axes) == 3


def test_tests_of_four_bodies_include_the_error_of_their_points():
    model = make_four_body_model(sample_size=2**13)
    result = stats.fit(model, model.generate(20_000, seed=9))
    test = result.goodness_of_fit()
    assert test.chi2 / test.ndf == pytest.approx(1, abs=0.4)
    assert stats.project(result, observable="m12").pulls.std() == pytest.approx(1, abs=0.3)


def test_slices_of_another_mass_add_up_to_whole_projection(result, events):
    options = {"observable": "s12", "bins": [0.3, 1, 2, 2.8]}
    whole = amp.project_waves(result, **options)
    low, high = (
        amp.project_waves(result, ranges={"m23": ends}, **options) for ends in ((0, 0.9), (0.9, 9))
    )
    is_low = compute_s23(PLOT, events) <= 0.81
    assert (
        low.total.counts.tolist()
        == np.histogram(events["s12"][is_low], options["bins"])[0].tolist()
    )
    assert np.abs(np.r_[low.total.pulls, high.total.pulls]).max() < 3.5
    for first, second, total in zip(low.waves, high.waves, whole.waves, strict=True):
        assert first.expected + second.expected == pytest.approx(total.expected, rel=2e-3)


def test_charge_asymmetry_follows_data():
    rho = amp.Wave("rho", RHO, (2, 3), 1, 1)
    flat = amp.Wave("flat", amp.NonResonant(), coefficient=amp.CpCartesian("flat", 2j, delta=1j))
    plus = amp.Isobar(PLOT, [rho, flat])
    model = amp.ChargePair(plus, plus.conjugate(), "charge")
    data = model.generate(3000, seed=1)
    asymmetry = stats.project_asymmetry(
        stats.fit(model, data), "charge", observable="s12", bins=[0, 1, 2, 4]
    )
    sums, counts = (
        np.histogram(data["s12"], asymmetry.edges, weights=data["charge"] ** k)[0] for k in (1, 2)
    )
    assert asymmetry.values == pytest.approx(sums / counts)
    assert np.abs(asymmetry.expected).max() > 0.3
    assert np.abs(asymmetry.pulls).max() < 3
