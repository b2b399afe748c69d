"""Collisions and two-body decays with known vertices, simulated without the library."""

from dataclasses import dataclass

import numpy as np
import tracks_integration as integration

K0S, LAMBDA = 0.497611, 1.115683
RADII = (29, 68, 109, 160, 255, 339, 419, 498)
_SYMMETRIC_INDICES = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])


def to_matrices(covariance):
    """Return 3 x 3 matrices for rows of xx, xy, yy, xz, yz and zz."""
    return np.asarray(covariance)[:, _SYMMETRIC_INDICES]


def compute_vector_pulls(values, covariance, truth):
    return (np.asarray(values) - truth) / np.sqrt(np.asarray(covariance)[:, [0, 2, 5]])


def compute_robust_width(values):
    """Return half the central 68% range of each column."""
    lower, upper = np.percentile(values, [15.87, 84.13], axis=0)
    return (upper - lower) / 2


def generate_decays(
    rng, count, radius, *, mass=K0S, masses=(integration.PION,) * 2, pt=(1.5, 4.0), eta=(-1, 1)
):
    """Return the positive and the negative daughter of each particle that decays at `radius`."""
    parent = integration.generate_particles(rng, count, pt, eta).momentum
    position = parent * radius / np.hypot(*parent.T[:2])[:, None]
    m1, m2 = masses
    q = np.sqrt(max((mass**2 - (m1 + m2) ** 2) * (mass**2 - (m1 - m2) ** 2), 0)) / (2 * mass)
    rest_momentum = q * integration.normalize_rows(rng.normal(size=(count, 3)))
    energy = np.sqrt(integration.dot_rows(parent, parent) + mass**2)
    projection = integration.dot_rows(parent, rest_momentum) / (energy + mass)
    positive = rest_momentum + parent * ((projection + np.hypot(q, m1)) / mass)[:, None]
    return integration.Particles(
        position.repeat(2, axis=0),
        np.stack([positive, parent - positive], axis=1).reshape(-1, 3),
        np.tile([1.0, -1.0], count),
        np.tile(masses, count),
    )


@dataclass
class DecaySample:
    """Decays whose daughters both crossed all layers. Those of decay i are tracks 2i and 2i + 1."""

    arrays: tuple
    daughters: integration.Particles

    @property
    def members(self):
        return np.arange(len(self.daughters.mass)).reshape(-1, 2)

    @property
    def position(self):
        return self.daughters.position[::2]

    @property
    def momentum(self):
        return self.daughters.momentum[::2] + self.daughters.momentum[1::2]


def simulate_decays(rng, daughters, surfaces, field, **options):
    """Take the daughters across those of `surfaces` that lie beyond their vertex."""
    radius = np.hypot(*daughters.position[0, :2])
    outer = [surface for surface in surfaces if getattr(surface, "radius", np.inf) > radius]
    sample = integration.simulate(rng, daughters, outer, field, **options)
    _, inverse, counts = np.unique(
        sample.initial.position, axis=0, return_inverse=True, return_counts=True
    )
    is_kept = counts[inverse] == 2
    hit_mask = is_kept.repeat(len(sample.sensors))
    offsets = np.arange(is_kept.sum() + 1) * len(sample.sensors)
    arrays = sample.position[hit_mask], sample.covariance[hit_mask], offsets
    return DecaySample(arrays, sample.initial.select(is_kept))


def generate_collisions(rng, vertices, multiplicity, *, field=2.0, scale=1.0, reference=(0, 0, 0)):
    """Return smeared perigee parameters, their covariances (n, 5, 5) and each track's vertex.

    The errors are those of a pixel tracker, times `scale` for d0 and z0.
    """
    label = np.arange(len(vertices)).repeat(multiplicity)
    particles = integration.generate_particles(rng, len(label), pt=(0.4, 3.0), eta=(-2.4, 2.4))
    particles = integration.Particles(vertices[label], *list(vars(particles).values())[1:])
    truth = particles.compute_perigee_parameters(integration.make_uniform_field(field), reference)
    secant = np.hypot(1, truth[:, 3])
    angle = np.hypot(4e-4, 1.5e-3 * np.abs(truth[:, 4]) * np.sqrt(secant))
    sigma = np.column_stack(
        [
            30 * scale * angle,
            30 * scale * angle * secant,
            angle,
            angle * secant,
            0.01 * np.abs(truth[:, 4]),
        ]
    )
    correlation = np.eye(5)
    correlation[[0, 2, 1, 3], [2, 0, 3, 1]] = -0.9
    correlation[[0, 1], [1, 0]] = 0.1
    noise = rng.multivariate_normal(np.zeros(5), correlation, len(label))
    return truth + sigma * noise, correlation * sigma[:, :, None] * sigma[:, None], label


def match_vertices(found_z, true_z, max_distance=0.3):
    """Pair found and true vertices one to one, closest first. Return the indices of the pairs."""
    distance = np.abs(found_z[:, None] - true_z)
    pairs = {}
    for index in np.argsort(distance, axis=None)[: np.count_nonzero(distance < max_distance)]:
        found, true = divmod(index, len(true_z))
        if found not in pairs and true not in pairs.values():
            pairs[found] = true
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)
