"""Reading and writing the records of format 1, which have fewer fields and no list of statements."""

from collections.abc import Mapping
from typing import Any

import msgspec

from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.record import (
    Record,
    Statement,
    VerificationError,
    upper_statement,
)
from keras_gibbs_core.provenance.pac_bayes import accounting

_SHARED = {
    *("format_version", "method", "error_bound", "delta_shares", "n", "errors", "majority_error"),
    *("delta", "compared", "grouped", "data", "weights_sha256", "source"),
}
_TRAINED = {
    *("nats", "stochastic", "seed", "draws", "draw", "input_exponent", "reserved"),
    *("architecture", "prior_grid"),
}
_FIELDS = {
    "holdout": _SHARED | {"classes", "threshold", "from_logits", "class_names"},
    "data_free": _SHARED | _TRAINED | {"grid_sizes"},
    "learned": _SHARED | _TRAINED | {"holdout"},
}
_LEFT_OUT_IF_NONE = ("classes", "source")


def read(fields: Mapping[str, Any], kinds: Any) -> Record:
    """Parse the fields as one of `kinds`, and add the statements that they imply."""
    if unknown := sorted(set(fields) - _FIELDS.get(str(fields.get("method")), set())):
        raise VerificationError(
            f"The certificate is malformed: format 1 has no field `{unknown[0]}`."
        )
    record = msgspec.convert({**fields, "statements": [], "package_version": None}, kinds)
    is_held_out = isinstance(record, HoldoutRecord)
    statements = _held_out_statements(record) if is_held_out else accounting.statements(record)
    return msgspec.structs.replace(record, statements=statements)


def written(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that `read` was given."""
    return {
        name: value
        for name, value in fields.items()
        if name in _FIELDS[fields["method"]] and not (value is None and name in _LEFT_OUT_IF_NONE)
    }


def _held_out_statements(record: HoldoutRecord) -> tuple[Statement, ...]:
    share = record.delta_shares.get("error_bound", 0.0)
    class_share = record.delta_shares.get("each_class", 0.0)
    bounds = record.classes or ()
    names = record.class_names or tuple(map(str, range(len(bounds))))
    if bounds and len(names) != len(bounds):
        raise VerificationError("`class_names` and `classes` differ in length.")
    return upper_statement("error", record.error_bound, record.errors, record.n, share), *(
        upper_statement("class_error", each.error_bound, each.errors, each.n, class_share, name)
        for name, each in zip(names, bounds, strict=False)
    )
