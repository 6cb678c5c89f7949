"""The records of the two PAC-Bayes methods."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from keras_gibbs_core.bounds.binomial import kl_inverse
from keras_gibbs_core.certificates.guard import SKETCH_ARRAYS
from keras_gibbs_core.certificates.record import Count, Rate, Record, Size, Strict

# The charge for the issuer's luck covers only so many seeds and draws.
MAX_SEED = 2**32 - 1
MAX_DRAWS = 1_000_000
NonNegative = Annotated[float, msgspec.Meta(ge=0)]


class FrontLayer(Strict, frozen=True):
    """A fixed transform. `verify` makes it again, and the arguments must come out the same."""

    kind: Literal["Standardize", "ImageFeatures", "TableEncoder"]
    arguments: dict[str, Any]


class HiddenLayer(Strict, frozen=True):
    units: Size
    activation: str


class Shape(Strict, frozen=True):
    """The stored form of an `Architecture`."""

    input_shape: tuple[Size, ...]
    front: tuple[FrontLayer, ...]
    hidden: tuple[HiddenLayer, ...]
    num_classes: Size
    use_bias: bool


class Nats(Strict, frozen=True):
    """The terms of the bound's numerator."""

    log_density_ratio: float
    prior: NonNegative
    draws: NonNegative
    confidence: NonNegative


class Stochastic(Strict, frozen=True):
    """The bound for a network that is drawn afresh for each prediction."""

    error_bound: Rate
    kl: NonNegative
    passes: Size
    errors: Count
    empirical_error_bound: Rate


class GridSizes(Strict, frozen=True):
    each_prior_scale: int
    input_scale: int


class PriorBound(Strict, frozen=True):
    """The held-out bound of a learned prior's own network."""

    errors: Count
    error_bound: Rate


class PacBayesRecord(Record, frozen=True, kw_only=True):
    """What both priors record.

    Attributes:
        draws, draw: how many networks were drawn, and the number of the one that was kept.
        input_exponent: the inputs are divided by this power of two, or if None standardized.
        reserved: the rows or groups that fixed the scaling or the prior, and were not counted.
        prior_grid: a data-free prior's scale for each array, as an index into its grid.
    """

    nats: Nats
    stochastic: Stochastic
    seed: Annotated[int, msgspec.Meta(ge=0, le=MAX_SEED)]
    draws: Annotated[int, msgspec.Meta(ge=1, le=MAX_DRAWS)]
    draw: Count
    input_exponent: Annotated[int, msgspec.Meta(ge=-127, le=127)] | None
    reserved: Count
    architecture: Shape
    prior_grid: tuple[int, ...] | None

    def array_kinds(self) -> tuple[str, ...]:
        """The kinds of array that there is one of for each kernel and bias."""
        return ("shift", "log_ratio", "weights")

    def array_names(self) -> set[str]:
        count = (len(self.architecture.hidden) + 1) * (1 + self.architecture.use_bias)
        names = {f"{kind}_{index}" for kind in self.array_kinds() for index in range(count)}
        return super().array_names() | names | set(SKETCH_ARRAYS if self.format_version > 1 else ())

    def choices(self) -> dict[str, Any]:
        shape = self.architecture
        chosen = {
            "hidden": shape.hidden,
            "num_classes": shape.num_classes,
            "use_bias": shape.use_bias,
        }
        for layer in shape.front:
            if layer.kind == "ImageFeatures":
                chosen |= {
                    "input_shape": shape.input_shape,
                    "features": layer.arguments.get("kinds"),
                }
            if layer.kind == "TableEncoder":
                chosen |= _table_choices(layer.arguments)
        return super().choices() | chosen

    def allowances(self) -> dict[str, float]:
        error = min(1.0, self.errors / self.n)
        chance = kl_inverse(error, self.nats.confidence / self.n)
        nats = self.nats.log_density_ratio + self.nats.prior + self.nats.draws
        return {
            "allowance for chance in the sample": chance - error,
            f"allowance for learning from it ({nats:,.1f} nats)": self.error_bound - chance,
        }


def _table_choices(arguments: dict[str, Any]) -> dict[str, Any]:
    """Everything about a table's encoding that the reserved rows do not fix."""
    columns = [
        f"{column['name']} ({'categories' if 'vocabulary' in column else 'numbers'})"
        for column in arguments["columns"]
    ]
    return {"columns": columns} | {name: arguments[name] for name in arguments if name != "columns"}


class DataFreeRecord(PacBayesRecord, frozen=True, kw_only=True, tag="data_free"):
    """A prior that follows from a seed, so every row is both learned from and counted."""

    TITLE: ClassVar[str] = "PAC-Bayes, one drawn network, data-free prior"
    ASSUMPTION: ClassVar[str] = (
        "The columns, layers, features and preprocessing were chosen without the counted rows."
    )

    grid_sizes: GridSizes


class LearnedRecord(PacBayesRecord, frozen=True, kw_only=True, tag="learned"):
    """A prior that was trained on the reserved rows."""

    TITLE: ClassVar[str] = "PAC-Bayes, one drawn network, learned prior"
    ASSUMPTION: ClassVar[str] = (
        "The prior, architecture and preprocessing were chosen without the counted rows."
    )

    holdout: PriorBound

    def array_kinds(self) -> tuple[str, ...]:
        return (*super().array_kinds(), "prior")

    def array_names(self) -> set[str]:
        return super().array_names() | {"prior_wrong"}

    def choices(self) -> dict[str, Any]:
        names = ("seed", "reserved", "draws", "input_exponent")
        return super().choices() | {name: getattr(self, name) for name in names}

    def conditions(self) -> list[str]:
        return ["provided that its prior never saw the counted rows"]
