"""CLs, upper limits, discovery significance and Feldman-Cousins intervals.

The parameter of interest (POI) is 0 for background alone, and all fits keep it non-negative. Its
values are in the unit in which the model uses it.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import stats as _native
from femtobarn._progress import hide_bar_if_callback
from femtobarn.stats.arguments import (
    require_bool,
    require_float,
    require_instance,
    require_integer,
    require_seed,
    require_str,
)
from femtobarn.stats.envelope import EnvelopeResult
from femtobarn.stats.expression import Parameter
from femtobarn.stats.inference_status import (
    InferenceStatus,
    ProgressCallback,
    copy_native_fields,
    require_progress_callback,
)
from femtobarn.stats.result import Result
from femtobarn.stats.toy_runner import make_toy_runner

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class _TestResult(InferenceStatus):
    poi: str
    n_toys: int | None
    seed: int | None


@dataclass(frozen=True, eq=False, repr=False)
class CLsResult(_TestResult):
    """The CLs test of one value of the POI. See `InferenceStatus` for `valid` and `problem`.

    Attributes:
        poi: The name of the parameter of interest.
        n_toys: The number of toys for each hypothesis; None if asymptotic.
        seed: The seed that reproduces the toys; None if asymptotic.
        value: The tested value of the POI.
        observed: CLs, which is `clsb` / `clb`.
        expected: CLs at -2, -1, 0, 1 and 2 standard deviations of background alone, ascending.
        clsb: The probability of at least the observed statistic, with signal.
        clb: That probability for background alone.
        error: The binomial error of `observed`; 0 if asymptotic.
        clsb_error: The binomial error of `clsb`.
        clb_error: The binomial error of `clb`.
        statistic: The test statistic q-tilde of the observed data.
        asimov_statistic: That of the Asimov data of background alone; NaN for toys.
        signal_statistics: That of each toy with signal, NaN if its fit failed; empty if asymptotic.
        background_statistics: That of each toy of background alone.
    """

    value: float
    observed: float
    expected: Floats
    clsb: float
    clb: float
    error: float
    clsb_error: float
    clb_error: float
    statistic: float
    asimov_statistic: float
    signal_statistics: Floats
    background_statistics: Floats


@dataclass(frozen=True, eq=False)
class CLsCurve:
    """CLs as a function of the POI.

    Attributes:
        values: The n values of the POI, ascending.
        observed: The observed CLs at each.
        errors: Its binomial errors; 0 if asymptotic.
        expected: The expected CLs at -2 to 2 standard deviations, with the shape (5, n).
    """

    values: Floats
    observed: Floats
    errors: Floats
    expected: Floats


@dataclass(frozen=True, eq=False, repr=False)
class UpperLimit(_TestResult):
    """A CLs upper limit. See `InferenceStatus` for `valid` and `problem`.

    A limit that lies beyond the POI's upper bound is NaN, and not valid.

    Attributes:
        poi: The name of the parameter of interest.
        n_toys: The number of toys for each hypothesis; None if asymptotic.
        seed: The seed that reproduces the toys; None if asymptotic.
        level: The confidence level.
        observed: The observed limit.
        expected: The limits at -2, -1, 0, 1 and 2 standard deviations of background alone.
        error: The error of `observed` from the finite number of toys; 0 if asymptotic.
        expected_errors: Those of `expected`.
        points: CLs at the values of the POI that were tested.
        curve: CLs for plots: a fine interpolation if asymptotic, and otherwise `points`.
    """

    level: float
    observed: float
    expected: Floats
    error: float
    expected_errors: Floats
    points: CLsCurve
    curve: CLsCurve


@dataclass(frozen=True, eq=False, repr=False)
class Significance(_TestResult):
    """The local significance of an excess. See `InferenceStatus` for `valid` and `problem`.

    Attributes:
        poi: The name of the parameter of interest.
        n_toys: The number of toys for each hypothesis; None if asymptotic.
        seed: The seed that reproduces the toys; None if asymptotic.
        observed: The one-sided significance, in standard deviations; 0 for a deficit.
        expected: The median significance at `alternative`; NaN, with a note, if it is unknown.
        p_value: The probability of at least the observed statistic for background alone.
        p_value_error: Its binomial error; 0 if asymptotic.
        expected_p_value: The p-value that corresponds to `expected`.
        alternative: The value of the POI to which `expected` refers.
        statistic: The test statistic q0 of the observed data.
        signal_statistics: That of each toy at `alternative`, NaN if its fit failed; empty if
            asymptotic.
        background_statistics: That of each toy of background alone.
    """

    observed: float
    expected: float
    p_value: float
    p_value_error: float
    expected_p_value: float
    alternative: float
    statistic: float
    signal_statistics: Floats
    background_statistics: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ConfidenceInterval(_TestResult):
    """A Feldman-Cousins interval. See `InferenceStatus` for `valid` and `problem`.

    Attributes:
        poi: The name of the parameter of interest.
        n_toys: The number of toys at each tested value.
        seed: The seed that reproduces the toys.
        level: The confidence level.
        value: The fitted value within the physical region.
        lower: The lowest accepted value.
        upper: The highest accepted value.
        lower_error: The error of `lower` from the finite number of toys.
        upper_error: That of `upper`.
        lower_at_limit: Whether `lower` is the end of the POI's region.
        upper_at_limit: Whether `upper` is the end of the POI's region.
        points: The values of the POI that were tested, ascending.
        p_values: The p-value at each of `points`. A value is accepted above 1 - `level`.
    """

    level: float
    value: float
    lower: float
    upper: float
    lower_error: float
    upper_error: float
    lower_at_limit: bool
    upper_at_limit: bool
    points: Floats
    p_values: Floats


def _copy_arrays(native: Any, *names: str) -> dict[str, Floats]:
    return {name: np.array(getattr(native, name)) for name in names}


def convert_answer(native: _native.TestResult) -> Any:
    """Return the Python form of the native result of any test."""
    if isinstance(native, _native.CLsResult):
        return copy_native_fields(CLsResult, native, **_copy_arrays(native, "expected"))
    if isinstance(native, _native.UpperLimit):
        points, curve = (
            CLsCurve(**_copy_arrays(source, "values", "observed", "errors", "expected"))
            for source in (native.points, native.curve)
        )
        bands = _copy_arrays(native, "expected", "expected_errors")
        return copy_native_fields(UpperLimit, native, points=points, curve=curve, **bands)
    if isinstance(native, _native.ConfidenceInterval):
        arrays = _copy_arrays(native, "points", "p_values")
        return copy_native_fields(ConfidenceInterval, native, **arrays)
    return copy_native_fields(Significance, native)


def require_poi(poi: Any) -> str:
    """Return the name of a parameter of interest, which is a name or a `Parameter`."""
    return poi.name if isinstance(poi, Parameter) else require_str(poi, "poi")


def _make_options(
    result: Result | EnvelopeResult, n_toys: Any, seed: Any, device: Any, client: Any, progress: Any
) -> _native.TestOptions:
    is_envelope = isinstance(result, EnvelopeResult)
    likelihood = None if is_envelope else require_instance(result, Result, "result").likelihood
    device = require_str(device, "device")
    has_toys = n_toys is not None
    options = _native.TestOptions(
        None if n_toys is None else require_integer(n_toys, "n_toys", 1, _native.max_toys),
        require_seed(seed),
        make_toy_runner(likelihood, device, client)
        if has_toys and likelihood is not None
        else None,
        require_progress_callback(progress),
    )
    if isinstance(result, EnvelopeResult):
        likelihoods: list[Any] = [fit.likelihood for fit in result.results.values()]

        @functools.cache
        def get_runner(fitted: int, generator: int) -> _native.ToyRunner:
            return make_toy_runner(likelihoods[fitted], device, client, likelihoods[generator])

        options.set_envelope_toy_runners(get_runner)
    return options


@hide_bar_if_callback
def compute_cls(
    result: Result | EnvelopeResult,
    poi: str | Parameter,
    value: float = 1.0,
    *,
    n_toys: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    client: Any = None,
    progress: ProgressCallback | None = None,
) -> CLsResult:
    """Test one value of a parameter of interest by the CLs method, with the statistic q-tilde.

    Args:
        result: A fit, which holds the likelihood, or an envelope of fits.
        poi: A free parameter whose limits include 0, or its name.
        value: The value to test, from 0 to the POI's upper limit, in its unit.
        n_toys: The number of toys for each hypothesis. Without it, the asymptotic formulas apply.
        seed: The random seed of the toys; by default a new one, which the answer records.
        device: Where to fit the toys: "auto", "cpu", "cuda" or "cuda:N".
        client: A Dask client, whose workers then divide the toys.
        progress: A function that receives the fraction of the work that is done. It replaces
            the progress bar.

    Returns:
        The observed and expected CLs. Check `valid`.

    Raises:
        ArgumentError: If the POI is fixed or blinded, or if the fit is of weighted events.
    """
    options = _make_options(result, n_toys, seed, device, client, progress)
    answer: CLsResult = convert_answer(
        _native.compute_cls(
            result._bind_likelihood(), require_poi(poi), require_float(value, "value"), options
        )
    )
    return answer


@hide_bar_if_callback
def compute_upper_limit(
    result: Result | EnvelopeResult,
    poi: str | Parameter,
    level: float = 0.95,
    *,
    n_toys: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    client: Any = None,
    progress: ProgressCallback | None = None,
) -> UpperLimit:
    """Find the value of a parameter of interest at which CLs is 1 - `level`.

    Args:
        result: A fit, which holds the likelihood, or an envelope of fits.
        poi: A free parameter whose limits include 0, or its name.
        level: The confidence level, between 0 and 1.
        n_toys: The number of toys for each hypothesis at each tested value. Without it, the
            asymptotic formulas apply.
        seed: The random seed of the toys; by default a new one, which the answer records.
        device: Where to fit the toys: "auto", "cpu", "cuda" or "cuda:N".
        client: A Dask client, whose workers then divide the toys.
        progress: A function that receives the fraction of the work that is done. It replaces
            the progress bar.

    Returns:
        The observed limit and the expected bands, in the POI's unit. Check `valid`.

    Raises:
        ArgumentError: If the POI is fixed or blinded, or if the fit is of weighted events.
    """
    options = _make_options(result, n_toys, seed, device, client, progress)
    answer: UpperLimit = convert_answer(
        _native.compute_upper_limit(
            result._bind_likelihood(), require_poi(poi), require_float(level, "level"), options
        )
    )
    return answer


@hide_bar_if_callback
def compute_significance(
    result: Result | EnvelopeResult,
    poi: str | Parameter,
    *,
    alternative: float | None = None,
    n_toys: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    client: Any = None,
    progress: ProgressCallback | None = None,
) -> Significance:
    """Compute the local significance of an excess over background alone, with the statistic q0.

    Args:
        result: A fit, which holds the likelihood, or an envelope of fits.
        poi: A free parameter whose limits include 0, or its name.
        alternative: The value of the POI for the expected significance, in its unit; by default 1.
        n_toys: The number of toys for each hypothesis. Without it, the asymptotic formulas apply.
        seed: The random seed of the toys; by default a new one, which the answer records.
        device: Where to fit the toys: "auto", "cpu", "cuda" or "cuda:N".
        client: A Dask client, whose workers then divide the toys.
        progress: A function that receives the fraction of the work that is done. It replaces
            the progress bar.

    Returns:
        The observed and expected significance. Check `valid`.

    Raises:
        ArgumentError: If the POI is fixed or blinded, or if the fit is of weighted events.
    """
    options = _make_options(result, n_toys, seed, device, client, progress)
    value = None if alternative is None else require_float(alternative, "alternative")
    answer: Significance = convert_answer(
        _native.compute_significance(result._bind_likelihood(), require_poi(poi), options, value)
    )
    return answer


@hide_bar_if_callback
def compute_interval(
    result: Result | EnvelopeResult,
    poi: str | Parameter,
    level: float = 0.9,
    *,
    n_toys: int = _native.default_interval_toys,
    physical_limits: bool = False,
    seed: int | None = None,
    device: str = "auto",
    client: Any = None,
    progress: ProgressCallback | None = None,
) -> ConfidenceInterval:
    """Compute a Feldman-Cousins interval, from toys at the conditional fits to the data.

    Args:
        result: A fit, which holds the likelihood, or an envelope of fits.
        poi: A free parameter, or its name.
        level: The confidence level, between 0 and 1.
        n_toys: The number of toys at each tested value.
        physical_limits: Whether the POI's limits are the boundaries of its physical region, as for
            an asymmetry or an efficiency. By default that region is POI >= 0, and an interval that
            ends at another limit is not valid.
        seed: The random seed of the toys; by default a new one, which the answer records.
        device: Where to fit the toys: "auto", "cpu", "cuda" or "cuda:N".
        client: A Dask client, whose workers then divide the toys.
        progress: A function that receives the fraction of the work that is done. It replaces
            the progress bar.

    Returns:
        The outer ends of the set of accepted values, in the POI's unit. Check `valid`.

    Raises:
        ArgumentError: If the POI is fixed or blinded, or if the fit is of weighted events.
    """
    require_float(n_toys, "n_toys")
    options = _make_options(result, n_toys, seed, device, client, progress)
    answer: ConfidenceInterval = convert_answer(
        _native.compute_interval(
            result._bind_likelihood(),
            require_poi(poi),
            require_float(level, "level"),
            options,
            require_bool(physical_limits, "physical_limits"),
        )
    )
    return answer
