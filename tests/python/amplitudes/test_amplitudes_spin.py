"""Models with spin that are built by hand, against amplitudes in the canonical basis."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import spin_reference as reference

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp

PARENT_MASS = 3.1
BARYON = ["1/2+", "1/2+", "0-", "0-"]
BARYON_PLOT = (2.28646, [0.938272, 0.13957, 0.493677])


def make_line(mass, width=0.2):
    return amp.BreitWigner(mass, width, running_width=False)


def generate_points(parent_mass, masses, count=3):
    momenta, _ = reference.generate_phase_space(parent_mass, masses, count, seed=5)
    return momenta, amp.compute_invariants(momenta)


def draw_chains(spins, identical, rng):
    """Return an allowed chain for each ordered pair, as arguments of the reference."""
    chains = []
    for i, j in [(2, 3), (3, 1), (1, 2), (3, 2), (1, 3), (2, 1)]:
        spin = (spins[i] + spins[j]) % 1 + rng.integers(1, 3)
        decays = amp.list_ls_vertices(spin, spins[i], spins[j])
        if {i, j} <= set(identical):
            decays = [vertex for vertex in decays if (vertex.l + vertex.s) % 2 == 0]
        productions = amp.list_ls_vertices(spins[0], spin, spins[6 - i - j])
        if decays:
            production, decay = (x[rng.integers(len(x))] for x in (productions, decays))
            weight = complex(*rng.normal(size=2))
            chains.append(((i, j), spin, production, decay, rng.uniform(1.2, 2), weight))
    return chains


def compute_reference(momenta, spins, chains):
    total = 0
    for pair, spin, production, decay, mass, weight in chains:

        def radial(s, p, q, mass=mass, powers=(production.l, decay.l)):
            return p ** powers[0] * q ** powers[1] / (mass**2 - s - 0.2j * mass)

        couplings = (production.l, production.s), (decay.l, decay.s)
        total += weight * reference.compute_chain(momenta, spins, pair, spin, *couplings, radial)
    return total


def get_frame_sign(spins, pair):
    """Return the documented sign between a chain and the covariant amplitude."""
    return {1: 1, 2: (-1) ** round(2 * spins[3]), 3: (-1) ** round(2 * spins[2])}[6 - sum(pair)]


@pytest.mark.parametrize(
    ("spins", "identical"),
    [
        ((0.5, 0.5, 0, 0), ()),
        ((0.5, 0, 0.5, 1), ()),
        ((1.5, 1, 0, 1.5), ()),
        ((1, 0.5, 0.5, 1), ()),
        ((0, 0, 0.5, 0.5), ()),
        ((0.5, 0.5, 0.5, 0.5), ()),
        ((2, 0, 0, 0), (1, 3)),
        ((1, 1, 1, 0), (1, 2)),
        ((0, 0.5, 0.5, 1), (1, 2)),
        ((1, 0.5, 0, 0.5), (1, 3)),
        ((0.5, 0.5, 0.5, 0.5), (2, 3)),
        ((0.5, 0.5, 0, 0), (2, 3)),
        ((1.5, 0.5, 0.5, 0.5), (1, 2, 3)),
        ((0, 1, 1, 1), (1, 2, 3)),
    ],
    ids=str,
)
def test_intensity_matches_canonical_amplitudes(spins, identical):
    masses = [0.4 if index in identical else 0.1 + 0.23 * index for index in (1, 2, 3)]
    chains = draw_chains(spins, identical, np.random.default_rng(3))
    model = amp.HelicityModel(
        amp.DalitzPlot(PARENT_MASS, masses, identical or None),
        spins,
        [
            amp.Chain(
                str(pair), make_line(mass), pair, spin, weight * get_frame_sign(spins, pair),
                production=production, decay=decay,
            )
            for pair, spin, production, decay, mass, weight in chains
        ],
        radius=0,
    )  # fmt: skip
    momenta, points = generate_points(PARENT_MASS, masses, 2)
    expected = [
        reference.symmetrise(
            lambda x: compute_reference(x, spins, chains),
            event,
            identical,
            spins[identical[0]] if identical else 0,
        )
        for event in momenta
    ]
    np.testing.assert_allclose(
        amp.compute_intensity(model, points), [np.sum(abs(x) ** 2) for x in expected], rtol=1e-10
    )


def make_baryon_model(lambda_mass=1.52, **options):
    lambda_line, delta_line = amp.BreitWigner(lambda_mass, 0.05), amp.BreitWigner(1.232, 0.117)
    resonances = [
        ("L", lambda_line, (3, 1), "3/2-", [1, 0.5j]),
        ("D", delta_line, (1, 2), "3/2+", [0.9 + 0.6j, -0.7]),
        ("K", amp.BreitWigner(0.8955, 0.047), (2, 3), "1-", [0.2j, 0.3, -0.2, 0.2 - 0.1j]),
    ]
    chains = [
        amp.Chain(
            f"{name}{index}",
            line,
            pair,
            spin,
            amp.Cartesian(f"{name}{index}", starts[index], fixed=(name, index) == ("L", 0)),
            production=vertex,
            group=name,
        )
        for name, line, pair, spin, starts in resonances
        for index, vertex in enumerate(amp.list_ls_vertices("1/2", spin, BARYON[6 - sum(pair)]))
    ]
    return amp.HelicityModel(
        amp.DalitzPlot(*BARYON_PLOT), BARYON, chains, parent_radius=5, **options
    )


def test_chains_of_spin_one_half_in_two_pairs_are_aligned():
    """Without the alignment rotations, the interference would depend on the particles' numbers."""
    masses = [0.938, 0.14, 0.494]
    momenta, _ = generate_points(2.286, masses)
    intensities = []
    for shift in range(3):
        order = np.roll([0, 1, 2], shift)
        proton, pion, kaon = np.argsort(order) + 1
        spins = [0.5, *np.array([0.5, 0, 0])[order]]
        chains = [
            amp.Chain(
                name, make_line(1.6), pair, "1/2", get_frame_sign(spins, pair),
                production=amp.LsVertex(0, "1/2"), decay=amp.LsVertex(1, "1/2"),
            )
            for name, pair in [("N", (proton, pion)), ("L", (kaon, proton))]
        ]  # fmt: skip
        model = amp.HelicityModel(amp.DalitzPlot(2.286, np.array(masses)[order]), spins, chains)
        intensities.append(amp.compute_intensity(model, amp.compute_invariants(momenta[:, order])))
    np.testing.assert_allclose(intensities[1:], [intensities[0]] * 2, rtol=1e-11)


