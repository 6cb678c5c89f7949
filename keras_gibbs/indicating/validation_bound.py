"""`val_error_bound`, a guarantee that holds at all epochs at once.

A look is one count of the errors on the validation rows. Each spends its own share of δ.

The last value in a `History` is about the weights that `fit` returns. So the last planned epoch is
counted whatever `validation_freq` is. If `fit` stops between two validations, one more value is
added, which is NaN if a callback may have watched the validation results. After
`restore_best_weights` it is the larger of the restored weights' bound and the last epoch's, and it
is NaN if a callback put in any other weights.
"""

import dataclasses
import functools
import math
import warnings
from typing import Any

import keras
import numpy as np

from keras_gibbs.indicating.validation import ValidationRows
from keras_gibbs.networks import archive, hidden_state
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.exposure import exposure_of, weights_checksum
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.mistakes import predicted_scores
from keras_gibbs_core.bounds.binomial import clopper_pearson, look_share
from keras_gibbs_core.bounds.margin import margins
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.predictors import padding, probes
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.samples.sample import Sample

KEY = "val_error_bound"
# `predict` runs as the user has set it up, and a GPU then uses TF32, with a 10-bit mantissa.
_GPU_ROUNDING = 1e-3


@dataclasses.dataclass(frozen=True)
class _Count:
    """One pass over the validation rows.

    Attributes:
        refusal: what the pass showed against a premise, if anything.
    """

    rows: int
    errors: int
    errors_and_ties: int
    refusal: ValueError | None


class Looks:
    """The looks of one `fit` call.

    Attributes:
        bounds: the guarantee for each set of weights that was counted, under its checksum and the
            layers' settings.
        is_void: whether a look has shown that a premise never held.
        is_steered: whether validation results may have changed the weights of the coming epochs.
    """

    def __init__(self, classifier: Classifier, validation: ValidationRows, delta: float) -> None:
        self._classifier = classifier
        self._validation = validation
        self._delta = delta
        self.bounds: dict[tuple[int, str], float] = {}
        self._settings = hidden_state.settings_of(classifier.model)
        self.is_void = False
        self.is_steered = False

    def check(self) -> None:
        """Raise a ValueError if it is known before training that the looks would promise nothing."""
        model = self._classifier.model
        if _replaces_weights(model.optimizer):
            raise ValueError(
                "`val_error_bound` would be about other weights than you get: this optimizer "
                "replaces them when `fit` ends, as `use_ema=True` does. Use `certify_holdout` after "
                "training."
            )
        hidden_state.refuse_stale_statistics(model)
        hidden_state.forget_trace(model)
        self._validation.check_unseen()
        count = self._count()
        if count and count.refusal:
            raise count.refusal

    def look(self) -> dict[str, float]:
        """Count the errors of the model's own `predict`, and spend this look's share of δ on them."""
        model = self._classifier.model
        exposure = exposure_of(model)
        exposure.looks += 1
        if (settings := hidden_state.settings_of(model)) != self._settings:
            hidden_state.forget_trace(model)
            self._settings = settings
        count = self._count()
        if count is None:
            return {"val_error": math.nan, KEY: math.nan}
        if count.refusal and not self.is_void:
            warnings.warn(f"`{KEY}` is withdrawn, and logged as NaN. {count.refusal}", stacklevel=2)
            self.is_void = True
            self.bounds.clear()
        bound = math.nan
        if not (self.is_void or self.is_steered):
            share = look_share(self._delta, exposure.looks)
            bound = clopper_pearson(count.errors_and_ties, count.rows, delta=share)
            self.bounds[weights_checksum(model), settings] = bound
        return {"val_error": count.errors / count.rows, KEY: bound}

    def present_bound(self) -> float:
        """NaN unless the model was counted as it is now."""
        model = self._classifier.model
        return self.bounds.get((weights_checksum(model), hidden_state.settings_of(model)), math.nan)

    def _count(self) -> _Count | None:
        """Count the errors and check the premises. Return None if the model has diverged."""
        if self._classifier.has_diverged():
            return None
        errors: list[np.ndarray] = []
        labels: list[np.ndarray] = []
        errors_and_ties = 0
        parts: list[Sample] = []
        refusal: ValueError | None = None
        pads = padding.Padding(is_known=self._validation.pads_each_batch)
        for block in self._validation.source:
            scores = predicted_scores(self._classifier, block.x)
            if np.isnan(scores).any():
                return None
            padded = pads.variants(block.x, len(block.y))
            if padded or not errors:
                refusal = refusal or self._probe(block, scores, padded, is_first=not errors)
            errors.append(scores.argmax(axis=1) != block.y)
            labels.append(block.y)
            errors_and_ties += int(np.sum(margins(scores, block.y) <= 0))
            parts.append(self._validation.sample_of(block, is_first=not parts))
        is_wrong = np.concatenate(errors)
        try:
            self._validation.check_counted(parts, labels, is_wrong, classes=scores.shape[1])
        except PremiseError as error:
            refusal = error
        return _Count(len(is_wrong), int(is_wrong.sum()), errors_and_ties, refusal)

    def _probe(
        self,
        block: Examples,
        scores: np.ndarray,
        padded: list[padding.Variant],
        *,
        is_first: bool,
    ) -> ValueError | None:
        """Why the model is no fixed function of one row, if the probes show that."""
        classifier = self._classifier
        tolerance = max(_GPU_ROUNDING, archive.tolerance_of(classifier.model))
        outputs = functools.partial(Outputs, None, are_logits=True, tolerance=tolerance)

        # The probes sort by the first column, which for a single unit is constant, so it is put last.
        def call(x: Any, batch_size: int | None = None) -> Outputs:
            return outputs(predicted_scores(classifier, x, batch_size)[:, ::-1])

        try:
            if is_first:
                hidden_state.refuse_effect_of_rounding(classifier.model, block.x)
            for row, variant in padded:
                padding.refuse_effect(call, variant, outputs(scores[row, ::-1]))
            if is_first:
                probes.probe(call, block.x, outputs(scores[:, ::-1]), lambda x: call(x, 1))
        except ValueError as error:
            return error
        return None


def _replaces_weights(optimizer: Any) -> bool:
    if hasattr(optimizer, "inner_optimizer"):
        return _replaces_weights(optimizer.inner_optimizer)
    if hasattr(optimizer, "optimizers"):
        return any(map(_replaces_weights, optimizer.optimizers))
    finalize = type(optimizer).finalize_variable_values
    return optimizer.use_ema or finalize is not keras.Optimizer.finalize_variable_values


def assume_earlier_looks(model: keras.Model) -> None:
    """Assume one look for each training step so far, since a plain model's file has no count."""
    exposure = exposure_of(model)
    if not exposure.has_counted_looks:
        steps = int(keras.ops.convert_to_numpy(model.optimizer.iterations))
        exposure.looks = max(exposure.looks, steps)
        exposure.has_counted_looks = True
