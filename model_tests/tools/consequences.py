"""Explores each model under every other option of each point that it reads, and records the properties that fail."""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.explorer import Explorer
from leaseproof_spec.core.terms import Point
from leaseproof_spec.registry import installed
from leaseproof_spec.review import consequences


class _Noting(dict[Point, str]):
    def __init__(self) -> None:
        self.read: set[Point] = set()

    def __getitem__(self, point: Point) -> str:
        self.read.add(point)
        return point.options[0]


def choices(model: str) -> Iterator[str]:
    """A point that no step reads under the reference's options cannot change one by itself."""
    design, noting = Design(installed()[model]), _Noting()
    Explorer(design, replace(design.setup(), reading=noting), design.chosen(())).run()
    for point in sorted(noting.read, key=lambda point: point.name):
        yield from (f"{point.name}={option}" for option in point.options[1:] if not point.is_limit)


def broken(model: str, choice: str) -> list[str]:
    design = Design(installed()[model])
    explorer = Explorer(design, design.setup(readings=[choice]), design.chosen(()))
    explorer.run(grace=50_000)
    return sorted(rule.name for rule in explorer.broken)


def main() -> None:
    pairs = [(model, choice) for model, each in installed().items() if each.design for choice in choices(model)]
    found: dict[str, dict[str, list[str]]] = {}
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        for (model, choice), names in zip(pairs, pool.map(broken, *zip(*pairs, strict=True)), strict=True):
            print(model, choice, *names or ["holds"], flush=True)
            if names:
                found.setdefault(choice, {})[model] = names
    explored = [f"{model} {choice}" for model, choice in pairs]
    consequences.FILE.write_text(json.dumps({"format": 1, "breaks": found, "explored": explored}, indent=1) + "\n")


if __name__ == "__main__":
    main()
