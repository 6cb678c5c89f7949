"""Any table file as named columns of cells."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from keras_gibbs_core import files
from keras_gibbs_core.tables import header, text
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.options import Options, key, listed, option, rows_at_once

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ".test", ".gz", ".xlsx", ".parquet")
FORMATS = f"A table's name ends in one of {', '.join(SUFFIXES)}."
_Parts = Iterator[tuple[list[str], list[Any], str]]  # names, columns and the separator


class Grid:
    """Columns by name. Rows count from 1, without the empty ones.

    A column becomes cells when it is asked for, so one that no job uses cannot get a file refused.
    A column without a name is called after its place, and `unnamed` lists those names.
    """

    def __init__(self, names: list[str], columns: list[Any], start: int, separator: str) -> None:
        self.commas_separate = separator == ","
        self.rows = pd.RangeIndex(start, start + len(columns[0]), name="row")
        self.unnamed: list[str] = []
        self._stored: dict[str, list[tuple[str, Any]]] = {}
        self._cells: dict[str, Cells] = {}
        for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
            name = " ".join(name.split())
            if not name or name.lower().startswith("unnamed: "):
                name = f"column_{number}"
                self.unnamed.append(name)
            self._stored.setdefault(key(name), []).append((name, column))

    @property
    def names(self) -> list[str]:
        """Each name once, in the file's order."""
        return [copies[0][0] for copies in self._stored.values()]

    def __getitem__(self, name: str) -> Cells:
        if key(name) not in self._cells:
            self._cells[key(name)] = self._as_cells(name)
        return self._cells[key(name)]

    def _as_cells(self, name: str) -> Cells:
        if key(name) not in self._stored:
            raise ValueError(
                f"it has no column {name!r}. {self.contents()} If it has no header, pass "
                "header=False (--no-header) and use column_1, column_2, ..."
            )
        first, *copies = (Cells.of(own, self.rows, each) for own, each in self._stored[key(name)])
        for copy in copies:
            if not np.array_equal(first.text_by_row(), copy.text_by_row()):
                raise ValueError(
                    f"two columns are named {copy.name!r}, and they differ. Rename one."
                )
        return first

    def readable(self, name: str) -> bool:
        """Whether the name stands for one column, which holds a single value in each cell."""
        try:
            self[name]
        except ValueError:
            return False
        return True

    def leave_out(self, name: str) -> None:
        del self._stored[key(name)]
        self._cells.pop(key(name), None)

    def contents(self) -> str:
        return f"Its columns are {listed([repr(name) for name in self.names])}."


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read(path: Path, options: Options, notes: list[str], in_parts: bool = False) -> Iterator[Grid]:
    """One grid of all rows, or with `in_parts` grids of a bounded size, in the file's order."""
    source = {".parquet": _parquet, ".xlsx": _sheet}.get(path.suffix.lower(), text.read)
    start = 1
    for names, columns, separator in source(path, options, notes, in_parts):
        if not options.header and source is not _parquet:
            names = [f"column_{number}" for number in range(1, len(names) + 1)]
        if columns and len(columns[0]):
            yield Grid(names, columns, start, separator)
            start += len(columns[0])
    if start == 1:
        raise ValueError("it has no rows of data.")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the path before the message of a file that cannot be read."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except OSError as error:
        raise ValueError(f"{path}: it is cut short or damaged: {error}") from None
    except ValueError as error:
        prefix = "" if str(error).startswith(str(path)) else f"{path}: "
        raise ValueError(f"{prefix}{error}") from None


def _sheet(path: Path, options: Options, notes: list[str], in_parts: bool) -> _Parts:
    files.check_archive(path)
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except Exception as error:  # openpyxl raises whatever its XML reader does
        raise ValueError(f"it is not a workbook that can be read: {error}.") from None
    heads = {
        name: sheet.head(header.HEAD_ROWS).to_numpy().tolist()
        for name, sheet in sheets.items()
        if not sheet.empty and options.sheet in (None, name)
    }
    names = [name for name in heads if any(header.known_names(heads[name], options))] or list(heads)
    if len(names) != 1:
        example = option("sheet", (names or list(sheets))[0])
        raise ValueError(
            f"its sheets are {list(sheets)}. Choose one that holds the table, as with {example}."
        )
    notes.append(f"Sheet {names[0]!r}.")
    cells = sheets[names[0]].to_numpy()[header.find(heads[names[0]], options, notes) :]
    header.check_width(cells.shape[1])
    is_empty = np.array([not "".join(map(str, row)).strip() for row in cells])
    is_header = (cells == cells[0]).all(axis=1) & options.header
    header.note_skipped(is_empty.sum(), is_header[1:].sum(), notes)
    yield list(map(str, cells[0])), list(cells[~is_empty & ~is_header].T), ""


def _parquet(path: Path, options: Options, notes: list[str], in_parts: bool) -> _Parts:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            about = file.metadata
            header.check_width(about.num_columns)
            sizes = [about.row_group(i).total_byte_size for i in range(about.num_row_groups)]
            size = max(sum(sizes), 8 * about.num_rows * about.num_columns)
            if size > files.MAX_UNPACKED_BYTES and not in_parts:
                raise ValueError(f"it unpacks to more than {files.MAX_UNPACKED_BYTES:,} bytes.")
            # pandas stores an unnamed index last, under this name.
            order = sorted(file.schema_arrow.names, key=lambda name: name != "__index_level_0__")
            names = [name.replace("__index_level_0__", "") for name in order]
            at_once = rows_at_once(len(names))
            for part in file.iter_batches(at_once) if in_parts else [file.read()]:
                yield names, [part.column(name) for name in order], ""
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is cut short, or is not a Parquet file: {error}") from None
