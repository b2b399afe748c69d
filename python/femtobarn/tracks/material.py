"""Substances, passive material, and their interactions with a heavy particle of unit charge."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtobarn._arrays import as_array, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import require_scalar

ELECTRON_MASS: float = native.electron_mass
KAON_MASS: float = native.kaon_mass
PROTON_MASS: float = native.proton_mass

_UNLIMITED = (-math.inf, math.inf)
_PROPERTIES = ("z_over_a", "mean_excitation_energy", "density", "radiation_length")


class DensityEffect(NamedTuple):
    """Sternheimer's parameters: delta = 2 ln(10) x - c + a (x1 - x)^k, for x = log10(beta gamma).

    Attributes:
        a: The coefficient of the transition.
        k: The exponent of the transition.
        x0: The start of the transition.
        x1: The end of the transition.
        c: 1 + 2 ln(I / plasma energy). Another density shifts x0, x1 and c.
        delta0: The value at x0; 0 for an insulator.
    """

    a: float
    k: float
    x0: float
    x1: float
    c: float
    delta0: float = 0.0


@dataclass(frozen=True)
class Substance:
    """The properties of a substance that determine the ionisation loss in it.

    Attributes:
        z_over_a: The electrons per unit of mass, in mol/g.
        mean_excitation_energy: I, in eV.
        density: In g/cm^3.
        radiation_length: In mm, at that density.
        density_effect: By default, the general formula of Sternheimer and Peierls.
        name: A label, which affects no result.
    """

    z_over_a: float
    mean_excitation_energy: float
    density: float
    radiation_length: float
    density_effect: DensityEffect | None = field(default=None, repr=False)
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        for name in _PROPERTIES:
            object.__setattr__(self, name, require_scalar(getattr(self, name), name))
        if self.density_effect is not None:
            values = as_array(self.density_effect, "density_effect", np.float64, shape=(6,))
            object.__setattr__(self, "density_effect", DensityEffect(*values.tolist()))
        self._convert().check()

    def _convert(self) -> native.Substance:
        effect = None if self.density_effect is None else native.DensityEffect(*self.density_effect)
        return native.Substance(
            self.z_over_a, self.mean_excitation_energy, self.density, self.radiation_length, effect
        )


def _wrap_substance(substance: native.Substance, name: str) -> Substance:
    effect = substance.density_effect
    return Substance(
        **{key: getattr(substance, key) for key in _PROPERTIES},
        density_effect=None if effect is None else DensityEffect(*effect.list_values()),
        name=name,
    )


#: The predefined substances by name. Gases are at 20 degrees Celsius and 1 atm.
SUBSTANCES: Mapping[str, Substance] = MappingProxyType(
    {name: _wrap_substance(substance, name) for name, substance in native.list_substances()}
)
AIR = SUBSTANCES["air"]
ALUMINIUM = SUBSTANCES["aluminium"]
ARGON = SUBSTANCES["argon"]
BERYLLIUM = SUBSTANCES["beryllium"]
CARBON = SUBSTANCES["carbon"]
CARBON_DIOXIDE = SUBSTANCES["carbon_dioxide"]
COPPER = SUBSTANCES["copper"]
HELIUM = SUBSTANCES["helium"]
IRON = SUBSTANCES["iron"]
LEAD = SUBSTANCES["lead"]
NEON = SUBSTANCES["neon"]
POLYSTYRENE = SUBSTANCES["polystyrene"]
SILICON = SUBSTANCES["silicon"]
TUNGSTEN = SUBSTANCES["tungsten"]


def require_substance(value: Any, name: str = "substance") -> Substance:
    """Return the `Substance` that the argument `name` is or names."""
    if isinstance(value, Substance):
        return value
    if isinstance(value, str):
        key = value.lower().replace(" ", "_").replace("aluminum", "aluminium")
        if key in SUBSTANCES:
            return SUBSTANCES[key]
    raise ArgumentError(
        f"{name} is {value!r}; give a tracks.Substance, or one of {', '.join(SUBSTANCES)}"
        + ("; None turns the loss off" if name == "energy_loss" else "")
    )


def resolve_substance(value: Any, name: str = "energy_loss") -> Substance | None:
    """Return the `Substance` that the argument `name` is or names, or None for None."""
    return None if value is None else require_substance(value, name)


def convert_substance(value: Any, name: str = "energy_loss") -> native.Substance | None:
    """Return the native form of a `Substance` or of its name, or None for None."""
    return None if value is None else require_substance(value, name)._convert()


def mix_substances(volume_fractions: Mapping[Substance | str, float]) -> Substance:
    """Make a mixture, such as a chamber's gas, by Bragg's additivity rule.

    Args:
        volume_fractions: The fraction of the volume for each substance or name; they sum to 1.

    Returns:
        The mixture.
    """
    if not isinstance(volume_fractions, Mapping):
        raise ArgumentError(
            f"volume_fractions is {volume_fractions!r}; give a dict, such as "
            "{'argon': 0.9, 'carbon_dioxide': 0.1}"
        )
    parts = [
        (require_substance(substance), require_scalar(fraction, "a volume fraction"))
        for substance, fraction in volume_fractions.items()
    ]
    mixture = native.mix_substances([(part._convert(), fraction) for part, fraction in parts])
    name = " + ".join(f"{fraction:g} {part.name or 'unnamed'}" for part, fraction in parts)
    return _wrap_substance(mixture, name)


@dataclass(frozen=True)
class PassiveLayer:
    """Material that measures nothing: a thin cylinder about the z axis, or a disc across it.

    Attributes:
        is_disc: Whether the layer is a disc.
        position: A cylinder's radius or a disc's z, in mm.
        thickness: In radiation lengths, at normal incidence.
        extent: The lower and upper limit in mm: of z for a cylinder, and of r for a disc.
        substance: By default, the substance of the call's `energy_loss`.
    """

    is_disc: bool
    position: float
    thickness: float
    extent: tuple[float, float] = _UNLIMITED
    substance: Substance | None = None

    def __post_init__(self) -> None:
        range_name = "r_range" if self.is_disc else "z_range"
        converted = {
            "is_disc": require_scalar(self.is_disc, "is_disc", bool),
            "position": require_scalar(self.position, "z" if self.is_disc else "radius"),
            "thickness": require_scalar(self.thickness, "thickness"),
            "extent": tuple(as_array(self.extent, range_name, np.float64, shape=(2,)).tolist()),
            "substance": resolve_substance(self.substance, "substance"),
        }
        vars(self).update(converted)
        self._convert().check()

    @staticmethod
    def cylinder(
        radius: float,
        thickness: float,
        substance: Substance | str | None = None,
        z_range: tuple[float, float] = _UNLIMITED,
    ) -> "PassiveLayer":
        """Make a cylinder, such as a beam pipe.

        Args:
            radius: In mm.
            thickness: In radiation lengths.
            substance: A substance or its name; by default, that of the call's `energy_loss`.
            z_range: The cylinder's extent, in mm.

        Returns:
            The layer.
        """
        substance = resolve_substance(substance, "substance")
        return PassiveLayer(False, radius, thickness, z_range, substance)

    @staticmethod
    def disc(
        z: float,
        thickness: float,
        substance: Substance | str | None = None,
        r_range: tuple[float, float] = (0.0, math.inf),
    ) -> "PassiveLayer":
        """Make a disc or a ring.

        Args:
            z: In mm.
            thickness: In radiation lengths.
            substance: A substance or its name; by default, that of the call's `energy_loss`.
            r_range: The inner and outer radius, in mm.

        Returns:
            The layer.
        """
        return PassiveLayer(True, z, thickness, r_range, resolve_substance(substance, "substance"))

    def _convert(self) -> native.PassiveLayer:
        substance = convert_substance(self.substance, "substance")
        return native.PassiveLayer(
            self.is_disc, self.position, self.thickness, self.extent, substance
        )


def resolve_passive(value: Any) -> tuple[PassiveLayer, ...]:
    """Return the argument `passive`, which is None, one layer or several, as a tuple."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    layers = () if value is None else tuple(value) if is_collection else (value,)
    for layer in layers:
        if not isinstance(layer, PassiveLayer):
            raise ArgumentError(
                f"passive contains {layer!r}; give a list of tracks.PassiveLayer.cylinder(...) or "
                "tracks.PassiveLayer.disc(...)"
            )
    return layers


