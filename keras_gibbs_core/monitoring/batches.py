"""New rows as a user passes them: features, predictions, or an export's outputs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.predictors.outputs import numbers
from keras_gibbs_core.predictors.recorded import Kind
from keras_gibbs_core.predictors.rules import CutOff
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import containers, indexes
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels, typed
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.subgroups import UNNAMED_BY, Subgroups, as_series
from keras_gibbs_core.tables.meaning import LOST_BY_PANDAS, spelling

LOG_PARTITION = "log_partition"
# An export's outputs, of which the first that is there is read.
OUTPUTS = ("probabilities", "logits", "class_id")
# They follow from each other, so they must not pass for ids that tie rows together.
OF_AN_EXPORT = {*OUTPUTS, LOG_PARTITION, "class_name", "abstained", "class_ids", "class_names"}
_LEAST_UNLABELLED = 10


@dataclasses.dataclass(frozen=True)
class Batch:
    """New rows as they were passed or read. Without labels, those of `sample` are placeholders.

    Attributes:
        kind, from_logits: what the predictions are, if `sample` holds those and a name has said.
        whole, is_labelled: if only some of the rows have labels, all of them without, and flags.
        has_whole_groups: whether the user has confirmed that.
        other_classes: the labels that the user has named as new classes.
        written: when its files were, if it has no name but the file's, which the next may share.
    """

    sample: Sample
    has_labels: bool
    losses: Sequence[Loss] = ()
    kind: Kind | None = None
    from_logits: bool | None = None
    log_partition: np.ndarray | None = None
    whole: "Batch | None" = None
    is_labelled: np.ndarray | None = None
    has_whole_groups: bool = False
    other_classes: Sequence[Any] = ()
    written: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, certificate: Certificate, x: Any, y: Any, groups: Any, by: Any, losses: Sequence[Loss]
    ) -> "Batch":
        """`x` is rows, predictions or an export's outputs. A row's label may be missing."""
        own = {f"the loss {each.name!r}": each.values for each in losses}
        features = x.x if isinstance(x, Sample) else x
        indexes.refuse_misaligned(x=features, y=y, groups=groups, by=by, **own)
        if isinstance(x, Sample):
            sample = Sample.of(x, y, groups, by)
            return cls(sample, True, losses)._with_kind(certificate)
        labels = None if y is None else Labels.of(y)
        rows = containers.count_rows(x) if labels is None else len(labels)
        if not rows:
            raise ValueError("The batch has no rows.")
        containers.check_rows(x, rows)
        parts = x.values() if isinstance(x, Mapping) else [x]
        sample = Sample(
            x,
            labels or placeholders(rows),
            others=indexes.index_columns(*parts, y),
            former_places=indexes.former_places(*parts, y),
        ).with_columns(groups, by)
        has_label, whole = sample.labels.codes >= 0, None
        if not has_label.any():
            sample, labels = dataclasses.replace(sample, labels=placeholders(rows)), None
        elif not has_label.all():
            _refuse_lost_class(certificate.record, sample.labels)
            rest = np.flatnonzero(~has_label)
            others = containers.take(x, rest, rows) if len(rest) >= _LEAST_UNLABELLED else None
            unlabelled = Sample(x, placeholders(rows), sample.groups)
            whole = cls(unlabelled, has_labels=False)._with_kind(certificate)
            by = None if others is None or sample.by is None else as_frame(sample.by.take(rest))
            sample = sample.take(np.flatnonzero(has_label))
            sample = dataclasses.replace(sample, unlabelled_x=others, unlabelled_others=by)
            losses = [_of_rows(each, has_label) for each in losses]
        batch = cls(sample, labels is not None, losses, whole=whole, is_labelled=has_label)
        return batch._with_kind(certificate)

    def _with_kind(self, certificate: Certificate) -> "Batch":
        x, record = self.sample.x, certificate.record
        names = set(x if isinstance(x, Mapping) else containers.column_names(x) or ())
        has_model = certificate.shipped is not None
        if LOG_PARTITION in names or (not has_model and names.intersection(OUTPUTS)):
            return self.of_outputs(record, names)
        if has_model:
            return self
        if not record.model.is_recorded and np.prod(np.shape(x)[1:]) > 1:
            raise ValueError(
                "The monitor has no model to run. Give `Monitor.load` a certificate that holds it, "
                "or pass the model's answers, or its scores as {'probabilities': ...} or "
                "{'logits': ...}."
            )
        return dataclasses.replace(self, sample=dataclasses.replace(self.sample, is_recorded=True))

    def of_outputs(self, record: Record, names: set[str]) -> "Batch":
        """The batch whose `x` holds these outputs by name, with predictions in their place."""
        usable = OUTPUTS[:2] if isinstance(record.plan.rule, CutOff) else OUTPUTS
        usable = usable[::-1] if record.model.has_own_answers else usable
        name = next((each for each in usable if each in names), None)
        if name is None:
            raise ValueError(f"The model's outputs need one of {', '.join(usable)}.")

        def read(x: Any) -> Any:
            table = containers.as_table(x[name], f"`{name}`")
            if name != "class_id":
                is_named = containers.has_headers(table) or _is_lone_zero(x[name])
                return table if is_named else numbers(table)
            refuse_positions(record, may_be_answers=True)
            ids = numbers(table).reshape(-1)
            classes = typed(record.plan.classes) or range(int(np.nanmax(ids)) + 1)
            if not np.isin(ids, range(len(classes))).all():
                raise ValueError(f"`class_id` must hold numbers from 0 to {len(classes) - 1}.")
            return pd.Series(pd.Categorical.from_codes(ids.astype(int), classes))

        # What a log holds beside the outputs, such as an id, is for the checks of the premises.
        x, rest, beside = self.sample.x, self.sample.unlabelled_x, names - OF_AN_EXPORT
        sample = dataclasses.replace(
            self.sample,
            x=read(x),
            others=with_columns(self.sample.others, x, beside),
            unlabelled_others=with_columns(self.sample.unlabelled_others, rest, beside),
            unlabelled_x=None if rest is None else read(rest),
            is_recorded=True,
        )
        return dataclasses.replace(
            self,
            sample=sample,
            kind="answers" if name == "class_id" else "scores",
            from_logits=name == "logits",
            log_partition=numbers(x[LOG_PARTITION]).reshape(-1) if LOG_PARTITION in names else None,
        )


def with_columns(others: pd.DataFrame | None, x: Any, names: set[str]) -> pd.DataFrame | None:
    """`others` with these columns of `x`, paired by position."""
    if x is None or not names:
        return others
    columns = {} if others is None else dict(others.items())
    for name in sorted(names, key=str):
        if np.ndim(x[name]) == 1:
            columns[str(name)] = containers.as_table(x[name], f"`{name}`").iloc[:, 0]
    return pd.DataFrame({name: each.array for name, each in columns.items()}) if columns else None


def _is_lone_zero(x: Any) -> bool:
    """Whether it is one column with the name 0, which may be the score of the class 0."""
    return list(x.columns) == [0] if isinstance(x, pd.DataFrame) else getattr(x, "name", None) == 0


def _refuse_lost_class(record: Record, labels: Labels) -> None:
    """The other rows would be no random sample."""
    lost = {
        spelling(name): name for name in record.plan.classes if spelling(name) in LOST_BY_PANDAS
    }
    if absent := lost.keys() - set(map(spelling, labels.present)):
        raise LabelError(
            f"Some labels are missing and none is {lost[min(absent)]!r}, a class that pandas reads as "
            "missing. Read the labels with `keep_default_na=False`, or pass only the labelled rows."
        )


def refuse_positions(record: Record, *, may_be_answers: bool = False) -> None:
    """Raise unless the certificate's classes are known to be in the order of the model's outputs.

    With `may_be_answers`, the positions could be certified answers too, so no class may look like one.
    """
    model, classes = record.model, Classes.named(record.plan.classes)
    is_by_name = model.is_recorded or (model.has_own_answers and not model.weights_sha256)
    is_listed = model.has_listed_classes
    if may_be_answers and model.has_own_answers:
        is_listed = is_listed and all(classes.find(at) < 0 for at in range(len(classes) + 1))
    if model.has_own_order or (is_by_name and not (is_listed or classes.are_numbers)):
        raise LabelError(
            f"The certified outputs were matched to {quoted(classes.values)} by name, so nothing "
            "says which class a position stands for. Pass labels and answers by name, not as "
            "`class_id`, or a frame of scores with a column named for each class."
        )


def as_frame(by: Subgroups) -> pd.DataFrame:
    columns = zip(by.names, by.columns, strict=True)
    return pd.DataFrame({name or UNNAMED_BY: as_series(each) for name, each in columns})


def placeholders(rows: int, value: Any = 0) -> Labels:
    return Labels("", np.zeros(rows, np.int8), (value,))


def _of_rows(loss: Loss, chosen: np.ndarray) -> Loss:
    containers.check_rows(loss.values, len(chosen))
    return dataclasses.replace(loss, values=np.asarray(loss.values)[chosen])
