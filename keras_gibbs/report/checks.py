"""How a guarantee was reached, what was checked, and what rests on the issuer's word."""

from keras_gibbs.report import opening
from keras_gibbs.report.blocks import Block, Bullets, Paragraph, Section, Table, titled
from keras_gibbs_core.certificates import choices, wording
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.migrations.certificates import first_format


def method(record: Record) -> Section:
    terms = wording.terms(record)
    rows = [[name, f"{value:.2%}"] for name, value in terms.items()]
    rows.append(
        ["the guarantee, rounded against the model", wording.figure(record, record.headline)]
    )
    blocks: list[Block] = [
        Paragraph(f"The method is {record.provenance.TITLE}."),
        Table(["Part", "Size"], rows, numeric=(1,)),
        Bullets(
            [line for line in wording.notes(record) if line not in opening.first_notes(record)]
        ),
    ]
    return Section("How the guarantee was reached", blocks)


def review(record: Record, verification: Verification | None) -> Section:
    trusted = verification.trusted if verification else wording.assumptions(record)
    blocks = [
        *titled("Checked", verification.checked if verification else ()),
        *titled("Taken on trust, as the issuer's declarations", trusted),
        *titled("The issuer's choices, which are yours to judge", choices.in_words(record)),
    ]
    return Section("What to check before signing", blocks)


def identity(record: Record) -> Section:
    model, old = record.model, record.old and record.old.model
    hashes = {
        "Labels" if model.is_recorded else "Data": record.rows.fingerprint.sha256,
        "Weights": model.weights_sha256,
        "Model file": model.file and model.file.sha256,
        "The old model's weights": old and old.weights_sha256,
    }
    rows = [[name, f"SHA-256 {value}"] for name, value in hashes.items() if value]
    made = f"format {first_format(record)}, by keras-gibbs {record.package_version}"
    return Section(
        "Hashes and versions", [Table(["Item", "Identity"], [*rows, ["Certificate", made]])]
    )
