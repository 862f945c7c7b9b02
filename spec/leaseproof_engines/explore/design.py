"""Putting a design together from its module, its variants and the user's options."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.signatures import signature_of
from leaseproof_spec.core.terms import Point, reference_reading
from leaseproof_spec.review.additions import NewOperation, Variable, Waiver
from leaseproof_spec.review.language import (
    FAIRNESS,
    PROPERTIES,
    Assumption,
    Bound,
    DesignError,
    Moves,
    Replacement,
    Rule,
    Setup,
)
from leaseproof_spec.review.variants import Variants, all_of, require_known


@dataclass(frozen=True, eq=False)
class _Wrapped:
    """An action that a variant has replaced. `original(NAME=value)` gives its moves, with any added arguments."""

    base: Rule
    replacement: Replacement
    function: Callable[..., Any]
    variants: Variants

    @property
    def __name__(self) -> str:
        return self.base.function.__name__

    @cached_property
    def _own(self) -> tuple[str, ...]:
        return tuple(signature_of(self.function).parameters)[1:]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.base.parameters, *self._own]))

    def __call__(self, *values: object) -> Moves:
        scope = dict(zip(self.variables, values, strict=True))

        def original(**arguments: object) -> list[Any]:
            with self.variants.current.given({**self.variants.current.values, **arguments}):
                return list(self.base.call(scope))

        self.variants.note_called(self.replacement)
        yield from self.function(original, *(scope[name] for name in self._own))


class Design:
    """A variant's rule takes the place of the design's rule of the same name."""

    def __init__(self, contract: AnyContract) -> None:
        module = contract.design
        assert module
        self.name, self.variants = contract.name, contract.variants or Variants()
        self.file = contract.file
        self.points: Sequence[Point] = module.POINTS
        self.horizon: Bound | None = getattr(module, "HORIZON", None)
        """For a design whose states have no end, the bound on the length of a run."""
        written = self.variants.namespaces()
        namespaces = [vars(module), *written]
        self._start: Callable[[Setup], Mapping[str, object]] = module.start
        self._variables = {
            name: each.start for at in written for name, each in at.items() if isinstance(each, Variable)
        }
        self.bounds = {bound.name: bound for bound in all_of(Bound, namespaces)}
        self.assumptions = {each.name: each for each in all_of(Assumption, namespaces)}
        rules = all_of(Rule, namespaces)
        self.fairness = {rule.name: rule for rule in rules if rule.kind in FAIRNESS}
        self.outline = [rule for rule in rules if rule.kind == "outline"][-1]
        self.properties = {rule.name: rule for rule in rules if rule.kind in PROPERTIES}
        self.waived = {each.name: each.why for each in all_of(Waiver, written)}
        for name in self.waived:
            del self.properties[require_known(name, self.properties, "property")]
        actions = {rule.name: rule for rule in rules if rule.kind == "action"}
        for added in all_of(NewOperation, written):
            if added.contract == contract.name and (name := added.plain.name.replace("_", "-")) not in actions:
                if not contract.focus.variable:
                    raise added.plain.error(f"to explore it, also write an @action for {contract.name} of that name")
                actions[name] = added.plain.action(contract.focus.variable, has_time=bool(self.horizon))
        for replacement, function in self.variants.wrappers():
            target = replacement.target
            assert isinstance(target, Rule)
            if target.name in actions and target.function.__module__ == module.__name__:
                actions[target.name] = Rule(
                    "action", _Wrapped(actions[target.name], replacement, function, self.variants)
                )
        self.actions = list(actions.values())

    def start(self, setup: Setup) -> Mapping[str, object]:
        own = self._start(setup)
        if taken := own.keys() & self._variables.keys():
            raise DesignError(f"{self.name} has a variable {min(taken)} already")
        return {**own, **self._variables}

    def setup(self, bounds: Iterable[str] = (), dropped: Iterable[str] = (), readings: Iterable[str] = ()) -> Setup:
        """Bounds and readings are written NAME=VALUE."""
        values = {name: bound.default for name, bound in self.bounds.items()}
        for name, _, value in (given.partition("=") for given in bounds):
            bound = self.bounds[require_known(name, self.bounds, "bound")]
            if value not in map(str, range(bound.least, bound.most + 1)):
                raise DesignError(f"write --bound {name}=N, with N from {bound.least} to {bound.most}")
            values[name] = int(value)
        for name, bound in self.bounds.items():
            bound.value = values[name]
        points = {point.name.partition(".")[2]: point for point in self.points if not point.is_limit}
        short = {point.name: name for name, point in points.items()}
        choices = {}
        for name, _, option in (given.partition("=") for given in readings):
            point = points[require_known(short.get(name, name), points, "reading")]
            if option not in point.options:
                raise DesignError(f"write --reading {name}=OPTION, with one of: {', '.join(point.options)}")
            choices[point] = option
        gone = frozenset(require_known(name, [*self.assumptions, *self.fairness], "assumption") for name in dropped)
        return Setup({**reference_reading(self.points), **choices}, values, gone, choices)

    def chosen(self, names: Iterable[str]) -> list[Rule]:
        wanted = [require_known(name.removeprefix(f"{self.name}."), self.properties, "property") for name in names]
        return [rule for name, rule in self.properties.items() if name in wanted or not wanted]
