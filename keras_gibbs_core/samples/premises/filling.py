"""A stretch of rows whose labels were filled with one value, as recent outcomes often are."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import is_time_name
from keras_gibbs_core.samples.sample import Sample

_FALSE_ALARM = 1e-9
_ALIKE = 1.5


def check(sample: Sample, subject: str, column: np.ndarray, answers: np.ndarray) -> None:
    """Raise if a column holds one class for a long stretch, in which the model answers as usual."""
    for title, order in _orders(sample):
        if length := _filled(column[order], answers[order]):
            raise refusal(
                "labelled_at_random",
                f"{subject} hold one class for {length:,} rows on end{title}, while the model answers "
                "there as it does elsewhere. They may have been filled in where none was known.",
                "Leave out all rows of that stretch, or give them their true values",
            )


def _orders(sample: Sample) -> Iterator[tuple[str, np.ndarray | slice]]:
    """One row of each group, since a group's own rows may rightly be alike."""
    rows = slice(None) if sample.groups is None else sample.groups.first_rows()
    yield "", rows
    for name, column in sample.named_columns(lambda n: is_time_name(n) or names.may_be_time(n)):
        if column.dtype.kind in "Miuf" or column.astype(str).head(20).str.match(r"\d{4}-").all():
            order = column.iloc[rows].rank(method="first").to_numpy().argsort()
            yield f" in the order of {name!r}", np.arange(len(sample))[rows][order]


def _filled(column: np.ndarray, answers: np.ndarray) -> int:
    """The length of the longest stretch if it seems filled, and otherwise 0."""
    edges = np.flatnonzero(np.r_[True, column[1:] != column[:-1], True])
    longest = np.argmax(np.diff(edges))
    start, stop = edges[longest : longest + 2]
    length, others = int(stop - start), len(column) - int(stop - start)
    holds, differs = column == column[start], answers != column[start]
    held = np.count_nonzero(holds) - length
    if not held or length * np.log(held / others) > np.log(_FALSE_ALARM / len(column)):
        return 0
    inside = np.count_nonzero(differs[start:stop])
    # In a sorted file the answers change with the stretch, and differ from its class only by mistake.
    usual = (np.count_nonzero(differs) - inside) / others
    if not usual / _ALIKE < inside / length < usual * _ALIKE:
        return 0
    mistakes = np.count_nonzero(differs & holds)
    chance = special.bdtrc(inside - 1, mistakes, length / (length + held))
    return length if chance < _FALSE_ALARM else 0
