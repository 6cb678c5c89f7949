"""The `demo` and `train` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from keras_gibbs_cli.common import (
    FRACTION,
    Command,
    json_option,
    labelled_data_options,
    out_option,
    statement_options,
    take,
)
from keras_gibbs_cli.output import note, show

if TYPE_CHECKING:
    from keras_gibbs.runs import Run


def _widths(
    context: click.Context, parameter: click.Parameter, value: str | None
) -> tuple[int, ...] | None:
    if value is None:
        return None
    try:
        return tuple(int(width) for width in value.split(",") if width.strip())
    except ValueError:
        raise click.BadParameter("give widths with commas between them, such as 64,32") from None


def _show(run: "Run", expect: Sequence[str], as_json: bool) -> None:
    from keras_gibbs_core.commands.gate import judge

    summary = run.summary
    lines = [*summary["statement"].split("\n"), "Indicators (none is a guarantee):"]
    lines += [f"  {name:<22}{value:.6g}" for name, value in summary["indicators"].items()]
    lines += [f"Written to {run.folder}: {', '.join(summary['files'])}"]
    show(summary, lines, as_json, judge(run.certificate, expect))


@click.command(cls=Command)
@out_option
@json_option
def demo(out: Path, as_json: bool) -> None:
    """Train on a sample of MNIST, plot the bound, certify the model, export it and reload it."""
    from keras_gibbs.runs.demo import demo

    _show(demo(out, note=note), (), as_json)


@click.command(cls=Command)
@click.argument("data")
@out_option
@click.option(
    "--hidden",
    callback=_widths,
    metavar="WIDTHS",
    help="Of the hidden layers. [default: 64,32, or a short search for replay]",
)
@click.option(
    "--features",
    multiple=True,
    metavar="KIND",
    help="For images: dct, gradients, fine_gradients or pixels.",
)
@click.option(
    "--epochs", type=click.IntRange(1), help="[default: 10, or by the data's size if certified]"
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    help="For plain training and replay. [default: 100, or by the data's size for replay]",
)
@click.option(
    "--seed",
    default=0,
    show_default=True,
    type=click.IntRange(0),
    help="For training and, but for replay, a file's split.",
)
@click.option("--balance", is_flag=True, help="Give every class the same weight in training.")
@click.option("--test-size", type=FRACTION, help="The share of a file to hold out. [default: 0.2]")
@click.option(
    "--certified",
    type=click.Choice(["replay", "compression", "data_free", "learned"]),
    help="Give a guarantee that needs no trust in the split: by training that a reviewer replays, "
    "by compression, or by PAC-Bayes with this prior.",
)
@statement_options
@labelled_data_options
@json_option
def train(
    data: str,
    out: Path,
    as_json: bool,
    test_size: float | None,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Train, certify and export a model. The same command resumes.

    DATA is a table, an .npz file, a folder of images, a set's name, or a folder of IDX files.
    """
    from keras_gibbs import runs

    reading |= {"test_size": test_size} if test_size else {}
    settings, terms = take(runs.Settings, options), take(runs.Terms, options)
    run = runs.train(data, out, settings, terms, reading, note=note, **options)
    _show(run, terms.expect, as_json)
