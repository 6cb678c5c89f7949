"""The options that the commands share. Nothing here imports more than click, so help is quick."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click


class Command(click.Command):
    """Refuses an option that takes one value and is given twice. Click would keep the last."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        given = self.make_parser(context).parse_args(list(arguments))[2]
        for option, times in collections.Counter(given).items():
            if not isinstance(option, click.Option) or option.multiple or times == 1:
                continue
            if option.secondary_opts or not option.is_flag:
                names = " or ".join([*option.opts, *option.secondary_opts])
                raise click.UsageError(f"{names} is given {times} times. Give it once.", context)
        return super().parse_args(context, arguments)


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
FRACTION = click.FloatRange(0, 1, min_open=True, max_open=True)
model_argument = click.argument("model", type=click.Path(exists=True, path_type=Path))
out_option = click.option(
    "--out", required=True, type=FOLDER, help="A new or empty folder, or one to resume."
)
new_folder_option = click.option("--out", required=True, type=FOLDER, help="A new or empty folder.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
delta_option = click.option(
    "--delta",
    default=0.05,
    show_default=True,
    type=FRACTION,
    help="The chance that a guarantee is false.",
)
logits_option = click.option(
    "--from-logits/--from-probabilities",
    default=None,
    help="What the model outputs, if that cannot be seen.",
)
class_option = click.option(
    "--class",
    "classes",
    metavar="LABEL",
    multiple=True,
    help="What the model's class numbers stand for. Repeat it for each, in order.",
)
assume_option = click.option(
    "--assume",
    multiple=True,
    type=click.Choice(["independent", "unseen", "labelled_at_random"]),
    help="A premise that you know to hold, whatever the rows show. The claim says so. Repeatable.",
)
expect_option = click.option(
    "--expect",
    metavar="RATE>=VALUE",
    multiple=True,
    help="Exit with 4 unless this is guaranteed, as in 'recall>=0.8' or 'error<=0.05'. Repeatable.",
)
model_file_option = click.option(
    "--model-file",
    type=FILE,
    help="The file of the model that made the predictions. Only its hash is read.",
)
Built = TypeVar("Built")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _all_of(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda done, add: add(done), options[::-1], command)


prediction_options = _all_of(
    click.option("--answer", metavar="COLUMN", help="The model's answers."),
    click.option(
        "--score",
        metavar="COLUMN",
        help="Its probabilities of the positive class, or a list of scores in each cell.",
    ),
    click.option(
        "--scores",
        metavar="PATTERN",
        help="A column of scores for each class, as in 'p_*', where * is the class.",
    ),
)
recount_options = _all_of(
    click.option(
        "--against", metavar="MODEL|COLUMN", help="The old model of a comparison, or its answers."
    ),
    prediction_options,
    click.option(
        "--by",
        metavar="COLUMN",
        multiple=True,
        help="The subgroups, unless a command made the certificate. Repeatable.",
    ),
    model_file_option,
)

_READING: dict[str, dict[str, Any]] = {
    "label": {"metavar": "COLUMN", "help": "The column of a table to predict."},
    "drop": {"metavar": "COLUMN", "multiple": True, "help": "Leave a column out. Repeatable."},
    "group": {
        "metavar": "COLUMN",
        "help": "Rows with the same value belong together. '' forgets a run's.",
    },
    "categorical": {"metavar": "COLUMN", "multiple": True, "help": "Read a column as categories."},
    "numeric": {"metavar": "COLUMN", "multiple": True, "help": "Read a column as numbers."},
    "missing": {
        "metavar": "TEXT",
        "multiple": True,
        "help": "Another spelling of a missing value.",
    },
    "keep_labels": {
        "metavar": "TEXT",
        "multiple": True,
        "help": "A label, such as NA, that is a class and not a missing value.",
    },
    "separator": {"metavar": "CHARACTER", "help": "Between fields; `tab` for a tab."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "encoding": {"metavar": "NAME", "help": "Of a text file."},
    "sheet": {"metavar": "NAME", "help": "Of a workbook."},
    "no_header": {"is_flag": True, "help": "Name the columns column_1, column_2, ..."},
}


def reading_options(*names: str) -> Decorator:
    """Add these options for reading a table, and pass those that were given as `reading`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathered(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in names}
            reading = {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in given.items()
                if value or (value == "" and name == "group")
            }
            reading |= {"group": None} if reading.get("group") == "" else {}
            reading |= {"header": False} if reading.pop("no_header", False) else {}
            command(reading=reading, **arguments)

        flags = {"keep_labels": "--keep-label", "no_header": "--no-header"}
        options = [
            click.option(flags.get(name, f"--{name}"), name, **_READING[name]) for name in names
        ]
        return _all_of(*options)(gathered)

    return decorate


data_options = reading_options(*_READING)


def labelled_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `data_options`, and those for labels that are in a second file."""

    @functools.wraps(command)
    def joined(id_column: str | None, reading: dict[str, Any], **arguments: Any) -> None:
        command(reading=reading | ({"id": id_column} if id_column else {}), **arguments)

    return _all_of(
        data_options,
        click.option(
            "--labels", "labels_file", type=FILE, help="A second table, which holds the labels."
        ),
        click.option(
            "--id", "id_column", metavar="COLUMN", help="What matches the rows of both tables."
        ),
    )(joined)


def _requirement(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, float] | None:
    if len(values) > 1:
        raise click.BadParameter("a model has one cut-off, so require one rate")
    for value in values:
        rate, _, number = value.partition("=")
        try:
            return {rate.strip(): float(number)}
        except ValueError:
            raise click.BadParameter("give a rate and its value, such as recall=0.8") from None
    return None


def _maxima(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, float]:
    try:
        pairs = [value.rsplit("=", 1) for value in values]
        maxima = {column.strip(): float(number) for column, number in pairs}
    except ValueError:
        raise click.BadParameter("give a column and its maximum, such as delay=30") from None
    if len(maxima) < len(values):
        raise click.BadParameter("name each column once")
    return maxima


statement_options = _all_of(
    delta_option,
    click.option(
        "--rate",
        "rates",
        metavar="NAME",
        multiple=True,
        help="Also guarantee a rate, such as recall, precision, false_positive_rate, f1, auc, "
        "balanced_accuracy, macro_f1 or top_3_error. Repeatable.",
    ),
    click.option(
        "--positive", metavar="LABEL", help="The class that recall and precision are about."
    ),
    click.option(
        "--by",
        metavar="COLUMN",
        multiple=True,
        help="Repeat each rate in each subgroup. Repeatable.",
    ),
    click.option(
        "--require",
        metavar="RATE=VALUE",
        multiple=True,
        callback=_requirement,
        help="Choose the cut-off that guarantees this, such as recall=0.8.",
    ),
    click.option("--threshold", type=FRACTION, help="Certify a binary model at this cut-off."),
    click.option(
        "--compared",
        default=1,
        type=click.IntRange(1),
        help="How many models or settings are compared on these rows.",
    ),
    click.option(
        "--sides",
        default="one",
        type=click.Choice(["one", "both"]),
        help="`both` also bounds each rate on its other side, which can show that it is poor.",
    ),
    click.option(
        "--costs",
        type=FILE,
        help="A table with a row for each label and a column for each answer. It adds `cost`.",
    ),
    expect_option,
    assume_option,
)
existing_model_options = _all_of(
    click.option("--per-class", is_flag=True, help="Also bound the error on each class."),
    click.option(
        "--loss",
        "losses",
        metavar="COLUMN=MAXIMUM",
        multiple=True,
        callback=_maxima,
        help="Also bound the mean of a column of losses from 0 to MAXIMUM. Repeatable.",
    ),
    class_option,
    logits_option,
)


def take(kind: type[Built], options: dict[str, Any]) -> Built:
    """Build a dataclass from those of the options that are its fields, and remove them."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: options.pop(name) for name in names if name in options})
