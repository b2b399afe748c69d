"""The models that benchmarks/amplitudes.py times. Units are GeV and ps."""

import cmath
import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from femtobarn import amplitudes as amp
from femtobarn import stats

D0_MASS, PI0_MASS, PION_MASS, KAON_MASS = 1.86484, 0.1349766, 0.13957018, 0.493677
RHO, RHO_1450, RHO_1700 = (0.7758, 0.1503), (1.465, 0.400), (1.720, 0.250)

# D0 -> pi0 pi+ pi-, after GooFit's example: name, pair, spin, mass and width, coefficient.
WAVES = [
    ("rho+", (1, 2), 1, RHO, 1),
    ("rho0", (2, 3), 1, RHO, 0.565 + 0.164j),
    ("rho-", (3, 1), 1, RHO, 0.714 - 0.025j),
    ("f0_980", (2, 3), 0, (0.980, 0.044), -0.028 + 0.045j),
    ("f2_1270", (2, 3), 2, (1.2754, 0.1851), 0.295 + 0.047j),
    ("rho1450+", (1, 2), 1, RHO_1450, -0.174 - 0.117j),
    ("rho1450_0", (2, 3), 1, RHO_1450, 0.325 + 0.057j),
    ("rho1450-", (3, 1), 1, RHO_1450, 0.788 + 0.226j),
    ("rho1700+", (1, 2), 1, RHO_1700, 2.151 - 0.658j),
    ("rho1700_0", (2, 3), 1, RHO_1700, 2.400 - 0.734j),
    ("rho1700-", (3, 1), 1, RHO_1700, 1.286 - 1.532j),
    ("f0_1370", (2, 3), 0, (1.434, 0.173), 0.202 - 0.090j),
    ("f0_1500", (2, 3), 0, (1.507, 0.109), -0.198 - 0.042j),
    ("f0_1710", (2, 3), 0, (1.714, 0.140), -0.243 - 0.303j),
    ("sigma", (2, 3), 0, (0.500, 0.400), -0.236 - 0.035j),
    ("flat", None, 0, None, -0.560 + 0.109j),
]
# The start values of the free masses and widths, by their true values.
FREE_RESONANCES = {
    RHO: ("rho", 0.7808, 0.165),
    (0.980, 0.044): ("f0", 0.985, 0.048),
    (1.2754, 0.1851): ("f2", 1.2804, 0.204),
}


@dataclasses.dataclass
class Workload:
    """A model at its start values, and the true values of the parameters that start elsewhere."""

    model: stats.Shape
    truth: dict[str, float]
    time_error_range: tuple[float, float] | None = None


def make_coefficient(
    name: str, value: complex, start: complex, truth: dict[str, float]
) -> amp.Cartesian:
    """Return a free coefficient, and record its true `value` in `truth`."""
    truth.update({f"{name}_re": value.real, f"{name}_im": value.imag})
    return amp.Cartesian(name, start)


def make_dalitz_waves(truth: dict[str, float], has_free_shapes: bool = False) -> list[amp.Wave]:
    """Return the waves of `WAVES`. Either the coefficients or the shapes start off the truth."""
    free_lines = {}
    for (mass, width), (name, mass_start, width_start) in FREE_RESONANCES.items():
        if has_free_shapes:
            truth.update({f"{name}_mass": mass, f"{name}_width": width})
            free_lines[mass, width] = amp.BreitWigner(
                stats.Parameter(f"{name}_mass", mass_start),
                stats.Parameter(f"{name}_width", width_start),
            )
    waves = []
    for index, (name, pair, spin, resonance, value) in enumerate(WAVES):
        line = (
            free_lines.get(resonance) or amp.BreitWigner(*resonance)
            if resonance
            else amp.NonResonant()
        )
        offset = cmath.rect(0.8, 0.3) if index % 2 else cmath.rect(1.2, -0.3)
        start = value if has_free_shapes else value * offset
        coefficient = make_coefficient(name, value, start, truth) if index > 0 else 1
        waves.append(amp.Wave(name, line, pair, spin, coefficient))
    return waves


def make_isobar(waves: list[amp.Wave]) -> amp.Isobar:
    """Return the model of `waves` in D0 -> pi0 pi+ pi-."""
    return amp.Isobar(amp.DalitzPlot(D0_MASS, [PI0_MASS, PION_MASS, PION_MASS]), waves)


def make_coefficient_fit() -> Workload:
    """A1: 16 waves with 30 free Cartesian parts."""
    truth: dict[str, float] = {}
    return Workload(make_isobar(make_dalitz_waves(truth)), truth)


def make_shape_fit() -> Workload:
    """A2: the masses and widths of three resonances are free too."""
    truth: dict[str, float] = {}
    return Workload(make_isobar(make_dalitz_waves(truth, has_free_shapes=True)), truth)


