"""The Z's mass from a file of tracker hits: fit the tracks, pair them, and fit the peak."""

import numpy as np

from femtobarn import files, plots, sim, stats, tracks
from femtobarn.sim import tracker

# A file with a row for each hit, as an experiment would give it.
muons = sim.z_events(20_000, sim.Species.MUON, pileup=0, seed=1)
pt, eta, phi = muons["pt"], muons["eta"], muons["phi"]
momentum = pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), np.sinh(eta)])
vertex = muons["z0"][:, None] * [0, 0, 1]
hits = tracker.simulate(
    tracker.Tracker.barrel(), momentum, muons["charge"], vertex, mass=tracks.MUON_MASS, seed=0
)
track_index = np.repeat(np.arange(len(pt)), np.diff(hits.offsets))
table = {"event": muons["event"][track_index], "track_id": track_index}
table |= zip("xyz", hits.position.T, strict=True)
files.write("hits.parquet", table, force=True)

# The file streams through the fit, so it could be of any size.
summary = tracks.fit_files(
    "hits.parquet",
    "tracks.parquet",
    pairs="pairs.parquet",
    reader=tracks.HitReader(sigma_u=0.010, sigma_v=0.025),
    field=3.8,
    mass=tracks.MUON_MASS,
    force=True,
)
print(f"{summary.counts['ok']} of {summary.counts.total()} tracks fitted")

m = stats.Observable("mass", 75, 107)
line = stats.RelativisticBreitWigner(m, stats.Parameter("m_z", 90, 75, 107), sim.Z_WIDTH)
resolution = stats.Gaussian(m, 0, stats.Parameter("sigma", 1, 0.05, 10))
model = stats.Convolution(line, resolution, support=sim.Z_MASS_RANGE)
result = stats.fit(model, files.read("pairs.parquet", ["mass"], cut="mass_error < 3"))
plots.save(plots.fit(result, unit="GeV"), "z.png", force=True)

print(result)
print(f"{result.values['m_z']:.3f} +- {result.errors['m_z']:.3f} GeV; simulated: {sim.Z_MASS}")
