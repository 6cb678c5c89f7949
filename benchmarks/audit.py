"""What an audit's labels are worth, a race with ppi-python, and the time that a large pool takes.

    python benchmarks/audit.py FOLDER
    python -P benchmarks/audit.py FOLDER --race
    python benchmarks/audit.py --timing

FOLDER holds adult-train.csv.gz and adult-test.csv.gz (Becker and Kohavi, UCI), and letter.csv.gz
(Slate, UCI). Models are fitted on a quarter of each table, and the rest is the pool. The judges are
simulated from the true labels. Slack is the mean distance from the estimate to its one-sided bound.

The race needs ppi-python, and -P, without which Numba would import `coverage.py` from this folder.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import keras_gibbs_core as core
from keras_gibbs_core.bounds.bounded_mean import bounded_mean
from keras_gibbs_core.commands import auditing
from keras_gibbs_core.commands.terms import Terms
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.tables import formats, grids
from keras_gibbs_core.tables.options import Options

DELTA = 0.05
DRAWS = 100
RACES = 1000
BUDGET = 300


def print_table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def split(x, y):
    order = np.random.default_rng(0).permutation(len(y))
    seen, pool = order[: len(y) // 4], order[len(y) // 4 :]
    return (x[seen], y[seen]), x[pool], y[pool]


def adult(folder):
    """The pool's labels, the new model's probabilities, and the old model's answers."""
    files = [folder / f"adult-{part}.csv.gz" for part in ("train", "test")]
    parts = [pd.read_csv(file, header=None, comment="|", skipinitialspace=True) for file in files]
    table = pd.concat(parts, ignore_index=True)
    y = table.pop(14).str.startswith(">").to_numpy().astype(int)
    train, x, y = split(pd.get_dummies(table).to_numpy(float), y)
    new, old = (
        HistGradientBoostingClassifier(max_iter=trees, max_depth=depth, random_state=0).fit(*train)
        for trees, depth in ((100, None), (20, 3))
    )
    return y, new.predict_proba(x), old.predict(x)


def letter(folder):
    table = pd.read_csv(folder / "letter.csv.gz")
    y = pd.factorize(table.pop("lettr"), sort=True)[0]
    train, x, y = split(table.to_numpy(float), y)
    new, old = (RandomForestClassifier(trees, random_state=0).fit(*train) for trees in (100, 30))
    return y, new.predict_proba(x), old.predict(x)


def misjudged(y, share, classes):
    generator = np.random.default_rng(1)
    other = (y + generator.integers(1, classes, len(y))) % classes
    return np.where(generator.random(len(y)) < share, other, y)


def audits(y, answers, times, **options):
    """The first statement and the number of labels, for each of many nonces."""
    planned = core.plan_audit(answers, delta=DELTA, **options)
    for nonce in range(times):
        audit = core.Audit(planned.design, planned.pool)
        rows = audit.draw(str(nonce))
        yield audit.certify(pd.Series(y[rows], rows)).record.statements[0], len(rows)


def uniform_slack(losses, labels):
    """That of the bound of `certify_predictions` with all of δ. A loss of NaN does not count."""
    values, counts = np.unique(losses, return_counts=True)
    found = np.random.default_rng(0).multinomial(labels, counts / len(losses), DRAWS)
    values, found = values[~np.isnan(values)], found[:, ~np.isnan(values)]
    bounds = [bounded_mean(values, 1, delta=DELTA, counts=each) for each in found]
    return np.mean(bounds - found @ values / np.maximum(1, found.sum(axis=1)))


def worth(y, answers, losses, budget=BUDGET, **options):
    """How many uniformly drawn labels give the audit's slack, for each label that it used."""
    found = list(audits(y, answers, DRAWS, budget=budget, **options))
    slack = np.mean([abs(each.bound - each.observed) for each, _ in found])
    used = np.mean([labels for _, labels in found])
    labels = used
    for _ in range(5):  # slack falls about as the root of the number of labels
        labels *= (uniform_slack(losses, round(labels)) / slack) ** 1.7
    return labels / used


