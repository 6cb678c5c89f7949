"""Every order into which a sample's columns can put its rows. Any may be the order of time."""

import dataclasses
import functools
import itertools
import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.traits import Trait, Traits, evenly_spaced, is_time_name
from keras_gibbs_core.samples.sample import Sample

_HEAD = 256
_LEAST_ROWS = 20
_LEAST_TIMES = 10
_FEW_VALUES = 100
_NEARLY_ALL = 0.9
DAY = 86_400
YEAR = 365.25 * DAY
# Dates that spread over more years are a fact about the rows, as dates of birth are.
_MOST_YEARS = 15
# The range and the length of a year: of dates like 20240131, and of Unix times in four units.
_TIMESTAMPS = (
    (1989e4, 2097e4, 1e4),
    *((6e8 * 1000**power, 4e9 * 1000**power, YEAR * 1000**power) for power in range(4)),
)
_DIGITS = 20
_MOST_MONTHS = 3
# With no more values than these, a day or a month is a category that comes again.
_CYCLES = {"day": 31, "month": 12}
_EXAMPLES = 3
# pandas guesses neither Twitter's form nor that of a web server's log.
_LOG_FORMS = ("%a %b %d %H:%M:%S %z %Y", "%d/%b/%Y:%H:%M:%S %z")
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)\b")
_HALF_DAY = re.compile(r" [AP]M$", re.IGNORECASE)
# The number of hours or of weekdays, and the seconds in each.
_DIALS = ((24, DAY / 24), (7, DAY))
_SLICES = 100
_LEAST_OF_A_SLICE = 50
_CLUMPED = 0.4


@dataclasses.dataclass(frozen=True, eq=False)
class Clock:
    """A possible order of the rows.

    Attributes:
        values: a number for each row, or NaN.
        column: where the values come from, unless that is the index or several columns.
        is_time: whether they tell when the rows were collected.
        is_count: whether they number the rows or the steps of a series, as no measurement does.
        is_date: whether they were written as dates.
        parts: the names of the columns from which the values were computed.
        seconds: the values in seconds, if they may tell when the rows were collected.
        is_prose: whether they are the alphabetical order of other texts, which tells only a topic.
    """

    title: str
    values: np.ndarray
    column: Trait | None = None
    is_time: bool = False
    is_count: bool = False
    is_date: bool = False
    is_prose: bool = False
    parts: tuple[str, ...] = ()
    seconds: np.ndarray | None = None

    @functools.cached_property
    def places(self) -> Trait:
        return Trait("", self.values) if self.column is None or self.column.is_text else self.column

    @property
    def is_measured(self) -> bool:
        return not (self.is_time or self.is_count)

    @property
    def is_fine(self) -> bool:
        """Whether it is more than a category."""
        return not self.is_prose and (not self.is_measured or self.places.distinct > _FEW_VALUES)


def clocks_of(traits: Traits, sample: Sample) -> Iterator[Clock]:
    columns = [each for each in traits.columns if not (traits.is_recorded and each.is_feature)]
    clocks = [clock for each in columns if (clock := clock_of(each, sample, traits.rows))]
    places = _coordinates(clocks)
    yield from (each for each in clocks if each not in places)
    yield from _calendars(columns)
    former = traits.rows if sample.former_places is None else sample.former_places[traits.rows]
    yield from _unwound(columns, former)
    if sample.former_places is not None:
        title = "the index, which they had before they were shuffled,"
        yield Clock(title, sample.former_places[traits.rows], is_count=True)


def _coordinates(clocks: list[Clock]) -> set[Clock]:
    """The measurements that say where a row is. Labels vary in patches there, and so in new rows.

    Without a name, a map shows as several columns that come in clumps. A clock with pauses is one.
    """
    measured = {
        each: each.column
        for each in clocks
        if each.column and each.is_measured and each.is_fine and not each.column.is_text
    }
    unnamed = [each for each, column in measured.items() if not names.may_be_time(column.name)]
    clumped = [each for each in unnamed if _is_clumped(each.values)]
    named = [each for each in unnamed if names.names_a_place(measured[each].name)]
    return {*named, *(clumped if len(clumped) > 1 else ())}


def _is_clumped(values: np.ndarray) -> bool:
    """Whether most of the range lies in gaps between heaps. A long tail is no such gap."""
    some = evenly_spaced(values, _SLICES * _LEAST_OF_A_SLICE)
    some = np.unique(some[np.isfinite(some)].astype(np.float64))
    widths = np.diff(some[::_LEAST_OF_A_SLICE])[1:-1]
    rising, falling = np.minimum.accumulate(widths[::-1])[::-1], np.minimum.accumulate(widths)
    return bool(np.maximum(rising, falling).sum() < _CLUMPED * widths.sum())


