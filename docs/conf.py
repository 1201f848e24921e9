"""The settings with which `make docs` builds the manual."""

import re

import distenc

project = "distenc"
release = distenc.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
myst_heading_anchors = 3
default_role = "literal"
smartquotes = False  # they would turn --flag into a dash
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"distenc {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["style.css"]


def skips_member(app, what, name, member, is_skipped, options):
    """Leave out of the API the methods that come from other libraries, and each Spark param's getter and setter."""
    is_foreign = callable(member) and not (getattr(member, "__module__", None) or "").startswith("distenc")
    return True if is_foreign or re.match(r"(get|set)(?!OutputNames)[A-Z]", name) else None


def setup(app):
    app.connect("autodoc-skip-member", skips_member)
