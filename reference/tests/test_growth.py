"""The file mailbox reads what a call needs, and not its whole box. `benchmarks.reference` times every store."""

import pytest

from leaseproof_reference.disk import Disk
from leaseproof_reference.mailbox import FileMailboxStore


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
    whole, disk.bytes_read = disk.bytes_read, 0
    store.ack("s", "h", "A", 1)
    assert store.reap("s", 5, max_age_ms=0) == 0
    assert disk.bytes_read < whole / 2
    assert [each["seq"] for each in store.claim_lease("s", "h", "A", 1_000, 0)["messages"]] == list(range(2, 203))
