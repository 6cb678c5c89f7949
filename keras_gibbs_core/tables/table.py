"""A table file as a data set of raw columns. Nothing is fitted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from keras_gibbs_core.samples.dataset import Dataset, from_rows
from keras_gibbs_core.tables import columns, grids, kinds, labels
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.class_numbers import ClassNumbers
from keras_gibbs_core.tables.meaning import word
from keras_gibbs_core.tables.numbers import Numbers
from keras_gibbs_core.tables.options import Options, key, listed, option


def load_table(path: Path, options: Options) -> Dataset:
    notes: list[str] = []
    with grids.naming(path):
        grid, y, groups = _labelled_rows(path, options, notes)
        wanted = _feature_columns(grid, options, notes)
        numbers = columns.as_numbers(wanted, options)
        marks = columns.fitting_marks(numbers, options)
        x = columns.features(wanted, numbers, marks, options, grid.commas_separate, notes)
        mark = columns.decimal_mark(marks, options)
        columns.check_missing(wanted, y.unlabelled, mark, options)
        split = (options.test_size, options.seed)
        return from_rows(path.name, x, y, y.names or (), groups, *split, notes, y.unlabelled)


def read_labelled(
    path: Path, options: Options
) -> tuple[pd.DataFrame, ClassNumbers, np.ndarray | None]:
    """Every column as the file holds it, the labels and the groups, of the rows with a label."""
    with grids.naming(path):
        grid, y, groups = _labelled_rows(path, options, [])
    table = pd.DataFrame({cells.name: cells.to_series() for cells in grid.columns.values()})
    table.attrs["commas_separate"] = grid.commas_separate
    return table, y, groups


def _labelled_rows(
    path: Path, options: Options, notes: list[str]
) -> tuple[grids.Grid, ClassNumbers, np.ndarray | None]:
    (grid,) = grids.read(path, options, notes)
    _leave_out_padding(grid, options, notes)
    if options.label is None:
        example = option("label", [*grid.columns.values()][-1].name)
        raise ValueError(f"name the column to predict, as with {example}. {grid.contents()}")
    y = labels.classes(grid[options.label], options, notes)
    if y.unlabelled:
        grid.keep(y >= 0)
    groups = None if options.group is None else _groups(grid[options.group], options)
    return grid, y[y >= 0].view(ClassNumbers), groups


def _leave_out_padding(grid: grids.Grid, options: Options, notes: list[str]) -> None:
    """Leave out the unnamed columns that are empty, and pandas's index."""
    for name in grid.unnamed:
        cells = grid.columns[name].distinct()
        is_first = name == next(iter(grid.columns))
        if name in map(key, options.columns):
            continue
        if not len(cells.values):
            del grid.columns[name]
        elif is_first and len(cells.values) + (cells.codes < 0).any() == len(cells.codes):
            number = name.removeprefix("column_")
            notes.append(f"Left out the unnamed column {number}, which is a row index.")
            del grid.columns[name]


def _feature_columns(grid: grids.Grid, options: Options, notes: list[str]) -> list[Cells]:
    roles = {grid[name] for name in (options.label, options.group) if name is not None}
    for name in (*options.categorical, *options.numeric):
        grid[name]  # raises if there is none
    if options.columns:  # the others are left out anyway, so those to drop need not exist
        wanted = [grid[name] for name in options.columns]
    else:
        unwanted = roles | {grid[name] for name in options.drop}
        wanted = [cells for cells in grid.columns.values() if cells not in unwanted]
    if not wanted or roles.intersection(wanted):
        raise ValueError("it needs feature columns other than the label and the group.")
    used = roles.union(wanted)
    if left_out := [cells for cells in grid.columns.values() if cells not in used]:
        notes.append(f"Left out: {listed([cells.name for cells in left_out])}.")
    dropped = set(map(key, options.drop))
    for cells in left_out:
        if options.group is None and key(cells.name) not in dropped:
            kinds.refuse_likely_group(cells)
    return wanted


def _groups(cells: Cells, options: Options) -> np.ndarray:
    cells = cells.distinct()
    numbers = Numbers(cells)
    cells = numbers.cells if numbers.fits(".") else cells
    if (cells.codes < 0).any():
        row = cells.rows[np.argmin(cells.codes)]
        raise ValueError(f"the group {cells.name!r} is missing in row {row}.")
    # Spellings that may be one group are taken as one, which can only make a guarantee safer.
    version = options.meaning_version
    keys = pc.ascii_lower(cells.texts).to_numpy(zero_copy_only=False)
    is_odd = ~cells.matches(r"[1-9]\d*|[\d-]*[A-Za-z][A-Za-z\d-]*")  # only these need Python
    keys[is_odd] = [key(text if version == 1 else word(text), version) for text in keys[is_odd]]
    return cells.by_row(keys, None)
