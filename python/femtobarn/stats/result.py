"""The result of a fit, with its intervals, scans and tests."""

import functools
import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import stats as _native
from femtobarn.stats.arguments import (
    require_float,
    require_float_list,
    require_int32,
    require_list,
    require_str,
)
from femtobarn.stats.expression import Expr, Value, to_native
from femtobarn.stats.likelihood import Likelihood
from femtobarn.stats.named_matrix import NamedMatrix
from femtobarn.stats.tasks import map_shards


class GoodnessOfFit(NamedTuple):
    """The result of a chi-square test.

    Attributes:
        chi2: The test statistic.
        ndf: The number of degrees of freedom.
        p_value: The probability of a larger chi-square if the model is true.
    """

    chi2: float
    ndf: int
    p_value: float


class Estimate(NamedTuple):
    """A function of the parameters at the minimum, in that function's unit.

    Attributes:
        value: The function at the fitted parameters.
        error: Its standard deviation, propagated linearly from the covariance.
    """

    value: float
    error: float


class Estimates(NamedTuple):
    """Several functions of the parameters at the minimum.

    Attributes:
        values: The functions at the fitted parameters.
        errors: Their standard deviations.
        covariance: The covariance matrix between them.
    """

    values: NDArray[np.float64]
    errors: NDArray[np.float64]
    covariance: NDArray[np.float64]


