"""The roles of a calorimeter's layers, and the kinds of neighbour."""

import enum
import math
from dataclasses import dataclass, fields
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn._native import calo as native


class Kind(enum.IntFlag):
    """The flags that describe where a neighbour lies, as seen from the cell that lists it.

    Attributes:
        PREVIOUS_PHI: In the same layer, at lower phi.
        NEXT_PHI: In the same layer, at higher phi.
        PREVIOUS_ETA: In the same layer, at lower eta.
        NEXT_ETA: In the same layer, at higher eta.
        CORNER_2D: Any other contact in the same layer.
        PREVIOUS_SAMPLING: In the layer in front.
        NEXT_SAMPLING: In the layer behind.
        PREVIOUS_SUBDETECTOR: In the previous sub-detector.
        NEXT_SUBDETECTOR: In the next sub-detector.
        CORNER_3D: A corner contact between layers, which no neighbourhood includes.
        PREVIOUS_CALORIMETER: In the calorimeter in front.
        NEXT_CALORIMETER: In the calorimeter behind.
    """

    PREVIOUS_PHI = 1 << 0
    NEXT_PHI = 1 << 1
    PREVIOUS_ETA = 1 << 2
    NEXT_ETA = 1 << 3
    CORNER_2D = 1 << 4
    PREVIOUS_SAMPLING = 1 << 5
    NEXT_SAMPLING = 1 << 6
    PREVIOUS_SUBDETECTOR = 1 << 7
    NEXT_SUBDETECTOR = 1 << 8
    CORNER_3D = 1 << 9
    PREVIOUS_CALORIMETER = 1 << 10
    NEXT_CALORIMETER = 1 << 11


@dataclass(frozen=True)
class Layer:
    """The roles of a layer (a sampling).

    A field that is None gets the value that it has in a geometry without `layers`.
    `Geometry.layers` holds the resolved values.

    Attributes:
        name: The name for display; by default "layer0", "layer1" and so on.
        seeds: Whether the layer's cells can seed a cluster.
        primary: Whether the layer holds primary maxima; by default, unless it is secondary.
        secondary: Whether the layer holds secondary maxima.
        em: Whether the layer is electromagnetic, for `eng_frac_em`.
        presampler: Whether the presampler restriction applies and the layer's times are ignored.
        liquid_argon: Whether the layer counts for the liquid-argon quality and high-voltage
            moments, and can have recovered cells.
        tile: Whether the layer counts for `avg_tile_q`.
        barrel: True for a cylinder of thickness `dr`, and False for a disc of thickness `dz`. The
            default is inferred from the cells' positions.
        inner_wheel: Whether the layer counts for `ncell_inner_wheel`.
        front_rank: `center_lambda` is measured from the layer of lowest positive rank that has a
            cell in the cluster's direction. If no layer is given a rank, the first layer that has
            cells gets rank 1.
        restricted_beyond_eta: The forward restriction applies to the cells beyond this abs(eta).
        crosstalk_middle_below_eta: The cross-talk rules of a middle (second) EM layer apply below
            this abs(eta).
        crosstalk_back_below_eta: The cross-talk rule of a back (third) EM layer applies below this
            abs(eta).
        next_sampling: The layers that get links of `Kind.NEXT_SAMPLING` when neighbours are built.
            The default is the next layer that has cells, unless a list below contains it.
        next_subdetector: The layers that get links of `Kind.NEXT_SUBDETECTOR`.
        next_calorimeter: The layers that get links of `Kind.NEXT_CALORIMETER`.
    """

    name: str | None = None
    seeds: bool = True
    primary: bool | None = None
    secondary: bool = False
    em: bool = False
    presampler: bool = False
    liquid_argon: bool = False
    tile: bool = False
    barrel: bool | None = None
    inner_wheel: bool = False
    front_rank: int | None = None
    restricted_beyond_eta: float = math.inf
    crosstalk_middle_below_eta: float = 0.0
    crosstalk_back_below_eta: float = 0.0
    next_sampling: tuple[int, ...] | None = None
    next_subdetector: tuple[int, ...] = ()
    next_calorimeter: tuple[int, ...] = ()


def from_native(layer: native.Layer) -> Layer:
    """Return the Python form of a native layer."""
    values = {field.name: getattr(layer, field.name) for field in fields(Layer)}
    arguments: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
    }
    return Layer(**arguments)


def to_native(layer: Layer) -> native.Layer:
    """Return the native form of `layer`."""
    if not isinstance(layer, Layer):
        raise ArgumentError(f"layers holds {layer!r}; give a calo.Layer for each layer")
    result = native.Layer()
    for name, value in vars(layer).items():
        if value is None and getattr(Layer, name) is None:
            continue
        try:
            setattr(result, name, value)
        except TypeError:
            raise ArgumentError(
                f"a layer's {name} is {value!r}, which has the wrong type"
            ) from None
    return result


ATLAS_LAYERS: tuple[Layer, ...] = tuple(map(from_native, native.atlas_layers()))
