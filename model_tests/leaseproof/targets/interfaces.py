"""The tables of operations, as the plain data that a driver in either language works from."""

from functools import cache

from leaseproof.drivers.base import Interface, Signature
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.table import Operation
from leaseproof_spec.core.values import UNDEFINED
from leaseproof_spec.registry import checkable
from leaseproof_spec.review.variants import Variants


def _signature(operation: Operation) -> Signature:
    shapes = operation.parameters.values()
    return {
        "reach": operation.reach,
        "required": [name for name, shape in operation.parameters.items() if not shape.fits(UNDEFINED)],
        "optional": [
            name for name, shape in operation.parameters.items() if shape.fits(UNDEFINED) and not shape.keywords
        ],
        "keywords": [keyword for shape in shapes for keyword in shape.keywords],
    }


@cache
def _interface(contract: AnyContract) -> Interface:
    exports = contract.exports
    operations = contract.operations.values()
    return {
        "factory": exports.factory,
        "fallback": exports.fallback,
        "destroy": exports.destroy,
        "flags": exports.flags,
        "storeFlags": exports.store_flags,
        "optional": [each.needs for each in operations if each.needs and each.needs not in exports.flags],
        "hasFaults": contract.terms.sharing is not None,
        "operations": {each.name: _signature(each) for each in operations},
    }


def interfaces(variants: Variants | None = None) -> dict[str, Interface]:
    return {name: _interface(contract) for name, contract in checkable(variants).items()}
