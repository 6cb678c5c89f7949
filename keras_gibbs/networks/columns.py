"""The columns of the DataFrame that a GibbsMLP was first fitted on."""

from typing import Any

import keras
import pandas as pd


def names_of(x: Any) -> list[str] | None:
    """A DataFrame's column names, if they tell its columns apart."""
    if not isinstance(x, pd.DataFrame):
        return None
    names = [str(name) for name in x.columns]
    return names if len(set(names)) == len(names) else None


def as_fitted(model: keras.Model, x: Any, name: str) -> Any:
    """`x` with its columns in the fitted order. One with other names altogether goes by position."""
    fitted = getattr(getattr(model, "_gibbs", None), "columns", None)
    given = names_of(x)
    if fitted is None or given is None or given == fitted:
        return x
    if set(given) == set(fitted):
        place = {column: index for index, column in enumerate(given)}
        return x.iloc[:, [place[column] for column in fitted]]
    known = set(fitted)
    if len(given) != len(fitted) or any(
        column in known and column != expected
        for column, expected in zip(given, fitted, strict=True)
    ):
        raise ValueError(
            f"`{name}` does not have the columns that the model was fitted on. It lacks "
            f"{sorted(known - set(given))} and adds {sorted(set(given) - known)}."
        )
    return x
