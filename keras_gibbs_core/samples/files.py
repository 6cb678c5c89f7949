"""The samples in a file, and the record of how a command read them."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from keras_gibbs_core.records import Strict
from keras_gibbs_core.samples import npz, splits
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.labels import Labels, typed
from keras_gibbs_core.samples.premises import unnamed_ids
from keras_gibbs_core.samples.sample import GroupLabelling, Sample, Unlabelled
from keras_gibbs_core.samples.subgroups import Subgroups
from keras_gibbs_core.tables import grids, vectors
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.options import MAX_CLASSES, Options, key, listed
from keras_gibbs_core.tables.table import Table

# Fewer rows without a label show nothing, and are often a file's footer.
_LEAST_UNLABELLED = 10


class Source(Strict, frozen=True):
    """How a command read its rows, so that `verify` reads them the same way.

    Attributes:
        part: the split that was counted, or "all" for a file that was not split.
        finds_groups: whether the split kept together the rows that it found to belong together.
        answer, score, against: the columns of recorded predictions. Each cell of `score` may
            hold a score for every class.
        scores: a pattern such as `p_*` for a column a class, where `*` is the class.
        judge, sampled_by: for a pool, the columns of a judge's labels and of the strata.
    """

    options: Options
    part: Literal["all", "train", "test"]
    finds_groups: bool = True
    answer: str | None = None
    score: str | None = None
    against: str | None = None
    scores: str | None = None
    judge: str | None = None
    sampled_by: str | None = None

    def check_predictions(self) -> None:
        if [self.answer, self.score, self.scores].count(None) != 2:
            raise ValueError("Give one of --answer COLUMN, --score COLUMN and --scores PATTERN.")


@dataclasses.dataclass(frozen=True)
class Reading:
    """What a job wants of a file beside its `options`.

    Attributes:
        by: the columns of subgroups.
        labels_file: a second table that holds the labels, which `options.id` matches to the rows.
        assumed: the premises that the split need not check.
        takes_any_column: whether ids, dates and free text may be features, as for a function.
    """

    options: Options
    by: Sequence[str] = ()
    assumed: tuple[str, ...] = ()
    finds_groups: bool = True
    takes_any_column: bool = False
    labels_file: Path | None = None


def is_file(name: str | Path) -> bool:
    return grids.is_table(Path(name)) or Path(name).suffix.lower() == ".npz"


def load_file(path: Path, reading: Reading) -> Dataset:
    """A table or an .npz file, split unless `test_size` is 0."""
    notes: list[str] = []
    if path.suffix.lower() == ".npz":
        if reading.by or reading.labels_file:
            raise ValueError(f"{path} is not a table, so it has no columns to choose by name.")
        samples = npz.read_npz(path, reading.options, notes)
    else:
        with grids.naming(path):
            table = Table.read(path, reading.options, reading.labels_file)
            samples = [features_in(table, reading)]
        notes = table.notes
    return as_dataset(path.name, "a file", samples, reading, notes)


def as_dataset(
    name: str, source: str, samples: Sequence[Sample], reading: Reading, notes: list[str]
) -> Dataset:
    """Number the classes, and split the rows unless `samples` holds both splits already."""
    options = reading.options
    codes = np.concatenate([sample.labels.codes for sample in samples])
    labels = dataclasses.replace(samples[0].labels, codes=codes)
    classes = _classes(name, labels, options, notes)
    if len(samples) == 2:
        if "independent" not in reading.assumed:
            unnamed_ids.check_split_names(*samples)
        return Dataset.of(
            name, f"{source}, split already", (samples[0], samples[1]), classes, notes
        )
    split = (options.test_size, options.seed, reading.assumed, reading.finds_groups)
    train, test = splits.split(samples[0], *split)
    if train.groups and train.groups.by != (samples[0].groups and samples[0].groups.by):
        notes.append(
            f"Rows belong together by {train.groups.by}, so the split keeps them together."
        )
    return Dataset.of(name, source, (train, test), classes, notes)


def _classes(name: str, labels: Labels, options: Options, notes: list[str]) -> Classes:
    if not labels.is_literal:
        return Classes(labels.values)
    classes = (
        Classes.named(options.class_names) if options.class_names else Classes.of_labels(labels)
    )
    if unknown := classes.lacks(labels.present):
        raise ValueError(
            f"{name}: {labels.name} holds {unknown[0]!r}, which is not one of the model's classes, "
            f"{listed(classes.names)}."
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"{name}: {labels.name} needs from two to {MAX_CLASSES:,} classes. Found: "
            f"{listed(classes.names)}."
        )
    if merged := classes.merged(labels):
        sets = [" = ".join(map(repr, each)) for each in merged]
        notes.append(f"Read as one class: {listed(sets)}. If they differ, rename one of each.")
    sizes = np.bincount(classes.positions(labels), minlength=len(classes))
    counted = [f"{value} ({size:,})" for value, size in zip(classes.names, sizes, strict=True)]
    notes.append(f"Classes: {listed(counted)}.")
    return classes


def sample_of(table: Table, x: object, used: Sequence[str], by: Sequence[str]) -> Sample:
    """The labelled rows of a table. `x` comes from its columns `used`."""
    left_out = int(np.count_nonzero(~table.has_label))
    groups = table.groups()
    others = table.others(used)
    is_compared = others.shape[1] and left_out >= _LEAST_UNLABELLED
    return Sample(
        x,
        Labels.of_cells(table.labels).take(table.has_label),
        None if groups is None else Groups.of(groups.to_series()),
        _subgroups(table, by) if by else None,
        others if others.shape[1] else None,
        Unlabelled(left_out, len(table.has_label), table.missing_labels) if left_out else None,
        unlabelled_others=table.others(used, ~table.has_label) if is_compared else None,
        group_labelling=_group_labelling(table, ~table.has_label),
        id_name=table.options.id and table.grid[table.options.id].name,
    )


def _group_labelling(table: Table, in_x: np.ndarray) -> GroupLabelling | None:
    if table.options.group is None or np.count_nonzero(~table.has_label) < _LEAST_UNLABELLED:
        return None
    groups = Groups.of(table.grid[table.options.group].to_series(), may_be_blank=True)
    return GroupLabelling.of(groups.codes, table.has_label, in_x)


def _subgroups(table: Table, names: Sequence[str]) -> Subgroups:
    """A file lists no values beforehand, so a subgroup without rows gets no statement."""
    columns = [table.column(name, table.has_label) for name in names]
    found = Subgroups.of({each.name: each.to_categorical() for each in columns})
    return dataclasses.replace(found, is_listed=(False,) * len(found.names))


def features_in(table: Table, reading: Reading) -> Sample:
    if reading.takes_any_column:
        x = _as_they_are(table, table.feature_names())
        return sample_of(table, x, list(x.columns), reading.by)
    x, meaning = table.features(table.has_label)
    sample = dataclasses.replace(sample_of(table, x, list(x.columns), reading.by), meaning=meaning)
    is_assumed = "labelled_at_random" in reading.assumed
    if is_assumed or np.count_nonzero(~table.has_label) < _LEAST_UNLABELLED:
        return sample
    numeric = [name for name, dtype in x.dtypes.items() if dtype.kind == "f"]
    same_kinds = table.options.updated(
        columns=list(x.columns),
        numeric=numeric,
        categorical=[name for name in x.columns if name not in numeric],
        known_missing=meaning.missing,
        decimal=meaning.decimal,
    )
    unlabelled = dataclasses.replace(table, options=same_kinds, notes=[]).features(~table.has_label)
    return dataclasses.replace(sample, unlabelled_x=unlabelled[0])


def _as_they_are(table: Table, names: Sequence[str]) -> pd.DataFrame:
    """Numbers where a column spells only numbers, and otherwise its text."""
    categorical = set(map(key, table.options.categorical))
    x = {}
    for name in names:
        cells = table.column(name, table.has_label)
        x[cells.name] = cells.text_by_row()
        if key(name) not in categorical:
            with contextlib.suppress(ValueError):
                x[cells.name] = table.numbers(name, table.has_label)
    return pd.DataFrame(x, table.grid.rows[table.has_label])


def read_predictions(
    path: Path, source: Source, by: Sequence[str], labels_file: Path | None = None
) -> tuple[Sample, pd.Series | None]:
    """A table of labels and predictions, and an old model's answers if `source` names them."""
    with grids.naming(path):
        return predictions_in(Table.read(path, source.options, labels_file), source, by)


