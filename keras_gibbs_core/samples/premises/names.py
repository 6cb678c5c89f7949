"""What the words in a column's name or values say of it."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import hashing
from keras_gibbs_core.tables import kinds

_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+|\d+")
# A join adds `_x` or `_2` to a name, and anonymizing adds `_hash`.
_AFFIXES = re.compile(r"^((hashed|anon|anonymi[sz]ed)_)?(.+?)(_(\d+|[xy]|hash|hashed|anon))*$")
_OF_A_PERSON = re.compile(r"(.*_)?(mrn|ssn|user_?name|(medical_record|nhs)_(number|no|nr|num))")
# These may also be categories or a message's text, so the rows must show that they tie them.
_MAY_BE_ID = re.compile(r"(.*_)?(e_?mail(_address)?|phone(_number)?|login|identifier|[epu]id|hash)")
_STANDS_FOR_ID = re.compile(r"(?<=_)(name|code|ref|num|key|uuid|guid)$")
_KIND = re.compile(
    r"type|kind|class|label|category|cat|status|state|country|region|channel|segment|tier|level|plan"
    r"|source|language|lang|gender|sex|currency|platform|month|day|year|hour|season|disposition"
)
_RECORDING = re.compile(r"video|recording|session|slide|scan|clip|movie|episode|trial|doc(ument)?")
_PLACE = re.compile(r"lat(itude)?|lo?ng|lon(gitude)?|(east|north)ing|zip(code)?|post(code|al)|fips")
_OF_TIME = re.compile(
    r".*time.*|elapsed|start|end|offset|sec(ond)?s?|ms|min(ute)?s?|hours?|days?|ts?"
)
_DIAL = re.compile(r"hour|hr|hod|dow|w?day|weekday|dayofweek|hourofday")
_PERIOD = re.compile(r"(day|week|wk|month|quarter|period)( (no|num|number|index|idx))?")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")
_HEAD = 200
_NEARLY_ALL = 0.9

# A name has a letter, a digit and at most three spaces, and is no timestamp.
_NAME = re.compile(r"(?!\d{4}-\d\d-\d\d[T ]\d\d:)(?=.*[^\W\d_])(?=.*\d)\S{1,200}( \S{1,200}){0,3}")
_PIECE = re.compile(r"[^\W\d_]*\d+")  # a word without a number names a kind
_ENDING = re.compile(r"\.[A-Za-z]\w{1,3}$")
_MOST_PIECES = 8


def words(text: str) -> list[str]:
    """The words and numbers in a text, in lower case.

    >>> words("outerFold_2"), words("data/TRAIN1.csv")
    (['outer', 'fold', '2'], ['data', 'train', '1', 'csv'])
    """
    return _WORD.findall(_CASE_CHANGE.sub(" ", text).lower())


def spaced(text: str) -> str:
    """Its `words` with a space between them, for a pattern to be matched against."""
    return " ".join(words(text))


def _spellings(name: str) -> set[str]:
    joined = "_".join(words(name))
    return {name, joined, _AFFIXES.sub(r"\3", joined)}


def is_id(name: str) -> bool:
    """Whether the name may be an id's. A table's reader refuses only those that surely are."""
    return names_people(name) or any(
        kinds.is_id_name(each)
        or _MAY_BE_ID.fullmatch(each)
        or kinds.names_people(_STANDS_FOR_ID.sub("id", each))
        for each in _spellings(name)
    )


def names_people(name: str) -> bool:
    """Whether the name says that the column tells people apart, as `patientId` or `MRN` does."""
    # `customer_2` or `user_x` may be one of several features about a person.
    may_be_shortened = any(word in ("id", "mrn", "ssn") for word in words(name))
    spellings = _spellings(name) if may_be_shortened else {name, "_".join(words(name))}
    return any(kinds.names_people(each) or _OF_A_PERSON.fullmatch(each) for each in spellings)


def names_a_kind(name: str) -> bool:
    return any(map(_KIND.fullmatch, words(name)))


def names_a_recording(name: str) -> bool:
    return any(map(_RECORDING.fullmatch, words(name)))


def names_a_place(name: str) -> bool:
    return any(map(_PLACE.fullmatch, words(name)))


def names_a_dial(name: str) -> bool:
    return any(map(_DIAL.fullmatch, words(name)))


def period(name: str) -> str:
    """The kind of period that the column numbers, as `week_no` does, if any."""
    found = _PERIOD.fullmatch(spaced(name))
    return found[1] if found else ""


def may_be_time(name: str) -> bool:
    return any(map(_OF_TIME.fullmatch, words(name)))


def texts(column: pd.Series) -> list[str]:
    """The first few values of a column of text."""
    if column.dtype.kind in "biufmM":
        return []
    cells = (each for each in column.iloc[:_HEAD] if isinstance(each, str | bytes))
    return [text for text in map(hashing.hashable, cells) if text]


def holds_addresses(column: pd.Series) -> bool:
    """Whether the values are e-mail addresses, which tell people apart under any name."""
    head = texts(column)
    return sum(bool(_ADDRESS.fullmatch(text.strip())) for text in head) > _NEARLY_ALL * len(head)


def holds_files(column: pd.Series) -> bool:
    head = texts(column)
    return bool(head) and all(map(_ENDING.search, head))


def pieces(column: pd.Series, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """If a column holds names that seldom repeat: an example and hashes of each piece, from the end."""
    head = texts(column)
    is_name = all(map(_NAME.fullmatch, head))
    if not (is_name and len(head) > 1 and 2 * len(set(head)) > len(head)):
        return
    split = [_PIECE.findall(str(cell))[::-1][:_MOST_PIECES] for cell in column.iloc[rows].tolist()]
    for _, piece in pd.DataFrame(split).items():
        yield piece.dropna().iloc[0], pd.util.hash_pandas_object(piece, index=False).to_numpy()
