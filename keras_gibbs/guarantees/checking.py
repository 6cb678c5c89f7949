"""Loading and verifying a certificate together with its Keras model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs_core import files
from keras_gibbs_core.certificates import verification
from keras_gibbs_core.certificates.certificate import Certificate, read_certificate
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.claims.risks.losses import Loss


def load_certificate(path: files.PathLike) -> Certificate:
    """Read a saved or exported certificate, and check its hashes. Only `verify` checks its claim.

    Args:
        path: the folder from `cert.save`, `cert.export` or a command.

    Returns:
        The `Certificate`. Its `model` is None if that was not a Keras model, or holds layers that
        cannot be loaded safely here.

    Raises:
        VerificationError: if a file is damaged or malformed.

    Examples:
        >>> import tempfile, keras_gibbs as kg
        >>> folder = tempfile.mkdtemp()
        >>> kg.certify_predictions([0, 1] * 50, [0, 1] * 50).save(folder)
        >>> kg.load_certificate(folder).n
        100
    """
    return read_certificate(KERAS, path)


def verify(
    path: files.PathLike,
    x: Any,
    y: Any = None,
    *,
    groups: Any = None,
    model: Any = None,
    by: Any = None,
    against: Any = None,
    losses: Sequence[Loss] = (),
    model_file: files.PathLike | None = None,
    judge: Any = None,
    ids: Any = None,
    sampled_by: Any = None,
    nonce: str | None = None,
    digest: str | None = None,
) -> Verification:
    """Check a saved or exported certificate against the data that it was made from.

    Args:
        path: the folder from `cert.save`, `cert.export` or a command.
        x: all the rows that the issuer passed, in order. For recorded predictions, those, or None.
        y: their labels, or None if `x` is a dataset, or a loaded file's `data.train` or `data.test`.
        groups: the issuer's groups, if it passed any.
        model: for a held-out certificate that stores no model, the one to count errors with.
        by: the issuer's subgroups, to recount the statements about them.
        against: the old model of a comparison, or its answers, to recount the differences.
        losses: the issuer's own losses, to recount the statements about them.
        model_file: if given, it must be the file whose hash the certificate records.
        judge, ids, sampled_by: for a certificate about a pool, those that the issuer passed. An
            audit's `y` holds the labels by position, as `audit.certify` took them.
        nonce, digest: for an audit, the nonce that you sent, and the digest that you had been sent
            before. The certificate fails unless it has just these.

    Returns:
        A `Verification`, whose first line says how much was checked.

    Raises:
        VerificationError: naming what differs, or the premise that the rows contradict.

    Examples:
        >>> import tempfile, numpy as np, keras_gibbs as kg
        >>> folder, x = tempfile.mkdtemp(), np.linspace(-1, 1, 200)[:, None]
        >>> rule = lambda x: x[:, 0] > 0
        >>> kg.certify_holdout(rule, x, x[:, 0] > 0.1).save(folder)
        >>> kg.verify(folder, x, x[:, 0] > 0.1, model=rule).recounted
        True
    """
    return verification.check(
        load_certificate(path),
        Path(path),
        x,
        y,
        groups=groups,
        model=model,
        by=by,
        against=against,
        losses=losses,
        model_file=model_file,
        judge=judge,
        ids=ids,
        sampled_by=sampled_by,
        nonce=nonce,
        digest=digest,
    )
