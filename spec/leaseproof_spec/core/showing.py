"""States and steps of a design, in words: what happened, and what it changed."""

from collections.abc import Iterator, Mapping
from typing import Any

from leaseproof_spec.core.calls import Raised
from leaseproof_spec.core.language import Event
from leaseproof_spec.core.values import Record


def _fields(value: Any) -> Mapping[str, Any] | None:
    """None for a value that has no fields, or that has a `__str__` of its own."""
    if isinstance(value, dict) and (type(value) is Record or not isinstance(value, Record)):
        return value
    return value._asdict() if hasattr(value, "_asdict") and "__str__" not in vars(type(value)) else None


def show_state(value: Any, *, whole: bool = False) -> str:
    """Unless `whole`, the fields that have their default are left out."""
    if isinstance(value, Raised):
        return f"throws {value.code}"
    if (fields := _fields(value)) is not None:
        defaults = {} if whole else getattr(value, "_field_defaults", {})
        shown = [f"{key}: {show_state(item)}" for key, item in fields.items() if (key, item) not in defaults.items()]
        return "{" + ", ".join(shown) + "}"
    if type(value) in (tuple, list, frozenset):
        items = list(map(show_state, value))
        return "[" + ", ".join(items if type(value) is not frozenset else sorted(items)) + "]"
    if value is None or type(value) is bool:
        return str(value).lower()
    return str(value) or '""'


def show_event(event: Event) -> str:
    def call(name: str, *args: Any) -> str:
        return f"{name}({', '.join(map(show_state, args))})" if args else name

    outcome = [call(*effect) for effect in event.effects]
    if event.result is not None:
        outcome.insert(0, show_state(event.result))
    added = [f"{name}={show_state(value)}" for name, value in event.added]
    shown = f"{event.actor}: {call(event.action, *event.args, *added)}"
    return f"{shown} -> {'; '.join(outcome)}" if outcome else shown


def changes(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """Each difference between two states, as an assignment."""
    if before == after:
        return
    old, new = _fields(before), _fields(after)
    are_tuples = type(before) is tuple and type(after) is tuple
    if old is not None and new is not None:
        for key in {**old, **new}:
            yield from changes(old.get(key), new.get(key), f"{path}.{key}".removeprefix("."))
    elif are_tuples and len(before) == len(after) and _have_same_records(before, after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from changes(*pair, f"{path}[{index}]")
    elif are_tuples and before and after[: len(before)] == before:
        yield f"{path} += {show_state(after[len(before) :])}"
    else:
        yield f"{path} = {show_state(after)}"


def _have_same_records(before: tuple[Any, ...], after: tuple[Any, ...]) -> bool:
    """Whether the same records stand in the same places, going by their first field."""
    return all(hasattr(a, "_asdict") and a[:1] == b[:1] for a, b in zip(before, after, strict=True))
