"""Callbacks that tell each registry when a plug-in's module is unloaded, as it is after an edit."""

from collections.abc import Callable

on_unload: list[Callable[[str], None]] = []  # each gets the module's name, and forgets what that module registered
