"""Delimited text as a header and columns of strings."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from keras_gibbs_core.tables import header
from keras_gibbs_core.tables.cells import BLANKS, trimmed
from keras_gibbs_core.tables.formats import Stretch, TableFile
from keras_gibbs_core.tables.lines import Lines
from keras_gibbs_core.tables.meaning import SAVED_BY_NUMPY
from keras_gibbs_core.tables.options import MAX_TEXT_BYTES, Options, key, option, rows_at_once

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
# In order of preference. Other single-byte encodings cannot be told from Windows-1252 surely.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be"]
# Windows saves other languages in these, with other letters for the same bytes.
_RIVALS = ("cp1250", "cp1254")
# Excel's "CSV (Macintosh)" and "CSV (MS-DOS)" have their usual letters among Windows' punctuation.
_OLD_RIVALS = ("mac_roman", "cp850")
_OLD_LETTER = re.compile(rb"[\x80-\x91\x93-\xa5]")  # an apostrophe is far likelier than a letter
_AROUND_WORDS = "‘’“”…™\xa0".encode("cp1252")
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{2,}")
_HEAD_SIZE = 1 << 16


def read(file: TableFile, options: Options, notes: list[str], in_parts: bool) -> Iterator[Stretch]:
    """One stretch of rows after another."""
    csv.field_size_limit(MAX_TEXT_BYTES - 1)
    encoding = options.encoding or _encoding(file, in_parts)
    with file.lines(encoding, in_parts) as rest:
        lines = [next(rest, "").lstrip("\ufeff"), *itertools.islice(rest, header.HEAD_ROWS)]
        if not "".join(lines).strip():
            return
        sizes = itertools.accumulate(map(len, lines))
        head = lines[: max(10, sum(size < _HEAD_SIZE for size in sizes))]
        heads = {mark: list(_reader(head, mark)) for mark in _separators(head, options)}
        separator = max(heads, key=lambda mark: _fit(heads[mark], options))
        name = _SEPARATORS.get(separator, repr(separator))
        notes.append(f"Text in {encoding.replace('_', '-')}, separated by {name}.")
        above = header.find(heads[separator], options, notes)
        names, *below = heads[separator][above:]
        if options.header:
            is_underlined = bool(below) and header.is_rule(below[0], options, notes)
            names = _names(names, below[is_underlined:], lines[0], options)
            above += 1 + is_underlined
        header.check_width(len(names))
        rest.put_back(lines)
        skipped = _reader(rest, separator)
        list(itertools.islice(skipped, above))
        is_spaced = any(f"{separator} " in line for line in lines[: skipped.line_num])
        start = skipped.line_num
        for columns, gap in _parts(rest, start, names, separator, is_spaced, options, notes):
            if gap and in_parts:
                header.refuse_gap(f"line {gap}", names, options)
            yield names, columns, separator


def _separators(head: list[str], options: Options) -> Iterable[str]:
    """Spaces separate only where the user says so, or between the numbers of `np.savetxt`."""
    cells = head[-1].split()
    is_numpy = len(cells) > 1 and all(map(SAVED_BY_NUMPY.fullmatch, cells))
    return options.separator or ([*_SEPARATORS, " "] if is_numpy else _SEPARATORS)


def _names(
    names: list[str], below: list[list[str]], first_line: str, options: Options
) -> list[str]:
    """The header, with a cell for R's row names, and without the `#` that `np.savetxt` adds."""
    if _has_row_names([names, *below], first_line):
        return ["", *names]
    if not names[0].startswith("#") or not below or not below[0]:
        return names
    if names[0] == "#" and len(names) == len(below[0]) + 1:
        return names[1:]
    bare = names[0].removeprefix("#")
    known = {key(name) for name in (options.label, *options.columns) if name}
    is_comment = key(bare) in known or SAVED_BY_NUMPY.fullmatch(below[0][0])
    return [bare, *names[1:]] if is_comment and key(names[0]) not in known else names


def is_surely_utf8(file: TableFile) -> bool:
    """Whether it has characters beyond ASCII that are valid UTF-8, which is no accident."""
    block = _telling_bytes(file, in_parts=True)
    return not block.isascii() and block.decode(errors="ignore").encode() == block


