"""The claims of Lan, Guo and Barner (2020)."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from keras_gibbs.measures import names
from keras_gibbs.studies.catalogue.claims import Claim, below, final, ordered, spread
from keras_gibbs.studies.engine.tables import StudyTables

_WORDS = {"test_error": "test error", "energy_bound": "bound"}


def _width(tables: StudyTables, words: Mapping[str, str] = _WORDS) -> Iterator[Claim]:
    narrowest_first = [arm["label"] for arm in tables.study.arms]
    pairs = [(wide, narrow) for narrow, wide in itertools.combinations(narrowest_first, 2)]
    for column, word in words.items():
        yield ordered(f"A wider network has a lower {word}.", final(tables, column), pairs)


def _width_measures(tables: StudyTables) -> Iterator[Claim]:
    """The paper's claim, and the same claim of each measure that looks at the data."""
    yield from _width(tables, _WORDS | {name: name for name in names.ON_DATA})


def _optimizer(tables: StudyTables) -> Iterator[Claim]:
    errors, bounds = (final(tables, column) for column in _WORDS)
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
        yield ordered(f"{best.capitalize()} has the lowest {word}.", values, pairs)


def _sample_size(tables: StudyTables) -> Iterator[Claim]:
    # The paper claims a general trend, so neighbouring sizes are not compared.
    pairs = [
        (large, small)
        for small, large in itertools.combinations(tables.study.grid["examples"], 2)
        if large >= 4 * small
    ]
    for column, word in _WORDS.items():
        text = f"The {word} is lower with four or more times the examples."
        yield ordered(text, final(tables, column, "examples"), pairs)


def _random_labels(tables: StudyTables) -> Iterator[Claim]:
    for column, word in _WORDS.items():
        yield ordered(
            f"Random labels give a higher {word}.", final(tables, column), [("real", "random")]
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
        f"correlation with the image: {spread(own)}; with the closest other: {spread(others)}",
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
        f"{name} from {spread(v['first epoch'])} to {spread(v['last epoch'])}"
        for name, v in ends.items()
    ]
    text = "d falls to zero with the cross-entropy (each to under 1% of its first size)."
    yield Claim(text, comparisons, "; ".join(words))


def _partition(tables: StudyTables) -> Iterator[Claim]:
    falls, rises = [("last epoch", "first epoch")], [("first epoch", "last epoch")]
    yield ordered("The mean energy falls.", _ends(tables, "energy_bound"), falls)
    yield ordered("The mean log-partition does not fall.", _ends(tables, "log_partition"), rises)


CLAIMS: dict[str, Callable[[StudyTables], Iterator[Claim]]] = {
    "width": _width,
    "optimizer": _optimizer,
    "sample_size": _sample_size,
    "random_labels": _random_labels,
    "conv_width": _width,
    "conv_optimizer": _optimizer,
    "conv_sample_size": _sample_size,
    "conv_random_labels": _random_labels,
    "width_measures": _width_measures,
    "gibbs_layer": _gibbs_layer,
    "kl_asymmetry": _kl_asymmetry,
    "partition": _partition,
}
