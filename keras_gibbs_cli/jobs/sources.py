"""Reading the rows that a model or a certificate needs. Only `load` starts Keras."""

import dataclasses
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.record import Reading, Record, Source
from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.tables.class_numbers import ClassNumbers
from keras_gibbs_core.tables.grids import SUFFIXES
from keras_gibbs_core.tables.options import Options, key
from keras_gibbs_core.tables.rules import select_columns
from keras_gibbs_core.tables.table import read_labelled

# These describe one file, and another copy of the same data may be saved another way.
OF_THE_FILE = ("separator", "decimal", "encoding", "sheet")
_OF_THE_SPLIT = ("test_size", "seed", "meaning_version")
_NOT_FOR = {
    ".xlsx": ("separator", "encoding"),
    ".parquet": ("separator", "encoding", "sheet", "header"),
}


@dataclasses.dataclass(frozen=True)
class Rows:
    """One split of a data set. Its labels know their names."""

    split: str
    x: Any
    y: Any
    groups: np.ndarray | None

    @classmethod
    def of(cls, data: Dataset, split: str) -> "Rows":
        x, y, groups = (getattr(data, f"{part}_{split}") for part in ("x", "y", "groups"))
        return cls(
            split,
            x,
            y if isinstance(y, ClassNumbers) else ClassNumbers(y, data.class_names),
            groups,
        )


def is_table(name: str) -> bool:
    return name.lower().endswith(tuple(SUFFIXES))


def is_file(name: str) -> bool:
    return is_table(name) or name.lower().endswith(".npz")


def load(
    name: str,
    reading: Mapping[str, Any],
    model: Any = None,
    old: Any = None,
    *,
    scale: pixels.Scale | None = None,
    quiet: bool = False,
) -> Dataset:
    """Load data as a model's columns, classes or size of image, and say what was inferred.

    `old` is the model or certificate of a comparison, which may need more columns. `scale` is that
    of the images on which the model was certified.
    """
    from keras_gibbs import datasets
    from keras_gibbs.layers.table import encoder_of

    options = dict(reading)
    if encoder := encoder_of(model):
        options |= encoder.reading()
        if other := encoder_of(getattr(old, "model", old)):
            known = set(map(key, encoder.names))
            for kind in ("columns", "categorical", "numeric"):
                more = [column for column in other.reading()[kind] if key(column) not in known]
                options[kind] = [*options[kind], *more]
    elif is_image_folder(name) and getattr(model, "inputs", None):
        options["image_size"] = tuple(model.inputs[0].shape[1:3])
    data = datasets.load(name, **options)
    if scale == "0 to 255":
        data = dataclasses.replace(
            data,
            x_train=pixels.on_scale(scale, data.x_train),
            x_test=pixels.on_scale(scale, data.x_test),
            notes=(*data.notes, "This model takes bytes, so any scaling to [0, 1] is undone."),
        )
    if not quiet:
        print(data, file=sys.stderr)
    return data


def is_image_folder(name: str) -> bool:
    from keras_gibbs.datasets import images

    return images.holds_images(Path(name))


def unseen_rows(
    name: str,
    reading: Mapping[str, Any],
    model: Any,
    old: Any = None,
    *,
    scale: pixels.Scale | None = None,
) -> tuple[Dataset, Rows, dict[str, Any]]:
    """All rows of a file, or the test split of a set that has one, and the options that give them."""
    is_whole = is_file(name) or is_image_folder(name)
    reading = {**reading, "test_size": 0} if is_whole else dict(reading)
    data = load(name, reading, model, old, scale=scale)
    return data, Rows.of(data, "test" if len(data.y_test) else "train"), reading


def raw_table(name: str, reading: Mapping[str, Any], classes: Sequence[str] | None) -> pd.DataFrame:
    """Every column of a table's labelled rows, on the index that `load` gives them."""
    if not is_table(name):
        raise ValueError(f"{name} is not a table, so it has no columns to choose by name.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `load` has given them
        return read_labelled(
            Path(name).expanduser(), Options(**{**reading, "class_names": classes or ()})
        )[0]


def columns_of(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return pd.concat(select_columns(table, names), axis=1)


def subgroups(
    name: str, reading: Mapping[str, Any], rows: Rows, by: Sequence[str]
) -> pd.DataFrame | None:
    """The columns that `--by` names, for these rows. They need not be among the features."""
    if not by:
        return None
    return columns_of(raw_table(name, reading, getattr(rows.y, "names", None)), by).loc[
        rows.x.index
    ]


def with_source(
    certificate: Certificate, reading: Mapping[str, Any], split: str, **columns: str | None
) -> Certificate:
    """Note how the rows were read, so that later commands need no options."""
    known = {name: reading[name] for name in Reading.__struct_fields__ if name in reading}
    return certificate._with_source(
        msgspec.convert({"split": split, "options": known, **columns}, Source)
    )


def stored_reading(record: Record, name: str) -> dict[str, Any]:
    """The options that the certificate's rows were read with, as far as they apply to `name`."""
    if record.source is None:
        return {}
    options = msgspec.to_builtins(record.source.options)
    unfit = _NOT_FOR.get(Path(name).suffix.lower(), ("sheet",))
    return {option: value for option, value in options.items() if option not in unfit}


def remembered(record: Record, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options for new rows in `name`: the run's own, unless the user gives others."""
    stored = stored_reading(record, name) if is_file(name) else {}
    kept = {k: v for k, v in stored.items() if k not in _OF_THE_SPLIT and k not in given}
    if kept:
        listed = ", ".join(f"{option}={value!r}" for option, value in kept.items())
        print(f"Reading {name} as the run's data were read: {listed}.", file=sys.stderr)
    return kept | dict(given)
