"""Amplitude models on a GPU: each layout of the fused kernel, and agreement with the CPU."""

import numpy as np
import pytest
from isobar_reference import D0, PI0, PION
from pipipi0_model import MASSES, make_model

import femtobarn
from femtobarn import amplitudes as amp
from femtobarn import stats

PLOT = amp.DalitzPlot(D0, MASSES)


def draw_central_points(count, seed):
    """Return uniform points in a square that lies inside the boundary of `PLOT`."""
    s12, s13 = np.random.default_rng(seed).uniform(0.7, 1.4, (2, count))
    return {"s12": s12, "s13": s13}


def differentiate_log_intensity(waves, coefficients, weights, is_summed):
    """Return the gradient and the Hessian of the sum of w log|A|^2, or of log(the sum of w |A|^2).

    The variables are the real and the imaginary part of each coefficient but the first.
    """
    amplitudes = coefficients @ waves
    columns = np.stack([waves[1:], 1j * waves[1:]], axis=1).reshape(-1, len(weights))
    slopes, intensities = 2 * np.real(amplitudes.conj() * columns), abs(amplitudes) ** 2
    scales = weights / (weights @ intensities if is_summed else intensities)
    gradient = slopes @ scales
    curvature = 2 * np.real((columns.conj() * scales) @ columns.T)
    if is_summed:
        return gradient, curvature - np.outer(gradient, gradient)
    return gradient, curvature - (slopes * scales / intensities) @ slopes.T


# On an H100, the factors of a row are in the shared memory of several blocks, in that of one block
# with 224 and with 96 rows, and in main memory. The last model is interpreted.
@pytest.mark.parametrize("wave_count", [2, 9, 58, 120, 204, 260])
def test_derivatives_match_numpy_for_any_number_of_waves(gpu, wave_count):
    rng = np.random.default_rng(wave_count)
    poles = np.linspace(0.8, 1.2, wave_count) - 1j * rng.uniform(0.02, 0.1, wave_count)
    coefficients = np.append(3 * wave_count, rng.normal(size=(wave_count - 1, 2)) @ [1, 1j])
    waves = [
        amp.Wave(
            f"w{k}",
            amp.Pole(pole.real, -pole.imag),
            (1, 2),
            coefficient=amp.Cartesian(f"c{k}", value) if k else value,
        )
        for k, (pole, value) in enumerate(zip(poles, coefficients, strict=True))
    ]
    simulated, simulated_weights = draw_central_points(777, 1), rng.uniform(-0.2, 1, 777)
    model = amp.Isobar(PLOT, waves, efficiency=amp.Sample(simulated, simulated_weights))
    norm_derivatives = differentiate_log_intensity(
        1 / (poles[:, None] ** 2 - simulated["s12"]), coefficients, simulated_weights, True
    )
    names = [f"c{k}_{part}" for k in range(1, wave_count) for part in ("re", "im")]
    # The last size gives each block several batches of rows.
    for event_count in (1, 1025, 70_001):
        events = draw_central_points(event_count, 2)
        weights = np.append(1, rng.uniform(-0.5, 1, event_count - 1))
        event_derivatives = differentiate_log_intensity(
            1 / (poles[:, None] ** 2 - events["s12"]), coefficients, weights, False
        )
        gradient, hessian = (
            weights.sum() * of_norm - of_events
            for of_norm, of_events in zip(norm_derivatives, event_derivatives, strict=True)
        )
        likelihood = stats.Likelihood(model, events, weights=weights, device=gpu)
        order = [names.index(parameter.name) for parameter in likelihood.parameters]
        computed_hessian = likelihood.hess(likelihood.start)
        for computed, expected in [
            (likelihood.grad(likelihood.start), gradient[order]),
            (computed_hessian, hessian[np.ix_(order, order)]),
        ]:
            np.testing.assert_allclose(computed, expected, atol=1e-10 * abs(expected).max())
        np.testing.assert_array_equal(likelihood.hess(likelihood.start), computed_hessian)


def make_mixing_model():
    tau, x, y = stats.Parameter("tau", 0.41), stats.Parameter("x", 0.02), stats.Parameter("y", 0.01)
    time = stats.Observable("t", -2, 8)
    return amp.Mixing(make_model(wave_count=5), time, tau, x, y, conjugate_sign=1, resolution=[0.1])


def make_background_model():
    fraction = stats.Parameter("fraction", 0.8, 0, 1)
    signal = make_model(wave_count=5)
    return stats.Sum([signal, amp.Background(signal)], fractions=[fraction])


