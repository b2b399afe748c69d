"""The models of RooFit's (rf) and zfit's tutorials, each with the calls that its tutorial makes.

The ranges and the true values are the tutorials' own. Each fit starts away from the true values.
"""

import math
from typing import Any

import numpy as np
from calls import Feature

from femtobarn import stats
from femtobarn.stats import Chebyshev, Exponential, Formula, Gaussian, Polynomial, Product, Sum

TUTORIALS: dict[str, Feature] = {}
TRUTH: dict[str, float] = {}


def _make_observables(**ranges: tuple[float, float]) -> list[stats.Observable]:
    return [stats.Observable(name, *limits) for name, limits in ranges.items()]


def _make_parameters(**settings: tuple[float, float, float, float]) -> list[stats.Parameter]:
    """Return parameters from their true value, start and limits, and record the true values."""
    TRUTH.update({name: values[0] for name, values in settings.items()})
    return [stats.Parameter(name, *values[1:]) for name, values in settings.items()]


def _add_tutorial(
    name: str, model: stats.Shape, roofit: str, calls: str = "generate fit project", **fields: Any
) -> None:
    for call in calls.split():
        TUTORIALS[f"{name}, {call}"] = Feature(model, roofit, call, truth=dict(TRUTH), **fields)


def _add_formula_tutorial(name: str, observables: Any, text: str, *variables: Any) -> None:
    names = ", ".join(variable.name for variable in (*observables, *variables))
    _add_tutorial(name, Formula(observables, text, *variables), f"EXPR::model('{text}', {names})")


# fmt: off
x, = _make_observables(x=(-20, 20))
alpha, = _make_parameters(alpha=(5, 4.7, 0.1, 10))
_add_formula_tutorial("rf103 formula", [x], "1+0.1*abs(x)+sin(sqrt(abs(x*alpha+0.1)))", alpha)

x, = _make_observables(x=(0, 10))
a0, a1, core, f = _make_parameters(
    a0=(0.5, 0.4, 0, 1), a1=(0.2, 0.1, 0, 1), core=(0.8, 0.7, 0, 1), f=(0.5, 0.4, 0, 1))
signal = Sum([Gaussian(x, 5, 0.5), Gaussian(x, 5, 1)], fractions=[core])
_add_tutorial(
    "rf201 composite", Sum([Chebyshev(x, [a0, a1]), signal], fractions=[f]),
    "SUM::s(core*Gaussian::g1(x, 5, 0.5), Gaussian::g2(x, 5, 1));"
    "SUM::model(f*Chebychev::b(x, {a0, a1}), s)",
    "generate fit project chi-square minos toys")

x, = _make_observables(x=(-10, 30))
ml, sl, sg = _make_parameters(ml=(5, 5.3, -20, 20), sl=(1, 1.2, 0.1, 10), sg=(2, 1.7, 0.1, 10))
_add_tutorial(
    "rf208 convolution", stats.Convolution(stats.Landau(x, ml, sl), Gaussian(x, 0, sg)),
    "FFTConvPdf::model(x, Landau::l(x, ml, sl), Gaussian::g(x, 0, sg))")

x, = _make_observables(x=(0, math.pi))
bias, sigma = _make_parameters(bias=(0.2, 0.25, 0, 1), sigma=(0.3, 0.35, 0.1, 1))
_add_tutorial(
    "rf210 angular convolution",
    stats.Convolution(Formula(x, "1+sin(2*x)"), Gaussian(x, bias, sigma)),
    "FFTConvPdf::model(x, EXPR::t('1+sin(2*x)', x), Gaussian::g(x, bias, sigma))")

x, = _make_observables(x=(-10, 10))
a, sigma = _make_parameters(a=(2, 2.2, 1, 10), sigma=(0.5, 0.6, 0.1, 10))
_add_tutorial(
    "rf211 smeared box", stats.Convolution(stats.Uniform(x, -a, a), Gaussian(x, 0, sigma)),
    "EXPR::model('TMath::Erfc((abs(x)-a)/sigma/sqrt(2)) - TMath::Erfc((abs(x)+a)/sigma/sqrt(2))',"
    "x, a, sigma)", "generate fit binned")

