"""A simulation by direct integration of the Lorentz force, which shares nothing with the library.

Position and momentum are integrated with the classical Runge-Kutta rule. The energy loss is read
from a table of ranges. All particles cross the same surfaces, in the order of their list.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

PION, KAON, PROTON = 0.13957039, 0.493677, 0.93827209
ELECTRON_MEV = 0.51099895
Z_AXIS = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Element:
    """An entry of the Particle Data Group's tables, in their units."""

    z: int
    a: float
    excitation_ev: float
    radiation_length_g_cm2: float
    sternheimer: tuple  # a, k, x0, x1, C and delta0

    def compute_collision_terms(self, kinetic_mev, mass_mev):
        """Return the mean loss in MeV cm^2/g, and its variance in MeV^2 cm^2/g."""
        energy = kinetic_mev + mass_mev
        p2 = kinetic_mev * (energy + mass_mev)
        beta2 = p2 / energy**2
        s = mass_mev**2 + ELECTRON_MEV**2 + 2 * ELECTRON_MEV * energy
        max_transfer = 2 * ELECTRON_MEV * p2 / s
        a, k, x0, x1, c, delta0 = self.sternheimer
        x = np.log10(np.sqrt(p2) / mass_mev)
        delta = np.where(
            x < x0, delta0 * 100 ** (x - x0), 4.60517 * x - c + a * np.maximum(x1 - x, 0) ** k
        )
        xi = 0.1535375 * self.z / self.a / beta2
        ratio = (
            2 * ELECTRON_MEV * p2 / mass_mev**2 * max_transfer / (1e-6 * self.excitation_ev) ** 2
        )
        return xi * (np.log(ratio) - 2 * beta2 - delta), xi * max_transfer * (1 - beta2 / 2)


SILICON = Element(14, 28.0855, 173, 21.82, (0.14921, 3.2546, 0.2015, 2.8716, 4.4355, 0.14))
BERYLLIUM = Element(4, 9.012183, 63.7, 65.19, (0.80392, 2.4339, 0.0592, 1.6922, 2.7847, 0.14))
IRON = Element(26, 55.845, 286, 13.84, (0.14680, 2.9632, -0.0012, 3.1531, 4.2911, 0.12))
ARGON = Element(18, 39.948, 188, 19.55, (0.19714, 2.9618, 1.7635, 4.4855, 11.9480, 0.0))


@cache
def tabulate_range(element, mass):
    """Return kinetic energies in GeV, and the ranges in radiation lengths."""
    kinetic_mev = 1e3 * mass * np.geomspace(1.25e-3, 1e5, 20_001)
    middle = 0.5 * (kinetic_mev[1:] + kinetic_mev[:-1])
    steps = np.diff(kinetic_mev) / element.compute_collision_terms(middle, 1e3 * mass)[0]
    return 1e-3 * kinetic_mev, np.cumsum([0, *steps]) / element.radiation_length_g_cm2


def reduce_kinetic_energy(element, mass, kinetic, radiation_lengths):
    """Return the kinetic energy in GeV after the mean loss, or NaN for a particle that stops."""
    result = np.full(len(kinetic), np.nan)
    for value in np.unique(mass):
        rows = mass == value
        energies, ranges = tabulate_range(element, float(value))
        remaining = np.interp(kinetic[rows], energies, ranges) - radiation_lengths[rows]
        result[rows] = np.interp(remaining, ranges, energies, left=np.nan)
    return result


def dot_rows(a, b):
    return np.einsum("...i,...i", a, b)


def normalize_rows(vectors):
    return vectors / np.sqrt(dot_rows(vectors, vectors))[..., None]


@dataclass(frozen=True, kw_only=True)
class Surface:
    """A thin layer. Without `sigma`, the errors (u, v) in mm, it is passive or only a target."""

    thickness: float = 0.0
    sigma: tuple | None = None
    element: Element | None = None  # by default that of the simulation


@dataclass(frozen=True)
class Cylinder(Surface):
    radius: float

    def get_axes(self, position):
        """Return the normal, and the axes u and v."""
        normal = normalize_rows(position * (1 - Z_AXIS))
        return normal, np.cross(Z_AXIS, normal), np.broadcast_to(Z_AXIS, normal.shape)

    def estimate_path(self, position, direction):
        """Return the straight path to the outgoing crossing."""
        a = dot_rows(direction[:, :2], direction[:, :2])
        b = dot_rows(position[:, :2], direction[:, :2])
        c = dot_rows(position[:, :2], position[:, :2]) - self.radius**2
        return (np.sqrt(b * b - a * c) - b) / a


