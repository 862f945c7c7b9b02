"""The part of a driver that one trace needs, as source to put in a test. The driver has no second copy."""

import ast
import re
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_DRIVERS = Path(__file__).parents[1] / "drivers"
_PRUNED = re.compile(r"\w*Driver|Exports")
"""A method of any other class may be called by the backend."""


class Piece(NamedTuple):
    names: tuple[str, ...]
    """It is needed if one of these is used. With none, it goes with its class."""
    text: str
    owner: str | None = None


def _needed(pieces: Iterable[Piece], using: str) -> str:
    listed, kept, size = list(dict.fromkeys(pieces)), set[Piece](), -1
    while size < len(kept):
        size, code = len(kept), "".join([using, *(piece.text for piece in kept)])
        words = set(re.findall(r"\w+", re.sub(r'(?m)^\s*(//|# ).*|"""[\s\S]*?"""', "", code)))
        kept = {
            piece
            for piece in listed
            if (piece.owner is None or piece.owner in words) and (not piece.names or words.intersection(piece.names))
        }
    imports = [piece for piece in listed if piece.text.startswith(("import ", "from "))]
    return "".join(piece.text for piece in dict.fromkeys([*imports, *listed]) if piece in kept)


def _own(contract: str, suffix: str) -> str | None:
    return contract if (_DRIVERS / f"{contract}{suffix}").is_file() else None


def javascript(contract: str, using: str) -> tuple[str, str]:
    """The source, and the name of the driver's class."""
    own = _own(contract, ".mjs")
    pieces = [piece for name in filter(None, ("values", "boundary", "base", own)) for piece in _javascript_pieces(name)]
    name = f"{contract.title()}Driver" if own else "Driver"
    return _needed(pieces, f"{using} {name}"), name


def javascript_values(using: str) -> str:
    return _needed(_javascript_pieces("values"), using)


def _javascript_pieces(module: str) -> Iterator[Piece]:
    source = re.sub(r"(?m)^export (default )?|^\s*?(//|/\*\*).*\n", "", (_DRIVERS / f"{module}.mjs").read_text())
    for text in re.split(r"(?m)^(?=\w)", source):
        if imported := re.match(r'import \{(.*)\} from (".*");', text):
            for each in imported[1].split(",") if imported[2].startswith('"node:') else ():
                yield Piece((each.split()[-1],), f"import {{ {each.strip()} }} from {imported[2]};\n")
        elif defined := re.match(r"(?:const|class|function|async function) (\w+)", text):
            name, text = defined[1], f"\n{text.strip()}\n"
            if not _PRUNED.fullmatch(name):
                yield Piece((name,), text)
                continue
            head, *members = re.split(r"(?m)^(?=  [\w#])", text.removesuffix("}\n"))
            yield Piece((name,), head)
            for member in members:
                [key] = re.findall(r"^  (?:async )?#?(\w+)", member.partition("\n")[0])
                yield Piece(() if key == "constructor" else (key,), member, name)
            yield Piece((), "}\n", name)


def python(contract: str, using: str) -> tuple[str, str]:
    own = _own(contract, ".py")
    name = f"{contract.title()}Driver" if own else "Driver"
    return _needed(_python_pieces(f"leaseproof.drivers.{own or 'base'}"), f"{using} {name}"), name


def python_values(using: str) -> str:
    return _needed(_python_pieces("leaseproof.drivers.base"), using)


def _python_pieces(module: str) -> Iterator[Piece]:
    """Those of the modules that it imports from come first."""
    spec = find_spec(module)
    assert spec
    for node in ast.parse(Path(str(spec.origin)).read_text()).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("leaseproof"):
            yield from _python_pieces(str(node.module))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            source = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            yield from (Piece((each.name,), f"{source}import {each.name}\n") for each in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = [each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
            yield Piece(tuple(each.id for each in names), f"{ast.unparse(node)}\n")
        elif isinstance(node, ast.ClassDef) and _PRUNED.fullmatch(node.name):
            yield Piece((node.name,), f"\nclass {node.name}({', '.join(map(ast.unparse, node.bases))}):\n")
            for member in node.body:
                key = getattr(member, "name", "__")
                text = re.sub(r"(?m)^(?=.)", "    ", ast.unparse(member))
                yield Piece(() if key.startswith("__") else (key,), f"{text}\n", node.name)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield Piece((node.name,), f"\n{ast.unparse(node)}\n")
