"""A sweep's figures, and the Markdown page that shows them beside the verdicts."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.figure import Figure

from keras_gibbs.measures import names
from keras_gibbs.plotting import studies as draw
from keras_gibbs.studies.catalogue import (
    convolutional,
    measure_studies,
    paper,
    replay,
    selection,
    slides,
)
from keras_gibbs.studies.catalogue.verdicts import NOT_RUN, VERDICTS
from keras_gibbs.studies.engine.tables import StudyTables, gibbs_table
from keras_gibbs.studies.pages import leaderboard, markdown, ranking_page

_PAPER_FIGURES = {
    "width": ("Figure 2", "Figure 11"),
    "optimizer": ("Figure 3", "Figure 12"),
    "sample_size": ("Figure 4", "Figure 13"),
    "random_labels": ("Figure 5", "Figure 14"),
    "gibbs_layer": ("Figures 7 and 8, Table 1", ""),
    "kl_asymmetry": ("Figure 9", "Figure 9, on other data"),
    "partition": ("Figure 10", "Figure 10, on other data"),
}
_MET = dict(zip(VERDICTS, ("yes", "no", "inconclusive"), strict=True))
_EARLY_ENDS = {
    "capped": "reached the cap on epochs first",
    "diverged": "diverged",
    "failed": "failed",
}
_WIDTH_PANELS = ("test_error", "energy_bound", *names.ON_DATA)
_HEADER = """# Results

keras-gibbs writes this page from the records of the runs; `runs.csv` and `epochs.csv` hold the same
numbers. All of them are **indicators** and promise nothing, but for `error_bound`, the true bound of
a replayed run, which is a **guarantee** at δ = 0.05. "The paper's bound", or "the bound", is `energy_bound`.
A value is the mean over seeds, with the least and the greatest in brackets or as a band.
"""
_QUESTIONS = """Each claim answers "yes" to a question from Neyshabur's slides, so its verdict is on the \
measure or method, here with MLPs, and not on the slides."""


def figures(tables: StudyTables, ranked: pd.DataFrame | None) -> Iterator[tuple[str, Figure]]:
    """Each figure of a study, with its file name."""
    study, slug = tables.study, tables.study.slug
    if tables.epochs.empty:
        return
    title = f"{study.name} on {study.dataset}"
    if "error_bound" in tables.epochs:
        by_size = list(study.grid) == ["examples"]
        rows = tables.finished.assign(arm="") if by_size else tables.epochs
        yield f"{slug}.png", draw.with_guarantee(rows, "examples" if by_size else "epoch", title)
        return
    if tables.filters:
        kept = next(iter(tables.filters.values()))
        yield f"{slug}-images.png", draw.images(kept["images"], "image", first=0)
        yield f"{slug}-filters.png", draw.images(kept["filters"], "filter", first=1)
    elif study.name in measure_studies.LEADERBOARDS:
        if ranked is not None:
            yield f"{slug}.png", draw.ranking(ranked, title)
    elif study.name == "width_measures" and not tables.finished.empty:
        columns = [name for name in _WIDTH_PANELS if name in tables.finished]
        yield f"{slug}.png", draw.by_setting(_by_width(tables.finished), "hidden", columns, title)
    elif list(study.grid) in (["examples"], ["confusion"]) or study.name == "hidden_units":
        yield from _by_setting(tables, title)
    elif study.name == "kl_asymmetry":
        yield f"{slug}.png", draw.curves(tables.epochs, ("cross_entropy", "kl_asymmetry"), title)
    elif study.name == "path_sgd":
        errors = ("train_error", "test_error")
        yield f"{slug}.png", draw.curves(tables.epochs, errors, title, dashed=True)
    elif study.name == "partition":
        yield f"{slug}.png", draw.partition(tables.epochs, title)
    else:
        panels = ("train_error", "test_error", "energy_bound")
        yield f"{slug}.png", draw.curves(tables.epochs, panels, title)


