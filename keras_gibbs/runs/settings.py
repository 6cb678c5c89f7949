"""How a run's model is built and trained."""

import dataclasses

from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.commands.terms import Terms

_HIDDEN = (64, 32)
_BATCH_SIZE = 100


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options of `train` that decide the weights.

    Attributes:
        hidden: by default (64, 32). Replay then tries a few recipes of its own.
        epochs: by default 10, or by the data's size if `certified`.
        batch_size: by default 100, or by the data's size for replay.
        balance: give every class the same weight.
        certified: "replay", for held-out rows that nobody chose, or "compression", "data_free" or
            "learned", to certify on the training rows.
    """

    hidden: tuple[int, ...] | None = None
    features: tuple[str, ...] = ()
    epochs: int | None = None
    batch_size: int | None = None
    seed: int = 0
    balance: bool = False
    certified: str | None = None

    def __post_init__(self) -> None:
        if not self.is_replayed:
            object.__setattr__(self, "hidden", self.widths)
            object.__setattr__(self, "batch_size", self.batch_size or _BATCH_SIZE)
        elif self.balance:
            raise ValueError("--certified replay takes no --balance. Use --require or --threshold.")
        is_shaped = self.balance or self.epochs or self.widths != _HIDDEN
        if self.certified == "compression" and is_shaped:
            raise ValueError(
                "--certified compression builds and trains its own model, so it takes no --hidden, "
                "--epochs or --balance."
            )
        if self.certified == "learned" and self.balance:
            raise ValueError(
                "--balance would show the counted labels to a learned prior. Use data_free."
            )

    @property
    def is_replayed(self) -> bool:
        return self.certified == "replay"

    @property
    def widths(self) -> tuple[int, ...]:
        return _HIDDEN if self.hidden is None else self.hidden

    def request(self, terms: Terms) -> Request:
        """What the certificate states. Class bounds take half of δ, so other rates replace them."""
        if terms.losses:
            raise ValueError(
                "A column cannot hold the losses of a model that is yet to be trained. Use `certify`."
            )
        request = terms.request()
        if not self.certified:
            return dataclasses.replace(request, per_class=terms.per_class or not request.rates)
        if self.is_replayed:
            return request
        is_plain = not (terms.by or terms.threshold or terms.positive or terms.per_class)
        if request.rates or terms.sides != "one" or not is_plain:
            raise ValueError(
                "--rate, --positive, --by, --require, --threshold, --costs, --sides and --expect of "
                "another rate need held-out rows, and this method bounds only the error. Use "
                "--certified replay, or leave --certified out."
            )
        return request
