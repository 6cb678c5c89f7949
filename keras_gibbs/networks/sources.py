"""Labelled data as users pass it, arrays, a sample or a dataset, as checked examples."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks import rows, streams
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.inputs import Examples, is_array, model_inputs
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.observing import as_read, refuse_other_meaning
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import batches, containers, indexes
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.sample import Sample

# Blocks of examples that can be read any number of times. Arrays are a list of one block.
ExampleBlocks = Iterable[Examples]
MOST_BYTES = 4 << 30


def examples_of(classifier: Classifier, x: Any, y: Any = None, prefix: str = "") -> ExampleBlocks:
    """Check arrays now, or a finite dataset of (x, y) batches as it is read."""
    x, y = unpacked(classifier, x, y)
    if streams.is_dataset(x) and y is not None:
        raise ValueError(f"A dataset holds its own labels, so leave `{prefix}y` out.")
    if is_array(x) or isinstance(x, dict) or y is not None:
        return [classifier.examples(x, y, prefix)]
    return streams.Blocks(x, functools.partial(classifier.examples, prefix=prefix))


def unpacked(classifier: Classifier, x: Any, y: Any) -> tuple[Any, Any]:
    """A sample's features, and its labels as the model numbers them. Other data stay as they are."""
    if not isinstance(x, Sample):
        return x, y
    sample = Sample.of(x, y)
    if encoder := encoder_of(classifier.model):
        refuse_other_meaning(encoder, sample)
        classes = Classes.named(encoder.class_names)
        return sample.x, classes.positions(sample.labels).astype(np.int32)
    classes = Classes.numbered(classifier.num_classes(model_inputs(classifier.model, sample.x)))
    if unknown_labels := classes.lacks(sample.labels.present):
        raise LabelError(
            f"These rows have the labels {quoted(unknown_labels)}, and the model knows its classes "
            f"only as 0 to {len(classes) - 1}. Pass those numbers, as `data.y_train` holds them."
        )
    return sample.x, classes.positions(sample.labels).astype(np.int32)


def named_sample(model: keras.Model, x: Any, y: Any, examples: Examples) -> Sample:
    """The examples as the premises look at them, with the names and index of the user's `x` and `y`."""
    encoder = encoder_of(model)
    if isinstance(x, Sample):
        return as_read(x, None, encoder)
    if streams.is_dataset(x):
        sample = batches.named_sample(x) or Sample(examples.x, Labels.of(examples.y))
        return dataclasses.replace(sample, selection=batches.selection_of(x))
    is_table = containers.is_frame(x) or isinstance(x, dict)
    sample = Sample(
        examples.x if encoder and not is_table else x,
        Labels.of(examples.y),
        others=indexes.index_columns(x, y),
        former_places=indexes.former_places(x, y),
    )
    return as_read(sample, None, encoder if is_table else None)


def validation_examples(classifier: Classifier, data: Any) -> ExampleBlocks:
    """`validation_data` in any form that Keras takes. Sample weights are not used."""
    if not isinstance(data, tuple | list):
        return examples_of(classifier, data, prefix="validation ")
    if len(data) not in (2, 3):
        raise ValueError(
            "Expected `validation_data` to be (x, y), (x, y, sample_weight) or a dataset. "
            f"Received: a {type(data).__name__} of {len(data)}."
        )
    return examples_of(classifier, data[0], data[1], prefix="validation ")


def whole(source: ExampleBlocks) -> Examples:
    """All the examples in memory, for work that reads them many times or out of order."""
    if isinstance(source, list):
        return rows.concatenate(source)
    blocks: list[Examples] = []
    size = 0
    for block in source:
        blocks.append(block)
        size += sum(array.nbytes for array in rows.arrays_of(block.x))
        if size > MOST_BYTES:
            raise ValueError(
                f"This call holds the dataset in memory, up to {MOST_BYTES / 2**30:g} GiB. "
                "Pass a part of it, with `dataset.take(batches)` say."
            )
        first, last = rows.row_shapes(blocks[0].x), rows.row_shapes(block.x)
        if first != last:
            raise ValueError(
                f"This call needs rows of one shape, and the dataset has {first} and {last}. "
                "Pad its batches to one length."
            )
    return rows.concatenate(blocks)
