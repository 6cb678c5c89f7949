"""Whether a certificate shows what a release must meet, such as "recall>=0.8"."""

import dataclasses
import math
import re
from collections.abc import Sequence

from keras_gibbs_core.claims.risks.kinds import Side
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.printing import bullets, for_stdout

_FORM = re.compile(r"\s*([^<>=]*[^<>=\s])\s*(<=|>=)\s*(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d{1,2})?)\s*")


@dataclasses.dataclass(frozen=True)
class Expectation:
    """The true `rate` on all rows must be `side` `value`."""

    rate: str
    side: Side
    value: float

    @classmethod
    def parse(cls, text: str) -> "Expectation":
        found = _FORM.fullmatch(text) if isinstance(text, str) else None
        if found is None:
            raise ValueError(
                f"Expected a rate, <= or >=, and a number, as in 'recall>=0.8'. Received: {text!r}."
            )
        return cls(found[1], "at most" if found[2] == "<=" else "at least", float(found[3]))

    def __str__(self) -> str:
        return f"{self.rate}{'<=' if self.side == 'at most' else '>='}{self.value:g}"

    @property
    def slack(self) -> float:
        """How far past 0 the rate may be, on the side that is bounded."""
        return self.value if self.side == "at most" else -self.value

    def admits(self, value: float) -> bool:
        return value <= self.value if self.side == "at most" else value >= self.value


@dataclasses.dataclass(frozen=True, repr=False)
class Verdict:
    """True if every expectation is guaranteed. Printing it says why, with a reason for each."""

    is_met: bool
    reasons: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.is_met

    def __repr__(self) -> str:
        title = "Every expectation is shown:" if self else "Not every expectation is shown:"
        return for_stdout("\n".join(bullets(title, self.reasons)))


def judge(pairs: Sequence[tuple[Expectation, Statement]], rows: int) -> Verdict:
    is_met = all(wanted.admits(statement.bound) for wanted, statement in pairs)
    return Verdict(is_met, tuple(_reason(wanted, statement, rows) for wanted, statement in pairs))


def _reason(wanted: Expectation, statement: Statement, rows: int) -> str:
    rounding = math.ceil if statement.side == "at most" else math.floor
    guarantee = f"the guarantee is {statement.side} {rounding(statement.bound * 1e4) / 1e4:g}"
    if wanted.admits(statement.bound):
        return f"{wanted} is shown: {guarantee}."
    start = f"{wanted} is not shown: {guarantee}"
    if statement.observed is None:
        return f"{start}, since no row bears on it."
    start = f"{start}, and {statement.observed:.4g} was observed (indicator)."
    if not wanted.admits(statement.observed) or statement.observed == wanted.value:
        return f"{start} More rows are unlikely to help."
    # The allowance for chance shrinks at least as the root of the number of rows.
    ratio = (statement.bound - statement.observed) / (wanted.value - statement.observed)
    needed = max(float(f"{rows * ratio**2:.2g}"), rows + 1)
    return f"{start} About {needed:,.0f} new rows like these {rows:,} would settle it (indicator)."
