"""The `certify` command."""

from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli import common
from keras_gibbs_cli.output import note, show_certificate


@click.command(cls=common.Command)
@common.model_argument
@click.argument("data")
@common.new_folder_option
@common.statement_options
@click.option(
    "--against",
    metavar="MODEL",
    type=click.Path(exists=True, path_type=Path),
    help="An old model, to guarantee the differences from it.",
)
@common.existing_model_options
@common.labelled_data_options
@common.json_option
def certify(model: Path, data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Guarantee the rates of MODEL from DATA that it never saw.

    MODEL is a .keras file, or a run's folder, whose reading options and cut-off are then kept.
    All rows of a file are used, or the test split of a named set.
    """
    from keras_gibbs import runs

    terms = common.take(runs.Terms, options)
    certificate = runs.certify(model, data, out, terms, note=note, **options)
    show_certificate(certificate, terms.expect, as_json)
