"""Claiming an empty box gives an empty batch, so null means leased elsewhere."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.drain import spec
from leaseproof_spec.drain.spec import Scene
from leaseproof_spec.mailbox.spec import Batch
from leaseproof_spec.review import Original, replaces


@replaces(spec.claim)
def claim(
    original: Original[tuple[Scene, Batch | None]], reading: Reading, scene: Scene, owner: str, ttl: int, now: int
) -> tuple[Scene, Batch | None]:
    return original(reading, scene, owner, ttl, now) if scene.box.messages else (scene, ())
