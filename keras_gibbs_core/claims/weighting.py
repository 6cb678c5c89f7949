"""With groups, a guarantee counts every group equally. It must not mislead about the rows."""

from collections.abc import Sequence

import numpy as np

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.statements import Statement, tallies
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises.refusal import AUDIT_THEM


def check(plan: Plan, statements: Sequence[Statement], outcomes: Outcomes, groups: Groups) -> None:
    """Raise if a rate over all rows breaks its bound because the large groups are the hard ones."""
    weights = 1 / np.bincount(groups.codes)[groups.codes]
    # Nobody asked for a promise about a new kind of copy, so there any gap misleads.
    slacks = 0 if groups.names is None else 2
    by_question = {(each.rate, each.subgroup, each.side): each for each in statements}
    for question, risk, tally, rows in tallies(plan, outcomes, plan.risks()):
        statement = by_question[question.rate, question.subgroup, question.side]
        by_group = risk.weighted(tally, question.side, weights[rows])
        by_row = risk.weighted(tally, question.side, np.ones_like(weights[rows]))
        if by_group is None or by_row is None or statement.observed is None:
            continue
        sign = 1 if question.side == "at most" else -1
        slack = abs(statement.bound - statement.observed)
        if sign * (by_row - statement.bound) > 0 and sign * (by_row - by_group) > slacks * slack:
            where = "" if question.subgroup is None else f" in {question.subgroup!r}"
            raise PremiseError(
                f"Large groups are harder than small ones. With each group counted once, "
                f"`{question.rate}`{where} is {by_group:.3g}, and over all rows it is {by_row:.3g} "
                f"(indicators). A guarantee of {statement.side} {statement.bound:.3g} would not hold "
                "for new rows. If the groups are copies that somebody made, remove them. For a "
                "promise about the rows, draw them at random from so many groups that few share one. "
                "For one about a new group, whatever its size, pass assume=['independent'] "
                "(--assume independent) with the groups, which the certificate then says. "
                f"{AUDIT_THEM}."
            )