x, y, z = _make_observables(x=(-5, 5), y=(-5, 5), z=(-5, 5))
a0, a1, sigma = _make_parameters(
    a0=(-0.5, -0.4, -5, 5), a1=(-0.5, -0.4, -1, 1), sigma=(0.5, 0.6, 0.1, 2))
SHIFTING = "Gaussian::{}(x, PolyVar::mean(y, {{a0, a1}}), sigma)"
conditional = Gaussian(x, a0 + a1 * y, sigma)
joint = Product([conditional, Gaussian(y, 0, 3)])
_add_tutorial(
    "rf301 composition", Formula([x, y], "exp(-0.5*((x-a0-a1*y)/sigma)^2)", a0, a1, sigma),
    SHIFTING.format("model"))
_add_tutorial("rf303 conditional", conditional, SHIFTING.format("model"), generator=joint)
_add_tutorial(
    "rf305 conditional product", joint,
    SHIFTING.format("gx") + "; PROD::model(gx|y, Gaussian::gy(y, 0, 3))",
    "generate fit project marginal")
_add_tutorial(
    "rf309 three observables",
    Product([Formula([x, y], "exp(-0.5*((x-a0+a1*sqrt(10*abs(y)))/sigma)^2)", a0, a1, sigma),
             Gaussian(z, 0, 2)]),
    "Gaussian::gx(x, expr::mean('a0-a1*sqrt(10*abs(y))', y, a0, a1), sigma);"
    "PROD::model(gx, Gaussian::gz(z, 0, 2))")
f, = _make_parameters(f=(0.1, 0.2, 0, 1))
_add_tutorial(
    "rf316 sum of products",
    Sum([Product([Gaussian(v, 0, 1) for v in (x, y, z)]),
         Product([Polynomial(x, [1, -0.1, 0.004]), Polynomial(y, [1, 0.1, -0.004]),
                  stats.Uniform(z)])], fractions=[f]),
    "PROD::s(Gaussian::gx(x, 0, 1), Gaussian::gy(y, 0, 1), Gaussian::gz(z, 0, 1));"
    "PROD::b(Polynomial::px(x, {-0.1, 0.004}), Polynomial::py(y, {0.1, -0.004}), Uniform::pz(z));"
    "SUM::model(f*s, b)", "generate fit project marginal")

t, dt = _make_observables(t=(-10, 10), dt=(0.01, 10))
bias, sigma = _make_parameters(bias=(0, 0.1, -10, 10), sigma=(1, 1.2, 0.1, 10))
smeared = stats.Convolution(Formula(t, "exp(-abs(t)/1.548)"), Gaussian(t, bias * dt, sigma * dt))
landau = stats.Landau(dt, 1, 0.25)
edges = np.linspace(dt.lower, dt.upper, 101)
counts = np.histogram(landau.generate(10_000, seed=0)["dt"], edges)[0]
joint = Product([smeared, stats.HistogramShape(dt, edges, counts.tolist())])
DECAY = "Decay::{}(t, 1.548, GaussModel::r(t, bias, sigma, dt), DoubleSided)"
_add_tutorial("rf306 error per event", smeared, DECAY.format("model"), generator=joint)
_add_tutorial(
    "rf307 modelled error", joint,
    DECAY.format("decay") + "; PROD::model(decay|dt, HistPdf::h(dt, errors))",
    histograms={"errors": stats.Histogram(counts, {"dt": edges})})

t, t0 = _make_observables(t=(0, 5), t0=(0, 5))
slope, = _make_parameters(slope=(-1.54, -1.3, -10, -0.1))
truncated = Product([Exponential(t, slope), stats.Step(t, t0)])
_add_tutorial(
    "rf314 range per event", truncated, "Exponential::model(t, slope); t >= t0", "generate fit",
    generator=Product([truncated, Gaussian(t0, 0, 0.5)]))
_add_tutorial(
    "rf703 acceptance",
    Product([Exponential(t, slope), Formula(t, "0.5*(erf((t-1)/0.5)+1)")]),
    "EffProd::model(Exponential::d(t, slope), expr::a('0.5*(TMath::Erf((t-1)/0.5)+1)', t))")

x, = _make_observables(x=(-10, 10))
a1, a2 = _make_parameters(a1=(0, 0.1, -1, 1), a2=(0.1, 1, 0, 10))
_add_tutorial("rf403 weights", Polynomial(x, [1, a1, a2]), "Polynomial::model(x, {a1, a2})",
              "weights")

