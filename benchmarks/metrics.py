"""Guarantees on metrics beside SciPy's bootstrap, and short lists beside MAPIE's.

    python benchmarks/metrics.py FOLDER

FOLDER holds adult-train.csv.gz and adult-test.csv.gz (Becker and Kohavi, UCI), and
banking-train.csv.gz and banking-test.csv.gz (Casanueva et al. 2020). Each model is fitted once on a
training file. Slack is the distance from the observed value to its one-sided bound.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import keras_gibbs as kg

DELTA = 0.05
DRAWS = 20
RESAMPLES = 2000
SPLITS = 50
COSTS = np.array([[0, 1], [5, 0]])


def adult(folder):
    """The test labels, the scores of boosted trees, and the answers of a logistic regression."""
    files = [folder / f"adult-{split}.csv.gz" for split in ("train", "test")]
    parts = [pd.read_csv(file, header=None, comment="|", skipinitialspace=True) for file in files]
    table = pd.concat(parts, ignore_index=True)
    y = table.pop(14).str.startswith(">").to_numpy().astype(int)
    x, seen = pd.get_dummies(table).to_numpy(float), len(parts[0])
    new = HistGradientBoostingClassifier(random_state=0).fit(x[:seen], y[:seen])
    scaled = StandardScaler().fit(x[:seen]).transform(x)
    old = LogisticRegression(max_iter=500).fit(scaled[:seen], y[:seen])
    return y[seen:], new.predict_proba(x[seen:])[:, 1], old.predict(scaled[seen:])


def banking(folder):
    """The test labels in random order, and the scores of a logistic regression on TF-IDF."""
    train, test = (pd.read_csv(folder / f"banking-{part}.csv.gz") for part in ("train", "test"))
    test = test.sample(frac=1, random_state=0)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(train["text"])
    classes = np.unique(train["category"])
    model = LogisticRegression(C=20, max_iter=300)
    model.fit(words.transform(train["text"]), np.searchsorted(classes, train["category"]))
    scores = model.predict_proba(words.transform(test["text"]))
    return np.searchsorted(classes, test["category"]), scores


def f1(y, scores):
    return 2 * np.sum(y * (scores > 0.5)) / (np.sum(y) + np.sum(scores > 0.5))


def cost(y, scores):
    return COSTS[y.astype(int), (scores > 0.5).astype(int)].mean()


def auc(y, scores):
    positives = y.sum()
    above = stats.rankdata(scores)[y == 1].sum() - positives * (positives + 1) / 2
    return above / positives / (len(y) - positives)


def error_difference(y, scores, old):
    return np.mean((scores > 0.5) != y) - np.mean(old != y)


def balanced_accuracy(y, answers):
    return np.mean(np.bincount(y, y == answers) / np.bincount(y))


def macro_f1(y, answers):
    sizes = np.bincount(y)
    answered = np.bincount(answers, minlength=len(sizes))
    return np.mean(2 * np.bincount(y, y == answers) / (sizes + answered))


def bootstrap(columns, statistic, side, method="BCa"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about a bound of NaN, which is counted
        low, high = stats.bootstrap(
            (np.arange(len(columns[0])),),
            lambda rows: statistic(*(column[rows] for column in columns)),
            n_resamples=RESAMPLES,
            vectorized=False,
            confidence_level=1 - DELTA,
            alternative="less" if side == "at most" else "greater",
            method=method,
            rng=0,
        ).confidence_interval
    return high if side == "at most" else low


def statement(rate, columns, delta):
    """The certificate also bounds the error, so each statement gets half of `delta`."""
    options = {"rates": [rate]}
    if rate == "cost":
        options = {"costs": COSTS}
    if rate == "error_difference":
        options = {"against": columns[2]}
    found = kg.certify_predictions(*columns[:2], delta=delta, **options).statement(rate)
    assert np.isclose(found.delta, delta / 2)
    return found


def slacks(statistic, columns):
    """The observed value, the bootstrap's slack, and ours at δ for the statement and for both."""
    alone, shared = (statement(statistic.__name__, columns, each) for each in (2 * DELTA, DELTA))
    observed = statistic(*columns)
    assert np.isclose(observed, alone.observed)
    bounds = np.array([bootstrap(columns, statistic, alone.side), alone.bound, shared.bound])
    return observed, *np.abs(bounds - observed)


