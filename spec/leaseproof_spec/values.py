"""The values in a spec's state, for a variant."""

from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Frozen, Record, Value

__all__ = ["FALSE", "TRUE", "UNDEFINED", "Frozen", "Record", "Value"]
