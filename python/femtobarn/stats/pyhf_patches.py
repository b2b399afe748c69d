"""JSON patches (RFC 6902) and pyhf's patch sets."""

import copy
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from femtobarn._native import ArgumentError
from femtobarn.stats.json_documents import read_json_document

_MAX_LISTED_NAMES = 5
_MAX_REASON_LENGTH = 150  # the library's messages may quote the whole document


def load_document(source: Any) -> Any:
    """Return the content of a path, or else `source` itself."""
    return read_json_document(source) if isinstance(source, str | os.PathLike) else source


def _is_operation(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "op" in entry


def _verify_digests(digests: Mapping[str, str], workspace: Any) -> None:
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode()
    for algorithm, digest in digests.items():
        if hashlib.new(algorithm, text, usedforsecurity=False).hexdigest() != digest:
            raise ArgumentError(
                f"the patch set was made for another workspace, whose {algorithm} digest is "
                f"{digest}; apply it first, to the unchanged workspace that it was published with"
            )


def _select_patch(patch_set: Mapping[str, Any], key: Any, workspace: Any) -> Any:
    """Return the operations of the patch whose name, or whose values, are `key`."""
    try:
        patches = {patch["metadata"]["name"]: patch for patch in patch_set["patches"]}
        values = list(key) if isinstance(key, tuple | list) else None
        matches = [
            patch["patch"]
            for name, patch in patches.items()
            if key is None or key == name or (values and values == patch["metadata"].get("values"))
        ]
        if len(matches) == 1:
            _verify_digests(patch_set.get("metadata", {}).get("digests", {}), workspace)
            return matches[0]
    except (KeyError, TypeError, AttributeError) as error:
        raise ArgumentError(f"the patch set is not in pyhf's format: {error!r}") from None
    names = ", ".join(map(repr, list(patches)[:_MAX_LISTED_NAMES]))
    problem = f"has {len(patches)} patches" if key is None else f"has no patch {key!r}"
    raise ArgumentError(f"the patch set {problem}; give (patch set, name), with one like {names}")


def _list_operations(patch: Any, workspace: Any) -> Any:
    is_selection = isinstance(patch, tuple) and len(patch) == 2 and not _is_operation(patch[0])
    content, key = (
        (load_document(patch[0]), patch[1]) if is_selection else (load_document(patch), None)
    )
    if isinstance(content, Mapping) and "patches" in content:
        content = _select_patch(content, key, workspace)
    elif is_selection:
        raise ArgumentError(f"it is not a patch set, so it has no patch {key!r}")
    if not isinstance(content, Sequence) or not all(map(_is_operation, content)):
        raise ArgumentError("it is neither a list of JSON Patch operations nor a patch set")
    return content


def apply_patches(source: Any, patches: Any) -> Any:
    """Return the content of `source` after each of `patches`. Neither argument is changed."""
    document = load_document(source)
    if isinstance(patches, str | os.PathLike | Mapping):
        patches = [patches]
    if not isinstance(patches, Sequence):
        raise ArgumentError(f"patches must be a list, not {type(patches).__name__}")
    if not patches:
        return document
    import jsonpatch

    if document is source:
        document = copy.deepcopy(document)
    for index, patch in enumerate([patches] if _is_operation(patches[0]) else patches):
        name = f"patch {patch if isinstance(patch, str | os.PathLike) else index}"
        try:
            operations = copy.deepcopy(list(_list_operations(patch, document)))
        except ArgumentError as error:
            raise ArgumentError(f"{name}: {error}") from None
        for operation in operations:
            try:
                document = jsonpatch.apply_patch(document, [operation], in_place=True)
            except (
                jsonpatch.JsonPatchException,
                jsonpatch.JsonPointerException,
                TypeError,
            ) as error:
                reason = " ".join(str(error).split())[:_MAX_REASON_LENGTH]
                raise ArgumentError(
                    f"{name}: cannot {operation['op']} {operation.get('path')!r}: {reason}"
                ) from None
    return document
