"""A whole analysis on simulated Z decays with pile-up, through all three engines."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn import calo, sim, stats, tracks
from femtobarn.sim import calorimeter, tracker

FIT_RANGE = (75.0, 107.0)  # GeV

_BATCH_SIZE = 125  # events; the cells of one take 750 kB
_MIN_CALIBRATION_EVENTS = 100
_BEAM_SPOT = tracks.BeamSpot((0, 0, 0), (0.01, 0.01, 45))  # mm
_LAYER_EXTENT = (-1500.0, 1500.0)  # mm, along z
_MIN_TRACK_PT = 0.45  # GeV
_MAX_VERTEX_DISTANCE = 0.5  # mm, along z

Masses = NDArray[np.float64]
Particles = dict[str, NDArray[Any]]


@dataclass
class Stage:
    """The time that a stage took, and the `count` of `items` that it processed."""

    items: str
    count: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Peak:
    """A fitted mass peak. `error` includes that of the energy scale, if it was calibrated."""

    result: stats.Result
    mass: float
    error: float


class Analysis:
    """Measures the Z's mass in each channel, and keeps the time of each stage in `stages`."""

    def __init__(self, *, pileup: float = 20, seed: int = 1, device: str = "auto") -> None:
        self.stages: dict[str, Stage] = {}
        self._pileup, self._device = pileup, device
        self._random = np.random.default_rng(seed)

    def analyse_muons(self, n_events: int) -> Peak:
        """Find the tracks and vertices, and pair the two of highest pT at the leading vertex."""
        simulated = tracker.Tracker.barrel()
        detector = tracks.Detector(
            tracks.Layer("cylinder", layer.position, _LAYER_EXTENT, thickness=layer.thickness)
            for layer in simulated.layers
        )
        options: dict[str, Any] = {"beam_spot": _BEAM_SPOT, "device": self._device}

        def reconstruct(particles: Particles, offsets: NDArray[np.int64]) -> Masses:
            pt, eta, phi, z0 = (particles[name] for name in ("pt", "eta", "phi", "z0"))
            with self._time_stage("simulate the tracker", "particles", len(pt)):
                momentum = np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=1)
                vertex = z0[:, None] * [0, 0, 1]
                hits = tracker.simulate(
                    simulated, momentum, particles["charge"], vertex, seed=self._draw_seed()
                )
            with self._time_stage("find the tracks", "hits", len(hits.position)):
                found = tracks.find_tracks(
                    hits.position,
                    hits.covariance,
                    simulated.field,
                    detector=detector,
                    event_offsets=hits.offsets[offsets],
                    min_pt=_MIN_TRACK_PT,
                    max_d0=0,
                    **options,
                )
            with self._time_stage("fit the tracks", "tracks", len(found)):
                fitted = found.fit(end_states=False, device=self._device)
            with self._time_stage("find the vertices", "vertices", 0) as stage:
                vertices = tracks.find_vertices(fitted, **options)
                stage.count += len(vertices)
            # An event's first vertex has the largest sum of pT^2.
            leading_vertex = vertices.event_offsets[:-1].repeat(np.diff(found.event_offsets))
            leading_z = np.r_[vertices["position"][:, 2], np.nan][leading_vertex]
            is_selected = np.abs(fitted["z0"] - leading_z) < _MAX_VERTEX_DISTANCE
            return sim.leading_pair_mass(
                found.event_offsets, fitted["pt"] * is_selected, fitted["eta"], fitted["phi"]
            )

        masses, _ = self._process_events(n_events, sim.Species.MUON, reconstruct)
        return self._fit_mass_peak("muon", masses)

    def analyse_electrons(self, n_events: int) -> Peak:
        """Cluster each event's cells, and pair the two clusters of highest ET.

        Pile-up adds energy to a cluster. As in an experiment, the energy scale is corrected with
        the response found in a separate simulated sample.
        """
        with self._time_stage("build the calorimeter", "cells", 0) as stage:
            geometry = calo.atlas_geometry()
            stage.count = geometry.n_cells

        def reconstruct(particles: Particles, offsets: NDArray[np.int64]) -> Masses:
            showers = [particles[name] for name in ("energy", "eta", "phi")]
            is_hadron = particles["species"] == sim.Species.PION
            with self._time_stage("simulate the calorimeter", "events", len(offsets) - 1):
                cells = calorimeter.simulate(
                    geometry, offsets, *showers, hadron=is_hadron, seed=self._draw_seed()
                )
            with self._time_stage("cluster the cells", "events", len(cells)):
                clusters = calo.cluster(geometry, cells, device=self._device)
            et = clusters["et"] / 1000  # MeV to GeV
            return sim.leading_pair_mass(
                clusters.event_offsets, et, clusters["eta"], clusters["phi"]
            )

        n_calibration = max(n_events // 2, _MIN_CALIBRATION_EVENTS)
        measured_masses, true_masses = self._process_events(
            n_calibration, sim.Species.ELECTRON, reconstruct
        )
        response = measured_masses / true_masses
        scale = float(np.nanmean(response))
        scale_error = float(np.nanstd(response)) / math.sqrt(n_calibration)
        masses, _ = self._process_events(n_events, sim.Species.ELECTRON, reconstruct)
        return self._fit_mass_peak("electron", masses / scale, scale_error / scale)

    def _process_events(
        self,
        n_events: int,
        lepton: sim.Species,
        reconstruct: Callable[[Particles, NDArray[np.int64]], Masses],
    ) -> tuple[Masses, Masses]:
        """Return the reconstructed and the true mass of each event."""
        measured_masses, true_masses = [], []
        for first in range(0, n_events, _BATCH_SIZE):
            event_count = min(_BATCH_SIZE, n_events - first)
            with self._time_stage("generate the collisions", "events", event_count):
                particles = sim.z_events(
                    event_count, lepton, pileup=self._pileup, seed=self._draw_seed()
                )
            offsets = np.searchsorted(particles["event"], np.arange(event_count + 1))
            measured_masses.append(reconstruct(particles, offsets))
            true_masses.append(
                sim.leading_pair_mass(offsets, particles["pt"], particles["eta"], particles["phi"])
            )
        return np.concatenate(measured_masses), np.concatenate(true_masses)

    def _fit_mass_peak(self, lepton: str, masses: Masses, scale_error: float = 0.0) -> Peak:
        """Fit the Z's line shape, smeared by a Gaussian resolution."""
        m = stats.Observable("mass", *FIT_RANGE)
        line = stats.RelativisticBreitWigner(m, stats.Parameter("m_z", 90, *FIT_RANGE), sim.Z_WIDTH)
        resolution = stats.Gaussian(m, 0, stats.Parameter("sigma", 1.5, 0.05, 15))
        model = stats.Convolution(line, resolution, support=sim.Z_MASS_RANGE)
        data = {"mass": masses[np.isfinite(masses)]}  # the events with a pair
        with self._time_stage(f"fit the {lepton} pairs' mass", "pairs", len(data["mass"])):
            result = stats.fit(model, data, device=self._device)
        mass = result.values["m_z"]
        return Peak(result, mass, math.hypot(result.errors["m_z"], scale_error * mass))

    def _draw_seed(self) -> int:
        return int(self._random.integers(2**63))

    @contextmanager
    def _time_stage(self, name: str, items: str, count: int) -> Iterator[Stage]:
        stage = self.stages.setdefault(name, Stage(items))
        stage.count += count
        start = time.perf_counter()
        yield stage
        stage.seconds += time.perf_counter() - start
