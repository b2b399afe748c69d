"""The event display of calorimeter clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from femtobarn._native import ArgumentError
from femtobarn.plots.cluster_cells import ClusterCells
from femtobarn.plots.figures import (
    Target,
    create_panel_grid,
    finish_figure,
    format_axes,
    list_given_axes,
    set_figure_title,
    set_title,
)
from femtobarn.plots.labels import Latex, require_label
from femtobarn.plots.legends import Entry, add_legend
from femtobarn.plots.styles import COLOURS, scale_size
from femtobarn.stats.arguments import require_bool, require_int32, require_list

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure

    from femtobarn.calo import Clusters

View = Literal["eta-phi", "x-y", "side"]

_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_CLUSTER_MARKERS = "+x123"
_COLOUR_MAP = "viridis"
_AXIS_LABELS = {"eta": Latex(r"$\eta$"), "phi": Latex(r"$\phi$")}


def clusters(
    result: Clusters,
    geometry: Any,
    event: int = 0,
    *,
    energy: Any = None,
    leading: int | None = None,
    views: View | Sequence[View] | None = None,
    layers: Sequence[int] | Literal["all"] | None = None,
    colour_by: Literal["energy", "cluster"] = "energy",
    zoom: bool = True,
    title: str = "",
    into: Target = None,
    **event_arrays: Any,
) -> Figure:
    """Draw the cells of an event's clusters, coloured by energy, in up to three views.

    Cells that coincide in a view are added up. Up to five leading clusters have a marker, and
    their energies are in the legend.

    Args:
        result: The result of `calo.cluster` or `calo.cluster_hits`.
        geometry: The `Geometry` of that result, or the hits that `cluster_hits` was given.
        event: The index of the event in the batch.
        energy: The energies that were clustered, in the same form, unless the hits contain them.
            Without them, a cell shows the energy of its cluster.
        leading: If given, only this number of clusters of highest ET are drawn.
        views: One or more of "eta-phi", "x-y" and "side". The side view is r against z, or x
            against z for showers on the z axis. By default all that suit the showers are drawn.
        layers: If given, each of these layers has a panel in one view. "all" selects the layers in
            which the clusters have cells.
        colour_by: "energy", or "cluster" for a colour for each cluster, with an opacity equal to
            the cell's weight.
        zoom: Whether to show only the surroundings of the clusters that have at least 5% of the
            largest ET, or energy on the z axis. Otherwise the axes span all cells or hits.
        title: The plot's title, which may contain LaTeX.
        into: A figure or a subfigure to draw in, or axes for each panel.
        **event_arrays: The `offsets`, `cells` or `ids` with which `energy` was clustered.

    Returns:
        The figure that contains the plot.

    Raises:
        ArgumentError: The event does not exist or has no clusters, or a layer does not exist.
    """
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LogNorm

    if colour_by not in ("energy", "cluster"):
        raise ArgumentError(f"colour_by is {colour_by!r}; give 'energy' or 'cluster'")
    cells = ClusterCells(result, geometry, event, leading, energy, event_arrays)
    title, zoom = require_label(title, "title"), require_bool(zoom, "zoom")
    panels = _list_panels(cells, views, layers)
    all_axes = create_panel_grid(into, len(panels), (3.3, 2.9) if len(panels) > 1 else (4.6, 3.8))
    canvas = all_axes[0].figure

    footprints = [_merge_footprints(cells, names, mask) for names, mask, _ in panels]
    values = np.concatenate([merged for _, _, merged in footprints])
    top = values.max(initial=0) if (values > 0).any() else 1.0
    bottom = np.clip(values[values > 0].min(initial=top), 1e-4 * top, top / 10)
    norm = LogNorm(bottom, top, clip=True)
    entries: dict[int, Entry] = {}
    for axes, (names, mask, name), merged in zip(all_axes, panels, footprints, strict=True):
        _set_limits(axes, cells, names, zoom)
        if colour_by == "energy":
            _draw_energies(axes, *merged, norm)
        else:
            _draw_memberships(axes, cells, names, mask)
        entries |= _mark_clusters(axes, cells, names, mask)
        x_label, y_label = (_AXIS_LABELS.get(axis, f"{axis} [mm]") for axis in names)
        format_axes(axes, x_label, y_label)
        axes.locator_params(nbins=5)
        set_title(axes, name)
    if colour_by == "energy":
        colour_bar = canvas.colorbar(
            ScalarMappable(norm, _COLOUR_MAP), ax=all_axes, aspect=25, pad=0.015
        )
        quantity = "Cell energy" if cells.has_cell_energies else "Cluster energy"
        colour_bar.set_label(f"{quantity} [{result.energy_unit}]", loc="top")
    legend_entries = [entries[rank] for rank in sorted(entries)]
    if list_given_axes(into):
        set_title(all_axes[0], title)
        add_legend(all_axes[0], legend_entries, loc="best")
    else:
        set_figure_title(canvas, title)
        column_count = 3 if len(panels) == 1 else 5
        add_legend(canvas, legend_entries, loc="outside lower center", ncols=column_count)
    return finish_figure(all_axes[0])


def _list_panels(
    cells: ClusterCells, views: Any, layers: Any
) -> list[tuple[tuple[str, str], NDArray[np.bool_], str]]:
    """Return the coordinates of each panel's axes, the mask of its cells, and its title."""
    coordinates = {
        "eta-phi": ("eta", "phi"),
        "x-y": ("x", "y"),
        "side": ("z", "x" if cells.is_on_axis else "r"),
    }
    if views is None:
        views = list(coordinates)[cells.is_on_axis :][: None if layers is None else 1]
    views = [views] if isinstance(views, str) else require_list(views, "views")
    if not views or not all(view in get_args(View) for view in views):
        raise ArgumentError(f"views is {views}; give some of {list(coordinates)}")
    if layers is None:
        return [(coordinates[view], np.full(len(cells.rank), True), "") for view in views]
    if len(views) > 1:
        raise ArgumentError(f"views is {views}, but layers needs one view; give one")
    if not cells.layer_names:
        raise ArgumentError("layers is given, but the hits have no column 'layer'")
    requested = np.unique(cells.layer) if isinstance(layers, str) and layers == "all" else layers
    indices = [require_int32(index, "a layer") for index in require_list(requested, "layers")]
    if not indices or not all(0 <= index < len(cells.layer_names) for index in indices):
        last_index = len(cells.layer_names) - 1
        raise ArgumentError(f"layers is {indices}; give numbers from 0 to {last_index}")
    return [(coordinates[views[0]], cells.layer == k, cells.layer_names[k]) for k in indices]


