"""A certificate from a file of labels and predictions. Nothing here starts a framework."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_cli.jobs import sources
from keras_gibbs_core import files
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.holdout.issuing import certify_outputs
from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.predictors.predictor import Outputs
from keras_gibbs_core.samples.labels import Labels, plain, typed
from keras_gibbs_core.tables.columns import numbers_of
from keras_gibbs_core.tables.labels import label_key
from keras_gibbs_core.tables.options import Options, key
from keras_gibbs_core.tables.table import read_labelled


@dataclasses.dataclass(frozen=True)
class Recorded:
    """A file's labelled rows. `labels` holds the file's own values, which no model has numbered."""

    table: pd.DataFrame
    labels: Labels
    groups: np.ndarray | None
    options: Options

    @classmethod
    def read(cls, name: str, reading: Mapping[str, Any]) -> "Recorded":
        path = Path(name).expanduser()
        if not sources.is_table(name):
            raise ValueError(
                f"Expected a table of labels and predictions, such as a .csv file. Received: {name}."
            )
        options = Options(**reading)
        table, y, groups = read_labelled(path, options)
        return cls(table, dataclasses.replace(Labels.of(y), is_from_file=False), groups, options)

    def column(self, name: str) -> pd.Series:
        if key(name) == key(self.options.label):
            raise ValueError(f"{name!r} is the label, so it cannot also be a prediction.")
        return sources.columns_of(self.table, [name]).iloc[:, 0]

    def answers(self, name: str) -> Outputs:
        column = self.column(name)
        codes, values = pd.factorize(column)
        if codes.min() < 0:
            raise ValueError(
                f"Column {name!r} has no answer in row {column.index[np.argmin(codes)]}."
            )
        keys = [label_key(str(plain(value))) for value in values]
        texts = [
            str(k) if isinstance(k, int) else str(v) for k, v in zip(keys, values, strict=True)
        ]
        return Outputs(answers=np.array(typed(texts), object)[codes])

    def scores(self, name: str, from_logits: bool | None) -> Outputs:
        column = self.column(name)
        column.attrs = self.table.attrs
        is_plain = column.dtype.kind == "f" and not self.options.missing
        scores = column.to_numpy(np.float64) if is_plain else numbers_of(column, self.options)
        if np.isnan(scores).any():
            raise ValueError(
                f"Column {name!r} has no score in row {column.index[np.argmax(np.isnan(scores))]}. "
                "Give every row a score: leaving such rows out would hide them."
            )
        return Outputs(scores=scores, are_logits=from_logits)

    def predictions(
        self, answer: str | None, score: str | None, from_logits: bool | None
    ) -> Outputs | None:
        if score is not None:
            return self.scores(score, from_logits)
        return None if answer is None else self.answers(answer)

    def old(self, name: str | None) -> Outputs | None:
        """The old model's answers. Its scores would need a cut-off that only the user knows."""
        if name is None:
            return None
        outputs = self.answers(name)
        if len(pd.unique(outputs.answers)) > max(20, 2 * len(self.labels.values)):
            raise ValueError(
                f"--against takes the old model's answers, and {name!r} looks like scores."
            )
        return outputs


def certify_predictions(
    name: str,
    out: Path,
    reading: Mapping[str, Any],
    *,
    answer: str | None,
    score: str | None,
    against: str | None,
    classes: Sequence[str],
    by: Sequence[str],
    model_file: Path | None,
    **options: Any,
) -> Certificate:
    if (answer is None) == (score is None):
        raise ValueError("Give either --answer COLUMN or --score COLUMN.")
    request = Request.checked(**options)
    files.refuse_existing(out)
    recorded = Recorded.read(name, reading)
    outputs = recorded.predictions(answer, score, request.from_logits)
    assert outputs is not None
    certificate = certify_outputs(
        recorded.labels,
        outputs,
        request,
        classes=classes or None,
        groups=recorded.groups,
        by=sources.columns_of(recorded.table, by) if by else None,
        old=recorded.old(against),
        model_file=model_file,
    )
    certificate = sources.with_source(
        certificate, reading, "train", answer=answer, score=score, against=against
    )
    certificate.save(out)
    return certificate
