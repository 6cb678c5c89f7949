"""Bounds, certificates and their checks, with no machine-learning framework."""

from keras_gibbs_core import bounds
from keras_gibbs_core.certificates.auditing import Audit, load_audit, plan_audit
from keras_gibbs_core.certificates.certificate import Certificate, load_certificate
from keras_gibbs_core.certificates.recorded import certify_predictions
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.certificates.verification import verify
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.errors import PremiseError, SeenDataError, VerificationError
from keras_gibbs_core.monitoring.monitor import Monitor

__all__ = [
    "Audit",
    "Certificate",
    "Loss",
    "Monitor",
    "PremiseError",
    "SeenDataError",
    "Verification",
    "VerificationError",
    "bounds",
    "certify_predictions",
    "load_audit",
    "load_certificate",
    "plan_audit",
    "verify",
]
