"""Every shape, combination and kind of call, each with the same in RooFit's factory language."""

import numpy as np
from calls import Feature

from femtobarn import stats
from femtobarn.stats import Exponential, Gaussian, Observable, Parameter, Product, Sum

# Each parameter's start, limits and true value.
SETTINGS = {
    "mu": (5.2, 3, 7, 5),
    "sigma": (0.7, 0.1, 3, 0.6),
    "width": (0.9, 0.1, 3, 0.8),
    "alpha": (1.0, 0.2, 5, 1.2),
    "n": (3.5, 1.1, 30, 3),
    "lam": (-0.2, -3, 3, -0.3),
    "tau": (1.3, 0.2, 9, 1.5),
    "scale": (1.1, 0.3, 4, 1),
    "c": (0.15, -0.9, 0.9, 0.2),
    "f": (0.5, 0, 1, 0.4),
    "end": (9.6, 8, 10, 9.5),
}
mu, sigma, width, alpha, n, lam, tau, scale, c, f, end = (
    Parameter(name, *settings[:3]) for name, settings in SETTINGS.items()
)
x, y, e = Observable("x", 1, 10), Observable("y", 0, 4), Observable("e", 0.2, 0.9)
PEAK, BACKGROUND, LINE = (
    Gaussian(x, mu, sigma),
    Exponential(x, lam),
    stats.BreitWigner(x, mu, width),
)
MIXTURE = Sum([PEAK, BACKGROUND], fractions=[f])
EDGES = np.linspace(1, 10, 46)
HEIGHTS = np.round(10 + 300 * np.exp(-((EDGES[1:] - 5) ** 2)))
Y_EDGES = np.linspace(0, 4, 21)
HEIGHTS_2D = np.outer(HEIGHTS, 21 - np.arange(20))
HISTOGRAMS = {
    "heights": stats.Histogram(HEIGHTS, {"x": EDGES}),
    "heights_2d": stats.Histogram(HEIGHTS_2D, {"x": EDGES, "y": Y_EDGES}),
}
ns, nb = Parameter("ns", 20, 0, 1e5), Parameter("nb", 300, 0, 1e7)

G, E = "Gaussian::g(x, mu, sigma)", "Exponential::b(x, lam)"
ROOFIT_MIXTURE = f"SUM::model(f*{G}, {E})"
BW = "BreitWigner::line(x, mu, width)"


def _to_roofit(text: str, names: str) -> str:
    return f"EXPR::model('{text}', x, {names})"


def _add_background(shape: stats.Shape, roofit: str = "") -> Feature:
    return Feature(
        Sum([shape, BACKGROUND], fractions=[f]), roofit and f"SUM::model(f*{roofit}, {E})"
    )


def _add_background_2d(shape: stats.Shape, roofit: str) -> Feature:
    return Feature(
        Sum([shape, Product([BACKGROUND, stats.Uniform(y)])], fractions=[f]),
        f"SUM::model(f*{roofit}, PROD::flat({E}, Uniform::u(y)))",
    )


def _make_peak_sum(count: int) -> Feature:
    shapes, parts = [], []
    yields = [Parameter(f"y{k}", 100, 0, 1e9) for k in range(count)]
    for k, position in enumerate(np.linspace(1.5, 9.5, count)):
        mean, peak_sigma = (
            Parameter(f"m{k}", position, position - 0.3, position + 0.3),
            Parameter(f"s{k}", 0.12, 0.03, 0.4),
        )
        shapes.append(Gaussian(x, mean, peak_sigma))
        parts.append(f"y{k}*Gaussian::g{k}(x, m{k}, s{k})")
    return Feature(Sum(shapes, yields=yields), f"SUM::model({', '.join(parts)})")