x, = _make_observables(x=(-8, 8))
m0, m1, sigma, f0, f1, a0, a1, b0, b1 = _make_parameters(
    m0=(0, 0.1, -8, 8), m1=(-3, -2.9, -8, 8), sigma=(0.3, 0.4, 0.1, 10), f0=(0.2, 0.3, 0, 1),
    f1=(0.5, 0.4, 0, 1), a0=(-0.1, 0, -1, 1), a1=(0.004, 0.1, -1, 1), b0=(-0.1, 0, -1, 1),
    b1=(0.5, 0.4, -0.1, 1))
_add_tutorial(
    "rf501 simultaneous",
    stats.Simultaneous("k", {
        0: Sum([Gaussian(x, m0, sigma), Chebyshev(x, [a0, a1])], fractions=[f0]),
        1: Sum([Gaussian(x, m1, sigma), Chebyshev(x, [b0, b1])], fractions=[f1])}),
    "SUM::s0(f0*Gaussian::g0(x, m0, sigma), Chebychev::p0(x, {a0, a1}));"
    "SUM::s1(f1*Gaussian::g1(x, m1, sigma), Chebychev::p1(x, {b0, b1}));"
    "SIMUL::model(k[a=0,b=1], a=s0, b=s1)", "fit minos", poi="sigma")

x, = _make_observables(x=(-20, 20))
mean, s2, f = _make_parameters(mean=(0, 0.2, -10, 10), s2=(4, 4.5, 3, 6), f=(0.5, 0.4, 0, 1))
_add_tutorial(
    "rf605 correlations", Sum([Gaussian(x, mean, 3), Gaussian(x, mean, s2)], fractions=[f]),
    "SUM::model(f*Gaussian::g1(x, mean, 3), Gaussian::g2(x, mean, s2))", "fit minos scan")

x, = _make_observables(x=(5.2, 5.3))
m0, k = _make_parameters(m0=(5.291, 5.295, 5.2, 5.3), k=(-30, -25, -50, -10))
_add_tutorial("rf606 end point", stats.Argus(x, m0, k), "ArgusBG::model(x, m0, k)")

x, = _make_observables(x=(-15, 15))
a1, a2 = _make_parameters(a1=(-0.5, 10, -10, 20), a2=(0.2, -1, -10, 20))
_add_tutorial("rf612 invalid start", Polynomial(x, [1, a1, a2, 0.01]),
              "Polynomial::model(x, {a1, a2, 0.01})", "fit")

x, = _make_observables(x=(0.1, 5.1))
a, = _make_parameters(a=(-0.3, -0.5, -5, 5))
_add_tutorial("rf614 power law", Formula(x, "x^a", a), "PowerSum::model(x, {1}, {a})", "binned")

x, = _make_observables(x=(-5, 15))
mu, = _make_parameters(mu=(2.5, 2.3, 2, 3))
edges = np.linspace(-5, 15, 51)
tables = [1 + np.round(2e4 * Gaussian(x, m, 1.5).density({"x": edges[1:] - 0.2})) for m in (2, 3)]
_add_tutorial(
    "rf616 morphing",
    Sum([stats.InterpolatedHistogram(x, edges, v) for v in tables], fractions=[3 - mu]),
    "SUM::model(expr::w('3-mu', mu)*HistPdf::p2(x, h2, 1), HistPdf::p3(x, h3, 1))",
    histograms={f"h{k}": stats.Histogram(v, {"x": edges}) for k, v in enumerate(tables, 2)})

x, = _make_observables(x=(0, 50))
slope, c0, c1, mean, f = _make_parameters(
    slope=(-0.025, -0.03, -0.1, -0.02), c0=(-0.6, -0.5, -1, 1), c1=(0.1, 0.2, -0.5, 0.5),
    mean=(25, 25.2, 0, 50), f=(0.7, 0.6, 0, 1))
exponential, polynomial = (Sum([shape, Gaussian(x, mean, 3)], fractions=[f])
                           for shape in (Exponential(x, slope), Chebyshev(x, [c0, c1])))
