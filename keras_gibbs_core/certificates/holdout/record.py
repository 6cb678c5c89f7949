"""The record of a held-out certificate."""

from typing import Any, ClassVar, Literal

from keras_gibbs_core.certificates.record import (
    Count,
    Decision,
    Fraction,
    Rate,
    Record,
    Statement,
    Strict,
)
from keras_gibbs_core.predictors.predictor import OneScore

_CUTS = {"logit": "its logit is above 0", "probability": "its probability is above 0.5"}


class ClassBound(Strict, frozen=True):
    n: Count
    errors: Count
    error_bound: Rate


class Requirement(Strict, frozen=True):
    """The rate that the cut-off was chosen for, and the value that it must meet."""

    rate: str
    value: Fraction


class Subgrouping(Strict, frozen=True):
    """One column of `by`. The array `subgroups` gives each row's position in `values`."""

    column: str | None
    values: tuple[str, ...]


class OldModel(Strict, frozen=True):
    """The hash of its weights if it has any, and how its outputs were read."""

    weights_sha256: str | None
    class_names: tuple[str, ...]
    one_score: OneScore | None
    abstains: bool = False


class Comparison(Strict, frozen=True):
    """The old model, and the counted rows on which just one of the two is wrong."""

    model: OldModel
    only_new_wrong: Count
    only_old_wrong: Count


class ModelFile(Strict, frozen=True):
    """The file that, on the issuer's word, made the recorded predictions."""

    name: str
    sha256: str


class HoldoutRecord(Record, frozen=True, kw_only=True, tag="holdout"):
    """Clopper–Pearson bounds on rows that never influenced the model.

    Attributes:
        predictions: "model" if the issuer's model was run on `x`, and "recorded" if it was not.
        stored: which of the arrays `scores` and `confidence` there are.
        columns: the names of the columns of `x`, in the order in which the model got them.
        rows_sorted: the rows came from a dataset, and are stored in the order of their hashes.
        one_score: the kind of the model's single score, if that decides its answer without a cut-off.
        rates: those that were asked for, beside the error.
        threshold, min_confidence: the issuer's cut-off, or the one that `require` gave.
    """

    TITLE: ClassVar[str] = "held-out data (Clopper–Pearson)"
    ASSUMPTION: ClassVar[str] = (
        "The counted rows never influenced the model, its settings or its threshold."
    )

    predictions: Literal["model", "recorded"] = "model"
    stored: tuple[Literal["scores", "confidence"], ...] = ()
    model_file: ModelFile | None = None
    columns: tuple[str, ...] | None = None
    rows_sorted: bool = False
    from_logits: bool | None
    one_score: OneScore | None = None
    positive: str | None = None
    rates: tuple[str, ...] = ()
    require: Requirement | None = None
    threshold: Fraction | None
    min_confidence: Fraction | None = None
    by: tuple[Subgrouping, ...] = ()
    against: Comparison | None = None
    classes: tuple[ClassBound, ...] | None = None

    def array_names(self) -> set[str]:
        names = super().array_names()
        if self.format_version == 1:
            return names
        names |= {"labels", "answers", "unsure", *self.stored}
        names |= {"subgroups"} if self.by else set()
        return names | ({"old_wrong"} if self.against else set())

    def choices(self) -> dict[str, Any]:
        return super().choices() | {
            "predictions": self.predictions,
            "model_file": self.model_file,
            "weights_sha256": self.weights_sha256,
            "columns": self.columns,
            "rows_sorted": self.rows_sorted or None,
            "from_logits": self.from_logits,
            "positive": self.positive,
            "rates": self.rates,
            "require": self.require,
            "threshold": None if self.require else self.threshold,
            "min_confidence": None if self.require else self.min_confidence,
            "by": self.by,
            "one_score": self.one_score,
            "against.model": self.against and self.against.model,
        }

    def assumption(self) -> str:
        if self.require is None:
            return self.ASSUMPTION
        return (
            "The counted rows never influenced the model or its settings. They chose the cut-off, "
            "and that is paid for."
        )

    def decision(self) -> Decision:
        positive = None if self.threshold is None else 1
        if self.positive is not None and self.class_names is not None:
            positive = self.class_names.index(self.positive)
        return Decision(positive, self.threshold, self.min_confidence)

    def headline(self) -> Statement:
        wanted = self.require.rate if self.require else "error"
        return next(each for each in self.statements if each.rate == wanted)

    def conditions(self) -> list[str]:
        subject = "neither model was" if self.against else "it was not"
        apart = ", apart from that cut-off" if self.require else ""
        return [f"provided that {subject} trained, tuned or picked on the counted rows{apart}"]

    def rule(self) -> str:
        if self.one_score != "logit" or not self.class_names:
            return ""
        return f"answering {self.class_names[-1]!r} where {_CUTS['logit']}"

    def comparison_rule(self) -> str:
        if self.min_confidence is None and not (self.against and self.against.model.abstains):
            return ""
        return "counting each abstention as an error"

    def notes(self) -> list[str]:
        if self.against is None:
            return []
        old = self.against.model
        error = (self.errors - self.against.only_new_wrong + self.against.only_old_wrong) / self.n
        errs = "errs or abstains" if old.abstains else "errs"
        note = f"The old model {errs} on {error:.2%} of the counted rows (indicator)"
        if old.one_score and old.class_names:
            note += f", answering {old.class_names[-1]!r} where {_CUTS[old.one_score]}"
        if error <= self.majority_error or old.abstains:
            return [f"{note}."]
        advice = "so check that it is read rightly"
        return [f"{note}. That is worse than always answering the majority class, {advice}."]

    def __post_init__(self) -> None:
        if self.positive is not None and self.positive not in (self.class_names or ()):
            raise ValueError("`positive` is not one of `class_names`")
        if self.require and self.require.rate not in [each.rate for each in self.statements]:
            raise ValueError("`require` has no statement")
        if self.threshold is not None and self.class_names and len(self.class_names) != 2:
            raise ValueError("`threshold` needs two classes")
        if self.rows_sorted and (self.grouped or self.by):
            raise ValueError("the rows of a dataset have no groups or subgroups")