def _telling_bytes(file: TableFile, in_parts: bool) -> bytes:
    with file.unpacked() as stream:
        sample = block = stream.read(_HEAD_SIZE)
        # ASCII says nothing about the rest of the file.
        for _ in itertools.count() if in_parts else range(MAX_TEXT_BYTES // _HEAD_SIZE):
            if not block or not block.isascii():
                break
            block = stream.read(_HEAD_SIZE)
        for _ in range(_HEAD_SIZE):  # end with a whole character
            if block[-2:].isascii():
                break
            block += stream.read(2)
    return block or sample


def _encoding(file: TableFile, in_parts: bool) -> str:
    block = _telling_bytes(file, in_parts)
    matches = charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=99)
    # Valid UTF-8 and a byte order mark are no accident, however odd the text looks.
    likely = [m for m in matches if m.encoding == "utf_8" or m.bom or m.chaos < 0.5]
    if found := [match.encoding for match in likely if "\0" not in str(match)]:
        encoding = min(found, key=_ENCODINGS.index)
        if encoding == "cp1252":
            _refuse_other_readings(block)
        return encoding
    raise ValueError(
        "it is not text, holds NUL characters, is cut short, or has a rare encoding. Give it the "
        f"ending of its real format, or name the encoding, as with {option('encoding', 'cp1252')}."
    )


def _refuse_other_readings(block: bytes) -> None:
    """A model that learned a misread word would not know it in any other file."""
    words = dict.fromkeys(_WORD.findall(block))
    doubtful = (word for word in words if _OLD_LETTER.search(word.strip(_AROUND_WORDS)))
    readings = (*itertools.product(words, _RIVALS), *itertools.product(doubtful, _OLD_RIVALS))
    for word, rival in readings:
        western, other = (word.decode(each, "replace") for each in ("cp1252", rival))
        if other != western and other.isalpha():
            raise ValueError(
                f"it is not UTF-8, and one word reads {western[:40]!r} in cp1252 and {other[:40]!r} in "
                f"{rival}. Save it as UTF-8, or name its encoding, as with {option('encoding', 'cp1252')}."
            )


def _reader(lines: Iterable[str], separator: str) -> Any:
    """For the lines that pyarrow refuses. pandas would silently pad a short row."""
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
    lines: Lines,
    start: int,
    names: list[str],
    separator: str,
    is_spaced: bool,
    options: Options,
    notes: list[str],
) -> Iterator[tuple[list[pa.Array], int]]:
    """The columns of one stretch of data rows after another. `start` lines come before them.

    Beside each is the line of the first empty row that came before some row of data, or 0.
    """
    size = len(names)
    last = max(place for place, name in enumerate(names) if name.strip())
    heading = _unmarked(names)
    empty = repeats = first_empty = gap = 0
    for text, count in iter(lambda: lines.joined(rows_at_once(size)), ("", 0)):
        if "\0" in text:
            raise ValueError("it holds NUL characters, so it is damaged or is not text.")
        columns = _regular_columns(text, count, size, separator)
        # Empty rows and repeats of the header show in the last named column.
        doubtful = pa.array(["", names[last].strip()], pa.large_string())
        if columns and not pc.is_in(trimmed(columns[last]), doubtful).true_count:
            start += count
            yield columns, first_empty
            continue
        parsed, raw = itertools.tee(itertools.chain(io.StringIO(text), lines))
        reader = _reader(parsed, separator)
        cells: list[str] = []
        while (done := reader.line_num) < count:
            row, line = next(reader), start + done + 1
            own = list(itertools.islice(raw, reader.line_num - done))
            if len(own) > 1 and _joins_rows(own, row, separator, size, is_spaced):
                raise ValueError(
                    f"a quote in line {line} joins {len(own):,} lines that seem to be rows. Remove "
                    'the quote, or put its cell in quotes and write it as "". If the lines are one '
                    "cell, save the table as Parquet or JSON Lines."
                )
            if not "".join(row).strip(BLANKS):
                if len(row) > 1 or '"' in own[0]:  # a blank line is no row
                    empty, first_empty = empty + 1, first_empty or line
            elif options.header and _unmarked(row) == heading:
                repeats += 1
            else:
                cells += row if len(row) == size else _of_size(row, size, last + 1, line)
                gap = first_empty
        start += reader.line_num
        yield [pa.array(cells[place::size], pa.large_string()) for place in range(size)], gap
    header.note_skipped(empty, repeats, notes)


def _regular_columns(text: str, rows: int, size: int, separator: str) -> list[pa.Array] | None:
    """What pyarrow makes of lines that are each one whole row, or None for any others."""
    has_spaced_quote = '"' in text and ' "' in text  # one character is found far sooner
    if has_spaced_quote or separator == " " or not separator.isascii():  # it cannot skip spaces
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


def _joins_rows(
    lines: list[str], row: list[str], separator: str, size: int, is_spaced: bool
) -> bool:
    """A cell may hold line breaks, if its quotes are in order and its lines are not like rows."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    lines = [line for line in lines if line.strip(' "\n')]
    if size < 2 or len(lines) < 2 or any(line.count(separator) != size - 1 for line in lines):
        return False
    # A short text may have as many commas by chance, but in prose a space follows each.
    is_short = (len(lines) - 1) * (size - 1) <= 3
    is_prose = not any(re.search(rf"{re.escape(separator)}\S", cell) for cell in row)
    return not (is_short and is_prose and separator in ",;" and not is_spaced)
