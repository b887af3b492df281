"""The commands `data check`, `data import` and `data download`."""

import shlex
from pathlib import Path

import click

from mudabench.cli.options import data_dir_option, replace_option
from mudabench.cli.printing import say
from mudabench.core.terminal import fold_warnings
from mudabench.core.text import counted, printable, some_of

_DUPLICATES_SHOWN = 3


@click.group()
def data() -> None:
    """Check, import or download a data set."""


@data.command()
@click.argument("name", metavar="[NAME|PATH]", required=False)
@click.option("--dataset", metavar="NAME|PATH", help="The same as the argument, as `run` spells it.")
@data_dir_option
@click.option("-o", "--contact-sheet", metavar="FILE.png", help="Draw a few images of each class and domain.")
@replace_option
def check(name: str | None, dataset: str | None, data_dir: str | None, contact_sheet: str | None, force: bool) -> None:
    """Say how the files are read, count the classes, and find bad files, duplicates, leaks and near-miss names."""
    from mudabench.api.data_check import check_data

    if name and dataset:
        raise click.UsageError("Name the data set once: as the argument, or with --dataset.")
    result = check_data(name or dataset or "digits-mini", data_dir=data_dir, contact_sheet=contact_sheet, force=force)
    totals = ", ".join(f"{domain} {count:,}" for domain, count in result.counts.sum().items())
    say(f"{result.name}, fingerprint {result.fingerprint[:16]}\n{result.summary}")
    if result.schema:
        say(f"\n{result.schema}")
    counts = result.counts.rename(index=printable, columns=printable)
    say(f"\n{counts.to_string()}\n\nIn all: {totals}.")
    if result.duplicates:
        say(f"\n{_describe_duplicates(result.duplicates)}")
    for warning in fold_warnings(result.warnings, result.counts.columns):
        say(f"\nWarning: {warning}")
    if contact_sheet:
        say(f"\nThe contact sheet is {contact_sheet}.")
    elif not result.bad_files:
        advice = " To see the classes side by side, add --contact-sheet sheet.png." if result.has_images else ""
        say(f"\nNo bad files.{advice}")
    if result.bad_files:
        say("\n" + "\n".join(f"Bad file {file}: {reason}" for file, reason in result.bad_files.items()))
        raise click.ClickException("Mend or remove the bad files, or run with --skip-bad-images.")


def _describe_duplicates(groups: list[list[str]]) -> str:
    surplus = sum(len(group) - 1 for group in groups)
    lines = [f"{surplus:,} sample(s) duplicate another in their domain. All are kept:"]
    lines += [f"  {some_of(group, _DUPLICATES_SHOWN, separator=' = ')}" for group in groups[:_DUPLICATES_SHOWN]]
    if len(groups) > _DUPLICATES_SHOWN:
        lines.append(f"  and {counted(len(groups) - _DUPLICATES_SHOWN, 'more group')}")
    return "\n".join(lines)


@data.command("import")
@click.argument("source", metavar="ARCHIVE|FOLDER")
@click.option("--name", help="What --dataset will call it.  [default: the benchmark that it is, or the file's name]")
@data_dir_option
def import_(source: str, name: str | None, data_dir: str | None) -> None:
    """Unpack a zip or tar, or copy a folder, into the data folder.

    With a benchmark's --name, a clone of its origin is checked and converted, as a download would be.
    """
    from mudabench.api.importing import import_data

    _say_ready(import_data(source, name=name, data_dir=data_dir), data_dir)


@data.command()
@click.argument("name")
@click.option("--url", help="A zip or tar to fetch in place of the origin.")
@click.option("--sha256", help="The checksum that the file at --url must have.")
@data_dir_option
def download(name: str, url: str | None, sha256: str | None, data_dir: str | None) -> None:
    """Fetch a benchmark from its origin, check it and convert it. Repeat the command to resume.

    `mudabench list datasets` shows the names. MUDABENCH_MIRROR names a server to ask in place of GitHub.
    """
    from mudabench.api.importing import download_data

    _say_ready(download_data(name, url=url, sha256=sha256, data_dir=data_dir), data_dir)


def _say_ready(folder: Path, data_dir: str | None) -> None:
    """Say where a new data set is, and how to check it."""
    options = ["--dataset", folder.name]
    if data_dir:
        options += ["--data-dir", data_dir]
    say(f"It is in {folder}. Look it over with: mudabench data check {shlex.join(options)}")
