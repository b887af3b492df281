"""The commands `list` and `check-method`."""

from collections.abc import Mapping, Sequence

import click

from mudabench.cli.options import data_dir_option, plugin_option, set_option
from mudabench.cli.printing import say
from mudabench.core.names import settings_text
from mudabench.core.text import some_of

_DOMAINS_SHOWN = 6


@click.group("list")
def list_group() -> None:
    """Show the methods, data sets or suites."""


@list_group.command()
@plugin_option
def methods(plugins: Sequence[str]) -> None:
    """Each method's protocols, tracks, default settings and citation."""
    from mudabench.api.listing import list_methods

    for method in list_methods(plugins=plugins).itertuples():
        details = {
            "protocols": ", ".join(method.protocols),
            "tracks": ", ".join(method.tracks),
            "settings": settings_text(method.settings, " "),
            "citation": method.citation,
        }
        say(f"  {method.summary}", heading=method.name)
        say(_indented(details))


@list_group.command()
@data_dir_option
def datasets(data_dir: str | None) -> None:
    """Each benchmark's kind, size and terms, and whether it is present."""
    from mudabench.api.listing import list_datasets

    for benchmark in list_datasets(data_dir=data_dir).fillna({"samples": 0, "megabytes": 0}).itertuples():
        sizes = [f"{benchmark.classes} classes"]
        if benchmark.samples:
            sizes.insert(0, f"{benchmark.samples:,} samples")
        if benchmark.megabytes:
            sizes.append(f"{benchmark.megabytes:,} MB")
        way_to_get = f"run `{benchmark.download}`" if benchmark.download else f"get it from {benchmark.origin}"
        details = {
            "kind": benchmark.kind,
            "size": ", ".join(sizes),
            "domains": some_of(benchmark.domains.split(", "), _DOMAINS_SHOWN),
            "terms": benchmark.terms,
            "citation": benchmark.citation,
            "present": "yes" if benchmark.present else f"no; {way_to_get}",
        }
        say(f"  {benchmark.description}", heading=benchmark.name)
        say(_indented(details))


def _indented(details: Mapping[str, str]) -> str:
    return "".join(f"    {name + ':':<11}{text}\n" for name, text in details.items() if text)


@list_group.command()
def suites() -> None:
    """The suites that `sweep` knows by name."""
    from mudabench.api.listing import list_suites

    shipped = list_suites()
    width = max(map(len, shipped["name"]))
    for suite in shipped.itertuples():
        say(f"{suite.name:<{width}}  {suite.description}")


@click.command("check-method")
@click.argument("name")
@plugin_option
@set_option
@click.option("--backbone", metavar="NAME", help="Try it on this backbone, as `run` names it.  [default: a tiny CNN]")
def check_method(name: str, plugins: Sequence[str], settings: dict[str, str], backbone: str | None) -> None:
    """Try a method on tiny problems, and say what to change."""
    from mudabench.api import checking

    checks = checking.check_method(name, plugins=plugins, settings=settings, backbone=backbone)
    say("".join(f"passed: {check}\n" for check in checks["check"]) + f"{name} passed all {len(checks)} checks.")
