"""A monitor's evidence over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_gibbs.plotting import style
from keras_gibbs_core.monitoring.monitor import Monitor
from keras_gibbs_core.monitoring.wording import subject
from keras_gibbs_core.printing import printable

_MOST_LINES = 4
# Evidence is drawn within this many powers of ten of its alarm.
_RANGE = (-7, 3)


def plot_monitor(monitor: Monitor) -> Figure:
    """A row of panels for the batches with labels, and one for those without."""
    history = monitor.history
    if history.empty:
        raise ValueError("The monitor has no batches to plot.")
    history["name"] = [
        printable(subject(rate, None if pd.isna(subgroup) else subgroup))[:40]
        for rate, subgroup in zip(history["rate"], history["subgroup"], strict=True)
    ]
    nearness = (history["evidence"] / history["alarm_at"]).clip(lower=1e-300)
    history["nearness"] = np.log10(nearness)
    kinds = list(history.groupby("has_labels"))[::-1]
    with style.panels(2, len(kinds), size=(4.8, 3.2)) as (figure, axes):
        for (has_labels, rows), left, right in zip(kinds, axes[::2], axes[1::2], strict=True):
            _draw(rows, left, right)
            kind = "With labels" if has_labels else "Without labels"
            left.set(title=f"{kind}; dashed: the bounds", ylabel="in the batch (indicator)")
            right.set_title(f"Evidence of {'a broken promise' if has_labels else 'a shift'}")
        for axis in axes:
            axis.set(
                xlabel="batch", xlim=(history["batch"].min() - 0.5, history["batch"].max() + 0.5)
            )
            axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def _draw(rows: pd.DataFrame, left: Any, right: Any) -> None:
    """Only the statements or shares that came nearest to an alarm."""
    names = rows.groupby("name")["nearness"].max().nlargest(_MOST_LINES).index
    for name, colour in zip(names, style.colours(), strict=False):
        own = rows[rows["name"] == name]
        line = {"color": colour, "marker": "." if len(own) <= 60 else None}
        left.plot(own["batch"], own["observed"], **line)
        left.axhline(own["bound"].iloc[0], color=colour, linestyle="--", linewidth=1)
        right.plot(own["batch"], own["nearness"].clip(*_RANGE), label=name, **line)
    left.set_ylim(bottom=min(0, left.get_ylim()[0]))
    right.axhline(0, color="black", linewidth=1, label="alarm")
    right.set(ylabel="powers of ten from the alarm", ylim=(_RANGE[0] - 0.4, _RANGE[1] + 0.4))
    right.legend(fontsize=8, loc="best")
