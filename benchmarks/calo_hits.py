"""Times the clustering of hits without a geometry, in events of showers in 5 mm pads."""

import argparse
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtobarn import calo, to_device

DISTINCT_EVENT_COUNT = 8


def simulate_event(shower_count: int, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the positions in mm and the energies in GeV of the hits of 6 GeV showers."""
    rng = np.random.default_rng(seed)
    shape = (shower_count, 1500)
    lateral = rng.uniform(-200, 200, (shower_count, 1, 2)) + rng.normal(0, 1.5, (*shape, 2))
    spots = np.dstack([rng.gamma(4, 2.5, shape), lateral]).reshape(-1, 3)
    cells, counts = np.unique(np.floor(spots), axis=0, return_counts=True)
    return (5 * cells + [1500, 0, 0]).astype(np.float32), (0.004 * counts).astype(np.float32)


def main() -> None:
    """Print the rate for small and for large events."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--showers", type=int, default=800, help="the total number of showers")
    arguments = parser.parse_args()
    for shower_count in (1, 100):
        events = [simulate_event(shower_count, seed) for seed in range(DISTINCT_EVENT_COUNT)]
        events *= max(1, arguments.showers // (shower_count * DISTINCT_EVENT_COUNT))
        offsets = np.cumsum([0, *(len(energy) for _, energy in events)])
        position, energy = (
            to_device(np.concatenate(arrays), arguments.device)
            for arrays in zip(*events, strict=True)
        )
        for distance in (None, 15):
            durations = []
            for _ in range(3):
                start = time.perf_counter()
                calo.cluster_hits(
                    position, energy, offsets=offsets, distance=distance, device=arguments.device
                )
                durations.append(time.perf_counter() - start)
            print(
                f"{len(events)} events of {offsets[1]} hits, distance {distance or 'inferred'}: "
                f"{offsets[-1] / min(durations) / 1e6:.2f} M hits/s on {arguments.device}"
            )


if __name__ == "__main__":
    main()
