"""Checks that the cut of `femtobarn fit` leaves the whole range of the fitted column."""

from collections.abc import Sequence

import numpy as np

import femtobarn
from femtobarn import stats
from femtobarn._native import stats as _native
from femtobarn.cli.model_fit import Floats
from femtobarn.files.expression_operators import Operand
from femtobarn.files.expressions import Expression, Reference


def require_uncut_range(cut: str, column: str, x: stats.Observable, values: Floats) -> None:
    """Raise ValueError if `cut` rejects a part of the range of `x`, whatever other columns hold.

    The model would be normalised where no event can be. `values` are those that passed the cut.
    """

    def find_rejected(candidates: Sequence[float]) -> list[float]:
        positions = np.array(candidates)

        def get_operand(reference: Reference) -> Operand:
            if reference == Reference(column.strip("`")):
                return Operand(positions)
            is_text = reference in negation.text_references
            is_unknown = np.ones(len(positions), dtype=bool)
            return Operand(np.full(len(positions), "" if is_text else np.nan), is_unknown)

        # In the three-valued logic of cuts, the negation is true only where the cut is false.
        return list(positions[negation.evaluate(get_operand, as_condition=True)].tolist())

    try:
        negation = Expression(f"not ({cut})")
        rejected = _native.find_rejected_interval(values, (x.lower, x.upper), find_rejected)
    except femtobarn.ArgumentError:  # for example, a bitwise operator on non-integer positions
        return
    if rejected is not None:
        raise ValueError(
            f"the cut rejects values of {column!r} between {rejected[0]:.4g} and "
            f"{rejected[1]:.4g}, but the model is normalised from {x.lower:g} to {x.upper:g}; "
            "select an interval with --range, or fit sidebands with ranges= in Python"
        )
