"""The contracts: each entry point of the group `leaseproof.contracts`, and those that were loaded from files."""

import copyreg
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from leaseproof_spec.core.contract import AnyContract, Contract
from leaseproof_spec.core.defaults import complete
from leaseproof_spec.core.terms import DesignError
from leaseproof_spec.core.trial import try_out
from leaseproof_spec.review.variants import Variants, blaming, loaded

_files: dict[str, list[str]] = {}
_shipped: set[str] = set()


def _ready(contract: AnyContract) -> AnyContract:
    if not contract.is_complete:
        complete(contract)
        try_out(contract)
    return contract


@cache
def _contracts() -> dict[str, AnyContract]:
    """The one with the most clauses comes first, as it has the most to go wrong."""
    found = []
    for each in entry_points(group="leaseproof.contracts"):
        try:
            contract = each.load()
        except Exception as error:
            raise DesignError(
                f"the installed contract {each.name}, from {each.value}, does not load: {error}"
            ) from error
        found.append(_ready(contract))
        if each.module.startswith(f"{__package__}."):
            _shipped.add(contract.name)
    return {each.name: each for each in sorted(found, key=lambda each: -len(each.terms.clauses))}


def installed() -> Mapping[str, AnyContract]:
    return _contracts()


def add(own: AnyContract, file: str | None = None) -> str:
    """A file takes the place of an installed copy of itself, but not of a contract that we ship."""
    if own.name in installed() and own.name in _shipped and own is not installed()[own.name]:
        raise DesignError(f"{own.place}: there is a contract {own.name} already. Give yours another name")
    _contracts()[own.name] = _ready(own)
    own.file = file or own.file
    return own.name


def load(file: str) -> list[str]:
    """Adds the contracts that a file defines, and gives their names. A variant can then import it by its own."""
    path = Path(file).resolve()
    if path.suffix.lower() != ".py" or not path.is_file():
        raise DesignError(f"--spec takes a .py file, and there is no such file {file} in {Path.cwd()}")
    if str(path) not in _files:
        is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
        name = f"{path.stem}_contract" if is_taken else path.stem
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        sys.path.append(str(path.parent))
        with blaming([str(path)]):
            # Not from a cached file, which a quick edit can leave looking current.
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
            found = [each for each in vars(module).values() if isinstance(each, Contract)]
            if not found:
                raise DesignError(f"{file} defines no Contract. `leaseproof init contract` writes one to start from")
            _files[str(path)] = [add(each, str(path)) for each in dict.fromkeys(found)]
    return _files[str(path)]


def contract(name: str, variants: Variants | None = None) -> AnyContract:
    return variants.applied_to(installed()[name]) if variants else installed()[name]


def restored(name: str, file: str | None, variants: tuple[str, ...] | None) -> AnyContract:
    """In another process. The file comes first, since a variant may import it."""
    if file:
        load(file)
    return contract(name, loaded(variants) if variants else None)


def _by_name(contract: AnyContract) -> tuple[Any, ...]:
    """A contract holds functions that cannot be pickled, so another process loads its own."""
    return restored, (contract.name, contract.file, contract.variants.anywhere if contract.variants else None)


copyreg.pickle(Contract, _by_name)


def checkable(variants: Variants | None = None) -> dict[str, AnyContract]:
    """Those with operations. The others are designs alone."""
    return {name: contract(name, variants) for name, each in installed().items() if each.operations}
