"""Checking a PAC-Bayes certificate: its rows, split, scaling, prior, draw and counts."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core.bounds.pac_bayes import MIN_EXAMPLES
from keras_gibbs_core.certificates import rows
from keras_gibbs_core.certificates.record import VerificationError
from keras_gibbs_core.provenance import trained
from keras_gibbs_core.provenance.evidence import (
    Evidence,
    Findings,
    same,
    same_data,
    same_rows,
    same_size,
)
from keras_gibbs_core.provenance.pac_bayes import accounting, scaling
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.network import Network, Setup, read_arrays
from keras_gibbs_core.provenance.pac_bayes.record import LearnedRecord, PacBayesRecord

# The issuer counts a slack up to 1 as an error. Between these two, machines may disagree.
_SURELY_WRONG = 0.5
_SURELY_RIGHT = 2.0


def check(record: PacBayesRecord, evidence: Evidence, findings: Findings) -> PacBayesRecord:
    """Return the record that its own choices, the data and the stored posterior give."""
    network = Network.from_stored(record, evidence.arrays)
    architecture = network.architecture
    inputs = architecture.inputs(evidence.x)
    same_size(record.data, len(inputs))
    y = _labels(record, architecture, evidence.y, findings)
    same_data(record.data, rows.fingerprint(rows.labelled_digests(inputs, y)), findings)
    trained.check_sketch(record, evidence, inputs)
    groups = evidence.groups(len(y))
    reserved, counted = _split(record, groups, len(y))
    raw = pd.DataFrame(evidence.x) if architecture.encoder else inputs
    _check_scaling(record, architecture, rows.take(raw, reserved), findings)

    setup = Setup.of(record)
    key = network.key(setup, groups)
    weights = read_arrays(evidence.arrays, architecture, "weights")
    _check_draw(record, network, key, weights, findings)
    sample = accounting.Counted(architecture.feature_rows(rows.take(inputs, counted)), y[counted])
    masks = {}
    for name, slack in accounting.slacks(network, weights, sample).items():
        masks[name] = evidence.array(name, "b", slack.shape)
        same_rows(name, np.where(masks[name], slack > _SURELY_RIGHT, slack <= _SURELY_WRONG))
    trained.check_shipped_model(
        evidence, rows.take(raw, counted), sample.y, masks["wrong"], findings
    )
    try:
        fields = accounting.compute_fields(
            network,
            setup,
            key,
            sample,
            masks,
            draw=record.draw,
            delta=record.delta,
            compared=record.compared,
        )
    except ArithmeticError as error:
        raise VerificationError(str(error)) from None
    findings.checked.append(
        "The network's errors were counted again, and the Monte Carlo step was repeated."
    )
    findings.trusted.append(
        "For the stochastic network: neither the seed nor the Monte Carlo step was retried for luck."
    )
    row_error = None
    if groups is not None and record.format_version > 1:
        row_error = accounting.row_error(network, weights, inputs, y, reserved)
        is_a_tie_away = abs(row_error - (record.row_error or 0)) * (len(y) - len(reserved)) < 1.5
        row_error = record.row_error if is_a_tie_away else row_error
    found = msgspec.structs.replace(
        record, **fields, weights_sha256=rows.array_hash(*weights), row_error=row_error
    )
    return msgspec.structs.replace(found, statements=accounting.statements(found))


def _labels(
    record: PacBayesRecord, architecture: Architecture, y: Any, findings: Findings
) -> np.ndarray:
    names = record.class_names
    if architecture.encoder:
        names = architecture.encoder.class_names
        if record.format_version > 1:
            same("class_names", record.class_names, names)
    return trained.stored_labels(names, architecture.num_classes, y, findings)


def _split(
    record: PacBayesRecord, groups: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    units = count if groups is None else len(np.unique(groups))
    if not isinstance(record, LearnedRecord):
        # A free choice of this would be a choice of prior that nobody paid for.
        size = scaling.rows_to_reserve(units) if record.input_exponent is None else 0
        same("reserved", record.reserved, size)
    if units - record.reserved < MIN_EXAMPLES or (
        record.input_exponent is None and not record.reserved
    ):
        raise VerificationError(
            "`reserved` leaves too few rows to count, or to scale the inputs by."
        )
    return rows.split(count, groups, record.seed, record.reserved)


def _check_scaling(
    record: PacBayesRecord, architecture: Architecture, reserved: Any, findings: Findings
) -> None:
    if architecture.encoder and record.input_exponent is not None:
        raise VerificationError("A table's encoding has no `input_exponent`.")
    is_canonical = record.format_version > 1
    expected = scaling.scaled(
        architecture, record.input_exponent, reserved, is_canonical=is_canonical
    )
    if msgspec.json.encode(expected.to_shape(), order="sorted") != msgspec.json.encode(
        record.architecture, order="sorted"
    ):
        raise VerificationError(
            "The input scaling is neither on its grid nor that of the reserved rows, with a "
            "table's columns in the order of their names."
        )
    findings.checked.append(
        "The split follows from the seed, and the input scaling never saw a counted row for free."
    )
    if architecture.encoder and not is_canonical and not isinstance(record, LearnedRecord):
        findings.cautions.append(
            "In format 1 the issuer chose the order of the columns, which is not paid for. Compare "
            "`columns` with the file's own order: another one can hide a fitted model in the prior."
        )


def _check_draw(
    record: PacBayesRecord,
    network: Network,
    key: str,
    weights: tuple[np.ndarray, ...],
    findings: Findings,
) -> None:
    if record.draw >= record.draws:
        raise VerificationError(f"`draw` is {record.draw}, but only {record.draws} were paid for.")
    exact, _ = network.posterior.draw(network.prior, key, record.draw)
    for index, (stored, value, mean) in enumerate(
        zip(weights, exact, network.prior.means, strict=True)
    ):
        # Float64 libraries differ in their last digits, which on rare weights tips the rounding.
        room = 1e-14 * (np.abs(value) + np.abs(mean) + network.prior.scales[index])
        if not ((np.float32(value - room) <= stored) & (stored <= np.float32(value + room))).all():
            raise VerificationError(
                f"`weights_{index}` is not the draw that this prior, posterior and data "
                "give. One of the four was changed."
            )
    if isinstance(record, LearnedRecord):
        findings.trusted.append(
            f"No more than {record.draws:,} network(s) were drawn, from the first posterior that was fixed."
        )
    else:
        findings.checked.append(
            "The prior was made again from its seed and grid choices; any seed and 2⁶⁴ draws are paid for."
        )
    findings.checked.append(
        "The weights are the draw that the hash of the prior, posterior and data gives."
    )
