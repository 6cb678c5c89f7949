"""Refusing rows that a model is known to depend on. The guard is a help, and no part of a proof."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from keras_gibbs_core.certificates.record import Fingerprint, Record
from keras_gibbs_core.features.table import UNKNOWN
from keras_gibbs_core.predictors.predictor import Runner
from keras_gibbs_core.samples.seen import Sketch

SKETCH_ARRAYS = ("seen_hashes", "seen_counts", "seen_sets")


class SeenDataError(ValueError):
    """The model is known to depend on the rows that were to be held out."""


def is_telling(runner: Runner, x: Any, rows: int) -> np.ndarray:
    """Which rows can be recognized. All categories that a table model does not know look alike."""
    if runner.encoding is None:
        return np.ones(rows, bool)
    is_category = np.array(list(runner.encoding.is_category.values()))
    return ~(runner.inputs(x)[:, is_category] == UNKNOWN).any(axis=1)


def refuse_seen_rows(
    runner: Runner,
    hashes: np.ndarray,
    telling: np.ndarray,
    fingerprint: Callable[[], Fingerprint | None],
    subject: str,
) -> None:
    """Raise if the model depends on these rows, and warn if a few of them are known to it.

    `fingerprint` gives their hash as a trained certificate in format 1 has it.
    """
    for sketch, use in runner.seen():
        is_whole_set = hashes.sum() in sketch.sets
        if not len(sketch.hashes) and len(sketch.sets) and (found := fingerprint()):
            is_whole_set = _set_hash(found) in sketch.sets
        if is_whole_set or (telling.any() and sketch.overlaps_hashes(hashes[telling])):
            raise SeenDataError(
                f"{subject} was {use} these rows, or many of them, so a held-out guarantee would be "
                "false. Pass rows that it never saw, or use `train_compressed`."
            )
        if count := sketch.surprises(hashes[telling]):
            warnings.warn(
                f"{subject} was {use} at least {count} of these rows. Unless they recur by chance, "
                "the guarantee is void.",
                stacklevel=4,
            )


def sketch_arrays(inputs: np.ndarray) -> dict[str, np.ndarray]:
    """What a trained certificate stores, so that its model knows its rows after loading."""
    sketch = Sketch()
    sketch.add(inputs)
    return dict(zip(SKETCH_ARRAYS, (sketch.hashes, sketch.counts, sketch.sets), strict=True))


def stored_sketch(record: Record, arrays: Mapping[str, np.ndarray]) -> Sketch:
    """The rows of a trained certificate. Format 1 has only the hash of the whole set."""
    if SKETCH_ARRAYS[0] in arrays:
        return Sketch(*(arrays[name] for name in SKETCH_ARRAYS))
    return Sketch(sets=np.array([_set_hash(record.data)]))


def _set_hash(fingerprint: Fingerprint) -> np.uint64:
    return np.frombuffer(fingerprint.unordered_sha256.encode().ljust(8)[:8], "<u8")[0]
