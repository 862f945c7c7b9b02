"""The traces that measure a mailbox's limits on size."""

from collections.abc import Iterator
from functools import partial

from leaseproof_fuzz.generation import SizeProbe
from leaseproof_fuzz.mailbox.script import MailboxTrace
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.mailbox.limits import (
    LONG_CONTENT_BYTES,
    LONG_NAME,
    LONG_NAME_BYTES,
    LONG_TEXT,
    LONG_TEXT_CHARACTERS,
)


def size_probes(model: AnyModel) -> Iterator[SizeProbe]:
    new = partial(MailboxTrace, model)
    names = range(LONG_NAME_BYTES, 1_101)
    texts = range(LONG_TEXT_CHARACTERS, 1_101)
    yield SizeProbe(LONG_NAME, "A scope", names, lambda size: new().on(("n" * size, "h")).send())
    yield SizeProbe(LONG_NAME, "A handle", names, lambda size: new().on(("s", "n" * size)).send())
    yield SizeProbe(LONG_NAME, "An owner", names, lambda size: new().send().claim("n" * size))
    yield SizeProbe(LONG_TEXT, "A sender's name", texts, lambda size: new().send(**{"from": "x" * size}))
    yield SizeProbe(LONG_TEXT, "A hop", texts, lambda size: new().send(hopChain=("x" * size,)))
    contents = range(LONG_CONTENT_BYTES, 1_100_000)
    yield SizeProbe(LONG_TEXT, "A message's content", contents, lambda size: new().send(content="x" * size))
