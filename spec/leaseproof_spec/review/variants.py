"""A variant changes a design by standing in for functions of its spec. It gives a new contract, and patches nothing."""

from __future__ import annotations

import difflib
import runpy
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.review.language import DesignError, Replacement, Rule
from leaseproof_spec.review.rewiring import Rewiring

T = TypeVar("T")

SHIPPED = {path.stem.replace("_", "-"): path for path in sorted(Path(__file__).parents[1].glob("variants/[a-z]*.py"))}


def require_known(name: str, known: Collection[str], what: str) -> str:
    if name not in known:
        advice = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, known, n=1))
        raise DesignError(f"there is no {what} {name}.{advice} Choose from: {', '.join(known) or 'none'}")
    return name


def all_of(kind: type[T], namespaces: Iterable[Mapping[str, object]]) -> list[T]:
    return [value for namespace in namespaces for value in namespace.values() if isinstance(value, kind)]


def _is_a_file(variant: str) -> bool:
    return variant.lower().endswith(".py")


def _run(name: str) -> Mapping[str, object]:
    path = Path(name) if _is_a_file(name) else SHIPPED[require_known(name, SHIPPED, "variant")]
    if not path.is_file():
        raise DesignError(f"there is no file {name} in {Path.cwd()}")
    with blaming([name]):
        namespace = runpy.run_path(str(path), run_name="leaseproof_spec.variant")
    if not any(isinstance(value, Rule | Replacement) for value in namespace.values()):
        raise DesignError(f"{name} changes nothing. It needs @replaces, @action or a property such as @always")
    return namespace


class Variants:
    """They stack: each gets as its `original` what the earlier ones have made."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._written = {name: _run(name) for name in self.names}
        self._called: set[Replacement] = set()
        stand_ins = [
            (each.target, partial(self._stand_in, each)) for each in all_of(Replacement, self._written.values())
        ]
        self._rewiring = Rewiring(stand_ins)

    def __bool__(self) -> bool:
        return bool(self.names)

    def __reduce__(self) -> tuple[object, ...]:
        return loaded, (tuple(str(Path(name).resolve()) if _is_a_file(name) else name for name in self.names),)

    def _stand_in(self, replacement: Replacement, *args: object, **keywords: object) -> object:
        self._called.add(replacement)
        return self._rewiring.copy(replacement.function)(*args, **keywords)

    def applied_to(self, contract: AnyContract) -> AnyContract:
        return replace(self._rewiring.copy(contract), variants=self)

    def namespaces(self) -> list[Mapping[str, object]]:
        return [self._rewiring.copy(namespace) for namespace in self._written.values()]

    def rules(self) -> list[tuple[str, Rule]]:
        return [(name, rule) for name, namespace in self._written.items() for rule in all_of(Rule, [namespace])]

    @property
    def replace_anything(self) -> bool:
        return bool(all_of(Replacement, self._written.values()))

    def unused(self) -> list[str]:
        return [
            f"{name} replaces {each.target.__module__}.{each.target.__name__}, which was never called"
            for name, namespace in self._written.items()
            for each in all_of(Replacement, [namespace])
            if each not in self._called
        ]


@cache
def loaded(names: tuple[str, ...]) -> Variants:
    return Variants(names)


@contextmanager
def blaming(variants: Iterable[str], *sparing: type[Exception]) -> Iterator[None]:
    """With a user's file in play, an exception is most likely its doing."""
    files = [name for name in variants if _is_a_file(name)]
    try:
        yield
    except (Exception, SystemExit) as error:
        if not files or isinstance(error, (DesignError, *sparing)):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename) in map(Path, files)]
        shown = [] if isinstance(error, SyntaxError) else traceback.format_list(theirs or frames[-2:])
        lines = "".join([*shown, *traceback.format_exception_only(error)]).rstrip()
        raise DesignError(f"running {', '.join(files)} failed:\n{lines}") from error
