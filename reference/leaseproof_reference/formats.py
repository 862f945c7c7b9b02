"""Every stored format carries its version, and is checked as it is read."""

from collections.abc import Iterator
from contextlib import contextmanager


class StoredDataError(ValueError):
    """Stored data is damaged, or is not ours to read. It has been left as it was."""


@contextmanager
def decoding(where: object) -> Iterator[None]:
    """Around code that takes stored bytes apart: if it trips over them, they are damaged."""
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
