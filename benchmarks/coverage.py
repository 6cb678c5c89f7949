"""How often does each guarantee fail where the true error is known? It should be at most δ.

The problem is two Gaussian classes, one informative column and nine of noise. A linear model's
true error has a closed form there. Other predictors' errors are measured on 100,000 new rows.
"""

import argparse
from collections import defaultdict

import numpy as np
from scipy import special

import keras_gibbs as kg

WIDTH, DISTANCE, DELTA = 10, 1.0, 0.1
# A false premise. It must fail more often than δ, or the simulation could show no flaw.
CONTROL = "control: groups of five, declared independent"


def sample(generator, n):
    y = generator.integers(2, size=n)
    x = generator.normal(size=(n, WIDTH))
    x[:, 0] += DISTANCE * (2 * y - 1)
    return x.astype(np.float32), y


def class_errors(slope, intercept):
    """Of answering class 1 where x · slope + intercept > 0."""
    return special.ndtr(
        (np.array([intercept, -intercept]) - DISTANCE * slope[0]) / np.linalg.norm(slope)
    )


def holdout(generator, fresh):
    slope, (x, y) = np.eye(WIDTH)[0] + 0.3 * generator.normal(size=WIDTH), sample(generator, 200)
    truth = class_errors(slope, 0.2)

    def certify(x, y, **options):
        return kg.certify_holdout(
            lambda x: (x @ slope + 0.2 > 0).astype(int), x, y, delta=DELTA, **options
        )

    both = certify(x, y, per_class=True)
    # Five near copies of each example: what a customer's rows often are.
    copies = np.repeat(x, 5, axis=0) + 1e-4 * generator.normal(size=(1000, WIDTH)), np.repeat(y, 5)
    margins = [both.error_bound - truth.mean(), *(both.class_error_bounds - truth)]
    return {
        "held out": certify(x, y).error_bound - truth.mean(),
        "held out, with class bounds": min(margins),
        "held out, groups of five": certify(*copies, groups=np.arange(1000) // 5).error_bound
        - truth.mean(),
        CONTROL: certify(*copies, assume=["independent"]).error_bound - truth.mean(),
    }


def trained(prior, **options):
    def trial(generator, fresh):
        model, seed = kg.build_mlp(WIDTH, (4,), 2), int(generator.integers(2**32))
        cert = kg.train_certified(
            model,
            *sample(generator, 500),
            prior=prior,
            delta=DELTA,
            seed=seed,
            draws=16,
            progress=False,
            **options,
        )
        x, y = fresh
        margins = {
            f"{prior}: drawn network": cert.error_bound
            - np.mean(np.argmax(cert.model(x), axis=1) != y),
            f"{prior}: stochastic network": cert.stochastic.error_bound
            - np.mean(cert.stochastic.predict(x, seed=seed) != y),
        }
        if prior == "learned":
            margins["learned: the prior's network"] = cert.holdout_bound - np.mean(
                np.argmax(cert.prior_model(x), axis=1) != y
            )
        return margins

    return trial


ROUTES = {
    "holdout": holdout,
    "data_free": trained("data_free", epochs=100),
    "learned": trained("learned", epochs=30),
}


def margins(route, repeats):
    """For each statement, its bound minus the true error in each repeat. Below zero is a failure."""
    generator, found = np.random.default_rng(0), defaultdict(list)
    fresh = sample(generator, 100_000)
    for _ in range(repeats):
        for name, margin in ROUTES[route](generator, fresh).items():
            found[name].append(margin)
    return {name: np.array(values) for name, values in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("route", choices=ROUTES)
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    for name, values in margins(arguments.route, arguments.repeats).items():
        print(
            f"| {name} | {np.sum(values < 0)} of {len(values)} | {values.mean():.3f} | {values.min():.3f} |"
        )
