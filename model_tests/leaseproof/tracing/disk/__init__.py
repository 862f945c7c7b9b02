"""The model of a disk: what a power cut keeps of a folder, and what it loses. `docs/disk.md` has the rules."""
