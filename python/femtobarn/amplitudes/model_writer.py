"""Writes models in the amplitude-serialization JSON format."""

import json
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.model import compute_intensity
from femtobarn.amplitudes.model_reader import ModelReader, prefix_errors
from femtobarn.amplitudes.serialized_functions import format_complex
from femtobarn.amplitudes.spin import HelicityModel
from femtobarn.stats.arguments import Values, require_float_mapping, require_instance, require_str
from femtobarn.stats.json_documents import PathArgument, write_json_text
from femtobarn.stats.records import Record, wrap_field
from femtobarn.stats.result import Result

# With this topology, all readers agree on the signs between the chains of half-integer spins.
_REFERENCE_TOPOLOGY = [[2, 3], 1]
# The points of the checksums: the position of m_23 in its range, and cos_theta_23.
_CHECKSUM_POINTS = [(0.23, -0.41), (0.52, 0.77), (0.81, 0.13)]
_ROUND_TRIP_TOLERANCE = 1e-9


def write_model(
    path: PathArgument,
    model: HelicityModel,
    values: Values | Result | None = None,
    *,
    name: str = "default_model",
    force: bool = False,
) -> None:
    """Write a model in the amplitude-serialization format, with checksums.

    The format has neither parameters, an efficiency nor vetoes. It names each chain after its
    group, and lists the exchanges of identical particles as separate chains.

    Args:
        path: The JSON file. It is compressed with gzip if its name ends in ".gz".
        model: The model.
        values: Parameter values by name, or the result of a fit. Missing parameters take their
            start value.
        name: The name of the distribution in the file.
        force: Whether to replace an existing file.

    Raises:
        ArgumentError: A parameter is blinded, or a line shape, such as a spline, has no formula.
    """
    require_instance(model, HelicityModel, "model")
    given = require_float_mapping(values.values if isinstance(values, Result) else values)
    parameters = {parameter.name: parameter for parameter in model.parameters}
    for key in given:
        if key not in parameters and not isinstance(values, Result):
            raise ArgumentError(f"values has '{key}', which is not a parameter of the model")
        if key in parameters and parameters[key]._handle.blind:
            raise ArgumentError(f"'{key}' is blinded, and the file would reveal its true value")
    writer = _ModelWriter(model, {key: given[key] for key in given if key in parameters})
    document = writer.build_document(require_str(name, "name"))
    with prefix_errors("the model cannot be expressed in the amplitude-serialization format"):
        reader = ModelReader(document, name, [])
        copy = reader.build_model([chain.weight for chain in reader.chains])
        reader.verify_checksums(copy, _ROUND_TRIP_TOLERANCE)
    write_json_text(path, json.dumps(document, indent=2, allow_nan=False), force=force)


def _format_spin(spin: str | float) -> str:
    """Return a spin without its parity, or a helicity, as in "3/2"."""
    return spin.rstrip("+-") if isinstance(spin, str) else str(Fraction(spin))


