"""The paper's four families with the bound of `train_replayable`, and its five criteria for a bound.

The settings and the rules for the verdicts were fixed before any run was trained.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from keras_gibbs.studies.catalogue import paper
from keras_gibbs.studies.catalogue.claims import Claim, below, final, spread
from keras_gibbs.studies.engine.spec import Study
from keras_gibbs.studies.engine.tables import StudyTables

SIZES = [500, 2000, 8000, 32000, 60000]
BOUNDS = {"error_bound": "The true bound", "energy_bound": "The paper's bound"}
SMALL = "is small"
# The criterion that each study tests. `replay_width` tests the first one too.
CRITERIA = {
    "replay_optimizer": "reflects the optimizer",
    "replay_width": "follows the architecture",
    "replay_sample_size": "follows the sample size",
    "replay_random_labels": "sees random labels",
}
NAMES = dict.fromkeys(CRITERIA, paper.DATASETS)


def study(name: str, dataset: str) -> Study:
    """The paper's study with fewer epochs, since exact arithmetic is slower."""
    own = paper.study(name.removeprefix("replay_"), dataset)
    kept = ("hidden", "optimizer", "learning_rate", "batch_size", "examples")
    settings = {key: own.settings[key] for key in kept if key in own.settings}
    settings |= {"replay": True, "epochs": 30 if name == "replay_random_labels" else 10}
    arms = [{key: value for key, value in arm.items() if key != "log_every"} for arm in own.arms]
    if name == "replay_sample_size":
        # Adam, since SGD would hardly move in ten epochs of a small set.
        return Study(
            name, dataset, own.seeds, settings | paper.optimizer("adam"), {"examples": SIZES}
        )
    return Study(name, dataset, own.seeds, settings, {}, arms)


def _small(tables: StudyTables) -> Iterator[Claim]:
    """A small bound lies between the test error and twice that, in every run."""
    errors = tables.runs["test_error"]
    for column, subject in BOUNDS.items():
        values = tables.runs[column]
        is_small = (errors <= values) & (values <= 2 * errors)
        evidence = f"bound {spread(values)}; test error {spread(errors)}"
        yield Claim(f"{subject} {SMALL}.", [1 if each else -1 for each in is_small], evidence)


def _follows(tables: StudyTables) -> Iterator[Claim]:
    """Wherever the seeds of the test error tell two settings apart, the bound must do so alike."""
    by = "examples" if tables.study.grid else "arm"
    errors = final(tables, "test_error", by)
    pairs = [(a, b) for a, b in itertools.combinations(errors, 2) if below(errors[a], errors[b])]
    for column, subject in BOUNDS.items():
        values = final(tables, column, by)
        agree = [below(errors[a], errors[b]) * below(values[a], values[b]) for a, b in pairs]
        evidence = f"bound: {_listed(values)}; test error: {_listed(errors)}"
        yield Claim(f"{subject} {CRITERIA[tables.study.name]}.", agree, evidence)


def _listed(values: dict[Any, Any]) -> str:
    return ", ".join(f"{name} {spread(each)}" for name, each in values.items())


CLAIMS: dict[str, Callable[[StudyTables], Iterator[Claim]]] = dict.fromkeys(CRITERIA, _follows)
CLAIMS["replay_width"] = lambda tables: itertools.chain(_small(tables), _follows(tables))
