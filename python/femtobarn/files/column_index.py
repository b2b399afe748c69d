"""Lookup of a file's columns by the names that users give them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

_MAX_LISTED_NAMES = 40
_DIMENSIONS = re.compile(r"(\[\d+\])+$")


def _normalize_name(name: str) -> str:
    return "_".join(name.casefold().split())


def _list_aliases(name: str) -> list[str]:
    """Return the other names of a split branch or nested dataset, the most common first.

    `evt/P3/P3.Px` is also `P3.Px` and `evt.P3.Px`, and the array `evt/a[10]` is `a` and `evt.a`.
    """
    components = _DIMENSIONS.sub("", name).split("/")
    if not all(re.fullmatch(r"[\w.]+", component) for component in components):
        return []  # a unit, such as GeV/c
    dotted_name = parent = ""
    for component in components:  # a member may repeat its parent's name
        member = component.removeprefix(f"{parent}.") if parent else component
        parent = component.rstrip(".")
        dotted_name = f"{dotted_name}.{member.rstrip('.')}" if dotted_name else parent
    return [components[-1], dotted_name, "/".join(components)]


class ColumnIndex:
    """Matches a name exactly, else by an alias, else regardless of letter case and spaces."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    @cached_property
    def _indices(self) -> list[dict[str, list[str]]]:
        """Map aliases, normalised names and normalised aliases to the stored names."""
        indices: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
        for name in self._names:
            aliases = set(_list_aliases(name)) if "/" in name or "[" in name else set()
            keys = (aliases, {_normalize_name(name)}, set(map(_normalize_name, aliases)))
            for index, index_keys in zip(indices, keys, strict=True):
                for key in index_keys:
                    index[key].append(name)
        return indices

    def find_name(self, name: str) -> str | None:
        """Return the stored name that matches `name`, or None. Refuse an ambiguous name."""
        matches = [stored_name for stored_name in self._names if stored_name == name]
        if not matches:
            keys = (name, _normalize_name(name), _normalize_name(name))
            matches = next(filter(None, map(dict.get, self._indices, keys)), [])
        if len(matches) > 1:
            raise ValueError(f"more than one column is called {name!r}: {', '.join(matches)}")
        return matches[0] if matches else None

    def require_name(self, name: str) -> str:
        """Return the stored name that matches `name`, or refuse it with the nearest matches."""
        if (stored_name := self.find_name(name)) is not None:
            return stored_name
        display_names = [[*_list_aliases(stored), stored][0] for stored in self._names if stored]
        candidates = {_normalize_name(candidate): candidate for candidate in display_names}
        key = _normalize_name(name)
        close_matches = difflib.get_close_matches(key, candidates, n=5)
        close_matches += [
            candidate for candidate in candidates if key in re.split(r"[\W_]+", candidate)
        ]
        hints = []
        if len(display_names) <= _MAX_LISTED_NAMES or not close_matches:
            hints.append(f"the file has {', '.join(display_names[:_MAX_LISTED_NAMES]) or 'none'}")
            if len(display_names) > _MAX_LISTED_NAMES:
                hints[0] += f" and {len(display_names) - _MAX_LISTED_NAMES} more"
        if close_matches:
            matches = list(dict.fromkeys(candidates[candidate] for candidate in close_matches))[:8]
            hints.append(f"nearest matches: {', '.join(matches)}")
        raise ValueError(f"no column {name!r}; {'; '.join(hints)}")
