"""Cuts and computed columns: the syntax tree of the C++ parser, evaluated on columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from femtobarn._native import ArgumentError
from femtobarn._native import graph as _native
from femtobarn.files import expression_operators as operators
from femtobarn.files.expression_operators import Operand
from femtobarn.files.tables import Array

MAX_LENGTH = 2000

_Kind = _native.SyntaxKind

# In a cut these names are constants, unless they are in backticks. Any other name is a column.
_RESERVED_NAMES = {"pi": np.pi, "True": True, "False": False}

_SIGN_OPERATORS: dict[str, np.ufunc] = {"-": np.negative, "+": np.positive}
_BINARY_OPERATORS: dict[str, Callable[[Operand, Operand], Operand]] = {
    "+": partial(operators.apply_arithmetic, np.add),
    "-": partial(operators.apply_arithmetic, np.subtract),
    "*": partial(operators.apply_arithmetic, np.multiply),
    "/": partial(operators.apply_arithmetic, np.divide),
    "^": partial(operators.apply_arithmetic, np.power),
    "%": operators.compute_remainder,
    "<<": partial(operators.apply_bitwise, np.left_shift),
    ">>": partial(operators.apply_bitwise, np.right_shift),
}
_COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_LOGICAL_OPERATORS: dict[str, Callable[..., Operand]] = {
    "&&": partial(operators.join_conditions, True),
    "||": partial(operators.join_conditions, False),
    "&": partial(operators.join_bits_or_conditions, True),
    "|": partial(operators.join_bits_or_conditions, False),
}


class Reference(NamedTuple):
    """A column or, with `indices`, one element of its lists: `a[0][2]`."""

    name: str
    indices: tuple[int, ...] = ()


Lookup = Callable[[Reference], Operand]
_Evaluator = Callable[[Lookup], Operand]


class Expression:
    """A cut or a computed column, in the grammar of docs/formulas.md. The text is never executed.

    Attributes:
        text: The source text.
        references: The columns that the expression uses.
        text_references: The columns that the expression compares with text.
    """

    def __init__(self, text: str, *, allow_constant: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise ArgumentError(f"an expression may have {MAX_LENGTH} characters, not {len(text)}")
        self.text = text
        self.references: list[Reference] = []
        self.text_references: list[Reference] = []
        try:
            text.encode()  # raises for a lone surrogate, which the parser cannot receive
            tree = _native.parse_syntax(text, _native.NegationScope.comparison)
            self._evaluate_root = self._compile_node(tree, is_outer_condition=True)
        except ValueError as error:
            raise ArgumentError(
                f"cannot read the expression {text!r}: {error}; quote an unusual column name with "
                "backticks, as in `M [GeV]`"
            ) from None
        except RecursionError:
            raise ArgumentError(f"the expression {text!r} is nested too deeply") from None
        if not self.references and not allow_constant:
            hint = "; quote a column's name with backticks" if {"'", '"'} & set(text) else ""
            raise ArgumentError(f"the expression {text!r} uses no column{hint}")

    def evaluate(self, lookup: Lookup, *, as_condition: bool = False) -> Array:
        """Evaluate the expression for each row.

        Args:
            lookup: Returns the values of each of `references`.
            as_condition: Whether to require a condition, and return its truth values.

        Returns:
            The value of each row. An unknown number is NaN, and an unknown condition is False.
        """
        try:
            with np.errstate(all="ignore"):
                result = self._evaluate_root(lookup)
            if as_condition:
                result = operators.convert_to_condition(result)
        except ArgumentError as error:
            raise ArgumentError(f"{self.text!r} {error}") from None
        return np.asarray(result.values)

    def _compile_node(
        self, node: _native.SyntaxNode, is_outer_condition: bool = False
    ) -> _Evaluator:
        """Return the evaluator of `node`.

        An outer condition has only `and` and `or` above it, so unknown is equivalent to false.
        """
        if (constant := _get_constant(node)) is not None:
            return lambda _: Operand(constant)
        if (reference := _get_reference(node)) is not None:
            self.references.append(reference)
            return lambda lookup: lookup(reference)
        if node.kind is _Kind.list:
            raise ArgumentError("a list in square brackets has no meaning in a cut or a column")
        function = _select_function(node, is_outer_condition)
        operands = node.operands
        if node.kind is _Kind.comparison and any(each.kind is _Kind.text for each in operands):
            self.text_references += filter(None, map(_get_reference, operands))
        is_outer_condition &= node.kind is _Kind.logic
        evaluators = [self._compile_node(operand, is_outer_condition) for operand in operands]
        if function is None:
            return partial(_evaluate_sequence, node.operators, evaluators)
        return lambda lookup: _apply_checked(function, *[each(lookup) for each in evaluators])


def evaluate_constant(text: str) -> int | float | None:
    """Return the value of an arithmetic expression without columns, or None for any other text."""

    def reject_reference(reference: Reference) -> Operand:
        raise ArgumentError(f"uses the column {reference.name!r}")

    try:
        value = Expression(text, allow_constant=True).evaluate(reject_reference)
    except ArgumentError:
        return None
    return value.item() if value.dtype.kind in "iuf" else None


def _select_function(
    node: _native.SyntaxNode, is_outer_condition: bool
) -> Callable[..., Operand] | None:
    """Return the function of all operands of `node`, or None for a sequence of arithmetic."""
    symbols = node.operators
    match node.kind:
        case _Kind.call:
            entry = _native.find_function(node.text, len(node.operands))
            return partial(operators.apply_function, entry)
        case _Kind.unary if symbols[0] in _SIGN_OPERATORS:
            return partial(operators.apply_arithmetic, _SIGN_OPERATORS[symbols[0]])
        case _Kind.unary:
            return operators.negate_condition
        case _Kind.logic:
            return _LOGICAL_OPERATORS[symbols[0]]
        case _Kind.comparison:
            comparisons = [_COMPARISONS[symbol] for symbol in symbols]
            return partial(operators.compare_chain, not is_outer_condition, comparisons)
    return None


def _evaluate_sequence(
    symbols: Sequence[str], evaluators: Sequence[_Evaluator], lookup: Lookup
) -> Operand:
    """Apply binary operators from left to right, holding only two operands at a time."""
    result = evaluators[0](lookup)
    for symbol, evaluate_operand in zip(symbols, evaluators[1:], strict=True):
        result = _apply_checked(_BINARY_OPERATORS[symbol], result, evaluate_operand(lookup))
    return result


def _apply_checked(function: Callable[..., Operand], *operands: Operand) -> Operand:
    """Apply `function`, unless the columns among `operands` differ in their number of axes."""
    shapes = {operand.values.shape for operand in operands} - {()}
    if len({len(shape) for shape in shapes}) > 1:
        raise ArgumentError(
            f"combines the shapes {min(shapes)} and {max(shapes)}; select an element: a[0]"
        )
    return function(*operands)


def _get_constant(node: _native.SyntaxNode) -> Array | None:
    """Return a literal's value. Integers, also negated or inverted, stay exact within 64 bits."""
    match node.kind:
        case _Kind.number:
            return np.asarray(node.value if node.integer is None else node.integer)
        case _Kind.text:
            return np.asarray(node.text)
        case _Kind.variable if _is_reserved_name(node):
            return np.asarray(_RESERVED_NAMES[node.text])
        case _Kind.unary if node.operators[0] in ("-", "~"):
            if (magnitude := node.operands[0].integer) is not None:
                integer = -magnitude if node.operators[0] == "-" else ~magnitude
                return np.asarray(integer if integer >= -(2**63) else float(integer))
    return None


def _is_reserved_name(node: _native.SyntaxNode) -> bool:
    return node.text in _RESERVED_NAMES and not node.is_quoted and not node.indices


def _get_reference(node: _native.SyntaxNode) -> Reference | None:
    """Return the column or the list element that `node` names, if it names one."""
    if node.kind is not _Kind.variable or _is_reserved_name(node):
        return None
    return Reference(node.text, tuple(node.indices))
