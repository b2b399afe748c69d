"""Three-body decays of particles with spin, in the Dalitz-plot decomposition."""

from collections.abc import Sequence
from typing import Any

from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import Pair, require_complex, require_pair, require_value
from femtobarn.amplitudes.dalitz_plot import DalitzPlot, Veto
from femtobarn.amplitudes.line_shapes import LineShape
from femtobarn.amplitudes.model import AmplitudeModel, convert_efficiency, convert_vetoes
from femtobarn.amplitudes.vertices import (
    HalfInteger,
    Particle,
    Vertex,
    convert_particle,
    convert_spin,
)
from femtobarn.stats.arguments import (
    require_bool,
    require_float,
    require_instance,
    require_int32,
    require_list,
    require_str,
)
from femtobarn.stats.complex_expression import AnyValue
from femtobarn.stats.expression import Value
from femtobarn.stats.records import Record
from femtobarn.stats.shape import Shape


def _convert_channel(mass_a: Any, mass_b: Any, orbital: Any, radius: Any) -> dict[str, Any]:
    return {
        "mass_a": require_float(mass_a, "mass_a"),
        "mass_b": require_float(mass_b, "mass_b"),
        "l": require_int32(orbital, "l"),
        "radius": require_value(radius, "radius"),
    }


class WidthChannel(Record):
    """A decay channel of a `MultichannelBreitWigner`.

    Args:
        coupling: The squared coupling g^2, in GeV^2.
        mass_a: The mass of the first particle, in GeV.
        mass_b: The mass of the second particle, in GeV.
        l: The orbital angular momentum.
        radius: The radius of the `BlattWeisskopf` factor, in 1/GeV.
    """

    def __init__(
        self,
        coupling: Value,
        mass_a: float,
        mass_b: float,
        l: int = 0,  # noqa: E741
        radius: Value = 1.5,
    ) -> None:
        channel = _convert_channel(mass_a, mass_b, l, radius)
        super().__init__("WidthChannel", coupling=require_value(coupling, "coupling"), **channel)


class MultichannelBreitWigner(LineShape):
    """The line shape 1 / (m0^2 - s - i sum of g^2 (2 q / m) F^2).

    F is the `BlattWeisskopf` factor of a channel. Below a threshold, the momentum q is imaginary.

    Args:
        mass: The mass m0, in GeV.
        channels: The decay channels.
    """

    def __init__(self, mass: Value, channels: Sequence[WidthChannel]) -> None:
        super().__init__(
            "MultichannelBreitWigner",
            mass=require_value(mass, "mass"),
            channels=[
                require_instance(channel, WidthChannel, "each of channels")
                for channel in require_list(channels, "channels")
            ],
        )


class ChannelBreitWigner(LineShape):
    """A `BreitWigner` whose running width is that of a given channel, whatever the wave's decay.

    Args:
        mass: The pole mass, in GeV.
        width: The width at the pole mass, in GeV.
        mass_a: The mass of the first particle of the channel, in GeV.
        mass_b: The mass of the second particle, in GeV.
        l: The orbital angular momentum.
        radius: The radius of the barrier factor, in 1/GeV.
    """

    def __init__(
        self,
        mass: Value,
        width: Value,
        mass_a: float,
        mass_b: float,
        l: int,  # noqa: E741
        radius: Value,
    ) -> None:
        super().__init__(
            "ChannelBreitWigner",
            mass=require_value(mass, "mass"),
            width=require_value(width, "width"),
            **_convert_channel(mass_a, mass_b, l, radius),
        )


