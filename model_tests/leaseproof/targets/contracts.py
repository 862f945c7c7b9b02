"""Which contracts a target is checked against."""

from collections.abc import Sequence

from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.variants import Variants


def choose_contracts(target: Target, wanted: Sequence[str], variants: Variants | None = None) -> list[AnyContract]:
    """The contracts that the user asks for, or by default all that the target implements."""
    offered = [name for name in checkable() if name in target.contracts()]
    if missing := [name for name in wanted if name not in offered]:
        raise TargetError(f"it does not implement {missing[0]}; it implements {', '.join(offered) or 'no contract'}")
    return [contract(name, variants) for name in offered if name in wanted or not wanted]
