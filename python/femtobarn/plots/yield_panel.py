"""One panel of a template model's plot: a channel's bins, or the totals of all channels."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from femtobarn import stats
from femtobarn._native import stats as _native
from femtobarn.plots.figures import (
    format_axes,
)
from femtobarn.plots.labels import (
    Labels,
    get_text_options,
    join_text,
)
from femtobarn.plots.styles import get_point_style, scale_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _get_band_style() -> dict[str, Any]:
    hatch = "/" * max(2, round(5 / scale_size(1)))
    return {"fill": False, "hatch": hatch, "edgecolor": "0.3", "linewidth": 0}


class YieldPanel:
    """The numbers of one panel, by bin. `tick_labels` is empty unless the bins are channels."""

    def __init__(
        self,
        title: str,
        samples: Mapping[str, Any],
        columns: Sequence[Any],
        tick_labels: Sequence[str] = (),
    ) -> None:
        self.title, self.tick_labels = title, tick_labels
        self.samples = {name: np.asarray(values, float) for name, values in samples.items()}
        self.totals, self.errors, self.observed = (np.asarray(values, float) for values in columns)
        self.has_edges, self.x_label, self.unit = False, "", ""
        self.edges = np.arange(len(self.totals) + 1) - 0.5
        intervals = [_native.compute_garwood_interval(max(count, 0)) for count in self.observed]
        self.observed_errors = np.abs(np.transpose(intervals) - self.observed.clip(min=0))

    @property
    def centres(self) -> Any:
        """The centre of each bin."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    @classmethod
    def from_bins(cls, channel: stats.ChannelYields) -> YieldPanel:
        """Return the panel of the bins of `channel`."""
        samples = dict(zip(channel.samples, channel.yields, strict=True))
        columns = channel.bin_totals, channel.bin_total_errors, channel.observed
        return cls(channel.name, samples, columns)

    @classmethod
    def from_totals(cls, channels: Sequence[stats.ChannelYields]) -> YieldPanel:
        """Return the panel that has a bin for each of `channels`."""
        samples: dict[str, Any] = {}
        for index, channel in enumerate(channels):
            for name, total in zip(channel.samples, channel.sample_totals, strict=True):
                samples.setdefault(name, np.zeros(len(channels)))[index] = total
        rows = [(item.total, item.total_error, np.sum(item.observed)) for item in channels]
        return cls("", samples, list(zip(*rows, strict=True)), [item.name for item in channels])

    def draw_stack(
        self, axes: Axes, colours: Mapping[str, str], is_log: bool | None, y_label: str | None
    ) -> dict[str, Any]:
        """Draw the samples in the order of `colours`, from the top. Return the legend's handles."""
        handles: dict[str, Any] = {}
        # Negative yields are stacked downwards from 0.
        upper, lower = np.zeros((2, len(self.totals)))
        for name in reversed(list(colours)):
            if name in self.samples:
                values = self.samples[name]
                baseline = np.where(values < 0, lower, upper)
                style: dict[str, Any] = {
                    "fill": True,
                    "color": colours[name],
                    "linewidth": 0,
                    "zorder": 0.4,
                }
                handles[f"+{name}"] = axes.stairs(
                    baseline + values, self.edges, baseline=baseline, **style
                )
                upper, lower = upper + np.maximum(values, 0), lower + np.minimum(values, 0)
        axes.stairs(self.totals, self.edges, baseline=None, color="0.2", linewidth=scale_size(0.7))
        band = self.totals + self.errors, self.totals - self.errors
        handles["/uncertainty"] = axes.stairs(
            band[0], self.edges, baseline=band[1], **_get_band_style()
        )
        style = get_point_style(3.5)
        handles["/data"] = axes.errorbar(self.centres, self.observed, self.observed_errors, **style)

        heights = np.fmax.reduce([band[0], upper, self.observed + self.observed_errors[1]])
        self.outline = self.edges.repeat(2)[1:-1], heights.repeat(2)
        top = np.nanmax(heights)
        smallest = self.totals[self.totals > 0].min(initial=top)
        if is_log or (is_log is None and top > 100 * max(smallest, 0.5)):
            axes.set(yscale="log", ylim=(smallest / 10, 3 * top))
        else:
            axes.set_ylim(1.1 * lower.min(), 1.1 * top)
        axes.set_xlim(self.edges[0], self.edges[-1])
        widths = np.diff(self.edges)
        default_label = "Events" if self.tick_labels else "Events / bin"
        if self.has_edges and np.allclose(widths, widths[0]):
            default_label = join_text(f"Events / {widths[0]:.3g}", " " * bool(self.unit), self.unit)
        format_axes(axes, "", default_label if y_label is None else y_label)
        return handles

    def draw_ratio(self, axes: Axes) -> None:
        """Draw the ratio of the data to the model, with the model's band."""
        totals = np.where(self.totals > 0, self.totals, np.nan)
        ratios, errors = self.observed / totals, self.observed_errors / totals
        band = np.nan_to_num(self.errors / totals)
        axes.stairs(1 + band, self.edges, baseline=1 - band, **_get_band_style())
        axes.axhline(1, color="0.2", linewidth=scale_size(0.7))
        axes.errorbar(self.centres, ratios, errors, **get_point_style(3.5))
        extent = 1.15 * np.nanmax([np.abs(ratios - 1) + errors[0], band], initial=1e-3)
        axes.set_xlim(self.edges[0], self.edges[-1])
        axes.set_ylim(max(1 - extent, 0), 1 + min(extent, 2))
        is_above = ratios > axes.get_ylim()[1]
        axes.plot(self.centres[is_above], np.full(is_above.sum(), 2.9), "k^", ms=scale_size(4))
        format_axes(axes, "", "Data / model", y_location="center")
        axes.yaxis.label.set_fontsize(scale_size(8.5))
        max_step = 0.8 * min(extent, 1)
        steps = np.array([1, 2, 5]) * 10 ** np.floor(np.log10(max_step))
        step = steps[steps <= max_step].max(initial=steps[0])
        axes.set_yticks([1 - step, 1, 1 + step] if extent < 1.3 else [0, 1, 2])

    def label_bins(self, axes: Axes, labels: Labels) -> None:
        """Label the x axis of `axes`, with the channels' names or the bins' numbers or edges."""
        format_axes(axes, self.x_label, None)
        if self.tick_labels:
            texts = [labels.get(name, name) for name in self.tick_labels]
            style: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(self.centres, texts, fontsize=scale_size(7.5), **style)
            for text, label in zip(axes.get_xticklabels(), texts, strict=True):
                text.set(**get_text_options(label))
        elif not self.has_edges:
            axes.set_xticks(self.centres[:: math.ceil(len(self.centres) / 10)])
        if not self.has_edges:
            axes.set_xticks([], minor=True)
