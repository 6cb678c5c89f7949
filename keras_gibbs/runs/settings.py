"""How a run's model is built and trained."""

import dataclasses

from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.commands.terms import Terms


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options of `train` that decide the weights.

    Attributes:
        epochs: by default 10, or by the data's size if `certified`.
        balance: give every class the same weight.
        certified: "compression", "data_free" or "learned", to certify on the training rows.
    """

    hidden: tuple[int, ...] = (64, 32)
    features: tuple[str, ...] = ()
    epochs: int | None = None
    batch_size: int = 100
    seed: int = 0
    balance: bool = False
    certified: str | None = None

    def __post_init__(self) -> None:
        is_shaped = self.balance or self.epochs or self.hidden != Settings.hidden
        if self.certified == "compression" and is_shaped:
            raise ValueError(
                "--certified compression builds and trains its own model, so it takes no --hidden, "
                "--epochs or --balance."
            )
        if self.certified == "learned" and self.balance:
            raise ValueError(
                "--balance would show the counted labels to a learned prior. Use data_free."
            )

    def request(self, terms: Terms) -> Request:
        """What the certificate states. Class bounds take half of δ, so other rates replace them."""
        if terms.losses:
            raise ValueError(
                "A column cannot hold the losses of a model that is yet to be trained. Use `certify`."
            )
        request = terms.request()
        if not self.certified:
            return dataclasses.replace(request, per_class=terms.per_class or not request.rates)
        is_plain = not (terms.by or terms.threshold or terms.positive or terms.per_class)
        if request.rates or terms.sides != "one" or not is_plain:
            raise ValueError(
                "--rate, --positive, --by, --require, --threshold, --costs, --sides and --expect of "
                "another rate need held-out rows, and --certified bounds only the error. Leave one "
                "or the other out."
            )
        return request
