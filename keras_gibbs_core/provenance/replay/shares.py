"""The share of δ that each recipe gets.

The shares of all possible recipes add up to at most 1. So the bounds of all recipes hold together,
and any number of them may be tried on the counted rows. A share may depend on the size of the
training part, since `test_size` alone decides that part, and it is not counted.
"""

import dataclasses
import decimal
import math
from collections.abc import Hashable, Mapping
from fractions import Fraction

import msgspec

from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.predictors.rules import Largest, Threshold
from keras_gibbs_core.provenance.replay.exact import ACTIVATIONS
from keras_gibbs_core.provenance.replay.recipe import (
    MOST_LAYERS,
    Inputs,
    Recipe,
    defaults,
    schedule,
)


@dataclasses.dataclass(frozen=True)
class Weights:
    """Weights of one field's values, which add up to at most 1.

    Attributes:
        usual: the weights of common values, in 64ths.
        magnitudes: the powers of ten of the other values. Those share what is left: each magnitude
            equally, and in it the values of d significant digits share 2⁻ᵈ.
    """

    usual: Mapping[Hashable, int]
    magnitudes: range = range(0)

    def weight(self, value: Hashable) -> Fraction:
        if value in self.usual:
            return Fraction(self.usual[value], 64)
        number = decimal.Decimal(repr(value))
        if not number or number.adjusted() not in self.magnitudes:
            return Fraction(0)
        digits = len("".join(map(str, number.as_tuple().digits)).strip("0"))
        left = 1 - Fraction(sum(self.usual.values()), 64)
        return left / len(self.magnitudes) / 2**digits / (9 * 10 ** (digits - 1))


def _each(weight: int, *values: Hashable) -> dict[Hashable, int]:
    return dict.fromkeys(values, weight)


DEPTHS = Weights({0: 4, 1: 24, 2: 24, 3: 5} | _each(1, *range(4, MOST_LAYERS + 1)))
WIDTHS = Weights(_each(10, 256, 512) | _each(8, 64, 128, 1024) | _each(4, 16, 32, 100), range(6))
# The four kinds of features may come in any order.
FEATURE_COUNTS = Weights({0: 40, 1: 8, 2: 10, 3: 4, 4: 2})
# An optimizer is known by its name, and by whether it has momentum.
OPTIMIZERS = Weights({("adam", False): 44, ("sgd", False): 10, ("sgd", True): 10})
MOMENTA = Weights({0.9: 48} | _each(4, 0.95, 0.99), range(-3, 0))
LEARNING_RATES = {
    ("adam", False): Weights({0.001: 36} | _each(4, 1e-4, 3e-4, 0.002, 0.003, 0.01), range(-6, 2)),
    ("sgd", False): Weights(_each(20, 0.01, 0.1) | _each(4, 0.03, 0.05, 0.3, 1), range(-6, 2)),
    ("sgd", True): Weights(_each(20, 0.01, 0.1) | _each(4, 0.001, 0.003, 0.03, 0.05), range(-6, 2)),
}
FIELDS = {
    "activation": Weights(_each(1, *ACTIVATIONS) | {"relu": 48, "tanh": 5, "gelu": 5}),
    "use_bias": Weights({True: 62, False: 2}),
    "dropout": Weights({0: 28, 0.2: 10} | _each(6, 0.1, 0.3, 0.5) | {0.4: 4}, range(-3, 0)),
}
EPOCHS = Weights(_each(6, 10, 16, 20, 30, 50, 100) | _each(4, 5, 8, 32, 64, 200), range(5))
BATCH_SIZES = Weights(_each(12, 100, 128, 256) | _each(6, 32, 64, 512) | {1024: 4}, range(5))
TEST_SIZES = Weights({0.2: 52} | _each(2, 0.1, 0.25, 0.3, 0.5), range(-3, 0))
SEEDS = Weights({0: 40} | _each(4, 1, 2, 42) | _each(2, 3, 4), range(10))
THRESHOLDS = Weights(_each(4, 0.05, *(tenths / 10 for tenths in range(1, 10))), range(-6, 0))
# Of a recipe's share, the bounds at all its epochs get an eighth, and all thresholds another.
FOR_EPOCHS = _FOR_THRESHOLDS = 1 / 8


def share(recipe: Recipe, kind: Inputs, rows: int) -> float:
    """Of what a `test_size` and a `seed` weigh, half goes to the defaults and half to any recipe."""
    plain = msgspec.structs.replace(recipe, test_size=0.2, seed=0)
    weight = (as_default(plain, kind, rows) + by_its_fields(plain, rows)) / 2
    return float(weight * TEST_SIZES.weight(recipe.test_size) * SEEDS.weight(recipe.seed))


def as_default(recipe: Recipe, kind: Inputs, rows: int) -> Fraction:
    """The defaults that choose their own features get half, and those for given features the rest."""
    total = Fraction(0)
    for features, weight in ((None, Fraction(1)), (recipe.features, of_features(recipe.features))):
        listed = defaults(kind, rows, features)
        total += weight / 2 * sum(_as_variant(recipe, each) for each in listed) / len(listed)
    return total


def _as_variant(recipe: Recipe, default: Recipe) -> Fraction:
    """A default keeps seven eighths, and the rest is for other epochs and batch sizes."""
    if (
        msgspec.structs.replace(default, epochs=recipe.epochs, batch_size=recipe.batch_size)
        != recipe
    ):
        return Fraction(0)
    return (7 * (recipe == default) + _of_sizes(recipe.epochs, recipe.batch_size)) / 8


def by_its_fields(recipe: Recipe, rows: int) -> Fraction:
    optimizer = (recipe.optimizer, bool(recipe.momentum))
    factors = [
        of_features(recipe.features),
        DEPTHS.weight(len(recipe.hidden)),
        *map(WIDTHS.weight, recipe.hidden),
        *(weights.weight(getattr(recipe, name)) for name, weights in FIELDS.items()),
        OPTIMIZERS.weight(optimizer),
        LEARNING_RATES[optimizer].weight(recipe.learning_rate),
        MOMENTA.weight(recipe.momentum) if recipe.momentum else Fraction(1),
        of_schedule(recipe.epochs, recipe.batch_size, rows),
    ]
    return math.prod(factors, start=Fraction(1))


def of_features(features: tuple[str, ...]) -> Fraction:
    return FEATURE_COUNTS.weight(len(features)) / math.perm(4, len(features))


def of_schedule(epochs: int, batch_size: int, rows: int) -> Fraction:
    is_usual = schedule(rows) == {"epochs": epochs, "batch_size": batch_size}
    return (is_usual + 3 * _of_sizes(epochs, batch_size)) / 4


def _of_sizes(epochs: int, batch_size: int) -> Fraction:
    return EPOCHS.weight(epochs) * BATCH_SIZES.weight(batch_size)


def of_rule(plan: Plan) -> float:
    """The part of a recipe's share for its certificate. A threshold that the issuer gives is paid for.

    Each threshold makes two models, one for each positive class. `require` pays for its own cut-off.
    """
    if plan.require or isinstance(plan.rule, Largest):
        return 1 - FOR_EPOCHS - _FOR_THRESHOLDS
    weight = THRESHOLDS.weight(plan.rule.cut) if isinstance(plan.rule, Threshold) else 0
    if not weight:
        raise ValueError("Replay takes a `threshold` of at least 0.000001, or `require`.")
    return float(_FOR_THRESHOLDS * weight / 2)
