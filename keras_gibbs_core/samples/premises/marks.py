"""A column that marks some of the rows as a model's training rows."""

import re

import pandas as pd

from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import USUAL_MISSING, word

# Names and values are matched by their letters alone, so `isTrain` and `train_2` need no more.
_TRAINING = r"(train|training|trn|trainval|insample)"
_HELD_OUT = r"(test|testing|validation|val|eval|holdout|heldout)"
_PART = r"(set|split|data|rows?|flag|mask)"
_TRAINING_VALUE = re.compile(rf"{_TRAINING}{_PART}?")
_HELD_OUT_VALUE = re.compile(
    rf"(public|private)?({_HELD_OUT}|valid|dev|evaluation|cal|calib|calibration|oo[st]|outofsample)"
    rf"{_PART}?"
)
_TRAINING_FLAG = re.compile(
    rf"train|(is|in|isin|was|used(for|in)){_TRAINING}{_PART}?|train(ing)?{_PART}"
)
_HELD_OUT_FLAG = re.compile(
    rf"holdout|heldout|(is|in|isin){_HELD_OUT}{_PART}?|{_HELD_OUT}(set|split)"
)
_FOLD = re.compile(r"(k|cv|strat|data)?(fold|split)(id|idx|index|no|num|number)?")
_SPLIT = re.compile(r".*(split|fold|partition)(name|type)?|(data|sub)?set(name|type)?|sample")
_TRUE = {"1", "true", "t", "yes", "y"}
_FALSE = {"0", "false", "f", "no", "n"}
_FEW_VALUES = 20
_HEAD = 200


def check(sample: Sample) -> None:
    for name, column in sample.named_columns(lambda name: True):
        if evidence := _evidence(_letters(name), column):
            raise refusal(
                "unseen",
                f"The column {name!r} {evidence}.",
                "Pass only rows that were held out from one and the same model",
            )


def is_mark_name(name: str) -> bool:
    patterns = (_TRAINING_FLAG, _HELD_OUT_FLAG, _FOLD, _SPLIT)
    return any(pattern.fullmatch(_letters(name)) for pattern in patterns)


def _evidence(name: str, column: pd.Series) -> str | None:
    """`train` may be a way to travel, so the name or the other values must speak of a split too."""
    is_named = is_mark_name(name)
    if not is_named and (
        column.dtype.kind in "biufmM" or not _are_parts(_words(column.iloc[:_HEAD]))
    ):
        return None
    words = _words(column)
    training = sorted(text for text in words if _TRAINING_VALUE.fullmatch(_letters(text)))
    if training and (is_named or (_are_parts(words) and len(training) < len(words))):
        return f"marks rows as {training[0]!r}"
    flags = _TRUE if _TRAINING_FLAG.fullmatch(name) else _FALSE
    # `is_test` is false on every row of a log that has no trial accounts.
    is_flag = flags is _TRUE or (_HELD_OUT_FLAG.fullmatch(name) and words & _TRUE)
    if is_flag and words <= _TRUE | _FALSE and words & flags:
        return "marks some rows as training rows"
    are_numbered = all(re.fullmatch(r"(fold|split)?[ _-]?\d+", text) for text in words)
    if _FOLD.fullmatch(name) and are_numbered and len(words) > 1:
        return (
            f"divides the rows into {len(words)} folds, and a model is trained on all folds but one"
        )
    return None


def _words(column: pd.Series) -> set[str]:
    """A column's values, if it has only a few."""
    try:
        values = column.unique()
    except (TypeError, NotImplementedError):  # its cells are lists or records
        return set()
    values = values[~pd.isna(values)]
    return set() if len(values) > _FEW_VALUES else set(map(word, values)) - USUAL_MISSING - {""}


def _are_parts(words: set[str]) -> bool:
    texts = map(_letters, words)
    are_parts = (
        _TRAINING_VALUE.fullmatch(text) or _HELD_OUT_VALUE.fullmatch(text) for text in texts
    )
    return bool(words) and all(are_parts)


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]", "", text.lower())
