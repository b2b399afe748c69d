"""The batched eigen-solver."""

from typing import Any

import numpy as np

from femtobarn._arrays import as_array, convert_like
from femtobarn._native import core


def symmetric_eigen(matrices: Any, *, device: str = "auto") -> tuple[Any, Any]:
    """Diagonalise symmetric 3x3 matrices.

    Args:
        matrices: An array `(n, 6)` of the entries xx, xy, yy, xz, yz and zz.
        device: "auto", "cpu", "cuda" or "cuda:N".

    Returns:
        The eigenvalues `(n, 3)` in ascending order, and the unit eigenvectors `(n, 3, 3)`, where
        `vectors[:, i]` belongs to `values[:, i]`. A matrix with a non-finite entry gives NaN.
    """
    packed = as_array(matrices, "matrices", np.float64, shape=(None, 6))
    values, vectors = core.symmetric_eigen(packed, device)
    return convert_like(values, matrices), convert_like(vectors, matrices)
