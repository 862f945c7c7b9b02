"""A hold is settled only while nobody has the lease, and its record is deleted in the same step."""

from leaseproof_spec.authoring import Command, Reading
from leaseproof_spec.drain import spec
from leaseproof_spec.drain.spec import Scene
from leaseproof_spec.holds import spec as holds
from leaseproof_spec.review import Original, replaces


@replaces(spec.review)
def review(
    original: Original[tuple[Scene, holds.Outcome]], reading: Reading, scene: Scene, command: Command, now: int
) -> tuple[Scene, holds.Outcome]:
    if command.op not in ("settle", "tick", "shutdown"):
        return original(reading, scene, command, now)
    if scene.box.lease:
        return scene, holds.Outcome()
    parked = frozenset(message.seq for message in scene.box.messages)
    scene, retired = original(reading, scene, Command("reconcile", (parked,)), now)
    scene, outcome = original(reading, scene, command, now)
    left = tuple(message for message in scene.box.messages if message.seq not in dict(scene.queue.decisions))
    return scene._replace(box=scene.box._replace(messages=left)), outcome._replace(
        effects=retired.effects + outcome.effects
    )
