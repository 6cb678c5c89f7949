"""Images and texts that are nearly copies, as a JPEG that was saved again or a retweet is.

No single pixel or word shows it, so each row becomes a unit vector. A row is a near copy if a few
others are very close to it, and the next is far away.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads a slow subpackage only once it is used

from keras_gibbs_core.samples import containers, fields
from keras_gibbs_core.samples.premises import names, near_copies
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import Traits, shuffled
from keras_gibbs_core.samples.sample import Sample

_LEAST_ROWS = 100
_MOST_ROWS = 20_000
_MOST_CENTRES = 500
_CENTRES_AT_ONCE = 100
_NEIGHBOURS = 16
# An image has at least this many values, of this many levels. Only so many of them are read.
_LEAST_VALUES = 64
_LEAST_LEVELS = 32
_MOST_VALUES = 1024
_AXES = 64
_LEAST_WORDS = 5
_MOST_CHARACTERS = 400
_MOST_TEXTS = 2
# Rounding leaves copies this far apart, and no near copy is farther than the second distance.
_NEAREST, _FARTHEST = 0.02, 0.6
# A larger share of a class is one of its usual forms.
_MOST_OF_A_CLASS = 0.1
_MANY = 0.1
_LEAST_COUNT = 20
_NEARLY_ALL = 0.9


def check(traits: Traits, sample: Sample) -> None:
    if len(traits) < _LEAST_ROWS:
        return
    rows = traits.rows[shuffled(len(traits))[:_MOST_ROWS]]
    for kind, kept, vectors in itertools.chain(_images(sample, rows), _texts(sample, rows)):
        if len(kept) >= _LEAST_ROWS and _has_many_copies(vectors, sample.labels.codes[kept]):
            raise refusal(
                "independent",
                f"Many {kind} are nearly copies of others with the same label, as after augmentation, "
                "or where one was saved or sent several times.",
                "Name each row's original with `groups=` (--group), or keep one row of each, and "
                "keep its copies out of the training rows too",
            )


def _images(sample: Sample, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, Any]]:
    """Each wide array, in a form that neither brightness nor contrast changes."""
    for block in () if sample.is_recorded else sample.blocks:
        if block.is_text or block.width < _LEAST_VALUES:
            continue
        generator = np.random.Generator(np.random.Philox(0))
        places = np.sort(generator.permutation(block.width)[:_MOST_VALUES])
        index = np.unravel_index(places, block.values.shape[1:])
        if len(np.unique(block.values[(rows[:_LEAST_ROWS, None], *index)])) < _LEAST_LEVELS:
            continue
        axes = generator.normal(size=(len(places), _AXES)).astype(np.float32)
        axes -= axes.mean(axis=0)
        parts = np.array_split(rows, math.ceil(len(rows) / _MOST_CENTRES))
        cells = (block.values[(part[:, None], *index)].astype(np.float32) for part in parts)
        points = np.concatenate([_directions(np.nan_to_num(each) @ axes) for each in cells])
        is_first = ~pd.DataFrame(points).duplicated().to_numpy()  # `copies` judges exact ones
        yield "images or arrays", rows[is_first], points[is_first]


def _directions(points: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(points / np.linalg.norm(points, axis=1, keepdims=True))


def _texts(sample: Sample, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, Any]]:
    columns = [column for _, column in sample.named_columns(lambda name: True)]
    if not sample.is_recorded and any(each.is_text and not each.name for each in sample.blocks):
        inputs = containers.inputs_of(sample.x, len(sample))
        columns += [each for each in map(fields.as_column, inputs) if each is not None]
    for column in itertools.islice(filter(_is_prose, columns), _MOST_TEXTS):
        texts = pd.Series(column.iloc[rows].to_numpy(object), rows).dropna().drop_duplicates()
        yield "texts", texts.index.to_numpy(), _phrases(texts)


def _is_prose(column: pd.Series) -> bool:
    texts = names.texts(column)
    is_varied = len(set(texts)) > len(texts) / 2
    return is_varied and np.median([len(text.split()) for text in texts]) >= _LEAST_WORDS


def _phrases(texts: pd.Series) -> Any:
    """Pairs of words, of which rare ones weigh more. Numbers, links and handles are left out."""
    pairs = texts.map(_word_pairs).reset_index(drop=True).explode().dropna()
    codes, _ = pd.factorize(pairs)
    counts = np.bincount(codes, minlength=1)
    # A pair that no other text has may be a user's name, and says little about a copy.
    weights = np.log(len(texts) / counts.clip(1)) * np.where(counts > 1, 1, 0.5)
    rows = pairs.index.to_numpy()
    lengths = np.sqrt(np.bincount(rows, weights[codes] ** 2, len(texts))).clip(_NEAREST)
    cells = (weights[codes] / lengths[rows], (rows, codes))
    return scipy.sparse.csr_matrix(cells, (len(texts), len(counts)))


def _word_pairs(text: Any) -> list[str]:
    tokens = str(text)[:_MOST_CHARACTERS].lower().split()
    plain = (token.strip(".,;:!?()\"'") for token in tokens)
    words = [token for token in plain if token.replace("'", "").isalpha()]
    return list(dict.fromkeys(map(" ".join, itertools.pairwise(words))))


def _has_many_copies(vectors: Any, labels: np.ndarray) -> bool:
    count = min(len(labels), _MOST_CENTRES)
    places, distances = _nearest(vectors, count)
    gap = near_copies.least_gap(distances)
    is_gap = (distances[:, 1:] > gap * distances[:, :-1]) & (distances[:, :-1] < _FARTHEST)
    is_small = is_gap.argmax(axis=1) + 1 < _MOST_OF_A_CLASS * np.bincount(labels)[labels[:count]]
    is_copy = is_gap.any(axis=1) & is_small
    if is_copy.sum() < max(_LEAST_COUNT, _MANY * count):
        return False
    return bool(np.mean(labels[places[is_copy]] == labels[:count][is_copy]) > _NEARLY_ALL)


def _nearest(vectors: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the first vectors, the place of its nearest other, and the distances of a few."""
    places, closest = [], []
    for start in range(0, count, _CENTRES_AT_ONCE):
        centres = np.arange(start, min(start + _CENTRES_AT_ONCE, count))
        cosines = vectors[centres] @ vectors.T
        cosines = cosines.toarray() if scipy.sparse.issparse(cosines) else cosines
        cosines[centres - start, centres] = -1
        places.append(cosines.argmax(axis=1))
        closest.append(np.sort(np.partition(-cosines, _NEIGHBOURS)[:, :_NEIGHBOURS]))
    distances = np.sqrt((2 + 2 * np.concatenate(closest)).clip(_NEAREST**2))
    return np.concatenate(places), distances
