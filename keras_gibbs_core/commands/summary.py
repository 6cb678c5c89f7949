"""A certificate for scripts."""

from typing import Any

import msgspec

from keras_gibbs_core.certificates import wording
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.claims.plan import CLASS_ERROR


def summary(certificate: Certificate) -> dict[str, Any]:
    record = certificate.record
    by_class = {
        each.subgroup: each.bound
        for each in record.statements
        if (each.rate, each.side) == (CLASS_ERROR, "at most")
    }
    return {
        "guarantees": {
            "method": certificate.method,
            "delta": certificate.delta,
            "n": certificate.n,
            "error_bound": certificate.error_bound,
            "class_error_bounds": by_class,
            "threshold": certificate.threshold,
            "min_confidence": certificate.min_confidence,
            "assumed": list(record.assumed),
            "statements": [msgspec.to_builtins(each) for each in record.statements],
        },
        "indicators": {
            "counted_error": certificate.empirical_error,
            "majority_error": record.indicators.majority_error,
        },
        "assumptions": wording.assumptions(record),
        "statement": wording.text(record),
    }
