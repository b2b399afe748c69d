"""Four-body amplitudes from four-momenta, with explicit tensors and in any floating-point type."""

import itertools

import numpy as np
from spin_reference import boost_to_rest, get_breakup_momentum, get_mass

METRIC = np.diag([1, -1, -1, -1])
EPSILON = np.zeros((4, 4, 4, 4))
for indices in itertools.permutations(range(4)):
    EPSILON[indices] = -round(np.linalg.det(np.eye(4)[list(indices)]))

# The orbital angular momenta of the parent, and of the first and the second resonance.
ORBITALS = {
    "SS": (0, 0, 0), "VS": (1, 1, 0), "VV_S": (0, 1, 1), "VV_P": (1, 1, 1), "VV_D": (2, 1, 1),
    "P_to_SP": (0, 0, 0), "P_to_VP": (0, 1, 1), "A_to_SP": (1, 1, 0), "A_to_VP_S": (1, 0, 1),
    "A_to_VP_D": (1, 2, 1), "V_to_VP": (1, 1, 1), "T_to_VP": (2, 2, 1),
}  # fmt: skip


def get_projector(system):
    return METRIC - np.einsum("na,nb,n->nab", system, system, get_mass(system) ** -2)


def get_vector(first, second):
    return np.einsum("nab,nb->na", get_projector(first + second), (first - second) @ METRIC)


def get_tensor(first, second):
    vector = get_vector(first, second)
    square = np.einsum("na,na->n", vector, vector @ METRIC)[:, None, None]
    return np.einsum("na,nb->nab", vector, vector) - square * get_projector(first + second) / 3


def compute_spin_factor(name, a, b, c, d):
    def contract(left, matrix, right):
        return np.einsum("na,nab,nb->n", left @ METRIC, matrix, right @ METRIC)

    def dot(left, right):
        return np.sum(left * (right @ METRIC), axis=1)

    def epsilon(*vectors):
        return sum(
            EPSILON[i, j, k, m]
            * vectors[0][:, i]
            * vectors[1][:, j]
            * vectors[2][:, k]
            * vectors[3][:, m]
            for i, j, k, m in np.argwhere(EPSILON)
        )

    t, t2, v, w, x = get_vector, get_tensor, a + b, c + d, b + c + d
    factors = {
        "VS": lambda: dot(t(v, w), t(a, b)),
        "VV_S": lambda: dot(t(a, b), t(c, d)),
        "VV_P": lambda: epsilon(v + w, t(v, w), t(a, b), t(c, d)),
        "VV_D": lambda: contract(t(a, b), t2(v, w), t(c, d)),
        "P_to_VP": lambda: dot(t(w, b), t(c, d)),
        "A_to_SP": lambda: dot(t(x, a), t(w, b)),
        "A_to_VP_S": lambda: contract(t(x, a), get_projector(x), t(c, d)),
        "A_to_VP_D": lambda: contract(t(x, a), t2(w, b), t(c, d)),
        "V_to_VP": lambda: epsilon(x, t(w, b), t(c, d), t(x, a)),
        "T_to_VP": lambda: epsilon(
            t(w, b), x, t(c, d), np.einsum("nab,nb->na", t2(x, a), t(w, b) @ METRIC)
        ),
    }
    return factors.get(name, lambda: np.ones(len(a)))()


def get_barrier(orbital, radius, momentum, reference_momentum=0):
    z, z0 = (radius * momentum) ** 2, (radius * reference_momentum) ** 2
    return np.sqrt(
        [1 + 0 * z, (1 + z0) / (1 + z), (9 + 3 * z0 + z0**2) / (9 + 3 * z + z**2)][orbital]
    )


def get_child_momentum(first, second):
    return get_breakup_momentum(get_mass(first + second), get_mass(first), get_mass(second))


def compute_pair_resonance(mass, width, orbital, radius, first, second):
    pair_mass, momentum = get_mass(first + second), get_child_momentum(first, second)
    pole_momentum = get_breakup_momentum(mass, get_mass(first), get_mass(second))
    barrier = get_barrier(orbital, radius, momentum, pole_momentum)
    running = (
        width * (momentum / pole_momentum) ** (2 * orbital + 1) * mass / pair_mass * barrier**2
    )
    return barrier / (mass**2 - pair_mass**2 - 1j * mass * running)


def compute_wave(momenta, name, poles, orders, radii, width_shape=np.ones_like):
    """Return a wave, summed over the particle `orders`. `poles` has two (mass, width)."""
    radius, parent_radius = radii
    parent_l, first_l, second_l = ORBITALS[name]
    total = 0
    for order in orders:
        a, b, c, d = (momenta[:, particle - 1] for particle in order)
        if "_to_" in name:
            (mass, width), system_mass = poles[0], get_mass(b + c + d)
            running = width * width_shape(system_mass) / width_shape(mass)
            first = get_barrier(first_l, radius, get_child_momentum(c + d, b))
            first = first / (mass**2 - system_mass**2 - 1j * mass * running)
            parent_momentum = get_child_momentum(a, b + c + d)
        else:
            first = compute_pair_resonance(*poles[0], first_l, radius, a, b)
            parent_momentum = get_child_momentum(a + b, c + d)
        total = total + (
            compute_spin_factor(name, a, b, c, d)
            * get_barrier(parent_l, parent_radius, parent_momentum)
            * first
            * compute_pair_resonance(*poles[1], second_l, radius, c, d)
        )
    return total


def compute_angles(momenta):
    """Return cos12, cos34 and phi of momenta in the parent's rest frame."""

    def normalise(vector):
        return vector / np.linalg.norm(vector, axis=1, keepdims=True)

    p1, p2, p3, p4 = momenta.swapaxes(0, 1)
    axis = normalise((p1 + p2)[:, 1:])
    cos12 = np.sum(normalise(boost_to_rest(p1, p1 + p2)[:, 1:]) * axis, axis=1)
    cos34 = -np.sum(normalise(boost_to_rest(p3, p3 + p4)[:, 1:]) * axis, axis=1)
    first, second = (normalise(np.cross(axis, p[:, 1:])) for p in (p4, p1))
    sine = np.sum(np.cross(first, second) * axis, axis=1)
    return cos12, cos34, np.arctan2(sine, np.sum(first * second, axis=1))
