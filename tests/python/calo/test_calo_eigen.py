"""The symmetric 3x3 eigen-solver, against 80-digit arithmetic."""

import functools

import mpmath
import numpy as np
import pytest

import femtobarn

ROWS, COLUMNS = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]
EPSILON = np.finfo(float).eps


def make_matrix(rng, values):
    rotation, _ = np.linalg.qr(rng.normal(size=(3, 3)))
    return rotation * values @ rotation.T


def make_graded_matrix(rng):
    scales = 10.0 ** rng.uniform(-12, 12, 3)
    return make_matrix(rng, rng.uniform(1, 3, 3)) * np.outer(scales, scales)


MATRIX_GENERATORS = {
    "general": lambda rng: make_matrix(rng, rng.normal(size=3)),
    "two equal": lambda rng: make_matrix(rng, [1, 1, rng.normal()]),
    "three equal": lambda rng: make_matrix(rng, [2, 2, 2]),
    "two close": lambda rng: make_matrix(rng, [1, 1 + 10 ** rng.uniform(-16, -3), -3]),
    "three close": lambda rng: make_matrix(
        rng, 1 + 10 ** rng.uniform(-16, -3) * rng.normal(size=3)
    ),
    "singular": lambda rng: make_matrix(rng, [0, rng.integers(2), 5]),
    "diagonal": lambda rng: np.diag(rng.integers(-1, 2, 3)),
    "whole numbers": lambda rng: rng.integers(-1, 2, (3, 3)),
    "huge or tiny": lambda rng: (
        make_matrix(rng, rng.normal(size=3)) * 10.0 ** rng.choice([-300, 300])
    ),
    "graded": make_graded_matrix,
}


@functools.cache
def make_cases(kind):
    rng = np.random.default_rng(1)
    packed = np.array([MATRIX_GENERATORS[kind](rng)[ROWS, COLUMNS] for _ in range(43)], float)
    full = packed[:, [[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
    with mpmath.workdps(80):
        expected = [
            sorted(mpmath.eigsy(mpmath.matrix(matrix.tolist()), eigvals_only=True))
            for matrix in full
        ]
    return packed, full, np.array(expected, float)


@pytest.mark.parametrize("kind", MATRIX_GENERATORS)
def test_eigenpairs_have_machine_precision(device, kind):
    packed, full, expected = make_cases(kind)
    values, vectors = femtobarn.symmetric_eigen(packed, device=device)
    tolerance = 10 * EPSILON * abs(expected).max(axis=1, keepdims=True)
    assert (abs(values - expected) <= tolerance).all()
    assert (abs(vectors @ full - values[..., None] * vectors).max(axis=2) <= tolerance).all()
    assert abs(vectors @ vectors.transpose(0, 2, 1) - np.eye(3)).max() < 10 * EPSILON


def test_small_eigenvalues_of_graded_matrices_are_accurate(device):
    packed, _, expected = make_cases("graded")
    values, _ = femtobarn.symmetric_eigen(packed, device=device)
    np.testing.assert_allclose(values, expected, rtol=1e-11)


def test_non_finite_matrix_does_not_affect_others(device):
    packed = np.array([[2, 1, 2, 0, 0, 5], [np.nan, 0, 1, 0, 0, 1], [1, 0, 1, 0, 0, np.inf]])
    values, vectors = femtobarn.symmetric_eigen(packed, device=device)
    np.testing.assert_allclose(values[0], [1, 3, 5])
    assert np.isnan(values[1:]).all()
    assert np.isnan(vectors[1:]).all()
    assert femtobarn.symmetric_eigen(np.zeros((0, 6)), device=device)[1].shape == (0, 3, 3)
