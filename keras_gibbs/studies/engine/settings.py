"""The settings of one training run, and the key under which its results are stored."""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from keras_gibbs.studies.engine import validation

LEARNING_RATES = {"sgd": 0.1, "momentum": 0.01, "adam": 0.001, "rmsprop": 0.001, "path_sgd": 0.1}
# These two may be listed among a study's measures.
CURVE = "sharpness_curve"
UNSEEN = "unseen_error"
_NOT_REPLAYED = (
    *("convolutions", "confusion", "rescale", "keep_filters"),
    *("stop_at_error", "stop_at_loss", "log_every"),
)

Activation = Literal["relu", "tanh", "sigmoid", "elu", "gelu", "leaky_relu", "linear"]
Optimizer = Literal["sgd", "momentum", "adam", "rmsprop", "path_sgd"]
Count = Annotated[int, Meta(ge=1)]
Whole = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
Widths = Annotated[tuple[Count, ...], Meta(description="a list of widths, such as [64, 32]")]


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run. A default never changes, since `key` leaves out settings at their default.

    Attributes:
        convolutions: the filters of each 3 × 3 convolution of stride 2 before the dense layers.
        learning_rate: by default the optimizer's entry in `LEARNING_RATES`.
        examples: train on this many rows. A seed's subsets are nested.
        label_noise: the share of labels that are drawn again uniformly; 1 makes all random.
        confusion: add this many more rows with random labels. Measures leave them out.
        rescale: start from the same ReLU function, with each hidden unit's incoming weights
            multiplied, and its outgoing ones divided, by exp(rescale · N(0, 1)).
        stop_at_error, stop_at_loss: stop at the first logged epoch whose training error, or
            cross-entropy, is at most this. `epochs` is then a cap.
        log_every: log the first, every k-th and the last epoch.
        keep_filters: record the first layer's filters, and its response to one image a class.
        replay: train as `train_replayable` does, on four fifths of the rows, and log its bound.
    """

    hidden: Widths = (64, 32)
    activation: Activation = "relu"
    use_bias: bool = True
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    optimizer: Optimizer = "sgd"
    learning_rate: Positive | None = None
    batch_size: Count = 100
    epochs: Count = 10
    examples: Count | None = None
    label_noise: Share = 0.0
    confusion: Whole = 0
    rescale: Annotated[float, Meta(ge=0, le=sys.float_info.max)] = 0.0
    stop_at_error: Share | None = None
    stop_at_loss: Positive | None = None
    log_every: Count = 1
    keep_filters: bool = False
    seed: Whole = 0
    convolutions: Widths = ()
    replay: bool = False

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Settings":
        settings = validation.build(cls, values, "setting")
        if settings.confusion and settings.examples is None:
            raise ValueError("`confusion` needs `examples`, so that rows are left for it.")
        needs_dense = settings.rescale or settings.keep_filters or settings.optimizer == "path_sgd"
        if settings.convolutions and needs_dense:
            raise ValueError(
                "`rescale`, `keep_filters` and Path-SGD are for dense networks, "
                "so they cannot go with `convolutions`."
            )
        if settings.replay:
            settings._check_replay()
        rate = settings.learning_rate or LEARNING_RATES[settings.optimizer]
        return dataclasses.replace(settings, learning_rate=rate)

    def _check_replay(self) -> None:
        unused = [name for name in _NOT_REPLAYED if getattr(self, name) != getattr(Settings, name)]
        if self.optimizer not in ("sgd", "momentum", "adam"):
            unused.append("optimizer")
        if unused:
            raise ValueError(f"`replay` cannot go with this `{unused[0]}`.")

    def key(self, data_fingerprint: str) -> str:
        changed = {k: v for k, v in dataclasses.asdict(self).items() if v != getattr(Settings, k)}
        text = json.dumps([changed, data_fingerprint], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
