"""Answering for the rows of a file, a chunk at a time."""

import collections
import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.runs.certifying import certificate_with_model
from keras_gibbs.runs.data import for_models
from keras_gibbs_core import files
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.commands import sources
from keras_gibbs_core.features.table import NEARLY_ALL_UNUSABLE, TableEncoding
from keras_gibbs_core.migrations.runs import may_have_counted_bytes
from keras_gibbs_core.samples.pixels import is_on_other_scale, on_scale, unit_features
from keras_gibbs_core.tables import writing
from keras_gibbs_core.tables.new_rows import read_new_rows
from keras_gibbs_core.tables.options import Options, key

# Fewer rows may be those of one customer or one day, and share a missing value or a new category.


def predict(
    run: files.PathLike,
    data: str | Path,
    out: files.PathLike,
    reading: sources.Given | None = None,
    *,
    allow_unknown: Sequence[str] = (),
    note: sources.Note = sources.unheard,
) -> dict[str, Any]:
    """Write the certified answers for the rows of a file to `out`, and return their counts.

    `out` gets a row for each non-empty row of the file: the columns that the model does not take,
    `answer` (empty where it abstains), any `answers` as JSON, and `probability_<class>`. Text that a
    spreadsheet would run as a formula gets a leading apostrophe, except in Parquet. Memory stays
    flat, except for workbooks and standard input.

    Args:
        run: a folder from `train` or `certify`.
        data: a table or an .npz file. It needs no labels.
        out: a new .csv, .tsv or .parquet file.
        reading: the options of `datasets.load`. By default they are the run's.
        allow_unknown: columns that may be missing, or unknown to the model, far more often than in
            training.
        note: is told what was inferred about the file.

    Raises:
        ValueError: if a file of 100 rows or more has any other such column.
    """
    writing.check_destination(Path(out))
    certificate = certificate_with_model(Path(run))
    record = certificate.record
    options = for_models(sources.remembered(record, data, reading or {}, note), [certificate])
    counts: collections.Counter[str | None] = collections.Counter()
    parts = _parts(sources.path_of(data), options, record, note)
    if encoding := encoder_of(certificate.model):
        parts = _with_every_column(parts, encoding, allow_unknown, note)

    def answered() -> Iterator[pd.DataFrame]:
        for x, others in parts:
            answers = certificate.predict(x, allow_unknown=encoding.names if encoding else ())
            for answer, count in answers["answer"].value_counts(dropna=False).items():
                counts[None if pd.isna(answer) else str(answer)] += count
            if "answers" in answers:
                answers["answers"] = [
                    json.dumps(each, ensure_ascii=False) for each in answers.answers
                ]
            yield _beside(others, answers)

    with warnings.catch_warnings(record=True) as caught:
        # A chunk of a sorted file is not typical, so `_with_every_column` checks the whole file.
        warnings.filterwarnings("ignore", f"(?s).*{NEARLY_ALL_UNUSABLE}")
        writing.write_parts(Path(out), answered())
    # Each chunk of rows repeats a warning, with its own examples after the colon.
    for message in {str(w.message).partition(":")[0]: w.message for w in caught[::-1]}.values():
        warnings.warn(message, stacklevel=1)
    rows, abstained = counts.total(), counts.pop(None, 0)
    return {"rows": rows, "answers": dict(counts.most_common()), "abstained": abstained}


def _parts(
    path: Path, options: Options, record: Record, note: sources.Note
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """What the model takes, and the columns to keep beside its answers."""
    if path.suffix.lower() == ".npz":
        arrays = {key(name): array for name, array in files.read_arrays(path).items()}
        if "x" not in arrays and "x_test" not in arrays:
            raise ValueError(f"{path} needs an array `x` or `x_test`. It has {list(arrays)}.")
        yield _as_counted(arrays["x" if "x" in arrays else "x_test"], record), pd.DataFrame()
    else:
        notes: list[str] = []
        for x, others in read_new_rows(path, options, notes):
            _refuse_shifted_columns(path, options, others)
            yield x, others
        for line in notes:
            note(line)


def _with_every_column(
    parts: Iterator[tuple[Any, pd.DataFrame]],
    encoding: TableEncoding,
    allowed: Sequence[str],
    note: sources.Note,
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Pass the parts on, and then raise if the file has lost a column that training had."""
    rows, unusable = 0, np.zeros(len(encoding.names), int)
    for x, others in parts:
        matrix = encoding.to_matrix(x)
        rows += len(matrix)
        unusable += encoding.count_unusable(matrix)
        yield x, others
    encoding.refuse_lost_columns(unusable, rows, allowed)
    for name in encoding.lost_columns(unusable, rows):
        note(f"Column {name!r} {NEARLY_ALL_UNUSABLE}, so the answers may be far worse.")


def _as_counted(x: np.ndarray, record: Record) -> np.ndarray:
    """A command scales every array of bytes. In Python, bytes may have been counted as they are."""
    scale = record.model.pixels
    are_pictures = scale == "0 to 1" and is_on_other_scale(scale, x.max(initial=0))
    if may_have_counted_bytes(record) and x.dtype == np.uint8 and not are_pictures:
        return x
    return on_scale(scale, unit_features(x))


def _refuse_shifted_columns(path: Path, options: Options, others: pd.DataFrame) -> None:
    """Without a header, a file that leaves out the label moves up every column after it."""

    def place(name: str | None) -> int:
        number = key(name).removeprefix("column_")
        return int(number) if number.isdecimal() else 0

    label = place(options.label)
    if options.header or not 0 < label < max(map(place, options.columns), default=0):
        return
    width = max(map(place, [*options.columns, *others]))
    needed = max(map(place, [options.label, options.group, *options.drop]))
    if width < needed:
        raise ValueError(
            f"{path} has no header and {width} columns, and the run's data had {needed}, so it is "
            "unclear which are the features. Keep every column in its place. The label's may be empty."
        )


def _beside(others: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """The file's own columns first. One that is named like an output gets the prefix `input_`."""
    names = {name: name for name in others}
    for name in filter(answers.columns.__contains__, others):
        while names[name] in {*answers, *others}:
            names[name] = f"input_{names[name]}"
    kept = others.rename(columns=names).reset_index(drop=True)
    return pd.concat([kept, answers.reset_index(drop=True)], axis=1)
