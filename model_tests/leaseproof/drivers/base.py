"""What the drivers of all contracts share."""

import asyncio
import inspect
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from leaseproof_fuzz.target import TargetError
from leaseproof_spec.calls import Raised
from leaseproof_spec.values import PLAIN

SHARING = ("durable", "crossProcessSafe")


@cache
def python_name(declared: str) -> str:
    """Functions go to snake_case. Classes and constants keep their names."""
    return declared if declared[0].isupper() else re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), declared)


class Exports:
    """A target's exports, by their declared names, and the one event loop that its coroutines run on."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self._runner: asyncio.Runner | None = None

    def get(self, declared: str) -> Any:
        return self.names.get(python_name(declared))

    def present(self, *declared: str) -> dict[str, bool]:
        return {name: True for name in declared if self.get(name) is not None}

    def flags(self, *declared: str) -> dict[str, bool]:
        for name in declared:
            if not isinstance(self.get(name), bool | None):
                raise TargetError(f"{python_name(name)} must be True or False, not {self.get(name)!r:.60}")
        return {name: True for name in declared if self.get(name)}

    def settle(self, result: Any) -> Any:
        """Plain functions are called outside the loop, so they are free to run one of their own."""
        if type(result) in _SETTLED or not inspect.isawaitable(result):
            return result
        self._runner = self._runner or asyncio.Runner()
        return self._runner.get_loop().run_until_complete(result)

    def wait(self, ms: int) -> None:
        self.settle(asyncio.sleep(ms / 1000))

    def close(self) -> None:
        if self._runner:
            self._runner.close()


_SETTLED = (type(None), int, dict, list)


class Driver(ABC):
    """One instance of a backend, on one scratch folder."""

    known_exports: ClassVar[tuple[str, ...]]
    factories: ClassVar[Mapping[str, tuple[str, ...]]]
    """The exports that may take pytest fixtures, with their own parameters. `suite` takes a function for the first."""
    expects: ClassVar[str]
    """What to export, for the message when a target exports nothing that we know."""

    def __init__(self, exports: Exports, directory: str) -> None:
        self.exports = exports
        self.directory = directory

    @property
    def store(self) -> object:
        """What the factory gave, if the contract has a store."""
        return getattr(self, "_store", None)

    @staticmethod
    @abstractmethod
    def capabilities(exports: Exports) -> dict[str, Any] | None:
        """None if the target does not implement this contract."""

    def open(self) -> None:  # noqa: B027
        pass

    def examine(self) -> dict[str, Any]:
        """Capabilities that only an instance shows. Raises if the instance has the wrong shape."""
        return {}

    @abstractmethod
    def call(self, op: str, args: list[Any]) -> Any: ...

    def close(self) -> None:  # noqa: B027
        pass

    def destroy(self) -> None:  # noqa: B027
        """Remove what the instance stored outside its folder. Also called in a process that never opened it."""


def require_method(instance: object, what: str, name: str, signature: str, *args: object, **keywords: object) -> None:
    method = getattr(instance, name, None)
    if not callable(method):
        raise TargetError(f"{what} ({type(instance).__name__}) has no method {name}; add {name}({signature})")
    try:
        inspect.signature(method).bind(*args, **keywords)
    except TypeError as error:
        raise TargetError(f"{what}'s {name} must accept ({signature}): {error}") from error
    except ValueError:
        pass  # a compiled method has no signature to check


def with_options(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """A trailing object is passed as keywords, unless the function's last parameter plainly stands for all of it."""
    keywords = {python_name(key): value for key, value in options.items()}
    code = getattr(function, "__code__", None)
    if code and not code.co_flags & inspect.CO_VARKEYWORDS and not code.co_kwonlyargcount:
        names = code.co_varnames[inspect.ismethod(function) : code.co_argcount]
        if len(names) == len(args) + 1 and names[-1] not in keywords:
            return function(*args, options)
    return function(*args, **keywords)


def raised(error: BaseException) -> Raised:
    code = getattr(error, "code", None)
    try:
        message = f"{type(error).__name__}: {error!s:.300}"
    except Exception:  # its `__str__` is the backend's code too
        message = type(error).__name__
    if isinstance(code, str):
        return Raised(str.__str__(code), message)
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return Raised(None, f"{message} ({Path(frame.f_code.co_filename).name}:{line})")


def close_instance(exports: Exports, instance: Any) -> None:
    if callable(getattr(instance, "close", None)):
        exports.settle(instance.close())


def scribble(thing: object) -> None:
    """Overwrite every list and dict in a structure, as a caller is free to."""
    pending, seen = [thing], set()
    while pending:
        part = pending.pop()
        if id(part) in seen or not isinstance(part, (dict, list, tuple)):
            continue
        seen.add(id(part))
        pending += [each for each in (part.values() if isinstance(part, dict) else part) if type(each) not in PLAIN]
        try:
            if isinstance(part, dict):
                part.update(dict.fromkeys([*part, "scribbled"], "scribbled"))
            elif isinstance(part, list):
                part[:] = ["scribbled"] * (len(part) + 1)
        except (TypeError, RuntimeError):
            pass  # a read-only result is as good as a copy
