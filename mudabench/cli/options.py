"""Options that several commands share. Their names are those of the Python calls' arguments."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from mudabench.core.names import PRECISIONS, TRACKS
from mudabench.protocols.conditions import CONDITIONS
from mudabench.protocols.rules import LAST, RULES, in_order

SELECTION_HELP = f"The rule that picks each run's point: {', '.join(in_order(RULES))}, or a plug-in's."

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def choice(values: Iterable[str]) -> click.Choice[str]:
    """Return an option type that takes one of the values, in upper or lower case."""
    return click.Choice(list(values), case_sensitive=False)


def joined(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """Join a repeated option, so that `--method a --method b` means `--method a,b`. click would keep only the last."""
    return ",".join(values) or None


def pairs(_context: click.Context, _option: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    """Parse KEY=VALUE items. A key that is given twice gets both values, with a comma between them."""
    values: dict[str, str] = {}
    for item in items:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise click.BadParameter(f"{item!r} is not of the form KEY=VALUE.")
        values[key] = f"{values[key]},{value}" if key in values else value
    return values


def _settings(context: click.Context, option: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    """Parse the items of `--set`, where a hyphen in a key means an underscore."""
    respelled = []
    for item in items:
        key, equals, value = item.partition("=")
        respelled.append(key.replace("-", "_") + equals + value)
    return pairs(context, option, tuple(respelled))


def together(*options: Decorator) -> Decorator:
    """Combine options into one decorator. `--help` lists them in the order given."""

    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


data_dir_option = click.option(
    "--data-dir", metavar="DIR", help="Where data sets are kept.  [default: $MUDABENCH_DATA]"
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE|DIR|MODULE",
    help="Load more methods, backbones, rules or metrics.",
)
device_option = click.option("--device", metavar="D", help="cpu, cuda, cuda:N or mps.  [default: the best present]")
replace_option = click.option(
    "--force", is_flag=True, help="Replace an edited or unknown file. Never an input or a filled-in sheet."
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE[,VALUE...]",
    help="Change a setting of a method or of the recipe. Several values make a grid.",
)
selection_option = click.option(
    "--selection", type=str.lower, metavar="RULE", default=LAST, show_default=True, help=SELECTION_HELP
)

# These choose among the stored runs.
filter_options = together(
    click.option("--results-dir", default="results", show_default=True, metavar="DIR|FILE.zip"),
    click.option("--dataset", metavar="NAME", help="Only runs on this data set."),
    click.option("--track", type=choice(TRACKS), help="Only runs on this track."),
    click.option("--backbone", metavar="NAME", help="Only runs with this backbone."),
    click.option("--steps", type=int, metavar="N", help="Only runs with this budget."),
    click.option("--recipe", metavar="KEY=VALUE[,...]", help="Only runs with these recipe settings, such as lr=0.1."),
    *(click.option(c.option, metavar=c.metavar, help=f"Only runs under this {c.noun}.") for c in CONDITIONS.values()),
)

# These say which runs are meant.
identity_options = together(
    click.option("--dataset", metavar="NAME|PATH", help="A benchmark or your own folder.  [default: digits-mini]"),
    data_dir_option,
    click.option("--skip-bad-images", is_flag=True, help="Leave out unreadable images instead of stopping."),
    click.option("--target", multiple=True, callback=joined, metavar="D[,D...]", help="[default: each in turn]"),
    click.option("--sources", multiple=True, callback=joined, metavar="D[,D...]", help="[default: all the others]"),
    *(click.option(c.option, metavar=c.metavar, help=f"{c.help}  [default: none]") for c in CONDITIONS.values()),
    click.option("--track", type=choice(TRACKS), help="Train it all, or on cached features.  [default: full]"),
    click.option(
        "--backbone",
        metavar="NAME",
        help="A timm name, hf-hub:OWNER/NAME, a digits CNN, a model's folder, or NAME=FILE.",
    ),
    click.option("--seeds", type=int, metavar="N", help="Run the seeds 0 to N-1.  [default: 3]"),
    click.option("--seed", multiple=True, callback=joined, metavar="S[,S...]", help="Run these seeds alone."),
    click.option("--steps", type=int, metavar="N", help="The training budget.  [default: the recipe's]"),
    set_option,
    click.option(
        "--search", type=int, metavar="N", help="Give each method N trials, of which the first is its defaults."
    ),
    plugin_option,
    device_option,
    click.option(
        "--precision",
        type=choice(PRECISIONS),
        help="[default: bf16 to train a backbone on hardware that has it, otherwise fp32]",
    ),
    click.option("--results-dir", default="results", show_default=True, metavar="DIR"),
)

# These say how the runs are carried out.
execution_options = together(
    click.option("--workers", type=int, metavar="N", help="Processes that share the GPUs or cores.  [default: 1]"),
    click.option("--compile", is_flag=True, help="Compile each loss with torch.compile."),
    click.option("--checkpoint-every", type=float, metavar="SECONDS", help="[default: 60]"),
    click.option("--save-model", is_flag=True, help="Keep the trained model, for `predict`."),
    click.option("--save-embeddings", is_flag=True, help="Keep a sample of features, for the report's t-SNE."),
    click.option("--tensorboard", metavar="DIR", help="Write each run's curves there while it trains."),
    click.option("--debug", is_flag=True, help="Run in this process, show tracebacks, and let breakpoint() work."),
    click.option("--dry-run", is_flag=True, help="List what is done and missing, with a time estimate."),
    click.option("--force", is_flag=True, help="Redo runs that are already stored."),
)
