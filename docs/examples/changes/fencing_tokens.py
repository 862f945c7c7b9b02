"""Each grant of a lease has a token, and an ack that shows an older one is refused.

So two consumers that share an owner's name, such as a process and its successor after a restart, are told apart.
"""

from leaseproof_spec.mailbox import design, spec
from leaseproof_spec.review import Step, always, argument, clause, extends, integers, replaces, returns

extends(spec.Box, token=0)
extends(design.Client, token=0)
argument("mailbox.ack", token=integers(1, 1_000_000))

RISES = clause("mailbox.token.rises", "Each claim that gets a lease gets the box's next token, from 1.")
STALE = clause("mailbox.token.fences", "An ack with any token but the newest changes nothing.")


@replaces(spec.claim)
def claim(original, reading, box, owner, ttl, now):
    step = original(reading, box, owner, ttl, now)
    if step.outcome is None:
        return step
    return step._replace(state=step.state._replace(token=box.token + 1), also=(*step.also, RISES))


@returns("mailbox.claimLease")
def token(box):
    return box.token


@replaces(spec.ack)
def ack(original, reading, box, owner, up_to, lapsed, token):
    if token is not None and token != box.token:  # an old client gives none
        return Step(box, False, STALE)
    return original(reading, box, owner, up_to, lapsed)


# For `explore`: a consumer keeps its token, and shows it. Only whether a token is the newest matters, so each claim
# renumbers them, which keeps the states finite.


@replaces(design.claim)
def claim_and_keep_the_token(original, client, clients):
    for event, changes in original():
        if "client" in changes:
            holder = changes.pop("client")._replace(token=1)
            changes["clients"] = tuple(
                holder if each.name == holder.name else each._replace(token=0) for each in clients
            )
            changes["box"] = changes["box"]._replace(token=1)
        yield event, changes


@replaces(design.ack)
def ack_with_the_token(original, client):
    return original(token=client.token)


@always("Only the consumer that claimed last can delete mail with an ack.")
def last_claim_wins(event, box, box_after, clients):
    is_last = any(each.name == event.actor and each.token for each in clients)
    return event.action != "ack" or is_last or box_after.messages == box.messages
