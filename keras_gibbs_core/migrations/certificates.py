"""A certificate of any released format, as today's record."""

from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.certificates.conventions import Conventions
from keras_gibbs_core.certificates.record import FORMAT_VERSION, Record


def read(
    fields: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[Record, dict[str, np.ndarray], Conventions]:
    """The record, the arrays that today's format keeps, and the conventions of its first format."""
    version = fields.pop("format_version")
    if version != FORMAT_VERSION:
        raise ValueError(f"Format {version} cannot be read.")
    return msgspec.convert(fields, Record), arrays, Conventions()