# fmt: off
FEATURES = {
    "Gaussian": Feature(PEAK, "Gaussian::model(x, mu, sigma)", text="gaussian"),
    "BifurcatedGaussian": Feature(
        stats.BifurcatedGaussian(x, mu, sigma, width), "BifurGauss::model(x, mu, sigma, width)"),
    "CorrelatedGaussian": Feature(
        stats.CorrelatedGaussian(x, y, mu, tau, sigma, width, c),
        _to_roofit("exp(-(((x-mu)/sigma)^2 - 2*c*(x-mu)*(y-tau)/sigma/width + ((y-tau)/width)^2)"
                 "/(2-2*c*c))", "y, mu, tau, sigma, width, c")),
    "CrystalBall": Feature(stats.CrystalBall(x, mu, sigma, alpha, n),
                           "CBShape::model(x, mu, sigma, alpha, n)", text="crystalball"),
    "DoubleCrystalBall": Feature(
        stats.DoubleCrystalBall(x, mu, sigma, alpha, n, tau, 4),
        "CrystalBall::model(x, mu, sigma, alpha, n, tau, 4)", text="doublecrystalball"),
    "JohnsonSU": Feature(
        stats.JohnsonSU(x, mu, sigma, c, tau), "Johnson::model(x, mu, sigma, c, tau)"),
    "Novosibirsk": Feature(
        stats.Novosibirsk(x, mu, sigma, c), "Novosibirsk::model(x, mu, sigma, c)"),
    "Bukin": Feature(stats.Bukin(x, mu, sigma, c, 0, 0), "BukinPdf::model(x, mu, sigma, c, 0, 0)"),
    # RooFit 6.40 crashes in the integral of this RooHypatia2.
    "Hypatia": Feature(stats.Hypatia(x, mu, sigma, -2.5, 0, 0, alpha, 3, 2, 3)),
    "StudentT": Feature(stats.StudentT(x, mu, sigma, n),
                        _to_roofit("(1 + ((x-mu)/sigma)^2/n)^(-(n+1)/2)", "mu, sigma, n")),
    "Landau": Feature(stats.Landau(x, mu, sigma), "Landau::model(x, mu, sigma)"),
    "BreitWigner": Feature(LINE, "BreitWigner::model(x, mu, width)", text="breitwigner"),
    "RelativisticBreitWigner": Feature(
        stats.RelativisticBreitWigner(x, mu, width),
        _to_roofit("1/((x*x-mu*mu)^2 + (mu*width)^2)", "mu, width"), text="relbreitwigner"),
    "TwoBodyBreitWigner": Feature(
        stats.TwoBodyBreitWigner(x, mu, width, 0.3, 0.3),
        _to_roofit("sqrt(x*x-0.36) / ((x*x-mu*mu)^2 + (mu*mu*width/x)^2*(x*x-0.36)/(mu*mu-0.36))",
                 "mu, width")),
    "Voigtian": Feature(stats.Voigtian(x, mu, width, sigma),
                        "Voigtian::model(x, mu, width, sigma)", text="voigt"),
    "Exponential": Feature(BACKGROUND, "Exponential::model(x, lam)", text="exponential"),
    "ExponentialPolynomial": Feature(
        stats.ExponentialPolynomial(x, [tau, lam]), _to_roofit("exp(tau*x + lam*x*x)", "tau, lam")),
    "Polynomial": Feature(stats.Polynomial(x, [1, lam, f]), "Polynomial::model(x, {lam, f})",
                          text="polynomial(2)"),
    "Chebyshev": Feature(stats.Chebyshev(x, [lam, c]), "Chebychev::model(x, {lam, c})",
                         text="chebyshev(2)"),
    "Bernstein": Feature(stats.Bernstein(x, [1, f, tau]), "Bernstein::model(x, {1, f, tau})"),
    "Gamma": Feature(stats.Gamma(x, n, tau), "Gamma::model(x, n, tau, 0)"),
    "LogNormal": Feature(stats.LogNormal(x, tau, f), "Lognormal::model(x, tau, f, 1)"),
    "Uniform": Feature(Sum([PEAK, stats.Uniform(x)], fractions=[f]),
                       f"SUM::model(f*{G}, Uniform::b(x))"),
    "Step": _add_background(stats.Step(x, mu), "EXPR::s('x >= mu', x, mu)"),
    "Argus": Feature(stats.Argus(x, 10.2, -n), "ArgusBG::model(x, 10.2, expr::k('-n', n))"),
    "Argus, free end point": Feature(
        stats.Argus(x, end, -n), "ArgusBG::model(x, end, expr::k('-n', n))"),
    "DstD0Background": Feature(
        stats.DstD0Background(x, 0.9, tau, lam, 0), "DstD0BG::model(x, 0.9, tau, lam, 0)"),
    "TriggerThreshold": Feature(
        stats.TriggerThreshold(x, 2, n, f),
        _to_roofit("x < 2 ? f : x > 2+n ? 1 : f + (1-f)*sin(1.5707963*(x-2)/n)", "n, f")),
    "ExponentialGaussian": Feature(
        stats.ExponentialGaussian(x, mu, sigma, 1 / tau),
        "Decay::model(x, tau, GaussModel::r(x, mu, sigma), SingleSided)"),
    "Decay, error per event": Feature(
        stats.Decay(x, tau, [scale * e], means=[3]),
        "Decay::model(x, tau, GaussModel::r(x, 3, scale, 1, e), SingleSided)"),
    "Voigtian, error per event": Feature(
        stats.Voigtian(x, mu, width, scale * e),
        "Voigtian::model(x, mu, width, prod::s(scale, e))"),
    "HistogramShape": _add_background(
        stats.HistogramShape(x, EDGES, HEIGHTS), "HistPdf::s(x, heights, 0)"),
    "InterpolatedHistogram": _add_background(
        stats.InterpolatedHistogram(x, EDGES, HEIGHTS), "HistPdf::s(x, heights, 1)"),
    "SmoothedHistogram": _add_background(
        stats.SmoothedHistogram(x, EDGES, HEIGHTS, 0.2), "HistPdf::s(x, heights, 1)"),
    "KernelEstimate": Feature(MIXTURE, ROOFIT_MIXTURE, "kernel"),
    "HistogramShape2D": _add_background_2d(
        stats.HistogramShape2D(x, y, EDGES, Y_EDGES, HEIGHTS_2D),
        "HistPdf::s({x, y}, heights_2d, 0)"),
    "HistogramShape2D, interpolated": _add_background_2d(
        stats.HistogramShape2D(x, y, EDGES, Y_EDGES, HEIGHTS_2D, interpolate=True),
        "HistPdf::s({x, y}, heights_2d, 1)"),
    "KernelEstimate2D": Feature(Product([PEAK, Exponential(y, lam)]), call="kernel_2d"),
    "Sum": Feature(MIXTURE, ROOFIT_MIXTURE, text="gaussian + exponential"),
    "Sum of 12 peaks": _make_peak_sum(12),
    "Product": Feature(Product([PEAK, Exponential(y, lam)]),
                       f"PROD::model({G}, Exponential::b(y, lam))"),
    "Product in one observable": Feature(
        Product([LINE, BACKGROUND]), f"PROD::model({BW}, {E})", text="breitwigner * exponential"),
    "Convolution": Feature(
        stats.Convolution(LINE, Gaussian(x, 0, sigma)),
        f"FFTConvPdf::model(x, {BW}, Gaussian::r(x, 0, sigma))",
        text="convolve(breitwigner, gaussian)"),
    "Convolution, error per event": Feature(
        stats.Convolution(LINE, stats.CrystalBall(x, 0, scale * e, 1.5, 3)),
        f"FFTConvPdf::model(x, {BW}, CBShape::r(x, 0, prod::s(scale, e), 1.5, 3))"),
    "Convolution of a histogram": _add_background(
        stats.Convolution(stats.HistogramShape(x, EDGES, HEIGHTS), Gaussian(x, c, sigma)),
        "FFTConvPdf::s(x, HistPdf::h(x, heights, 0), Gaussian::r(x, c, sigma))"),
    "Convolution of an interpolation": _add_background(
        stats.Convolution(stats.InterpolatedHistogram(x, EDGES, HEIGHTS), Gaussian(x, c, sigma)),
        "FFTConvPdf::s(x, HistPdf::h(x, heights, 1), Gaussian::r(x, c, sigma))"),
    "Convolution of two tails": Feature(
        stats.Convolution(LINE, stats.DoubleCrystalBall(x, 0, sigma, alpha, 3, 2, 4)),
        f"FFTConvPdf::model(x, {BW}, CrystalBall::r(x, 0, sigma, alpha, 3, 2, 4))"),
    "Shifted histogram": _add_background(
        stats.Composition(x, stats.InterpolatedHistogram(x, EDGES, HEIGHTS), x - c),
        "HistPdf::s({expr::u('x-c', x, c)}, {x}, heights, 1)"),
    "Turn-on times exponential": Feature(
        stats.Formula(x, "erfc((mu-x)/tau) * exp(lam*x)", mu, tau, lam),
        _to_roofit("TMath::Erfc((mu-x)/tau) * exp(lam*x)", "mu, tau, lam")),
    "Mass and decay time": Feature(
        Sum([Product([PEAK, stats.Decay(y, tau, [scale * e])]),
             Product([BACKGROUND, stats.Decay(y, 0.4, [scale * e])])], fractions=[f]),
        "GaussModel::r(y, 0, scale, 1, e);"
        f"SUM::model(f*PROD::s({G}, Decay::d1(y, tau, r, SingleSided)),"
        f"PROD::c({E}, Decay::d2(y, 0.4, r, SingleSided)))"),
    "Composition": Feature(stats.Composition(x, Gaussian(y, tau, f), stats.log(x)),
                           _to_roofit("exp(-0.5*((log(x)-tau)/f)^2)", "tau, f")),
    "Mapping": Feature(
        stats.Mapping(e, [0.2, 0.5, 0.9], [PEAK, Gaussian(x, mu, width)]),
        "Gaussian::model(x, mu, expr::s('e < 0.5 ? sigma : width', e, sigma, width))"),
    "Simultaneous": Feature(
        stats.Simultaneous("k", {0: MIXTURE, 1: Gaussian(x, mu, width)}),
        f"SIMUL::model(k[a=0,b=1], a=SUM::s(f*{G}, {E}), b=Gaussian::wide(x, mu, width))"),
    "Formula": Feature(stats.Formula(x, "exp(-x/tau) * (1 + f*cos(n*x))", tau, f, n),
                       _to_roofit("exp(-x/tau) * (1 + f*cos(n*x))", "tau, f, n")),
    "Formula in two observables": Feature(
        stats.Formula([x, y], "exp(lam*x*y) + f*x/20", lam, f),
        _to_roofit("exp(lam*x*y) + f*x/20", "y, lam, f")),
}
# fmt: on

