"""A guarantee at every epoch: counted looks at validation data, and what would void them."""

import contextlib
import math
import warnings
import zlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.indicating import watching
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.exposure import exposure_of, exposures_of
from keras_gibbs.networks.mistakes import predicted_scores
from keras_gibbs.networks.sources import Source, whole
from keras_gibbs_core.bounds.binomial import clopper_pearson, look_share
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.bounds.margin import margins

# Among this many different rows, chance does not make every count a multiple of the same number.
_ENOUGH_TO_TELL = 20


def look(classifier: Classifier, validation: Source, delta: float) -> dict[str, float]:
    """Count the errors of the model's own `predict`, and spend this look's share of δ on them."""
    exposure = exposure_of(classifier.model)
    exposure.looks += 1
    rows = errors = errors_and_ties = 0
    is_finite = not classifier.has_diverged()
    for block in validation:
        scores = predicted_scores(classifier, block.x)
        is_finite &= not np.isnan(scores).any()
        rows += len(block.y)
        errors += int(np.sum(scores.argmax(axis=1) != block.y))
        errors_and_ties += int(np.sum(margins(scores, block.y) <= 0))
    if not is_finite:
        return {"val_error": math.nan, "val_error_bound": math.nan}
    bound = clopper_pearson(errors_and_ties, rows, delta=look_share(delta, exposure.looks))
    return {"val_error": errors / rows, "val_error_bound": bound}


def refuse_void_guarantee(
    model: keras.Model, callbacks: Sequence[Any], validation_hashes: np.ndarray
) -> None:
    """Raise a ValueError if the looks of this `fit` call are known to promise nothing."""
    if _replaces_weights(model.optimizer):
        raise ValueError(
            "`val_error_bound` would be about other weights than you get: this optimizer replaces "
            "them when `fit` ends, as `use_ema=True` does. Use `certify_holdout` after training."
        )
    own, *nested = exposures_of(model)
    if own.steered or any(map(watching.steers_during_fit, callbacks)):
        raise ValueError(
            "`val_error_bound` would be void: validation results steer these weights, through "
            "ReduceLROnPlateau on a `val_` key or through best weights restored by an earlier "
            "EarlyStopping. Monitor a training key, or use `certify_holdout` on other data."
        )
    if any(exposure.fitted.overlaps(validation_hashes) for exposure in (own, *nested)):
        raise ValueError("`val_error_bound` would be void: the model is fitted on validation rows.")
    if any(exposure.chosen_on.overlaps(validation_hashes) for exposure in nested):
        raise ValueError(
            "`val_error_bound` would be void: a model inside this one was stopped, picked or "
            "steered by these validation rows."
        )
    counts = np.unique(validation_hashes, return_counts=True)[1]
    if len(counts) >= _ENOUGH_TO_TELL and np.gcd.reduce(counts) > 1:
        raise ValueError(
            "`val_error_bound` would be void: the validation data is the same rows "
            f"{np.gcd.reduce(counts)} times over. Pass each row once."
        )


def warn_about_copies(validation: Source, hashes: np.ndarray) -> None:
    """Warn if validation rows repeat far more than coarse columns explain, as after oversampling."""
    rows = len(hashes)
    repeats = rows - len(np.unique(hashes))
    if repeats <= digests.MANY_REPEATS * rows:
        return
    # A dataset that cannot be held whole gets the warning without this excuse.
    with contextlib.suppress(ValueError):
        blocks = digests.blocks_of(whole(validation).x, rows)
        repeats = digests.unexplained_repeats(digests.row_digests(blocks), blocks, np.arange(rows))
    if repeats:
        warnings.warn(
            f"{repeats:,} of the {rows:,} validation rows repeat another. If they are copies and not "
            "independent draws, `val_error_bound` is void: pass each row once.",
            stacklevel=4,
        )


def _replaces_weights(optimizer: Any) -> bool:
    if hasattr(optimizer, "inner_optimizer"):
        return _replaces_weights(optimizer.inner_optimizer)
    if hasattr(optimizer, "optimizers"):
        return any(map(_replaces_weights, optimizer.optimizers))
    finalize = type(optimizer).finalize_variable_values
    return optimizer.use_ema or finalize is not keras.Optimizer.finalize_variable_values


def assume_earlier_looks(model: keras.Model) -> None:
    """A plain model's file holds no count of looks, but each look followed a training step."""
    exposure = exposure_of(model)
    if not exposure.has_counted_looks:
        steps = int(keras.ops.convert_to_numpy(model.optimizer.iterations))
        exposure.looks = max(exposure.looks, steps)
        exposure.has_counted_looks = True


def weights_checksum(model: keras.Model) -> int:
    checksum = 0
    for weight in model.get_weights():
        checksum = zlib.crc32(weight.tobytes(), checksum)
    return checksum
