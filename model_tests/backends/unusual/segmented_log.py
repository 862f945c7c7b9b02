"""A sound store on a checksummed log of preallocated segments, written with writev and compacted as it grows.

A record holds either one call's changes or a snapshot, which replaces everything before it. Compaction starts a segment
with a snapshot, and then deletes the older ones. Opening always compacts, so nothing is appended after a torn record,
and nothing depends on a record that was visible but not on disk.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import os
from contextlib import ExitStack, suppress

from _disk import frame_parts, read_file, read_frames, sync_folder
from _rules import Boxes, changes_between, with_changes
from _stores import ExclusiveStore

durable = True
power_safe = True
thread_safe = True

# These are small so that a short trace reaches both a new segment and a compaction.
SEGMENT_SIZE = 1024
SEGMENTS_PER_SNAPSHOT = 2


def write_parts(fd: int, parts: list[bytes]) -> None:
    while parts:
        written = os.writev(fd, parts)
        while parts and written >= len(parts[0]):
            written -= len(parts[0])
            parts = parts[1:]
        if parts:
            parts = [parts[0][written:], *parts[1:]]


class SegmentedLog(ExclusiveStore):
    def segments(self) -> list[int]:
        return sorted(int(name.removesuffix(".log")) for name in os.listdir(self.folder) if name.endswith(".log"))

    def path_of(self, segment: int) -> str:
        return os.path.join(self.folder, f"{segment:08}.log")

    def recover(self) -> Boxes:
        self.open_segment = self.resources.enter_context(ExitStack())
        self.last_segment = 0
        boxes: Boxes = {}
        for segment in self.segments():
            self.last_segment = segment
            for kind, content in read_frames(read_file(self.path_of(segment))):
                boxes = content if kind == "snapshot" else with_changes(boxes, content)
        self.compact(boxes)
        return boxes

    def save(self, boxes: Boxes) -> None:
        record = frame_parts(["changes", changes_between(self.boxes, boxes)])
        if sum(map(len, record)) <= self.room:
            self.write_record(record)
        elif self.last_segment - self.snapshot_segment + 1 < SEGMENTS_PER_SNAPSHOT:
            self.start_segment(record)
        else:
            self.compact(boxes)

    def write_record(self, record: list[bytes]) -> None:
        write_parts(self.fd, record)
        os.fdatasync(self.fd)
        self.room -= sum(map(len, record))

    def start_segment(self, first_record: list[bytes]) -> None:
        self.open_segment.close()
        self.last_segment += 1
        self.fd = os.open(self.path_of(self.last_segment), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self.open_segment.callback(os.close, self.fd)
        self.room: int = max(SEGMENT_SIZE, sum(map(len, first_record)))
        os.posix_fallocate(self.fd, 0, self.room)
        self.write_record(first_record)
        sync_folder(self.folder)

    def compact(self, boxes: Boxes) -> None:
        self.start_segment(frame_parts(["snapshot", boxes]))
        self.snapshot_segment: int = self.last_segment
        # Any older segments may stay, or come back after a power cut. The snapshot overrides them.
        with suppress(OSError):
            for segment in self.segments():
                if segment < self.snapshot_segment:
                    os.unlink(self.path_of(segment))


def create_mailbox_store(dir: str) -> SegmentedLog:
    return SegmentedLog(dir)
