"""An ack names the records that it deletes, so a hold pins nothing behind it."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.drain import spec
from leaseproof_spec.drain.spec import Scene
from leaseproof_spec.holds import spec as holds
from leaseproof_spec.mailbox import spec as mailbox
from leaseproof_spec.mailbox.spec import Batch
from leaseproof_spec.review import replaces


@replaces(spec.acknowledge)
def acknowledge(
    original: object, reading: Reading, scene: Scene, batch: Batch, owner: str, lapsed: bool = False
) -> tuple[Scene, int]:
    if not mailbox.ack(reading, scene.box, owner, 0, lapsed).outcome:
        return scene, 0
    done = frozenset(message.seq for message in batch if scene.is_settled(message.seq))
    box = scene.box._replace(messages=tuple(each for each in scene.box.messages if each.seq not in done), lease=None)
    return Scene(box, holds.forget(scene.queue, done).state, scene.settled - done), max(done, default=0)
