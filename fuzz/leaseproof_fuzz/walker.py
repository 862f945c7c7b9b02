"""The seeded swarm walker.

Each trace uses a random subset of the moves. Some moves undo what others build up, so a walk that mixes them all
rarely gets far from the start.
"""

from typing import Any

from leaseproof_fuzz.generation import AnyWalk, Generator, Generators, Walk
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Reading

_LENGTHS = (6, 12, 12, 25, 25, 50, 100)
# A burst repeats one kind of move many times. Each entry is (size, period, number of the first trace that has it).
# Each size takes about a tenth of all calls, and a slow target never gets as far as the largest.
_BURSTS = ((10_001, 4096, 600), (1_001, 256, 100), (101, 32, 20), (11, 4, 3))


def swarm(generator: Generator[Any]) -> list[str]:
    """Chooses a random subset of the moves. Each is repeated in the list in proportion to how likely it should be."""
    draw = generator.draw
    moves = generator.moves
    chosen = [move for move in moves if move in generator.essential or not draw.one_in(3)]
    weighted: list[str] = []
    for move in chosen:
        if generator.offers(move):
            copies = moves[move].weight * draw.pick((1, 1, 3))
            weighted += [move] * copies
    return weighted or [move for move in moves if generator.offers(move)]


def walk_number(generators: Generators, model: AnyModel, reading: Reading, seed: int, number: int) -> AnyWalk:
    """Generates one random trace. The same seed, number and reading always give the same trace."""
    draw = Draw.seeded(f"{model.contract.name} {seed} {number}")
    walk = Walk(model, reading)
    generator = generators.random(walk, draw)
    moves = swarm(generator)
    burst = next((size for size, period, first in _BURSTS if number % period == first), 0)
    length = draw.pick(_LENGTHS) if burst < 1000 else 12
    burst_at = draw.below(length // 2) if burst else -1
    for index in range(length):
        if index == burst_at:
            generator.burst(burst)
        generator.play(draw.pick(moves))
    generators.observe(walk)
    return walk
