"""A dense least-squares reference fit, and the helpers that the track tests share.

The unknowns are the five parameters and two angles for each kink. The track is propagated exactly
from sensor plane to sensor plane, the Jacobian is numerical, and the normal matrix is inverted
as a whole. No code is shared with the library.
"""

from dataclasses import dataclass, replace

import numpy as np

from femtobarn import tracks
from femtobarn.sim.tracker import FULL_RADII, Layer, Tracker, TrackerHits

GEV_PER_TESLA_MM = 0.299792458e-3
VARIANCE_INDICES = [0, 5, 9, 12, 14]
METHODS = ["broken_line", "riemann"]
RADII = (*FULL_RADII, 740, 780)

_STRIP_OPTIONS = {"strip_length": 100.0, "sigma_u": 0.02}
_PIXEL_LAYERS = [Layer(r) for r in RADII[:3]]

#: Trackers with other sensors than a pixel barrel's, and the particle gun's options for each.
DETECTORS = {
    "discs": (
        Tracker([Layer(29), *(Layer(z, disc=True) for z in (200, 320, 450, 600, 800))]),
        {"eta": (1.7, 2.4)},
    ),
    "tilted": (
        Tracker([Layer(r, tilt=-0.7, stereo=0.3, sigma_v=0.06) for r in RADII[:6]]),
        {"eta": (0.2, 1.2)},
    ),
    "barrel strips": (
        Tracker(
            _PIXEL_LAYERS
            + [Layer(r, **_STRIP_OPTIONS) for r in (255, 339, 419)]
            + [Layer(r, stereo=0.1, **_STRIP_OPTIONS) for r in (257, 341)]
        ),
        {},
    ),
    "disc strips": (
        Tracker(
            _PIXEL_LAYERS[:2]
            + [Layer(z, disc=True, **_STRIP_OPTIONS) for z in (700, 900, 1100, 1300)]
            + [Layer(z, disc=True, stereo=0.1, **_STRIP_OPTIONS) for z in (702, 1102)]
        ),
        {"eta": (1.6, 2.1), "pt": (1.0, 100.0)},
    ),
    "strips alone": (
        Tracker(
            [Layer(r, **_STRIP_OPTIONS) for r in RADII[4:9]]
            + [Layer(r + 2, stereo=0.1, **_STRIP_OPTIONS) for r in RADII[4:9:2]]
        ),
        {"pt": (1.0, 100.0)},
    ),
    "loopers": (
        Tracker([Layer(r, thickness=0.002) for r in (100, 200, 300, 400)], turns=0.93),
        {"pt": (0.25, 0.4), "eta": (0.1, 0.6)},
    ),
    "several turns": (
        Tracker([Layer(r, thickness=0.001) for r in (100, 200, 300, 400)], turns=2.3),
        {"pt": (0.25, 0.4), "eta": (0.1, 0.6)},
    ),
}


def fit_simulated(hits, field=3.8, **options):
    """Fit simulated hits with their true material."""
    options.setdefault("material", tracks.ThinLayers(hits.thickness, hits.normals))
    options.setdefault("strips", hits.strips if hits.strips.any() else None)
    return tracks.fit(hits.position, hits.covariance, hits.offsets, field, **options)


def get_parameters(result):
    return np.stack([result[name] for name in tracks.PARAMETERS], axis=1).astype(np.float64)


def get_errors(result):
    return np.sqrt(result["covariance"][:, VARIANCE_INDICES])


def get_covariance_matrices(result):
    rows, columns = np.triu_indices(5)
    matrices = np.zeros((len(result["covariance"]), 5, 5))
    matrices[:, rows, columns] = matrices[:, columns, rows] = result["covariance"]
    return matrices


def subtract_parameters(a, b):
    """Return a - b, with the difference in phi wrapped to [-pi, pi)."""
    result = a - b
    result[:, 2] = (result[:, 2] + np.pi) % (2 * np.pi) - np.pi
    return result


def compute_pulls(result, truth):
    return subtract_parameters(get_parameters(result), truth) / get_errors(result)


