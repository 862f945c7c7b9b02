"""Chooses the bug that a store runs with."""

import os
from collections.abc import Mapping


def chosen_fault(faults: Mapping[str, str]) -> str | None:
    name = os.environ.get("FAULT") or None
    if name is not None and name not in faults:
        raise ValueError(f"FAULT={name} is not a bug of this store. Use one of: {', '.join(faults)}")
    return name
