"""How often do a held-out certificate's statements fail, where the true rates are known?

Each problem is a finite population with known probabilities, so every true rate is a sum. δ is
large, so that a fault would show. All statements of a certificate together may fail in at most δ
of the repeats.
"""

import argparse
import dataclasses
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import special, stats

from keras_gibbs_core import certify_predictions

DELTA = 0.5
REGIONS = ("north", "south", "island", "nowhere")


@dataclasses.dataclass(frozen=True)
class Population:
    """Every kind of row, with its chance. `old` is an older model's answer."""

    label: np.ndarray
    score: np.ndarray
    region: np.ndarray
    old: np.ndarray
    chance: np.ndarray

    @classmethod
    def of(cls, positives=0.3, levels=120, old_error=0.2, signal=1.0):
        """Scores are logistic in a Gaussian measurement with `levels` values. Few levels tie."""
        label, level, region, is_old_wrong = (
            grid.ravel() for grid in np.meshgrid([0, 1], range(levels), range(3), [0, 1])
        )
        measured = (level + 0.5) / levels * 8 - 4
        chance = stats.norm.pdf(measured - signal * (2 * label - 1) * (1.2 - 0.3 * region))
        chance *= np.where(label, positives, 1 - positives) * np.array([0.6, 0.399, 0.001])[region]
        chance *= np.where(is_old_wrong, old_error, 1 - old_error)
        score = special.expit(2 * measured)
        return cls(label, score, region, label ^ is_old_wrong, chance / chance.sum())

    def true_rate(self, cert, rate, subgroup):
        """NaN where no row meets the rate's condition."""
        answer = (self.score > (cert.threshold or 0.5)).astype(int)
        if cert.min_confidence:
            answer[np.maximum(self.score, 1 - self.score) < cert.min_confidence] = -1
        everyone = np.ones(len(answer), bool)
        is_wrong = answer != self.label
        if rate == "class_error":
            return self._mean(is_wrong, self.label == int(subgroup))
        condition, event = {
            "error": (everyone, is_wrong),
            "recall": (self.label == 1, answer == 1),
            "false_positive_rate": (self.label == 0, answer == 1),
            "precision": (answer == 1, self.label == 1),
            "negative_predictive_value": (answer != 1, self.label == 0),
            "answered_error": (answer >= 0, is_wrong),
            "answered_share": (everyone, answer >= 0),
            "error_difference": (everyone, is_wrong.astype(int) - (self.old != self.label)),
        }[rate]
        within = everyone if subgroup is None else self.region == REGIONS.index(subgroup)
        return self._mean(event, condition & within)

    def _mean(self, values, where):
        return np.average(values[where], weights=self.chance[where]) if where.any() else np.nan


@dataclasses.dataclass(frozen=True)
class Problem:
    """`copies` rows make a group, and the best of `compared` samples' certificates is kept."""

    options: dict
    population: Population = dataclasses.field(default_factory=Population.of)
    rows: int = 1000
    by_region: bool = False
    against: bool = False
    copies: int = 1
    compared: int = 1

    def certify(self, generator):
        """A certificate from a fresh sample, or None if the requirement is refused."""
        kinds = self.population
        drawn = np.repeat(
            generator.choice(len(kinds.chance), self.rows, p=kinds.chance), self.copies
        )
        options = self.options | {"delta": DELTA, "compared": self.compared}
        if self.by_region:
            options["by"] = pd.Categorical.from_codes(kinds.region[drawn], REGIONS)
        if self.against:
            options["against"] = kinds.old[drawn]
        if self.copies > 1:
            options["groups"] = np.arange(len(drawn)) // self.copies
        try:
            return certify_predictions(kinds.label[drawn], kinds.score[drawn], **options)
        except ValueError as error:
            if "No cut-off" not in str(error):
                raise
            return None


FOUR_RATES = ["recall", "precision", "false_positive_rate", "negative_predictive_value"]
TIED = Population.of(levels=8)
RARE = Population.of(positives=0.01)
PROBLEMS = {
    "the error": Problem({}),
    "the error and each class": Problem({"per_class": True}),
    "four rates, groups of five copies": Problem({"rates": FOUR_RATES}, copies=5),
    "the best of four models": Problem({}, compared=4),
    "four rates": Problem({"rates": FOUR_RATES}),
    "four rates, 1% positives": Problem({"rates": FOUR_RATES}, RARE),
    "recall in subgroups, one rare and one empty": Problem({"rates": ["recall"]}, by_region=True),
    "against an equal model": Problem({}, Population.of(old_error=0.143), against=True),
    "required recall": Problem({"require": {"recall": 0.8}}),
    "required recall, 1% positives": Problem({"require": {"recall": 0.8}}, RARE),
    "required recall, tied scores": Problem({"require": {"recall": 0.86}}, TIED),
    "required recall, in subgroups": Problem({"require": {"recall": 0.8}}, by_region=True),
    "required false-positive rate": Problem({"require": {"false_positive_rate": 0.1}}),
    "required precision": Problem({"require": {"precision": 0.8}}),
    "required precision, tied scores": Problem({"require": {"precision": 0.74}}, TIED),
    "required precision, 1% positives": Problem({"require": {"precision": 0.15}}, RARE, rows=5000),
    "a precision that random scores just miss": Problem(
        {"require": {"precision": 0.301}}, Population.of(signal=0.0)
    ),
    "required negative predictive value": Problem({"require": {"negative_predictive_value": 0.95}}),
    "required error when answering": Problem({"require": {"answered_error": 0.07}}),
    "required share of answers": Problem({"require": {"answered_share": 0.7}}),
}


def failures(problem: Problem, repeats: int) -> Counter:
    """How often each (rate, subgroup) was false, how often "any" was, and how often "issued"."""
    generator = np.random.default_rng(0)
    counts: Counter = Counter()
    for _ in range(repeats):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tried = [problem.certify(generator) for _ in range(problem.compared)]
        if tried[0] is None:
            continue
        cert = min(tried, key=lambda each: each.error_bound)
        false = []
        for each in cert.record.statements:
            truth = problem.population.true_rate(cert, each.rate, each.subgroup)
            if truth > each.bound if each.side == "at most" else truth < each.bound:
                false.append((each.rate, each.subgroup))
        counts.update(["issued", *false, *(["any"] if false else [])])
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats = parser.parse_args().repeats
    print(
        f"| problem | certificates in {repeats:,} samples | with a false statement |\n|---|---|---|"
    )
    for name, problem in PROBLEMS.items():
        counts = failures(problem, repeats)
        print(f"| {name} | {counts['issued']:,} | {counts['any'] / repeats:.1%} |", flush=True)