def make_mixing_fit() -> Workload:
    """A3: A1 with mixing, and a time resolution for each event."""
    truth = {"tau": 0.41, "x": 0.004, "y": 0.006}
    model = amp.Mixing(
        make_isobar(make_dalitz_waves(truth)),
        stats.Observable("t", -5, 15),
        stats.Parameter("tau", 0.45),
        stats.Parameter("x", 0),
        stats.Parameter("y", 0),
        conjugate_sign=1,
        resolution=[stats.Observable("time_error", 0.05, 0.25)],
    )
    return Workload(model, truth, (0.05, 0.25))


def make_background_fit() -> Workload:
    """A1 with a uniform background of 10%."""
    truth = {"signal_fraction": 0.9}
    signal = make_isobar(make_dalitz_waves(truth))
    background = amp.Isobar(signal.plot, [amp.Wave("background", amp.NonResonant())])
    fraction = stats.Parameter("signal_fraction", 0.85, 0, 1)
    return Workload(stats.Sum([signal, background], fractions=[fraction]), truth)


def make_spline_fit(knot_count: int = 50) -> Workload:
    """A1 with a model-independent S-wave of 2 `knot_count` parameters."""
    truth: dict[str, float] = {}
    waves = make_dalitz_waves(truth)
    waves = [wave for wave, entry in zip(waves, WAVES, strict=True) if entry[2] > 0]
    truth = {name: value for name, value in truth.items() if name[:-3] in [w.name for w in waves]}
    knots = np.linspace(2 * PION_MASS, D0_MASS - PI0_MASS, knot_count)
    values = -0.56 + 0.11j - 0.24 / (0.25 - knots**2 - 0.2j) - 0.1 / (2.1 - knots**2 - 0.25j)
    coefficients = [
        make_coefficient(f"knot{k}", complex(value), 0.9 * complex(value), truth)
        for k, value in enumerate(values)
    ]
    waves.append(amp.Wave("S-wave", amp.Spline(knots, coefficients), (2, 3)))
    return Workload(make_isobar(waves), truth)


def make_k_matrix_fit() -> Workload:
    """A1 with a K-matrix for the S-wave, of which five couplings are free."""
    truth: dict[str, float] = {}
    waves = [w for w, entry in zip(make_dalitz_waves(truth), WAVES, strict=True) if entry[2] > 0]
    truth = {name: value for name, value in truth.items() if name[:-3] in [w.name for w in waves]}
    couplings = [
        make_coefficient(f"production{k}", value, 0.9 * value, truth)
        for k, value in enumerate([0.5 + 0.3j, -0.6 + 0.4j, 0.3 - 0.5j, 0.4 + 0.2j, -0.3 - 0.6j])
    ]
    waves.append(amp.Wave("S-wave", amp.KMatrix(couplings[:3], couplings[3:]), (2, 3)))
    return Workload(make_isobar(waves), truth)


def make_file_fit(path: Path) -> Workload:
    """A model in the amplitude-serialization format, which starts at its true couplings."""
    return Workload(amp.read_model(path, verify=False), {})


def make_four_body_fit() -> Workload:
    """D0 -> K- pi+ pi- pi+ with eight waves, each symmetrised in the two pi+."""
    truth: dict[str, float] = {}
    k_star, rho = amp.BreitWigner(0.8956, 0.0473), amp.BreitWigner(*RHO)
    kappa, sigma = amp.BreitWigner(1.425, 0.27), amp.BreitWigner(0.5, 0.4)
    a1, k1 = amp.BreitWigner(1.23, 0.42), amp.BreitWigner(1.272, 0.09)
    entries = [
        ("VV_S", (k_star, rho), (1, 2, 3, 4), 1),
        ("VV_P", (k_star, rho), (1, 2, 3, 4), 1.2 - 0.9j),
        ("VV_D", (k_star, rho), (1, 2, 3, 4), -2.1 + 1.4j),
        ("VS", (k_star, sigma), (1, 2, 3, 4), 0.4 + 0.5j),
        ("VS", (rho, kappa), (3, 4, 1, 2), 1.5 - 1.1j),
        ("SS", (kappa, sigma), (1, 2, 3, 4), 0.8 + 1.3j),
        ("A_to_VP_S", (a1, rho), (1, 2, 3, 4), 2.2 + 0.7j),
        ("A_to_VP_S", (k1, k_star), (4, 3, 1, 2), 0.3 - 0.2j),
    ]
    waves = []
    for index, (spin_factor, lines, particles, value) in enumerate(entries):
        name = f"wave{index}"
        coefficient = make_coefficient(name, value, 0.9 * value, truth) if index > 0 else 1
        waves.append(amp.FourBodyWave(name, spin_factor, lines, particles, coefficient))
    masses = [KAON_MASS, PION_MASS, PION_MASS, PION_MASS]
    return Workload(amp.FourBody(amp.FourBodyPhaseSpace(D0_MASS, masses, (2, 4)), waves), truth)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "A1": make_coefficient_fit,
    "A2": make_shape_fit,
    "A3": make_mixing_fit,
    "background": make_background_fit,
    "k_matrix": make_k_matrix_fit,
    "spline": make_spline_fit,
    "spline25": lambda: make_spline_fit(25),
    "spline100": lambda: make_spline_fit(100),
    "four_body": make_four_body_fit,
}