def print_slack(y, scores, old, intents, answers):
    def draws(rows, *columns):
        chosen = [np.random.default_rng(seed).permutation(len(y))[:rows] for seed in range(DRAWS)]
        return [[column[each] for column in columns] for each in chosen]

    cases = [
        (f1, "Adult", draws(2000, y, scores), 1.3),
        (cost, "Adult", draws(2000, y, scores), 1.3),
        (auc, "Adult", draws(2000, y, scores), 1.8),
        (balanced_accuracy, "Banking77", [[intents, answers]], 2.2),
        (macro_f1, "Banking77", [[intents, answers]], 3.2),
        (error_difference, "Adult", draws(1000, y, scores, old), 1.4),
    ]
    print("| rate | rows | observed | bootstrap's slack | ours | ratio | goal | with δ shared |")
    print("|---" * 8 + "|")
    for statistic, name, samples, goal in cases:
        observed, theirs, alone, shared = np.mean([slacks(statistic, s) for s in samples], axis=0)
        print(
            f"| `{statistic.__name__}` | {len(samples[0][0]):,} of {name} | {observed:.4f} | "
            f"{theirs:.4f} | {alone:.4f} | {alone / theirs:.2f} | {goal} | {shared / theirs:.2f} |",
            flush=True,
        )


def bounds_after(rate, misses, rows):
    """Ours and the two bootstraps' bounds on the share of misses, among `rows` positives."""
    missed = np.arange(rows) < misses
    y = np.repeat([1, 0], [rows, rows if rate == "recall" else 0])
    answers = np.concatenate([1 - missed, y[rows:]])
    order = np.random.default_rng(0).permutation(len(y))
    options = {"rates": [rate], "delta": 2 * DELTA} if rate == "recall" else {"delta": DELTA}
    ours = kg.certify_predictions(y[order], answers[order], classes=[0, 1], **options).bound(rate)
    theirs = [bootstrap([missed], np.mean, "at most", method) for method in ("percentile", "BCa")]
    return 1 - ours if rate == "recall" else ours, *theirs


def print_false_bounds():
    """Each count of misses is weighted by its binomial probability, so nothing is simulated."""
    print("| case | ours is false | percentile is false | BCa is false | BCa is NaN |")
    print("|---" * 5 + "|")
    cases = [("recall", 20, 0.1), ("recall", 20, 0.05), ("error", 100, 0.01)]
    for rate, rows, missing in cases:
        counts = np.arange(15)
        bounds = np.array([bounds_after(rate, count, rows) for count in counts])
        events = np.c_[bounds < missing - 1e-12, np.isnan(bounds[:, 2])]
        chances = " | ".join(f"{p:.1%}" for p in stats.binom.pmf(counts, rows, missing) @ events)
        true = 1 - missing if rate == "recall" else missing
        unit = "positives" if rate == "recall" else "rows"
        print(f"| a true {rate} of {true:g}, {rows} {unit} | {chances} |", flush=True)


class GivenScores(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its output, so that both libraries get the same scores."""

    def fit(self, scores, y):
        self.classes_, self.n_features_in_ = np.arange(scores.shape[1]), scores.shape[1]
        return self

    def predict_proba(self, scores):
        return scores

    def predict(self, scores):
        return scores.argmax(axis=1)


def our_lists(scores, y, new_scores, coverage):
    cert = kg.certify_holdout(lambda p: p, scores, y, delta=DELTA, require={"coverage": coverage})
    lists = cert.predict(new_scores)["answers"]
    return np.array([np.isin(np.arange(scores.shape[1]), each) for each in lists])


def mapie_lists(scores, y, new_scores, coverage):
    model = GivenScores().fit(scores, y)
    lists = SplitConformalClassifier(model, coverage, conformity_score="lac", prefit=True)
    return lists.conformalize(scores, y).predict_set(new_scores)[1][:, :, 0]


def print_lists(y, scores):
    print("| asked for | library | mean size | mean coverage | splits below what was asked |")
    print("|---" * 5 + "|")
    for coverage in (0.95, 0.98):
        for name, lists in (("keras-gibbs", our_lists), ("MAPIE", mapie_lists)):
            sizes, covered = [], []
            for seed in range(SPLITS):
                chosen, other = np.split(np.random.default_rng(seed).permutation(len(y)), 2)
                is_listed = lists(scores[chosen], y[chosen], scores[other], coverage)
                sizes.append(is_listed.sum(axis=1).mean())
                covered.append(is_listed[np.arange(len(other)), y[other]].mean())
            below = f"{np.sum(np.array(covered) < coverage)} of {SPLITS}"
            print(
                f"| {coverage} | {name} | {np.mean(sizes):.2f} | {np.mean(covered):.4f} | {below} |",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    intents, scores = banking(folder)
    print_slack(*adult(folder), intents, scores.argmax(axis=1))
    print()
    print_false_bounds()
    print()
    print_lists(intents, scores)


if __name__ == "__main__":
    main()
