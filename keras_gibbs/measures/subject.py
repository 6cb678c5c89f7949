"""One model on its training data. Each measure is computed when asked for, and shares its passes."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property

import keras
import numpy as np

from keras_gibbs.convert.folded_graph import fold_graph
from keras_gibbs.convert.folding import Affine, fold
from keras_gibbs.indicating.margin_risk import MarginRisk
from keras_gibbs.indicating.means import mean_terms
from keras_gibbs.indicating.perturbing import NotNumeric
from keras_gibbs.measures import names, neighbours, teacher
from keras_gibbs.measures.landscape import Landscape, is_parameter, parameters, squared_norm
from keras_gibbs.measures.norms import log_norms
from keras_gibbs.networks import rows
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.graph import describe
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.kinds import RESHAPES
from keras_gibbs.networks.mistakes import logits_and_labels
from keras_gibbs_core.bounds import margin as margin_bounds
from keras_gibbs_core.bounds.indicators import Indicators, indicators
from keras_gibbs_core.bounds.margin import margins

# The longest text among this many rows sets the length of a sequence, for the path norms.
_SAMPLE_ROWS = 64


class Undefined(Exception):
    """This measure has no value for this model. The message says why."""


@dataclasses.dataclass(frozen=True)
class Subject:
    """The arguments of `measure`, checked."""

    classifier: Classifier
    data: Examples
    seed: int
    progress: bool
    percentile: float = 5
    gamma: float | None = None
    input_bound: float | None = None
    delta: float = 0.05
    alpha: float = 0.5
    box_alpha: float = 5e-4
    sigma: float = 0.01
    initial_weights: Sequence[np.ndarray] | None = None

    def values(self, wanted: Sequence[str]) -> tuple[dict[str, float], dict[str, str]]:
        """Each measure, and the reason for each one that is undefined and so NaN."""
        values, undefined = {}, {}
        for name in wanted:
            try:
                values[name] = self.value(name)
            except Undefined as reason:
                values[name] = math.nan
                undefined[name] = str(reason)
        return values, undefined

    def value(self, name: str) -> float:
        if name == "parameters":
            return float(sum(math.prod(weight.shape) for weight in parameters(self.classifier)))
        if math.isnan(self.indicators.cross_entropy):
            raise Undefined("the model has diverged: a weight or a logit is not finite.")
        if name in names.INDICATORS:
            return getattr(self.indicators, name)
        if name in names.NORMS + names.CAPACITIES:
            log_value = self.log_norms[name]
            if name in names.CAPACITIES:
                log_value -= 2 * math.log(self.positive_gamma)
            return margin_bounds.exp_or_inf(log_value)
        try:
            return getattr(self, name)
        except NotNumeric as reason:
            raise Undefined(str(reason)) from None

    @cached_property
    def indicators(self) -> Indicators:
        return indicators(mean_terms(self.classifier, [self.data], entropy=True), delta=self.delta)

    @cached_property
    def _by_example(self) -> np.ndarray:
        """Each example's margin, and the standard score of its label's logit among its logits."""
        parts = []
        for logits, y in self.classifier.map(logits_and_labels, self.data):
            centred = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
            spread = centred.std(axis=1)
            scores = centred[np.arange(len(y)), y] / np.where(spread > 0, spread, 1)
            parts.append([margins(logits, y), scores])
        return np.concatenate(parts, axis=1)

    @property
    def margin(self) -> float:
        return float(np.percentile(self._by_example[0], self.percentile))

    @property
    def margin_loss(self) -> float:
        return float(np.mean(self._by_example[0] <= (self.gamma or self.margin)))

    @property
    def normalized_energy(self) -> float:
        return -float(self._by_example[1].mean())

    @property
    def teacher_risk(self) -> float:
        return teacher.teacher_risk(self.classifier, self.data, self.seed)

    @property
    def margin_risk(self) -> float:
        return MarginRisk(self.classifier, self.data, self.seed)()

    @property
    def neighbour_error(self) -> float:
        return neighbours.neighbour_error(self.classifier, self.data, self.seed)

    @property
    def positive_gamma(self) -> float:
        if self.gamma is None and not self.margin > 0:
            raise Undefined(
                f"the margin at percentile {self.percentile:g} is {self.margin:.3g}, not above 0, "
                "because too many training examples are wrong. Train longer, or raise `percentile`."
            )
        return self.gamma or self.margin

    @cached_property
    def log_norms(self) -> dict[str, float]:
        samples = self.classifier.tensors(rows.take(self.data.x, slice(_SAMPLE_ROWS)))
        try:
            graph = fold_graph(self.classifier.model, rows.arrays_of(samples))
        except ValueError as error:
            raise Undefined(str(error)) from None
        return log_norms(graph)

    @property
    def margin_bound(self) -> float:
        try:
            steps = fold(self.classifier.model, rows.row_shapes(self.data.x)[0])
        except ValueError as error:
            raise Undefined(f"it is for a chain of dense ReLU layers. {error}") from None
        affines = [step for step in steps if not isinstance(step, RESHAPES)]
        for step in affines:
            is_dense = isinstance(step, Affine) and step.kind == "dense"
            if not is_dense or (
                step is not affines[-1] and step.activation is not keras.activations.relu
            ):
                raise Undefined(
                    "it is for dense ReLU networks, and "
                    f"{describe(getattr(step, 'layer', step))} is not such a layer."
                )
        x = self.data.x.reshape(len(self.data.x), -1)
        largest = math.sqrt(np.einsum("ij,ij->i", x, x, dtype=np.float64, casting="unsafe").max())
        if self.input_bound is not None and self.input_bound < largest * (1 - 1e-6):
            raise ValueError(
                f"input_bound={self.input_bound} is below the norm of a row of `x`, {largest:.6g}."
            )
        kernels = [step.kernel for step in affines]
        bound = self.input_bound or largest
        if any(step.layer.use_bias or step.bias.any() for step in affines):
            kernels = margin_bounds.absorb_biases(kernels, [step.bias for step in affines])
            bound = math.hypot(bound, 1)
        if len(x) < 2 or not bound or not all(kernel.any() for kernel in kernels):
            raise Undefined("it needs two rows, and inputs and kernels that are not all zero.")
        terms = {
            "gamma": self.positive_gamma,
            "margin_loss": self.margin_loss,
            "input_bound": bound,
        }
        return margin_bounds.margin_bound(kernels, n=len(x), delta=self.delta, **terms)

    @cached_property
    def landscape(self) -> Landscape:
        return Landscape(self.classifier, self.data, self.seed, self.progress)

    @property
    def sharpness(self) -> float:
        return self.landscape.sharpness(self.alpha)

    @property
    def box_sharpness(self) -> float:
        return self.landscape.box_sharpness(self.box_alpha)

    @cached_property
    def _expected(self) -> tuple[float, float]:
        return self.landscape.expected_sharpness(self.sigma)

    @property
    def expected_sharpness(self) -> float:
        return self._expected[0]

    @property
    def expected_sharpness_se(self) -> float:
        return self._expected[1]

    @property
    def pac_bayes_kl(self) -> float:
        weights = [weight.numpy() for weight in parameters(self.classifier)]
        return squared_norm(weights) / (2 * self.sigma**2)

    @cached_property
    def flatness(self) -> float:
        return self._flatness(relative=False)

    @property
    def magnitude_flatness(self) -> float:
        return self._flatness(relative=True)

    def _flatness(self, *, relative: bool) -> float:
        sigma = self.landscape.tolerated_noise(relative=relative)
        if math.isnan(sigma):
            raise Undefined(
                "no noise level in the range searched raises the training error by just 0.1."
            )
        return sigma**-2

    @property
    def distance_from_init(self) -> float:
        pairs = zip(self.classifier.model.weights, self.initial_weights or (), strict=True)
        return math.sqrt(
            squared_norm([now.numpy() - then for now, then in pairs if is_parameter(now)])
        )

    @property
    def pac_bayes_init(self) -> float:
        return self.distance_from_init**2 * self.flatness / 4
