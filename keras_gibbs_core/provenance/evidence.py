"""What `verify` hands to a method's checks, what they hand back, and comparisons that they share."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Fingerprint, VerificationError
from keras_gibbs_core.predictors.predictor import Runner
from keras_gibbs_core.samples.labels import Labels


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The certificate's arrays and model, and what the verifier brought."""

    arrays: Mapping[str, np.ndarray]
    framework: Framework
    runner: Runner | None
    x: Any
    y: Any
    by: Any = None
    against: Any = None

    def array(self, name: str, kinds: str, shape: tuple[int, ...]) -> np.ndarray:
        """A stored array, whose dtype must be of one of NumPy's `kinds`."""
        array = self.arrays[name]
        if array.dtype.kind not in kinds or array.shape != shape:
            raise VerificationError(
                f"The array `{name}` is {array.dtype} of shape {array.shape}, which does not fit "
                "the record."
            )
        return array

    def positions(self, name: str, shape: tuple[int, ...], limit: Any) -> np.ndarray:
        """A stored array of whole numbers from 0 to below `limit`."""
        array = self.array(name, "i", shape)
        if (array < 0).any() or (array >= limit).any():
            raise VerificationError(f"The array `{name}` has a value that stands for nothing.")
        return array

    def groups(self, rows: int) -> np.ndarray | None:
        return self.positions("groups", (rows,), rows) if "groups" in self.arrays else None


@dataclasses.dataclass
class Findings:
    """Sentences for the verifier.

    Attributes:
        depth: how the errors were counted, for the first line.
        is_recounted: whether they came from the model, and not from the issuer's word.
        labels: the verifier's, which know what its file left out or merged.
    """

    checked: list[str] = dataclasses.field(default_factory=list)
    trusted: list[str] = dataclasses.field(default_factory=list)
    cautions: list[str] = dataclasses.field(default_factory=list)
    depth: str = ""
    is_recounted: bool = False
    labels: Labels | None = None


class DataError(VerificationError):
    """The data are not the certificate's. Another way of reading them may be."""


def same_size(stored: Fingerprint, rows: int) -> None:
    if rows != stored.rows:
        raise DataError(
            f"The data differ: the certificate has {stored.rows:,} rows, and these are {rows:,}."
        )


def same_data(
    stored: Fingerprint, found: Fingerprint, findings: Findings, what: str = "rows"
) -> None:
    same_size(stored, found.rows)
    if stored.sha256 != found.sha256 and stored.unordered_sha256 == found.unordered_sha256:
        raise DataError(
            f"The data are the certificate's {what} in another order. Use the issuer's order."
        )
    if stored != found:
        raise DataError("The data differ: some feature or label is not the certificate's.")
    findings.checked.append(f"The {found.rows:,} {what} are the certificate's.")


def same_rows(name: str, differing: np.ndarray) -> None:
    """Raise if a recount disagrees with a stored array on any row."""
    if count := np.count_nonzero(differing):
        raise VerificationError(
            f"The errors differ: a recount disagrees with `{name}` on {count:,} rows."
        )


def same(name: str, stored: Any, computed: Any) -> None:
    """Raise unless two records or parts of them agree, naming the first field that does not."""
    _same(name, msgspec.to_builtins(stored), msgspec.to_builtins(computed))


def _same(name: str, stored: Any, computed: Any) -> None:
    if isinstance(computed, list | tuple) and isinstance(stored, list | tuple):
        stored, computed = dict(enumerate(stored)), dict(enumerate(computed))
    if isinstance(computed, dict) and isinstance(stored, dict):
        for key in {**computed, **stored}:
            _same(f"{name}.{key}".lstrip("."), stored.get(key), computed.get(key))
        return
    if isinstance(computed, float) and isinstance(stored, float):
        # Less than the margin by which every bound is rounded. Nats and lower bounds are differences.
        room = 1e-9 if name.startswith("nats") else 2e-12 if name.endswith(".bound") else 0.0
        if math.isclose(stored, computed, rel_tol=5e-12, abs_tol=room):
            return
    elif stored == computed:
        return
    raise VerificationError(
        f"`{name}` differs: the certificate says {stored!r}, and it should be {computed!r}."
    )
