"""What a function or a wrapper refers to. The model that it asks is among those things."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

_MOST_STEPS = 4
_MOST_ITEMS = 100


def reached_by(model: Any, is_wanted: Callable[[Any], bool]) -> list[Any]:
    """The wanted things within a few references of `model`. No code is run."""
    met, waiting = {id(model)}, [model]
    found: list[Any] = []
    for step in range(_MOST_STEPS):
        referred = [part for each in waiting for part in _referred(each, is_root=not step)]
        new = {id(each): each for each in referred if id(each) not in met}
        met.update(new)
        found += filter(is_wanted, new.values())
        waiting = [each for each in new.values() if not is_wanted(each)]
    return found


def _referred(thing: Any, *, is_root: bool) -> list[Any]:
    if isinstance(thing, list | tuple | dict):
        items = thing.values() if isinstance(thing, dict) else thing
        return list(items) if len(thing) <= _MOST_ITEMS else []
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if inspect.ismethod(thing):
        return [thing.__self__, thing.__func__]
    if inspect.isfunction(thing):
        variables = [*_variables(thing), *(thing.__defaults__ or ()), thing.__kwdefaults__]
        return _with_attributes(variables, set(_names(thing.__code__)))
    methods = [getattr(type(thing), name, None) for name in ("predict", "__call__")]
    is_model = is_root or any(map(inspect.isfunction, methods))
    if isinstance(thing, type | types.ModuleType) or not is_model:
        return []
    return [*methods, *getattr(thing, "__dict__", {}).values()]


def _variables(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it has no value yet
            yield cell.cell_contents
    yield from map(function.__globals__.get, _names(function.__code__))


def _with_attributes(things: list[Any], names: set[str]) -> list[Any]:
    """Also what they hold under these names, as a module or some settings may hold a model."""
    found = list(things)
    for _ in range(_MOST_STEPS):
        holders = [each for each in things if not callable(each)]
        held = [getattr(each, "__dict__", {}) for each in holders]
        things = [each[name] for each in held for name in sorted(names) if name in each]
        found += things
    return found


def _names(code: types.CodeType) -> Iterator[str]:
    """Those in its comprehensions and inner functions too."""
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)
