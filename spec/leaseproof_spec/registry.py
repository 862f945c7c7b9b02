"""The contracts that are installed: each entry point of the group `leaseproof.contracts`."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points

from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.review.variants import Variants


@cache
def installed() -> Mapping[str, AnyContract]:
    """The one with the most clauses comes first, as it has the most to go wrong."""
    loaded = [each.load() for each in entry_points(group="leaseproof.contracts")]
    return {each.name: each for each in sorted(loaded, key=lambda each: -len(each.terms.clauses))}


def contract(name: str, variants: Variants | None = None) -> AnyContract:
    return variants.applied_to(installed()[name]) if variants else installed()[name]


def checkable(variants: Variants | None = None) -> dict[str, AnyContract]:
    """Those with operations. The others are designs alone."""
    return {name: contract(name, variants) for name, each in installed().items() if each.operations}
