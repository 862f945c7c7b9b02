"""The search for a fair loop, against SPIN's, on small random graphs."""

import random
import subprocess
from functools import reduce
from itertools import islice
from operator import or_
from pathlib import Path

from leaseproof_engines.explore.liveness import Graph, Search

WEAK, STRONG = 1, 2


def drawn(seed):
    """Edges by state, the states where something falls due, and those where it is met."""
    chance = random.Random(seed)
    states = range(5)
    edges = [
        [
            (chance.choice(states), chance.choice((0, WEAK, WEAK, STRONG, STRONG, 3)))
            for _ in range(chance.choice((1, 2, 3)))
        ]
        for _ in states
    ]
    return (
        edges,
        {0} if seed % 2 else set(chance.sample(states, 2)),
        set(chance.sample(states[1:], chance.choice((1, 2)))),
    )


def lasso_of(edges, due, met, weak=WEAK, strong=STRONG):
    graph = Graph(0, edges.__getitem__, weak, strong)
    return graph, Search(graph, due.__contains__, lambda state: state not in met, lambda: None).lasso()


def promela(edges, due, met):
    """A run may stand still, which is the last option."""

    def among(states):
        return " || ".join(f"at == {state}" for state in states) or "false"

    def enabling(bit):
        return among(state for state, out in enumerate(edges) if any(bits & bit for _, bits in out))

    moves = [
        f":: d_step {{ at == {state} -> at = {child}; weak = {bits & WEAK}; strong = {bits // STRONG} }}"
        for state, out in enumerate(edges)
        for child, bits in out
    ]
    return moves, {"due": among(due), "met": among(met), "can_weak": enabling(WEAK), "can_strong": enabling(STRONG)}


def spun(models, program):
    """One program has them all, since compiling is what takes time. Each claim is about one."""
    parts = [promela(*model) for model in models]
    text = "byte model = 255; byte at; bit weak; bit strong;\n"
    for name in parts[0][1]:
        cases = " || ".join(f"(model == {number} && ({tests[name]}))" for number, (_, tests) in enumerate(parts))
        text += f"#define {name} ({cases})\n"
    text += "#define is_chosen (model == chosen)\n#define took_weak (weak == 1)\n#define took_strong (strong == 1)\n"
    text += "byte chosen;\nc_decl { \\#include <stdlib.h>\n}\nactive proctype walk() {\n"
    text += 'c_code { now.chosen = atoi(getenv("MODEL")); }; model = chosen;\ndo\n'
    for number, (moves, _) in enumerate(parts):
        text += "".join(move.replace("{ at", f"{{ model == {number} && at") + "\n" for move in moves)
    text += ":: d_step { weak = 0; strong = 0 }\nod }\n"
    fair = "[]<>(took_weak || !can_weak) && ([]<>took_strong || <>[]!can_strong)"
    claim = subprocess.check_output([program("spin"), "-f", f"{fair} && <>(due && []!met)"], text=True)
    Path("graphs.pml").write_text(text + claim)
    subprocess.run([program("spin"), "-a", "graphs.pml"], check=True, capture_output=True)
    subprocess.run([program("gcc"), "-w", "-DNOREDUCE", "-o", "pan", "pan.c"], check=True)
    runs = [
        subprocess.run(["./pan", "-a", "-w12"], env={"MODEL": str(n)}, capture_output=True, text=True)
        for n in range(len(models))
    ]
    assert all("errors: " in run.stdout for run in runs)
    return ["errors: 0" not in run.stdout for run in runs]


def test_spin_finds_a_fair_loop_in_just_the_same_graphs(program):
    def needs_strong_fairness(model):
        return not lasso_of(*model)[1] and lasso_of(*model, weak=WEAK | STRONG, strong=0)[1]

    models = [*map(drawn, range(30)), *islice(filter(needs_strong_fairness, map(drawn, range(30, 5_000))), 10)]
    ours = [lasso_of(*model)[1] is not None for model in models]
    assert ours == spun(models, program)
    assert (len(ours), 8 < sum(ours) < 30) == (40, True)


def test_a_lasso_is_a_fair_run_that_never_gets_there():
    for seed in range(500):
        edges, due, met = drawn(seed)
        graph, lasso = lasso_of(edges, due, met)
        if lasso:
            steps = [*lasso.prefix, *lasso.loop]
            states = [0, *(child for _, child, _ in steps)]
            assert all((child, bits) in edges[state] for state, (_, child, bits) in zip(states, steps, strict=False))
            assert states[len(lasso.prefix)] == states[-1]
            assert not graph.starved(states[len(lasso.prefix) :], reduce(or_, (bits for *_, bits in lasso.loop), 0))
            assert any(state in due and not met & set(states[at:]) for at, state in enumerate(states))
