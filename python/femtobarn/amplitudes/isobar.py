"""Isobar models of the decay of a scalar to three scalars."""

from collections.abc import Sequence
from typing import Any

from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import (
    Pair,
    require_complex,
    require_optional_value,
    require_pair,
)
from femtobarn.amplitudes.coefficients import CpCoefficient
from femtobarn.amplitudes.dalitz_plot import DalitzPlot, Veto
from femtobarn.amplitudes.line_shapes import LineShape
from femtobarn.amplitudes.model import AmplitudeModel, convert_efficiency, convert_vetoes
from femtobarn.stats.arguments import require_instance, require_int32, require_list, require_str
from femtobarn.stats.complex_expression import AnyValue
from femtobarn.stats.expression import Observable, Value
from femtobarn.stats.records import Record
from femtobarn.stats.shape import Shape, wrap_shape


class Wave(Record):
    """One term of an `Isobar`: coefficient x spin factor x barrier factors x line shape.

    Args:
        name: The name in results and messages, which must be unique in a model.
        line_shape: The dependence on the mass of the pair, such as a `BreitWigner`.
        pair: The ordered pair of the resonance's daughters, such as (2, 3). Reversing it multiplies
            the wave by (-1)^spin. A wave that does not depend on a pair needs none.
        spin: The spin of the resonance, from 0 to 10.
        coefficient: A complex number or formula, such as a `Cartesian` or a `Polar`; or a
            `CpCoefficient`.
        radius: The barrier radius of the resonance in 1/GeV, in place of the model's.
        parent_radius: The barrier radius of the parent in 1/GeV, in place of the model's.
        spin_factor: The form of the spin factor, in place of the model's.
        group: The name under which the wave is summed with others in fit fractions.
    """

    def __init__(
        self,
        name: str,
        line_shape: LineShape,
        pair: Pair | None = None,
        spin: int = 0,
        coefficient: "AnyValue | CpCoefficient" = 1,
        *,
        radius: Value | None = None,
        parent_radius: Value | None = None,
        spin_factor: str | None = None,
        group: str | None = None,
    ) -> None:
        owner = f"wave '{require_str(name, 'the name of a wave')}'"
        if not isinstance(coefficient, CpCoefficient):
            coefficient = require_complex(coefficient, f"{owner}: coefficient")
        if spin_factor is not None:
            spin_factor = require_str(spin_factor, f"{owner}: spin_factor")
        super().__init__(
            "Wave",
            name=name,
            line_shape=require_instance(line_shape, LineShape, f"{owner}: line_shape"),
            pair=None if pair is None else require_pair(pair, f"{owner}: pair"),
            spin=require_int32(spin, f"{owner}: spin"),
            coefficient=coefficient,
            radius=require_optional_value(radius, f"{owner}: radius"),
            parent_radius=require_optional_value(parent_radius, f"{owner}: parent_radius"),
            spin_factor=spin_factor,
            group=None if group is None else require_str(group, f"{owner}: group"),
        )

    @property
    def name(self) -> str:
        """The name."""
        return str(self._handle.fields["name"])


