"""Builds a distribution of an HS3 document as a shape."""

import copy
import itertools
import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.combinators import (
    Composition,
    Convolution,
    Formula,
    Product,
    Simultaneous,
    Sum,
)
from femtobarn.stats.expression import Observable, Parameter, Value
from femtobarn.stats.functions import exp, where
from femtobarn.stats.hs3 import formulas, schema
from femtobarn.stats.hs3.analyses import Analysis
from femtobarn.stats.hs3.convolutions import build_cyclic_convolution, build_decay, list_fractions
from femtobarn.stats.hs3.datasets import read_histogram
from femtobarn.stats.hs3.document import Document, get_entry, get_flag, iter_strings
from femtobarn.stats.hs3.expressions import ExpressionReader, as_expression
from femtobarn.stats.hs3.step_functions import (
    compute_bin_volumes,
    integrate_step_function,
    make_step_function,
    read_grid,
)
from femtobarn.stats.hs3.variables import Variables
from femtobarn.stats.shape import Shape, make_shape

_BUILDERS = {
    "decay_dist": build_decay,
    "generalized_normal_dist": formulas.build_generalized_normal,
    "legacy_exp_poly_dist": formulas.build_exponential_polynomial,
    "power_sum_dist": formulas.build_power_sum,
    "multivariate_normal_dist": formulas.build_multivariate_normal,
    "relativistic_breit_wigner_dist": formulas.build_relativistic_breit_wigner,
}
# The types whose density has the same dependence on its arguments as ROOT's before normalisation.
_JOINTLY_NORMALISED_TYPES = schema.STANDARD_TYPES.keys() - {"gamma_dist", "lognormal_dist"}


def build_basic_shape(values: ExpressionReader, entry: Any) -> Shape | None:
    """Build a distribution of given variates that has no child; return None for any other."""
    if entry["type"] in _BUILDERS:
        return _BUILDERS[entry["type"]](values, entry)
    if entry["type"] not in schema.STANDARD_TYPES:
        return None
    kind, keys = schema.STANDARD_TYPES[entry["type"]]
    arguments: dict[str, Any] = {
        argument: (values.read_list if key == "coefficients" else values.read)(entry[key])
        for argument, key in keys.items()
    }
    if entry.get("sigma_L") != entry.get("sigma_R"):
        is_left = arguments["x"] < arguments["mean"]
        arguments["sigma"] = where(is_left, arguments["sigma"], values.read(entry["sigma_R"]))
    if kind == "Exponential":
        if values.document.version < (0, 2):
            raise ArgumentError(
                f"hs3_version is {values.document.stored_version or 'missing'}, so the sign of "
                f"c in '{entry['name']}' is ambiguous; export the model with ROOT 6.30.04 or later"
            )
        arguments["slope"] = -arguments["slope"]
    return make_shape(kind, arguments)


