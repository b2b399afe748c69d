"""Calorimeters of flat pads, and showers that are sampled in them."""

import numpy as np


def make_pads(pitch, gap, *, size=9, layer_count=4, is_hexagonal=False):
    """Return the centres (n, 3) and the layers of planes of pads at z = 1000 mm and beyond."""
    layer, column, row = np.indices((layer_count, size, size)).reshape(3, -1)
    x = pitch * (column + 0.5 * is_hexagonal * (row % 2))
    y = pitch * row * (np.sqrt(0.75) if is_hexagonal else 1)
    return np.column_stack([x, y, 1000 + gap * layer]), layer


def rotate_about_z(position, angle):
    cosine, sine = np.cos(angle), np.sin(angle)
    return position @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])


def sample_shower(rng, cell_size, *, front=1500, centre=(0, 0), spot_count=1500, width=1.5):
    """Return the positions and the energies in GeV of the hits of a shower along +x.

    `cell_size` is along x, y and z, in mm. The shower is about 25 layers deep, and `width` is its
    lateral sigma in cells.
    """
    depth = rng.gamma(4, 2.5, spot_count)
    lateral = rng.normal(0, width, (spot_count, 2))
    cells, counts = np.unique(np.floor(np.c_[depth, lateral]), axis=0, return_counts=True)
    return (cells + 0.5) * cell_size + [front, *centre], 0.004 * counts
