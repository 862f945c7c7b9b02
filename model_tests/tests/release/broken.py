"""The store on which the release wrote its trace, known file and report."""

from leaseproof_reference import mailbox


class InMemoryMailboxStore(mailbox.InMemoryMailboxStore):
    def drop(self, scope, handle):
        pass
