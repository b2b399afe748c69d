"""Exceeding a size limit raises a clear error, in a process with limited memory and CPU time."""

import json
import resource
import subprocess
import sys
import tempfile
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import femtobarn
from femtobarn import stats
from femtobarn.stats import Gaussian, Observable, Parameter, Sum

X, A = Observable("x", 0, 10), Parameter("a", 1, 0.1, 5)
PEAK = Gaussian(X, 5, A)
DATA = {"x": np.linspace(3, 7, 20)}


def compute_hessian(model, data=DATA, **options):
    likelihood = stats.Likelihood(model, data, device="cpu", **options)
    return likelihood.hess(likelihood.start)


def apply_repeatedly(function, count, start=PEAK):
    return reduce(lambda value, _: function(value), range(count), start)


def make_observables(count):
    return [Observable(f"x{k}", 0, 1) for k in range(count)]


def compute_formula_hessian(count, transform=lambda total: total, **options):
    axes = make_observables(count)
    return compute_hessian(
        stats.Formula(axes, transform(A + sum(axes))), {x.name: [0.1] for x in axes}, **options
    )


def sum_pairwise(terms):
    return terms[0] if len(terms) == 1 else sum_pairwise(terms[::2]) + sum_pairwise(terms[1::2])


def read_hs3_text(text):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "model.json")).write_text(text)
        stats.read_hs3(path)


def read_hs3_functions(functions):
    shape = {"name": "p", "type": "gaussian_dist", "x": "x", "mean": "f0", "sigma": 1}
    domain = {"name": "default_domain", "axes": [{"name": "x", "min": 0, "max": 1}]}
    read_hs3_text(
        json.dumps({"distributions": [shape], "functions": functions, "domains": [domain]})
    )


def make_square_chain(count, last_factors):
    chain = [
        {"name": f"f{k}", "type": "product", "factors": [f"f{k + 1}"] * 2} for k in range(count)
    ]
    return [*chain, {"name": f"f{count}", "type": "product", "factors": last_factors}]


def differentiate_dense_model():
    mean = reduce(lambda value, k: stats.sin(value * Parameter(f"p{k}", 1)), range(500), A)
    return compute_hessian(Gaussian(X, mean, 1))


def differentiate_dense_table():
    series = sum_pairwise([Parameter(f"p{k}", 0) * stats.cos(k * X) for k in range(3000)])
    compute_hessian(stats.Convolution(stats.Formula(X, 1 + series**2), Gaussian(X, 0, 1), (0, 10)))


# fmt: off
REJECTED_CALLS = {
    "5001 free parameters; the limit is 5000": lambda: compute_hessian(
        Sum([PEAK] * 5000, yields=[Parameter(f"y{k}", 1) for k in range(5000)])),
    "more than 20000 parameters": lambda: Gaussian(
        X, sum_pairwise([Parameter(f"p{k}", 0, fixed=True) for k in range(20_001)]), 1),
    "more than 10000 shapes": lambda: apply_repeatedly(
        lambda s: Sum([s, s], fractions=[0.5]), 40),
    "which are the limits": lambda: apply_repeatedly(lambda s: stats.Convolution(
        stats.Polynomial(X, [1]), stats.Product([s, stats.Uniform(X)])), 24),
    "more than 50 deep": lambda: apply_repeatedly(lambda s: stats.Product([s]), 10**6),
    "more than 1000 observables": lambda: stats.Product(
        [stats.Uniform(x) for x in make_observables(1001)]),
    "at most 16 observables": lambda: stats.Product(
        [stats.Uniform(x) for x in make_observables(17)]).generate(1),
    "in more than 4 variables": lambda: compute_formula_hessian(30, stats.sqrt),
    "more than 1024 boxes": lambda: compute_formula_hessian(
        40, ranges={x.name: [(0, 0.3), (0.6, 1)] for x in make_observables(40)}),
    "give 1 to 100": lambda: compute_hessian(
        PEAK, ranges={"x": [(k / 999, (k + 0.5) / 999) for k in range(9000)]}),
    "more than 10000 parts": lambda: stats.Formula(
        X, sum_pairwise([stats.exp(-((X - k / 900) ** 2)) for k in range(1, 10_002)])),
    "more than 4000000 operations": differentiate_dense_table,
    "nests more than 1500": lambda: apply_repeatedly(stats.cos, 10**6, A),
    "the limit is 100000": lambda: stats.parse("1+" * 10**7),
    "256 coefficients; give 0 to 255": lambda: stats.Chebyshev(X, [0.1] * 256),
    "100000 bin contents depend on observables; the maximum is 1000":
        lambda: stats.HistogramShape(X, range(10**5 + 1), [A * X] * 10**5),
    "the limit is 1000000": lambda: stats.SmoothedHistogram(
        X, np.arange(10**6 + 2), np.ones(10**6 + 1), 0),
    "panels are 1000000000": lambda: stats.Convolution(PEAK, PEAK, panels=10**9),
    "at least 0.001 of the range": lambda: stats.KernelEstimate(X, [1, 2], 1e-12),
    "give 0 to 1e+11": lambda: PEAK.generate(10**12),
    "from 0 to 100000000": lambda: stats.toys(PEAK, n_toys=10**9, n_events=1),
    "give 3 to 10000": lambda: stats.fit(PEAK, DATA).contour("a", "b", points=10**9),
    "at most 1000000 in all": lambda: stats.fit(PEAK, DATA).goodness_of_fit(10**9),
    "larger than 32 MB": lambda: stats.read_hs3("/dev/zero"),
    "or nest too deeply": lambda: read_hs3_text("[" * 10**7),
    "form a cycle": lambda: read_hs3_functions(make_square_chain(9, ["f0"])),
    "mean is inf": lambda: read_hs3_functions(make_square_chain(60, [3])),
    "not HS3 JSON": lambda: read_hs3_functions(make_square_chain(0, [[1], 10**12])),
}

