"""Mixing in D0 -> K_S pi+ pi-, with per-event time errors and a mistag.

The simulated x and y are some twenty times the real ones, so that a small sample measures them.
"""

import numpy as np

from femtobarn import amplitudes as amp
from femtobarn import stats

TRUTH = {"tau": 0.41, "x": 0.1, "y": 0.12, "scale": 1.1}
EVENT_COUNT = 200_000

plot = amp.DalitzPlot(1.86484, [0.497614, 0.13957018, 0.13957018])
k_star = amp.BreitWigner(0.8917, 0.0508)
waves = [
    amp.Wave("rho", amp.GounarisSakurai(0.775, 0.148), pair=(2, 3), spin=1),
    amp.Wave("K*-", k_star, (3, 1), 1, amp.Cartesian("K*-", -1.1 + 1.2j)),
    amp.Wave("K*+", k_star, (1, 2), 1, amp.Cartesian("K*+", 0.1 - 0.1j)),
    amp.Wave("K pi", amp.Lass(1.425, 0.27), (3, 1), 0, amp.Cartesian("K pi", 1 + 1j)),
]
model = amp.Mixing(
    amp.Isobar(plot, waves, parent_radius=5),
    stats.Observable("t", -3, 10),
    tau=stats.Parameter("tau", 0.45),
    x=stats.Parameter("x", 0),
    y=stats.Parameter("y", 0),
    conjugate_sign=+1,
    resolution=[stats.Parameter("scale", 1, 0.5, 1.5) * stats.Observable("error", 0.05, 0.25)],
    tag=stats.Observable("flavour", -1, 1),
    mistag=0.01,
)

rng = np.random.default_rng(1)
conditions = {"error": rng.uniform(0.05, 0.25, 100), "flavour": np.resize([1.0, -1.0], 100)}
result = stats.fit(model, model.generate(EVENT_COUNT, TRUTH, conditions=conditions, seed=1))
print(result)
for name, truth in TRUTH.items():
    print(f"{name} = {result.values[name]:.4f} +- {result.errors[name]:.4f} (simulated: {truth})")
