"""The `monitor` command."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli import common
from keras_gibbs_cli.output import exit_if_unverified, show

STATUSES = {"no sign": 0, "broken": 4, "shifted": 5}


@click.command(cls=common.Command)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.argument("data", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--state", required=True, type=common.FOLDER, help="The monitor's folder, new at first."
)
@click.option(
    "--delta",
    type=common.FRACTION,
    help="The chance of ever raising a false alarm. It is set once.  [default: 0.05]",
)
@click.option("--name", metavar="TEXT", help="A new name for the batch.  [default: the file's]")
@click.option(
    "--whole-groups",
    is_flag=True,
    help="Confirm that DATA holds all rows of its groups, for a certificate about groups.",
)
@click.option(
    "--other-class",
    "other_classes",
    metavar="LABEL",
    multiple=True,
    help="A new class. The model is wrong on it, unless it answers it. Repeatable.",
)
@click.option("--unlabelled", is_flag=True, help="Look for a shift, and leave the labels unread.")
@click.option(
    "--reference",
    is_flag=True,
    help="DATA holds held-out rows to compare later ones with, for a certificate that lacks them.",
)
@click.option(
    "--by",
    metavar="COLUMN",
    multiple=True,
    help="The subgroups, unless a command made the certificate. Repeatable.",
)
@click.option(
    "--loss",
    "losses",
    metavar="COLUMN",
    multiple=True,
    help="Holds the loss of that name, unless a command made the certificate. Repeatable.",
)
@common.prediction_options
@common.logits_option
@common.assume_option
@common.labelled_data_options
@common.json_option
def monitor(
    run: Path,
    state: Path,
    delta: float | None,
    name: str | None,
    whole_groups: bool,
    other_classes: tuple[str, ...],
    reference: bool,
    assume: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Add the new rows in DATA to a monitor of the certificate in RUN, or without DATA show it.

    Rows with labels test the certificate's statements, and rows without test for a shift. DATA
    holds what the model takes, or its predictions, or the outputs of its export. Exits with 4 once
    a statement is broken, and with 5 once the data have shifted.
    """
    from keras_gibbs_core import Monitor, load_certificate
    from keras_gibbs_core.commands import monitoring

    with exit_if_unverified(as_json):
        certificate = load_certificate(run)
    if options["data"] is None:
        found = Monitor.load(state, certificate)
    else:
        options["unlabelled"] |= reference
        file = monitoring.NewFile(**options)
        if file.holds_predictions(certificate.record):
            batch = monitoring.read_predictions(certificate.record, file)
        else:
            from keras_gibbs.runs.certifying import certificate_with_model
            from keras_gibbs.runs.monitoring import read_rows

            certificate = certificate_with_model(run)
            batch = read_rows(certificate, file)
        found = monitoring.open_monitor(state, certificate, delta)
        written = () if name else file.written
        batch = dataclasses.replace(
            batch, has_whole_groups=whole_groups, other_classes=other_classes, written=written
        )
        if reference:
            found.add_reference(batch, assume)
        else:
            found.add(batch, name or file.data.name, assume)
        found.save(state)
    show(monitoring.summary(found), repr(found).split("\n"), as_json)
    raise SystemExit(STATUSES[found.status])
