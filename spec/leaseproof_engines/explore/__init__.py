"""Searching every state of a design, within its bounds."""
