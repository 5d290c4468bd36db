"""Sphinx's settings. Neither building the manual nor reading it needs a network."""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import fnlhpc

project, release = "fnlhpc", fnlhpc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give shapes and units, which annotations cannot
default_role = "literal"
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = False
html_math_renderer = "mathml"


def _write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    writer.body.append(tex2mathml(node.astext(), isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    """Write equations as MathML. Sphinx's default has the browser download MathJax."""
    app.add_html_math_renderer("mathml", (_write_mathml, None), (_write_mathml, None))
