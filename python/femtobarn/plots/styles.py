"""Matplotlib styles, and sizes that follow the active style's fonts."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from typing import Any

from femtobarn._native import ArgumentError

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # Okabe-Ito
#: The ten colours of Petroff (arXiv:2107.02270) for filled areas, which suit colour-blind readers.
FILL_COLOURS = [
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#a96b59"),
    *("#e76300", "#b9ac70", "#92dadd", "#717581", "#94a4a2"),
]
_EXPERIMENT_STYLES = {"atlas": "ATLAS", "cms": "CMS", "lhcb": "LHCb2", "alice": "ALICE"}
_DEFAULT_FONT_SIZE = 10


def use_style(style: str | os.PathLike[str]) -> AbstractContextManager[None]:
    """Apply a style to the plots that are both made and saved within a `with` block.

    Plots also follow a style that `mplhep.style.use` or `matplotlib.style.use` has set.

    Args:
        style: "ATLAS", "CMS", "LHCb" or "ALICE" in any case, or another style of mplhep; these need
            the package mplhep. Or the name of a matplotlib style, or the path of a style file.

    Returns:
        A context manager.

    Raises:
        ArgumentError: If the style is unknown, or needs mplhep, which is not installed.
    """
    import matplotlib.style

    if not isinstance(style, str | os.PathLike):
        raise ArgumentError(f"style must be a name or a path, not {type(style).__name__}")
    name = os.fspath(style)
    settings: Any = _EXPERIMENT_STYLES.get(name.lower())
    if settings is None and name in ("default", *matplotlib.style.available):
        settings = name
    elif settings is None and os.path.isfile(name):
        settings = matplotlib.rc_params_from_file(os.path.abspath(name), use_default_template=False)
    else:
        settings = _find_mplhep_style(settings or name)
    context: AbstractContextManager[None] = matplotlib.style.context(settings)
    return context


def _find_mplhep_style(name: str) -> dict[str, Any]:
    try:
        import mplhep
    except ImportError:
        if name in _EXPERIMENT_STYLES.values():
            raise ArgumentError(
                f"style is {name!r}, which needs mplhep; install it with `pip install mplhep`"
            ) from None
        settings = None
    else:
        settings = getattr(mplhep.style, name, None)
    if name.startswith("_") or not isinstance(settings, dict):
        raise ArgumentError(
            f"style is {name!r}; give ATLAS, CMS, LHCb, ALICE, a matplotlib style or a style file"
        )
    return settings


def _get_style_font_size(setting: str) -> float:
    from matplotlib import font_manager, rcParams

    settings: Any = rcParams
    return font_manager.FontProperties(size=settings[setting]).get_size_in_points()


def scale_size(size: float) -> float:
    """Scale a length, a line width or a font size from the default style to the active one."""
    font_size = (
        _get_style_font_size("axes.labelsize") + _get_style_font_size("xtick.labelsize")
    ) / 2
    return size * font_size / _DEFAULT_FONT_SIZE


def get_point_style(size: float = 2.8) -> dict[str, Any]:
    """Return the arguments of `Axes.errorbar` for data points with markers of `size` points."""
    return {
        "color": "k",
        "marker": "o",
        "linestyle": "none",
        "markersize": scale_size(size),
        "markeredgewidth": 0,
        "elinewidth": scale_size(0.8),
        "capsize": 0,
        "zorder": 3,
    }
