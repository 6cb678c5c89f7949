"""The `predict` command."""

from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli.common import Command, data_options, json_option
from keras_gibbs_cli.output import note, show


@click.command(cls=Command)
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("data")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new .csv, .tsv or .parquet file.",
)
@click.option(
    "--allow-unknown",
    multiple=True,
    metavar="COLUMN",
    help="Answer though it is often missing or unknown. Repeatable.",
)
@data_options
@json_option
def predict(
    run: Path,
    data: str,
    out: Path,
    allow_unknown: tuple[str, ...],
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Write the certified model's answers and probabilities for the rows of DATA, in their order.

    RUN is a folder from `train` or `certify`. DATA is a table or an .npz file, and needs no
    labels. Its columns that the model does not take, such as ids, are kept beside the answers.
    """
    from keras_gibbs import runs

    summary = runs.predict(run, data, out, reading, allow_unknown=allow_unknown, note=note)
    counts = [f"{name} ({count:,})" for name, count in summary["answers"].items()]
    if summary["abstained"]:
        counts.append(f"no answer ({summary['abstained']:,})")
    lines = [f"{summary['rows']:,} rows: {', '.join(counts)}.", f"Written to {out}"]
    show(summary, lines, as_json)
