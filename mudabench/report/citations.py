"""What each built-in method does and where it comes from. Importing one loads torch, so its source is read instead."""

import ast
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class About(NamedTuple):
    summary: str  # the first line of the class's docstring
    citation: str


@functools.cache
def built_in_methods() -> dict[str, About]:
    files = sorted(Path(__file__).parents[1].glob("methods/**/*.py"))
    modules = (ast.parse(file.read_bytes()) for file in files)
    classes = {node.name: node for module in modules for node in module.body if isinstance(node, ast.ClassDef)}

    def citations(node: ast.ClassDef) -> Iterator[str]:
        """Its own, as text or as `Other.citation`, and then those that it inherits."""
        for statement in node.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id="citation")], value=ast.Constant(value=str(text))):
                    yield text
                case ast.Assign(targets=[ast.Name(id="citation")], value=ast.Attribute(value=ast.Name(id=other))):
                    yield from citations(classes[other]) if other in classes else []
        for base in map(ast.unparse, node.bases):
            if base in classes and classes[base] is not node:
                yield from citations(classes[base])

    found = {}
    for node in classes.values():
        for decorator in node.decorator_list:
            match decorator:
                case ast.Call(func=ast.Name(id="register"), args=[ast.Constant(value=str(name))]):
                    found[name] = About((ast.get_docstring(node) or "").partition("\n")[0], next(citations(node), ""))
    return found
