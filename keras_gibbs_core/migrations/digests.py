"""The fingerprints of formats 1 and 2."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.hashing import Fingerprint
from keras_gibbs_core.tables.meaning import USUAL_MISSING, word

DIGEST = np.dtype("V32")
_TRUTHS = {"false": "0", "true": "1"}


def labelled_fingerprint(x: np.ndarray, labels: np.ndarray) -> Fingerprint:
    """That of format 1, and of PAC-Bayes in format 2: each row as float32, and its class number."""
    return _labelled((np.ascontiguousarray(row, "<f4").tobytes() for row in x), labels)


def frame_fingerprints(x: pd.DataFrame, labels: np.ndarray) -> Iterator[Fingerprint]:
    """Format 1 hashed a function's frame as JSON, where 1 and 1.0 differ, so each is tried."""
    table = x[sorted(x.columns, key=str)]
    numeric = table.select_dtypes("number")
    whole = [name for name, column in numeric.items() if (column % 1 == 0).all()]
    for kind in (None, "int64", "float64"):
        cells = (table if kind is None else table.astype(dict.fromkeys(whole, kind))).astype(object)
        rows = cells.where(cells.notna(), None).to_numpy().tolist()
        yield _labelled((json.dumps(row, default=str).encode() for row in rows), labels)


def _labelled(rows: Iterable[bytes], labels: np.ndarray) -> Fingerprint:
    pairs = zip(rows, labels.tolist(), strict=True)
    digests = [_sha256(row + label.to_bytes(8, "little")) for row, label in pairs]
    hashes = (_sha256(b"".join(each)).hex() for each in (digests, sorted(digests)))
    return Fingerprint(len(digests), *hashes)


def fingerprint(digests: np.ndarray | None, labels: np.ndarray, is_ordered: bool) -> Fingerprint:
    """That of format 2: the rows' digests and then their class numbers. Predictions have no digests."""
    numbers = labels.astype("<i4")
    if digests is None:
        return Fingerprint(len(labels), _hex(numbers), _hex(np.bincount(labels).astype("<i8")))
    order = np.lexsort((labels, np.ascontiguousarray(digests).view("S32")))
    unordered = _hex(digests[order], numbers[order])
    return Fingerprint(len(labels), _hex(digests, numbers) if is_ordered else unordered, unordered)


def row_digests(x: Any, rows: int) -> np.ndarray:
    """SHA-256 of each row's numbers, as little-endian float32, and the digests of its text."""
    blocks = [block for part in _inputs(x, rows) for block in _blocks_of_input(part)]
    digests: list[bytes] = []
    step = max(1, (1 << 22) // sum(block[:1].size for block in blocks))
    for start in range(0, rows, step):
        chunk = np.concatenate([_as_bytes(block[start : start + step]) for block in blocks], axis=1)
        digests += map(_sha256, chunk)
    return _as_array(digests)


def _inputs(x: Any, rows: int) -> list[Any]:
    """The separate inputs in `x`. A list with an entry for each row is one input."""
    if isinstance(x, Mapping):
        return [part for name in sorted(x, key=str) for part in _inputs(x[name], rows)]
    if isinstance(x, list | tuple) and len(x) != rows:
        return [part for each in x for part in _inputs(each, rows)]
    return [x.get_data() if hasattr(x, "get_data") else containers.as_plain(x)]


def _blocks_of_input(x: Any) -> list[np.ndarray]:
    if hasattr(x, "tocsr"):
        return [_sparse_digests(x)]
    if not isinstance(x, pd.DataFrame | pd.Series):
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


def _hex(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
