"""Decays of a scalar to four scalars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import (
    Pair,
    require_complex,
    require_pair,
    require_particles,
    require_value,
)
from femtobarn.amplitudes.coefficients import CpCoefficient
from femtobarn.amplitudes.dalitz_plot import Veto
from femtobarn.amplitudes.line_shapes import LineShape
from femtobarn.amplitudes.model import AmplitudeModel, convert_efficiency, convert_vetoes
from femtobarn.stats.arguments import (
    Values,
    require_float,
    require_float_list,
    require_float_mapping,
    require_host_array,
    require_instance,
    require_list,
    require_str,
)
from femtobarn.stats.complex_expression import AnyValue
from femtobarn.stats.expression import (
    Expr,
    Observable,
    Value,
    from_native,
    to_native,
    wrap_observables,
)
from femtobarn.stats.formula_text import parse
from femtobarn.stats.records import Record
from femtobarn.stats.shape import wrap_shape

_SUBSYSTEMS = ("12", "13", "14", "23", "24", "34", "123", "124", "134", "234")


def _list_groups(groups: Any, name: str) -> list[Any]:
    """Return a list of groups of particles. None is no group, and a flat list is one."""
    items = [] if groups is None else require_list(groups, name)
    return [items] if items and not np.iterable(items[0]) else items


class FourBodyPhaseSpace(Record):
    """The phase space of a decay to four particles.

    `compute_invariants` derives its five observables from four-momenta.

    Args:
        parent_mass: The mass of the decaying particle, in GeV.
        masses: The masses of the particles 1 to 4, in GeV.
        identical: A group of identical particles, such as (2, 4), or several, such as
            [(1, 3), (2, 4)]. Each wave is summed over their permutations.

    Raises:
        ArgumentError: The decay is kinematically impossible, or identical particles differ in mass.
    """

    def __init__(
        self,
        parent_mass: float,
        masses: ArrayLike,
        identical: Sequence[int] | Sequence[Sequence[int]] | None = None,
    ) -> None:
        self._handle = _native.make_four_body_phase_space(
            require_float(parent_mass, "parent_mass"),
            require_float_list(masses, "masses", 4),
            [require_particles(x, "identical") for x in _list_groups(identical, "identical")],
        )

    @property
    def parent_mass(self) -> float:
        """The mass of the decaying particle, in GeV."""
        return float(self.arguments["parent_mass"])

    @property
    def masses(self) -> tuple[float, ...]:
        """The masses of the particles 1 to 4, in GeV."""
        return tuple(map(float, self.arguments["masses"]))

    @property
    def identical(self) -> list[tuple[int, ...]]:
        """The groups of identical particles."""
        species = self.arguments["species"]
        groups = [np.flatnonzero(species == value) + 1 for value in np.unique(species)]
        return [tuple(group.tolist()) for group in groups if len(group) > 1]

    @property
    def observables(self) -> list[Observable]:
        """The observables m12, m34, cos12, cos34 and phi."""
        return wrap_observables(_native.list_four_body_observables(self._handle))

    @property
    def m12(self) -> Observable:
        """The mass of the particles 1 and 2, in GeV."""
        return self.observables[0]

    @property
    def m34(self) -> Observable:
        """The mass of the particles 3 and 4, in GeV."""
        return self.observables[1]

    @property
    def cos12(self) -> Observable:
        """The cosine of the angle of particle 1 to its pair's direction, in the pair's frame."""
        return self.observables[2]

    @property
    def cos34(self) -> Observable:
        """The cosine of the angle of particle 3 to its pair's direction, in the pair's frame."""
        return self.observables[3]

    @property
    def phi(self) -> Observable:
        """The azimuth from particle 4 to particle 1 about the direction of (1, 2), in radians."""
        return self.observables[4]

    def get_squared_mass(self, particles: Sequence[int]) -> Expr:
        """Get an invariant mass as a formula of the observables.

        Args:
            particles: The numbers of two or three different particles.

        Returns:
            Their squared mass, in GeV^2.
        """
        numbers = require_particles(particles, "particles")
        return from_native(_native.get_four_body_squared_mass(self._handle, numbers))

    def get_measure(self) -> Expr:
        """Get the density of phase space in the observables.

        Returns:
            The product p q12 q34 of the three breakup momenta, in GeV^3; 0 outside the boundary.
        """
        return from_native(_native.get_four_body_measure(self._handle))

    def __repr__(self) -> str:
        return f"FourBodyPhaseSpace({self.parent_mass}, {self.masses}, identical={self.identical})"


class TabulatedBreitWigner(LineShape):
    """The line shape 1 / (m0^2 - s - i m0 Gamma(m)) of a `FourBodyWave`, with a tabulated width.

    Gamma is a cubic spline through the table, scaled to `width` at the pole mass.

    Args:
        mass: The pole mass m0, in GeV.
        width: The width at the pole mass, in GeV.
        table: Ascending masses in GeV, and the width at each in any unit, as
            `compute_running_width` returns them. They must cover the pole and the wave's masses.
    """

    def __init__(self, mass: Value, width: Value, table: Sequence[ArrayLike]) -> None:
        columns = require_list(table, "table")
        if len(columns) != 2:
            raise ArgumentError(f"table has {len(columns)} entries; it must be (masses, widths)")
        super().__init__(
            "TabulatedBreitWigner",
            mass=require_value(mass, "TabulatedBreitWigner's mass"),
            width=require_value(width, "TabulatedBreitWigner's width"),
            masses=require_host_array(columns[0], "the masses of table"),
            widths=require_host_array(columns[1], "the widths of table"),
        )


class FourBodyWave(Record):
    """One term of a `FourBody` model: a spin factor times two line shapes and their barriers.

    Args:
        name: The name in results and messages, which must be unique in a model.
        spin_factor: For two resonances, "SS", "VS", "VV_S", "VV_P" or "VV_D". For a cascade,
            "P_to_SP", "P_to_VP", "A_to_SP", "A_to_VP_S", "A_to_VP_D", "V_to_VP" or "T_to_VP".
        line_shapes: Those of the first and of the second resonance. The `BreitWigner` of a
            three-body resonance has the width that `compute_running_width` gives for this wave.
        particles: The particles in the roles (a, b, c, d). Two resonances decay to (a, b) and
            (c, d). In a cascade, the first decays to b and the second, and that to (c, d).
        coefficient: A complex number or formula, such as a `Cartesian` or a `Polar`; or a
            `CpCoefficient`.
        group: The name under which the wave is summed with others in fit fractions.
    """

    def __init__(
        self,
        name: str,
        spin_factor: str,
        line_shapes: Sequence[LineShape],
        particles: Sequence[int] = (1, 2, 3, 4),
        coefficient: "AnyValue | CpCoefficient" = 1,
        *,
        group: str | None = None,
    ) -> None:
        owner = f"wave '{require_str(name, 'the name of a wave')}'"
        if not isinstance(coefficient, CpCoefficient):
            coefficient = require_complex(coefficient, f"{owner}: coefficient")
        super().__init__(
            "FourBodyWave",
            name=name,
            spin_factor=require_str(spin_factor, f"{owner}: spin_factor"),
            line_shapes=[
                require_instance(line, LineShape, f"{owner}: each of line_shapes")
                for line in require_list(line_shapes, f"{owner}: line_shapes")
            ],
            particles=require_particles(particles, f"{owner}: particles"),
            coefficient=coefficient,
            group=None if group is None else require_str(group, f"{owner}: group"),
        )

    @property
    def name(self) -> str:
        """The name."""
        return str(self._handle.fields["name"])


def parse_four_body_formula(text: str, phase_space: FourBodyPhaseSpace) -> Any:
    """Parse a formula of the observables and the squared masses "s12" to "s234"."""
    names: dict[str, Expr] = {x.name: x for x in phase_space.observables}
    for digits in _SUBSYSTEMS:
        names[f"s{digits}"] = phase_space.get_squared_mass(list(map(int, digits)))
    return parse(text, **names)


def _require_waves(waves: Any) -> list[FourBodyWave]:
    return [
        require_instance(x, FourBodyWave, "each of waves") for x in require_list(waves, "waves")
    ]


class FourBody(AmplitudeModel):
    """The density of a four-body decay: efficiency x phase space x the squared sum of waves.

    It is normalised by Monte Carlo integration; `compute_sample_errors` reports the error of that.

    Args:
        phase_space: The masses and the identical particles.
        waves: The waves. The coefficient of one must be fixed.
        radius: The barrier radius of the resonances, in 1/GeV.
        parent_radius: The barrier radius of the parent, in 1/GeV. 0 means no barrier.
        efficiency: A formula of the observables, or a `Sample` of accepted simulated events. Text
            may also use the squared masses "s12" to "s34" and "s123" to "s234".
        vetoes: Windows in the mass of two or three particles, such as `[((1, 2), 0.48, 0.51)]`, in
            GeV. They also apply to the exchanges of identical particles.
        sample_size: The greatest number of integration points, which are sampled along the
            resonances. By default it is 2^18, and a fit raises it to at least 4 for each event, up
            to 2^22.
        seed: The seed of the integration points.
        mirrored: Whether all three-momenta are reversed, as they are in `conjugate`.

    Raises:
        ArgumentError: No coefficient is fixed, or a wave is forbidden or has an unphysical value.
    """

    def __init__(
        self,
        phase_space: FourBodyPhaseSpace,
        waves: Sequence[FourBodyWave],
        radius: Value = 1.5,
        parent_radius: Value = 0.0,
        efficiency: Any = None,
        vetoes: Sequence[Veto | tuple[Sequence[int], float, float]] | None = (),
        sample_size: int | None = None,
        seed: int = 0,
        mirrored: bool = False,
    ) -> None:
        require_instance(phase_space, FourBodyPhaseSpace, "phase_space")
        if isinstance(efficiency, str):
            efficiency = parse_four_body_formula(efficiency, phase_space)
        super().__init__(
            "FourBody",
            phase_space=phase_space,
            waves=_require_waves(waves),
            radius=radius,
            parent_radius=parent_radius,
            efficiency=convert_efficiency(efficiency),
            vetoes=convert_vetoes(vetoes),
            sample_size=sample_size,
            seed=seed,
            mirrored=mirrored,
        )

    @property
    def phase_space(self) -> FourBodyPhaseSpace:
        """The phase space."""
        phase_space: FourBodyPhaseSpace = self.arguments["phase_space"]
        return phase_space

    @property
    def waves(self) -> list[FourBodyWave]:
        """The waves."""
        return list(self.arguments["waves"])

    def conjugate(self, exchange: Pair | Sequence[Pair] | None = None) -> "FourBody":
        """Create the model of the CP-conjugate decay, with all three-momenta reversed.

        Each `CpCoefficient` takes its other value. All other parameters, the efficiency and the
        vetoes stay the same.

        Args:
            exchange: For a final state that is its own conjugate, the pairs of particles that CP
                exchanges, such as [(1, 2), (3, 4)]. By default each number denotes the antiparticle
                of the original.

        Returns:
            The conjugate model, on the same phase space.
        """
        pairs = [require_pair(pair, "exchange") for pair in _list_groups(exchange, "exchange")]
        conjugate = wrap_shape(_native.conjugate_four_body(self._handle, pairs))
        return require_instance(conjugate, FourBody, "the conjugate")

    def __repr__(self) -> str:
        names = ", ".join(wave.name for wave in self.waves)
        return f"{super().__repr__().removesuffix('>')} and the waves {names}>"


def compute_running_width(
    phase_space: FourBodyPhaseSpace,
    waves: Sequence[FourBodyWave],
    radius: Value = 1.5,
    values: Values | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Integrate the decay rate of a three-body resonance over its Dalitz plot, at many masses.

    Args:
        phase_space: The four-body decay.
        waves: Cascades through the resonance, which add coherently with their coefficients. The
            line shape of the resonance itself is ignored.
        radius: The barrier radius of the resonances, in 1/GeV.
        values: Parameter values by name. Missing parameters take their start value.

    Returns:
        The table of a `TabulatedBreitWigner`: masses in GeV from the three-body threshold to the
        parent's mass, and the width at each in an arbitrary unit.

    Raises:
        ArgumentError: The waves are not cascades through a resonance of one spin.
    """
    masses, widths = _native.compute_running_width(
        require_instance(phase_space, FourBodyPhaseSpace, "phase_space")._handle,
        [wave._handle for wave in _require_waves(waves)],
        to_native(require_value(radius, "radius")),
        require_float_mapping(values),
    )
    return np.array(masses), np.array(widths)
