"""Amplitude models in fits: backgrounds, samples, left-out events, generation and toys."""

import pickle

import numpy as np
import pytest
import scipy.stats
from integral_reference import (
    compute_s23,
    compute_square_coordinates,
    draw_flat_events,
    grade_around,
    make_beauty_model,
    make_charm_model,
    make_charm_plot,
    make_moving_beauty_model,
    make_reference_points,
)

import femtobarn
from femtobarn import amplitudes as amp
from femtobarn import stats

PLOT = make_charm_plot()
VETOES = [((1, 2), 1.2, 1.25)]
VETO_EDGES = [1.2**2, 1.25**2]


def get_truth(model):
    return {parameter.name: parameter.start for parameter in model.parameters}


def assert_recovers(result, truth):
    assert result.valid, result.problem
    pulls = [(result.values[name] - value) / result.errors[name] for name, value in truth.items()]
    assert np.abs(pulls).max() < 4


def join_events(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def is_vetoed(points):
    return (points["s12"] > VETO_EDGES[0]) & (points["s12"] < VETO_EDGES[1])


def test_events_outside_the_boundary_or_in_a_veto_are_counted(device):
    events = make_charm_model().generate(3000, seed=1, device="cpu")
    outside = {"s12": np.array([0.1, 2.9, 2.9, 5.0]), "s13": np.array([0.1, 2.9, 1.5, 1.0])}
    model = make_charm_model(vetoes=VETOES)
    result = stats.fit(model, join_events(outside, events), device=device)
    assert result.excluded == 4 + is_vetoed(events).sum() > 10
    assert result.events == 3004 - result.excluded
    kept = {name: column[~is_vetoed(events)] for name, column in events.items()}
    assert result.nll == pytest.approx(stats.fit(model, kept, device="cpu").nll, rel=1e-10)
    with pytest.raises(femtobarn.ArgumentError, match="inside phase space"):
        stats.fit(model, outside, device=device)


@pytest.mark.parametrize(
    "make_shape",
    [
        lambda model: amp.Background(model, PLOT.s12),
        lambda model: amp.Background(model, "s12"),
        lambda model: stats.Formula([PLOT.s12, PLOT.s13], PLOT.s12),
        lambda model: stats.Product([stats.Formula(PLOT.s12, PLOT.s12), stats.Uniform(PLOT.s13)]),
    ],
    ids=["formula", "text", "plain-formula", "plain-product"],
)
def test_backgrounds_are_normalised_on_the_models_region(make_shape):
    model = make_charm_model(vetoes=VETOES)
    points, weights = make_reference_points(PLOT, s12=VETO_EDGES, panel_count=10)
    expected = np.where(is_vetoed(points), 0, points["s12"])
    expected /= expected @ weights
    total = pickle.loads(pickle.dumps(stats.Sum([model, make_shape(model)], fractions=[0.25])))
    background = (total.density(points) - 0.25 * model.density(points)) / 0.75
    assert background == pytest.approx(expected, rel=1e-6)
    assert total.density({"s12": [2.9], "s13": [2.9]})[0] == 0


@pytest.mark.parametrize("kind", ["map", "shape"])
def test_background_on_the_square_plot_is_divided_by_the_jacobian(kind):
    model, edges = make_charm_model(), np.linspace(0, 1, 5)
    contents = np.random.default_rng(1).uniform(1, 3, (4, 4))
    if kind == "map":
        shape = amp.DalitzMap(contents, {"m_prime": edges, "theta_prime": edges})
        background = amp.Background(model, shape)
    else:
        axes = stats.Observable("u", 0, 1), stats.Observable("v", 0, 1)
        shape = stats.HistogramShape2D(*axes, edges, edges, contents)
        background = amp.Background(model, shape, square_pair=(1, 2))
    points = draw_flat_events(PLOT, 200, 1)
    *coordinates, area = compute_square_coordinates(PLOT, points)
    expected = contents[tuple(np.digitize(axis, edges) - 1 for axis in coordinates)] / area
    assert background.density(points) == pytest.approx(expected / contents.mean(), rel=1e-6)
    events = background.generate(20_000, seed=2)
    counts = np.histogram2d(*compute_square_coordinates(PLOT, events)[:2], [edges, edges])[0]
    expected_counts = 20_000 * contents / contents.sum()
    assert scipy.stats.chisquare(counts.ravel(), expected_counts.ravel()).pvalue > 1e-3


def test_incompatible_components_are_refused():
    with pytest.raises(femtobarn.ArgumentError, match="different `vetoes`"):
        stats.Sum(
            [make_charm_model(vetoes=VETOES), amp.Background(make_charm_model())], fractions=[0.5]
        )
    sampled = make_charm_model(efficiency=amp.Sample(draw_flat_events(PLOT, 100, 1)))
    with pytest.raises(femtobarn.ArgumentError, match="apply_efficiency"):
        stats.Sum([sampled, stats.Formula([PLOT.s12, PLOT.s13], 1 + PLOT.s12)], fractions=[0.5])
    with pytest.raises(femtobarn.ArgumentError, match="apply_efficiency"):
        amp.Background(sampled)
    with pytest.raises(femtobarn.ArgumentError, match="no marginal densities"):
        sampled.density({"s12": [1.0]})


def make_mass_model(model):
    """Return a signal and a flat background, which also differ in a mass."""
    mass = stats.Observable("mass", 1.8, 1.93)
    signal = stats.Product([model, stats.Gaussian(mass, 1.865, 0.008)])
    flat = stats.Product([stats.Uniform(x) for x in (PLOT.s12, PLOT.s13, mass)])
    yields = [stats.Parameter("signal", 6000, 0, 1e5), stats.Parameter("other", 4000, 0, 1e5)]
    return stats.Sum([signal, flat], yields=yields), mass, yields


def test_yields_with_another_observable_and_sweights(device):
    # An event of negative weight near a zero of the amplitude would make the likelihood unbounded.
    constant = {"f0": amp.NonResonant(), "coefficients": {"f0": amp.Cartesian("flat", 10 + 20j)}}
    model = make_charm_model(vetoes=VETOES, **constant)
    total, mass, yields = make_mass_model(model)
    events = total.generate(seed=4, device="cpu")
    result = stats.fit(total, events, device=device)
    assert result.excluded == 0
    assert_recovers(result, get_truth(total))

    spectrum = stats.Sum([stats.Gaussian(mass, 1.865, 0.008), stats.Uniform(mass)], yields=yields)
    weights = stats.sweights(spectrum, events, stats.fit(spectrum, events))[0]
    weighted = stats.fit(model, events, weights=weights, device=device)
    assert_recovers(weighted, get_truth(model))
    ratios = [error / result.errors[name] for name, error in weighted.errors.items()]
    assert 1 < np.mean(ratios) < 2


def test_probability_for_each_event():
    model, probability = make_charm_model(), stats.Observable("probability", 0, 1)
    total = stats.Sum([model, amp.Background(model)], fractions=[probability])
    conditions = {"probability": np.random.default_rng(1).uniform(0, 1, 5000)}
    result = stats.fit(total, total.generate(5000, seed=5, conditions=conditions))
    assert_recovers(result, get_truth(model))
    assert stats.project(result, observable="s23").expected.sum() == pytest.approx(5000, rel=1e-3)


def test_simultaneous_likelihood_is_the_sum_in_either_order(device):
    first = make_charm_model()
    second = amp.Isobar(PLOT, first.waves, vetoes=VETOES)
    tables = [first.generate(count, seed=count, device="cpu") for count in (1000, 3000)]
    values = [0.5, 0.2, 0.7, 0.0, -0.2, 0.5]
    expected = sum(
        stats.Likelihood(model, table, device="cpu")(values)
        for model, table in zip((first, second), tables, strict=True)
    )
    for labels in ((0, 1), (1, 0)):
        model = stats.Simultaneous("sample", dict(zip(labels, (first, second), strict=True)))
        events = join_events(*tables) | {"sample": np.repeat(labels, (1000, 3000))}
        likelihood = stats.Likelihood(model, events, device=device)
        assert likelihood(values) == pytest.approx(expected, rel=1e-11)


def test_sample_defines_the_norm(device):
    generator = np.random.default_rng(2)
    simulated, weights = draw_flat_events(PLOT, 4000, 2), generator.normal(1, 0.8, 4000)
    events = make_charm_model().generate(1025, seed=6, device="cpu")
    likelihoods = [
        stats.Likelihood(
            make_charm_model(efficiency=amp.Sample(simulated, w)), events, device=device
        )
        for w in (weights, 0.5 * weights)
    ]
    model, values = make_charm_model(), likelihoods[0].start
    mean_intensity = amp.compute_intensity(model, simulated) @ weights / weights.sum()
    norm = mean_intensity * make_reference_points(PLOT)[1].sum()
    expected = -np.log(amp.compute_intensity(model, events) / norm).sum()
    assert likelihoods[0](values) == pytest.approx(expected, abs=1025e-6)
    assert likelihoods[1](values) == pytest.approx(likelihoods[0](values), rel=1e-13)


def apply_efficiency(events, seed):
    probability = 0.1 + 0.3 * events["s12"]
    is_kept = np.random.default_rng(seed).uniform(size=len(probability)) < probability
    return {name: column[is_kept] for name, column in events.items()}


def test_sample_errors_match_the_spread_over_samples():
    coefficients = {name: amp.Cartesian(name, 0.6 + 0.1j) for name in ("rho0", "rho-", "f0")}
    fraction = stats.Parameter("fraction", 0.8, 0, 1)

    def make_total(**options):
        model = make_charm_model(coefficients=coefficients, **options)
        return stats.Sum(
            [model, amp.Background(model, apply_efficiency=True)], fractions=[fraction]
        )

    events = apply_efficiency(make_total().generate(6000, seed=7), 1)
    totals = [
        make_total(efficiency=amp.Sample(apply_efficiency(draw_flat_events(PLOT, 20_000, k), k)))
        for k in range(10, 50)
    ]
    results = [stats.fit(total, events, device="cpu") for total in totals]
    assert_recovers(results[0], get_truth(totals[0]))
    errors = amp.compute_sample_errors(results[0]).errors
    spreads = {name: np.std([result.values[name] for result in results]) for name in errors}
    assert errors == pytest.approx(spreads, rel=0.45)
    fractions = amp.compute_fit_fractions(totals[0], results[0])
    values = [amp.compute_fit_fractions(totals[0], r.values).values["rho0"] for r in results]
    assert fractions.sample_errors["rho0"] == pytest.approx(np.std(values), rel=0.4)


def test_invalid_samples_are_refused():
    events = draw_flat_events(PLOT, 10, 1)
    for sample, message in [
        (amp.Sample({"s12": events["s12"]}), "no column 's13'"),
        (amp.Sample(events, np.ones(9)), "'weights' has 9 rows"),
        (amp.Sample(events, np.full(10, np.nan)), "at index 0"),
        (amp.Sample(events, -np.ones(10)), "must be positive"),
        (amp.Sample({name: 1e6 * column for name, column in events.items()}), "0 of its 10"),
    ]:
        with pytest.raises(femtobarn.ArgumentError, match=message):
            make_charm_model(efficiency=sample)


def test_generation_from_a_sample_has_its_efficiency():
    sample = amp.Sample(apply_efficiency(draw_flat_events(PLOT, 100_000, 3), 3))
    events = pickle.loads(pickle.dumps(make_charm_model(efficiency=sample))).generate(2000, seed=1)
    expected = apply_efficiency(make_charm_model().generate(20_000, seed=2), 4)
    assert scipy.stats.ks_2samp(events["s12"], expected["s12"]).pvalue > 1e-3


def test_generation_of_narrow_peaks(device):
    model = make_beauty_model()
    edges = np.append(grade_around(1.019461, 0.004249), grade_around(3.4147, 0.0108))
    points, weights = make_reference_points(model.plot, s13=edges, s23=edges, order=6)
    probabilities = model.density(points, device="cpu") * weights
    events = model.generate(50_000, seed=8, device=device)
    events = {name: femtobarn.to_numpy(column) for name, column in events.items()}
    bins = np.unique(np.clip(np.append(edges, 23), 0.97, 23))
    for get_mass in (lambda table: table["s13"], lambda table: compute_s23(model.plot, table)):
        expected = 50_000 * np.histogram(get_mass(points), bins, weights=probabilities)[0]
        counts = np.histogram(get_mass(events), bins)[0]
        chi_square = ((counts - expected)[expected > 5] ** 2 / expected[expected > 5]).sum()
        assert scipy.stats.chi2.sf(chi_square, (expected > 5).sum() - 1) > 1e-3


def test_generation_in_ranges():
    events = make_charm_model(vetoes=VETOES).generate(500, seed=1, ranges={"s12": (1.4, 1.6)})
    assert np.abs(events["s12"] - 1.5).max() <= 0.1
    assert not is_vetoed(events).any()


def test_toys_have_unit_pulls(device):
    model = make_charm_model()
    study = stats.toys(model, n_toys=120, n_events=3000, seed=9, device=device)
    assert study.valid.all()
    pulls = np.array([study.pulls(name) for name in study.values])
    assert np.abs(pulls.mean(axis=1)).max() < 0.35
    assert np.abs(pulls.std(axis=1) - 1).max() < 0.22


@pytest.fixture(scope="module")
def beauty_events():
    return make_beauty_model().generate(4000, seed=10, device="cpu")


@pytest.fixture(scope="module")
def beauty_result(beauty_events):
    return stats.fit(make_moving_beauty_model(1.019461, 0.004249), beauty_events, device="cpu")


def assert_same_minimum(values, expected):
    for name, error in expected.errors.items():
        assert abs(values[name] - expected.values[name]) < 0.01 * error


def test_fit_is_repeated_when_a_narrow_peak_moves(beauty_events, beauty_result, device):
    model = make_moving_beauty_model(1.026, 0.012)
    result = stats.fit(model, beauty_events, device=device)
    assert result.valid, result.problem
    assert result.nll == pytest.approx(beauty_result.nll, abs=4000e-6)
    assert_same_minimum(result.values, beauty_result)
    likelihood = stats.Likelihood(model, beauty_events, device=device)
    assert likelihood(list(result.values.values())) == pytest.approx(result.nll, abs=4000e-6)


def test_batches_and_profiles_follow_a_moving_peak(beauty_events, beauty_result):
    model = make_moving_beauty_model(1.026, 0.012)
    study = stats.fit_many(model, beauty_events, [0, 4000], device="cpu")
    assert study.valid[0]
    assert_same_minimum({name: study.values[name][0] for name in study.values}, beauty_result)
    expected = stats.fit(
        make_beauty_model(1.028, stats.Parameter("width", 0.02, 1e-3, 0.03)), beauty_events
    )
    rise = pickle.loads(pickle.dumps(beauty_result)).scan("mass", [1.028])[0]
    assert rise == pytest.approx(expected.nll - beauty_result.nll, abs=0.01)


def test_constraint_on_a_width():
    width = stats.Parameter("width", 0.05, 0.01, 0.2)
    model = make_charm_model(f0=amp.BreitWigner(0.98, width))
    events = model.generate(2000, seed=11)
    free = stats.fit(model, events)
    constrained = stats.fit(model, events, constraints=[stats.Constraint(width, 0.05, 1e-4)])
    assert free.errors["width"] > 1e-3
    assert constrained.errors["width"] == pytest.approx(1e-4, rel=0.01)


def test_asimov_data_of_narrow_peaks(beauty_events):
    model = make_beauty_model()
    result = stats.fit(stats.make_asimov(stats.Likelihood(model, beauty_events)))
    assert result.valid
    for name, value in get_truth(model).items():
        assert result.values[name] == pytest.approx(value, abs=0.01 * result.errors[name])


def test_far_too_small_sample_makes_the_fit_invalid():
    model = make_charm_model(efficiency=amp.Sample(draw_flat_events(PLOT, 200, 1)))
    result = stats.fit(model, make_charm_model().generate(5000, seed=12))
    assert not result.valid
    assert "compute_sample_errors" in result.problem


def test_width_without_limits_does_not_collapse():
    def make_model(mass, width):
        line = amp.BreitWigner(stats.Parameter("mass", mass), stats.Parameter("width", width))
        waves = [
            amp.Wave("phi", line, (2, 3), 1),
            amp.Wave("star", amp.BreitWigner(0.8958, 0.0474), (1, 3), 1, amp.Cartesian("star", 1)),
        ]
        return amp.Isobar(amp.DalitzPlot(1.9683, [0.13957018, 0.493677, 0.493677]), waves)

    model = make_model(1.019461, 0.004249)
    events = model.generate(4000, seed=13)
    result = stats.fit(make_model(1.03, 0.02), events)
    assert result.valid, result.problem
    assert_same_minimum(result.values, stats.fit(model, events))
