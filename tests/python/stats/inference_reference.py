"""Profile-likelihood tests with SciPy, and the small models on which they are compared."""

import numpy as np
from scipy import optimize, special
from scipy.stats import norm, poisson

from femtobarn import stats


def make_one_bin_model(signal, background, error=0, bounds=(0, 10), empty_bins=0):
    padding = [0] * empty_bins
    mu = stats.Parameter("mu", 1, *bounds)
    modifiers = [stats.ShapeSys("gamma", [error, *padding])] if error else []
    samples = [
        stats.Sample("signal", [signal, *padding], modifiers=[stats.NormFactor(mu)]),
        stats.Sample("background", [background, *padding], modifiers=modifiers),
    ]
    return stats.TemplateModel({"region": samples})


def fit_one_bin(signal, background, error, count, bounds=(0, 10), empty_bins=0):
    model = make_one_bin_model(signal, background, error, bounds, empty_bins)
    return stats.fit(model, {"region": [count, *[0] * empty_bins]})


def compute_poisson_nll(count, mean):
    return np.sum(mean - special.xlogy(count, mean))


class ReferenceProfile:
    """The profile of `nll(mu, nuisance_values)` for 0 <= mu <= `upper`."""

    def __init__(self, nll, start, upper):
        self.nll, self.start = nll, start
        inner = optimize.minimize_scalar(
            lambda mu: self.fit(mu).fun, bounds=(0, upper), options={"xatol": 1e-6 * upper}
        )
        self.minimum, self.best_mu = min((inner.fun, inner.x), (self.fit(0).fun, 0))

    def fit(self, mu):
        return optimize.minimize(
            lambda values: self.nll(mu, values),
            self.start,
            method="SLSQP",
            jac="3-point",
            bounds=[(0.01, 10)] * len(self.start),
            tol=1e-13,
        )

    def compute_q0(self):
        return 2 * (self.fit(0).fun - self.minimum)

    def compute_q(self, mu):
        return 2 * (self.fit(mu).fun - self.minimum) if mu > self.best_mu else 0


def compute_reference_cls(q, asimov_q):
    """CLs from the distribution functions of q-tilde, equations 65 to 67 of arXiv:1007.1727."""
    root = np.sqrt(asimov_q)
    if q <= asimov_q:
        return norm.sf(np.sqrt(q)) / norm.sf(np.sqrt(q) - root)
    return norm.sf((q + asimov_q) / (2 * root)) / norm.sf((q - asimov_q) / (2 * root))


def compute_counting_limit(count, background, level):
    """The exact CLs limit on the signal of one count with a known background."""

    def compute_cls(signal):
        return poisson.cdf(count, signal + background) / poisson.cdf(count, background)

    return optimize.brentq(lambda signal: compute_cls(signal) - (1 - level), 0, 1000)
