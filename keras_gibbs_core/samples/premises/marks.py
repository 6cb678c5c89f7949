"""A column that marks some of the rows as a model's training rows."""

import collections
import re

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import Trait, evenly_spaced
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import USUAL_MISSING, word

# A pattern is matched against words with a space between them.
_TRAINING = r"(train|training|trn|train ?val|in ?sample)"
_HELD_OUT = r"(test|testing|validation|val|eval|hold ?out|held ?out)"
_PART = r"( ?(set|split|data|rows?|flag|mask))"
_TRAINING_VALUE = re.compile(rf"{_TRAINING}{_PART}*( \d+)*( (csv|tsv|txt|parquet|jsonl?|xlsx?))?")
_PART_WORD = re.compile(
    rf"\b(?:(?P<training>{_TRAINING})|(public|private)?({_HELD_OUT}|valid|dev|evaluation|cal|calib"
    rf"|calibration|oo[st]|out ?of ?sample)){_PART}?\b"
)
_TRAINING_FLAG = re.compile(
    rf"train|((is|was|in|for|used|seen) ?)+{_TRAINING}{_PART}*|train(ing)?{_PART}+"
)
_HELD_OUT_FLAG = re.compile(
    rf"hold ?out|held ?out|((is|in) ?)+{_HELD_OUT}{_PART}*|{_HELD_OUT} ?(set|split)"
)
_NUMBER_OF = r"( ?(id|idx|index|no|num|number))?"
_FOLD = re.compile(rf"(k|cv|strat|data)? ?(fold|split|resample){_NUMBER_OF}")
_EITHER_PART = re.compile(rf"{_TRAINING}( ?(or )?{_HELD_OUT})+{_PART}*")
_MAY_BE_FOLD = re.compile(rf"(.* )?((k|cv)?folds?|cv( split)?){_NUMBER_OF}( \d+)?")
_FOLD_VALUE = re.compile(r"\b((k|cv)?fold|resample|bootstrap) (\d+)\b")
_SPLIT = re.compile(
    r".*(split|fold|partition)( ?(name|type))?|(data|sub)? ?set( ?(name|type))?|sample"
)
# A name that consists of these words may be a mark's.
_OF_A_SPLIT = re.compile(
    r"(is|in)?(train(ing|ed)?|trn|test(ing)?|val(id(ation|ate)?)?|eval(uation)?|dev|hold(out)?|held"
    r"(out)?|oo[bfst]|seen|unseen|fit(ted)?|split|part(ition)?|k?fold|sample|(data|sub)?set)"
)
_CHECKING_VALUE = re.compile(
    r"e?val(idation)?|h(o|e)ld ?out|replication|out of (time|sample)|oo[st]"
)
_FILLER = re.compile(
    r"is|was|in|of|or|on|to|for|out|used|data|model|rows?|flag|flg|mask|ind(icator)?|id|yn|\d+"
)
_VERSION = re.compile(r"(model|classifier) ?(version|ver|checkpoint)|checkpoint|ckpt|classifier")
_FALSE_ALARM = 1e-4
_TRUE = {"1", "true", "t", "yes", "y"}
_FALSE = {"0", "false", "f", "no", "n"}
_FEW_VALUES = 20
_MOST_VALUES = 5000
_LONGEST = 200


def check(sample: Sample) -> None:
    for name, column in sample.named_columns(lambda name: True):
        if evidence := _evidence(name, column):
            raise refusal(
                "unseen",
                f"The column {name!r} {evidence}.",
                "Pass only rows that were held out from one and the same model",
            )


def check_errors(sample: Sample, is_wrong: np.ndarray) -> None:
    """Raise if the model's errors depend on a column that may mark a split.

    Its words alone would not settle that: `valid` may be about a form, and `test` about a patient.
    """
    rows = evenly_spaced(np.arange(len(sample)))
    errors, labels = (Trait("", each[rows], True) for each in (is_wrong, sample.labels.codes))
    for name, column in sample.named_columns(lambda name: True):
        values = set(names.texts(column))
        may_split = _may_name_a_part(name) or (len(values) > 1 and any(map(_names_a_part, values)))
        if not (may_split or (sample.is_recorded and _VERSION.fullmatch(_spaced(name)))):
            continue
        parts = Trait(name, hashing.column_block(column.iloc[rows], None).values[:, 0], True)
        if parts.distinct > _FEW_VALUES or not is_related(parts, errors, _FALSE_ALARM):
            continue
        # A feature that tells the classes apart may well make some rows harder.
        is_feature = not sample.is_recorded and name not in getattr(sample.others, "columns", ())
        if not (is_feature and is_related(parts, labels, _FALSE_ALARM)):
            raise refusal(
                "unseen",
                f"The column {name!r} may mark {'training rows' if may_split else 'several models'}, "
                "and the model errs less often on some of its values.",
                "Pass only rows that were held out from one and the same model",
            )


