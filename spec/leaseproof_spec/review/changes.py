"""A step of a counterexample, in words: what happened, and what it changed."""

from collections.abc import Iterator, Mapping
from typing import Any

from leaseproof_spec.core.calls import Raised
from leaseproof_spec.core.values import Record
from leaseproof_spec.review.language import Event


def _fields(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, dict) and (type(value) is Record or not isinstance(value, Record)):
        return value
    return value._asdict() if hasattr(value, "_asdict") and "__str__" not in vars(type(value)) else None


def show(value: Any, *, whole: bool = False) -> str:
    """Unless `whole`, defaults are left out. A value with a `__str__` of its own speaks for itself."""
    if isinstance(value, Raised):
        return f"throws {value.code}"
    if (fields := _fields(value)) is not None:
        defaults = {} if whole else getattr(value, "_field_defaults", {})
        shown = [f"{key}: {show(item)}" for key, item in fields.items() if (key, item) not in defaults.items()]
        return "{" + ", ".join(shown) + "}"
    if type(value) in (tuple, list, frozenset):
        items = list(map(show, value))
        return "[" + ", ".join(items if type(value) is not frozenset else sorted(items)) + "]"
    return "none" if value is None else str(value).lower() if type(value) is bool else str(value) or '""'


def tell(event: Event) -> str:
    def call(name: str, *args: Any) -> str:
        return f"{name}({', '.join(map(show, args))})" if args else name

    outcome = [call(*effect) for effect in event.effects]
    if event.result is not None:
        outcome.insert(0, show(event.result))
    told = f"{event.actor}: {call(event.action, *event.args)}"
    return f"{told} -> {'; '.join(outcome)}" if outcome else told


def changes(before: Any, after: Any, path: str = "") -> Iterator[str]:
    if before == after:
        return
    old, new = _fields(before), _fields(after)
    if old is not None and new is not None:
        for key in {**old, **new}:
            yield from changes(old.get(key), new.get(key), f"{path}.{key}".removeprefix("."))
    elif type(before) is tuple is type(after) and len(before) == len(after) and _alike(before, after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from changes(*pair, f"{path}[{index}]")
    elif type(before) is tuple is type(after) and before and after[: len(before)] == before:
        yield f"{path} += {show(after[len(before) :])}"
    else:
        yield f"{path} = {show(after)}"


def _alike(before: tuple[Any, ...], after: tuple[Any, ...]) -> bool:
    """The same records in the same places, going by their first field."""
    return all(hasattr(a, "_asdict") and a[:1] == b[:1] for a, b in zip(before, after, strict=True))
