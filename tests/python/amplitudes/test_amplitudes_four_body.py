"""Four-body models, against GooFit's spin factors and amplitudes from explicit tensors."""

import json
import pickle
from functools import cache

import four_body_reference as reference
import numpy as np
import pytest
from spin_reference import generate_phase_space, get_breakup_momentum, get_mass

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp
from femtobarn._arrays import to_numpy

D0, PION, KAON = 1.86484, 0.13957, 0.493677
# D0 -> pi+ pi- K- pi+
SPACE = amp.FourBodyPhaseSpace(D0, [PION, PION, KAON, PION], identical=(1, 4))
RHO, K_STAR, A1 = (0.775, 0.149), (0.8955, 0.047), (1.2, 0.42)
RADII = {"radius": 1.5, "parent_radius": 4.0}
CONSTANT = amp.NonResonant()


def generate_events(space, count, seed=1):
    momenta, weights = generate_phase_space(space.parent_mass, space.masses, count, seed)
    return momenta, amp.compute_invariants(momenta), weights


def make_model(rho=RHO, **options):
    vectors = amp.BreitWigner(*rho), amp.BreitWigner(*K_STAR)
    axial = amp.BreitWigner(*A1, running_width=False), vectors[0]
    waves = [
        amp.FourBodyWave("a1", "A_to_VP_S", axial, (3, 4, 1, 2)),
        amp.FourBodyWave("S", "VV_S", vectors, coefficient=amp.Cartesian("S", 0.2 + 0.1j)),
        amp.FourBodyWave("P", "VV_P", vectors, coefficient=amp.Cartesian("P", -0.2 + 0.3j)),
    ]
    return amp.FourBody(SPACE, waves, **RADII | options)


def compute_reference_amplitude(momenta, rho=RHO, s_wave=0.2 + 0.1j, p_wave=-0.2 + 0.3j):
    def compute(name, poles, orders):
        return reference.compute_wave(momenta, name, poles, orders, RADII.values())

    orders = [(1, 2, 3, 4), (4, 2, 3, 1)]
    return (
        compute("A_to_VP_S", (A1, rho), [(3, 4, 1, 2), (3, 1, 4, 2)])
        + s_wave * compute("VV_S", (rho, K_STAR), orders)
        + p_wave * compute("VV_P", (rho, K_STAR), orders)
    )


def compute_reference_intensity(*arguments):
    return abs(compute_reference_amplitude(*arguments)) ** 2


