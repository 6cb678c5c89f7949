"""From studies to a folder of tables, figures and verdicts."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from keras_gibbs.datasets import Dataset
from keras_gibbs.plotting import style
from keras_gibbs.studies.catalogue import measure_studies, selection, verdicts
from keras_gibbs.studies.engine import runner, sources, tables
from keras_gibbs.studies.engine import spec as spec_format
from keras_gibbs.studies.engine.executors import open_executor
from keras_gibbs.studies.engine.spec import Study
from keras_gibbs.studies.engine.store import INDEX, Store
from keras_gibbs.studies.pages import leaderboard, page, ranking_page
from keras_gibbs_core import files


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """All that a sweep's folder holds. Every number in it is an indicator, except `error_bound`.

    Attributes:
        runs: a row a run, with its settings, final values, versions and device.
        epochs: a row a logged epoch.
        verdicts: a row a claim.
        figures: the paths of the figures.
    """

    folder: Path
    runs: pd.DataFrame
    epochs: pd.DataFrame
    verdicts: pd.DataFrame
    figures: tuple[Path, ...]

    def __repr__(self) -> str:
        lines = [
            f"{row.verdict:<14}{row.study} on {row.dataset}: {row.claim or row.evidence}"
            for row in self.verdicts.itertuples()
        ]
        statuses = self.runs.drop_duplicates("run")["status"].value_counts()
        runs = "Runs: " + ", ".join(f"{count} {status}" for status, count in statuses.items())
        where = f"Figures and tables: {self.folder / 'README.md'}"
        return "\n".join([*lines, page.tally(self.verdicts), f"{runs}.", where])


def reproduce(
    *studies: str,
    out: files.PathLike,
    dataset: files.PathLike | Sequence[files.PathLike] = (),
    reading: Mapping[str, Any] | None = None,
    quick: bool = False,
    workers: int | None = None,
    scheduler: str | Executor | None = None,
    progress: bool = True,
) -> Results:
    """Run the experiments of Lan, Guo and Barner (2020), on their data or on yours.

    The same call resumes. A study that asks for more rows than the data have is scaled down.

    Args:
        studies: names of studies, or of sets of them: "paper" (its seven, the default),
            "replay" (four of those with a true bound), "convolutional" (the same four on
            convolutional networks), "slides" (Neyshabur's four) or "leaderboard".
        out: the folder for results.
        dataset: one or more of whatever `datasets.load` takes. By default "mnist" and
            "fashion_mnist", or "mnist_sample" with `quick`.
        reading: options for `datasets.load`, such as `{"label": "species"}` for a table.
        quick: small settings that show the studies working, and give no verdict.
        workers: runs in flight; by default one a core up to eight, or one on a GPU.
        scheduler: a Dask scheduler's address, or an executor whose workers are processes.
        progress: show a progress bar.

    Returns:
        The folder's tables as the DataFrames `runs`, `epochs` and `verdicts`, and its `figures`.

    Raises:
        ValueError: if a study is unknown, or cannot run on the data.
        FileExistsError: if `out` holds other files, or another command is writing to it.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as out:
        ...     results = reproduce("gibbs_layer", out=out, quick=True, workers=1, progress=False)
        >>> results.runs["status"].tolist()
        ['done']
    """
    given = [dataset] if isinstance(dataset, str | os.PathLike) else dataset
    chosen = selection.select(studies, [str(name) for name in given], reading=reading, quick=quick)
    chosen = spec_format.read(spec_format.to_dict(chosen))  # checks `reading`
    data = sources.load_all(chosen)
    chosen = [selection.within(study, len(data[study.slug].y_train)) for study in chosen]
    return _run(chosen, data, out, workers=workers, scheduler=scheduler, progress=progress)


def sweep(
    spec: files.PathLike | Mapping[str, Any],
    *,
    out: files.PathLike,
    workers: int | None = None,
    scheduler: str | Executor | None = None,
    progress: bool = True,
) -> Results:
    """Train a grid of your own, and write its tables and figures. The same call resumes.

    Args:
        spec: a TOML file as `keras-gibbs sweep` takes, or a dict with the same content.
        out: the folder for results.
        workers: runs in flight; by default one a core up to eight, or one on a GPU.
        scheduler: a Dask scheduler's address, or an executor whose workers are processes.
        progress: show a progress bar.

    Returns:
        The folder's tables as the DataFrames `runs`, `epochs` and `verdicts`, and its `figures`.

    Raises:
        ValueError: for any mistake in the spec, before a run is trained.
        FileExistsError: if `out` holds other files, or another command is writing to it.

    Examples:
        >>> import tempfile
        >>> study = {"name": "rates", "dataset": "diagonals", "grid": {"learning_rate": [0.01, 0.1]}}
        >>> with tempfile.TemporaryDirectory() as out:
        ...     results = sweep({"study": [study]}, out=out, workers=1, progress=False)
        >>> results.runs["learning_rate"].tolist()
        [0.01, 0.1]
    """
    studies = spec_format.read(spec)
    data = sources.load_all(studies)
    return _run(studies, data, out, workers=workers, scheduler=scheduler, progress=progress)


def _run(
    studies: Sequence[Study],
    data: Mapping[str, Dataset],
    out: files.PathLike,
    *,
    workers: int | None,
    scheduler: str | Executor | None,
    progress: bool,
) -> Results:
    """Train what `out` lacks of `studies`, then write its tables, figures and page."""
    for study in studies:
        sources.check(study, data[study.slug])
    with (
        open_executor(workers, scheduler) as (executor, slots),
        files.work_folder(out, INDEX) as folder,
    ):
        store = Store(folder)
        jobs = runner.plan(store, studies, sources.as_stored(studies, data, store.fingerprints))
        runner.train(store, jobs, executor, slots, progress=progress)
        return _render(store)


def redraw(out: files.PathLike) -> Results:
    """Write the tables, figures and page again from the records, without data or training."""
    if not (Path(out) / INDEX).exists():
        raise FileNotFoundError(f"{out} holds no {INDEX}, so there is nothing to draw.")
    with files.work_folder(out, INDEX) as folder:
        return _render(Store(folder))


def _render(store: Store) -> Results:
    folder = store.folder
    parts = [tables.read(store, study) for study in store.studies]
    judged = [verdicts.judge(part) for part in parts]
    paths, sections, boards = [], [], {}
    for part, verdict in zip(parts, judged, strict=True):
        ranked = None
        if part.study.name in measure_studies.LEADERBOARDS:
            runs = leaderboard.converged(part)
            if len(runs) > 1:
                ranked = boards[part.study.dataset] = leaderboard.ranking(runs)
        drawn = dict(page.figures(part, ranked))
        for name, figure in drawn.items():
            paths.append(folder / "figures" / name)
            style.save(figure, paths[-1])
        sections.append(page.section(part, verdict, list(drawn), ranked))
    if boards:
        sections.insert(0, ranking_page.summary(boards))
    sections += ranking_page.convolutional(parts)
    frames = {
        "runs": [p.runs for p in parts],
        "epochs": [p.epochs for p in parts],
        "verdicts": judged,
    }
    joined = {
        name: pd.DataFrame([row for f in group for row in f.to_dict("records")])
        for name, group in frames.items()
    }
    for name, frame in joined.items():
        files.write_table(folder / f"{name}.csv", frame, overwrite=True)
    files.write_text(folder / "README.md", page.page(joined["verdicts"], sections), overwrite=True)
    return Results(folder, figures=tuple(paths), **joined)