def _merge_footprints(
    cells: ClusterCells, names: tuple[str, str], mask: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the centres, sizes and energies of the distinct footprints, by ascending energy."""
    centres, sizes = cells.get_centres(names)[mask], cells.get_sizes(names)[mask]
    resolution = 1e-4 * np.ptp(cells.get_centres(names), axis=0).clip(min=1e-3)
    keys = np.round(np.hstack([centres / resolution, sizes / resolution]))
    _, rows, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    energies = np.zeros(len(rows))
    combine = np.add if cells.has_cell_energies else np.maximum
    combine.at(energies, inverse.ravel(), cells.energy[mask])
    order = np.argsort(energies, kind="stable")
    return centres[rows[order]], sizes[rows[order]], energies[order]


def _draw_cells(
    axes: Axes, centres: NDArray[Any], sizes: NDArray[Any], colours: NDArray[Any], areas: Any
) -> None:
    """Draw cells as boxes, or those without a size as dots of `areas` square points."""
    from matplotlib.collections import PolyCollection

    is_box = (sizes > 0).all(axis=1)
    corners: Any = centres[is_box, None] + sizes[is_box, None] * _UNIT_SQUARE
    style: dict[str, Any] = {"linewidths": 0, "rasterized": len(centres) > 5000, "zorder": 0.4}
    axes.add_collection(PolyCollection(corners, facecolors=colours[is_box], **style), autolim=False)
    dot_areas = scale_size(1) ** 2 * np.broadcast_to(areas, len(centres))[~is_box]
    data_limits = axes.dataLim.frozen()
    axes.scatter(
        centres[~is_box, 0], centres[~is_box, 1], s=dot_areas, color=colours[~is_box], **style
    )
    axes.dataLim.set(data_limits)  # cells outside the zoom must not extend it


def _draw_energies(
    axes: Axes, centres: NDArray[Any], sizes: NDArray[Any], energies: NDArray[Any], norm: Normalize
) -> None:
    from matplotlib import colormaps

    levels = np.asarray(norm(np.maximum(energies, norm.vmin or 0)))
    colours = colormaps[_COLOUR_MAP](levels)
    colours[energies <= 0] = (0.8, 0.8, 0.8, 1)
    max_area = np.clip(20_000 / (len(centres) + 1), 12, 60)
    _draw_cells(axes, centres, sizes, colours, max_area * (0.12 + 0.88 * levels**2))


def _draw_memberships(
    axes: Axes, cells: ClusterCells, names: tuple[str, str], mask: NDArray[np.bool_]
) -> None:
    from matplotlib.colors import to_rgba_array

    colours = to_rgba_array(COLOURS)[cells.rank[mask] % len(COLOURS)]
    colours[:, 3] = np.clip(cells.weight[mask], 0, 1)
    _draw_cells(axes, cells.get_centres(names)[mask], cells.get_sizes(names)[mask], colours, 8)


def _mark_clusters(
    axes: Axes, cells: ClusterCells, names: tuple[str, str], mask: NDArray[np.bool_]
) -> dict[int, Entry]:
    """Mark the most energetic clusters that have cells in `mask`, and return legend entries."""
    from matplotlib.patheffects import withStroke

    entries = {}
    for order, (rank, marker) in enumerate(zip(cells.main_ranks, _CLUSTER_MARKERS, strict=False)):
        if (cells.rank[mask] == rank).any():
            style: dict[str, Any] = {"ms": scale_size(6), "mew": scale_size(1.1), "ls": "none"}
            outline = withStroke(linewidth=scale_size(2.4), foreground="white")
            centre = cells.compute_cluster_centre(rank, names)
            (handle,) = axes.plot(
                *centre, marker=marker, color="k", path_effects=[outline], **style
            )
            entries[order] = (cells.format_cluster_energy(rank), handle)
    return entries


def _set_limits(axes: Axes, cells: ClusterCells, names: tuple[str, str], zoom: bool) -> None:
    if zoom:
        is_main = np.isin(cells.rank, cells.main_ranks)
        centres, sizes = cells.get_centres(names)[is_main], cells.get_sizes(names)[is_main]
        lower, upper = (centres - sizes / 2).min(axis=0), (centres + sizes / 2).max(axis=0)
    else:
        lower, upper = cells.get_detector_extent(names)
    half_span = np.maximum(0.52 * (upper - lower), 0.05 if names[0] == "eta" else 5.0)
    axes.update_datalim((lower + upper) / 2 + np.outer([-1, 1], half_span))
    axes.margins(0.02)
    # Both axes have the same scale, except in a side view or in eta-phi of the whole detector.
    if names == ("x", "y") or (zoom and names == ("eta", "phi")):
        axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
