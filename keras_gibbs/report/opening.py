"""The first screen of a report: what the data are, the verdict, and what it rests on."""

import datetime

from keras_gibbs.report.blocks import Block, Paragraph, Section, note
from keras_gibbs_core.certificates import wording
from keras_gibbs_core.certificates.record import PACKAGE_VERSION, Record
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.audit.provenance import OfPool
from keras_gibbs_core.samples.premises.refusal import PREMISES


def certified(record: Record, verification: Verification | None, about: str | None) -> Section:
    if verification is None:
        lead, claim = "Guarantee, not verified by a second count.", wording.claim(record)
    else:
        lead, claim = f"{verification.headline}.", verification.claim
    cautions = verification.cautions if verification else ()
    blocks = [
        *_head(about, _data(record)),
        Paragraph(claim, lead, "verdict"),
        Paragraph(_premise(record, verification), "What matters most:", "caution"),
        *(Paragraph(line, "Caution:", "caution") for line in cautions),
        *map(Paragraph, first_notes(record)),
    ]
    return Section("", blocks)


def uncertified(reason: str, rows: int, about: str | None) -> Section:
    verdict = Paragraph(reason, "There is no guarantee from these rows.", "caution")
    advice = "If the model came from keras-gibbs train, give its whole folder as the model."
    return Section("", [*_head(about, f"{rows:,} labelled rows."), verdict, Paragraph(advice)])


def first_notes(record: Record) -> list[str]:
    """Those of a certificate's notes without which its claim could mislead."""
    return [line for line in (wording.baseline(record), *record.provenance.notes()) if line]


def _head(about: str | None, data: str) -> list[Block]:
    today = datetime.datetime.now(datetime.UTC).date()
    return [
        note(f"Report of {today.isoformat()} (UTC), made by keras-gibbs {PACKAGE_VERSION}."),
        *(Paragraph(line) for line in (about or "").splitlines() if line.strip()),
        Paragraph(data, "Data:"),
    ]


def _data(record: Record) -> str:
    rows, counted = record.rows.fingerprint.rows, record.counted
    classes, source = record.plan.classes, record.rows.source
    what = (
        "rows of labels and recorded predictions" if record.model.is_recorded else "labelled rows"
    )
    if isinstance(record.provenance, OfPool):
        what = "rows of recorded predictions"
    sentences = [", ".join(filter(None, [f"{rows:,} {what}", wording.part(record)]))]
    if counted < rows:
        sentences.append(f"The guarantees count {counted:,} of them")
    if record.rows.groups:
        sentences.append(f"Rows belong together by {record.rows.groups.by or 'their groups'}")
    if source and source.options.label is not None:
        sentences.append(f"The label is the column {source.options.label!r}")
    if classes:
        named = f": {quoted(classes)}" if len(classes) <= 8 else ""
        sentences.append(f"There are {len(classes):,} classes{named}")
    return ". ".join(sentences) + "."


def _premise(record: Record, verification: Verification | None) -> str:
    """The checks that were skipped, and then the declarations that cannot be checked."""
    sentences = []
    if record.model.is_recorded:
        sentences.append(
            "No model was run. That the predictions are the model's is the issuer's word."
        )
    elif verification and not verification.recounted:
        sentences.append(
            "The errors were not counted from the model, so they are the issuer's word."
        )
    if record.assumed:
        assumed = " and ".join(PREMISES[name] for name in record.assumed)
        sentences.append(f"The issuer overruled a check, and assumed that {assumed}.")
    declared = " ".join(record.provenance.assumptions(record.plan))
    return " ".join([*sentences, f"The issuer declares: “{declared}”"])
