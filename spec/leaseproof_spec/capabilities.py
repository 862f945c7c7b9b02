"""What a program's handshake or a history's head may declare about a backend."""

from collections.abc import Iterable, Mapping

from leaseproof_spec.contracts import MODELS
from leaseproof_spec.files import caution, caution_unknown

FLAGS = ("durable", "crossProcessSafe", "ownClock")
_NUMBERS = ("PEER_HELD_DECISION_MEMORY",)


def caution_misdeclared(where: str, contract: str, declared: Mapping[str, object], also: Iterable[str] = ()) -> None:
    needs = MODELS[contract].needs.values() if contract in MODELS else ()
    known = {*FLAGS, *_NUMBERS, "scribbles", *needs, *also}
    caution_unknown(where, "capability", declared, known)
    for name, value in declared.items():
        kind, wanted = (int, "a whole number") if name in _NUMBERS else (bool, "true or false")
        if name in known and type(value) is not kind:
            caution(f"{where} gives {name} as {value!r:.60}, which was passed over. It must be {wanted}.")
