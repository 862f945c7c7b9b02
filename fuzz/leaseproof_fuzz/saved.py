"""The phase that runs the failures which earlier runs saved."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from leaseproof_engines.formats.trace import Trace
from leaseproof_fuzz.faults.running import replay_scheduled
from leaseproof_fuzz.gaps import Gap, Reason
from leaseproof_fuzz.phases import Phase
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.faults import is_scheduled
from leaseproof_spec.core.terms import UnfitTraceError

SAVED = "saved"


def saved(files: Mapping[Path, Trace], evidence: Sequence[Trace] = ()) -> Phase:
    """`evidence` has the traces of the known failures."""
    named = [(f"the trace of the known failure {trace.clause}", trace) for trace in evidence]
    named += [(f"the saved failure {path}", trace) for path, trace in files.items()]
    distinct = {(trace.contract, *trace.calls): (name, trace) for name, trace in named}

    def play(runner: Runner, seconds: float | None) -> None:
        for name, trace in sorted(distinct.values(), key=lambda each: len(each[1].calls)):
            if runner.done:
                return
            if trace.contract == runner.contract.name and (why := _retry(runner, trace)):
                reason = Reason.REDUCED if _is_tolerated(runner, trace) else Reason.IMPOSSIBLE
                runner.results.leave_out(name, Gap(reason, why, SAVED))

    return Phase(SAVED, "the saved failures", play)


def _retry(runner: Runner, trace: Trace) -> str | None:
    """Why the trace could not be judged, if it could not."""
    if why := runner.why_unfit(trace.calls):
        return why
    try:
        if is_scheduled(trace.calls):
            for failure in replay_scheduled(runner, trace.calls):
                runner.keep(failure)
        else:
            runner.retry(trace)
    except UnfitTraceError as error:
        return str(error)
    return None


def _is_tolerated(runner: Runner, trace: Trace) -> bool:
    """Whether the run would pass even if the trace failed as it did when it was saved."""
    terms = runner.contract.terms
    cautions = list(terms.cautions)
    if terms.sharing and not runner.model.has("powerSafe"):
        cautions.append(terms.sharing.power)
    is_caution = trace.clause in [clause.name for clause in cautions]
    return trace.clause in runner.known.causes or (is_caution and not runner.options.fail_on_caution)
