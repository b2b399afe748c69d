"""Plots of amplitude fits: the Dalitz plot with its pulls, projections by wave, Argand diagrams."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from femtobarn import amplitudes, stats
from femtobarn._native import ArgumentError
from femtobarn.amplitudes.distributions import list_default_variables
from femtobarn.amplitudes.fit_fractions import Groups
from femtobarn.amplitudes.model import list_amplitude_models
from femtobarn.plots.figures import (
    Target,
    create_panels,
    create_stacked_panels,
    create_subfigures,
    finish_figure,
    format_axes,
    list_given_axes,
    resolve_canvas,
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
from femtobarn.plots.legends import add_legend, place_legend
from femtobarn.plots.spectra import Spectrum, draw_lower_panel
from femtobarn.plots.styles import COLOURS, scale_size
from femtobarn.stats.arguments import Ranges, require_bool, require_list
from femtobarn.stats.projection import select_projection

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BOUNDARY_GRID_SIZE = 700
_MARKED_MASS_COUNT = 9


def _get_fitted_shape(result: stats.Result, category: int | str | None) -> stats.Shape:
    """Return the model of `result`, or that of the selected category or part."""
    likelihood, options = select_projection(result, None, category, None)
    shape = likelihood._model
    if isinstance(shape, stats.Shape) and options.category is not None:
        shape = shape._find_branch(options.category)[2]
    if not (isinstance(shape, stats.Shape) and list_amplitude_models(shape)):
        raise ArgumentError("the fit has no amplitude model; use plots.fit")
    return shape


def _cover_outside(
    axes: Sequence[Axes], model: amplitudes.AmplitudeModel, labels: Sequence[str]
) -> None:
    """Hide what lies outside the boundary or in a veto, draw the boundary, and label the axes."""
    x, y = model.observables
    grids = [np.linspace(axis.lower, axis.upper, _BOUNDARY_GRID_SIZE) for axis in (x, y)]
    points = {x.name: np.tile(grids[0], len(grids[1])), y.name: grids[1].repeat(len(grids[0]))}
    has_sample = isinstance(model.arguments.get("efficiency"), amplitudes.Sample)
    density = amplitudes.Background(model, apply_efficiency=has_sample).density(
        points, device="cpu"
    )
    is_inside = (density > 0).reshape(len(grids[1]), -1).astype(float)
    for panel in axes:
        panel.contourf(*grids, is_inside, [-1, 0.5], colors="white", zorder=1.4)
        panel.contour(*grids, is_inside, [0.5], colors="black", linewidths=scale_size(0.7))
        panel.set(xlim=(x.lower, x.upper), ylim=(y.lower, y.upper))
        format_axes(panel, *labels)
        panel.set_axisbelow(False)


def dalitz(
    result: stats.Result,
    *,
    category: int | str | None = None,
    bins: int | None = None,
    pulls: bool = True,
    log: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw the data on the Dalitz plot, and their pulls from the fit in adaptive bins.

    The numbers are those of `amplitudes.compute_pulls`. If the model has a blinded parameter, only
    the pulls are drawn.

    Args:
        result: The result of an unbinned fit of a three-body decay.
        category: The label of one category or part, if the fit has several.
        bins: The number of bins of the pulls along each axis. By default it grows with the number
            of events.
        pulls: Whether to draw the panel of the pulls.
        log: Whether the colours of the data are logarithmic.
        xlabel: The label of the x axis, to which "[GeV²]" is added unless it ends with a unit.
        ylabel: The label of the y axis, likewise. All labels may contain LaTeX.
        title: The plot's title, which may contain LaTeX.
        into: A figure or a subfigure to draw in, or axes for each panel.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If the fit has no three-body model, or is loaded, binned or distributed.
    """
    from matplotlib.colors import LogNorm, PowerNorm

    model = list_amplitude_models(_get_fitted_shape(result, category))[0]
    if len(model.observables) != 2:
        raise ArgumentError("the decay has four bodies and no Dalitz plot; use plots.waves")
    binned = amplitudes.compute_pulls(result, category=category, bins=bins)
    axis_labels = [
        make_axis_label(describe_phase_space_variable(x.name)[0], label, "GeV²", name)[0]
        for x, label, name in zip(
            model.observables, (xlabel, ylabel), ("xlabel", "ylabel"), strict=True
        )
    ]
    title, is_log = require_label(title, "title"), require_bool(log, "log")
    has_pulls = require_bool(pulls, "pulls") or not binned.histogram.size
    panel_count = has_pulls + bool(binned.histogram.size)
    panels = create_panels(into, (4.6 * panel_count, 3.8), panel_count)
    if binned.histogram.size:
        edges = [
            np.linspace(x.lower, x.upper, len(binned.histogram) + 1) for x in model.observables
        ]
        contents = np.ma.masked_less_equal(binned.histogram.T, 0)
        norm = LogNorm() if is_log else PowerNorm(0.5, 0)
        mesh = panels[0].pcolormesh(*edges, contents, norm=norm, rasterized=True)
        panels[0].figure.colorbar(mesh, ax=panels[0], pad=0.02).set_label("Events / bin", loc="top")
    if has_pulls:
        _draw_adaptive_pulls(panels[-1], binned)
    _cover_outside(panels, model, axis_labels)
    set_title(panels[0], title, result.problem)
    return finish_figure(panels[0])


