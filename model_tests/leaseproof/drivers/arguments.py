"""Turns the arguments of a call in a trace into those that a Python backend gets. The twin of arguments.mjs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, TypeAlias

from leaseproof.drivers.boundary import blame_backend
from leaseproof.drivers.interface import Signature, python_name
from leaseproof.drivers.values import awaited, snapshot

Added: TypeAlias = Mapping[str, Any]
"""Every argument that variants have added to an operation, in order. One that the call leaves out is None."""


def split_added(signature: Signature, args: list[Any]) -> tuple[list[Any], Added]:
    """Separates the arguments that the contract declares from those that variants have added after them."""
    if not signature["added"]:
        return args, {}
    count = len(signature["required"]) + len(signature["optional"])
    if signature["keywords"]:
        count += 1
    added = dict.fromkeys(signature["added"])
    added.update(zip(signature["added"], args[count:], strict=False))
    return args[:count], added


def as_options(added: Added) -> dict[str, Any]:
    """The added arguments that the call gives, for a function that ends with an object of options."""
    return {name: value for name, value in added.items() if value is not None}


def with_added(function: Callable[..., Any], added: Added) -> Callable[..., Any]:
    """The same function, with the added arguments passed after its own.

    An argument that is left out is not passed, so any that follow it have to be keywords.
    """
    if not added:
        return function
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for position, (name, value) in enumerate(added.items()):
        if value is None:
            continue
        if position == len(positional):
            positional.append(value)
        else:
            keywords[python_name(name)] = value

    def call(*args: object) -> Any:
        with blame_backend:
            return function(*args, *positional, **keywords)

    return call


def with_options(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Calls a function that ends with an object of options. It gets them as keywords, or as one dict if it wants."""
    keywords = {python_name(key): value for key, value in options.items()}
    if _takes_options_as_dict(function, len(args), keywords):
        args = (*args, options)
        keywords = {}
    with blame_backend:
        return function(*args, **keywords)


def _takes_options_as_dict(function: Callable[..., Any], positional: int, keywords: Mapping[str, Any]) -> bool:
    """Whether there is just one parameter after the positional ones, and it is not named after an option."""
    code = getattr(function, "__code__", None)
    if not code or code.co_flags & inspect.CO_VARKEYWORDS or code.co_kwonlyargcount:
        return False
    parameters = code.co_varnames[: code.co_argcount]
    if inspect.ismethod(function):
        parameters = parameters[1:]
    return len(parameters) == positional + 1 and parameters[-1] not in keywords


def call_as_declared(function: Callable[..., Any], signature: Signature, args: list[Any], added: Added) -> Any:
    """Calls a function of the backend as the table of operations describes it. The result may be a coroutine."""
    if not signature["callbacks"]:
        return _call(function, signature, args, added)
    calls: list[object] = []
    args = list(args)
    for name, position in signature["callbacks"].items():
        args[position] = _recording_callback(name, args[position], calls)
    result = _call(function, signature, args, added)
    if inspect.isawaitable(result):
        return _with_calls_when_done(result, calls)
    return {"result": result, "calls": calls}


def _call(function: Callable[..., Any], signature: Signature, args: list[Any], added: Added) -> Any:
    if not signature["keywords"]:
        with blame_backend:
            return with_added(function, added)(*args)
    count = len(signature["required"]) + len(signature["optional"])
    options = args[count] if len(args) > count else None
    keywords = {python_name(key): value for key, value in ((options or {}) | as_options(added)).items()}
    with blame_backend:
        return function(*args[:count], **keywords)


def _recording_callback(name: str, answers: Sequence[Any], calls: list[object]) -> Callable[..., Any]:
    """A function that adds its arguments to `calls`. It gives the answers in turn, and then repeats the last."""
    remaining = list(answers)

    def callback(*args: object) -> Any:
        calls.append({"name": name, "args": snapshot(args)})
        if len(remaining) > 1:
            return remaining.pop(0)
        return deepcopy(remaining[0])

    return callback


async def _with_calls_when_done(result: object, calls: list[object]) -> dict[str, object]:
    return {"result": await awaited(result), "calls": calls}
