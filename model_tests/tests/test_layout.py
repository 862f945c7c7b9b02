import re

from leaseproof_spec.registry import installed

# These name the reference's own stores, which are targets like any other.
EXEMPT = {"references.py", "postgres.py", "__init__.py"}


def test_no_engine_names_a_contract(repository):
    packages = ("spec/leaseproof_spec", "fuzz/leaseproof_fuzz", "model_tests/leaseproof")
    files = [
        path for package in packages for path in (repository / package).rglob("*") if path.suffix in (".py", ".mjs")
    ]
    own = {*installed(), "starters", "variants"}
    engines = [path for path in files if path.name not in EXEMPT and not {path.stem, *path.parts[-3:-1]} & own]
    # "holds" is also a verb and a verdict.
    names = re.compile(r"(?i:mailbox|landing|clearance)|(?<!Verdict)[./]holds\b|Holds[A-Z]")
    assert len(engines) > 30
    assert [str(path) for path in engines if names.search(path.read_text())] == []