def compute_resolution(values, truth):
    """Return half the central 68% range of each parameter's error."""
    return (
        np.diff(np.percentile(subtract_parameters(values, truth), [16, 84], axis=0), axis=0)[0] / 2
    )


def move_reference_point(truth, point, field=3.8):
    """Return the parameters of helices relative to another reference point."""
    d0, z0, phi, slope, q_over_pt = truth.T
    curvature = -GEV_PER_TESLA_MM * field * q_over_pt
    centre = 1j * np.exp(1j * phi) * (d0 + 1 / curvature) - (point[0] + 1j * point[1])
    new_phi = np.angle(-1j * centre * np.sign(curvature))
    arc = np.angle(np.exp(1j * (new_phi - phi))) / curvature
    new_d0 = np.sign(curvature) * np.abs(centre) - 1 / curvature
    return np.stack([new_d0, z0 + slope * arc - point[2], new_phi, slope, q_over_pt], axis=1)


def select_tracks(hits, selection, counts=None):
    """Return the selected tracks, or only their first `counts` hits."""
    counts = np.diff(hits.offsets)[selection] if counts is None else counts
    offsets = np.concatenate([[0], np.cumsum(counts)])
    rows = np.arange(offsets[-1]) + np.repeat(hits.offsets[:-1][selection] - offsets[:-1], counts)
    per_hit = ("position", "covariance", "strips", "normals", "thickness")
    columns = {name: getattr(hits, name)[rows] for name in per_hit}
    return TrackerHits(offsets=offsets, truth=hits.truth[selection], **columns)


def select_modal_hit_count(hits):
    """Return the tracks that have the most frequent number of hits."""
    counts = np.diff(hits.offsets)
    return select_tracks(hits, counts == np.bincount(counts).argmax())


@dataclass
class _ParticleState:
    point: np.ndarray
    phi: np.ndarray
    slope: np.ndarray
    bending_strength: np.ndarray  # curvature times sqrt(1 + slope^2)^-1, which a kink conserves

    @property
    def curvature(self):
        return self.bending_strength * np.hypot(1, self.slope)

    @property
    def tangent(self):
        return np.stack([np.cos(self.phi), np.sin(self.phi), self.slope], axis=-1)

    def propagate(self, arc):
        half_angle = self.curvature * arc / 2
        chord = arc * np.sinc(half_angle / np.pi)
        displacement = [
            chord * np.cos(self.phi + half_angle),
            chord * np.sin(self.phi + half_angle),
            arc * self.slope,
        ]
        return replace(
            self, point=self.point + np.stack(displacement, axis=-1), phi=self.phi + 2 * half_angle
        )

    def apply_kink(self, angles):
        dip = np.arctan(self.slope)
        phi = self.phi + angles[..., 0] / np.cos(dip)
        return replace(self, phi=phi, slope=np.tan(dip + angles[..., 1]))


@dataclass
class DenseFit:
    parameters: np.ndarray
    covariance: np.ndarray
    chi2: np.ndarray
    ndf: int

    @property
    def errors(self):
        return np.sqrt(np.einsum("nii->ni", self.covariance))


def _compute_highland_angle(x, momentum, mass):
    beta = momentum / np.hypot(momentum, mass)
    return 0.0136 / (beta * momentum) * np.sqrt(x) * (1 + 0.038 * np.log(x / beta**2))