class Chain(Record):
    """One coupling of a decay through a resonance: parent -> resonance k, resonance -> i j.

    A vertex may be omitted if only one LS coupling is allowed.

    Args:
        name: The name in results and messages, which must be unique in a model.
        line_shape: The line shape of the resonance, such as a `BreitWigner`.
        pair: The ordered children (i, j) of the resonance.
        spin: The spin of the resonance, such as 1 or "3/2". With a parity, as in "3/2-", its decay
            must conserve parity.
        coefficient: A complex number or formula, such as a `Cartesian` or a `Polar`.
        production: The vertex of the parent, whose children are the resonance and the bachelor k.
        decay: The vertex of the resonance, whose children are i and j.
        group: The name under which the chain is summed with others in fit fractions.
        bachelor_first: Whether the bachelor is the first child of `production`.
    """

    def __init__(
        self,
        name: str,
        line_shape: LineShape,
        pair: Pair,
        spin: HalfInteger,
        coefficient: AnyValue = 1,
        *,
        production: Vertex | None = None,
        decay: Vertex | None = None,
        group: str | None = None,
        bachelor_first: bool = False,
    ) -> None:
        owner = f"chain '{require_str(name, 'the name of a chain')}'"
        for key, vertex in (("production", production), ("decay", decay)):
            if vertex is not None:
                require_instance(vertex, Vertex, f"{owner}: {key}")
        super().__init__(
            "Chain",
            name=name,
            line_shape=require_instance(line_shape, LineShape, f"{owner}: line_shape"),
            pair=require_pair(pair, f"{owner}: pair"),
            spin=convert_spin(spin, f"{owner}: spin"),
            coefficient=require_complex(coefficient, f"{owner}: coefficient"),
            production=production,
            decay=decay,
            group=None if group is None else require_str(group, f"{owner}: group"),
            bachelor_first=require_bool(bachelor_first, f"{owner}: bachelor_first"),
        )

    @property
    def name(self) -> str:
        """The name."""
        return str(self._handle.fields["name"])


class HelicityModel(AmplitudeModel):
    """The Dalitz-plot density of an unpolarised particle whose decay involves spin.

    It is the efficiency times the squared sum of the chains, summed over all outer helicities.

    Args:
        plot: The phase space. Each chain is symmetrised, or for fermions antisymmetrised, in
            `plot.identical`.
        particles: The parent, followed by the particles 1, 2 and 3. Each is a `Particle` or its
            spin, as in `["1/2+", "1/2+", "0-", "0-"]`.
        chains: The terms of the amplitude. The coefficient of one must be fixed.
        conserve_parity: Whether the parent's decay conserves parity.
        radius: The radius of the resonances' default form factors, in 1/GeV.
        parent_radius: That of the parent, in 1/GeV. With 0, the default is a `MomentumPower`.
        efficiency: A formula of the plot's observables, a `DalitzMap`, a histogram with named axes,
            or a `Sample` of accepted simulated events.
        vetoes: Mass windows that are removed from the plot, such as `[((2, 3), 0.475, 0.505)]`, in
            GeV.

    Raises:
        ArgumentError: No coefficient is fixed, or a chain is forbidden or has an unphysical value.
    """

    def __init__(
        self,
        plot: DalitzPlot,
        particles: Sequence[Particle | HalfInteger],
        chains: Sequence[Chain],
        conserve_parity: bool = False,
        radius: Value = 1.5,
        parent_radius: Value = 0.0,
        efficiency: Any = None,
        vetoes: Sequence[Veto | tuple[Pair, float, float]] | None = (),
    ) -> None:
        super().__init__(
            "HelicityModel",
            plot=require_instance(plot, DalitzPlot, "plot"),
            particles=list(map(convert_particle, require_list(particles, "particles"))),
            chains=[
                require_instance(chain, Chain, "each of chains")
                for chain in require_list(chains, "chains")
            ],
            conserve_parity=conserve_parity,
            radius=radius,
            parent_radius=parent_radius,
            efficiency=convert_efficiency(efficiency, plot),
            vetoes=convert_vetoes(vetoes),
        )

    @property
    def plot(self) -> DalitzPlot:
        """The phase space."""
        plot: DalitzPlot = self.arguments["plot"]
        return plot

    @property
    def particles(self) -> list[Particle]:
        """The parent, and the particles 1, 2 and 3."""
        return list(self.arguments["particles"])

    @property
    def chains(self) -> list[Chain]:
        """The chains."""
        return list(self.arguments["chains"])

    @property
    def helicities(self) -> list[tuple[float, ...]]:
        """The helicities of `particles` in each component of `compute_amplitudes`."""
        return list(map(tuple, _native.list_helicities(self._handle)))

    def __repr__(self) -> str:
        return f"{super().__repr__().removesuffix('>')} and {len(self.chains)} chains>"


def find_redundant_parameters(model: Shape) -> list[str]:
    """Find the parameters of coefficients that the Dalitz plot cannot determine.

    In a weak decay, for example, the parity-conserving and the parity-violating part of the
    amplitude do not interfere, so their relative phase has no effect.

    Args:
        model: A three-body amplitude model, or a shape that contains exactly one.

    Returns:
        The names of a smallest set of free parameters that must be fixed for a unique minimum, as
        the argument `fixed` of `femtobarn.stats.fit` takes them.
    """
    return _native.find_redundant_parameters(require_instance(model, Shape, "model")._handle)
