"""Telling the modules of a plug-in's author from those of mudabench, Python and other installed packages."""

import importlib.util
import site
import sys
import sysconfig
from importlib.machinery import ModuleSpec
from pathlib import Path


def own_module(name: str, own_package: str) -> ModuleSpec | None:
    """Find a module, unless it is a library's. `own_package` is the author's even if it is installed."""
    top = name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
        if spec is None or top == "mudabench" or (top != own_package and _is_installed(spec)):
            return None
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):  # the name is a function or class, not a module
        return None


def is_library(loaded_module: str) -> bool:
    top = loaded_module.partition(".")[0]
    if top == "mudabench" or top in sys.stdlib_module_names:
        return True
    spec = getattr(sys.modules.get(top), "__spec__", None)
    return top != "__main__" and spec is not None and _is_installed(spec)


def _is_installed(spec: ModuleSpec) -> bool:
    place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
    if {"site-packages", "dist-packages"} & set(place.parts):  # perhaps borrowed, through a .pth file or PYTHONPATH
        return True
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(place.is_relative_to(folder) for folder in installed)