class _ModelWriter:
    def __init__(self, model: HelicityModel, values: dict[str, float]) -> None:
        self._model, self._values = model, values
        self._arguments = model.arguments
        plot = self._arguments["plot"]
        self._masses = [plot.parent_mass, *map(float, plot.masses)]
        self._functions: dict[str, dict[str, Any]] = {}

    def build_document(self, name: str) -> dict[str, Any]:
        states = [
            {
                "index": index,
                "name": particle.arguments["name"] or f"particle_{index}",
                "spin": _format_spin(particle.arguments["spin"]),
                "mass": self._masses[index],
            }
            for index, particle in enumerate(self._arguments["particles"])
        ]
        # A reader recognises identical particles by their names.
        identical = list(self._arguments["plot"].identical or ())
        for index in identical:
            states[index]["name"] = states[identical[0]]["name"]
        distribution = {
            "name": name,
            "type": "HadronicUnpolarizedIntensity",
            "decay_description": {
                "kinematics": {"initial_state": states[0], "final_state": states[1:]},
                "reference_topology": _REFERENCE_TOPOLOGY,
                "chains": self._build_chains(),
            },
            "variables": [
                {"node": node, "mass_phi_costheta": [f"m_{key}", f"phi_{key}", f"cos_theta_{key}"]}
                for node, key in (([2, 3], "23"), (_REFERENCE_TOPOLOGY, "23_1"))
            ],
        }
        parent, first, second, third = self._masses
        limits = {
            "m_23": (second + third, parent - first),
            "phi_23": (-math.pi, math.pi),
            "cos_theta_23": (-1.0, 1.0),
            "m_23_1": (parent, parent),
            "phi_23_1": (-math.pi, math.pi),
            "cos_theta_23_1": (-1.0, 1.0),
        }
        axes = [{"name": key, "min": lower, "max": upper} for key, (lower, upper) in limits.items()]
        points, checksums = self._build_checksums(name, limits)
        return {
            "distributions": [distribution],
            "functions": [{"name": key, **entry} for key, entry in self._functions.items()],
            "domains": [{"name": "default", "type": "product_domain", "axes": axes}],
            "misc": {"amplitude_model_checksums": checksums},
            "parameter_points": points,
        }

    def _build_checksums(
        self, name: str, limits: Mapping[str, tuple[float, float]]
    ) -> tuple[list[Any], list[Any]]:
        points, checksums = [], []
        lower, upper = limits["m_23"]
        for index, (position, cosine) in enumerate(_CHECKSUM_POINTS, 1):
            mass = lower + position * (upper - lower)
            coordinates = dict.fromkeys(limits, 0.0)
            coordinates.update(m_23=mass, cos_theta_23=cosine, m_23_1=self._masses[0])
            point = f"validation_point{index}"
            entries = [{"name": key, "value": value} for key, value in coordinates.items()]
            points.append({"name": point, "parameters": entries})
            plot = self._arguments["plot"]
            s12, s13 = _native.convert_decay_point(plot._handle, 2, 3, mass, cosine)
            columns = {plot.s12.name: [s12], plot.s13.name: [s13]}
            value = compute_intensity(self._model, columns, self._values, device="cpu")[0]
            checksums.append({"distribution": name, "point": point, "value": float(value)})
        return points, checksums

    def _evaluate(self, value: Any) -> Any:
        """Return the number for a number or a formula of parameters."""
        if not hasattr(value, "evaluate"):
            return value
        names = [parameter.name for parameter in value.parameters]
        return value.evaluate({name: self._values[name] for name in names if name in self._values})

    def _add_function(self, name: str, entry: dict[str, Any]) -> str:
        """Return the name under which `entry` is listed, which is `name` unless that is taken."""
        while self._functions.setdefault(name, entry) != entry:
            name += "_"
        return name

    def _build_chains(self) -> list[dict[str, Any]]:
        entries: dict[str, dict[str, Any]] = {}
        weights: dict[str, complex] = {}
        for record in wrap_field(_native.expand_chains(self._model._handle)):
            term = record.arguments
            chain = self._arguments["chains"][term["chain"]].arguments
            pair = [int(particle) for particle in term["pair"]]
            topology = [pair, 6 - sum(pair)]
            with prefix_errors(f"chain '{chain['name']}' cannot be written"):
                line_name = self._add_line(chain, term, pair)
            entry = {
                "name": chain["group"] or chain["name"],
                "topology": topology,
                "propagators": [
                    {
                        "node": pair,
                        "spin": _format_spin(chain["spin"]),
                        "parametrization": line_name,
                    }
                ],
                "vertices": [
                    self._build_vertex(term["production"], topology),
                    self._build_vertex(term["decay"], pair),
                ],
            }
            # Exchanging identical particles within the pair may give the same entry again.
            key = f"{term['chain']} {entry}"
            entries[key] = entry
            weights[key] = weights.get(key, 0j) + term["factor"] * self._evaluate(
                chain["coefficient"]
            )
        return [{**entry, "weight": format_complex(weights[key])} for key, entry in entries.items()]

    def _build_vertex(self, vertex: Record, node: list[Any]) -> dict[str, Any]:
        fields = vertex.arguments
        entry = {"node": node, "type": vertex.kind.removesuffix("Vertex").lower()}
        if vertex.kind == "LsVertex":
            entry |= {"l": str(fields["l"]), "s": _format_spin(fields["s"])}
        else:
            entry["helicities"] = [_format_spin(float(value)) for value in fields["helicities"]]
        if vertex.kind == "ParityVertex":
            entry["parity_factor"] = "+" if fields["parity_factor"] > 0 else "-"
        form_factor = fields["form_factor"]
        function = {key: self._evaluate(value) for key, value in form_factor.arguments.items()}
        name = f"{form_factor.kind}_l{function['l']}"
        if "radius" in function:
            name += f"_r{function['radius']:g}"
        entry["formfactor"] = (
            self._add_function(name, {"type": form_factor.kind, **function})
            if function["l"]
            else ""
        )
        return entry

    def _build_channel(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        keys = {"ma": "mass_a", "mb": "mass_b", "l": "l", "d": "radius"}
        return {key: self._evaluate(fields[field]) for key, field in keys.items()}

    def _add_line(self, chain: Mapping[str, Any], term: Mapping[str, Any], pair: list[int]) -> str:
        line, name = chain["line_shape"], f"{chain['group'] or chain['name']}_line"
        variable = f"m_{pair[0]}{pair[1]}_sq"
        if line.kind == "SerializedFunction":
            definition = json.loads(line.arguments["definition"])
            name, variable = definition.pop("name"), definition.get("x", variable)
            if "line" not in line.arguments:
                return self._add_function(name, definition)
            line = line.arguments["line"]

        fields = line.arguments
        is_breit_wigner = line.kind == "ChannelBreitWigner"
        if line.kind == "BreitWigner" and fields.get("running_width", True):
            masses = {"mass_a": self._masses[pair[0]], "mass_b": self._masses[pair[1]]}
            fields |= {**masses, "l": term["l"], "radius": term["radius"]}
            # Other readers have no rule for a pole below threshold.
            mass = fields["mass"]
            start = mass.evaluate() if hasattr(mass, "evaluate") else mass
            is_breit_wigner = min(start, self._evaluate(mass)) > sum(masses.values())
        entry: dict[str, Any] = {"x": variable}
        if is_breit_wigner:
            entry |= {key: self._evaluate(fields[key]) for key in ("mass", "width")}
            entry |= {"type": "BreitWigner", **self._build_channel(fields)}
        elif line.kind == "MultichannelBreitWigner":
            channels = [
                {"gsq": self._evaluate(x.arguments["coupling"]), **self._build_channel(x.arguments)}
                for x in fields["channels"]
            ]
            entry |= {
                "type": line.kind,
                "mass": self._evaluate(fields["mass"]),
                "channels": channels,
            }
        else:
            formula = _native.format_chain_line(self._model._handle, term["chain"], self._values)
            expression = re.sub(r"\bs\b", variable, formula).replace("where(", "ifelse(")
            entry = {"type": "generic_function", "expression": expression}
        return self._add_function(name, entry)
