"""What every certificate records, whatever its method.

Each field is fixed by a rule, computed again by `verify`, paid for in δ, or listed by `choices`
as the issuer's. A record with any other field is refused.
"""

import functools
import importlib.metadata
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from keras_gibbs_core.samples.pixels import Scale
from keras_gibbs_core.tables.class_numbers import Unlabelled

FORMAT_VERSION = 2
Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]
Fraction = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
Side = Literal["at most", "at least"]


class VerificationError(Exception):
    """A certificate does not match its files or its data. The message names what differs."""


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a record. Parsing it refuses unknown fields and wrong types."""


class Statement(Strict, frozen=True):
    """One guarantee: the true `rate`, within `subgroup` if there is one, is `side` `bound`.

    `observed` is `events` / `trials`, an indicator. `delta` is the chance that was allowed for
    this statement to fail, after every division.
    """

    rate: str
    subgroup: str | None
    side: Side
    bound: Annotated[float, msgspec.Meta(ge=-1, le=1)]
    observed: float | None
    events: int
    trials: Count
    delta: float


def upper_statement(
    rate: str, bound: float, events: int, trials: int, delta: float, subgroup: str | None = None
) -> Statement:
    observed = events / trials if trials else None
    return Statement(rate, subgroup, "at most", bound, observed, events, trials, delta)


class Fingerprint(Strict, frozen=True):
    """Hashes of the rows. The second ignores their order, so `verify` can say when only that differs."""

    rows: Size
    sha256: str
    unordered_sha256: str


class Reading(Strict, frozen=True, omit_defaults=True):
    """The options with which a command read the rows. `datasets.load` documents them."""

    label: str | None = None
    drop: tuple[str, ...] = ()
    group: str | None = None
    test_size: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = None
    seed: Count | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    keep_labels: tuple[str, ...] = ()
    header: bool = True
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    meaning_version: Literal[1, 2] = 2


class Source(Strict, frozen=True, omit_defaults=True):
    """Where a command found the rows. The last three name the columns of recorded predictions."""

    split: Literal["train", "test"]
    options: Reading
    answer: str | None = None
    score: str | None = None
    against: str | None = None


@functools.cache
def package_version() -> str:
    return importlib.metadata.version("keras-gibbs")


class Record(Strict, frozen=True, kw_only=True, tag_field="method"):
    """The fields of all methods. A subclass adds its own, and its tag is the method's name.

    Attributes:
        error_bound: the guarantee on the error rate, which is also the first of `statements`.
        n, errors: the counted rows, and those of them that the model gets wrong.
        majority_error: the error of always answering the commonest class, an indicator.
        delta_shares: how δ is shared out.
        compared: how many models or settings were compared on these rows. It divides δ.
        grouped: whether one row of each group was counted. The array `groups` then numbers them.
        row_error: with groups, the error over all rows that the model did not learn from.
        class_names: what the model's outputs stand for, in order.
        unlabelled: the rows of the file that were left out for lack of a label.
        merged_labels: sets of spellings among the labels that were counted as one class.
        pixels: the scale of the counted inputs, if they may be images.
    """

    # The method in words, and what it assumes about the model's dependence on the counted rows.
    TITLE: ClassVar[str]
    ASSUMPTION: ClassVar[str]

    format_version: Literal[1, 2] = 2
    package_version: str | None = msgspec.field(default_factory=package_version)
    error_bound: Rate
    statements: tuple[Statement, ...]
    delta: Fraction
    delta_shares: dict[str, float]
    compared: Size
    n: Size
    errors: Count
    majority_error: Rate
    grouped: bool
    row_error: Rate | None = None
    class_names: tuple[str, ...] | None = None
    unlabelled: Unlabelled | None = None
    merged_labels: tuple[tuple[str, ...], ...] = ()
    pixels: Scale | None = None
    data: Fingerprint
    source: Source | None = None
    weights_sha256: str | None

    @property
    def method(self) -> str:
        return str(self.__struct_config__.tag)

    def array_names(self) -> set[str]:
        """The arrays that belong to this record. Any other is refused."""
        return {"wrong", "groups"} if self.grouped else {"wrong"}

    def choices(self) -> dict[str, Any]:
        """The fields that `verify` can neither compute nor charge for, by name."""
        return {
            "delta": self.delta,
            "compared": self.compared,
            "class_names": self.class_names,
            "unlabelled": self.unlabelled,
            "merged_labels": self.merged_labels,
            "pixels": self.pixels,
            "source": self.source,
            "row_error": None if self.method == "holdout" else self.row_error,  # checked to a row
            "package_version": self.package_version,
        }

    def allowances(self) -> dict[str, float]:
        """Named parts that add up to the gap between the observed error and its bound."""
        return {"allowance for chance in the sample": self.error_bound - self.errors / self.n}

    def assumption(self) -> str:
        return self.ASSUMPTION

    def decision(self) -> "Decision":
        return Decision()

    def headline(self) -> Statement:
        """The statement that the issuer asked for above all."""
        return self.statements[0]

    def rule(self) -> str:
        """How a model without a cut-off answers, where a reader could expect another rule."""
        return ""

    def comparison_rule(self) -> str:
        """What counts as an error in a comparison, where a reader could expect something else."""
        return ""

    def conditions(self) -> list[str]:
        """Clauses that the claim's first sentence ends with."""
        return []

    def notes(self) -> list[str]:
        """Sentences that every reader of the certificate must see."""
        return []


class Decision(Strict, frozen=True):
    """How a model's outputs become its answer. Without a cut-off, it is the model's own.

    Attributes:
        positive: the position of the positive class.
        threshold: answer `positive` where its probability is above this, and else the other class.
        min_confidence: abstain where the largest probability is below this.
    """

    positive: int | None = None
    threshold: float | None = None
    min_confidence: float | None = None

    @property
    def has_cutoff(self) -> bool:
        return self.threshold is not None or self.min_confidence is not None
