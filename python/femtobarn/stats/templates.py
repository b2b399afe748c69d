"""HistFactory models: channels of simulated histograms whose contents depend on parameters."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    Values,
    require_float,
    require_float_mapping,
    require_instance,
    require_list,
    require_named_items,
    require_str,
)
from femtobarn.stats.expression import Parameter, wrap_parameters
from femtobarn.stats.histograms import Histogram, is_histogram
from femtobarn.stats.modifiers import (
    CONSTRAINT_KINDS,
    ConstraintKind,
    Modifier,
    ModifierFields,
    convert_modifier,
    describe_modifier,
    find_choice,
    require_bin_values,
    restore_modifier,
)

_SampleFields: TypeAlias = tuple[str, list[float], list[float], list[ModifierFields]]
_ChannelFields: TypeAlias = tuple[str, list[_SampleFields]]


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The contribution of one process to a channel of a `TemplateModel`.

    In a bin it gives the product of its factors times the sum of its nominal count and its shifts.

    Attributes:
        name: The name, which is unique in its channel.
        counts: The nominal count of each bin, in events, or a histogram. Counts may be negative.
        errors: The statistical error of each count, in events. If it is given, the sample has the
            default `StatError` unless `modifiers` has one.
        modifiers: The sample's modifiers. A parameter may occur in several of them.
    """

    name: str
    counts: ArrayLike
    errors: ArrayLike | None = None
    modifiers: Sequence[Modifier] = ()


@dataclass(frozen=True, slots=True)
class ConstraintTerm:
    """The constraint term of one parameter of a `TemplateModel`.

    As an argument of the model, a field that is None keeps the value that the modifiers imply.

    Attributes:
        parameter: The parameter's name.
        kind: "gaussian" for Normal(auxiliary | parameter, sigma), "poisson" for
            Poisson(auxiliary | parameter * tau), or "none" to remove the term.
        auxiliary: The default auxiliary measurement: in the parameter's unit if the term is
            Gaussian, or else a count.
        sigma: The width in the parameter's unit, which is 1 / sqrt(tau) for a Poisson term.
        tau: The expected count of a Poisson term at a parameter of 1.
    """

    parameter: str
    kind: ConstraintKind | None = None
    auxiliary: float | None = None
    sigma: float | None = None
    tau: float | None = None


def _require_observed_counts(values: Any, channel: str) -> list[float]:
    """Return the count of each bin. A histogram must hold unweighted events."""
    name = f"the observed counts of channel {channel!r}"
    counts = require_bin_values(values, name)
    if not is_histogram(values):
        return counts
    if getattr(values, "kind", "COUNT") != "COUNT":
        raise ArgumentError(f"{name} are a histogram of means, like a profile; a fit needs counts")
    if not isinstance(values, Histogram):
        variances = values.variances()  # None after a weighted fill without Weight storage
    else:
        variances = counts if values.variances is None else values.variances
    # The tolerance allows for contents in single precision.
    if variances is None or not np.allclose(np.ravel(variances), counts, 1e-6, 0, equal_nan=True):
        raise ArgumentError(
            f"{name} are a weighted or scaled histogram, whose variances differ from its counts, "
            "but a TemplateModel has a Poisson term for each bin; give unweighted counts or, for "
            "Asimov data, the contents as an array"
        )
    return counts


