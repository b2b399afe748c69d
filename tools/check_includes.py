"""Check that every #include points to the same layer or to a lower one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

#: The directories of src/ that each top-level directory may include, besides itself.
DEPENDENCIES = {
    "core": [],
    "graph": ["core"],
    "minimize": ["core"],
    "stats": ["core", "graph", "minimize"],
    "tracks": ["core"],
    "calo": ["core"],
    "sim": ["core", "tracks", "calo"],
}

#: Subdirectories, lowest first. Files outside them are the engine's entry points, and come last.
SUBLAYERS = {
    "graph": ["expression", "ir", "autodiff", "quadrature", "backend", "reduction"],
    "stats": ["pdf", "likelihood", "templates", "sampling", "inference", "amplitudes"],
    "tracks": ["model", "propagation", "detector", "fit", "finding"],
    "calo": ["geometry", "event", "hits", "moments", "clustering"],
}

_INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<(femtobarn/[^>]+)>)')


def _get_layer(parts: tuple[str, ...]) -> str:
    """Return the top-level directory of src/ that implements a source file or a public header."""
    name = Path(parts[0]).stem
    return "stats" if name == "amplitudes" else name


def _get_rank(parts: tuple[str, ...]) -> int:
    """Return the position of a file of src/ among the sublayers of its top-level directory."""
    sublayers = SUBLAYERS.get(parts[0], [])
    return sublayers.index(parts[1]) if parts[1] in sublayers else len(sublayers)


def find_violation(source: Path, included: str) -> str | None:
    """Return why `source`, a path relative to the root, must not include `included`."""
    is_public_source = source.parts[0] == "include"
    source_parts = source.parts[2:] if is_public_source else source.parts[1:]
    is_public_target = included.startswith("femtobarn/")
    target_parts = Path(included.removeprefix("femtobarn/")).parts
    source_layer, target_layer = _get_layer(source_parts), _get_layer(target_parts)
    if source_layer not in DEPENDENCIES:
        return f"{source_layer} is no layer; add it to {Path(__file__).name}"
    if target_layer not in DEPENDENCIES or ".." in target_parts:
        return "the path must start at src/ or include/"
    if is_public_source and not is_public_target:
        return "a public header must not include a private one"
    if source_layer != target_layer:
        is_allowed = target_layer in DEPENDENCIES[source_layer]
        return None if is_allowed else f"{source_layer} must not depend on {target_layer}"
    if not is_public_target and _get_rank(target_parts) > _get_rank(source_parts):
        return f"{'/'.join(source_parts[:2])} is below {'/'.join(target_parts[:2])}"
    return None


def list_violations(root: Path) -> Iterator[str]:
    """Yield a message for each wrong #include under `root`."""
    for path in sorted([*root.glob("src/*/**/*.*"), *root.glob("include/**/*.hpp")]):
        source = path.relative_to(root)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            match = _INCLUDE.match(line)
            if match and (reason := find_violation(source, match[1] or match[2])):
                yield f"{source}:{number}: includes {match[1] or match[2]}: {reason}"


if __name__ == "__main__":
    violations = list(list_violations(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT))
    sys.exit("\n".join(violations) or 0)
