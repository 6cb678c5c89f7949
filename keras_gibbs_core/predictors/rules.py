"""From probabilities to answers. Each rule is written once, for NumPy and for `keras.ops`.

`xp` is either of those. `p` has a row for each example and a column for each class.
"""

import math
from typing import Any, ClassVar

from keras_gibbs_core.predictors.predictions import ABSTAINS
from keras_gibbs_core.records import Fraction, Strict

_RULED_OUT = -1e9


class Rule(Strict, frozen=True, tag_field="kind"):
    """How a model's outputs become its answer."""

    # Whether an answer can differ from the model's own.
    CHANGES_ANSWERS: ClassVar[bool] = False

    def phrase(self, positive: str) -> str:
        """What the model does, to follow "this exact model" in a claim."""
        return ""


class Largest(Rule, frozen=True, tag="largest"):
    """The model's own answer, which is its highest score."""


class CutOff(Rule, frozen=True):
    """A rule that compares a value with `cut`."""

    CHANGES_ANSWERS: ClassVar[bool] = True

    cut: Fraction

    def value(self, p: Any, positive: Any, xp: Any) -> Any:
        """What is compared: a value for each row, or for each row and class."""
        raise NotImplementedError

    def passes(self, value: Any) -> Any:
        return value >= self.cut

    def answers(self, own: Any, passes: Any, positive: Any, xp: Any) -> Any:
        raise NotImplementedError

    def ranked(self, log_p: Any, positive: Any, xp: Any) -> Any:
        """Scores whose highest is the answer, for a model file that can only give scores."""
        raise NotImplementedError


class Threshold(CutOff, frozen=True, tag="threshold"):
    """Of two classes, answer the positive one where its probability is above `cut`."""

    def phrase(self, positive: str) -> str:
        return f"answering {positive} above probability {self.cut}"

    def value(self, p: Any, positive: Any, xp: Any) -> Any:
        return p[:, positive]

    def passes(self, value: Any) -> Any:
        return value > self.cut

    def answers(self, own: Any, passes: Any, positive: Any, xp: Any) -> Any:
        return passes if positive else xp.logical_not(passes)

    def ranked(self, log_p: Any, positive: Any, xp: Any) -> Any:
        columns = [log_p[:, 0], log_p[:, 1]]
        columns[positive] = columns[positive] - math.log(self.cut / (1 - self.cut))
        return xp.stack(columns, axis=1)


class Abstain(CutOff, frozen=True, tag="abstain"):
    """Abstain where the largest probability is below `cut`."""

    def phrase(self, positive: str) -> str:
        return f"abstaining below a confidence of {self.cut}"

    def value(self, p: Any, positive: Any, xp: Any) -> Any:
        return xp.max(p, axis=1)

    def answers(self, own: Any, passes: Any, positive: Any, xp: Any) -> Any:
        return xp.where(passes, own, xp.full_like(own, ABSTAINS))

    def ranked(self, log_p: Any, positive: Any, xp: Any) -> Any:
        """One more column, the last, stands for no answer."""
        return xp.concatenate([log_p, xp.full_like(log_p[:, :1], math.log(self.cut))], axis=1)


class ShortList(CutOff, frozen=True, tag="short_list"):
    """List the model's own answer, and every class whose probability reaches `cut`."""

    CHANGES_ANSWERS: ClassVar[bool] = False

    def phrase(self, positive: str) -> str:
        return f"listing its answer and every class with a probability of at least {self.cut}"

    def value(self, p: Any, positive: Any, xp: Any) -> Any:
        return p

    def answers(self, own: Any, passes: Any, positive: Any, xp: Any) -> Any:
        return own

    def listed(self, own: Any, p: Any, xp: Any) -> Any:
        """For each row and class, whether the class is on the list."""
        is_own = xp.equal(own[:, None], xp.arange(p.shape[1], dtype=own.dtype))
        return xp.logical_or(is_own, self.passes(p))

    def ranked(self, log_p: Any, positive: Any, xp: Any) -> Any:
        is_listed = self.listed(xp.argmax(log_p, axis=1), xp.exp(log_p), xp)
        return xp.where(is_listed, log_p, xp.full_like(log_p, _RULED_OUT))


AnyRule = Largest | Threshold | Abstain | ShortList
