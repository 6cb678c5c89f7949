"""The error on made-up rows, each a training row moved as its nearest neighbours differ."""

from collections.abc import Iterator

import numpy as np
from sklearn.neighbors import NearestNeighbors

from keras_gibbs.indicating.perturbing import NotNumeric, require_numeric
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.mistakes import logits_and_labels
from keras_gibbs_core.bounds.margin import margins

NEIGHBOURS = 10
STEP = 0.7
COPIES = 4
MAX_ROWS = 10_000
_CHUNK_VALUES = 1 << 23


def neighbour_error(classifier: Classifier, data: Examples, seed: int) -> float:
    """The share of `made_up_rows` that the model gets wrong. It is an indicator.

    Raises:
        NotNumeric: if the inputs are not quantities, or no class has three rows.
    """
    require_numeric(classifier, data)
    wrong = [
        margins(*chunk) <= 0
        for rows in made_up_rows(data, seed)
        for chunk in classifier.map(logits_and_labels, rows)
    ]
    return float(np.concatenate(wrong).mean())


def made_up_rows(data: Examples, seed: int) -> Iterator[Examples]:
    """Yield x + 0.7 (a − b) with x's label, clipped to the data's range, a chunk at a time.

    a and b are two of x's nearest neighbours in its class, among at most `MAX_ROWS` sampled rows.
    The rows depend on the data and the seed alone, so all models are tried on the same ones.
    """
    generator = np.random.default_rng(seed)
    sample = np.sort(generator.permutation(len(data.y))[:MAX_ROWS])
    x = data.x[sample].reshape(len(sample), -1).astype(np.float32, copy=False)
    y = data.y[sample]
    triples = _triples(x, y, generator)
    low, high = x.min(axis=0), x.max(axis=0)
    # A power of two, as the classifier's own chunks are, so that none but the last is padded.
    size = 1 << max(6, (_CHUNK_VALUES // x.shape[1]).bit_length() - 1)
    for start in range(0, len(triples), size):
        own, first, second = triples[start : start + size].T
        rows = np.clip(x[own] + STEP * (x[first] - x[second]), low, high)
        yield Examples(rows.reshape(-1, *data.x.shape[1:]), y[own])


def _triples(x: np.ndarray, y: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """`COPIES` lines for each row: its number, and those of two different neighbours."""
    parts = []
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        count = min(NEIGHBOURS, len(members) - 1)
        if count < 2:
            continue
        search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x[members])
        nearest = members[search.kneighbors(return_distance=False)]
        own = np.repeat(np.arange(len(members)), COPIES)
        first = generator.integers(count, size=len(own))
        second = (first + generator.integers(1, count, size=len(own))) % count
        parts.append(np.stack([members[own], nearest[own, first], nearest[own, second]], axis=1))
    if not parts:
        raise NotNumeric("the measure needs a class with at least three rows.")
    return np.concatenate(parts)
