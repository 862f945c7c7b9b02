"""Copying a spec so that some of its functions give way to others.

A spec's functions find each other through their module's globals. So each module gets a copy, and each function a twin
that looks in that copy. Records, clauses and all other data are shared, which is why a record's method must not call a
function that a variant may replace.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
Function = Callable[..., object]
_SHARED = ("leaseproof_spec.core.", "leaseproof_spec.review", "leaseproof_spec.registry", "leaseproof_spec.authoring")
OWN = "__leaseproof_contract__"
"""Marks a user's module that holds the steps of a contract."""


def is_spec(namespace: dict[str, Any]) -> bool:
    name: str = namespace.get("__name__", "")
    return OWN in namespace or (name.startswith("leaseproof_spec.") and not name.startswith(_SHARED))


class Rewiring:
    def __init__(self, stand_ins: Iterable[tuple[object, Function]], records: Mapping[type, type]) -> None:
        """Each stand-in is called with the function that it replaces, and then with that one's arguments.

        `records` has the classes that give way to longer ones.
        """
        self._records = records
        self._stand_ins = list(stand_ins)
        self._copies: dict[int, tuple[object, Any]] = {}  # with the original, so that its id stays its own
        self._modules: dict[int, ModuleType] = {}
        self._unfilled: list[dict[str, Any]] = []

    def copy(self, value: T) -> T:
        copied: T = self._copy(value)
        while self._unfilled:
            namespace = self._unfilled.pop()
            for name, each in list(namespace.items()):
                namespace[name] = each if name.startswith("__") else self._copy(each)
        return copied

    def _copy(self, value: object) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # in case it holds itself
            self._copies[id(value)] = value, self._made_from(value)
        return self._copies[id(value)][1]

    def _module(self, namespace: dict[str, Any]) -> ModuleType:
        if id(namespace) not in self._modules:
            module = self._modules[id(namespace)] = ModuleType(namespace["__name__"])
            vars(module).update(namespace)
            self._unfilled.append(vars(module))
        return self._modules[id(namespace)]

    def _made_from(self, value: Any) -> object:
        """The value itself, if nothing in it leads to a function of a spec."""
        if isinstance(value, type) and value in self._records:
            return self._records[value]
        if type(value) in self._records:
            return self._records[type(value)](*map(self._copy, value))
        if isinstance(value, ModuleType):
            return self._module(vars(value)) if is_spec(vars(value)) else value
        if isinstance(value, MethodType) and is_dataclass(value.__self__):
            return MethodType(value.__func__, self._copy(value.__self__))
        if isinstance(value, FunctionType):
            return self._function(value) if is_spec(value.__globals__) else value
        if isinstance(value, type) and value.__bases__ == (object,) and is_spec({"__name__": value.__module__}):
            methods = {name: self._copy(each) for name, each in vars(value).items() if isinstance(each, FunctionType)}
            return type(value.__name__, (value,), methods)
        if isinstance(value, dict):
            changes = self._changes(value.items())
            return type(value)({**value, **changes}) if changes else value
        if isinstance(value, list | tuple) and self._changes(enumerate(value)):
            return getattr(type(value), "_make", type(value))(map(self._copy, value))
        if is_dataclass(value) and not isinstance(value, type):
            changes = self._changes((each.name, getattr(value, each.name)) for each in fields(value))
            return replace(value, **changes) if changes else value
        return value

    def _changes(self, parts: Iterable[tuple[T, object]]) -> dict[T, Any]:
        return {key: self._copy(part) for key, part in parts if self._copy(part) is not part}

    def _function(self, original: FunctionType) -> Function:
        namespace = vars(self._module(original.__globals__))
        cells = tuple(CellType(self._copy(cell.cell_contents)) for cell in original.__closure__ or ())
        twin = FunctionType(original.__code__, namespace, original.__name__, original.__defaults__, cells or None)
        twin.__kwdefaults__ = original.__kwdefaults__
        function: Function = twin
        for target, stand_in in self._stand_ins:
            if target is original:
                function = partial(stand_in, function)
        return function
