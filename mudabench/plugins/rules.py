"""The selection rules that plug-ins have registered: their hashes, and where their code is."""

import sys

from mudabench.plugins.live_digest import live_digest
from mudabench.plugins.loading import loadable_name
from mudabench.plugins.own_modules import is_library
from mudabench.protocols.rules import plugin_rules


def rule_digests() -> dict[str, str]:
    """Return a hash of each plug-in rule's code, so that a table never mixes the choices of two versions."""
    return {name: live_digest(score, portable=True)[:16] for name, score in plugin_rules().items()}


def rule_plugins() -> list[str]:
    """Return what another process must load to have the rules that this one has imported."""
    module_names = {getattr(score, "func", score).__module__ for score in plugin_rules().values()}
    plugins = []
    for name in sorted(module_names - {"__main__"}):
        module = sys.modules.get(name)
        if module and not is_library(name) and module.__file__:
            plugins.append(loadable_name(module))
    return plugins
