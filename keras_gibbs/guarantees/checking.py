"""Loading and verifying a certificate together with its Keras model."""

from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs_core import files
from keras_gibbs_core.certificates.certificate import Certificate, read_certificate
from keras_gibbs_core.certificates.verification import Verifier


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


verify = Verifier(load_certificate).verify
