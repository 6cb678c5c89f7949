"""Everything that a certificate can bound. A new rate needs only an entry in `rates.py`."""

import re
from collections.abc import Sequence

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.claims.risks import class_means, differences, lists, losses, ranking
from keras_gibbs_core.claims.risks.kinds import Mean, Risk, Share
from keras_gibbs_core.claims.risks.rates import RATES

_TOP = re.compile(r"top_([1-9][0-9]{0,3})_error")


def known_risks(classes: int, costs: Sequence[Sequence[float]] | None) -> dict[str, Risk]:
    """The risks by name, for a model with so many classes."""
    risks: dict[str, Risk] = {
        **RATES,
        "auc": ranking.AUC,
        "balanced_accuracy": class_means.balanced_accuracy(classes),
        "macro_f1": class_means.macro_f1(classes),
        "top_3_error": lists.top_error(3),
        "coverage": lists.COVERAGE,
        "list_size": lists.list_size(classes),
        **({} if costs is None else {"cost": losses.cost(costs)}),
    }
    for name in differences.COMPARED:
        if isinstance(risk := risks.get(name), Share | Mean):
            risks[name + differences.SUFFIX] = differences.difference(name, risk)
    return risks


def risk_named(name: str, known: dict[str, Risk]) -> Risk:
    if top := _TOP.fullmatch(name):
        return lists.top_error(int(top[1]))
    if name.removesuffix(differences.SUFFIX) == "cost" and "cost" not in known:
        raise ValueError(f"`{name}` needs a table of costs. Pass `costs=` (--costs).")
    return known[checks.one_of(name, known, "rate")]
