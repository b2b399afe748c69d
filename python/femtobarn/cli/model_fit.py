"""Runs the fit of `femtobarn fit`, for the text of a model or for an HS3 file."""

import contextlib
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

import femtobarn
from femtobarn import stats
from femtobarn._native import stats as _native
from femtobarn.cli.flags import OptionError
from femtobarn.cli.model import Model, ModelRequest
from femtobarn.cli.parameter_options import ParameterOptions

Minimizer = Literal["newton", "minuit"]
Floats = NDArray[np.float64]

_MIN_SPIKE_COUNT = 3  # fewer equal values are no evidence of rounding
_NLL_TOLERANCE = 0.01

POWERS_REMEDY = "use chebyshev(N), which is the same family and well conditioned on any range"


@dataclass(frozen=True)
class ModelFit:
    """A finished fit.

    Attributes:
        shape: The fitted model.
        result: The result of the fit.
        problem: Why the fit is not valid; empty if it is valid.
        nll: The negative log-likelihood in the convention of unbinned fits.
        fit_range: The part of the observable's range that was fitted.
        is_binned: Whether the counts of the rounding intervals were fitted.
        labels: The labels of the components.
        polynomials: The names c0 to cN of each `polynomial` that was fitted as a Chebyshev series.
            In `result`, c1 to cN are the coefficients of that series.
        power_names: The coefficients of every `polynomial`, however it was fitted.
        refit_in_powers: Repeats the fit with the powers of x as parameters. Returns None if that
            fit fails.
    """

    shape: stats.Shape
    result: stats.Result
    problem: str
    nll: float
    fit_range: tuple[float, float]
    is_binned: bool = False
    labels: Sequence[str] = ()
    polynomials: Sequence[Sequence[str]] = ()
    power_names: Sequence[str] = ()
    refit_in_powers: Callable[[], stats.Result | None] = lambda: None


@dataclass(frozen=True)
class _Fitter:
    """Fits shapes to `values` on the range of `x`. `spectrum` may hold only a subsample."""

    values: Floats
    x: stats.Observable
    spectrum: _native.Spectrum
    device: str
    minimizer: Minimizer

    def fit_unbinned(
        self,
        shape: stats.Shape,
        retries: int = _native.default_retries,
        width_names: Set[str] = frozenset(),
    ) -> ModelFit:
        x, declared = self.x, shape.observables[0]
        fit_range = x.lower, x.upper
        result = stats.fit(
            shape,
            {x.name: self.values},
            ranges=None if fit_range == (declared.lower, declared.upper) else {x.name: fit_range},
            device=self.device,
            minimizer=self.minimizer,
            retries=retries,
        )
        # A width at its limit may have collapsed on a single event, rounded or not.
        min_count = _MIN_SPIKE_COUNT if width_names.isdisjoint(result.parameters_at_limit) else 1
        problem = self._describe_problem(shape, result, min_count)
        return ModelFit(shape, result, problem, result.nll, fit_range)

    def _fit_intervals(self, shape: stats.Shape) -> ModelFit:
        """Fit the counts of the rounding intervals, which is exact for a peak of any width."""
        edges, counts = self.spectrum.edges, self.spectrum.count_in_bins(self.values)
        histogram = stats.Histogram(counts, {self.x.name: edges})
        result = stats.fit(
            shape, histogram, device=self.device, minimizer=self.minimizer, retries=0
        )
        nll = result.nll + self.spectrum.compute_saturated_nll(counts, shape.extended)
        problem = self._describe_problem(shape, result, _MIN_SPIKE_COUNT)
        return ModelFit(shape, result, problem, nll, (edges[0], edges[-1]), is_binned=True)

    def refit_intervals(self, unbinned: ModelFit) -> ModelFit:
        """Return the fit in the rounding intervals, or `unbinned` if both fits fail."""
        try:
            binned = self._fit_intervals(unbinned.shape)
        except femtobarn.ArgumentError:
            if not unbinned.problem:
                raise
            return unbinned
        return unbinned if unbinned.problem and binned.problem else binned

    def fit_model(self, model: Model, peaks: _native.FittedPeaks) -> ModelFit:
        """Fit a model that starts at `peaks`, and keep it on them if it has a minimum there."""

        def is_acceptable(fit: ModelFit) -> bool:
            return not fit.problem and peaks.keeps_positions(fit.result.values)

        width_names = peaks.list_width_names()
        fit = self.fit_unbinned(model.shape, 0, width_names)
        if self.minimizer == "newton" and (fit.result.at_limit or not fit.result.valid):
            retried = self.fit_unbinned(model.shape, width_names=width_names)
            fit = retried if is_acceptable(retried) else fit
        if peaks.has_rounding_bias(fit.result.values) or (
            self.spectrum.is_rounded and not is_acceptable(fit)
        ):
            fit = self.refit_intervals(fit)
        power_names = [name for names in model.polynomials for name in names]
        return replace(fit, labels=model.labels, power_names=power_names)

    def _describe_problem(
        self, shape: stats.Shape, result: stats.Result, min_spike_count: int
    ) -> str:
        spike = self.spectrum.find_spike(shape._handle, result.values, min_spike_count)
        if spike is None:
            return result.problem
        return (
            f"a peak covers only the value {spike:g}: it is narrower than the spacing of the data "
            f"there, {self.spectrum.get_step(spike):g}"
        )


