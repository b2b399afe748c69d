"""Waves of three scalars from four-momenta and textbook formulas, in floats or in mpmath."""

import math

import mpmath
import numpy as np

PION, PI0, KAON, K0 = 0.13957018, 0.1349766, 0.493677, 0.497614
D0, BPLUS = 1.86484, 5.27926


def _dispatch(name):
    exact = np.frompyfunc(getattr(mpmath, name), 1, 1)
    return lambda x: exact(x) if np.asarray(x).dtype == object else getattr(np, name)(x)


sqrt, exp, log = map(_dispatch, ("sqrt", "exp", "log"))


class Points:
    """Decays with the given s12 and s13, as momenta in the plane of the parent's rest frame."""

    def __init__(self, parent_mass, masses, s12, s13):
        self.parent_mass, self.masses = parent_mass, masses
        self.columns = {"s12": np.array(s12, float), "s13": np.array(s13, float)}
        e3 = (parent_mass**2 + masses[2] ** 2 - s12) / (2 * parent_mass)
        e2 = (parent_mass**2 + masses[1] ** 2 - s13) / (2 * parent_mass)
        energies = [parent_mass - e2 - e3, e2, e3]
        p1, p2, p3 = (e * e - m * m for e, m in zip(energies, masses, strict=True))
        z3 = sqrt(p3)
        z2 = (p1 - p2 - p3) / (2 * z3)
        x2 = sqrt(p2 - z2 * z2)
        self.momenta = {
            1: np.array([energies[0], -x2, -z2 - z3]),
            2: np.array([e2, x2, z2]),
            3: np.array([e3, 0 * e3, z3]),
        }

    def boost_to_pair(self, pair):
        """Return s, and q, p and cos(theta) in the rest frame of the ordered `pair`."""
        i, j = pair
        total = self.momenta[i] + self.momenta[j]
        s = total[0] ** 2 - total[1] ** 2 - total[2] ** 2
        mass = sqrt(s)

        def boost(momentum):
            projection = total[1] * momentum[1] + total[2] * momentum[2]
            shift = (projection / (total[0] + mass) - momentum[0]) / mass
            return momentum[1] + shift * total[1], momentum[2] + shift * total[2]

        first, bachelor = boost(self.momenta[i]), boost(self.momenta[6 - i - j])
        q, p = (sqrt(x * x + z * z) for x, z in (first, bachelor))
        return s, q, p, (first[0] * bachelor[0] + first[1] * bachelor[1]) / (q * p)


def map_from_square(parent_mass, masses, u, v):
    """Return s12, s13 and the area element, for u and v from 0 to 1 along m12 and its angle."""
    m1, m2, m3 = masses
    span = parent_mass - m1 - m2 - m3
    m = m1 + m2 + span * (1 + np.cos(np.pi * u)) / 2
    e1, e3 = (m * m + m1 * m1 - m2 * m2) / (2 * m), (parent_mass**2 - m * m - m3 * m3) / (2 * m)
    momenta = np.sqrt((e1 * e1 - m1 * m1) * (e3 * e3 - m3 * m3))
    s13 = m1 * m1 + m3 * m3 + 2 * (e1 * e3 - momenta * np.cos(np.pi * v))
    return m * m, s13, 2 * np.pi**2 * momenta * m * span * np.sin(np.pi * u) * np.sin(np.pi * v)


def draw_points(parent_mass, masses, count, seed=1, exact=False):
    """Return random `Points` inside the plot, whose coordinates are mpmath numbers if `exact`."""
    u, v = np.random.default_rng(seed).uniform(0.03, 0.97, (2, count))
    s12, s13, _ = map_from_square(parent_mass, masses, u, v)
    convert = np.frompyfunc(mpmath.mpf, 1, 1) if exact else np.asarray
    return Points(parent_mass, masses, convert(s12), convert(s13))


