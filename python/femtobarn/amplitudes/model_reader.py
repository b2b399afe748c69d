"""Reads models in the amplitude-serialization JSON format."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.dalitz_plot import DalitzPlot
from femtobarn.amplitudes.model import compute_intensity
from femtobarn.amplitudes.serialized_functions import (
    SerializedFunction,
    check_key_spelling,
    get_complex,
    get_entry,
    get_half_integer,
    get_orbital_momentum,
    get_real,
    read_form_factor,
)
from femtobarn.amplitudes.spin import Chain, HelicityModel, find_redundant_parameters
from femtobarn.amplitudes.vertices import (
    HelicityVertex,
    LsVertex,
    MomentumPower,
    ParityVertex,
    Particle,
    Vertex,
)
from femtobarn.stats.arguments import require_bool, require_list, require_str
from femtobarn.stats.complex_expression import ComplexExpr
from femtobarn.stats.expression import Parameter, Value
from femtobarn.stats.json_documents import PathArgument, read_json_document

_CHECKSUM_TOLERANCE = 1e-6  # relative; it admits checksums that were rounded
_Function = TypeVar("_Function")


def list_model_names(source: PathArgument | Mapping[str, Any]) -> list[str]:
    """List the distributions in a file of the amplitude-serialization format.

    Args:
        source: The path of a JSON file, which may be compressed with gzip, or its parsed content.

    Returns:
        The names that `read_model` accepts.
    """
    with _open_document(source) as document:
        return list(_index_by_name(document, "distributions"))


def read_model(
    source: PathArgument | Mapping[str, Any],
    name: str | None = None,
    *,
    free_couplings: bool = True,
    reference: str | None = None,
    free: Sequence[str] = (),
    efficiency: Any = None,
    vetoes: Any = (),
    verify: bool = True,
) -> HelicityModel:
    """Read a three-body model in the amplitude-serialization format.

    Chains of one name form a group, and are numbered as in "K892_1" and "K892_2". No text in the
    file is executed.

    Args:
        source: The path of a JSON file, which may be compressed with gzip, or its parsed content.
        name: The distribution to read, if the file has several; see `list_model_names`.
        free_couplings: Whether the weights become parameters such as "K892_1_re" and "K892_1_im".
            Those of the reference are fixed, and so are any that the Dalitz plot cannot determine.
            Chains that differ by an exchange of identical particles share their parameters.
        reference: The chain whose weight is fixed. By default it is the first with a real weight,
            or else the first that is not 0.
        free: Numbers of the file's functions that become parameters, such as "K892_BW_mass",
            "K892_BW_width" or, for the first channel of a function, "L1405_Flatte_gsq1".
        efficiency: The efficiency, as for `HelicityModel`.
        vetoes: The mass windows in which the efficiency is 0, as for `HelicityModel`.
        verify: Whether to compare the model and its line shapes with the file's checksums.

    Returns:
        The model, whose parameters start at the values in the file.

    Raises:
        ArgumentError: The file is invalid, a chain is forbidden, or a checksum differs by more than
            1e-6 of its value. The message names the chain or the function.
    """
    free_names = [free] if isinstance(free, str) else require_list(free, "free")
    with _open_document(source) as document:
        reader = ModelReader(document, name, [require_str(x, "each of free") for x in free_names])
        weights: list[Any] = [chain.weight for chain in reader.chains]
        if require_bool(free_couplings, "free_couplings"):
            trial = reader.build_model(reader.make_couplings(reference, []))
            weights = reader.make_couplings(reference, find_redundant_parameters(trial))
        model = reader.build_model(weights, efficiency=efficiency, vetoes=vetoes)
        if require_bool(verify, "verify"):
            reader.verify_checksums(model, _CHECKSUM_TOLERANCE)
        return model


@contextlib.contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Put `prefix` before the message of an `ArgumentError`."""
    try:
        yield
    except ArgumentError as error:
        raise ArgumentError(f"{prefix}: {error}") from None


@contextlib.contextmanager
def _open_document(source: PathArgument | Mapping[str, Any]) -> Iterator[Any]:
    if isinstance(source, Mapping):
        yield source
    elif isinstance(source, str | os.PathLike):
        document = read_json_document(source)
        with prefix_errors(os.fspath(source)):
            yield document
    else:
        raise ArgumentError(f"source must be a path or a mapping, not {type(source).__name__}")