def convert_passive(value: Any) -> list[native.PassiveLayer]:
    """Return the native form of the argument `passive`."""
    return [layer._convert() for layer in resolve_passive(value)]


def _apply_elementwise(function: Callable[[Any], NDArray[Any]], **arguments: ArrayLike) -> Any:
    """Call a native function with a row for each element of the broadcast `arguments`."""
    arrays = {name: as_array(to_numpy(value), name, float) for name, value in arguments.items()}
    try:
        rows = np.stack(np.broadcast_arrays(*arrays.values()), axis=-1)
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ArgumentError(f"the shapes do not broadcast: {shapes}") from None
    return function(np.ascontiguousarray(rows)).reshape(rows.shape[:-1])[()]


def compute_stopping_power(
    substance: Substance | str, momentum: ArrayLike, mass: ArrayLike = native.pion_mass
) -> Any:
    """Compute the mean ionisation loss per length, by Bethe's formula with the density effect.

    Args:
        substance: The substance that is crossed, or its name.
        momentum: The particles' momentum, in GeV.
        mass: The particles' mass in GeV; by default the charged pion's.

    Returns:
        The loss in GeV/mm, with the broadcast shape of the arguments. Below beta gamma = 0.05,
        where the formula fails, it is the value there.
    """
    function = partial(native.compute_stopping_power, require_substance(substance)._convert())
    return _apply_elementwise(function, length=0, momentum=momentum, mass=mass)


