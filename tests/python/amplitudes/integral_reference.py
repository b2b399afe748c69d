"""Models with hard integrals, and a brute-force quadrature as their reference."""

import numpy as np

from femtobarn import amplitudes as amp
from femtobarn import stats

PION, NEUTRAL_PION, KAON = 0.13957018, 0.1349766, 0.493677
D_MASS, B_MASS = 1.86484, 5.27934


def make_gauss_rule(edges, order):
    """Return the nodes and weights of a composite rule on the last axis of `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    lower, widths = edges[..., :-1, None], np.diff(edges)[..., None]
    shape = (*edges.shape[:-1], -1)
    return (lower + widths * (nodes + 1) / 2).reshape(shape), (widths * weights / 2).reshape(shape)


def compute_s13_limits(plot, s12):
    """Return the limits of s13, from the energies in the rest frame of the pair (1, 2)."""
    m1, m2, m3 = plot.masses
    m12 = np.sqrt(s12)
    e1 = (s12 + m1**2 - m2**2) / (2 * m12)
    e3 = (plot.parent_mass**2 - s12 - m3**2) / (2 * m12)
    product = np.sqrt(np.maximum((e1**2 - m1**2) * (e3**2 - m3**2), 0))
    return m1**2 + m3**2 + 2 * (e1 * e3 - product), m1**2 + m3**2 + 2 * (e1 * e3 + product)


def grade_around(mass, width):
    """Return squared masses at geometrically growing distances from a peak or a cusp."""
    offsets = mass * width * 2.0 ** np.arange(-1, 11)
    return mass**2 + np.concatenate([-offsets[offsets < 3], [0], offsets[offsets < 3]])


def make_reference_points(plot, s12=(), s13=(), s23=(), panel_count=40, order=7, cosines=()):
    """Return points and weights whose panels end at the given squared masses of each pair."""
    invariant_sum = plot.parent_mass**2 + np.sum(np.square(plot.masses))
    lower, upper = np.square(plot.get_mass_range((1, 2)))
    s12, s13, s23 = (np.array(edges, float) for edges in (s12, s13, s23))

    def map_angle(angle):
        return lower + (upper - lower) * (1 - np.cos(angle)) / 2

    def list_inner_edges(s):
        low, high = compute_s13_limits(plot, s[:, None])
        fractions = np.append(
            (1 - np.cos(np.linspace(0, np.pi, 9))) / 2, (1 - np.array(cosines)) / 2
        )
        fixed = np.broadcast_to(s13, (len(s), len(s13)))
        edges = np.hstack([low + (high - low) * fractions, fixed, invariant_sum - s[:, None] - s23])
        return edges, low, high

    # The outer panels also end wherever an inner edge crosses the boundary.
    grid = np.linspace(1e-7, np.pi - 1e-7, 4001)
    edges, low, high = list_inner_edges(map_angle(grid))
    cuts = [np.linspace(0, np.pi, panel_count + 1)]
    for distances in (edges - low, edges - high):
        distances = distances[:, 9 + len(cosines) :]
        row, column = np.nonzero(distances[1:] * distances[:-1] < 0)
        before, after = distances[row, column], distances[row + 1, column]
        cuts.append(grid[row] + (grid[1] - grid[0]) * before / (before - after))
    cuts.append(np.arccos(1 - 2 * (np.clip(s12, lower, upper) - lower) / (upper - lower)))
    angles, angle_weights = make_gauss_rule(np.unique(np.concatenate(cuts)), order)
    outer = map_angle(angles)
    edges, low, high = list_inner_edges(outer)
    inner, weights = make_gauss_rule(np.sort(np.clip(edges, low, high)), order)
    weights = weights * (angle_weights * (upper - lower) * np.sin(angles) / 2)[:, None]
    is_used = weights > 0
    points = {"s12": np.broadcast_to(outer[:, None], inner.shape)[is_used], "s13": inner[is_used]}
    return points, weights[is_used]


def compute_overlaps(model, points, weights, values=None):
    """Return the integral of conj(wave a) * wave b, with the coefficients."""
    waves = np.array(list(amp.compute_amplitudes(model, points, values, device="cpu").values()))
    return (waves.conj() * weights) @ waves.T


def compute_norm(model, points, values=None, efficiency=1.0):
    """Return the norm that the model uses, from its density at the most intense of `points`."""
    intensity = efficiency * amp.compute_intensity(model, points, values, device="cpu")
    index = np.argmax(intensity)
    point = {name: column[index : index + 1] for name, column in points.items()}
    return intensity[index] / model.density(point, values, device="cpu")[0]


def make_charm_plot():
    return amp.DalitzPlot(D_MASS, [NEUTRAL_PION, PION, PION])


def make_charm_model(*, f0=None, coefficients=None, **options):
    """Return a model of D0 -> pi0 pi+ pi- with a rho in each pair and an f0."""
    rho = amp.BreitWigner(0.7758, 0.1503)
    starts = {"rho0": 0.565 + 0.164j, "rho-": 0.714 - 0.025j, "f0": -0.3 + 0.4j}
    free = {name: amp.Cartesian(name, start) for name, start in starts.items()}
    free |= coefficients or {}
    waves = [
        amp.Wave("rho+", rho, (1, 2), 1, 1),
        amp.Wave("rho0", rho, (2, 3), 1, free["rho0"]),
        amp.Wave("rho-", rho, (3, 1), 1, free["rho-"]),
        amp.Wave("f0", f0 or amp.BreitWigner(0.98, 0.044), (2, 3), 0, free["f0"]),
    ]
    return amp.Isobar(make_charm_plot(), waves, **options)


def make_beauty_model(mass=1.019461, width=0.004249, identical=(1, 2)):
    """Return a model of B+ -> K+ K+ K-, with the phi, the chi_c0 and a broad term."""
    plot = amp.DalitzPlot(B_MASS, [KAON] * 3, identical=identical)
    waves = [
        amp.Wave("phi", amp.BreitWigner(mass, width), (1, 3), 1, 1),
        amp.Wave("chi", amp.BreitWigner(3.4147, 0.0108), (1, 3), 0, amp.Cartesian("chi", 1 + 1j)),
        amp.Wave("broad", amp.NonResonant(0.1), (1, 3), 0, amp.Cartesian("broad", 0.5 - 0.6j)),
    ]
    return amp.Isobar(plot, waves, radius=4.0)


def make_moving_beauty_model(mass, width):
    return make_beauty_model(
        stats.Parameter("mass", mass, 1.0, 1.05), stats.Parameter("width", width, 0.001, 0.03)
    )


def draw_flat_events(plot, count, seed):
    """Return about `count` events that are uniform on the plot, by rejection from its box."""
    generator = np.random.default_rng(seed)
    s12, s13 = (generator.uniform(x.lower, x.upper, 2 * count) for x in (plot.s12, plot.s13))
    low, high = compute_s13_limits(plot, s12)
    is_inside = (s13 > low) & (s13 < high)
    return {"s12": s12[is_inside][:count], "s13": s13[is_inside][:count]}


def compute_s23(plot, points):
    return plot.parent_mass**2 + np.sum(np.square(plot.masses)) - points["s12"] - points["s13"]


def compute_square_coordinates(plot, points):
    """Return m' and theta' of the pair (1, 2), and the area element of the square plot."""
    lower, upper = plot.get_mass_range((1, 2))
    mass = np.sqrt(points["s12"])
    low, high = compute_s13_limits(plot, points["s12"])
    m_angle = np.arccos(2 * (mass - lower) / (upper - lower) - 1)
    theta = np.arccos(np.clip((low + high - 2 * points["s13"]) / (high - low), -1, 1))
    area = np.pi**2 * mass * (upper - lower) * np.sin(m_angle) * (high - low) / 2 * np.sin(theta)
    return m_angle / np.pi, theta / np.pi, area