LARGEST_ACCEPTED_CALLS = {
    "dense model": differentiate_dense_model,
    "5000 parameters": lambda: compute_hessian(stats.HistogramShape(
        X, np.linspace(0, 10, 5001), [Parameter(f"c{k}", 1) for k in range(5000)])),
    "1000 observables": lambda: compute_hessian(
        stats.Product([Gaussian(x, 0.5, A) for x in make_observables(1000)]),
        {f"x{k}": [0.1] for k in range(1000)}),
    "1000 linear parts": lambda: compute_hessian(stats.Formula(
        X, sum(stats.exp(-A * (X - k / 100) ** 2) for k in range(1000)))),
    "deep formula": lambda: compute_hessian(
        stats.Formula(X, 2 + apply_repeatedly(lambda v: stats.sin(A * v), 700, X))),
    "long sum": lambda: compute_hessian(
        Sum([Gaussian(X, k / 999, A) for k in range(9999)], yields=[1] * 9999)),
    "many categories": lambda: compute_hessian(
        stats.Simultaneous("k", {k: Gaussian(X, 5 + k / 9e3, A) for k in range(9999)}),
        DATA | {"k": np.arange(20)}),
    "many constraints": lambda: compute_hessian(
        PEAK, constraints=[stats.Constraint(A, 1, 9)] * 20_000),
    "deep sums": lambda: compute_hessian(
        apply_repeatedly(lambda s: Sum([s, PEAK], fractions=[A / 9]), 49)),
    "convolutions in a row": lambda: compute_hessian(
        apply_repeatedly(lambda s: stats.Convolution(s, Gaussian(X, 0, 0.1), (-9, 19)), 8)),
    "costly search": lambda: compute_hessian(stats.Formula(X, sum_pairwise(
        [stats.exp(-apply_repeatedly(stats.cos, 1000, k * X) ** 2 / A) for k in range(1, 17)]))),
    "free contents": lambda: compute_hessian(stats.HistogramShape(
        X, np.linspace(0, 10, 10**5 + 1), [A] * 1000 + [1] * 99_000)),
}
# fmt: on


def describe_outcome(call):
    try:
        return "finite" if np.isfinite(call()).all() else "not finite"
    except (femtobarn.ArgumentError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"


@pytest.fixture(scope="module")
def outcomes():
    """Return each call's outcome, from one process with 2 GB of memory and 60 s of CPU time."""
    process = subprocess.run(
        [sys.executable, __file__], capture_output=True, text=True, check=False
    )
    outcome_by_name = dict(map(json.loads, process.stdout.splitlines()))
    assert process.returncode == 0, (list(outcome_by_name)[-1:], process.stderr)
    return outcome_by_name


@pytest.mark.parametrize("message", REJECTED_CALLS)
def test_error_names_exceeded_limit(outcomes, message):
    assert outcomes[message].startswith("ArgumentError")
    assert message in outcomes[message]


@pytest.mark.parametrize("name", LARGEST_ACCEPTED_CALLS)
def test_largest_accepted_model_has_finite_hessian(outcomes, name):
    assert outcomes[name] == "finite"


def test_process_is_usable_after_memory_error(outcomes):
    assert outcomes["memory"].startswith("MemoryError")
    assert outcomes["after memory"] == "finite"


if __name__ == "__main__":
    femtobarn.set_thread_count(1)
    mapped_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + (2 << 30),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    memory_calls = {
        "memory": lambda: PEAK.generate(10**9, device="cpu"),
        "after memory": lambda: compute_hessian(PEAK),
    }
    for name, call in (REJECTED_CALLS | LARGEST_ACCEPTED_CALLS | memory_calls).items():
        print(json.dumps([name, describe_outcome(call)]), flush=True)
