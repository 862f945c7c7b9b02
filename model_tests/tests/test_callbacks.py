"""A contract of one's own may take callbacks. The generic drivers play them, and report how they were called."""

import pytest

CONTRACT = """
    from leaseproof_spec.authoring import Contract, Raised, Step, callback, names, one_of

    gate = Contract("gate", start=frozenset())
    ASKS = gate.clause("asks-once", "Entering asks the judge once, and admits only on a yes.")
    REFUSES = gate.clause("refuses", "Whoever is inside cannot enter.")
    SWEEPS = gate.clause("sweeps", "A sweep asks about everyone in order, and keeps only those who get a yes.")

    @gate.operation(name=names(3), judge=callback(one_of(True, False)))
    def enter(inside, name, judge):
        if name in inside:
            return Step(inside, Raised("inside"), REFUSES)
        return Step(inside | {name} if judge(name) else inside, None, ASKS)

    @gate.operation(may_stay=callback(one_of(True, False)))
    def sweep(inside, may_stay):
        kept = [name for name in sorted(inside) if may_stay(name)]
        return Step(frozenset(kept), kept, SWEEPS)
"""
PYTHON = """
    class Inside(Exception):
        code = "inside"

    class create_gate:
        def __init__(self, dir):
            self.inside = set()

        def enter(self, name, judge):
            if name in self.inside:
                raise Inside
            if judge(name):
                self.inside.add(name)

        def sweep(self, may_stay):
            kept = [name for name in sorted(self.inside) if may_stay(name)]
            self.inside = set(kept)
            return kept
"""
NODE = """
    export function createGate() {
      let inside = [];
      return {
        async enter(name, judge) {
          await null;
          if (inside.includes(name)) throw Object.assign(new Error("inside"), { code: "inside" });
          if (judge(name)) inside.push(name);
        },
        sweep(mayStay) {
          inside = inside.sort().filter((name) => mayStay(name));
          return [...inside];
        },
      };
    }
"""
STORES = {
    "python": ("store.py", PYTHON, "(judge(name), judge(name))[0]", "True"),
    "async python": ("store.py", PYTHON.replace("def enter", "async def enter"), "judge(name) and judge(name)", "True"),
    "node": ("store.mjs", NODE, "[judge(name), judge(name)][0]", "true"),
}
OPTIONS = ("--spec", "gate.py", "--phase", "walker", "--seed", 1, "--budget", 1, "--fail-fast")


@pytest.mark.parametrize("language", STORES)
def test_a_store_must_call_back_just_as_the_step_does(leaseproof, write, program, language):
    if language == "node":
        program("node")
    write("gate.py", CONTRACT)
    file, sound, asks_twice, never_asks = STORES[language]
    assert leaseproof("check", write(file, sound), *OPTIONS).status == 0
    for bug in (asks_twice, never_asks):
        result = leaseproof("check", write(file, sound.replace("judge(name)", bug)), *OPTIONS)
        assert result.clauses == ["gate.asks-once"]

    trace = result.json["violations"][0]["trace"]
    test = leaseproof(
        "replay", trace, "--target", file, "--spec", "gate.py", "--emit", "node" if "mjs" in file else "pytest"
    )
    assert "The trace needs callbacks, so this test calls `leaseproof replay`." in test.text.splitlines()[0]
