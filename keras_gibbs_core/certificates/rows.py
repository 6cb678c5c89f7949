"""Which rows a certificate counts, and the hashes of arrays and records."""

import hashlib
import json
import warnings
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core import randomness
from keras_gibbs_core.certificates.record import Fingerprint, Record

_FEW_GROUPS = 20


def group_codes(groups: Any, rows: int) -> np.ndarray | None:
    """Number the groups in the order in which they first appear."""
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"Expected `groups` of shape ({rows},). Received: shape {groups.shape}.")
    codes = pd.factorize(groups.reshape(-1))[0]
    if (codes < 0).any():
        raise ValueError(f"`groups` has no value in row {int(np.argmin(codes))}.")
    return codes.astype(np.int64)


def split(
    rows: int, codes: np.ndarray | None, seed: int, reserved: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return all rows of `reserved` random groups, and one random row of each other group.

    Without `codes` each row is a group. Neither features nor labels have any say.
    """
    codes = np.arange(rows) if codes is None else codes
    groups = np.unique(codes)
    is_reserved = np.isin(
        codes, groups[randomness.permutation(len(groups), "split", seed)[:reserved]]
    )
    order = randomness.permutation(rows, "row", seed)
    chosen = order[np.unique(codes[order], return_index=True)[1]]
    return np.flatnonzero(is_reserved), np.sort(chosen[~is_reserved[chosen]])


def take(x: Any, rows: np.ndarray) -> Any:
    """The sorted, distinct `rows` of an array or table, without a copy if that is all of them."""
    if len(rows) == len(x):
        return x
    return x.iloc[rows] if isinstance(x, pd.DataFrame) else x[rows]


def warn_about_groups(record: Record) -> None:
    """Warn where `groups=` seems to have been meant otherwise, or hides a higher error."""
    if not record.grouped:
        return
    if record.n < _FEW_GROUPS and record.data.rows >= 2 * record.n:
        warnings.warn(
            f"Only {record.n} of the {record.data.rows:,} rows were counted, one for each group. "
            "Groups are for rows that depend on each other, such as one customer's. For a guarantee "
            "within each subgroup, such as a gender or region, use `by=` (--by).",
            stacklevel=3,
        )
    if record.row_error is not None and record.row_error > record.error_bound:
        warnings.warn(
            f"The model errs on {record.row_error:.2%} of all rows (indicator), which is above the "
            "guarantee. The guarantee counts every group equally, and the large groups are harder.",
            stacklevel=3,
        )


def warn_if_misaligned(**columns: Any) -> None:
    """Rows are paired by position. Warn where pandas indexes would pair them otherwise."""
    indexes = {
        name: column.index
        for name, column in columns.items()
        if isinstance(column, pd.DataFrame | pd.Series)
    }
    names = list(indexes)
    for name in names[1:]:
        first, other = indexes[names[0]], indexes[name]
        if len(first) == len(other) and not first.equals(other) and first.isin(other).all():
            warnings.warn(
                f"`{names[0]}` and `{name}` have the same index in different orders. Rows are paired "
                "by position, so the guarantee is void unless that is what you mean.",
                stacklevel=3,
            )


def labelled_digests(x: np.ndarray, y: np.ndarray) -> list[bytes]:
    """SHA-256 of each row's values, as little-endian float32, and its class number."""
    return [
        hashlib.sha256(
            np.ascontiguousarray(row, "<f4").tobytes() + label.to_bytes(8, "little")
        ).digest()
        for row, label in zip(x, y.tolist(), strict=True)
    ]


def fingerprint(digests: list[bytes]) -> Fingerprint:
    in_order = hashlib.sha256(b"".join(digests)).hexdigest()
    unordered = hashlib.sha256(b"".join(sorted(digests))).hexdigest()
    return Fingerprint(len(digests), in_order, unordered)


def majority_error(y: np.ndarray) -> float:
    """The observed error of always answering the commonest class."""
    return 1 - int(np.bincount(y).max()) / len(y)


def array_hash(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        digest.update(f"{little.dtype.str}{list(little.shape)}".encode())
        digest.update(np.ascontiguousarray(little).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def json_hash(value: Any) -> str:
    return hashlib.sha256(
        json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()
