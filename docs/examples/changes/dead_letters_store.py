"""leaseproof check dead_letters_store.py --variant dead_letters.py"""

import time

from plain_store import PlainStore

LIMIT = 2


class create_mailbox_store(PlainStore):
    def claim_lease(self, scope, handle, owner, ttl_ms, now=None):
        box, now = self.boxes[scope, handle], time.time() * 1000 if now is None else now
        if not self.may_claim(box, owner, now):
            return None
        alive = [message for message in box.messages if box.notes.get(message["seq"], 0) < LIMIT]
        box.notes["dead"] = box.notes.get("dead", 0) + len(box.messages) - len(alive)
        box.notes |= {message["seq"]: box.notes.get(message["seq"], 0) + 1 for message in alive}
        box.messages = alive
        return super().claim_lease(scope, handle, owner, ttl_ms, now)

    def dead_count(self, scope, handle):
        return self.boxes[scope, handle].notes.get("dead", 0)