def _index_by_name(container: Any, key: str) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for index, entry in enumerate(get_entry(container, key, list), 1):
        with prefix_errors(f"entry {index} of '{key}'"):
            name = require_str(get_entry(entry, "name", str), "'name'")
            if entries.setdefault(name, entry) != entry:
                raise ArgumentError(f"the name '{name}' has two different definitions")
    return entries


def _split_topology(container: Any, key: str) -> tuple[list[int], bool]:
    """Return the pair of a topology, and whether the bachelor comes first."""
    topology = get_entry(container, key, list)
    if len(topology) == 2:
        is_bachelor_first = isinstance(topology[1], list)
        pair, bachelor = topology[::-1] if is_bachelor_first else topology
        particles = [*pair, bachelor] if isinstance(pair, list) else []
        if all(type(index) is int for index in particles) and sorted(particles) == [1, 2, 3]:
            return pair, is_bachelor_first
    raise ArgumentError(f"'{key}' is {topology!r:.60}; it must be like [[3, 1], 2]")


def _find_node(container: Any, key: str, node: list[Any], count: int) -> Any:
    """Return the entry for `node` in the list `key`, which must have `count` entries."""
    entries = get_entry(container, key, list)
    matches = [entry for entry in entries if get_entry(entry, "node") == node]
    if len(entries) != count or len(matches) != 1:
        raise ArgumentError(
            f"'{key}' has the nodes {[entry['node'] for entry in entries]}; it must have "
            f"{count}, one of them {node}"
        )
    return matches[0]


@dataclass(frozen=True)
class _ChainEntry:
    name: str
    weight: complex
    arguments: dict[str, Any]  # of `Chain`, but for the name and the coefficient