def test_goofit_spin_factors(reference_data, device):
    document = json.loads((reference_data / "amplitudes/goofit_four_body.json").read_text())
    momenta = np.array(document["momenta"])
    space = amp.FourBodyPhaseSpace(get_mass(momenta[0].sum(axis=0)), get_mass(momenta[0]))
    waves = [amp.FourBodyWave(name, name, [CONSTANT] * 2) for name in document["spin_factors"]]
    model = amp.FourBody(space, waves, radius=0)
    values = amp.compute_amplitudes(model, amp.compute_invariants(momenta), device=device)
    for name, expected in document["spin_factors"].items():
        np.testing.assert_allclose(values[name], expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", reference.ORBITALS)
def test_wave_matches_explicit_tensors(name):
    space = amp.FourBodyPhaseSpace(3.1, [0.14, 0.5, 0.14, 0.5], identical=[(1, 3), (2, 4)])
    poles = (1.6, 0.3), (0.9, 0.05)
    table = np.linspace(0.5, 3.1, 9), np.linspace(0.5, 3.1, 9) ** 3
    first = (
        amp.TabulatedBreitWigner(*poles[0], table) if "_to_" in name else amp.BreitWigner(*poles[0])
    )
    wave = amp.FourBodyWave(name, name, (first, amp.BreitWigner(*poles[1])), (2, 3, 1, 4), 2j)
    momenta, points, _ = generate_events(space, 10)
    orders = [(2, 3, 1, 4), (2, 1, 3, 4), (4, 3, 1, 2), (4, 1, 3, 2)]
    expected = reference.compute_wave(momenta, name, poles, orders, RADII.values(), lambda m: m**3)
    values = amp.compute_amplitudes(amp.FourBody(space, [wave], **RADII), points)[name]
    np.testing.assert_allclose(values, 2j * expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["P_to_VP", "A_to_VP_D", "V_to_VP", "T_to_VP"])
def test_running_width_matches_monte_carlo(name):
    """At a fixed mass of the resonance, the four-body rate is its width times known factors."""
    lines = amp.BreitWigner(*A1), amp.BreitWigner(*RHO)
    masses, widths = amp.compute_running_width(
        SPACE, [amp.FourBodyWave("X", name, lines, (3, 4, 1, 2))]
    )
    ratios = []
    for mass, width in zip(masses[[35, 60]], widths[[35, 60]], strict=True):
        children, weights = generate_phase_space(mass, [PION] * 3, 20_000, seed=2)
        momentum = get_breakup_momentum(D0, mass, KAON) * D0 / mass
        kaon = np.broadcast_to([np.hypot(momentum, KAON), 0, 0, momentum], (len(children), 1, 4))
        momenta = np.concatenate([children[:, :2], kaon, children[:, 2:]], axis=1)
        poles = (1e3, 0), RHO
        amplitude = reference.compute_wave(
            momenta, name, poles, [(3, 4, 1, 2), (3, 1, 4, 2)], (1.5, 0)
        )
        # The production tensors, in the frame of the resonance.
        orbit = reference.get_vector(momenta[:1].sum(axis=1) - kaon[0], kaon[0])
        tensor = reference.get_tensor(momenta[:1].sum(axis=1) - kaon[0], kaon[0])
        production = {"P": 1, "T": tensor[0, 3, 3] - tensor[0, 1, 1]}.get(name[0], orbit[0, 3])
        rate = np.mean(weights * abs(amplitude / production) ** 2) * (mass - 3 * PION) / mass
        ratios.append(rate / width)
    assert ratios[0] / ratios[1] == pytest.approx(1, abs=0.05)


def test_breit_wigner_of_a_cascade_has_the_tabulated_width():
    def make_wave(line):
        return amp.FourBodyWave("a1", "A_to_VP_S", (line, amp.BreitWigner(*RHO)), (3, 4, 1, 2))

    automatic = make_wave(amp.BreitWigner(*A1))
    tabulated = make_wave(
        amp.TabulatedBreitWigner(*A1, amp.compute_running_width(SPACE, [automatic]))
    )
    _, points, _ = generate_events(SPACE, 10)
    np.testing.assert_allclose(
        *(amp.compute_intensity(amp.FourBody(SPACE, [x]), points) for x in (automatic, tabulated)),
        rtol=1e-12,
    )


def test_conjugate_reverses_the_momenta_and_keeps_the_radii():
    momenta, points, _ = generate_events(SPACE, 10)
    conjugate = make_model().conjugate()
    expected = compute_reference_intensity(momenta * [1, -1, -1, -1])
    np.testing.assert_allclose(amp.compute_intensity(conjugate, points), expected, rtol=1e-10)
    restored = pickle.loads(pickle.dumps(conjugate)).conjugate()
    expected = compute_reference_intensity(momenta)
    np.testing.assert_allclose(amp.compute_intensity(restored, points), expected, rtol=1e-10)
    assert "a1, S, P" in repr(restored)
    assert "identical=[(1, 4)]" in repr(restored.phase_space)


def test_conjugate_of_a_self_conjugate_final_state():
    space = amp.FourBodyPhaseSpace(D0, [KAON, KAON, PION, PION])
    lines = amp.BreitWigner(1.27, 0.09), amp.BreitWigner(*K_STAR)
    coefficient = amp.CpCoefficient(1j, 3)
    waves = [amp.FourBodyWave("K1", "V_to_VP", lines, (2, 3, 1, 4), coefficient)]
    model = amp.FourBody(space, waves)
    momenta, points, _ = generate_events(space, 10)
    mirrored = amp.compute_invariants(momenta[:, [1, 0, 3, 2]] * [1, -1, -1, -1])
    np.testing.assert_allclose(
        amp.compute_amplitudes(model.conjugate([(1, 2), (3, 4)]), points)["K1"],
        amp.compute_amplitudes(model, mirrored)["K1"] * 3 / 1j,
        rtol=1e-9,
    )
    with pytest.raises(ArgumentError, match="equal mass"):
        model.conjugate((1, 3))


def test_phase_space_is_normalised():
    """The volume of massless phase space is known: p q12 q34 integrates to pi M^5 / 48."""
    space = amp.FourBodyPhaseSpace(2.0, [0] * 4)
    model = amp.FourBody(space, [amp.FourBodyWave("flat", "SS", [CONSTANT] * 2)], sample_size=2**16)
    points = {"m12": [0.5], "m34": [0.7], "cos12": [0.1], "cos34": [0.2], "phi": [1.0]}
    measure = get_breakup_momentum(2.0, 0.5, 0.7) * 0.25 * 0.35
    assert model.density(points)[0] == pytest.approx(measure / (np.pi * 2**5 / 48), rel=2e-4)


@cache
def generate_flat_events():
    momenta, points, weights = generate_events(SPACE, 60_000)
    return points, weights, compute_reference_intensity(momenta)


def compute_weighted_mean(values, weights):
    """Return the mean and its standard error."""
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.sum((weights * (values - mean)) ** 2)) / weights.sum()