_add_tutorial(
    "rf619 discrete profiling", exponential,
    "SUM::model(f*Exponential::b(x, slope), Gaussian::g(x, mean, 3));"
    "SUM::model1(f*Chebychev::b1(x, {c0, c1}), g)", "envelope",
    poi="mean", alternatives=(polynomial,))

x, y = _make_observables(x=(-10, 10), y=(-10, 10))
cut = stats.Category("cut", [0, 1])
ax, cx, ay, cy = _make_parameters(
    ax=(0.4, 0.3, 0, 1), cx=(-1, -0.7, -10, 10), ay=(0.2, 0.3, 0, 1), cy=(-1, -0.7, -10, 10))
for name, text, variables in [
    ("rf701 efficiency", "(1-ax)+ax*cos((x-cx)/5)", (x, ax, cx)),
    ("rf702 efficiency map", "((1-ax)+ax*cos((x-cx)/5))*((1-ay)+ay*cos((y-cy)/5))",
     (x, y, ax, cx, ay, cy)),
]:
    efficiency = stats.parse(text, *variables)
    outcome = Formula(cut, stats.where(cut > 0, efficiency, 1 - efficiency))
    _add_tutorial(
        name, outcome,
        f"expr::eff('{text}', {', '.join(v.name for v in variables)});"
        "Efficiency::model(eff, cut[accept=1,reject=0], 'accept')", "fit",
        generator=Product([outcome, Polynomial(x, [1, -0.095]), Polynomial(y, [1, 0.095])]))

t, c = _make_observables(t=(0, 15), c=(-1, 1))
f2, = _make_parameters(f2=(0.5, 0.7, 0, 2))
COSH, SINH = (f"exp(-t/1.5)*{name}(0.15*t)" for name in ("cosh", "sinh"))
_add_tutorial(
    "rf704 amplitudes",
    Formula([t, c], f"(0.5+0.2*c+0.2*c*c)*{COSH} + f2*(1-0.2*c+3*c*c)*{SINH}", f2),
    f"prod::a1(PolyVar::p1(c, {{0.5, 0.2, 0.2}}), expr::e1('{COSH}', t));"
    f"prod::a2(PolyVar::p2(c, {{1, -0.2, 3}}), expr::e2('{SINH}', t));"
    "ASUM::model(1*a1, f2*a2)")

x, y = _make_observables(x=(0, 20), y=(0, 20))
px, py = Polynomial(x, [1, 0.01, -0.01, 0.0004]), Polynomial(y, [1, 0.01, 0.01, -0.0004])
_add_tutorial("rf707 kernel estimate", px, "", "kernel")
_add_tutorial("rf707 kernel estimate", Product([px, py]), "", "kernel_2d")

x, = _make_observables(x=(85, 350))
c0, c1, c2, ns, nb = _make_parameters(
    c0=(-0.846, -0.8, -1, 1), c1=(0.112, 0.1, -1, 1), c2=(0.076, 0.05, -1, 1),
    ns=(100, 100, 0, 1e6), nb=(200, 200, 0, 1e6))
_add_tutorial(
    "rf803 toy study", Sum([Gaussian(x, 162, 15.2), Chebyshev(x, [c0, c1, c2])], yields=[ns, nb]),
    "SUM::model(ns*Gaussian::g(x, 162, 15.2), nb*Chebychev::b(x, {c0, c1, c2}))", "toys")

x, = _make_observables(x=(5000, 6000))
mu, sigma, slope, ns, nb = _make_parameters(
    mu=(5279, 5270, 5100, 5400), sigma=(50, 20, 1, 200), slope=(-0.0014, -0.002, -0.1, -1e-5),
    ns=(120, 150, 0, 1e6), nb=(700, 660, 0, 1e6))
_add_tutorial(
    "zfit rare decay", Sum([Gaussian(x, mu, sigma), Exponential(x, slope)], yields=[ns, nb]),
    "SUM::model(ns*Gaussian::g(x, mu, sigma), nb*Exponential::b(x, slope))",
    "fit project discovery limit")

x, y, z = _make_observables(x=(-3, 3), y=(-2, 2), z=(-1, 1))
dx, dy = _make_parameters(dx=(1, 0.8, -3, 3), dy=(1, 1.2, -2, 2))
_add_formula_tutorial("zfit three observables", [x, y, z], "sqrt((x+dx)^2+(y+dy)^2+z^2)", dx, dy)
# fmt: on
