"""The record of seen rows in the models of releases 0.1.0 and 0.2.0.

They stored the smallest row hashes themselves. The hash is the one that is still in use.
"""

from collections.abc import Mapping

import numpy as np

from keras_gibbs_core.samples.seen import Seen

_MOST_HASHES = 4096


def seen_of(arrays: Mapping[str, np.ndarray], prefix: str) -> Seen:
    """What an older model stored under `prefix`. It stored nothing about groups."""
    seen = Seen()
    if f"{prefix}_hashes" not in arrays:
        return seen
    hashes, counts, sets = (
        np.asarray(arrays[f"{prefix}_{part}"], np.uint64) for part in ("hashes", "counts", "sets")
    )
    if not (hashes.ndim == sets.ndim == 1 and hashes.shape == counts.shape):
        raise ValueError("The record of the rows that the model has seen is damaged.")
    if len(hashes) >= _MOST_HASHES:
        # The ceiling is stored when the model is saved again, so it must be no row's own hash.
        seen.ceiling = hashes.max() >> np.uint64(40) << np.uint64(40)
    seen.merge(Seen(hashes, counts, sets=sets))
    return seen
