"""JSON Lines: an object on each line, whose keys are the columns.

The readers of pandas and pyarrow give a column one type. They would round long ids beside a null,
turn text into dates, and refuse a file for a column that no job uses.
"""

import collections
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_gibbs_core.tables import columnar, header
from keras_gibbs_core.tables.formats import Stretch, TableFile
from keras_gibbs_core.tables.options import Options, rows_at_once


def read(file: TableFile, options: Options, notes: list[str], in_parts: bool) -> Iterator[Stretch]:
    """The file is read twice, since a key may first appear on any line."""
    keys: dict[str, Any] = {}
    for count, row in enumerate(_rows(file, options, in_parts), 1):
        keys.update(row)
        header.check_width(len(keys))
        if not in_parts:
            columnar.check_size(8 * count * len(keys))
    rows = _rows(file, options, in_parts)
    while block := list(itertools.islice(rows, rows_at_once(len(keys)))):
        columns = [np.fromiter((row.get(name) for row in block), object) for name in keys]
        yield list(keys), columns, ""


def _rows(file: TableFile, options: Options, in_parts: bool) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_of_distinct_keys)
    with file.lines(options.encoding or "utf-8", in_parts) as lines:
        for number, line in enumerate(lines, 1):
            text = line.strip().lstrip("\ufeff")
            if not text:
                continue
            try:
                row = decoder.decode(text)
            except KeyError as error:
                raise ValueError(f"line {number} has the key {error} twice.") from None
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise ValueError(
                    f"line {number} is not one whole JSON object. Write an object a line, as "
                    "`to_json(path, orient='records', lines=True)` does."
                )
            yield row


def _of_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise KeyError(collections.Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found
