"""Five sound, durable stores, with bugs that were written without knowledge of how the checker searches.

Each store exports `faults`, which maps a bug's name to what goes wrong. FAULT=name in the environment switches that bug
on. No bug shows while one process makes one call after another and nothing fails.
"""
