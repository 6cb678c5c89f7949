"""The bounds to expect of an audit, which are indicators."""

import numpy as np
import pandas as pd

from keras_gibbs_core.provenance.audit import drawing, judging, rates
from keras_gibbs_core.provenance.audit.parts import Part, losses_of
from keras_gibbs_core.provenance.audit.pool import Pool

_ROWS_LOOKED_AT = 20_000


def basis(pool: Pool) -> str | None:
    """What stands in for the labels in the expected bounds, if anything can."""
    if pool.judge is not None:
        return "the judge is right"
    has_probabilities = pool.scores is not None and pool.scores.give_probabilities
    return "the model's probabilities are right" if has_probabilities else None


def bounds(pool: Pool, budget: int) -> pd.DataFrame:
    parts = drawing.allotted(pool, budget)
    best = rates.stated(pool, parts, [_typical(part, 0.0) for part in parts])
    rows = [(each.rate, each.subgroup, each.side, each.bound) for each in best]
    table = pd.DataFrame(rows, columns=["rate", "subgroup", "side", "flawless"])
    if basis(pool) is None:
        return table.assign(expected=np.nan)
    found = [_typical(part, _share_of_mistakes(pool, part) if part.draws else 0) for part in parts]
    return table.assign(expected=[each.bound for each in rates.stated(pool, parts, found)])


def _typical(part: Part, mistakes: float) -> tuple[np.ndarray, np.ndarray]:
    """Draws that hold this share of mistakes. A judge's contradictions are drawn more often."""
    places = (np.arange(part.draws) + 0.5) / max(1, part.draws)
    contradicted = judging.chance(part.judged)
    mistakes *= contradicted / part.judged if part.judged else 1
    return np.where(places < mistakes, 1, part.least_loss), places < contradicted


def _share_of_mistakes(pool: Pool, part: Part) -> float:
    rows = part.rows[:: -(-len(part.rows) // _ROWS_LOOKED_AT)]
    if pool.judge is not None:
        loss = losses_of(pool, part.region, rows, pool.judge[rows]).mean()
        return float(loss - part.least_loss) / (1 - part.least_loss)
    assert pool.scores is not None
    p = pool.scores.probabilities(rows)
    if part.region in ("flagged", "unflagged"):
        positive = float(p[:, pool.plan.positive_position].mean())
        return positive if part.region == "unflagged" else 1 - positive
    answers = pool.answers[rows]
    return 1 - float(np.where(answers < 0, 0, p[np.arange(len(p)), answers.clip(0)]).mean())
