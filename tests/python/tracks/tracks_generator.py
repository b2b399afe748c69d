"""A simulation of particles through sensors of any orientation, independent of the library's.

Directions are three-dimensional unit vectors, so no axis is special.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from femtobarn import tracks

Z_AXIS = np.array([0.0, 0.0, 1.0])


@dataclass
class Sample:
    """Hits with the shape (tracks, hits, 3), and their sensors."""

    position: np.ndarray
    u: np.ndarray
    v: np.ndarray
    sigma: tuple

    @property
    def covariance(self):
        errors = np.stack([self.sigma[0] * self.u, self.sigma[1] * self.v], axis=-1)
        return (errors @ errors.mT).reshape(-1, 9)[:, [0, 1, 4, 2, 5, 8]]

    @property
    def offsets(self):
        return np.arange(len(self.position) + 1) * self.position.shape[1]

    def fit(self, field, **options):
        options.setdefault("energy_loss", None)  # these particles lose no energy
        position = self.position.reshape(-1, 3)
        return tracks.fit(position, self.covariance, self.offsets, field, **options)

    def make_table(self, rng, **extra_columns):
        """Return shuffled rows; the column `step` counts each track's hits along its flight."""
        track_id, step = np.indices(self.position.shape[:2]).reshape(2, -1)
        table = dict(zip("xyz", self.position.reshape(-1, 3).T, strict=True))
        table |= {"track_id": track_id, "step": step, **extra_columns}
        rows = rng.permutation(len(step))
        return {name: np.ravel(values)[rows] for name, values in table.items()}


def normalize_vectors(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def sample_perpendicular(rng, directions):
    return normalize_vectors(np.cross(directions, rng.normal(size=directions.shape)))


def make_directions(phi, cot_theta):
    return normalize_vectors(np.stack([np.cos(phi), np.sin(phi), cot_theta], axis=-1))


def simulate_sample(
    rng,
    start,
    direction,
    q_over_p,
    field,
    steps,
    *,
    max_tilt=1.0,
    thickness=0.015,
    mass=tracks.PION_MASS,
    sigma=(0.01, 0.025),
):
    """Put a sensor after each of `steps` (mm), tilted against the track by up to `max_tilt`."""
    count = len(direction)
    point = np.broadcast_to(start, (count, 3))
    q_over_p = np.broadcast_to(q_over_p, count)[:, None]
    turn_rate = -0.299792458e-3 * field * q_over_p
    beta = 1 / np.hypot(1, mass * q_over_p)
    layers = []
    for step in steps:
        half_turn = Rotation.from_rotvec(0.5 * step * turn_rate * Z_AXIS)
        direction = half_turn.apply(direction)
        chord_factor = np.sinc(step * turn_rate / (2 * np.pi)) * (1 - Z_AXIS) + Z_AXIS
        point = point + step * direction * chord_factor
        direction = half_turn.apply(direction)

        tilt = rng.uniform(0, max_tilt, (count, 1))
        normal = np.cos(tilt) * direction + np.sin(tilt) * sample_perpendicular(rng, direction)
        u = sample_perpendicular(rng, normal)
        v = np.cross(normal, u)
        error = rng.normal(0, sigma, (count, 2))
        layers.append((point + error[:, :1] * u + error[:, 1:] * v, u, v))
        if thickness:
            x = thickness / np.cos(tilt)
            angle = 13.6e-3 * abs(q_over_p) / beta * x**0.5 * (1 + 0.038 * np.log(x / beta**2))
            kink = np.cross(direction, rng.normal(size=(count, 3)))
            direction = normalize_vectors(direction + angle * kink)
    return Sample(*(np.stack(arrays, axis=1) for arrays in zip(*layers, strict=True)), sigma)
