"""Hypothesis calls the reference ledger, and the spec judges every answer. To test yours, pass its module."""

from hypothesis import settings

from leaseproof import state_machine
from leaseproof_reference import clearance

TestLedger = state_machine("clearance", clearance).TestCase
TestLedger.settings = settings(TestLedger.settings, max_examples=20, derandomize=True)
