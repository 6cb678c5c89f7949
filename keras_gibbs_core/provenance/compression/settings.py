"""The fixed list of settings and stopping rounds. δ is divided by its length."""

import dataclasses
from typing import Literal

Kind = Literal["images", "numbers", "table"]

OPENING = 8  # different inputs that the first round picks by their hash
MAX_PICKS = 6000  # the learner's memory grows with the square of this
MAX_CLASSES = 1000
_MAX_ROUNDS = 150


@dataclasses.dataclass(frozen=True)
class Setting:
    """One way to pick rows and fit a model.

    Attributes:
        sharpness: the kernel is exp(−sharpness · squared distance / its mean among the picks).
        ridge: added to the kernel's diagonal.
        choice: a round looks at about this many wrong rows for each that it picks.
        step: how far a new pick's target moves from the model's scores towards its label.
        taper: the lower it is, the less the last rounds count in the final model.
        by_column: whether each column of an array gets its own scale, or all share one.
    """

    sharpness: float
    ridge: float
    choice: int
    step: float
    taper: float
    by_column: bool = False


_SHARED_SCALE = {
    "clean-wide": Setting(0.25, 0.01, choice=4, step=0.6, taper=4.0),
    "clean-medium": Setting(1.0, 0.05, choice=4, step=0.6, taper=4.0),
    "clean-narrow": Setting(2.0, 0.03, choice=4, step=0.6, taper=4.0),
    "clean-narrowest": Setting(4.0, 0.05, choice=4, step=0.6, taper=4.0),
    "mixed-medium": Setting(1.0, 0.15, choice=3, step=1.0, taper=2.0),
    "mixed-narrow": Setting(2.0, 0.3, choice=2, step=1.0, taper=2.0),
    "noisy-wide": Setting(0.15, 1.0, choice=1, step=1.0, taper=1.5),
    "noisy-medium": Setting(0.4, 2.0, choice=1, step=1.0, taper=1.5),
}
_OWN_SCALES = {
    f"{name}-by-column": dataclasses.replace(setting, by_column=True)
    for name, setting in _SHARED_SCALE.items()
}


def settings_for(kind: Kind) -> dict[str, Setting]:
    """The settings by name. Pixels always share a scale, and a table's columns never do."""
    return _SHARED_SCALE | _OWN_SCALES if kind == "numbers" else dict(_SHARED_SCALE)


def quota(picks: int) -> int:
    """How many of the worst rows a round picks after this many picks."""
    return max(1, picks // 20)


def stopping_rounds(n: int) -> range:
    """Every second round, until full rounds would have picked all n rows."""
    picks = OPENING
    rounds = 0
    while picks < n and rounds < _MAX_ROUNDS:
        picks += 1 + quota(picks)
        rounds += 1
    return range(0, rounds + 1, 2)


def list_length(kind: Kind, n: int) -> int:
    """The number of pairs of a setting and a stopping round."""
    return len(settings_for(kind)) * len(stopping_rounds(n))
