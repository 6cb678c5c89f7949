"""What an audit's labels will be spent on, and the bounds to expect. All of it is an indicator."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_gibbs_core.provenance.audit import drawing, rates
from keras_gibbs_core.provenance.audit.parts import Part, losses_of
from keras_gibbs_core.provenance.audit.pool import Pool
from keras_gibbs_core.samples.subgroups import subgroup_names

_ROWS_LOOKED_AT = 20_000
_WORDS = {
    "all": "rows",
    "flagged": "rows where the answer is positive",
    "unflagged": "rows where the answer is not positive",
    "disputed": "rows where the two models differ",
}


def spending(pool: Pool, parts: Sequence[Part]) -> list[str]:
    places = ["", *(f", in the subgroup {name!r}" for name in subgroup_names(pool.plan.by))]
    return [
        f"{f'{part.draws:,} of the' if part.is_sampled else 'All'} {len(part.rows):,} "
        f"{_WORDS[part.region]}{places[part.scope]}"
        for part in parts
        if part.draws
    ]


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
    """Draws that hold just this share of mistakes, and the pool's share of contradictions."""
    places = (np.arange(part.draws) + 0.5) / max(1, part.draws)
    return np.where(places < mistakes, 1, part.least_loss), places < part.judged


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
