"""An audit's plan in words: how the labels will be spent, and the bounds to expect."""

from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates import wording
from keras_gibbs_core.printing import bullets, for_stdout, printable, quoted
from keras_gibbs_core.provenance.audit import drawing, forecast, names
from keras_gibbs_core.provenance.audit.pool import UNSURE, Pool
from keras_gibbs_core.samples.subgroups import subgroup_names

_LARGER = 4
_REGIONS = {
    "all": "rows",
    "flagged": "rows where the answer is positive",
    "unflagged": "rows where the answer is not positive",
    "disputed": "rows where the two models differ",
}


def text(pool: Pool, budget: int, digest: str) -> str:
    lines = [
        f"An audit of a pool of {len(pool):,} rows, with at most {budget:,} labels.",
        f"Digest: {digest}",
        printable(f"The classes are {quoted(pool.plan.classes)}."),
    ]
    if names.is_open(pool.plan):
        lines.append(
            "If labellers have another word for the first, pass it as `other_classes=` "
            "(--other-class) when you certify."
        )
    lines += bullets("The labels go to:", _spending(pool, budget))
    if unsure := np.count_nonzero(pool.answers == UNSURE):
        lines.append(
            f"{unsure:,} row(s) have tied scores, or rounded ones at the threshold, and count "
            "against the model. Pass its answers to avoid that."
        )
    now, later = forecast.bounds(pool, budget), forecast.bounds(pool, _LARGER * budget)
    cases = {"expected": forecast.basis(pool), "flawless": "the labels show no mistake"}
    for column, case in cases.items():
        if case:
            bounds = zip(now.itertuples(), now[column], later[column], strict=True)
            expected = [_expected(*each, _LARGER * budget) for each in bounds]
            lines += bullets(f"Bounds to expect if {case} (indicators):", expected)
    return for_stdout("\n".join(lines))


def _spending(pool: Pool, budget: int) -> list[str]:
    places = ["", *(f", in the subgroup {name!r}" for name in subgroup_names(pool.plan.by))]
    return [
        f"{f'{part.draws:,} of the' if part.is_sampled else 'All'} {len(part.rows):,} "
        f"{_REGIONS[part.region]}{places[part.scope]}"
        for part in drawing.allotted(pool, budget)
        if part.draws
    ]


def _expected(question: Any, now: float, later: float, labels: int) -> str:
    unit = " points" if question.rate == "error_difference" else "%"
    first, second = (
        wording.percent(each, question.side).replace("%", unit) for each in (now, later)
    )
    where = "" if pd.isna(question.subgroup) else f" in {question.subgroup!r}"
    return f"{question.rate}{where}: {question.side} {first}, or {second} with {labels:,} labels"
