"""Time and memory to read and encode a table, at 40,000 and 400,000 rows, beside pandas.read_csv."""

import runpy
import tempfile
import time
import tracemalloc
from pathlib import Path

import pandas as pd

import keras_gibbs as kg
from timing import describe_machine

loans = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "make_loans.py"))["loans"]


def timed(work, *arguments):
    began = time.perf_counter()
    result = work(*arguments)
    return result, time.perf_counter() - began


def read(path):
    return kg.datasets.load(path, label="defaulted", drop=["id"], group="customer")


def fit_and_certify(data):
    model = kg.build_table_mlp(data.x_train, (64, 32), data.class_names)
    model.fit(data.x_train, data.y_train, batch_size=100, epochs=5, verbose=0)
    kg.certify_holdout(model, data.x_test, data.y_test, groups=data.groups_test, per_class=True)


if __name__ == "__main__":
    print(describe_machine())
    print(
        "| rows | `load`, s | times `read_csv` | peak traced memory of `load`, MB | "
        "encode, fit 5 epochs and certify, s |"
    )
    print("|---|---|---|---|---|")
    for rows in (40_000, 400_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "loans.csv"
            loans(rows).to_csv(path, index=False)
            (data, seconds), (_, peer) = timed(read, path), timed(pd.read_csv, path)
            tracemalloc.start()
            read(path)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
        print(
            f"| {rows:,} | {seconds:.1f} | {seconds / peer:.0f} | {peak:.0f} | "
            f"{timed(fit_and_certify, data)[1]:.1f} |"
        )
