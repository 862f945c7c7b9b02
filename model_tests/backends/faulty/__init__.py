"""Stores that only a fault shows to be broken. FAULT picks one in each module, and `catalog.toml` lists them."""

import os
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def chosen(sound: T, faults: Mapping[str, T]) -> T:
    name = os.environ.get("FAULT")
    if not name:
        return sound
    if name not in faults:
        raise ValueError(f"FAULT={name} is not one of: {', '.join(faults)}")
    return faults[name]
