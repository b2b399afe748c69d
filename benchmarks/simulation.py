"""Times the simulations of the demo's events on one thread, with the mean response as a check."""

import time

import numpy as np

import femtobarn
from femtobarn import calo, sim
from femtobarn.sim import calorimeter, tracker

EVENT_COUNT = 125


def main() -> None:
    """Print the minimum CPU time of an event in each detector."""
    femtobarn.set_thread_count(1)
    particles = sim.z_events(EVENT_COUNT, sim.Species.ELECTRON, pileup=20, seed=1)
    energy, pt, eta, phi = (particles[name] for name in ("energy", "pt", "eta", "phi"))
    momentum = pt[:, None] * np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], axis=1)
    vertex = particles["z0"][:, None] * [0, 0, 1]
    offsets = np.searchsorted(particles["event"], np.arange(EVENT_COUNT + 1))
    is_hadron = particles["species"] == sim.Species.PION
    barrel, geometry = tracker.Tracker.barrel(), calo.atlas_geometry()
    tracker_times, calorimeter_times = [], []
    for _ in range(5):
        start = time.thread_time()
        hits = tracker.simulate(barrel, momentum, particles["charge"], vertex, seed=1)
        middle = time.thread_time()
        cells = calorimeter.simulate(geometry, offsets, energy, eta, phi, hadron=is_hadron, seed=1)
        tracker_times.append(1e3 * (middle - start) / EVENT_COUNT)
        calorimeter_times.append(1e3 * (time.thread_time() - middle) / EVENT_COUNT)
    response = cells.sum(dtype=float) / (1000 * energy.sum())
    print(
        f"tracker: {min(tracker_times):.3f} ms an event of {len(hits.position) // EVENT_COUNT} hits"
    )
    print(
        f"calorimeter: {min(calorimeter_times):.3f} ms an event, with a response of {response:.3f}"
    )


if __name__ == "__main__":
    main()
