"""Seeded properties of the parsers of numbers and of cells."""

import random
import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.meaning import spelling, word
from keras_gibbs_core.tables.numbers import MARKS, Numbers

pytestmark = pytest.mark.core
PIECES = [*"0123456789", "000", "123", *".,.,+-−eE%$()' \xa0_x٣", "inf", "nan"]


def numbers_of(texts):
    return Numbers(Cells.of("c", pd.RangeIndex(len(texts)), pa.array(texts)))


def read(texts, mark):
    numbers = numbers_of(texts)
    return numbers.cells.by_row(numbers.read(mark), np.nan)


def noise(seed, count):
    generator = random.Random(seed)
    return ["".join(generator.choices(PIECES, k=generator.randint(1, 6))) for _ in range(count)]


def spelt(generator, mark):
    """A number, and one way in which a program or a person writes it."""
    size = Decimal(generator.randrange(10 ** generator.randint(1, 12))) / 100
    thousands = generator.choice(["", "." if mark == "," else ",", "'", "\xa0", " "])
    text = generator.choice([f"{float(size):_.2f}", f"{size:.12e}"]).replace(".", mark)
    unit = generator.choice(["{}", "${}", "{} $", "{}%", "{} %"])
    sign = generator.choice(["{}", "+{}", "-{}", "−{}", "({})"])
    value = float(size) / (100 if "%" in unit else 1) * (1 if sign in ("{}", "+{}") else -1)
    return value, sign.format(unit.format(text.replace("_", thousands)))


@pytest.mark.parametrize("mark", MARKS)
def test_every_spelling_gives_its_number(mark):
    generator = random.Random(0)
    values, texts = zip(*(spelt(generator, mark) for _ in range(3000)), strict=True)
    np.testing.assert_array_equal(read(texts, mark), values)
    assert all(numbers_of([text]).fits(mark) for text in texts[:200])


@pytest.mark.parametrize("mark", MARKS)
def test_noise_is_a_number_only_if_its_digits_stand_together(mark):
    texts = noise(0, 20_000)
    values = read(texts, mark)
    assert not np.isinf(values).any()
    assert 1000 < np.count_nonzero(~np.isnan(values)) < 15_000
    for text in np.array(texts)[~np.isnan(values)]:
        assert not re.search(r"[0-9][$%()_x]+[0-9]|[_x٣nf]", text), text


def test_plain_numbers_are_those_of_python():
    texts = [
        text for text in noise(1, 20_000) if re.fullmatch(r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?", text)
    ]
    for text, value in zip(texts, read(texts, "."), strict=True):
        is_number = text.count(".") < 2 and re.match(r"[+-]?\.?[0-9]", text)
        expected = float(text) if is_number and np.isfinite(float(text)) else np.nan
        assert value == expected or (np.isnan(value) and np.isnan(expected)), text


@pytest.mark.parametrize("mark", MARKS)
def test_a_cells_number_does_not_depend_on_the_other_cells(mark):
    texts = noise(2, 400)
    alone = [read([text], mark)[0] for text in texts]
    np.testing.assert_array_equal(read(texts, mark), alone)
    for text, value in zip(texts, alone, strict=True):
        numbers = numbers_of([text])
        assert numbers.fits(mark) == (not np.isnan(value) or not len(numbers.cells.values)), text


def test_only_case_spacing_accents_and_zero_decimals_make_two_labels_one():
    generator = random.Random(3)
    for text in noise(3, 3000):
        text += generator.choice(["", "é", "Straße"])
        respelt = unicodedata.normalize("NFD", f" {text.upper().replace(' ', '  ')}\t")
        assert spelling(respelt) == spelling(text) == spelling(spelling(text))
        assert word(word(text)) == word(text)
        assert spelling(f"0{text}") != spelling(text)