@pytest.mark.parametrize(
    ("orbital", "expected"),
    [(1, lambda z: z / (1 + z)), (2, lambda z: z**2 / (9 + 3 * z + z**2))],
    ids=["l=1", "l=2"],
)
def test_form_factors_are_not_normalised_at_z_equal_to_one(orbital, expected):
    masses = [0.14, 0.14, 0.5]
    _, points = generate_points(2, masses)

    def compute(form_factor):
        chain = amp.Chain(
            "R", make_line(1), (1, 2), orbital, decay=amp.LsVertex(orbital, 0, form_factor)
        )
        model = amp.HelicityModel(amp.DalitzPlot(2, masses), [0] * 4, [chain])
        return amp.compute_intensity(model, points)

    z = 9 * reference.get_breakup_momentum(np.sqrt(points["s12"]), 0.14, 0.14) ** 2
    ratio = compute(amp.BlattWeisskopf(orbital, 3)) / compute(amp.MomentumPower(0))
    np.testing.assert_allclose(ratio, expected(z), rtol=1e-12)


def test_parity_vertex_counts_longitudinal_helicities_once():
    plot = amp.DalitzPlot(2, [0.14, 0.14, 0.5])
    _, points = generate_points(2, plot.masses)
    intensities = [
        amp.compute_intensity(
            amp.HelicityModel(plot, [0] * 4, [amp.Chain("R", make_line(1), (1, 2), 1, decay=x)]),
            points,
        )
        for x in (amp.ParityVertex((0, 0), +1), amp.HelicityVertex((0, 0)))
    ]
    np.testing.assert_allclose(*intensities, rtol=1e-14)


@pytest.mark.parametrize("spin", ["1/2-", "1/2+", "3/2-", "5/2+"])
def test_parity_vertex_is_proportional_to_the_conserving_ls_vertex(spin):
    _, points = generate_points(*BARYON_PLOT)
    production = amp.HelicityVertex(("1/2", 0))
    chains = [
        amp.Chain(name, make_line(1.6), (3, 1), spin, production=production, decay=decay)
        for name, decay in [("ls", None), ("parity", amp.ParityVertex((0, "1/2")))]
    ]
    model = amp.HelicityModel(amp.DalitzPlot(*BARYON_PLOT), BARYON, chains)
    waves = amp.compute_amplitudes(model, points)
    assert waves["ls"].shape == (len(model.helicities), 3)
    np.testing.assert_allclose((waves["parity"] / waves["ls"]) ** 2, 2, rtol=1e-10)


def test_photon_has_two_helicities_and_finite_amplitudes_on_the_boundary():
    plot = amp.DalitzPlot(5.62, [0.938, 0.493, 0])
    chains = [
        amp.Chain("L", make_line(1.52), (1, 2), "3/2-", production=amp.LsVertex(1, "3/2")),
        amp.Chain("K", make_line(0.9), (2, 3), "1-", production=amp.LsVertex(0, "1/2")),
    ]
    model = amp.HelicityModel(plot, ["1/2+", "1/2+", "0-", "1-"], chains)
    assert {helicities[3] for helicities in model.helicities} == {-1, 1}
    s12, s13 = np.meshgrid(*(np.linspace(x.lower, x.upper, 40) for x in (plot.s12, plot.s13)))
    assert np.isfinite(amp.compute_intensity(model, {"s12": s12.ravel(), "s13": s13.ravel()})).all()


