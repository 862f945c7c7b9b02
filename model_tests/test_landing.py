"""Hypothesis calls each reference note store, and the spec judges every answer. To test yours, change the factory."""

from hypothesis import settings

from leaseproof import state_machine
from leaseproof_reference import landing

# The module has the contract's helpers, such as admitting_landings.
TestMemory = state_machine("landing", landing, create_note_store=lambda dir: landing.InMemoryNoteStore()).TestCase
TestFiles = state_machine("landing", landing, create_note_store=landing.FileNoteStore, durable=True).TestCase

TestMemory.settings = TestFiles.settings = settings(TestMemory.settings, max_examples=10, derandomize=True)
