"""The commands that read stored runs. None of them imports torch."""

from typing import Any

import click

from mudabench.cli.options import (
    SELECTION_HELP,
    choice,
    filter_options,
    joined,
    plugin_option,
    replace_option,
    selection_option,
    together,
)
from mudabench.cli.printing import print_result, say
from mudabench.cli.progress import report_progress
from mudabench.core.names import FORMATS
from mudabench.core.output_formats import output_format
from mudabench.protocols.metrics import METRICS

_metric = together(
    click.option(
        "--metric",
        type=str.lower,
        metavar="NAME",
        help=f"{', '.join(METRICS)}, or a plug-in's.  [default: accuracy, or the benchmark's or condition's own]",
    ),
    plugin_option,
)
_published = click.option("--published", is_flag=True, help="Add the leaderboard's runs, which come with the package.")


@click.command()
@click.option("--format", type=choice(FORMATS), help="[default: by the output's suffix, or else html]")
@click.option("--selection", type=str.lower, metavar="RULE", help=f"{SELECTION_HELP}  [default: last]")
@click.option("-o", "--output", metavar="FILE", help="[default: reports/index.html for HTML, otherwise stdout]")
@click.option("--leaderboard", metavar="FILE", help="A TOML file with the title, and the tables to show.")
@click.option("--figures/--no-figures", default=True, help="Leaving them out of the HTML is quicker.")
@click.option("--figures-dir", metavar="DIR", help="Also save every figure there, as PDF and PNG.")
@replace_option
@_metric
@_published
@filter_options
def report(output: str | None, **options: Any) -> None:
    """Turn the stored runs into tables and figures."""
    from mudabench.api.reports import write_report

    options["format"] = output_format(options["format"], output, FORMATS)
    is_page = options["format"] == "html"
    if not output:
        output = "reports/index.html" if is_page else None
    with report_progress(shown=is_page or options["figures_dir"] is not None):
        text = write_report(output, **options)
    _deliver(text, output)


@click.command()
@click.argument("rows", nargs=-1, required=True, metavar="ROW[=LABEL]...")
@click.option("--format", type=choice(("latex", "markdown")), help="[default: markdown for FILE.md, or else latex]")
@click.option("--against", metavar="ROW", help="The row that the dagger's test is against.  [default: the baseline]")
@click.option("--summary", is_flag=True, help="A column for each table that the rows share, with its Avg.")
@click.option("--cost", is_flag=True, help="Seconds, images and parameters, in place of accuracy.")
@click.option("--latex-labels", is_flag=True, help="Pass the labels to LaTeX as they are.")
@selection_option
@click.option("-o", "--output", metavar="FILE", help="[default: stdout]")
@replace_option
@_metric
@_published
@filter_options
def table(rows: tuple[str, ...], output: str | None, **options: Any) -> None:
    """Print one table for a paper, with these rows in this order.

    A ROW is [PROTOCOL/]METHOD[:VARIANT], or for a paper's own figures quoted/[PROTOCOL/]METHOD[@PAPER].
    """
    from mudabench.api.paper import write_table

    _deliver(write_table(rows, output, **options), output)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="WORD...")
@click.option("-o", "--output", required=True, metavar="FILE", help="A name that ends in .pdf or .png.")
@selection_option
@replace_option
@_metric
@_published
@filter_options
def figure(words: tuple[str, ...], output: str, **options: Any) -> None:
    """Save the report's figure whose title has these words, and print its caption."""
    from mudabench.api.figures import write_figure

    print_result(write_figure(words, output, **options))
    say(f"Wrote {output}.", err=True)


@click.command()
@click.argument("row", metavar="ROW[=LABEL]")
@click.option("--target", metavar="D", help="The task's target, if the row has several.")
@click.option("--sources", multiple=True, callback=joined, metavar="D[,D...]", help="If a target has several tasks.")
@click.option("--counts", is_flag=True, help="Counts summed over the seeds, in place of percent of each true class.")
@click.option(
    "--format",
    type=choice(("latex", "markdown", "csv", "pdf", "png")),
    help="[default: by the output's suffix, or else latex]",
)
@selection_option
@click.option("-o", "--output", metavar="FILE", help="[default: stdout]")
@replace_option
@plugin_option
@_published
@filter_options
def confusion(row: str, output: str | None, **options: Any) -> None:
    """Print a row's confusion matrix on one task, or save it as a picture and print its caption."""
    from mudabench.api.confusion import CONFUSION_FORMATS, write_confusion

    text = write_confusion(row, output, **options)
    if output_format(options["format"], output, CONFUSION_FORMATS) in ("pdf", "png"):
        print_result(text)
    _deliver(text, output)


def _deliver(text: str, output: str | None) -> None:
    """Print the text, or say which file it was written to."""
    if output is None:
        print_result(text)
    else:
        say(f"Wrote {output}.", err=True)


@click.command()
@click.argument("row", metavar="[PROTOCOL/]METHOD[:VARIANT]")
@click.option("--against", multiple=True, callback=joined, required=True, metavar="ROW[,ROW...]")
@click.option("--format", type=choice(("text", "csv")), default="text", show_default=True)
@selection_option
@_metric
@_published
@filter_options
def compare(row: str, format: str, **options: Any) -> None:
    """Test whether one row of a table beats others."""
    from mudabench.api import comparison
    from mudabench.report.comparison import comparison_text
    from mudabench.report.formats.csv import to_csv

    table = comparison.compare(row, **options)
    print_result(to_csv(table) if format == "csv" else comparison_text(table))


@click.command()
@click.option("-o", "--output", required=True, metavar="FILE.zip")
@click.option("--method", multiple=True, callback=joined, metavar="NAME[@HASH],...", help="Only these methods.")
@replace_option
@filter_options
def bundle(output: str, **options: Any) -> None:
    """Pack the stored runs into one small file, for a reviewer or the leaderboard."""
    from mudabench.api.bundles import write_bundle

    count = write_bundle(output, **options)
    say(f"Wrote {count} run(s) to {output}.", err=True)


@click.command()
@click.argument("file", metavar="FILE.zip")
@click.option("--submission", is_flag=True, help="Also hold it to the rules for joining the leaderboard.")
@click.option("--methods-dir", default="methods", show_default=True, metavar="DIR", help="A submission's plug-ins.")
def verify(file: str, submission: bool, methods_dir: str) -> None:
    """Recompute a bundle's accuracies from its predictions, and flag unfair comparisons."""
    from mudabench.api.bundles import verify_bundle
    from mudabench.core.text import printable

    findings = verify_bundle(file, submission=submission, methods_dir=methods_dir)
    for finding in findings.itertuples():
        say(f"{finding.level}: {printable(finding.message)}")
    errors = int((findings["level"] == "error").sum())
    if errors:
        if submission:
            raise click.ClickException(f"{file} cannot join the leaderboard: {errors} error(s).")
        raise click.ClickException(f"{file} is not consistent: {errors} error(s). Do not rely on its figures.")
