"""A call of each engine, for the tests that hold for all three."""

import numpy as np

from femtobarn import calo, stats, to_numpy, tracks
from femtobarn.sim.calorimeter import simulate
from femtobarn.sim.tracker import Tracker, particle_gun

ENGINES = ["stats", "tracks", "calo"]


def make_workload(engine, size):
    """Return float32 input for `size` events or tracks, and a call that makes an array of it."""
    if engine == "stats":
        x = stats.Observable("x", -9, 9)
        model = stats.Gaussian(
            x, stats.Parameter("mean", 0, -1, 1), stats.Parameter("sigma", 1, 0.1, 3)
        )

        def fit(values, **options):
            result = stats.fit(model, {"x": values}, **options)
            return np.array([result.nll, *result.values.values(), *result.errors.values()])

        return model.generate(100 * size, seed=1)["x"].astype(np.float32), fit
    if engine == "tracks":
        hits = particle_gun(Tracker.barrel(), 5 * size, seed=0)
        other_columns = {"covariance": hits.covariance.astype(np.float32), "offsets": hits.offsets}

        def fit(position, copy_to_device=lambda values: values, **options):
            device_columns = {
                name: copy_to_device(values) for name, values in other_columns.items()
            }
            return tracks.fit(position, **device_columns, field=3.8, **options)["covariance"]

        return hits.position.astype(np.float32), fit
    geometry = calo.regular_geometry(2, 12, 12, max_eta=0.3)
    energy = simulate(
        geometry, np.arange(size + 1), [20] * size, [0.1] * size, [0.5] * size, seed=0
    )
    return energy, lambda values, **options: calo.cluster(geometry, values, **options)["second_r"]


def get_bytes(array):
    array = to_numpy(array)
    assert np.any(array)
    return array.tobytes()
