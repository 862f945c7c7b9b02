"""leaseproof check fencing_tokens_store.py --variant fencing_tokens.py"""

from plain_store import PlainStore


class create_mailbox_store(PlainStore):
    def claim_lease(self, scope, handle, owner, ttl_ms, now=None):
        if lease := super().claim_lease(scope, handle, owner, ttl_ms, now):
            notes = self.boxes[scope, handle].notes
            lease["token"] = notes["token"] = notes.get("token", 0) + 1
        return lease

    def ack(self, scope, handle, owner, up_to_seq, token=None):
        if token not in (None, self.boxes[scope, handle].notes.get("token")):
            return {"acked": False}
        return super().ack(scope, handle, owner, up_to_seq)
