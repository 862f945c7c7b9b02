"""An experiment that shows whether a fresh case starts empty.

One case is given text that no run has used before. If the next case gives it back, they share their data: a backend
that is merely broken could not know it.
"""

from collections.abc import Sequence
from uuid import uuid4

from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_fuzz.causes import strings_given
from leaseproof_fuzz.generation import UNPREDICTABLE, Generators, Walk
from leaseproof_fuzz.parts import parts, replaced
from leaseproof_fuzz.shrink import without
from leaseproof_fuzz.target import Target, run_trace
from leaseproof_spec.core.calls import Call, waits
from leaseproof_spec.core.model import AnyModel

LEAK = (
    "A fresh case is not empty: it gave back data from the case before, which can break any clause. Instances share a"
    " database, a file or module-level state. Keep all of a case's data under the folder (`dir`) that it is given, or"
    " in a database or schema named after it, or in the instance itself. Then check again."
)


def leaks(generators: Generators, target: Target, oracle: Oracle) -> bool:
    """The first case is a probe up to a call that stores text. The second is the whole probe without that call."""
    model, tag = oracle.model, uuid4().hex[:8]
    for probe in generators.probes(model):
        if waits(probe) or not model.admits(probe) or Walk(model, oracle.reading, probe).state == model.contract.start:
            continue
        walk = Walk(model, oracle.reading, _tagged(model, probe, tag))
        generators.observe(walk)
        for index in range(len(probe)):
            rest = without(walk.calls, {index})
            secrets = {text for text in strings_given(walk.calls) - strings_given(rest) if tag in text}
            is_stored = _holds_any(walk.path[index].state, secrets)
            if is_stored and UNPREDICTABLE not in Walk(model, oracle.reading, rest).predicted:
                run_trace(target, model.contract.name, walk.calls[: index + 1])
                return _holds_any(run_trace(target, model.contract.name, rest), secrets)
    return False


def _tagged(model: AnyModel, trace: Sequence[Call], tag: str) -> list[Call]:
    """New names too, so that what earlier cases left, such as a lease, is not in the way."""
    calls = list(trace)
    for index, call in enumerate(trace):
        for path, value in parts(call.args):
            if isinstance(value, str):
                tagged = calls[index]._replace(args=replaced(calls[index].args, path, value + tag))
                if model.admits([*calls[:index], tagged]):
                    calls[index] = tagged
    return calls


def _holds_any(data: object, secrets: set[str]) -> bool:
    return any(secret in repr(data) for secret in secrets)