def test_norm_with_efficiency_and_veto_matches_flat_monte_carlo():
    points, weights, intensity = generate_flat_events()
    options = {"efficiency": "1 + s134", "vetoes": [((1, 2), 0.7, 0.75)], "sample_size": 2**16}
    flat = amp.FourBody(SPACE, [amp.FourBodyWave("flat", "SS", [CONSTANT] * 2)], sample_size=2**16)
    ratio = make_model(**options).density(points) / flat.density(points)
    is_vetoed = [(points[name] > 0.7**2) & (points[name] < 0.75**2) for name in ("s12", "s24")]
    expected = np.where(is_vetoed[0] | is_vetoed[1], 0, intensity * (1 + points["s134"]))
    np.testing.assert_allclose(ratio / ratio.sum(), expected / expected.sum(), rtol=1e-7)
    mean, error = compute_weighted_mean(ratio, weights)
    assert abs(mean - 1) < 4 * error < 0.06


def test_generated_events_follow_the_model(device):
    points, weights, intensity = generate_flat_events()
    count = 20_000
    events = make_model(sample_size=2**14).generate(count, seed=4, device=device)
    for moment in [
        lambda x: x["m12"],
        lambda x: x["m34"] ** 2,
        lambda x: x["cos12"] * x["cos34"],
        lambda x: np.sin(2 * x["phi"]),
    ]:
        values = moment({name: to_numpy(column) for name, column in events.items()})
        mean, error = compute_weighted_mean(moment(points), weights * intensity)
        assert abs(values.mean() - mean) < 4 * np.hypot(error, values.std() / np.sqrt(count))