def test_scalar_in_parity_conserving_decay_to_three_kaons_is_forbidden():
    plot = amp.DalitzPlot(3.415, [0.493677, 0.493677, 0.497614])
    chains = [amp.Chain("a0(980)", make_line(1.0), (1, 2), "0+")]
    spins = ["0+", "0-", "0-", "0-"]
    amp.HelicityModel(plot, spins, chains)
    with pytest.raises(ArgumentError, match=r"chain 'a0\(980\)'.*no wave is allowed"):
        amp.HelicityModel(plot, spins, chains, conserve_parity=True)


@pytest.mark.parametrize(
    ("spin", "options", "message"),
    [
        ("3/2-", {"decay": amp.LsVertex(1, "1/2")}, r"forbidden.*allows only \(2, 1/2\)"),
        ("3/2", {"decay": amp.LsVertex(3, "1/2")}, "forbidden"),
        ("1-", {}, "no wave is allowed"),
        ("3/2", {}, "decay needs a vertex"),
        ("3/2-", {"decay": amp.HelicityVertex((0, "1/2"))}, "use a ParityVertex"),
        ("3/2-", {"decay": amp.ParityVertex((0, "1/2"), +1)}, "forbidden"),
        ("3/2", {"decay": amp.ParityVertex((0, "1/2"))}, "parity_factor"),
        ("3/2-", {"decay": amp.ParityVertex(("1/2", 0))}, "cannot have the helicities"),
        ("3/2-", {"production": amp.HelicityVertex(("3/2", 0))}, "cannot have the helicities"),
        ("3/2-", {"decay": amp.LsVertex(2, 0.5, amp.BlattWeisskopf(2, 0))}, "radius"),
        ("3/2-", {"coefficient": amp.Cartesian("c", 1)}, "fix"),
        ("3/2-", {"line_shape": amp.BreitWigner(-1.5, 0.1)}, "mass"),
        ("3/2-", {"pair": (3, 3)}, "pair"),
        ("99", {}, "spin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_invalid_chain_is_named(spin, options, message):
    defaults = {"line_shape": make_line(1.5), "pair": (3, 1), "production": amp.LsVertex(1, 1.5)}
    chain = amp.Chain("L1520", spin=spin, **defaults | options)
    with pytest.raises(ArgumentError, match=message) as error:
        amp.HelicityModel(amp.DalitzPlot(*BARYON_PLOT), BARYON, [chain])
    assert "'L1520'" in str(error.value)


def test_vector_cannot_decay_to_identical_scalars():
    plot = amp.DalitzPlot(2, [0.135, 0.135, 0.5], identical=(1, 2))
    with pytest.raises(ArgumentError, match=r"chain 'rho' is forbidden.*identical"):
        amp.HelicityModel(plot, [0] * 4, [amp.Chain("rho", make_line(0.77), (1, 2), 1)])


def test_spins_may_be_numbers_fractions_or_text():
    expected = amp.Particle("3/2").arguments
    assert [amp.Particle(x).arguments for x in (1.5, Fraction(3, 2), " 1.5")] == [expected] * 3
    with pytest.raises(ArgumentError, match="multiple of 1/2"):
        amp.Particle(0.3)


def test_model_pickles_and_prints():
    model = make_baryon_model(vetoes=[((2, 3), 0.7, 0.72)])
    copy = pickle.loads(pickle.dumps(model))
    _, points = generate_points(*BARYON_PLOT)
    assert (amp.compute_intensity(copy, points) == amp.compute_intensity(model, points)).all()
    assert "8 chains" in repr(copy)
    assert "LsVertex(l=1, s=1.5)" in repr(copy.chains[0])


def test_density_is_normalised_with_efficiency_and_veto():
    model = make_baryon_model(efficiency="1 + 0.2 * s23", vetoes=[((1, 2), 1.3, 1.4)])
    parent, (m1, m2, m3) = BARYON_PLOT
    nodes, weights = np.polynomial.legendre.leggauss(300)
    total = 0
    for lower, upper in [(m1 + m2, 1.3), (1.4, parent - m3)]:
        angle = nodes[:, None] * np.pi / 2
        mass = lower + (upper - lower) * (1 + np.sin(angle)) / 2
        q = reference.get_breakup_momentum(mass, m1, m2)
        p = reference.get_breakup_momentum(parent, mass, m3) * parent / mass
        s13 = m1**2 + m3**2 + 2 * (np.hypot(q, m1) * np.hypot(p, m3) + p * q * nodes)
        area = np.pi * (upper - lower) * np.cos(angle) * mass * p * q * np.outer(weights, weights)
        points = {"s12": np.broadcast_to(mass**2, s13.shape).ravel(), "s13": s13.ravel()}
        total += model.density(points) @ area.ravel()
    assert total == pytest.approx(1, abs=1e-6)


def test_fit_recovers_couplings_and_mass(device):
    model = make_baryon_model(stats.Parameter("mass", 1.52, 1.45, 1.6))
    redundant = amp.find_redundant_parameters(model)
    assert len(redundant) == 1
    result = stats.fit(
        model, model.generate(5000, seed=2, device="cpu"), fixed=redundant, device=device
    )
    assert result.valid
    free = [x for x in model.parameters if not x.fixed and x.name not in redundant]
    pulls = [(result.values[x.name] - x.start) / result.errors[x.name] for x in free]
    assert np.max(np.abs(pulls)) < 4
