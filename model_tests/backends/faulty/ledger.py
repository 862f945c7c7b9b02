"""The reference's ledger, with the fault that FAULT names."""

from backends.faulty import chosen
from backends.faulty.disks import NeverFlushes, SwallowsWriteErrors
from backends.shared_broken import ledger_on
from leaseproof_reference.disk import Disk

_FAULTS: dict[str, Disk] = {"write-error-swallowed": SwallowsWriteErrors(), "never-flushes": NeverFlushes()}
_exports = ledger_on(chosen(Disk(), _FAULTS))

read_origin_clearances = _exports["read_origin_clearances"]
open_origin_clearance = _exports["open_origin_clearance"]
mark_origin_clearance_tombstoned = _exports["mark_origin_clearance_tombstoned"]
settle_origin_clearance = _exports["settle_origin_clearance"]
durable = cross_process_safe = thread_safe = power_safe = True
