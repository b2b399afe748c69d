"""Inspection, printing, parsing and pickling of expression trees."""

import gc
import math
import pickle
import random

import pytest

from femtobarn import ArgumentError, stats
from femtobarn.stats.formula_text import find_symbols, parse_hs3

X = stats.Observable("x", 0, 4)
A, B = stats.Parameter("a", 0.7), stats.Parameter("b", 1.9)


def convert_to_tuples(expr):
    if expr.kind in ("parameter", "observable"):
        return expr.name
    if expr.kind == "constant":
        return expr.value
    return (expr.symbol, *expr.edges, *map(convert_to_tuples, expr.arguments))


def test_tree_has_operations_as_written():
    expr = stats.where(X >= A, stats.tanh(X / B) - 2, ~(A != 1))
    expected = (
        "where",
        (">=", "x", "a"),
        ("-", ("tanh", ("/", "x", "b")), 2),
        ("~", ("!=", "a", 1)),
    )
    assert convert_to_tuples(expr) == expected
    assert [each.kind for each in (expr, *expr.arguments[:2])] == ["function", *["operation"] * 2]
    assert expr.arguments[0].arguments[1] is A
    assert repr(expr) == "Expr('where(x >= a, tanh(x / b) - 2, ~(a != 1))')"
    with pytest.raises(ArgumentError, match="not a constant"):
        _ = expr.value


def test_piecewise_is_inspected_printed_and_parsed():
    expr = stats.piecewise([X, X * X], [[0, 1, 4], [0, 16]], [[A], [2.5]])
    assert (expr.kind, expr.edges) == ("piecewise", [[0, 1, 4], [0, 16]])
    assert expr.format() == "piecewise(x, [0, 1, 4], x * x, [0, 16], [a, 2.5])"
    assert convert_to_tuples(stats.parse(expr.format(), X, A)) == convert_to_tuples(expr)


def generate_text(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "a", "b", "-2", "0.1", "1e-30", "3"])
    left, right = (generate_text(rng, rng.randrange(depth)) for _ in range(2))
    templates = [
        f"({{}}) {symbol} ({{}})"
        for symbol in ["+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "&", "|"]
    ]
    templates += ["-({})", "!({})", "cosh({})", "({})^2", "atan2({}, {})", "({}) % ({})"]
    return rng.choice(templates).format(left, right)


@pytest.mark.parametrize("syntax", ["standard", "hs3"])
def test_printed_text_parses_to_same_tree(syntax):
    rng = random.Random(1)
    for _ in range(300):
        expr = stats.parse(generate_text(rng, 5), A, B)
        if "/ 0" in expr.format():  # a constant that is not finite
            continue
        text = expr.format(syntax)
        parsed = parse_hs3(text, {"a": A, "b": B}.get)
        assert convert_to_tuples(parsed) == convert_to_tuples(expr), text


def test_hs3_text_uses_given_names():
    shared = stats.sin(X) ** 2
    expr = stats.where((X > 1) & ~(A < 0), shared - -A, shared / 2)
    names = {"x": "mass", "pow(sin(mass),2.0)": "f"}
    text = expr.format("hs3", lambda _, text: names.get(text))
    assert text == "where(mass>1.0&&!(a<0.0),f-(-a),f/2.0)"
    assert (X % 2).format("hs3") == "(x)-(2.0)*floor((x)/(2.0))"


def test_unusual_names_and_constants_round_trip():
    mass, keyword = stats.Parameter("M [GeV]", 1), stats.Parameter("not", 2)
    expr = stats.minimum(mass * keyword, math.inf)
    assert expr.format() == "min(`M [GeV]` * `not`, 1 / 0)"
    assert convert_to_tuples(stats.parse(expr.format(), mass, keyword)) == convert_to_tuples(expr)


def test_text_of_widely_shared_tree_raises():
    expr = A
    for _ in range(100):
        expr = stats.sin(expr) + expr
    with pytest.raises(ArgumentError, match="exceeds the limit of 100000 characters"):
        expr.format()
    assert repr(expr) == "<Expr of kind 'operation' with symbol '+'>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2 + 2**-b^2", -(0.7**2) + 2 ** -(1.9**2)),
        ("!(a > 1) * b + 1", 2.9),
        ("not a * 0", 1),
        ("-7 % 3 * b", -1.9),
        ("0x10 + 0b11 + 1_000 + .5e1 + 007", 1031),
        ("TMath::Power(a, 2) + std::fabs(-b) + ln(EULER) + TRUE + FALSE", 4.39),
        ("ifelse(a > b, 0, TMath::Pi() + PI + pi)", 3 * math.pi),
        ("1" + " + 1" * 20_000, 20_001),
    ],
    ids=lambda value: str(value)[:30],
)
def test_text_evaluates_to_expected_value(text, expected):
    assert stats.parse(text, A, B).evaluate() == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a == 'EB'", "text literal 'EB' has no meaning in a fit"),
        ("a[0]", r"list index in 'a\[0\]' has no meaning in a fit"),
        ("a >> 2", "bit shift >> has no meaning in a fit"),
        ("[a]", "only as an argument of piecewise"),
        ("piecewise(x, [0, 1])", r"piecewise takes an argument and \[edges\]"),
        ("piecewise(x, [0, a], [1])", "edges of piecewise must be constants"),
        ("atan2(a)", "atan2 takes 2 arguments, not 1"),
        ("µ + `a", "at position 5"),
        ("0x1ffffffffffffffff", "64-bit integer in base 16"),
        ("(" * 300 + "a", "nests more than 200"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_text_raises(text, message):
    with pytest.raises(ArgumentError, match=message):
        stats.parse(text, X, A)


def test_symbols_are_found_in_invalid_text():
    assert find_symbols("TMath::Exp(-x / 1e3) ? a and b : `c d`") == {"x", "a", "b", "c d"}


def test_pickle_keeps_subexpressions_shared():
    shared = 2 * stats.exp(A)
    first, second = pickle.loads(pickle.dumps([shared + 1, shared * X]))
    assert first.arguments[0] is second.arguments[0]


def test_parameter_keeps_identity_without_python_object():
    expr = 2 * stats.Parameter("c", 1, 0, 3).blinded("key", 0.1)
    stored = pickle.dumps(expr)
    gc.collect()
    assert pickle.loads(stored).parameters[0] is expr.parameters[0]
    del expr
    first, second = pickle.loads(stored), pickle.loads(stored)
    assert repr((first + second).parameters) == "[Parameter('c', blinded)]"
