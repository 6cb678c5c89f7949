"""Which classes a model gets wrong, and what it takes them for. All of it is indicators."""

import functools

import numpy as np
import pandas as pd

from keras_gibbs.plotting import review
from keras_gibbs.report.answers import NEAR_TIE, Answers
from keras_gibbs.report.blocks import Block, Chart, Section, Table, note
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.predictors.rules import Abstain

_MOST_IN_A_MATRIX = 20


def section(answers: Answers, record: Record | None) -> Section:
    """The observed errors. The table by class is left out if the certificate bounds each class."""
    blocks: list[Block] = [note(" ".join(_how_counted(answers, record)))]
    if len(answers.names) <= _MOST_IN_A_MATRIX:
        draw = functools.partial(review.confusion_matrix, _confusion(answers))
        blocks.append(Chart(draw, "How often each label got each answer (indicators)."))
    if not (record and record.plan.per_class):
        blocks.append(_by_class(answers))
    return Section("Observed errors (indicators)", blocks)


def confused(answers: Answers) -> dict[str, str]:
    """For each class with an error, the wrong answer that it gets most often."""
    wrong = answers.wrong
    commonest = pd.Series(answers.given[wrong]).groupby(answers.labels[wrong])
    return {answers.name(label): answers.name(int(given.mode()[0])) for label, given in commonest}


def _how_counted(answers: Answers, record: Record | None) -> list[str]:
    errors, rows = int(answers.wrong.sum()), len(answers.rows)
    verb = "errs or abstains" if isinstance(answers.outcomes.rule, Abstain) else "errs"
    scope = "counted rows" if record else "rows"
    sentences = [f"The model {verb} on {errors:,} of the {rows:,} {scope}."]
    if ties := int(np.count_nonzero(answers.given == NEAR_TIE)):
        sentences.append(
            f"That includes {ties:,} near tie(s), where rounding could decide the answer either way. "
            "A near tie always counts as an error."
        )
    if record and errors != record.error.events:
        sentences.append(
            f"The issuer counted {record.error.events:,}, and the guarantees rest on that count. "
            "Another machine or version may draw the line around near ties differently."
        )
    if record is None or not record.provenance.HOLDS_OUT:
        sentences.append("The model was made from these data, so the figures may flatter it.")
    return sentences


def _confusion(answers: Answers) -> pd.DataFrame:
    """Labels down and answers across, and then any answers that are no class."""
    classes = range(len(answers.names))
    others = np.unique(answers.given[answers.given < 0])[::-1]
    counts = pd.DataFrame({"label": answers.labels, "answer": answers.given}).value_counts()
    table = counts.unstack(fill_value=0).reindex(classes, columns=[*classes, *others], fill_value=0)
    return table.rename(index=answers.name, columns=answers.name)


def _by_class(answers: Answers) -> Table:
    found = pd.Series(answers.wrong).groupby(answers.labels).agg(["mean", "sum", "size"])
    taken_for = confused(answers)
    rows = []
    worst_first = found.sort_values("mean", ascending=False, kind="stable")
    for label, share, errors, size in worst_first.itertuples():
        name = answers.name(label)
        rows.append([name, f"{share:.2%} ({errors:,} of {size:,})", taken_for.get(name, "–")])
    return Table(["Class", "Error (indicator)", "Most often taken for"], rows, numeric=(1,))
