"""A counter. Kept in a file under a lock, it gives a number twice if the lock has two holders."""

from leaseproof_spec.authoring import Contract, Step

counter = Contract("counter", start=0)

COUNTS = counter.clause("increment", "Increment gives the next number, from 1.")


@counter.operation()
def increment(state: int) -> Step[int, int]:
    return Step(state + 1, state + 1, COUNTS)
