"""The parts of a sweep's page that rank the measures."""

import math
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from keras_gibbs.measures import names
from keras_gibbs.studies.engine.settings import UNSEEN
from keras_gibbs.studies.engine.tables import StudyTables
from keras_gibbs.studies.pages import leaderboard, markdown

_TAU = """τ is Kendall's: 1 if a measure orders the runs as their error does, and −1 if it reverses \
them. Brackets hold 95% intervals."""
_GRANULATED = """The granulated τ compares only runs that differ in one setting. The last τ is \
against the gap, which is the error less the training error."""
_SUMMARY_ROWS = (
    leaderboard.CEILING,
    *names.ON_DATA,
    leaderboard.BASELINES["epochs_to_converge"],
    "magnitude_flatness",
    "energy_bound",
)


def board(runs: pd.DataFrame, ranked: pd.DataFrame) -> str:
    """One leaderboard in full."""
    gap_taus = ranked["gap_tau"].map(_number).mask(ranked.index == leaderboard.CEILING, "")
    columns = {
        "τ": _with_interval(ranked, "tau", "tau"),
        "granulated τ": _with_interval(ranked, "granulated_tau", "granulated"),
        "τ with the gap": gap_taus,
        "runs": ranked["models"],
    }
    words = f"These are the runs that reached the common loss. {_rows(runs)} {_TAU} {_GRANULATED}"
    return f"{words}\n\n{markdown.table(pd.DataFrame(columns).reset_index())}"


def summary(boards: Mapping[str, pd.DataFrame]) -> str:
    """The chief rows of every leaderboard, side by side."""
    columns = {}
    for dataset, ranked in boards.items():
        shown = ranked.loc[[name for name in _SUMMARY_ROWS if name in ranked.index]]
        columns[f"{dataset}: τ"] = shown["tau"].map(_number)
        columns[f"{dataset}: granulated τ"] = _with_interval(shown, "granulated_tau", "granulated")
    frame = pd.DataFrame(columns).reindex(_SUMMARY_ROWS).dropna(how="all").fillna("not measured")
    words = (
        f"The recommended measure is `{names.RECOMMENDED}`. It was chosen on MNIST and "
        "Fashion-MNIST, so only other data are a fair test of it. The full leaderboards follow."
    )
    frame = frame.rename_axis("measure").reset_index()
    return f"## The recommended measure\n\n{words}\n\n{markdown.table(frame)}"


def convolutional(parts: Sequence[StudyTables]) -> Iterator[str]:
    """A section for each data set, which ranks the measures over all four studies' runs."""
    for dataset, runs in leaderboard.convolutional_runs(parts).items():
        subsets = {"all": runs, "those with real labels": runs[runs["label_noise"] == 0]}
        columns = {
            f"τ, {name} ({len(rows)})": _with_interval(leaderboard.ranking(rows, ()), "tau", "tau")
            for name, rows in subsets.items()
        }
        frame = pd.DataFrame(columns)
        frame = frame.loc[[name for name in _SUMMARY_ROWS if name in frame.index]]
        yield (
            f"## The measures on the convolutional runs on {markdown.text(dataset)}\n\n"
            f"These runs differ in their training sets and their training loss too. {_rows(runs)} "
            f"{_TAU}\n\n{markdown.table(frame.rename_axis('measure').reset_index())}"
        )


def _rows(runs: pd.DataFrame) -> str:
    """Say on which rows the error was counted."""
    if leaderboard.target_of(runs) != UNSEEN or not runs["unused_rows"].all():
        return "A run's error is that on the test set."
    return (
        f"A run's error is that on the {runs['test_rows'].min():,.0f} test rows and the "
        f"{runs['unused_rows'].min():,.0f} or more training rows that it never saw. The ceiling is "
        "what the error on the first scores against the error on the second."
    )


def _with_interval(ranked: pd.DataFrame, column: str, stem: str) -> pd.Series:
    def cell(row: pd.Series) -> str:
        if math.isnan(row[column]):
            return _number(row[column])
        return f"{row[column]:z.2f} ({row[f'{stem}_low']:z.2f} to {row[f'{stem}_high']:z.2f})"

    return ranked.apply(cell, axis=1)


def _number(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:z.2f}"
