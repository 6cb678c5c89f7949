"""How a certificate's rows were hashed and its bounds computed."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.kinds import Risk
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.sample import Sample


@dataclasses.dataclass(frozen=True, eq=False)
class Conventions:
    """Today's. Each earlier format has a subclass in `migrations`.

    Attributes:
        row_arrays: what an earlier format stored about each row. It is read, and never written.
    """

    row_arrays: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def fingerprint(
        self, record: Record, sample: Sample, labels: np.ndarray, encoding: TableEncoding | None
    ) -> hashing.Fingerprint:
        return hashing.fingerprint(sample.hashes, labels, record.rows.is_ordered)

    def risks(self, record: Record) -> Mapping[str, Risk]:
        return record.plan.risks()

    def completed(self, record: Record, sample: Sample, trusted: list[str]) -> Sample:
        """The verifier's sample, with any groups and subgroups that only the certificate holds."""
        return sample

    def stored_outcomes(
        self, record: Record, sample: Sample, labels: np.ndarray
    ) -> Outcomes | None:
        """The outcomes of all rows, if the certificate holds the model's answers."""
        return None
