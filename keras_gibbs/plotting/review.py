"""The figures of a report, narrow enough to read on a phone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_gibbs.plotting import style
from keras_gibbs_core.printing import printable

_WIDTH = 5.0
_NAME_LENGTH = 22
_MOST_NAMED = 25


def bounds_beside_observed(panels: Sequence[tuple[pd.DataFrame, str]]) -> Figure:
    """A panel for each frame and unit. Its rows have `observed`, and `at least` or `at most`."""
    heights = [0.22 * len(frame) if len(frame) <= _MOST_NAMED else 2.4 for frame, _ in panels]
    size = (_WIDTH, (sum(heights) + 0.4) / len(panels) + 0.55)
    with style.panels(1, len(panels), size=size) as (figure, axes):
        axes[0].get_gridspec().set_height_ratios(heights)
        for axis, (frame, unit) in zip(axes, panels, strict=True):
            _bounds(axis, frame, unit)
        marks = {line.get_label(): line for axis in axes for line in axis.lines}
        marks = {label: line for label, line in marks.items() if not label.startswith("_")}
        figure.legend(
            handles=list(marks.values()),
            loc="outside upper center",
            ncols=3,
            frameon=False,
            fontsize=8,
        )
    return figure


def _bounds(axis: Any, frame: pd.DataFrame, unit: str) -> None:
    """Named rows go down the y axis. If there are too many to name, they go across by number."""
    is_named = len(frame) <= _MOST_NAMED
    places = np.arange(1, len(frame) + 1)
    blue, _, _, orange, *_ = style.colours()
    join = axis.hlines if is_named else axis.vlines
    join(places, frame.min(axis=1), frame.max(axis=1), color="0.7", linewidth=1)
    bar, size = ("|", 10.0) if is_named else ("_", 4.0)
    marks = {
        "observed": ("observed (indicator)", "o", size / 2.2, "black"),
        "at least": ("at least (guarantee)", bar, size, blue),
        "at most": ("at most (guarantee)", bar, size, orange),
    }
    for name, values in frame.dropna(axis=1, how="all").items():
        label, marker, size, colour = marks[name]
        points = (values, places) if is_named else (places, values)
        axis.plot(*points, marker, color=colour, ms=size, mew=2 * (marker == bar), label=label)
    if len(frame) == 1:  # without zero in sight, any gap would fill the panel
        axis.axvline(0, color="black", linewidth=0.8)
    if is_named:
        axis.set_yticks(places, [_short(name) for name in frame.index])
        axis.set(xlabel=unit, ylim=(len(frame) + 0.6, 0.4))
    else:
        axis.set(xlabel="place in the table", ylabel=unit)


def by_epoch(errors: pd.DataFrame) -> Figure:
    """A line for each column. The index counts the epochs from 0."""
    with style.panels(1, size=(_WIDTH, 2.8)) as (figure, (axis,)):
        for (name, column), colour in zip(errors.items(), style.colours(), strict=False):
            values = column.dropna()
            axis.plot(values.index + 1, values, ".-", color=colour, label=_short(name))
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        axis.set(xlabel="epoch", ylabel="error (indicator)")
        axis.legend()
    return figure


def margin_histogram(margins: np.ndarray) -> Figure:
    with style.panels(1, size=(_WIDTH, 2.8)) as (figure, (axis,)):
        sns.histplot(x=margins, bins=50, color=style.colours()[0], ax=axis)
        axis.axvline(0, color="black", linewidth=1)
        axis.set(xlabel="margin (indicator)", ylabel="examples")
    return figure


def probability_map(probabilities: pd.DataFrame) -> Figure:
    """Classes down, and a layer's units across."""
    with style.panels(1, size=(_WIDTH, 1.3 + 0.2 * len(probabilities))) as (figure, (axis,)):
        step = 1 + probabilities.shape[1] // 11
        named = probabilities.rename(index=_short)
        sns.heatmap(named, vmin=0, cmap="Blues", xticklabels=step, yticklabels=True, ax=axis)
        axis.set(xlabel="unit", ylabel="class")
        axis.tick_params(axis="y", rotation=0)
    return figure


def confusion_matrix(counts: pd.DataFrame) -> Figure:
    """Counts in the cells, shaded by their share of the label's rows."""
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    height = 1.5 + min(0.5, 3.6 / len(counts)) * len(counts)
    size = min(10.0, 210 / counts.shape[1] / max(3, len(f"{counts.to_numpy().max():,}")))
    with style.panels(1, size=(_WIDTH, height)) as (figure, (axis,)):
        sns.heatmap(
            shares.rename(index=_short, columns=_short),
            annot=counts.to_numpy(),
            fmt=",d",
            annot_kws={"size": size},
            vmin=0,
            vmax=1,
            cmap="Blues",
            cbar=False,
            xticklabels=True,
            yticklabels=True,
            ax=axis,
        )
        axis.set(xlabel="answer", ylabel="label")
        axis.tick_params(axis="y", rotation=0)
    return figure


def cutoff_curves(curves: pd.DataFrame, chosen: float, label: str) -> Figure:
    """A line for each column against the cut-off, which is the index, with the chosen one marked."""
    with style.panels(1, size=(_WIDTH, 3.0)) as (figure, (axis,)):
        for (name, values), colour in zip(curves.items(), style.colours(), strict=False):
            axis.plot(values.index, values, color=colour, label=name)
            axis.plot(chosen, values[chosen], "o", color=colour)
        axis.axvline(chosen, color="black", linewidth=1, label=f"in use: {chosen:g}")
        axis.set(xlabel=label, ylabel="observed (indicator)", ylim=(-0.02, 1.02))
        axis.legend()
    return figure


def calibration(bins: pd.DataFrame) -> Figure:
    """Each bin's `stated` probability against its `observed` share, with an area for its `rows`."""
    colour = style.colours()[0]
    with style.panels(1, size=(_WIDTH, 3.2)) as (figure, (axis,)):
        axis.plot([0, 1], [0, 1], color="black", linewidth=1)
        axis.plot(bins["stated"], bins["observed"], color=colour, linewidth=1)
        areas = 8 + 200 * bins["rows"] / bins["rows"].max()
        axis.scatter(bins["stated"], bins["observed"], areas, color=colour, zorder=3)
        axis.set(xlabel="stated probability", ylabel="observed share (indicator)")
    return figure


def _short(name: Any) -> str:
    """Names of one family often differ only at the end, so the middle is cut."""
    text = printable(str(name))
    half = _NAME_LENGTH // 2
    return text if len(text) <= _NAME_LENGTH else f"{text[:half]}…{text[1 - half :]}"
