"""The figures of a study. A line is the mean over seeds, and its band their whole range."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from keras_gibbs.plotting import style

_LEGEND_ENTRIES = 12
_TITLES = {
    "train_error": "Training error",
    "test_error": "Test error",
    "energy_bound": "Energy bound",
    "cross_entropy": "Cross-entropy",
    "kl_asymmetry": "Asymmetry d of the KL divergence",
}


def _band(
    axis: Any, table: pd.DataFrame, x: str, y: str, hue: str | None = None, **options: Any
) -> None:
    if hue is not None:
        count = table[hue].nunique()
        options |= {
            "hue": hue,
            "palette": sns.color_palette(style.PALETTE if count <= 10 else "husl", count),
        }
    sns.lineplot(table, x=x, y=y, errorbar=("pi", 100), ax=axis, **options)
    axis.set(title=_TITLES.get(y), ylabel=f"{y} (indicator)")
    if axis.get_legend():
        axis.get_legend().set_title(None)


def curves(epochs: pd.DataFrame, columns: Sequence[str], title: str) -> Figure:
    with style.panels(len(columns)) as (figure, axes):
        has_legend = 1 < epochs["arm"].nunique() <= _LEGEND_ENTRIES
        for axis, column in zip(axes, columns, strict=True):
            _band(axis, epochs, "epoch", column, "arm", legend=has_legend and axis is axes[0])
        figure.suptitle(title)
    return figure


def by_sample_size(runs: pd.DataFrame, title: str) -> Figure:
    with style.panels(2) as (figure, axes):
        for axis, column in zip(axes, ("test_error", "energy_bound"), strict=True):
            _band(axis, runs, "examples", column, marker="o")
            axis.set(xscale="log", xlabel="training examples")
            axis.xaxis.set_major_formatter("{x:,.0f}")
            axis.xaxis.set_minor_formatter("")
        figure.suptitle(title)
    return figure


def partition(epochs: pd.DataFrame, title: str) -> Figure:
    names = {
        "log_partition": "mean log-partition",
        "energy_bound": "mean energy",
        "cross_entropy": "their sum",
    }
    terms = epochs.rename(columns=names).melt("epoch", list(names.values()), "term", "nats")
    with style.panels(2) as (figure, axes):
        _band(axes[0], epochs, "epoch", "loss")
        _band(axes[1], terms, "epoch", "nats", "term")
        axes[0].set_title("Training loss, averaged over batches")
        axes[1].set_title("The two terms of the loss")
        figure.suptitle(title)
    return figure


def images(rows: np.ndarray, kind: str, *, first: int) -> Figure:
    """Up to 16 rows, each as a square image where its length allows, on one colour scale."""
    rows = rows[:16]
    side = math.isqrt(rows.shape[1])
    shape = (side, side) if side * side == rows.shape[1] else (1, -1)
    limit = np.abs(rows).max()
    with style.panels(4, -(-len(rows) // 4), size=(2.2, 2.1)) as (figure, axes):
        for number, (axis, row) in enumerate(zip(axes, rows, strict=False), first):
            sns.heatmap(
                row.reshape(shape),
                vmin=-limit,
                vmax=limit,
                cmap="vlag",
                cbar=False,
                square=shape[0] > 1,
                ax=axis,
            )
            axis.set_title(f"{kind} {number}")
        for axis in axes:
            axis.set_axis_off()
        figure.colorbar(axes[0].collections[0], ax=axes, shrink=0.8)
    return figure
