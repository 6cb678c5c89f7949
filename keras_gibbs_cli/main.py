"""The command group, and how errors become messages."""

import io
import os
import sys
import warnings
from typing import Any

import click

from keras_gibbs_cli import certificates, studies, training


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a narrow code page must not lose the result
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(context)
        except (ValueError, OSError, ImportError) as error:
            raise _Mistake(str(error)) from error
        except KeyboardInterrupt:
            click.echo(
                "\nInterrupted. Earlier results are whole; run the same command to go on.", err=True
            )
            context.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="keras-gibbs")
def main() -> None:
    """How well will this classifier generalize?

    Every number printed is an indicator, which promises nothing, or a guarantee.
    """


for command in (
    training.demo,
    training.train,
    studies.reproduce,
    studies.sweep,
    certificates.certify,
    certificates.verify,
    certificates.report,
):
    main.add_command(command)
