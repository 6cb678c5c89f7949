"""Bytes, text, JSON and tables, each written as one whole file."""

import json
import os
import re
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.files.outputs import atomic

_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![0-9.,]*\Z))")  # a number with a sign is harmless


def write_bytes(path: str | os.PathLike[str], content: bytes, *, overwrite: bool = False) -> None:
    with atomic(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(content)


def write_text(path: str | os.PathLike[str], text: str, *, overwrite: bool = False) -> None:
    write_bytes(path, text.encode(), overwrite=overwrite)


def write_json(
    path: str | os.PathLike[str], value: Any, *, overwrite: bool = False, indent: int | None = 1
) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n", overwrite=overwrite)


def write_table(
    path: str | os.PathLike[str], table: pd.DataFrame, *, overwrite: bool = False
) -> None:
    """Write a CSV file in which no text can be taken for a spreadsheet formula."""
    write_text(path, csv_text(table), overwrite=overwrite)


def csv_text(table: pd.DataFrame, *, header: bool = True, separator: str = ",") -> str:
    """A table's lines, with an apostrophe before any text that a spreadsheet would run."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.rename(columns=as_text)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            safe.isetitem(
                place, np.array(list(map(as_text, table.iloc[:, place].tolist())), object)
            )
    return safe.to_csv(index=False, header=header, sep=separator, lineterminator="\n")
