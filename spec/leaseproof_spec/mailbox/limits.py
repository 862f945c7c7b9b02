"""Exotic values. A backend that refuses one cleanly has a limit; one that alters it silently is wrong."""

from collections.abc import Iterator

from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.terms import Point
from leaseproof_spec.core.values import INFINITY, NON_FINITE, SURROGATE, Record, Value, strings_in
from leaseproof_spec.mailbox.spec import Box, Store, terms

_WITH_AN_OWNER = ("claimLease", "ack", "releaseLease")
LONG_NAME_BYTES = 40
LONG_TEXT_CHARACTERS = 255
LONG_CONTENT_BYTES = 16 * 1024

NUL_NAME = terms.limit("nul-in-name", "NUL in a scope, handle or owner")
SURROGATE_NAME = terms.limit("surrogate-in-name", "A lone surrogate in a scope, handle or owner")
EMPTY_NAME = terms.limit("empty-name", "An empty scope, handle or owner")
LONG_NAME = terms.limit("long-name", f"A scope, handle or owner of more than {LONG_NAME_BYTES} bytes")
NUL_TEXT = terms.limit("nul-in-text", "NUL in a message")
SURROGATE_TEXT = terms.limit("surrogate-in-text", "A lone surrogate in a message")
LONG_TEXT = terms.limit(
    "long-text", f"Content of more than 16 KiB, or another string of more than {LONG_TEXT_CHARACTERS} characters"
)
NON_FINITE_TIME = terms.limit("non-finite-sent-at", "A sentAt that is NaN or infinite")
NEGATIVE_TIME = terms.limit("negative-sent-at", "A sentAt before 1970")
INFINITE_MAX_AGE = terms.limit("infinite-max-age", "A maxAgeMs of Infinity")


def of_name(name: str) -> Iterator[Point]:
    if "\0" in name:
        yield NUL_NAME
    if SURROGATE.search(name):
        yield SURROGATE_NAME
    if not name:
        yield EMPTY_NAME
    if len(name.encode(errors="surrogatepass")) > LONG_NAME_BYTES:
        yield LONG_NAME


def of_text(value: Value) -> Iterator[Point]:
    for text in strings_in(value):
        if "\0" in text:
            yield NUL_TEXT
        if SURROGATE.search(text):
            yield SURROGATE_TEXT
        if len(text) > LONG_TEXT_CHARACTERS:
            yield LONG_TEXT


def of_message(message: Record) -> Iterator[Point]:
    content = str(message["content"])
    is_long = len(content.encode(errors="surrogatepass")) > LONG_CONTENT_BYTES
    yield from (limit for limit in of_text(content) if is_long or limit is not LONG_TEXT)
    yield from of_text(message.without("content"))
    yield from of_time(message["sentAt"])


def is_large_but_ordinary(message: Record) -> bool:
    return LONG_TEXT_CHARACTERS < len(str(message["content"])) <= LONG_CONTENT_BYTES and not any(of_message(message))


def of_time(sent_at: Value) -> Iterator[Point]:
    if sent_at in NON_FINITE:
        yield NON_FINITE_TIME
    elif isinstance(sent_at, int) and sent_at < 0:
        yield NEGATIVE_TIME


def of_call(store: Store, call: Call) -> Iterator[Point]:
    """A store that took mail under a name cannot refuse that name afterwards: the mail would be stranded."""
    if call.op == "reap":
        if not any(scope == call.args[0] and box.high for (scope, _), box in store.items()):
            yield from of_name(call.args[0])
        if (call.argument(2) or {}).get("maxAgeMs") is INFINITY:
            yield INFINITE_MAX_AGE
        return
    box = store.get(call.args[:2], Box())
    if not box.high:
        yield from of_name(call.args[0])
        yield from of_name(call.args[1])
    if call.op == "append":
        yield from of_message(call.args[2])
    elif call.op in _WITH_AN_OWNER and not (box.lease and box.lease.owner == call.args[2]):
        yield from of_name(call.args[2])