def fit_dense(hits, field=3.8, *, radiation_length=None, mass=tracks.PION_MASS):
    """Return the optimal fit of tracks with equal hit counts, with the true momenta's scattering.

    A medium acts at the two Gauss points of each gap, with the logarithm of the whole path.
    """
    track_count = len(hits.truth)
    position, normals, strips = (
        a.reshape(track_count, -1, 3) for a in (hits.position, hits.normals, hits.strips)
    )
    thickness = hits.thickness.reshape(track_count, -1)
    hit_count = position.shape[1]
    variances, axes = np.linalg.eigh(
        hits.covariance[:, [0, 1, 3, 1, 2, 4, 3, 4, 5]].reshape(track_count, hit_count, 3, 3)
    )
    momentum = np.hypot(1, hits.truth[:, 3]) / np.abs(hits.truth[:, 4])
    whole_path = np.linalg.norm(np.diff(position, axis=1), axis=-1).sum(axis=1)

    def compute_residuals(unknowns):
        d0, z0, phi, slope, q_over_pt = np.moveaxis(unknowns[..., :5], -1, 0)
        bending_strength = -GEV_PER_TESLA_MM * field * q_over_pt / np.hypot(1, slope)
        state = _ParticleState(
            np.stack([-d0 * np.sin(phi), d0 * np.cos(phi), z0], -1), phi, slope, bending_strength
        )
        kinks = iter(np.moveaxis(unknowns[..., 5:].reshape(*d0.shape, -1, 2), -2, 0))
        rows = []
        for i in range(hit_count):
            # A chord leaves a circle at half the angle that it spans.
            chord = (position[:, i] - state.point) @ [1, 1j, 0]
            half_angle = np.angle(chord * np.exp(-1j * state.phi))
            arc = np.where(
                np.abs(half_angle) < 0.5, np.abs(chord), 2 * half_angle / state.curvature
            )
            arc = np.where(strips[:, i].any(axis=1), 0, arc)
            for _ in range(5):
                end = state.propagate(arc)
                distance = np.sum((position[:, i] - end.point) * normals[:, i], axis=-1)
                arc = arc + distance / np.sum(end.tangent * normals[:, i], axis=-1)
            if radiation_length:
                fraction_of_path = (arc * np.hypot(1, state.slope))[0] / whole_path
                angle = _compute_highland_angle(whole_path / radiation_length, momentum, mass)
                angle *= np.sqrt(fraction_of_path / 2)
                for fraction in (0.5 - 0.5 / np.sqrt(3), 1 / np.sqrt(3)):
                    state = state.propagate(fraction * arc).apply_kink(next(kinks) * angle[:, None])
                arc = arc * (0.5 - 0.5 / np.sqrt(3))
                end = state.propagate(arc)
                distance = np.sum((position[:, i] - end.point) * normals[:, i], axis=-1)
                arc = arc + distance / np.sum(end.tangent * normals[:, i], axis=-1)
            state = state.propagate(arc)
            for axis in (2,) if strips[:, i].any() else (1, 2):
                projection = np.sum((position[:, i] - state.point) * axes[:, i, :, axis], axis=-1)
                rows.append(projection / np.sqrt(variances[:, i, axis]))
            if not radiation_length and i < hit_count - 1:
                tangent = state.tangent[0]
                cosine = np.sum(tangent * normals[:, i], axis=-1) / np.linalg.norm(tangent, axis=-1)
                angle = _compute_highland_angle(thickness[:, i] / np.abs(cosine), momentum, mass)
                state = state.apply_kink(next(kinks) * angle[:, None])
        return np.concatenate([np.stack(rows, axis=-1), unknowns[..., 5:]], axis=-1)

    kink_count = 2 * hit_count if radiation_length else hit_count - 1
    unknowns = np.hstack([hits.truth, np.zeros((track_count, 2 * kink_count))])
    steps = np.array([1e-4, 1e-4, 1e-7, 1e-7, 1e-7, *[1e-2] * 2 * kink_count])
    for _ in range(2):
        values = compute_residuals(unknowns + np.vstack([0 * steps, np.diag(steps)])[:, None])
        jacobian = np.moveaxis((values[1:] - values[0]) / steps[:, None, None], 0, -1)
        covariance = np.linalg.inv(jacobian.mT @ jacobian)
        update = -(covariance @ jacobian.mT @ values[0][..., None])
        unknowns = unknowns + update[..., 0]
    final_residuals = values[0] + (jacobian @ update)[..., 0]
    ndf = final_residuals.shape[1] - unknowns.shape[1]
    return DenseFit(unknowns[:, :5], covariance[:, :5, :5], np.sum(final_residuals**2, axis=1), ndf)
