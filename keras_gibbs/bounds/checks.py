"""Argument checks shared by the formulas. Each refuses NaN."""

import math
import numbers


def _real(value: object) -> float:
    return (
        float(value)
        if isinstance(value, numbers.Real) and not isinstance(value, bool)
        else math.nan
    )


def probability(value: float, name: str) -> float:
    if not 0 <= _real(value) <= 1:
        raise ValueError(f"`{name}` must be between 0 and 1. Received: {value!r}.")
    return float(value)


def fraction(value: float, name: str) -> float:
    if not 0 < _real(value) < 1:
        raise ValueError(f"`{name}` must be above 0 and below 1. Received: {value!r}.")
    return float(value)


def positive(value: float, name: str) -> float:
    if not 0 < _real(value) < math.inf:
        raise ValueError(f"`{name}` must be a finite number above 0. Received: {value!r}.")
    return float(value)


def non_negative(value: float, name: str) -> float:
    if not _real(value) >= 0:
        raise ValueError(f"`{name}` must be a number of at least 0. Received: {value!r}.")
    return float(value)


def count(value: object, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(
            f"`{name}` must be a whole number of at least {minimum}. Received: {value!r}."
        )
    return int(value)
