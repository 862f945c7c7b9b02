"""A first-in, first-out queue."""

from leaseproof_spec.authoring import Contract, Step, one_of

Items = tuple[str, ...]

fifo = Contract("fifo", start=())

COUNTS = fifo.clause("size", "Size counts the items that are not finished.")
PUTS = fifo.clause("put", "Put adds an item at the end.")
GETS = fifo.clause("get", "Get gives the oldest item, which stays until it is finished.")
FINISHES = fifo.clause("finish", "Finish removes the oldest item and gives it.")


@fifo.operation()
def size(state: Items) -> Step[Items, int]:
    return Step(state, len(state), COUNTS)


@fifo.operation(item=one_of("a", "b", "c"))
def put(state: Items, item: str) -> Step[Items, None]:
    return Step((*state, item), None, PUTS)


@fifo.operation()
def get(state: Items) -> Step[Items, str | None]:
    return Step(state, state[0] if state else None, GETS)


@fifo.operation()
def finish(state: Items) -> Step[Items, str | None]:
    return Step(state[1:], state[0] if state else None, FINISHES)
