"""How rows are stored: their container, and the type, names and shape of each of its parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import categories, containers, fields, matrices
from keras_gibbs_core.samples.retyping import type_of

_ROWS = 200

Form = dict[tuple[Any, ...], Any]


def differences(first: Any, second: Any) -> set[tuple[Any, ...]]:
    """The parts that both have, and store otherwise."""
    own, other = (_form(x, containers.count_rows(x)) for x in (first, second))
    return {part for part in own.keys() & other.keys() if own[part] != other[part]}


def _form(x: Any, rows: int) -> Form:
    if isinstance(x, Mapping):
        return {(): Mapping} | _forms(x, rows)
    if isinstance(x, list | tuple):
        inputs = containers.inputs_of(x, rows)
        if len(inputs) > 1:
            return {(): list} | _forms(dict(enumerate(inputs)), rows)
        return {(): list, ("zone",): str(getattr(next(iter(x), None), "tzinfo", None))}
    return {(): type(x)} | {(name,): kind for name, kind in _types(x).items()}


def _forms(parts: Mapping[Any, Any], rows: int) -> Form:
    return {
        (name, *inner): kind
        for name, part in parts.items()
        for inner, kind in _form(part, rows).items()
    }


def _types(x: Any) -> dict[Any, Any]:
    if containers.is_sparse(x):
        return {"values": x.dtype, "repeats": x.nnz > x.tocoo(copy=True).tocsr().nnz}
    if matrices.is_matrix(x):
        return {"margins": matrices.has_margins(x), "categories": matrices.categorical(x)}
    plain = containers.as_plain(x)
    if isinstance(plain, np.ndarray):
        return {"values": plain.dtype.kind if plain.dtype.kind in "US" else plain.dtype}
    if not isinstance(plain, pd.DataFrame | pd.Series):
        return {}
    columns = plain.items() if isinstance(plain, pd.DataFrame) else [("", plain)]
    return {("column", name): type_of(each) for name, each in columns if each.notna().any()}


def refuse_other_layout(certified: Any, x: Any, *, may_change_shape: bool) -> None:
    """Raise if an input has other columns or levels, or rows of another shape, than it was certified with."""
    _refuse_lost_fields(certified, x)
    own, other = (
        containers.inputs_of(each, containers.count_rows(each)) for each in (certified, x)
    )
    for old, new in zip(own, other, strict=True) if len(own) == len(other) else ():
        names = [containers.column_names(each) for each in (old, new)]
        if names[0] and names[1] and names[0] != names[1]:
            raise ValueError(
                f"The model was certified on the columns {quoted(names[0])}, and `x` has "
                f"{quoted(names[1])} in their place."
            )
        levels = categories.levels(new)
        for name, listed in categories.levels(old).items():
            if levels.get(name, listed) != listed:
                raise ValueError(
                    f"The model was certified on the ordered categories {quoted(listed)}, and `x` has "
                    f"{quoted(levels[name])}. List them alike."
                )
        shapes = [_row_shape(each) for each in (old, new)]
        if not may_change_shape and None not in shapes and shapes[0] != shapes[1]:
            raise ValueError(
                f"The model was certified on rows of shape {shapes[0]}, and those of `x` have "
                f"{shapes[1]}. Prepare them as the certified ones were."
            )


def _refuse_lost_fields(certified: Any, x: Any) -> None:
    """A record may lack some fields, but not all records one that every certified row had."""
    own, other = _fields(certified), _fields(x)
    if not (own and other):
        return
    needed = set(own[0]).intersection(*own)
    if lost := sorted(needed.difference(*other), key=str):
        raise ValueError(f"The model was certified on rows with {quoted(lost)}, which `x` lacks.")
    if isinstance(x, list | tuple) and not isinstance(x[0], Mapping) and own[0] != other[0]:
        raise ValueError(
            f"The model was certified on the fields {quoted(own[0])}, and the rows of `x` have "
            f"{quoted(other[0])} in their place."
        )


def _fields(x: Any) -> list[tuple[Any, ...]]:
    """The names in each record, or once those of a dict's columns or a structured array."""
    if isinstance(x, Mapping):
        return [tuple(x)]
    if isinstance(x, np.ndarray) and x.dtype.names:
        return [x.dtype.names]
    rows = x if isinstance(x, list | tuple) and len(x) and fields.is_record(x[0]) else ()
    return [tuple(fields.fields_of(row)) for row in rows if fields.is_record(row)]


def _row_shape(x: Any) -> tuple[int, ...] | None:
    """Without its axes of length 1. None if the rows differ in it, or their cells may hold anything."""
    if matrices.is_matrix(x):
        shapes: set[tuple[int, ...]] = {(x.num_col(),)}
    elif isinstance(x, list | tuple):
        shapes = {_shape_of(row) for row in x[:_ROWS]} - {()}
    else:
        shapes = {tuple(x.shape[1:])} if len(getattr(x, "shape", ())) > 1 else set()
    return tuple(size for size in shapes.pop() if size != 1) if len(shapes) == 1 else None


def _shape_of(row: Any) -> tuple[int, ...]:
    if isinstance(row, list | tuple):
        return (len(row), *(_shape_of(row[0]) if row else ()))
    return tuple(getattr(row, "shape", ()))
