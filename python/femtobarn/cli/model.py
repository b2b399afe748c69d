"""Builds the model of `femtobarn fit`: names its parameters, and applies the user's options."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from femtobarn import stats
from femtobarn._native import graph as _native_graph
from femtobarn._native import stats as _native
from femtobarn.cli.flags import OptionError
from femtobarn.cli.model_text import PEAKS, Term
from femtobarn.cli.parameter_options import ParameterOptions
from femtobarn.stats.expression import Value

Limits = tuple[float, float]

_UNLIMITED = (-math.inf, math.inf)
_NON_NEGATIVE = (0.0, math.inf)
_CHEBYSHEV_LIMITS = (-2.0, 2.0)  # they hold for every series that is non-negative on the range

#: The start and the limits of each parameter of a Crystal Ball's tail.
_TAIL_DEFAULTS = {"alpha": (1.5, (0.1, 10.0)), "n": (3.0, (0.5, 100.0))}


@dataclass(frozen=True)
class ModelRequest:
    """The model that the user asked for.

    Attributes:
        tree: The parsed text of --model.
        options: The settings of --set, --limit and --fix.
        support: The interval of --support.
    """

    tree: Term
    options: ParameterOptions
    support: Limits | None = None


class Model:
    """The shape for a request. The outermost sum has yields, and inner sums have fractions.

    Args:
        request: The model that the user asked for.
        x: The observable, with the fit range.
        estimates: The parameters with the starts and limits that the peak search has found.
            Without them, the model is the input of that search. A parameter that `--fix NAME`
            fixes at its estimate is then still free.
        power_starts: The starts of the coefficients of each `polynomial`, by name. Without them it
            is built as a Chebyshev series, which is the same family and well conditioned.

    Attributes:
        shape: The model.
        labels: The labels of the outermost sum's components.
        polynomials: The names of the coefficients of each `polynomial`, from c0 on.
    """

    def __init__(
        self,
        request: ModelRequest,
        x: stats.Observable,
        estimates: Sequence[_native_graph.Parameter] | None = None,
        power_starts: Mapping[str, float] | None = None,
    ) -> None:
        self._options, self._support, self._x = request.options, request.support, x
        self._is_final = estimates is not None
        self._estimates = {parameter.name: parameter for parameter in estimates or ()}
        self._power_starts = power_starts
        self._names: list[str] = []
        self.labels: list[str] = []
        self.polynomials: list[list[str]] = []
        self.shape = self._build_root(request.tree)
        if unknown_names := self._options.names - set(self._names):
            raise OptionError(
                f"no parameter {min(unknown_names)!r}; the model has {', '.join(self._names)}"
            )

    def _get_next_name(self, stem: str) -> str:
        """Return the first of stem, stem_2, stem_3 and so on that is not in use."""
        names = (stem if k == 1 else f"{stem}_{k}" for k in itertools.count(1))
        return next(name for name in names if name not in self._names)

    def _reserve_name(self, stem: str) -> str:
        self._names.append(self._get_next_name(stem))
        return self._names[-1]

    def _make_parameter(
        self, stem: str, start: float, limits: Limits, *, is_estimated: bool = True
    ) -> stats.Parameter:
        """Return the next parameter named after `stem`, with the user's options applied.

        `start` and `limits` are the defaults. `is_estimated` says whether `--fix NAME` refers to
        the search's estimate, as opposed to `start`.
        """
        name, options = self._reserve_name(stem), self._options
        is_start_known = self._is_final or name in options.starts or not is_estimated
        is_fixed = name in options.fixed_names and is_start_known
        if estimate := self._estimates.get(name):
            start, limits = estimate.start, (estimate.lower, estimate.upper)
        lower, upper = limits = options.limits.get(name, _UNLIMITED if is_fixed else limits)
        if not lower < upper:
            raise OptionError(f"--limit {name}: {lower:g} is not below {upper:g}")
        if name in options.starts and not estimate:
            start = options.starts[name]
            if not lower <= start <= upper:
                raise OptionError(
                    f"{name} starts at {start:g}, outside its limits {lower:g} to {upper:g}; "
                    f"change the start, or the limits with --limit {name}=LOW:HIGH"
                )
        start = _native.move_inside_limits(start, limits)
        return stats.Parameter(name, start, lower, upper, fixed=is_fixed)

    def _build_root(self, tree: Term) -> stats.Shape:
        if tree.kind != "sum":
            return self._build_term(tree, is_resolution=False)
        shapes = [self._build_term(term, is_resolution=False) for term in tree.parts]
        yields = [
            self._make_parameter(f"n_{_get_first_leaf(term).kind}", 1, _NON_NEGATIVE)
            for term in tree.parts
        ]
        self.labels = [parameter.name.removeprefix("n_") for parameter in yields]
        return stats.Sum(shapes, yields=yields)

    def _build_term(self, term: Term, *, is_resolution: bool) -> stats.Shape:
        if term.kind in PEAKS:
            return self._build_peak(term.kind, is_resolution=is_resolution)
        if not term.parts:
            return self._build_background(term)
        if term.kind == "convolve":
            shape = self._build_term(term.parts[0], is_resolution=is_resolution)
            resolution = self._build_term(term.parts[1], is_resolution=True)
            support = None if is_resolution else self._support
            return stats.Convolution(shape, resolution, support=support)
        shapes = [self._build_term(part, is_resolution=is_resolution) for part in term.parts]
        if term.kind == "product":
            return stats.Product(shapes)
        fractions = [
            self._make_parameter("fraction", 1 / len(shapes), (0, 1), is_estimated=False)
            for _ in shapes[1:]
        ]
        return stats.Sum(shapes, fractions=fractions)

    def _build_peak(self, kind: str, *, is_resolution: bool) -> stats.Shape:
        x = self._x
        mean: Value = 0.0
        if not is_resolution:
            stem = "mass" if kind == "relbreitwigner" else "mean"
            mean = self._make_parameter(stem, (x.lower + x.upper) / 2, (x.lower, x.upper))

        def make_width(stem: str) -> stats.Parameter:
            return self._make_parameter(stem, x.upper - x.lower, _NON_NEGATIVE)

        match kind:
            case "gaussian":
                return stats.Gaussian(x, mean, make_width("sigma"))
            case "breitwigner":
                return stats.BreitWigner(x, mean, make_width("width"))
            case "relbreitwigner" if not is_resolution:
                return stats.RelativisticBreitWigner(x, mean, make_width("width"))
            case "voigt":
                return stats.Voigtian(x, mean, make_width("width"), make_width("sigma"))
            case "crystalball":
                return stats.CrystalBall(x, mean, make_width("sigma"), *self._make_tail(""))
            case "doublecrystalball":
                sigma = make_width("sigma")
                tails = *self._make_tail("_left"), *self._make_tail("_right")
                return stats.DoubleCrystalBall(x, mean, sigma, *tails)
        raise OptionError(f"{kind} cannot be a resolution; make it the first shape of convolve")

    def _make_tail(self, suffix: str) -> tuple[stats.Parameter, stats.Parameter]:
        """Return alpha and n of a Crystal Ball's tail, with `suffix` appended to their names."""
        start, (lower, upper) = _TAIL_DEFAULTS["alpha"]
        if not suffix and self._is_tail_on_right(self._get_next_name("alpha")):
            start, lower, upper = -start, -upper, -lower
        return (
            self._make_parameter(f"alpha{suffix}", start, (lower, upper), is_estimated=False),
            self._make_parameter(f"n{suffix}", *_TAIL_DEFAULTS["n"], is_estimated=False),
        )

    def _is_tail_on_right(self, alpha_name: str) -> bool:
        _, upper = self._options.limits.get(alpha_name, _UNLIMITED)
        return self._options.starts.get(alpha_name, 1) < 0 or upper <= 0

    def _build_background(self, term: Term) -> stats.Shape:
        if term.kind == "exponential":
            return stats.Exponential(self._x, self._make_parameter("slope", 0, _UNLIMITED))
        stems = [f"c{order}" for order in range(term.degree + 1)]
        if term.kind == "polynomial":
            return self._build_polynomial(stems)
        series = [
            self._make_parameter(stem, 0, _CHEBYSHEV_LIMITS, is_estimated=False)
            for stem in stems[1:]
        ]
        return stats.Chebyshev(self._x, series)

    def _build_polynomial(self, stems: Sequence[str]) -> stats.Shape:
        names = [self._get_next_name(stem) for stem in stems]
        self.polynomials.append(names)
        if (starts := self._power_starts) is None:
            # The user's options concern the powers of x, so they do not apply to this series.
            self._names += names
            starts = {name: estimate.start for name, estimate in self._estimates.items()}
            series = [
                stats.Parameter(name, starts.get(name, 0), *_CHEBYSHEV_LIMITS) for name in names[1:]
            ]
            return stats.Chebyshev(self._x, series)
        for name in names:
            self._estimates.pop(name, None)
        # The scale of a density is arbitrary, so c0 is fixed.
        self._names.append(names[0])
        constant = self._options.starts.get(names[0], starts[names[0]])
        coefficients = [
            self._make_parameter(stem, abs(constant) * starts[name], _UNLIMITED)
            for stem, name in zip(stems[1:], names[1:], strict=True)
        ]
        return stats.Polynomial(
            self._x, [stats.Parameter(names[0], constant, fixed=True), *coefficients]
        )


def _get_first_leaf(term: Term) -> Term:
    return _get_first_leaf(term.parts[0]) if term.parts else term
