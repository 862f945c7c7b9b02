"""Playing a trace with faults in it, on real processes."""