class Isobar(AmplitudeModel):
    """The density of a decay to three scalars: the efficiency times the squared sum of waves.

    Its observables are `plot.s12` and `plot.s13`. A fit leaves out and counts the events that are
    outside the boundary or in a veto.

    Args:
        plot: The phase space.
        waves: The waves. The coefficient of one must be fixed.
        convention: "goofit" or "laura". It selects the default spin factor, whether waves are
            normalised, and the treatment of a pole above the kinematic limit.
        radius: The barrier radius of the resonances, in 1/GeV.
        parent_radius: The barrier radius of the parent, in 1/GeV. 0 means no barrier.
        spin_factor: "goofit", "zemach", "zemach_parent_frame", "covariant" or "legendre". The
            default is "goofit" for GooFit's convention and "zemach" for Laura++'s.
        efficiency: A formula of the plot's observables, a `DalitzMap`, a histogram with named axes,
            a shape whose density is the efficiency, or a `Sample` of accepted simulated events.
        vetoes: Mass windows that are removed from the plot, such as `[((2, 3), 0.475, 0.505)]`, in
            GeV.
        normalise_waves: Whether the square of each wave integrates to 1. By default it does only in
            Laura++'s convention.
        symmetrise: Whether each wave is summed over the permutations of `plot.identical`.
        require_fixed_coefficient: Whether to refuse a model without a fixed coefficient. Set it to
            False if something else sets the phase and the scale, such as the argument `fixed` of
            the fit, or the other amplitude of a `Mixing` model.

    Raises:
        ArgumentError: No coefficient is fixed, or a wave is forbidden or has an unphysical value.
    """

    def __init__(
        self,
        plot: DalitzPlot,
        waves: Sequence[Wave],
        convention: str = "goofit",
        radius: Value = 1.5,
        parent_radius: Value = 0.0,
        spin_factor: str | None = None,
        efficiency: Any = None,
        vetoes: Sequence[Veto | tuple[Pair, float, float]] | None = (),
        normalise_waves: bool | None = None,
        symmetrise: bool = True,
        require_fixed_coefficient: bool = True,
    ) -> None:
        super().__init__(
            "Isobar",
            plot=require_instance(plot, DalitzPlot, "plot"),
            waves=[
                require_instance(w, Wave, "each of waves") for w in require_list(waves, "waves")
            ],
            convention=convention,
            radius=radius,
            parent_radius=parent_radius,
            spin_factor=spin_factor,
            efficiency=convert_efficiency(efficiency, plot),
            vetoes=convert_vetoes(vetoes),
            normalise_waves=normalise_waves,
            symmetrise=symmetrise,
            require_fixed_coefficient=require_fixed_coefficient,
        )

    @property
    def plot(self) -> DalitzPlot:
        """The phase space."""
        plot: DalitzPlot = self.arguments["plot"]
        return plot

    @property
    def waves(self) -> list[Wave]:
        """The waves."""
        return list(self.arguments["waves"])

    def conjugate(self, exchange: Pair | None = None) -> "Isobar":
        """Create the model of the CP-conjugate decay.

        Each `CpCoefficient` takes its other value. All other parameters, the efficiency and the
        vetoes stay the same.

        Args:
            exchange: For a final state that is its own conjugate, the two particles that CP
                exchanges. The waves are then mirrored: (2, 3) turns A(s12, s13) into A(s13, s12).
                By default each particle keeps its number, as for a charged parent.

        Returns:
            The conjugate model, on the same plot.
        """
        pair = None if exchange is None else require_pair(exchange, "exchange")
        conjugate = wrap_shape(_native.conjugate_isobar(self._handle, pair))
        return require_instance(conjugate, Isobar, "the conjugate")

    def __repr__(self) -> str:
        names = ", ".join(wave.name for wave in self.waves)
        return f"{super().__repr__().removesuffix('>')} and the waves {names}>"


class ChargePair(Shape):
    """The decays of a particle and of its antiparticle, with one normalisation.

    The numbers of events of the two charges therefore measure the total CP asymmetry. The charge is
    an observable of this shape with the range [-1, 1], so a background needs a factor in it, such
    as `stats.Uniform(charge)`.

    Args:
        model_plus: The amplitude model of the events with charge +1.
        model_minus: The model of those with charge -1, with the same phase space and vetoes.
        charge: The observable, or the name of the column, that holds +1 or -1.
    """

    def __init__(self, model_plus: Shape, model_minus: Shape, charge: Observable | str) -> None:
        super().__init__(
            "ChargePair",
            model_plus=model_plus,
            model_minus=model_minus,
            charge=charge.name if isinstance(charge, Observable) else charge,
        )

    @property
    def charge(self) -> Observable:
        """The observable of the charge."""
        return self.observables[-1]
