"""The keyword arguments of the clustering functions, and the conversion of the options."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn._native import calo as native

Neighbourhood = Literal["all_2d", "all_3d", "super_3d"]


class Options(TypedDict, total=False):
    """The clustering options. Energies are in the geometry's unit.

    A significance is a cell's energy divided by its noise.

    Attributes:
        preset: The seed, grow and boundary thresholds; "4-2-0" by default.
        seed_threshold: A seed's significance exceeds this; 4 by default.
        grow_threshold: A cluster grows through cells above this significance; 2 by default.
        boundary_threshold: A neighbour above this significance joins a cluster; 0 by default.
        absolute_seed: Compare the significance's magnitude with `seed_threshold`; on by default.
        absolute_grow: Compare the magnitude with `grow_threshold`; on by default.
        absolute_boundary: Compare the magnitude with `boundary_threshold`; on by default.
        seed_layers: The layers that can hold seeds; by default those of the geometry.
        neighbours: The links that growing follows; "super_3d" by default.
        restrict_presampler: Presampler cells grow only into the next sampling; on by default.
        restrict_forward: Forward cells grow only into the next sampling; off by default.
        et_cut: A grown cluster is kept if its transverse energy exceeds this; 0 by default.
        absolute_et_cut: Compare the transverse energy's magnitude with `et_cut`; on by default.
        two_gaussian_noise: Use the geometry's two-Gaussian noise, unless the events have their own
            noise; on by default.
        recovered_cells_good: A recovered liquid-argon cell counts as good; on by default.
        time_cut: Apply the time cut to the cells above the seed threshold. By default the cut is on
            for ATLAS's layers, and whenever another option of the cut is set.
        time_window: A cell is late unless its abs(time) is below this, in ns; 12.5 by default.
        time_exempt_significance: The signed significance above which no cell is late; 20.
        drop_late_seeds: Late cells join no cluster, instead of only not seeding; on by default.
        crosstalk_delay: The extension of the time window for cross-talk, in ns; 15 by default.
        crosstalk_phi: Accept cross-talk from a neighbour in phi, in a middle layer.
        crosstalk_phi2: Accept cross-talk over two steps in phi. Requires `crosstalk_phi`.
        crosstalk_eta: Accept cross-talk from a neighbour in eta, in a middle layer.
        crosstalk_2d: Accept cross-talk from any neighbour within a middle layer.
        crosstalk_3d: Accept cross-talk from the previous sampling, in a back layer.
        crosstalk_phi_ratio: The energy ratio that the source must exceed for `crosstalk_phi`; 4.
        crosstalk_phi2_ratio: The ratio for `crosstalk_phi2`; 25 by default.
        crosstalk_eta_ratio: The ratio for `crosstalk_eta`; 4 by default.
        crosstalk_2d_ratio: The ratio for `crosstalk_2d`; 4 by default.
        crosstalk_3d_ratio: The ratio for `crosstalk_3d`; 10 by default.
        split: Split the grown clusters at their local maxima; on by default.
        primary_layers: The layers that hold primary maxima; by default those of the geometry.
        secondary_layers: The layers that hold secondary maxima; by default those of the geometry.
        maximum_energy: The minimum energy of a local maximum; 500 MeV by default. For hits, it
            applies to the sum over the shower's core.
        maximum_neighbours: The minimum number of a local maximum's neighbours in its parent; 4.
        split_neighbours: The links that splitting follows; "super_3d" by default.
        split_restrict_presampler: `restrict_presampler`, for regrowth; off by default.
        split_restrict_forward: `restrict_forward`, for regrowth; off by default.
        share_cells: A cell that two clusters reach together belongs to both; on by default.
        shower_scale: The distance scale of the shared cells' weights, in mm; 50 by default.
        absolute_energy: Splitting and moments use each energy's magnitude; off by default.
        moments: The names of the moments to compute; `STANDARD_MOMENTS` by default.
        max_axis_angle: The largest `delta_alpha` of a shower axis, in radians; pi / 9 by default.
        min_lateral: The minimum r of the two leading cells in `lateral`, in mm; 40 by default.
        min_longitudinal: Their minimum lambda in `longitudinal`, in mm; 100 by default.
        quality_threshold: `badlarq_frac` counts the cells above this quality; 4000 by default.
        inner_wheel_eta: `ncell_inner_wheel` counts the cells beyond this abs(eta); 2.52 by default.
        two_gaussian_moments: `two_gaussian_noise`, for the significance moments; on by default.
        timings: Measure `Clusters.seconds`; off by default.
    """

    preset: Literal["4-2-0", "6-3-3"]
    seed_threshold: float
    grow_threshold: float
    boundary_threshold: float
    absolute_seed: bool
    absolute_grow: bool
    absolute_boundary: bool
    seed_layers: Sequence[int] | None
    neighbours: Neighbourhood
    restrict_presampler: bool
    restrict_forward: bool
    et_cut: float
    absolute_et_cut: bool
    two_gaussian_noise: bool
    recovered_cells_good: bool
    time_cut: bool | None
    time_window: float | None
    time_exempt_significance: float
    drop_late_seeds: bool
    crosstalk_delay: float
    crosstalk_phi: bool
    crosstalk_phi2: bool
    crosstalk_eta: bool
    crosstalk_2d: bool
    crosstalk_3d: bool
    crosstalk_phi_ratio: float
    crosstalk_phi2_ratio: float
    crosstalk_eta_ratio: float
    crosstalk_2d_ratio: float
    crosstalk_3d_ratio: float
    split: bool
    primary_layers: Sequence[int] | None
    secondary_layers: Sequence[int] | None
    maximum_energy: float | None
    maximum_neighbours: int
    split_neighbours: Neighbourhood
    split_restrict_presampler: bool
    split_restrict_forward: bool
    share_cells: bool
    shower_scale: float
    absolute_energy: bool
    moments: Sequence[str] | None
    max_axis_angle: float
    min_lateral: float
    min_longitudinal: float
    quality_threshold: float
    inner_wheel_eta: float
    two_gaussian_moments: bool
    timings: bool


class Keywords(Options, total=False):
    """The keyword arguments of `cluster`: those of `Options`, and the events' other arrays.

    The arrays from `noise` on have the shape of `energy`, or are scalars.

    Attributes:
        offsets: For sparse events: event e has the entries `offsets[e]:offsets[e + 1]`.
        cells: For sparse events: the cell index of each entry.
        ids: For sparse events: the detector id of each entry, instead of `cells`.
        noise: Replaces the geometry's noise, in the same unit.
        time: The cell times, in ns.
        time_valid: Whether each time is valid. By default every finite time is.
        bad: Whether each cell is bad. A bad cell can only be a boundary cell.
        recovered: Whether a bad cell's energy was estimated by other means.
        quality: A 16-bit signal quality; for a tile cell, one byte for each of two channels.
        quality_valid: Whether each quality is valid. By default every one is.
        hv_correction: The high-voltage correction factors.
    """

    offsets: Any
    cells: Any
    ids: Any
    noise: Any
    time: Any
    time_valid: Any
    bad: Any
    recovered: Any
    quality: Any
    quality_valid: Any
    hv_correction: Any


OPTIONAL_COLUMN_DTYPES: dict[str, type] = {
    "noise": np.float32,
    "time": np.float32,
    "time_valid": np.bool_,
    "bad": np.bool_,
    "recovered": np.bool_,
    "quality": np.uint16,
    "quality_valid": np.bool_,
    "hv_correction": np.float32,
}
ARRAY_KEYWORDS = {"offsets", "cells", "ids", *OPTIONAL_COLUMN_DTYPES}


def check_option_name(name: str) -> None:
    """Raise ArgumentError unless `name` is a clustering option."""
    if name not in Options.__annotations__:
        matches = difflib.get_close_matches(name, Keywords.__annotations__.keys() - {name}, n=1)
        hint = (
            f"; did you mean {matches[0]}?" if matches else "; help(calo.Options) lists the options"
        )
        raise ArgumentError(f"there is no option {name!r}{hint}")


def make_native_options(keywords: Mapping[str, Any]) -> native.Options:
    """Return the native options for the options among `keywords`."""
    options = native.Options.preset(str(keywords.get("preset", "4-2-0")))
    for name, value in keywords.items():
        if name in ARRAY_KEYWORDS or name == "preset" or (value is None and name == "moments"):
            continue
        check_option_name(name)
        try:
            _set_option(options, name, value.tolist() if hasattr(value, "tolist") else value)
        except TypeError:
            annotation = Options.__annotations__[name]
            expected_type = (
                annotation.__name__
                if annotation in (bool, int, float)
                else str(annotation).rpartition(".")[2]
            )
            raise ArgumentError(f"{name} is {value!r}; its type must be {expected_type}") from None
    return options


def _set_option(options: native.Options, name: str, value: Any) -> None:
    if name == "moments":
        options.set_moments([value] if isinstance(value, str) else list(value))
        return
    if name in ("neighbours", "split_neighbours"):
        choices = native.Neighbourhood.__members__
        if str(value) not in choices:
            raise ArgumentError(f"{name} is {value!r}; give one of {', '.join(choices)}")
        value = choices[value]
    setattr(options, name, value)
