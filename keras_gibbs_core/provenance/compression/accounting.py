"""From a fitted model to its record and arrays. The issuer and `verify` both come through here."""

from typing import Any

import numpy as np

from keras_gibbs_core import bounds
from keras_gibbs_core.certificates import guard
from keras_gibbs_core.certificates import rows as row_tools
from keras_gibbs_core.certificates.record import upper_statement
from keras_gibbs_core.provenance import trained
from keras_gibbs_core.provenance.compression import counting, settings
from keras_gibbs_core.provenance.compression.data import Data
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model
from keras_gibbs_core.provenance.compression.network import Network

_TIE = 1e-9  # machines may break a tie differently, so it counts as an error


def entry_delta(rows: Rows, delta: float, compared: int) -> float:
    """The chance of failure that each setting and stopping round is allowed."""
    return delta / compared / settings.list_length(rows.kind, len(rows))


def counts(rows: Rows, model: Model) -> dict[str, np.ndarray]:
    """`picked`, the picks' row numbers in the data, and `wrong`, a flag for each counted row."""
    wrong = counting.wrong_rows(rows, [model], np.arange(len(rows)))[0]
    return {"picked": rows.numbers[model.picks].astype(np.int64), "wrong": wrong}


def compute_fields(
    rows: Rows, model: Model, network: Network, wrong: np.ndarray, *, delta: float, compared: int
) -> dict[str, Any]:
    """The fields of a `CompressionRecord` that follow from the run."""
    n = len(rows)
    errors = int(wrong.sum())
    k = len(model.picks) + counting.unpicked(wrong, model)
    share = entry_delta(rows, delta, compared)
    bound = bounds.compression(k, n, delta=share)
    return {
        "error_bound": bound,
        "statements": (upper_statement("error", bound, errors, n, share),),
        "delta_shares": {"error": delta},
        "n": n,
        "errors": errors,
        "majority_error": row_tools.majority_error(rows.labels),
        "weights_sha256": row_tools.array_hash(network.kernel, network.bias, network.output),
        "rounds": model.rounds,
        "list_length": settings.list_length(rows.kind, n),
        "picks": len(model.picks),
        "k": k,
        "front": network.stored_front(),
    }


def row_error(data: Data, labels: np.ndarray, network: Network, picked: np.ndarray) -> float:
    """The error on all unpicked rows, whatever their group."""
    is_wrong = trained.margins(network.logits(network.inputs(data.x)), labels) <= _TIE
    others = np.delete(is_wrong, picked)
    return float(others.mean()) if len(others) else 0.0


def sketch(data: Data, network: Network) -> dict[str, np.ndarray]:
    return guard.sketch_arrays(network.inputs(data.x))