def _may_name_a_part(name: str) -> bool:
    words = [word for word in names.words(name) if not _FILLER.fullmatch(word)]
    return bool(words) and all(map(_OF_A_SPLIT.fullmatch, words))


def _names_a_part(value: str) -> bool:
    return any(pattern.fullmatch(_spaced(value)) for pattern in (_TRAINING_VALUE, _CHECKING_VALUE))


def is_mark_name(name: str) -> bool:
    patterns = (_TRAINING_FLAG, _HELD_OUT_FLAG, _EITHER_PART, _FOLD, _MAY_BE_FOLD, _SPLIT)
    return any(pattern.fullmatch(_spaced(name)) for pattern in patterns)


def _evidence(name: str, column: pd.Series) -> str | None:
    """`train` may be a way to travel, so the name or the other values must speak of a split too."""
    head = set(names.texts(column))
    # Together, these two words leave no doubt, whatever else the column holds.
    is_named = is_mark_name(name) or {"train", "test"} <= set(map(word, head))
    if not (is_named or _speaks_of_parts(head)):
        return None
    name, values = _spaced(name), _values(column)
    is_few = len(values) <= _FEW_VALUES
    training = [each for each in values if _TRAINING_VALUE.fullmatch(_spaced(each))]
    if marked := (training if is_named and is_few else []) or _among_other_parts(values):
        return f"marks rows as {word(min(marked))!r}"
    spelt = set(map(word, values))
    flags = _TRUE if _TRAINING_FLAG.fullmatch(name) else _FALSE
    # `is_test` is false on every row of a log that has no trial accounts.
    is_flag = flags is _TRUE or (_HELD_OUT_FLAG.fullmatch(name) and spelt & _TRUE)
    is_either = _EITHER_PART.fullmatch(name) and len(spelt) > 1 and spelt <= {"0", "1", "2"}
    if is_either or (is_flag and spelt <= _TRUE | _FALSE and spelt & flags):
        return "marks some rows as training rows"
    if (folds := _folds(name, values, column)) > 1:
        return f"divides the rows into {folds} folds, and a model is trained on all folds but one"
    return None


def _values(column: pd.Series) -> list[str]:
    """A column's distinct values as text, or some of them if they are many."""
    try:
        values = np.asarray(column.dropna().unique(), object)
    except (TypeError, NotImplementedError):  # its cells are lists or records
        return []
    texts = (str(hashing.hashable(each)) for each in evenly_spaced(values, _MOST_VALUES))
    return [text for text in texts if word(text) not in {*USUAL_MISSING, ""}]


def _speaks_of_parts(head: set[str]) -> bool:
    texts = (_spaced(text) for text in head if word(text) not in USUAL_MISSING)
    first = next(texts, "")
    patterns = [each for each in (_PART_WORD, _FOLD_VALUE) if each.search(first)]
    return bool(patterns) and all(any(each.search(text) for each in patterns) for text in texts)


def _among_other_parts(values: list[str]) -> list[str]:
    """The values that name the training part, if each names a part and some name another.

    What all of them say is no mark, as in a folder `test` with a class `train`.
    """
    parts = [
        collections.Counter(bool(each["training"]) for each in _PART_WORD.finditer(_spaced(value)))
        for value in values
    ]
    common = {kind: min((each[kind] for each in parts), default=0) for kind in (True, False)}
    own = [set(each - collections.Counter(common)) for each in parts]
    training = [value for value, kinds in zip(values, own, strict=True) if kinds == {True}]
    return training if all(own) and len(training) < len(values) else []


def _folds(name: str, values: list[str], column: pd.Series) -> int:
    """How many folds the values number. `skin_fold` is a measurement, whose values are no folds."""
    named = [_FOLD_VALUE.search(_spaced(value)) for value in values]
    if all(named):
        return len({int(each[3]) for each in named if each})
    numbers = [re.fullmatch(r"(split)?[ _-]?(\d+)", word(value)) for value in values]
    if not all(numbers):
        return 0
    if _FOLD.fullmatch(name) and len(values) <= _FEW_VALUES:
        return len(values)
    if not (_FOLD.fullmatch(name) or _MAY_BE_FOLD.fullmatch(name)) or len(values) < 3:
        return 0
    found = [int(each[2]) for each in numbers if each]
    sizes = column.value_counts()
    sizes = sizes[sizes > 0]
    is_counted = min(found) <= 1 and max(found) <= len(sizes)
    return len(sizes) if is_counted and sizes.quantile(0.25) >= sizes.mean() / 2 else 0


def _spaced(text: str) -> str:
    return names.spaced(text[:_LONGEST])
