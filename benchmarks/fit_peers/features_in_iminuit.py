"""The calls of sweep.py in iminuit, NumPy and SciPy, for models with a simple closed form."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import iminuit
import numpy as np
from iminuit import cost
from scipy.special import ndtr
from task import SCAN_POINT_COUNT, count_bins


def compute_gaussian(x: Any, mu: float, sigma: float) -> Any:
    """Return a Gaussian that is normalised on [1, 10]."""
    norm = sigma * math.sqrt(2 * math.pi) * (ndtr((10 - mu) / sigma) - ndtr((1 - mu) / sigma))
    return np.exp(np.square(x - mu) * (-0.5 / sigma**2)) / norm


def compute_exponential(x: Any, lam: float) -> Any:
    """Return an exponential that is normalised on [1, 10]."""
    return np.exp(lam * x) * (lam / (math.exp(10 * lam) - math.exp(lam)))


def compute_mixture(x: Any, mu: float, sigma: float, lam: float, f: float) -> Any:
    """Return the density of a Gaussian on an exponential."""
    return f * compute_gaussian(x, mu, sigma) + (1 - f) * compute_exponential(x, lam)


def compute_mixture_cdf(x: Any, mu: float, sigma: float, lam: float, f: float) -> Any:
    """Return the cumulative distribution of that mixture, at edges that run from 1 to 10."""
    peak, background = ndtr((x - mu) / sigma), np.exp(lam * x)
    return f * peak / (peak[-1] - peak[0]) + (1 - f) * background / (background[-1] - background[0])


def compute_breit_wigner(x: Any, mu: float, width: float) -> Any:
    """Return a Breit-Wigner that is normalised on [1, 10]."""
    half = width / 2
    norm = (math.atan((10 - mu) / half) - math.atan((1 - mu) / half)) / half
    return 1 / norm / (np.square(x - mu) + half**2)


def compute_chebyshev(x: Any, lam: float, c: float) -> Any:
    """Return a Chebyshev series that is normalised on [1, 10]."""
    u = (x - 5.5) / 4.5
    return (1 - c + u * (lam + 2 * c * u)) / (9 - 3 * c)


DENSITIES: dict[str, Callable[..., Any]] = {
    "Gaussian": compute_gaussian,
    "Exponential": compute_exponential,
    "BreitWigner": compute_breit_wigner,
    "Chebyshev": compute_chebyshev,
    **dict.fromkeys(("Sum", "minuit", "minos", "scan", "contour"), compute_mixture),
}


def warm_up() -> None:
    """Compile iminuit's cost functions once, before the processes of the tasks fork."""
    edges, counts = np.array([1.0, 5, 10]), np.ones(2)
    cost.Template(counts, edges, [counts], method="da")(1)
    cost.BinnedNLL(counts, edges, compute_mixture_cdf)(5, 1, -1, 0.5)
    cost.UnbinnedNLL(edges, compute_exponential)(-1)


def prepare_call(task: dict[str, Any]) -> Any:
    """Return the call to time and the function that extracts its answers, or None."""
    name, settings, x = task["name"], task["parameters"], task["columns"].get("x")
    nll: Any
    if name == "density":
        values = {key: start for key, (start, _, _) in settings.items()}
        return lambda: compute_mixture(x, **values), lambda v: {str(k): v[k] for k in range(5)}
    if name in DENSITIES:
        nll = cost.UnbinnedNLL(x, DENSITIES[name])
    elif name == "binned":
        nll = cost.BinnedNLL(*np.histogram(x, count_bins(len(x)), (1, 10)), compute_mixture_cdf)
    elif name == "templates":
        templates = list(np.load(Path(task["directory"], "templates.npy")))
        histogram = np.histogram(x, count_bins(len(x)), (1, 10))
        nll = cost.Template(*histogram, templates, name=("ns", "nb"), method="da")
        settings = dict.fromkeys(("ns", "nb"), (len(x) / 2, 0, 2 * len(x)))
    else:
        return None

    def fit() -> iminuit.Minuit:
        minuit = iminuit.Minuit(nll, **{key: values[0] for key, values in settings.items()})
        minuit.limits = [settings[key][1:] for key in minuit.parameters]
        return minuit.migrad().hesse()

    fitted, points = fit(), np.linspace(0.35, 0.45, SCAN_POINT_COUNT)
    profiles: dict[str, Callable[[], Any]] = {
        "minos": lambda: fitted.minos("f"),
        "scan": lambda: fitted.mnprofile("f", grid=points),
        "contour": lambda: fitted.mncontour("f", "sigma", size=20),
    }
    if name in profiles:
        return profiles[name], lambda _: {}
    return fit, lambda minuit: minuit.values.to_dict()
