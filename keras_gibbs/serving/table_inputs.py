"""The inputs of an exported table model: one tensor a column."""

import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_gibbs.serving.input_names import input_names
from keras_gibbs.serving.words import Words
from keras_gibbs_core.features.table import MISSING, UNKNOWN, TableEncoding
from keras_gibbs_core.tables.numbers import missing_numbers
from keras_gibbs_core.tables.rules import CellRules


def table_inputs(encoder: TableEncoding, module: Any) -> tuple[list[Any], Callable[..., Any]]:
    """One input a column, and `TableEncoding.to_matrix` in TensorFlow ops."""
    specs, codes = [], {}
    for index, name in enumerate(input_names(encoder.names)):
        is_category = encoder.vocabularies[index] is not None
        specs.append(tf.TensorSpec((None,), tf.string if is_category else tf.float32, name=name))
        if is_category:
            codes[index] = encoder.codes(index) | dict.fromkeys(
                encoder.rules.missing_words, MISSING
            )
    module.words = words = Words(encoder.rules, itertools.chain(*codes.values()))
    tables = {index: words.table(codes[index], UNKNOWN) for index in codes}
    module.vocabularies = list(tables.values())

    def to_matrix(*columns: Any) -> Any:
        coded = list(columns)
        if tables:  # the categories go through one set of ops, however many columns they fill
            texts = tf.stack([columns[index] for index in tables])
            spelt = tf.reshape(words(tf.reshape(texts, [-1])), tf.shape(texts))
            for index, column in zip(tables, tf.unstack(spelt, len(tables)), strict=True):
                coded[index] = tf.cast(tables[index].lookup(column), tf.float32)
        for index in set(range(len(columns))) - set(tables):
            coded[index] = _numbers(columns[index], encoder.rules)
        return tf.stack(coded, axis=1)

    return specs, to_matrix


def _numbers(values: Any, rules: CellRules) -> Any:
    for number in missing_numbers(rules.meaning):
        values = tf.where(tf.equal(values, number), float("nan"), values)
    return values
