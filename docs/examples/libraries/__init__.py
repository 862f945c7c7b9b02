"""Real libraries from PyPI and npm, held to small contracts. See docs/libraries.md."""
