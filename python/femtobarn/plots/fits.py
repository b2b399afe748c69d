"""The plots of a fit along one observable: its spectrum, and an asymmetry."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from femtobarn import stats
from femtobarn._native import ArgumentError
from femtobarn.plots.figures import (
    Target,
    create_stacked_panels,
    create_subfigures,
    draw_blinding_note,
    finish_figure,
    format_axes,
    set_title,
)
from femtobarn.plots.labels import (
    Labels,
    describe_phase_space_variable,
    make_axis_label,
    require_label,
    require_labels,
    select_axis_label,
)
from femtobarn.plots.legends import place_legend
from femtobarn.plots.spectra import (
    ComponentStyle,
    Spectrum,
    draw_fit_curve,
    draw_lower_panel,
    get_fitted_bins,
    get_fitted_grid_mask,
    require_component_style,
)
from femtobarn.plots.styles import get_point_style, scale_size
from femtobarn.plots.template_yields import yields
from femtobarn.stats.arguments import Ranges, require_bool, require_instance, require_list
from femtobarn.stats.asymmetry import Label

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def fit(
    result: stats.Result,
    *,
    observable: str | None = None,
    category: int | str | None = None,
    bins: ArrayLike | None = None,
    ranges: Ranges | None = None,
    components: ComponentStyle = "lines",
    labels: Sequence[str] | Labels = (),
    band: bool = False,
    pulls: bool | None = None,
    log: bool | None = None,
    xlabel: str | Labels | None = None,
    ylabel: str | None = None,
    unit: str = "",
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the data with error bars, the fitted model and its components, and the pulls below.

    The numbers are those of `stats.project`. If a component depends on a blinded parameter, the
    components are left out. If the total does, only the pulls are drawn. A `TemplateModel` is drawn
    by `yields`. The parts of a sum of likelihoods are drawn side by side, and so are the squared
    masses and the other observables of an amplitude model. All labels may contain LaTeX.

    Args:
        result: The result of an unbinned, binned or template fit.
        observable: The name of the observable. It may be left out if the model has only one.
        category: The label of one category of a `Simultaneous` model, of one part of a sum of
            likelihoods, or of one channel of a `TemplateModel`. By default, all categories of a
            data set that have the observable are added up, and are the components.
        bins: The number of bins, or their edges in the observable's unit; see `stats.project`.
        ranges: The region to project, such as a signal region; see `stats.project`.
        components: How the components are drawn: "lines", "filled", "stacked" or "none".
        labels: The components' labels in the legend, in order or by their default labels.
        band: Whether to draw the uncertainty of the total, at one standard deviation.
        pulls: Whether to draw the pull panel; by default unless `into` is one `Axes`.
        log: Whether the number of events has a logarithmic axis.
        xlabel: The label of the x axis, or one for each observable; by default its name.
        ylabel: The label of the y axis; by default the events per bin width.
        unit: The observable's unit, for both axis labels, unless `xlabel` ends with "[unit]".
        title: The plot's title.
        into: A figure or a subfigure to draw in, an `Axes`, or two for the spectrum and the pulls.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If an argument does not suit the fit, or if `result` has no data.
    """
    parts = _get_parts(require_instance(result, stats.Result, "result"))
    components = require_component_style(components)
    pulls = None if pulls is None else require_bool(pulls, "pulls")
    options: dict[str, Any] = {"labels": labels, "log": log, "xlabel": xlabel, "ylabel": ylabel}
    if observable is None and (channels := _list_template_channels(result, category)):
        if bins is not None or ranges:
            raise ArgumentError(
                "a TemplateModel has fixed bins, so leave out bins and ranges; "
                "plots.yields takes their positions as `edges=`"
            )
        options |= {"labels": labels or None, "unit": unit, "ratio": pulls}
        return yields(result, channels=channels, title=title, into=into, **options)

    options |= {"bins": bins, "ranges": ranges, "components": components, "band": band}
    options |= {"pulls": pulls, "unit": unit}
    if len(parts) > 1 and category is None and observable is None:
        cells = create_subfigures(len(parts), into, title, math.ceil(math.sqrt(len(parts))))
        for (label, model), cell in zip(parts.items(), cells, strict=True):
            is_binned = isinstance(model, stats.TemplateModel)
            own_options: dict[str, Any] = options | (
                {"bins": None, "ranges": None, "labels": ()} if is_binned else {}
            )
            plain_title = str(label).replace("$", r"\$")
            figure = fit(result, category=label, title=plain_title, into=cell, **own_options)
        return figure

    phase_space_names = _list_phase_space_variables(parts.get(category, parts.get(None)))
    if observable is None and phase_space_names:
        cells = create_subfigures(len(phase_space_names), into, title)
        for name, cell in zip(phase_space_names, cells, strict=True):
            figure = fit(result, observable=name, category=category, into=cell, **options)
        return figure

    projection = stats.project(
        result, observable=observable, category=category, bins=bins, ranges=ranges, band=band
    )
    name = projection.observable
    default_label, default_unit = (
        describe_phase_space_variable(name) if phase_space_names else (name, "")
    )
    x_label, unit = make_axis_label(
        default_label, select_axis_label(xlabel, name), unit or default_unit
    )
    y_label = None if ylabel is None else require_label(ylabel, "ylabel")
    curves = _label_components(projection, labels)
    is_log, title = log is not None and require_bool(log, "log"), require_label(title, "title")

    main_axes, pull_axes = create_stacked_panels(into, pulls)
    spectrum = Spectrum(main_axes, projection, result.valid)
    if len(curves) > 1 or components != "lines":
        spectrum.add_components(curves, components)
    spectrum.finish(unit, y_label, is_log)
    draw_lower_panel(main_axes, pull_axes, projection, x_label)
    set_title(main_axes, title)
    if spectrum.entries:
        place_legend(main_axes, spectrum.entries, spectrum.outlines)
    return finish_figure(main_axes)


