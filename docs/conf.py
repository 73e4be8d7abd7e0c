"""Build with ``sphinx-build -W docs build/manual``. Every example on a page is run."""

import sys
from pathlib import Path

from ordstat import __version__

sys.path.insert(0, str(Path(__file__).parent))

project, release = "ordstat", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "ordstat"
html_show_copyright = False
html_static_path, html_css_files = ["style.css"], ["style.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".md": "executed_pages.as_notebook"}
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_timeout = 300
nb_execution_raise_on_error = True
nb_merge_streams = True

default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
