"""Sphinx configuration of the manual. The build needs no network access."""

import hepmill

project = "hepmill"
release = hepmill.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
exclude_patterns = ["_build"]

# The anchors are those of GitHub, so one link works in the repository and in the built manual.
myst_heading_anchors = 3
# Smart quotes would turn the two hyphens of an option into a dash.
smartquotes = False

autodoc_member_order = "bysource"
autodoc_typehints = "description"
napoleon_google_docstring = False

html_theme = "furo"
html_title = f"hepmill {release}"
html_show_copyright = False
