"""The extra memory of `fit` on images as bytes, and the time to read a folder of photos."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import keras_gibbs as kg
from networks import ours
from timing import describe_machine, extra_memory, print_table, race, spread

PHOTO_SIZE = (4000, 3000)
SIDE = 64


def fit_on_bytes(rows):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (rows, 28, 28), np.uint8)
    y = random.integers(0, 10, rows)
    model = ours()
    return lambda: model.fit(x, y, batch_size=100, verbose=0)


def memory_row(rows):
    given = rows * 28 * 28 / 1e6
    extra = extra_memory(fit_on_bytes, rows)
    return [f"{rows:,}", f"{given:,.0f} MB", f"{extra:,.0f} MB", f"{extra / given:.2f}"]


def make_photos(folder, count):
    """Patches of colour with a sensor's grain, which take about 2.5 MB a file, as a phone's do."""
    random = np.random.default_rng(0)
    patches = Image.fromarray(random.integers(0, 128, (60, 80, 3), np.uint8))
    scene = np.asarray(patches.resize(PHOTO_SIZE))
    grain = random.integers(0, 12, (*scene.shape[:2], 1), np.uint8)
    original = folder / ".original.jpg"
    Image.fromarray(scene + grain).save(original, quality=90)
    paths = [folder / str(number % 2) / f"{number}.jpg" for number in range(count)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.hardlink_to(original)
    return paths


def with_pillow(path):
    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def photos_row(count, rounds):
    with tempfile.TemporaryDirectory() as folder:
        paths = make_photos(Path(folder), count)
        rivals = {
            "ours": lambda: kg.datasets.load(folder, image_size=SIDE, test_size=0),
            "Pillow": lambda: np.stack([with_pillow(path) for path in paths]),
        }
        times = race(rivals, rounds)
    each = 1000 * np.median(times["ours"]) / count
    return [f"{count:,}", f"{each:.0f} ms", spread(times["ours"] / times["Pillow"])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--photos", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(describe_machine())
    print_table(
        ("`fit` on 28 × 28 bytes, rows", "input", "extra memory", "times the input"),
        (memory_row(given.rows * times) for times in (1, 10)),
    )
    print_table(
        ("12-megapixel photos", "`load`, a photo", "times Pillow with `draft()`"),
        (photos_row(given.photos * times, given.rounds) for times in (1, 10)),
    )
