"""The permitted readings under which a property of some design fails. `python -m tools.consequences` finds them."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from leaseproof_spec.core.terms import Reading

FILE = Path(__file__).with_suffix(".json")


@cache
def table() -> dict[str, dict[str, list[str]]]:
    """By POINT=OPTION and then by model, the properties that fail."""
    found: dict[str, dict[str, list[str]]] = json.loads(FILE.read_text())["breaks"]
    return found


def of(reading: Reading) -> Iterator[str]:
    for point, option in reading.items():
        for model, broken in table().get(choice := f"{point.name}={option}", {}).items():
            yield (
                f"The reading {choice} is permitted, but under it the design breaks"
                f" {', '.join(f'{model}.{name}' for name in broken)}."
                f" See how: leaseproof explore {model} --reading {choice}"
            )
