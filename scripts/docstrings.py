"""How the API reference reads two things in the source that mkdocstrings would miss."""

import ast
import re
from typing import Any

import griffe

DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Examples are fenced, since Markdown takes >>> for a quotation."""
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_attribute_instance(self, *, node: Any, attr: griffe.Attribute, **_: Any) -> None:
        """A result's properties are made by calls whose last argument is the docstring."""
        match node:
            case ast.Assign(value=ast.Call(func=ast.Name("_estimate" | "_criterion"), args=[*_, ast.Constant(text)])):
                attr.docstring = griffe.Docstring(str(text), parent=attr)
                attr.annotation, attr.value, attr.labels = "Array", None, {"property"}
