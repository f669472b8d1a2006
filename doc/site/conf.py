"""Sphinx's settings for `make doc`, whose source folder is the project's root."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.domains.cpp import CPPDomain

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "guide/torch/src"))

project = html_title = "mshadow_kv"
extensions = ["myst_parser", "breathe", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "doc/*.md", "doc/site/*.rst", "doc/site/*/*.rst"]
myst_heading_anchors = 3
smartquotes = False

breathe_projects = {project: os.environ["DOC_DIR"] + "/doxygen"}
breathe_default_project = project
breathe_default_members = ("members",)
breathe_show_include = False  # It would name the inner header.

# So the reference needs no build of the package.
autodoc_mock_imports = ["mshadow_kv._native"]
autodoc_default_options = {"members": True, "exclude-members": "extra_repr, named_buffers"}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = python_use_unqualified_type_names = True
add_module_names = False
default_role = "py:obj"

html_theme = "furo"
html_show_copyright = html_show_sphinx = html_copy_source = False


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """The sidebar is made from the README's tables of pages, so that there is one list of them."""
    if name != root_doc:
        return
    tables = re.findall(r"^\| (.*) \| \|\n((?:\|.*\n)*)", source[0], re.MULTILINE)
    sections = {title: re.findall(r"\[(.*)\]\((doc/\w+)\.md\)", rows) for title, rows in tables}
    sections["Reference"] = [("C++", "doc/site/cpp"), ("Python", "doc/site/python")]
    for title, pages in sections.items():
        entries = "".join(f"{text} <{page}>\n" for text, page in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {title}\n\n{entries}```\n"


def qualify_functions(app: Sphinx) -> None:
    """Breathe would put those of a group in the global namespace."""
    names = re.compile(r"<name>.*</name>(?=\s*<qualifiedname>(.*)</qualifiedname>)")
    for path in Path(breathe_projects[project]).glob("group__*.xml"):
        path.write_text(names.sub(r"<name>\1</name>", path.read_text()))


class SearchedCpp(CPPDomain):
    """A search for a function should not list each of its parameters."""

    def get_objects(self) -> Iterator[tuple[str, str, str, str, str, int]]:
        return (each for each in super().get_objects() if not each[2].endswith("Param"))


def setup(app: Sphinx) -> None:
    app.add_domain(SearchedCpp, override=True)
    app.connect("builder-inited", qualify_functions)
    app.connect("source-read", add_contents)
