"""What the tests that install npm packages share."""

import shutil
import tomllib
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
PACKAGES: list[str] = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
QUIET = {"npm_config_audit": "false", "npm_config_prefer_offline": "true", "npm_config_update_notifier": "false"}


def copy_checkout(copy: Path) -> None:
    """Copies what `npm pack` reads. Tests pack a copy, because packing writes into the checkout."""
    for path in (*PACKAGES, "model_tests/npm"):
        shutil.copytree(REPOSITORY / path, copy / path, ignore=shutil.ignore_patterns("*.pyc"))
    for path in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / path, copy)
