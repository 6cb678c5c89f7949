"""A sheet of an Excel workbook. Limits come before any allocation."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.tables import header
from keras_gibbs_core.tables.formats import Stretch, TableFile
from keras_gibbs_core.tables.options import MAX_COLUMNS, MAX_TEXT_BYTES, Options, option

MAX_CELLS = 50_000_000
_MAX_ROWS = 1 << 20  # Excel's own limit
_STRAY = "Delete any stray cells beside or below the table, or save it as CSV."
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_HIDDEN = re.compile(rb'<(?:\w+:)?row r="(\d{1,7})"[^>]* hidden="(?:1|true)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
# The programs that leave a formula's value blank or 0 ask a spreadsheet to compute it.
_NEVER_COMPUTED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')

# A row's number, and its cells up to the last that holds anything.
_Row = tuple[int, list[Any]]


def read(file: TableFile, options: Options, notes: list[str], in_parts: bool) -> Iterator[Stretch]:
    import openpyxl  # it is slow to import, and few commands need it

    files.check_archive(file.path, max_bytes=MAX_TEXT_BYTES)
    with _as_damage():
        book = openpyxl.load_workbook(file.path, read_only=True, data_only=True, keep_links=False)
    with contextlib.closing(book):
        sheet = _chosen(book, options)
        notes.append(f"Sheet {sheet.title!r}.")
        numbers, rows = zip(*_rows(sheet), strict=True)
        # For these two, openpyxl would build an object for every cell, or fill in a default.
        with _as_damage(), sheet._get_source() as source:
            content, about = source.read(), book._archive.read("xl/workbook.xml")
            merged = _merged(content)
    if _NEVER_COMPUTED.search(about) and _FORMULA.search(content):
        raise ValueError(
            "it holds formulas that a program wrote and nothing has computed. Open it in a "
            "spreadsheet and save it, or write the values instead."
        )
    first = header.find(rows[: header.HEAD_ROWS], options, notes)
    names = rows[first]
    data = range(first + 1, len(rows))
    empty = numbers[-1] - numbers[first] - len(data)
    if empty and in_parts:
        gap = next(
            above for above, below in itertools.pairwise(numbers[first:]) if below > above + 1
        )
        header.refuse_gap(f"row {gap + 1}", names, options)
    if not options.header:
        data = range(first, len(rows))
    elif data and header.is_rule(rows[data[0]], options, notes):
        data = data[1:]
    kept = [at for at in data if rows[at] != names or not options.header]
    if hidden := set(map(int, _HIDDEN.findall(content))).intersection(numbers[at] for at in kept):
        raise ValueError(
            f"{len(hidden):,} of its rows are hidden, as by a filter, so it is unclear which are meant. "
            "Show all rows, and delete those that are no part of the table."
        )
    header.note_skipped(empty, len(data) - len(kept), notes)
    width = max(map(len, rows[first:]))
    if width > MAX_COLUMNS or width * len(kept) > MAX_CELLS:
        raise ValueError(
            f"its table spans {len(kept):,} rows and {width:,} columns, and the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. {_STRAY}"
        )
    cells = np.full((len(kept), width), "", object)
    for place, at in enumerate(kept):
        cells[place, : len(rows[at])] = rows[at]
    _fill_down(cells, np.array(numbers)[kept], merged)
    yield [*map(str, names), *[""] * (width - len(names))], list(cells.T), ""


def _merged(content: bytes) -> list[tuple[int, int, int]]:
    """The first column, from 0, and the first and last row's number of each merged range."""
    from openpyxl.utils import column_index_from_string

    return [
        (column_index_from_string(column.decode()) - 1, int(top), int(bottom))
        for column, top, bottom in _MERGED.findall(content)
    ]


def _fill_down(cells: np.ndarray, numbers: np.ndarray, merged: list[tuple[int, int, int]]) -> None:
    """A merged cell shows its value in all its rows, and stores it only in the first."""
    for column, top, bottom in merged:
        start, stop = np.searchsorted(numbers, [top, bottom + 1])
        if start < stop and numbers[start] == top and column < cells.shape[1]:
            cells[start:stop, column] = cells[start, column]


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl raises whatever its XML reader does
        raise ValueError(f"it is not a workbook that can be read: {error}.") from None


def _chosen(book: Any, options: Options) -> Any:
    """The one sheet whose first rows name the label or a model's columns, or else the only one.

    Another sheet that is as wide may go on with the table, without a header.
    """
    heads = {
        sheet.title: [row for _, row in itertools.islice(_rows(sheet), header.HEAD_ROWS)]
        for sheet in book.worksheets
        if options.sheet in (None, sheet.title)
    }
    filled = [title for title in heads if heads[title]]
    titles = [title for title in filled if any(header.known_names(heads[title], options))] or filled
    widths = {title: max(map(len, heads[title])) for title in filled}
    titles = [title for title in filled if widths[title] in map(widths.get, titles)]
    if heads and not titles:
        raise ValueError("it has no rows.")
    if len(titles) != 1:
        example = option("sheet", "NAME")
        raise ValueError(
            f"its sheets are {book.sheetnames}. Choose one that holds the table, as with {example}."
        )
    return book[titles[0]]


def _rows(sheet: Any) -> Iterator[_Row]:
    """The rows that hold anything. An error such as #DIV/0! is an empty cell."""
    sheet.reset_dimensions()  # or every row is padded to the size that the sheet declares
    size = 0
    for number, cells in enumerate(_parsed(sheet), 1):
        size += len(cells)
        if number > _MAX_ROWS or size > MAX_CELLS:
            raise ValueError(
                f"sheet {sheet.title!r} is above the limit of {_MAX_ROWS:,} rows or "
                f"{MAX_CELLS:,} cells. {_STRAY}"
            )
        row = ["" if cell.value is None or cell.data_type == "e" else cell.value for cell in cells]
        while row and isinstance(row[-1], str) and not row[-1].strip():
            row.pop()
        if row:
            yield number, row


def _parsed(sheet: Any) -> Iterator[Any]:
    with _as_damage():
        yield from sheet.iter_rows()