def _by_width(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs as one arm, with the width of the first hidden layer as `hidden`."""
    return runs.assign(arm="", hidden=pd.to_numeric(runs["hidden"].str.split("x").str[0]))


def _by_setting(tables: StudyTables, title: str) -> Iterator[tuple[str, Figure]]:
    """Final values against the one setting of the grid, a line an arm."""
    study, runs = tables.study, tables.finished
    setting = next(iter(study.grid), "hidden")
    if runs.empty:
        return
    runs = _by_width(runs).assign(
        arm=runs["arm"].str.replace(rf"(, )?{setting}=.*", "", regex=True)
    )
    # The convolutional studies repeat the paper's figures, and rank their measures elsewhere.
    is_paper = study.name in convolutional.NAMES
    measured = [] if is_paper else [name for name in study.measures if name in runs]
    columns = ["test_error", *(["train_error", *measured] if measured else ["energy_bound"])]
    yield f"{study.slug}.png", draw.by_setting(runs, setting, columns, title)
    if not tables.curves.empty:
        yield f"{study.slug}-sharpness.png", draw.sharpness_against_kl(tables.curves, title)


def criteria(verdicts: pd.DataFrame) -> list[str]:
    """A section with the verdicts on the paper's five criteria for a bound, if they were tested."""
    found = verdicts[verdicts["study"].isin(replay.NAMES) & verdicts["verdict"].isin(VERDICTS)]
    if found.empty:
        return []
    of = {(row.claim, row.dataset): _MET[str(row.verdict)] for row in found.itertuples()}
    rows = [
        {"criterion": criterion}
        | {
            f"{bound} on {dataset}": of.get((f"{bound} {criterion}.", dataset), NOT_RUN)
            for bound in replay.BOUNDS.values()
            for dataset in found["dataset"].unique()
        }
        for criterion in (replay.SMALL, *replay.CRITERIA.values())
    ]
    return [f"## The paper's five criteria for a bound\n\n{markdown.table(pd.DataFrame(rows))}"]


def tally(verdicts: pd.DataFrame) -> str:
    counts = verdicts["verdict"].value_counts()
    judged = ", ".join(f"{counts.get(verdict, 0)} {verdict}" for verdict in VERDICTS)
    words = (
        f"Claims: {judged}." if counts.index.isin(VERDICTS).any() else "No verdict on the sources."
    )
    return words + (f" Studies not finished: {counts[NOT_RUN]}." if NOT_RUN in counts else "")


def section(
    tables: StudyTables,
    verdicts: pd.DataFrame,
    figure_names: Sequence[str],
    ranked: pd.DataFrame | None,
) -> str:
    study = tables.study
    heading = f"## {markdown.text(study.name)} on {markdown.text(study.dataset)}"
    is_papers = study.name in paper.NAMES and selection.is_official(study)
    if is_papers and (source := _PAPER_FIGURES[study.name][study.dataset == "fashion_mnist"]):
        heading += f" (the paper's {source})"
    parts = [heading]
    if verdicts["verdict"].isin(VERDICTS).all():
        if study.name in slides.NAMES:
            parts.append(_QUESTIONS)
        parts.append(markdown.table(verdicts[["claim", "verdict", "evidence"]]))
    else:
        parts.append(
            " ".join(f"{row.verdict.capitalize()}: {row.evidence}" for row in verdicts.itertuples())
        )
    for status, words in _EARLY_ENDS.items():
        arms = tables.runs.loc[tables.runs["status"] == status, "arm"].value_counts(sort=False)
        if listed := "; ".join(f"{markdown.text(arm)} ({n})" for arm, n in arms.items()):
            parts.append(f"Runs that {words}: {listed}.")
    parts += [f"![{name}](figures/{name})" for name in figure_names]
    if ranked is not None:
        parts.append(ranking_page.board(leaderboard.converged(tables), ranked))
    if tables.filters:
        seed, kept = next(iter(tables.filters.items()))
        values = gibbs_table(kept).set_index(["image", "filter"]).rename_axis(columns="value")
        wide = values.stack().unstack("filter").map("{:.3f}".format).add_prefix("filter ")
        parts.append(f"The first layer's response to each image, for seed {seed}:")
        parts.append(markdown.table(wide.reset_index()))
    return "\n\n".join(parts)


def page(verdicts: pd.DataFrame, sections: Sequence[str]) -> str:
    body = "\n\n".join([*criteria(verdicts), *sections])
    return "\n".join([_HEADER, f"**{tally(verdicts)}**\n", body, ""])
