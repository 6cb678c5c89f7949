"""The records of formats 1 and 2, and today's record for each. No bound is computed again."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from keras_gibbs_core.certificates.record import (
    Grouping,
    Indicators,
    Model,
    ModelFile,
    OldModel,
    Record,
    Rows,
)
from keras_gibbs_core.claims.plan import CLASS_ERROR, MAX_CLASSES, Plan, Requirement
from keras_gibbs_core.claims.statements import Statement, error_statement
from keras_gibbs_core.migrations.arrays import stored_groups
from keras_gibbs_core.predictors.rules import Abstain, AnyRule, Largest, ShortList, Threshold
from keras_gibbs_core.provenance.compression.provenance import Compression
from keras_gibbs_core.provenance.declared import Declared
from keras_gibbs_core.provenance.evidence import same
from keras_gibbs_core.provenance.kinds import AnyProvenance
from keras_gibbs_core.provenance.pac_bayes.accounting import Figures, Setup
from keras_gibbs_core.provenance.pac_bayes.architecture import Shape
from keras_gibbs_core.provenance.pac_bayes.provenance import DataFree, Learned
from keras_gibbs_core.records import Count, Fraction, Probability, Size, Strict
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.hashing import Fingerprint
from keras_gibbs_core.samples.pixels import Scale
from keras_gibbs_core.samples.sample import Unlabelled
from keras_gibbs_core.samples.subgroups import Subgrouping
from keras_gibbs_core.tables.options import Options

DIFFERENCE = "error_difference"
_METHODS = ("holdout", "compression", "data_free", "learned")
_RATES = {
    "error",
    "recall",
    "false_positive_rate",
    "precision",
    "negative_predictive_value",
    "answered_error",
    "answered_share",
    DIFFERENCE,
}
_OneScore = Literal["logit", "probability"]


def check_released(record: Record) -> None:
    """The earlier conventions are sound only for what the releases could state."""
    plan = record.plan
    is_known = record.provenance.method in _METHODS and set(plan.rates) <= _RATES
    if not is_known or plan.sides != "one" or isinstance(plan.rule, ShortList):
        raise ValueError("The certificate states what its format, an earlier one, could not.")


def upgraded(fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Record:
    old: _Record = msgspec.convert(fields, _Holdout | _Compression | _DataFree | _Learned)
    source = old.source.upgraded(old.unlabelled) if old.source else None
    column = source.options.group if source else None
    groups = stored_groups(arrays, old.data.rows, column) if old.grouped else None
    return Record(
        package_version=old.package_version,
        issued_as=old.format_version,
        plan=old.plan(),
        statements=old.checked_statements(),
        provenance=old.provenance(),
        model=old.model(),
        old=old.old_model(),
        rows=Rows(
            fingerprint=old.data,
            is_ordered=not (isinstance(old, _Holdout) and old.rows_sorted),
            groups=Grouping.of(groups),
            unlabelled=old.unlabelled,
            merged=old.merged_labels,
            source=source,
        ),
        indicators=Indicators(
            majority_error=old.majority_error, row_error=old.row_error, old_error=old.old_error()
        ),
    )


class _Source(Strict, frozen=True):
    """How a release read its rows. It called all rows of an unsplit file the split "train"."""

    split: Literal["train", "test"]
    options: dict[str, Any]
    answer: str | None = None
    score: str | None = None
    against: str | None = None

    def upgraded(self, unlabelled: Unlabelled | None) -> Source:
        given = {name: value for name, value in self.options.items() if value is not None}
        given.pop("meaning_version", None)  # a table model knows what its cells mean
        options = msgspec.convert(given, Options)
        if self.answer is not None or self.score is not None:
            # The releases took some labels for missing without being told.
            words = [each for each in unlabelled.words if each] if unlabelled else []
            options = options.updated(
                test_size=0.0, missing=dict.fromkeys([*options.missing, *words])
            )
        return Source(
            options,
            "all" if self.split == "train" and not options.test_size else self.split,
            finds_groups=False,
            answer=self.answer,
            score=self.score,
            against=self.against,
        )


class _Record(Strict, frozen=True, kw_only=True, tag_field="method"):
    """The fields of all methods. Format 1 lacks those that have a default."""

    format_version: Literal[1, 2]
    package_version: str = "0.1.0"
    error_bound: Probability
    statements: tuple[Statement, ...] = ()
    delta: Fraction
    delta_shares: dict[str, float]
    compared: Size
    n: Size
    errors: Count
    majority_error: Probability
    grouped: bool
    row_error: Probability | None = None
    class_names: tuple[str, ...] | None = None
    unlabelled: Unlabelled | None = None
    merged_labels: tuple[tuple[str, ...], ...] = ()
    pixels: Scale | None = None
    data: Fingerprint
    source: _Source | None = None
    weights_sha256: str | None

    def provenance(self) -> AnyProvenance:
        raise NotImplementedError

    def names(self) -> tuple[str, ...]:
        return self.class_names or ()

    def plan(self) -> Plan:
        return Plan(delta=self.delta, compared=self.compared, classes=self.names())

    def model(self) -> Model:
        return Model(weights_sha256=self.weights_sha256, pixels=self.pixels)

    def old_model(self) -> OldModel | None:
        return None

    def old_error(self) -> float | None:
        return None

    def implied(self) -> list[Statement]:
        """The statements that stand in fields of their own. Format 1 has no others."""
        share = self.delta_shares.get("error_bound", 0.0)
        return [error_statement("error", self.error_bound, self.errors, self.n, share)]

    def checked_statements(self) -> tuple[Statement, ...]:
        """Format 2 gives some bounds twice, and a reader of the file may look at either."""
        if self.format_version == 1:
            same("statements", self.statements, ())
            return tuple(self.implied())
        listed = {(each.rate, each.subgroup): each for each in self.statements}
        for each in self.implied():
            found = listed.get((each.rate, each.subgroup))
            expected = found and msgspec.structs.replace(each, delta=found.delta)
            same(f"statements.{each.rate}", found, expected or each)
        return self.statements


class _ClassBound(Strict, frozen=True):
    n: Count
    errors: Count
    error_bound: Probability

    def statement(self, name: str, delta: float) -> Statement:
        counts = (self.errors / self.n if self.n else None, self.errors, self.n)
        return Statement(CLASS_ERROR, name, "at most", self.error_bound, *counts, delta)


class _OldModel(Strict, frozen=True):
    weights_sha256: str | None
    class_names: tuple[str, ...]
    one_score: _OneScore | None
    abstains: bool = False


class _Comparison(Strict, frozen=True):
    model: _OldModel
    only_new_wrong: Count
    only_old_wrong: Count


class _Holdout(_Record, frozen=True, kw_only=True, tag="holdout"):
    predictions: Literal["model", "recorded"] = "model"
    stored: tuple[Literal["scores", "confidence"], ...] = ()
    model_file: ModelFile | None = None
    columns: tuple[str, ...] | None = None
    rows_sorted: bool = False
    from_logits: bool | None
    one_score: _OneScore | None = None
    positive: str | None = None
    rates: tuple[str, ...] = ()
    require: Requirement | None = None
    threshold: Fraction | None
    min_confidence: Fraction | None = None
    by: tuple[Subgrouping, ...] = ()
    against: _Comparison | None = None
    classes: tuple[_ClassBound, ...] | None = None

    def provenance(self) -> AnyProvenance:
        return Declared()

    def names(self) -> tuple[str, ...]:
        """Format 1 may know the classes only by number, and not how many there are."""
        count = 2 if self.threshold is not None else len(self.classes or ())
        return self.class_names or _numbers(count)

    def plan(self) -> Plan:
        rule: AnyRule = Largest() if self.min_confidence is None else Abstain(self.min_confidence)
        positive = self.positive
        if self.threshold is not None:
            rule = Threshold(self.threshold)
            positive = self.names()[-1] if positive is None else positive
        return Plan(
            delta=self.delta,
            compared=self.compared,
            classes=self.names(),
            positive=positive,
            rates=("error", *self.rates, *([DIFFERENCE] if self.against else [])),
            per_class=bool(self.classes),
            by=self.by,
            rule=rule,
            require=self.require,
        )

    def model(self) -> Model:
        return Model(
            weights_sha256=self.weights_sha256,
            is_recorded=self.predictions == "recorded",
            file=self.model_file,
            columns=self.columns,
            from_logits=True if self.one_score == "logit" else self.from_logits,
            has_one_score=self.one_score is not None,
            pixels=self.pixels,
        )

    def old_model(self) -> OldModel | None:
        if self.against is None:
            return None
        old = self.against.model
        model = Model(
            weights_sha256=old.weights_sha256,
            from_logits=True if old.one_score == "logit" else None,
            has_listed_classes=True,
            has_one_score=old.one_score is not None,
        )
        return OldModel(
            model=model,
            classes=old.class_names,
            positive=self.positive if self.positive in old.class_names else None,
            has_unknown_abstention=old.abstains,
        )

    def old_error(self) -> float | None:
        if self.against is None:
            return None
        return (self.errors - self.against.only_new_wrong + self.against.only_old_wrong) / self.n

    def implied(self) -> list[Statement]:
        share = self.delta_shares.get("each_class", 0.0)
        pairs = zip(self.classes or (), self.names(), strict=False)
        return [*super().implied(), *(each.statement(name, share) for each, name in pairs)]


class _Compression(_Record, frozen=True, kw_only=True, tag="compression"):
    setting: str
    rounds: Count
    list_length: Size
    picks: Size
    k: Size
    input_shape: Any
    front: Any

    def provenance(self) -> AnyProvenance:
        return _taken(self, Compression)


class _Nats(Strict, frozen=True):
    log_density_ratio: float
    prior: float
    draws: float
    confidence: float


class _Stochastic(Strict, frozen=True):
    error_bound: Probability
    kl: float
    passes: Size
    errors: Count
    empirical_error_bound: Probability


class _PacBayes(_Record, frozen=True, kw_only=True):
    nats: _Nats
    stochastic: _Stochastic
    seed: int
    draws: int
    draw: Count
    input_exponent: int | None
    reserved: int
    architecture: Shape
    prior_grid: tuple[int, ...] | None

    def _table(self) -> dict[str, Any] | None:
        front = self.architecture.front
        return next((each.arguments for each in front if each.kind == "TableEncoder"), None)

    def names(self) -> tuple[str, ...]:
        names = self.class_names or (self._table() or {}).get("class_names")
        return msgspec.convert(names or _numbers(self.architecture.num_classes), tuple[str, ...])

    def shared_fields(self) -> dict[str, Any]:
        figures = {
            "nats": self.nats.log_density_ratio,
            "kl": self.stochastic.kl,
            "sampled_errors": self.stochastic.errors,
        }
        return {
            "setup": _taken(self, Setup),
            "draw": self.draw,
            "figures": msgspec.convert(figures, Figures),
            "sorts_columns": self.format_version > 1 or self._table() is None,
        }

    def implied(self) -> list[Statement]:
        (drawn,) = super().implied()
        part = self.stochastic
        counts = (part.errors, self.n * part.passes)
        return [
            drawn,
            error_statement("stochastic_error", part.error_bound, *counts, 2 * drawn.delta),
        ]


class _DataFree(_PacBayes, frozen=True, kw_only=True, tag="data_free"):
    grid_sizes: dict[str, int]

    def provenance(self) -> AnyProvenance:
        return DataFree(**self.shared_fields())


class _PriorBound(Strict, frozen=True):
    errors: Count
    error_bound: Probability


class _Learned(_PacBayes, frozen=True, kw_only=True, tag="learned"):
    holdout: _PriorBound

    def provenance(self) -> AnyProvenance:
        return Learned(**self.shared_fields(), prior_errors=self.holdout.errors)

    def implied(self) -> list[Statement]:
        drawn, stochastic = super().implied()
        own = self.holdout
        prior = error_statement("prior_error", own.error_bound, own.errors, self.n, drawn.delta)
        return [drawn, stochastic, prior]


def _numbers(count: int) -> tuple[str, ...]:
    if count > MAX_CLASSES:
        raise ValueError(f"The certificate has more than {MAX_CLASSES:,} classes.")
    return tuple(map(str, range(count)))


def _taken(old: _Record, kind: Any) -> Any:
    """A part of today's record whose fields all stood in the old one. Its limits apply."""
    fields = {name: getattr(old, name) for name in kind.__struct_fields__}
    return msgspec.convert(msgspec.to_builtins(fields), kind)
