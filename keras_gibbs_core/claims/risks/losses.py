"""Means of a loss that the user brings: a table of costs, or a value for each row."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.kinds import Mean


@dataclasses.dataclass(frozen=True, eq=False)
class Loss:
    """A loss of your own, whose mean on new examples is bounded. Pass it in `rates=`.

    Args:
        name: what the statement is called.
        values: each row's loss, from 0 to `maximum`. It may depend only on that row.
        maximum: the most that any row's loss could ever be, fixed before the rows were seen.

    Examples:
        >>> import keras_gibbs_core as core
        >>> delay = core.Loss("delay", [0, 3] * 200, maximum=30)
        >>> cert = core.certify_predictions([0, 1] * 200, [0, 1] * 200, rates=[delay])
        >>> round(cert.bound("delay"), 1)
        1.8
    """

    name: str
    values: Any
    maximum: float = dataclasses.field(kw_only=True)


def own_loss(name: str, maximum: float) -> Mean:
    spelt = repr(name).replace("{", "{{").replace("}", "}}").replace(":", "∶")
    return Mean(
        values=lambda outcomes: [outcomes.losses[name]],
        lowest=0,
        highest=maximum,
        side="at most",
        phrase=f"has a mean {spelt} of {{bound}} on {{examples}}, if no example's is above {maximum:g}",
        unit="number",
    )


def cost(table: Sequence[Sequence[float]]) -> Mean:
    """`table` has a row for each label and a column for each answer."""
    costs = np.array(table, np.float64)

    def values(outcomes: Outcomes) -> list[np.ndarray]:
        labels = outcomes.labels
        # An answer that the table does not price, or that may be any class, may cost anything.
        is_open = outcomes.predictions.is_unsure if len(costs) > 2 else False
        return [
            np.where(is_open | (answers < 0), end[labels], costs[labels, np.maximum(answers, 0)])
            for answers in outcomes.possible
            for end in (costs.min(axis=1), costs.max(axis=1))
        ]

    return Mean(
        values=values,
        lowest=float(costs.min()),
        highest=float(costs.max()),
        side="at most",
        phrase="has a mean cost of {bound} on {examples}",
        depends_on_mix=True,
        unit="number",
    )
