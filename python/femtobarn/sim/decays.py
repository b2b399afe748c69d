"""Toy generators: collisions with a Z boson that decays to two leptons, and displaced decays."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, to_numpy
from femtobarn._native import sim
from femtobarn.sim._arguments import require_uint64, resolve_seed

Z_MASS: float = sim.z_mass
Z_WIDTH: float = sim.z_width
Z_MASS_RANGE: tuple[float, float] = (sim.min_z_mass, sim.max_z_mass)
K0S_MASS: float = sim.k0s_mass


class Species(IntEnum):
    """Particle types, with the Particle Data Group's codes without their sign.

    Attributes:
        ELECTRON: An electron or a positron.
        MUON: A muon of either charge.
        PHOTON: A photon.
        PION: A charged pion.
    """

    ELECTRON = 11
    MUON = 13
    PHOTON = 22
    PION = 211


def z_events(
    n_events: int,
    lepton: Species = Species.MUON,
    *,
    pileup: float = 20,
    max_eta: float = 1.2,
    seed: int | None = None,
) -> dict[str, NDArray[Any]]:
    """Generate events with a Z decay and pile-up.

    The Z's mass follows a relativistic Breit-Wigner on `Z_MASS_RANGE`. Both leptons have pT above
    10 GeV. Pile-up consists of charged pions and photons above 0.5 GeV.

    Args:
        n_events: The number of events.
        lepton: `Species.ELECTRON` or `Species.MUON`.
        pileup: The mean number of soft collisions in an event, at most 1000.
        max_eta: The limit of every particle's abs(eta), from 0.1 to 5.
        seed: The random seed; by default each call uses a new one.

    Returns:
        The columns event, species, charge, pt (GeV), eta, phi, z0 (mm) and energy (GeV), with a
        row for each particle. An event starts with its two leptons.
    """
    n_events, seed = require_uint64(n_events, "n_events"), resolve_seed(seed)
    return sim.generate_z_events(n_events, int(lepton), pileup, max_eta, seed)


def generate_decays(
    origins: ArrayLike,
    *,
    mass: float = K0S_MASS,
    daughter_masses: tuple[float, float] = (sim.k0s_daughter_mass, sim.k0s_daughter_mass),
    decay_length: float = sim.k0s_decay_length,
    pt: tuple[float, float] = (0.5, 5.0),
    eta: tuple[float, float] = (-1.2, 1.2),
    seed: int | None = None,
) -> dict[str, NDArray[np.float64]]:
    """Generate isotropic two-body decays of neutral particles; by default, of K0S to two pions.

    Args:
        origins: The points (n, 3) in mm at which the parents are made.
        mass: The parent's mass, in GeV.
        daughter_masses: The masses of the positive and the negative daughter, in GeV.
        decay_length: The parent's mean life times c, in mm.
        pt: The range in GeV of the parent's log-uniform transverse momentum.
        eta: The range of its uniform pseudorapidity.
        seed: The random seed; by default each call uses a new one.

    Returns:
        The arguments `momentum`, `charge`, `vertex` and `mass` of `tracker.simulate`. Rows 2i and
        2i + 1 are the positive and the negative daughter of decay i.
    """

    def convert(value: Any, name: str, shape: tuple[int, ...]) -> Any:
        return as_array(value, name, np.float64, shape=shape).tolist()

    columns = sim.generate_decays(
        as_array(to_numpy(origins), "origins", np.float64, shape=(None, 3)),
        convert(mass, "mass", ()),
        convert(daughter_masses, "daughter_masses", (2,)),
        convert(decay_length, "decay_length", ()),
        convert(pt, "pt", (2,)),
        convert(eta, "eta", (2,)),
        resolve_seed(seed),
    )
    return columns | {name: columns[name].reshape(-1, 3) for name in ("momentum", "vertex")}


def leading_pair_mass(
    offsets: ArrayLike, pt: ArrayLike, eta: ArrayLike, phi: ArrayLike
) -> NDArray[np.float64]:
    """Compute each event's invariant mass of the two massless objects of highest pT.

    Args:
        offsets: Event i has the objects from `offsets[i]` to below `offsets[i + 1]`.
        pt: The objects' transverse momenta, in GeV.
        eta: The objects' pseudorapidities.
        phi: The objects' azimuths, in radians.

    Returns:
        The masses in GeV; NaN for an event with fewer than two objects of positive pT.
    """
    columns = [
        as_array(to_numpy(values), name, np.float64, shape=(None,))
        for name, values in {"pt": pt, "eta": eta, "phi": phi}.items()
    ]
    event_offsets = as_array(to_numpy(offsets), "offsets", np.int64, shape=(None,))
    return sim.compute_leading_pair_mass(event_offsets, *columns)
