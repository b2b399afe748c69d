"""Time-dependent decays of neutral mesons that mix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from femtobarn.amplitudes.arguments import Pair, require_complex, require_pair
from femtobarn.stats.complex_expression import AnyValue
from femtobarn.stats.expression import Observable, Value
from femtobarn.stats.shape import Shape


def _convert_to_list(values: Any) -> Any:
    if values is None:
        return []
    return values if np.iterable(values) else [values]


class Mixing(Shape):
    """The density of a neutral meson's decays in phase space and in the decay time, with mixing.

    It is normalised on the range of `t`, for each value of the tag and of the per-event errors,
    which are conditions. Times are in the unit of `t`.

    Args:
        model: The amplitude model of the meson, with its efficiency and vetoes.
        t: The observable of the measured decay time.
        tau: The mean lifetime.
        x: The mass difference divided by the mean width.
        y: The width difference divided by twice the mean width, between -1 and 1.
        conjugate_sign: +1 or -1: the factor of the antimeson's amplitude. It reverses both `x` and
            `y`, and differs between publications, so it is required unless `conjugate` is given.
        q_over_p: The complex ratio of the mass eigenstates' coefficients.
        resolution: The standard deviation of each Gaussian of the time resolution, such as
            `[scale * error]` for an observable `error`. By default the resolution is perfect.
        tag: The flavour at production, usually an observable: positive for the meson, negative for
            the antimeson, and 0 if it is unknown.
        mistag: The probability that `tag` is wrong, which may depend on conditions.
        resolution_fractions: The fraction of each Gaussian but the last.
        resolution_means: One bias for all Gaussians, or one for each. The default is 0.
        efficiency: A factor of the model's efficiency, such as an acceptance in `t`.
        conjugate: The model of the antimeson's amplitude to the same final state, with the same
            phase space and vetoes. Its efficiency is not used. The default is
            `model.conjugate(exchange)`.
        exchange: The two particles that CP exchanges. The default is the only pair of equal masses,
            or (2, 3).
        delta_x: The meson oscillates with `x + delta_x`, and the antimeson with `x - delta_x`.
        delta_y: The meson has `y + delta_y`, and the antimeson `y - delta_y`.

    Raises:
        ArgumentError: `conjugate_sign` is missing, or the efficiency is not a sum of products of a
            function of phase space and a function of time.
    """

    def __init__(
        self,
        model: Shape,
        t: Observable,
        tau: Value,
        x: Value,
        y: Value,
        conjugate_sign: int | None = None,
        q_over_p: AnyValue = 1,
        resolution: Sequence[Value] | Value | None = (),
        tag: Value = 1,
        mistag: Value = 0,
        *,
        resolution_fractions: Sequence[Value] | Value = (),
        resolution_means: Sequence[Value] | Value = (),
        efficiency: Value = 1,
        conjugate: Shape | None = None,
        exchange: Pair | None = None,
        delta_x: Value = 0,
        delta_y: Value = 0,
    ) -> None:
        super().__init__(
            "Mixing",
            model=model,
            t=t,
            tau=tau,
            x=x,
            y=y,
            conjugate_sign=conjugate_sign,
            q_over_p=require_complex(q_over_p, "q_over_p"),
            resolution=_convert_to_list(resolution),
            tag=1 if tag is None else tag,
            mistag=mistag,
            resolution_fractions=_convert_to_list(resolution_fractions),
            resolution_means=_convert_to_list(resolution_means),
            efficiency=1 if efficiency is None else efficiency,
            conjugate=conjugate,
            exchange=None if exchange is None else require_pair(exchange, "exchange"),
            delta_x=delta_x,
            delta_y=delta_y,
        )
