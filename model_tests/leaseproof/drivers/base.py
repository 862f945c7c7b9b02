"""What the drivers of all contracts share."""

import asyncio
import inspect
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypedDict

from leaseproof.drivers.boundary import UnmarkedErrors, blame_backend
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Raised
from leaseproof_spec.core.signatures import signature_of
from leaseproof_spec.core.values import PLAIN, Value, freeze


class Signature(TypedDict):
    reach: str
    required: list[str]
    optional: list[str]
    keywords: list[str]


class Interface(TypedDict):
    """A contract's exports and its table of operations."""

    factory: str | None
    fallback: str | None
    destroy: str | None
    flags: Sequence[str]
    storeFlags: Sequence[str]
    optional: list[str]
    hasFaults: bool
    operations: dict[str, Signature]


@cache
def python_name(declared: str) -> str:
    """Functions go to snake_case. Classes and constants keep their names."""
    return declared if declared[0].isupper() else re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), declared)


class Exports:
    """A target's exports, by their declared names, and the one event loop that its coroutines run on."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self._runner: asyncio.Runner | None = None

    def get(self, declared: str | None) -> Any:
        return self.names.get(python_name(declared)) if declared else None

    @property
    def unsupported(self) -> list[str]:
        names = self.get("unsupported") or []
        if not isinstance(names, list | tuple | set | frozenset) or not all(type(name) is str for name in names):
            raise TargetError(f'unsupported must be a list of names, such as ["reap"], not {names!r:.60}')
        return sorted(names)

    def supports(self, op: str) -> bool:
        return {op, python_name(op)}.isdisjoint(self.unsupported)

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
        with blame_backend:
            return self._runner.get_loop().run_until_complete(result)

    def close(self) -> None:
        if self._runner:
            self._runner.close()


_SETTLED = (type(None), int, dict, list)


class Driver:
    """One instance of a backend, on one scratch folder. It makes plain calls from the table of operations.

    An operation that needs more, such as callbacks, has a method `call_NAME` in the contract's own subclass.
    """

    store: Any = None

    def __init__(self, exports: Exports, interface: Interface, directory: str = "") -> None:
        self.exports, self.interface, self.directory = exports, interface, directory
        self.errors = UnmarkedErrors()

    def reached_as(self, reach: str) -> list[str]:
        operations = self.interface["operations"].items()
        return [op for op, signature in operations if signature["reach"] == reach and self.exports.supports(op)]

    def expects(self) -> str:
        """What to export, for the message when a target exports nothing that we know."""
        factory, fallback = self.interface["factory"], self.interface["fallback"]
        if not factory:
            return ", ".join(map(python_name, self.reached_as("function")))
        return f"{python_name(factory)}(dir)" + (f", or a class {fallback}" if fallback else "")

    def capabilities(self) -> dict[str, object] | None:
        """None if the target does not implement this contract."""
        exports, interface = self.exports, self.interface
        makers = [name for name in (interface["factory"], interface["fallback"]) if name]
        functions = [op for op in self.reached_as("function") if op not in interface["optional"]]
        if not exports.present(*makers, *functions):
            return None
        if missing := [python_name(name) for name in functions if not exports.present(name)]:
            raise TargetError(f"it needs {', '.join(missing)} as well")
        extra = ["restartServer"] if interface["hasFaults"] else []
        return {**exports.flags(*interface["flags"]), **exports.present(*interface["optional"], *extra)}

    def open(self) -> None:
        if create := self.exports.get(self.interface["factory"]):
            self.store = self.invoke(create, self.directory)
        elif fallback := self.exports.get(self.interface["fallback"]):
            with blame_backend:
                self.store = fallback()

    def invoke(self, function: Callable[..., Any], *args: object) -> Any:
        """Calls a function of the backend, and waits for its result."""
        with blame_backend:
            return self.exports.settle(function(*args))

    def examine(self) -> dict[str, bool]:
        """Capabilities that only an instance shows. Raises if the instance has the wrong shape."""
        for op in self.reached_as("method"):
            if op in self.interface["optional"] and self.exports.get(op) is None:
                continue
            signature = self.interface["operations"][op]
            required, keywords = signature["required"], list(map(python_name, signature["keywords"]))
            defaults = [*signature["optional"], *(["*", *keywords] if keywords else [])]
            written = ", ".join([*required, *(name if name == "*" else f"{name}=None" for name in defaults)])
            for args in (required, [*required, *signature["optional"]]):
                require_method(self.store, "the store", python_name(op), written, *args, **dict.fromkeys(keywords))
        return {flag: getattr(self.store, python_name(flag), None) is True for flag in self.interface["storeFlags"]}

    @property
    def is_asynchronous(self) -> bool:
        methods = [getattr(self.store, python_name(op), None) for op in self.reached_as("method")]
        functions = map(self.exports.get, self.reached_as("function"))
        return any(map(inspect.iscoroutinefunction, methods or functions))

    def call(self, op: str, args: list[Any]) -> object:
        name, signature = python_name(op), self.interface["operations"][op]
        if scripted := getattr(self, f"call_{name}", None):
            return scripted(*args)
        if signature["reach"] == "constant":
            return self.exports.get(op)
        keywords = {}
        if signature["keywords"]:
            count = len(signature["required"]) + len(signature["optional"])
            options = args[count] if len(args) > count else None
            args, keywords = args[:count], {python_name(key): value for key, value in (options or {}).items()}
        is_method = signature["reach"] == "method"
        with blame_backend:
            function = getattr(self.store, name) if is_method else self.exports.get(op)
            return function(*args, **keywords)

    def call_wait(self, ms: int) -> None:
        self.exports.settle(asyncio.sleep(ms / 1000))

    def call_reopen(self) -> None:
        self.close()
        self.open()

    def close(self) -> None:
        store, self.store = self.store, None
        if callable(getattr(store, "close", None)):
            self.invoke(store.close)

    def destroy(self) -> None:
        """Remove what the instance stored outside its folder. Also called in a process that never opened it."""
        if destroy := self.exports.get(self.interface["destroy"]):
            self.invoke(destroy, self.directory)


@cache
def driver_class(contract: str) -> type[Driver]:
    """A contract's own driver is in the file that has its name."""
    has_file = Path(__file__).with_name(f"{contract}.py").is_file()
    return getattr(has_file and import_module(f"{__package__}.{contract}"), f"{contract.title()}Driver", Driver)


def require_method(instance: object, what: str, name: str, signature: str, *args: object, **keywords: object) -> None:
    method = getattr(instance, name, None)
    if not callable(method):
        raise TargetError(f"{what} ({type(instance).__name__}) has no method {name}; add {name}({signature})")
    try:
        signature_of(method).bind(*args, **keywords)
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
            args, keywords = (*args, options), {}
    with blame_backend:
        return function(*args, **keywords)


async def awaited(result: Any) -> Any:
    """The result of a call on the backend, which may be a plain function or a coroutine."""
    with blame_backend:
        return await result if inspect.isawaitable(result) else result


async def await_call(function: Callable[..., Any], *args: object) -> Any:
    with blame_backend:
        return await awaited(function(*args))


def snapshot(given: object) -> Value:
    """Of something that the backend gave, and that may fail when it is read."""
    with blame_backend:
        return freeze(given)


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
