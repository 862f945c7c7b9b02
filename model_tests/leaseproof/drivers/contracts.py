"""The driver of each contract, by name."""

from collections.abc import Mapping

from leaseproof.drivers.base import Driver
from leaseproof.drivers.clearance import ClearanceDriver
from leaseproof.drivers.holds import HoldsDriver
from leaseproof.drivers.landing import LandingDriver
from leaseproof.drivers.mailbox import MailboxDriver

DRIVERS: Mapping[str, type[Driver]] = {
    "mailbox": MailboxDriver,
    "holds": HoldsDriver,
    "landing": LandingDriver,
    "clearance": ClearanceDriver,
}
FALLBACKS: Mapping[str, str] = {"createMailboxStore": "InMemoryMailboxStore"}
"""The class that is checked in the absence of a factory."""
STORE_FLAGS: Mapping[str, tuple[str, ...]] = {"mailbox": ("crossProcessSafe",)}
"""The flags that a contract reads from the store, and not from the module."""
