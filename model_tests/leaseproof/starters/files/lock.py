"""A lock that expires, with a fencing token for each grant."""

from typing import NamedTuple

from leaseproof_spec.authoring import Contract, Step, clock, integers, names


class Lock(NamedTuple):
    holder: str | None = None
    until: int = 0
    token: int = 0


lock = Contract("lock", start=Lock())

EXCLUSIVE = lock.clause("exclusive", "While the lock is held, acquire gives null.")
TOKEN_RISES = lock.clause("token-rises", "Each grant has the next token, from 1.")
FREES = lock.clause("release.frees", "The holder's release frees the lock, and gives true.")
FENCED = lock.clause("release.fenced", "Anyone else's release changes nothing, and gives false.")


@lock.operation(owner=names(2), ttl=integers(1, 5), now=clock())
def acquire(state: Lock, owner: str, ttl: int, now: int) -> Step[Lock, int | None]:
    if state.holder is not None and now < state.until:
        return Step(state, None, EXCLUSIVE)
    return Step(Lock(owner, now + ttl, state.token + 1), state.token + 1, TOKEN_RISES)


@lock.operation(owner=names(2))
def release(state: Lock, owner: str) -> Step[Lock, bool]:
    if state.holder != owner:
        return Step(state, False, FENCED)
    return Step(state._replace(holder=None), True, FREES)


@lock.always("A token is given out once.")
def token_once(state: Lock, state_after: Lock) -> bool:
    is_granted = state_after.holder is not None and state_after != state
    return state_after.token > state.token if is_granted else state_after.token == state.token
