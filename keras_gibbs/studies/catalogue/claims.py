"""A claim as comparisons between runs.

A comparison holds (+1) or is reversed (−1) only when the seeds of its two sides do not overlap.
A claim is reproduced if all its comparisons hold, and contradicted if one is reversed.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs.studies.engine.tables import StudyTables


@dataclasses.dataclass(frozen=True)
class Claim:
    text: str
    comparisons: Sequence[int]
    evidence: str

    @property
    def verdict(self) -> str:
        if -1 in self.comparisons:
            return "contradicted"
        return "reproduced" if set(self.comparisons) == {1} else "inconclusive"


def below(low: Any, high: Any) -> int:
    """+1 if every value of `low` is below every value of `high`, −1 if above, else 0."""
    low, high = np.asarray(low), np.asarray(high)
    return int(low.max() < high.min()) - int(low.min() > high.max())


def spread(values: Any) -> str:
    return f"{np.mean(values):.4g} ({np.min(values):.4g} to {np.max(values):.4g})"


def final(tables: StudyTables, column: str, by: str = "arm") -> dict[Any, np.ndarray]:
    return {name: group.to_numpy() for name, group in tables.runs.groupby(by, sort=False)[column]}


def ordered(text: str, values: dict[Any, np.ndarray], pairs: Sequence[tuple[Any, Any]]) -> Claim:
    shown = list(values) if len(values) <= 5 else list(values)[::6]
    evidence = "; ".join(f"{name}: {spread(values[name])}" for name in shown)
    return Claim(text, [below(values[low], values[high]) for low, high in pairs], evidence)
