"""Checking a spec's tables against types with msgspec, in messages that name the key."""

import functools
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec

from keras_gibbs_core.bounds import checks

T = TypeVar("T")


def build(cls: type[T], table: Mapping[str, Any], noun: str) -> T:
    """The dataclass `cls`, from a table of its fields. `noun` says what an unknown key is not."""
    kind: Any = cls
    check_table(table, field_types(kind), noun)
    try:
        return msgspec.convert(table, cls)
    except msgspec.ValidationError as error:
        raise ValueError(f"{error}.") from None


@functools.cache
def field_types(cls: Any) -> dict[str, Any]:
    return typing.get_type_hints(cls, include_extras=True)


def check_table(
    table: Mapping[str, Any], types: Mapping[str, Any], noun: str, prefix: str = ""
) -> None:
    for key, value in table.items():
        checks.one_of(key, types, noun)
        check(value, types[key], prefix + key)


def check(value: Any, kind: Any, name: str) -> None:
    """A type's `Meta(description=...)` stands in the message in place of msgspec's own words."""
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) is Literal:
        checks.one_of(value, arguments, name)  # which, unlike msgspec, suggests a spelling
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        metas = [meta for meta in arguments if isinstance(meta, msgspec.Meta) and meta.description]
        problem = f" must be {metas[0].description}" if metas else f": {error}"
        raise ValueError(f"`{name}`{problem}. Received: {value!r}.") from None
