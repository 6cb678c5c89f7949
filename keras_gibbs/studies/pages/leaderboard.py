"""How well each measure orders a study's runs, beside baselines and a test set's own score."""

from collections.abc import Sequence

import pandas as pd

from keras_gibbs.measures import names
from keras_gibbs.measures.ranking import rank
from keras_gibbs.studies.catalogue import convolutional
from keras_gibbs.studies.engine.settings import UNSEEN
from keras_gibbs.studies.engine.tables import StudyTables

SETTINGS = ("width", "depth", "optimizer", "higher_rate", "batch_size", "label_noise")
BASELINES = {name: f"{name} (baseline)" for name in ("parameters", "epochs_to_converge")}
CEILING = "a test set (ceiling)"


def converged(tables: StudyTables) -> pd.DataFrame:
    """A leaderboard's runs that reached the common training loss, with the columns of `SETTINGS`."""
    runs = tables.finished[tables.finished["status"] == "done"]
    if runs.empty:
        return runs
    widths = runs["hidden"].str.split("x")
    lowest = tables.runs.groupby("optimizer")["learning_rate"].min()
    return runs.assign(
        width=widths.str[0],
        depth=widths.str.len(),
        higher_rate=runs["learning_rate"] > runs["optimizer"].map(lowest),
        epochs_to_converge=runs["epoch"],
    )


def convolutional_runs(parts: Sequence[StudyTables]) -> dict[str, pd.DataFrame]:
    """The distinct runs of the convolutional studies, for each data set that has all four."""
    finished = [
        part.finished
        for part in parts
        if part.study.name in convolutional.NAMES and UNSEEN in part.finished
    ]
    if not finished:
        return {}
    return {
        str(dataset): runs.drop_duplicates("run")
        for dataset, runs in pd.concat(finished).groupby("dataset")
        if runs["study"].nunique() == len(convolutional.NAMES)
    }


def target_of(runs: pd.DataFrame) -> str:
    """Release 0.1 recorded only the test error."""
    return UNSEEN if UNSEEN in runs else "test_error"


def ranking(runs: pd.DataFrame, settings: Sequence[str] = SETTINGS) -> pd.DataFrame:
    """`rank` against the error on unseen rows, with `gap_tau`, the plain τ against the gap."""
    target = target_of(runs)
    measures = [name for name in (*names.ALL, "epochs_to_converge") if name in runs]
    ranked = rank(runs, target, settings, measures=measures)
    gaps = runs.assign(gap=runs[target] - runs["train_error"])
    ranked["gap_tau"] = rank(gaps, "gap", measures=measures)["tau"]
    if target == UNSEEN and runs["unused_error"].notna().all():
        # The target includes the test rows, so the test set is scored against the other rows alone.
        ceiling = rank(runs, "unused_error", settings, measures=["test_error"])
        ranked = pd.concat([ceiling.rename(index={"test_error": CEILING}), ranked])
    return ranked.rename(index=BASELINES)
