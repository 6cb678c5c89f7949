"""The same examples several times over, as where the scores of each seed or epoch are stacked.

The labels alone choose the lag. Each control has its row's label too, so the test is a fair one.
"""

import numpy as np
import scipy  # which loads a slow subpackage only once it is used

from keras_gibbs_core import randomness
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import Pairs, Traits

_LEAST_LAG = 30  # classes may take turns, or follow the hours of a day
_NEARLY_ALL = 0.99
_ALIKE = 0.85


def check(traits: Traits) -> None:
    labels = traits.labels.ranks
    if not (lag := _lag(labels)):
        return
    by_label = np.argsort(labels, kind="stable")
    relatives, controls = by_label[:-1], by_label[1:]
    is_usable = (relatives >= lag) & (labels[relatives] == labels[controls])
    pairs = Pairs.of(relatives[is_usable] - lag, relatives[is_usable], controls[is_usable])
    if min(pairs.ratio([traits.errors]), pairs.ratio(traits.probes)) < _ALIKE:
        raise refusal(
            "independent",
            f"The labels start again after {lag:,} rows, and rows that far apart are alike, as where "
            "several passes over the same examples were joined.",
            "Pass one of the passes, or each example's id as `groups=` (--group)",
        )


def _lag(labels: np.ndarray) -> int:
    """After how many rows the labels repeat, or 0."""
    if len(labels) < 2 * _LEAST_LAG:
        return 0
    # Sorted labels are alike at every short lag, and their changes are not.
    changes = np.diff(randomness.uniforms(labels.max() + 1, "passes")[labels])
    size = scipy.fft.next_fast_len(2 * len(changes), real=True)
    likeness = scipy.fft.irfft(np.abs(scipy.fft.rfft(changes, size)) ** 2, size)
    lag = 1 + int(likeness[1 : len(labels) - _LEAST_LAG].argmax())
    repeats = np.mean(labels[lag:] == labels[:-lag]) > _NEARLY_ALL
    return lag if repeats and lag >= _LEAST_LAG else 0
