"""A column with a score for each class in every cell."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# As Python, JSON, NumPy and PyTorch print a vector.
_PRINTED = re.compile(r"\s*(?:array\(|tensor\()?\[([^\[\]]*)\](?:[^\[\]]*\))?\s*")
_NUMPY_SCALAR = re.compile(r"np\.float[0-9]+\(([^()]*)\)")
_SPARK_FIELDS = {"type", "size", "indices", "values"}


def holds_vectors(column: Any, chosen: np.ndarray) -> bool:
    """Whether the first of the chosen cells is a list, a record or a printed vector."""
    cell = _cell(column, int(np.argmax(chosen)))
    return isinstance(cell, list | dict) or (isinstance(cell, str) and "[" in cell)


def scores(name: str, column: Any, chosen: np.ndarray, rows: pd.Index) -> pd.DataFrame:
    """The chosen rows, with a column for each place of a list, or each key of a record."""
    places = np.flatnonzero(chosen).tolist()
    first = _entries(_cell(column, places[0]))
    keys = list(first) if isinstance(first, Mapping) else None
    matrix = np.empty((len(rows), len(first)))
    for number, place in enumerate(places):
        cell = _cell(column, place)
        numbers = _numbers(_entries(cell), keys)
        if not len(numbers) or len(numbers) != len(first):
            raise ValueError(
                f"column {name!r} must hold a number for each class in every row, but row "
                f"{rows[number]} has {str(cell)[:60]!r}."
            )
        matrix[number] = numbers
    return pd.DataFrame(matrix, rows, keys, copy=False)


def _cell(column: Any, place: int) -> Any:
    cell = column[place]
    return cell.as_py() if isinstance(cell, pa.Scalar) else cell


def _entries(cell: Any) -> Any:
    """A cell's list or record, which is empty if the cell is neither."""
    if isinstance(cell, str):
        printed = _PRINTED.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell))
        return printed[1].split("," if "," in printed[1] else None) if printed else []
    if isinstance(cell, dict) and set(cell) == _SPARK_FIELDS:
        return (cell["values"] or []) if cell["type"] == 1 else []  # 1 marks a dense vector
    return cell if isinstance(cell, list | dict) else []


def _numbers(entries: Any, keys: list[str] | None) -> np.ndarray:
    """The entries in the first row's order, or none unless all are numbers."""
    nothing = np.empty(0)
    if isinstance(entries, Mapping) != (keys is not None):
        return nothing
    if keys is not None:
        entries = [entries.get(key) for key in keys] if len(entries) == len(keys) else []
    try:
        numbers = np.array(entries, float)
    except (TypeError, ValueError, OverflowError):
        return nothing
    return numbers if numbers.ndim == 1 and not np.isnan(numbers).any() else nothing
