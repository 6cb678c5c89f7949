"""An export spells categories as `word` does, under any locale."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from helpers import with_tensorflow_alone
from keras_gibbs.serving.words import Words
from keras_gibbs_core.tables.meaning import Meaning, word
from keras_gibbs_core.tables.rules import CellRules

tf = pytest.importorskip("tensorflow")
CITIES = ["INDIA", "İZMİR", "ıspanak", "ispanak", "ÌJ́Į̃", "ΟΔΟΣ", "Việt", "서울", "007"]
SERVE = """
import json, sys, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
logits = serve(city=tf.constant(json.loads(sys.argv[2])))["logits"].numpy().tolist()
print(json.dumps([tf.strings.lower("IÌ", "utf-8").numpy().decode(), logits]))
"""


def assert_spelt_as_word_does(cells):
    codes = {text: code for code, text in enumerate(dict.fromkeys(map(word, cells)))}
    words = Words(CellRules(Meaning()), codes)
    found = words.table(codes, -1).lookup(words(tf.constant(cells))).numpy()
    assert [
        cell for cell, code in zip(cells, found, strict=True) if code != codes[word(cell)]
    ] == []


def test_every_character_is_spelt_as_word_does():
    characters = map(chr, range(1, 0x110000))
    assigned = [each for each in characters if unicodedata.category(each) not in ("Cn", "Co", "Cs")]
    assert_spelt_as_word_does(assigned)


def test_mixtures_of_cases_accents_spaces_and_digits_are_spelt_as_word_does():
    parts = [*"IİıiJĮÌΣσςΟeêệÊ한하 \u00a0.,+-007", *"\u0307\u0323\u0302\u0301\u0345\u11ab"]
    generator = np.random.default_rng(0)
    assert_spelt_as_word_does(["".join(generator.choice(parts, n % 7)) for n in range(5000)])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = kg.build_table_mlp(pd.DataFrame({"city": CITIES * 6}), (), ["no", "yes"], seed=0)
    folder = tmp_path_factory.mktemp("cities")
    model.export(folder)
    return model, folder


@pytest.mark.parametrize("locale", ["tr_TR.UTF-8", "lt_LT.UTF-8"])
def test_an_export_answers_alike_where_the_locale_lowers_letters_otherwise(locale, exported):
    model, folder = exported
    cells = [*CITIES, "ISPANAK", "Vi\u00ea\u0323t", "7.0", "elsewhere"]
    printed = with_tensorflow_alone(SERVE, folder, json.dumps(cells), LANG=locale, LC_ALL=locale)
    lowered, logits = json.loads(printed)
    assert lowered != "iì"  # so the locale did reach TensorFlow
    expected = model.predict(pd.DataFrame({"city": cells}), verbose=0)
    assert len(np.unique(expected, axis=0)) == len(CITIES) + 1
    np.testing.assert_allclose(logits, expected, atol=1e-5)
