"""From the labels of the drawn rows to the statements.

The pool, its true labels, the parts and their numbers of draws are all fixed before the draw, which
is the only thing left to chance. Each sampled part's bound fails with a chance of at most its equal
share of δ, so with probability 1 − δ all of them hold. Every statement follows from those bounds by
arithmetic alone, so the statements hold together, however many there are.
"""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from keras_gibbs_core.claims.plan import Plan, Question
from keras_gibbs_core.claims.risks import confusion
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.provenance.audit.parts import (
    Part,
    Region,
    Total,
    losses_of,
    regions_of,
    total_of,
)
from keras_gibbs_core.provenance.audit.pool import Pool

Totals = Mapping[tuple[Region, int], Total]


def statements(
    pool: Pool, parts: Sequence[Part], draws: Sequence[np.ndarray], labels: np.ndarray
) -> tuple[Statement, ...]:
    """`draws` are the rows that each part drew. `labels` has an entry for each row of the pool."""
    found = [
        (losses_of(pool, part.region, rows, labels[rows]), np.isin(rows, part.contradicted))
        for part, rows in zip(parts, draws, strict=True)
    ]
    return stated(pool, parts, found)


def stated(
    pool: Pool, parts: Sequence[Part], found: Sequence[tuple[np.ndarray, np.ndarray]]
) -> tuple[Statement, ...]:
    """`found` holds the losses of each part's draws, and where the judge contradicts the model."""
    plan = pool.plan
    delta = plan.delta / max(1, sum(part.is_sampled or part.has_share for part in parts))
    totals: dict[tuple[Region, int], Total] = collections.defaultdict(Total)
    for part, (losses, is_contradicted) in zip(parts, found, strict=True):
        totals[part.region, part.scope] += total_of(part, losses, is_contradicted, delta)
    for region in {part.region for part in parts}:
        ways = [totals[region, 0], *_through_subgroups(plan, totals, region)]
        best = min(ways, key=lambda total: (total.bound, -total.draws))
        totals[region, 0] = dataclasses.replace(best, delta=sum(each.delta for each in ways))
    return tuple(
        _statement(question, totals, len(pool.scopes[question.scope]))
        for question in plan.questions()
    )


def _through_subgroups(plan: Plan, totals: Totals, region: Region) -> Iterator[Total]:
    """A column's subgroups share no row, so their totals add up. Any other row has the loss 1."""
    start = 1
    for column in plan.by:
        scopes = range(start, start := start + len(column.values))
        known = sum((totals[region, scope] for scope in scopes), Total())
        rest = totals[region, 0].rows - known.rows
        yield known + Total(rest, rest)


def _statement(question: Question, totals: Totals, rows: int) -> Statement:
    rate, scope = question.rate, question.scope
    used = sum((totals[region, scope] for region in regions_of(rate)), Total())
    if rate in confusion.OF_CELLS:
        flagged, unflagged = totals["flagged", scope], totals["unflagged", scope]

        def cells(false_positives: float, false_negatives: float) -> list[float]:
            """Rows outside one region surely have the other answer, which is right or a mistake."""
            hits = max(0, rows - unflagged.rows - false_positives)
            rejections = max(0, rows - flagged.rows - false_negatives)
            return [hits, false_positives, false_negatives, rejections]

        bound = confusion.bound_of(rate, cells(flagged.bound, unflagged.bound))
        observed = confusion.rate_of(rate, cells(flagged.estimate, unflagged.estimate))
    else:
        bound, observed = (used.bound / rows, used.estimate / rows) if rows else (1.0, None)
    return Statement(
        rate, question.subgroup, question.side, bound, observed, None, used.draws, used.delta
    )
