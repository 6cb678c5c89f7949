"""The settings of one training run, and the key under which its results are stored."""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from keras_gibbs_core.bounds import checks

LEARNING_RATES = {"sgd": 0.1, "momentum": 0.01, "adam": 0.001, "rmsprop": 0.001, "path_sgd": 0.1}
# These two may stand among a study's measures.
CURVE = "sharpness_curve"
UNSEEN = "unseen_error"
ACTIVATIONS = ("relu", "tanh", "sigmoid", "elu", "gelu", "leaky_relu", "linear")


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run. A default never changes, since keys leave out the settings that have theirs.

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
    """

    hidden: tuple[int, ...] = (64, 32)
    activation: str = "relu"
    use_bias: bool = True
    dropout: float = 0.0
    optimizer: str = "sgd"
    learning_rate: float | None = None
    batch_size: int = 100
    epochs: int = 10
    examples: int | None = None
    label_noise: float = 0.0
    confusion: int = 0
    rescale: float = 0.0
    stop_at_error: float | None = None
    stop_at_loss: float | None = None
    log_every: int = 1
    keep_filters: bool = False
    seed: int = 0
    convolutions: tuple[int, ...] = ()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Settings":
        refuse_unknown(values, [field.name for field in dataclasses.fields(cls)], "setting")
        parsed = {name: _PARSERS[name](value, name) for name, value in values.items()}
        parsed.setdefault("learning_rate", LEARNING_RATES[parsed.get("optimizer", cls.optimizer)])
        if parsed.get("confusion") and "examples" not in parsed:
            raise ValueError("`confusion` needs `examples`, so that rows are left for it.")
        settings = cls(**parsed)
        needs_dense = settings.rescale or settings.keep_filters or settings.optimizer == "path_sgd"
        if settings.convolutions and needs_dense:
            raise ValueError(
                "`rescale`, `keep_filters` and Path-SGD are for dense networks, "
                "so they cannot go with `convolutions`."
            )
        return settings

    def key(self, data_fingerprint: str) -> str:
        changed = {k: v for k, v in dataclasses.asdict(self).items() if v != getattr(Settings, k)}
        text = json.dumps([changed, data_fingerprint], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def refuse_unknown(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        checks.one_of(name, known, kind)


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"`{name}` must be true or false. Received: {value!r}.")
    return value


def _widths(value: Any, name: str) -> tuple[int, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError(
            f"`{name}` must be a list of widths, such as [64, 32]. Received: {value!r}."
        )
    return tuple(checks.count(width, name) for width in value)


_PARSERS: dict[str, Any] = {
    "hidden": _widths,
    "convolutions": _widths,
    "activation": lambda value, name: checks.one_of(value, ACTIVATIONS, name),
    "use_bias": _flag,
    "dropout": lambda value, name: 0.0 if value == 0 else checks.fraction(value, name),
    "optimizer": lambda value, name: checks.one_of(value, LEARNING_RATES, name),
    "learning_rate": checks.positive,
    "batch_size": checks.count,
    "epochs": checks.count,
    "examples": checks.count,
    "label_noise": checks.probability,
    "confusion": lambda value, name: checks.count(value, name, 0),
    "rescale": lambda value, name: 0.0 if value == 0 else checks.positive(value, name),
    "stop_at_error": checks.probability,
    "stop_at_loss": checks.positive,
    "log_every": checks.count,
    "keep_filters": _flag,
    "seed": lambda value, name: checks.count(value, name, 0),
}