def test_derivatives_match_extended_precision_differences(device):
    momenta, data, _ = generate_events(SPACE, 30)
    simulated_momenta, simulated, weights = generate_events(SPACE, 200, seed=2)
    rho = stats.Parameter("mass", RHO[0]), stats.Parameter("width", RHO[1])
    model = make_model(rho, efficiency=amp.Sample(simulated, weights))
    likelihood = stats.Likelihood(model, data, device=device)
    names = [parameter.name for parameter in likelihood.parameters]

    def compute_nll(point):
        x = dict(zip(names, point, strict=True))
        arguments = (x["mass"], x["width"]), x["S_re"] + 1j * x["S_im"], x["P_re"] + 1j * x["P_im"]
        observed, accepted = (
            compute_reference_intensity(events.astype(np.longdouble), *arguments)
            for events in (momenta, simulated_momenta)
        )
        return len(observed) * np.log(accepted @ weights) - np.log(observed).sum()

    start = likelihood.start.astype(np.longdouble)
    gradient, hessian = likelihood.grad(likelihood.start), likelihood.hess(likelihood.start)
    step = 2e-5
    for direction in np.random.default_rng(1).normal(size=(4, len(start))):
        values = np.array(
            [compute_nll(start + k * step * direction.astype(start.dtype)) for k in range(-2, 3)]
        )
        slope = values @ [1, -8, 0, 8, -1] / 12 / step
        curvature = values @ [-1, 16, -30, 16, -1] / 12 / step**2
        assert gradient @ direction == pytest.approx(float(slope), rel=1e-8)
        assert direction @ hessian @ direction == pytest.approx(float(curvature), rel=1e-7)


def test_fit_enlarges_the_default_sample():
    """Repeating the data keeps the minimum, so more accurate integrals must reduce its error."""
    model = make_model(vetoes=[((1, 2), 0.48, 0.51)])
    data = model.generate(1000, seed=1, device="cpu")
    repeated = {name: np.tile(column, 500) for name, column in data.items()}
    results = [stats.fit(model, events, device="cpu") for events in (data, repeated)]
    small, large = (np.array([*amp.compute_sample_errors(x).errors.values()]) for x in results)
    assert np.linalg.norm(large) < 0.7 * np.linalg.norm(small)
    assert (large < 0.4 * np.array([*results[1].errors.values()])).all()
    shifts = [results[1].values[name] - value for name, value in results[0].values.items()]
    assert (np.abs(shifts) < 5 * small + 0.01 * np.array([*results[0].errors.values()])).all()


def test_mixing_matches_the_time_evolution_of_both_amplitudes():
    model, t = make_model(sample_size=2**12), stats.Observable("t", 0, 3)
    mixing = amp.Mixing(model, t, 0.41, 0.3, 0.1, q_over_p=0.9j, conjugate=model.conjugate())
    momenta, points, _ = generate_events(SPACE, 10)
    times = np.linspace(0.1, 2, 10)
    direct = compute_reference_amplitude(momenta)
    mixed = 0.9j * compute_reference_amplitude(momenta * [1, -1, -1, -1])
    phase = (0.1 + 0.3j) * times / 0.41 / 2
    rate = np.exp(-times / 0.41) * abs(direct * np.cosh(phase) - mixed * np.sinh(phase)) ** 2
    masses = points["m12"], points["m34"]
    rate *= get_breakup_momentum(D0, *masses) * get_breakup_momentum(masses[0], PION, PION)
    rate *= get_breakup_momentum(masses[1], KAON, PION)
    ratios = mixing.density(points | {"t": times}) / rate
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-9)


def test_mixing_is_normalised():
    points, weights, _ = generate_flat_events()
    model, t = make_model(sample_size=2**14), stats.Observable("t", 0, 3)
    mixing = amp.Mixing(model, t, 0.41, 0.3, 0.4, q_over_p=0.9j, conjugate=model.conjugate())
    flat = amp.FourBody(SPACE, [amp.FourBodyWave("flat", "SS", [CONSTANT] * 2)], sample_size=2**14)
    nodes, time_weights = np.polynomial.legendre.leggauss(8)
    densities = [
        mixing.density(points | {"t": np.full(len(weights), 1.5 + 1.5 * x)}) for x in nodes
    ]
    ratios = 1.5 * time_weights @ densities / flat.density(points)
    mean, error = compute_weighted_mean(ratios, weights)
    assert abs(mean - 1) < 4 * error < 0.06


