"""The `audit` commands: `plan`, `draw` and `certify`."""

from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli import common
from keras_gibbs_cli.output import show, show_certificate

folder_argument = click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
pool_argument = click.argument("pool", metavar="POOL")


@click.group()
def audit() -> None:
    """Choose the rows to label, for a guarantee about a pool of predictions.

    The rows may depend on each other, and the model may have seen them.
    """


@audit.command(cls=common.Command)
@pool_argument
@common.new_folder_option
@click.option("--id", "id_column", metavar="COLUMN", required=True, help="What names each row.")
@click.option("--budget", required=True, type=click.IntRange(1), help="The most labels to buy.")
@common.prediction_options
@click.option(
    "--rate",
    "rates",
    metavar="NAME",
    multiple=True,
    help="One of error, precision, recall, false_positive_rate, negative_predictive_value and f1. "
    "Repeatable. [default: the error, or with --against the difference]",
)
@click.option("--positive", metavar="LABEL", help="The class that recall and precision are about.")
@click.option("--threshold", type=common.FRACTION, help="Audit a binary model at this cut-off.")
@click.option("--by", metavar="COLUMN", multiple=True, help="Audit each subgroup. Repeatable.")
@click.option("--against", metavar="COLUMN", help="An old model's answers, to compare with.")
@click.option("--judge", metavar="COLUMN", help="A cheap label for every row.")
@click.option(
    "--show",
    "shown",
    metavar="COLUMN",
    multiple=True,
    help="A column for the labellers to see. It enters the digest. Repeatable.",
)
@common.delta_option
@common.model_file_option
@common.class_option
@common.logits_option
@common.reading_options("separator", "decimal", "encoding", "sheet")
@common.json_option
def plan(
    pool: str, out: Path, id_column: str, reading: dict[str, Any], as_json: bool, **options: Any
) -> None:
    """Fix the pool and the questions, and print the digest and the bounds to expect."""
    from keras_gibbs_core.commands import auditing
    from keras_gibbs_core.commands.terms import Terms
    from keras_gibbs_core.samples.files import Source
    from keras_gibbs_core.tables.options import Options

    terms = common.take(Terms, options)
    columns = {
        name: options.pop(name) for name in ("answer", "score", "scores", "against", "judge")
    }
    source = Source(Options.of(**reading, id=id_column), "all", **columns)
    planned = auditing.plan(pool, out, terms, source, **options)
    text = repr(planned)
    show({"digest": planned.digest, "plan": text}, text.split("\n"), as_json)


@audit.command(cls=common.Command)
@folder_argument
@pool_argument
@click.option("--nonce", metavar="TEXT", help="What a reviewer made up after seeing the digest.")
@common.json_option
def draw(folder: Path, pool: str, nonce: str | None, as_json: bool) -> None:
    """Draw the rows to label, once, and write them to DIR/to_label.csv."""
    from keras_gibbs_core.commands import auditing

    rows, file = len(auditing.draw(folder, pool, nonce).rows), folder / auditing.TO_LABEL
    line = f"{rows:,} rows are in {file}. Fill in its column {auditing.LABEL!r}, and then certify."
    show({"rows": rows, "file": str(file)}, [line], as_json)


@audit.command(cls=common.Command)
@folder_argument
@pool_argument
@click.argument("labels_file", metavar="LABELLED", type=common.FILE)
@click.option("--out", type=common.FOLDER, help="A new or empty folder. [default: DIR/certificate]")
@click.option(
    "--label", metavar="COLUMN", default="label", show_default=True, help="Where the labels are."
)
@click.option(
    "--other-class",
    "other_classes",
    metavar="LABEL",
    multiple=True,
    help="A class among the labels that the plan does not name. Repeatable.",
)
@common.reading_options("missing", "keep_labels")
@common.expect_option
@common.json_option
def certify(
    folder: Path,
    pool: str,
    labels_file: Path,
    out: Path | None,
    label: str,
    other_classes: tuple[str, ...],
    reading: dict[str, Any],
    expect: tuple[str, ...],
    as_json: bool,
) -> None:
    """Guarantee the plan's rates from the labelled rows.

    A drawn row without a label counts against the model. Run it again when more rows have one.
    """
    from keras_gibbs_core.commands import auditing

    reading |= {"label": label}
    certificate = auditing.certify(folder, pool, labels_file, reading, out, other_classes)
    show_certificate(certificate, expect, as_json)
