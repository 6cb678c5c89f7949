"""Options and printing that the commands share."""

import json
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
out_option = click.option(
    "--out", required=True, type=FOLDER, help="A new or empty folder, or one to resume."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def show(result: Any, text: object, as_json: bool) -> None:
    click.echo(json.dumps(result, indent=1) if as_json else str(text))
