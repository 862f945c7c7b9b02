"""What a module's description shows: which exports are checked, and which were meant to be and are not."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from leaseproof.drivers.base import python_name
from leaseproof.targets.declarations import FLAGS
from leaseproof_fuzz.target import Origin
from leaseproof_spec.registry import checkable

_FACTORY_LIKE = re.compile(r"(?i)(create|make|build|open|new|get).*store|.*factory")
_UNSET = ("false", "none")


def _is_slip(typed: str, real: str) -> bool:
    """Case, underscores and a letter or two. A leading underscore is meant to hide a name."""
    one, other = (name.replace("_", "").lower() for name in (typed, real))
    is_close = abs(len(one) - len(other)) <= 2 and SequenceMatcher(None, one, other).ratio() >= 0.85
    return is_close and typed != real and not typed.startswith("_")


def _slips(where: str, kinds: Mapping[str, str], wanted: Collection[str]) -> Iterator[str]:
    """Beside the real name, a similar one is likely a helper of it, unless it is a flag."""
    for typed, kind in kinds.items():
        for real in wanted if typed not in wanted else ():
            if (real not in kinds or kind == "true") and _is_slip(typed, real):
                yield f"The {where}'s {typed} was passed over. Did you mean {real}?"


class Description:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self._spell = python_name if data["language"] == "python" else str
        self._is_module, self._store = data["isModule"], data.get("store") or {}
        self._kinds = {name: each["kind"] for name, each in data["exports"].items() if each["kind"] != "none"}
        self._files = {name: each["file"] for name, each in data["exports"].items() if each["file"] is not None}

    def _read_by(self, contracts: Iterable[str]) -> list[str]:
        chosen = [checkable()[name] for name in contracts]
        declared = [name for contract in chosen for name in contract.exported]
        exports = [contract.exports for contract in chosen]
        spare = [
            each.fallback for each in exports if each.fallback and self._spell(each.factory or "") not in self._kinds
        ]
        return list(dict.fromkeys(map(self._spell, (*spare, *declared))))

    def origins(self, contract: str) -> list[Origin]:
        found = [Origin(name, _near(self._files[name])) for name in self._read_by([contract]) if name in self._files]
        if self._store.get("name") and self._store["name"] not in [each.name for each in found]:
            found.append(Origin(self._store["name"], _near(self._store["file"]), "store"))
        return found

    def slips(self) -> Iterator[str]:
        return _slips("module", self._kinds, self._read_by(checkable()))

    def cautions(self, contract: str, capabilities: Mapping[str, object], offered: Collection[str]) -> Iterator[str]:
        yield from self.slips()
        yield from self._stand_ins(contract)
        yield from self._flags(contract, capabilities)
        on_stores = [
            self._spell(flag)
            for each in offered
            if each in checkable()
            for flag in checkable()[each].exports.store_flags
        ]
        read = [*self._read_by(offered), *on_stores]
        if idle := [name for name in self._read_by(checkable()) if name not in read and self._is_set(name)]:
            yield f"Passed over, as the module implements no contract that reads them: {', '.join(idle)}."

    def _is_set(self, name: str) -> bool:
        return self._kinds.get(name, "none") not in _UNSET

    def _stand_ins(self, contract: str) -> Iterator[str]:
        """An imported name is an export too, so it can be checked in the place of a factory that was misnamed."""
        used = [name for name in self._read_by([contract]) if name in self._files]
        exports = checkable()[contract].exports
        if exports.factory:
            real, fallback = self._spell(exports.factory), exports.fallback
            used = [name for name in used if name in (real, fallback)] or used
            others = [
                name for name in self._files if name not in self._read_by(checkable()) and not _is_slip(name, real)
            ]
            for name in filter(_FACTORY_LIKE.fullmatch, others if fallback in used else ()):
                yield f"{fallback} is checked, and {name} is not called. If that is the factory, name it {real}."
        if self._is_module and used and all("leaseproof_reference" in Path(self._files[name]).parts for name in used):
            yield f"For {contract}, this checks leaseproof's own reference, and not your code: {', '.join(used)}."

    def _flags(self, contract: str, capabilities: Mapping[str, object]) -> Iterator[str]:
        members = self._store.get("members", {})
        yield from _slips("store", members, [self._spell(flag) for flag in FLAGS])
        for flag in FLAGS:
            name, is_on_store = self._spell(flag), flag in checkable()[contract].exports.store_flags
            kind = members.get(name, "none")
            if capabilities.get(flag) is True:
                continue
            if is_on_store and kind not in (*_UNSET, "getter"):
                yield f"The store's {name} was passed over, as it is of type {kind}. It must be true or false."
            elif is_on_store and self._is_set(name):
                yield f"For {contract}, {name} belongs on the store. The module's was passed over."
            elif flag in checkable()[contract].exported and self._is_set(name):
                yield f"For {contract}, {name} was passed over, as there is no store for it to be about."
            elif flag in checkable()[contract].exported and kind not in _UNSET:
                yield f"For {contract}, {name} belongs on the module. The store's was passed over."


def _near(file: str | None) -> str:
    if not file:
        return "an unknown file"
    if ours := re.search(r"/(leaseproof_reference/.*|leaseproof/targets/\w+\.py)", file):
        return ours[1]
    return file.removeprefix(f"{Path.cwd()}/")
