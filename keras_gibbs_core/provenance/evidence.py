"""What `verify` hands to a provenance, what that hands back, and how fields are compared."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.samples.hashing import Fingerprint
from keras_gibbs_core.samples.sample import Sample


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The certificate's plan and arrays, and the verifier's rows.

    Attributes:
        labels: each row's position among the plan's classes.
        fingerprint: the certificate's, which these rows have.
    """

    plan: Plan
    arrays: Mapping[str, np.ndarray]
    sample: Sample
    labels: np.ndarray
    fingerprint: Fingerprint


@dataclasses.dataclass
class Findings:
    """Sentences for the verifier.

    Attributes:
        depth: how much was repeated, as clauses for the first line.
        doubts_a_file: a model file is not known to give the answers that were counted.
    """

    checked: list[str] = dataclasses.field(default_factory=list)
    trusted: list[str] = dataclasses.field(default_factory=list)
    cautions: list[str] = dataclasses.field(default_factory=list)
    depth: list[str] = dataclasses.field(default_factory=list)
    doubts_a_file: bool = False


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
        room = 1e-9 if name.endswith(".nats") else 2e-12 if name.endswith(".bound") else 0.0
        if math.isclose(stored, computed, rel_tol=5e-12, abs_tol=room):
            return
    elif stored == computed:
        return
    raise VerificationError(
        f"`{name}` differs: the certificate says {stored!r:.200}, and it should be {computed!r:.200}."
    )
