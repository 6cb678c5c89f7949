"""The same rows in another container or with other types, to ask a model whether that matters."""

import contextlib
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers, matrices
from keras_gibbs_core.samples.retyping import with_types

_HEAD = 1000


def stored_like(x: Any, like: Any) -> tuple[np.ndarray, Any] | None:
    """The places of the rows that can be stored as `like` is, and a copy of them that is.

    None if they are stored so already. Raises if they cannot be.
    """
    rows = np.arange(containers.count_rows(x))
    if np.ma.is_masked(x):
        raise TypeError("What stands under a mask is no value.")
    if containers.is_torch(like):
        plain = np.array(containers.as_plain(x))
        rows, plain = _array_like(plain, containers.as_plain(like[:1])) or (rows, plain)
        is_same = containers.is_torch(x) and x.dtype == like.dtype
        return None if is_same else (rows, like.new_tensor(plain))
    if (frame := _as_frame(x)) is not None and (other := _as_frame(like, _HEAD)) is not None:
        found = with_types(frame, other)
        if found or type(x) is type(like):
            return found and (found[0], _from_frame(found[1], like))
    if pairs := _paired_inputs(x, like):
        return _inputs_like(x, pairs)
    if found := _cells_like(x, like):
        return found
    if containers.is_sparse(x) and containers.is_sparse(like):
        other = _with_zeros(x.tocoo(copy=True).tocsr(), like.tocoo()).astype(like.dtype)
        is_same = (type(x), x.dtype, x.nnz) == (type(like), other.dtype, other.nnz)
        return None if is_same else (rows, type(like)(other))
    if containers.is_frame(x) and containers.is_frame(like):
        if not isinstance(like, pd.DataFrame) and type(x) is type(like) and x.schema == like.schema:
            other = _with_nulls(x, like)
            return None if other is None else (rows, other)
        head = like.iloc[:_HEAD] if isinstance(like, pd.DataFrame) else like[:_HEAD]
        if found := with_types(containers.as_plain(x), containers.as_plain(head)):
            rows, x = found
        elif isinstance(x, pd.DataFrame) and isinstance(like, pd.DataFrame):
            return None
    elif type(x) is type(like):
        return _array_like(x, like) if isinstance(x, np.ndarray) else None
    other = _converted(x, like)
    is_typed = type(like) in (np.ndarray, pd.DataFrame, pd.Series)
    places, other = (is_typed and stored_like(other, like)) or (slice(None), other)
    return rows[places], other


def in_order_of(like: Any, x: Any) -> Any:
    """`x` with its keys, fields and columns in the order of those in `like`, at any depth."""
    if isinstance(x, Mapping) and isinstance(like, Mapping):
        keys = [*(key for key in like if key in x), *(key for key in x if key not in like)]
        ordered = {key: in_order_of(like.get(key), x[key]) for key in keys}
        return containers.mapping_like(like, ordered)
    if isinstance(x, list) and isinstance(like, list) and like and isinstance(like[0], Mapping):
        return [in_order_of(like[0], record) for record in x]
    if isinstance(x, list) and x and isinstance(x[0], Mapping) and (names := _names(like)):
        return [in_order_of(dict.fromkeys(names), record) for record in x]
    if isinstance(x, list) and 1 < len(x) == len(_inputs(like)):
        # Only a tuple is read as several inputs if each has as many rows as there are inputs.
        x = tuple(x) if all(np.shape(part)[:1] == (len(x),) for part in x) else x
    if isinstance(x, list | tuple) and any(map(containers.is_frame, x[:_HEAD])):
        parts = like if isinstance(like, list | tuple) else [like]
        if len(parts) == len(x):
            return getattr(x, "_make", type(x))(map(in_order_of, parts, x))
    wanted, given = _names(like), _names(x)
    if wanted == given or sorted(wanted) != sorted(given):
        return x
    if matrices.is_matrix(x):
        raise ValueError(
            f"The model was certified on the columns {quoted(wanted)}. Put `x` in that order."
        )
    return containers.select(x, wanted)


def _inputs(x: Any) -> list[Any]:
    return containers.inputs_of(x, containers.count_rows(x)) if isinstance(x, list | tuple) else [x]


def _names(x: Any) -> tuple[str, ...]:
    if isinstance(x, Mapping):
        return tuple(x)
    if matrices.is_matrix(x):
        return tuple(matrices.column_names(x) or ())
    return (x.dtype.names if isinstance(x, np.ndarray) else containers.column_names(x)) or ()


def _paired_inputs(x: Any, like: Any) -> dict[Any, Any]:
    """If there are several inputs, the one in `like` for each key or place of `x`."""
    if isinstance(x, Mapping) and isinstance(like, Mapping):
        return {key: like[key] for key in x if key in like}
    is_several = len(_inputs(x)) > 1
    are_lists = isinstance(x, list | tuple) and isinstance(like, list | tuple)
    return dict(enumerate(like)) if is_several and are_lists and len(x) == len(like) else {}


def _inputs_like(x: Any, pairs: dict[Any, Any]) -> tuple[np.ndarray, Any] | None:
    rows = np.arange(containers.count_rows(x))
    parts = dict(x) if isinstance(x, Mapping) else dict(enumerate(x))
    is_changed = False
    for key, like in pairs.items():
        if len(rows) and (found := stored_like(parts[key], like)):
            parts = containers.take(parts, found[0], len(rows)) | {key: found[1]}
            rows, is_changed = rows[found[0]], True
    if not is_changed:
        return None
    if isinstance(x, Mapping):
        return rows, containers.mapping_like(x, parts)
    return rows, getattr(x, "_make", type(x))(parts.values())


