"""A variant changes a design by standing in for functions of its spec. It gives a new contract, and patches nothing."""

from __future__ import annotations

import difflib
import os
import re
import runpy
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.signatures import signature_of
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.review import additions
from leaseproof_spec.review.additions import Arguments, Extension, NewOperation, Result, extended
from leaseproof_spec.review.amending import Current, amended
from leaseproof_spec.review.language import DesignError, Replacement, Rule
from leaseproof_spec.review.rewiring import Rewiring

T = TypeVar("T")
_CHANGES: tuple[type, ...] = (Replacement, NewOperation, Arguments, Result)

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
    additions.unnamed.clear()
    with blaming([name]):
        namespace = runpy.run_path(str(path), run_name="leaseproof_spec.variant")
    namespace |= {f"unnamed {number}": each for number, each in enumerate(additions.unnamed)}
    if not any(isinstance(value, (Rule, *_CHANGES)) for value in namespace.values()):
        raise DesignError(
            f"{name} changes nothing. It needs @replaces, @operation, @action or a property such as @always"
        )
    return namespace


class Variants:
    """They stack: each gets as its `original` what the earlier ones have made."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._written = {name: _run(name) for name in self.names}
        self._called: set[Replacement] = set()
        self.current = Current()
        self._added = {name for each in self._all(Arguments) for name in each.shapes}
        fields: dict[type, tuple[tuple[str, object], ...]] = {}
        for record, added in self._all(Extension):
            fields[record] = (*fields.get(record, ()), *added)
        stand_ins = [(each.target, self._stand_in(each)) for each in self._all(Replacement)]
        self._rewiring = Rewiring(stand_ins, {record: extended(record, added) for record, added in fields.items()})
        self._applied: dict[AnyContract, AnyContract] = {}

    def _all(self, kind: type[T]) -> list[T]:
        return all_of(kind, self._written.values())

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def anywhere(self) -> tuple[str, ...]:
        """Its names, as they work from any folder."""
        return tuple(str(Path(name).resolve()) if _is_a_file(name) else name for name in self.names)

    def _stand_in(self, replacement: Replacement) -> Callable[..., object]:
        own = () if isinstance(replacement.target, Rule) else signature_of(replacement.target).parameters
        taken = signature_of(replacement.function).parameters
        added = [name for name in taken if name in self._added and name not in own]

        def stand_in(*args: object, **keywords: object) -> object:
            self.note_called(replacement)
            keywords |= {name: self.current.values.get(name) for name in added}
            return self._rewiring.copy(replacement.function)(*args, **keywords)

        return stand_in

    def note_called(self, replacement: Replacement) -> None:
        self._called.add(replacement)

    def applied_to(self, contract: AnyContract) -> AnyContract:
        if contract not in self._applied:
            added = [each for namespace in self.namespaces() for each in namespace.values()]
            self._applied[contract] = replace(
                amended(self._rewiring.copy(contract), added, self.current), variants=self
            )
        return self._applied[contract]

    def namespaces(self) -> list[Mapping[str, object]]:
        return [self._rewiring.copy(namespace) for namespace in self._written.values()]

    def wrappers(self) -> list[tuple[Replacement, Callable[..., object]]]:
        """The replacements of actions, each with its function as rewired."""
        found = [each for each in self._all(Replacement) if isinstance(each.target, Rule)]
        return [(each, self._rewiring.copy(each.function)) for each in found]

    def rules(self) -> list[tuple[str, Rule]]:
        return [(name, rule) for name, namespace in self._written.items() for rule in all_of(Rule, [namespace])]

    def require_contracts(self, known: Collection[str]) -> None:
        """A misspelt name would otherwise add to nothing."""
        names = [each.op for each in self._all(Arguments)] + [each.op for each in self._all(Result)]
        names += [each.contract for each in self._all(NewOperation)] + [each.name for each in self._all(Clause)]
        for name in names:
            require_known(name.partition(".")[0], known, "contract")

    @property
    def replace_anything(self) -> bool:
        """Whether the relation changes, and not only what `explore` does with it."""
        changes = [each for at in self._written.values() for each in at.values() if isinstance(each, _CHANGES)]
        return any(not isinstance(getattr(each, "target", None), Rule) for each in changes)

    def unused(self, *, of_actions: bool = False) -> list[str]:
        found = []
        for name, namespace in self._written.items():
            for each in all_of(Replacement, [namespace]):
                target = each.target.function if isinstance(each.target, Rule) else each.target
                if (of_actions or not isinstance(each.target, Rule)) and each not in self._called:
                    found.append(f"{name} replaces {target.__module__}.{target.__name__}, which was never called")
        return found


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
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename) in map(Path, files)]
        if isinstance(error, DesignError) and theirs and not re.match(r".*:\d+: ", str(error)):
            raise DesignError(f"{os.path.relpath(theirs[-1].filename)}:{theirs[-1].lineno}: {error}") from error
        if not files or isinstance(error, (DesignError, *sparing)):
            raise
        shown = [] if isinstance(error, SyntaxError) else traceback.format_list(theirs or frames[-2:])
        lines = "".join([*shown, *traceback.format_exception_only(error)]).rstrip()
        raise DesignError(f"running {', '.join(files)} failed:\n{lines}") from error