def make_narrow_model(coefficient=1):
    lines = amp.BreitWigner(0.7, 0.0005), amp.BreitWigner(*K_STAR)
    wave = amp.FourBodyWave("narrow", "VV_S", lines, coefficient=coefficient)
    return amp.FourBody(SPACE, [wave], sample_size=2**14)


def test_mixing_toy_with_a_narrow_resonance_in_the_conjugate():
    x, y = stats.Parameter("x", 0.2), stats.Parameter("y", 0.1)
    model, t = make_model(sample_size=2**14), stats.Observable("t", 0, 5)
    mixing = amp.Mixing(model, t, 0.41, x, y, conjugate=make_narrow_model(0.05))
    result = stats.fit(mixing, mixing.generate(5000, seed=1, device="cpu"), device="cpu")
    assert result.valid
    for name, expected in {"x": 0.2, "y": 0.1}.items():
        assert abs(result.values[name] - expected) < 4 * result.errors[name] < 0.3


def test_sum_is_generated_and_projected_along_the_resonances_of_all_terms():
    fraction = stats.Parameter("fraction", 0.6, 0, 1)
    model = stats.Sum([make_model(sample_size=2**14), make_narrow_model()], fractions=[fraction])
    result = stats.fit(model, model.generate(2000, seed=1, device="cpu"), device="cpu")
    assert abs(result.values["fraction"] - 0.6) < 4 * result.errors["fraction"]
    projection = stats.project(result, observable="cos34", bins=10)
    assert projection.expected.sum() == pytest.approx(2000, rel=0.02)
    assert np.abs(projection.pulls).max() < 4


def test_background_accepts_text():
    model = make_model(sample_size=2**12)
    _, points, _ = generate_events(SPACE, 10)
    ratios = amp.Background(model, "1 + s123").density(points) / amp.Background(model).density(
        points
    )
    ratios /= 1 + points["s123"]
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-9)


def test_toys_have_unit_pulls():
    model = make_model()
    study = stats.toys(model, n_toys=100, n_events=1000, seed=1, device="cpu")
    pulls = np.array([study.pulls(parameter.name) for parameter in model.parameters])
    assert pulls.shape == (4, 100)
    assert np.abs(pulls.mean(axis=1)).max() < 0.35
    assert pulls.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("VV_F", [CONSTANT] * 2), "one of SS, VS"),
        (("VV_S", [CONSTANT]), "2 resonances"),
        (("VV_S", [CONSTANT] * 2, (1, 2, 3)), "permutation"),
        (("VV_S", [CONSTANT] * 2, (1, 4, 2, 3)), "forbidden.*identical"),
        (("VS", [amp.BreitWigner(-1, 0.1), CONSTANT]), "mass"),
        (("A_to_SP", [amp.BreitWigner(0.3, 0.1), CONSTANT]), "pole"),
        (("A_to_SP", [amp.GounarisSakurai(*RHO), CONSTANT]), "three-body resonance"),
        (("A_to_SP", [amp.TabulatedBreitWigner(*A1, ([1, 1.3], [1, 2])), CONSTANT]), "must cover"),
        (("SS", [CONSTANT] * 2, (1, 2, 3, 4), amp.Cartesian("c", 1)), "fix"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_invalid_wave_is_named(arguments, message):
    with pytest.raises(ArgumentError, match=message) as error:
        amp.FourBody(SPACE, [amp.FourBodyWave("K1(1270)", *arguments)])
    assert "'K1(1270)'" in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.5, [PION] * 4), "parent_mass is 0.5"),
        ((D0, [PION] * 3), "masses"),
        ((D0, [PION, PION, KAON, PION], (1, 3)), "must be equal"),
        ((D0, [PION] * 4, [(1, 2), (2, 3)]), "twice"),
    ],
    ids=["threshold", "count", "identical_mass", "overlap"],
)
def test_invalid_phase_space_is_refused(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        amp.FourBodyPhaseSpace(*arguments)
