"""The `certify-predictions` command."""

from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli import common
from keras_gibbs_cli.output import show_certificate


@click.command("certify-predictions", cls=common.Command)
@click.argument("data", metavar="FILE")
@common.new_folder_option
@common.prediction_options
@common.statement_options
@click.option(
    "--against",
    metavar="COLUMN",
    help="An old model's answers, to guarantee the differences from it.",
)
@click.option(
    "--sampled-by",
    metavar="COLUMN",
    help="The strata within which rows to label were drawn, or `answer`. Leave the other rows in.",
)
@click.option(
    "--prevalence",
    type=common.FRACTION,
    help="The share of positives where the model is used, if the rows were drawn by class.",
)
@common.model_file_option
@common.existing_model_options
@common.labelled_data_options
@common.json_option
def certify_predictions(
    data: str, out: Path, as_json: bool, reading: dict[str, Any], **options: Any
) -> None:
    """Guarantee a model's rates from a table of labels and its predictions.

    The model may be in any language. It must never have seen these rows. FILE may be -, for text
    on standard input.
    """
    from keras_gibbs_core.commands.predictions import certify_file
    from keras_gibbs_core.commands.terms import Terms

    terms = common.take(Terms, options)
    show_certificate(certify_file(data, out, terms, reading, **options), terms.expect, as_json)
