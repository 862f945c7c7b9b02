"""Putting a design together from its module, its variants and the user's options."""

from __future__ import annotations

import difflib
import runpy
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from leaseproof_spec.review.language import Assumption, Bound, Chosen, DesignError, Replacement, Rule, Setup
from leaseproof_spec.terms import Point

T = TypeVar("T")

SHIPPED = {path.stem.replace("_", "-"): path for path in sorted(Path(__file__).parents[1].glob("variants/[a-z]*.py"))}


def require_known(name: str, known: Collection[str], what: str) -> str:
    if name not in known:
        advice = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, known, n=1))
        raise DesignError(f"there is no {what} {name}.{advice} Choose from: {', '.join(known) or 'none'}")
    return name


def _is_a_file(variant: str) -> bool:
    return variant.lower().endswith(".py")


def _all(kind: type[T], namespaces: Iterable[Mapping[str, Any]]) -> list[T]:
    return [value for namespace in namespaces for value in namespace.values() if isinstance(value, kind)]


@dataclass
class Variants:
    namespaces: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    called: set[Replacement] = field(default_factory=set)

    @staticmethod
    def load(names: Iterable[str]) -> Variants:
        variants = Variants()
        for name in names:
            path = Path(name) if _is_a_file(name) else SHIPPED[require_known(name, SHIPPED, "variant")]
            if not path.is_file():
                raise DesignError(f"there is no file {name} in {Path.cwd()}")
            with blaming([name]):
                variants.namespaces[name] = runpy.run_path(str(path))
            if not any(isinstance(value, Rule | Replacement) for value in variants.namespaces[name].values()):
                raise DesignError(f"{name} changes nothing. It needs @replaces, @action or a property such as @always")
        return variants

    def rules(self) -> list[tuple[str, Rule]]:
        return [(name, rule) for name, namespace in self.namespaces.items() for rule in _all(Rule, [namespace])]

    def unused(self) -> list[str]:
        return [
            f"{name} replaces {each.target.__module__}.{each.target.__name__}, which was never called"
            for name, namespace in self.namespaces.items()
            for each in _all(Replacement, [namespace])
            if each not in self.called
        ]

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """A spec's functions find each other through their module, so that is where a replacement goes."""
        undo = []
        try:
            for each in _all(Replacement, self.namespaces.values()):
                module, name = sys.modules[each.target.__module__], each.target.__name__
                undo.append((module, name, getattr(module, name)))
                setattr(module, name, self._standing_in(each, getattr(module, name)))
            with blaming(self.namespaces):
                yield
        finally:
            for module, name, original in reversed(undo):
                setattr(module, name, original)

    def _standing_in(self, replacement: Replacement, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)  # a variant that is loaded later finds its place by the name
        def stand_in(*args: Any, **keywords: Any) -> Any:
            self.called.add(replacement)
            return replacement.function(original, *args, **keywords)

        return stand_in


@contextmanager
def blaming(variants: Iterable[str]) -> Iterator[None]:
    """With a user's file in play, an exception is most likely its doing."""
    files = [name for name in variants if _is_a_file(name)]
    try:
        yield
    except DesignError:
        raise
    except (Exception, SystemExit) as error:
        if not files:
            raise
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename) in map(Path, files)]
        shown = [] if isinstance(error, SyntaxError) else traceback.format_list(theirs or frames[-2:])
        lines = "".join([*shown, *traceback.format_exception_only(error)]).rstrip()
        raise DesignError(f"running {', '.join(files)} failed:\n{lines}") from error


class Design:
    """A variant's rule takes the place of the design's rule of the same name."""

    def __init__(self, name: str, module: ModuleType, variants: Variants | None = None) -> None:
        self.name, self.variants = name, variants or Variants()
        self.start: Callable[[Setup], Mapping[str, Any]] = module.start
        self.points: Sequence[Point] = module.POINTS
        namespaces = [vars(module), *self.variants.namespaces.values()]
        self.bounds = {bound.name: bound for bound in _all(Bound, namespaces)}
        self.assumptions = {each.name: each for each in _all(Assumption, namespaces)}
        rules = {(rule.kind in ("action", "outline"), rule.name): rule for rule in _all(Rule, namespaces)}.values()
        self.actions = [rule for rule in rules if rule.kind == "action"]
        self.outline = next(rule for rule in rules if rule.kind == "outline")
        self.properties = {rule.name: rule for rule in rules if rule.kind not in ("action", "outline")}

    def setup(self, bounds: Iterable[str] = (), dropped: Iterable[str] = (), readings: Iterable[str] = ()) -> Setup:
        """Bounds and readings are written NAME=VALUE."""
        values = {name: bound.default for name, bound in self.bounds.items()}
        for name, _, value in (given.partition("=") for given in bounds):
            bound = self.bounds[require_known(name, self.bounds, "bound")]
            if value not in map(str, range(bound.least, bound.most + 1)):
                raise DesignError(f"write --bound {name}=N, with N from {bound.least} to {bound.most}")
            values[name] = int(value)
        points = {point.name.partition(".")[2]: point for point in self.points if not point.is_limit}
        short = {point.name: name for name, point in points.items()}
        choices = {}
        for name, _, option in (given.partition("=") for given in readings):
            point = points[require_known(short.get(name, name), points, "reading")]
            if option not in point.options:
                raise DesignError(f"write --reading {name}=OPTION, with one of: {', '.join(point.options)}")
            choices[point] = option
        gone = frozenset(require_known(name, self.assumptions, "assumption") for name in dropped)
        return Setup(Chosen(self.points, choices), values, gone)

    def chosen(self, names: Iterable[str]) -> list[Rule]:
        wanted = [require_known(name.removeprefix(f"{self.name}."), self.properties, "property") for name in names]
        return [rule for name, rule in self.properties.items() if name in wanted or not wanted]
