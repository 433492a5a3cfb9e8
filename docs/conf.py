"""Sphinx's settings for the manual. ``make docs`` builds it into build/docs/html."""

import sys
from pathlib import Path

from whisker.release import VERSION

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "Vibrissa"
release = VERSION

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx-mathjax-offline",  # the site carries its own MathJax, so it needs no network
    "manual.extension",
]

# Markdown, as GitHub reads it.
myst_enable_extensions = ["attrs_block", "dollarmath"]
myst_dmath_allow_space = False
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes only: curled quotes could not be copied to a command line

default_role = "py:obj"
autodoc_member_order = "bysource"
autosummary_generate = False
maximum_signature_line_length = 88
napoleon_custom_sections = [("Attributes", "params_style"), ("Raises", "params_style")]
napoleon_google_docstring = False
napoleon_use_param = False  # several arguments may share one entry
napoleon_use_rtype = False
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Vibrissa {VERSION}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {"top_of_page_buttons": []}
copybutton_selector = "div:not(.printed, .help) > div.highlight > pre"
copybutton_exclude = ".gp, .go"