MIXTURE_CALLS = (
    "weights ranges constraint minuit minos scan contour significance goodness binned chi-square "
    "templates sweights density integral generate toys fit_many project likelihood_sum "
    "estimate_start find_peaks write_hs3 read_hs3"
)
FEATURES |= {call: Feature(MIXTURE, ROOFIT_MIXTURE, call) for call in MIXTURE_CALLS.split()}
FEATURES |= {
    f"{call}, {name}": FEATURES[name]._replace(call=call, text="")
    for name, calls in {
        "Voigtian": "binned generate toys project integral goodness",
        "Convolution": "binned generate toys project integral",
        "Product": "generate project goodness",
        "Decay, error per event": "project goodness",
        "Sum of 12 peaks": "write_hs3 read_hs3 find_peaks project",
    }.items()
    for call in calls.split()
}
SEARCH = Feature(
    Sum([Gaussian(x, 5, 0.3), BACKGROUND], yields=[ns, nb]),
    f"SUM::model(ns*Gaussian::g(x, 5, 0.3), nb*{E})",
    generator=Sum([Gaussian(x, 5, 0.3), Exponential(x, -0.3)], fractions=[0.02]),
)
FEATURES |= {call: SEARCH._replace(call=call) for call in ("limit", "discovery", "feldman_cousins")}
TRUTH = {name: settings[3] for name, settings in SETTINGS.items()}
FEATURES = {
    name: feature._replace(truth=TRUTH, histograms=HISTOGRAMS) for name, feature in FEATURES.items()
}
