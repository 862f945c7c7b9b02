"""Moves an SQL mailbox from format 1, which had no checksums, to format 2.

The caller has created the new tables, and runs all of this in one transaction that has the old tables to itself.
Rows are copied as they are. So a box whose numbering does not fit its messages is still refused afterwards, and the
other boxes stay usable.
"""

import math
import operator

from leaseproof_reference.formats import StoredDataError, decoding
from leaseproof_reference.mailbox.sql_box import Key, SqlHead, head_row, mail_row
from leaseproof_reference.mailbox.sql_directory import Directory, Query, box_name

_BATCH = 100
"""How many messages are in memory at once."""


def upgrade_from_format_1(query: Query, where: str) -> None:
    with decoding(where):
        heads = _copy_messages(query)
        for scope, handle, last_seq, owner, expires_at, leased_through in query(
            "SELECT scope, handle, last_seq, owner, expires_at, leased_through FROM boxes", ()
        ):
            head = heads.setdefault((scope, handle), SqlHead(first_seq=last_seq + 1))
            head.last_seq = operator.index(last_seq)
            if owner is not None:
                if not (isinstance(expires_at, int | float) and isinstance(leased_through, int)):
                    raise StoredDataError(f"{where} is damaged: a lease has no deadline, or no last seq")
                head.owner = owner.hex()
                head.expires_at = expires_at
                head.leased_through = leased_through
        for scope, handle in query("SELECT scope, handle FROM tombstones", ()):
            heads.setdefault((scope, handle), SqlHead()).is_tombstoned = True

        Directory(query).create(box_name(*key) for key in heads)
        for key, head in heads.items():
            query("INSERT INTO heads VALUES (?, ?, ?, ?)", head_row(key, head))
    # A process of the earlier release that is still connected must fail, and not write where nobody reads.
    for table in ("messages", "boxes", "tombstones"):
        query(f"DROP TABLE {table}", ())


def _copy_messages(query: Query) -> dict[Key, SqlHead]:
    """Gives a head for each box that has mail, with what its messages say: `first_seq` and `last_sent_at`."""
    heads: dict[Key, SqlHead] = {}
    select = "SELECT scope, handle, seq, sent_at, body FROM messages"
    order = "ORDER BY scope, handle, seq LIMIT ?"
    rows = query(f"{select} {order}", [_BATCH])
    while rows:
        values: list[object] = []
        for scope, handle, seq, sent_at, body in rows:
            head = heads.setdefault((scope, handle), SqlHead(first_seq=operator.index(seq)))
            head.last_sent_at = math.inf if sent_at is None else float(sent_at)
            values += mail_row((scope, handle), seq, body.encode() if isinstance(body, str) else body)
        query(f"INSERT INTO mail VALUES {', '.join(['(?, ?, ?, ?, ?)'] * len(rows))}", values)
        rows = query(f"{select} WHERE (scope, handle, seq) > (?, ?, ?) {order}", [*rows[-1][:3], _BATCH])
    return heads