def _draw_adaptive_pulls(axes: Axes, binned: amplitudes.BinnedPulls) -> None:
    from matplotlib.collections import PolyCollection

    (left, right), (bottom, top) = binned.limits.transpose(1, 2, 0)
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    limit = float(np.clip(np.nanmax(np.abs(binned.pulls)), 4, 10))
    cells = PolyCollection(
        list(corners.transpose(2, 0, 1)),
        array=binned.pulls,
        cmap="RdBu_r",
        clim=(-limit, limit),
        edgecolors="0.6",
        linewidths=scale_size(0.25),
    )
    axes.add_collection(cells)
    axes.figure.colorbar(cells, ax=axes, pad=0.02).set_label("Pull", loc="top")


def waves(
    result: stats.Result,
    *,
    observable: str | Sequence[str] | None = None,
    groups: Groups | None = None,
    category: int | str | None = None,
    bins: ArrayLike | None = None,
    ranges: Ranges | None = None,
    labels: Labels | None = None,
    band: bool = False,
    pulls: bool | None = None,
    log: bool = False,
    xlabel: str | Labels | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw projections of the data and the fit, with a curve for each wave, and the pulls below.

    The numbers are those of `amplitudes.project_waves`. If the model has a blinded parameter, the
    waves are left out.

    Args:
        result: The result of an unbinned fit with an amplitude model.
        observable: One or more variables, such as "m12" or "cos_theta23". By default the three
            squared masses of a Dalitz plot, or else the observables of phase space.
        groups: By name of a new group, the waves that are summed before they are squared.
        category: The label of one category or part. By default all categories are added up.
        bins: The number of bins or their edges, as for `stats.project`.
        ranges: The region to project, such as a band of another mass; see `stats.project`.
        labels: Labels by the name of a wave or a group. All labels may contain LaTeX.
        band: Whether to draw the uncertainty of the total, at one standard deviation.
        pulls: Whether to draw the pull panels; by default unless `into` is one `Axes`.
        log: Whether the number of events has a logarithmic axis.
        xlabel: The label of the x axis, or one for each variable.
        title: The plot's title, which may contain LaTeX.
        into: A figure or a subfigure to draw in, or axes for each panel.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If the fit has no amplitude model, or is loaded, binned or distributed.
    """
    shape = _get_fitted_shape(result, category)
    if observable is None:
        observable = list_default_variables(shape, is_phase_space_only=True)
    names = [observable] if isinstance(observable, str) else require_list(observable, "observable")
    if not names:
        raise ArgumentError("observable is empty; name at least one variable")
    texts, is_log = require_labels(labels), require_bool(log, "log")
    title, pulls = (
        require_label(title, "title"),
        None if pulls is None else require_bool(pulls, "pulls"),
    )
    cells = [into] if len(names) == 1 else create_subfigures(len(names), into, title)
    for name, cell in zip(names, cells, strict=True):
        projection = amplitudes.project_waves(
            result, name, groups, category=category, bins=bins, ranges=ranges, band=band
        )
        default_label, unit = describe_phase_space_variable(name)
        x_label, unit = make_axis_label(default_label, select_axis_label(xlabel, name), unit)
        axes, pull_axes = create_stacked_panels(cell, pulls)
        spectrum = Spectrum(axes, projection.total, result.valid)
        curves = [(texts.get(wave.label, wave.label), wave.curve) for wave in projection.waves]
        spectrum.add_components(curves, "lines")
        if projection.background is not None:
            spectrum.add_background(
                texts.get("background", "Background"), projection.background.curve
            )
        spectrum.finish(unit, None, is_log)
        draw_lower_panel(axes, pull_axes, projection.total, x_label)
    if len(names) == 1:
        set_title(axes, title)
    if spectrum.entries and len(names) == 1:
        place_legend(axes, spectrum.entries, spectrum.outlines)
    elif spectrum.entries:
        canvas: Any = axes.figure.get_figure(root=False)
        column_count = min(len(spectrum.entries), 3 * min(len(names), 3))
        add_legend(canvas, spectrum.entries, loc="outside lower center", ncols=column_count)
    return finish_figure(axes)


def argand(
    model: stats.Shape,
    waves: str | Sequence[str],
    result: stats.Result | None = None,
    *,
    masses: ArrayLike | None = None,
    title: str = "",
    into: Target = None,
) -> Figure:
    """Draw a wave's line shape in the complex plane, and its magnitude and phase against the mass.

    The numbers are those of `amplitudes.compute_argand_curve`.

    Args:
        model: An amplitude model, or a shape that contains exactly one.
        waves: The name of a wave, or the names of several to add up.
        result: The fit whose values are drawn. Each marked mass then has an ellipse of one standard
            deviation. By default the parameters take their start values.
        masses: The masses to mark, in GeV, such as the knots of a spline. The curve spans them. By
            default it spans the kinematic range, with marks at equal distances along it.
        title: The plot's title, which may contain LaTeX.
        into: A figure or a subfigure to draw in, or axes for each panel.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: If a wave is unknown, has no line shape, or is blinded.
    """
    curve = amplitudes.compute_argand_curve(model, waves, result)
    if masses is None:
        lengths = np.append(0, np.abs(np.diff(curve.values)).cumsum())
        targets = np.linspace(0, lengths[-1], _MARKED_MASS_COUNT + 2)[1:-1]
        masses = np.interp(targets, lengths, curve.masses)
        marks = amplitudes.compute_argand_curve(model, waves, result, masses=masses)
    else:
        marks = amplitudes.compute_argand_curve(model, waves, result, masses=masses)
        grid = np.linspace(marks.masses.min(), marks.masses.max(), len(curve.masses))
        curve = amplitudes.compute_argand_curve(model, waves, result, masses=grid)

    default_title = waves if isinstance(waves, str) else " + ".join(waves)
    title = require_label(title, "title") or default_title
    if list_given_axes(into):
        plane, magnitude_axes, phase_axes = create_panels(into, (0, 0), 3)
    else:
        mosaic: Any = [["plane", "magnitude"], ["plane", "phase"]]
        plane, magnitude_axes, phase_axes = (
            resolve_canvas(into, 8.2, 4.0).subplot_mosaic(mosaic).values()
        )
    line_style: dict[str, Any] = {"color": COLOURS[0], "linewidth": scale_size(1.4)}
    plane.plot(curve.values.real, curve.values.imag, **line_style)
    plane.plot(marks.values.real, marks.values.imag, "ko", markersize=scale_size(3), mew=0)
    centre = complex(
        *(np.mean([part.min(), part.max()]) for part in (curve.values.real, curve.values.imag))
    )
    angles = np.linspace(0, 2 * np.pi, 61)
    for mass, value, covariance in zip(marks.masses, marks.values, marks.covariances, strict=True):
        position = (value.real, value.imag)
        outwards = scale_size(1) * np.exp(1j * np.angle(value - centre))
        text_style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": scale_size(8)}
        offset = (19 * outwards.real, 10 * outwards.imag)
        plane.annotate(f"{mass:.4g}", position, offset, textcoords="offset points", **text_style)
        if np.isfinite(covariance).all() and covariance.any():
            variances, directions = np.linalg.eigh(covariance)
            ellipse = directions * np.sqrt(variances.clip(0)) @ [np.cos(angles), np.sin(angles)]
            plane.fill(*(ellipse.T + position).T, color=COLOURS[5], alpha=0.5, linewidth=0)
    lower, upper = plane.dataLim.get_points()
    margin = (upper - lower).max() * np.array([0.16, 0.06])  # for the labels of the masses
    plane.update_datalim([lower - margin, upper + margin])
    plane.set_aspect("equal", adjustable="datalim")
    set_title(plane, title, "" if result is None else result.problem)
    magnitude_axes.plot(curve.masses, np.abs(curve.values), **line_style)
    phase_axes.plot(curve.masses, np.unwrap(np.angle(curve.values)), **line_style)
    for axes in (magnitude_axes, phase_axes):
        axes.margins(0, 0.08)
    magnitude_axes.tick_params(labelbottom=False)
    format_axes(magnitude_axes, "", "Magnitude")
    format_axes(phase_axes, "Mass [GeV]", "Phase [rad]")
    format_axes(plane, "Real part", "Imaginary part")
    plane.figure.align_ylabels([magnitude_axes, phase_axes])
    return finish_figure(plane)
