"""A random split that keeps groups whole, and that no library version can change."""

import hashlib

import numpy as np
import pandas as pd


def held_out(rows: int, groups: np.ndarray | None, share: float, seed: int | str) -> np.ndarray:
    """Flag the rows of a random `share` of the groups. Features and labels have no say."""
    codes = np.arange(rows) if groups is None else pd.factorize(groups)[0]
    units = int(codes.max()) + 1
    size = max(1, round(share * units)) if share else 0
    if size >= units:
        raise ValueError(f"{units} row(s) or group(s) are too few to hold {share:.0%} of them out.")
    lots = np.frombuffer(hashlib.shake_256(f"test/{seed}".encode()).digest(8 * units), "<u8")
    return np.isin(codes, np.argsort(lots, kind="stable")[:size])
