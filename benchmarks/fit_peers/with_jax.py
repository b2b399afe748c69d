"""The workloads in JAX, in double precision. Compiling is outside the time.

L-BFGS-B works on parameters scaled by their errors, and the exact Hessian gives the covariance.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy.optimize import minimize
from task import run_peer_task

ROOT_TWO_PI = (2 * np.pi) ** 0.5


def compute_exponential_pdf(x: Any, lam: Any, lower: float, upper: float) -> Any:
    """Return exp(lam x), normalised."""
    return jnp.exp(lam * (x - lower)) * (lam / jnp.expm1(lam * (upper - lower)))


def crystal_ball(t: Any, a: Any, n: Any) -> Any:
    """Return the shape with its tail on the left."""
    return jnp.exp(
        jnp.where(t > -a, -t * t / 2, -a * a / 2 - n * jnp.log1p(a / n * jnp.maximum(-t - a, 0)))
    )


def compute_f1_nll(p: Any, x: Any) -> Any:
    """Return F1's nll."""
    mu, sigma, lam, f = p
    norm = ROOT_TWO_PI * sigma * (ndtr((7 - mu) / sigma) - ndtr((5 - mu) / sigma))
    return -jnp.log(
        f / norm * jnp.exp(-0.5 * ((x - mu) / sigma) ** 2)
        + (1 - f) * compute_exponential_pdf(x, lam, 5, 7)
    ).sum()


def compute_f2_nll(p: Any, x: Any) -> Any:
    """Return F2's nll."""
    mu, sigma, left, n_left, right, n_right, c1, c2, ns, nb = p

    def integrate_side(end: Any, a: Any, n: Any) -> Any:
        tail = (
            n
            / a
            / (n - 1)
            * jnp.exp(-a * a / 2)
            * (1 - (1 + a / n * jnp.maximum(end - a, 0)) ** (1 - n))
        )
        return ROOT_TWO_PI * (ndtr(jnp.minimum(a, end)) - 0.5) + tail

    norm = sigma * (
        integrate_side((mu - 5) / sigma, left, n_left)
        + integrate_side((5.6 - mu) / sigma, right, n_right)
    )
    t, u = (x - mu) / sigma, (x - 5.3) / 0.3
    peak = crystal_ball(
        -jnp.abs(t), jnp.where(t < 0, left, right), jnp.where(t < 0, n_left, n_right)
    )
    return (
        ns
        + nb
        - jnp.log(
            ns / norm * peak + nb / (0.6 - 0.2 * c2) * (1 + c1 * u + c2 * (2 * u * u - 1))
        ).sum()
    )


def compute_f3_nll(p: Any, x: Any) -> Any:
    """Return F3's nll."""
    mass, width, sigma, a, lam, f = p
    line = 1 / ((np.linspace(30, 150, 2401) ** 2 - mass**2) ** 2 + (mass * width) ** 2)
    resolution = crystal_ball(np.linspace(-90, 90, 3601) / sigma, a, 3)
    peak = jnp.fft.irfft(jnp.fft.rfft(line, 4096) * jnp.fft.rfft(resolution, 4096))[2400:3601]
    grid_position = jnp.minimum((x - 60) * 20, 1199.999999)
    cell = grid_position.astype(int)
    signal = (peak[cell] + (grid_position - cell) * jnp.diff(peak)[cell]) / jnp.trapezoid(
        peak, dx=0.05
    )
    return -jnp.log(f * signal + (1 - f) * compute_exponential_pdf(x, lam, 60, 120)).sum()


def prepare_call(name: str, parameters: dict[str, Any], _truth: dict[str, float], data: Any) -> Any:
    """Return the call to time."""
    jax.config.update("jax_enable_x64", True)
    nll = {"F1": compute_f1_nll, "F2": compute_f2_nll, "F3": compute_f3_nll}[name]
    x = jnp.asarray(data["x"])
    start, lower, upper = np.transpose(list(parameters.values()))
    gradient = jax.jacfwd(nll) if name == "F3" else jax.grad(nll)
    value_and_gradient = jax.jit(lambda p, x: (nll(p, x), gradient(p, x)))
    hessian = jax.jit(jax.jacfwd(gradient))
    scale = np.abs(np.diag(hessian(start, x))) ** -0.5

    def evaluate_scaled(u: Any) -> Any:
        value, slope = value_and_gradient(u * scale, x)
        return float(value), np.asarray(slope) * scale

    def fit() -> dict[str, float]:
        bounds = np.transpose([lower / scale, upper / scale])
        options = {"ftol": 1e-13, "gtol": 1e-3}
        minimum = (
            scale
            * minimize(evaluate_scaled, start / scale, jac=True, bounds=bounds, options=options).x
        )
        np.linalg.inv(hessian(minimum, x))
        return dict(zip(parameters, minimum.tolist(), strict=True))

    return fit


if __name__ == "__main__":
    run_peer_task(prepare_call)
