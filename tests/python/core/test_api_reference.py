"""The docstrings, from which the API reference is generated, describe every parameter."""

import importlib
import inspect
import re

import pytest

MODULE_NAMES = ["", ".stats", ".tracks", ".calo", ".files", ".plots", ".sim"]
MODULE_NAMES += [".amplitudes", ".sim.tracker", ".sim.calorimeter"]
LIBRARY_CONSTRUCTED_CLASSES = {"Tracks", "Clusters", "Writer"}


def list_public_callables(module):
    defined_names = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
    ]
    for name in getattr(module, "__all__", defined_names):
        value = getattr(module, name)
        if inspect.isfunction(value):
            yield name, value, value.__doc__
        elif inspect.isclass(value):
            for member_name in vars(value):
                member = getattr(value, member_name, None)
                if not (inspect.isfunction(member) or inspect.ismethod(member)):
                    continue
                if member_name == "__init__" and name not in LIBRARY_CONSTRUCTED_CLASSES:
                    docstrings = [owner.__doc__ or "" for owner in (member, *value.__mro__)]
                    yield name, member, "\n".join(docstrings)
                elif not member_name.startswith("_"):
                    yield f"{name}.{member_name}", member, inspect.getdoc(member)


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_every_parameter_is_documented(module_name):
    callables = list(list_public_callables(importlib.import_module(f"femtobarn{module_name}")))
    undocumented = [
        f"{name}({parameter})"
        for name, function, docstring in callables
        for parameter in inspect.signature(function).parameters
        if parameter != "self"
        and not parameter.startswith("_")
        and not re.search(rf"^\s*\*{{0,2}}{parameter}:", docstring or "", re.MULTILINE)
    ]
    assert callables
    assert undocumented == []
