"""The workloads in iminuit, with numba-stats."""

from typing import Any

import iminuit
import numpy as np
from numba_stats import crystalball, crystalball_ex, truncexpon, truncnorm
from scipy.signal import fftconvolve
from task import run_peer_task

GRID = np.linspace(30, 150, 2401)
FIT_RANGE_SLICE = slice(600, 1801)


def compute_exponential_pdf(x: Any, lam: float, lower: float, upper: float) -> Any:
    """Return exp(lam x), normalised."""
    return truncexpon.pdf(x if lam < 0 else lower + upper - x, lower, upper, lower, 1 / abs(lam))


def compute_f1_density(x: Any, mu: float, sigma: float, lam: float, f: float) -> Any:
    """Return F1's density."""
    return f * truncnorm.pdf(x, 5.0, 7.0, mu, sigma) + (1 - f) * compute_exponential_pdf(
        x, lam, 5.0, 7.0
    )


def compute_f2_density(x: Any, *p: float) -> Any:
    """Return F2's density times its yield."""
    mu, sigma, left, n_left, right, n_right, c1, c2, ns, nb = p
    shape = left, n_left, sigma, right, n_right, sigma, mu
    peak = crystalball_ex.pdf(x, *shape) / np.diff(crystalball_ex.cdf(np.array([5, 5.6]), *shape))
    u = (x - 5.3) / 0.3
    return ns * peak + nb * (1 + c1 * u + c2 * (2 * u * u - 1)) / (0.6 - 0.2 * c2)


def compute_f3_density(x: Any, *p: float) -> Any:
    """Return F3's density."""
    mass, width, sigma, a, lam, f = p
    line = 1 / ((GRID**2 - mass**2) ** 2 + (mass * width) ** 2)
    resolution = crystalball.pdf(np.linspace(-90, 90, 3601), a, 3.0, 0.0, sigma)
    peak = fftconvolve(line, resolution, "same")[FIT_RANGE_SLICE]
    peak /= np.trapezoid(peak, GRID[FIT_RANGE_SLICE])
    grid_position = np.minimum((x - 60) * 20, 1199.999999)
    cell = grid_position.astype(int)
    return f * (peak[cell] + (grid_position - cell) * np.diff(peak)[cell]) + (
        1 - f
    ) * compute_exponential_pdf(x, lam, 60.0, 120.0)


def prepare_call(name: str, parameters: dict[str, Any], truth: dict[str, float], data: Any) -> Any:
    """Return the call to time."""
    density: Any = {
        "F1": compute_f1_density,
        "F2": compute_f2_density,
        "F3": compute_f3_density,
        "F4": compute_f1_density,
    }[name]

    def fit(x: Any = data["x"]) -> dict[str, float]:
        def nll(p: Any) -> Any:
            return (p[-2] + p[-1] if name == "F2" else 0) - np.log(density(x, *p)).sum()

        minuit = iminuit.Minuit(
            nll, [start for start, _, _ in parameters.values()], name=list(parameters)
        )
        minuit.errordef = 0.5
        minuit.limits = [limits for _, *limits in parameters.values()]
        return dict(minuit.migrad().hesse().values.to_dict())

    def run_toys() -> dict[str, float]:
        random = np.random.default_rng(1)
        for signal in random.binomial(1000, truth["f"], 1000):
            peak = truncnorm.ppf(random.random(signal), 5.0, 7.0, truth["mu"], truth["sigma"])
            fit(
                np.append(
                    peak,
                    truncexpon.ppf(random.random(1000 - signal), 5.0, 7.0, 5.0, -1 / truth["lam"]),
                )
            )
        return {}

    return run_toys if name == "F4" else fit


if __name__ == "__main__":
    run_peer_task(prepare_call)
