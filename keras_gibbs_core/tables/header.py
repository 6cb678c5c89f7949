"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from typing import Any

from keras_gibbs_core.tables.options import MAX_COLUMNS, Options, key

HEAD_ROWS = 50
_RULE = re.compile(r"[-=+:|\s]*")


def find(rows: Sequence[Sequence[Any]], options: Options, notes: list[str]) -> int:
    """The index of the header, or of the first row of data if there is none. A title may be above."""
    filled = [[place for place, cell in enumerate(row) if str(cell).strip()] for row in rows]
    if not any(filled):
        raise ValueError("it has no rows.")
    known = known_names(rows, options)
    candidates = [index for index, count in enumerate(known) if count == max(known)]
    most = max(len(filled[index]) for index in candidates)
    # pandas leaves the first name blank. Above numbers, the only other name is thus no title.
    is_indexed = filled[0] == [1] and most == 2 and len(rows) > 1 and _has_number(rows[1])
    candidates = [index for index in candidates if 2 * len(filled[index]) + is_indexed > most]
    if max(known):
        # A label may equal its column's name, so the first row that reaches as far as the others
        # is the header. R's row names make the rows of data one cell longer.
        reach = max(filled[index][-1] - _has_number(rows[index]) for index in candidates)
        candidates = [index for index in candidates if filled[index][-1] >= reach]
        first = filled[candidates[0]]
        if len(first) <= first[-1] - first[0]:  # with gaps, it may be headings over the header
            worded = [index for index in candidates if not _has_number(rows[index])]
            candidates = sorted(worded, key=lambda index: -len(filled[index])) or candidates
    if skipped := sum(map(bool, filled[: candidates[0]])):
        notes.append(f"Skipped {skipped} line(s) above the table.")
    return candidates[0]


def known_names(rows: Sequence[Sequence[Any]], options: Options) -> list[int]:
    """For each row, how many it names of the label, the id and a model's columns."""
    given = filter(None, (options.label, options.id, *options.columns) if options.header else ())
    names = {key(name).strip("_#") for name in given} - {""}
    # One call a row, not one a cell, keeps a wide table quick.
    lines = (key("\0".join(map(str, row))) for row in rows)
    return [len(names & {cell.strip("_#") for cell in line.split("\0")}) for line in lines]


def _has_number(row: Sequence[Any]) -> bool:
    return any(str(cell).strip("-").replace(".", "").replace(",", "").isdigit() for cell in row)


def is_rule(row: Sequence[Any], options: Options, notes: list[str]) -> bool:
    """Whether the row under the header only underlines it, as databases and Markdown do."""
    cells = [str(cell).strip() for cell in row]
    line = " ".join(cells)
    if not (_RULE.fullmatch(line) and re.search("---|===", line)):
        return False
    if set(cells).intersection((*options.keep_labels, *options.class_names)):
        return False
    notes.append("Skipped the line under the header.")
    return True


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def refuse_gap(place: str, names: Sequence[Any], options: Options) -> None:
    """New rows with no other column than a model's are told apart by their order alone."""
    own = {key(name) for name in (*options.columns, options.label, "") if name is not None}
    if not options.header:
        names = [f"column_{number}" for number in range(1, len(names) + 1)]
    if options.columns and own.issuperset(map(key, names)):
        raise ValueError(
            f"{place} is empty. Skipping it would move every later answer up, and no column names the "
            "rows. Delete it, or write NA in its cells if it is an example whose values are missing."
        )


def note_skipped(empty: int, repeats: int, notes: list[str]) -> None:
    notes += [f"Skipped {empty:,} empty row(s)."] if empty else []
    notes += [f"Skipped {repeats:,} repeat(s) of the header."] if repeats else []
