"""What a program's handshake or a history's head may declare about a backend."""

from collections.abc import Mapping

from leaseproof_spec.core.files import caution, caution_unknown
from leaseproof_spec.core.model import AnyContract

FLAGS = ("durable", "crossProcessSafe", "ownClock", "threadSafe", "powerSafe")


def caution_misdeclared(where: str, contract: AnyContract, declared: Mapping[str, object]) -> None:
    needed = [name for _, names in contract.terms.needs for name in names.split(" or ")]
    known = {*FLAGS, "scribbles", "opaqueValues", *needed, *contract.exported}
    caution_unknown(where, "capability", declared, known)
    for name, value in declared.items():
        is_number = name.isupper() and name in contract.exports.others
        kind, wanted = (int, "a whole number") if is_number else (bool, "true or false")
        if name in known and type(value) is not kind:
            caution(f"{where} gives {name} as {value!r:.60}, which was passed over. It must be {wanted}.")
