"""Three-body amplitudes in the canonical spin basis, from four-momenta and explicit boosts.

The library uses helicities and invariant masses instead, so the two share no formula. In the
canonical basis, exchanging two particles needs no phase convention.
"""

import itertools
from fractions import Fraction
from functools import cache

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def get_mass(momentum):
    return np.sqrt(momentum[..., 0] ** 2 - np.sum(momentum[..., 1:] ** 2, axis=-1))


def boost(momentum, frame):
    """Transform `momentum` from the rest frame of `frame` to the system that `frame` is in."""
    mass = get_mass(frame)[..., None]
    product = np.sum(momentum[..., 1:] * frame[..., 1:], axis=-1, keepdims=True)
    energy = (momentum[..., :1] * frame[..., :1] + product) / mass
    factor = (momentum[..., :1] + energy) / (frame[..., :1] + mass)
    return np.concatenate([energy, momentum[..., 1:] + factor * frame[..., 1:]], axis=-1)


def boost_to_rest(momentum, frame):
    return boost(momentum, frame * [1, -1, -1, -1])


def get_breakup_momentum(mass, first, second):
    return np.sqrt((mass**2 - (first + second) ** 2) * (mass**2 - (first - second) ** 2)) / 2 / mass


def generate_phase_space(parent_mass, masses, count, seed):
    """Return momenta of shape (count, particles, 4) and their weights, by Raubold and Lynch."""
    rng = np.random.default_rng(seed)
    fractions = np.sort(rng.random((count, len(masses) - 2)), axis=1)
    fractions = np.column_stack([np.zeros(count), fractions, np.ones(count)])
    system_masses = np.cumsum(masses) + fractions * (parent_mass - sum(masses))
    momenta, weights = [], np.ones(count)
    for index in range(1, len(masses)):
        inner_mass = system_masses[:, index - 1]
        size = get_breakup_momentum(system_masses[:, index], inner_mass, masses[index])
        direction = rng.normal(size=(count, 3))
        vector = direction * (size / np.linalg.norm(direction, axis=1))[:, None]
        inner = np.column_stack([np.hypot(size, inner_mass), vector])
        momenta = [boost(momentum, inner) for momentum in momenta] or [inner]
        momenta.append(np.column_stack([np.hypot(size, masses[index]), -vector]))
        weights *= size
    return np.stack(momenta, axis=1), weights


@cache
def get_generators(spin):
    """Return Jx, Jy and Jz, with projections in descending order."""
    projections = np.arange(spin, -spin - 1, -1.0)
    raising = np.diag(np.sqrt(spin * (spin + 1) - projections[1:] * (projections[1:] + 1)), 1)
    return np.array([(raising + raising.T) / 2, (raising - raising.T) / 2j, np.diag(projections)])


@cache
def get_coupling(first, second, total):
    """Return Clebsch-Gordan coefficients [m1, m2, m], by diagonalising J^2 and lowering."""
    a, b = get_generators(first), get_generators(second)
    sizes = a.shape[1], b.shape[1]
    x, y, z = (np.kron(a[i], np.eye(sizes[1])) + np.kron(np.eye(sizes[0]), b[i]) for i in range(3))
    raising = (x + 1j * y).real
    shifted = z.real - total * np.eye(len(z))
    highest = np.linalg.eigh(raising.T @ raising + shifted @ shifted)[1][:, 0]
    states = [highest * np.sign(highest[np.abs(highest) > 1e-9][0])]
    for _ in range(round(2 * total)):
        lowered = raising.T @ states[-1]
        states.append(lowered / np.linalg.norm(lowered))
    return np.array(states).T.reshape(*sizes, -1)


def get_spinor_boost(momentum):
    mass = get_mass(momentum)
    matrix = (momentum[0] + mass) * np.eye(2) + np.tensordot(momentum[1:], PAULI, 1)
    return matrix / np.sqrt(2 * mass * (momentum[0] + mass))


def get_wigner_rotation(spin, momentum, frame):
    """Return the rotation of a canonical spin state from the rest frame of `frame`."""
    matrix = np.linalg.solve(
        get_spinor_boost(momentum),
        get_spinor_boost(frame) @ get_spinor_boost(boost_to_rest(momentum, frame)),
    )
    quaternion = [*(-np.einsum("aij,ji->a", PAULI, matrix).imag), np.trace(matrix).real]
    axis = Rotation.from_quat(quaternion).as_rotvec()
    return expm(-1j * np.tensordot(axis, get_generators(spin), 1))


def get_ls_tensor(spins, orbital, coupled, momentum):
    """Return the amplitude [m1, m2, m0] of a two-body decay whose first child has `momentum`."""
    _, x, y, z = momentum
    projections = np.arange(orbital, -orbital - 1, -1)
    harmonics = sph_harm_y(orbital, projections, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
    spin_coupling = get_coupling(spins[1], spins[2], coupled)
    orbit_coupling = get_coupling(orbital, coupled, spins[0])
    return np.einsum("abs,l,lsm->abm", spin_coupling, harmonics, orbit_coupling)


def compute_chain(momenta, spins, pair, spin, production, decay, radial):
    """Return the amplitude [m0, m1, m2, m3] of one event in the parent's rest frame.

    `production` and `decay` are pairs (l, s). `radial` is a function of the pair's squared mass,
    the bachelor's momentum in the parent's frame, and the breakup momentum of the pair.
    """
    i, j = pair
    k = 6 - i - j
    system = momenta[i - 1] + momenta[j - 1]
    inner = boost_to_rest(momenta[i - 1], system)
    tensor = np.einsum(
        "rkm,abr,ia,jb->mijk",
        get_ls_tensor((spins[0], spin, spins[k]), *production, system),
        get_ls_tensor((spin, spins[i], spins[j]), *decay, inner),
        get_wigner_rotation(spins[i], momenta[i - 1], system),
        get_wigner_rotation(spins[j], momenta[j - 1], system),
    )
    factor = radial(get_mass(system) ** 2, np.linalg.norm(system[1:]), np.linalg.norm(inner[1:]))
    scale = 4 * np.pi / np.sqrt(2 * spins[0] + 1)
    return scale * factor * tensor.transpose(np.argsort([0, i, j, k]))


def symmetrise(compute, momenta, identical, spin):
    """Sum `compute(momenta)` over the exchanges of the `identical` particles, which have `spin`."""
    total = 0
    for images in itertools.permutations(identical):
        order = np.arange(4)
        order[list(identical)] = images
        inversions = sum(a > b for a, b in itertools.combinations(images, 2))
        sign = (-1) ** (inversions * int(2 * Fraction(spin)))
        total = total + sign * compute(momenta[order[1:] - 1]).transpose(np.argsort(order))
    return total
