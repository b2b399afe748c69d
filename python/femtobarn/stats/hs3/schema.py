"""The types and keys of HS3 0.3 as ROOT writes it, and those of femtobarn's extension."""

from typing import NamedTuple

MAX_FILE_BYTES = 32 << 20  # a parsed file can take 30 times as much memory
MAX_WORKSPACE_BYTES = 256 << 20
DEFAULT_DOMAIN, DEFAULT_POINT = "default_domain", "default_values"
FORMAT_VERSION = 1  # of the extension
CATEGORY_FORMAT_VERSION = 2  # of a file with a Category, which version 1 would read as continuous
EXTENSION_SHAPE = "femtobarn_dist"
EXTENSION_FORMULA = "femtobarn_generic_dist"
EXTENSION_PIECEWISE = "femtobarn_piecewise"
EXTENSION_FUNCTION = "femtobarn_generic_function"

# The constants of HS3 formulas. A variable of the same name takes precedence.
CONSTANT_NAMES = frozenset({"PI", "EULER", "TRUE", "FALSE", "pi"})

# The `type`, `in` and `out` of each interpolation of a template model.
INTERPOLATIONS = {
    "code0": ("add", "poly1", None),
    "code1": ("mult", "exp", None),
    "code2": ("add", "poly2", "poly1"),
    "code4p": ("add", "poly6", "poly1"),
    "code4": ("mult", "poly6", "exp"),
    "code6": ("mult", "poly6", "poly1"),
}
# ROOT's numbers for them in version 0.2, by modifier. The default is 4.
INTERPOLATION_NUMBERS = {
    "histosys": {0: "code0", 1: "code1", 2: "code2", 4: "code4p", 5: "code4", 6: "code6"},
    "normsys": {0: "code0", 1: "code1", 2: "code2", 4: "code4", 5: "code4", 6: "code6"},
}


class StandardType(NamedTuple):
    """An HS3 distribution type that corresponds to one kind of shape.

    Attributes:
        kind: The kind of the shape.
        keys: The HS3 key of each argument of the shape. The first is the observable.
    """

    kind: str
    keys: dict[str, str]


def _define_type(kind: str, /, **keys: str) -> StandardType:
    return StandardType(kind, keys)


STANDARD_TYPES = {
    "gaussian_dist": _define_type("Gaussian", x="x", mean="mean", sigma="sigma"),
    "bifurkated_gaussian_dist": _define_type(
        "BifurcatedGaussian", x="x", mean="mean", sigma_left="sigmaL", sigma_right="sigmaR"
    ),
    "crystalball_dist": _define_type(
        "CrystalBall", x="m", mean="m0", sigma="sigma", alpha="alpha", n="n"
    ),
    "crystalball_doublesided_dist": _define_type(
        "DoubleCrystalBall",
        x="m",
        mean="m0",
        sigma="sigma_L",
        alpha_left="alpha_L",
        n_left="n_L",
        alpha_right="alpha_R",
        n_right="n_R",
    ),
    "landau_dist": _define_type("Landau", x="x", location="mu", scale="sigma"),
    "exponential_dist": _define_type("Exponential", x="x", slope="c"),  # c is the negated slope
    "polynomial_dist": _define_type("Polynomial", x="x", coefficients="coefficients"),
    "chebychev_dist": _define_type("Chebyshev", x="x", coefficients="coefficients"),
    "bernstein_poly_dist": _define_type("Bernstein", x="x", coefficients="coefficients"),
    "gamma_dist": _define_type("Gamma", x="x", shape="gamma", scale="beta", location="mu"),
    "lognormal_dist": _define_type("LogNormal", x="x", mu="mu", sigma="sigma"),
    "ARGUS_dist": _define_type("Argus", x="mass", m0="resonance", c="slope", power="power"),
}
