"""A file's rows as a model's columns, a stretch at a time, so that memory stays flat."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from keras_gibbs_core.tables import columns, formats, grids
from keras_gibbs_core.tables.numbers import MARKS, check_units
from keras_gibbs_core.tables.options import Options, key


def read_new_rows(
    path: Path, options: Options, notes: list[str]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield `options.columns` as `load` reads them, and the other columns but the label as text.

    Without `options.columns`, every named column that has no other role is read as numbers. The
    file is read twice, since any row may show the decimal mark that all others need.
    """
    marks: dict[str, set[str]] = {}
    units: dict[str, dict[str, str]] = {}
    filled: set[str] = set()
    with grids.naming(path):
        files = formats.files_of(path)
        for grid in grids.read_in_parts(files, options, notes):
            if not options.columns:
                options = _of_a_plain_model(grid, options)
            numbers = columns.as_numbers([grid[name] for name in options.columns], options)
            for name, fitting in columns.fitting_marks(numbers, options).items():
                marks[name] = marks.get(name, set(MARKS)) & fitting
                units[name] = numbers[name].units(options.meaning()) | units.get(name, {})
                check_units(units[name], f"Column {name!r} ")
            filled |= {
                name for name in filter(grid.readable, grid.unnamed) if len(grid[name].values)
            }
        unwanted = {
            *map(key, options.columns),
            key(options.label or ""),
            *set(grid.unnamed) - filled,
        }
        for grid in grids.read_in_parts(files, options, []):
            wanted = [grid[name] for name in options.columns]
            numbers = columns.as_numbers(wanted, options)
            others = {
                name: grid[name].text_by_row()
                for name in grid.names
                if key(name) not in unwanted and grid.readable(name)
            }
            x = columns.features(wanted, numbers, marks, options, grid.commas_separate, [])
            yield x, pd.DataFrame(others, grid.rows, dtype=object)


def _of_a_plain_model(grid: grids.Grid, options: Options) -> Options:
    roles = [options.label, options.group, options.id, *options.drop, *grid.unnamed]
    unwanted = {key(name) for name in roles if name}
    names = [name for name in grid.names if key(name) not in unwanted]
    if not names:
        raise ValueError("it needs feature columns other than the label and the group.")
    return options.updated(columns=names, numeric=names)
