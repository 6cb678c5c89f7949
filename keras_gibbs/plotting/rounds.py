"""How a guarantee by compression falls as rows are picked."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_gibbs.plotting import style
from keras_gibbs_core.certificates.wording import percent


def plot_rounds(rounds: pd.DataFrame) -> Figure:
    """Draw the columns `picks`, `errors` and `error_bound` against `round`."""
    colours = style.colours()
    best = rounds.loc[rounds["error_bound"].idxmin()]
    counts = {
        "picked rows": rounds["picks"],
        "other rows that are wrong": rounds["errors"],
        "their sum, k": rounds["picks"] + rounds["errors"],
    }
    with style.panels(2, size=(4.6, 3.5)) as (figure, (left, right)):
        for (label, values), colour in zip(counts.items(), colours, strict=False):
            left.plot(rounds["round"], values.where(values > 0), ".-", color=colour, label=label)
        left.set(title="Rows (indicators)", xlabel="round", ylabel="rows")
        style.log_scale(left.yaxis)
        left.legend()
        right.plot(rounds["round"], 100 * rounds["error_bound"], ".-", color=colours[2])
        kept = f"kept: {percent(float(best['error_bound']))}, with {int(best['picks']):,} picks"
        right.plot(best["round"], 100 * best["error_bound"], "o", color="black", label=kept)
        right.set(title="Bound on the error (guarantee)", xlabel="round", ylabel="%")
        right.set_ylim(0, 108 * rounds["error_bound"].max())
        right.legend()
        for axes in (left, right):
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure
