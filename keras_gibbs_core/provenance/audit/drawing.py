"""How an audit shares out its budget, and which rows it draws. Stored audits rely on both."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_gibbs_core import randomness
from keras_gibbs_core.provenance.audit.parts import Part, asked_regions, judge_weight, parts_of
from keras_gibbs_core.provenance.audit.pool import Pool

_HALVES = {"flagged", "unflagged"}


def allotted(pool: Pool, budget: int) -> list[Part]:
    """The parts get equal numbers of draws, and one that is smaller is labelled in full.

    With subgroups, only their parts get draws, and the rates on all rows follow from theirs.

    The first n of all rows are among the first n flagged rows and the first n unflagged ones. So
    where both of those are drawn, the part of all rows costs no labels.
    """
    parts, asked = parts_of(pool), asked_regions(pool.plan)
    wanted = [
        place
        for place, part in enumerate(parts)
        if part.region in asked and len(part.rows) and (part.scope > 0) == bool(pool.plan.by)
    ]
    free = [place for place in wanted if parts[place].region == "all" and asked >= _HALVES]
    waiting = [place for place in wanted if place not in free]
    if budget < len(waiting):
        raise ValueError(
            f"The questions are about {len(waiting):,} sets of rows, and a budget of {budget:,} "
            "leaves some without a label. Raise it, or ask for fewer rates or subgroups."
        )
    waiting.sort(key=lambda place: len(parts[place].rows))
    for done, place in enumerate(waiting):
        draws = min(len(parts[place].rows), budget // (len(waiting) - done))
        parts[place] = _with_draws(pool, parts[place], draws)
        budget -= draws
    for place in free:
        whole = parts[place]
        halves = [each for each in parts if each.region in _HALVES and each.scope == whole.scope]
        draws = min((each.draws for each in halves if each.is_sampled), default=len(whole.rows))
        parts[place] = _with_draws(pool, whole, draws)
    return parts


def _with_draws(pool: Pool, part: Part, draws: int) -> Part:
    judged = 0.0
    if part.region == "all" and pool.judge is not None:
        judged = np.count_nonzero(pool.judge[part.rows] != pool.answers[part.rows]) / len(part.rows)
    has_ties = part.region == "disputed" and len(pool.plan.classes) > 2
    is_mean = draws < len(part.rows) and (has_ties or judge_weight(judged) > 0)
    return dataclasses.replace(part, draws=draws, is_mean=is_mean, judged=judged)


def drawn(parts: Sequence[Part], rows: int, key: str) -> list[np.ndarray]:
    """The rows that each part draws.

    One stream puts the pool in a random order. Any fixed set of rows is then in a random order too,
    so a part's first rows are a uniform sample of it without replacement. Parts that overlap share
    rows. That makes their bounds depend on each other, which adding up their δ allows.
    """
    ranks = randomness.integers(rows, "audit", key, "order")
    found = []
    for number, part in enumerate(parts):
        first = _first(part.rows, ranks, part.draws)
        if part.is_mean:
            first = first[_with_replacement(len(part.rows), part.draws, key, number)]
        found.append(first)
    return found


def _first(rows: np.ndarray, ranks: np.ndarray, count: int) -> np.ndarray:
    if not count:
        return rows[:0]
    own = ranks[rows]
    rows = rows[own <= np.partition(own, count - 1)[count - 1]]
    return rows[np.argsort(ranks[rows], kind="stable")[:count]]


def _with_replacement(rows: int, draws: int, key: str, number: int) -> list[int]:
    """Places in a random order of the rows that make independent, uniform draws.

    After k different rows, a draw repeats each of them with the chance 1 / rows. Otherwise it takes
    the next in the order, which is equally likely to be any of the others. So, whatever was drawn
    before, each row has the chance 1 / rows.
    """
    places, different = [], 0
    for pick in (randomness.integers(draws, "audit", key, "repeats", number) % rows).tolist():
        places.append(min(pick, different))
        different += pick >= different
    return places


def shuffled(draws: Sequence[np.ndarray], key: str) -> np.ndarray:
    """Each drawn row once. In the order of the draw, the rows of a small region would come last."""
    rows = np.unique(np.concatenate(draws))
    return rows[randomness.permutation(len(rows), "audit", key, "shuffle")]
