"""One pass over the held-out rows: their labels and hashes, and each model's outputs."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates import guard
from keras_gibbs_core.certificates.record import Decision
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.predictors.classes import find_classes
from keras_gibbs_core.predictors.predictor import Outputs, Runner
from keras_gibbs_core.samples import batches
from keras_gibbs_core.samples.labels import Classes, LabelError, Labels, listed
from keras_gibbs_core.samples.pixels import Scale, warn_of_other_scale
from keras_gibbs_core.tables.rules import select_columns


@dataclasses.dataclass(frozen=True)
class Model:
    """A runner and what is known about reading its outputs. Without a runner, `recorded` has them.

    Attributes:
        columns: the columns of a DataFrame that it takes, in order.
        decision: for an old model, the cut-off that it ships with.
        pixels: for a certified model, the scale of the images that it was certified on.
    """

    runner: Runner | None
    recorded: Outputs | None = None
    classes: Classes | None = None
    columns: tuple[str, ...] | None = None
    from_logits: bool | None = None
    expects_scores: bool = False
    decision: Decision = dataclasses.field(default_factory=Decision)
    pixels: Scale | None = None

    def select(self, x: Any) -> Any:
        warn_of_other_scale(self.pixels, x)
        if self.columns is None or not isinstance(x, pd.DataFrame):
            return x
        if tuple(map(str, x.columns)) == self.columns:
            return x
        return pd.concat(select_columns(x, self.columns), axis=1)

    def classes_for(self, outputs: Outputs, labels: Labels, positive: Any) -> Classes:
        if self.runner is None or self.runner.encoding is None:
            # Only the user's own function or column can be a score of `positive`.
            is_own = self.runner is None or not hasattr(self.runner.model, "predict")
            return self.classes or find_classes(outputs, labels, positive, is_of_positive=is_own)
        own = Classes.named(self.runner.encoding.class_names)
        if self.classes is None:
            own.refuse_ambiguous(labels)
        elif [own.find(value) for value in self.classes.values] != list(range(len(own))):
            raise LabelError(
                f"The model's classes are {listed(own.values)}, and not {listed(self.classes.values)}."
            )
        return own


@dataclasses.dataclass(frozen=True)
class Run:
    """A model's outputs, and the hashes by which its guard may know the rows."""

    outputs: Outputs | None
    hashes: np.ndarray | None
    telling: np.ndarray | None


@dataclasses.dataclass(frozen=True)
class Observed:
    """The rows' labels and digests, and a run for each model. `blocks` is empty for a long dataset."""

    labels: Labels
    digests: np.ndarray
    blocks: list[np.ndarray]
    runs: list[Run]


def column_names(x: Any, runner: Runner) -> tuple[str, ...] | None:
    """The names to record. A table model knows its own."""
    if isinstance(x, pd.DataFrame) and runner.encoding is None:
        return tuple(map(str, x.columns))
    return (str(x.name),) if isinstance(x, pd.Series) and x.name is not None else None


def observe(models: Sequence[Model], x: Any, y: Any) -> Observed:
    """Hash the rows as the first model takes them, and run each model that has a runner."""
    is_dataset = batches.is_dataset(x)
    if is_dataset and y is not None:
        raise ValueError("A dataset holds its own labels, so pass y=None.")
    labels = None if is_dataset else Labels.of(y)
    chunks: Iterable[tuple[Any, Any]] = batches.chunks(x) if is_dataset else [(x, y)]
    chunk_labels = []
    chunk_digests = []
    chunk_runs = []
    for features, truths in chunks:
        first = models[0]
        inputs = first.select(features)
        inputs = inputs if first.runner is None else first.runner.inputs(inputs)
        blocks = digests.blocks_of(inputs, len(truths))
        chunk_labels.append(truths)
        chunk_digests.append(digests.row_digests(blocks))
        chunk_runs.append([_run(model, features, len(truths)) for model in models])
    runs = [_joined(parts) for parts in zip(*chunk_runs, strict=True)]
    return Observed(
        labels or Labels.of(np.concatenate(chunk_labels)),
        np.concatenate(chunk_digests),
        blocks if len(chunk_digests) == 1 else [],
        runs,
    )


def _run(model: Model, x: Any, rows: int) -> Run:
    if model.runner is None:
        return Run(model.recorded, None, None)
    x = model.select(x)
    outputs = model.runner.run_afresh(x, model.from_logits, model.expects_scores)
    if len(outputs) != rows:
        raise ValueError(
            f"Expected an answer or scores for each of {rows:,} rows. The model gave {len(outputs):,}."
        )
    hashes = model.runner.sketch_hashes(x)
    return Run(outputs, hashes, None if hashes is None else guard.is_telling(model.runner, x, rows))


def _joined(parts: Sequence[Run]) -> Run:
    if len(parts) == 1 or parts[0].outputs is None or parts[0].outputs is parts[1].outputs:
        return parts[0]
    outputs = Outputs.joined([part.outputs for part in parts if part.outputs is not None])
    if parts[0].hashes is None:
        return Run(outputs, None, None)
    hashes = np.concatenate([part.hashes for part in parts])
    return Run(outputs, hashes, np.concatenate([part.telling for part in parts]))
