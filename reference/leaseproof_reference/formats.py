"""Every stored format carries its version and checksums, and is checked as it is read."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_SEAL = b', "checksum": "%08x"}'
_SEAL_LENGTH = len(_SEAL % 0)


class StoredDataError(ValueError):
    """Stored data is damaged, or is not ours to read. It has been left as it was."""


@contextmanager
def decoding(where: object) -> Iterator[None]:
    """Use this around code that parses stored bytes. An error from that code is raised as damage to `where`."""
    try:
        yield
    except StoredDataError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise StoredDataError(f"{where} is damaged: {type(error).__name__}: {error}") from error


def require_format(where: object, found: object, known: int) -> None:
    if type(found) is not int:
        raise StoredDataError(f"{where} is damaged, or belongs to another program")
    if found != known:
        raise StoredDataError(f"{where} has format {found}, and this release reads {known}; upgrade leaseproof")


def checksum(*parts: bytes) -> int:
    """The CRC-32 of the parts and their lengths. It changes whenever a single bit does."""
    crc = 0
    for part in parts:
        crc = zlib.crc32(b"%d:" % len(part), crc)
        crc = zlib.crc32(part, crc)
    return crc


def seal(record: Mapping[str, object], name: str, *, allow_nan: bool = True) -> bytes:
    """A record as JSON, with a last member `checksum` that covers every byte before it.

    The checksum also covers `name`, which says where the record belongs, so a record in the wrong place is damaged.
    """
    body = json.dumps(record, allow_nan=allow_nan).encode().removesuffix(b"}")
    return body + _SEAL % checksum(os.fsencode(name), body)


def require_seal(where: object, data: bytes, name: str) -> None:
    """Verify the checksum that `seal` gave these bytes."""
    body, found = data[:-_SEAL_LENGTH], data[-_SEAL_LENGTH:]
    if found != _SEAL % checksum(os.fsencode(name), body):
        raise StoredDataError(f"{where} is damaged: a checksum does not match")


def load_versioned(where: object, data: bytes, name: str, known: int) -> dict[str, Any]:
    """Parse a record whose `format` is `known`, and verify its checksum. Format 1 is accepted too, and has none."""
    with decoding(where):
        record: dict[str, Any] = json.loads(data)
        if record.get("format") == 1 and "checksum" not in record:
            return record
        require_format(where, record.get("format"), known)
        require_seal(where, data, name)
        del record["checksum"]
    return record
