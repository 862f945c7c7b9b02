"""leaseproof check snooze_store.py --variant snooze.py"""

from leaseproof_reference.holds.queue import HeldQueue


class SnoozingQueue(HeldQueue):
    def snooze(self, seq):
        with self._lock:
            held = self._held.get(seq)
            if held is None or held.timer is None:
                return False
            self._start_timer(held)
            return True


def create_peer_held_queue(key, *, cap=None, clock=None):
    return SnoozingQueue(key, cap, clock)
