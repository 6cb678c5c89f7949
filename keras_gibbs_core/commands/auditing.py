"""An audit's three steps on files, a stratified sample in a file, and the check of either."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.certificates import audit_files, auditing, storage, verification
from keras_gibbs_core.certificates.auditing import Audit
from keras_gibbs_core.certificates.certificate import Certificate, load_certificate
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.commands import sources
from keras_gibbs_core.commands.terms import Terms
from keras_gibbs_core.provenance.audit.ids import Ids
from keras_gibbs_core.provenance.audit.pool import Columns
from keras_gibbs_core.provenance.audit.provenance import Audited
from keras_gibbs_core.provenance.audit.strata import BY_ANSWER
from keras_gibbs_core.samples import files as samples
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.tables import formats, grids, joining, labels, sheets
from keras_gibbs_core.tables.options import Options, key
from keras_gibbs_core.tables.table import Table

TO_LABEL = "to_label.csv"
LABEL = "label"
CERTIFICATE = "certificate"


def plan(
    name: str | Path,
    out: Path,
    terms: Terms,
    source: Source,
    *,
    budget: int,
    shown: Sequence[str] = (),
    classes: Sequence[str] = (),
    from_logits: bool | None = None,
    model_file: Path | None = None,
) -> Audit:
    """Plan an audit of the pool in a file, and save it in `out`. Labellers will see `shown`."""
    source.check_predictions()
    if key(source.options.id or "") == key(LABEL):
        raise ValueError(f"The labels will go in a column {LABEL!r}, so rename the column of ids.")
    request = terms.request()
    files.refuse_existing(out)
    given = _read_pool(name, source, terms.by, shown)
    audit = auditing.planned(given, request, budget, classes or None, from_logits, model_file)
    audit.source = source
    audit.save(out)
    return audit


def draw(folder: Path, name: str | Path, nonce: str | None) -> Audit:
    """Draw the rows, and write them to `to_label.csv` with the columns that the plan shows."""
    audit = _opened(folder, name)
    ids = audit.pool.ids
    assert ids is not None
    rows = audit.draw(nonce)
    if (folder / TO_LABEL).exists():
        raise FileExistsError(
            f"This audit has been drawn already, and a second draw is refused. Its rows are in "
            f"{folder / TO_LABEL}. To write the same rows again, move that file away."
        )
    sheet = {ids.column.name: list(map(sheets.protected, ids.texts.take(rows).to_pylist()))}
    for cells in ids.shown:
        sheet[cells.name] = cells.to_series().iloc[rows].astype(object).tolist()
    files.write_table(folder / TO_LABEL, pd.DataFrame({**sheet, LABEL: ""}, dtype=object))
    return audit


def certify(
    folder: Path,
    name: str | Path,
    labels_file: Path,
    reading: sources.Given,
    out: Path | None,
    other_classes: Sequence[str] = (),
) -> Certificate:
    """Save the certificate. It replaces only one of the same draw with no more labels."""
    audit = _opened(folder, name)
    assert audit.source is not None
    assert audit.pool.ids is not None
    options = audit.source.options.updated(**reading)
    source = msgspec.structs.replace(audit.source, options=options)
    classes = (*audit.pool.plan.classes, *other_classes)
    found = _read_labels(labels_file, options, classes, audit.pool.ids, audit.rows)
    certificate = audit.certify(found, other_classes=other_classes).with_source(source)
    out = out or folder / CERTIFICATE
    certificate.save(out, overwrite=_supersedes(certificate, out))
    return certificate


def _supersedes(certificate: Certificate, out: Path) -> bool:
    if not (out / storage.RECORD).exists():
        return False
    old, new = load_certificate(out).record.provenance, certificate.record.provenance
    assert isinstance(new, Audited)
    is_same_draw = isinstance(old, Audited) and (old.digest, old.nonce) == (new.digest, new.nonce)
    if is_same_draw and new.unlabelled > old.unlabelled:  # type: ignore[union-attr]
        raise FileExistsError(
            f"{out} exists already, and has more labels than these. Pass all labels, or another --out."
        )
    return is_same_draw


def verify(
    certificate: Certificate,
    path: Path,
    name: str | Path,
    source: Source,
    by: Sequence[str],
    labels_file: Path | None,
    model_file: Path | None,
    nonce: str | None,
    digest: str | None,
) -> Verification:
    """Check a certificate about a pool against the pool's file. Raises VerificationError."""
    record = certificate.record
    source.check_predictions()
    if not isinstance(stated := record.provenance, Audited):
        given, found = read_sampled(name, source, by, labels_file)
        return verification.check_pool(certificate, path, given, found, model_file, nonce, digest)
    if labels_file is None or source.options.id is None:
        raise ValueError("An audit is checked with its labels. Pass --labels FILE and --id COLUMN.")
    given = _read_pool(name, source, by, list(stated.pool.shown or ()))
    classes = (*record.plan.classes, *stated.other_classes)
    read = functools.partial(_read_labels, labels_file, source.options, classes, given.ids)
    given = given if stated.pool.ids else dataclasses.replace(given, ids=None)
    return verification.check_pool(certificate, path, given, read, model_file, nonce, digest)


