"""Model strings of `--model`: the syntax tree of the C++ parser, read as a tree of shapes."""

from dataclasses import dataclass

from femtobarn._native import graph as _native
from femtobarn.cli.flags import OptionError

MAX_LENGTH = 500
MAX_DEGREE = 12

PEAKS = ("gaussian", "breitwigner", "relbreitwigner", "voigt", "crystalball", "doublecrystalball")
POLYNOMIALS = ("polynomial", "chebyshev")
SHAPES = (*PEAKS, "exponential", *POLYNOMIALS)

_Kind = _native.SyntaxKind

_ALIASES = {
    "gauss": "gaussian",
    "bw": "breitwigner",
    "relativisticbreitwigner": "relbreitwigner",
    "voigtian": "voigt",
    "cb": "crystalball",
    "dcb": "doublecrystalball",
    "exp": "exponential",
    "convolution": "convolve",
}


@dataclass(frozen=True)
class Term:
    """A node of a model string.

    Attributes:
        kind: One of `SHAPES`, or "sum", "product" or "convolve".
        parts: The operands of a sum, a product or a convolution.
        degree: The degree of a polynomial.
    """

    kind: str
    parts: tuple["Term", ...] = ()
    degree: int = 0

    def count_peaks(self) -> int:
        """Return the number of peaks. The resolution function of a convolution is not counted."""
        parts = self.parts[:1] if self.kind == "convolve" else self.parts
        return (self.kind in PEAKS) + sum(part.count_peaks() for part in parts)


def parse(text: str) -> Term:
    """Parse a model string, such as "convolve(breitwigner, gaussian) + chebyshev(2)".

    Raises:
        ValueError: `text` has a syntax error, or does not describe a model.
    """
    if len(text) > MAX_LENGTH:
        raise OptionError(f"a model may have {MAX_LENGTH} characters, not {len(text)}")
    try:
        source = text.encode()
        return _build_term(_native.parse_syntax(text, _native.NegationScope.operand), source)
    except ValueError as error:
        raise OptionError(f"cannot read the model {text!r}: {error}") from None


def _normalize_name(name: str) -> str:
    name = name.lower().replace("_", "")
    return _ALIASES.get(name, name)


def _build_term(node: _native.SyntaxNode, source: bytes) -> Term:
    """Return the term of `node`. `source` is the UTF-8 text, which error messages quote."""
    name, operands = _normalize_name(node.text), node.operands
    match node.kind:
        case _Kind.arithmetic if set(node.operators) in ({"+"}, {"*"}):
            kind = "sum" if node.operators[0] == "+" else "product"
            parts: list[Term] = []
            for operand in operands:
                term = _build_term(operand, source)
                parts += term.parts if term.kind == kind else [term]
            return Term(kind, tuple(parts))
        case _Kind.variable if name in SHAPES and not node.indices:
            return Term(name, degree=1)
        case _Kind.call if name == "convolve" and len(operands) == 2:
            return Term(name, tuple(_build_term(operand, source) for operand in operands))
        case _Kind.call if name in POLYNOMIALS and len(operands) == 1:
            if (degree := operands[0].integer) is not None:
                if degree > MAX_DEGREE:
                    raise OptionError(
                        f"the degree of {name} is {degree}; it may be at most {MAX_DEGREE}"
                    )
                return Term(name, degree=degree)
    shapes = ", ".join(f"{shape}(degree)" if shape in POLYNOMIALS else shape for shape in SHAPES)
    raise OptionError(
        f"{source[node.begin : node.end].decode()!r} is no shape; join {shapes} with +, * and "
        "convolve(a, b)"
    )
