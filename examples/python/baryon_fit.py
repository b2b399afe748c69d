"""A fit of Lambda_c+ -> p pi+ K- with helicity couplings, written to a model file."""

from typing import Any

from femtobarn import amplitudes as amp
from femtobarn import stats

TRUTH = {"mass": 1.5185, "width": 0.0152}

mass = stats.Parameter("mass", 1.515, 1.5, 1.54)
width = stats.Parameter("width", 0.02, 0.005, 0.05)
# For each resonance, the couplings by the helicities of the resonance and of the bachelor.
resonances: list[Any] = [
    ("Delta1232", amp.BreitWigner(1.232, 0.117), (1, 2), "3/2+", {(0.5, 0): 20, (-0.5, 0): 12j}),
    ("Lambda1520", amp.BreitWigner(mass, width), (3, 1), "3/2-", {(0.5, 0): 40j, (-0.5, 0): 15}),
    ("Lambda1670", amp.BreitWigner(1.67, 0.03), (3, 1), "1/2-", {(0.5, 0): 1 + 1j, (-0.5, 0): -1}),
    (
        "K892",
        amp.BreitWigner(0.8955, 0.0473),
        (2, 3),
        "1-",
        {(0, 0.5): -1 - 6j, (0, -0.5): 1.5, (1, 0.5): -4 - 5j, (-1, -0.5): 2 - 1.5j},
    ),
]
chains: list[amp.Chain] = []
for group, line_shape, pair, spin, couplings in resonances:
    for index, (helicities, start) in enumerate(couplings.items(), 1):
        name = f"{group}_{index}"
        coefficient = amp.Cartesian(name, start, fixed=not chains)
        vertex = amp.HelicityVertex(helicities)
        chains.append(
            amp.Chain(name, line_shape, pair, spin, coefficient, production=vertex, group=group)
        )

plot = amp.DalitzPlot(2.28646, [0.938272, 0.139570, 0.493677])
particles = ["1/2+", "1/2+", "0-", "0-"]
model = amp.HelicityModel(plot, particles, chains, parent_radius=5, efficiency="1 - 0.1 * s23")

# An unpolarised weak decay leaves one phase undetermined.
redundant = amp.find_redundant_parameters(model)
result = stats.fit(model, model.generate(30_000, TRUTH, seed=1), fixed=redundant)
print(amp.compute_fit_fractions(model, result))
amp.write_model("lambda_c.json", model, result, force=True)
for name, truth in TRUTH.items():
    print(
        f"{name} = {result.values[name]:.5f} +- {result.errors[name]:.5f} GeV; simulated: {truth}"
    )
