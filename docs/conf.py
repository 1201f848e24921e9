"""The settings with which `make docs` builds the manual."""

import distenc

project = "distenc"
release = distenc.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"
smartquotes = False  # they would turn --flag into a dash
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"distenc {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["style.css"]
