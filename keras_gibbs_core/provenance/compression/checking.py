"""Checking a certificate by compression: the training is run again."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core.certificates import rows as row_tools
from keras_gibbs_core.certificates.record import VerificationError
from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.provenance import trained
from keras_gibbs_core.provenance.compression import accounting, settings
from keras_gibbs_core.provenance.compression.data import Data
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model
from keras_gibbs_core.provenance.compression.network import Network
from keras_gibbs_core.provenance.compression.picking import Picker
from keras_gibbs_core.provenance.compression.record import CompressionRecord
from keras_gibbs_core.provenance.evidence import (
    DataError,
    Evidence,
    Findings,
    same,
    same_data,
    same_rows,
    same_size,
)

# Machines differ in float64's last digits. That can tip a rounding to float32, and decides a weight
# that is nearly 0. So a weight may be off by its last digit, and by this share of its array's largest.
_LAST_DIGIT = 1.5e-7
_OF_THE_LARGEST = {"kernel": 2e-7, "bias": 2e-7, "output": 3e-8}
# A column's offset and scale are judged against its scale, and only a few may have been tipped.
_OF_THE_SCALE = 1e-8
_FLOAT64_NOISE = 1e-13
_LOST_WORDS = (
    " This also happens if one of you read a category such as 'None' or 'NA' as missing, as pandas "
    "does by default, and the other did not. Read the table as the issuer did."
)


def check(record: CompressionRecord, evidence: Evidence, findings: Findings) -> CompressionRecord:
    """Return the record that the data and its setting and stopping round give."""
    stored = Network.from_stored(record, evidence.arrays)
    try:
        data = _data(record, stored, evidence.x)
        blocks = data.blocks()
    except ValueError as error:
        raise DataError(f"The data differ. {error}") from None
    same_size(record.data, len(data.x))
    num_classes = stored.output.shape[1]
    labels = trained.stored_labels(record.class_names, num_classes, evidence.y, findings)
    fingerprint = digests.fingerprint(digests.row_digests(blocks), labels)
    same_data(record.data, fingerprint, findings)
    groups = evidence.groups(len(labels))
    if groups is not None and not np.array_equal(groups, pd.factorize(groups)[0]):
        raise VerificationError("The array `groups` does not number the groups as they appear.")
    rows = data.counted(labels, num_classes, groups)

    model = _replay(record, rows)
    counts = accounting.counts(rows, model)
    if not np.array_equal(evidence.array("picked", "i", (record.picks,)), counts["picked"]):
        cause = "" if data.columns is None else _LOST_WORDS
        raise VerificationError(
            f"The picks differ: training again picks other rows than `picked`.{cause}"
        )
    _same_network(stored, Network.of(rows, model))
    findings.checked.append(
        f"Training again with the setting {record.setting!r} for {record.rounds} rounds picks the "
        f"same {record.picks:,} rows and gives the same weights. Every setting and stopping round "
        "of the fixed list is paid for."
    )
    wrong = counts["wrong"]
    same_rows("wrong", evidence.array("wrong", "b", wrong.shape) != wrong)
    trained.check_sketch(record, evidence, stored.inputs(data.x))
    trained.check_shipped_model(
        evidence, row_tools.take(data.x, rows.numbers), rows.labels, wrong, findings
    )
    findings.depth = f"the training was repeated, and {findings.depth}"
    fields = accounting.compute_fields(
        rows, model, stored, wrong, delta=record.delta, compared=record.compared
    )
    row_error = None
    if groups is not None:
        row_error = accounting.row_error(data, labels, stored, counts["picked"])
    return msgspec.structs.replace(
        record, **fields, row_error=row_error, input_shape=data.input_shape
    )


def _data(record: CompressionRecord, stored: Network, x: Any) -> Data:
    """The verifier's rows, read with the columns or features that the issuer chose."""
    if stored.encoder is not None:
        same("class_names", record.class_names, stored.encoder.class_names)
        return Data(x if isinstance(x, pd.DataFrame) else pd.DataFrame(x), stored.encoder)
    kinds = next((each.kinds for each in stored.front if isinstance(each, ImageTransform)), None)
    return Data.of_array(x, kinds, record.input_shape)


def _replay(record: CompressionRecord, rows: Rows) -> Model:
    known = settings.settings_for(rows.kind)
    if record.setting not in known or record.rounds not in settings.stopping_rounds(len(rows)):
        raise VerificationError(
            f"The `setting` {record.setting!r} with {record.rounds} `rounds` is not in the list "
            "that is paid for."
        )
    return Picker(rows, known[record.setting]).run_to(record.rounds)


def _same_network(stored: Network, replayed: Network) -> None:
    same("front", stored.stored_front(), replayed.stored_front())
    for name, exact in replayed.arrays().items():
        array = stored.arrays()[name]
        if array.shape != exact.shape or not _is_close(name, array, exact, replayed.scaling.scale):
            raise VerificationError(f"The weights differ: training again gives another `{name}`.")


def _is_close(name: str, array: np.ndarray, exact: np.ndarray, scale: np.ndarray) -> bool:
    differences = np.abs(array - exact)
    if name in _OF_THE_LARGEST:
        room = _LAST_DIGIT * np.abs(exact) + _OF_THE_LARGEST[name] * np.abs(exact).max()
        return bool((differences <= room).all())
    tipped = np.count_nonzero(differences > _FLOAT64_NOISE * scale)
    return bool((differences <= _OF_THE_SCALE * scale).all() and tipped <= len(exact) // 20)
