"""The phase space of a three-body decay, and vetoes and maps on it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from numpy.typing import ArrayLike

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import Pair, require_pair, require_particles
from femtobarn.stats.arguments import (
    require_float,
    require_host_array,
    require_instance,
    require_list,
    require_named_items,
    require_str,
)
from femtobarn.stats.expression import Expr, Observable, from_native, wrap_observables
from femtobarn.stats.records import Record


class DalitzPlot(Record):
    """The phase space of a decay to three particles, which is flat in s12 and s13.

    Its kinematic quantities are formulas of those two observables, for use in efficiencies,
    backgrounds and plots. They are meaningful only inside the boundary.

    Args:
        parent_mass: The mass of the decaying particle, in GeV.
        masses: The masses of the particles 1, 2 and 3, in GeV.
        identical: The numbers of two or three identical particles, such as (1, 2). Each wave is
            summed over their permutations.
        observables: The two observables that hold s12 and s13, in GeV^2. Their ranges must contain
            the plot. By default they are named "s12" and "s13", and span the kinematic limits.

    Raises:
        ArgumentError: The decay is kinematically impossible, or identical particles differ in mass.
    """

    def __init__(
        self,
        parent_mass: float,
        masses: ArrayLike,
        identical: Sequence[int] | None = None,
        observables: Sequence[Observable] | None = None,
    ) -> None:
        if observables is not None:
            observables = [
                require_instance(x, Observable, "each of observables")
                for x in require_list(observables, "observables")
            ]
        super().__init__(
            "DalitzPlot",
            parent_mass=require_float(parent_mass, "parent_mass"),
            masses=require_host_array(masses, "masses"),
            identical=None if identical is None else require_particles(identical, "identical"),
            observables=observables or None,
        )
        self._plot = _native.DalitzPlot(self._handle)

    @cached_property
    def _plot(self) -> _native.DalitzPlot:
        return _native.DalitzPlot(self._handle)

    @property
    def parent_mass(self) -> float:
        """The mass of the decaying particle, in GeV."""
        return self._plot.parent_mass

    @property
    def masses(self) -> tuple[float, ...]:
        """The masses of the particles 1, 2 and 3, in GeV."""
        return tuple(self._plot.masses)

    @property
    def identical(self) -> tuple[int, ...]:
        """The numbers of the identical particles."""
        return tuple(self._plot.identical)

    @cached_property
    def s12(self) -> Observable:
        """The squared mass of the particles 1 and 2, in GeV^2."""
        return wrap_observables([self._plot.s12])[0]

    @cached_property
    def s13(self) -> Observable:
        """The squared mass of the particles 1 and 3, in GeV^2."""
        return wrap_observables([self._plot.s13])[0]

    @property
    def s23(self) -> Expr:
        """The squared mass of the particles 2 and 3, in GeV^2, as a formula of `s12` and `s13`."""
        return from_native(self._plot.s23)

    @property
    def is_inside(self) -> Expr:
        """A formula that is 1 inside the kinematic boundary and 0 outside."""
        return from_native(self._plot.is_inside)

    def get_mass_range(self, pair: Pair) -> tuple[float, float]:
        """Return the limits of the mass of two particles, in GeV.

        Args:
            pair: The numbers of the particles, such as (1, 2).
        """
        return self._plot.get_mass_range(require_pair(pair))

    def get_squared_mass(self, pair: Pair) -> Expr:
        """Return the squared mass of two particles, in GeV^2.

        Args:
            pair: The numbers of the particles, such as (1, 2).
        """
        return from_native(self._plot.get_squared_mass(require_pair(pair)))

    def get_breakup_momentum(self, pair: Pair) -> Expr:
        """Return the momentum q of two particles in their rest frame, in GeV.

        Args:
            pair: The numbers of the particles, such as (1, 2).
        """
        return from_native(self._plot.get_breakup_momentum(require_pair(pair)))

    def get_bachelor_momentum(self, pair: Pair) -> Expr:
        """Return the momentum p of the third particle in the rest frame of a pair, in GeV.

        Args:
            pair: The numbers of the particles, such as (1, 2).
        """
        return from_native(self._plot.get_bachelor_momentum(require_pair(pair)))

    def get_cos_helicity(self, pair: Pair) -> Expr:
        """Return the cosine of the angle between i and the third particle, in the frame of (i, j).

        Args:
            pair: The ordered pair (i, j).
        """
        return from_native(self._plot.get_cos_helicity(require_pair(pair)))

    def get_m_prime(self, pair: Pair = (1, 2)) -> Expr:
        """Return the mass coordinate of the square Dalitz plot, from 0 to 1.

        Args:
            pair: The ordered pair that defines the square plot.
        """
        return from_native(self._plot.get_m_prime(require_pair(pair)))

    def get_theta_prime(self, pair: Pair = (1, 2)) -> Expr:
        """Return the angular coordinate of the square Dalitz plot, from 0 to 1.

        Args:
            pair: The ordered pair that defines the square plot.
        """
        return from_native(self._plot.get_theta_prime(require_pair(pair)))

    def get_square_jacobian(self, pair: Pair = (1, 2)) -> Expr:
        """Return the area in s12 and s13 per area of the square Dalitz plot, in GeV^4.

        Args:
            pair: The ordered pair that defines the square plot.
        """
        return from_native(self._plot.get_square_jacobian(require_pair(pair)))


class Veto(Record):
    """A window in the invariant mass of some particles, in which the efficiency is 0.

    A model also takes the tuple `(particles, lower, upper)` in its place.

    Args:
        particles: The numbers of the particles, such as (2, 3).
        lower: The lower end of the window, in GeV (not squared).
        upper: The upper end of the window, in GeV.
    """

    def __init__(self, particles: Sequence[int], lower: float, upper: float) -> None:
        super().__init__(
            "Veto",
            particles=require_particles(particles, "a veto's particles"),
            lower=require_float(lower, "a veto's lower end"),
            upper=require_float(upper, "a veto's upper end"),
        )


class DalitzMap(Record):
    """A function on the plain or the square Dalitz plot, given by its values on a grid of bins.

    Args:
        values: The non-negative value in each bin, as an array with one dimension for each axis.
            NaN marks a bin without information, which takes the mean of its neighbours.
        edges: The ascending bin edges of the two axes by name, in the order of the dimensions. The
            names are two of "s12", "s13" and "s23", in GeV^2, or "m_prime" and "theta_prime".
        pair: The ordered pair that defines the square plot.
        interpolation: "constant" in each bin; or "linear" or "cubic" between the bin centres.

    Raises:
        ArgumentError: An axis is unknown, or a value is negative or infinite.
    """

    def __init__(
        self,
        values: ArrayLike,
        edges: Mapping[str, ArrayLike],
        pair: Pair = (1, 2),
        interpolation: str = "constant",
    ) -> None:
        axes = [
            (name, require_host_array(axis, f"the edges of '{name}'"))
            for name, axis in require_named_items(edges, "edges")
        ]
        if len(axes) != 2:
            raise ArgumentError(f"edges has {len(axes)} axes; a DalitzMap needs two")
        shape = tuple(len(axis) - 1 for _, axis in axes)
        super().__init__(
            "DalitzMap",
            values=require_host_array(values, "values", shape).ravel(),
            first_axis=axes[0][0],
            first_edges=axes[0][1],
            second_axis=axes[1][0],
            second_edges=axes[1][1],
            pair=require_pair(pair),
            interpolation=require_str(interpolation, "interpolation"),
        )
        _native.DalitzMap(self._handle)  # validates the fields

    def make_expression(self, plot: DalitzPlot) -> Expr:
        """Return the map as a formula of s12 and s13, without a Jacobian; 0 outside the edges.

        Args:
            plot: The phase space.
        """
        native_plot = require_instance(plot, DalitzPlot, "plot")._plot
        return from_native(_native.DalitzMap(self._handle).make_expression(native_plot))
