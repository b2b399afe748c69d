"""A reference implementation of the moments, written for clarity.

`event` is a `reference_clustering.Event`, and a cluster is a dictionary from cell to weight.
"""

import math
from collections import defaultdict

import numpy as np
from reference_clustering import NEIGHBOURHOOD_MASKS


def wrap_angle(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def compute_mean(values, weights):
    return values @ weights / weights.sum() if weights.sum() else 0


def find_reference_phi(phi, weights):
    return max(zip(weights, phi, strict=True))[1]


def compute_mean_phi(phi, weights, reference_phi):
    return (
        wrap_angle(reference_phi + compute_mean(wrap_angle(phi - reference_phi), weights))
        if weights.sum()
        else 0
    )


def compute_kinematics(event, cells, e):
    eta, phi = event.cells["eta"][cells], event.cells["phi"][cells]
    layer = np.array(event.layer)[cells]
    reference_phi = find_reference_phi(phi, abs(e))
    moments = {
        "energy": e.sum(),
        "eta": compute_mean(eta, abs(e)),
        "phi": compute_mean_phi(phi, abs(e), reference_phi),
    }
    moments["et"] = moments["energy"] / math.cosh(moments["eta"])
    by_layer = defaultdict(lambda: np.zeros(len(event.layers)))
    for layer_index in set(layer):
        layer_energy = np.where(layer == layer_index, e, 0)
        leading = max(np.flatnonzero(layer == layer_index), key=lambda i: (e[i], cells[i]))
        values = {
            "ncell": (layer == layer_index).sum(),
            "energy": layer_energy.sum(),
            "eta": compute_mean(eta, abs(layer_energy)),
        }
        values |= {
            "phi": compute_mean_phi(phi, abs(layer_energy), reference_phi),
            "max_energy": e[leading],
        }
        for name, value in (values | {"max_eta": eta[leading], "max_phi": phi[leading]}).items():
            by_layer[f"{name}_sampling"][layer_index] = value
    times = [event.get_time(cell) for cell in cells]
    has_time = np.array([time is not None for time in times])
    t = np.array([time or 0 for time in times])
    moments["time"] = compute_mean(t, has_time * e**2)
    moments["second_time"] = compute_mean(t**2, has_time * e**2) - moments["time"] ** 2
    is_inner_wheel = np.array([event.cell_roles[cell].inner_wheel for cell in cells])
    moments["ncell_inner_wheel"] = (
        is_inner_wheel & (abs(eta) > event.options.inner_wheel_eta)
    ).sum()
    return moments | by_layer


def compute_shape_moments(event, cells, u):
    """Return the moments; `cells` and `u` cover only the positive cells."""
    x, options = event.position[cells], event.options
    centre = u @ x / u.sum()
    axis = centre / np.linalg.norm(centre)
    moments = {f"center_{name}": value for name, value in zip("xyz", centre, strict=True)}
    moments["center_mag"] = np.linalg.norm(centre)
    d = x - centre
    values, vectors = np.linalg.eigh((d.T * u**2) @ d / (u**2).sum())
    if len(cells) >= 3 and abs(values).min() >= 1e-6:
        p = max(vectors.T, key=lambda vector: abs(vector @ axis))
        p = p * np.sign(p @ axis)
        moments["delta_alpha"] = math.acos(min(p @ axis, 1))
        moments["delta_phi"] = wrap_angle(math.atan2(axis[1], axis[0]) - math.atan2(p[1], p[0]))
        moments["delta_theta"] = math.acos(axis[2]) - math.acos(p[2])
        axis = p if moments["delta_alpha"] < options.max_axis_angle else axis
    r, longitudinal = np.linalg.norm(np.cross(d, axis), axis=1), d @ axis
    moments |= {
        "second_r": compute_mean(r**2, u),
        "second_lambda": compute_mean(longitudinal**2, u),
        "axis": axis,
    }
    order = np.lexsort((cells, u))
    for name, length, min_length in [
        ("lateral", r, options.min_lateral),
        ("longitudinal", longitudinal, options.min_longitudinal),
    ]:
        tail = (u * length**2)[order[:-2]].sum()
        moments[name] = tail / (tail + (u * np.maximum(length, min_length) ** 2)[order[-2:]].sum())
    mass_squared = u.sum() ** 2 - ((u / np.linalg.norm(x, axis=1) @ x) ** 2).sum()
    moments["mass"] = np.sign(mass_squared) * math.sqrt(abs(mass_squared))
    return moments


def compute_energy_moments(event, cells, u):
    """Return the moments; `cells` and `u` cover only the positive cells."""
    phi, volume = event.cells["phi"][cells], event.cells["volume"][cells]
    layer = np.array(event.layer)[cells]
    density = u[volume > 0] / volume[volume > 0]
    return {
        "first_eta": compute_mean(event.cells["eta"][cells], u),
        "first_phi": compute_mean_phi(phi, u, find_reference_phi(phi, u)),
        "eng_frac_em": compute_mean(np.array([event.cell_roles[cell].em for cell in cells]), u),
        "eng_frac_max": u.max() / u.sum(),
        "eng_frac_core": sum(u[layer == layer_index].max() for layer_index in set(layer)) / u.sum(),
        "first_eng_dens": compute_mean(density, u[volume > 0]),
        "second_eng_dens": compute_mean(density**2, u[volume > 0]),
        "eng_pos": u.sum(),
        "ptd": np.linalg.norm(u) / u.sum(),
    }


def compute_condition_moments(event, cells, u, total):
    def get_column(name, default):
        return np.array([event.get_value(name, cell, default) for cell in cells])

    noise = np.array([event.get_noise(cell, event.options.two_gaussian_moments) for cell in cells])
    noise[~np.isfinite(noise)] = 0
    ratios = [cell_u / sigma if sigma > 0 else 0 for cell_u, sigma in zip(u, noise, strict=True)]
    _, layer, best = max((abs(r), event.layer[c], r) for r, c in zip(ratios, cells, strict=True))
    e, bad, quality = event.energy[cells], get_column("bad", False), get_column("quality", 0)
    is_argon = np.array([event.cell_roles[cell].liquid_argon for cell in cells])
    is_usable = is_argon & ~bad & get_column("quality_valid", True)
    max_quality = np.maximum(quality & 255, quality >> 8)
    is_tile = (
        np.array([event.cell_roles[cell].tile for cell in cells]) & ~bad & (max_quality != 255)
    )
    hv = get_column("hv_correction", 1)
    bad_hv = is_argon & (hv > 0) & (hv < 100) & (abs(hv - 1) > 0.2)
    return {
        "significance": total / np.linalg.norm(noise) if noise.any() else 0,
        "cell_significance": best,
        "cell_sig_sampling": layer,
        "eng_bad_cells": u[bad].sum(),
        "n_bad_cells": bad.sum(),
        "bad_cells_corr_e": u[bad & (e != 0)].sum(),
        "n_bad_cells_corr": (bad & (e != 0)).sum(),
        "badlarq_frac": u[is_usable & (quality > event.options.quality_threshold)].sum()
        / (total or 1),
        "avg_lar_q": compute_mean(quality, is_usable * u**2),
        "avg_tile_q": compute_mean(max_quality, is_tile * u**2),
        "eng_bad_hv_cells": abs(e[bad_hv]).sum(),
        "n_bad_hv_cells": bad_hv.sum(),
    }


def compute_isolation(event, owned, owners, layer_energy):
    perimeter = {
        other
        for cell in owned
        for other in event.get_neighbours(cell, NEIGHBOURHOOD_MASKS["all_2d"])
    } - owned
    is_unclustered = defaultdict(list)
    for cell in perimeter:
        is_unclustered[event.layer[cell]].append(cell not in owners)
    fractions = np.array([np.mean(flags) for flags in is_unclustered.values()])
    return compute_mean(fractions, np.maximum(layer_energy[list(is_unclustered)], 0))


def compute_moments(event, clusters):
    """Return each cluster's moments, without those that are 0 by definition or center_lambda."""
    owners = {}
    for k, cluster in enumerate(clusters):
        owners |= {cell: k for cell, w in cluster.items() if cell not in owners or w > 0.5}
    results = []
    for k, cluster in enumerate(clusters):
        cells = np.array(list(cluster))
        e = event.energy[cells] * list(cluster.values())
        u = abs(e) if event.options.absolute_energy else e
        moments = compute_kinematics(event, cells, e)
        if (u > 0).any():
            moments |= compute_shape_moments(
                event, cells[u > 0], u[u > 0]
            ) | compute_energy_moments(event, cells[u > 0], u[u > 0])
            moments |= compute_condition_moments(event, cells, u, moments["energy"])
            owned = {cell for cell in cluster if owners[cell] == k}
            moments["isolation"] = compute_isolation(
                event, owned, owners, moments["energy_sampling"]
            )
        results.append(moments)
    return results
