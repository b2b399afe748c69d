"""The units in which an input file may state its lengths and energies."""

from femtobarn._native import ArgumentError

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_UNITS_PER_GEV = {"keV": 1e6, "MeV": 1e3, "GeV": 1.0, "TeV": 1e-3}


def get_mm_per_unit(unit: str) -> float:
    """Return the length of `unit` in mm. Refuse an unknown unit."""
    if unit not in _MM_PER_UNIT:
        raise ArgumentError(f"unit is {unit!r}; give one of {', '.join(_MM_PER_UNIT)}")
    return _MM_PER_UNIT[unit]


def get_units_per_gev(energy_unit: str) -> float:
    """Return the value of 1 GeV in `energy_unit`. Refuse an unknown unit."""
    if energy_unit not in _UNITS_PER_GEV:
        raise ArgumentError(
            f"energy_unit is {energy_unit!r}; give one of {', '.join(_UNITS_PER_GEV)}"
        )
    return _UNITS_PER_GEV[energy_unit]
