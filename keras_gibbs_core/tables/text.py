"""Delimited text as a header and columns of strings."""

import collections
import csv
import io
import itertools
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from keras_gibbs_core import files
from keras_gibbs_core.tables import header
from keras_gibbs_core.tables.cells import BLANKS
from keras_gibbs_core.tables.options import MAX_TEXT_BYTES, Options, option, rows_at_once

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
# In order of preference. Other single-byte encodings cannot be told from Windows-1252 surely.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be"]
_HEAD_SIZE = 1 << 16


def read(
    path: Path, options: Options, notes: list[str], in_parts: bool
) -> Iterator[tuple[list[str], list[pa.Array], str]]:
    """The header, the columns and the separator: of all rows, or of one stretch after another."""
    if not in_parts and path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"it is above the limit of {MAX_TEXT_BYTES:,} bytes. Save it as Parquet.")
    csv.field_size_limit(MAX_TEXT_BYTES - 1)
    encoding = options.encoding or _encoding(path)
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding) as file:
            lines = [file.readline().lstrip("\ufeff"), *itertools.islice(file, header.HEAD_ROWS)]
            sizes = itertools.accumulate(map(len, lines))
            head = lines[: max(10, sum(size < _HEAD_SIZE for size in sizes))]
            heads = {mark: list(_reader(head, mark)) for mark in options.separator or _SEPARATORS}
            separator = max(heads, key=lambda mark: _fit(heads[mark], options))
            name = _SEPARATORS.get(separator, repr(separator))
            notes.append(f"Text in {encoding.replace('_', '-')}, separated by {name}.")
            above = header.find(heads[separator], options, notes)
            names = heads[separator][above]
            if options.header and _has_row_names(heads[separator][above:], lines[0]):
                names = ["", *names]
            header.check_width(len(names))
            rest = itertools.chain(lines, file)
            skipped = _reader(rest, separator)
            list(itertools.islice(skipped, above + options.header))
            parts = _parts(rest, skipped.line_num, names, separator, options, notes)
            for columns in parts if in_parts else [_joined(parts)]:
                yield names, columns, separator
    except UnicodeError as error:
        raise ValueError(f"it is cut short, or its encoding is not {encoding}: {error}.") from None


def _encoding(path: Path) -> str:
    with pa.input_stream(path) as file:
        sample = block = file.read(1 << 16)
        while block and block.isascii():  # ASCII says nothing about the rest of the file
            block = file.read(1 << 16)
        while not block[-2:].isascii() and (more := file.read(2)):  # end with a whole character
            block += more
    matches = charset_normalizer.from_bytes(block or sample, cp_isolation=_ENCODINGS, threshold=99)
    # Valid UTF-8 and a byte order mark are no accident, however odd the text looks.
    likely = [m for m in matches if m.encoding == "utf_8" or m.bom or m.chaos < 0.5]
    if found := [match.encoding for match in likely if "\0" not in str(match)]:
        return min(found, key=_ENCODINGS.index)
    raise ValueError(
        "it is not text, holds NUL characters, is cut short, or has a rare encoding. Give it the "
        f"ending of its real format, or name the encoding, as with {option('encoding', 'cp1252')}."
    )


