"""Putting a design together from its module, its variants and the user's options."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.terms import Point, reference_reading
from leaseproof_spec.review.language import Assumption, Bound, DesignError, Rule, Setup
from leaseproof_spec.review.variants import Variants, all_of, require_known


class Design:
    """A variant's rule takes the place of the design's rule of the same name."""

    def __init__(self, contract: AnyContract) -> None:
        module = contract.design
        assert module
        self.name, self.variants = contract.name, contract.variants or Variants()
        self.start: Callable[[Setup], Mapping[str, object]] = module.start
        self.points: Sequence[Point] = module.POINTS
        namespaces = [vars(module), *self.variants.namespaces()]
        self.bounds = {bound.name: bound for bound in all_of(Bound, namespaces)}
        self.assumptions = {each.name: each for each in all_of(Assumption, namespaces)}
        rules = {(rule.kind in ("action", "outline"), rule.name): rule for rule in all_of(Rule, namespaces)}.values()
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
        return Setup({**reference_reading(self.points), **choices}, values, gone, choices)

    def chosen(self, names: Iterable[str]) -> list[Rule]:
        wanted = [require_known(name.removeprefix(f"{self.name}."), self.properties, "property") for name in names]
        return [rule for name, rule in self.properties.items() if name in wanted or not wanted]
