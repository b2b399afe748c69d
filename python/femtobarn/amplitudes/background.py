"""Backgrounds on the phase space of an amplitude model."""

from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.amplitudes.arguments import Pair, require_pair
from femtobarn.amplitudes.four_body import FourBody, parse_four_body_formula
from femtobarn.amplitudes.model import convert_efficiency, list_amplitude_models
from femtobarn.stats.arguments import require_instance
from femtobarn.stats.histograms import is_histogram
from femtobarn.stats.shape import Shape


class Background(Shape):
    """A density that is normalised on the phase space of an amplitude model, without its vetoes.

    Add it to the model with `stats.Sum`.

    Args:
        model: An amplitude model, or a shape that contains one. Only its phase space, its vetoes
            and optionally its efficiency are used.
        shape: The density: None for one that is uniform in phase space; a formula, which multiplies
            that; a `DalitzMap`; or a shape. A density on the square Dalitz plot is divided by the
            Jacobian.
        square_pair: If given, the two observables of `shape` are m' and theta' of this pair.
        apply_efficiency: Whether the density is multiplied by the model's efficiency. It must be
            set if that is a `Sample`.
    """

    def __init__(
        self,
        model: Shape,
        shape: Any = None,
        *,
        square_pair: Pair | None = None,
        apply_efficiency: bool = False,
    ) -> None:
        if is_histogram(shape):
            raise ArgumentError(
                "Background's shape is a histogram, whose counts are not densities; pass "
                "stats.HistogramShape2D of it, or a DalitzMap of the density in each bin"
            )
        models = list_amplitude_models(require_instance(model, Shape, "Background's model"))
        plot = models[0].arguments.get("plot") if models else None
        if isinstance(shape, str) and models and isinstance(models[0], FourBody):
            shape = parse_four_body_formula(shape, models[0].phase_space)
        super().__init__(
            "Background",
            model=model,
            shape=convert_efficiency(shape, plot, "Background's shape"),
            square_pair=None if square_pair is None else require_pair(square_pair, "square_pair"),
            apply_efficiency=apply_efficiency,
        )
