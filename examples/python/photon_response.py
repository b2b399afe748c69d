"""A calorimeter's response to photons: cluster their showers, and fit their resolution."""

import numpy as np

from femtobarn import calo, plots, stats
from femtobarn.sim.calorimeter import simulate

EVENT_COUNT = 4000

geometry = calo.regular_geometry(4, 32, 64, max_eta=1.2)
random = np.random.default_rng(1)
eta, phi = random.uniform(-0.8, 0.8, EVENT_COUNT), random.uniform(-np.pi, np.pi, EVENT_COUNT)
energy = random.uniform(10, 300, EVENT_COUNT)  # GeV
cells = simulate(geometry, np.arange(EVENT_COUNT + 1), energy, eta, phi, seed=1)

clusters = calo.cluster(geometry, cells, moments=["second_r", "center_lambda"])
plots.save(plots.clusters(clusters, geometry, leading=1), "shower.png", force=True)

# An event's clusters are in order of falling ET. Keep the first, if it points at the photon.
leading = clusters.to_awkward()[:, 0]
is_matched = np.abs(leading.eta - eta) < 0.05
print(
    f"{np.sum(is_matched)} of {EVENT_COUNT} photons found, "
    f"{np.mean(leading.center_lambda):.0f} mm deep"
)

# The measured minus the true energy, given the true one. The geometry is in MeV.
data = {"residual": (leading.energy / 1000 - energy)[is_matched], "true_energy": energy[is_matched]}
residual, true_energy = (
    stats.Observable("residual", -12, 12),
    stats.Observable("true_energy", 10, 300),
)
sampling, noise = stats.Parameter("sampling", 0.2, 0, 1), stats.Parameter("noise", 0.5, 0, 5)
bias = stats.Parameter("offset", 0) + stats.Parameter("loss", 0) * true_energy
result = stats.fit(
    stats.Gaussian(residual, bias, stats.sqrt(sampling**2 * true_energy + noise**2)), data
)
plots.save(plots.fit(result, unit="GeV"), "response.png", force=True)

print(result)
term, error = result.values["sampling"], result.errors["sampling"]
print(f"Sampling term {term:.4f} +- {error:.4f} sqrt(GeV); simulated: 0.1")