def fit_text_model(
    request: ModelRequest,
    values: Floats,
    x: stats.Observable,
    device: str = "auto",
    minimizer: Minimizer = "newton",
) -> ModelFit:
    """Search `values`, of which at least one is in the range of `x`, for starts, and fit."""
    template = Model(request, x)
    options = _drop_power_starts(request.options, template.polynomials)
    request = replace(request, options=options)
    peaks = _native.FittedPeaks(
        template.shape._handle, values, set(options.starts), set(options.limits)
    )
    fitter = _Fitter(values, x, peaks.spectrum, device, minimizer)
    model = Model(request, x, peaks.make_parameters())
    fit = fitter.fit_model(model, peaks)

    def fit_powers(max_degree: int | None = None) -> ModelFit:
        fitted_values = fit.result.values
        starts = _make_power_starts(model.polynomials, fitted_values, x, options, max_degree)
        power_model = Model(request, x, peaks.make_parameters(fitted_values), starts)
        return fitter.fit_model(power_model, peaks)

    def refit_in_powers() -> stats.Result | None:
        with contextlib.suppress(femtobarn.ArgumentError):
            repeated = fit_powers()
            if not repeated.problem and abs(repeated.nll - fit.nll) < _NLL_TOLERANCE:
                return repeated.result
        return None

    option_names = [name for name in fit.power_names if name in options.names]
    if not option_names:
        return replace(fit, polynomials=model.polynomials, refit_in_powers=refit_in_powers)
    best = _fit_truncations(fit_powers, max(map(len, model.polynomials)) - 1)
    if best.problem and not fit.problem:
        raise ValueError(
            f"the options for {', '.join(option_names)} need a fit of polynomial(N) in the powers "
            f"of {x.name!r}, which fails from {x.lower:g} to {x.upper:g}: {best.problem}; "
            f"{POWERS_REMEDY}"
        )
    return best


def _fit_truncations(fit_powers: Callable[[int], ModelFit], degree: int) -> ModelFit:
    """Return the best of the fits that start from the series truncated to each degree.

    No fit can change the sign of c0, and the user's options can make the density negative at a
    start, so a single start may fail.
    """
    fits, errors = [], []
    for max_degree in range(degree, -1, -1):
        try:
            fits.append(fit_powers(max_degree))
        except femtobarn.ArgumentError as error:
            errors.append(error)
    if not fits:
        raise errors[0]
    min_nll = min(fit.nll for fit in fits)
    best_fits = [fit for fit in fits if fit.nll < min_nll + _NLL_TOLERANCE]
    return min(best_fits, key=lambda fit: bool(fit.problem))


def _drop_power_starts(
    options: ParameterOptions, polynomials: Sequence[Sequence[str]]
) -> ParameterOptions:
    """Return `options` without the starts of unconstrained polynomials, which need none."""
    constrained_names = options.fixed_names | set(options.limits)
    dropped_names = {
        name
        for names in polynomials
        if constrained_names.isdisjoint(names) and names[0] not in options.starts
        for name in names
    }
    starts = {name: start for name, start in options.starts.items() if name not in dropped_names}
    return replace(options, starts=starts)


def _make_power_starts(
    polynomials: Sequence[Sequence[str]],
    values: Mapping[str, float],
    x: stats.Observable,
    options: ParameterOptions,
    max_degree: int | None,
) -> dict[str, float]:
    """Return the coefficients of the powers, for the fitted series truncated to `max_degree`."""
    starts: dict[str, float] = {}
    for names in polynomials:
        series = [values[name] for name in names[1:][:max_degree]]
        powers = _native.convert_to_powers(series, (x.lower, x.upper))
        starts |= dict.fromkeys(names, 0.0) | dict(zip(names, powers, strict=False))
        starts |= dict.fromkeys(options.fixed_names.intersection(names[2:]), 0.0)
    return starts


def fit_stored_model(
    path: str,
    column: str,
    options: ParameterOptions,
    values: Floats,
    device: str,
    minimizer: Minimizer,
) -> ModelFit:
    """Fit an HS3 file's model of one observable, with the user's options for its parameters."""
    shape = stats.read_hs3(path, observables=[column])
    if len(names := [x.name for x in shape.observables + shape.conditions]) != 1:
        raise ValueError(
            f"the model in {path} has the observables {', '.join(names)}; this command fits one"
        )
    stored = {parameter.name: parameter for parameter in shape.parameters}
    if unknown_names := options.names - set(stored):
        raise OptionError(
            f"{path} has no parameter {min(unknown_names)!r}; it has {', '.join(stored)}"
        )
    parameters = [
        stats.Parameter(
            name,
            options.starts.get(name, parameter.start),
            *options.limits.get(name, (parameter.lower, parameter.upper)),
            fixed=parameter.fixed or name in options.fixed_names,
        )
        for name, parameter in stored.items()
    ]
    shape = stats.read_hs3(path, observables=[column], parameters=parameters)
    x = shape.observables[0]
    require_events(values, column, x)
    x = stats.Observable(x.name, *_native.align_range(values, (x.lower, x.upper), can_extend=False))
    fitter = _Fitter(values, x, _native.Spectrum(values, x._handle), device, minimizer)
    fit = fitter.fit_unbinned(shape)
    # The peaks of a stored model are not searched, so any of them may be as narrow as the step.
    return fitter.refit_intervals(fit) if fitter.spectrum.is_rounded else fit


def require_events(values: Floats, column: str, x: stats.Observable) -> None:
    """Raise ValueError unless at least one of `values` is in the range of `x`."""
    # The first rows usually contain one, which saves a pass over all rows.
    if not any(np.any((part >= x.lower) & (part <= x.upper)) for part in (values[:1000], values)):
        extent = f"{column!r} runs from {values.min():g} to {values.max():g}"
        raise ValueError(f"no events in the range {x.lower:g} to {x.upper:g}; {extent}")