def read_sampled(
    name: str | Path, source: Source, by: Sequence[str], labels_file: Path | None
) -> tuple[Columns, Labels]:
    """A pool in which some rows have labels, with its strata."""
    with grids.naming(path := sources.path_of(name)):
        table = Table.read(path, source.options, labels_file)
        if key(source.options.label) in map(key, samples.prediction_names(table, source)):
            raise ValueError(f"{source.options.label!r} is the label, so it is no prediction too.")
        strata: Any = source.sampled_by
        if strata is not None and (strata != BY_ANSWER or table.grid.readable(strata)):
            strata = table.grid[strata].to_series()
        used = [*samples.prediction_names(table, source), *by]
        others = table.others(used, np.ones_like(table.has_label))
        given = dataclasses.replace(_columns(table, source, by), sampled_by=strata, others=others)
    found, words = Labels.of_cells(table.labels), table.missing_labels
    if labels_file is not None:
        listed = len(grids.read(formats.files_of(labels_file), source.options, []).rows)
        if np.count_nonzero(found.codes >= 0) < listed < len(found):
            words = (*words, f"(not in {labels_file.name})")
    return dataclasses.replace(given, missing_labels=words), found


def _opened(folder: Path, name: str | Path) -> Audit:
    stored = audit_files.stored_plan(folder)
    if stored.source is None:
        raise ValueError("This audit was planned in Python, so go on there, with `load_audit`.")
    by = [str(each.column) for each in stored.design.plan.by]
    shown = list(stored.design.pool.shown or ())
    return auditing.opened(folder, _read_pool(name, stored.source, by, shown))


def _read_pool(
    name: str | Path, source: Source, by: Sequence[str], shown: Sequence[str]
) -> Columns:
    """The labels are in another file, so the options about them do not apply to this one."""
    options = source.options.updated(label=None, missing=(), keep_labels=())
    with grids.naming(path := sources.path_of(name)):
        grid = grids.read(formats.files_of(path), options, [])
        ids = Ids(grid[options.id or ""], tuple(grid[column] for column in shown))
        table = Table(grid, options, ids.column, (), [])
        given = _columns(table, source, by)
    hidden = [*samples.prediction_names(table, source), LABEL, ids.column.name]
    for column in shown:
        if key(column) in map(key, hidden):
            raise ValueError(
                f"--show cannot take {column!r}. The id and an empty {LABEL!r} are there anyway, and "
                "a labeller who sees a model's answer tends to agree with it."
            )
    return dataclasses.replace(given, ids=ids)


def _columns(table: Table, source: Source, by: Sequence[str]) -> Columns:
    predictions, against, judge = samples.pool_predictions(table, source)
    subgroups = pd.DataFrame({table.grid[name].name: table.grid[name].to_series() for name in by})
    return Columns(
        predictions.reset_index(drop=True),
        None if against is None else against.reset_index(drop=True),
        None if judge is None else judge.reset_index(drop=True),
        subgroups.reset_index(drop=True) if by else None,
        kind="scores" if source.answer is None else "answers",
    )


def _read_labels(
    path: Path, options: Options, classes: Sequence[str], ids: Ids, rows: np.ndarray
) -> dict[int, Any]:
    """The label of each position that has one. The file's format is worked out afresh."""
    own = Options.of(
        id=options.id,
        label=options.label or LABEL,
        missing=options.missing,
        keep_labels=options.keep_labels,
        class_names=classes,
    )
    with grids.naming(path):
        grid = grids.read(formats.files_of(path), own, [])
        cells, _ = labels.labelled(grid[own.label or ""], own, [])
        has_label = cells.codes >= 0
        id_cells = grid[own.id or ""].take(has_label, grid.rows[has_label])
        returned = joining.ids_of(id_cells)
        places = sheets.places(returned, ids.texts.take(rows).to_pylist())
        if min(places) < 0:
            raise ValueError(
                f"{places.count(-1):,} labelled id(s), such as {returned[places.index(-1)][:60]!r}, "
                f"are unknown: they are not among the drawn rows. Spell them as {TO_LABEL} did."
            )
        if (is_repeated := pd.Index(places).duplicated()).any():
            raise ValueError(f"the id {returned[is_repeated][0][:60]!r} has two labels. Keep one.")
        for shown in ids.shown:
            if key(shown.name) == key(own.label or "") or not grid.readable(shown.name):
                continue
            sent, back = shown.text_by_row()[rows], grid[shown.name].text_by_row()
            is_moved = sheets.moved(sent, back, has_label, places)
            if is_moved.sum() > 1:  # one may be a correction
                raise ValueError(
                    f"{is_moved.sum():,} labelled ids, such as {returned[is_moved][0][:60]!r}, stand "
                    f"beside another id's {shown.name!r}, as when a sheet is sorted without its ids. "
                    f"Their labels would be other rows'. Give each row its id from {TO_LABEL} again."
                )
    column = Labels.of_cells(cells).take(has_label)
    return {
        int(rows[at]): column.values[code] for at, code in zip(places, column.codes, strict=True)
    }
