"""Columns of categories as they would be if their rows had been read on their own."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_gibbs_core.samples import containers, matrices


def own(x: Any, rows: int) -> Any:
    """`x` with the same values, whose codes know of no other row. An ordered list is kept."""
    return containers.map_inputs(_renumbered, x, rows)


def relisted(x: Any, rows: int) -> Any | None:
    """A frame with each list of unordered categories backwards, or None if `x` has no such list."""
    changed = []

    def backwards(part: Any) -> Any:
        frame = part.to_pandas() if isinstance(part, pa.Table) and _has_dictionary(part) else part
        if not isinstance(frame, pd.DataFrame):
            return part
        frame = frame.copy(deep=False)
        for place, kind in enumerate(frame.dtypes):
            if isinstance(kind, pd.CategoricalDtype) and not kind.ordered:
                frame.isetitem(
                    place, frame.iloc[:, place].cat.reorder_categories(kind.categories[::-1])
                )
                changed.append(place)
        return pa.Table.from_pandas(frame, part.schema) if isinstance(part, pa.Table) else frame

    found = containers.map_inputs(backwards, x, rows)
    return found if changed else None


def _has_dictionary(table: pa.Table) -> bool:
    return any(map(pa.types.is_dictionary, table.schema.types))


def levels(x: Any) -> dict[str, list[Any]]:
    """The ordered categories of each column of one input that is no frame or Series of pandas."""
    if isinstance(x, pd.Categorical):
        return {"": list(x.categories)} if x.ordered else {}
    if isinstance(x, pa.Table | pa.RecordBatch):
        return {name: each for name in x.column_names for each in levels(x[name]).values()}
    if isinstance(x, pa.Array | pa.ChunkedArray) and getattr(x.type, "ordered", False):
        return {"": list(x.to_pandas().cat.categories)}
    polars = sys.modules.get("polars")
    if polars and isinstance(x, polars.Series) and x.dtype == polars.Enum:
        return {"": x.dtype.categories.to_list()}
    return {}


def _renumbered(x: Any) -> Any:
    if isinstance(x, pd.DataFrame):
        x = x.copy(deep=False)
        for place, kind in enumerate(x.dtypes):
            if isinstance(kind, pd.CategoricalDtype):
                x.isetitem(place, _renumbered(x.iloc[:, place]))
        return x
    if isinstance(x, pd.Series) and isinstance(x.dtype, pd.CategoricalDtype):
        return x if x.cat.ordered else x.cat.remove_unused_categories()
    if hasattr(x, "get_categories") and matrices.is_matrix(x):
        return _renumbered_matrix(x)
    if isinstance(x, pa.Table | pa.RecordBatch):
        return type(x).from_arrays(list(map(_renumbered, x.columns)), schema=x.schema)
    if isinstance(x, pa.Array | pa.ChunkedArray) and pa.types.is_dictionary(x.type):
        return x if x.type.ordered else x.cast(x.type.value_type).dictionary_encode().cast(x.type)
    polars = sys.modules.get("polars")
    if polars and isinstance(x, polars.DataFrame):
        return polars.DataFrame(list(map(_renumbered, x.get_columns())))
    if polars and isinstance(x, polars.Series) and x.dtype == polars.Categorical:
        # Since release 1.32 the codes are those of the whole process, unless one asks for new ones.
        fresh = [polars.Categories.random()] if hasattr(polars, "Categories") else []
        return x.cast(polars.String).cast(polars.Categorical(*fresh))
    return x


def _renumbered_matrix(x: Any) -> Any:
    """A `DMatrix` that was made from a frame keeps that frame's lists of categories."""
    lists = [listed for _, listed in x.get_categories(export_to_arrow=True).to_arrow()]
    if all(listed is None for listed in lists):
        return x
    frame = pd.DataFrame(matrices.dense(x.get_data()), columns=x.feature_names)
    for place, listed in enumerate(lists):
        if listed is not None:
            codes = frame.iloc[:, place].fillna(-1).to_numpy(np.int64)
            frame.isetitem(place, pd.Categorical.from_codes(codes, listed.to_pandas()))
    margins = x.get_base_margin()
    margins = margins.reshape(len(frame), -1) if margins.size else None
    return type(x)(_renumbered(frame), base_margin=margins, enable_categorical=True)