@dataclass(frozen=True)
class Plane(Surface):
    point: tuple
    normal: tuple

    def get_axes(self, position):
        normal = normalize_rows(np.array(self.normal, float))
        u = np.cross(Z_AXIS, normal) if normal[:2].any() else np.array([1.0, 0, 0])
        axes = normal, normalize_rows(u), np.cross(normal, normalize_rows(u))
        return tuple(np.broadcast_to(axis, position.shape) for axis in axes)

    def estimate_path(self, position, direction):
        return dot_rows(self.point - position, self.normal) / dot_rows(direction, self.normal)


def make_disc(z, **options):
    return Plane((0, 0, z), (0, 0, 1), **options)


@dataclass(frozen=True)
class Approach:
    """The closest approach to `point`, in space or in the transverse plane."""

    point: object
    is_transverse: bool = False

    def estimate_path(self, position, direction):
        projected = direction * (1 - Z_AXIS) if self.is_transverse else direction
        return dot_rows(self.point - position, projected) / dot_rows(projected, projected)


def make_uniform_field(value):
    """Return the field function for Bz, or for (Bx, By, Bz)."""
    vector = value * Z_AXIS if np.ndim(value) == 0 else np.array(value, float)
    return lambda position: np.broadcast_to(vector, position.shape)


def make_solenoid_field(central=2.0, half_length=2500.0, centre=(0, 0, 0)):
    """Return a field that falls as 1 - (z / half_length)^2 on its axis, and has no sources."""

    def evaluate(position):
        x, y, z = np.moveaxis((position - np.asarray(centre)) / half_length, -1, 0)
        return central * np.stack([x * z, y * z, 1 - z * z + (x * x + y * y) / 2], axis=-1)

    return evaluate


def sample_cartesian_grid(field_function, x, y, z):
    """Return the arguments of `FieldMap` for a grid in x, y and z."""
    nodes = np.stack(np.meshgrid(x, y, z, indexing="ij"), axis=-1).astype(float)
    return {"x": x, "y": y, "z": z, "values": field_function(nodes)}


def sample_cylindrical_grid(field_function, r, z):
    """Return the arguments of `FieldMap` for a grid in r and z."""
    values = sample_cartesian_grid(field_function, r, [0], z)["values"]
    return {"r": r, "z": z, "values": values[:, 0][..., [0, 2]]}


@dataclass(frozen=True)
class Particles:
    """The states of particles. A particle that stopped or missed a surface has NaN."""

    position: np.ndarray
    momentum: np.ndarray
    charge: np.ndarray
    mass: np.ndarray

    @property
    def direction(self):
        return normalize_rows(self.momentum)

    @property
    def p(self):
        return np.sqrt(dot_rows(self.momentum, self.momentum))

    @property
    def q_over_p(self):
        return self.charge / self.p

    def select(self, rows):
        return Particles(*(array[rows] for array in vars(self).values()))

    def compute_perigee_parameters(self, field_function, reference=(0, 0, 0)):
        """Return d0, z0, phi, cot theta and q/pT, after a path through vacuum."""
        perigee, _ = move_particles(self, Approach(reference, True), field_function)
        offset = perigee.position - reference
        px, py, pz = perigee.momentum.T
        pt = np.hypot(px, py)
        d0 = (offset[:, 1] * px - offset[:, 0] * py) / pt
        return np.stack([d0, offset[:, 2], np.arctan2(py, px), pz / pt, self.charge / pt], axis=1)


def generate_particles(rng, count, pt=(0.3, 10.0), eta=(-1.0, 1.0), mass=PION, vertex_sigma=0.0):
    """Return particles of either charge, log-uniform in pT. `mass` may be a list to draw from."""
    phi = rng.uniform(-np.pi, np.pi, count)
    direction = np.stack([np.cos(phi), np.sin(phi), np.sinh(rng.uniform(*eta, count))], axis=1)
    return Particles(
        rng.normal(size=(count, 3)) * vertex_sigma,
        direction * np.exp(rng.uniform(*np.log(pt), (count, 1))),
        rng.choice([-1.0, 1.0], count),
        rng.choice(np.atleast_1d(mass), count),
    )


