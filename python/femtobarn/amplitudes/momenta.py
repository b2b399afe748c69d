"""The observables of amplitude models, computed from four-momenta."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from femtobarn._arrays import as_array
from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import require_list, require_str
from femtobarn.stats.data import as_float_column, convert_like_columns

_Coordinates = _native.MomentumCoordinates
_COMPONENTS = {
    _Coordinates.cartesian: ("e", "px", "py", "pz"),
    _Coordinates.cartesian_mass: ("mass", "px", "py", "pz"),
    _Coordinates.collider: ("e", "pt", "eta", "phi"),
    _Coordinates.collider_mass: ("mass", "pt", "eta", "phi"),
}
# The spellings of each component in lower case, in order of preference.
_SPELLINGS = {
    "e": ("e", "pe", "energy", "t", "fe", "ft"),
    "px": ("px", "x", "fx"),
    "py": ("py", "y", "fy"),
    "pz": ("pz", "z", "fz"),
    "mass": ("mass", "m", "tau", "fm"),
    "pt": ("pt", "rho", "fpt"),
    "eta": ("eta", "feta"),
    "phi": ("phi", "fphi"),
}
_UNITS = {"GeV": 1.0, "MeV": 1e-3}


def compute_invariants(
    momenta: Any,
    particles: Sequence[str] | None = None,
    *,
    components: str = "E px py pz",
    unit: str = "GeV",
) -> dict[str, Any]:
    """Compute the observables of a three-body or a four-body decay from four-momenta.

    The momenta may be in any common frame. An event with a NaN gives NaN.

    Args:
        momenta: An array of shape (events, particles, 4); a list with an entry for each particle;
            or a table, together with `particles`. An entry is an array of shape (events, 4), or a
            table or an array of records or vectors whose fields are named like `components`.
        particles: For a table, the name of each particle. "K" selects the entry "K", or columns
            such as "K_PX", "K.px" or "px_K", in any letter case.
        components: The order of the last axis of a plain array. It has the energy "E" or the
            "mass", and either "px", "py" and "pz", or "pt", "eta" and "phi" in radians.
        unit: The unit of the input, "GeV" or "MeV". The result is always in GeV.

    Returns:
        Columns by name, on the device that holds `momenta`. For three particles they are "s12",
        "s13" and "s23". For four they are "m12", "m34", "cos12", "cos34" and "phi", and the squared
        masses "s12" to "s34" and "s123" to "s234".

    Raises:
        ArgumentError: A component is missing, or most energies are below the momenta.
    """
    if require_str(unit, "unit") not in _UNITS:
        raise ArgumentError(f"unit is {unit!r}; it must be 'GeV' or 'MeV'")
    order = re.findall(r"\w+", require_str(components, "components"))
    entries = _split_particles(momenta) if particles is None else _select(momenta, particles)
    if len(entries) not in (3, 4):
        raise ArgumentError(f"momenta has {len(entries)} particles; it needs 3 or 4")
    tables = [_name_components(entry, order, index) for index, entry in enumerate(entries, 1)]
    for coordinates, names in _COMPONENTS.items():
        keys = [_find_keys(table, names) for table in tables]
        if all(keys):
            columns = [
                [as_float_column(table[key], f"'{key}' of momenta") for key in found]
                for table, found in zip(tables, keys, strict=True)
            ]
            results = _native.compute_invariants(columns, coordinates, _UNITS[unit])
            return {
                name: convert_like_columns(column, {"first": columns[0][0]})
                for name, column in results.items()
            }
    raise ArgumentError(
        f"momenta: the particles have the components {[list(table) for table in tables]}; each "
        "needs E or the mass, and either px, py and pz, or pt, eta and phi"
    )


def _list_fields(table: Any) -> list[str]:
    """Return the names of the columns of a table or of the fields of records, if there are any."""
    names = getattr(getattr(table, "dtype", None), "names", None)
    for attribute in ("fields", "column_names", "columns"):
        if names is None:
            names = getattr(table, attribute, None)
    if names is None and hasattr(table, "keys"):
        names = table.keys()
    return [name for name in (() if names is None else names) if isinstance(name, str)]


def _split_particles(momenta: Any) -> list[Any]:
    """Return the entry of each particle."""
    if isinstance(momenta, list | tuple):
        if len(momenta) <= 4 and not all(isinstance(x, list | tuple) for x in momenta):
            return list(momenta)
    elif fields := _list_fields(momenta):
        first = momenta[fields[0]]
        if not any(_find_keys(dict.fromkeys(fields), names) for names in _COMPONENTS.values()):
            if len(fields) in (3, 4) and (_list_fields(first) or np.ndim(first) == 2):
                return [momenta[name] for name in fields]
            raise ArgumentError("momenta is a table, so `particles` must name its particles")
        columns = {
            name: as_array(momenta[name], f"'{name}' of momenta", np.float64, shape=(None, None))
            for name in fields
            if any(name.lower() in spellings for spellings in _SPELLINGS.values())
        }
        count = next(iter(columns.values())).shape[1]
        return [{name: x[:, index] for name, x in columns.items()} for index in range(count)]

    array = momenta if hasattr(momenta, "shape") else as_array(momenta, "momenta", np.float64)
    shape = tuple(array.shape)
    if len(shape) == 2 and shape[0] in (3, 4) and shape[1] == 4:
        return [array[index : index + 1] for index in range(shape[0])]
    if len(shape) == 3 and shape[2] == 4 and shape[1] in (3, 4):
        return [array[:, index] for index in range(shape[1])]
    if len(shape) == 3 and shape[2] == 4 and shape[0] in (3, 4):
        return [array[index] for index in range(shape[0])]
    raise ArgumentError(
        f"momenta has the shape {shape}; it must be (events, particles, 4), with 3 or 4 particles"
    )


def _select(table: Any, particles: Sequence[str]) -> list[Any]:
    """Return the entry of each of `particles` in a table."""
    fields = _list_fields(table)
    component = "|".join(name for spellings in _SPELLINGS.values() for name in spellings)
    entries = []
    for particle in require_list(particles, "particles"):
        name = re.escape(require_str(particle, "each of particles"))
        pattern = re.compile(f"{name}[_.]?((?i:{component}))|((?i:{component}))[_.]?{name}")
        matches = {field: pattern.fullmatch(field) for field in fields}
        columns = {found[1] or found[2]: table[field] for field, found in matches.items() if found}
        if particle not in fields and not columns:
            raise ArgumentError(
                f"momenta has no entry {particle!r} and no columns such as '{particle}_PX'"
            )
        entries.append(columns if len(columns) >= 4 or particle not in fields else table[particle])
    return entries


def _name_components(entry: Any, order: list[str], particle: int) -> dict[str, Any]:
    """Return the columns of one particle by name."""
    if fields := _list_fields(entry):
        return {name: entry[name] for name in fields}
    name = f"particle {particle} of momenta"
    array = entry if hasattr(entry, "shape") else as_array(entry, name, np.float64)
    shape = tuple(array.shape)
    if len(order) != 4:
        raise ArgumentError(f"components is {order}; it needs 4 names, as in 'px py pz E'")
    if len(shape) == 1:
        array, shape = array[None], (1, *shape)
    if len(shape) != 2 or 4 not in shape:
        raise ArgumentError(f"{name} has the shape {shape}; it must be (events, 4)")
    return {key: array[:, axis] if shape[1] == 4 else array[axis] for axis, key in enumerate(order)}


def _find_keys(table: Mapping[str, Any], components: Sequence[str]) -> list[str]:
    """Return the key of each of `components`, or nothing if one is missing."""
    keys = {key.lower(): key for key in table}
    found = [[keys[x] for x in _SPELLINGS[component] if x in keys] for component in components]
    return [matches[0] for matches in found] if all(found) else []
