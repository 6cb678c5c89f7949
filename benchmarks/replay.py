"""Guarantees by replay on full data sets, and beside compression on small ones.

    python benchmarks/replay.py TABLES --out FOLDER [ROW ...]
    python benchmarks/replay.py TABLES --small

TABLES is as for train_compressed.py. Each step runs in a new process and leaves its result in FOLDER,
so the same command resumes. It prints Markdown.
"""

import argparse
from pathlib import Path

import numpy as np

import keras_gibbs as kg
from keras_gibbs_core.certificates.wording import percent
from timing import describe_machine, print_table
from train_compressed import load, measured, result

TITLES = {
    "mnist_features": "MNIST, image features",
    "mnist": "MNIST, raw pixels",
    "fashion_mnist_features": "Fashion-MNIST, image features",
    "fashion_mnist": "Fashion-MNIST, raw pixels",
    "adult": "Adult",
    "letter": "Letter",
    "banking": "Banking77, MiniLM embeddings",
    "large": "Synthetic, 50 columns",
}
SMALL_SIZES = (100, 300, 1000, 3000)
SUBSETS = 3


def train(name, tables, out):
    x, y, test = load(name, tables, out)
    features = "pixels" if name.endswith("mnist") else None
    cert, costs = measured(
        lambda: kg.train_replayable(None, x, y, features=features, progress=False)
    )
    cert.save(out / name, overwrite=True)
    found = {"rows": len(y), "error_bound": cert.error_bound, "counted": cert.empirical_error}
    if test is not None:
        answers = cert.predict(test[0])["answer"].to_numpy()
        found["test_error"] = float(np.mean(answers != np.asarray(test[1])))
    return found | costs


def verify(name, tables, out):
    x, y, _ = load(name, tables, out)
    verification, costs = measured(lambda: kg.verify(out / name, x, y))
    return {"error_bound": verification.error_bound} | costs


def full_row(name, tables, out):
    trained, verified = (result(step, name, tables, out) for step in (train, verify))
    return [
        TITLES[name],
        f"{trained['rows']:,}",
        f"**{percent(verified['error_bound'])}**",
        f"{trained['counted']:.2%}",
        f"{trained['test_error']:.2%}" if "test_error" in trained else "no test set",
        *(
            f"{step['wall_seconds']:.0f} s, {step['peak_gb']:.1f} GB"
            for step in (trained, verified)
        ),
    ]


def small_rows(tables):
    """Each route's mean guarantee on the same few random subsets."""
    for name, title in (
        ("cancer", "Wisconsin breast cancer"),
        ("adult", "Adult"),
        ("letter", "Letter"),
    ):
        x, y, _ = load(name, tables, None)
        for size in (size for size in SMALL_SIZES if size <= len(y)):
            found = []
            for seed in range(SUBSETS):
                rows = np.random.default_rng(seed).permutation(len(y))[:size]
                part = x.iloc[rows] if name == "adult" else x[rows], y[rows]
                replayed = kg.train_replayable(None, *part, progress=False)
                compressed = kg.train_compressed(*part, progress=False)
                found.append([replayed.error_bound, compressed.error_bound])
            yield [title, f"{size:,}", *(f"{mean:.1%}" for mean in np.mean(found, axis=0))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(TITLES)}; by default all")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--out", type=Path)
    task.add_argument("--small", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.small:
        header = ["data", "rows", "mean guarantee by replay", "by compression"]
        print_table(header, small_rows(arguments.tables))
        return
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    print_table(
        ["data", "rows", "guarantee", "counted error", "test error", "train", "verify"],
        (full_row(name, arguments.tables, arguments.out) for name in arguments.rows or TITLES),
    )


if __name__ == "__main__":
    main()
