"""What a report says about the cause of a failure."""

SHARED = """
    from leaseproof_reference.mailbox import SqliteMailboxStore

    def create_mailbox_store(dir):
        return SqliteMailboxStore("mail.db")
"""
QUICK = ("--budget", "0", "--fail-fast")
HINT = "A fresh case is not empty"


def test_a_store_that_ignores_its_folder_is_told_so_every_time(leaseproof, write):
    store = write("store.py", SHARED)
    first = leaseproof("check", store, *QUICK)
    from_saved = leaseproof("check", store, *QUICK)
    replayed = leaseproof("replay", first.json["violations"][0]["trace"], "--target", store)
    assert [(run.status, run.text.count(HINT)) for run in (first, from_saved, replayed)] == [(1, 1)] * 3


def test_a_store_that_only_seems_to_have_old_mail_gets_no_hint(leaseproof, python_store):
    store = python_store("""
        def append(self, *args):
            return super().append(*args) + 7
    """)
    result = leaseproof("check", store, *QUICK)
    assert result.clauses == ["mailbox.seq.starts-at-one"]
    assert HINT not in result.text
