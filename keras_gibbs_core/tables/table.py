"""A table file's columns by their roles: the label, the group, the features and the others."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from keras_gibbs_core.tables import columns, formats, grids, joining, labels
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import USUAL_MISSING, Meaning
from keras_gibbs_core.tables.numbers import Numbers
from keras_gibbs_core.tables.options import Options, key, listed, option


@dataclasses.dataclass(frozen=True)
class Table:
    """All rows of a file, with or without a label. Nothing is fitted.

    Attributes:
        labels: empty where a row has none.
        missing_labels: the words that stood for no label.
        notes: what was inferred about the file.
        beside: the other columns of a second file that holds the labels.
    """

    grid: grids.Grid
    options: Options
    labels: Cells
    missing_labels: tuple[str, ...]
    notes: list[str]
    beside: tuple[Cells, ...] = ()

    @classmethod
    def read(cls, path: Path, options: Options, labels_file: Path | None = None) -> "Table":
        """With `labels_file`, each row's label is the one that has its `options.id` there."""
        notes: list[str] = []
        grid = grids.read(formats.files_of(path), options, notes)
        _leave_out_padding(grid, options, notes)
        beside: tuple[Cells, ...] = ()
        if labels_file is None:
            found, missing = _own_labels(grid, options, notes)
        else:
            found, missing, beside = _joined_labels(grid, labels_file, options, notes)
        if left_out := np.count_nonzero(found.codes < 0):
            notes.append(f"Left out {left_out:,} row(s) without a label.")
        return cls(grid, options, found, missing, notes, beside)

    @classmethod
    def without_labels(cls, path: Path, options: Options) -> "Table":
        """Every row gets the same placeholder for a label."""
        notes: list[str] = []
        grid = grids.read(formats.files_of(path), options, notes)
        _leave_out_padding(grid, options, notes)
        return cls(grid, options, Cells.of("", grid.rows, np.zeros(len(grid.rows))), (), notes)

    @functools.cached_property
    def has_label(self) -> np.ndarray:
        return self.labels.codes >= 0

    def column(self, name: str, chosen: np.ndarray) -> Cells:
        """The flagged rows of a column."""
        cells = self.grid[name]
        return cells if chosen.all() else cells.take(chosen, self.rows(chosen))

    def rows(self, chosen: np.ndarray) -> pd.Index:
        """The names of the flagged rows."""
        return self.grid.rows if chosen.all() else self.grid.rows[chosen]

    def is_filled(self, name: str) -> np.ndarray:
        """Flag the rows in which a column, which may hold lists, is neither empty nor missing."""
        if self.grid.readable(name):
            cells = self.grid[name]
            names = *self.labels.texts.to_pylist(), *self.options.class_names
            classes = set(map(str.lower, names))
            missing = sorted({*USUAL_MISSING, *self.options.meaning().missing} - classes)
            return cells.by_row(~cells.is_one_of(missing), False)
        column = self.grid.raw(name)
        return ~pd.isna(column) if isinstance(column, np.ndarray) else np.asarray(column.is_valid())

    def features(self, chosen: np.ndarray) -> tuple[pd.DataFrame, Meaning]:
        """Columns of numbers and of categories, and how their cells were read."""
        options = self.options
        wanted = [self.column(name, chosen) for name in self.feature_names()]
        numbers = columns.as_numbers(wanted, options)
        marks = columns.fitting_marks(numbers, options)
        x = columns.features(wanted, numbers, marks, options, self.grid.commas_separate, self.notes)
        mark = columns.decimal_mark(marks, options)
        columns.check_missing(wanted, self.missing_labels, mark, options, self.notes)
        return x, options.meaning(mark)

    def numbers(self, name: str, chosen: np.ndarray) -> np.ndarray:
        return columns.numbers_of(
            self.column(name, chosen), self.options, self.grid.commas_separate
        )

    def groups(self) -> Cells | None:
        """The group column. Among numbers, a word for missing is no group."""
        if self.options.group is None:
            return None
        cells = self.column(self.options.group, self.has_label)
        numbers = Numbers(cells)
        cells = numbers.cells if numbers.fits(".") else cells
        if (cells.codes < 0).any():
            row = cells.rows[np.argmin(cells.codes)]
            raise ValueError(f"the group {cells.name!r} is missing in row {row}.")
        return cells

    def others(self, used: Sequence[str], chosen: np.ndarray | None = None) -> pd.DataFrame:
        """The readable columns that are neither `used`, the label nor the group."""
        taken = {key(name) for name in (*used, self.options.label, self.options.group) if name}
        names = [n for n in self.grid.names if key(n) not in taken and self.grid.readable(n)]
        found = self.frame(names, chosen)
        # The labels' file says nothing of the rows without a label.
        for cells in self.beside if chosen is None else ():
            found[cells.name] = cells.take(self.has_label, self.rows(self.has_label)).to_series()
        return found

    def frame(self, names: Sequence[str], chosen: np.ndarray | None = None) -> pd.DataFrame:
        """Columns of the flagged rows, or else of the labelled ones, as the file holds them."""
        cells = [self.column(name, self.has_label if chosen is None else chosen) for name in names]
        return pd.DataFrame({each.name: each.to_series() for each in cells}, copy=False)

    def feature_names(self) -> list[str]:
        grid, options = self.grid, self.options
        roles = {key(name) for name in (options.label, options.group, options.id) if name}
        for name in (*options.categorical, *options.numeric):
            grid[name]  # raises if there is none
        names = list(options.columns)
        if not names:
            present = set(map(key, grid.names))
            for name in options.drop:
                if key(name) not in present:
                    grid[name]  # raises
            unwanted = roles | set(map(key, options.drop))
            names = [name for name in grid.names if key(name) not in unwanted]
        if not names or roles.intersection(map(key, names)):
            raise ValueError("it needs feature columns other than the label and the group.")
        used = roles.union(map(key, names))
        if left_out := [name for name in grid.names if key(name) not in used]:
            self.notes.append(f"Left out: {listed(left_out)}.")
        return names


