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
        options |= {"hue": hue, "palette": style.colours(table[hue].nunique())}
    sns.lineplot(table, x=x, y=y, errorbar=("pi", 100), ax=axis, **options)
    axis.set(title=_TITLES.get(y), ylabel=f"{y} (indicator)")
    if axis.get_legend():
        axis.get_legend().set_title(None)


def curves(
    epochs: pd.DataFrame, columns: Sequence[str], title: str, *, dashed: bool = False
) -> Figure:
    """`dashed` gives each arm its own dashes, so that lines that coincide stay visible."""
    with style.panels(len(columns)) as (figure, axes):
        dashes = "arm" if dashed else None
        has_legend = 1 < epochs["arm"].nunique() <= _LEGEND_ENTRIES
        for axis, column in zip(axes, columns, strict=True):
            legend = has_legend and axis is axes[0]
            _band(axis, epochs, "epoch", column, "arm", legend=legend, style=dashes)
        figure.suptitle(title)
    return figure


def with_guarantee(table: pd.DataFrame, x: str, title: str) -> Figure:
    """The paper's three panels, with the true bound dashed above the test error."""
    with style.panels(3) as (figure, axes):
        has_legend = 1 < table["arm"].nunique() <= _LEGEND_ENTRIES
        marker = None if x == "epoch" else "o"
        _band(axes[0], table, x, "train_error", "arm", marker=marker, legend=has_legend)
        _band(axes[1], table, x, "error_bound", "arm", marker=marker, legend=False, linestyle="--")
        _band(axes[1], table, x, "test_error", "arm", marker=marker, legend=False)
        _band(axes[2], table, x, "energy_bound", "arm", marker=marker, legend=False)
        axes[1].set(
            title="Test error; dashed: the true bound", ylabel="indicator; dashed: guarantee"
        )
        for axis in axes if marker else ():
            axis.set_xscale("log")
            axis.xaxis.set_major_formatter("{x:,.0f}")
        figure.suptitle(title)
    return figure


def by_setting(runs: pd.DataFrame, setting: str, columns: Sequence[str], title: str) -> Figure:
    across = min(4, len(columns))
    with style.panels(across, -(-len(columns) // across)) as (figure, axes):
        for axis, column in zip(axes, columns, strict=False):
            legend = axis is axes[0] and runs["arm"].nunique() > 1
            _band(axis, runs, setting, column, "arm", marker="o", legend=legend)
            if runs[setting].min() > 0:
                axis.set_xscale("log")
                axis.xaxis.set_major_formatter("{x:,.0f}")
                axis.xaxis.set_minor_formatter("")
                # Powers of ten alone can leave a short range with a single label.
                if runs[setting].nunique() <= 3:
                    axis.set_xticks(runs[setting].unique())
            if column not in _TITLES and runs[column].min() > 0:
                style.log_scale(axis.yaxis)
            if not runs[column].any():
                axis.set_yticks([0])
        for axis in axes[len(columns) :]:
            axis.set_axis_off()
        figure.suptitle(title)
    return figure


def sharpness_against_kl(curves: pd.DataFrame, title: str) -> Figure:
    """The two terms of the PAC-Bayes bound as σ varies. Nearer the origin is better."""
    terms = ["pac_bayes_kl", "expected_sharpness"]
    means = curves.groupby(["arm", "sigma"], sort=False)[terms].mean().reset_index()
    with style.panels(1, size=(7.5, 4.5)) as (figure, (axis,)):
        sns.lineplot(
            means,
            x="pac_bayes_kl",
            y="expected_sharpness",
            hue="arm",
            palette="viridis",
            marker="o",
            ax=axis,
        )
        axis.set(
            title=title, xlabel="pac_bayes_kl (indicator)", ylabel="expected_sharpness (indicator)"
        )
        style.log_scale(axis.xaxis)
        style.log_scale(axis.yaxis)
        sns.move_legend(axis, "upper left", bbox_to_anchor=(1, 1), title=None)
    return figure


def ranking(ranked: pd.DataFrame, title: str) -> Figure:
    """Each measure's two τ as points, with their 95% intervals."""
    kinds = {"granulated τ": ("granulated_tau", "granulated"), "τ": ("tau", "tau")}
    rows = np.arange(len(ranked))
    with style.panels(1, size=(7, 1.5 + 0.25 * len(ranked))) as (figure, (axis,)):
        colours = style.colours()
        for index, (label, (column, stem)) in enumerate(kinds.items()):
            heights = rows + 0.3 * index - 0.15
            ends = ranked[f"{stem}_low"], ranked[f"{stem}_high"]
            axis.hlines(heights, *ends, color=colours[index])
            axis.plot(ranked[column], heights, "o", markersize=4, color=colours[index], label=label)
        axis.axvline(0, color="grey", linewidth=0.8)
        axis.set_yticks(rows, ranked.index)
        axis.set(
            title=title,
            xlim=(-1, 1),
            ylim=(len(ranked) - 0.5, -0.5),
            xlabel="τ with the error on unseen rows (indicator)",
        )
        axis.legend(loc="upper left")
    return figure


def partition(epochs: pd.DataFrame, title: str) -> Figure:
    names = {
        "log_partition": "mean log-partition",
        "energy_bound": "mean energy",
        "cross_entropy": "their sum",
    }
    terms = epochs.rename(columns=names).melt("epoch", list(names.values()), "term", "nats")
    with style.panels(2, size=(5.0, 3.3)) as (figure, axes):
        _band(axes[0], epochs, "epoch", "loss")
        _band(axes[1], terms, "epoch", "nats", "term")
        axes[0].set_title("Training loss, averaged over batches")
        axes[1].set_title("The two terms of the loss")
        sns.move_legend(axes[1], "center left", bbox_to_anchor=(1, 0.5), title=None)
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
