"""Checks that take several OS processes: kills and races."""