def predictions_in(
    table: Table, source: Source, by: Sequence[str]
) -> tuple[Sample, pd.Series | None]:
    names = _prediction_columns(table, source)
    used = [*names.values(), *([] if source.against is None else [source.against])]
    if key(source.options.label) in map(key, used):
        raise ValueError(f"{source.options.label!r} is the label, so it is no prediction too.")
    x = _predictions(table, source, names, table.has_label) if names else None
    sample = dataclasses.replace(sample_of(table, x, used, by), is_recorded=True)
    if names and not table.has_label.all():
        is_scored = ~table.has_label & table.is_filled(used[0])
        if np.count_nonzero(is_scored) >= _LEAST_UNLABELLED:
            unlabelled = _predictions(table, source, names, is_scored)
            by_group = _group_labelling(table, is_scored)
            sample = dataclasses.replace(sample, unlabelled_x=unlabelled, group_labelling=by_group)
    if source.against is None:
        return sample, None
    if np.count_nonzero(~table.has_label) >= _LEAST_UNLABELLED:
        rest = _as_series(table.column(source.against, ~table.has_label), source.against)
        rest = rest.where(table.is_filled(source.against)[~table.has_label])
        sample = dataclasses.replace(sample, unlabelled_old=rest)
    return sample, _answers(table, source.against, table.has_label)


