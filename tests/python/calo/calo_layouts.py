"""Small detectors and showers, built with NumPy alone."""

import numpy as np

from femtobarn import calo


def make_planes(z_positions, shape=(8, 8), pitch=(20.0, 20.0), center=(0.0, 0.0)):
    """Return the cells of one matrix of x-y pads at each z."""
    layer, column, row = np.indices((len(z_positions), *shape)).reshape(3, -1)
    return {
        "x": center[0] + pitch[0] * (column - (shape[0] - 1) / 2),
        "y": center[1] + pitch[1] * (row - (shape[1] - 1) / 2),
        "z": np.take(z_positions, layer).astype(float),
        "layer": layer,
        "dx": np.full(layer.size, pitch[0]),
        "dy": np.full(layer.size, pitch[1]),
    }


def make_rings(positions, etas, phi_count, is_barrel=True):
    """Return eta-phi cells on cylinders of these radii, or on discs at these z."""
    layer, ring, sector = np.indices((len(positions), len(etas), phi_count)).reshape(3, -1)
    eta, phi = np.take(etas, ring), 2 * np.pi * (sector + 0.5) / phi_count
    radius = np.take(positions, layer) / (1 if is_barrel else np.sinh(eta))
    return {
        "x": radius * np.cos(phi),
        "y": radius * np.sin(phi),
        "z": radius * np.sinh(eta),
        "layer": layer,
        "deta": np.full(layer.size, abs(etas[1] - etas[0])),
        "dphi": np.full(layer.size, 2 * np.pi / phi_count),
    }


def make_geometry(cells, **arguments):
    return calo.Geometry(**{"noise": 1.0, "energy_unit": "MeV", **cells, **arguments})


def make_shower(cells, center, widths, total_energy=30e3):
    """Return a Gaussian energy deposit, with the cells below 3 MeV set to zero."""
    offsets = (np.stack([cells[axis] for axis in "xyz"], axis=1) - center) / widths
    energy = np.exp(-0.5 * (offsets**2).sum(axis=1))
    energy *= total_energy / energy.sum()
    return np.where(energy > 3, energy, 0).astype(np.float32)