def _own_labels(
    grid: grids.Grid, options: Options, notes: list[str]
) -> tuple[Cells, tuple[str, ...]]:
    if options.label is None:
        raise ValueError(
            f"name the column of labels, as with {option('label', 'COLUMN')}. {grid.contents()}"
        )
    found, missing = labels.labelled(grid[options.label], options, notes)
    first = grid.names[0]
    labels.check_totals(found, grid[first] if grid.readable(first) else found, options)
    return found, missing


def _joined_labels(
    grid: grids.Grid, path: Path, options: Options, notes: list[str]
) -> tuple[Cells, tuple[str, ...], tuple[Cells, ...]]:
    if options.id is None:
        raise ValueError(
            f"name the column that matches its rows to {path}, as with {option('id', 'COLUMN')}."
        )
    ids = joining.ids_of(grid[options.id])
    with grids.naming(path):
        second = grids.read(formats.files_of(path), options, [])
        found, missing = _own_labels(second, options, notes)
        label_ids = joining.ids_of(second[options.id])
        joining.refuse_lost(ids, label_ids, found)
        taken = {key(name) for name in (*grid.names, *second.unnamed, found.name)}
        others = [second[n] for n in second.names if key(n) not in taken and second.readable(n)]
    found, *beside = joining.onto(ids, grid.rows, label_ids, [found, *others])
    notes.append(f"The labels are those of {path.name}, matched by {options.id!r}.")
    has_all_rows = ids.isin(label_ids).all()
    return found, missing if has_all_rows else tuple(sorted({"", *missing})), tuple(beside)


def _leave_out_padding(grid: grids.Grid, options: Options, notes: list[str]) -> None:
    """Leave out the unnamed columns that are empty, and pandas's index."""
    roles = (options.label, options.group, options.id, *options.columns, *options.drop)
    wanted = {key(name) for name in roles if name}
    has_names = len(grid.unnamed) < len(grid.names)
    for name in grid.unnamed:
        if name in wanted or not grid.readable(name):
            continue
        cells = grid[name].distinct()
        if not len(cells.values):
            grid.leave_out(name)
        elif has_names and name == grid.names[0] and _is_index(cells):
            notes.append("Left out the unnamed first column, which is a row index.")
            grid.leave_out(name)


def _is_index(cells: Cells) -> bool:
    """Each row has its own value, or the values count rows and start again, as after `concat`."""
    if len(cells.values) + (cells.codes < 0).any() == len(cells.codes):
        return True
    numbers = Numbers(cells)
    steps = np.diff(numbers.cells.by_row(numbers.read("."), np.nan))
    return bool(np.mean(steps == 1) > 0.5)
