"""The commands that train, and `status`."""

import shlex
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from mudabench.cli.options import choice, execution_options, identity_options, joined, pairs
from mudabench.cli.printing import say
from mudabench.core.allocator import keep_freed_memory
from mudabench.core.errors import MudabenchError
from mudabench.core.names import EVERY_PROTOCOL, row_name
from mudabench.protocols.conditions import CONDITIONS, NONE, short_titles

if TYPE_CHECKING:
    import pandas as pd

_STATES = ("done", "running", "failed", "missing")


@click.command()
@click.option("--protocol", type=choice(EVERY_PROTOCOL), required=True)
@click.option(
    "--method", multiple=True, callback=joined, metavar="M[,M...]", help="See `list methods`. The ceiling needs none."
)
@identity_options
@execution_options
def run(**options: Any) -> None:
    """Train methods under a protocol, for each task and seed that is not stored yet."""
    _carry_out(lambda: _api().run(**typed_options(options)), options)


@click.command()
@click.argument("suite", metavar="SUITE|FILE.toml")
@click.option("--launcher", type=choice(("local", "slurm")), default="local", show_default=True)
@click.option(
    "--slurm", multiple=True, callback=pairs, metavar="KEY=VALUE", help="An sbatch option, such as partition=gpu."
)
@click.option("--shard", metavar="I/N", help="Run only the I-th of N equal parts, counted from 1.")
@identity_options
@execution_options
def sweep(suite: str, **options: Any) -> None:
    """Run all the rows of a table. Options override the suite's own."""
    _carry_out(lambda: _api().sweep(suite, **typed_options(options)), options)


@click.command()
@click.argument("suite", required=False)
@identity_options
def status(suite: str | None, **options: Any) -> None:
    """Show which runs are done, running, failed or missing. Give a SUITE the options that `sweep` had."""
    _show_states(_api().status(suite, **typed_options(options)))


def _api() -> Any:
    """Import the Python calls only when one is needed, since they import torch."""
    from mudabench.api import experiments

    return experiments


def typed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user typed. The others must not override a suite's."""
    return {name: value for name, value in options.items() if value is not None and value is not False and value != ()}


def _carry_out(call: Callable[[], "pd.DataFrame"], options: dict[str, Any]) -> None:
    """Make the call that trains, and say how it ended and what to do next."""
    keep_freed_memory()
    try:
        table = call()
    except MudabenchError as error:
        if options["debug"] and error.__cause__:  # as when a plug-in fails to import
            say("".join(traceback.format_exception(error.__cause__)).rstrip(), err=True)
        raise
    except KeyboardInterrupt:
        advice = "Finished runs are kept, and the others resume from their last checkpoints."
        if options.get("launcher") == "slurm":
            advice = "Submitted Slurm tasks go on; end them with scancel."
        without = " without --force" if options["force"] else ""
        raise click.ClickException(f"Interrupted. {advice} To go on, repeat the command{without}.") from None

    if options["dry_run"]:
        from mudabench.launch.progress import duration

        _show_states(table)
        seconds = table["seconds"].sum()
        say(f"Left to train: roughly {duration(seconds)} on one worker of this machine, once the data is cached.")
        return
    runs = table.drop_duplicates("run_id")
    failed = int((runs["status"] != "done").sum())
    where = _results_dir_option(options)
    if failed:
        raise click.ClickException(f"{failed} of {len(runs)} runs failed. For the reasons: mudabench status{where}")
    say(f"{len(runs)} run(s) done. For the tables: mudabench report --format html{where}", err=True)


def _results_dir_option(options: dict[str, Any]) -> str:
    """Return what a suggested command needs in order to find the same results folder."""
    return "" if options["results_dir"] == "results" else f" --results-dir {shlex.quote(options['results_dir'])}"


def _show_states(table: "pd.DataFrame") -> None:
    """Print a line for each row of a results table, and under it each failure or interruption."""
    keys = ["dataset", "track", *CONDITIONS, "protocol", "method", "variant"]
    for (dataset, track, *conditions, protocol, method, variant), runs in table.groupby(keys, sort=False):
        in_force = {each: value for each, value in zip(CONDITIONS.values(), conditions, strict=True) if value != NONE}
        parts = [dataset, track, *short_titles(in_force), row_name(protocol, method, variant)]
        if last_trial := runs["trial"].max():
            parts.append(f"({last_trial + 1} trials)")
        say(f"{' '.join(parts)}: {_counts(runs)}")
        has_reason = ~runs["reason"].isin(["", "not run yet"])
        for each in runs[has_reason].itertuples():
            say(f"    {each.run_id} {each.task}: {each.reason}")
    for each in table[table["method"].isna()].itertuples():
        say(f"{each.run_id}: {each.reason or each.state}")
    say(f"In all: {_counts(table) or 'no runs'}.")


def _counts(runs: "pd.DataFrame") -> str:
    """Return how many runs are in each state, such as `3 done, 1 failed`."""
    counts = runs["state"].value_counts()
    return ", ".join(f"{counts[state]} {state}" for state in _STATES if state in counts)
