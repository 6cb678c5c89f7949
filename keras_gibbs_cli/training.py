"""The `demo` and `train` commands."""

from pathlib import Path
from typing import Any

import click

from keras_gibbs_cli.common import json_option, out_option, show


def _widths(context: click.Context, parameter: click.Parameter, value: str) -> tuple[int, ...]:
    try:
        return tuple(int(width) for width in value.split(",") if width.strip())
    except ValueError:
        raise click.BadParameter("give widths with commas between them, such as 64,32") from None


def _describe(summary: dict[str, Any], out: Path) -> str:
    lines = [summary["data"], "Indicators (none is a guarantee):"]
    lines += [f"  {name:<22}{value:.6g}" for name, value in summary["indicators"].items()]
    return "\n".join([*lines, f"Written to {out}: {', '.join(summary['files'])}"])


@click.command()
@out_option
@json_option
def demo(out: Path, as_json: bool) -> None:
    """Train on a sample of MNIST, plot the bound, export the model and reload it."""
    from keras_gibbs import datasets
    from keras_gibbs.jobs import train as job

    data = datasets.load("mnist_sample")
    summary = job.train(data, out, job.Options())
    summary["indicators"]["reloaded_energy_bound"] = job.reloaded_bound(out, data)
    show(summary, _describe(summary, out), as_json)


@click.command()
@click.argument("data")
@out_option
@click.option(
    "--hidden", default="64,32", show_default=True, callback=_widths, help="Hidden widths."
)
@click.option("--epochs", default=10, show_default=True, type=click.IntRange(1))
@click.option("--batch-size", default=100, show_default=True, type=click.IntRange(1))
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@json_option
def train(data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Train on DATA, a set's name or a folder of IDX files. The same command resumes."""
    from keras_gibbs import datasets
    from keras_gibbs.jobs import train as job

    summary = job.train(datasets.load(data), out, job.Options(**options))
    show(summary, _describe(summary, out), as_json)
