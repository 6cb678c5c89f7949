"""The `report` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli import common
from keras_gibbs_cli.output import exit_if_unverified, note, show


@click.command(cls=common.Command)
@common.model_argument
@click.argument("data")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new .html file, or a new .md file for a model card.",
)
@click.option("--title", metavar="TEXT", help="The heading. [default: MODEL on DATA]")
@click.option("--about", metavar="TEXT", help="What the model is for, in your own words.")
@click.option(
    "--show-rows",
    is_flag=True,
    help="Show the cells of the listed rows, and not only their numbers.",
)
@click.option(
    "--monitor",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The --state of the certificate's monitor, to show what new rows have shown.",
)
@common.expect_option
@common.recount_options
@common.delta_option
@common.assume_option
@common.class_option
@common.logits_option
@common.labelled_data_options
@common.json_option
def report(model: Path, out: Path, expect: Sequence[str], as_json: bool, **options: Any) -> None:
    """Write one page about MODEL on DATA, as HTML or Markdown.

    MODEL is a folder with any certificate, which is verified and shown, or a .keras file, which
    gets a new held-out certificate.
    """
    from keras_gibbs.runs import Inputs, Terms, reporting
    from keras_gibbs_core.commands import gate
    from keras_gibbs_core.commands.summary import summary

    page = common.take(reporting.Page, options | {"path": out})
    inputs = common.take(Inputs, options)
    unchecked: Sequence[str] = ()
    if model.is_dir():
        with exit_if_unverified(as_json):
            verified = reporting.report_certificate(model, inputs, page, options["monitor"])
        certificate, unchecked = verified.certificate, verified.result.unchecked
        heading = verified.result.headline
    elif options["monitor"]:
        raise click.UsageError("--monitor is for a folder's certificate.")
    else:
        terms = Terms(delta=options["delta"], by=inputs.by, assume=options["assume"], expect=expect)
        reading = {name: options[name] for name in ("classes", "from_logits")}
        issued = reporting.report_model(model, inputs, page, terms, note=note, **reading)
        if isinstance(issued, Exception):
            statement = f"No guarantee. {issued}"
            result = {"file": str(out), "statement": statement}
            show(result, [statement, f"Written to {out}"], as_json, gate.unshown(expect))
            return
        certificate, heading = issued, "A new certificate, made for this report"
    lines = [f"{heading}.", *repr(certificate).split("\n"), f"Written to {out}"]
    result = {"file": str(out), "headline": heading, **summary(certificate)}
    show(result, lines, as_json, gate.judge(certificate, expect, unchecked, options["delta"]))
