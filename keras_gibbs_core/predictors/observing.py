"""One pass over the rows: the sample, and what each model says of it."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.predictors import guarding, padding, probes
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import batches, containers, hashing, pixels, selection
from keras_gibbs_core.samples.premises.unseen import Asked
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.options import key
from keras_gibbs_core.tables.rules import column_places


@dataclasses.dataclass(frozen=True)
class Reply:
    """What one model said of a sample.

    Attributes:
        asked: the rows in each form in which it, or a model that it asks, may remember them.
        probe: rows by which to tell later that it is still the same model.
        unlabelled: its outputs for the rows that had no label.
    """

    outputs: Outputs
    asked: Sequence[Asked] = ()
    probe: probes.Probe | None = None
    unlabelled: Outputs | None = None

    def take(self, rows: np.ndarray) -> "Reply":
        """Hashes that do not come one to a row are all kept."""
        asked = [
            dataclasses.replace(each, hashes=each.hashes[rows])
            if len(each.hashes) == len(self.outputs)
            else each
            for each in self.asked
        ]
        return dataclasses.replace(self, outputs=self.outputs.take(rows), asked=asked)


@dataclasses.dataclass(frozen=True)
class Observed:
    """A sample as the first model reads it, a reply of each model, and the scale of its images."""

    sample: Sample
    replies: list[Reply]
    pixels: pixels.Scale | None


def observe(
    models: Sequence[Shipped],
    source: Any,
    columns: Sequence[str] | None,
    encoding: TableEncoding | None,
    each_chunk: Callable[[Any, int], None] = lambda x, rows: None,
) -> Observed:
    """Run the models on a `Sample` or a dataset, and hash the `columns` of its rows."""
    _refuse_unclear_columns(models, source)
    with contextlib.ExitStack() as stack:
        for model in models:
            stack.enter_context(model.predictor.counting())
        if not isinstance(source, Sample):
            return _observe_dataset(models, source, each_chunk)
        sample = as_read(source, columns, encoding)
        each_chunk(sample.x, len(sample))
        replies = [_reply(model, source.x, len(source), is_probed=True) for model in models]
        for at, model in enumerate(models if source.unlabelled_x is not None else ()):
            if at == 0 or not model.is_recorded:  # an old model's records are in `unlabelled_old`
                unlabelled = model.call(_copy(model, source.unlabelled_x))
                replies[at] = dataclasses.replace(replies[at], unlabelled=unlabelled)
    return Observed(sample, replies, None if sample.is_recorded else _scale(sample))


def _refuse_unclear_columns(models: Sequence[Shipped], source: Any) -> None:
    """Raise if a model takes columns by position, and the two models may want different orders."""
    known = [names for model in models if (names := model.known_columns)]
    given = containers.column_names(source.x) if isinstance(source, Sample) else None
    if not given and len({tuple(map(key, names)) for names in known}) > 1:
        raise ValueError(
            f"The model takes the columns {quoted(known[0])}, and the one in `against` takes "
            f"{quoted(known[1])}. Pass `x` as a DataFrame, so that each gets its own by name."
        )
    if (
        not given
        and len(models) > 1
        and models[1].predictor.columns
        and not models[0].known_columns
    ):
        raise ValueError(
            f"The model in `against` takes the columns {quoted(known[0])}, and `x` has no names, so it "
            "may have been prepared for the new model alone. Pass the old model's answers instead."
        )
    if not (given and known and any(model.may_go_by_position for model in models)):
        return
    places = column_places(given, known[0])
    if list(places) != sorted(places):
        raise ValueError(
            f"The model takes the columns in the order {quoted(known[0])}, and `x` has another. The "
            "one in `against` does not name its columns, so it is unclear which order it takes. Put "
            "`x` in the model's order if that suits both, or pass the old model's answers."
        )


def as_read(
    sample: Sample, columns: Sequence[str] | None, encoding: TableEncoding | None
) -> Sample:
    """The sample with only a model's columns as its features. A table model's cells are hashed."""
    if sample.is_recorded:
        return sample
    if encoding is not None:
        table = containers.as_plain(sample.x)
        table = pd.DataFrame(table) if isinstance(table, dict) else table
        cells = pd.DataFrame(encoding.cells(table))
        cells = cells[sorted(cells)]
        hashes = hashing.row_hashes(hashing.blocks_of(cells, len(sample)), len(sample))
        sample = dataclasses.replace(sample, x=table, known_hashes=hashes)
        columns = sorted(encoding.names)
    return sample.with_features(columns)


def refuse_other_meaning(encoding: TableEncoding, sample: Sample) -> None:
    """Raise if a table model would read new rows otherwise than this sample's file was read."""
    if unknown := set(sample.meaning.missing) - set(encoding.rules.meaning.missing):
        raise ValueError(
            f"In these rows {quoted(sorted(unknown))} was read as missing, and the model would "
            "not read it so in new rows. Build the model on `data.train`, which tells it."
        )