def pool_predictions(table: Table, source: Source) -> tuple[Any, Any, Any]:
    """The predictions of all rows, and any answers of an old model and of a judge."""
    every = np.ones(len(table.grid.rows), bool)
    old = source.against and _answers(table, source.against, every)
    judge = source.judge and _as_series(table.column(source.judge, every), source.judge)
    return _predictions(table, source, _prediction_columns(table, source), every), old, judge


def prediction_names(table: Table, source: Source) -> list[str]:
    """The columns that tell what a model or a judge said."""
    others = filter(None, (source.against, source.judge))
    return [*_prediction_columns(table, source).values(), *others]


def _prediction_columns(table: Table, source: Source) -> dict[str, str]:
    """The columns of predictions, each under its class if there is one for each."""
    if source.scores is None:
        name = source.answer if source.score is None else source.score
        return {} if name is None else {"": name}
    if source.scores.count("*") != 1:
        raise ValueError(
            "the pattern of the scores needs one * for the class, as in 'p_*'. Received: "
            f"{source.scores!r}."
        )
    pattern = re.compile("(.+)".join(map(re.escape, source.scores.split("*"))), re.IGNORECASE)
    options = source.options
    taken = (options.label, options.group, options.id, source.against, source.judge)
    roles = {key(name) for name in taken if name}
    matches = (pattern.fullmatch(name) for name in table.grid.names if key(name) not in roles)
    names = {match[1]: match[0] for match in matches if match}
    if len(names) < 2:
        raise ValueError(
            f"{source.scores!r} must match a column for each class, and matches {len(names)}. "
            f"{table.grid.contents()}"
        )
    return names


def _predictions(
    table: Table, source: Source, names: dict[str, str], chosen: np.ndarray
) -> pd.Series | pd.DataFrame:
    if source.scores is not None:
        scores = pd.concat([_scores(table, name, chosen) for name in names.values()], axis=1)
        return scores.set_axis(list(typed(list(names))), axis=1)
    (name,) = names.values()
    if source.score is None:
        return _answers(table, name, chosen)
    column = table.grid.raw(name)
    if not vectors.holds_vectors(column, chosen):
        return _scores(table, name, chosen)
    scores = vectors.scores(name, column, chosen, table.rows(chosen))
    return scores.set_axis(list(typed(list(map(str, scores.columns)))), axis=1)


def _answers(table: Table, name: str, chosen: np.ndarray) -> pd.Series:
    cells = table.column(name, chosen)
    if cells.codes.min() < 0:
        raise ValueError(
            f"column {name!r} has no answer in row {cells.rows[np.argmin(cells.codes)]}."
        )
    return _as_series(cells, name)


def _as_series(cells: Cells, name: str) -> pd.Series:
    answers = Labels.of_cells(cells)
    return pd.Series(
        pd.Categorical.from_codes(answers.codes, answers.values), cells.rows, name=name
    )


def _scores(table: Table, name: str, chosen: np.ndarray) -> pd.Series:
    scores = pd.Series(table.numbers(name, chosen), table.rows(chosen), name=name, copy=False)
    if scores.hasnans:
        raise ValueError(
            f"column {name!r} has no score in row {scores.isna().idxmax()}. Give every row a score: "
            "leaving such rows out would hide them."
        )
    return scores