class ModelReader:
    """Converts one distribution of a parsed file. The arguments are those of `read_model`."""

    def __init__(self, document: Any, name: str | None, free: Sequence[str]) -> None:
        distributions = _index_by_name(document, "distributions")
        if name is None and len(distributions) == 1:
            name = next(iter(distributions))
        if name is None or require_str(name, "name") not in distributions:
            raise ArgumentError(
                f"name is {name!r}; it must select one of the distributions {list(distributions)}"
            )
        self._document, self._name, self._distribution = document, name, distributions[name]
        kind = get_entry(self._distribution, "type", str)
        if kind != "HadronicUnpolarizedIntensity":
            raise ArgumentError(
                f"the distribution '{name}' has the type {kind!r}; only "
                "HadronicUnpolarizedIntensity can be read"
            )
        self._definitions = _index_by_name(document, "functions")
        self._free = free
        self._values: dict[str, Value] = {}
        self._description = get_entry(self._distribution, "decay_description", dict)
        with prefix_errors("kinematics"):
            self._read_kinematics(get_entry(self._description, "kinematics", dict))
        self.chains = self._read_chains(get_entry(self._description, "chains", list))
        if unknown := [name for name in free if name not in self._values]:
            raise ArgumentError(
                f"free has '{unknown[0]}'; the numbers of the model are {list(self._values)}"
            )

    def _read_kinematics(self, kinematics: Mapping[str, Any]) -> None:
        final_state = get_entry(kinematics, "final_state", list)
        indices = [get_real(state, "index") for state in final_state]
        if sorted(indices) != [1, 2, 3]:
            raise ArgumentError(
                f"'final_state' has the indices {indices}; it must have 3 particles, with the "
                "indices 1, 2 and 3"
            )
        states = [get_entry(kinematics, "initial_state", dict)]
        states += [final_state[indices.index(index)] for index in (1, 2, 3)]
        masses = [get_real(state, "mass") for state in states]
        self._plot = DalitzPlot(masses[0], masses[1:])
        self._species = [
            (str(state.get("name", "")), get_half_integer(state, "spin"), mass)
            for state, mass in zip(states, masses, strict=True)
        ]
        self._particles = [
            Particle(spin, name, longitudinal=True) for name, spin, _ in self._species
        ]

    def _resolve_value(self, name: str, value: float) -> Value:
        if name not in self._values:
            self._values[name] = Parameter(name, value) if name in self._free else value
        return self._values[name]

    def _read_function(self, name: str, convert: Callable[..., _Function]) -> _Function:
        if name not in self._definitions:
            raise ArgumentError(f"the function '{name}' is not defined in 'functions'")
        with prefix_errors(f"function '{name}'"):
            return convert(self._definitions[name], self._resolve_value)

    def _read_vertex(self, chain: Any, node: list[Any]) -> Vertex:
        entry = _find_node(chain, "vertices", node, 2)
        with prefix_errors(f"vertex {node}"):
            check_key_spelling(entry, "formfactor")
            name = get_entry(entry, "formfactor", str) if entry.get("formfactor") else ""
            form_factor = self._read_function(name, read_form_factor) if name else MomentumPower(0)
            kind = get_entry(entry, "type", str)
            if kind == "ls":
                return LsVertex(
                    get_orbital_momentum(entry), get_half_integer(entry, "s"), form_factor
                )
            if kind not in ("helicity", "parity"):
                raise ArgumentError(f"'type' is {kind!r}; it must be 'ls', 'helicity' or 'parity'")
            helicities = get_entry(entry, "helicities", list)
            if kind == "helicity":
                return HelicityVertex(helicities, form_factor)
            sign = get_entry(entry, "parity_factor")
            if sign not in ("+", "-"):
                raise ArgumentError(f"'parity_factor' is {sign!r:.60}; it must be '+' or '-'")
            return ParityVertex(helicities, 1 if sign == "+" else -1, form_factor)

    def _read_chains(self, entries: list[Any]) -> list[_ChainEntry]:
        groups = []
        for index, entry in enumerate(entries, 1):
            with prefix_errors(f"chain {index}"):
                groups.append(require_str(get_entry(entry, "name", str), "'name'"))
        sizes = Counter(groups)
        names = {group for group, size in sizes.items() if size == 1}
        chains = []
        for index, (entry, group) in enumerate(zip(entries, groups, strict=True), 1):
            name = f"{group}_{groups[:index].count(group)}" if sizes[group] > 1 else group
            while sizes[group] > 1 and name in names:
                name += "_"
            names.add(name)
            with prefix_errors(f"chain '{name}'"):
                pair, is_bachelor_first = _split_topology(entry, "topology")
                propagator = _find_node(entry, "propagators", pair, 1)
                line_name = get_entry(propagator, "parametrization", str)
                arguments = {
                    "line_shape": self._read_function(line_name, SerializedFunction),
                    "pair": pair,
                    "spin": get_half_integer(propagator, "spin"),
                    "production": self._read_vertex(entry, entry["topology"]),
                    "decay": self._read_vertex(entry, pair),
                    "group": group,
                    "bachelor_first": is_bachelor_first,
                }
                chains.append(_ChainEntry(name, get_complex(entry, "weight"), arguments))
        if not any(chain.weight for chain in chains):
            raise ArgumentError("'chains' has no chain with a weight other than 0")
        return chains

    def _find_original(self, chain: _ChainEntry) -> _ChainEntry:
        """Return the first chain of which `chain` is the image under identical particles."""

        def get_key(entry: _ChainEntry) -> tuple[Any, ...]:
            bachelor = self._species[6 - sum(entry.arguments["pair"])]
            return bachelor, entry.arguments["group"], repr(entry.arguments["production"])

        for other in self.chains[: self.chains.index(chain)]:
            distance = min(abs(chain.weight - other.weight), abs(chain.weight + other.weight))
            is_exchanged = sum(other.arguments["pair"]) != sum(chain.arguments["pair"])
            if (
                is_exchanged
                and distance < 1e-12 * abs(chain.weight)
                and get_key(other) == get_key(chain)
            ):
                return other
        return chain

    def make_couplings(self, reference: str | None, fixed: Sequence[str]) -> list[ComplexExpr]:
        """Return the coefficient of each chain. `fixed` names further fixed parameters."""
        candidates = {chain.name: chain for chain in self.chains if chain.weight != 0}
        if reference is None:
            reference = min(candidates, key=lambda name: candidates[name].weight.imag != 0)
        if require_str(reference, "reference") not in candidates:
            raise ArgumentError(f"reference is '{reference}'; it must be one of {list(candidates)}")
        reference = self._find_original(candidates[reference]).name
        couplings: dict[str, ComplexExpr] = {}
        for chain in self.chains:
            original = self._find_original(chain)
            if original is not chain:
                sign = math.copysign(1, (chain.weight / original.weight).real)
                couplings[chain.name] = couplings[original.name] * sign
                continue
            parts = {f"{chain.name}_re": chain.weight.real, f"{chain.name}_im": chain.weight.imag}
            couplings[chain.name] = ComplexExpr(
                *(
                    Parameter(name, start, fixed=chain.name == reference or name in fixed)
                    for name, start in parts.items()
                )
            )
        return list(couplings.values())

    def build_model(self, coefficients: Sequence[Any], **options: Any) -> HelicityModel:
        """Build the model with a coefficient for each chain."""
        chains = [
            Chain(chain.name, coefficient=coefficient, **chain.arguments)
            for chain, coefficient in zip(self.chains, coefficients, strict=True)
        ]
        return HelicityModel(self._plot, self._particles, chains, **options)

    def _convert_point(self, point: Mapping[str, Any]) -> Sequence[float]:
        """Return s12 and s13 of an entry of `parameter_points`."""
        pair, _ = _split_topology(self._description, "reference_topology")
        names = [f"{prefix}_{pair[0]}{pair[1]}" for prefix in ("m", "phi", "cos_theta")]
        if "variables" in self._distribution:
            variables = _find_node(self._distribution, "variables", pair, 2)
            names = [str(name) for name in get_entry(variables, "mass_phi_costheta", list)]
        if len(names) != 3:
            raise ArgumentError(f"'mass_phi_costheta' is {names}; it must have 3 names")
        mass, cosine = (get_real(get_entry(point, name), "value") for name in names[::2])
        return _native.convert_decay_point(self._plot._handle, pair[0], pair[1], mass, cosine)

    def _evaluate_line(self, chain: _ChainEntry, point: Mapping[str, Any]) -> complex:
        line = chain.arguments["line_shape"]
        variable = self._definitions[line.arguments["name"]].get("x")
        name = next(iter(point)) if len(point) == 1 else str(variable)
        max_mass = self._species[0][2] - self._species[6 - sum(chain.arguments["pair"])][2]
        s = get_real(get_entry(point, name), "value")
        return _native.evaluate_serialized_line(line._handle, s, max_mass)

    def verify_checksums(self, model: HelicityModel, tolerance: float) -> None:
        """Compare `model` and its line shapes with the checksums, to a relative `tolerance`."""
        misc = get_entry(self._document, "misc", dict) if "misc" in self._document else {}
        if not misc.get("amplitude_model_checksums"):
            return
        checksums = get_entry(misc, "amplitude_model_checksums", list)
        points = _index_by_name(self._document, "parameter_points")
        users = {
            chain.arguments["line_shape"].arguments["name"]: chain for chain in self.chains[::-1]
        }
        # Line shapes come first, because a wrong one also makes the intensity wrong.
        for checksum in sorted(checksums, key=lambda x: get_entry(x, "distribution") == self._name):
            name = get_entry(checksum, "distribution", str)
            if name != self._name and name not in users:
                continue
            subject = f"distribution '{name}'"
            if name != self._name:
                subject = f"chain '{users[name].name}': function '{name}'"
            with prefix_errors(f"{subject}: checksum at '{checksum.get('point')}'"):
                point_name = get_entry(checksum, "point", str)
                point = _index_by_name(get_entry(points, point_name), "parameters")
                expected = get_complex(checksum, "value")
                if name == self._name:
                    s12, s13 = self._convert_point(point)
                    value = compute_intensity(model, {"s12": [s12], "s13": [s13]}, device="cpu")[0]
                else:
                    value = self._evaluate_line(users[name], point)
                if not abs(value - expected) <= tolerance * abs(expected):
                    raise ArgumentError(
                        f"the value is {value}, but the file expects {checksum['value']}; to read "
                        "a file that was changed on purpose, pass verify=False"
                    )
