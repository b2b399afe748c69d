"""The result of a track fit, and its reusable scratch memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn._arrays import convert_like, is_on_gpu, to_numpy
from femtobarn._native import tracks as native
from femtobarn.files import frames
from femtobarn.tracks.field import FieldMap
from femtobarn.tracks.material import PassiveLayer, Substance, convert_passive, convert_substance

#: The perigee parameters, in the order of the covariance's rows.
PARAMETERS = ("d0", "z0", "phi", "cot_theta", "q_over_pt")
_HELIX_COLUMNS = (*PARAMETERS, "pt", "eta", "charge", "status")
PREFIT_COLUMNS = (*_HELIX_COLUMNS, "method")
FIT_COLUMNS = (*_HELIX_COLUMNS, "chi2", "chi2_circle", "chi2_line", "ndf", "covariance", "method")
#: The standard deviations, which are computed from `covariance` when they are read.
ERROR_COLUMNS = tuple(f"{name}_error" for name in (*PARAMETERS, "pt"))
#: The columns of `Tracks.from_parameters`.
EXTERNAL_COLUMNS = (*_HELIX_COLUMNS, "covariance", *ERROR_COLUMNS)
END_STATE_COLUMNS = (
    "first_state",
    "first_covariance",
    "last_state",
    "last_covariance",
    "end_thickness",
)
_PROJECTION_COLUMNS = ("chi2_circle", "chi2_line")
_RESIDUAL_COLUMNS = ("residual", "hit_chi2", "outlier", "direction")
_UNBIASED_COLUMNS = ("unbiased_residual", "unbiased_residual_factor")
_HIT_STATE_COLUMNS = ("hit_state", "hit_covariance", "hit_costs")
#: All columns that have a row for each hit.
HIT_COLUMNS = (*_RESIDUAL_COLUMNS, "drift_side", *_UNBIASED_COLUMNS, *_HIT_STATE_COLUMNS)
_STATE_VERSION = 2


def list_columns(arguments: dict[str, Any]) -> tuple[str, ...]:
    """Return the columns of a fit with the native `arguments`."""
    if arguments["method"] is native.Method.prefit:
        return PREFIT_COLUMNS
    names = FIT_COLUMNS + ERROR_COLUMNS
    if arguments["field_map"] is not None:
        names = tuple(name for name in names if name not in _PROJECTION_COLUMNS)
    if arguments["end_states"] or arguments["hit_states"]:
        names += END_STATE_COLUMNS
    if arguments["hit_states"]:
        names += _HIT_STATE_COLUMNS
    has_unbiased_residuals = arguments["unbiased_residuals"]
    if arguments["residuals"] or has_unbiased_residuals or arguments["outlier_chi2"] < math.inf:
        names += _RESIDUAL_COLUMNS
        if arguments["drift_radius"] is not None:
            names += ("drift_side",)
    return names + _UNBIASED_COLUMNS if has_unbiased_residuals else names


def get_native_type(dtype: np.dtype[Any]) -> type[native.Tracks32] | type[native.Tracks64]:
    """Return the native result class for float32 or float64 arrays."""
    return native.Tracks32 if dtype.itemsize == 4 else native.Tracks64


class Method(IntEnum):
    """The values of the column `method`: the algorithm that produced a track's row.

    Attributes:
        broken_line: Least squares of hits and scattering angles, in both projections at once.
        riemann: A circle fit on a paraboloid, followed by a line fit.
        prefit: The helix through three hits.
    """

    broken_line = 0
    riemann = 1
    prefit = 2


class Status(IntEnum):
    """The outcome of a track's fit. Unless it is `ok`, all other columns of the track are 0.

    Attributes:
        ok: The fit succeeded.
        too_few_hits: The track has fewer than 3 hits.
        too_many_hits: The track has more than 1,024 hits.
        not_finite: The track's input contains NaN or infinity.
        repeated_hits: Two hits are the same measurement.
        bad_covariance: A hit's covariance is indefinite.
        bad_material: A thickness is negative.
        no_field: The track's field is 0, and no momentum is given.
        unordered_hits: The hits are not in the order of flight.
        underdetermined: The hits do not fix all five parameters, or scattering hides the bending.
        not_converged: The hits lie too far from any trajectory.
        unknown_direction: It is unknown which end of the track comes first.
        stopped: A particle of this mass and momentum would stop before the last hit.
        outside_field_map: The track leaves the field map between its perigee and its last hit.
        bad_mass: The track's mass is negative.
        bad_drift_radius: A hit has a drift radius, but no wire in `strips`.
        ambiguous_drift_sides: Distinct tracks fit the drift radii about equally well.
        not_reached: `extrapolate` found no crossing within the limits of its search.
        between_hits: The surface of `extrapolate` is between two hits; use `hit_states=True`.
        bad_surface: The track's own surface in `extrapolate` has a NaN, or an axis of length 0.
    """

    ok = 0
    too_few_hits = 1
    too_many_hits = 2
    not_finite = 3
    repeated_hits = 4
    bad_covariance = 5
    bad_material = 6
    no_field = 7
    unordered_hits = 8
    underdetermined = 9
    not_converged = 10
    unknown_direction = 11
    stopped = 12
    outside_field_map = 13
    bad_mass = 14
    bad_drift_radius = 15
    ambiguous_drift_sides = 16
    not_reached = 17
    between_hits = 18
    bad_surface = 19


@dataclass(frozen=True)
class FitModel:
    """The field, the material and the particles of a fit, with which its tracks are extrapolated.

    Attributes:
        field: In tesla along z, as one number or one for each track; or else a `FieldMap`.
        energy_loss: The substance of the material, or None for a fit without energy loss.
        straggling: Whether the errors include the fluctuation of the loss.
        passive: The material without hits.
        radiation_length: Of a `UniformMaterial`, in mm; infinite for thin layers.
        mass: In GeV; one number, or one for each track.
        beam_spot: The position and the sigma of the `BeamSpot`, in mm, or None.
    """

    field: Any
    energy_loss: Substance | None
    straggling: bool
    passive: tuple[PassiveLayer, ...]
    radiation_length: float
    mass: Any
    beam_spot: tuple[list[float], list[float]] | None = None


def _copy_to_host(option: Any) -> Any:
    """Return an option that is an array in host memory, and any other unchanged."""
    return option if isinstance(option, float | list | FieldMap) else to_numpy(option)


class Workspace:
    """The scratch memory of GPU fits, at most 256 MB, and of track finding.

    Fits that share one are serialised.
    """

    def __init__(self) -> None:
        self._native = native.Workspace()

    def wait(self) -> None:
        """Wait for the asynchronous calls made so far.

        Raises:
            ArgumentError: One of the calls had invalid offsets.
        """
        self._native.wait()

    @property
    def nbytes(self) -> int:
        """The memory that the workspace holds, in bytes."""
        return self._native.count_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()


class Tracks:
    """The result of a fit: columns by name, as arrays of the library that the hits came from.

    The parameters `d0`, `z0` (mm), `phi` (rad), `cot_theta` and `q_over_pt` (1/GeV) hold at the
    perigee, the closest transverse approach to the reference point, which is at
    reference + (-d0 sin phi, d0 cos phi, z0). `covariance` is the upper triangle of their
    covariance matrix, row by row. The other per-track columns are `pt` (GeV), `eta`, `charge`,
    `status` (a `Status`), `chi2`, `ndf`, `method` (a `Method`), and the standard deviations
    `d0_error`, `z0_error`, `phi_error`, `cot_theta_error`, `q_over_pt_error` and `pt_error`. In a
    field that is uniform along z, `chi2_circle` and `chi2_line` split `chi2`.

    With `end_states=True`, `first_state` and `last_state` hold x, y, z (mm), the unit direction and
    q/p (1/GeV) at the first and the last hit, before its material. `first_covariance` and
    `last_covariance` are upper triangles in the curvilinear frame, and `end_thickness` has the
    radiation lengths crossed at both hits. With `hit_states=True`, `hit_state` and
    `hit_covariance` hold the same for every hit, and `hit_costs` is for use by `extrapolate`.

    A fit with residuals also has per-hit columns: `residual` (hit minus scattered track in mm, to
    the track's left and along z), `hit_chi2` (the difference in chi2 with and without the hit),
    `outlier`, and `direction` (the track's unit tangent), and with drift radii `drift_side`.

    A pickled or copied result is in host memory.

    Attributes:
        event_offsets: For the fit of a batch of found tracks, the first track of each event,
            followed by the number of tracks; otherwise None.
    """

    event_offsets: NDArray[np.int64] | None = None

    def __init__(
        self,
        native_result: native.Tracks32 | native.Tracks64,
        column_names: tuple[str, ...],
        model: FitModel,
        fit_arguments: dict[str, Any],
        source: Any,
        workspace: Workspace | None = None,
    ) -> None:
        # These attribute names are the keys of pickled results.
        self._native = native_result
        self._names = column_names
        self._device = native_result.device
        self._model: FitModel | None = model
        self._field = model.field
        references = fit_arguments["references"]
        self._reference = fit_arguments["reference"] if references is None else references
        self._source = source if is_on_gpu(source) else None
        self._workspace = workspace
        # A queued fit keeps its input arrays alive until the GPU has read them.
        self._in_flight = (
            [] if fit_arguments.get("stream") is None else list(fit_arguments.values())
        )

    @staticmethod
    def from_parameters(
        parameters: Any, covariance: Any, field: Any, *, reference: Any = (0.0, 0.0, 0.0)
    ) -> "Tracks":
        """Make a result from the perigee parameters of any fitter. It has no chi2, ndf or method.

        A track with a NaN gets the status `not_finite`, and one whose covariance is not positive
        definite `bad_covariance`.

        Args:
            parameters: d0 (mm), z0 (mm), phi, cot theta and q/pT (1/GeV), as an array (n, 5) or a
                table. The result has this array's type, float32 or float64, and its memory space.
            covariance: The upper triangles (n, 15), row by row, or the matrices (n, 5, 5).
            field: In tesla along z, as one number or one for each track; or a `FieldMap`, or the
                path of one.
            reference: The point in mm that the parameters are relative to; (3,), or (n, 3).

        Returns:
            A row for each track.

        Raises:
            ArgumentError: A shape is wrong, or the field or the reference point is not finite.
        """
        from femtobarn.tracks.external_tracks import import_tracks

        return import_tracks(parameters, covariance, field, reference)

    @property
    def device(self) -> str:
        """The name of the device on which the fit ran."""
        return self._device

    @property
    def model(self) -> FitModel | None:
        """The field and the material of the fit; None if the pickled result had none."""
        return self._model

    def wait(self) -> "Tracks":
        """Wait for an asynchronous fit.

        Returns:
            This result.

        Raises:
            ArgumentError: The fit's offsets were invalid.
        """
        if self._in_flight and self._workspace:
            self._workspace.wait()
            self._in_flight = []
        return self

    def column(self, name: str, *, wait: bool = True) -> Any:
        """Return a column without copying it. An error column is computed, and always waits.

        Args:
            name: One of `keys()`.
            wait: Whether to wait for an asynchronous fit. If not, the column may be used only on
                the fit's stream.

        Returns:
            An array with a row for each track or hit.

        Raises:
            KeyError: The result has no such column.
        """
        if isinstance(name, np.ndarray):
            raise KeyError(
                "a result is indexed by column name; select rows as in fitted['pt'][mask]"
            )
        if name not in self._names:
            raise KeyError(f"no column {name!r}; this result has {', '.join(self._names)}")
        if name in ERROR_COLUMNS:
            parameter = native.Parameter.__members__.get(name.removesuffix("_error"))
            return self._convert_output(self.wait()._native.compute_error(parameter))
        if wait:
            self.wait()
        return self._convert_output(getattr(self._native, name))

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Convert all columns, the per-hit ones included.

        Returns:
            NumPy arrays by name.
        """
        return {name: to_numpy(self[name]) for name in self._names}

    def to_arrow(self) -> Any:
        """Copy the per-track columns to the host.

        Returns:
            An Arrow table with a row for each track.
        """
        return frames.to_arrow(self._copy_track_columns())

    def to_pandas(self) -> Any:
        """Copy the per-track columns to the host.

        Returns:
            A data frame with a row for each track, and a column for each covariance entry.
        """
        return frames.to_pandas(self._copy_track_columns())

    def to_awkward(self) -> Any:
        """Copy the per-track columns to the host.

        Returns:
            An Awkward array with a record for each track.
        """
        return frames.to_awkward(self._copy_track_columns())

    def keys(self) -> tuple[str, ...]:
        """List the columns.

        Returns:
            Their names.
        """
        return self._names

    def _copy_track_columns(self) -> dict[str, NDArray[Any]]:
        """Return copies, because a fit with `out` overwrites the columns."""
        return {name: to_numpy(self[name]).copy() for name in self if name not in HIT_COLUMNS}

    def _get_native_function(self, name: str) -> Any:
        """Wait for the fit, and return the native function `name` for its element type."""
        bit_count = 32 if isinstance(self.wait()._native, native.Tracks32) else 64
        return getattr(native, f"{name}{bit_count}")

    def _convert_output(self, array: Any) -> Any:
        """Return a native result as an array of the library that the hits came from."""
        return convert_like(array, self._source)

    def __getstate__(self) -> dict[str, Any]:
        columns = {name: to_numpy(self[name]) for name in self if name not in ERROR_COLUMNS}
        if "hit_state" in columns:
            columns["offsets"] = to_numpy(self._native.offsets)
        field, model = _copy_to_host(self._field), self._model
        if model is not None:
            model = replace(model, field=field, mass=_copy_to_host(model.mass))
        return vars(self) | {
            "_version": _STATE_VERSION,
            "_native": columns,
            "_model": model,
            "_field": field,
            "_reference": _copy_to_host(self._reference),
            "_source": None,
            "_workspace": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_model": None} | state)
        columns, model = dict(state["_native"]), self._model
        if "covariance" in columns:
            self._names += tuple(name for name in ERROR_COLUMNS if name not in self._names)
        field_map = self._field if isinstance(self._field, FieldMap) else None
        options = {
            "field": self._field if field_map is None else 0.0,
            "mass": native.pion_mass if model is None else model.mass,
            "reference": self._reference,
        }
        for name, placeholder in (("field", 0.0), ("mass", 0.0), ("reference", [0.0, 0.0, 0.0])):
            if isinstance(options[name], np.ndarray):
                columns[name], options[name] = options[name], placeholder
        self._native = get_native_type(columns["d0"].dtype)(columns)
        self._native.set_model(
            field_map=None if field_map is None else field_map._native,
            energy_loss=None if model is None else convert_substance(model.energy_loss),
            straggling=model is not None and model.straggling,
            passive=[] if model is None else convert_passive(model.passive),
            radiation_length=math.inf if model is None else model.radiation_length,
            beam_spot=None if model is None else model.beam_spot,
            **options,
        )

    def __getitem__(self, name: str) -> Any:
        return self.column(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<Tracks: {len(self)} fitted on {self.device}; {', '.join(self._names)}>"
