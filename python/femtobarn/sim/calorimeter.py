"""Showers, noise and pile-up in a calorimeter."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_column
from femtobarn._native import sim
from femtobarn.calo import Geometry
from femtobarn.sim._arguments import resolve_seed


def simulate(
    geometry: Geometry,
    offsets: ArrayLike,
    energy: ArrayLike,
    eta: ArrayLike,
    phi: ArrayLike,
    *,
    hadron: ArrayLike | None = None,
    pileup: float = 0.0,
    noise: float = 1.0,
    seed: int | None = None,
) -> NDArray[np.float32]:
    """Simulate the showers of particles, with noise and pile-up.

    Particles travel in straight lines from the origin. The mean response is 1, with a resolution
    of 10% / sqrt(E / GeV), or 50% / sqrt(E / GeV) for a hadron.

    Args:
        geometry: A calorimeter that has the cells' sizes.
        offsets: The particle ranges: event e has the particles `offsets[e]:offsets[e + 1]`.
        energy: The energy of each particle, in GeV.
        eta: The pseudorapidity of each particle.
        phi: The azimuth of each particle, in radians.
        hadron: Whether each particle is a hadron. By default all are electrons or photons.
        pileup: The mean number of soft particles that are added to an event.
        noise: A factor on each cell's Gaussian noise.
        seed: The random seed. An event depends only on the seed, its index and its particles. By
            default each call uses a new seed.

    Returns:
        The cell energies as an array `(n_events, n_cells)`, in the geometry's unit.
    """
    return sim.simulate_showers(
        geometry._native,
        as_column(offsets, "offsets", np.int64),
        as_column(energy, "energy", np.float64),
        as_column(eta, "eta", np.float64),
        as_column(phi, "phi", np.float64),
        as_column([] if hadron is None else hadron, "hadron", np.bool_),
        pileup,
        noise,
        resolve_seed(seed),
    )