def make_quadrature(parent_mass, masses, order=200):
    """Return the `Points` and the weights of a Gauss-Legendre rule on the square plot."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    u, v = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2, indexing="ij")
    s12, s13, area = map_from_square(parent_mass, masses, u.ravel(), v.ravel())
    return Points(parent_mass, masses, s12, s13), area * np.outer(weights, weights).ravel() / 4


def compute_momentum(mass, mass_a, mass_b):
    energy = (mass * mass + mass_a * mass_a - mass_b * mass_b) / (2 * mass)
    return sqrt(energy * energy - mass_a * mass_a)


def compute_hankel_norm(spin, x):
    """Return x^(2L + 2) times the squared modulus of the spherical Hankel function h_L(x)."""
    terms = [
        math.factorial(spin + k) / (math.factorial(k) * math.factorial(spin - k) * 2**k)
        for k in range(spin + 1)
    ]
    return abs(sum(term * 1j**k * x ** (spin - k) for k, term in enumerate(terms))) ** 2


def compute_barrier(spin, radius, momentum, pole_momentum):
    norms = [compute_hankel_norm(spin, radius * k) for k in (pole_momentum, momentum)]
    return sqrt(norms[0] / norms[1])


def compute_resonance(points, pair, spin, mass, width, radius=1.5, parent_radius=0.0, line=None):
    """Return a wave in GooFit's convention. `line(s, q, q0, loss)` replaces the Breit-Wigner."""
    s, q, p, cosine = points.boost_to_pair(pair)
    q0 = compute_momentum(mass, *(points.masses[k - 1] for k in pair))
    barrier = compute_barrier(spin, radius, q, q0)
    loss = mass * width * (q / q0) ** (2 * spin + 1) * mass / sqrt(s) * barrier**2
    if parent_radius:
        bachelor_mass = points.masses[5 - sum(pair)]
        p0 = compute_momentum(points.parent_mass, mass, bachelor_mass) * points.parent_mass / mass
        barrier = barrier * compute_barrier(spin, parent_radius, p, p0)
    coefficients = np.polynomial.legendre.leg2poly([0] * spin + [1])
    legendre = sum(float(c) * cosine**k for k, c in enumerate(coefficients))
    angular = (-8 * p * q) ** spin * legendre / math.comb(2 * spin, spin)
    return angular * barrier * (line(s, q, q0, loss) if line else 1 / (mass**2 - s - 1j * loss))


K_MATRIX_POLES = [0.65100, 1.20360, 1.55817, 1.21000, 1.82206]
K_MATRIX_COUPLINGS = [
    [0.22889, -0.55377, 0, -0.39899, -0.34639],
    [0.94128, 0.55095, 0, 0.39065, 0.31503],
    [0.36856, 0.23888, 0.55639, 0.18340, 0.18681],
    [0.33650, 0.40907, 0.85679, 0.19906, -0.00984],
    [0.18171, -0.17558, -0.79658, -0.00355, 0.22358],
]


def compute_k_matrix(s, beta, phi, production_pole=-0.07):
    """Return the first element of (1 - i K rho)^-1 P by inverting the matrix in mpmath."""
    s = mpmath.mpf(s)
    thresholds = [2 * PION, 2 * KAON, 4 * PION, 2 * 0.547862, 0.547862 + 0.95778]
    rho = [mpmath.sqrt(1 - threshold**2 / s) for threshold in thresholds]
    if s <= 1:
        polynomial = [1.07885, 0.13655, -0.29744, -0.20840, 0.13851, -0.01933, 0.00051]
        rho[2] = max(0, sum(c * s ** (6 - k) for k, c in enumerate(polynomial)))
    couplings = mpmath.matrix(K_MATRIX_COUPLINGS)
    poles = mpmath.diag([1 / (mpmath.mpf(mass) ** 2 - s) for mass in K_MATRIX_POLES])
    smooth = mpmath.zeros(5)
    for j, value in enumerate([0.23399, 0.15044, -0.20545, 0.32825, 0.35412]):
        smooth[0, j] = smooth[j, 0] = value
    k_matrix = couplings.T * poles * couplings + smooth * 4.92637 / (s + 3.92637)
    k_matrix *= 1.15 * (s - PION**2 / 2) / (s + 0.15)
    production = couplings.T * poles * mpmath.matrix(beta)
    production += mpmath.matrix(phi) * (1 - production_pole) / (s - production_pole)
    return mpmath.lu_solve(mpmath.eye(5) - 1j * k_matrix * mpmath.diag(rho), production)[0]


def differentiate(function, point):
    """Return the gradient and the Hessian of `function`, from differences with 40 digits."""
    step = mpmath.mpf(10) ** -11
    centre = np.array([mpmath.mpf(value) for value in point])
    shifts = step * np.eye(len(point), dtype=int).astype(object)
    at_centre = function(centre)
    sides = np.array([[function(centre + h), function(centre - h)] for h in shifts])
    curvatures = sides.sum(axis=1) - 2 * at_centre
    hessian = np.diag(curvatures)
    for i, j in zip(*np.triu_indices(len(point), 1), strict=True):
        shift = shifts[i] + shifts[j]
        diagonal = function(centre + shift) + function(centre - shift) - 2 * at_centre
        hessian[i, j] = hessian[j, i] = (diagonal - curvatures[i] - curvatures[j]) / 2
    gradient = (sides[:, 0] - sides[:, 1]) / (2 * step)
    return gradient.astype(float), (hessian / step**2).astype(float)


def assert_unit_pulls(study):
    """Assert that all fits are valid, and that the pulls are standard normal within 4 errors."""
    assert study.valid.all()
    pulls = np.array([study.pulls(name) for name in study.values])
    assert abs(pulls.mean(axis=1)).max() < 4 / np.sqrt(len(study))
    assert abs(pulls.std(axis=1, ddof=1) - 1).max() < 4 / np.sqrt(2 * len(study))