def compute_energy_loss(
    substance: Substance | str,
    length: ArrayLike,
    momentum: ArrayLike,
    mass: ArrayLike = native.pion_mass,
) -> Any:
    """Integrate the mean ionisation loss along a path.

    Args:
        substance: The substance that is crossed, or its name.
        length: The path length, in mm.
        momentum: The particles' momentum at the start, in GeV.
        mass: The particles' mass in GeV; by default the charged pion's.

    Returns:
        The loss in GeV, with the broadcast shape of the arguments. For a particle that stops, it is
        the whole kinetic energy.
    """
    function = partial(native.compute_energy_loss, require_substance(substance)._convert())
    return _apply_elementwise(function, length=length, momentum=momentum, mass=mass)


def compute_straggling(
    substance: Substance | str,
    length: ArrayLike,
    momentum: ArrayLike,
    mass: ArrayLike = native.pion_mass,
) -> Any:
    """Compute the standard deviation of the ionisation loss in a thin layer, by Bohr's formula.

    Args:
        substance: The substance that is crossed, or its name.
        length: The path length, in mm.
        momentum: The particles' momentum, in GeV.
        mass: The particles' mass in GeV; by default the charged pion's.

    Returns:
        The standard deviation in GeV, with the broadcast shape of the arguments.
    """
    function = partial(native.compute_straggling, require_substance(substance)._convert())
    return _apply_elementwise(function, length=length, momentum=momentum, mass=mass)


def compute_scattering_angle(
    radiation_lengths: ArrayLike, momentum: ArrayLike, mass: ArrayLike = native.pion_mass
) -> Any:
    """Compute the width of the projected angle of multiple scattering, by Highland's formula.

    Args:
        radiation_lengths: The path length, in radiation lengths.
        momentum: The particles' momentum, in GeV.
        mass: The particles' mass in GeV; by default the charged pion's.

    Returns:
        theta_0 in radians, with the broadcast shape of the arguments.
    """
    return _apply_elementwise(
        native.compute_scattering_angle,
        radiation_lengths=radiation_lengths,
        momentum=momentum,
        mass=mass,
    )


def wrap_passive_layer(layer: native.PassiveLayer) -> PassiveLayer:
    """Return the Python object of a native passive layer."""
    substance = None if layer.substance is None else _wrap_substance(layer.substance, "")
    extent = layer.extent[0], layer.extent[1]
    return PassiveLayer(layer.is_disc, layer.position, layer.thickness, extent, substance)
