"""The paper's three panels from a training history."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_gibbs.plotting import style
from keras_gibbs.plotting.monitor import plot_monitor
from keras_gibbs_core.monitoring.monitor import Monitor

_PANELS = {
    "train_error": "Training error",
    "val_error": "Validation error",
    "energy_bound": "Energy bound",
}
# The guarantees that are drawn over `val_error`, with the title that each gives its panel.
_GUARANTEES = {
    "val_error_bound": "Validation error; dashed: its guarantee",
    "error_bound": "Held-out error; dashed: its guarantee",
}


def plot(history: Any) -> Figure:
    """Draw training error, validation error and the paper's bound, or a monitor's evidence.

    Args:
        history: what `fit` returned, the path of a `CSVLogger` file, a DataFrame with a column
            `epoch` such as a certificate's `history`, `{name: any of these}`, or a `Monitor`.

    Returns:
        A matplotlib Figure of three panels, with a line in each for each history. For a monitor,
        its rates and its evidence, batch by batch.

    Raises:
        TypeError: `history` is none of these.
        ValueError: a history is empty, unreadable, or has no `energy_bound`.

    Examples:
        >>> logs = {"energy_bound": [-1.0, -2.0], "train_error": [0.3, 0.1]}
        >>> kg.plot(logs).savefig("history.png")
    """
    if isinstance(history, Monitor):
        return plot_monitor(history)
    is_named = isinstance(history, Mapping) and not _is_logs(history)
    runs = history if is_named else {"": history}
    if not runs:
        raise ValueError("There is no history to plot.")
    tables = {str(name): _table(run) for name, run in runs.items()}
    colours = style.colours(len(tables))
    with style.panels(len(_PANELS)) as (figure, axes):
        for axis, (key, title) in zip(axes, _PANELS.items(), strict=True):
            for table, colour in zip(tables.values(), colours, strict=True):
                column = key if key in table else f"running_{key}"
                if column in table:
                    _line(axis, table, column, colour)
                    title += "" if column == key or "running" in title else ", running average"
                for guarantee in _GUARANTEES:
                    if key == "val_error" and guarantee in table:
                        _line(axis, table, guarantee, colour, linestyle="--")
                        title = _GUARANTEES[guarantee]
            axis.set(title=title, xlabel="epoch", ylabel=f"{key} (indicator)")
            axis.xaxis.set_major_locator(MaxNLocator(integer=True))
            if not any(len(line.get_xdata()) for line in axis.lines):
                axis.text(0.5, 0.5, "no values", ha="center", transform=axis.transAxes)
        if is_named:
            handles = [axes[0].plot([], [], color=colour)[0] for colour in colours]
            axes[0].legend(handles, list(tables))
    return figure


def _line(axis: Any, table: pd.DataFrame, column: str, colour: Any, **options: Any) -> None:
    values = table[column].dropna()
    marker = "o" if len(values) <= 30 else None
    sns.lineplot(
        x=values.index + 1, y=values.to_numpy(), ax=axis, color=colour, marker=marker, **options
    )


def _is_logs(mapping: Mapping[Any, Any]) -> bool:
    return bool(mapping) and all(isinstance(values, list) for values in mapping.values())


def _table(history: Any) -> pd.DataFrame:
    """The logs with one row an epoch, counted from 0."""
    if isinstance(history, str | os.PathLike):
        table = _read_csv(history)
    elif isinstance(history, pd.DataFrame):
        if "epoch" not in history:
            raise ValueError(f"This history has no `epoch`, only {list(history.columns)}.")
        table = history.set_index(history["epoch"] - 1)
    elif hasattr(history, "history") or (isinstance(history, Mapping) and _is_logs(history)):
        logs = getattr(history, "history", history)
        every = getattr(history, "epoch", None) or range(max(map(len, logs.values()), default=0))
        columns = {}
        for key, values in logs.items():
            epochs = getattr(history, "logged_epochs", {}).get(key, every)
            if len(epochs) == len(values):
                columns[key] = pd.Series(values, index=epochs)
            elif key in _PANELS:
                raise ValueError(
                    f"`{key}` skips epochs. Pass the History itself, which says which."
                )
        table = pd.DataFrame(columns)
    else:
        raise TypeError(
            "Expected a History, the path of a CSVLogger file, a DataFrame, or a dict of them. "
            f"Received: {type(history).__name__}."
        )
    if "energy_bound" not in table and "running_energy_bound" not in table:
        raise ValueError(
            f"This history has no `energy_bound`, only {list(table.columns)}. "
            "Train a model from `build_mlp`, or with a BoundLogger."
        )
    return table


def _read_csv(path: Any) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
        table = table.rename(columns=str.strip).dropna(how="all").set_index("epoch")
        table = table[[c for c in table if c.removeprefix("running_") in (*_PANELS, *_GUARANTEES)]]
        return table.astype(float).set_axis(table.index.astype(int))
    except OSError:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is not a CSVLogger file with an `epoch` column: {error}"
        ) from None