class TemplateDataset:
    """The immutable data of a `TemplateModel`.

    Args:
        counts: For each channel, the count of each bin or a histogram. Counts need not be whole.
        auxiliary: The auxiliary measurements by parameter name. Omitted ones take the values in
            the model's `constraints`.

    Raises:
        ArgumentError: If a histogram is weighted, so that its variances differ from its counts.
    """

    def __init__(self, counts: Mapping[str, Any], auxiliary: Values | None = None) -> None:
        lists = {
            name: _require_observed_counts(values, name)
            for name, values in require_named_items(counts, "counts")
        }
        self._auxiliary = require_float_mapping(auxiliary, "auxiliary")
        self._handle = _native.TemplateDataset(lists, self._auxiliary)
        self._counts = {name: np.array(values) for name, values in lists.items()}
        for array in self._counts.values():
            array.flags.writeable = False

    @staticmethod
    def _from_native(native: _native.TemplateDataset) -> "TemplateDataset":
        return TemplateDataset(native.counts, native.auxiliary)

    def _to_native(self) -> _native.TemplateDataset:
        return self._handle

    @property
    def counts(self) -> Mapping[str, NDArray[np.float64]]:
        """The count of each bin, by channel."""
        return MappingProxyType(self._counts)

    @property
    def auxiliary(self) -> Values:
        """The auxiliary measurements by parameter name."""
        return MappingProxyType(self._auxiliary)

    def __reduce__(self) -> tuple[Any, ...]:
        return TemplateDataset, (self._counts, self._auxiliary)

    def __repr__(self) -> str:
        bin_count = sum(map(len, self._counts.values()))
        return (
            f"<TemplateDataset of {len(self._counts)} channels, {bin_count} bins and "
            f"{len(self._auxiliary)} auxiliary measurements>"
        )


def as_template_dataset(data: Any) -> TemplateDataset:
    """Return `data`, which is a `TemplateDataset` or the counts by channel, as the former."""
    if isinstance(data, TemplateDataset):
        return data
    if not hasattr(data, "items"):
        raise ArgumentError(
            "the data of a TemplateModel must be a TemplateDataset, or a dict with the counts of "
            f"each channel, not {type(data).__name__}"
        )
    return TemplateDataset(data)


def _convert_sample(channel: str, sample: Sample) -> _SampleFields:
    require_instance(sample, Sample, f"each sample of channel {channel!r}")
    location, modifiers = f"channel {channel!r}, sample {sample.name!r}", []
    try:
        for modifier in require_list(sample.modifiers, "modifiers"):
            try:
                modifiers.append(convert_modifier(modifier))
            except ArgumentError:
                location += f", {describe_modifier(modifier)}"
                raise
        return (
            require_str(sample.name, "the name"),
            require_bin_values(sample.counts, "the list of counts"),
            require_bin_values(sample.errors, "the list of errors"),
            modifiers,
        )
    except ArgumentError as error:
        raise ArgumentError(f"{location}: {error}") from None


def convert_channels(channels: Mapping[str, Sequence[Sample]]) -> list[_ChannelFields]:
    """Return the native fields of each channel."""
    return [
        (name, [_convert_sample(name, s) for s in require_list(samples, f"channel {name!r}")])
        for name, samples in require_named_items(channels, "channels")
    ]


def _convert_constraint(
    term: ConstraintTerm,
) -> tuple[str, int | None, float | None, float | None, float | None]:
    require_instance(term, ConstraintTerm, "each entry of constraints")
    name = require_str(term.parameter, "the parameter of a ConstraintTerm")
    auxiliary, sigma, tau = (
        None if value is None else require_float(value, f"each number of the term of {name!r}")
        for value in (term.auxiliary, term.sigma, term.tau)
    )
    if term.kind is None:
        return name, None, auxiliary, sigma, tau
    kind = find_choice(term.kind, CONSTRAINT_KINDS, f"the kind of the term of {name!r}")
    return name, kind, auxiliary, sigma, tau


def _restore_model(
    channels: Mapping[str, Sequence[Sample]], constraints: Sequence[ConstraintTerm]
) -> "TemplateModel":
    return TemplateModel(channels, constraints=constraints)


