"""Works out which of a module's exports are checked, and warns of those that seem meant to be checked and are not.

The input is the list of exports that the host makes with `drivers/describe.py` or `drivers/describe.mjs`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from leaseproof.drivers.interface import python_name
from leaseproof.targets.declarations import FLAGS
from leaseproof_fuzz.target import Origin
from leaseproof_spec.registry import checkable

_FACTORY_LIKE = re.compile(r"(?i)(create|make|build|open|new|get).*store|.*factory")
_UNSET = ("false", "none")


def _is_typo(typed: str, real: str) -> bool:
    """Whether the names differ only in case, underscores and a letter or two. A private name is never a typo."""
    if typed == real or typed.startswith("_"):
        return False
    one, other = (name.replace("_", "").lower() for name in (typed, real))
    return abs(len(one) - len(other)) <= 2 and SequenceMatcher(None, one, other).ratio() >= 0.85


def _typo_warnings(where: str, kinds: Mapping[str, str], wanted: Collection[str]) -> Iterator[str]:
    """`kinds` has the kind of value under each name that is defined, and `wanted` the names that we look for."""
    for typed, kind in kinds.items():
        if typed in wanted:
            continue
        for real in wanted:
            # If the real name is defined too, a similar one is probably its helper, unless it is a flag set to true.
            is_helper = real in kinds and kind != "true"
            if not is_helper and _is_typo(typed, real):
                yield f"The {where}'s {typed} was passed over. Did you mean {real}?"


class Description:
    """What a module exports, and what members its store has."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._spell = python_name if data["language"] == "python" else str
        """Turns a name from a contract into the module's language: camelCase, or snake_case for Python."""
        self._is_module = data["isModule"]
        self._store = data.get("store") or {}
        self._kinds = {name: each["kind"] for name, each in data["exports"].items() if each["kind"] != "none"}
        self._files = {name: each["file"] for name, each in data["exports"].items() if each["file"] is not None}

    def _names_read_by(self, contracts: Iterable[str]) -> list[str]:
        """The exports that these contracts look for. A fallback class counts only if its factory is missing."""
        fallbacks: list[str] = []
        declared: list[str] = []
        for name in contracts:
            contract = checkable()[name]
            exports = contract.exports
            if exports.fallback and self._spell(exports.factory or "") not in self._kinds:
                fallbacks.append(exports.fallback)
            declared += contract.exported
        return list(dict.fromkeys(map(self._spell, fallbacks + declared)))

    def origins(self, contract: str) -> list[Origin]:
        """Each export that is checked for this contract, and the store's class, with the file that defines it."""
        names = [name for name in self._names_read_by([contract]) if name in self._files]
        origins = [Origin(name, _short_path(self._files[name])) for name in names]
        if self._store.get("name") and self._store["name"] not in names:
            origins.append(Origin(self._store["name"], _short_path(self._store["file"]), "store"))
        return origins

    def typo_warnings(self) -> Iterator[str]:
        return _typo_warnings("module", self._kinds, self._names_read_by(checkable()))

    def cautions(self, contract: str, capabilities: Mapping[str, object], offered: Collection[str]) -> Iterator[str]:
        """`offered` has all the contracts that the module implements."""
        yield from self.typo_warnings()
        yield from self._wrong_code_warnings(contract)
        yield from self._flag_warnings(contract, capabilities)
        read = self._names_read_by(offered)
        for name in offered:
            if name in checkable():
                read += map(self._spell, checkable()[name].exports.store_flags)
        unused = [name for name in self._names_read_by(checkable()) if name not in read and self._is_set(name)]
        if unused:
            yield f"Passed over, as the module implements no contract that reads them: {', '.join(unused)}."

    def _is_set(self, name: str) -> bool:
        return self._kinds.get(name, "none") not in _UNSET

    def _wrong_code_warnings(self, contract: str) -> Iterator[str]:
        """Warn if we may be checking something that the module only imports.

        An imported name counts as an export. So if the user misnames their factory, we fall back on an imported class.
        """
        used = [name for name in self._names_read_by([contract]) if name in self._files]
        exports = checkable()[contract].exports
        if exports.factory:
            factory = self._spell(exports.factory)
            fallback = exports.fallback
            used = [name for name in used if name in (factory, fallback)] or used
            if fallback in used:
                for name in self._possible_factories(factory):
                    yield f"{fallback} is checked, and {name} is not called. If that is the factory, name it {factory}."
        if self._is_module and used and all("leaseproof_reference" in Path(self._files[name]).parts for name in used):
            yield f"For {contract}, this checks leaseproof's own reference, and not your code: {', '.join(used)}."

    def _possible_factories(self, factory: str) -> Iterator[str]:
        """The unused exports that are named like a factory. A typo of its name has a warning of its own."""
        known = self._names_read_by(checkable())
        for name in self._files:
            if name not in known and _FACTORY_LIKE.fullmatch(name) and not _is_typo(name, factory):
                yield name

    def _flag_warnings(self, contract: str, capabilities: Mapping[str, object]) -> Iterator[str]:
        """Warn of a flag that is set and has no effect: it is misspelt, of the wrong type, or in the wrong place."""
        members = self._store.get("members", {})
        yield from _typo_warnings("store", members, [self._spell(flag) for flag in FLAGS])
        for flag in FLAGS:
            if capabilities.get(flag) is True:
                continue
            name = self._spell(flag)
            kind = members.get(name, "none")
            belongs_on_store = flag in checkable()[contract].exports.store_flags
            belongs_on_module = flag in checkable()[contract].exported
            if belongs_on_store and kind not in (*_UNSET, "getter"):
                yield f"The store's {name} was passed over, as it is of type {kind}. It must be true or false."
            elif belongs_on_store and self._is_set(name):
                yield f"For {contract}, {name} belongs on the store. The module's was passed over."
            elif belongs_on_module and self._is_set(name):
                yield f"For {contract}, {name} was passed over, as there is no store for it to be about."
            elif belongs_on_module and kind not in _UNSET:
                yield f"For {contract}, {name} belongs on the module. The store's was passed over."


def _short_path(file: str | None) -> str:
    """A path from our package, if the file is ours, or else from the working directory, if it is under that."""
    if not file:
        return "an unknown file"
    if ours := re.search(r"/(leaseproof_reference/.*|leaseproof/targets/\w+\.py)", file):
        return ours[1]
    return file.removeprefix(f"{Path.cwd()}/")