class ShapeReader:
    """Builds the distribution `model` and its descendants.

    Args:
        document: The file.
        model: The name of the distribution.
        analyses: The analyses whose settings apply.
        parameters: The parameters by name, to which new ones are added.
        observables: The names of variables that are data, beyond those that the file shows.
        conditions: The data axes that are conditional observables. The distributions are
            normalised over all other axes that they read. If None, they are normalised over their
            own variates only.

    Attributes:
        constraint_factors: The factors of the model's products that describe no events.
        observables: The names of all variables that are data.
    """

    def __init__(
        self,
        document: Document,
        model: str,
        analyses: Sequence[Analysis],
        parameters: dict[str, Parameter],
        observables: Collection[str] = (),
        conditions: Collection[str] | None = None,
    ) -> None:
        self._document, self._model = document, model
        self._extension, self._entries = document.extension, document.distributions
        self.variables = Variables(document, analyses)
        self._given_parameters = set(parameters)
        self._conditions = conditions
        data_sets = [data_set for analysis in analyses for _, data_set in analysis.data_terms]
        self._has_binned_data = {(x or {}).get("type") for x in data_sets} == {"binned"}
        paired_axes = self.variables.get_paired_axes()
        self._declared_observables = {
            *observables,
            *(conditions or ()),
            *self._extension.get("observables", []),
            *paired_axes,
        }
        self.constraint_factors = self._find_constraint_factors(bool(paired_axes))
        used = document.find_dependencies(model, self.constraint_factors)
        variates = {x for name in used for x in iter_strings(document.get_variates(name))}
        data_axes = paired_axes or self.variables.get_unpaired_axes(variates) & used
        if not paired_axes:
            data_axes -= self._given_parameters
            self._declared_observables |= {
                x for x in data_axes if not self.variables.is_constant(x)
            }
        self._normalised_axes = set() if conditions is None else data_axes - set(conditions)
        self.observables = self._declared_observables | variates
        self._values = ExpressionReader(document, self.variables, parameters, self.observables)
        self.get_shape = cache(self._build_shape)

    def _find_constraint_factors(self, has_data: bool) -> set[str]:
        """Return the factors of the model's products that are not distributions of events."""

        def is_observable(variate: Any) -> bool:
            if variate in self._declared_observables:
                return True
            if has_data or variate in self._given_parameters or variate not in self.variables:
                return False
            return not self.variables.is_constant(variate)

        used = self._document.find_dependencies(self._model) & self._entries.keys()
        products = [self._entries[n] for n in used if self._entries[n]["type"] == "product_dist"]
        return {
            factor
            for product in products
            for factor in product["factors"]
            if all(
                (variates := self._document.get_variates(leaf))
                and not any(map(is_observable, variates))
                for leaf in self._document.list_factors(factor)
            )
        }

    def _decode(self, stored: Any) -> Any:
        """Decode an argument of a standard type or of the extension."""
        if isinstance(stored, str):
            return self._values.read(stored)
        if isinstance(stored, list):
            return [self._decode(item) for item in stored]
        match stored:
            case {"distribution": name}:
                return self.get_shape(name)
            case {"text": text}:
                return text
            case {"items": items}:
                return dict(self._decode(items))
            case {"infinity": sign}:
                return sign * math.inf
        return stored

    def _build_shape(self, name: str) -> Shape:
        if name in self._document.combined:
            entry = self._document.combined[name]
            labels = entry["indices" if self._extension.get("numbered_categories") else "labels"]
            children = map(self.get_shape, entry["distributions"])
            return Simultaneous(entry["index_cat"], dict(zip(labels, children, strict=True)))
        entry = get_entry(self._entries, name, "distribution")
        shape = build_basic_shape(self._values, entry) or self._build_other_shape(name, entry)
        axes = [x for x in shape.conditions if x.name in self._normalised_axes]
        if not axes:
            return shape
        if entry["type"] not in _JOINTLY_NORMALISED_TYPES:
            raise ArgumentError(
                f"'{name}' reads the data axis '{axes[0].name}', over which a {entry['type']} "
                "cannot be normalised; name it in conditions= to make it a condition"
            )
        # Factors that share an observable are normalised together, over all their observables.
        return Product([shape, Formula([*shape.observables, *axes], 1.0)])

    def _build_other_shape(self, name: str, entry: Any) -> Shape:
        """Build a distribution that `build_basic_shape` does not."""
        match entry["type"]:
            case schema.EXTENSION_SHAPE:
                arguments = {key: self._decode(value) for key, value in entry["arguments"].items()}
                return make_shape(entry["shape"], arguments)
            case "uniform_dist":
                observables = self._values.read_list(iter_strings(entry["x"]))
                return Product([make_shape("Uniform", {"x": x}) for x in observables])
            case "generic_dist" | schema.EXTENSION_FORMULA:
                return self._build_formula(name, self._values.parse_formula(entry["expression"]))
            case "density_function_dist":
                return self._build_formula(name, self._values.read(entry["function"]))
            case "log_density_function_dist":
                return self._build_formula(name, exp(self._values.read(entry["function"])))
            case "histogram_dist":
                return self._build_histogram(entry["data"])
            case "weighted_sum_dist":
                return self._build_weighted_sum(name, entry)
            case "binsampling_dist":
                if not self._has_binned_data:
                    raise ArgumentError(f"'{name}' averages over bins, so it needs binned data")
                return self.get_shape(entry["pdf"])
            case "mixture_dist":
                return self._build_mixture(entry)
            case "extend_pdf" | "fft_conv_pdf" if keys := {"range", "conv_func"} & entry.keys():
                raise ArgumentError(f"'{name}' has the key '{min(keys)}', which is not supported")
            case "extend_pdf":
                return Sum([self.get_shape(entry["pdf"])], yields=[self._decode(entry["norm"])])
            case "product_dist":
                return self._build_product(name, entry["factors"])
            case "efficiency_product_pdf_dist":
                shape, efficiency = self.get_shape(entry["pdf"]), self._values.read(entry["eff"])
                factor = Formula(self._list_modelled(efficiency, shape.observables), efficiency)
                return Product([shape, factor])
            case "fft_conv_pdf":
                return Convolution(self.get_shape(entry["pdf1"]), self.get_shape(entry["pdf2"]))
            case "fft_convolution_dist":
                return self._build_fft_convolution(name, entry)
            case "histfactory_dist":
                raise ArgumentError(
                    f"'{name}' is a HistFactory channel, which is not a shape; "
                    "read the file with read_hs3_workspace"
                )
        raise ArgumentError(f"distribution '{name}' has the unknown type {entry['type']}")

    def _build_histogram(self, stored: Any) -> Shape:
        histogram = read_histogram(stored)
        if len(histogram.edges) != 1:
            grid = read_grid(stored)
            densities = histogram.counts.ravel() / compute_bin_volumes(grid)
            observables: list[Any] = self._values.read_list(grid)
            return Formula(observables, make_step_function(self._values, grid, densities.tolist()))
        ((axis, edges),) = histogram.edges.items()
        arguments = {"x": self._values.read(axis), "edges": edges, "contents": histogram.counts}
        return make_shape("HistogramShape", arguments)

    def _build_weighted_sum(self, name: str, entry: Any) -> Shape:
        """Build a sum of functions. If it is extended, its integral is its yield."""
        coefficients, samples = entry["coefficients"], entry["samples"]
        density = self._values.make_weighted_sum(coefficients, self._values.read_list(samples))
        shape = self._build_formula(name, density)
        if not get_flag(entry, "extended", False):
            return shape
        ranges = {x.name: (x.lower, x.upper) for x in shape.observables}
        integrals = [integrate_step_function(self._values, sample, ranges) for sample in samples]
        return Sum([shape], yields=[self._values.make_weighted_sum(coefficients, integrals)])

    def _build_mixture(self, entry: Any) -> Shape:
        components = list(map(self.get_shape, entry["summands"]))
        if self._conditions is not None:  # a component is uniform in the axes that it lacks
            observables = {x.name: x for shape in components for x in shape.observables}
            components = [_extend_uniformly(shape, observables) for shape in components]
        coefficients = self._values.read_list(entry.get("coefficients", []))
        if not coefficients and all(shape.kind == "Sum" and shape.extended for shape in components):
            return Sum(
                [child for shape in components for child in shape.children],
                yields=[value for shape in components for value in shape.arguments["yields"]],
            )
        has_last_coefficient = len(coefficients) == len(components)
        if has_last_coefficient and "extended" not in entry and self._document.version >= (0, 3):
            raise KeyError("extended")
        if get_flag(entry, "extended", has_last_coefficient):
            return Sum(components, yields=coefficients)
        return Sum(components, fractions=list_fractions(coefficients, len(components))[:-1])

    def _build_fft_convolution(self, name: str, entry: Any) -> Shape:
        source = self.get_shape(entry["pdf1"])
        x = source.observables[0]
        difference = Observable(x.name, (x.lower - x.upper) / 2, (x.upper - x.lower) / 2)
        centred = copy.copy(self)
        centred._values = ExpressionReader(
            self._document,
            self.variables,
            self._values.parameters,
            self.observables,
            {x.name: difference},
        )
        centred.get_shape = cache(centred._build_shape)
        shape = build_cyclic_convolution(self._document, source, centred.get_shape(entry["pdf2"]))
        if "conv_func" not in entry:
            return shape
        inner = as_expression(self._values.read(entry["conv_func"]))
        if len(inner.observables) != 1:
            raise ArgumentError(
                f"conv_func of '{name}' must have one observable; name it in observables="
            )
        return Composition(inner.observables[0], shape, inner)

    def _build_product(self, name: str, stored: Sequence[str]) -> Shape:
        factors = [factor for factor in stored if factor not in self.constraint_factors]
        if not factors:
            raise ArgumentError(
                f"no factor of '{name}' is in an observable; name it in observables="
            )
        used = {factor: self._document.find_dependencies(factor) for factor in factors}
        variates = {
            factor: {x for key in keys for x in iter_strings(self._document.get_variates(key))}
            for factor, keys in used.items()
        }
        for factor, other in itertools.permutations(used, 2):
            # An unknown formula of one observable can only be a density in that observable.
            has_one_observable = len(used[other] & self.observables) == 1
            coupled = (
                (variates[factor] & used[other]) - variates[other] - self._declared_observables
            )
            if coupled and not has_one_observable:
                raise ArgumentError(
                    f"the factor '{factor}' of '{name}' is a distribution of '{min(coupled)}', "
                    f"which '{other}' reads. If it is a constraint, pass '{min(coupled)}' in "
                    "parameters=; otherwise read the factors by name"
                )
        if len(factors) == 1:
            return self.get_shape(factors[0])
        product = Product([self.get_shape(factor) for factor in factors])
        if product._has_conditional_factors() and self._conditions is None:
            raise ArgumentError(
                f"a factor of '{name}' reads another's observable, and the file does "
                "not say whether it is conditional; name it in conditions= if it is"
            )
        return product

    def _list_modelled(self, formula: Value, variates: list[Observable]) -> list[Observable]:
        """Return `variates`, and the data axes of `formula` that are not conditions."""
        names = self._normalised_axes - {x.name for x in variates}
        return variates + [x for x in as_expression(formula).observables if x.name in names]

    def _build_formula(self, name: str, formula: Value) -> Shape:
        modelled = self._extension.get("formulas", {}).get(name)
        if modelled is None:
            names = [x.name for x in as_expression(formula).observables]
            modelled = [x for x in names if x not in (self._conditions or ())]
        if not modelled:
            raise ArgumentError(f"the observable of '{name}' is unknown; name it in observables=")
        return Formula(self._decode(modelled), formula)


def _extend_uniformly(shape: Shape, observables: dict[str, Observable]) -> Shape:
    """Multiply `shape` by a uniform distribution in each of `observables` that it does not read."""
    read = {x.name for x in shape.observables + shape.conditions}
    factors = [make_shape("Uniform", {"x": x}) for x in observables.values() if x.name not in read]
    return Product([shape, *factors]) if factors else shape
