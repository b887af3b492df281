"""The shell command that repeats one run."""

import shlex
from collections.abc import Mapping, Sequence

from mudabench.core.names import Setting, setting_text
from mudabench.execution.job import Execution
from mudabench.modalities.backbones import BackboneChoice
from mudabench.planning.request import Request, join_list
from mudabench.protocols.conditions import in_force
from mudabench.protocols.rules import plugin_rules
from mudabench.store.spec import RunSpec


def repeat_command(
    spec: RunSpec,
    seed: int,
    sources: Sequence[str],
    settings: Mapping[str, Setting],
    request: Request,
    typed: Execution,
    backbone: BackboneChoice,
) -> str:
    """Return the command that repeats a run. Paths stay as they were typed, so it works from the same folder."""
    origin = backbone.origin
    needs_plugins = spec.method.source_digest or plugin_rules() or (origin and origin.plugin_digest)
    options: list[tuple[str, object]] = [
        ("dataset", request.dataset),
        ("data-dir", typed.data_dir),
        ("track", spec.track),
        ("backbone", request.backbone if backbone.folder or (origin and origin.file) else backbone.name),
        ("protocol", spec.protocol),
        ("method", join_list([spec.method.name])),
        ("sources", join_list(sources)),
        ("target", join_list([spec.target])),
        *((condition.option.removeprefix("--"), value) for condition, value in in_force(spec).items()),
        ("search", spec.trial and spec.trial.number + 1),
        ("steps", spec.recipe.steps),
        ("precision", spec.precision),
        ("seed", seed),
        *(("set", f"{name}={join_list([setting_text(value)])}") for name, value in settings.items()),
    ]
    if needs_plugins:
        options += [("plugin", plugin) for plugin in typed.plugins]
    words = []
    for name, value in options:
        if value is not None:
            words += [f"--{name}", str(value)]
    if typed.skip_bad_images:
        words.append("--skip-bad-images")
    return shlex.join(["mudabench", "run", *words])