class TemplateModel:
    """An immutable HistFactory model, which owns its constraint terms.

    Its likelihood is the product of a Poisson term for each bin and of one constraint term for each
    constrained parameter. It includes all normalisation constants, as pyhf's does.

    Args:
        channels: The samples of each channel, by the channel's name.
        parameters: Parameters to use for the names in modifiers, instead of those with pyhf's
            initial values and limits.
        constraints: Terms that change, add to or remove those that the modifiers imply.

    Raises:
        ArgumentError: If the model is invalid. The message names the channel, sample and modifier.
    """

    def __init__(
        self,
        channels: Mapping[str, Sequence[Sample]],
        *,
        parameters: Sequence[Parameter] = (),
        constraints: Sequence[ConstraintTerm] | Mapping[str, ConstraintTerm] = (),
    ) -> None:
        self._build(convert_channels(channels), parameters, constraints)

    @staticmethod
    def _from_converted(
        channel_fields: list[_ChannelFields], parameters: Any, constraints: Any
    ) -> "TemplateModel":
        model = object.__new__(TemplateModel)
        model._build(channel_fields, parameters, constraints)
        return model

    def _build(
        self, channel_fields: list[_ChannelFields], parameters: Any, constraints: Any
    ) -> None:
        natives = [
            require_instance(parameter, Parameter, "each entry of parameters")._handle
            for parameter in require_list(parameters, "parameters")
        ]
        terms = list(constraints.values()) if isinstance(constraints, Mapping) else constraints
        self._handle = _native.make_template_model(
            channel_fields,
            natives,
            [_convert_constraint(term) for term in require_list(terms, "constraints")],
        )
        self._channel_count = len(channel_fields)
        self._bin_count = sum(len(samples[0][1]) for _, samples in channel_fields)

    @property
    def channels(self) -> dict[str, tuple[Sample, ...]]:
        """A copy of the samples of each channel.

        Every modifier has its parameters, and every `StatError`, also an implied one, is listed
        with its errors.
        """
        return {
            channel: tuple(
                Sample(
                    name,
                    np.array(counts),
                    np.array(errors) if errors else None,
                    tuple(map(restore_modifier, modifiers)),
                )
                for name, counts, errors, modifiers in samples
            )
            for channel, samples in self._handle.list_channels()
        }

    @functools.cached_property
    def _parameters(self) -> list[Parameter]:
        return wrap_parameters(self._handle.parameters)

    @property
    def parameters(self) -> list[Parameter]:
        """All parameters, including the fixed ones."""
        return list(self._parameters)

    @property
    def constraints(self) -> dict[str, ConstraintTerm]:
        """The complete term of each constrained parameter, by the parameter's name."""
        return {
            name: ConstraintTerm(name, CONSTRAINT_KINDS[kind or 0], auxiliary, sigma, tau)
            for name, kind, auxiliary, sigma, tau in self._handle.list_constraints()
        }

    def get_parameter(self, name: str) -> Parameter:
        """Look up a parameter, for instance to use it in another model.

        Args:
            name: The parameter's name.

        Returns:
            The parameter.

        Raises:
            ArgumentError: If the model has no parameter of that name.
        """
        return wrap_parameters([self._handle.get_parameter(require_str(name, "name"))])[0]

    def compute_expected_data(self, values: Values | None = None) -> TemplateDataset:
        """Compute the expected counts and auxiliary measurements, which are the Asimov data.

        Args:
            values: Parameter values by name. Omitted parameters take their initial values.

        Returns:
            The expectation of each bin and of each auxiliary measurement.

        Raises:
            ArgumentError: If `values` has an unknown name, or that of a blinded parameter.
        """
        native = self._handle.compute_expected_data(require_float_mapping(values))
        return TemplateDataset._from_native(native)

    def _copy_data(self, data: Any) -> TemplateDataset:
        return as_template_dataset(data)

    def _make_native_likelihood(
        self, data: TemplateDataset, options: _native.LikelihoodOptions
    ) -> _native.Likelihood:
        return _native.make_template_model_likelihood(self._handle, data._handle, options)

    def __reduce__(self) -> tuple[Any, ...]:
        terms = self.constraints
        unconstrained = [
            ConstraintTerm(parameter.name, "none")
            for parameter in self._parameters
            if parameter.name not in terms
        ]
        return _restore_model, (self.channels, [*terms.values(), *unconstrained])

    def __repr__(self) -> str:
        return (
            f"<TemplateModel of {self._channel_count} channels, {self._bin_count} bins and "
            f"{len(self._parameters)} parameters>"
        )