def _cells_like(x: Any, like: Any) -> tuple[np.ndarray, Any] | None:
    """The cells of a list each have a type of their own, as those of an array of objects do."""
    if not (isinstance(like, list) and like and isinstance(x, list | np.ndarray | pd.DataFrame)):
        return None
    first = like[0] if isinstance(like[0], list | tuple) else like[:1]
    if any(hasattr(cell, "__len__") and not np.isscalar(cell) for cell in first):
        return None
    own, other = np.array(x, object), np.array(like[:_HEAD], object)
    types = {*map(type, own.flat), *map(type, other.flat)}
    if len(types) == 1 or types & {list, tuple} or own.shape[1:] != other.shape[1:]:
        return None
    found = _array_like(own, other)
    return found and (found[0], found[1].tolist())


def _with_zeros(x: Any, like: Any) -> Any:
    """A sparse matrix that stores its zeros in the columns in which `like` stores some."""
    x.eliminate_zeros()
    cells = x.tocoo()
    columns = np.unique(like.col[like.data == 0])[:_HEAD]
    zero_rows, zero_columns = np.nonzero(x[:, columns].toarray() == 0)
    places = np.r_[cells.row, zero_rows], np.r_[cells.col, columns[zero_columns]]
    return type(x)((np.r_[cells.data, np.zeros(len(zero_rows), x.dtype)], places), shape=x.shape)


def _as_frame(x: Any, rows: int | None = None) -> pd.DataFrame | None:
    """The first rows of a Series, a dict of columns or a list of records."""
    if isinstance(x, pd.Series):
        return x.iloc[:rows].to_frame(0)
    if isinstance(x, Mapping) and all(np.ndim(each) == 1 for each in x.values()):
        return pd.DataFrame({name: pd.Series(each).array[:rows] for name, each in x.items()})
    is_records = isinstance(x, list) and x and isinstance(x[0], Mapping)
    return pd.DataFrame(x[:rows]) if is_records else None


def _from_frame(frame: pd.DataFrame, like: Any) -> Any:
    if isinstance(like, pd.Series):
        return frame[0].rename(like.name)
    if isinstance(like, list):  # a record lacks the fields that it has no value for
        return [{k: v for k, v in row.items() if v == v} for row in frame.to_dict("records")]
    stored = {np.ndarray: pd.Series.to_numpy, list: pd.Series.tolist}
    columns = {name: stored.get(type(like[name]), pd.Series)(each) for name, each in frame.items()}
    return containers.mapping_like(like, columns)


def _array_like(x: np.ndarray, like: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    if x.dtype == like.dtype == object and x.ndim <= 2:
        found = with_types(*(pd.DataFrame(each, dtype=object) for each in (x, like[:_HEAD])))
        return found and (found[0], found[1].to_numpy(object).reshape(-1, *x.shape[1:]))
    if x.dtype == like.dtype:
        return None
    with np.errstate(invalid="ignore"):
        other = x.astype(str if like.dtype.kind == "U" else like.dtype)
    is_rounded = x.dtype.kind == like.dtype.kind == "f"  # as the new rows have been
    fits = (other.astype(x.dtype) == x).reshape(len(x), -1).all(axis=1) | is_rounded
    return np.flatnonzero(fits), other[fits]


def _with_nulls(x: Any, like: Any) -> Any:
    """A frame of polars or Arrow with NaN for null, or the reverse, where `like` has that."""
    own, other = nw.from_native(x), nw.from_native(like)
    changed = []
    for name in (name for name, kind in own.schema.items() if kind.is_float()):
        column = nw.col(name)
        if own[name].null_count() and other[name].is_nan().any():
            changed.append(column.fill_null(float("nan")))
        elif own[name].is_nan().any() and other[name].null_count():
            changed.append(nw.when(~column.is_nan()).then(column).alias(name))
    return own.with_columns(changed).to_native() if changed else None


def _converted(x: Any, like: Any) -> Any:
    plain = x.toarray() if containers.is_sparse(x) else containers.as_plain(x)
    if containers.is_frame(like):
        is_frame = containers.is_frame(plain)
        frame = (
            plain.copy() if is_frame else pd.DataFrame(plain, None, containers.column_names(like))
        )
        if isinstance(like, pd.DataFrame):
            return frame
        cells = frame.astype(object).where(frame.notna(), None)
        columns = {str(name): column.tolist() for name, column in cells.items()}
        other = nw.from_dict(columns, backend=nw.get_native_namespace(like))
        for name, kind in nw.from_native(like).schema.items():
            with contextlib.suppress(Exception):  # each library has its own errors for a cast
                other = other.with_columns(nw.col(name).cast(kind))
        return other.to_native()
    array = np.array(plain)
    if containers.is_sparse(like):
        return type(like)(array.astype(like.dtype))
    if isinstance(like, pd.Series):
        return pd.Series(array.reshape(len(array)), name=like.name)
    if isinstance(like, np.ndarray | list):
        return array if isinstance(like, np.ndarray) else array.tolist()
    raise TypeError(f"Rows cannot be put into a {type(like).__name__}.")
