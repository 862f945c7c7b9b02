"""The parameters of a function that a user wrote."""

import inspect
import sys
from collections.abc import Callable


def signature_of(function: Callable[..., object], *, follow_wrapped: bool = True) -> inspect.Signature:
    """It never evaluates an annotation.

    From Python 3.14, `inspect.signature` does so by default, and fails on a name that only a type checker imports.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)
    return inspect.signature(function, follow_wrapped=follow_wrapped)
