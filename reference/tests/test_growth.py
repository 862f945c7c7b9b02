"""A mailbox reads what a call needs, and not all that it holds. `benchmarks.reference` times every store."""

import pytest

from leaseproof_reference.disk import Disk
from leaseproof_reference.mailbox import FileMailboxStore, SqliteMailboxStore


class Counting(Disk):
    bytes_read = 0

    def fsync(self, descriptor):
        pass

    def read(self, descriptor, offset, size=None):
        data = super().read(descriptor, offset, size)
        self.bytes_read += len(data)
        return data


@pytest.mark.parametrize("first", [1, 30_000])
def test_an_ack_of_one_and_an_idle_reap_read_little(first):
    store = FileMailboxStore("mail", disk=(disk := Counting()))
    for size in (first, *[2_000] * 200, first):
        store.append("s", "h", {"content": "x" * size, "sentAt": 5})
    store.claim_lease("s", "h", "A", 1_000, 0)
    whole = disk.bytes_read
    disk.bytes_read = 0
    store.ack("s", "h", "A", 1)
    assert store.reap("s", 5, max_age_ms=0) == 0
    assert disk.bytes_read < whole / 2
    assert [each["seq"] for each in store.claim_lease("s", "h", "A", 1_000, 0)["messages"]] == list(range(2, 203))


def sqlite_steps(size):
    """How many instructions SQLite runs for a round of calls, with this many boxes and this many messages in one."""
    message = {"content": "m", "sentAt": 5}
    steps = []
    with SqliteMailboxStore(f"{size}.db") as store:
        store._db.execute("PRAGMA synchronous = OFF")
        for number in range(size):
            store.append("s", "h", message)
            store.append("others", str(number), message)
        store.claim_lease("s", "h", "A", 1_000, 0)
        store._db.set_progress_handler(lambda: steps.append(1), 1)
        store.append("s", "h", message)
        store.claim_lease("s", "h", "B", 1_000, 0)
        store.ack("s", "h", "A", 1)
        store.release_lease("s", "h", "A")
        store.peek_count("s", "h")
        store.reap("s", 5, max_age_ms=0)
        store.append("others", "new", message)
        store.drop("others", "new")
    return len(steps)


def test_the_work_of_the_sqlite_mailbox_does_not_grow_with_its_records():
    assert 0 < sqlite_steps(300) <= sqlite_steps(3)
