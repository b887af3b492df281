"""The command `audit`. It never imports torch."""

from typing import Any

import click

from mudabench.cli.options import choice, filter_options, selection_option
from mudabench.cli.printing import print_result


@click.command()
@click.argument("labels", metavar="LABELS.csv")
@click.option("--format", type=choice(("text", "csv")), default="text", show_default=True)
@selection_option
@filter_options
def audit(labels: str, format: str, **options: Any) -> None:
    """Score every stored run of a target on a sheet from `predict --sample` that you have labelled."""
    from mudabench.api import auditing
    from mudabench.report.audit import audit_text
    from mudabench.report.formats.csv import to_csv

    table = auditing.audit(labels, **options)
    print_result(to_csv(table) if format == "csv" else audit_text(table))
