"""Arrays in an .npz file: `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`."""

from pathlib import Path

import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.pixels import unit_features
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables import labels
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.options import MAX_CLASSES, Options


def read_npz(path: Path, options: Options, notes: list[str]) -> list[Sample]:
    """All rows, or the training and the test rows of a file that is split already."""
    arrays = {name.lower(): array for name, array in files.read_arrays(path).items()}
    ends = ("_train", "_test") if "x_train" in arrays else ("",)
    group = options.group and options.group.lower()
    needed = [f"{stem}{end}" for end in ends for stem in "xy"] + ([group] if group else [])
    if not set(needed) <= set(arrays):
        raise ValueError(f"{path} needs the arrays {needed}. It has {list(arrays)}.")
    if group and len(ends) > 1:
        raise ValueError(
            f"{path} is split already, so `group` cannot keep groups whole. Save `x`, `y` and the groups."
        )
    for end in ends:
        x, y = arrays[f"x{end}"], arrays[f"y{end}"]
        lengths = {array.shape[:1] for array in (x, y, arrays[group] if group else y)}
        if x.dtype.kind not in "iufb" or x.ndim < 2 or not x.size or len(lengths) > 1:
            raise ValueError(
                f"In {path}, x{end} must hold rows of numbers, and every array one entry a row. "
                f"x{end} is {x.dtype} of shape {x.shape}, and y{end} has shape {y.shape}."
            )
    notes += ["Bytes of images are scaled to [0, 1]."] if x.dtype == np.uint8 and x.ndim > 2 else []
    try:
        found = _labels(np.concatenate([arrays[f"y{end}"] for end in ends]), options, notes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    groups = Groups.of(pd.Series(arrays[group].reshape(-1), name=group)) if group else None
    rest = {name: array for name, array in arrays.items() if name not in needed}
    rows = np.split(np.arange(len(found)), [len(arrays[f"x{ends[0]}"])])
    return [
        Sample(
            unit_features(arrays[f"x{end}"]),
            found.take(part),
            groups,
            others=_others(rest, end, len(part)),
        )
        for end, part in zip(ends, rows, strict=False)
    ]


def _others(arrays: dict[str, np.ndarray], end: str, rows: int) -> pd.DataFrame | None:
    """The arrays with a value for each row. The premises read them as a table's dropped columns."""
    columns = {
        name.removesuffix(end): array.reshape(-1).astype(
            str if array.dtype.kind == "S" else array.dtype
        )
        for name, array in arrays.items()
        if name.endswith(end) and array.shape in ((rows,), (rows, 1))
    }
    return pd.DataFrame(columns) if columns else None


def _labels(y: np.ndarray, options: Options, notes: list[str]) -> Labels:
    """Class numbers stay as they are, even if some class has no row, since a model relies on them."""
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.size != len(y):
        raise ValueError(
            f"the labels must have shape (n,) or be one-hot. Received: shape {y.shape}."
        )
    y = y.reshape(-1)
    if y.dtype.kind in "iufb":
        y = y.astype(float)
        if (fractional := y % 1 != 0).any():
            raise ValueError(
                f"labels must be whole numbers or text, but row {np.argmax(fractional)} has "
                f"{y[fractional][0]}."
            )
        if y.min() >= 0 and y.max() < MAX_CLASSES:
            return Labels(
                "The array `y`", y.astype(np.int64), tuple(range(max(2, int(y.max()) + 1)))
            )
    cells = Cells.of("y", pd.RangeIndex(len(y)), y.astype(str).astype(object))
    return Labels.of_cells(labels.labelled(cells, options, notes)[0]).complete()
