"""The formulas that NumPy's and SciPy's universal functions (ufuncs) build, as in `np.exp(x)`."""

import math
from collections.abc import Callable
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.complex_expression import call_any
from femtobarn.stats.expression import is_complex, require_condition

# By ufunc name, the operator or the function of formulas that is the same.
_SYMBOLS = {
    **{name: name for name in ("ceil", "floor", "fmod", "hypot", "isfinite", "sqrt")},
    **{name: name for name in ("exp", "expm1", "log", "log1p", "log10", "erf", "erfc")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh")},
    "add": "+",
    "subtract": "-",
    "negative": "-",
    "multiply": "*",
    "divide": "/",
    "power": "pow",
    "float_power": "pow",
    "remainder": "mod",
    "gammaln": "lgamma",
    "absolute": "abs",
    "fabs": "abs",
    "minimum": "min",
    "maximum": "max",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_LOGICAL_SYMBOLS = {
    "logical_and": "&",
    "logical_or": "|",
    "logical_not": "~",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "invert": "~",
}
_COMPOSITIONS: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x.conjugate() if is_complex(x) else x,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "cbrt": lambda x: call_any("where", x < 0, -1, 1) * abs(x) ** (1 / 3),
    "sign": lambda x: (x > 0) - (x < 0),
    "heaviside": lambda x, y: call_any("where", call_any("==", x, 0), y, call_any(">", x, 0)),
    "floor_divide": lambda x, y: call_any("floor", call_any("/", x, y)),
    "exp2": lambda x: call_any("exp", math.log(2) * x),
    "log2": lambda x: call_any("log", x) / math.log(2),
    "logaddexp": lambda x, y: (
        call_any("max", x, y) + call_any("log1p", call_any("exp", -abs(call_any("-", x, y))))
    ),
    "arccosh": lambda x: call_any("log", x + call_any("sqrt", (x - 1) * (x + 1))),
    "arctanh": lambda x: (call_any("log1p", x) - call_any("log1p", -x)) / 2,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "expit": lambda x: 1 / (1 + call_any("exp", -x)),
    "ndtr": lambda x: call_any("erfc", -x / math.sqrt(2)) / 2,
}


def apply_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Return the formula of `ufunc` for `inputs`, which are formulas and numbers."""
    name = ufunc.__name__
    if method != "__call__" or options:
        raise ArgumentError(f"{name} of a formula takes no options and has no methods")
    if name in _SYMBOLS:
        return call_any(_SYMBOLS[name], *inputs)
    if name in _LOGICAL_SYMBOLS:
        return call_any(_LOGICAL_SYMBOLS[name], *map(require_condition, inputs))
    if name in _COMPOSITIONS:
        return _COMPOSITIONS[name](*inputs)
    raise ArgumentError(f"formulas have no function {name}; use those of femtobarn.stats")
