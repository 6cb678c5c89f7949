"""Whether a certificate shows what a release must meet."""

from collections.abc import Collection, Sequence

from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.expectations import Expectation, Verdict


def judge(
    certificate: Certificate,
    expect: Sequence[str],
    unchecked: Collection[str] = (),
    most_delta: float = 1.0,
) -> Verdict | None:
    """None if nothing is expected. A verifier sets `most_delta`, and may leave a rate `unchecked`."""
    if not expect:
        return None
    if certificate.delta > most_delta:
        cause = f"the certificate's δ is {certificate.delta}, and --delta accepts {most_delta}"
        return Verdict(False, tuple(f"{text} is not shown: {cause}." for text in expect))
    verdicts = [_judge_one(certificate, text, unchecked) for text in expect]
    return Verdict(all(verdicts), tuple(reason for each in verdicts for reason in each.reasons))


def unshown(expect: Sequence[str]) -> Verdict | None:
    """The verdict on a model that has no certificate."""
    reasons = tuple(f"{text} is not shown: there is no guarantee." for text in expect)
    return Verdict(False, reasons) if reasons else None


def _judge_one(certificate: Certificate, text: str, unchecked: Collection[str]) -> Verdict:
    wanted = Expectation.parse(text)
    stated = [(s.rate, s.side) for s in certificate.record.statements if s.subgroup is None]
    if (wanted.rate, wanted.side) not in stated:
        listed = ", ".join(f"{rate} ({side})" for rate, side in stated)
        return Verdict(False, (f"{wanted} is not shown: the certificate bounds only {listed}.",))
    if wanted.rate in unchecked:
        return Verdict(
            False,
            (f"{wanted} is not shown: it was not counted again, or not for every model file.",),
        )
    return certificate.meets(text)