def asymmetry(
    result: stats.Result,
    tag: str | Sequence[str] | None = None,
    *,
    between: tuple[Label, Label] | None = None,
    observable: str | None = None,
    category: int | str | None = None,
    bins: ArrayLike | None = None,
    ranges: Ranges | None = None,
    band: bool = False,
    pulls: bool | None = None,
    xlabel: str | None = None,
    ylabel: str = "Asymmetry",
    unit: str = "",
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw (N+ - N-) / (N+ + N-) of the data and of the fit along an observable, with the pulls.

    The numbers are those of `stats.project_asymmetry`. If either sample depends on a blinded
    parameter, only the pulls are drawn. All labels may contain LaTeX.

    Args:
        result: The result of an unbinned or binned fit.
        tag: The name of the variable whose sign divides the events, or several names whose product
            does; see `stats.project_asymmetry`.
        between: The two values of `tag`, or the two categories, that count as + and as -.
        observable: The name of the observable. It may be left out if there is only one other.
        category: The label of one category or part, within which `tag` divides the events.
        bins: The number of bins, or their edges in the observable's unit.
        ranges: The region to project, such as a signal region; see `stats.project`.
        band: Whether to draw the uncertainty of the fit, at one standard deviation.
        pulls: Whether to draw the pull panel; by default unless `into` is one `Axes`.
        xlabel: The label of the x axis; by default the observable's name.
        ylabel: The label of the y axis.
        unit: The observable's unit, for the axis label.
        title: The plot's title.
        into: A figure or a subfigure to draw in, an `Axes`, or two for the plot and the pulls.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If an argument does not suit the fit, or if `result` has no data.
    """
    selection: dict[str, Any] = {"observable": observable, "category": category, "ranges": ranges}
    numbers = stats.project_asymmetry(
        result, tag, between=between, bins=bins, band=band, **selection
    )
    x_label, _ = make_axis_label(numbers.observable, xlabel, unit)
    y_label, title = require_label(ylabel, "ylabel"), require_label(title, "title")
    axes, pull_axes = create_stacked_panels(
        into, None if pulls is None else require_bool(pulls, "pulls")
    )
    axes.set_xlim(*numbers.edges[[0, -1]])
    if numbers.is_blinded:
        draw_blinding_note(axes, "The asymmetry is blinded,\nso only its pulls can be drawn.")
    else:
        centres, widths = get_fitted_bins(numbers)
        values, lower, upper = (
            array[numbers.is_fitted]
            for array in (numbers.values, numbers.lower_errors, numbers.upper_errors)
        )
        points = axes.errorbar(centres, values, (lower, upper), widths / 2, **get_point_style(3.2))
        curve = np.where(get_fitted_grid_mask(numbers), numbers.curve, np.nan)
        entries = draw_fit_curve(axes, numbers.grid, curve, numbers.curve_errors, result.valid)
        axes.axhline(0, color="0.6", linewidth=scale_size(0.6), zorder=0)
        # Nearly empty bins do not set the scale.
        is_precise = ~(
            lower + upper > 3 * np.median((lower + upper)[np.isfinite(values)].tolist() or 1)
        )
        ends = np.concatenate([(values - lower)[is_precise], (values + upper)[is_precise], curve])
        limit = 1.15 * float(np.abs(ends[np.isfinite(ends)]).max(initial=1e-6))
        axes.set_ylim(-limit, limit)
        curve_top = curve + (numbers.curve_errors if band else 0)
        outlines = [(centres, np.minimum(values + upper, 1.2 * limit)), (numbers.grid, curve_top)]
        place_legend(axes, [("Data", points), *entries], outlines)
    format_axes(axes, "", y_label)
    draw_lower_panel(axes, pull_axes, numbers, x_label)
    set_title(axes, title)
    return finish_figure(axes)


def _label_components(
    projection: stats.Projection, labels: Sequence[str] | Labels
) -> list[tuple[str, Any]]:
    """Return the label and the curve of each component."""
    texts = [component.label for component in projection.components]
    if isinstance(labels, Mapping):
        replacements = require_labels(labels)
        texts = [replacements.get(text, text) for text in texts]
    else:
        given = [require_label(str(label), "a label") for label in require_list(labels, "labels")]
        texts[: len(given)] = given
    return [(text, item.curve) for text, item in zip(texts, projection.components, strict=False)]


def _list_phase_space_variables(model: Any) -> list[str]:
    from femtobarn.amplitudes.distributions import list_default_variables  # slow to import

    return list_default_variables(model)


def _get_parts(result: stats.Result) -> dict[Any, Any]:
    """Return the model of each summand by its label, which is None unless there is a sum."""
    parts = getattr(result.likelihood, "parts", {None: result.likelihood})
    return {label: getattr(part, "_model", None) for label, part in parts.items()}


def _list_template_channels(result: stats.Result, category: int | str | None) -> list[str]:
    """Return the channels that `category` selects, if they all belong to template models."""
    parts = _get_parts(result)
    models = {key: item for key, item in parts.items() if isinstance(item, stats.TemplateModel)}
    if not models or (category is None and len(models) < len(parts)):
        return []
    if category in parts and category is not None:
        if category not in models:
            return []
        models, category = {category: models[category]}, None
    names = stats.compute_yields(result).channels
    # A yield table prefixes a channel's name with its part's label where it would be ambiguous.
    channels = [
        f"{label}/{name}" if f"{label}/{name}" in names else name
        for label, model in models.items()
        for name in model.channels
        if category in (None, name, f"{label}/{name}")
    ]
    return channels or [str(category)]