def _reader(lines: Iterable[str], separator: str) -> Any:
    """For the lines that pyarrow refuses. pandas would pad a short row without a word."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fit(rows: list[list[str]], options: Options) -> tuple[int, int, int]:
    """How well a separator suits: it shows known names, splits rows evenly, and gives many columns."""
    rows = [row for row in rows if len(row) > 1]
    widths = collections.Counter(map(len, rows))
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return max(header.known_names(rows, options), default=0), count, width


def _has_row_names(rows: list[list[str]], first_line: str) -> bool:
    """R starts each row with a name, and gives that column no cell in the header."""
    names, *data = filter(None, rows[:5])
    starts = [row[0] for row in data if len(row) == len(names) + 1]
    is_counted = starts == [str(number) for number in range(1, len(data) + 1)]
    is_quoted = first_line.startswith('"') and len(set(starts)) == len(data)
    return (is_counted or is_quoted) and any(row[-1].strip() for row in data)


def _parts(
    lines: Iterator[str],
    start: int,
    names: list[str],
    separator: str,
    options: Options,
    notes: list[str],
) -> Iterator[list[pa.Array]]:
    """The columns of one stretch of data rows after another. `start` lines come before them."""
    size = len(names)
    last = max(place for place, name in enumerate(names) if name.strip())
    heading = _unmarked(names)
    empty = repeats = 0
    while block := list(itertools.islice(lines, rows_at_once(size))):
        text = "".join(block)
        if "\0" in text:
            raise ValueError("it holds NUL characters, so it is damaged or is not text.")
        columns = _regular_columns(text, len(block), size, separator)
        # Empty rows and repeats of the header show in the last named column.
        doubtful = pa.array(["", names[last].strip()], pa.large_string())
        if columns and not pc.is_in(pc.utf8_trim(columns[last], BLANKS), doubtful).true_count:
            start += len(block)
            yield columns
            continue
        reader = _reader(itertools.chain(block, lines), separator)
        cells: list[str] = []
        while (done := reader.line_num) < len(block):
            row, line = next(reader), start + done + 1
            if reader.line_num > done + 1:
                _check_quotes(row, separator, size, line)
            if not "".join(row).strip(BLANKS):
                empty += len(row) > 1
            elif options.header and _unmarked(row) == heading:
                repeats += 1
            else:
                cells += row if len(row) == size else _of_size(row, size, last + 1, line)
        start += reader.line_num
        yield [pa.array(cells[place::size], pa.large_string()) for place in range(size)]
    header.note_skipped(empty, repeats, notes)


def _regular_columns(text: str, rows: int, size: int, separator: str) -> list[pa.Array] | None:
    """What pyarrow makes of lines that are each one whole row, or None for any others."""
    if ' "' in text or separator == " " or not separator.isascii():  # it cannot skip spaces
        return None
    content = pa.scalar(text, pa.large_string()).as_buffer()
    names = list(map(str, range(size)))
    try:
        table = pyarrow.csv.read_csv(
            content,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    is_regular = table.num_rows == rows and "\n" not in table[-1][-1].as_py()
    return table.combine_chunks().to_batches()[0].columns if is_regular else None


def _unmarked(row: list[str]) -> str:
    """Where files were joined, a byte order mark may hide the quotes of a header's first cell."""
    return "".join(row).replace("\ufeff", "").replace('"', "")


def _of_size(row: list[str], size: int, least: int, line: int) -> list[str]:
    """Rows may differ in their trailing separators, and in nothing else."""
    if len(row) >= least and not "".join(row[size:]).strip(BLANKS):
        return (row + [""] * size)[:size]
    cause = "A value may hold an unquoted separator"
    if len(row) < size:
        cause = "A quote is not closed" if "\n" in row[-1] else "It is cut short, or is no data"
    raise ValueError(f"line {line} has {len(row)} fields and the header has {size}. {cause}.")


def _check_quotes(row: list[str], separator: str, size: int, first: int) -> None:
    """A cell may hold line breaks, but not lines that are each a whole row of the table."""
    lines = [line for line in separator.join(row).split("\n") if line]
    if size > 1 and len(lines) > 1 and all(line.count(separator) == size - 1 for line in lines):
        message = (
            f"a quote in line {first} joins {len(lines)} lines that each look like a "
            'row. Remove the quote, or put its cell in quotes and write it as "".'
        )
        if (len(lines) - 1) * (size - 1) > 3:
            raise ValueError(message)
        warnings.warn(f"The rows may be misread: {message}", stacklevel=2)


def _joined(parts: Iterable[list[pa.Array]]) -> list[pa.Array]:
    kept, size = [], 0
    for columns in parts:
        kept.append(columns)
        size += sum(column.get_total_buffer_size() for column in columns)
        if size > files.MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {files.MAX_UNPACKED_BYTES:,} bytes.")
    return list(map(pa.concat_arrays, zip(*kept, strict=True)))