def clock_of(column: Trait, sample: Sample, rows: np.ndarray) -> Clock | None:
    """The order of a column's numbers, its dates, or its texts that hold digits."""
    if column.distinct < _LEAST_TIMES:
        return None
    title = repr(column.name)
    # A feature such as `wait_time` is a measurement.
    is_named = is_time_name(column.name) and not column.is_feature and column.distinct > _FEW_VALUES
    is_named |= bool(period := names.period(column.name)) and column.distinct > _CYCLES.get(
        period, 0
    )
    if not column.is_text:
        values = column.values
        year = _year_in(values)
        seconds = _in_seconds(values, year) if year or names.may_be_time(column.name) else None
        is_count = is_serial(column) or _ticks(column)
        return Clock(title, values, column, is_named or year > 0, is_count, seconds=seconds)
    if (cells := sample.column(column.name)) is None:
        return None
    if pd.api.types.infer_dtype(cells) == "bytes":
        cells = cells.map(hashing.hashable, na_action="ignore")
    head = cells.iloc[evenly_spaced(rows, _HEAD)].dropna().astype(str)
    has_digits = head.str.contains(r"\d").mean() > _NEARLY_ALL
    if has_digits and (seconds := _seconds(cells.iloc[rows], head)) is not None:
        days = Trait("", np.floor(seconds[np.isfinite(seconds)] / DAY))
        is_time = _span(seconds) < _MOST_YEARS * YEAR or is_serial(days) or _ticks(days)
        return Clock(
            title, seconds, column, is_time, is_date=True, seconds=seconds if is_time else None
        )
    # Names that differ in more than their numbers, as `beagle_12.jpg`, may tell a kind of row.
    is_numbered = head.str.replace(r"\d+", "", regex=True).nunique() == 1
    # If those repeat too, they are codes, as of diagnoses, whose order only puts like with like.
    is_name = column.distinct > len(rows) / 2 and head.str.contains(" ").mean() < 0.5
    if has_digits and (is_numbered or is_named or is_name):
        is_count = is_numbered and (column.distinct > len(rows) / 2 or _ticks(column))
        is_count &= cells.dtype.kind != "m"
        return Clock(title, _natural_ranks(cells.iloc[rows], head), column, is_named, is_count)
    if column.distinct <= _NEARLY_ALL * len(rows):
        return None
    ranks = cells.iloc[rows].astype(str).rank().to_numpy(float)
    return Clock(title, ranks, column, is_prose=True)


def is_timestamp(values: np.ndarray) -> bool:
    return _year_in(values) > 0


def _year_in(values: np.ndarray) -> float:
    """The length of a year in the numbers' unit, or 0 if they are no timestamps."""
    head = values[:_HEAD].astype(np.float64)
    head = head[np.isfinite(head)]
    for low, high, year in _TIMESTAMPS:
        if np.count_nonzero((low < head) & (head < high)) > _NEARLY_ALL * len(head):
            return year if _span(values) < _MOST_YEARS * year else 0
    return 0


