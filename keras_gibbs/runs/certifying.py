"""A held-out certificate from a model's file or folder, and rows that it never saw."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_gibbs.guarantees.checking import load_certificate
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks import archive
from keras_gibbs.runs import data as loading
from keras_gibbs.runs.folder import CERTIFICATE
from keras_gibbs.serving.model_file import added_rule, original_model
from keras_gibbs_core import files
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.issuing import certify_model
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.commands import sources
from keras_gibbs_core.commands.terms import Terms, with_losses
from keras_gibbs_core.predictors.rules import Abstain
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.files import Reading, Source
from keras_gibbs_core.samples.sample import Sample


@dataclasses.dataclass(frozen=True)
class NewRows:
    """All rows of a file, or the test split of a set that has one."""

    data: Dataset
    sample: Sample
    source: Source

    @classmethod
    def read(
        cls,
        name: str | Path,
        models: Sequence[Any],
        terms: Terms,
        given: sources.Given,
        labels_file: Path | None,
        note: sources.Note,
    ) -> "NewRows":
        """Read them for the `models`, as the first one's rows were read if it is a certificate."""
        record = models[0].record if isinstance(models[0], Certificate) else None
        # A table model stores its spellings of a missing value, and is counted with those alone.
        is_table_model = record is not None and encoder_of(models[0].model) is not None
        spent = [*(["missing"] if is_table_model else []), *([] if labels_file else ["id"])]
        options = sources.remembered(record, name, given, note, without=spent)
        sources.check_join(options, labels_file)
        if not loading.has_own_split(name):
            drop = dict.fromkeys([*options.drop, *terms.losses])
            options = options.updated(test_size=0, drop=drop)
        if any(loading.needs_whole_photos(name, model) for model in models):
            options = options.updated(draft=False)
        assumed = premises.assumed(terms.assume)
        data = loading.load(
            name, Reading(options, terms.by, assumed, labels_file=labels_file), models
        )
        loading.describe(data, note)
        is_split = len(data.y_test) > 0
        sample = loading.on_scale(data.test if is_split else data.train, models[0])
        group = None if "group" in given else _column_that_grouped(record, sample)
        if group is not None and sample.others is not None:
            note(f"The run's rows were grouped by {group!r}, so these are too.")
            sample = sample.with_columns(groups=sample.others[group])
            options = options.updated(group=group)
        return cls(data, sample, Source(options, "test" if is_split else "all"))


def _column_that_grouped(record: Record | None, sample: Sample) -> str | None:
    """The id column by which `train` grouped its rows on its own. The model records those ids."""
    if record is None or record.rows.groups is None or sample.others is None or sample.groups:
        return None
    return next((name for name in sample.others if repr(name) == record.rows.groups.by), None)


def certify(
    model: files.PathLike,
    data: str | Path,
    out: files.PathLike,
    terms: Terms | None = None,
    reading: sources.Given | None = None,
    *,
    against: files.PathLike | None = None,
    classes: Sequence[str] = (),
    from_logits: bool | None = None,
    labels_file: Path | None = None,
    note: sources.Note = sources.unheard,
) -> Certificate:
    """Certify a `.keras` file, or a run with its cut-off, and save the certificate in `out`.

    Args:
        model: a `.keras` file, or a folder from `train` or `certify`.
        data: a file or a folder of images, of which all rows are used, or a set's name.
        out: a new or empty folder.
        terms: what the certificate states.
        reading: the options of `datasets.load`. By default they are the run's.
        against: an old model's file or folder, to bound the differences from it.
        classes: what the model's outputs stand for, if it knows them only by number.
        from_logits: whether the model outputs logits, where that cannot be seen.
        labels_file: a second table with the labels, which the column `reading["id"]` matches.
        note: is told what was inferred about the data.
    """
    terms = terms or Terms()
    request = terms.request()
    files.refuse_existing(Path(out))
    new = open_model(Path(model), note)
    old = None if against is None else open_model(Path(against), note)
    has_cutoff = isinstance(new, Certificate) and new.record.plan.rule.CHANGES_ANSWERS
    if has_cutoff and terms.threshold is None and terms.require is None:
        note("The run's cut-off is part of its model, and is kept.")
    models = [new] if old is None else [new, old]
    reading = sources.keeping(classes, reading or {})
    rows = NewRows.read(data, models, terms, reading, labels_file, note)
    sample, losses = sources.take_losses(rows.sample, terms.losses, rows.source.options)
    certificate = certify_model(
        KERAS,
        new,
        sample,
        None,
        with_losses(request, losses),
        classes=classes or None,
        from_logits=from_logits,
        against=old,
    ).with_source(rows.source)
    loading.refuse_old_on_other_scale(old, certificate.record, sample)
    certificate.save(out)
    return certificate


def open_model(path: Path, note: sources.Note) -> Any:
    """The model in a `.keras` file, or a folder's certificate, which stands for its model."""
    if not path.is_dir():
        return model_in(path)
    if (path / storage.MODEL).exists() and not (path / storage.RECORD).exists():
        model = archive.load_model(path / storage.MODEL)
        if not (path / CERTIFICATE).exists():
            return model
        run = certificate_with_model(path)
        if archive.weights_hash(original_model(model)) == archive.weights_hash(run.model):
            return run
        note(f"{path / storage.MODEL} is not the run's certified model, and is used as it is.")
        return model
    return certificate_with_model(path)


def model_in(file: Path) -> Any:
    model = archive.load_model(file)
    decision = added_rule(model)[0]
    if decision is not None and isinstance(decision.rule, Abstain):
        raise ValueError(
            f"{file} abstains, so its last output is no class. Name its certificate's folder instead."
        )
    return model


def certificate_with_model(path: Path) -> Certificate:
    certificate = load_certificate(path)
    if certificate.model is None:
        raise ValueError(f"{path} holds a certificate, and no model that can be run.")
    return certificate
