"""Each claim of the paper as comparisons between runs, and the verdict that follows.

A comparison holds (+1) or is reversed (−1) only when the seeds of its two sides do not overlap.
A claim is reproduced if all its comparisons hold, and contradicted if one is reversed.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs.studies import paper
from keras_gibbs.studies.tables import StudyTables

VERDICTS = ("reproduced", "contradicted", "inconclusive")
NOT_RUN, NO_VERDICT = "not finished", "no verdict"
_WORDS = {"test_error": "test error", "energy_bound": "bound"}


@dataclasses.dataclass(frozen=True)
class Claim:
    text: str
    comparisons: Sequence[int]
    evidence: str

    @property
    def verdict(self) -> str:
        if -1 in self.comparisons:
            return "contradicted"
        return "reproduced" if set(self.comparisons) == {1} else "inconclusive"


def below(low: Any, high: Any) -> int:
    """+1 if every value of `low` is below every value of `high`, −1 if above, else 0."""
    low, high = np.asarray(low), np.asarray(high)
    return int(low.max() < high.min()) - int(low.min() > high.max())


def judge(tables: StudyTables) -> pd.DataFrame:
    """A row a claim. Only the unaltered study, complete, gets a verdict."""
    study, done, total = tables.study, len(tables.finished), len(tables.runs)
    if not paper.is_official(study):
        rows = [("", NO_VERDICT, "These are not the fixed settings of a study of the paper.")]
    elif done < total:
        rows = [("", NOT_RUN, f"{done} of {total} runs are finished.")]
    else:
        rows = [
            (claim.text, claim.verdict, claim.evidence) for claim in _CLAIMS[study.name](tables)
        ]
    frame = pd.DataFrame(rows, columns=["claim", "verdict", "evidence"])
    return frame.assign(study=study.name, dataset=study.dataset)[
        ["study", "dataset", *frame.columns]
    ]


def _spread(values: Any) -> str:
    return f"{np.mean(values):.4g} ({np.min(values):.4g} to {np.max(values):.4g})"


def _final(tables: StudyTables, column: str, by: str = "arm") -> dict[Any, np.ndarray]:
    return {name: group.to_numpy() for name, group in tables.runs.groupby(by, sort=False)[column]}


def _ordered(text: str, values: dict[Any, np.ndarray], pairs: Sequence[tuple[Any, Any]]) -> Claim:
    shown = list(values) if len(values) <= 3 else list(values)[::6]
    evidence = "; ".join(f"{name}: {_spread(values[name])}" for name in shown)
    return Claim(text, [below(values[low], values[high]) for low, high in pairs], evidence)


def _width(tables: StudyTables) -> Iterator[Claim]:
    pairs = [("MLP2", "MLP1"), ("MLP3", "MLP2"), ("MLP3", "MLP1")]
    for column, word in _WORDS.items():
        yield _ordered(f"A wider network has a lower {word}.", _final(tables, column), pairs)


def _optimizer(tables: StudyTables) -> Iterator[Claim]:
    errors, bounds = (_final(tables, column) for column in _WORDS)
    agree = [
        below(errors[a], errors[b]) * below(bounds[a], bounds[b])
        for a, b in itertools.combinations(errors, 2)
    ]
    orders = [
        " < ".join(sorted(values, key=lambda name: values[name].mean()))
        for values in (errors, bounds)
    ]
    evidence = f"mean test error: {orders[0]}; mean bound: {orders[1]}"
    yield Claim("The bound orders the optimizers as the test error does.", agree, evidence)
    best = "momentum" if tables.study.dataset == "fashion_mnist" else "adam"
    pairs = [(best, other) for other in errors if other != best]
    for values, word in zip((errors, bounds), _WORDS.values(), strict=True):
        yield _ordered(f"{best.capitalize()} has the lowest {word}.", values, pairs)


def _sample_size(tables: StudyTables) -> Iterator[Claim]:
    # The paper claims a general trend, so neighbouring sizes are not compared.
    pairs = [
        (large, small)
        for small, large in itertools.combinations(paper.SIZES, 2)
        if large >= 4 * small
    ]
    for column, word in _WORDS.items():
        text = f"The {word} is lower with four or more times the examples."
        yield _ordered(text, _final(tables, column, "examples"), pairs)


def _random_labels(tables: StudyTables) -> Iterator[Claim]:
    for column, word in _WORDS.items():
        yield _ordered(
            f"Random labels give a higher {word}.", _final(tables, column), [("real", "random")]
        )


def _gibbs_layer(tables: StudyTables) -> Iterator[Claim]:
    own, others = [], []
    for kept in tables.filters.values():
        picked = kept["filters"][kept["probability"].argmax(axis=1)]
        correlation = np.corrcoef(picked, kept["images"])[: len(picked), len(picked) :]
        own.append(np.diag(correlation))
        others.append(np.where(np.eye(len(picked)), -1, correlation).max(axis=1))
    leads = np.array(own) - np.array(others)
    yield Claim(
        "An image's most probable filter resembles it more than it does the other classes' images.",
        [below(0, lead) for lead in leads.T],
        f"correlation with the image: {_spread(own)}; with the closest other: {_spread(others)}",
    )


def _ends(tables: StudyTables, column: str) -> dict[str, np.ndarray]:
    by_seed = tables.epochs.pivot(index="epoch", columns="seed", values=column)
    return {"first epoch": by_seed.iloc[0].to_numpy(), "last epoch": by_seed.iloc[-1].to_numpy()}


def _kl_asymmetry(tables: StudyTables) -> Iterator[Claim]:
    ends = {name: _ends(tables, name) for name in ("kl_asymmetry", "cross_entropy")}
    comparisons = []
    for first, last in (map(np.abs, values.values()) for values in ends.values()):
        # Falling, but not as far as a hundredth, neither shows nor refutes a limit of zero.
        comparisons += [below(last, first), max(0, below(last, first / 100))]
    words = [
        f"{name} from {_spread(v['first epoch'])} to {_spread(v['last epoch'])}"
        for name, v in ends.items()
    ]
    text = "d falls to zero with the cross-entropy (each to under 1% of its first size)."
    yield Claim(text, comparisons, "; ".join(words))


def _partition(tables: StudyTables) -> Iterator[Claim]:
    falls, rises = [("last epoch", "first epoch")], [("first epoch", "last epoch")]
    yield _ordered("The mean energy falls.", _ends(tables, "energy_bound"), falls)
    yield _ordered("The mean log-partition does not fall.", _ends(tables, "log_partition"), rises)


_CLAIMS: dict[str, Callable[[StudyTables], Iterator[Claim]]] = {
    "width": _width,
    "optimizer": _optimizer,
    "sample_size": _sample_size,
    "random_labels": _random_labels,
    "gibbs_layer": _gibbs_layer,
    "kl_asymmetry": _kl_asymmetry,
    "partition": _partition,
}