class MinosInterval(tuple[float, float]):
    """A profile-likelihood interval: the pair (lower, upper) of offsets from the fitted value.

    An end is "at limit" if the profile reaches a parameter limit, or the boundary of the region in
    which the PDF is non-negative, before it has risen enough.

    Attributes:
        lower_at_limit: Whether the lower end is at a limit.
        upper_at_limit: Whether the upper end is at a limit.
    """

    lower_at_limit: bool
    upper_at_limit: bool

    def __new__(
        cls, lower: float, upper: float, lower_at_limit: bool = False, upper_at_limit: bool = False
    ) -> "MinosInterval":
        """Create the pair. The flags are attributes only, so that it unpacks into two numbers."""
        interval = super().__new__(cls, (lower, upper))
        interval.lower_at_limit, interval.upper_at_limit = lower_at_limit, upper_at_limit
        return interval

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.lower, self.upper

    @property
    def lower(self) -> float:
        """The offset of the lower end, which is not positive."""
        return self[0]

    @property
    def upper(self) -> float:
        """The offset of the upper end."""
        return self[1]

    def __repr__(self) -> str:
        lower_note, upper_note = (
            " at limit" if flag else "" for flag in (self.lower_at_limit, self.upper_at_limit)
        )
        return f"({self.lower!r}{lower_note}, {self.upper!r}{upper_note})"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The result of a fit. It keeps its likelihood, and so the data, for its methods.

    Values, errors and offsets are in the unit in which the model uses each parameter.

    Attributes:
        valid: Whether the fit converged at a non-negative PDF, with a positive-definite covariance
            and verified integrals. A parameter may be at a limit.
        converged: Whether the minimiser reached a minimum.
        at_limit: Whether `parameters_at_limit` has an entry.
        positive_definite: Whether the covariance is positive definite.
        problem: Why the fit is not valid; empty if it is.
        nll: The negative log-likelihood (NLL) at the minimum.
        edm: The estimated distance to the minimum, as a delta NLL.
        events: The number of events in range.
        excluded: The number of events outside the range.
        weighted: Whether the data have weights, for which the errors are corrected.
        evaluations: The number of evaluations of the likelihood.
        device: Where the likelihood was evaluated.
        values: The fitted values by name, including the fixed parameters.
        errors: The standard deviations by name: 0 for a fixed parameter, and NaN for one that the
            data do not determine.
        covariance: The covariance matrix, in the order of `names`. It can be indexed by name too.
        fixed: The names of the fixed parameters.
        blinded: The names of the blinded parameters.
        parameters_at_limit: The parameters that are at a limit, or restricted by the condition that
            the PDF is non-negative, and the tail exponents that diverge to infinity. The error of
            each is the longer side of its profile interval.
        excluded_by_category: The number of rows whose category the model lacks.
        is_event_count_blinded: Whether `events` would reveal a blinded yield. The count is then
            neither printed nor saved, and is 0 in a loaded result.
        is_excluded_count_blinded: Whether `excluded` could reveal the count in a blind window. The
            count is then neither printed nor saved, and is 0 in a loaded result.
        likelihood: The minimised likelihood. None if the result was loaded from a file, or is the
            unpickled copy of a distributed fit.
    """

    valid: bool
    converged: bool
    at_limit: bool
    positive_definite: bool
    problem: str
    nll: float
    edm: float
    events: int
    excluded: int
    weighted: bool
    evaluations: int
    device: str
    values: Mapping[str, float]
    errors: Mapping[str, float]
    covariance: NamedMatrix
    fixed: Sequence[str]
    blinded: Sequence[str]
    parameters_at_limit: Sequence[str]
    excluded_by_category: int
    is_event_count_blinded: bool
    is_excluded_count_blinded: bool
    likelihood: Likelihood | None = field(kw_only=True)
    _handle: _native.Result = field(kw_only=True)

    @property
    def names(self) -> list[str]:
        """The names of the parameters, in the order of the matrices."""
        return list(self.values)

    @property
    def correlation(self) -> NamedMatrix:
        """The correlation matrix, also by name as `["a", "b"]`; 0 for fixed parameters."""
        return NamedMatrix(self._handle.correlation(), self.names)

    @overload
    def evaluate(self, function: Value) -> Estimate: ...
    @overload
    def evaluate(self, function: Sequence[Value]) -> Estimates: ...
    def evaluate(self, function: Value | Sequence[Value]) -> Estimate | Estimates:
        """Evaluate a function of the parameters, and propagate the covariance by its gradient.

        Parameters are matched by name, so a loaded result serves too.

        Args:
            function: An expression of parameters, or a list of them.

        Returns:
            The value and the error or, for a list, their arrays and the covariance matrix. An error
            is NaN if it depends on a parameter that the data do not determine.

        Raises:
            ArgumentError: If `function` has an observable, a blinded parameter, or a free parameter
                that the result lacks.
        """
        if isinstance(function, Expr | float | int):
            values, errors, _ = self._handle.evaluate_all([to_native(function)])
            return Estimate(float(values[0]), float(errors[0]))
        functions = [to_native(entry) for entry in require_list(function, "function")]
        return Estimates(*self._handle.evaluate_all(functions))

    def _bind_likelihood(self) -> _native.Result:
        """Return the native result, bound to its likelihood."""
        if self.likelihood is None:
            return self._handle
        return self._handle.copy_with_likelihood(self.likelihood._handle)

    def _compute_in_shards(
        self, client: Any, key_prefix: str, job: Callable[..., NDArray[np.float64]], points: int
    ) -> NDArray[np.float64]:
        """Interleave the shards of `job(shard_index, shard_count)`, each a strided slice."""
        if client is None or self.likelihood is None or self.likelihood._is_distributed:
            return job(0, 1)
        shards = map_shards(client, key_prefix, job, points)
        interleaved = np.empty((points, *shards[0].shape[1:]))
        for k, shard in enumerate(shards):
            interleaved[k :: len(shards)] = shard
        return interleaved

    def minos(self, name: str, sigmas: float = 1) -> MinosInterval:
        """Compute a profile-likelihood (Minos) interval.

        Args:
            name: A free parameter.
            sigmas: The size of the interval in standard deviations: it ends at a delta NLL of
                sigmas^2 / 2.

        Returns:
            The offsets of the ends from the fitted value. If a limit is reached first, the offset
            is that of the limit, and is flagged.

        Raises:
            Error: If the profile finds a lower minimum, or does not converge.
        """
        return MinosInterval(
            *self._bind_likelihood().minos(
                require_str(name, "name"), require_float(sigmas, "sigmas")
            )
        )

    def scan(self, name: str, points: ArrayLike, *, client: Any = None) -> NDArray[np.float64]:
        """Scan the profile likelihood of one parameter.

        Args:
            name: A free parameter.
            points: The values at which to fix that parameter.
            client: A Dask client. Its workers divide the points, and each gets a copy of the data.

        Returns:
            The delta NLL at each point, minimised over all other parameters.

        Raises:
            Error: If the profile finds a lower minimum, or does not converge.
        """
        grid = require_float_list(points, "points")
        job = functools.partial(self._scan_shard, require_str(name, "name"), grid)
        return self._compute_in_shards(client, "scan", job, len(grid))

    def _scan_shard(
        self, name: str, grid: list[float], shard_index: int, shard_count: int
    ) -> NDArray[np.float64]:
        return np.array(self._bind_likelihood().scan(name, grid[shard_index::shard_count]))

    def contour(
        self, x: str, y: str, level: float = 0.683, points: int = 40, *, client: Any = None
    ) -> NDArray[np.float64]:
        """Compute the contour of a two-dimensional profile-likelihood confidence region.

        Args:
            x: A free parameter.
            y: Another free parameter.
            level: The probability that the region contains both true values.
            points: The number of points, from 3 to 10,000.
            client: A Dask client. Its workers divide the points, and each gets a copy of the data.

        Returns:
            An array of shape (points, 2) with the values of `x` and `y`.
        """
        arguments = (
            require_str(x, "x"),
            require_str(y, "y"),
            require_float(level, "level"),
            require_int32(points, "points"),
        )
        job = functools.partial(self._contour_shard, *arguments)
        return self._compute_in_shards(client, "contour", job, arguments[-1])

    def _contour_shard(self, *arguments: Any) -> NDArray[np.float64]:
        return np.array(self._bind_likelihood().contour(*arguments))

    def significance(self, name: str, null: float = 0) -> float:
        """Compute a likelihood-ratio significance.

        Args:
            name: A free parameter that is not blinded.
            null: Its value under the null hypothesis.

        Returns:
            sqrt(2 delta NLL) in standard deviations; negative if the fitted value is below `null`.
        """
        return self._bind_likelihood().significance(
            require_str(name, "name"), require_float(null, "null")
        )

    def goodness_of_fit(self, bins: int = 0) -> GoodnessOfFit:
        """Test the model by a chi-square, over bins merged until each expects 10 effective events.

        Args:
            bins: The number of bins along each observable of an unbinned fit. 0 selects about
                2 n^0.4 bins in all for n events.

        Returns:
            The chi-square, its degrees of freedom and its p-value.

        Raises:
            ArgumentError: If no degree of freedom remains, or if the fit is distributed.
        """
        return GoodnessOfFit(*self._bind_likelihood().goodness_of_fit(require_int32(bins, "bins")))

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the result, without its data, as a versioned text file.

        Args:
            path: The file to write.
            force: Whether to replace an existing file.
        """
        from femtobarn import files

        with files.write_atomically(path, force=force) as temporary_path:
            temporary_path.write_text(self._handle.serialize(), encoding="utf-8")

    @staticmethod
    def load(path: str | Path) -> "Result":
        """Read a result that any release has saved.

        Args:
            path: The file to read.

        Returns:
            The result, without a likelihood.
        """
        from femtobarn import files

        with files.convert_os_errors():
            serialized = Path(path).read_text(encoding="utf-8-sig")
        return from_native(_native.Result.deserialize(serialized), None)

    def __reduce__(self) -> tuple[Any, ...]:
        is_local = self.likelihood is not None and not self.likelihood._is_distributed
        likelihood = self.likelihood if is_local else None
        return _unpickle_result, (self._handle.serialize(), self.events, self.excluded, likelihood)

    def __repr__(self) -> str:
        return self._handle.format_table()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


_NATIVE_FIELD_NAMES = [entry.name for entry in fields(Result) if not entry.kw_only]
_get_native_fields = attrgetter(*_NATIVE_FIELD_NAMES)


def from_native(native: _native.Result, likelihood: Likelihood | None) -> Result:
    """Return the Python form of a native result."""
    # The constructor of a frozen dataclass would take a twentieth of a small fit's time.
    result = object.__new__(Result)
    attributes = vars(result)
    attributes.update(zip(_NATIVE_FIELD_NAMES, _get_native_fields(native), strict=True))
    attributes["covariance"] = NamedMatrix(attributes["covariance"], list(attributes["values"]))
    attributes.update(likelihood=likelihood, _handle=native)
    return result


def _unpickle_result(
    serialized: str, events: int, excluded: int, likelihood: Likelihood | None
) -> Result:
    """Unpickle a result. The counts come separately because `serialized` omits blinded ones."""
    native = _native.Result.deserialize(serialized)
    native.events, native.excluded = events, excluded
    return from_native(native, likelihood)
