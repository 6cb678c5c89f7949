"""A new model's rate minus an old one's, on the same rows."""

import functools

import numpy as np

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.kinds import Mean, Share

# The rates whose condition does not depend on the answers, each with its name in a claim.
COMPARED = {
    "error": "an error",
    "recall": "a recall",
    "false_positive_rate": "a false-positive rate",
    "cost": "a mean cost",
}
SUFFIX = "_difference"


def difference(name: str, risk: Share | Mean) -> Mean:
    def own_values(outcomes: Outcomes) -> list[np.ndarray]:
        if isinstance(risk, Mean):
            return risk.values(outcomes)
        return [happens.astype(np.int8) for _, happens in risk.cases(outcomes)]

    def values(outcomes: Outcomes) -> list[np.ndarray]:
        assert outcomes.old is not None
        new = own_values(outcomes)
        old = [each for variant in outcomes.old.as_new(outcomes) for each in own_values(variant)]
        return [
            functools.reduce(np.maximum, new) - functools.reduce(np.minimum, old),
            functools.reduce(np.minimum, new) - functools.reduce(np.maximum, old),
        ]

    span = risk.highest - risk.lowest if isinstance(risk, Mean) else 1
    return Mean(
        values=values,
        lowest=-span,
        highest=span,
        condition=risk.condition,
        side=risk.side,
        phrase=f"has {COMPARED[name]} on {{examples}} {{bound}} the old model's",
        needs=risk.needs | {"old"},
        depends_on_mix=risk.depends_on_mix,
        unit="number" if isinstance(risk, Mean) else "points",
    )
