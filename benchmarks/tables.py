"""The time to read a table, beside pandas.read_csv, and the memory of the jobs on tables.

`--memory` measures `predict` and `train_certified` instead, which takes a few minutes.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import keras_gibbs as kg
from keras_gibbs.runs import predict
from timing import describe_machine, extra_memory, print_table, race

ROOT = Path(__file__).parents[1]
loans = runpy.run_path(str(ROOT / "examples" / "make_loans.py"))["loans"]
LOANS = {"label": "defaulted", "drop": ["id"], "group": "customer"}


def wide(rows, columns):
    """Every fourth column holds categories, and the others numbers."""
    generator = np.random.default_rng(0)
    values = {
        f"c{index}": generator.normal(size=rows).round(4)
        if index % 4
        else generator.choice(["north", "east", "south", "west"], rows)
        for index in range(columns - 1)
    }
    return pd.DataFrame(values | {"y": np.arange(rows) % 2})


def reading(table, options, folder):
    path = folder / "table.csv"
    table.to_csv(path, index=False)
    rivals = {"load": lambda: kg.datasets.load(path, **options), "peer": lambda: pd.read_csv(path)}
    times = race(rivals, rounds=3 if table.size < 3e6 else 1)
    seconds, ratio = np.median(times["load"]), np.median(times["load"] / times["peer"])
    shape = [f"{size:,}" for size in table.shape]
    return [*shape, f"{seconds:.2f}", f"{1e9 * seconds / table.size:.0f}", f"{ratio:.1f}"]


def predicting(folder, rows):
    run, out = ROOT / "saved_models" / "table_v1" / "run", folder / f"answers {rows}.csv"
    return lambda: predict(run, str(folder / f"{rows}.csv"), out, {})


def certified_training():
    generator = np.random.default_rng(0)
    codes = generator.integers(500, size=(16_000, 20))
    x = pd.DataFrame(codes, columns=[f"c{index}" for index in range(20)]).map("v{}".format)
    model = kg.build_table_mlp(x, (64, 32), ["no", "yes"], seed=0)
    options = {"prior": "data_free", "epochs": 2, "progress": False}
    return lambda: kg.train_certified(model, x, codes[:, 0] % 2, **options)


def memory(folder):
    for rows in (200_000, 2_000_000):
        loans(rows).to_csv(folder / f"{rows}.csv", index=False)
        yield [f"`predict` on {rows:,} loans", f"{extra_memory(predicting, folder, rows):.0f}"]
    job = "`train_certified` on 16,000 rows with 20 columns of 500 categories"
    yield [job, f"{extra_memory(certified_training):.0f}"]


def speed(folder):
    for rows in (40_000, 400_000):
        yield reading(loans(rows), LOANS, folder)
    for columns in (1_000, 10_000):
        yield reading(wide(500, columns), {"label": "y"}, folder)


if __name__ == "__main__":
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        if "--memory" in sys.argv:
            print_table(["job", "rise in resident memory, MB"], memory(Path(scratch)))
        else:
            header = ["rows", "columns", "`load`, s", "ns a cell", "times `read_csv`"]
            print_table(header, speed(Path(scratch)))
