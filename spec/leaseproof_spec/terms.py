"""For annotating a variant."""

from leaseproof_spec.core.terms import Clause, Point, Reading, Step

__all__ = ["Clause", "Point", "Reading", "Step"]
