"""Sphinx configuration for `make docs`."""

import femtobarn

project = "femtobarn"
release = femtobarn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
autodoc_default_options = {"members": True, "show-inheritance": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
default_role = "literal"
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"femtobarn {release}"
html_show_copyright = False
