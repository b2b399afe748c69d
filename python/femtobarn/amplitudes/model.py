"""What all amplitude models share: their acceptance, and the evaluation of their waves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn._native import stats as _native
from femtobarn.amplitudes.arguments import require_value
from femtobarn.amplitudes.dalitz_plot import DalitzMap, DalitzPlot, Veto
from femtobarn.stats.arguments import (
    Values,
    require_float_mapping,
    require_instance,
    require_list,
    require_str,
)
from femtobarn.stats.data import convert_like_columns
from femtobarn.stats.expression import Expr
from femtobarn.stats.formula_text import parse
from femtobarn.stats.histograms import Histogram, get_axis_names, is_histogram
from femtobarn.stats.records import Record
from femtobarn.stats.shape import Shape


class AmplitudeModel(Shape):
    """A density that is the squared magnitude of a sum of waves: the base of all such models."""


def list_amplitude_models(shape: Shape) -> list[AmplitudeModel]:
    """Return the amplitude models in the tree of `shape`, in pre-order."""
    if isinstance(shape, AmplitudeModel):
        return [shape]
    return [model for child in shape.children for model in list_amplitude_models(child)]


def _list_plot_variables(plot: DalitzPlot) -> dict[str, Expr]:
    return {
        "s12": plot.s12,
        "s13": plot.s13,
        "s23": plot.s23,
        "m_prime": plot.get_m_prime(),
        "theta_prime": plot.get_theta_prime(),
    }


def convert_histogram(histogram: Any, plot: DalitzPlot | None = None) -> DalitzMap:
    """Return a `stats.Histogram`, or a histogram of the UHI protocol with named axes, as a map."""
    names = get_axis_names(histogram)
    if len(names) != 2 or not all(names):
        raise ArgumentError(
            f"the histogram has the axes {names}; it needs two, named after two of 's12', 's13' "
            "and 's23', or 'm_prime' and 'theta_prime'. Or give DalitzMap(values, edges)"
        )
    if isinstance(histogram, Histogram):
        values, edges = histogram.counts, list(histogram.edges.values())
    else:
        values = histogram.values()
        edges = [np.append(np.array(list(axis))[:, 0], axis[-1][1]) for axis in histogram.axes]
    aliases: Mapping[str, str] = {plot.s12.name: "s12", plot.s13.name: "s13"} if plot else {}
    return DalitzMap(
        values, {aliases.get(name, name): axis for name, axis in zip(names, edges, strict=True)}
    )


def convert_efficiency(
    efficiency: Any, plot: DalitzPlot | None = None, name: str = "efficiency"
) -> Any:
    """Return the argument `efficiency` of a model as None, a formula, a shape or a record."""
    if efficiency is None or isinstance(efficiency, Record | Shape):
        return efficiency
    if is_histogram(efficiency):
        return convert_histogram(efficiency, plot)
    if isinstance(efficiency, str) and plot is not None:
        efficiency = parse(efficiency, **_list_plot_variables(plot))
    if np.iterable(efficiency):
        raise ArgumentError(
            f"{name} is a {type(efficiency).__name__}; give a formula, "
            "DalitzMap(values, {'s12': edges, 's13': edges}) or Sample(events, weights)"
        )
    return require_value(efficiency, name)


def _convert_veto(veto: Any) -> Veto:
    if isinstance(veto, Veto):
        return veto
    items = require_list(veto, "each of vetoes")
    if len(items) != 3:
        raise ArgumentError(f"a veto is {veto!r}; give a list such as [((2, 3), 0.475, 0.505)]")
    return Veto(*items)


def convert_vetoes(vetoes: Any) -> list[Veto]:
    """Return the argument `vetoes` of a model as a list of records."""
    return [] if vetoes is None else list(map(_convert_veto, require_list(vetoes, "vetoes")))


def compute_amplitudes(
    model: Shape, points: Any, values: Values | None = None, *, device: str = "auto"
) -> dict[str, NDArray[np.complex128]]:
    """Evaluate each wave times its coefficient. The sum over the waves is the model's amplitude.

    Args:
        model: An amplitude model, or a shape that contains exactly one.
        points: A table with a column for each observable of phase space.
        values: Parameter values by name. Missing parameters take their start value.
        device: The device that evaluates the waves, such as "cpu" or "cuda".

    Returns:
        A complex NumPy array for each wave, by name, with one value for each point; 0 outside phase
        space. If the intensity has several incoherent components, they are the first dimension.

    Raises:
        ArgumentError: `values` has a blinded parameter of the waves.
    """
    columns, _ = require_instance(model, Shape, "model")._read_columns(points)
    waves = _native.compute_amplitudes(
        model._handle, columns, require_float_mapping(values), require_str(device, "device")
    )
    return {
        name: (parts[0] if len(parts) == 1 else np.stack(parts)).view(np.complex128)
        for name, parts in waves
    }


def compute_intensity(
    model: Shape, points: Any, values: Values | None = None, *, device: str = "auto"
) -> Any:
    """Evaluate the squared amplitude, without a normalisation, the efficiency or the vetoes.

    Args:
        model: An amplitude model, or a shape that contains exactly one.
        points: A table with a column for each observable of phase space.
        values: Parameter values by name. Missing parameters take their start value.
        device: The device that evaluates the intensity, such as "cpu" or "cuda".

    Returns:
        An array of the intensity at each point, summed over incoherent components; 0 outside phase
        space. It is in the same memory as `points`.
    """
    columns, _ = require_instance(model, Shape, "model")._read_columns(points)
    intensity = _native.compute_intensity(
        model._handle, columns, require_float_mapping(values), require_str(device, "device")
    )
    return convert_like_columns(intensity, columns)
