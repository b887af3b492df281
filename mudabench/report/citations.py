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
    classes = _classes()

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

    return {
        name: About((ast.get_docstring(node) or "").partition("\n")[0], next(citations(node), ""))
        for name, node in _registered().items()
    }


@functools.cache
def built_in_settings() -> dict[str, dict[str, str]]:
    """By method, what each of its settings means."""
    classes = _classes()

    def settings(node: ast.ClassDef) -> dict[str, str]:
        """Of a method or of its Config, with those that it inherits."""
        meanings: dict[str, str] = {}
        for base in reversed(node.bases):
            name = ast.unparse(base).removesuffix(".Config")
            if name in classes and classes[name] is not node:
                meanings |= settings(classes[name])
        for statement in node.body:
            match statement:
                case ast.ClassDef(name="Config"):
                    meanings = settings(statement)
                case ast.Assign(targets=[ast.Name(id="Config")], value=ast.Attribute(value=ast.Name(id=other))):
                    meanings = settings(classes[other])
                case ast.AnnAssign(target=ast.Name(id=name)):
                    for part in ast.walk(statement):
                        match part:
                            case ast.keyword(arg="description", value=ast.Constant(value=str(text))):
                                meanings[name] = text
        return meanings

    return {name: settings(node) for name, node in _registered().items()}


@functools.cache
def _classes() -> dict[str, ast.ClassDef]:
    files = sorted(Path(__file__).parents[1].glob("methods/**/*.py"))
    modules = (ast.parse(file.read_bytes()) for file in files)
    return {node.name: node for module in modules for node in module.body if isinstance(node, ast.ClassDef)}


def _registered() -> dict[str, ast.ClassDef]:
    by_name = {}
    for node in _classes().values():
        for decorator in node.decorator_list:
            match decorator:
                case ast.Call(func=ast.Name(id="register"), args=[ast.Constant(value=str(name))]):
                    by_name[name] = node
    return by_name
