"""How an audit shares out its budget, and which rows it draws. Stored audits rely on both."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_gibbs_core import randomness
from keras_gibbs_core.provenance.audit import judging
from keras_gibbs_core.provenance.audit.parts import Part, asked_regions, parts_of
from keras_gibbs_core.provenance.audit.pool import Pool

_HALVES = {"flagged", "unflagged"}


def allotted(pool: Pool, budget: int) -> list[Part]:
    """The parts get equal numbers of draws, and one that is smaller is labelled in full.

    With subgroups, only their parts get draws, and the rates on all rows follow from theirs.

    The first n of all rows are among the first n flagged rows and the first n unflagged ones. So
    where both of those are drawn, the part of all rows costs no labels, unless a judge guides it.
    """
    parts, asked = parts_of(pool), asked_regions(pool.plan)
    wanted = [
        place
        for place, part in enumerate(parts)
        if part.region in asked and len(part.rows) and (part.scope > 0) == bool(pool.plan.by)
    ]
    is_free = asked >= _HALVES and pool.judge is None
    free = [place for place in wanted if is_free and parts[place].region == "all"]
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
        parts[place] = dataclasses.replace(whole, draws=draws)
    return parts


def _with_draws(pool: Pool, part: Part, draws: int) -> Part:
    """Above half of the rows, drawing without replacement gains about as much as a good judge."""
    rows = part.rows
    if part.region == "all" and pool.judge is not None and 2 * draws <= len(rows):
        contradicted = rows[pool.judge[rows] != pool.answers[rows]]
        if 0 < len(contradicted) < judging.USELESS * len(rows):
            return dataclasses.replace(part, draws=draws, is_mean=True, contradicted=contradicted)
    has_ties = part.region == "disputed" and len(pool.plan.classes) > 2
    return dataclasses.replace(part, draws=draws, is_mean=has_ties and draws < len(rows))


def drawn(parts: Sequence[Part], rows: int, key: str) -> list[np.ndarray]:
    """The rows that each part draws.

    One stream puts the pool in a random order. Any fixed set of rows is then in a random order too,
    so a part's first rows are a uniform sample of it without replacement. Parts that overlap share
    rows. That makes their bounds depend on each other, which adding up their δ allows.
    """
    ranks = randomness.integers(rows, "audit", key, "order")
    return [
        _independent(part, key, number) if part.is_mean else _first(part.rows, ranks, part.draws)
        for number, part in enumerate(parts)
    ]


def _first(rows: np.ndarray, ranks: np.ndarray, count: int) -> np.ndarray:
    if not count:
        return rows[:0]
    own = ranks[rows]
    rows = rows[own <= np.partition(own, count - 1)[count - 1]]
    return rows[np.argsort(ranks[rows], kind="stable")[:count]]


def _independent(part: Part, key: str, number: int) -> np.ndarray:
    """Draws with replacement, with the chances that `judging` describes."""
    coins = randomness.uniforms(part.draws, "audit", key, "sets", number)
    picks = randomness.integers(part.draws, "audit", key, "rows", number)
    others = np.setdiff1d(part.rows, part.contradicted, assume_unique=True)
    chance = judging.chance(part.judged)
    sets = [part.contradicted if coin < chance else others for coin in coins]
    return np.array([rows[int(pick) % len(rows)] for rows, pick in zip(sets, picks, strict=True)])


def shuffled(draws: Sequence[np.ndarray], key: str) -> np.ndarray:
    """Each drawn row once. In the order of the draw, the rows of a small region would come last."""
    rows = np.unique(np.concatenate(draws))
    return rows[randomness.permutation(len(rows), "audit", key, "shuffle")]