def move_particles(particles, target, field_function, max_step=60.0, max_iterations=200):
    """Return the particles at `target` after a path through vacuum, and that path's length."""
    position, momentum = particles.position.copy(), particles.momentum.copy()
    p, charge = particles.p[:, None], particles.charge[:, None]
    path_length = np.zeros(len(p))
    rows = np.arange(len(p))
    vectors = {  # a target may have a point and a normal for each particle
        name: np.broadcast_to(value, position.shape)
        for name, value in vars(target).items()
        if name in ("point", "normal")
    }

    def compute_rates(x, k):
        velocity = k / p[rows]
        return velocity, 0.299792458e-3 * charge[rows] * np.cross(velocity, field_function(x))

    for _ in range(max_iterations):
        target = replace(target, **{name: value[rows] for name, value in vectors.items()})
        with np.errstate(invalid="ignore"):
            estimate = target.estimate_path(position[rows], momentum[rows] / p[rows])
        position[rows[np.isnan(estimate)]] = np.nan
        is_moving = np.abs(estimate) > 1e-6
        rows = rows[is_moving]
        if not len(rows):
            break
        h = np.clip(estimate[is_moving], -max_step, max_step)[:, None]
        x, k = position[rows], momentum[rows]
        v1, f1 = compute_rates(x, k)
        if np.abs(h).max() < 0.05:  # the last corrections need no further stages
            position[rows], momentum[rows] = x + h * v1, k + h * f1
        else:
            v2, f2 = compute_rates(x + h / 2 * v1, k + h / 2 * f1)
            v3, f3 = compute_rates(x + h / 2 * v2, k + h / 2 * f2)
            v4, f4 = compute_rates(x + h * v3, k + h * f3)
            position[rows] = x + h / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
            momentum[rows] = k + h / 6 * (f1 + 2 * f2 + 2 * f3 + f4)
        path_length[rows] += h[:, 0]
    position[rows] = np.nan
    return replace(particles, position=position, momentum=p * normalize_rows(momentum)), path_length


def cross_material(rng, particles, thickness, element, straggling=False, log_thickness=None):
    """Return the particles after `thickness` radiation lengths.

    Without an `element` there is no loss. Highland's logarithm takes `log_thickness`, if given.
    """
    mass, p = particles.mass, particles.p
    kinetic = [p**2 / (np.hypot(p, mass) + mass)] * 3  # at the entry, the middle and the exit
    if element is not None:
        kinetic[1:] = (
            reduce_kinetic_energy(element, mass, kinetic[0], f * thickness) for f in (0.5, 1)
        )
    p_beta = [t * (t + 2 * mass) / (t + mass) for t in kinetic]
    mean_inverse_square = (p_beta[0] ** -2 + 4 * p_beta[1] ** -2 + p_beta[2] ** -2) / 6
    beta2 = p_beta[1] / (kinetic[1] + mass)
    logarithm = np.log((thickness if log_thickness is None else log_thickness) / beta2)
    angle = 13.6e-3 * np.sqrt(thickness * mean_inverse_square) * (1 + 0.038 * logarithm)
    final = kinetic[2]
    if straggling and element is not None:
        variance = element.compute_collision_terms(1e3 * kinetic[1], 1e3 * mass)[1]
        sigma = 1e-3 * np.sqrt(variance * thickness * element.radiation_length_g_cm2)
        final = final + sigma * rng.normal(size=len(p))
        final = np.where(final > 0, final, np.nan)
    direction = particles.direction
    kink = np.cross(direction, rng.normal(size=direction.shape))
    direction = normalize_rows(direction + angle[:, None] * kink)
    momentum = np.sqrt(final * (final + 2 * mass))[:, None] * direction
    return replace(particles, momentum=momentum)


def move_through_medium(
    rng, particles, target, field_function, medium, slices, whole_path, **material
):
    """Return the particles at `target`, after `slices` scatterers that stand for a uniform medium.

    `medium` is the radiation length in mm. Highland's logarithm takes `whole_path`, in mm.
    """
    total = np.abs(move_particles(particles, target, field_function)[1])
    for index in range(slices):
        with np.errstate(invalid="ignore"):
            remaining = target.estimate_path(particles.position, particles.direction)
        fraction = 1 / (2 * slices) if index == 0 else 1 / slices
        goal = (
            particles.position
            + particles.direction * np.minimum(fraction * total, remaining)[:, None]
        )
        particles, _ = move_particles(particles, Approach(goal), field_function)
        thickness = np.maximum(total / medium, 1e-30)
        particles = cross_material(
            rng,
            particles,
            thickness / slices,
            log_thickness=whole_path / medium,
            **material,
        )
    return move_particles(particles, target, field_function)[0]


