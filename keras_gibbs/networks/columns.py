"""The columns of the frame that a GibbsMLP was first fitted on."""

from typing import Any

import keras

from keras_gibbs_core.samples import containers


def names_of(x: Any) -> list[str] | None:
    """A frame's column names, if they tell its columns apart."""
    names = containers.column_names(x)
    return list(names) if names and len(set(names)) == len(names) else None


def as_fitted(model: keras.Model, x: Any, name: str) -> Any:
    """`x` with its columns in the fitted order. Only an input without names goes by position."""
    fitted = getattr(getattr(model, "_gibbs", None), "columns", None)
    given = containers.column_names(x)
    if fitted is None or given is None:
        return x
    if sorted(given) != sorted(fitted):
        raise ValueError(
            f"`{name}` does not have the {len(fitted)} columns that the model was fitted on. It has "
            f"{len(given)}, lacks {sorted(set(fitted) - set(given))} and adds "
            f"{sorted(set(given) - set(fitted))}. Rename them, or pass an array to match by position."
        )
    return containers.select(x, fitted)
