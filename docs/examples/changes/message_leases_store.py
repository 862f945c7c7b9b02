"""leaseproof check message_leases_store.py --variant message_leases.py"""

import copy

from plain_store import PlainStore

FREE = (None, 0)


class create_mailbox_store(PlainStore):
    """A box's notes have the holder and the deadline of each seq."""

    def claim_lease(self, scope, handle, owner, ttl_ms, now=0):
        box, taken = self.boxes[scope, handle], []
        for message in box.messages:
            holder, until = box.notes.get(message["seq"], FREE)
            if holder in (None, owner) or until <= now:
                box.notes[message["seq"]] = owner, now + ttl_ms
                taken.append(message)
        return {"messages": copy.deepcopy(taken), "maxSeq": taken[-1]["seq"]} if taken else None

    def ack(self, scope, handle, owner, up_to_seq):
        box = self.boxes[scope, handle]
        before = box.messages
        box.messages = [m for m in before if box.notes.get(m["seq"], FREE)[0] != owner or m["seq"] > up_to_seq]
        return {"acked": len(box.messages) < len(before)}

    def release_lease(self, scope, handle, owner):
        box = self.boxes[scope, handle]
        box.notes = {seq: lease for seq, lease in box.notes.items() if lease[0] != owner}
