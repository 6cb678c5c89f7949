"""How far a model departs from a smooth kernel classifier, on rows near the training rows.

Networks that fit the same rows differ between those rows, where there are no labels. A kernel
classifier, the teacher, supplies labels there, and its own error is known by leaving one row out.
"""

import dataclasses
import hashlib

import numpy as np
from scipy import linalg
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from keras_gibbs.indicating.perturbing import NotNumeric, require_floats
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.mistakes import logits_and_labels
from keras_gibbs_core.bounds.margin import margins

NEIGHBOURS = 10
STEP = 0.6
MADE_UP_ROWS = 20_000
MAX_ROWS = 4000
TUNING_ROWS = 1000
# The kernel's bandwidth is one of these shares of the mean squared distance between rows.
BANDWIDTHS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
RIDGES = (0.01, 0.1, 0.3, 1, 3)
_CHUNK_VALUES = 1 << 22
_CACHED_LESSONS = 16


@dataclasses.dataclass(frozen=True)
class Lesson:
    """The made-up rows x + STEP (a − b), as the row numbers (x, a, b), and the teacher's answers."""

    triples: np.ndarray
    answers: np.ndarray
    teacher_error: float


# Models are compared on the same data, so one teacher serves many. A lesson takes under 1 MB.
_lessons: dict[tuple[bytes, int], Lesson] = {}


def teacher_risk(classifier: Classifier, data: Examples, seed: int) -> float:
    """1 − (1 − e)(1 − d): e is the teacher's error, and d the model's disagreement with it.

    It is an indicator.

    Raises:
        NotNumeric: if the inputs are not floating-point quantities, or there are under three rows.
    """
    require_floats(classifier, data)
    if len(data.y) < 3:
        raise NotNumeric("the measure needs at least three rows.")
    rows = np.random.default_rng(seed).permutation(len(data.y))[:MAX_ROWS]
    x = data.x[rows].reshape(len(rows), -1).astype(np.float32, copy=False)
    encoder = encoder_of(classifier.model)
    lesson = _cached_lesson(x / encoder.spreads if encoder else x, np.asarray(data.y[rows]), seed)

    agreeing = 0
    # A power of two, as the classifier's own chunks are, so that none but the last is padded.
    size = 1 << max(6, (_CHUNK_VALUES // x.shape[1]).bit_length() - 1)
    for start in range(0, len(lesson.answers), size):
        own, first, second = lesson.triples[start : start + size].T
        made_up = (x[own] + STEP * (x[first] - x[second])).reshape(-1, *data.x.shape[1:])
        examples = Examples(made_up, lesson.answers[start : start + size])
        for chunk in classifier.map(logits_and_labels, examples):
            agreeing += int(np.sum(margins(*chunk) > 0))
    return 1 - (1 - lesson.teacher_error) * agreeing / len(lesson.answers)


def _cached_lesson(x: np.ndarray, y: np.ndarray, seed: int) -> Lesson:
    key = hashlib.sha256(x.tobytes() + y.tobytes()).digest(), seed
    lesson = _lessons.get(key) or _lesson(x, y, seed)
    if len(_lessons) >= _CACHED_LESSONS:
        _lessons.clear()
    _lessons[key] = lesson
    return lesson


def _lesson(x: np.ndarray, y: np.ndarray, seed: int) -> Lesson:
    # Centring keeps float32's digits for the differences between rows.
    distances = euclidean_distances(x - x.mean(axis=0), squared=True)
    distances /= distances.mean() or 1
    labels, classes = np.unique(y, return_inverse=True)
    targets = np.eye(len(labels))[classes]
    bandwidth, ridge = _tune(distances[:TUNING_ROWS, :TUNING_ROWS], targets[:TUNING_ROWS])
    weights, left_out = _fit(np.exp(-distances / bandwidth, dtype=np.float64), targets, ridge)

    triples = _triples(distances, np.random.default_rng([seed, 1]))
    answers = []
    for part in np.array_split(triples, -(-len(triples) * len(distances) // _CHUNK_VALUES)):
        kernel = np.exp(-_distances_of_made_up(distances, part) / bandwidth)
        answers.append((kernel @ weights.astype(np.float32)).argmax(axis=1))
    error = float(np.mean(left_out.argmax(axis=1) != classes))
    return Lesson(triples, labels[np.concatenate(answers)], error)


def _tune(distances: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """The bandwidth and ridge with the least squared error when each row in turn is left out."""
    losses = {}
    for bandwidth in BANDWIDTHS:
        values, vectors = np.linalg.eigh(np.exp(-distances / bandwidth, dtype=np.float64))
        projected = vectors.T @ targets
        for ridge in RIDGES:
            weights = vectors @ (projected / (values + ridge)[:, None])
            diagonal = np.square(vectors) @ (1 / (values + ridge))
            losses[bandwidth, ridge] = np.square(weights / diagonal[:, None]).sum()
    return min(losses, key=losses.__getitem__)


def _fit(kernel: np.ndarray, targets: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Kernel ridge regression's weights, and each row's scores in a fit that leaves it out."""
    factor = linalg.cholesky(kernel + ridge * np.eye(len(kernel)), lower=True)
    inverse_factor, _ = linalg.lapack.dtrtri(factor, lower=True)
    weights = inverse_factor.T @ (inverse_factor @ targets)
    diagonal = np.square(inverse_factor).sum(axis=0)
    return weights, targets - weights / diagonal[:, None]


def _triples(distances: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each row in turn, with two different ones of its nearest neighbours, of any class."""
    count = min(NEIGHBOURS, len(distances) - 1)
    search = NearestNeighbors(n_neighbors=count, metric="precomputed").fit(distances)
    nearest = search.kneighbors(return_distance=False)
    own = np.arange(MADE_UP_ROWS) % len(distances)
    first = generator.integers(count, size=len(own))
    second = (first + generator.integers(1, count, size=len(own))) % count
    return np.stack([own, nearest[own, first], nearest[own, second]], axis=1)


def _distances_of_made_up(distances: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """Squared distances to the sample. They follow from those within it, with no matrix product."""
    own, first, second = triples.T
    shift = distances[own, second] - distances[own, first] + STEP * distances[first, second]
    return distances[own] + STEP * (distances[first] - distances[second] + shift[:, None])