def make_spline_model():
    knots = np.linspace(2 * PION, D0 - PI0, 6)
    spline = amp.Spline(knots, [amp.Cartesian(f"c{k}", 1 + 1j * m) for k, m in enumerate(knots)])
    return amp.Isobar(PLOT, [*make_model(wave_count=3).waves, amp.Wave("S", spline, (2, 3))])


def make_four_body_model():
    k_star = amp.BreitWigner(stats.Parameter("mass", 0.8955), 0.0473)
    lines = (k_star, amp.BreitWigner(0.775, 0.149))
    waves = [
        amp.FourBodyWave("S", "VV_S", lines),
        amp.FourBodyWave("P", "VV_P", lines, coefficient=amp.Cartesian("P", 2 - 2j)),
    ]
    space = amp.FourBodyPhaseSpace(D0, [0.493677, PION, PION, PION], identical=(2, 4))
    return amp.FourBody(space, waves, sample_size=2**15)


MODELS = {
    "coefficients": lambda: make_model(wave_count=5),
    "free shapes": lambda: make_model(wave_count=3, has_free_shapes=True),
    "mixing": make_mixing_model,
    "background": make_background_model,
    "spline": make_spline_model,
    "four bodies": make_four_body_model,
}


def assert_results_agree(result, expected, tolerance):
    """`tolerance` is in standard deviations for the values, and relative for the errors."""
    assert result.valid
    assert expected.valid
    assert result.device.startswith("cuda")
    assert result.events == expected.events
    assert result.nll == pytest.approx(expected.nll, abs=tolerance)
    for name, error in expected.errors.items():
        assert result.values[name] == pytest.approx(expected.values[name], abs=tolerance * error)
        assert result.errors[name] == pytest.approx(error, rel=tolerance)


@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "signed weights"])
@pytest.mark.parametrize("name", MODELS)
def test_fit_of_1025_events_agrees_with_cpu(gpu, name, is_weighted):
    model = MODELS[name]()
    events = model.generate(1025, seed=1, device="cpu")
    weights = None
    if is_weighted:
        # An event with a negative total weight would make the likelihood unbounded.
        indices = np.append(np.arange(900), np.arange(125))
        events = {observable: column[indices] for observable, column in events.items()}
        weights = np.append(np.random.default_rng(1).uniform(0.6, 1.4, 900), np.full(125, -0.4))
    result, expected = (stats.fit(model, events, weights=weights, device=d) for d in (gpu, "cpu"))
    assert_results_agree(result, expected, 1e-5)


def test_lambda_c_derivatives_agree_with_cpu(gpu, reference_data):
    model = amp.read_model(reference_data / "amplitudes/lc2ppik-lhcb-2683025.json", verify=False)
    events = model.generate(1025, seed=1, device=gpu)
    events = {name: femtobarn.to_device(column, "cpu") for name, column in events.items()}
    likelihood, reference = (stats.Likelihood(model, events, device=d) for d in (gpu, "cpu"))
    point = reference.start
    assert likelihood(point) == pytest.approx(reference(point), abs=1e-8)
    expected = reference.hess(point)
    np.testing.assert_allclose(likelihood.hess(point), expected, atol=1e-12 * abs(expected).max())


def test_resident_events_are_fitted_on_their_gpu_from_subsamples(gpu):
    model = make_model(wave_count=5)
    events = model.generate(4_000_001, seed=2, device=gpu)
    events = {name: femtobarn.to_device(column, gpu) for name, column in events.items()}
    start = {parameter.name: 0.8 * parameter.start for parameter in model.parameters}
    result = stats.fit(model, events, start=start)
    assert_results_agree(result, stats.fit(model, events, start=start, device="cpu"), 2e-3)
    for parameter in model.parameters:
        error = result.errors[parameter.name]
        assert result.values[parameter.name] == pytest.approx(parameter.start, abs=4.5 * error)


def test_auto_fits_few_events_on_cpu(gpu):
    model = make_model(wave_count=3)
    events = model.generate(200, seed=3, device="cpu")
    assert stats.fit(model, events).device.startswith("cpu")


@pytest.mark.parametrize("name", ["coefficients", "spline", "four bodies"])
def test_many_fits_agree_with_cpu(gpu, name):
    model = MODELS[name]()
    offsets = np.cumsum([0, *range(1020, 1040)])
    events = model.generate(offsets[-1], seed=4, device="cpu")
    study, expected = (stats.fit_many(model, events, offsets, device=d) for d in (gpu, "cpu"))
    assert study.valid.all()
    for parameter, errors in expected.errors.items():
        differences = study.values[parameter] - expected.values[parameter]
        np.testing.assert_allclose(differences / errors, 0, atol=1e-5)
