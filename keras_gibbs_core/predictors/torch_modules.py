"""PyTorch modules. They answer in evaluation mode, and are left as they were found."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keras_gibbs_core.predictors.estimators import Estimator
from keras_gibbs_core.predictors.outputs import Outputs, tolerance_of, with_row_axis
from keras_gibbs_core.predictors.predictor import Predictor, owner_of
from keras_gibbs_core.samples import containers

_ROWS_AT_ONCE = 256


@contextlib.contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Switch off dropout, the updates of running statistics and gradients, for a while."""
    # A frozen module has no modes left.
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    try:
        module.eval()
    except NotImplementedError:
        raise ValueError(
            "The module cannot be put into evaluation mode, as after `torch.export`. If it was exported "
            "in that mode, pass a function that calls it."
        ) from None
    try:
        with sys.modules["torch"].no_grad():
            yield
    finally:
        # A parent comes before its parts, and a module's own `train` may undo what `eval` did.
        for part, mode in modes:
            if part.training != mode:
                part.train(mode)


def _is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


class TorchMethod(Estimator):
    """A module's own `predict`, or another of its methods. It gets `x` as the user passed it."""

    has_modes = True

    @staticmethod
    def takes(model: Any) -> bool:
        return _is_module(owner_of(model))

    def call(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        with evaluating(owner_of(self.model)):
            return super().call(x, from_logits, expects_scores)


class TorchModule(Predictor):
    """A module that answers through `forward`."""

    has_modes = True

    @staticmethod
    def takes(model: Any) -> bool:
        predict = getattr(model, "predict", None)  # which may be the name of a layer
        return _is_module(model) and (_is_module(predict) or not callable(predict))

    @property
    def may_score_positive(self) -> bool:
        return False

    def call(self, x: Any, from_logits: bool | None, expects_scores: bool) -> Outputs:
        rows = containers.count_rows(x)
        parts = []
        with evaluating(self.model):
            for part in np.array_split(np.arange(rows), -(-rows // _ROWS_AT_ONCE)):
                values = self._forward(containers.take(x, part, rows), len(part))
                values = with_row_axis(values, len(part))
                parts.append(Outputs.of(values, from_logits, expects_scores).copied())
        outputs = Outputs.joined(parts)
        if outputs.has_one_score and from_logits is None and not self._ends_in_sigmoid():
            raise ValueError(
                "The module gives one score a row, and it is unclear where its answer changes. Pass "
                "from_logits=True to cut it at 0, or from_logits=False to cut it at 0.5."
            )
        tolerances = [tolerance_of(weight.dtype) for weight in self.model.parameters()]
        return dataclasses.replace(outputs, tolerance=max([outputs.tolerance, *tolerances]))

    def _ends_in_sigmoid(self) -> bool:
        nn = sys.modules["torch"].nn
        return isinstance(self.model, nn.Sequential) and isinstance(self.model[-1], nn.Sigmoid)

    def _forward(self, x: Any, rows: int) -> Any:
        inputs = containers.map_inputs(self._tensor, x, rows)
        if isinstance(inputs, Mapping):
            return self.model(**inputs)
        return self.model(*inputs) if isinstance(inputs, list | tuple) else self.model(inputs)

    def _tensor(self, values: Any) -> Any:
        """On the module's device, with floats in its precision."""
        torch = sys.modules["torch"]
        if not containers.is_torch(values):
            values = torch.from_numpy(np.array(containers.as_plain(values)))
        weight = next((each for each in self.model.parameters() if each.is_floating_point()), None)
        if weight is None:
            return values
        return values.to(weight.device, weight.dtype if values.is_floating_point() else None)
