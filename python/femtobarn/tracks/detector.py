"""The layers of a tracker, written by hand or inferred from hits."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from femtobarn._arrays import as_array, to_numpy
from femtobarn._native import ArgumentError
from femtobarn._native import tracks as native
from femtobarn.tracks._arguments import (
    SYMMETRIC_COMPONENTS,
    ArrayConverter,
    convert_vectors,
    parse_enum,
    require_scalar,
)
from femtobarn.tracks.material import PassiveLayer, wrap_passive_layer

DEFAULT_LAYER_THICKNESS = native.default_layer_thickness


@dataclass(frozen=True)
class Layer:
    """The sensors near one cylinder about the z axis, or near one disc across it.

    A ring of inclined sensors is a short layer with a large `half_depth`.

    Attributes:
        kind: "cylinder" or "disc".
        position: A cylinder's mean radius or a disc's mean z, in mm.
        extent: The range that the sensors cover in mm: of z for a cylinder, and of r for a disc.
        half_depth: The largest distance of a sensor from the surface, in mm.
        thickness: The material of sensors and supports, in radiation lengths at normal incidence.
        id: The number by which hits refer to the layer; by default, its index in the detector.
    """

    kind: Literal["cylinder", "disc"]
    position: float
    extent: tuple[float, float]
    half_depth: float = 0.0
    thickness: float = DEFAULT_LAYER_THICKNESS
    id: int | None = None

    def __post_init__(self) -> None:
        parse_enum(self.kind, "the layer kind", native.LayerKind)
        numbers = ("position", "half_depth", "thickness")
        vars(self).update(
            {name: require_scalar(getattr(self, name), name) for name in numbers},
            extent=tuple(as_array(self.extent, "extent", np.float64, shape=(2,)).tolist()),
            id=None if self.id is None else as_array(self.id, "id", np.int64, shape=()).item(),
        )

    def _convert(self) -> native.Layer:
        kind = native.LayerKind[self.kind]
        return native.Layer(
            kind, self.position, self.extent, self.half_depth, self.thickness, self.id
        )


def _require_instances(values: Any, name: str, expected_type: type) -> list[Any]:
    items = list(values) if isinstance(values, Iterable) else None
    if items is None or not all(isinstance(item, expected_type) for item in items):
        raise ArgumentError(f"{name} must be a list of tracks.{expected_type.__name__}")
    return items


class Detector:
    """An immutable description of a tracker, for `find_tracks`.

    Args:
        layers: The sensitive layers, in any order; at most 1,024.
        passive_layers: Material without hits, such as a beam pipe.

    Raises:
        ArgumentError: There is no layer, an id is repeated, or a layer has an invalid number.
    """

    def __init__(
        self, layers: Iterable[Layer], passive_layers: Iterable[PassiveLayer] = ()
    ) -> None:
        passive = _require_instances(passive_layers, "passive_layers", PassiveLayer)
        self._native = native.Detector(
            [layer._convert() for layer in _require_instances(layers, "layers", Layer)],
            [layer._convert() for layer in passive],
        )

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers in the given order, each with its id."""
        return tuple(
            Layer(
                "disc" if layer.kind is native.LayerKind.disc else "cylinder",
                layer.position,
                (layer.extent[0], layer.extent[1]),
                layer.half_depth,
                layer.thickness,
                layer.id,
            )
            for layer in self._native.layers
        )

    @property
    def passive_layers(self) -> tuple[PassiveLayer, ...]:
        """The material without hits."""
        return tuple(map(wrap_passive_layer, self._native.passive_layers))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the detector as a versioned text file, which may be edited.

        Args:
            path: The file to write.
            force: Whether to replace an existing file.
        """
        from femtobarn import files

        with files.write_atomically(path, force=force) as temporary_path:
            temporary_path.write_text(self._native.to_text(), encoding="utf-8")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Detector":
        """Read a detector that any release has saved.

        Args:
            path: The file to read.

        Returns:
            The detector.

        Raises:
            FileError: The file is missing or cannot be opened.
            ArgumentError: The file is invalid. The message names the file and the line.
        """
        from femtobarn.files.errors import convert_os_errors

        with convert_os_errors():
            text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        try:
            return _restore_detector(text)
        except ArgumentError as error:
            raise ArgumentError(f"{os.fspath(path)}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_detector, (self._native.to_text(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detector) and self._native.to_text() == other._native.to_text()

    def __hash__(self) -> int:
        return hash(self._native.to_text())

    def __repr__(self) -> str:
        kinds = [layer.kind for layer in self.layers]
        return f"<Detector: {kinds.count('cylinder')} cylinders, {kinds.count('disc')} discs>"

    def __str__(self) -> str:
        rows = [
            f"{layer.id:>6} {layer.kind:<8} {layer.position:9.2f} {layer.extent[0]:9.1f} "
            f"{layer.extent[1]:9.1f} {layer.half_depth:10.2f} {layer.thickness:9.4g}"
            for layer in self.layers
        ]
        return "\n".join(
            ["    id kind      position      from        to half_depth thickness", *rows]
        )


def wrap_detector(handle: native.Detector) -> Detector:
    """Return the Python object of a native detector."""
    detector = Detector.__new__(Detector)
    detector._native = handle
    return detector


def _restore_detector(text: str) -> Detector:
    return wrap_detector(native.Detector.from_text(text))


def infer_detector(
    position: Any,
    covariance: Any = None,
    layer: Any = None,
    thickness: Any = DEFAULT_LAYER_THICKNESS,
) -> Detector:
    """Derive the layers of a tracker from its hits.

    The hits may come from many events, and should cover all layers. Those whose position is not
    finite are left out.

    Args:
        position: x, y and z of each hit in mm, with the shape (hits, 3).
        covariance: xx, xy, yy, xz, yz and zz of each hit in mm^2, which give the sensors' normals.
        layer: The id of each hit's layer; a negative id leaves the hit out. Without ids, the layers
            are found from the positions.
        thickness: In radiation lengths, supports included: one number, or one for each hit, of
            which a layer takes the mean.

    Returns:
        The detector, whose layers are in ascending order of their ids.

    Raises:
        ArgumentError: The hits do not lie on cylinders and discs, or are too few to show them.
    """
    points = convert_vectors(position, "position").values
    converter = ArrayConverter(points)
    thicknesses = np.atleast_1d(to_numpy(converter.convert_scalar_or_array(thickness, "thickness")))
    return wrap_detector(
        native.infer_detector(
            points,
            converter.convert_per_hit(covariance, "covariance", SYMMETRIC_COMPONENTS),
            converter.convert_column(layer, "layer", len(points), np.int64),
            thicknesses.astype(np.float64),
        )
    )
