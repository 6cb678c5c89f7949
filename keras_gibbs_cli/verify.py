"""The `verify` command."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli import common
from keras_gibbs_cli.output import NOT_SHOWN, exit_if_unverified, show


@click.command(cls=common.Command)
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.argument("data")
@common.recount_options
@click.option("--nonce", metavar="TEXT", help="The nonce that you sent for an audit.")
@click.option("--digest", metavar="HASH", help="The audit's digest, as you got it before that.")
@common.expect_option
@click.option(
    "--delta",
    default=0.05,
    show_default=True,
    type=common.FRACTION,
    help="The largest δ of a certificate that can meet --expect.",
)
@common.labelled_data_options
@common.json_option
def verify(
    folder: Path, expect: tuple[str, ...], delta: float, as_json: bool, **options: Any
) -> None:
    """Check the certificate in DIR against DATA.

    Exits with 1 if it fails, and with 4 if none of its statements could be counted again. A
    certificate that a command made remembers how DATA is read.
    """
    from keras_gibbs_core.commands import gate, verifying

    inputs = verifying.Inputs(**options)
    with exit_if_unverified(as_json):
        if verifying.is_recorded(folder):
            verified = verifying.verify_predictions(folder, inputs)
        else:
            from keras_gibbs import runs

            verified = runs.verify(folder, inputs)
    result = verified.result
    is_counted = result.recounted_statements > 0
    verdict = gate.judge(verified.certificate, expect, result.unchecked, delta)
    fields = {"verified": is_counted, **dataclasses.asdict(result)}
    show(fields, repr(result).split("\n"), as_json, verdict)
    if not is_counted:
        raise SystemExit(NOT_SHOWN)