def _copy(model: Shipped, x: Any) -> Any:
    rows = containers.count_rows(x)
    return containers.take(x if model.is_recorded else model.select(x), np.arange(rows), rows)


def _scale(sample: Sample) -> pixels.Scale | None:
    return pixels.scale_of(sample.blocks[0].values) if len(sample.blocks) == 1 else None


def _reply(model: Shipped, x: Any, rows: int, *, is_probed: bool) -> Reply:
    if model.is_recorded:
        return Reply(model.outputs(x, rows))
    selected = model.select(x)
    outputs = model.outputs(x, rows)
    asked = guarding.asked_about(model.predictor, selected, rows, model.call)
    if not is_probed:
        return Reply(outputs, asked)
    in_ones = model.predictor.in_ones(model.from_logits)
    return Reply(outputs, asked, probes.probe(model.call, selected, outputs, in_ones))


def _observe_dataset(
    models: Sequence[Shipped], dataset: Any, each_chunk: Callable[[Any, int], None]
) -> Observed:
    """It is read once, a chunk at a time, so that memory stays flat."""
    thin: list[Sample] = []
    labels, beside = [], []
    replies: list[list[Reply]] = []
    scales = set()
    shapes = set()
    weights: set[float] = set()
    pads = padding.Padding(is_known=selection.pads_each_batch(dataset))
    for chunk in batches.chunks(dataset):
        x, y = chunk.x, chunk.y
        each_chunk(x, len(y))
        given = chunk.as_given(x)
        replies.append([_reply(model, given, len(y), is_probed=not replies) for model in models])
        for row, variant in pads.variants(x, len(y)):
            for model, reply in zip(models, replies[-1], strict=True):
                padded = model.select(chunk.as_given(variant))
                padding.refuse_effect(model.call, padded, reply.outputs.take(row))
        thin.append(batches.thinned(x, len(y), is_first=not thin))
        beside.append(chunk.notes)
        labels.append(y)
        weights.update(chunk.weights.tolist())
        scales.add(pixels.scale_of(x))
        shapes.add(tuple(batches.row_shapes(x)))
    is_padded = len(shapes) > 1
    joined = [_joined(parts, is_padded) for parts in zip(*replies, strict=True)]
    sample = batches.sample_of(dataset, thin, labels, list(weights))
    sample = dataclasses.replace(sample, others=batches.joined_notes(beside))
    assert sample.hashes is not None
    if not (is_padded or sample.selection.sampler) and batches.gives_other_rows(
        dataset, sample.hashes
    ):
        redrawn = dataclasses.replace(sample.selection, is_redrawn=True)
        sample = dataclasses.replace(sample, selection=redrawn)
    return Observed(sample, joined, scales.pop() if len(scales) == 1 else None)


def _joined(parts: Sequence[Reply], has_many_shapes: bool) -> Reply:
    asked = guarding.joined(each for part in parts for each in part.asked)
    probe = parts[0].probe and dataclasses.replace(parts[0].probe, has_many_shapes=has_many_shapes)
    return Reply(Outputs.joined([part.outputs for part in parts]), asked, probe)
