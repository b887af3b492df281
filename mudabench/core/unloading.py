"""How each registry hears that a plug-in's module is gone, as it is after an edit."""

from collections.abc import Callable

on_unload: list[Callable[[str], None]] = []  # each gets the module's name, and forgets what that module registered
