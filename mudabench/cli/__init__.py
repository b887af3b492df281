"""The command line: thin commands over the Python API. Each imports what it needs when called, so `--help` is quick."""

import io
import sys
from typing import Any

import click

from mudabench.cli import adapt, audit, data, methods, predict, report, run
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.terminal import each_warning_once, harmless
from mudabench.store.version import __version__


class _Commands(click.Group):
    """The group of all commands. It shows the errors that a user can mend without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with each_warning_once():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has seen enough
        except (MudabenchError, OSError) as error:
            raise _failure(str(error), is_misuse=isinstance(error, UsageError)) from error
        except click.ClickException as error:
            message = error.format_message()
            if harmless(message) == message:
                raise  # click then adds its own hints on usage.
            raise _failure(message, is_misuse=isinstance(error, click.UsageError)) from error


def _failure(message: str, *, is_misuse: bool) -> click.ClickException:
    """Return the error that click prints. Its exit status is 2 for wrong usage, and otherwise 1."""
    error_type = _Misuse if is_misuse else click.ClickException
    return error_type(harmless(message))


class _Misuse(click.ClickException):
    exit_code = 2


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def main() -> None:
    """Benchmark multi-source unsupervised domain adaptation, and turn the runs into tables."""
    # A pipe or a file on Windows gets the system's code page, which has no arrows and few of the world's names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


for _command in (
    run.run,
    run.sweep,
    run.status,
    adapt.adapt,
    predict.predict,
    audit.audit,
    data.data,
    methods.list_group,
    methods.check_method,
    report.report,
    report.table,
    report.figure,
    report.confusion,
    report.compare,
    report.bundle,
    report.verify,
):
    main.add_command(_command)
