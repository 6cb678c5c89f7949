"""The inputs of an exported table model: one tensor a column."""

import unicodedata
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_gibbs.serving.input_names import input_names
from keras_gibbs_core.features.table import MISSING, UNKNOWN, TableEncoding
from keras_gibbs_core.tables.meaning import RESPELLINGS
from keras_gibbs_core.tables.numbers import missing_numbers
from keras_gibbs_core.tables.rules import CellRules


def table_inputs(encoder: TableEncoding, module: Any) -> tuple[list[Any], Callable[..., Any]]:
    """One input a column, and `TableEncoding.to_matrix` in TensorFlow ops."""
    specs, tables = [], {}
    for index, name in enumerate(input_names(encoder.names)):
        is_category = encoder.vocabularies[index] is not None
        specs.append(tf.TensorSpec((None,), tf.string if is_category else tf.float32, name=name))
        if is_category:
            tables[index] = _lookup_table(encoder.codes(index), encoder.rules)
    module.vocabularies = list(tables.values())

    def to_matrix(*columns: Any) -> Any:
        coded = [
            tables[index].lookup(_words(column, encoder.rules))
            if index in tables
            else _numbers(column, encoder.rules)
            for index, column in enumerate(columns)
        ]
        return tf.stack([tf.cast(column, tf.float32) for column in coded], axis=1)

    return specs, to_matrix


def _lookup_table(codes: dict[str, int], rules: CellRules) -> Any:
    codes = codes | dict.fromkeys(rules.missing_words, MISSING)
    if rules.meaning.version > 1:  # a graph cannot normalize accents, so it gets both forms
        codes |= {unicodedata.normalize("NFD", text): code for text, code in codes.items()}
    words = sorted(codes)
    values = tf.constant([codes[text] for text in words], tf.int64)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, values), UNKNOWN)


def _words(texts: Any, rules: CellRules) -> Any:
    """`word`, or `released_word` for a model in format 1."""
    spaces = f"[{rules.spaces}]+"
    texts = tf.strings.regex_replace(texts, f"^{spaces}|{spaces}$", "")
    if rules.meaning.version == 1:
        return tf.strings.lower(texts)
    texts = tf.strings.lower(tf.strings.regex_replace(texts, spaces, " "), "utf-8")
    for pattern, replacement in RESPELLINGS:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def _numbers(values: Any, rules: CellRules) -> Any:
    for number in missing_numbers(rules.meaning):
        values = tf.where(tf.equal(values, number), float("nan"), values)
    return values
