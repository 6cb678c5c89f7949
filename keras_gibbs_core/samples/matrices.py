"""The cells of a sparse matrix, XGBoost's `DMatrix` and CatBoost's `Pool`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# A matrix with a smaller share of its cells filled stays sparse, or it might not fit in memory.
_LEAST_FILLED = 0.05
_NEARLY_FULL = 0.9
_MOST_COLUMNS = 256
_FEW_CELLS = 1 << 22


def is_matrix(x: Any) -> bool:
    """Whether `x` is a `DMatrix` or a `Pool`."""
    return hasattr(type(x), "num_row")


def weights(x: Any) -> Any:
    """The sample weights that `x` carries, if any."""
    return x.get_weight() if is_matrix(x) else ()


def has_margins(x: Any) -> bool:
    """Whether `x` carries a number that the model adds to each row's score."""
    margins = x.get_base_margin() if hasattr(x, "get_data") else x.get_baseline()
    return bool(np.size(margins))


def categorical(x: Any) -> list[int]:
    """The places of the columns that hold categories."""
    if not hasattr(x, "get_data"):
        return list(x.get_cat_feature_indices())
    return [place for place, kind in enumerate(x.feature_types or ()) if kind == "c"]


def column_names(x: Any) -> Sequence[str] | None:
    return x.feature_names if hasattr(x, "get_data") else x.get_feature_names()


def values(x: Any) -> Any:
    """As the library hands them out, which for XGBoost is a sparse matrix without the missing ones."""
    if hasattr(x, "get_data"):
        return x.get_data()
    if x.get_cat_feature_indices() or x.get_text_feature_indices():
        raise ValueError(
            "A Pool with categories or text does not hand out its cells, so nothing could show that "
            "its rows are copies or belong together. Pass the frame or array that it was made from."
        )
    return x.get_features()


def cells(x: Any) -> Any:
    """The frame or array that `x` was made from, in float32."""
    found, names = values(x), column_names(x)
    if not isinstance(found, np.ndarray):
        if found.nnz < _LEAST_FILLED * found.shape[0] * found.shape[1]:
            return sparse_cells(found, names)
        found = dense(found)
    return pd.DataFrame(found, columns=names, copy=False) if names and all(names) else found


def dense(stored: Any) -> np.ndarray:
    """The `values` of a `DMatrix`, with NaN for the missing ones."""
    filled = stored.tocoo()
    found = np.full(filled.shape, np.nan, np.float32)
    found[filled.row, filled.col] = filled.data
    return found


def sparse_cells(matrix: Any, names: Sequence[str] | None = None) -> Any:
    """A narrow CSR matrix as the table that it is, such as one of one-hot columns.

    Any other is read as one hash a row, so columns as full as an id's are set beside it.
    """
    rows, width = matrix.shape
    if width <= _MOST_COLUMNS and rows * width <= max(matrix.nnz / _LEAST_FILLED, _FEW_CELLS):
        return pd.DataFrame(matrix.toarray(), columns=names) if names else matrix.toarray()
    places, counts = np.unique(matrix.indices, return_counts=True)
    places = places[counts >= _NEARLY_FULL * rows][:_MOST_COLUMNS]
    if not len(places):
        return matrix
    headers = [names[place] if names else f"x[:, {place}]" for place in places]
    return {"full": pd.DataFrame(matrix[:, places].toarray(), columns=headers), "sparse": matrix}


def take(x: Any, positions: np.ndarray) -> Any:
    try:
        part = x.slice(positions.tolist())
    except Exception as error:  # each library has a class of its own
        raise ValueError(
            f"Rows cannot be taken from this {type(x).__name__}, as is so for one that is quantized "
            "or has groups. Make a plain DMatrix or Pool of the rows, and pass any group ids as "
            "`groups=`."
        ) from error
    if not hasattr(x, "get_data"):
        part.sliced_from = x  # A Pool's slice reads its memory, but does not keep it alive.
    return part
