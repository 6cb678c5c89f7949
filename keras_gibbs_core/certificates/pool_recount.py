"""Checking a certificate about a pool, by making its whole record again from the verifier's rows."""

import dataclasses
from typing import Any

import msgspec

from keras_gibbs_core.certificates import pools, stratified
from keras_gibbs_core.certificates.audit_files import Design
from keras_gibbs_core.certificates.auditing import Audit
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.errors import PremiseError, VerificationError
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.audit.pool import Columns, Pool
from keras_gibbs_core.provenance.audit.provenance import Audited, Stratified
from keras_gibbs_core.provenance.audit.strata import BY_ANSWER
from keras_gibbs_core.provenance.evidence import Findings, same


def check(record: Record, given: Columns, labels: Any, findings: Findings) -> None:
    """Only the plan, the model's description and the issuer's printed choices are taken from the record.

    An audit's `labels` may be a function that reads those of the drawn rows.
    """
    if given.predictions is None or labels is None:
        raise ValueError("This certificate is about a pool. Pass its predictions and the labels.")
    try:
        again = _again(record, given, labels, findings)
    except PremiseError as error:
        raise VerificationError(f"The certificate is void. {error}") from None
    except ValueError as error:
        raise VerificationError(str(error)) from None
    if again.rows.fingerprint != record.rows.fingerprint:
        raise VerificationError("The labels differ from those that the certificate counts.")
    same("", record, msgspec.structs.replace(again, package_version=record.package_version))
    findings.checked.append("The pool and the labels are those that the certificate names.")


def check_commitment(
    record: Record, nonce: str | None, digest: str | None, findings: Findings
) -> None:
    """Compare an audit's nonce and digest with the verifier's own copies."""
    stated = record.provenance
    if not isinstance(stated, Audited):
        if nonce is not None or digest is not None:
            raise VerificationError("The certificate is not an audit's: it has no nonce or digest.")
        return
    for name, own, theirs in (("digest", digest, stated.digest), ("nonce", nonce, stated.nonce)):
        if own is not None and own != theirs:
            raise VerificationError(f"The audit's {name} is {theirs!a}, and yours is {own!a}.")
        if own is not None:
            findings.checked.append(f"The {name} is the one that you passed.")
        elif stated.nonce is not None:
            findings.trusted.append(
                f"The {name} is the one that was sent. Pass `{name}=` (--{name}) to check it."
            )


def _again(record: Record, given: Columns, labels: Any, findings: Findings) -> Record:
    stated = record.provenance
    assert isinstance(stated, Audited | Stratified)
    pool = pools.pool_of(given, record.plan, record.model)
    stated.pool.check(pool.hashes)
    if isinstance(stated, Audited):
        return _audited(record, stated, pool, labels, findings)
    if given.sampled_by is None and stated.strata == BY_ANSWER:
        given = dataclasses.replace(given, sampled_by=BY_ANSWER)
    source = record.rows.source
    return stratified.record_of(pool, record.model, labels, given, record.assumed, source)


def _audited(
    record: Record, stated: Audited, pool: Pool, labels: Any, findings: Findings
) -> Record:
    design = Design(plan=record.plan, model=record.model, pool=stated.pool, budget=stated.budget)
    same("digest", stated.digest, design.digest)
    audit = Audit(design, pool, record.rows.source)
    rows = audit.draw(stated.nonce)
    findings.depth.append("the draw was repeated")
    findings.checked += [
        f"The plan, the pool and the budget have the digest {design.digest}.",
        "That digest and the nonce give the rows that were drawn, and no other row has a label.",
    ]
    if shown := pool.hashes.shown:
        findings.checked.append(f"The examples in {quoted(shown)} are those of the plan.")
    if pool.ids is None or (shown or {}) != (stated.pool.shown or {}):
        advice = " Pass `ids=` as the issuer did to check it." if stated.pool.ids else ""
        findings.trusted.append(f"No examples changed places after the draw.{advice}")
    labels = labels(rows) if callable(labels) else labels
    return audit.certify(labels, other_classes=stated.other_classes).record
