"""The compiler's shortcuts for amplitude models: overlap matrices, cached waves and subsamples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isobar_reference import D0, PI0, PION
from pipipi0_model import MASSES, make_model

import femtobarn
from femtobarn import amplitudes as amp
from femtobarn import stats

PLOT = amp.DalitzPlot(D0, MASSES)


def make_k_matrix_model(mass=0.7758, production_pole=-0.07):
    """Return a model whose S-wave is costly enough to be cached."""
    s_wave = amp.KMatrix([amp.Cartesian("beta", 1 + 2j), 0.5j], [1 - 1j], production_pole)
    rho = amp.BreitWigner(mass, 0.15)
    return amp.Isobar(
        PLOT,
        [
            amp.Wave("rho+", rho, (1, 2), 1),
            amp.Wave("rho-", rho, (3, 1), 1, amp.Polar("rho-", 0.7 + 0.2j)),
            amp.Wave("S", s_wave, (2, 3)),
        ],
    )


def make_spline_model(knot_count, is_polar=False):
    knots = np.linspace(2 * PION, D0 - PI0, knot_count)
    if is_polar:
        spline = amp.Spline(
            knots,
            magnitudes=[stats.Parameter(f"r{k}", 1 + m) for k, m in enumerate(knots)],
            phases=[stats.Parameter(f"phi{k}", 2 * m) for k, m in enumerate(knots)],
        )
    else:
        spline = amp.Spline(
            knots, [amp.Cartesian(f"c{k}", 1 + 1j * m) for k, m in enumerate(knots)]
        )
    rho = amp.BreitWigner(0.7758, 0.15)
    waves = [amp.Wave(str(pair), rho, pair, 1, 0.3) for pair in [(1, 2), (3, 1)]]
    return amp.Isobar(PLOT, [*waves, amp.Wave("S", spline, (2, 3))])


@pytest.fixture(scope="module")
def k_matrix_events():
    return make_k_matrix_model().generate(3001, seed=1)


@pytest.mark.parametrize(
    ("name", "start", "value"), [("mass", 0.7758, 0.78), ("production_pole", -0.07, -0.2)]
)
def test_fixed_parameter_can_be_changed_and_released(k_matrix_events, name, start, value, device):
    def make_likelihood(argument):
        return stats.Likelihood(
            make_k_matrix_model(**{name: argument}), k_matrix_events, device=device
        )

    likelihood = make_likelihood(stats.Parameter(name, start, fixed=True))
    point = likelihood.start
    initial_value = likelihood(point)
    expected = make_likelihood(value)
    changed = likelihood.with_fixed({name: value})
    # Each model has its own quadrature, which is good to 1e-6.
    assert changed(point) == pytest.approx(expected(point), abs=1e-6 * likelihood.events)
    np.testing.assert_allclose(changed.grad(point), expected.grad(point), atol=0.01)
    released = likelihood.with_fixed({name: None})
    free = make_likelihood(stats.Parameter(name, start))
    np.testing.assert_allclose(
        released.hess(free.start), free.hess(free.start), rtol=1e-4, atol=0.05
    )
    assert likelihood(point) == initial_value


def test_cached_waves_follow_the_data_set(k_matrix_events, device):
    model = make_k_matrix_model()
    events = {name: column[:3000] for name, column in k_matrix_events.items()}
    study = stats.fit_many(model, events, [0, 1000, 2000, 3000], device=device)
    for k in range(3):
        subset = {name: column[1000 * k : 1000 * (k + 1)] for name, column in events.items()}
        expected = stats.fit(model, subset, device="cpu")
        assert study.values["beta_re"][k] == pytest.approx(expected.values["beta_re"], abs=1e-6)


@pytest.mark.parametrize("is_polar", [False, True], ids=["cartesian", "polar"])
def test_hessian_of_a_long_spline_matches_differences(is_polar, device):
    model = make_spline_model(40, is_polar)
    likelihood = stats.Likelihood(model, model.generate(1025, seed=2), device=device)
    point = likelihood.start
    step = 1e-6 * np.random.default_rng(0).normal(size=len(point))
    np.testing.assert_allclose(
        2 * likelihood.hess(point) @ step,
        likelihood.grad(point + step) - likelihood.grad(point - step),
        rtol=1e-6,
        atol=1e-11,
    )
    expected = likelihood(point + step) - likelihood(point - step)
    assert 2 * likelihood.grad(point) @ step == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    "make",
    [lambda: make_model(wave_count=6), lambda: make_spline_model(25)],
    ids=["newton", "quasi-newton"],
)
def test_warm_started_fit_ends_at_the_minimum_for_any_thread_count(make, device):
    model = make()
    events = model.generate(50_000, seed=3)
    start = {x.name: 0.8 * x.start for x in model.parameters}

    def run_fit(thread_count):
        femtobarn.set_thread_count(thread_count)  # of this thread alone
        return stats.fit(make(), events, start=start, device=device)

    with ThreadPoolExecutor(2) as pool:
        result, other = pool.map(run_fit, [1, 3])
    assert result.valid
    assert result.covariance.tobytes() == other.covariance.tobytes()
    likelihood = result.likelihood
    point = [result.values[x.name] for x in likelihood.parameters]
    gradient, covariance = likelihood.grad(point), np.linalg.inv(likelihood.hess(point))
    assert gradient @ covariance @ gradient < 1e-6
    errors = [result.errors[x.name] for x in likelihood.parameters]
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=1e-3)
