"""How rows are stored: their container, and the type of each of its parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.retyping import type_of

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
    plain = containers.as_plain(x)
    if isinstance(plain, np.ndarray):
        return {"values": plain.dtype.kind if plain.dtype.kind in "US" else plain.dtype}
    if not isinstance(plain, pd.DataFrame | pd.Series):
        return {}
    columns = plain.items() if isinstance(plain, pd.DataFrame) else [("", plain)]
    types = {("column", name): type_of(each) for name, each in columns if each.notna().any()}
    has_times = isinstance(plain.index, pd.DatetimeIndex)
    return types | ({"index": str(plain.index.tz)} if has_times else {})
