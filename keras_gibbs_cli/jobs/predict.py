"""Answering for the rows of a file, a stretch at a time."""

import collections
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from keras_gibbs import load_certificate
from keras_gibbs.layers.table import encoder_of
from keras_gibbs_cli.jobs import sources
from keras_gibbs_core import files
from keras_gibbs_core.samples.dataset import unit_features
from keras_gibbs_core.samples.pixels import Scale, on_scale
from keras_gibbs_core.tables import writing
from keras_gibbs_core.tables.new_rows import read_new_rows
from keras_gibbs_core.tables.options import Options, key


def predict(run: Path, name: str, out: Path, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Write the answers to `out`, and return their counts."""
    writing.check_destination(out)
    certificate = load_certificate(run)
    if certificate.model is None:
        raise ValueError(f"{run} holds a model's predictions, and no model that can be run.")
    options = sources.remembered(certificate._record, name, reading)
    if encoder := encoder_of(certificate.model):
        options |= encoder.reading()
    elif columns := getattr(certificate._record, "columns", None):
        options |= {"columns": columns, "numeric": columns}
    counts: collections.Counter[str | None] = collections.Counter()

    def answered() -> Iterator[pd.DataFrame]:
        for x, others in _parts(name, options, certificate._record.pixels):
            answers = certificate.predict(x)
            for answer, count in answers["answer"].value_counts(dropna=False).items():
                counts[None if pd.isna(answer) else str(answer)] += count
            yield _beside(others, answers)

    with warnings.catch_warnings(record=True) as caught:
        writing.write_parts(out, answered())
    # Each stretch of rows repeats a warning, with its own examples after the colon.
    for message in {str(w.message).partition(":")[0]: w.message for w in caught[::-1]}.values():
        warnings.warn(message, stacklevel=1)
    rows, abstained = counts.total(), counts.pop(None, 0)
    return {"rows": rows, "answers": dict(counts.most_common()), "abstained": abstained}


def _parts(
    name: str, options: Mapping[str, Any], scale: Scale | None
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """What the model takes, and the columns to keep beside its answers."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if not sources.is_file(name):
        raise ValueError(f"{path} is not a table or an .npz file. Save it as one.")
    if path.suffix.lower() == ".npz":
        arrays = {key(name): array for name, array in files.read_arrays(path).items()}
        if "x" not in arrays and "x_test" not in arrays:
            raise ValueError(f"{path} needs an array `x` or `x_test`. It has {list(arrays)}.")
        x = unit_features(arrays["x" if "x" in arrays else "x_test"])
        yield on_scale(scale, x), pd.DataFrame()
    else:
        notes: list[str] = []
        yield from read_new_rows(path, Options(**options), notes)
        print(*notes, sep="\n", file=sys.stderr)


def _beside(others: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """The file's own columns first. One that is named like an output gets the prefix `input_`."""
    names = {name: name for name in others}
    for name in filter(answers.columns.__contains__, others):
        while names[name] in {*answers, *others}:
            names[name] = f"input_{names[name]}"
    kept = others.rename(columns=names).reset_index(drop=True)
    return pd.concat([kept, answers.reset_index(drop=True)], axis=1)
