"""What a module, a program's handshake or a history's head may declare about a backend."""

from collections.abc import Mapping
from difflib import get_close_matches

from leaseproof.drivers.base import python_name
from leaseproof_engines.formats.files import caution, caution_unknown
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.faults import OWN_STEPS
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.values import Record, freeze, show
from leaseproof_spec.registry import checkable

FLAGS = ("durable", "crossProcessSafe", "ownClock", "threadSafe", "powerSafe")


def caution_misdeclared(where: str, contract: AnyContract, declared: Mapping[str, object]) -> None:
    needed = [name for _, names in contract.terms.needs for name in names.split(" or ")]
    known = {*FLAGS, "scribbles", "opaqueValues", "distinguishesNull", *needed, *contract.exported}
    caution_unknown(where, "capability", declared, known)
    for name, value in declared.items():
        if name == "unsupported":
            continue
        is_number = name.isupper() and name in contract.exports.others
        kind, wanted = (int, "a whole number") if is_number else (bool, "true or false")
        if name in known and type(value) is not kind:
            caution(f"{where} gives {name} as {value!r:.60}, which was passed over. It must be {wanted}.")


def capabilities_of(contract: str, declared: Mapping[str, object]) -> Record:
    """A module has one list of unsupported operations for all its contracts. This keeps the contract's own."""
    found = Record({key: freeze(value) for key, value in declared.items()})
    names = found.get("unsupported", ())
    if not isinstance(names, tuple):
        raise TargetError(f'unsupported must be a list of names, such as ["reap"], not {show(names)}')
    every = [op for each in checkable().values() for op in each.operations if op not in (WAIT, *OWN_STEPS)]
    spelt = {python_name(op): op for op in every} | {op: op for op in every}
    for name in names:
        if not isinstance(name, str) or name not in spelt:
            close = "".join(f" Did you mean {each}?" for each in get_close_matches(str(name)[:100], spelt, n=1))
            raise TargetError(f"unsupported lists {show(name)}, which is no operation that a backend has.{close}")
    operations = checkable()[contract].operations
    own = tuple(op for op in operations if op in names or python_name(op) in names)
    if own and all(op in own for op, each in operations.items() if each.reach in ("method", "function")):
        raise TargetError(f"unsupported lists every operation of {contract}, so there is nothing to check")
    return found.put("unsupported", own) if own else found.without("unsupported")
