"""All that decides how a model is trained, and the recipes that are tried by default."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.features.images import KINDS
from keras_gibbs_core.provenance.replay.exact import ACTIVATIONS
from keras_gibbs_core.records import Strict

Inputs = Literal["images", "columns"]
MOST_LAYERS = 10
_EDGES = ("dct", "gradients", "fine_gradients")
_Width = Annotated[int, msgspec.Meta(ge=1, le=100_000)]


class Recipe(Strict, frozen=True, kw_only=True, omit_defaults=False):
    """A multilayer perceptron and its training.

    Attributes:
        features: the kinds of fixed features of an image, or none for its pixels.
        optimizer: "sgd", or "adam" with the other settings that Keras gives it.
        learning_rate: that of the first step. It falls in a straight line to 0.
        momentum: for "sgd".
        test_size: the share of the rows or groups that is held out.
        seed: of the first weights, the batches and dropout. It has no say in the split.
    """

    features: tuple[str, ...] = ()
    hidden: Annotated[tuple[_Width, ...], msgspec.Meta(max_length=MOST_LAYERS)]
    activation: str = "relu"
    use_bias: bool = True
    dropout: Annotated[float, msgspec.Meta(ge=0, le=0.9)] = 0.0
    optimizer: Literal["sgd", "adam"] = "adam"
    learning_rate: Annotated[float, msgspec.Meta(ge=1e-6, le=10)] = 0.001
    momentum: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    epochs: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    batch_size: Annotated[int, msgspec.Meta(ge=1, le=16_384)]
    test_size: Annotated[float, msgspec.Meta(ge=0.001, le=0.9)] = 0.2
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0

    def __post_init__(self) -> None:
        checks.one_of(self.activation, ACTIVATIONS, "activation")
        for kind in self.features:
            checks.one_of(kind, KINDS, "kind of features")
        if len(set(self.features)) < len(self.features):
            raise ValueError("`features` names a kind twice")
        if self.momentum and self.optimizer != "sgd":
            raise ValueError("only SGD has a `momentum`")
        if 0 < self.dropout < 0.001 or 0 < self.momentum < 0.001:
            raise ValueError("a `dropout` or `momentum` must be 0, or at least 0.001")

    def in_words(self) -> str:
        layers = " and ".join(f"{width:,}" for width in self.hidden)
        momentum = f" with momentum {self.momentum:g}" if self.momentum else ""
        parts = [
            f"the features {', '.join(self.features)}" if self.features else "",
            f"{self.activation} layers of {layers} units" if layers else "no hidden layer",
            "" if self.use_bias else "no biases",
            f"dropout {self.dropout:g}" if self.dropout else "",
            f"{'Adam' if self.optimizer == 'adam' else 'SGD'}{momentum} from the rate "
            f"{self.learning_rate:g}",
            f"{self.epochs:,} epoch(s) in batches of {self.batch_size:,}",
            f"seed {self.seed}",
        ]
        return "; ".join(filter(None, parts))


def schedule(rows: int, steps: int = 3000) -> dict[str, int]:
    """The `epochs` and `batch_size` that take about this many steps on a training part of `rows`."""
    batch_size = min(256, max(16, 1 << (rows // 100).bit_length()))
    epochs = round(steps / -(-rows // batch_size))
    return {"epochs": min(100, max(3, epochs)), "batch_size": batch_size}


def defaults(kind: Inputs, rows: int, features: Sequence[str] | None) -> list[Recipe]:
    """The recipes that are tried when no model is given. With None, they choose the features too."""

    def recipe(hidden: Sequence[int], steps: int, rate: float, dropout: float, on: Any) -> Recipe:
        return Recipe(
            features=tuple(on or ()),
            hidden=tuple(hidden),
            dropout=dropout,
            learning_rate=rate,
            **schedule(rows, steps),  # type: ignore[arg-type]
        )

    if kind == "columns":
        return [
            recipe([64], 1500, 0.003, 0.2, features),
            recipe([512], 1500, 0.003, 0.3, features),
            recipe([256, 256], 5000, 0.01, 0.1, features),
        ]
    if features is not None:
        return [recipe([512], 3000, 0.002, 0.3, features)]
    return [recipe([256], 4500, 0.003, 0.3, _EDGES), recipe([128], 1000, 0.003, 0.1, ())]
