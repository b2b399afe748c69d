"""A small simulation, for the demo, tests and benchmarks: collisions, a tracker, a calorimeter."""

from femtobarn.sim.decays import (
    K0S_MASS,
    Z_MASS,
    Z_MASS_RANGE,
    Z_WIDTH,
    Species,
    generate_decays,
    leading_pair_mass,
    z_events,
)

__all__ = [
    "K0S_MASS",
    "Z_MASS",
    "Z_MASS_RANGE",
    "Z_WIDTH",
    "Species",
    "generate_decays",
    "leading_pair_mass",
    "z_events",
]
