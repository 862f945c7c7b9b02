"""The command that serves a JavaScript or TypeScript module."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from leaseproof_fuzz.target import TargetError

TYPESCRIPT = (".ts", ".mts", ".cts")
SUFFIXES = (".mjs", ".js", ".cjs", *TYPESCRIPT)
_HOST = Path(__file__).parents[1] / "drivers" / "host.mjs"
_TSX = "tsx@4.20.6"
_FETCH_SECONDS = 120
_OLDEST = (16, 0)


@cache
def command_for(module: Path) -> tuple[list[str], dict[str, str]]:
    """With what to add to its environment."""
    if not (node := shutil.which("node")):
        raise TargetError("it needs Node.js, and `node` is not on PATH. Install Node.js 20 or later")
    version = tuple(map(int, re.findall(r"\d+", _output(node, "--version"))[:2]))
    if version and version < _OLDEST:
        raise TargetError(f"it needs Node.js 20 or later, and {node} is {version[0]}.{version[1]}")
    plain = [node, str(_HOST), str(module)]
    if module.suffix not in TYPESCRIPT:
        return plain, {}
    # tsx's `--import` needs `module.register`.
    if version and (version < (18, 19) or (19,) <= version < (20, 6)):
        raise TargetError(f"TypeScript needs Node.js 20.6 or later, and {node} is {version[0]}.{version[1]}")
    tsx = _nearest(module, "node_modules/.bin/tsx") or shutil.which("tsx")
    strips_types = not tsx and _output(node, "--print", "Boolean(process.features.typescript)") == "true"
    if not (tsx or (strips_types and not _is_commonjs(module))):
        tsx = _output("npm", "exec", "--yes", "--prefer-offline", f"--package={_TSX}", "--call", "command -v tsx")
    if not tsx and strips_types:
        return plain, {}
    if not tsx:
        raise TargetError("this Node cannot load TypeScript alone. Run `npm install --save-dev tsx`, or use Node 22.18")
    # Its command would put a second process between us and the module, so only its loader is used.
    package = _nearest(module, "node_modules/tsx") or Path(tsx).resolve().parents[1]
    config = None if "TSX_TSCONFIG_PATH" in os.environ else _nearest(module, "tsconfig.json")
    environment = {"TSX_DISABLE_CACHE": "1"} | ({"TSX_TSCONFIG_PATH": str(config)} if config else {})
    return [node, "--import", (package / "dist/loader.mjs").as_uri(), str(_HOST), str(module)], environment


def _is_commonjs(module: Path) -> bool:
    """As `npm init` leaves a package. Node alone then refuses `import` and `export` in a .ts file."""
    package = _nearest(module, "package.json")
    return bool(module.suffix == ".ts" and package and re.search(rb'"type"\s*:\s*"commonjs"', package.read_bytes()))


def _nearest(module: Path, name: str) -> Path | None:
    return next((folder / name for folder in module.parents if (folder / name).exists()), None)


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_FETCH_SECONDS).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
