"""The columns of one frame in the types that another frame has."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

_CELLS_READ = 1000


def with_types(x: pd.DataFrame, like: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame] | None:
    """One file's codes are read as numbers and the next one's as text, as categories or as floats."""
    fits = np.ones(len(x), bool)
    changed = {}
    for name in x.columns.intersection(like.columns):
        if _has_other_order(x[name], like[name]):
            listed = like[name].cat
            own = x[name].reset_index(drop=True)
            changed[name] = own.cat.set_categories(listed.categories, listed.ordered)
            fits &= (changed[name].isna() == own.isna()).to_numpy()
            continue
        if like[name].isna().all() or type_of(x[name]) == type_of(like[name]):
            if (column := _with_blanks(x[name].reset_index(drop=True), like[name])) is not None:
                changed[name] = column
            continue
        # Its values may have no such form.
        with contextlib.suppress(TypeError, ValueError, ArithmeticError):
            its_fits, column = _retyped(x[name].reset_index(drop=True), like[name])
            if its_fits.any():
                fits &= its_fits
                changed[name] = column
    if not changed:
        return None
    rows = np.flatnonzero(fits)
    other = x.iloc[rows].copy()
    for name, column in changed.items():
        other[name] = column[rows].set_axis(other.index)
    return rows, other


def _has_other_order(column: pd.Series, like: pd.Series) -> bool:
    """A model may read the codes of ordered categories, which another list of them changes."""
    if not (type_of(column)[0] and type_of(column) == type_of(like)):
        return False
    return column.cat.ordered and not column.cat.categories.equals(like.cat.categories)


def _with_blanks(column: pd.Series, like: pd.Series) -> pd.Series | None:
    """The column with `like`'s mark for a missing value, if that differs. `None` is no NaN to sklearn."""
    own, other = (each[each.isna()].iloc[:1].tolist() for each in (column, like))
    if not (own and other) or type(own[0]) is type(other[0]):
        return None
    if like.dtype != object:
        return column.astype(like.dtype) if type_of(column) == type_of(like) else None
    return pd.Series(np.where(column.isna(), np.array(other, object), column), dtype=object)


def type_of(column: pd.Series) -> tuple[bool, Any]:
    """Whether it holds categories, and the type of its values."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = (column.cat.categories if is_categorical else column.dropna()).infer_objects()
    if values.dtype == object and len(types := set(map(type, values[:_CELLS_READ]))) == 1:
        return is_categorical, str if issubclass(kind := types.pop(), str) else kind
    return is_categorical, str if pd.api.types.is_string_dtype(values) else values.dtype


def _retyped(column: pd.Series, like: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Flag the cells whose value another type can hold, and give those in that type."""
    is_categorical, kind = type_of(like)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    is_present = column.notna().to_numpy()
    fits = is_present | (is_categorical or isinstance(kind, type) or kind.kind not in "iub")
    if isinstance(kind, type):
        values = column.astype(str).where(is_present).map(_reader(kind), na_action="ignore")
    else:
        is_read = kind.kind in "iuf" and column.dtype.kind == "O"
        column = pd.to_numeric(column, errors="coerce") if is_read else column
        if kind.kind == "b" and column.dtype.kind == "O":
            column = column.astype(str).str.lower().map({"true": True, "false": False})
        fits &= column.notna().to_numpy() | ~is_present
        present = column.dropna()
        values = present.astype(kind)
        # Times and floats are rounded as those of the new rows have been.
        if column.dtype.kind not in "OmM" and not column.dtype.kind == kind.kind == "f":
            fits[present.index] &= (values == present).to_numpy(bool)
        values = values.astype("category") if is_categorical else values
        values = values.reindex(np.flatnonzero(fits))
    return fits, values.astype("category" if is_categorical else like.dtype)


def _reader(kind: type) -> Any:
    """What makes a value of this type, such as a `Decimal`, a `UUID` or a date, from its text."""
    return str.encode if issubclass(kind, bytes) else getattr(kind, "fromisoformat", kind)