def _in_seconds(values: np.ndarray, year: float) -> np.ndarray:
    """An unknown unit is read as seconds. If it is another, then no rhythm shows."""
    values = values.astype(np.float64)
    if 0 < year < YEAR:
        return _from_parts(values // 10_000, values // 100 % 100, values % 100)
    return values * (YEAR / (year or YEAR))


def _from_parts(year: np.ndarray | int, month: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    months = np.nan_to_num((year - 1970.0) * 12 + month - 1).clip(-1e6, 1e6).astype(np.int64)
    return months.astype("datetime64[M]").astype("datetime64[s]").astype(float) + day * DAY


def only_places_rows(cells: pd.Series) -> bool:
    """Whether a column holds dates of a few years, timestamps or row numbers, under any name."""
    cells = cells.iloc[evenly_spaced(np.flatnonzero(cells.notna()), _HEAD)]
    if len(cells) < _LEAST_ROWS:
        return False
    block = hashing.column_block(cells, None)
    if not block.is_text:
        return is_timestamp(block.values[:, 0]) or is_serial(Trait("", block.values[:, 0]))
    seconds = _seconds(cells, cells.astype(str))
    return seconds is not None and _span(seconds) < _MOST_YEARS * YEAR


def _span(values: np.ndarray) -> float:
    """A few values may stand for an unknown time."""
    return float(np.ptp(np.quantile(values[np.isfinite(values)], [0.05, 0.95])))


def is_serial(trait: Trait) -> bool:
    """Whether the column holds whole numbers that count rows, as no measurement does."""
    head = trait.values[:_HEAD].astype(np.float64)
    if trait.is_text or len(head) < _LEAST_ROWS or (head != np.floor(head)).any():
        return False
    if len(pd.unique(head)) < len(head) / 2:
        return False
    values = trait.values.astype(np.float64)
    steps, counts = np.unique(np.diff(values), return_counts=True)
    if names.is_id(trait.name) or counts[steps != 0].max() > len(values) / 2:
        return True
    # Independent draws that often fall side by side would fall on each other half as often.
    gaps = np.diff(np.sort(values))
    beside = np.count_nonzero(gaps == gaps[gaps > 0].min())
    return bool(beside >= 2 * _LEAST_ROWS and np.count_nonzero(gaps == 0) < beside / 20)


def _ticks(trait: Trait) -> bool:
    """Whether nearly all values repeat equally often, as the times of several series do."""
    size = len(trait.values) / trait.distinct
    if trait.distinct <= _FEW_VALUES or size < 2:
        return False
    if (
        abs(np.count_nonzero(trait.values == trait.values[len(trait.values) // 2]) - size)
        > size / 2
    ):
        return False
    sizes = np.unique(trait.values, return_counts=True)[1]
    return bool(np.bincount(sizes)[2:].max() > _NEARLY_ALL * len(sizes))


def _seconds(cells: pd.Series, head: pd.Series) -> np.ndarray | None:
    """A column's points in time, if it holds any. The day may come before or after the month."""
    if cells.dtype.kind == "m":
        return None
    # One cell may fit several forms, as `May` does.
    guessed = [form for cell in head.iloc[:_EXAMPLES] for form in _forms(cell)]
    forms = list(dict.fromkeys(["ISO8601", *guessed, *_LOG_FORMS]))
    shares = [_parsed(head, form).notna().mean() for form in forms]
    if max(shares) <= _NEARLY_ALL:
        return None
    times = _parsed(
        cells if cells.dtype.kind == "M" else cells.astype(str), forms[np.argmax(shares)]
    )
    moments = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _forms(example: str) -> Iterator[str]:
    """pandas guesses neither a year of two digits nor every hour of AM and PM, as Excel has them."""
    text, is_short = _SHORT_YEAR.subn(r"\g<1>20\2", example)
    text, has_half = _HALF_DAY.subn("", text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on each guess that it did not expect
        guesses = [guess_datetime_format(text, first) for first in (False, True)]
    for form in filter(None, guesses):
        form = form.replace("%Y", "%y", is_short).replace("%H", "%I", has_half) + " %p" * has_half
        yield from (form, form.replace("%B", "%b"))


def _parsed(cells: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(cells, format=form, errors="coerce", utc=True)


def _natural_ranks(cells: pd.Series, head: pd.Series) -> np.ndarray:
    """Each text's place if `frame_9` comes before `frame_10`."""
    if cells.dtype.kind != "m":
        cells = cells.astype(str).where(cells.notna())
        if head.str.len().nunique() > 1:
            starts = cells.str.slice(stop=_HEAD)
            cells = starts.str.replace(r"\d+", lambda found: found[0].zfill(_DIGITS), regex=True)
    return cells.rank(method="dense").to_numpy(float, na_value=np.nan)


def _calendars(columns: list[Trait]) -> Iterator[Clock]:
    """Dates whose parts are in separate columns, which show by the ranges of their values."""
    coarse = [each for each in columns if not each.is_text and 1 < each.distinct <= _FEW_VALUES]
    ranges = {each: (each.values.min(), each.values.max()) for each in coarse}
    years = [each for each, (low, high) in ranges.items() if low >= 1900 and high <= 2100]
    months = [each for each, (low, high) in ranges.items() if low >= 1 and high <= 12]
    days = [each for each, (low, high) in ranges.items() if low == 1 and 28 <= high <= 31]
    hours = [each for each, span in ranges.items() if span == (0, 23)]
    months.sort(key=lambda each: -each.distinct)
    # Without a day the ranges tell too little, so the month must be named.
    is_monthly = not days and years and np.ptp(ranges[years[0]]) < _MOST_YEARS
    named = [each for each in months if is_monthly and "month" in names.words(each.name)]
    for month in months[:_MOST_MONTHS] if days else named[:1]:
        parts = tuple(each.name for each in (*years[:1], month, *days[:1], *hours[: bool(days)]))
        day = days[0].values.astype(float) if days else 1
        some_year = 1972 if np.any((month.values == 2) & (day == 29)) else 1970
        year = years[0].values.astype(float) if years else some_year
        seconds = _from_parts(year, month.values.astype(float), day)
        seconds += hours[0].values.astype(float) * DAY / 24 if hours and days else 0
        title = ", ".join(map(repr, parts))
        yield Clock(title, seconds, is_time=not days, parts=parts, seconds=seconds)


def _unwound(columns: list[Trait], former_places: np.ndarray) -> Iterator[Clock]:
    """The time since the start of a log that keeps only the hour, or else the weekday."""
    dials = [each for each in columns if names.names_a_dial(each.name)]
    for (size, unit), dial in itertools.product(_DIALS, dials):
        if dial.distinct != size:
            continue
        order = np.argsort(former_places, kind="stable")
        steps = np.diff(dial.ranks[order], prepend=dial.ranks[order[0]]) % size
        if steps.sum() > size and np.mean(steps[steps > 0] < size / 4) > _NEARLY_ALL:
            seconds = (np.cumsum(steps) * float(unit))[np.argsort(order)]
            parts = tuple(each.name for each in dials)
            yield Clock(repr(dial.name), seconds, is_time=True, parts=parts, seconds=seconds)
            return
