"""A key-value store."""

from leaseproof_spec.authoring import Contract, Frozen, Step, one_of

Items = Frozen[str, str]

store = Contract("store", start=Frozen())

GETS = store.clause("get", "Get gives the key's last value, or null if it has none.")
DELETES = store.clause("delete", "Delete removes a key, if it is there.")
SETS = store.clause("set", "Set stores a value under its key.")
ISOLATED = store.clause("isolated", "Replacing one key's value leaves the others alone.")
ROLLS_BACK = store.clause("rollback", "A set in a transaction that is rolled back changes nothing.")

VALUES = one_of("old", "newer", "x" * 40_000)


@store.operation(key=one_of("A", "B"))
def get(state: Items, key: str) -> Step[Items, str | None]:
    return Step(state, state.get(key), GETS)


@store.operation(key=one_of("B", "A"))
def delete(state: Items, key: str) -> Step[Items, None]:
    return Step(Frozen({other: value for other, value in state.items() if other != key}), None, DELETES)


@store.operation(key=one_of("A", "B"), value=VALUES)
def set(state: Items, key: str, value: str) -> Step[Items, None]:
    clause = ISOLATED if key in state and len(state) > 1 else SETS
    return Step(Frozen({**state, key: value}), None, clause)


@store.operation(key=one_of("A", "B"), value=VALUES)
def set_and_roll_back(state: Items, key: str, value: str) -> Step[Items, None]:
    return Step(state, None, ROLLS_BACK)
