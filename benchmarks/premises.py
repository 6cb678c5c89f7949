"""How often do the checks of the premises object to independent rows? It should be under 1 in 200.

Each run draws a table, sorts it in one of the usual ways, and leaves some labels out at random.
It then meets the checks before training, those of a model's held-out rows, and those of a file of
that model's scores. A refusal or a grouping in any of the three is an objection.
"""

import argparse
import dataclasses

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.premises import labelling
from keras_gibbs_core.samples.sample import Sample

SIZES = (100, 300, 1000)


def measurements(generator, hidden):
    return pd.DataFrame(hidden[:, None] + generator.normal(size=(len(hidden), 6)))


def census(generator, hidden):
    rows = len(hidden)
    columns = {
        "age": generator.integers(18, 80, rows),
        "income": np.round(np.exp(10 + hidden), -2),
        "school": generator.choice(list("abcdefgh"), rows),
        "zip": generator.integers(10_000, 10_400, rows),
        "gain": np.where(generator.random(rows) < 0.9, 0, 137 * generator.integers(60, size=rows)),
    }
    return pd.DataFrame(columns)


def coarse(generator, hidden):
    steps = generator.choice([1, 2, 5])
    return (measurements(generator, hidden).iloc[:, :3] * steps).round()


def symptoms(generator, hidden):
    pull = generator.choice([1, 2, 4])
    return pd.DataFrame(pull * hidden[:, None] + generator.normal(size=(len(hidden), 24)) > 0)


def one_hot(generator, hidden):
    return pd.get_dummies(measurements(generator, hidden).round().clip(-1, 2).astype(str))


SHAPES = {
    "six measurements": measurements,
    "a census of numbers and categories": census,
    "three coarse columns": coarse,
    "24 correlated yes-or-no columns": symptoms,
    "six correlated categories, one-hot": one_hot,
}


def objection(shape, generator) -> str | None:
    """What the checks hold against one table."""
    rows = generator.choice(SIZES)
    hidden = generator.normal(size=rows)
    x = shape(generator, hidden).add_prefix("c")
    y = hidden + generator.normal(size=rows) > generator.choice([0, 1.5])
    scores = special.expit(x.select_dtypes(["number", "bool"]).rank(pct=True).mean(axis=1) * 8 - 4)
    scores = scores.to_numpy()
    keys = [np.arange(rows), y, x.iloc[:, 0].to_numpy()]
    order = np.argsort(keys[generator.integers(len(keys))], kind="stable")
    has_label = generator.random(rows) < generator.choice([0.7, 1])
    chosen, rest = order[has_label[order]], order[~has_label[order]]
    table = Sample.of(x.iloc[chosen], y[chosen])
    file = dataclasses.replace(table, x=scores[chosen], others=table.x, is_recorded=True)
    errors = {"errors": (scores[chosen] > 0.5) != y[chosen]}
    try:
        if len(rest):
            table = dataclasses.replace(table, unlabelled_x=x.iloc[rest])
            file = dataclasses.replace(file, unlabelled_others=x.iloc[rest])
            labelling.check_outputs({"scores": scores[chosen]}, {"scores": scores[rest]})
        if groups := premises.before_training(table, ()).groups:
            return f"Grouped by {groups.by}."
        premises.check_counted(table, (), errors)
        keys = [scores[chosen] > 0.5, scores[chosen]]
        premises.check_counted(file, (), errors, lambda span: [each[span] for each in keys])
    except PremiseError as error:
        return str(error)
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200, help="for each shape of table")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    generator = np.random.default_rng(arguments.seed)
    print("| independent rows | runs | runs with an objection |\n|---|---|---|")
    total = 0
    for name, shape in SHAPES.items():
        count = sum(objection(shape, generator) is not None for _ in range(arguments.runs))
        total += count
        print(f"| {name} | {arguments.runs:,} | {count} |", flush=True)
    print(f"| all | {arguments.runs * len(SHAPES):,} | {total} |")


if __name__ == "__main__":
    main()
