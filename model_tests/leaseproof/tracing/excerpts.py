"""The readable start of the bytes that a store writes or sends, so that a report can say which write it means."""

import re

EXCERPT_BYTES = 256
_UNPRINTABLE = re.compile(rb"[^\x20-\x7e\t\r\n]")
_REDIS_FRAMING = re.compile(r"[*$]\d+\r\n")
_CREDENTIAL = re.compile(r"auth|sasl|hello|login|pass|pwd|secret|token|credential|identified", re.IGNORECASE)


def readable_start(data: bytes) -> str:
    """Empty for data that is mostly binary, such as ciphertext."""
    start = data[:EXCERPT_BYTES]
    if len(_UNPRINTABLE.findall(start)) > len(start) / 3:
        return ""
    return " ".join(_UNPRINTABLE.sub(b" ", start).decode().split())


def readable_request(data: bytes) -> str:
    """For a protocol that we do not know. Empty if the request may carry a credential."""
    if data[:2] == b"\x17\x03":  # a TLS record, which is now and then printable by chance
        return ""
    if request := re.match(rb"([A-Z]+ /[^\s?]*)\S* HTTP/", data):  # every HTTP request may carry one, after its path
        return readable_start(request[1])
    text = readable_start(_REDIS_FRAMING.sub(" ", data.decode("latin-1")).encode("latin-1"))
    return "" if _CREDENTIAL.search(text) else text
