"""Other libraries' arrays, frames and tensors. Nothing here changes a value.

The features of a sample stay in the user's own container, since that is what their model takes.
They may be one input, or a list or dict of several.
"""

import collections
import copy
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.lib import recfunctions

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import matrices
from keras_gibbs_core.tables.rules import column_places

MOST_INPUTS = 16


def is_torch(value: Any) -> bool:
    return hasattr(value, "detach")


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def is_column(value: Any) -> bool:
    """Whether `value` holds a value or some scores for each row, and is not a model."""
    return isinstance(value, list | tuple) or hasattr(value, "__array__") or is_frame(value)


def is_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or foreign_as(value, nw.DataFrame) is not None


def foreign_as(value: Any, kind: type) -> Any:
    """A frame or series of polars, pyarrow and the like, or None."""
    is_usual = isinstance(value, pd.DataFrame | pd.Series | np.ndarray | list | tuple | None)
    if is_usual or np.isscalar(value):
        return None
    value = pa.table(value) if isinstance(value, pa.RecordBatch) else value
    found = nw.from_native(value, allow_series=True, pass_through=True)
    return found if isinstance(found, kind) else None


def as_plain(value: Any) -> Any:
    """A frame or series as pandas has it, a tensor as an array, and anything else as it is."""
    if value is None or np.isscalar(value):
        return value
    if (frame := foreign_as(value, nw.DataFrame)) is not None:
        table = frame.to_arrow()
        return pd.DataFrame(dict(zip(frame.columns, map(_from_arrow, table.columns), strict=True)))
    if (series := foreign_as(value, nw.Series)) is not None:
        return _from_arrow(series.to_arrow()).rename(series.name or None)
    if isinstance(value, pa.Array):
        return _from_arrow(value)
    if is_torch(value):
        tensor = value.detach().cpu()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    if hasattr(value, "ragged_rank"):
        return value.to_list()
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if is_array and not isinstance(value, PANDAS_TYPES):
        array = np.asarray(value)
        if not array.dtype.isnative:  # as FITS and netCDF files give them; pandas refuses those
            array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype.names:
            return pd.DataFrame(array)
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    return value


PANDAS_TYPES = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def _from_arrow(column: Any) -> pd.Series:
    """pandas would turn whole numbers into floats beside a missing value."""
    if pa.types.is_integer(column.type) and column.null_count:
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.to_pandas()


def as_table(value: Any, name: str) -> pd.DataFrame:
    """One value a row, or several, as a frame. Only a frame's columns, or a Series, have names."""
    if isinstance(value, Mapping | Set):
        raise ValueError(
            f"Expected {name} to have a value for each row, in the rows' order. Received: a "
            f"{type(value).__name__}. Pass a list or a Series of its values."
        )
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():  # masked cells hold no value
        value = np.where(value.mask, np.array(None), value.data)
    value = value.toarray() if is_sparse(value) else as_plain(value)
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return pd.DataFrame(value, copy=False)
    if isinstance(value, str | bytes) or not hasattr(value, "__len__") or np.isscalar(value):
        raise ValueError(f"Expected {name} to have a value for each row. Received: {value!r:.60}.")
    if isinstance(value, np.ndarray) and value.ndim != 1:
        raise ValueError(f"Expected {name} of one or two axes. Received: shape {value.shape}.")
    # Without `object`, a list of text and NaN would become text, and one of ids floats.
    is_typed = hasattr(value, "dtype")
    column = pd.Series(value, copy=False) if is_typed else pd.Series(list(value), dtype=object)
    if column.dtype.kind == "O" and len(column):
        is_flat = isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)
        kinds = () if is_flat else set(map(type, column.to_numpy()))
        if any(issubclass(kind, np.ndarray) for kind in kinds):
            column = pd.Series([*map(_single, column)], column.index, object, column.name)
        cell = column.iloc[0]
        first = as_plain(cell)
        if isinstance(first, Mapping | pd.Series) and len(first) > 1:  # it names its columns
            return pd.DataFrame([dict(as_plain(row)) for row in column])
        if isinstance(first, list | tuple) or np.ndim(first):
            return as_table(_stacked(column, name), name)
        if not pd.api.types.is_hashable(cell) and not isinstance(first, np.ndarray):
            raise ValueError(f"Expected {name} to hold single values. Received: {cell!r:.60}.")
        if first is not cell:  # tensors of one value, which are equal only to themselves
            column = column.map(lambda cell: np.asarray(as_plain(cell)).item())
        if not column.hasnans:
            column = column.infer_objects()
    return column.to_frame(0 if column.name is None else column.name)


