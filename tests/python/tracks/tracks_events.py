"""Simulated events for the tests of track finding, and metrics that share no code with it."""

from dataclasses import dataclass, replace

import numpy as np

from femtobarn import tracks
from femtobarn.sim.tracker import FULL_RADII, Layer, Tracker, simulate


def make_cylinder(radius, half_length, **options):
    return Layer(radius, lower=-half_length, upper=half_length, **options)


def make_discs(positions, lower, upper, **options):
    return [Layer(s * z, True, lower, upper, **options) for z in positions for s in (-1, 1)]


_MACRO_PIXELS = {"sigma_u": 0.025, "sigma_v": 0.5}
_STRIPS = {"sigma_u": 0.02, "strip_length": 120.0, "thickness": 0.012}
_THIN_PIXELS = {"sigma_u": 0.005, "sigma_v": 0.005}
TRACKERS = {
    # Four pixel cylinders with three discs at each end, inside six cylinders of macro-pixels.
    "compact": Tracker(
        [make_cylinder(r, 270) for r in FULL_RADII[:4]]
        + [make_cylinder(r, 1100, **_MACRO_PIXELS) for r in FULL_RADII[4:]]
        + make_discs((320, 390, 480), 45, 160),
        field=3.8,
    ),
    # Pixels inside pairs of bare strips with a small stereo angle, in a reversed field.
    "stereo": Tracker(
        [make_cylinder(r, 400, sigma_v=0.1, thickness=0.025) for r in (33, 50, 88, 122)]
        + make_discs((495, 580, 650), 88, 150, sigma_v=0.1, thickness=0.025)
        + [
            layer
            for gap, angle in ((0, 0.02), (2, -0.02))
            for layer in [
                make_cylinder(r + gap, 750, stereo=angle, **_STRIPS) for r in (300, 370, 440, 510)
            ]
            + make_discs(
                [z + gap for z in (850, 1100, 1400, 1770)], 275, 560, stereo=angle, **_STRIPS
            )
        ],
        field=-2.0,
    ),
    # Three close inner layers and four distant ones of very thin pixels, in a weak field.
    "light": Tracker(
        [make_cylinder(r, 135, thickness=0.0035, **_THIN_PIXELS) for r in (23, 31, 39)]
        + [
            make_cylinder(r, 1.8 * r + 80, thickness=0.011, **_THIN_PIXELS)
            for r in (194, 247, 353, 405)
        ],
        field=0.5,
    ),
}


def scale_tracker(tracker, factor):
    """Multiply all lengths by `factor`, and divide the field by `-factor`."""
    lengths = ("position", "lower", "upper", "sigma_u", "sigma_v", "strip_length")
    layers = [replace(s, **{n: factor * getattr(s, n) for n in lengths}) for s in tracker.layers]
    return replace(tracker, layers=layers, field=-tracker.field / factor)


def describe_tracker(tracker):
    """Return the `tracks.Detector` of a simulated tracker."""
    return tracks.Detector(
        tracks.Layer(
            "disc" if s.disc else "cylinder", s.position, (s.lower, s.upper), 0, s.thickness
        )
        for s in tracker.layers
    )


def make_momenta(pt, eta, phi):
    return np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], axis=1) * np.reshape(pt, (-1, 1))


@dataclass
class Event:
    """Hits with their truth. `particle` is -1 for noise."""

    tracker: Tracker
    position: np.ndarray
    covariance: np.ndarray
    strips: np.ndarray
    particle: np.ndarray
    momentum: np.ndarray
    offsets: np.ndarray

    def find(self, rows=slice(None), **options):
        has_strips = any(layer.strip_length for layer in self.tracker.layers)
        defaults = {
            "field": self.tracker.field,
            "detector": describe_tracker(self.tracker),
            "strips": self.strips[rows] if has_strips else None,
        }
        return tracks.find_tracks(self.position[rows], self.covariance[rows], **defaults | options)

    @property
    def pt(self):
        return np.hypot(*self.momentum[:, :2].T)

    @property
    def hit_counts(self):
        return np.bincount(self.particle[self.particle >= 0], minlength=len(self.momentum))


def simulate_event(
    tracker, momentum, vertex, *, noise=0.0, inefficiency=0.0, mass=tracks.PION_MASS, seed=1
):
    """Simulate particles of random charge. Noise is hits of the same layers at random azimuths."""
    rng = np.random.default_rng(seed)
    hits = simulate(
        tracker, momentum, rng.choice([-1.0, 1.0], len(momentum)), vertex, mass=mass, seed=seed
    )
    particle = np.repeat(np.arange(len(momentum)), np.diff(hits.offsets))
    rows = np.flatnonzero(rng.random(len(particle)) >= inefficiency)
    sources = rng.integers(len(particle), size=int(noise * len(particle)))
    angle = rng.uniform(0, 2 * np.pi, len(sources))
    rotation = np.zeros((len(sources), 3, 3))
    rotation[:, 0, 0] = rotation[:, 1, 1] = np.cos(angle)
    rotation[:, 1, 0], rotation[:, 0, 1], rotation[:, 2, 2] = np.sin(angle), -np.sin(angle), 1
    matrices = hits.covariance[sources][:, [[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
    matrices = rotation @ matrices @ rotation.transpose(0, 2, 1)

    def append_rotated(vectors):
        return np.r_[vectors[rows], np.einsum("nij,nj->ni", rotation, vectors[sources])]

    return Event(
        tracker,
        append_rotated(hits.position),
        np.r_[hits.covariance[rows], matrices[:, [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]]],
        append_rotated(hits.strips),
        np.r_[particle[rows], np.full(len(sources), -1)],
        np.asarray(momentum),
        np.searchsorted(rows, hits.offsets),
    )


def simulate_collisions(tracker, count, beam, *, max_eta=2.5, seed=1, **options):
    """Simulate `count` prompt pions, whose pT is 0.15 GeV plus an exponential of mean 0.55 GeV."""
    rng = np.random.default_rng(seed)
    momentum = make_momenta(
        0.15 + rng.exponential(0.55, count),
        rng.uniform(-max_eta, max_eta, count),
        rng.uniform(-np.pi, np.pi, count),
    )
    vertex = rng.normal(beam.position, beam.sigma, (count, 3))
    return simulate_event(tracker, momentum, vertex, seed=seed, **options)


@dataclass
class Matches:
    """`is_found` is the double majority of each particle; `score` is the TrackML score."""

    is_found: np.ndarray
    fake_rate: float
    duplicate_rate: float
    score: float


def match_tracks(label, particle, particle_count, weight=None):
    """Compare labels with the truth, by the shared hits of each track and particle."""
    weight = (particle >= 0).astype(float) if weight is None else weight
    track_sizes = np.bincount(label[label >= 0])
    particle_sizes = np.bincount(particle[particle >= 0], minlength=particle_count)
    is_shared = (label >= 0) & (particle >= 0)
    keys = label[is_shared] * particle_count + particle[is_shared]
    pairs, pair_index, shared = np.unique(keys, return_inverse=True, return_counts=True)
    track, owner = np.divmod(pairs, particle_count)
    is_owned = 2 * shared > track_sizes[track]
    is_matched = is_owned & (2 * shared > particle_sizes[owner])
    return Matches(
        np.bincount(owner[is_matched], minlength=particle_count) > 0,
        1 - is_owned.sum() / max(len(track_sizes), 1),
        1 - len(np.unique(owner[is_owned])) / max(is_owned.sum(), 1),
        weight[is_shared][is_matched[pair_index]].sum() / weight.sum(),
    )