def worth_rows(name, y, p, old):
    answers, classes = p.argmax(axis=1), p.shape[1]
    wrong = (answers != y).astype(float)
    differ = np.mean(answers != old)
    found = worth(y, answers, wrong - (old != y), against=old)
    yield name, f"the difference, where {differ:.1%} of the answers differ", f"{found:.1f}", "10"
    flagged = np.zeros(len(y), int)
    flagged[np.argsort(-p[:, 1], kind="stable")[: len(y) // 100]] = 1
    losses = np.where(flagged, y != 1, np.nan)
    found = worth((y == 1).astype(int), flagged, losses, 100, rates=["precision"])
    yield name, "precision with 1% flagged, from 100 labels", f"{found:.0f}", "50"
    judges = {
        "a judge that misjudges 5%": (misjudged(y, 0.05, classes), "2.3"),
        "a useless judge: the labels, shuffled": (np.random.default_rng(2).permutation(y), "0.5"),
        "a useless judge: the model, with 20% changed": (misjudged(answers, 0.2, classes), "0.5"),
    }
    for words, (judge, target) in judges.items():
        found = worth(y, answers, wrong, judge=judge)
        yield name, f"the error of {wrong.mean():.1%}, with {words}", f"{found:.2f}", target


def race_rows(y, p):
    """The pool keeps so few of the model's mistakes that its error is 2%."""
    from ppi_py import ppi_mean_ci

    answers = p.argmax(axis=1)
    right, wrong = np.flatnonzero(answers == y), np.flatnonzero(answers != y)
    kept = np.concatenate([right, wrong[: len(right) // 49]])
    y, answers = y[kept], answers[kept]
    losses = (answers != y).astype(float)
    for share in (0.01, 0.05):
        judge = misjudged(y, share, 2)
        judged = (answers != judge).astype(float)
        for labels in (100, 300):
            ours = [each.bound for each, _ in audits(y, answers, RACES, budget=labels, judge=judge)]
            draws = np.random.default_rng(0).integers(len(y), size=(RACES, labels))
            theirs = [
                ppi_mean_ci(losses[at], judged[at], judged, alpha=2 * DELTA)[1] for at in draws
            ]
            gaps = [np.ravel(bounds) - losses.mean() for bounds in (ours, theirs)]
            false = [f"{np.mean(gap < 0):.1%}" for gap in gaps]
            yield f"{share:.0%}", str(labels), *false, *(f"{100 * gap.mean():.2f}" for gap in gaps)


def timing_rows(rows):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"id": generator.permutation(rows), "p": generator.beta(0.02, 2, rows)})
    source = Source(Options(id="id"), "all", score="p")
    with tempfile.TemporaryDirectory() as name:
        file, out = Path(name) / "pool.csv", Path(name) / "audit"
        pyarrow.csv.write_csv(pa.table(table), file)
        terms = Terms(rates=["precision", "recall"])
        steps = {
            "`pandas.read_csv`": lambda: pd.read_csv(file),
            "this package's reader": lambda: grids.read(formats.files_of(file), source.options, []),
            "`plan_audit` and `draw`, in memory": lambda: core.plan_audit(
                table["p"], budget=600, rates=terms.rates
            ).draw(),
            "`audit plan`, with reading": lambda: repr(
                auditing.plan(file, out, terms, source, budget=600)
            ),
            "`audit draw`, with reading": lambda: auditing.draw(out, file, None),
        }
        seconds = []
        for words, step in steps.items():
            start = time.process_time()
            step()
            seconds.append(time.process_time() - start)
            yield words, f"{seconds[-1]:.1f}", f"{seconds[-1] / seconds[0]:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--race", action="store_true")
    parser.add_argument("--timing", type=int, nargs="?", const=10_000_000, metavar="ROWS")
    arguments = parser.parse_args()
    if arguments.timing:
        from timing import describe_machine  # it imports Keras, which nothing else here needs

        print(describe_machine())
        header = [f"on {arguments.timing:,} rows", "CPU seconds", "times `pandas.read_csv`"]
        print_table(header, timing_rows(arguments.timing))
    elif arguments.folder is None:
        parser.error("Give FOLDER or --timing.")
    elif arguments.race:
        header = ["the judge misjudges", "labels", "false: audit", "false: ppi-python"]
        header += ["points above the truth: audit", "ppi-python"]
        print_table(header, race_rows(*adult(arguments.folder)[:2]))
    else:
        pools = {"Adult": adult(arguments.folder), "Letter": letter(arguments.folder)}
        rows = (row for name, pool in pools.items() for row in worth_rows(name, *pool))
        print_table(["pool", "question", "worth", "target"], rows)


if __name__ == "__main__":
    main()