def _single(cell: Any) -> Any:
    """An array without axes as its value. A masked one has none."""
    if not isinstance(cell, np.ndarray) or cell.ndim:
        return cell
    return None if np.ma.is_masked(cell) else cell.item()


def _stacked(column: pd.Series, name: str) -> np.ndarray:
    try:
        return np.stack([np.asarray(as_plain(cell)) for cell in column])
    except ValueError:
        raise ValueError(f"The rows of {name} differ in length.") from None


def has_headers(table: pd.DataFrame) -> bool:
    """False for the names 0, 1, ... that pandas gives an array's columns."""
    return list(table.columns) != list(range(table.shape[1]))


def column_names(x: Any) -> tuple[str, ...] | None:
    """The names that one input's columns carry."""
    if (frame := foreign_as(x, nw.DataFrame)) is not None:
        return tuple(frame.columns)
    return tuple(map(str, x.columns)) if isinstance(x, pd.DataFrame) and has_headers(x) else None


def own_name(column: Any) -> Any:
    """The name of a series, or of a frame's only column."""
    if not is_frame(column):
        return getattr(column, "name", None)
    names = column_names(column) or ()
    return names[0] if len(names) == 1 else None


def column_at(table: Any, place: int) -> pd.Series:
    """One column of a frame of any library."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, place]
    return as_plain(foreign_as(table, nw.DataFrame)[:, place].to_native())


def select(x: Any, names: Sequence[str] | None) -> Any:
    """The named columns or fields of `x`, in that order. An input without names is left as it is."""
    if isinstance(x, Mapping) and names is not None and set(x) == set(names):
        return mapping_like(x, {name: x[name] for name in names})
    has_fields = isinstance(x, np.ndarray) and bool(x.dtype.names)
    given = x.dtype.names if has_fields else column_names(x)
    if names is not None and given is None:
        _refuse_unclear_numbers(x, names)
        _refuse_other_inner_names(x, names)
    if names is None or given is None or given == tuple(names):
        return x
    places = column_places(given, names)
    if has_fields:
        return recfunctions.repack_fields(x[[given[at] for at in places]])
    if isinstance(x, pd.DataFrame):
        return x.iloc[:, places]
    return foreign_as(x, nw.DataFrame)[:, places].to_native()


def _refuse_other_inner_names(x: Any, names: Sequence[str]) -> None:
    """A model takes named rows, or a frame inside a list or dict, by position."""
    parts = list(x.values()) if isinstance(x, Mapping) and len(x) == 1 else x
    first = parts[0] if isinstance(parts, list | tuple) and parts else None
    inner = getattr(first, "_fields", None) or column_names(first)
    if isinstance(first, pd.Series) and first.index.inferred_type == "string":
        inner = tuple(first.index)
    if inner is not None and list(inner) != list(names):
        raise ValueError(
            f"The model takes the columns {quoted(names)}, and `x` holds {quoted(list(inner))}. Pass "
            "one DataFrame, whose columns are matched by name."
        )


def _refuse_unclear_numbers(x: Any, names: Sequence[str]) -> None:
    """The columns 0, 1, ... name nothing, unless a model knows those same numbers in another order."""
    own = list(map(str, x.columns)) if isinstance(x, pd.DataFrame) else []
    if own != list(names) and sorted(own) == sorted(names):
        raise ValueError(
            f"The model takes the columns {quoted(list(map(int, names)))}, and those of `x` are "
            "numbered in order, so they may be names or only places. Put them in the model's order, or "
            "pass `.to_numpy()` if they are in it already."
        )


def mapping_like(x: Mapping[Any, Any], parts: dict[Any, Any]) -> dict[Any, Any]:
    """Keras goes through a plain dict in the order of its sorted keys, and an OrderedDict in its own."""
    return collections.OrderedDict(parts) if isinstance(x, collections.OrderedDict) else parts


def map_inputs(function: Callable[[Any], Any], x: Any, rows: int) -> Any:
    """Apply `function` to each input in `x`. A list with an entry for each row is one input."""
    if isinstance(x, Mapping):
        return mapping_like(x, {name: map_inputs(function, part, rows) for name, part in x.items()})
    if _is_several(x, rows):
        container = getattr(x, "_make", type(x))  # a named tuple takes its parts one by one
        return container(map_inputs(function, part, rows) for part in x)
    return function(x)


def _is_several(x: Any, rows: int) -> bool:
    if isinstance(x, tuple) and len(x) == rows > 1:  # as many inputs as rows
        return all(tuple(getattr(part, "shape", ()))[:1] == (rows,) for part in x)
    return isinstance(x, list | tuple) and len(x) != rows and all(map(_has_rows, x))


def inputs_of(x: Any, rows: int) -> list[Any]:
    """The separate inputs in `x`. Those of a dict come in the order of their names."""
    if isinstance(x, Mapping):
        return [part for name in sorted(x, key=str) for part in inputs_of(x[name], rows)]
    found: list[Any] = []
    map_inputs(found.append, x, rows)
    return found


def _has_rows(x: Any) -> bool:
    return len(getattr(x, "shape", ())) > 0 or isinstance(x, list | tuple)


def row_count(x: Any) -> int:
    """The length of one input."""
    if matrices.is_matrix(x):
        return int(x.num_row())
    if len(getattr(x, "shape", ())) > 0:
        return int(x.shape[0])
    if isinstance(x, str | bytes) or not hasattr(x, "__len__") or hasattr(x, "shape"):
        raise ValueError(f"Expected `x` to hold rows. Received: {type(x).__name__}.")
    return len(x)


def count_rows(x: Any) -> int:
    """The rows of `x`, where no labels tell. Arrays of two axes in a list are taken as inputs."""
    if isinstance(x, Mapping):
        return count_rows(next(iter(x.values())))
    if isinstance(x, list | tuple) and 0 < len(x) <= MOST_INPUTS:
        shapes = [tuple(getattr(part, "shape", ())) for part in x]
        is_alike = all(shape[:1] == shapes[0][:1] != () for shape in shapes)
        if is_alike and (isinstance(x, tuple) or max(map(len, shapes)) > 1):
            return shapes[0][0]
    return row_count(x)


def take(x: Any, positions: np.ndarray, rows: int) -> Any:
    """A copy of some of the `rows` rows of `x`, in the same kind of container."""
    check_rows(x, rows)
    return map_inputs(lambda part: _take(part, positions), x, rows)


def check_rows(x: Any, rows: int) -> None:
    for part in inputs_of(x, rows):
        if (count := row_count(part)) != rows:
            raise ValueError(f"The features have {count:,} rows and `y` has {rows:,}.")


def _take(x: Any, positions: np.ndarray) -> Any:
    if isinstance(x, pd.DataFrame | pd.Series):
        return x.iloc[positions].copy()
    if isinstance(x, (np.ndarray, *PANDAS_TYPES)) or is_torch(x):
        return x[positions]
    if is_sparse(x):
        return x.tocsr()[positions]
    if isinstance(x, pa.RecordBatch):
        return x.take(positions)
    if (found := foreign_as(x, nw.DataFrame | nw.Series)) is not None:  # type: ignore[arg-type]
        return found[positions.tolist()].to_native()
    if matrices.is_matrix(x):
        return matrices.take(x, positions)
    if hasattr(x, "__array__") or hasattr(x, "ragged_rank"):
        return _take(as_plain(x), positions)
    if not hasattr(x, "__getitem__"):
        raise ValueError(
            f"Rows cannot be taken from a {type(x).__name__}, so the model cannot be probed. Pass an "
            "array or a frame as `x`, and a function that converts it and calls the model."
        )
    return [copy.deepcopy(x[row]) for row in positions.tolist()]
