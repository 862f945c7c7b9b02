"""A backend's limits as it really has them: the sizes that it accepts and refuses, and the error that it gives."""

from leaseproof_fuzz.generation import SizeProbe
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.calls import Outcome, Raised, show_outcome
from leaseproof_spec.core.terms import Point


def measure_limits(runner: Runner) -> None:
    """For each limit on size that the target has shown, find where it lies."""
    for probe in runner.generators.size_probes(runner.model):
        if runner.done or runner.results.has_new_sequential_failure:
            return
        if runner.oracle.reading[probe.limit] == "refused" and (sentence := _bisect(runner, probe)):
            runner.results.add_measurement(probe.limit, sentence)


def _bisect(runner: Runner, probe: SizeProbe) -> str | None:
    def last_outcome(size: int) -> Outcome:
        seen, _ = runner.play(runner.walk(probe.trace(size), observe=False))
        return seen[-1]

    accepted, refused = probe.sizes.start, probe.sizes.stop
    if not runner.model.admits(probe.trace(refused)) or not isinstance(error := last_outcome(refused), Raised):
        return None
    while refused - accepted > 1 and not (runner.done or runner.results.has_new_sequential_failure):
        middle = (accepted + refused) // 2
        if isinstance(outcome := last_outcome(middle), Raised):
            refused, error = middle, outcome
        else:
            accepted = middle
    return f"{probe.subject} of {accepted:,} bytes is accepted, and one of {refused:,} {show_outcome(error)}."


def describe_limit(runner: Runner, limit: Point) -> str:
    if measured := runner.results.measured_limits.get(limit):
        return " ".join(measured)
    if error := runner.results.refusals.get(limit):
        return f"{limit.question}: it {show_outcome(error)}."
    return f"{limit.question}."
