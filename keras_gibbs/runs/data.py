"""Loading a file, a folder of images or a named set as a model takes it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np

from keras_gibbs import datasets
from keras_gibbs.datasets import images
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.layers.answers import PixelScale
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.exposure import exposures_of
from keras_gibbs.networks.graph import all_layers, branches
from keras_gibbs.networks.kinds import RESHAPES, is_identity
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.commands.sources import Note, path_of
from keras_gibbs_core.migrations.runs import drafts_photos, reading_as_issued
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples import files, pixels
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.files import Reading
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables import grids
from keras_gibbs_core.tables.options import Options, key

# A layer that multiplies by less than this takes bytes, as with 1 / 255 or 1 / 127.5.
_FROM_BYTES = 0.01
_TRIED_IMAGES = 1000
_KEEPING_THE_SCALE = (*RESHAPES, keras.layers.Resizing, keras.layers.CenterCrop)


def has_own_split(name: str | Path) -> bool:
    """Whether `name` is a named set, which comes with its test rows."""
    return not (files.is_file(path_of(name)) or images.holds_images(path_of(name)))


def load(name: str | Path, reading: Reading, models: Sequence[Any] = ()) -> Dataset:
    """`models` are Keras models or certificates, whose columns or size of image are read."""
    path = path_of(name)
    if files.is_file(path):
        options = for_models(reading.options, models) if grids.is_table(path) else reading.options
        return files.load_file(path, dataclasses.replace(reading, options=options))
    if reading.by or reading.labels_file:
        raise ValueError(f"{name} is not a table, so it has no columns to choose by name.")
    given = msgspec.to_builtins(reading.options)
    if images.holds_images(path) and set(given) <= {"test_size", "seed", "draft"}:
        if models and needs_whole_photos(name, models[0]):
            reading = dataclasses.replace(reading, options=reading.options.updated(draft=False))
        inputs = getattr(_model(models[0]), "inputs", None) if models else None
        return images.load_folder(path, reading, tuple(inputs[0].shape[1:3]) if inputs else None)
    return datasets.load(name, **given)


def needs_whole_photos(name: str | Path, model: Any) -> bool:
    """Whether `name` is a folder of images, and the model was made from images decoded in full."""
    is_whole = isinstance(model, Certificate) and not drafts_photos(model.record)
    is_whole = is_whole or any(each.knows_whole_photos for each in exposures_of(_model(model)))
    return is_whole and images.holds_images(path_of(name))


def _model(model: Any) -> Any:
    return model.model if isinstance(model, Certificate) else model


def for_models(options: Options, models: Sequence[Any]) -> Options:
    """The options with the first model's columns and classes, and any more columns of the others."""
    readings = [_reading(model) for model in models]
    if not (readings and readings[0]):
        return options
    merged = readings[0]
    for other in readings[1:]:
        known = set(map(key, merged["columns"]))
        for kind in ("columns", "categorical", "numeric"):
            more = [column for column in other.get(kind, ()) if key(column) not in known]
            merged[kind] = [*merged.get(kind, ()), *more]
    merged["keep_labels"] = [*options.keep_labels, *merged.get("keep_labels", ())]
    merged["known_missing"] = [*options.known_missing, *merged.get("known_missing", ())]
    return options.updated(**merged)


def _reading(model: Any) -> dict[str, Any]:
    if encoder := encoder_of(_model(model)):
        reading = encoder.reading()
        return (
            reading_as_issued(model.record, reading) if isinstance(model, Certificate) else reading
        )
    columns = model.record.model.columns if isinstance(model, Certificate) else None
    if not columns:
        return {}
    return {"columns": columns} | ({} if model.model is None else {"numeric": columns})


def on_scale(sample: Sample, model: Any) -> Sample:
    """Images as a model or a certificate's model takes them, which may be as bytes."""
    if not pixels.may_be_images(sample.x):
        return sample
    scale = model.record.model.pixels if isinstance(model, Certificate) else _shown_scale(model)
    x = pixels.on_scale(scale, sample.x)
    return sample if x is sample.x else dataclasses.replace(sample, x=x)


def _shown_scale(model: keras.Model) -> pixels.Scale | None:
    """The scale that a model's file checks for, or that its first layer divides by."""
    for layer in all_layers(model):
        if isinstance(layer, PixelScale):
            return layer.scale
    try:
        operations = branches(model)[0].operations
    except ValueError:  # it has no graph to read
        return None
    for first in operations:
        if not (is_identity(first) or isinstance(first, _KEEPING_THE_SCALE)):
            divides = isinstance(first, keras.layers.Rescaling)
            return "0 to 255" if divides and np.max(np.abs(first.scale)) < _FROM_BYTES else None
    return None


def refuse_old_on_other_scale(old: Any, record: Record, sample: Sample) -> None:
    """Raise if an old model's file errs less on the other scale of pixels, beyond chance.

    Both models get the same images, and the wrong scale for the old one flatters the new one.
    """
    scale = pixels.scale_of(sample.x)
    if not isinstance(old, keras.Model) or record.old is None or scale is None:
        return
    if any(isinstance(layer, PixelScale) for layer in all_layers(old)):  # it checks for itself
        return
    classes = Classes.named(record.old.classes)
    classes = dataclasses.replace(classes, is_declared=True, takes_numbers=True)
    model = Shipped(KERAS.predictor(old), classes, from_logits=record.old.model.from_logits)
    tried = slice(None, None, -(-len(sample) // _TRIED_IMAGES))
    x, labels = sample.x[tried], classes.positions(sample.labels)[tried]
    here, there = (
        model.predictions(model.outputs(images, len(images))).answers != labels
        for images in (x, x * 255 if scale == "0 to 1" else x / 255)
    )
    if here.sum() - there.sum() > 3 * np.sqrt(np.sum(here != there)):
        raise ValueError(
            f"The model in `against` errs on {here.mean():.1%} of these images as they run from "
            f"{scale}, and on {there.mean():.1%} on the other scale (indicators). The comparison would "
            "be false. Put a `Rescaling` layer before it, or in Python pass its answers as `against`."
        )


def describe(data: Dataset, note: Note) -> None:
    for line in repr(data).split("\n"):
        note(line)


def assumed_by_split(assumed: Sequence[str], finds_groups: bool) -> tuple[str, ...]:
    """A split that has found groups keeps them, even if independence was assumed after training."""
    return tuple(name for name in assumed if not (finds_groups and name == "independent"))
