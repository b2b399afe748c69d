"""A fast simulation of a tracker, whose defaults are those of `tracks.fit`.

It has any field, Gaussian multiple scattering and ionisation loss in thin layers, and Gaussian hit
errors, but no inefficiency.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, is_scalar
from femtobarn._native import sim, tracks
from femtobarn.sim._arguments import require_uint64, resolve_seed
from femtobarn.tracks._arguments import require_scalar
from femtobarn.tracks.field import FieldMap, require_field_map
from femtobarn.tracks.material import (
    SILICON,
    PassiveLayer,
    Substance,
    convert_passive,
    convert_substance,
)

FULL_RADII: tuple[float, ...] = tuple(sim.get_tracker_radii())
PIXEL_RADII = FULL_RADII[:4]


@dataclass(frozen=True)
class Layer:
    """A cylinder about the beam, or a disc perpendicular to it.

    Its sensors measure u, along phi, and v, along z on a cylinder and along r on a disc.

    Attributes:
        position: A cylinder's radius or a disc's z, in mm.
        disc: Whether the layer is a disc.
        lower: The lower limit in mm: of z for a cylinder, and of r for a disc.
        upper: The upper limit of that coordinate, in mm.
        thickness: The material, in radiation lengths.
        sigma_u: The resolution along u, in mm.
        sigma_v: The resolution along v, in mm.
        strip_length: In mm. If positive, the sensors are strips along v, which measure only u.
        tilt: The rotation of the sensors about u, in radians.
        stereo: The rotation of the sensors about their normal, in radians.
    """

    position: float
    disc: bool = False
    lower: float = -math.inf
    upper: float = math.inf
    thickness: float = 0.015
    sigma_u: float = 0.010
    sigma_v: float = 0.025
    strip_length: float = 0.0
    tilt: float = 0.0
    stereo: float = 0.0


@dataclass(frozen=True)
class Tracker:
    """Layers in a magnetic field.

    Attributes:
        layers: The layers, in any order.
        field: The field along +z in tesla, or a `tracks.FieldMap`, whose edge continues beyond it.
        turns: A particle is propagated for this many turns, until it stops, or until it has
            `tracks.MAX_HITS` hits.
        energy_loss: The substance of the layers, or its name. With None, no layer causes a loss.
        straggling: Whether a loss is drawn from a gamma distribution with Bohr's variance, instead
            of its mean.
        passive: Material without sensors.
    """

    layers: Sequence[Layer]
    field: float | FieldMap = 3.8
    turns: float = 0.5
    energy_loss: Substance | str | None = SILICON
    straggling: bool = False
    passive: Sequence[PassiveLayer] = ()

    @staticmethod
    def barrel(
        radii: Sequence[float] = FULL_RADII, field: float | FieldMap = 3.8, **options: Any
    ) -> "Tracker":
        """Make a tracker of cylinders.

        Args:
            radii: The cylinders' radii, in mm.
            field: The field along +z, in tesla, or a `tracks.FieldMap`.
            **options: Further attributes of the tracker, or of each `Layer`.

        Returns:
            The tracker.
        """
        names = [attribute.name for attribute in fields(Tracker) if attribute.name in options]
        tracker_options = {name: options.pop(name) for name in names}
        layers = tuple(Layer(radius, **options) for radius in radii)
        return Tracker(layers, field, **tracker_options)


@dataclass(frozen=True)
class TrackerHits:
    """One track for each particle, in the arrays that `tracks.fit` and `ThinLayers` take.

    Attributes:
        position: The hits (n_hits, 3), in mm.
        covariance: Their covariances (n_hits, 6), in mm^2.
        offsets: The first hit of each particle, followed by the number of hits.
        strips: The vector (n_hits, 3) in mm from the centre of each strip to its end.
        normals: The sensors' normals (n_hits, 3).
        thickness: Each hit's material, in radiation lengths.
        truth: The `tracks.PARAMETERS` (n, 5) of each particle, relative to the origin.
    """

    position: NDArray[np.float64]
    covariance: NDArray[np.float64]
    offsets: NDArray[np.int64]
    strips: NDArray[np.float64]
    normals: NDArray[np.float64]
    thickness: NDArray[np.float64]
    truth: NDArray[np.float64]


def _convert_layer(layer: Layer) -> sim.TrackerLayer:
    numbers = {name: float(value) for name, value in vars(layer).items() if name != "disc"}
    return sim.TrackerLayer(disc=bool(layer.disc), **numbers)


def simulate(
    tracker: Tracker,
    momentum: ArrayLike,
    charge: ArrayLike,
    vertex: ArrayLike,
    *,
    mass: ArrayLike = tracks.pion_mass,
    seed: int | None = None,
) -> TrackerHits:
    """Simulate the hits of given particles. A particle's hits depend only on the seed and its row.

    Args:
        tracker: The layers and the field.
        momentum: The momenta (n, 3), in GeV.
        charge: The charges (n,), in units of e. A neutral particle makes no hits.
        vertex: The particles' origins (n, 3), in mm.
        mass: The particles' mass in GeV; one number, or one for each.
        seed: The random seed; by default each call uses a new one.

    Returns:
        One track for each particle.
    """
    columns = sim.simulate_tracker(
        [_convert_layer(layer) for layer in tracker.layers],
        require_field_map(tracker.field)._native,
        float(tracker.turns),
        convert_substance(tracker.energy_loss),
        require_scalar(tracker.straggling, "straggling", bool),
        convert_passive(tracker.passive),
        as_array(momentum, "momentum", np.float64, shape=(None, 3)),
        as_array(charge, "charge", np.float64, shape=(None,)),
        as_array(vertex, "vertex", np.float64, shape=(None, 3)),
        require_scalar(mass, "mass")
        if is_scalar(mass)
        else as_array(mass, "mass", np.float64, shape=(None,)),
        resolve_seed(seed),
    )
    return TrackerHits(**columns)


def particle_gun(
    tracker: Tracker,
    count: int,
    *,
    pt: tuple[float, float] = (0.5, 100.0),
    eta: tuple[float, float] = (-1.2, 1.2),
    vertex_sigma: ArrayLike = 0.0,
    mass: ArrayLike = tracks.pion_mass,
    seed: int | None = None,
) -> TrackerHits:
    """Simulate random particles of either charge, log-uniform in pT and uniform in eta and phi.

    Args:
        tracker: The layers and the field.
        count: The number of particles.
        pt: The range of the transverse momentum, in GeV.
        eta: The range of the pseudorapidity.
        vertex_sigma: The Gaussian spread of the vertices about the origin, in mm; one number, or
            one for each of x, y and z.
        mass: The particles' mass in GeV; one number, or one for each.
        seed: The random seed; by default each call uses a new one.

    Returns:
        One track for each particle.
    """
    seed = resolve_seed(seed)
    rng = np.random.default_rng(seed)
    count = require_uint64(count, "count")
    phi = rng.uniform(-np.pi, np.pi, count)
    direction = np.stack([np.cos(phi), np.sin(phi), np.sinh(rng.uniform(*eta, count))], axis=1)
    momentum = direction * np.exp(rng.uniform(math.log(pt[0]), math.log(pt[1]), (count, 1)))
    vertex = rng.normal(size=(count, 3)) * np.asarray(vertex_sigma)
    charge = rng.choice([-1.0, 1.0], count)
    return simulate(tracker, momentum, charge, vertex, mass=mass, seed=seed)
