"""Reading a file as a certificate's rows were read."""

import codecs
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import files
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables import columns, formats, text
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import USUAL_MISSING, spelling
from keras_gibbs_core.tables.options import Options, key

# The keyword arguments of `Options` that a user gave, without the defaults.
Given = Mapping[str, Any]
# Takes a line that tells a user what was inferred.
Note = Callable[[str], None]

_NOT_FOR = {"text": ("sheet",), "Excel": ("separator", "encoding")}
_NOT_FOR_OTHERS = ("separator", "encoding", "sheet", "header")
_OF_THE_SPLIT = ("test_size", "seed")


def unheard(line: str) -> None:
    """The `Note` of a caller who wants none."""


def path_of(name: str | Path) -> Path:
    return Path(name).expanduser()


def stored_options(record: Record, name: str | Path) -> dict[str, Any]:
    """The options that the rows were read with, without those that the format of `name` lacks."""
    if record.rows.source is None:
        return {}
    unfit = _NOT_FOR.get(formats.TableFile(path_of(name)).kind, _NOT_FOR_OTHERS)
    stored = msgspec.to_builtins(record.rows.source.options)
    return {option: value for option, value in stored.items() if option not in unfit}


def remembered(
    record: Record | None, name: str | Path, given: Given, note: Note, without: Sequence[str] = ()
) -> Options:
    """The options for new rows in `name`: a run's own, unless the user gives others."""
    stored = stored_options(record, name) if record and files.is_file(path_of(name)) else {}
    kept = {k: v for k, v in stored.items() if k not in (*_OF_THE_SPLIT, *without, *given)}
    if "encoding" in kept:
        _refuse_other_encoding(kept["encoding"], name)
    if kept:
        note(f"Reading {name} as the run's data were read: {spelt(kept)}.")
    return Options.of(**kept, **given)


def _refuse_other_encoding(encoding: str, name: str | Path) -> None:
    """A single-byte encoding reads any bytes, so it would turn the letters of UTF-8 into others."""
    path = path_of(name)
    if codecs.lookup(encoding).name.startswith("utf-8") or not path.is_file():
        return
    if text.is_surely_utf8(formats.TableFile(path)):
        raise ValueError(
            f"The run's data were read as {encoding}, and {name} is valid UTF-8. Name its encoding, as "
            "with `encoding='utf-8'` (--encoding utf-8)."
        )


def keeping(classes: Sequence[str], given: Given) -> Given:
    """A class that the user lists, such as `?`, is no word for a missing label."""
    doubtful = [each for each in classes if spelling(each) in USUAL_MISSING]
    kept = dict.fromkeys([*Options.of(**given).keep_labels, *doubtful])
    return {**given, "keep_labels": tuple(kept)} if doubtful else given


def check_join(options: Options, labels_file: Path | None) -> None:
    """A source with an `id` tells its verifier that the labels are in a second file."""
    if options.id is not None and labels_file is None:
        raise ValueError("--id matches the rows to a file of labels. Name that with --labels.")


def spelt(options: Given) -> str:
    return ", ".join(f"{option}={value!r}" for option, value in options.items())


def take_losses(
    sample: Sample, maxima: Mapping[str, float], options: Options
) -> tuple[Sample, list[Loss]]:
    """The sample without the columns that hold losses, and those losses."""
    losses = []
    for name, maximum in maxima.items():
        others = [] if sample.others is None else list(sample.others.columns)
        found = [column for column in others if key(column) == key(name)]
        if sample.others is None or not found:
            raise ValueError(
                f"The loss {name!r} needs a column of that name that has no other role. The free "
                f"columns are: {quoted(others) or 'none'}."
            )
        column = sample.others[found[0]]
        cells = Cells.of(name, column.index, column.to_numpy(object, na_value=None))
        losses.append(Loss(name, columns.numbers_of(cells, options, False), maximum=maximum))
        # A loss correlates with the errors by design, so the premises must not take it for an id.
        sample = dataclasses.replace(sample, others=sample.others.drop(columns=found))
    return sample, losses
