"""Hashes that tie a held-out certificate to its rows, for any input that a model may take.

A cell is hashed by what it says and not by its type, so a table hashes alike whether its whole
numbers come as integers, floats or text.
"""

import hashlib
import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates.record import Fingerprint
from keras_gibbs_core.tables.meaning import USUAL_MISSING, word

DIGEST = np.dtype("V32")
_TRUTHS = {"false": "0", "true": "1"}
MANY_REPEATS = 0.05
_FEW_VALUES = 100


def inputs_of(x: Any, rows: int) -> list[Any]:
    """The separate inputs in `x`. A list with an entry for each row is one input."""
    if isinstance(x, Mapping):
        return [part for name in sorted(x, key=str) for part in inputs_of(x[name], rows)]
    if isinstance(x, list | tuple) and len(x) != rows and all(map(_has_rows, x)):
        return [part for each in x for part in inputs_of(each, rows)]
    return [x]


def _has_rows(x: Any) -> bool:
    return len(getattr(x, "shape", ())) > 0 or isinstance(x, list | tuple)


def row_count(x: Any) -> int:
    if not _has_rows(x):
        raise ValueError(f"Expected `x` to hold rows. Received: {type(x).__name__}.")
    return len(x) if isinstance(x, list | tuple) else int(x.shape[0])


def blocks_of(x: Any, rows: int) -> list[np.ndarray]:
    """`x` as arrays with an entry a row, each of numbers or of digests."""
    blocks = []
    for part in inputs_of(x, rows):
        if row_count(part) != rows:
            raise ValueError(f"The features have {row_count(part):,} rows and `y` has {rows:,}.")
        blocks += _blocks_of_input(part)
    return blocks


def _blocks_of_input(x: Any) -> list[np.ndarray]:
    if hasattr(x, "tocsr"):
        return [_sparse_digests(x)]
    if not isinstance(x, pd.DataFrame | pd.Series):
        x = x.to_list() if hasattr(x, "ragged_rank") else x
        is_array = not isinstance(x, list | tuple) or _is_rectangular(x)
        array = np.asarray(x) if is_array else pd.Series(list(x), dtype=object).to_numpy()
        if array.dtype.kind in "biuf":
            return [array]
        x = array.reshape(len(array), -1)
    return [_column_block(column) for _, column in pd.DataFrame(x).items()]


def _is_rectangular(rows: Any) -> bool:
    """Text is left out, since NumPy would pad every row to the longest."""
    return not isinstance(rows[0], str | bytes) and len({np.shape(row) for row in rows}) == 1


def _column_block(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, cells = pd.factorize(column.map(_hashable, na_action="ignore"))
    words = ["" if (text := word(cell)) in USUAL_MISSING else text for cell in cells] + [""]
    numbers = pd.to_numeric(pd.Series([_TRUTHS.get(text, text) for text in words]), "coerce")
    if (numbers.notna() | (pd.Series(words) == "")).all():
        return numbers.to_numpy(np.float64, na_value=np.nan)[codes]
    return _as_array([_sha256(text.encode(errors="surrogatepass")) for text in words])[codes]


def _hashable(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    if hasattr(cell, "__array__") and np.ndim(cell):
        cell = np.asarray(cell).tolist()
    is_nested = isinstance(cell, list | tuple | dict)
    return json.dumps(cell, sort_keys=True, default=str) if is_nested else cell


def _sparse_digests(matrix: Any) -> np.ndarray:
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    columns = np.split(matrix.indices.astype("<i8"), matrix.indptr[1:-1])
    values = np.split(matrix.data.astype("<f4"), matrix.indptr[1:-1])
    pairs = zip(columns, values, strict=True)
    return _as_array([_sha256(where.tobytes() + what.tobytes()) for where, what in pairs])


def _sha256(content: Any) -> bytes:
    return hashlib.sha256(content).digest()


def _as_array(digests: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(digests), DIGEST)


def _as_bytes(block: np.ndarray) -> np.ndarray:
    if block.dtype != DIGEST:
        with np.errstate(over="ignore"):
            block = block.astype("<f4") + 0  # one zero
        block[np.isnan(block)] = np.nan  # and one NaN
    return np.ascontiguousarray(block).reshape(len(block), -1).view(np.uint8)


def row_digests(blocks: list[np.ndarray]) -> np.ndarray:
    """SHA-256 of each row's numbers, as little-endian float32, and the digests of its text."""
    digests: list[bytes] = []
    step = max(1, (1 << 22) // sum(block[:1].size for block in blocks))
    for start in range(0, len(blocks[0]), step):
        chunk = np.concatenate([_as_bytes(block[start : start + step]) for block in blocks], axis=1)
        digests += map(_sha256, chunk)
    return _as_array(digests)


def canonical_order(digests: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An order of the rows that does not depend on the order in which they came."""
    return np.lexsort((labels, np.ascontiguousarray(digests).view("S32")))


def fingerprint(digests: np.ndarray | None, labels: np.ndarray) -> Fingerprint:
    """Hash the rows' digests and then their class numbers. Recorded predictions have no digests."""
    if digests is None:
        counts = np.bincount(labels).astype("<i8")
        return Fingerprint(len(labels), _hex(labels.astype("<i4")), _hex(counts))
    order = canonical_order(digests, labels)
    numbers = labels.astype("<i4")
    return Fingerprint(len(labels), _hex(digests, numbers), _hex(digests[order], numbers[order]))


def _hex(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()


def warn_about_repeats(digests: np.ndarray, blocks: list[np.ndarray], counted: np.ndarray) -> None:
    """Warn if counted rows repeat far more than coarse columns explain."""
    repeats = unexplained_repeats(digests, blocks, counted)
    if repeats:
        warnings.warn(
            f"{repeats:,} of the {len(counted):,} counted rows repeat another. If they are copies and "
            "not independent draws, the guarantee is void: pass `groups=`. None was removed.",
            stacklevel=4,
        )


def unexplained_repeats(digests: np.ndarray, blocks: list[np.ndarray], counted: np.ndarray) -> int:
    """How many counted rows repeat another, or 0 if they are few or coarse columns explain them."""
    repeats = _repeats(digests[counted])
    if repeats <= MANY_REPEATS * len(counted):
        return 0
    by_chance = 0
    if sum(block[:1].size for block in blocks) > 1:
        generator = np.random.default_rng(0)
        shuffled = [generator.permuted(block[counted], axis=0) for block in blocks]
        by_chance = _repeats(row_digests(shuffled))
    elif blocks and len(counted) - repeats <= _FEW_VALUES:
        by_chance = repeats
    return repeats if repeats - 2 * by_chance > MANY_REPEATS * len(counted) else 0


def _repeats(digests: np.ndarray) -> int:
    return len(digests) - len(np.unique(np.ascontiguousarray(digests).view("S32")))
