"""The record of seen rows in the models and certificates of releases 0.1.0 and 0.2.0.

They stored the smallest row hashes themselves. The hash is the one that is still in use.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_gibbs_core.migrations import digests
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.hashing import Fingerprint
from keras_gibbs_core.samples.premises import unseen
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import Seen, array_names

_MOST_HASHES = 4096


def of_any_release(arrays: Mapping[str, np.ndarray], prefixes: Sequence[str]) -> list[Seen]:
    """What a model stored under each prefix."""
    read = Seen.from_arrays if array_names(prefixes[0])[0] in arrays else seen_of
    return [read(arrays, prefix) for prefix in prefixes]


def seen_of(arrays: Mapping[str, np.ndarray], prefix: str) -> Seen:
    """What an older model stored under `prefix`. It stored nothing about groups."""
    seen = Seen(knows_whole_photos=True)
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


def whole_set(fingerprint: Fingerprint) -> np.ndarray:
    """All that a trained certificate in format 1 knows of its rows: a hash of the whole set."""
    return np.frombuffer(fingerprint.unordered_sha256.encode().ljust(8)[:8], "<u8")


def check_whole_set(model: Predictor, sample: Sample, labels: np.ndarray, subject: str) -> None:
    """Raise if the model of such a certificate was trained on exactly these rows."""
    known = model.history().rows
    only_sets = [
        (use, seen) for use, seen in known if seen and not (seen.filters or len(seen.hashes))
    ]
    if not only_sets:
        return
    x = model.encoding.to_matrix(sample.x) if model.encoding else containers.as_plain(sample.x)
    if np.asarray(x).dtype.kind in "biuf":
        found = whole_set(digests.labelled_fingerprint(np.asarray(x), labels))
        unseen.check_rows(unseen.History(only_sets), found, subject)
