"""The questions of Neyshabur's slides, each as a claim that its answer is yes."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from keras_gibbs.studies.catalogue.claims import Claim, below, final, ordered, spread
from keras_gibbs.studies.catalogue.slides import JUDGED
from keras_gibbs.studies.engine.tables import StudyTables


def _capacity_labels(tables: StudyTables) -> Iterator[Claim]:
    runs = tables.runs.assign(labels=np.where(tables.runs["label_noise"] > 0, "random", "real"))
    for name in JUDGED:
        by_size = {
            kind: part.pivot(index="examples", columns="seed", values=name)
            for kind, part in runs.groupby("labels")
        }
        if name.endswith("capacity"):
            text = f"{name} grows by a larger factor with n on random labels."
            found = {kind: values.iloc[-1] / values.iloc[0] for kind, values in by_size.items()}
        else:
            text = f"{name} is higher on random labels at the largest n."
            found = {kind: values.iloc[-1] for kind, values in by_size.items()}
        by_seed = {kind: values.to_numpy() for kind, values in found.items()}
        yield ordered(text, by_seed, [("real", "random")])


def _global_minima(tables: StudyTables) -> Iterator[Claim]:
    sizes = tables.study.grid["confusion"]
    compared = (sizes[0], sizes[(len(sizes) - 1) // 2], sizes[-1])
    pairs = list(itertools.combinations(compared, 2))
    for name in ("test_error", *JUDGED):
        values = {
            size: v for size, v in final(tables, name, "confusion").items() if size in compared
        }
        yield ordered(f"{name} rises with the confusion set.", values, pairs)


def _hidden_units(tables: StudyTables) -> Iterator[Claim]:
    train_errors = final(tables, "train_error", "hidden")
    fitting = [width for width, errors in train_errors.items() if not errors.any()]
    ends = fitting[:1] + fitting[1:][-1:]
    for name in ("test_error", *JUDGED):
        values = {width: v for width, v in final(tables, name, "hidden").items() if width in ends}
        text = f"{name} falls from the narrowest to the widest network with zero training error."
        yield ordered(text, values, list(itertools.combinations(ends[::-1], 2)))


def _path_sgd(tables: StudyTables) -> Iterator[Claim]:
    # A run that diverged has no test error, and was certainly affected.
    errors = {
        arm: np.nan_to_num(values, nan=1.0) for arm, values in final(tables, "test_error").items()
    }
    for kind, text, sign in (
        ("path_sgd", "Path-SGD is unaffected", 1),
        ("sgd", "SGD is affected", -1),
    ):
        change = np.abs(errors[f"{kind}, rescaled"] - errors[f"{kind}, balanced"])
        evidence = f"change in test error, with divergence as an error of 1: {spread(change)}"
        yield Claim(
            f"{text} by the rescaling (a change of 0.005 in test error counts).",
            [sign * below(change, 0.005)],
            evidence,
        )


CLAIMS: dict[str, Callable[[StudyTables], Iterator[Claim]]] = {
    "capacity_labels": _capacity_labels,
    "global_minima": _global_minima,
    "hidden_units": _hidden_units,
    "path_sgd": _path_sgd,
}
