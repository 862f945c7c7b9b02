"""Proving a design's invariants by induction."""
