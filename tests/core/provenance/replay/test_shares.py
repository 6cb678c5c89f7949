import itertools
import json
import math
from fractions import Fraction
from pathlib import Path

import msgspec
import numpy as np
import pytest

from keras_gibbs_core import bounds
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.features.images import KINDS
from keras_gibbs_core.predictors.rules import Threshold
from keras_gibbs_core.provenance.replay import search, shares
from keras_gibbs_core.provenance.replay.recipe import Recipe, defaults
from replay_cases import task_of

FIXTURE = Path(__file__).parents[4] / "saved_models/replay_v3/every_setting.json"
ALL_WEIGHTS = [
    *(value for value in vars(shares).values() if isinstance(value, shares.Weights)),
    *shares.FIELDS.values(),
    *shares.LEARNING_RATES.values(),
]
ALL_FEATURES = [each for size in range(5) for each in itertools.permutations(KINDS, size)]


@pytest.mark.parametrize("weights", ALL_WEIGHTS)
def test_a_fields_weights_add_up_to_at_most_one(weights):
    """Values of up to two digits are listed. Each further digit has ten times the values."""
    powers = range(weights.magnitudes.start - 3, weights.magnitudes.stop + 2)
    numbers = {float(f"{lead}e{power}") for lead in range(1, 100) for power in powers}
    total = sum(map(weights.weight, numbers.union(weights.usual)))
    for digits, power in itertools.product(range(3, 16), weights.magnitudes):
        total += 9 * 10 ** (digits - 1) * weights.weight(float(f"1.{'3' * (digits - 1)}e{power}"))
    assert Fraction(3, 4) < total <= 1


def test_the_weights_of_the_other_parts_add_up_to_at_most_one():
    assert sum(map(shares.of_features, ALL_FEATURES)) == 1
    sizes = itertools.product(range(1, 120), [*range(1, 70), 100, 128, 256, 512])
    assert 0.75 < sum(shares.of_schedule(*pair, 5000) for pair in sizes) <= 1
    plans = [
        Plan(delta=0.05, classes=("a", "b"), positive=positive, rule=Threshold(cut / 100))
        for positive in "ab"
        for cut in range(1, 100)
    ]
    plain = Plan(delta=0.05, classes=("a", "b"))
    assert 0.9 < shares.FOR_EPOCHS + sum(map(shares.of_rule, [plain, *plans])) <= 1


@pytest.mark.parametrize("kind", ["images", "columns"])
def test_the_defaults_and_their_variants_add_up_to_at_most_one(kind):
    listed = {each for features in [None, *ALL_FEATURES] for each in defaults(kind, 5000, features)}
    variants = {
        msgspec.structs.replace(each, epochs=epochs, batch_size=size)
        for each in listed
        if len(each.features) < 2
        for epochs, size in itertools.product((10, 20, 100), (64, 100, 256))
    }
    assert 0.85 < sum(shares.as_default(each, kind, 5000) for each in listed | variants) <= 1


def test_a_recipes_weight_has_a_factor_for_every_field():
    usual = Recipe(hidden=(256,), epochs=10, batch_size=100, optimizer="sgd", momentum=0.9)
    rare = {
        "features": ("dct",),
        "hidden": (257,),
        "activation": "elu",
        "use_bias": False,
        "dropout": 0.25,
        "learning_rate": 0.0011,
        "momentum": 0.8,
        "epochs": 11,
        "batch_size": 99,
        "test_size": 0.21,
        "seed": 7,
    }
    assert {*rare, "optimizer"} == set(Recipe.__struct_fields__)
    for name, value in rare.items():
        other = msgspec.structs.replace(usual, **{name: value})
        assert 0 < shares.share(other, "images", 5000) < shares.share(usual, "images", 5000) / 2


def test_shares_are_those_that_were_released():
    for kind, rows, fields, share in json.loads(FIXTURE.read_text())["shares"]:
        assert shares.share(msgspec.convert(fields, Recipe), kind, rows) == share
    assert -math.log2(shares.share(defaults("images", 48_000, None)[0], "images", 48_000)) < 5


def test_the_best_of_a_hundred_recipes_is_true_only_with_the_charge():
    """The labels are coin flips, so every model's true error is one half."""
    plan, trials = Plan(delta=0.2, classes=("0", "1")), 10
    recipes = [
        Recipe(hidden=hidden, epochs=1, batch_size=128, seed=seed)
        for hidden in ((), (4,))
        for seed in range(50)
    ]
    charged = uncharged = 0
    epochs = []
    for trial in range(trials):
        generator = np.random.default_rng(trial)
        task = task_of(
            generator.normal(size=(150, 8)).astype("f4"), generator.integers(2, size=150)
        )
        epochs.clear()
        run = search.best_run(task, recipes, plan, lambda network, logs: epochs.append(logs))
        fewest = round(30 * min(logs["val_error"] for logs in epochs))
        charged += min(run.bound, *(logs["error_bound"] for logs in epochs)) < 0.5
        uncharged += bounds.clopper_pearson(fewest, 30, delta=plan.delta) < 0.5
    assert charged <= plan.delta * trials < 8 <= uncharged
