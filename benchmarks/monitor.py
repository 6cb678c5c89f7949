"""How soon a monitor raises an alarm, beside MAPIE's, and which shifts it sees without labels.

python benchmarks/monitor.py [--part race|shifts] [--timing]
"""

import argparse
import functools
import math
import statistics
import time
import tracemalloc

import keras
import numpy as np
from mapie.exchangeability_testing import RiskMonitoring
from scipy import ndimage, special

import keras_gibbs as kg
from timing import describe_machine, print_table

DELTA, COUNTED, QUIET, BATCH = 0.05, 2000, 5000, 20
# The error before and after, the quiet rows, and the most rows that are tried after the change.
RACES = [(0.05, 0.12, 0, 3000), (0.05, 0.12, QUIET, 12_000), (0.13, 0.20, QUIET, 20_000)]
RUNS, SEEDS, SHIFTED = 9, 3, 3000
HISTORY, LARGE = 1000, 1_000_000


def rows_until_alarm(monitor, batch_of, quiet: int, rows: int) -> float:
    """Counted from the change, so a false alarm gives at most 0."""
    for start in range(0, quiet + rows, BATCH):
        if monitor.update(*batch_of(slice(start, start + BATCH))) != "no sign":
            return start + BATCH - quiet
    return math.inf


def answered(rng, errors):
    labels = rng.integers(2, size=len(errors))
    return labels ^ (rng.random(len(errors)) < errors), labels


def race(before: float, after: float, quiet: int, rows: int, seed: int) -> tuple[float, float]:
    rng = np.random.default_rng(seed)
    counted = answered(rng, np.full(COUNTED, before))[::-1]
    answers, labels = answered(rng, np.repeat([before, after], [quiet, rows]))
    monitor = kg.Monitor(kg.certify_predictions(*counted, delta=DELTA), delta=DELTA)
    ours = rows_until_alarm(monitor, lambda part: (answers[part], labels[part]), quiet, rows)
    rival = RiskMonitoring("accuracy", DELTA, tolerance=0, reference_data=counted, warn=False)
    # One update gives its bound after each row.
    is_alarm = (
        rival.update(labels, answers).online_risk_lower_bound_sequence_history > rival.threshold
    )
    return (is_alarm.argmax() + 1 - quiet if is_alarm.any() else math.inf), ours


def spelt(rows: float) -> str:
    return "missed" if rows == math.inf else "false alarm" if rows <= 0 else f"{rows:,.0f}"


def race_rows():
    for before, after, quiet, rows in RACES:
        results = [race(before, after, quiet, rows, seed) for seed in range(RUNS)]
        theirs, ours = map(statistics.median, zip(*results, strict=True))
        when = f"after {quiet:,} quiet rows" if quiet else "at once"
        false = str(sum(own <= 0 for _, own in results))
        change = f"from {before:.0%} to {after:.0%}, {when}"
        yield change, spelt(theirs), spelt(ours), f"{theirs / ours:.1f}", false


def networks():
    layers = keras.layers
    yield "MLP", [layers.Flatten(), layers.Dense(64, "relu")]
    yield (
        "convolutional",
        [
            layers.Reshape((28, 28, 1)),
            layers.Conv2D(8, 3, strides=2, activation="relu"),
            layers.Conv2D(16, 3, strides=2, activation="relu"),
            layers.Flatten(),
        ],
    )


def shifts(x, rng):
    digits = kg.datasets.load("mnist").x_test[: len(x)]
    is_digit = rng.random(len(x)) < 0.2
    rotated = functools.partial(ndimage.rotate, x, axes=(1, 2), reshape=False, order=1)
    return {
        "none": x,
        "rotated by 20°": rotated(20),
        "rotated by 8°": rotated(8),
        "a fifth are digits": np.where(is_digit[:, None, None], digits, x),
        "noise of 0.2": np.clip(x + 0.2 * rng.normal(size=x.shape), 0, 1).astype(np.float32),
        "darkened to 0.6": 0.6 * x,
    }


