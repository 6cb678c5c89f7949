"""What `verify` returns: how much was checked, and what rests on the issuer's word."""

import dataclasses
from collections.abc import Set

from keras_gibbs_core.certificates import choices, recount, wording
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.printing import bullets, for_stdout, printable
from keras_gibbs_core.provenance.evidence import Findings

_MANY_SPELLINGS = 5


@dataclasses.dataclass(frozen=True, repr=False)
class Verification:
    """A guarantee that passed `verify`, what was checked, and what rests on the issuer's word.

    Attributes:
        error_bound: the guarantee on the error rate.
        delta: the chance that any statement is false.
        claim: the main statement, as a sentence.
        checked: what `verify` found to be so.
        trusted: the issuer's declarations, which no computation can check.
        method: as `Certificate.method`.
        recounted: whether the errors came from the model itself, and not from a record of them.
        headline: the first line, which says how much was checked.
        statements: the other guarantees, as sentences.
        about: the label, the classes and the rows that were counted.
        choices: each of the issuer's choices, in words. Judge whether they are fair.
        cautions: choices that could make the guarantee misleading.
        unchecked: the rates of which some statement was not counted again from the verifier's input.
        recounted_statements: how many statements were counted again, from a model or its answers.
    """

    error_bound: float
    delta: float
    claim: str
    checked: tuple[str, ...]
    trusted: tuple[str, ...]
    method: str
    recounted: bool
    headline: str
    statements: tuple[str, ...]
    about: tuple[str, ...]
    choices: tuple[str, ...]
    cautions: tuple[str, ...]
    unchecked: tuple[str, ...] = ()
    recounted_statements: int = 0

    def __repr__(self) -> str:
        lines = [
            printable(f"{self.headline}: {self.claim}"),
            *bullets("Caution:", self.cautions),
            *bullets(wording.OTHERS, self.statements),
            *bullets("What was counted:", self.about),
            *bullets("Checked:", self.checked),
            *bullets("The issuer's choices, which are yours to judge:", self.choices),
            *bullets("Taken on trust, as the issuer's declarations:", self.trusted),
        ]
        return for_stdout("\n".join(lines))


def verification_of(
    record: Record,
    findings: Findings,
    covered: Set[recount.Key],
    *,
    was_run: bool,
    has_answers: bool,
) -> Verification:
    """`covered` are the statements that were counted again. `was_run` says that the model was.

    Without `has_answers`, any count is of answers that the certificate itself holds.
    """
    left = [each for each in record.statements if recount.key(each) not in covered]
    unchecked = left if has_answers and not findings.doubts_a_file else record.statements
    checked = [
        *findings.checked,
        "Every share of δ, and every bound on a share, follows from its count.",
    ]
    trusted = [*wording.assumptions(record), *findings.trusted]
    if not covered:
        start, depth = "Not recounted", "only its rows and its arithmetic were checked"
        needed = "predictions" if record.model.is_recorded else "model"
        trusted.append(f"Every count. A recount needs the {needed}, and any groups.")
    elif was_run:
        start, depth = "Verified guarantee", "the model was run on every row"
    else:
        start, depth = "Verified from recorded answers only", "no model was run"
        depth += "" if has_answers else ", and the answers are the certificate's own"
        trusted.append("The recorded answers are the model's.")
    clauses = [depth, *dict.fromkeys(findings.depth)]
    if covered:
        checked.append(
            f"{len(covered):,} of {len(record.statements):,} statements were counted again."
        )
    if covered and left:
        clauses.append(f"{len(left):,} other statement(s) were not recounted")
        trusted.append(
            "The statements that are marked as not recounted. Pass the issuer's `by=`, `against=` or "
            "`losses=` to check them."
        )
    sentences = [
        wording.sentence(record, each)
        + (" [not recounted]" if covered and recount.key(each) not in covered else "")
        for each in wording.others(record)
    ]
    return Verification(
        error_bound=record.error.bound,
        delta=record.plan.delta,
        claim=wording.claim(record),
        checked=tuple(checked),
        trusted=(*trusted, "The data are genuine. Get them from a source that you trust."),
        method=record.provenance.method,
        recounted=was_run and bool(covered),
        headline=f"{start} ({record.provenance.method}; {'; '.join(clauses)})",
        statements=tuple(sentences),
        about=tuple(about(record)),
        choices=tuple(choices.in_words(record)),
        cautions=(*findings.cautions, *cautions(record)),
        unchecked=tuple(dict.fromkeys(each.rate for each in unchecked)),
        recounted_statements=len(covered),
    )


def about(record: Record) -> list[str]:
    lines = [f"The method is {record.provenance.TITLE}."]
    source = record.rows.source
    if source and source.options.label is not None:
        lines.append(f"The label is the column {source.options.label!r}.")
    if record.plan.classes:
        lines.append(f"The classes are {', '.join(map(repr, record.plan.classes))}.")
    rows = record.rows.fingerprint.rows
    lines.append(f"{record.counted:,} of the certificate's {rows:,} rows were counted.")
    return [*lines, *wording.old_model_notes(record), *record.provenance.notes()]


def cautions(record: Record) -> list[str]:
    lines = []
    source = record.rows.source
    if source and len(source.options.missing) > _MANY_SPELLINGS:
        lines.append(
            f"The issuer read {len(source.options.missing):,} more spellings as missing. A list that "
            "picks out one class's values leaks the labels, and the guarantee is then false."
        )
    row_error = record.indicators.row_error
    if row_error is not None and row_error > record.error.bound:
        lines.append(
            f"The model errs on {row_error:.2%} of all rows (indicator), above the guarantee, which "
            "counts every group equally."
        )
    return lines
