"""Detection of a Jupyter kernel and of its running cell. IPython is never imported for that."""

import sys
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

_Object = TypeVar("_Object")

# By cell and definition: the run of the cell that last asked for an object, and that object.
_runs_by_definition: dict[Hashable, tuple[int, weakref.ref[Any]]] = {}


def find_notebook_shell() -> Any:
    """Return the IPython shell if this process is a notebook's kernel, and otherwise None."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_shell() if get_shell else None
    return shell if getattr(shell, "kernel", None) is not None else None


class Cell(NamedTuple):
    """A run of a notebook's cell.

    Attributes:
        identity: The cell's id, or its code if the front end sends no id.
        run_index: The kernel's execution count.
    """

    identity: str
    run_index: int

    def reuse_object(self, definition: Hashable, new_object: _Object) -> _Object:
        """Return the live object of this `definition` from an earlier run, or else `new_object`."""
        key = self.identity, definition
        run_index, reference = _runs_by_definition.get(key, (self.run_index, None))
        old_object = reference() if reference and run_index != self.run_index else None
        chosen: _Object = new_object if old_object is None else old_object
        _runs_by_definition[key] = self.run_index, weakref.ref(chosen)
        return chosen


def find_running_cell() -> Cell | None:
    """Return the cell that a notebook's kernel is running, or None outside a notebook."""
    if "ipykernel" not in sys.modules or (shell := find_notebook_shell()) is None:
        return None
    request: Any = getattr(shell, "get_parent", dict)()
    identity = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    return Cell(identity, shell.execution_count) if identity else None
