"""The checks that the simulations share."""

import secrets
from numbers import Integral
from typing import Any

from femtobarn._native import ArgumentError


def require_uint64(value: Any, name: str) -> int:
    """Return a seed or a count."""
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**64:
        raise ArgumentError(f"{name} is {value!r}; it must be an integer from 0 to 2^64 - 1")
    return int(value)


def resolve_seed(seed: int | None) -> int:
    """Return the validated `seed` or, for None, a new one from the operating system."""
    return secrets.randbits(64) if seed is None else require_uint64(seed, "seed")
