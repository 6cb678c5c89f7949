"""Matching a frame's columns by name: to those that a GibbsMLP was fitted on, or to its classes."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.table import encoder_of
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.classes import Classes, without_affixes


def names_of(x: Any) -> list[str] | None:
    """A frame's column names, if they tell its columns apart."""
    names = containers.column_names(x)
    return list(names) if names and len(set(names)) == len(names) else None


def fitted_columns(model: keras.Model) -> list[str] | None:
    """The names of the columns that a GibbsMLP was fitted on, if it knows them."""
    return getattr(getattr(model, "_gibbs", None), "columns", None)


def teach_columns(model: keras.Model, names: Sequence[str] | None) -> None:
    """Let a GibbsMLP that was fitted on an array match a frame's columns by these names."""
    is_unnamed = hasattr(model, "_gibbs") and not (fitted_columns(model) or encoder_of(model))
    if is_unnamed and names and len(set(names)) == len(names):
        model._gibbs.columns = list(names)


def as_fitted(model: keras.Model, x: Any, name: str) -> Any:
    """`x` with its columns in the fitted order. Only an input without names goes by position."""
    fitted = fitted_columns(model)
    given = containers.column_names(x)
    if fitted is None:
        return x
    if given is not None and sorted(given) != sorted(fitted):
        raise ValueError(
            f"`{name}` does not have the {len(fitted)} columns that the model was fitted on. It has "
            f"{len(given)}, lacks {sorted(set(fitted) - set(given))} and adds "
            f"{sorted(set(given) - set(fitted))}. Rename them, or pass an array to match by position."
        )
    return x if isinstance(x, dict) else containers.select(x, fitted)


def in_class_order(model: keras.Model, y: Any) -> Any:
    """The labels, with a frame of one column a class in the order of a table model's classes."""
    if isinstance(y, dict) and len(y) == 1:
        (y,) = y.values()
    headers = containers.column_names(y) or ()
    encoder = encoder_of(model)
    if encoder is None or len(headers) < 2:
        return y
    classes = Classes.named(encoder.class_names)
    for names in (headers, without_affixes(headers)):
        places = [classes.find(name) for name in names]
        if sorted(places) == list(range(len(classes))):
            return containers.as_plain(y).iloc[:, np.argsort(places)]
    raise LabelError(
        f"The labels have the columns {quoted(headers)}, and the model's classes are "
        f"{quoted(classes.values)}. Rename them, or pass an array to match by position."
    )
