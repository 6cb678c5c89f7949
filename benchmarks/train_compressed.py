"""Guarantees by compression on full data sets, beside held-out guarantees on the same rows.

    python benchmarks/train_compressed.py TABLES --out FOLDER [ROW ...]

TABLES is a folder with adult-train.csv.gz, adult-test.csv.gz, letter.csv.gz, banking-train.csv.gz
and banking-test.csv.gz. Banking77 also needs the packages of examples/banking77.py. Each step runs in
a new process and leaves its result in FOLDER, so the same command resumes. It prints Markdown.
"""

import argparse
import json
import resource
import runpy
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import keras_gibbs as kg
from keras_gibbs_core import files
from keras_gibbs_core.certificates.wording import percent
from timing import describe_machine, in_new_process, print_table

TITLES = {
    "mnist_features": "MNIST, gradient features",
    "mnist": "MNIST, raw pixels",
    "fashion_mnist_features": "Fashion-MNIST, DCT and gradients",
    "fashion_mnist": "Fashion-MNIST, raw pixels",
    "adult": "Adult",
    "letter": "Letter",
    "letter_split": "Letter, first 16,000 rows",
    "banking": "Banking77, MiniLM embeddings",
    "cancer": "Wisconsin breast cancer",
    "large": "Synthetic, 50 columns",
}
FEATURES = {
    "mnist_features": ["gradients", "fine_gradients"],
    "fashion_mnist_features": ["dct", "fine_gradients"],
}


def load(name, tables, out):
    """Return the training rows and labels, and the test rows and labels or None."""
    if "mnist" in name:
        data = kg.datasets.load(name.removesuffix("_features"))
        return data.x_train, data.y_train, (data.x_test, data.y_test)
    if name == "adult":
        return *adult(tables / "adult-train.csv.gz"), adult(tables / "adult-test.csv.gz")
    if name == "banking":
        return *banking(tables, out, "train"), banking(tables, out, "test")
    if name == "cancer":
        return *load_breast_cancer(return_X_y=True), None
    if name == "large":
        x, y = mixture(700_000)
        return x[:600_000], y[:600_000], (x[600_000:], y[600_000:])
    table = pd.read_csv(tables / "letter.csv.gz")
    y = table.pop("lettr").to_numpy(str)
    x = table.to_numpy(np.float32)
    return (x, y, None) if name == "letter" else (x[:16_000], y[:16_000], (x[16_000:], y[16_000:]))


def adult(path):
    table = pd.read_csv(path, header=None, skipinitialspace=True).add_prefix("column_")
    labels = table.pop("column_14").str.rstrip(".").to_numpy(str)
    return table, labels


def banking(tables, out, split):
    table = pd.read_csv(tables / f"banking-{split}.csv.gz")
    path = out / f"banking-{split}.npy"
    if not path.exists():
        embed = runpy.run_path(Path(__file__).parents[1] / "examples" / "banking77.py")["embed"]
        with files.atomic(path) as temporary:
            np.save(temporary, embed(table["text"].tolist()))
    return np.load(path), table["category"].to_numpy(str)


def mixture(rows):
    """Ten classes, each of five overlapping Gaussian clouds."""
    generator = np.random.default_rng(0)
    centres = 0.6 * generator.standard_normal((50, 50), np.float32)
    clouds = generator.integers(0, 50, rows)
    return centres[clouds] + generator.standard_normal((rows, 50), np.float32), clouds % 10


