"""How rows are stored: their container, and the type, names and shape of each of its parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import categories, containers, matrices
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
        return {(): list} | (_forms(dict(enumerate(inputs)), rows) if len(inputs) > 1 else {})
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
    types = {("column", name): type_of(each) for name, each in columns if each.notna().any()}
    has_times = isinstance(plain.index, pd.DatetimeIndex)
    return types | ({"index": str(plain.index.tz)} if has_times else {})


def refuse_other_layout(certified: Any, x: Any, *, may_change_shape: bool) -> None:
    """Raise if an input has other columns or levels, or rows of another shape, than it was certified with."""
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
