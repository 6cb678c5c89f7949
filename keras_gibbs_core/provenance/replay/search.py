"""Training some recipes, and keeping the one with the lowest bound."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import pandas as pd

from keras_gibbs_core import bounds
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.provenance.network import Network
from keras_gibbs_core.provenance.replay import history, shares
from keras_gibbs_core.provenance.replay import task as tasks
from keras_gibbs_core.provenance.replay.provenance import check_classes, provenance_of, training_of
from keras_gibbs_core.provenance.replay.recipe import Recipe
from keras_gibbs_core.provenance.replay.task import Task
from keras_gibbs_core.provenance.trained import Training

# It is told each epoch's network and its row of the history, to which it may add.
Watcher = Callable[[Network, dict[str, float]], None]


@dataclasses.dataclass(frozen=True)
class Run:
    """A trained recipe, a row for each of its epochs, and the bound by which recipes are compared."""

    training: Training
    history: pd.DataFrame
    bound: float


def best_run(task: Task, recipes: Sequence[Recipe], plan: Plan, watch: Watcher) -> Run:
    """The bounds of all epochs of all recipes hold together with the certificate's."""
    runs: list[Run] = []
    for _, alike in itertools.groupby(recipes, lambda recipe: recipe.features):
        sharing = list(alike)
        parts = _parts(task, sharing[0])
        runs += [_run(task, recipe, *parts, plan, watch) for recipe in sharing]
    return min(runs, key=lambda run: run.bound)


def _parts(task: Task, recipe: Recipe) -> tuple[history.Part, history.Part]:
    training, counted = task.split.training, task.split.counted
    return (
        history.Part(task.training_part(recipe), task.labels[training]),
        history.Part(history.Unrounded(task.front(recipe), task.x, counted), task.labels[counted]),
    )


def _run(
    task: Task,
    recipe: Recipe,
    training: history.Part,
    counted: history.Part,
    plan: Plan,
    watch: Watcher,
) -> Run:
    check_classes(task, recipe, plan)
    provenance = provenance_of(task, recipe)
    own_delta = provenance.delta(plan)
    delta = plan.delta / plan.compared * provenance.share * shares.FOR_EPOCHS / recipe.epochs
    front = task.front(recipe)
    rows = []
    for epoch, weights in enumerate(task.train(recipe, training.features), 1):
        layers = tasks.dense_layers(recipe, weights)
        rows.append({"epoch": epoch, **history.logs(layers, training, counted, delta)})
        watch(Network(task.form.shape, front, layers, columns=task.form.columns), rows[-1])
    size = len(counted.labels)
    errors = round(rows[-1]["val_error"] * size)
    bound = bounds.clopper_pearson(errors, size, delta=own_delta)
    return Run(training_of(task, recipe, weights), pd.DataFrame(rows), bound)
