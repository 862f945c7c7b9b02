"""Deciding whether a contract permits what a backend did."""
