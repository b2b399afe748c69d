"""A fit of D0 -> K- pi+ pi- pi+, with a free a1 and the error of its Monte Carlo normalisation."""

from femtobarn import amplitudes as amp
from femtobarn import stats

TRUTH = {"a1_mass": 1.23, "a1_width": 0.42}
KAON, PION = 0.493677, 0.139570

space = amp.FourBodyPhaseSpace(1.86484, [KAON, PION, PION, PION], identical=(2, 4))
k_star, rho = amp.BreitWigner(0.8955, 0.0473), amp.BreitWigner(0.775, 0.149)
k1 = amp.BreitWigner(1.272, 0.09)
a1 = amp.BreitWigner(stats.Parameter("a1_mass", 1.2, 1, 1.5), stats.Parameter("a1_width", 0.4, 0.1))
waves = [
    amp.FourBodyWave("K a1", "A_to_VP_S", (a1, rho), (1, 2, 3, 4), 1),
    amp.FourBodyWave("K1 pi", "A_to_VP_S", (k1, k_star), (4, 3, 1, 2), amp.Cartesian("K1", 0.05j)),
    *(
        amp.FourBodyWave(
            name, name, (k_star, rho), coefficient=amp.Cartesian(name, start), group="K* rho"
        )
        for name, start in [("VV_S", 0.1 - 0.1j), ("VV_P", 0.1), ("VV_D", -0.3 + 0.2j)]
    ),
]
# The veto removes K_S -> pi+ pi-, for either pi+.
model = amp.FourBody(
    space, waves, parent_radius=5, vetoes=[((3, 4), 0.48, 0.51)], sample_size=2**17
)

# For recorded events, this would be amp.compute_invariants(momenta).
data = model.generate(20_000, TRUTH, seed=1)
result = stats.fit(model, data)
print(amp.compute_fit_fractions(model, result))
sample_errors = amp.compute_sample_errors(result).errors
for name, truth in TRUTH.items():
    print(
        f"{name} = {result.values[name]:.4f} +- {result.errors[name]:.4f} "
        f"(and {sample_errors[name]:.4f} from the integrals); simulated: {truth}"
    )