def watch_shift(counted, labels, stream, as_logits: bool) -> float:
    """A model that gives only probabilities is watched by its confidence."""
    if not as_logits:
        counted, stream = special.softmax(counted, axis=1), special.softmax(stream, axis=1)
    certificate = kg.certify_predictions(labels, counted, from_logits=as_logits)
    monitor = kg.Monitor(certificate, delta=DELTA)
    monitor.update(stream[:QUIET])
    if monitor.status != "no sign":
        return 0
    return rows_until_alarm(monitor, lambda part: (stream[QUIET:][part],), 0, SHIFTED)


def shift_rows():
    data = kg.datasets.load("fashion_mnist")
    found = {}
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        counted, quiet, later = np.split(
            rng.permutation(len(data.y_test)), [COUNTED, COUNTED + QUIET]
        )
        shifted = shifts(data.x_test[later], rng)
        keras.utils.set_random_seed(seed)
        for name, body in networks():
            model = keras.Sequential([keras.Input((28, 28)), *body, keras.layers.Dense(10)])
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile(keras.optimizers.Adam(3e-3), loss)
            model.fit(data.x_train, data.y_train, batch_size=200, epochs=2, verbose=0)
            logits = np.asarray(model(data.x_test))
            for shift, x in shifted.items():
                after = np.asarray(model(x))
                stream = np.concatenate([logits[quiet], after])
                watch = functools.partial(
                    watch_shift, logits[counted], data.y_test[counted], stream
                )
                error = np.mean(after.argmax(axis=1) != data.y_test[later])
                found.setdefault((name, shift), []).append((error, watch(True), watch(False)))
    for (name, shift), results in found.items():
        errors, *alarms = zip(*results, strict=True)
        cells = [" / ".join(map(spelt, each)) for each in alarms]
        cells = [cell.replace("missed", "no alarm") if shift == "none" else cell for cell in cells]
        yield name, shift, f"{np.mean(errors):.0%}", *cells


def timing_rows():
    rng = np.random.default_rng(0)

    def scored(rows):
        labels = rng.integers(2, size=rows)
        return special.expit(rng.normal(size=rows) + 3 * (labels - 0.5)), labels

    def seconds(monitor, batch):
        start = time.perf_counter()
        monitor.update(*batch)
        return time.perf_counter() - start

    def cells(monitor, batch, times):
        tracemalloc.start()
        monitor.update(*batch)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{1000 * statistics.median(times):,.1f} ms", f"{peak / 1e6:,.1f} MB"

    certificate = kg.certify_predictions(*scored(COUNTED)[::-1])
    new, old = (functools.partial(kg.Monitor, certificate), kg.Monitor(certificate))
    for _ in range(HISTORY):
        old.update(*scored(100))
    # The two take turns on the same batches, since a machine's speed drifts.
    batches = [scored(1000) for _ in range(51)]
    first, later = zip(*((seconds(new(), b), seconds(old, b)) for b in batches), strict=True)
    yield "1,000 rows, at first", *cells(new(), scored(1000), first)
    yield f"1,000 rows, after {HISTORY:,} batches", *cells(old, scored(1000), later)
    for parts, kind in ((2, "with"), (1, "without")):
        times = [seconds(old, scored(LARGE)[:parts]) for _ in range(5)]
        yield f"{LARGE:,} rows {kind} labels", *cells(old, scored(LARGE)[:parts], times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["race", "shifts"], help="run only this")
    parser.add_argument("--timing", action="store_true", help="time an update, and do nothing else")
    options = parser.parse_args()
    if options.timing:
        print(describe_machine())
        print_table(["an update with recorded scores", "time", "memory"], timing_rows())
        raise SystemExit
    if options.part != "shifts":
        header = ["the error goes", "MAPIE", "keras-gibbs", "times sooner", "our false alarms"]
        print_table(header, race_rows())
    if options.part != "race":
        print_table(
            ["network", "shift", "error", "from logits", "from probabilities"], shift_rows()
        )
