"""Telling a plug-in author's own modules from libraries, so that the plug-in's hash covers only the author's code."""

import importlib.util
import site
import sys
import sysconfig
from importlib.machinery import ModuleSpec
from pathlib import Path


def own_module(name: str, own_package: str) -> ModuleSpec | None:
    """Find a module, or return None if it is a library's. `own_package` is the author's even if it is installed."""
    top = name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
        if spec is None or top == "mudabench" or (top != own_package and _is_installed(spec)):
            return None
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):  # The name is a function's or a class's, not a module's.
        return None


def is_library(loaded_module: str) -> bool:
    """Return whether a loaded module belongs to mudabench, Python or another installed package."""
    top = loaded_module.partition(".")[0]
    if top == "mudabench" or top in sys.stdlib_module_names:
        return True
    spec = getattr(sys.modules.get(top), "__spec__", None)
    return top != "__main__" and spec is not None and _is_installed(spec)


def _is_installed(spec: ModuleSpec) -> bool:
    package_folders = list(spec.submodule_search_locations or ())
    place = Path(package_folders[0] if package_folders else spec.origin or "")
    # A .pth file or PYTHONPATH may add the packages of another environment.
    if {"site-packages", "dist-packages"} & set(place.parts):
        return True
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(place.is_relative_to(folder) for folder in installed)
