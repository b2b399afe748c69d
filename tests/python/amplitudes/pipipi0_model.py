"""The decay D0 -> pi0 pi+ pi- with the 16 waves of GooFit's example."""

from isobar_reference import D0, PI0, PION

from femtobarn import amplitudes as amp
from femtobarn import stats

MASSES = (PI0, PION, PION)
RHO, RHO_1450, RHO_1700 = (0.7758, 0.1503), (1.465, 0.400), (1.720, 0.250)
# The name, the pair, the spin, the mass and the width, and the coefficient.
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


def make_model(parent_mass=D0, wave_count=16, has_free_shapes=False, **options):
    """Return the model of the first waves. The first five may have free masses and widths."""
    shapes = {None: amp.NonResonant()}
    waves = []
    for index, (name, pair, spin, pole, coefficient) in enumerate(WAVES[:wave_count]):
        if pole not in shapes:
            mass, width = pole
            if has_free_shapes and index < 5:
                mass = stats.Parameter(f"{name}_mass", mass)
                width = stats.Parameter(f"{name}_width", width)
            shapes[pole] = amp.BreitWigner(mass, width)
        given = amp.Cartesian(name, coefficient) if index else coefficient
        waves.append(amp.Wave(name, shapes[pole], pair, spin, given))
    return amp.Isobar(amp.DalitzPlot(parent_mass, MASSES), waves, **options)
