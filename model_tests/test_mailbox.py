"""Hypothesis calls each reference mailbox, and the spec judges every answer. To test yours, change the factory."""

from hypothesis import settings

from leaseproof import state_machine
from leaseproof_reference.mailbox import FileMailboxStore, InMemoryMailboxStore, SqliteMailboxStore

TestMemory = state_machine("mailbox", lambda dir: InMemoryMailboxStore()).TestCase
TestSqlite = state_machine("mailbox", lambda dir: SqliteMailboxStore(f"{dir}/mail.db"), durable=True).TestCase
TestFiles = state_machine("mailbox", lambda dir: FileMailboxStore(dir), durable=True).TestCase

TestMemory.settings = TestSqlite.settings = TestFiles.settings = settings(
    TestMemory.settings, max_examples=10, derandomize=True
)
