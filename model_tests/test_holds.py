"""Hypothesis calls the reference held queue, and the spec judges every answer. To test yours, pass its module."""

from hypothesis import settings

from leaseproof import state_machine
from leaseproof_reference import holds

TestHeldQueue = state_machine("holds", holds).TestCase
TestHeldQueue.settings = settings(TestHeldQueue.settings, max_examples=20, derandomize=True)
