"""The named columns in any container: a dict's keys, a record's fields or a Series's own name."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from keras_gibbs_core.samples import matrices
from keras_gibbs_core.samples.containers import (
    PANDAS_TYPES,
    as_plain,
    foreign_as,
    inputs_of,
    is_frame,
    is_sparse,
    mapping_like,
)

_HEAD = 20


def with_names(x: Any, rows: int, name: str = "") -> Any:
    """`x` as the premises read it: each column that has a name, in any container, is in a frame.

    The name may be a dict's key, a record's field or a Series's own. Images and the like stay.
    """
    if isinstance(x, Mapping):
        return mapping_like(x, {key: with_names(part, rows, str(key)) for key, part in x.items()})
    if any(part is not x for part in inputs_of(x, rows)):
        if is_record(x):
            return with_names(x._asdict(), rows)
        return [with_names(part, rows) for part in x]
    if isinstance(x, np.ndarray) and x.dtype.names:
        return with_names({field: x[field] for field in x.dtype.names}, rows)
    if matrices.is_matrix(x):
        return matrices.cells(x)
    if is_sparse(x):
        return matrices.sparse_cells(x.tocsr())
    if is_frame(x):
        return flattened(x)
    if (column := as_column(x)) is None:
        return x
    if is_record(column.iloc[0]) and all(map(is_record, column)):
        records = list(map(fields_of, column))
        fields = dict.fromkeys(field for each in records for field in each)
        return with_names({field: [each.get(field) for each in records] for field in fields}, rows)
    name = name or (column.name if isinstance(column.name, str) else "")
    return column.to_frame(name) if name else x


def flattened(table: Any) -> Any:
    """A frame in which each field of a column of records is a column. Any other is left as it is."""
    foreign = foreign_as(table, nw.DataFrame)
    if foreign is not None and nw.Struct not in foreign.schema.dtypes():
        return table
    frame = as_plain(table)
    places = [
        at for at, kind in enumerate(frame.dtypes) if kind.kind == "O" and kind.type is not str
    ]
    places = [at for at in places if any(map(is_record, frame.iloc[:_HEAD, at]))]
    if not places:
        return table
    flat = frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), places)].copy()
    for at in places:
        records = [fields_of(cell) if is_record(cell) else {} for cell in frame.iloc[:, at]]
        for field, column in flattened(pd.DataFrame(records, frame.index)).items():
            flat[f"{frame.columns[at]}.{field}" if field in flat else field] = column.array
    return flat


def fields_of(record: Any) -> dict[Any, Any]:
    return record._asdict() if hasattr(record, "_asdict") else dict(record)


def as_column(x: Any) -> pd.Series | None:
    """One input as a column, unless its rows are arrays."""
    if is_frame(x) or hasattr(x, "ragged_rank"):
        return None
    if hasattr(x, "dtype") and tuple(getattr(x, "shape", ()))[1:] not in ((), (1,)):
        return None
    x = as_plain(x)
    if not (hasattr(x, "__getitem__") and len(x)):
        return None
    if isinstance(x, PANDAS_TYPES) or (isinstance(x, np.ndarray) and x.size == len(x)):
        return pd.Series(x.reshape(-1) if isinstance(x, np.ndarray) else x, copy=False)
    first = as_plain(x[0])
    is_numbers = isinstance(first, list) and all(isinstance(each, int | float) for each in first)
    if not (is_numbers or isinstance(first, np.ndarray)):
        return pd.Series(list(x), dtype=object).infer_objects()
    if any(np.size(as_plain(row)) != 1 for row in x):
        return None
    return pd.Series([np.asarray(as_plain(row)).item() for row in x])


def is_record(row: Any) -> bool:
    is_named_row = isinstance(row, pd.Series) and row.index.inferred_type == "string"
    return isinstance(row, Mapping) or hasattr(row, "_asdict") or is_named_row