@dataclass
class Sample:
    """The particles that crossed all surfaces, with the same number of hits each.

    Attributes:
        initial: The particles at their vertices.
        states: The particles at each surface, before its material.
        hit_states: The items of `states` that belong to surfaces with hits.
        hits: The measured positions (tracks, hits, 3).
        axes: The normal, u and v of each hit's sensor, with the shape (3, tracks, hits, 3).
        sensors: The surfaces with hits.
        truth: The perigee parameters (tracks, 5), relative to the origin.
    """

    initial: Particles
    states: list
    hit_states: list
    hits: np.ndarray
    axes: np.ndarray
    sensors: list
    truth: np.ndarray

    @property
    def position(self):
        return self.hits.reshape(-1, 3)

    @property
    def covariance(self):
        sigma = np.array([sensor.sigma for sensor in self.sensors], float).T[:, None, :, None]
        errors = np.moveaxis(sigma * self.axes[1:], 0, -1)
        return (errors @ errors.mT).reshape(-1, 9)[:, [0, 1, 4, 2, 5, 8]]

    @property
    def offsets(self):
        return np.arange(len(self.hits) + 1) * len(self.sensors)

    @property
    def thickness(self):
        return np.tile([sensor.thickness for sensor in self.sensors], len(self.hits))

    @property
    def arrays(self):
        """The first three arguments of `tracks.fit`."""
        return self.position, self.covariance, self.offsets

    def make_drift_hits(self, rng, sigma=0.1, max_radius=5.0, stereo=0.06, half_length=1000.0):
        """Put a wire near each true crossing, with stereo angles of alternating sign.

        Returns the arguments `position`, `covariance`, `offsets`, `strips` and `drift_radius` of
        `tracks.fit`, and each hit's side: the sign of (track - wire) . (wire x direction).
        """
        crossing = np.stack([state.position for state in self.hit_states], axis=1)
        direction = np.stack([state.direction for state in self.hit_states], axis=1)
        angle = stereo * (-1.0) ** np.arange(len(self.sensors))[:, None]
        wire = np.cos(angle) * self.axes[2] + np.sin(angle) * self.axes[1]
        distance = rng.uniform(-max_radius, max_radius, (*crossing.shape[:2], 1))
        centre = crossing - distance * normalize_rows(np.cross(wire, direction))
        centre -= wire * dot_rows(centre, self.axes[2])[..., None] / np.cos(angle)
        arguments = {
            "position": centre.reshape(-1, 3),
            "covariance": np.tile(sigma**2 * np.array([1.0, 0, 1, 0, 0, 1]), (distance.size, 1)),
            "offsets": self.offsets,
            "strips": half_length * wire.reshape(-1, 3),
            "drift_radius": np.abs(distance + rng.normal(0, sigma, distance.shape)).ravel(),
        }
        return arguments, np.sign(distance).ravel()


def simulate(
    rng,
    particles,
    surfaces,
    field_function,
    *,
    element=SILICON,
    straggling=False,
    medium=None,
    slices=3,
):
    """Take `particles` across `surfaces`, and drop those that stop or miss one.

    `field_function` may also be Bz or (Bx, By, Bz). `element=None` turns all loss off. `medium` is
    the radiation length in mm of a uniform medium, which has `slices` scatterers in each gap.
    Highland's logarithm takes the whole path through it.
    """
    if not callable(field_function):
        field_function = make_uniform_field(field_function)
    initial, states, hits, axes = particles, [], [], []
    if medium is not None:
        whole_path = move_particles(particles, surfaces[-1], field_function)[1]
    for surface in surfaces:
        if medium is None:
            particles, _ = move_particles(particles, surface, field_function)
        else:
            material = {"element": element, "straggling": straggling}
            particles = move_through_medium(
                rng, particles, surface, field_function, medium, slices, whole_path, **material
            )
        states.append(particles)
        normal, u, v = surface.get_axes(particles.position)
        if surface.sigma is not None:
            error = rng.normal(0, surface.sigma, (len(u), 2))
            hits.append(particles.position + error[:, :1] * u + error[:, 1:] * v)
            axes.append([normal, u, v])
        if surface.thickness > 0:
            path = surface.thickness / np.abs(dot_rows(normal, particles.direction))
            layer_element = element and (surface.element or element)
            particles = cross_material(rng, particles, path, layer_element, straggling)
    rows = np.isfinite(states[-1].position + states[-1].momentum).all(axis=1)
    initial, states = initial.select(rows), [state.select(rows) for state in states]
    has_hit = [surface.sigma is not None for surface in surfaces]
    return Sample(
        initial,
        states,
        [state for state, keep in zip(states, has_hit, strict=True) if keep],
        np.stack(hits, axis=1)[rows],
        np.moveaxis(np.array(axes), 0, 2)[:, rows],
        [surface for surface, keep in zip(surfaces, has_hit, strict=True) if keep],
        initial.compute_perigee_parameters(field_function),
    )


def make_barrel(radii, thickness=0.015, sigma=(0.01, 0.025)):
    return [Cylinder(radius, thickness=thickness, sigma=sigma) for radius in radii]
