"""The figures of a report, narrow enough to read on a phone."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from keras_gibbs.plotting import style

_WIDTH = 5.0


def margin_histogram(margins: np.ndarray) -> Figure:
    finite = margins[np.isfinite(margins)]
    with style.panels(1, size=(_WIDTH, 2.8)) as (figure, (axis,)):
        sns.histplot(x=finite, bins=50, color=sns.color_palette(style.PALETTE)[0], ax=axis)
        axis.axvline(0, color="black", linewidth=1)
        axis.set(xlabel="margin (indicator)", ylabel="examples")
    return figure


def probability_map(probabilities: pd.DataFrame) -> Figure:
    """Classes down, and a layer's units across."""
    with style.panels(1, size=(_WIDTH, 1.3 + 0.2 * len(probabilities))) as (figure, (axis,)):
        sns.heatmap(probabilities, vmin=0, cmap="Blues", yticklabels=True, ax=axis)
        axis.set(xlabel="unit", ylabel="class")
        axis.tick_params(axis="y", rotation=0)
    return figure