def measured(work):
    """Return the result of `work()`, its seconds, and this process's peak memory."""
    wall = time.perf_counter()
    cpu = time.process_time()
    result = work()
    return result, {
        "wall_seconds": time.perf_counter() - wall,
        "cpu_seconds": time.process_time() - cpu,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def train(name, tables, out):
    x, y, test = load(name, tables, out)
    cert, costs = measured(
        lambda: kg.train_compressed(x, y, features=FEATURES.get(name), progress=False)
    )
    cert.save(out / name, overwrite=True)
    result = {"n": cert.n, "error_bound": cert.error_bound}
    result |= {key: getattr(cert.record.provenance, key) for key in ("setting", "picks", "k")}
    if test is not None:
        answers = cert.predict(test[0])["answer"].to_numpy()
        result["test_error"] = float(np.mean(answers != np.asarray(test[1])))
    return result | costs


def verify(name, tables, out):
    x, y, _ = load(name, tables, out)
    verification, costs = measured(lambda: kg.verify(out / name, x, y))
    return {"error_bound": verification.error_bound} | costs


def hold_out(name, tables, out):
    """Train an ordinary model on four fifths of the rows, and certify it on the rest."""
    x, y, _ = load(name, tables, out)
    y = np.unique(y, return_inverse=True)[1]
    is_held = np.random.default_rng(0).permutation(len(y)) < len(y) // 5
    if name == "adult":
        x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
        title, model = "boosted trees", HistGradientBoostingClassifier(random_state=0)
    elif name == "banking":
        title, model = "logistic regression", LogisticRegression(C=30, max_iter=300)
    elif name in ("letter", "letter_split", "cancer"):
        title, model = "extra trees", ExtraTreesClassifier(300, random_state=0)
    else:
        title, model = "MLP", fitted_mlp(x[~is_held], y[~is_held], FEATURES.get(name))
    if title != "MLP":
        model.fit(x[~is_held], y[~is_held])
    cert = kg.certify_holdout(model, x[is_held], y[is_held])
    return {"model": title, "error_bound": cert.error_bound}


def fitted_mlp(x, y, features):
    """512 hidden units with dropout, for 6,000 steps. Features are computed once, ahead of them."""
    steps, batch_size = 6000, 128
    front = None
    if features:
        whole = kg.build_mlp(x.shape[1:], (), 10, features=features)
        front = keras.Model(whole.input, whole.get_layer("features").output)
    inputs = x if front is None else front.predict(x, batch_size=500, verbose=0)
    epochs = max(1, round(steps * batch_size / len(y)))
    rate = keras.optimizers.schedules.CosineDecay(2e-3, epochs * len(y) // batch_size)
    head = kg.build_mlp(
        inputs.shape[1:], 512, 10, dropout=0.2, optimizer=keras.optimizers.Adam(rate), seed=0
    )
    head.fit(inputs, y, batch_size=batch_size, epochs=epochs, verbose=0, log_bounds=False)
    return head if front is None else keras.Model(front.input, head(front.output))


def result(step, name, tables, out):
    path = out / f"{name}-{step.__name__}.json"
    if not path.exists():
        files.write_json(path, in_new_process(step, name, tables, out))
    return json.loads(path.read_text())


def guarantee_row(name, trained, held):
    return [
        TITLES[name],
        f"{trained['n']:,}",
        f"**{percent(trained['error_bound'])}**",
        f"{trained['test_error']:.2%}" if "test_error" in trained else "no test set",
        f"{trained['picks']:,}",
        f"{percent(held['error_bound'])} ({held['model']})",
    ]


def cost_row(name, trained, verified):
    row = [TITLES[name], f"`{trained['setting']}`"]
    for step in (trained, verified):
        row += [
            f"{step['cpu_seconds']:.0f}",
            f"{step['wall_seconds']:.0f}",
            f"{step['peak_gb']:.1f}",
        ]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(TITLES)}; by default all")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_intermixed_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    names = arguments.rows or list(TITLES)
    results = [
        [result(step, name, arguments.tables, arguments.out) for step in (train, verify, hold_out)]
        for name in names
    ]
    trained, verified, held = zip(*results, strict=True)
    print(describe_machine())
    print_table(
        ["data", "rows", "guarantee", "test error (indicator)", "picks", "held-out guarantee"],
        map(guarantee_row, names, trained, held),
    )
    costs = [
        f"{step}: {what}" for step in ("train", "verify") for what in ("CPU s", "wall s", "GB")
    ]
    print_table(["data", "setting", *costs], map(cost_row, names, trained, verified))


if __name__ == "__main__":
    main()
